"""Reads the outlines of a DXF file as filled regions."""

import re
from collections.abc import Iterator
from functools import reduce
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import shapely
from ezdxf import disassemble, path, recover, units
from ezdxf.lldxf.const import DXFError

from scenelogic.inversion.vector.dxf import HOLE_LAYER
from scenelogic.web.vector.layers import Layer, fill_outline

# Fractions of the drawing's size.
_CURVE_TOLERANCE, _JOIN_TOLERANCE, _STROKE_WIDTH = 5e-5, 1e-4, 5e-3
_UNITS_MM = {units.MM: 1.0, units.CM: 10.0, units.M: 1000.0, units.IN: 25.4, units.FT: 304.8}
_COLOR_LAYER = re.compile(r"color_([0-9a-f]{6})")

type _Points = list[tuple[float, float]]


def read_dxf(source: Path) -> tuple[list[Layer], float | None]:
    """Return the closed outlines of `source` as regions and its open ones as strokes, and its unit in millimetres.

    The layers that `draw` writes give colours and holes. In any other file, an outline inside another is a hole.

    Raises:
        ValueError: `source` is invalid, or has no outlines.
    """
    try:
        document = recover.readfile(source)[0]
        entities = disassemble.recursive_decompose(document.modelspace())
        outlines = [
            (primitive.entity.dxf.layer, part)
            for primitive in disassemble.to_primitives(entities)
            for part in (primitive.path.sub_paths() if primitive.path else ())
            if len(part)
        ]
    except (DXFError, OSError) as error:
        raise ValueError(error) from None
    if not outlines or not (size := max(path.bbox(part for _, part in outlines).size.xyz[:2])):
        raise ValueError("it has no outlines")
    curves = [(name, [(p.x, p.y) for p in part.flattening(size * _CURVE_TOLERANCE)]) for name, part in outlines]
    return _convert_curves(curves, size), _UNITS_MM.get(document.units)


def _convert_curves(curves: list[tuple[str, _Points]], size: float) -> list[Layer]:
    if not all(name == HOLE_LAYER or _COLOR_LAYER.fullmatch(name) for name, _ in curves):
        regions, strokes = _fill_curves([points for _, points in curves], size)
        return [Layer(reduce(shapely.symmetric_difference, regions, shapely.Polygon())), *map(Layer, strokes)]
    layers: list[Layer] = []
    for name, group in groupby(curves, itemgetter(0)):
        regions, strokes = _fill_curves([points for _, points in group], size)
        region = shapely.union_all([*regions, *strokes])
        if match := _COLOR_LAYER.fullmatch(name):
            layers.append(Layer(region, tuple(bytes.fromhex(match[1]))))
        else:
            layers = [layer._replace(region=shapely.difference(layer.region, region)) for layer in layers]
    return layers


def _fill_curves(curves: list[_Points], size: float) -> tuple[list[shapely.Geometry], list[shapely.Geometry]]:
    """Return the region of each closed chain of `curves`, and the stroke of each open one."""
    regions, strokes = [], []
    for chain in _join_curves(curves, size * _JOIN_TOLERANCE):
        if chain.is_closed:
            regions.append(fill_outline(chain.coords))
        else:
            strokes.append(chain.buffer(size * _STROKE_WIDTH / 2))
    return regions, strokes


def _join_curves(curves: list[_Points], tolerance: float) -> Iterator[shapely.LineString]:
    """Yield `curves`, with those whose ends are within `tolerance` joined. CAD programs write one entity a segment."""
    ends = [points[index] for points in curves for index in (0, -1)]
    tree = shapely.STRtree(shapely.points(ends))
    snapped = list(range(len(ends)))
    for index, other in tree.query(tree.geometries, "dwithin", tolerance).T.tolist():
        snapped[index] = min(snapped[index], other)
    lines = [
        shapely.LineString([ends[first], *points[1:-1], ends[last]])
        for points, first, last in zip(curves, snapped[::2], snapped[1::2], strict=True)
    ]
    yield from (line for line in lines if line.is_closed)
    yield from shapely.get_parts(
        shapely.line_merge(shapely.MultiLineString([line for line in lines if not line.is_closed]))
    )
