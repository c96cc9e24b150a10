"""Finds the optimal fill and stroke of a TinySVG shape in one pass over its pixels.

Blending is linear in the two colours, so the squared error is quadratic in them. The pass sums its coefficients.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from scenelogic.formats.pictures import ImageArray

type Planes = NDArray[np.float32]
_LEVEL = np.float32(1 / 255)


@njit(cache=True, fastmath=True)
def compute_slot_planes(target: ImageArray, below: ImageArray, current: ImageArray, visibility: ImageArray) -> Planes:
    """Return, for each pixel, the slot's `visibility` through the layers above, the colour `below` and the residual."""
    planes = np.empty((7, target.shape[0], target.shape[1]), np.float32)
    for row in range(target.shape[0]):
        for column in range(target.shape[1]):
            planes[0, row, column] = visibility[row, column, 0] * _LEVEL
            for channel in range(3):
                planes[1 + channel, row, column] = below[row, column, channel] * _LEVEL
                expected, drawn = np.float32(target[row, column, channel]), np.float32(current[row, column, channel])
                planes[4 + channel, row, column] = (expected - drawn) * _LEVEL
    return planes


@njit(cache=True, fastmath=True)
def find_best_colors(
    planes: Planes, fill: ImageArray, stroke: ImageArray, has_stroke: bool, left: int, top: int, palette: Planes
) -> tuple[float, int, int]:
    """Return the change in squared error, and the fill and stroke as indices into `palette`, or -1 for none."""
    zero, one, two = np.float32(0), np.float32(1), np.float32(2)
    # Each group of five is a quadratic in a colour: its square term, its three linear terms and its constant.
    f2 = fr = fg = fb = f0 = s2 = sr = sg = sb = s0 = x2 = xr = xg = xb = x0 = zero
    pen = _LEVEL if has_stroke else zero
    first, last = max(left, 0), min(left + fill.shape[1], planes.shape[2])
    for row in range(max(top, 0), min(top + fill.shape[0], planes.shape[1])):
        y, v = np.uint64(row), np.uint64(row - top)
        for step in range(last - first):
            x, u = np.uint64(first + step), np.uint64(first - left + step)
            stroking = np.float32(stroke[v, u]) * pen
            filling = np.float32(fill[v, u]) * _LEVEL * (one - stroking) * planes[0, y, x]
            stroking *= planes[0, y, x]
            red, green, blue = planes[1, y, x], planes[2, y, x], planes[3, y, x]
            square = red * red + green * green + blue * blue
            product = two * (red * planes[4, y, x] + green * planes[5, y, x] + blue * planes[6, y, x])
            f2 += filling * filling
            fr += filling * (filling * red + planes[4, y, x])
            fg += filling * (filling * green + planes[5, y, x])
            fb += filling * (filling * blue + planes[6, y, x])
            f0 += filling * (filling * square + product)
            s2 += stroking * stroking
            sr += stroking * (stroking * red + planes[4, y, x])
            sg += stroking * (stroking * green + planes[5, y, x])
            sb += stroking * (stroking * blue + planes[6, y, x])
            s0 += stroking * (stroking * square + product)
            both = filling * stroking
            x2 += both
            xr += both * red
            xg += both * green
            xb += both * blue
            x0 += both * square
    best = (0.0, -1, -1)
    for inner in range(-1, len(palette)):
        r, g, b = palette[inner, 0], palette[inner, 1], palette[inner, 2]
        filled = f2 * (r * r + g * g + b * b) - 2 * (fr * r + fg * g + fb * b) + f0 if inner >= 0 else 0.0
        for outer in range(len(palette)):
            p, q, t = palette[outer, 0], palette[outer, 1], palette[outer, 2]
            change = filled + s2 * (p * p + q * q + t * t) - 2 * (sr * p + sg * q + sb * t) + s0
            if inner >= 0:
                change += 2 * (x2 * (r * p + g * q + b * t) - xr * (r + p) - xg * (g + q) - xb * (b + t) + x0)
            if change < best[0] - 0.02:
                best = (change, inner, outer if has_stroke else -1)
    return best
