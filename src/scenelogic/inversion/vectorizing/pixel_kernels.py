"""Compiled loops over pixels: labelling with a palette, contour tracing and thinning."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from scenelogic.formats.pictures import ImageArray

type Labels = NDArray[np.int16]
type Mask = NDArray[np.bool_]

UNLABELLED = -1
_MAX_RADIUS = 4


@njit(cache=True, nogil=True)
def label_pure_pixels(
    image: ImageArray, ranges: ImageArray, palette: NDArray[np.float64], min_step: float, labels: Labels
) -> None:
    """Set `labels` to each pixel's nearest colour, or to UNLABELLED if it is a blend of two opposite neighbours."""
    height, width, channel_count = image.shape
    for y in range(height):
        for x in range(width):
            if x and ranges[y, x] == 0:
                labels[y, x] = labels[y, x - 1]
                continue
            is_blend = False
            for direction in range(4 if ranges[y, x] > min_step else 0):
                dy, dx = min(direction, 1), 1 if direction == 0 else direction - 2
                before_y, before_x = max(y - dy, 0), min(max(x - dx, 0), width - 1)
                after_y, after_x = min(y + dy, height - 1), min(max(x + dx, 0), width - 1)
                first = second = product = 0.0
                for channel in range(channel_count):
                    level = float(image[y, x, channel])
                    before, after = image[before_y, before_x, channel] - level, image[after_y, after_x, channel] - level
                    first, second, product = first + before * before, second + after * after, product + before * after
                is_blend |= product < 0 and min(first, second) > min_step * min_step
            labels[y, x], min_distance = UNLABELLED, np.inf
            for index in range(0 if is_blend else len(palette)):
                distance = 0.0
                for channel in range(channel_count):
                    distance += (image[y, x, channel] - palette[index, channel]) ** 2
                if distance < min_distance:
                    labels[y, x], min_distance = index, distance


@njit(cache=True, nogil=True)
def label_blended_pixels(
    image: ImageArray, palette: NDArray[np.float64], seeds: Labels, max_residual: float, labels: Labels
) -> NDArray[np.float32]:
    """Explain each pixel as a blend of two nearby `seeds`, and return the distances that remain.

    A pixel that has no seed gets the dominant colour in `labels`, unless no seed is near.
    """
    height, width, channel_count = image.shape
    residuals = np.zeros((height, width), np.float32)
    nearby = np.zeros(len(palette), np.int64)
    for y in range(height):
        for x in range(width):
            count, min_error = 0, np.inf
            for radius in range(_MAX_RADIUS + 1):
                known_count = count
                for row in range(max(y - radius, 0), min(y + radius + 1, height)):
                    for column in range(max(x - radius, 0), min(x + radius + 1, width)):
                        is_new = seeds[row, column] != UNLABELLED
                        for index in range(count):
                            is_new &= nearby[index] != seeds[row, column]
                        if is_new:
                            nearby[count] = seeds[row, column]
                            count += 1
                for index in range(known_count, count):
                    for other_index in range(index + 1):
                        first, second = nearby[index], nearby[other_index]
                        error = product = length = 0.0
                        for channel in range(channel_count):
                            offset = image[y, x, channel] - palette[first, channel]
                            step = palette[second, channel] - palette[first, channel]
                            error, product, length = error + offset**2, product + offset * step, length + step**2
                        share = min(max(product / length, 0.0), 1.0) if length else 0.0
                        error += share * (share * length - 2 * product)
                        if error < min_error:
                            min_error = error
                            if seeds[y, x] == UNLABELLED:
                                labels[y, x] = second if share > 0.5 else first
                if min_error <= max_residual * max_residual:
                    break
            residuals[y, x] = np.sqrt(max(min_error, 0.0))
    return residuals


