"""Measurements of axis-aligned boxes."""

import math

import numpy as np
from numpy.typing import NDArray

from scenelogic.scene.objects import Box


def get_center(box: Box) -> tuple[float, float]:
    return (box.left + box.right) / 2, (box.top + box.bottom) / 2


def compute_coverage(box: Box, cover: Box) -> float:
    """Return the fraction of the area of `box` that lies within `cover`."""
    width = min(box.right, cover.right) - max(box.left, cover.left)
    height = min(box.bottom, cover.bottom) - max(box.top, cover.top)
    return max(width, 0) * max(height, 0) / max(box.area, 1e-9)


def compute_mutual_coverage(first: Box, second: Box) -> float:
    """Return the area that two boxes share, as a fraction of the larger one."""
    return min(compute_coverage(first, second), compute_coverage(second, first))


def compute_gap(first: Box, second: Box) -> float:
    """Return the shortest distance between two boxes, which is 0 if they touch."""
    horizontal = max(first.left - second.right, second.left - first.right, 0)
    return math.hypot(horizontal, max(first.top - second.bottom, second.top - first.bottom, 0))


def enclose_boxes(*boxes: Box) -> Box:
    """Return the smallest box that contains all of `boxes`."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


def enclose_points(points: NDArray[np.float64]) -> Box:
    """Return the smallest box that contains all of `points`, an array of (x, y) rows."""
    return Box(*points.min(axis=0).tolist(), *points.max(axis=0).tolist())
