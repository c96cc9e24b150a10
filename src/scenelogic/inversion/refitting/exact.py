"""The exact refit: finds which of CSG2D's 465 shapes, at which of its 256 positions, covers the most weight.

Upright rectangles are read from a summed-area table, and diagonal ones from such a table rotated by 45 degrees. Discs
are summed row by row, but only those whose upper bound exceeds the best so far.
"""

import math

import numpy as np
from numba import njit

from scenelogic.inversion.languages.csg2d import SIZE, STEP
from scenelogic.inversion.refitting.spans import PrefixSums, Weights, compute_row_sums

STEPS = SIZE // STEP
# Every edge of an upright rectangle lies on a half step.
_CELL = STEP // 2
_CELLS = SIZE // _CELL
# The rotated table is padded by the maximum extent of a diagonal rectangle.
_PAD = 88
_EXTENTS = np.array([int(_CELL * math.sqrt(2) * size) for size in range(STEPS)], np.uint64)
# The half length of each row of each disc, by radius and by distance from the centre.
_SQUARED_CHORDS = (STEP * np.arange(STEPS)[:, None]) ** 2 - (np.arange(SIZE) + 0.5) ** 2
_CHORDS = np.sqrt(_SQUARED_CHORDS.clip(0)).round().astype(np.int64)

# The weight covered, then x, y, width and height in steps. For a disc, both sizes are its radius.
type _GridFit = tuple[int, int, int, int, int]


def find_best_shape(weights: Weights) -> tuple[int, tuple[bool, float, float, float, float, float]]:
    """Return the weight covered, and the shape as (is_disc, x, y, width, height, angle) in pixels and radians."""
    gains, losses = _build_tables(weights)
    upright, diagonal = _find_best_upright(gains, losses), _find_best_diagonal(weights)
    best = upright if upright[0] >= diagonal[0] else diagonal
    disc = _find_best_disc(compute_row_sums(weights), gains, losses, best[0])
    if disc[0] > best[0]:
        return disc[0], (True, STEP * disc[1], STEP * disc[2], 2 * STEP * disc[3], 2 * STEP * disc[3], 0.0)
    value, x, y, width, height = best
    return value, (False, STEP * x, STEP * y, STEP * width, STEP * height, 0.0 if best is upright else math.pi / 4)