@njit(cache=True, nogil=True)
def connect_diagonals(image: ImageArray, palette: NDArray[np.float64], labels: Labels) -> None:
    """Where a label continues only diagonally, relabel one adjacent pixel so that it is 4-connected."""
    height, width, channel_count = image.shape
    for y in range(height - 1):
        for x in range(width - 1):
            if labels[y, x] == labels[y, x + 1] or labels[y + 1, x] == labels[y + 1, x + 1]:
                continue
            # If both diagonals qualify, the locally rarer label is the thin line.
            chosen, min_count = -1, 99
            for side in range(2):
                label = labels[y, x + side]
                if label == labels[y + 1, x + 1 - side] and label != labels[y + 1, x + side]:
                    count = 0
                    for row in range(max(y - 2, 0), min(y + 4, height)):
                        for column in range(max(x - 2, 0), min(x + 4, width)):
                            count += labels[row, column] == label
                    if count < min_count:
                        chosen, min_count = side, count
            if chosen >= 0:
                label, balance = labels[y, x + chosen], 0.0
                for channel in range(channel_count):
                    balance += (image[y, x + 1 - chosen, channel] - palette[label, channel]) ** 2
                    balance -= (image[y + 1, x + chosen, channel] - palette[label, channel]) ** 2
                if balance < 0:
                    labels[y, x + 1 - chosen] = label
                else:
                    labels[y + 1, x + chosen] = label


@njit(cache=True, nogil=True)
def trace_cracks(mask: Mask, crack_count: int) -> NDArray[np.int32]:
    """Return the `crack_count` pixel sides that bound `mask`, whose border is empty, in order along each contour.

    A row is the contour's index, the inside pixel's y and x, and the step in y and x to the outside pixel.
    Outer contours run clockwise, and regions are 4-connected.
    """
    cracks = np.zeros((crack_count, 5), np.int32)
    is_visited = np.zeros(mask.shape, np.bool_)
    count = contour_index = 0
    for start_y in range(1, mask.shape[0]):
        for start_x in range(mask.shape[1]):
            if not mask[start_y, start_x] or mask[start_y - 1, start_x] or is_visited[start_y, start_x]:
                continue
            y, x, dy, dx = start_y, start_x, -1, 0
            while not (dy == -1 and is_visited[y, x]):
                is_visited[y, x] |= dy == -1
                cracks[count, 0], cracks[count, 1], cracks[count, 2] = contour_index, y, x
                cracks[count, 3], cracks[count, 4] = dy, dx
                count += 1
                if not mask[y + dx, x - dy]:
                    dy, dx = dx, -dy
                elif mask[y + dx + dy, x - dy + dx]:
                    y, x, dy, dx = y + dx + dy, x - dy + dx, -dx, dy
                else:
                    y, x = y + dx, x - dy
            contour_index += 1
    return cracks


@njit(cache=True, nogil=True)
def thin_mask(mask: Mask) -> None:
    """Erode `mask`, whose border is empty, to a skeleton with the same topology (Guo and Hall, 1989)."""
    is_removed = np.zeros(mask.shape, np.bool_)
    iteration = last_change = 0
    while iteration - last_change <= 2:
        for y in range(1, mask.shape[0] - 1):
            for x in range(1, mask.shape[1] - 1):
                if not mask[y, x]:
                    continue
                n, ne, e, se = mask[y - 1, x], mask[y - 1, x + 1], mask[y, x + 1], mask[y + 1, x + 1]
                s, sw, w, nw = mask[y + 1, x], mask[y + 1, x - 1], mask[y, x - 1], mask[y - 1, x - 1]
                crossings = int(~n & (ne | e)) + int(~e & (se | s)) + int(~s & (sw | w)) + int(~w & (nw | n))
                first = int(nw | n) + int(ne | e) + int(se | s) + int(sw | w)
                second = int(n | ne) + int(e | se) + int(s | sw) + int(w | nw)
                is_kept = (s | sw | ~nw) & w if iteration % 2 else (n | ne | ~se) & e
                if crossings == 1 and 2 <= min(first, second) <= 3 and not is_kept:
                    is_removed[y, x], last_change = True, iteration
        for y in range(mask.shape[0]):
            for x in range(mask.shape[1]):
                mask[y, x] &= ~is_removed[y, x]
        iteration += 1
