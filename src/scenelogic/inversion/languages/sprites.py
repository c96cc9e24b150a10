"""Rasterises one TinySVG shape as Skia does, which the reference implementation uses."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.pictures import ImageArray

STEP = 6
_MARGIN = 3

type Field = NDArray[np.float64]


@cache
def render_sprite(
    kind: str, width: int, height: int, stroke_width: int, half_x: bool, half_y: bool
) -> list[ImageArray]:
    """Return each pixel's coverage by the fill and by the stroke, from 0 to 255. Sizes are in program units.

    The arrays have even sides. The shape's centre is at their middle, plus half a pixel for `half_x` and `half_y`,
    because a layout puts every centre on a whole or a half pixel.
    """
    half_w, half_h, pen = STEP * width / 2, STEP * height / 2, stroke_width / 2
    x = np.arange(-half_w - _MARGIN, half_w + _MARGIN)[None, :] + (0.0 if half_x else 0.5)
    y = np.arange(-half_h - _MARGIN, half_h + _MARGIN)[:, None] + (0.0 if half_y else 0.5)
    coverages = (_cover_rectangle if kind == "Rectangle" else _cover_ellipse)(x, y, half_w, half_h, pen)
    return [np.rint(255 * coverage).astype(np.uint8) for coverage in coverages]


def _cover_rectangle(x: Field, y: Field, half_w: float, half_h: float, pen: float) -> tuple[Field, Field]:
    """Return the fill and stroke without antialiasing: a pixel is inside if its centre is."""
    sizes = [(half_w + margin, half_h + margin) for margin in (0, pen / 2 or 0.5, -(pen / 2 or 0.5))]
    fill, outer, inner = (np.asarray((-w < x) & (x <= w) & (-h < y) & (y <= h), float) for w, h in sizes)
    return fill, outer - inner


def _cover_ellipse(x: Field, y: Field, half_w: float, half_h: float, pen: float) -> tuple[Field, Field]:
    if not half_w or not half_h:
        return _cover_flat_ellipse(x, y, half_w, half_h, pen)
    offset_x, offset_y = _compute_offsets(np.abs(x), np.abs(y), half_w, half_h)
    distance = np.hypot(offset_x, offset_y)
    inside = (x * half_h) ** 2 + (y * half_w) ** 2 < (half_w * half_h) ** 2
    fill = np.clip(0.5 + np.where(inside, distance, -distance), 0, 1)
    if pen > 1:
        return fill, np.clip(pen / 2 + 0.5 - distance, 0, 1)
    # A hairline is one pixel thick along the nearer axis, and a thinner pen lowers its opacity.
    along_axis = distance**2 / np.maximum(np.maximum(np.abs(offset_x), np.abs(offset_y)), 1e-9)
    return fill, np.clip(1 - along_axis, 0, 1) * (pen or 1)


def _cover_flat_ellipse(x: Field, y: Field, half_w: float, half_h: float, pen: float) -> tuple[Field, Field]:
    """Return the coverage of a line with square ends. A hairline is traced both ways, so it is painted twice."""
    along, normal = (x, y) if half_w else (y, x)
    stroke = np.clip(half_w + half_h + 0.5 - np.abs(along), 0, min(half_w + half_h, 1))
    stroke = stroke * np.clip(max(pen, 1) / 2 + 0.5 - np.abs(normal), 0, 1)
    return 0 * stroke, stroke if pen > 1 else 1 - (1 - stroke * (pen or 1)) ** 2


def _compute_offsets(x: Field, y: Field, half_w: float, half_h: float) -> tuple[Field, Field]:
    """Return the vector to each point of one quadrant from the nearest point on the ellipse."""
    cos = sin = np.full(np.broadcast_shapes(x.shape, y.shape), math.sqrt(0.5))
    for _ in range(4):
        # Near the current estimate, the ellipse is approximated by its osculating circle.
        centre_x, centre_y = (half_w**2 - half_h**2) * cos**3 / half_w, (half_h**2 - half_w**2) * sin**3 / half_h
        radius = np.hypot(half_w * cos - centre_x, half_h * sin - centre_y)
        ratio = radius / (np.hypot(x - centre_x, y - centre_y) + 1e-9)
        cos = np.clip((centre_x + (x - centre_x) * ratio) / half_w, 1e-9, 1)
        sin = np.clip((centre_y + (y - centre_y) * ratio) / half_h, 1e-9, 1)
        length = np.hypot(cos, sin)
        cos, sin = cos / length, sin / length
    return x - half_w * cos, y - half_h * sin
