"""Numba kernels for stacks of discs and rectangles, which process one row of pixels at a time.

A layer is a row of numbers, in the order of the fields of `Solid`, with lengths in pixels. Later layers are on top.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Weights = NDArray[np.int16]
type PrefixSums = NDArray[np.int32]

ADDS, IS_DISC, X, Y, WIDTH, HEIGHT, ANGLE = range(7)


@njit(cache=True, fastmath=True)
def _compute_spans(layer: Floats, width: int, lefts: Floats, rights: Floats) -> tuple[int, int]:
    """Write where each row's centre line enters and leaves the shape, and return the range of rows written."""
    x, y, half_width, half_height = layer[X], layer[Y], layer[WIDTH] / 2, layer[HEIGHT] / 2
    cos, sin = math.cos(layer[ANGLE]), math.sin(layer[ANGLE])
    extent = half_width if layer[IS_DISC] else half_width * abs(sin) + half_height * abs(cos)
    first, last = max(0, math.ceil(y - extent - 0.5)), min(len(lefts), math.ceil(y + extent - 0.5))
    # An upright rectangle's edges get a slope that is huge but finite.
    cos, sin = cos if abs(cos) > 1e-9 else 1e-9, sin if abs(sin) > 1e-9 else 1e-9
    side_slope, side_span, end_slope, end_span = -sin / cos, abs(half_width / cos), cos / sin, abs(half_height / sin)
    for row in range(first, last):
        dy = row + 0.5 - y
        if layer[IS_DISC]:
            right = math.sqrt(max(0.0, half_width * half_width - dy * dy))
            left = -right
        else:
            left = max(dy * side_slope - side_span, dy * end_slope - end_span)
            right = min(dy * side_slope + side_span, dy * end_slope + end_span)
        lefts[row] = min(max(x + left, 0.0), width)
        rights[row] = min(max(x + right, lefts[row]), width)
    return first, last


@njit(cache=True)
def paint_layers(layers: Floats, height: int, width: int, slot: int) -> NDArray[np.uint8]:
    """Return the 0 or 1 that the layers below `slot` give each pixel, or 2 where the other layers cover it."""
    canvas = np.zeros((height, width), np.uint8)
    lefts, rights = np.empty(height), np.empty(height)
    for index in range(len(layers)):
        ink = np.uint8(2 if index >= slot else layers[index, ADDS])
        first, last = _compute_spans(layers[index], width, lefts, rights)
        for row in range(first, last):
            span = canvas[row, int(lefts[row] + 0.5) : int(rights[row] + 0.5)]
            for column in range(len(span)):
                span[column] = ink
    return canvas


@njit(cache=True)
def compute_gain(layers: Floats, weights: Weights) -> int:
    """Return the sum of the `weights` of the pixels that `layers` draw."""
    drawn, flat = paint_layers(layers, weights.shape[0], weights.shape[1], len(layers)).ravel(), weights.ravel()
    total = 0
    for index in range(len(flat)):
        total += drawn[index] * flat[index]
    return total


@njit(cache=True)
def compute_slot_weights(layers: Floats, slot: int, adds: bool, weights: Weights) -> Weights:
    """Return what each pixel would add to the gain if a new layer at `slot` covered it."""
    state, flat = paint_layers(layers, weights.shape[0], weights.shape[1], slot).ravel(), weights.ravel()
    changeable, sign = (0, 1) if adds else (1, -1)
    result = np.empty(len(flat), np.int16)
    for index in range(len(flat)):
        result[index] = flat[index] * sign * (state[index] == changeable)
    return result.reshape(weights.shape)


@njit(cache=True)
def compute_row_sums(weights: Weights) -> PrefixSums:
    """Return prefix sums along each row. The last column is repeated, so that a span may end at the image's edge."""
    height, width = weights.shape
    sums = np.empty((height, width + 2), np.int32)
    for row in range(height):
        line, running, total = weights[row], sums[row, 1:], 0
        for column in range(width):
            total += line[column]
            running[column] = total
        sums[row, 0], sums[row, width + 1] = 0, total
    return sums


@njit(cache=True, fastmath=True)
def _sum_covered(layer: Floats, sums: PrefixSums, lefts: Floats, rights: Floats) -> float:
    first, last = _compute_spans(layer, sums.shape[1] - 2, lefts, rights)
    total = 0.0
    for row in range(first, last):
        start, end = int(lefts[row]), int(rights[row])
        total += sums[row, end] + (rights[row] - end) * (sums[row, end + 1] - sums[row, end])
        total -= sums[row, start] + (lefts[row] - start) * (sums[row, start + 1] - sums[row, start])
    return total


@njit(cache=True)
def climb_layer(layer: Floats, sums: PrefixSums, moves: Floats, step: float, min_gain: float) -> float:
    """Hill-climb `layer` in place with a halving `step`, and return the weight that it covers.

    A move is (along, across, width, height, rotation) in the shape's own axes. Rotation is measured at its corner.
    """
    lefts, rights, trial = np.empty(len(sums)), np.empty(len(sums)), layer.copy()
    best: float = _sum_covered(layer, sums, lefts, rights)
    while step > 0.1:
        moved = False
        for index in range(2 * len(moves)):
            move, size = moves[index // 2], step if index % 2 else -step
            cos, sin = math.cos(layer[ANGLE]), math.sin(layer[ANGLE])
            trial[X] = layer[X] + size * (move[0] * cos - move[1] * sin)
            trial[Y] = layer[Y] + size * (move[0] * sin + move[1] * cos)
            trial[WIDTH], trial[HEIGHT] = layer[WIDTH] + size * move[2], layer[HEIGHT] + size * move[3]
            trial[ANGLE] = layer[ANGLE] + size * move[4] * 2 / max(math.hypot(layer[WIDTH], layer[HEIGHT]), 1.0)
            if min(trial[WIDTH], trial[HEIGHT]) < 0.5:
                continue
            value = _sum_covered(trial, sums, lefts, rights)
            if value > best + min_gain:
                best, moved = value, True
                for field in range(len(layer)):
                    layer[field] = trial[field]
        if not moved:
            step /= 2
    return best
