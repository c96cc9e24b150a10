"""Writes a vector program as OpenSCAD, whose y axis points up. Repeats are loops, and dimensions are variables."""

import math
import re
from collections import Counter

from scenelogic.inversion.vector.elements import (
    ANGLE_PARAMETERS,
    COUNT_PARAMETERS,
    PRIMITIVES,
    REPEATS,
    Element,
    format_number,
)
from scenelogic.inversion.vector.geometry import get_points, is_open_path, list_segments
from scenelogic.inversion.vector.svg import parse_color

# Each definition is included if the drawing, or an earlier definition that is included, calls it.
_LIBRARY = {
    "rounded_rect": """module rounded_rect(size, radius) {
  r = min(radius, min(size) / 2);
  hull() for (x = [-1, 1], y = [-1, 1]) translate([x * (size.x / 2 - r), y * (size.y / 2 - r)]) circle(r);
}""",
    "stroke_points": """module stroke_points(points, width) {
  for (i = [1 : len(points) - 1]) hull() for (p = [points[i - 1], points[i]]) translate(p) circle(d = width, $fn = 32);
}""",
    "stroke_outline": """module stroke_outline(width) {
  difference() { offset(r = width / 2) children(); offset(r = -width / 2) children(); }
}""",
    "mirror_points": """function mirror_points(points, normal, position) = concat(points, [
  for (i = [len(points) - 1 : -1 : 0]) points[i] + 2 * (position - points[i] * normal) * normal]);""",
    "polar_points": """function polar_points(points, count, centre) = [
  for (i = [0 : count - 1], p = points) centre + rotate_point(p - centre, -360 * i / count)];""",
    "arc_points": """function arc_points(a, b, angle) = let(n = ceil(abs(angle) / 2)) [for (i = [1 : n])
  a + rotate_point(b - a, angle * (i / n - 1) / 2) * sin(angle * i / n / 2) / sin(angle / 2)];""",
    "rotate_point": "function rotate_point(p, a) = [p.x * cos(a) - p.y * sin(a), p.x * sin(a) + p.y * cos(a)];",
    "bezier_points": "function bezier_points(controls) = [for (i = [1 : 24]) bezier_point(controls, i / 24)];",
    "bezier_point": """function bezier_point(p, t) = len(p) == 1 ? p[0] :
  bezier_point([for (i = [1 : len(p) - 1]) (1 - t) * p[i - 1] + t * p[i]], t);""",
}
_VARIABLE_SUFFIXES = {"r": "radius", "rx": "x_radius", "ry": "y_radius", "dx": "x_spacing", "dy": "y_spacing"}


def format_scad(canvas: Element, scale: float, is_millimetres: bool) -> str:
    """Return OpenSCAD source with `scale` units per pixel of `canvas`."""
    writer = _Writer(canvas.numbers[1], scale)
    drawing = _format_block("module drawing()", writer.format_elements(canvas.children, None, False))
    definitions: list[str] = []
    for name, definition in _LIBRARY.items():
        if re.search(rf"\b{name}\(", "\n".join([*drawing, *definitions])):
            definitions += [definition, ""]
    unit = "millimetre" if is_millimetres else "pixel"
    head = [f"// One unit is one {unit}. For a solid, put linear_extrude(height) before drawing().", "$fn = 180;", ""]
    return "\n".join([*head, *writer.variables, "", *definitions, *drawing, "", "drawing();", ""])


def _format_block(opening: str, lines: list[str]) -> list[str]:
    return [f"{opening} {{", *(f"  {line}" for line in lines), "}"]


