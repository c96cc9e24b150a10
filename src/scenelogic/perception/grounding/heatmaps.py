"""Locates a noun from SigLIP's patch embeddings: a heatmap, and then a box around each of its peaks."""

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.scene import Box

type Floats = NDArray[np.float32]

GRID_SIZE = 24
# Some patches resemble every noun. Subtracting the mean embedding of these nouns removes that bias.
REFERENCE_NOUNS = (
    *("person", "wall", "sky", "tree", "table", "car", "dog", "shirt", "floor", "window"),
    *("chair", "food", "building", "grass", "road", "sign", "water", "bag", "plate", "hair"),
    *("lamp", "bottle", "shoe", "fence", "book", "flower", "bed", "boat", "hand", "box"),
)

_MAX_PEAKS = 4
# A patch covers about three cells. A smaller region is noise, unless it holds the maximum.
_MIN_CELL_COUNT = 3


def compute_heatmap(patches: Floats, direction: Floats) -> Floats:
    """Return the smoothed projection of the grid `patches` onto `direction`."""
    heatmap = cv2.resize(patches @ direction, (GRID_SIZE, GRID_SIZE))
    return np.asarray(cv2.GaussianBlur(heatmap, (0, 0), 1, borderType=cv2.BORDER_REPLICATE))


def find_peaks(heatmap: Floats, size: tuple[int, int], within: Box | None = None) -> list[tuple[Box, float]]:
    """Return the box and the logit of each connected region that is above half of the maximum, highest first.

    Args:
        heatmap: The result of `compute_heatmap`.
        size: The width and height of the image, in which the boxes are given.
        within: If given, only the cells that this box touches are considered.
    """
    cell_size = np.tile(size, 2) / GRID_SIZE
    allowed = np.full(heatmap.shape, within is None)
    if within:
        left, top, right, bottom = (np.array(within) / cell_size).clip(0, GRID_SIZE - 1).astype(int)
        allowed[top : bottom + 1, left : right + 1] = True
    maximum = heatmap[allowed].max()
    above = allowed & (heatmap >= min((maximum + np.median(heatmap)) / 2, maximum))
    count, labels, statistics, _ = cv2.connectedComponentsWithStats(above.astype(np.uint8), connectivity=4)
    peaks = []
    for label in range(1, count):
        left, top, width, height, cell_count = statistics[label]
        logit = heatmap[labels == label].max()
        if cell_count >= _MIN_CELL_COUNT or logit == maximum:
            box = Box(*(cell_size * (left, top, left + width, top + height)).round(1).tolist())
            peaks.append((box, float(logit)))
    return sorted(peaks, key=lambda peak: -peak[1])[:_MAX_PEAKS]
