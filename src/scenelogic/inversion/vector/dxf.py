"""Writes the outlines of a vector program as DXF, whose y axis points up. Each colour has a layer, as holes do."""

import cmath
import io
import math
from collections.abc import Iterator

from ezdxf import colors, units
from ezdxf.filemanagement import new
from ezdxf.layouts.layout import Modelspace

from scenelogic.inversion.vector.elements import PRIMITIVES, Element
from scenelogic.inversion.vector.geometry import (
    Isometry,
    Segment,
    expand_repeats,
    is_open_path,
    list_segments,
    transform_element,
)
from scenelogic.inversion.vector.svg import parse_color

HOLE_LAYER = "holes"


def format_dxf(canvas: Element, scale: float, is_millimetres: bool) -> str:
    """Return a DXF document with `scale` units per pixel of `canvas`. A stroke is written as its centre line."""
    document = new("R2010", units=units.MM if is_millimetres else 0)
    flipped = transform_element(expand_repeats(canvas)[0], Isometry(1, 1j * canvas.numbers[1], True))
    for shape, color, is_stroke in _list_shapes(flipped, "black", False):
        levels = parse_color(color)[:3] if color else None
        layer = f"color_{bytes(levels).hex()}" if levels else HOLE_LAYER
        if layer not in document.layers:
            # Black and white keep the default colour, which contrasts with any background.
            has_color = levels is not None and set(levels) not in ({0}, {255})
            document.layers.add(layer, true_color=colors.rgb2int(levels) if levels and has_color else None)
        _add_shape(document.modelspace(), shape, scale, is_stroke, {"layer": layer})
    stream = io.StringIO()
    document.write(stream)
    return stream.getvalue()


def _list_shapes(element: Element, color: str | None, is_stroke: bool) -> Iterator[tuple[Element, str | None, bool]]:
    """Yield each primitive with its colour, which is None in a hole, and whether it is stroked."""
    if element.name in PRIMITIVES:
        yield element, color, is_stroke
        return
    if color and element.name in ("fill", "hole"):
        color = element.color
    for child in element.children:
        yield from _list_shapes(child, color, is_stroke or element.name == "stroke")


def _add_shape(space: Modelspace, shape: Element, scale: float, is_stroke: bool, attributes: dict[str, str]) -> None:
    if shape.name in ("circle", "ellipse"):
        x, y, *radii = (scale * number for number in shape.numbers[:4])
        if min(radii) > 0 and shape.name == "circle":
            space.add_circle((x, y), radii[0], dxfattribs=attributes)
        elif min(radii) > 0:
            axis = cmath.rect(max(radii), math.radians(shape.numbers[4] + 90 * (radii[1] > radii[0])))
            space.add_ellipse((x, y), (axis.real, axis.imag), min(radii) / max(radii), dxfattribs=attributes)
        return
    segments = [Segment(tuple(scale * point for point in points), sweep) for points, sweep in list_segments(shape)]
    start, end = segments[0].points[0], segments[-1].points[-1]
    is_closed = not (is_stroke and is_open_path(shape))
    if is_closed and abs(end - start) > 1e-6 * scale:
        segments.append(Segment((end, start)))
    if all(len(segment.points) == 2 for segment in segments):
        vertices = [(points[0].real, points[0].imag, math.tan(sweep / 4)) for points, sweep in segments]
        vertices += [] if is_closed else [(end.real, end.imag, 0.0)]
        space.add_lwpolyline(vertices, "xyb", close=is_closed, dxfattribs=attributes)
        return
    for segment in segments:
        _add_segment(space, segment, attributes)


def _add_segment(space: Modelspace, segment: Segment, attributes: dict[str, str]) -> None:
    points = [(point.real, point.imag) for point in segment.points]
    if len(set(points)) == 1:
        return
    if segment.sweep:
        centre = segment.centre
        ends = segment.points if segment.sweep > 0 else segment.points[::-1]
        start_angle, end_angle = (math.degrees(cmath.phase(point - centre)) for point in ends)
        space.add_arc((centre.real, centre.imag), segment.radius, start_angle, end_angle, dxfattribs=attributes)
    elif len(points) == 2:
        space.add_line(points[0], points[1], dxfattribs=attributes)
    else:
        space.add_open_spline(points, degree=len(points) - 1, dxfattribs=attributes)
