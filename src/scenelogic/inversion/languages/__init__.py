"""The drawing languages. Each is a grammar, a renderer and a goal test."""

import importlib
import importlib.util
import re
import sys
from pathlib import Path

import numpy as np

from scenelogic.errors import InputError, quote_text, suggest_name
from scenelogic.inversion.languages.definition import DrawingLanguage, Frame, Match
from scenelogic.inversion.languages.goals import compare_colors, compare_masks
from scenelogic.language.sampler import sample_program

__all__ = ["DrawingLanguage", "Frame", "Match", "compare_colors", "compare_masks", "find_language", "load_language"]

# The languages of the tree diffusion paper, each of which has a policy.
NAMES = ("csg2d", "csg2d-sketch", "tinysvg", "tinysvg-offset", "blocks")
_ALL_NAMES = ("vector", *NAMES)
_ALIASES = {"tinysvgoffset": "tinysvg-offset", "sketch": "csg2d-sketch"}


def find_language(name: str | DrawingLanguage) -> DrawingLanguage:
    """Return the built-in language `name`. This never opens a file, so `name` may be untrusted."""
    if isinstance(name, DrawingLanguage):
        return name
    key = name.strip().lower().replace("_", "-")
    key = _ALIASES.get(key, key)
    if key not in _ALL_NAMES:
        hint = f"{suggest_name(key, _ALL_NAMES)}; choose from {', '.join(_ALL_NAMES)}"
        raise InputError(f"there is no language {quote_text(name)}{hint}")
    module = importlib.import_module(f"{__name__}.{'sketch' if key == 'csg2d-sketch' else key.partition('-')[0]}")
    language: DrawingLanguage = getattr(module, key.upper().replace("-", "_"))
    return language


def detect_language(program: str) -> DrawingLanguage:
    """Return the built-in language in which the text `program` is written."""
    if not program.lstrip().startswith("("):
        return find_language("vector")
    if re.search(r"\b(Rectangle|Ellipse)\b", program):
        return find_language("tinysvg-offset" if re.search(r"\s[-+][0-9]", program) else "tinysvg")
    return find_language("blocks" if re.search(r"\bBlock\b", program) else "csg2d")


def load_searchable_language(option: str) -> DrawingLanguage:
    """Like `load_language`, but raise InputError for `vector`, which has no policy and no random programs."""
    if (language := load_language(option)).name == "vector":
        raise InputError("vector is fitted directly, so it has no policy or search to train or compare")
    return language


def load_language(option: str) -> DrawingLanguage:
    """Return the built-in language `option`, or run the Python file `option` and return its `LANGUAGE`."""
    if not option.lower().endswith(".py"):
        return find_language(option)
    path = Path(option)
    spec = importlib.util.spec_from_file_location(f"{__name__}.own", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"cannot read the language file {path}")
    module = importlib.util.module_from_spec(spec)
    # Dataclasses look their module up by name.
    sys.modules[spec.name] = module
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"{path} failed to load: {type(error).__name__}: {error}") from error
    language = getattr(module, "LANGUAGE", None)
    if not isinstance(language, DrawingLanguage):
        raise InputError(f"{path} must set LANGUAGE to a DrawingLanguage")
    if defect := _find_defect(language):
        raise InputError(f"in {path}, {defect}")
    return language


def _find_defect(language: DrawingLanguage) -> str | None:
    """Render and compare one sampled program, to report the usual mistakes in `language` before any long work."""
    if language.name in _ALL_NAMES or not re.fullmatch(r"[\w-]{1,60}", language.name):
        return "the language needs a name of its own, of letters, digits and hyphens"
    program = sample_program(language.grammar, np.random.default_rng(0), most_nodes=40)
    square = language.size, language.size
    try:
        image = language.render(program)
        if getattr(image, "dtype", None) != np.uint8 or image.shape not in (square, (*square, 3)):
            return f"render must return an array of uint8, {language.size} pixels square, grey or RGB"
        if not isinstance(language.compare(image, image), Match):
            return "compare must return a Match"
    except Exception as error:
        return f"{quote_text(language.write(program))} could not be drawn and compared: {type(error).__name__}: {error}"
    return None
