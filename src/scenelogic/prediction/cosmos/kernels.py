"""Compiled loops that explain a frame as sprites at cells.

A sprite's channels are its opacity, how much of the object's colour shows, and three that are the same for any colour.
Drawn over `under`, it gives under * (1 - opacity) + tint * colour + own. `shapes` holds -1 where a cell is empty.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[Any]


@njit(cache=True, fastmath=True)
def compute_layers(
    frame: Array, background: Array, corners: Array, order: Array, sprites: Array, shapes: Array, colors: Array,
    cell: int, layers: Array,
) -> None:  # fmt: skip
    """Fill `layers` for a cell's window: what lies under it (3), what is left to explain (3), how much shows (1)."""
    height, width = layers.shape[:2]
    top, left = corners[cell, 0], corners[cell, 1]
    for y in range(height):
        for x in range(width):
            inside = 0 <= top + y < frame.shape[0] and 0 <= left + x < frame.shape[1]
            for channel in range(3):
                layers[y, x, channel] = background[top + y, left + x, channel] if inside else 0
                layers[y, x, 3 + channel] = 0
            layers[y, x, 6] = inside
    start = 0
    for other in order:
        if other == cell:
            start = 3
        elif shapes[other] >= 0:
            down, right = corners[other, 0] - top, corners[other, 1] - left
            for y in range(max(down, 0), min(down + height, height)):
                for x in range(max(right, 0), min(right + width, width)):
                    texel = sprites[shapes[other], other, y - down, x - right]
                    for channel in range(3):
                        paint = texel[1] * colors[other, channel] + texel[2 + channel]
                        layers[y, x, start + channel] = layers[y, x, start + channel] * (1 - texel[0]) + paint
                    if start:
                        layers[y, x, 6] *= 1 - texel[0]
    for y in range(height):
        for x in range(width):
            inside = 0 <= top + y < frame.shape[0] and 0 <= left + x < frame.shape[1]
            for channel in range(3):
                above = layers[y, x, 3 + channel] + layers[y, x, 6] * layers[y, x, channel]
                layers[y, x, 3 + channel] = frame[top + y, left + x, channel] / 255 - above if inside else 0


@njit(cache=True, fastmath=True)
def _compute_gain(layers: Array, sprite: Array, color: Array, fitted: bool) -> float:
    """How much squared error a sprite removes, in this colour or, if `fitted`, in the best one, which is written."""
    weight = gain = red = green = blue = 0.0
    for y in range(layers.shape[0]):
        for x in range(layers.shape[1]):
            shows = layers[y, x, 6]
            opacity, tint = shows * sprite[y, x, 0], shows * sprite[y, x, 1]
            r = layers[y, x, 3] + opacity * layers[y, x, 0] - shows * sprite[y, x, 2]
            g = layers[y, x, 4] + opacity * layers[y, x, 1] - shows * sprite[y, x, 3]
            b = layers[y, x, 5] + opacity * layers[y, x, 2] - shows * sprite[y, x, 4]
            gain += layers[y, x, 3] ** 2 + layers[y, x, 4] ** 2 + layers[y, x, 5] ** 2 - r * r - g * g - b * b
            red, green, blue, weight = red + tint * r, green + tint * g, blue + tint * b, weight + tint * tint
    for channel, total in enumerate((red, green, blue)):
        if fitted:
            color[channel] = min(max(total / (weight + 1e-6), 0.0), 1.1)
        gain += 2 * color[channel] * total - color[channel] ** 2 * weight
    return gain


@njit(cache=True)
def _has_changed(frame: Array, previous: Array, top: int, left: int, height: int, width: int) -> bool:
    for y in range(max(top, 0), min(top + height, len(frame))):
        now, then = frame[y, max(3 * left, 0) : 3 * (left + width)], previous[y, max(3 * left, 0) : 3 * (left + width)]
        bits = 0
        for x in range(len(now)):
            bits |= now[x] ^ then[x]
        if bits:
            return True
    return False


@njit(cache=True)
def optimize_layout(
    frame: Array, background: Array, corners: Array, order: Array, sprites: Array, shapes: Array, colors: Array,
    previous: Array, price: float, banned: int,
) -> tuple[float, float]:  # fmt: skip
    """Change `shapes` and `colors`, which explain `previous`, one cell at a time until they best explain `frame`.

    Each object must remove `price` of squared error, and the cell `banned` is first emptied and then kept so.
    Returns by how much the explanation improved, and the worst error left at an object that was looked at.
    """
    kinds, cell_count, height, width = sprites.shape[:4]
    layers = np.empty((height, width, 7), np.float32)
    trial, best_colors = np.zeros(3, np.float32), np.zeros((cell_count, 3), np.float32)
    best_shapes, profits, errors = np.zeros(cell_count, np.int64), np.zeros(cell_count), np.zeros(cell_count)
    stale = np.zeros(cell_count, np.bool_)
    rows, previous_rows = frame.reshape(len(frame), -1), previous.reshape(len(frame), -1)
    for cell in range(cell_count):
        top, left = corners[cell, 0], corners[cell, 1]
        stale[cell] = cell == banned or _has_changed(rows, previous_rows, top, left, height, width)
    improvement = 0.0
    for _ in range(4 * cell_count):
        chosen = 0
        for cell in range(cell_count):
            if stale[cell]:
                compute_layers(frame, background, corners, order, sprites, shapes, colors, cell, layers)
                empty = now = best = 0.0
                for y in range(height):
                    for x in range(width):
                        empty += layers[y, x, 3] ** 2 + layers[y, x, 4] ** 2 + layers[y, x, 5] ** 2
                if shapes[cell] >= 0:
                    now = _compute_gain(layers, sprites[shapes[cell], cell], colors[cell], cell < 0) - price
                best_shapes[cell] = -1
                for shape in range(kinds if empty > price and cell != banned else 0):
                    gain = _compute_gain(layers, sprites[shape, cell], trial, cell >= 0) - price
                    if gain > best:
                        best, best_shapes[cell] = gain, shape
                        for channel in range(3):
                            best_colors[cell, channel] = trial[channel]
                stale[cell], profits[cell] = False, best - now
                errors[cell] = empty - best - price if best else 0.0
            if profits[cell] > profits[chosen]:
                chosen = cell
        if banned >= 0 and shapes[banned] >= 0:
            chosen = banned
        elif profits[chosen] < 0.01 * price:
            break
        improvement += profits[chosen]
        shapes[chosen], profits[chosen] = best_shapes[chosen], 0.0
        for channel in range(3):
            colors[chosen, channel] = best_colors[chosen, channel]
        for cell in range(cell_count):
            down, right = corners[cell, 0] - corners[chosen, 0], corners[cell, 1] - corners[chosen, 1]
            stale[cell] = cell != chosen and abs(down) < height and abs(right) < width
    return improvement, errors.max()
