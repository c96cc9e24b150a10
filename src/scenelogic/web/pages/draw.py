"""The Draw page: fits a program to a drawing, and renders an edited program."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PIL import ImageColor

import scenelogic
from scenelogic.errors import InputError, quote_text
from scenelogic.formats.pictures import read_picture
from scenelogic.inversion.export.drawing import MAX_SIDE, Drawing, is_csg, is_vector
from scenelogic.inversion.export.svg import format_color
from scenelogic.inversion.framing import INKS
from scenelogic.inversion.languages import detect_language
from scenelogic.web.context import JobContext, make_stem
from scenelogic.web.forms import (
    Action,
    ChoiceField,
    CodeField,
    DrawingField,
    Example,
    NumberField,
    Page,
    Section,
    TextField,
    UploadField,
)
from scenelogic.web.vector.raster import is_vector_file, rasterize_drawing
from scenelogic.web.views import Figure, Gallery, View

_LANGUAGES = {
    "": "Automatic",
    "vector": "Vector: any shapes and colours",
    "csg2d": "Filled discs and rectangles (CSG2D)",
    "csg2d-sketch": "Outlines of discs and rectangles (CSG2D)",
    "tinysvg": "TinySVG",
    "tinysvg-offset": "TinySVG with offsets",
    "blocks": "Blocks",
}
_EXAMPLES = {
    "a flange": """
        canvas(400, 400)
        fill(#44505c) {
          circle(200, 200, 180)
          hole { circle(200, 200, 70) polar(8, 200, 200) { circle(335, 200, 16) } }
        }
    """,
    "a key": "(- (+ (+ (Circle 3 4 8) (Quad A 8 A 2 G)) (Quad D A 2 2 G)) (Circle 1 4 8))",
    "coloured marks": "(Arrange h (Ellipse 9 9 yellow orange 6) (Rectangle 5 8 blue none 0) 8)",
}
_EXAMPLE_SIZE = (448, 448)


def open_drawing(context: JobContext, image: Path) -> View:
    updates: dict[str, Any] = {}
    if is_vector_file(image):
        updates["image"] = context.get_path(f"{image.stem}.png")
        updates["width"] = rasterize_drawing(image, updates["image"]) or ""
    notes = [f"“Physical width” is now {updates['width']}, so exports keep its scale."] if updates.get("width") else []
    return View("Click “Find its program” when the drawing is ready.", notes=notes, updates=updates)


def fit_program(
    context: JobContext,
    image: Path,
    language: str | None = None,
    width: str | None = None,
    tolerance: float | None = None,
    seconds: float | None = None,
    polarity: str = "auto",
    weights: Path | None = None,
) -> View:
    context.report_progress("Fitting a program")
    if is_vector_file(image):  # `open_drawing` has not finished.
        source, image = image, context.get_path(f"{image.stem}.png")
        width = rasterize_drawing(source, image) or width
    width = width if language in (None, "vector") else None
    settings = {"width": width, "tolerance": tolerance, "seconds": seconds, "ink": polarity, "weights": weights}
    # A user's drawing is not on the grid of CSG2D.
    refine = language in ("csg2d", "csg2d-sketch")
    result = scenelogic.invert(image, language, refine=refine, device=context.options.device, **settings)
    if not result.program:
        return View(result.headline, "fail", result.notes)
    drawing, spec = result.drawing, result.drawing.spec
    # Only a vector program holds its own size and colours.
    updates = {"program": result.program, **dict.fromkeys(("columns", "rows", "ink", "paper"), "")}
    if not is_vector(drawing.language):
        updates |= {"columns": str(spec.width), "rows": str(spec.height)}
    if is_csg(drawing.language):
        updates |= {"ink": format_color(spec.ink), "paper": format_color(spec.paper)}
    gallery = _add_drawing_files(context, drawing, image)
    context.add_download("Report", f"{image.stem}-report.html", result.to_html())
    return View(result.headline, "pass" if result.solved else "unsure", result.notes, [gallery], updates)


def draw_program(
    context: JobContext,
    program: str,
    image: Path | None = None,
    width: str | None = None,
    columns: int | None = None,
    rows: int | None = None,
    ink: str = "white",
    paper: str = "black",
) -> View:
    sides = [side for side in (columns, rows) if side]
    width = width if is_vector(detect_language(program)) else None
    drawing = scenelogic.draw(program, size=(sides[0], sides[-1]) if sides else None, width=width)
    if is_csg(drawing.language):
        drawing = replace(drawing, spec=replace(drawing.spec, ink=_parse_color(ink), paper=_parse_color(paper)))
    return View("Drawn from your program", blocks=[_add_drawing_files(context, drawing, image)])


def _parse_color(text: str) -> tuple[int, int, int]:
    try:
        red, green, blue, *_ = ImageColor.getrgb(text.strip())
    except ValueError:
        raise InputError(f"{quote_text(text)} is not a colour: write a name, or a code such as #1f77b4") from None
    return red, green, blue


def _add_drawing_files(context: JobContext, drawing: Drawing, image: Path | None) -> Gallery:
    """Offer `drawing` in each format that its language has, and return its preview."""
    labels = {".txt": "Program", ".png": "Image", ".svg": "SVG"}
    labels |= {".dxf": "DXF"} if is_vector(drawing.language) else {}
    labels |= {".scad": "OpenSCAD"} if is_vector(drawing.language) or is_csg(drawing.language) else {}
    for suffix, label in labels.items():
        drawing.save(path := context.get_path(f"{image.stem if image else 'drawing'}-program{suffix}"))
        context.add_download(label, path.name, path)
    caption = f"The program's image, {drawing.spec.width} x {drawing.spec.height}"
    return Gallery([Figure(context.publish_image(read_picture(drawing.picture), "PNG"), caption)])


def _create_example(label: str, context: JobContext) -> dict[str, Any]:
    path = context.get_path(f"{make_stem(label.removeprefix('a '))}.png")
    scenelogic.draw(_EXAMPLES[label], size=_EXAMPLE_SIZE).save(path)
    return {"image": path, "language": "", "width": ""}


PAGE = Page(
    "draw",
    "Draw",
    "Paint or upload a drawing, and get a short program that draws it. Then edit the program, and export it.",
    [
        Section(
            "A drawing and its program",
            [
                DrawingField(
                    "image",
                    "Drawing",
                    help="Paint here, or upload an image, SVG, DXF or OpenSCAD file.",
                    reset_names=("width",),
                ),
                ChoiceField("language", "Language", choices=_LANGUAGES, flag="--language"),
                CodeField("program", "Program", is_derived=True),
                TextField(
                    "width",
                    "Physical width",
                    placeholder="120mm",
                    help="Of a vector program's image.",
                    flag="--width",
                    is_advanced=True,
                ),
                NumberField(
                    "tolerance",
                    "Tolerance in pixels",
                    maximum=100,
                    number_type=float,
                    help="A higher one gives a shorter vector program.",
                    flag="--tolerance",
                    is_advanced=True,
                ),
                ChoiceField(
                    "polarity",
                    "Foreground",
                    default="auto",
                    choices={name: name for name in INKS},
                    flag="--ink",
                    is_advanced=True,
                ),
                UploadField("weights", "Trained policy", flag="--weights", is_advanced=True),
                NumberField(
                    "seconds", "Timeout in seconds", minimum=1, maximum=600, flag="--seconds", is_advanced=True
                ),
                *(
                    NumberField(name, label, minimum=1, maximum=MAX_SIDE, is_derived=True, is_advanced=True)
                    for name, label in (("columns", "Width in pixels"), ("rows", "Height in pixels"))
                ),
                TextField("ink", "CSG2D shape colour", placeholder="white", is_derived=True, is_advanced=True),
                TextField("paper", "CSG2D background colour", placeholder="black", is_derived=True, is_advanced=True),
            ],
            [Action(open_drawing), Action(fit_program, "Find its program"), Action(draw_program, "Draw the program")],
        )
    ],
    [Example(label, partial(_create_example, label), ["fit_program"]) for label in _EXAMPLES],
    {
        r"try --sketch": "choose the “Language” for outlines",
        r"leave out --sketch": "choose a “Language” for filled shapes",
        r"--ink (light|other)": r"“Foreground” set to \1",
        r": draw with --size .*": "",
    },
)
