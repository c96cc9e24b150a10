"""Coloured regions, which the DXF and OpenSCAD readers return, and their SVG."""

from collections.abc import Sequence
from typing import NamedTuple

import shapely


class Layer(NamedTuple):
    """A region whose y axis points up. It covers the earlier layers. The default `color` is black."""

    region: shapely.Geometry
    color: tuple[int, ...] | None = None


def format_layers(layers: Sequence[Layer], unit_mm: float | None) -> str:
    """Return an SVG document of `layers` with a margin. `unit_mm` is the length of one unit, if it is known.

    Raises:
        ValueError: `layers` have no area.
    """
    if not (layers := [layer for layer in layers if shapely.area(layer.region) > 0]):
        raise ValueError("it draws nothing")
    left, bottom, right, top = shapely.total_bounds([layer.region for layer in layers])
    margin, paths = max(right - left, top - bottom) / 20, []
    for region, color in layers:
        rings = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(region)))
        outline = "".join("M" + "L".join(f"{x} {-y}" for x, y in ring.tolist()) + "Z" for ring in rings)
        paths.append(f'<path fill="#{bytes(color or (0, 0, 0)).hex()}" fill-rule="evenodd" d="{outline}"/>')
    width, height = right - left + 2 * margin, top - bottom + 2 * margin
    attributes = f'viewBox="{left - margin} {-top - margin} {width} {height}"'
    attributes += f' width="{width * unit_mm:.3f}mm" height="{height * unit_mm:.3f}mm"' if unit_mm else ""
    return f'<svg xmlns="http://www.w3.org/2000/svg" {attributes}>{"".join(paths)}</svg>'


def fill_outline(points: Sequence[Sequence[float]]) -> shapely.Geometry:
    """Return the region inside the closed outline through `points`, which may cross itself."""
    if len(points) < 3:
        return shapely.Polygon()
    return shapely.make_valid(shapely.Polygon(points), method="structure", keep_collapsed=False)
