"""Measures a lone disc or rectangle directly, to a fraction of a pixel, with no search."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.refitting.solids import ANGLE_STEP, Solid, to_array
from scenelogic.inversion.refitting.spans import paint_layers


def measure_single_shape(coverage: ImageArray) -> Solid | None:
    """Return the disc or rectangle that fits the boundary of `coverage`, or None if neither does."""
    inside = coverage >= 128
    boundary, outer_boundary = _find_boundary(coverage), _find_boundary(np.pad(coverage, 1)) - 1
    if len(boundary) < 3:
        return None
    errors = {
        solid: np.count_nonzero(paint_layers(to_array([solid]), *coverage.shape, 1) != inside)
        for solid in (_fit_rectangle(outer_boundary), _fit_disc(boundary))
    }
    best = min(errors, key=errors.__getitem__)
    return best if errors[best] <= len(boundary) / 4 else None


def _find_boundary(coverage: ImageArray) -> NDArray[np.float64]:
    """Return the (x, y) points at which `coverage` crosses one half between two pixel centres."""
    points = []
    for axis, levels in enumerate((coverage, coverage.T)):
        rows, columns = np.nonzero(np.diff(levels >= 128, axis=1))
        before, after = levels[rows, columns] / 255, levels[rows, columns + 1] / 255
        along = columns + np.where(before > after, before + after, 2 - before - after)
        points.append(np.column_stack([along, rows + 0.5])[:, :: 1 - 2 * axis])
    return np.concatenate(points)


def _fit_disc(boundary: NDArray[np.float64]) -> Solid:
    terms = np.column_stack([2 * boundary, np.ones(len(boundary))])
    x, y, constant = np.linalg.lstsq(terms, (boundary**2).sum(axis=1))[0].tolist()
    # A straight boundary gives a disc too large for the notation.
    diameter = min(2 * math.sqrt(max(constant + x * x + y * y, 0)), 100 * np.ptp(boundary))
    return Solid(True, True, x, y, diameter, diameter, 0)


def _fit_rectangle(boundary: NDArray[np.float64]) -> Solid:
    """Return the minimum-area rectangle around `boundary`, with each side moved to the median of its nearest points."""
    angle = math.radians(cv2.minAreaRect(boundary.astype(np.float32))[2])
    if abs(angle - (snapped := round(angle / ANGLE_STEP) * ANGLE_STEP)) * np.ptp(boundary, axis=0).max() < 0.5:
        angle = snapped
    axes = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    outward = boundary @ np.concatenate([axes, -axes]).T
    nearest = (outward.max(axis=0) - outward).argmin(axis=1)
    groups = [outward[nearest == side, side] if side in nearest else outward[:, side].max() for side in range(4)]
    offsets = np.array([np.median(group) for group in groups])
    x, y = ((offsets[:2] - offsets[2:]) / 2 @ axes).tolist()
    width, height = (offsets[:2] + offsets[2:]).tolist()
    return Solid(True, False, x, y, width, height, angle)