class _Writer:
    def __init__(self, height: float, scale: float) -> None:
        self.height, self.scale = height, scale
        self.variables: list[str] = []
        self._name_counts: Counter[str] = Counter()

    def format_elements(self, elements: tuple[Element, ...], pen: str | None, is_hole: bool) -> list[str]:
        """Return the statements that draw `elements`. `pen` is the variable of the stroke width, if they have one."""
        lines: list[str] = []
        for element in elements:
            values = self._declare_variables(element, is_hole)
            if element.name in PRIMITIVES:
                lines += self._format_primitive(element, values, pen)
                continue
            inner_pen = values["width"] if element.name == "stroke" else pen
            body = self.format_elements(element.children, inner_pen, is_hole or element.name == "hole")
            if element.name == "hole":
                lines = _format_block("difference()", [*_format_block("union()", lines), *body])
            elif element.name in REPEATS:
                lines += _format_block(_format_loop(element.name, values), body)
            elif element.color:
                lines += _format_block(f'color("#{bytes(parse_color(element.color)[:3]).hex()}")', body)
            else:
                lines += body
        return lines

    def _declare_variables(self, element: Element, is_hole: bool) -> dict[str, str]:
        """Declare a variable for each parameter of `element` that is not a zero default, and return their names."""
        if element.name == "polygon" or not element.numbers:
            return {}
        prefix = "hole" if is_hole and element.name in PRIMITIVES else element.name
        self._name_counts[prefix] += 1
        names = {}
        for parameter, value in zip(element.parameters, element.numbers, strict=True):
            if parameter in ANGLE_PARAMETERS and not value:
                continue
            if parameter == "r" and element.name == "rect" and not value:
                continue
            value = {"y": self.height - value, "dy": -value, "angle": -value, "step": -value}.get(parameter, value)
            value *= 1 if parameter in (*COUNT_PARAMETERS, *ANGLE_PARAMETERS) else self.scale
            names[parameter] = f"{prefix}{self._name_counts[prefix]}_{_VARIABLE_SUFFIXES.get(parameter, parameter)}"
            self.variables.append(f"{names[parameter]} = {format_number(value, 5)};")
        return names

    def _format_primitive(self, shape: Element, values: dict[str, str], pen: str | None) -> list[str]:
        if shape.name in ("circle", "ellipse", "rect"):
            placement = f"translate([{values['x']}, {values['y']}])"
            placement += f" rotate({values['angle']})" if "angle" in values else ""
            return [f"{f'stroke_outline({pen}) ' if pen else ''}{placement} {_format_centred(shape.name, values)};"]
        if shape.name == "polygon":
            parts = [self._format_points(*get_points(shape.numbers))]
        else:
            parts = self._format_chain(shape)
        opening, closing = "concat(", ")"
        if shape.name == "polar_path":
            opening, closing = "polar_points(concat(", f"), {values['count']}, [{values['x']}, {values['y']}])"
        elif shape.name.startswith("mirror"):
            opening = "mirror_points(concat("
            closing = f"), [1, 0], {values['x']})" if "x" in values else f"), [0, 1], {values['y']})"
        statement = "polygon(points);"
        if pen:
            statement = f"stroke_points({'points' if is_open_path(shape) else 'concat(points, [points[0]])'}, {pen});"
        rows = [f"  {part}{',' * (index < len(parts))}" for index, part in enumerate(parts, 1)]
        return [f"let (points = {opening}", *rows, f"{closing}) {statement}"]

    def _format_chain(self, path: Element) -> list[str]:
        """Return an expression for the points of each statement of `path`."""
        has_move = path.children[0].name == "move"
        segments = list_segments(path)
        parts = [self._format_points(segments[0].points[0])] if has_move else []
        for points, sweep in segments[: len(path.children) - has_move]:
            if sweep:
                angle = format_number(-math.degrees(sweep), 5)
                parts.append(f"arc_points({self._format_points(*points)[1:-1]}, {angle})")
            elif len(points) > 2:
                parts.append(f"bezier_points({self._format_points(*points)})")
            else:
                parts.append(self._format_points(points[1]))
        return parts

    def _format_points(self, *points: complex) -> str:
        pairs = ((self.scale * point.real, self.scale * (self.height - point.imag)) for point in points)
        return f"[{', '.join(f'[{format_number(x, 5)}, {format_number(y, 5)}]' for x, y in pairs)}]"


def _format_centred(name: str, values: dict[str, str]) -> str:
    if name == "circle":
        return f"circle(r = {values['r']})"
    if name == "ellipse":
        return f"scale([{values['rx']}, {values['ry']}]) circle(r = 1)"
    size = f"[{values['width']}, {values['height']}]"
    return f"rounded_rect({size}, {values['r']})" if "r" in values else f"square({size}, center = true)"


def _format_loop(name: str, values: dict[str, str]) -> str:
    if name == "mirror_x":
        return f"for (side = [1, -1]) translate([(1 - side) * {values['x']}, 0]) scale([side, 1])"
    if name == "mirror_y":
        return f"for (side = [1, -1]) translate([0, (1 - side) * {values['y']}]) scale([1, side])"
    if name == "grid":
        ranges = f"column = [0 : {values['columns']} - 1], row = [0 : {values['rows']} - 1]"
        return f"for ({ranges}) translate([column * {values['dx']}, row * {values['dy']}])"
    loop = f"for (i = [0 : {values['count']} - 1])"
    if name == "linear":
        return f"{loop} translate(i * [{values['dx']}, {values['dy']}])"
    centre, step = f"[{values['x']}, {values['y']}]", values.get("step", f"-360 / {values['count']}")
    return f"{loop} translate({centre}) rotate(i * {step}) translate(-{centre})"
