"""Writes programs as SVG. The file contains only numbers and colours formatted here, never a user's text."""

from collections.abc import Iterator, Sequence
from itertools import count, groupby

import numpy as np

from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.framing import ImageSpec
from scenelogic.inversion.languages import DrawingLanguage, blocks, csg2d, tinysvg
from scenelogic.inversion.vector.elements import format_number
from scenelogic.language.tree import Node


def to_svg(program: Node, language: DrawingLanguage, spec: ImageSpec) -> str:
    """Return an SVG document. CSG uses output pixels; other languages use canvas pixels, scaled by the view box."""
    scale = max(spec.width, spec.height) / language.size
    view, paper = (spec.width / scale, spec.height / scale), "#ffffff"
    if language.grammar is csg2d.GRAMMAR:
        view, paper = (spec.width, spec.height), format_color(spec.paper)
        body = _format_csg(program, scale, format_color(spec.ink), paper, count(1))
        if spec.is_paper_transparent:
            paper, body = "none", _format_masked(program, scale, format_color(spec.ink), count(1))
    elif language.grammar in (tinysvg.GRAMMAR, tinysvg.OFFSET_GRAMMAR):
        body = _format_marks(program)
    else:
        body = _format_blocks(program) if language is blocks.BLOCKS else _format_pixels(language.render(program))
    size = f'width="{spec.width}" height="{spec.height}" viewBox="0 0 {" ".join(map(format_number, view))}"'
    lines = "".join(f"  {line}\n" for line in (_make_background(fill=paper), *body))
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>\n{lines}</svg>\n'


def format_color(color: Sequence[int]) -> str:
    return "#" + bytes(color).hex()


def _make_tag(tag: str, **attributes: float | str) -> str:
    texts = {name: value if isinstance(value, str) else format_number(value) for name, value in attributes.items()}
    return f"<{tag}" + "".join(f' {name.replace("_", "-")}="{text}"' for name, text in texts.items() if text) + "/>"


def _make_background(**attributes: str) -> str:
    return _make_tag("rect", width="100%", height="100%", **attributes)


def _format_csg(part: Node, scale: float, ink: str, paper: str, ids: Iterator[int]) -> Iterator[str]:
    """Yield the elements of `part`. Subtraction paints in the `paper` colour, and a nested operand becomes a mask."""
    if part.name in csg2d.JOINS:
        yield from _format_csg(part.args[0], scale, ink, paper, ids)
        operand, color = part.args[1], ink if part.name == "+" else paper
        if operand.name not in csg2d.JOINS:
            yield from _format_csg(operand, scale, color, paper, ids)
            return
        yield from _format_masked(operand, scale, color, ids)
        return
    *lengths, degrees = csg2d.get_frame(part)
    x, y, width, height = (scale * length for length in lengths)
    if min(width, height) > 0 and part.name == "Circle":
        yield _make_tag("circle", cx=x, cy=y, r=width / 2, fill=ink)
    elif min(width, height) > 0:
        rotation = f"rotate({format_number(degrees)} {format_number(x)} {format_number(y)})" if degrees else ""
        left, top = x - width / 2, y - height / 2
        yield _make_tag("rect", x=left, y=top, width=width, height=height, fill=ink, transform=rotation)


def _format_masked(part: Node, scale: float, color: str, ids: Iterator[int]) -> Iterator[str]:
    """Yield elements that paint `part` in `color`, and leave its holes untouched."""
    name = f"part{next(ids)}"
    yield f'<mask id="{name}">'
    yield from (f"  {line}" for line in _format_csg(part, scale, "#ffffff", "#000000", ids))
    yield from ("</mask>", _make_background(fill=color, mask=f"url(#{name})"))


def _format_marks(program: Node) -> Iterator[str]:
    colors = {name: format_color(color) for name, color in tinysvg.COLORS.items()}
    for _, part, (x, y, width, height, _) in tinysvg.compute_layout(program):
        if part.name not in tinysvg.SHAPES or part.args[2].name == part.args[3].name == "none":
            continue
        fill, stroke = (colors.get(arg.name, "none") for arg in part.args[2:4])
        pen: dict[str, float | str] = {"stroke": stroke, "stroke_width": int(part.args[4].name) / 2 or 1}
        is_rectangle, left, top = part.name == "Rectangle", x - width / 2, y - height / 2
        crisp, cap = ("crispEdges", "square") if is_rectangle else ("", "")
        if width and height and is_rectangle:
            yield _make_tag("rect", x=left, y=top, width=width, height=height, fill=fill, **pen, shape_rendering=crisp)
        elif width and height:
            yield _make_tag("ellipse", cx=x, cy=y, rx=width / 2, ry=height / 2, fill=fill, **pen)
        elif stroke != "none":
            # SVG skips a shape with no area, whereas TinySVG still draws its stroke.
            line = f"M{format_number(left)} {format_number(top)}l{format_number(width)} {format_number(height)}"
            yield _make_tag("path", d=line, **pen, stroke_linecap=cap, shape_rendering=crisp)


def _format_blocks(program: Node) -> Iterator[str]:
    side = blocks.CELL_SIZE
    for cells in map(blocks.get_cells, blocks.get_blocks(program)):
        yield _make_tag("path", d="".join(f"M{x * side} {y * side}h{side}v{side}h-{side}z" for x, y in cells))


def _format_pixels(image: ImageArray) -> Iterator[str]:
    """Yield one path per colour, made of runs of pixels, for a language that has only a renderer."""
    runs: dict[str, list[str]] = {}
    for y, row in enumerate(np.broadcast_to(np.atleast_3d(image), (*image.shape[:2], 3)).tolist()):
        x = 0
        for color, pixels in groupby(row):
            length = len(list(pixels))
            runs.setdefault(format_color(color), []).append(f"M{x} {y}h{length}v1h-{length}z")
            x += length
    for color, parts in runs.items():
        yield _make_tag("path", d="".join(parts), fill=color, shape_rendering="crispEdges")
