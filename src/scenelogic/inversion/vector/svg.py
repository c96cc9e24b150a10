"""Writes and renders a vector program as SVG. Shapes are native elements, and holes are transparent masks."""

import io
import math
from collections.abc import Iterator
from itertools import count

import numpy as np
import resvg_py
from PIL import Image, ImageColor

from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.vector.elements import PRIMITIVES, Element, format_number
from scenelogic.inversion.vector.geometry import (
    Segment,
    expand_repeats,
    get_coordinates,
    get_points,
    is_open_path,
    list_segments,
)

_ROUND_PEN = 'stroke-linecap="round" stroke-linejoin="round"'


def format_svg(canvas: Element, size: tuple[float, float], unit: str = "") -> str:
    """Return an SVG document of `size`, in `unit`. The canvas is scaled to fit, and aligned top left."""
    scale = min(size[0] / canvas.numbers[0], size[1] / canvas.numbers[1])
    view = size[0] / scale, size[1] / scale
    writer = _Writer(view)
    body = writer.format_block(expand_repeats(canvas)[0].children, "black", None)
    if canvas.color and canvas.color != "none":
        body.insert(0, f"<rect {writer.view_attributes} {_format_paint('fill', canvas.color)}/>")
    width, height = (format_number(side) + unit for side in size)
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {_join(*view)}">'
    return "\n".join([head, *_indent(writer.masks), *_indent(body), "</svg>\n"])


def render_rgba(canvas: Element, size: tuple[int, int]) -> ImageArray:
    """Return the RGBA image of `canvas`, whose width and height are `size`."""
    return render_svg(format_svg(canvas, size))


def render_svg(svg: str) -> ImageArray:
    """Return the RGBA image that resvg draws for the document `svg`."""
    png = resvg_py.svg_to_bytes(svg_string=svg, skip_system_fonts=True, dpi=96)
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGBA"))


def parse_color(color: str) -> tuple[int, int, int, int]:
    """Return the red, green, blue and alpha levels of a colour literal other than `none`."""
    red, green, blue, alpha = (*ImageColor.getrgb(color), 255)[:4]
    return red, green, blue, alpha


class _Writer:
    def __init__(self, view: tuple[float, float]) -> None:
        self.view_attributes = _format_attributes(x=0, y=0, width=view[0], height=view[1])
        self.masks: list[str] = []
        self._mask_ids = count(1)

    def format_block(
        self, elements: tuple[Element, ...], color: str, pen_width: float | None, is_mask: bool = False
    ) -> list[str]:
        """Return the lines that draw `elements`. In a mask, every shape is black."""
        lines: list[str] = []
        for element in elements:
            if element.name in PRIMITIVES:
                lines.append(_format_shape(element, color, pen_width))
            elif element.name == "hole":
                mask_id = self._add_mask(self.format_block(element.children, "black", pen_width, True))
                lines = [f'<g mask="url(#{mask_id})">', *_indent(lines), "</g>"]
            else:
                inner_color = color if is_mask else element.color or color
                inner_width = element.numbers[0] if element.name == "stroke" else pen_width
                lines += self.format_block(element.children, inner_color, inner_width, is_mask)
        return lines

    def _add_mask(self, shapes: list[str]) -> str:
        mask_id, backdrop = f"holes{next(self._mask_ids)}", f'<rect {self.view_attributes} fill="#ffffff"/>'
        head = f'<mask id="{mask_id}" maskUnits="userSpaceOnUse" {self.view_attributes}>'
        self.masks += [head, *_indent([backdrop, *shapes]), "</mask>"]
        return mask_id


def _format_shape(shape: Element, color: str, pen_width: float | None) -> str:
    paint = _format_paint("fill", color)
    if pen_width is not None:
        paint = f'fill="none" {_format_paint("stroke", color)} stroke-width="{format_number(pen_width)}" {_ROUND_PEN}'
    numbers, tag = shape.numbers, shape.name
    if tag == "circle":
        geometry = _format_attributes(cx=numbers[0], cy=numbers[1], r=numbers[2])
    elif tag == "ellipse":
        geometry = _format_attributes(cx=numbers[0], cy=numbers[1], rx=numbers[2], ry=numbers[3])
    elif tag == "rect":
        x, y, width, height, radius, _ = numbers
        corner = {"rx": min(radius, width / 2, height / 2)} if radius else {}
        geometry = _format_attributes(x=x - width / 2, y=y - height / 2, width=width, height=height, **corner)
    elif tag == "polygon":
        points = (_join(point.real, point.imag).replace(" ", ",") for point in get_points(numbers))
        geometry = f'points="{" ".join(points)}"'
    else:
        segments = list_segments(shape)
        commands = [f"M{_join(*get_coordinates(segments[0].points[0]))}", *_format_commands(segments)]
        tag, geometry = "path", f'd="{" ".join(commands)}{"" if is_open_path(shape) else " Z"}"'
    if tag in ("ellipse", "rect") and numbers[-1]:
        geometry += f' transform="rotate({_join(numbers[-1], *numbers[:2])})"'
    return f"<{tag} {geometry} {paint}/>"


def _format_commands(segments: list[Segment]) -> Iterator[str]:
    for segment in segments:
        coordinates = _join(*get_coordinates(*segment.points[1:]))
        if segment.sweep:
            # Rounding down keeps a semicircle exact, because a renderer enlarges a radius that is too small.
            radius = math.floor(1000 * segment.radius - 1) / 1000 if abs(segment.sweep) == math.pi else segment.radius
            flags = f"{abs(segment.sweep) > math.pi:d} {segment.sweep > 0:d}"
            yield f"A{_join(abs(radius), abs(radius))} 0 {flags} {coordinates}"
        else:
            yield "LQC"[len(segment.points) - 2] + coordinates


def _format_paint(attribute: str, color: str) -> str:
    *levels, alpha = parse_color(color)
    opacity = f' {attribute}-opacity="{format_number(alpha / 255)}"' if alpha < 255 else ""
    return f'{attribute}="#{bytes(levels).hex()}"{opacity}'


def _format_attributes(**attributes: float) -> str:
    return " ".join(f'{name}="{format_number(value)}"' for name, value in attributes.items())


def _join(*values: float) -> str:
    return " ".join(map(format_number, values))


def _indent(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]
