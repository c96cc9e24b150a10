"""Writes CSG2D as OpenSCAD, whose y axis points up."""

from scenelogic.inversion.framing import ImageSpec
from scenelogic.inversion.languages.csg2d import JOINS, SIZE, get_frame
from scenelogic.inversion.vector.elements import format_number
from scenelogic.language.tree import Node


def to_scad(program: Node, spec: ImageSpec) -> str:
    body = _format_block("intersection()", [f"square([{spec.width}, {spec.height}]);", *_format_part(program, spec)])
    head = ["// One unit is one pixel. For a solid, put linear_extrude(height) before drawing().", "$fn = 256;"]
    return "\n".join([*head, "", *_format_block("module drawing()", body), "", "drawing();", ""])


def _format_block(opening: str, lines: list[str]) -> list[str]:
    return [f"{opening} {{", *(f"  {line}" for line in lines), "}"]


def _format_part(part: Node, spec: ImageSpec) -> list[str]:
    if part.name in JOINS:
        join, operands = part.name, list[str]()
        while part.name == join:
            part, last = part.args
            operands = [*_format_part(last, spec), *operands]
        return _format_block("union()" if join == "+" else "difference()", [*_format_part(part, spec), *operands])
    *lengths, degrees = get_frame(part)
    x, y, width, height = (length * max(spec.width, spec.height) / SIZE for length in lengths)
    translation = f"translate([{format_number(x)}, {format_number(spec.height - y)}])"
    if part.name == "Circle":
        return [f"{translation} circle(r = {format_number(width / 2)});"]
    rotation = f" rotate({format_number(-degrees)})" if degrees else ""
    return [f"{translation}{rotation} square([{format_number(width)}, {format_number(height)}], center = true);"]
