"""`invert`, `draw` and `eval drawings`."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import scenelogic
from scenelogic.cli.command import Device, Json, Report, Seed, wrap_command
from scenelogic.cli.jobs import Ray, get_job_source, run_job
from scenelogic.cli.output import check_outputs, exit_with_result, print_progress, print_success
from scenelogic.errors import InputError, quote_text
from scenelogic.storage import FileKind

_LANGUAGE_HELP = "vector, csg2d, tinysvg, tinysvg-offset, blocks, or your own LANGUAGE.py. Detected by default."
Language = Annotated[str | None, Option(help=_LANGUAGE_HELP)]
Width = Annotated[str | None, Option(metavar="LENGTH", help="vector: the image's physical width, such as 120mm.")]
_OUTPUT = Option("--output", "-o", metavar="OUT", help="Write .png, .svg, .dxf, .scad or .txt. May be repeated.")


@wrap_command()
def run_invert(
    image: Annotated[Path | None, Argument(help="A drawing of any size, or a directory of them.")] = None,
    language: Language = None,
    tolerance: Annotated[float | None, Option(help="vector: how far an edge may deviate, in pixels.")] = None,
    width: Width = None,
    seconds: Annotated[float | None, Option(help="The timeout. The default is 5 for csg2d, or else 10.")] = None,
    sketch: Annotated[bool, Option("--sketch", help="csg2d: fill in an outline.")] = False,
    refine: Annotated[bool, Option("--refine", help="csg2d: allow parameters off the grid.")] = False,
    shapes: Annotated[int | None, Option(help="The maximum number of shapes. The default is 16.")] = None,
    ink: Annotated[str, Option(help="The foreground: auto, light, dark, or other than auto.")] = "auto",
    output: Annotated[list[Path] | None, _OUTPUT] = None,
    batch: Annotated[Path | None, Option(metavar="FILE.jsonl", help="Invert each line's `image`.")] = None,
    report: Report = None,
    as_json: Json = False,
    search: Annotated[str, Option(help="default, refitting, beam, rollouts or random.")] = "default",
    weights: Annotated[Path | None, Option(help="A policy from `train invert`, for beam search.")] = None,
    seed: Seed = 0,
    ray: Ray = None,
    device: Device = None,
) -> None:
    """Turn a drawing into a short program."""
    if (image is None) == (batch is None):
        raise InputError("give one of IMAGE and --batch FILE.jsonl")
    source, outputs = get_job_source(image, batch, ray, report=report), output or []
    if source and len(outputs) > 1:
        raise InputError("a directory or a batch has one output, which holds its rows")
    check_outputs([(report, FileKind.REPORT), *map(_pair_with_kind, outputs)], [image, batch, weights, language])

    from scenelogic.inversion.export.drawing import check_suffix, has_scad
    from scenelogic.inversion.languages import load_language

    suffixes = {path.suffix.lower() for path in outputs}
    if language is None and ".dxf" in suffixes:
        language = "vector"
    drawing_language = None if language is None else load_language(language)
    settings: dict[str, Any] = {"seconds": seconds, "sketch": sketch, "refine": refine, "shapes": shapes}
    settings |= {"ink": ink, "search": search, "weights": weights, "seed": seed, "device": device}
    settings |= {"tolerance": tolerance, "width": width}
    if source:
        from scenelogic.batch import Job
        from scenelogic.batch.inverting import make_invert_command

        run_job(Job(make_invert_command(language, **settings), source), outputs[0] if outputs else None, ray)
    assert image is not None
    for path in outputs:
        check_suffix(path, drawing_language or load_language("vector"))
    result = scenelogic.invert(image, drawing_language, **settings)
    if language is None and ".scad" in suffixes and not has_scad(result.language):
        result = scenelogic.invert(image, "vector", **settings)
    for path in outputs if result.program else ():
        result.drawing.save(path)
    exit_with_result(result, as_json, report, ok=result.solved)


def _pair_with_kind(output: Path) -> tuple[Path, FileKind | None]:
    from scenelogic.formats.directories import IMAGE_SUFFIXES

    suffix = output.suffix.lower()
    return output, FileKind.IMAGE if suffix in IMAGE_SUFFIXES else FileKind.SVG if suffix == ".svg" else None


@wrap_command()
def run_draw(
    program: Annotated[str, Argument(help="A program, or a .txt file that holds one.")],
    output: Annotated[list[Path], _OUTPUT],
    language: Language = None,
    width: Width = None,
    size: Annotated[str | None, Option(metavar="WxH", help="In pixels. The canvas is scaled to it.")] = None,
    ink: Annotated[str, Option(help="csg2d: light on black, or dark on white.")] = "light",
    fold: Annotated[bool, Option("--fold", help="csg2d: ignore nesting, as tree diffusion's code does.")] = False,
    as_json: Json = False,
) -> None:
    """Draw a program as an image, SVG, DXF or OpenSCAD."""
    from scenelogic.formats.files import read_text
    from scenelogic.inversion.export.drawing import check_suffix
    from scenelogic.inversion.languages import detect_language, load_language

    source = Path(program) if program.lower().endswith(".txt") else None
    check_outputs(map(_pair_with_kind, output), [source, language])
    text = read_text(source, 2**20) if source else program
    drawing_language = detect_language(text) if language is None else load_language(language)
    for path in output:
        check_suffix(path, drawing_language)
    pixel_size = _parse_size(size) if size else None
    drawing = scenelogic.draw(text, drawing_language, size=pixel_size, width=width, ink=ink, fold=fold)
    for path in output:
        drawing.save(path)
    files = [str(path) for path in output]
    print_success(f"Wrote {', '.join(files)}", as_json, program=str(drawing), files=files)


def _parse_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([0-9]{1,9})(?:x([0-9]{1,9}))?", text.strip().lower())):
        raise InputError(f"--size is a width and a height, such as 640x480, not {quote_text(text)}")
    return int(match[1]), int(match[2] or match[1])


@wrap_command()
def run_benchmark(
    data: Annotated[
        Path | None, Option(help="Holds some of emoji/, parts/, icons/, and the sets of the paper's languages.")
    ] = None,
    only: Annotated[list[str] | None, Option(help="One of those sets, plain or repeats. May be repeated.")] = None,
    skip: Annotated[int, Option(min=0, help="Skip this many images of each set.")] = 0,
    stride: Annotated[int, Option(min=1, help="Use every Nth image of each set.")] = 1,
    limit: Annotated[int | None, Option(min=1, help="Use this many images of each set.")] = None,
    seconds: Annotated[float | None, Option(help="The timeout per image.")] = None,
    refine: Annotated[bool, Option("--refine", help="Fit the icons off the grid.")] = False,
    seed: Seed = 0,
) -> object:
    """Accuracy and speed of `invert`, with its defaults, on each kind of drawing."""
    from scenelogic.evaluation.drawings import evaluate_drawings

    return evaluate_drawings(
        data,
        only=only,
        skip=skip,
        stride=stride,
        limit=limit,
        seconds=seconds,
        refine=refine,
        seed=seed,
        progress=print_progress,
    )
