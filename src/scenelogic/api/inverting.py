"""`invert` finds a program that draws an image, and `draw` renders a program."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from scenelogic.api import factories
from scenelogic.api.arguments import check_arguments
from scenelogic.errors import InputError, check_choice
from scenelogic.formats.files import StrPath
from scenelogic.formats.pictures import ImageArray, ImageSource, read_picture, read_rgba_image
from scenelogic.inversion.diffusion.searches import run_beam_search, run_hill_climbing, run_rollouts
from scenelogic.inversion.export.drawing import MAX_SIDE, Drawing, is_csg, is_vector
from scenelogic.inversion.export.units import parse_width
from scenelogic.inversion.framing import BLACK, INKS, WHITE, ImageSpec, choose_backdrop
from scenelogic.inversion.languages import DrawingLanguage, csg2d, detect_language, find_language
from scenelogic.inversion.result import Inversion
from scenelogic.inversion.search import Search, SearchBudget, SearchState
from scenelogic.inversion.vector.elements import read_element

# This loads numba, which `draw` does not need.
if TYPE_CHECKING:
    from scenelogic.inversion.inverter import Inverter

SEARCHES = ("default", "refitting", "beam", "rollouts", "random")
DEFAULT_SHAPES, MAX_SHAPES, MAX_SECONDS = 16, 64, 3600
DEFAULT_SECONDS, DEFAULT_CSG_SECONDS = 10, 5
MIN_TOLERANCE, MAX_TOLERANCE = 0.25, 50

# The languages that have refitting, each with a small program that triggers the compilation of its kernels.
_WARMUP_PROGRAMS = {
    "csg2d": "(Circle 3 8 8)",
    "csg2d-sketch": "(Circle 3 8 8)",
    "tinysvg": "(Rectangle 2 2 red none 0)",
    "tinysvg-offset": "(Rectangle 2 2 red none 0 +0 +0)",
}
REFITTED_LANGUAGES = tuple(_WARMUP_PROGRAMS)


@check_arguments
def invert(image: ImageSource, language: str | DrawingLanguage | None = None, **settings: Any) -> Inversion:
    """Find a short program that draws an image.

    Args:
        image: A path, a PIL image or an RGB or RGBA array.
        language: A `DrawingLanguage`, or the name of a built-in one. The default is "vector", unless one of the
            paper's languages fits exactly, or a setting is for CSG2D.
        **settings: Any of the keyword arguments below.

    Keyword Args:
        seconds (float): The timeout. The default is 5 for CSG2D, and otherwise 10.
        tolerance (float): In vector, how far in pixels an edge may deviate. A higher one gives a shorter program.
        width (str | float): In vector, the image's physical width: millimetres, or text such as "4.5in".
        sketch (bool): In CSG2D, treat `image` as an outline.
        refine (bool): In CSG2D, allow parameters off the grid, as vector always does.
        shapes (int): The maximum number of shapes for refitting. The default is 16.
        ink (str): The foreground: "auto", "light", "dark", or "other" for the opposite of "auto".
        search (str): "default", "refitting", "beam", "rollouts" or "random".
        weights (StrPath): A policy from `scenelogic train invert`.
        device (str): The torch device for the policy.
        seed (int): The random seed.

    Returns:
        The program with its score. After a timeout, it is the best program found.

    Raises:
        InputError: `image` cannot be read, or a setting is invalid for `language`.
    """
    pixels = read_rgba_image(image)
    return make_inverter(language, **settings)(pixels)


def read_drawing(image: ImageSource) -> ImageArray:
    """Read `image` onto a contrasting background, so that a white drawing with transparency stays visible."""
    return read_picture(image, choose_backdrop)


@check_arguments
def make_inverter(
    language: str | DrawingLanguage | None = None,
    *,
    seconds: float | None = None,
    tolerance: float | None = None,
    width: str | float | None = None,
    sketch: bool = False,
    refine: bool = False,
    shapes: int | None = None,
    ink: str = "auto",
    search: str = "default",
    weights: StrPath | None = None,
    device: str | None = None,
    seed: int = 0,
) -> Callable[[ImageArray], Inversion]:
    """Validate the settings of `invert` once, and return a callable that inverts RGB or RGBA arrays."""
    from scenelogic.inversion.selection import LanguageSelector

    if seconds is not None and not 0 < seconds <= MAX_SECONDS:
        raise InputError(f"--seconds must be more than 0, and at most {MAX_SECONDS:,}")
    if seed < 0:
        raise InputError("--seed must not be negative")
    check_choice("ink", ink, INKS)
    check_choice("search", search, SEARCHES)
    vector_option = "tolerance" if tolerance is not None else "width" if width is not None else None
    is_given = {"sketch": sketch, "shapes": shapes is not None, "ink": ink != "auto"}
    is_given |= {"search": search != "default", "weights": weights is not None}
    paper_option = next((name for name, given in is_given.items() if given), None)
    if language is None and (vector_option or paper_option or refine):
        language = "vector" if vector_option else "csg2d"
    language = None if language is None else find_language(language)
    if language is None or is_vector(language):
        if paper_option:
            raise InputError(f"--{paper_option} is for the paper's languages, such as csg2d, not for vector")
        factories.check_device(device)
        vectorize = _make_vectorizer(seconds, tolerance, width)
        return (
            vectorize
            if language
            else LanguageSelector(partial(_make_paper_inverter, seconds=seconds, seed=seed), vectorize)
        )
    if vector_option:
        raise InputError(f"--{vector_option} is for vector, not for {language.name}")
    return _make_paper_inverter(language, seconds, seed, sketch, refine, shapes, ink, search, weights, device)


def _make_vectorizer(
    seconds: float | None, tolerance: float | None, width: str | float | None
) -> Callable[[ImageArray], Inversion]:
    if tolerance is not None and not MIN_TOLERANCE <= tolerance <= MAX_TOLERANCE:
        raise InputError(f"--tolerance must be from {MIN_TOLERANCE} to {MAX_TOLERANCE} pixels")
    width_mm = None if width is None else parse_width(width)

    def vectorize(image: ImageArray) -> Inversion:
        from scenelogic.inversion.vectorizing.vectorizer import Vectorizer

        return Vectorizer(tolerance, seconds or DEFAULT_SECONDS, width_mm)(image)

    return vectorize


def _make_paper_inverter(
    language: str | DrawingLanguage,
    seconds: float | None,
    seed: int,
    sketch: bool = False,
    refine: bool = False,
    shapes: int | None = None,
    ink: str = "auto",
    search: str = "default",
    weights: StrPath | None = None,
    device: str | None = None,
) -> Inverter:
    from scenelogic.inversion.inverter import Inverter

    language = find_language(language)
    if (sketch or refine) and not is_csg(language):
        raise InputError(f"--{'sketch' if sketch else 'refine'} is for csg2d, not for {language.name}")
    language = find_language("csg2d-sketch") if sketch else language
    seconds = seconds or (DEFAULT_CSG_SECONDS if is_csg(language) else DEFAULT_SECONDS)
    if shapes is not None and not 1 <= shapes <= MAX_SHAPES:
        raise InputError(f"--shapes must be from 1 to {MAX_SHAPES}")
    if shapes is not None and (language.name not in REFITTED_LANGUAGES or search not in ("default", "refitting")):
        raise InputError(f"--shapes limits refitting only; other searches keep to {language.most_shapes} shapes")
    if ink in ("light", "dark") and language.name == "csg2d-sketch":
        raise InputError("a sketch's pen may be light or dark; to swap its inside and outside, use --ink other")
    if ink != "auto" and not is_csg(language) and language.name != "blocks":
        raise InputError(f"--ink is for csg2d and blocks, not for {language.name}")
    shapes = shapes or DEFAULT_SHAPES
    search_function = choose_search(language, search, weights, device, shapes)
    if refine:
        _compile_refinement()
    return Inverter(language, search_function, seconds, shapes, refine, ink, seed)


def choose_search(
    language: DrawingLanguage,
    name: str = "default",
    weights: StrPath | None = None,
    device: str | None = None,
    shapes: int = DEFAULT_SHAPES,
) -> Search:
    """Return the search `name`, already compiled and loaded so that neither counts against its timeout.

    The default is beam search when weights are named. Otherwise it is refitting where the language has it, and else
    random mutation, which finds blocks in less time than torch takes to load.
    """
    check_choice("search", name, SEARCHES)
    if name == "default":
        name = "beam" if weights is not None else "refitting" if language.name in REFITTED_LANGUAGES else "random"
    if name in ("beam", "rollouts"):
        from scenelogic.inversion.diffusion.policy import load_policy

        policy = load_policy(language, Path(weights) if weights else None, factories.get_device(device))
        return partial(run_beam_search if name == "beam" else run_rollouts, policy=policy)
    if weights is not None:
        raise InputError(f"--weights names a policy, which --search {name} does not use")
    factories.check_device(device)
    if name == "random":
        return run_hill_climbing
    if language.name not in REFITTED_LANGUAGES:
        raise InputError(f"there is no refitting for {language.name}: leave --search out")
    return partial(_compile_refitter(language.name), most=shapes)


@check_arguments
def draw(
    program: str,
    language: str | DrawingLanguage | None = None,
    *,
    size: tuple[int, int] | None = None,
    width: str | float | None = None,
    ink: str = "light",
    fold: bool = False,
) -> Drawing:
    """Type-check a program and render it.

    Args:
        program: The program's text.
        language: A `DrawingLanguage`, or the name of a built-in one. By default it is detected from `program`.
        size: The width and height in pixels. A square canvas spans the longer side, and a vector one fits inside.
        width: In vector, the physical width for SVG, DXF and OpenSCAD: millimetres, or text such as "4.5in".
        ink: In CSG2D, "light" for white on black, or "dark" for black on white.
        fold: In CSG2D, ignore nesting, as the reference implementation does.

    Returns:
        The drawing. `picture` holds its pixels, and `save(path)` exports it.

    Raises:
        ProgramError: `program` is malformed or ill-typed.
        InputError: Another argument is invalid for `language`.
    """
    language = detect_language(program) if language is None else find_language(language)
    check_choice("ink", ink, ("light", "dark"))
    if (fold or ink == "dark") and not is_csg(language):
        raise InputError(f"--{'fold' if fold else 'ink'} is for csg2d, not for {language.name}")
    if width is not None and not is_vector(language):
        raise InputError(f"--width is for vector, not for {language.name}")
    if size and not 0 < min(size) <= max(size) <= MAX_SIDE:
        raise InputError(f"each side of a drawing must be from 1 to {MAX_SIDE:,} pixels")
    tree = language.read(program)
    canvas_size = read_element(tree).numbers if is_vector(language) else (language.size, language.size)
    columns, rows = map(int, size or canvas_size)
    spec = ImageSpec(columns, rows, *((WHITE, BLACK) if ink == "dark" else (BLACK, WHITE)))
    width_mm = None if width is None else parse_width(width)
    return Drawing(csg2d.flatten_program(tree) if fold else tree, language, spec, width_mm)


def _make_warmup_attempt(name: str) -> SearchState:
    language = find_language(name)
    return SearchState(language, language.render(language.read(_WARMUP_PROGRAMS[name])), SearchBudget(nodes=4))


@lru_cache
def _compile_refitter(name: str) -> Callable[..., None]:
    from scenelogic.inversion.refitting.csg2d import refit_sketch, refit_solids
    from scenelogic.inversion.refitting.tinysvg import refit_marks

    refit = {"csg2d": refit_solids, "csg2d-sketch": refit_sketch}.get(name, refit_marks)
    refit(_make_warmup_attempt(name), np.random.default_rng(0))
    return refit


@lru_cache
def _compile_refinement() -> None:
    from scenelogic.inversion.refitting.csg2d import refine_off_grid

    attempt = _make_warmup_attempt("csg2d")
    refine_off_grid(attempt, np.random.default_rng(0), attempt.target)
