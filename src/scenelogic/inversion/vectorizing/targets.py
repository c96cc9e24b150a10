"""What a shape must match: its visible boundary, and the corridor in which later layers hide the rest of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.inversion.vectorizing.contours import (
    Contour,
    Floats,
    Points,
    compute_area,
    shift_cyclic,
    smooth_cyclic,
    trace_contours,
)
from scenelogic.inversion.vectorizing.curve_kernels import sample_field
from scenelogic.inversion.vectorizing.pixel_kernels import Mask
from scenelogic.inversion.vectorizing.segmentation import PADDING, Segmentation

# A shape may extend under later layers by this share of its visible size, plus this many pixels.
_MARGIN_SHARE, _MIN_MARGIN = 0.4, 8
# The uncertainty of a boundary between whole pixels.
_PIXEL_SLACK = 0.45


class Objective(NamedTuple):
    """The loss is squared error plus `number_cost` for each number. Edges should be within `tolerance` pixels."""

    tolerance: float
    number_cost: float


class Samples(NamedTuple):
    """Boundary points, with unit tangents, the visible length that each stands for, and its weight in the error."""

    points: Points
    tangents: Points
    lengths: Floats
    weights: Floats

    def take(self, indices: NDArray[np.intp] | Mask) -> Samples:
        return Samples(self.points[indices], self.tangents[indices], self.lengths[indices], self.weights[indices])


def concatenate_samples(parts: Sequence[Samples]) -> Samples:
    return parts[0] if len(parts) == 1 else Samples(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Corridor:
    """A crop of the image, whose first pixel's centre is `origin`.

    A shape must cover `own` and may cover `hidden`. `field` is the distance by which an outline at each pixel
    violates that.
    """

    own: Mask
    hidden: Mask
    field: NDArray[np.float32]
    origin: complex

    def measure_violation(self, points: Points) -> tuple[Floats, Points]:
        """Return the field and its gradient at `points`, a one-dimensional array."""
        values, gradients = sample_field(self.field, points - self.origin)
        return values, gradients

    def mask_outside(self, points: Points) -> Mask:
        """Return which of `points` are clearly in neither `own` nor `hidden`."""
        local = points - self.origin
        rows = np.rint(local.imag).clip(0, self.own.shape[0] - 1).astype(np.intp)
        columns = np.rint(local.real).clip(0, self.own.shape[1] - 1).astype(np.intp)
        is_clear = self.measure_violation(points)[0] > _PIXEL_SLACK / 2
        return np.asarray(is_clear & ~self.own[rows, columns] & ~self.hidden[rows, columns])


@dataclass(frozen=True, eq=False)
class Target:
    """One closed contour. Where it is hidden, it follows the middle of the corridor, and its lengths are 0."""

    contour: Samples
    corridor: Corridor
    is_hole: bool

    @cached_property
    def visible(self) -> Samples:
        return self.contour.take(self.contour.lengths > 0)

    @cached_property
    def is_occluded(self) -> bool:
        return len(self.visible.points) < len(self.contour.points)

    @cached_property
    def centroid(self) -> complex:
        return compute_area(self.contour.points)[1]


class _Cell(NamedTuple):
    """`mask` is `own` plus the part of `hidden` that is nearer to it than to any pixel that must stay uncovered."""

    mask: Mask
    own: Mask
    hidden: Mask
    own_distance: NDArray[np.float32]
    other_distance: NDArray[np.float32]
    left: int
    top: int


def group_regions(segmentation: Segmentation, regions: Sequence[int], is_cover: Mask) -> list[list[int]]:
    """Partition `regions` into groups that can be joined under the regions for which `is_cover` is true."""
    covered = [region for region in regions if any(is_cover[other] for other in segmentation.neighbors[region])]
    groups = [[region] for region in sorted(set(regions) - set(covered))]
    if len(covered) <= 1:
        return [*groups, covered] if covered else groups
    cell = _compute_cell(segmentation, covered, is_cover)
    components = np.asarray(cv2.connectedComponents(cell.mask.view(np.uint8), connectivity=4)[1])
    component_indices = np.zeros(len(is_cover), np.intp)
    crop = segmentation.region_map[cell.top :, cell.left :][: cell.own.shape[0], : cell.own.shape[1]]
    component_indices[crop[cell.own]] = components[cell.own]
    indices = component_indices[covered]
    return groups + [np.compress(indices == index, covered).tolist() for index in np.unique(indices)]


def build_targets(segmentation: Segmentation, regions: Sequence[int], is_cover: Mask, tolerance: float) -> list[Target]:
    """Return a target for each contour of `regions`, extended under the regions for which `is_cover` is true."""
    cell = _compute_cell(segmentation, regions, is_cover)
    # An outline keeps a margin from both sides of the corridor where there is room, so that no seam shows.
    half_width = (cell.own_distance + cell.other_distance) / 2
    field = np.maximum(
        np.minimum(half_width, tolerance + _PIXEL_SLACK) - cell.own_distance,
        np.minimum(half_width, _PIXEL_SLACK) - cell.other_distance,
    )
    origin = complex(cell.left + 0.5 - PADDING, cell.top + 0.5 - PADDING)
    corridor = Corridor(cell.own, cell.hidden, np.maximum(field - np.float32(_PIXEL_SLACK), 0), origin)
    is_own = np.zeros(len(is_cover), np.bool_)
    is_own[regions] = True
    targets = []
    for contour in trace_contours(segmentation, cell.mask, cell.left, cell.top):
        is_visible = is_own[contour.inside] & ~is_cover[contour.outside]
        targets.append(Target(_sample_contour(contour, is_visible), corridor, contour.is_hole))
    return targets


def _compute_cell(segmentation: Segmentation, regions: Sequence[int], is_cover: Mask) -> _Cell:
    boxes = segmentation.boxes[regions]
    start, end = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    is_occluded = any(is_cover[other] for region in regions for other in segmentation.neighbors[region])
    margin = int(_MARGIN_SHARE * (end - start).max() * is_occluded) + _MIN_MARGIN
    (left, top), (right, bottom) = (start - margin).clip(0).tolist(), (end + margin).tolist()
    states = is_cover.astype(np.uint8) * is_occluded
    states[regions] = 2
    crop = states.take(segmentation.region_map[top:bottom, left:right])
    crop[[0, -1]] = crop[:, [0, -1]] = 0
    own, hidden = crop == 2, crop == 1
    own_distance = _compute_signed_distance(own)
    if not is_occluded:
        return _Cell(own, own, hidden, own_distance, -own_distance, left, top)
    other_distance = _compute_signed_distance(crop == 0)
    count, components = cv2.connectedComponents((own_distance < other_distance).view(np.uint8), connectivity=4)
    has_own = np.zeros(count, np.bool_)
    has_own[np.asarray(components, np.int32)[own]] = True
    return _Cell(has_own.take(np.asarray(components, np.int32)), own, hidden, own_distance, other_distance, left, top)


def _compute_signed_distance(mask: Mask) -> NDArray[np.float32]:
    """Return the distance of each pixel's centre from the boundary of `mask`, which is negative inside."""
    inside, outside = (cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, 5) for side in (mask, ~mask))
    return np.asarray(outside - inside + mask - np.float32(0.5), np.float32)


def _sample_contour(contour: Contour, is_visible: Mask) -> Samples:
    smooth = smooth_cyclic(contour.points)
    steps = (shift_cyclic(smooth, 1) - shift_cyclic(smooth, -1)) / 2
    lengths = np.maximum(np.abs(steps), 1e-3)
    points = np.where(is_visible, contour.points, smooth_cyclic(smooth))
    return Samples(points, steps / lengths, lengths * is_visible, lengths * is_visible * contour.contrasts)