@njit(cache=True)
def _build_tables(weights: Weights) -> tuple[PrefixSums, PrefixSums]:
    """Return summed-area tables over half-step cells, of the positive `weights` and of the negative ones."""
    gains, losses = np.zeros((_CELLS + 1, _CELLS + 1), np.int32), np.zeros((_CELLS + 1, _CELLS + 1), np.int32)
    column_gains, column_losses = np.zeros(SIZE, np.int32), np.zeros(SIZE, np.int32)
    for row in range(SIZE):
        for column in range(SIZE):
            column_gains[column] += max(weights[row, column], 0)
            column_losses[column] += min(weights[row, column], 0)
        if (row + 1) % _CELL == 0:
            gained = lost = 0
            for column in range(SIZE):
                gained += column_gains[column]
                lost += column_losses[column]
                gains[row // _CELL + 1, column // _CELL + 1] = gained
                losses[row // _CELL + 1, column // _CELL + 1] = lost
    return gains, losses


@njit(cache=True)
def _sum_box(table: PrefixSums, x: int, y: int, half_width: int, half_height: int) -> int:
    """Sum `table` over a box that is centred on a grid point. The half sizes are in cells."""
    left, right = np.uint64(max(2 * x - half_width, 0)), np.uint64(min(2 * x + half_width, _CELLS))
    top, bottom = np.uint64(max(2 * y - half_height, 0)), np.uint64(min(2 * y + half_height, _CELLS))
    return int(table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left])


@njit(cache=True)
def _find_best_upright(gains: PrefixSums, losses: PrefixSums) -> _GridFit:
    bands = np.empty((_CELLS + 1, STEPS * STEPS), np.int32)
    for band in range(STEPS * STEPS):
        y, height = band % STEPS, band // STEPS
        top, bottom = max(2 * y - height, 0), min(2 * y + height, _CELLS)
        for edge in range(_CELLS + 1):
            bands[edge, band] = gains[bottom, edge] + losses[bottom, edge] - gains[top, edge] - losses[top, edge]
    best = (0, 0, 0, 0, 0)
    for width in range(1, STEPS):
        for x in range(STEPS):
            left, right = bands[max(2 * x - width, 0)], bands[min(2 * x + width, _CELLS)]
            maximum = np.int32(0)
            for band in range(len(left)):
                maximum = max(maximum, np.int32(right[band] - left[band]))
            if maximum > best[0]:
                band = 0
                while right[band] - left[band] != maximum:
                    band += 1
                best = (np.int64(maximum).item(), x, band % STEPS, width, band // STEPS)
    return best


@njit(cache=True)
def _find_best_diagonal(weights: Weights) -> _GridFit:
    # table[u, v] sums the pixels whose centres have x + y < u and y - x + SIZE < v.
    table = np.empty((2 * SIZE + 1, 2 * SIZE + 1), np.int32)
    line = np.zeros(2 * SIZE + 1, np.int32)
    for v in range(2 * SIZE + 1):
        table[0, v] = table[1, v] = 0
    for u in range(1, 2 * SIZE):
        first, last = max(0, u - SIZE), min(u, SIZE)
        start, total = 2 * first - u + SIZE + 2, 0
        for row in range(first, last):
            total += weights[np.uint64(row), np.uint64(u - 1 - row)]
            index = np.uint64(start + 2 * (row - first))
            line[index] = line[index + np.uint64(index < 2 * SIZE)] = total
        end, above, current = start + 2 * (last - first), table[u], table[u + 1]
        for v in range(2 * SIZE + 1):
            current[v] = above[v] + (0 if v < start else total if v >= end else line[v])
    best = (0, 0, 0, 0, 0)
    strip = np.zeros(2 * (SIZE + _PAD) + 1, np.int32)
    inner = strip[_PAD:]
    for width in range(1, STEPS):
        for diagonal in range(2 * STEPS - 1):
            extent = int(_EXTENTS[width])
            near, far = table[max(STEP * diagonal - extent, 0)], table[min(STEP * diagonal + extent + 1, 2 * SIZE)]
            for v in range(len(far)):
                inner[v] = far[v] - near[v]
            for v in range(len(far), len(inner)):
                inner[v] = far[-1] - near[-1]
            for x in range(max(0, diagonal - STEPS + 1), min(diagonal + 1, STEPS)):
                middle = np.uint64(_PAD + SIZE + STEP * (diagonal - 2 * x))
                for height in range(1, STEPS):
                    value = strip[middle + _EXTENTS[height] + np.uint64(1)] - strip[middle - _EXTENTS[height]]
                    if value > best[0]:
                        best = (value, x, diagonal - x, width, height)
    return best


@njit(cache=True)
def _find_best_disc(sums: PrefixSums, gains: PrefixSums, losses: PrefixSums, threshold: int) -> _GridFit:
    best = (threshold, 0, 0, 0, 0)
    for radius in range(1, STEPS):
        # A cross of two boxes lies inside the disc, and a square around it.
        long, short = int(2 * radius * 0.87), int(2 * radius * 0.49 + 0.01)
        for y in range(STEPS):
            for x in range(STEPS):
                bound = _sum_box(gains, x, y, 2 * radius, 2 * radius)
                if bound <= best[0]:
                    continue
                bound += _sum_box(losses, x, y, long, short) + _sum_box(losses, x, y, short, long)
                if bound - _sum_box(losses, x, y, short, short) <= best[0]:
                    continue
                value = 0
                for row in range(max(0, STEP * (y - radius)), min(SIZE, STEP * (y + radius))):
                    chord = _CHORDS[radius, np.uint64(max(row - STEP * y, STEP * y - 1 - row))]
                    line = sums[np.uint64(row)]
                    value += line[np.uint64(min(STEP * x + chord, SIZE))] - line[np.uint64(max(STEP * x - chord, 0))]
                if value > best[0]:
                    best = (value, x, y, radius, radius)
    return best
