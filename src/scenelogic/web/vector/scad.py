"""Interprets the two-dimensional part of OpenSCAD, which includes all that `draw` writes. It opens no other file."""

import math
from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import shapely
from PIL import ImageColor

from scenelogic.web.vector.layers import Layer, fill_outline
from scenelogic.web.vector.scad_syntax import Bindings, Tree, parse_scad
from scenelogic.web.vector.scad_values import CONSTANTS, Definition, Evaluator, Scope

# The layers of each child statement.
type _Children = list[list[Layer]]

_DEFAULT_SIDES, _MAX_SIDES = 96, 720
# The names of each built-in module's positional arguments.
_PARAMETERS: dict[str, Sequence[str]] = {
    **{"circle": ["r"], "square": ["size", "center"], "polygon": ["points", "paths"], "offset": ["r"], "color": ["c"]},
    **{"translate": ["v"], "scale": ["v"], "mirror": ["v"], "rotate": ["a"]},
    **dict.fromkeys(("union", "difference", "intersection", "hull", "render", "linear_extrude", "echo"), ()),
}


def read_scad(text: str) -> list[Layer]:
    """Return the regions that the OpenSCAD source `text` draws. An extrusion is seen from above.

    Raises:
        ValueError: `text` is malformed, uses an unsupported feature, or needs too much work.
    """
    try:
        return _flatten(_Interpreter().run_block(parse_scad(text), ChainMap({**CONSTANTS, "$fn": 0})))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except (TypeError, LookupError, ArithmeticError, shapely.errors.ShapelyError) as error:
        raise ValueError(f"an operation has invalid operands: {error}") from None


class _Interpreter(Evaluator):
    def run_block(self, statements: list[Tree], scope: Scope) -> _Children:
        """Return the layers of each statement that draws. Definitions and assignments apply to the whole block."""
        scope = scope.new_child()
        for kind, name, *parts in statements:
            if kind in ("module", "function"):
                scope[kind, name] = Definition(parts[0], parts[1], scope)
        # A variable keeps the position of its first assignment, and the value of its last.
        for name, tree in {parts[0]: parts[1] for kind, *parts in statements if kind == "assign"}.items():
            scope[name] = self.evaluate(tree, scope)
        children = []
        for kind, *parts in statements:
            if kind == "if":
                children.append(_flatten(self.run_block(parts[1 if self.evaluate(parts[0], scope) else 2], scope)))
            elif kind == "call":
                children.append(self._call_module(parts[0], parts[1], parts[2], scope))
                self.count_steps(1 + sum(shapely.get_num_coordinates(layer.region) for layer in children[-1]) // 50)
        return children

    def _call_module(self, name: str, arguments: Bindings, body: list[Tree], scope: Scope) -> list[Layer]:
        if name == "for":
            return _flatten([_flatten(self.run_block(body, inner)) for inner in self.iterate_scopes(arguments, scope)])
        if name == "let":
            return _flatten(self.run_block(body, self.bind_in_order(arguments, scope)))
        if name == "children":
            children = self.run_block(*scope.get(("children", ""), ([], scope)))
            return children[int(self.evaluate(arguments[0][1], scope))] if arguments else _flatten(children)
        if definition := scope.get(("module", name)):
            inner = self.enter_definition(definition, arguments, scope)
            return _flatten(self.run_block(definition.body, inner.new_child({("children", ""): (body, scope)})))
        if name not in _PARAMETERS:
            raise ValueError(f"the module {name} is not supported: only two-dimensional shapes are")
        values = {"$fn": scope["$fn"], **self.bind_arguments(_PARAMETERS[name], arguments, scope)}
        return _apply_module(name, values, self.run_block(body, scope.new_child({"$fn": values["$fn"]})))


def _flatten(children: _Children) -> list[Layer]:
    return [layer for child in children for layer in child]


def _unite_layers(layers: Sequence[Layer]) -> shapely.Geometry:
    return shapely.union_all([layer.region for layer in layers])


def _map_regions(function: Callable[[shapely.Geometry], shapely.Geometry], layers: Sequence[Layer]) -> list[Layer]:
    return [Layer(function(region), color) for region, color in layers]


def _apply_module(name: str, values: dict[str, Any], children: _Children) -> list[Layer]:
    layers = _flatten(children)
    if name in ("circle", "square", "polygon"):
        return [Layer(_make_primitive(name, values))]
    if not layers:
        return []
    match name:
        case "translate" | "scale" | "mirror" | "rotate":
            matrix, shift = _get_transform(name, values)
            return _map_regions(lambda region: shapely.transform(region, lambda xy: xy @ matrix + shift), layers)
        case "difference":
            hole = _unite_layers(_flatten(children[1:]))
            return _map_regions(lambda region: shapely.difference(region, hole), children[0])
        case "intersection":
            return [Layer(reduce(shapely.intersection, map(_unite_layers, children)), layers[0].color)]
        case "hull":
            return [
                Layer(
                    shapely.convex_hull(shapely.GeometryCollection([region for region, _ in layers])), layers[0].color
                )
            ]
        case "offset":
            distance, join_style = (values["r"], "round") if "r" in values else (values["delta"], "mitre")
            return [
                Layer(
                    shapely.buffer(_unite_layers(layers), distance, quad_segs=32, join_style=join_style),
                    layers[0].color,
                )
            ]
        case "color":
            color = values["c"]
            levels = ImageColor.getrgb(color) if isinstance(color, str) else [round(255 * level) for level in color]
            return [Layer(region, own_color or tuple(levels[:3])) for region, own_color in layers]
    return layers


def _make_primitive(name: str, values: dict[str, Any]) -> shapely.Geometry:
    if name == "circle":
        radius = values["d"] / 2 if "d" in values else values.get("r", 1)
        side_count = min(max(int(values["$fn"]) or _DEFAULT_SIDES, 3), _MAX_SIDES)
        angles = np.linspace(0, math.tau, side_count, endpoint=False)
        return shapely.Polygon(float(radius) * np.stack([np.cos(angles), np.sin(angles)], 1) if radius > 0 else None)
    if name == "square":
        width, height = _to_pair(values.get("size", 1))
        left, bottom = (-width / 2, -height / 2) if values.get("center") else (0, 0)
        return shapely.box(left, bottom, left + width, bottom + height) if min(width, height) > 0 else shapely.Polygon()
    points = [_to_pair(point) for point in values["points"]]
    paths = values.get("paths") or [range(len(points))]
    return reduce(
        shapely.symmetric_difference, (fill_outline([points[int(index)] for index in path]) for path in paths)
    )


def _to_pair(value: Any) -> tuple[float, float]:
    return (float(value[0]), float(value[1])) if isinstance(value, list) else (float(value), float(value))


def _get_transform(name: str, values: dict[str, Any]) -> tuple[Any, Any]:
    """Return the matrix, which multiplies row vectors, and the translation of the module `name`."""
    if name == "rotate":
        *tilts, degrees = values["a"] if isinstance(values["a"], list) else (0, 0, values["a"])
        if len(tilts) != 2 or any(tilts) or any(values.get("v", [])[:2]):
            raise ValueError("only rotations about the z axis are supported")
        cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        return np.array([[cosine, sine], [-sine, cosine]]), 0
    vector = np.array(_to_pair(values["v"]))
    if name == "mirror":
        return np.eye(2) - 2 * np.outer(vector, vector) / (vector @ vector or 1), 0
    return (np.eye(2), vector) if name == "translate" else (np.diag(vector), 0)
