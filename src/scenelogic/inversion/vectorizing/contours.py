"""Traces the boundaries of regions, with sub-pixel positions from the antialiasing."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.inversion.vectorizing.pixel_kernels import Mask, trace_cracks
from scenelogic.inversion.vectorizing.segmentation import PADDING, Segmentation

type Points = NDArray[np.complex128]
type Floats = NDArray[np.float64]


class Contour(NamedTuple):
    """A closed clockwise boundary. For each point it has the regions on both sides, and their contrast."""

    points: Points
    inside: NDArray[np.int32]
    outside: NDArray[np.int32]
    contrasts: Floats
    is_hole: bool


def trace_contours(segmentation: Segmentation, mask: Mask, left: int, top: int) -> list[Contour]:
    """Return the contours of `mask`, a crop of the region map at (`left`, `top`) whose border is empty."""
    crack_count = np.count_nonzero(mask[1:] != mask[:-1]) + np.count_nonzero(mask[:, 1:] != mask[:, :-1])
    indices, y, x, dy, dx = trace_cracks(mask, int(crack_count)).T
    is_thin = ~mask[y - dy, x - dx]
    y, x = y + top, x + left
    inside, outside = segmentation.region_map[y, x], segmentation.region_map[y + dy, x + dx]
    outer_colors = segmentation.palette[segmentation.color_indices[outside]]
    steps = segmentation.palette[segmentation.color_indices[inside]] - outer_colors
    lengths = np.maximum(np.einsum("ij,ij->i", steps, steps), 1)
    behind, inner, outer = (
        (np.einsum("ij,ij->i", segmentation.image[y + k * dy, x + k * dx] - outer_colors, steps) / lengths).clip(0, 1)
        for k in (-1, 0, 1)
    )
    # Across a sharp edge, the two coverages add up to its position. Across any other, they are interpolated.
    offsets = ((inner + outer - 1) / 2 / (inner - outer).clip(0.1, 0.5)).clip(-0.75, 0.75)
    # A line of one pixel's width leaves its uncovered part on the side from which it is shifted.
    thin_offsets = outer - (1 - inner) * (behind + 0.01) / (behind + outer + 0.02)
    offsets = np.where(is_thin, thin_offsets.clip(-0.5, 0.5), offsets)
    points = (x + 0.5 - PADDING) + 1j * (y + 0.5 - PADDING) + (0.5 + offsets) * (dx + 1j * dy)
    # The contrast is not squared, so that faint shapes keep their form. In a gradient, the palette overstates it.
    contrasts = np.sqrt(lengths / 3) / 255 * (2.5 * (behind - outer)).clip(0.1 + 0.9 * is_thin, 1) ** 2
    contours = []
    for rows in np.split(np.arange(len(indices)), np.flatnonzero(np.diff(indices)) + 1):
        # Tracing starts at a top side: of the topmost pixel in an outer contour, and below a hole.
        is_hole = bool(y[rows].min() < y[rows[0]])
        rows = rows[::-1] if is_hole else rows
        contours.append(Contour(points[rows], inside[rows], outside[rows], contrasts[rows], is_hole))
    return contours


def shift_cyclic[T: np.ndarray](values: T, offset: int) -> T:
    """Return `values` with the item at index `offset` first. This is several times faster than `np.roll`."""
    offset %= len(values)
    return np.concatenate((values[offset:], values[:offset]))  # type: ignore[return-value]


def smooth_cyclic(points: Points) -> Points:
    return (shift_cyclic(points, -1) + 2 * points + shift_cyclic(points, 1)) / 4


def compute_turns(points: Points, reach: int) -> Floats:
    """Return the clockwise angle in radians between the chords that span `reach` points before and after each point."""
    return np.angle((shift_cyclic(points, reach) - points) * (points - shift_cyclic(points, -reach)).conj())


def compute_area(points: Points) -> tuple[float, complex]:
    """Return the area and the centroid of a clockwise polygon."""
    following = shift_cyclic(points, 1)
    crosses = (points.conj() * following).imag
    if abs(total := float(crosses.sum())) < 1:
        return total / 2, complex(points.mean())
    return total / 2, complex((points + following) @ crosses / (3 * total))
