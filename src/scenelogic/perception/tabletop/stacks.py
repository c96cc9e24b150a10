"""Estimates the positions of detected solids, each on the floor or on top of another."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.scene import Camera
from scenelogic.scene.detections import Floats

# A horizontal offset from the support's centre, as a fraction of the mean of the two extents: its standard
# deviation, the largest that is possible, and the largest that is treated as measurement error.
_OFFSET_DEVIATION, _MAX_OFFSET, _CENTRED_OFFSET = 0.35, 1.0, 0.4
# The standard deviation of a solid's log radius relative to a neighbour's, on the floor and on that neighbour.
_FLOOR_RADIUS_DEVIATION, _STACKED_RADIUS_DEVIATION = 0.025, 0.055
# The attribute network's estimate of a radius is biased towards the usual radius at that height in the image.
_RADIUS_RESPONSE = 0.8
_MAX_RADIUS_LOGIT = 8.0
# The log odds of a stack, given that the solid would intersect another if it were on the floor.
_COLLISION_LOGIT = 4.0
_CERTAIN_SIZE_PROBABILITY = 0.999
# The range of log ratios between a solid's measured radius and the one it would have on the floor.
_MIN_EXCESS, _MAX_EXCESS = -0.15, 0.12


class Placements(NamedTuple):
    """A centre for each solid, the index of its support or -1, and the probability that every support is right."""

    positions: Floats
    supports: list[int]
    probability: float


def place_solids(
    circles: NDArray[np.float32],
    extents: Floats,
    stacked_logits: NDArray[np.float32],
    camera: Camera,
    is_present: NDArray[np.bool_] | None = None,
) -> Placements:
    """Put each solid on the floor, or on the support that best fits its line of sight and its apparent size.

    Args:
        circles: Each solid's x, y and radius in the camera's pixels.
        extents: Each solid's side or diameter.
        stacked_logits: The networks' logit that each solid rests on another.
        camera: The mean camera.
        is_present: Whether each solid probably exists, and so can support or obstruct another. By default all do.
    """
    centres = circles[:, :2]
    positions, supports, probability = camera.unproject(centres, extents / 2), [-1] * len(centres), 1.0
    # A support's centre is lower in the image than the centre of what it holds.
    order = np.argsort(-centres[:, 1], kind="stable").tolist()
    for rank, index in enumerate(order):
        if stacked_logits[index] < -6 - _MAX_RADIUS_LOGIT / 2:
            continue
        placed, extent = [other for other in order[:rank] if is_present is None or is_present[other]], extents[index]
        options: list[tuple[float, float, int, Floats]] = []
        for support in placed:
            position = camera.unproject(centres[index], positions[support, 2] + (extents[support] + extent) / 2)
            offset = math.dist(position[:2], positions[support, :2]) / ((extents[support] + extent) / 2)
            if offset < _MAX_OFFSET and _is_collision_free(position, extent, positions[placed], extents[placed]):
                # On a support the solid is nearer than on the floor, so it looks larger. The camera's error cancels.
                rows = [index, index, support]
                depths = camera.project([positions[index], position, positions[support]])[:, 2]
                log_scales = np.log(np.maximum(circles[rows, 2] * depths / extents[rows], 1e-6))
                radius_logit = _compute_radius_logit(log_scales[0] - log_scales[2], log_scales[0] - log_scales[1])
                offset_logit = 1 - (offset / _OFFSET_DEVIATION) ** 2 / 2
                # Of several supports, the best is the one on which the solid has its apparent size.
                size_logit = -(((log_scales[1] - log_scales[2]) / _STACKED_RADIUS_DEVIATION) ** 2) / 2
                options.append((offset_logit + size_logit, offset_logit + radius_logit, support, position))
        if not options:
            continue
        _, geometry_logit, support, position = max(options, key=lambda option: option[0])
        logit = float(stacked_logits[index]) + geometry_logit
        if not _is_collision_free(positions[index], extent, positions[placed], extents[placed]):
            logit += _COLLISION_LOGIT
        probability *= 1 / (1 + math.exp(-abs(logit)))
        if logit > 0:
            positions[index], supports[index] = position, support
    if order:
        # A solid that appears stacked, with no visible support, has an unknown depth. The lowest is on the floor.
        excesses = _measure_excess(circles, extents, camera)
        is_raised = (stacked_logits > 3) | (excesses - max(excesses[order[0]], np.median(excesses)) > _MAX_EXCESS)
        probability *= 0.5 if (is_raised & (np.array(supports) < 0)).any() else 1.0
    return Placements(_center_on_supports(positions, extents, supports, order), supports, probability)


def resolve_stacked_sizes(
    circles: NDArray[np.float32],
    probabilities: NDArray[np.float32],
    extents: Floats,
    stacked_logits: NDArray[np.float32],
    camera: Camera,
) -> NDArray[np.float32]:
    """Return each solid's size `probabilities`, with the best two swapped if only the second gives it a support.

    A small solid high on a stack looks like a large one farther away, so this applies to solids that appear stacked.
    """
    resolved, ranks = probabilities.copy(), np.argsort(-probabilities, axis=1)[:, :2]
    is_uncertain = probabilities.max(axis=1) < _CERTAIN_SIZE_PROBABILITY

    def has_support(index: int) -> bool:
        return place_solids(circles, extents[resolved.argmax(axis=1)], stacked_logits, camera).supports[index] >= 0

    for index in np.flatnonzero(is_uncertain & (stacked_logits > 0)).tolist():
        if not has_support(index):
            resolved[index, ranks[index]] = probabilities[index, ranks[index, ::-1]]
            if not has_support(index):
                resolved[index] = probabilities[index]
    return resolved


def exclude_impossible_sizes(
    circles: NDArray[np.float32], probabilities: NDArray[np.float32], extents: Floats, camera: Camera
) -> NDArray[np.float32]:
    """Return each solid's size `probabilities`, without the sizes that would put it below the floor.

    Networks trained without stacks misclassify a small solid high on a stack as a large, distant one.
    """
    excesses = np.stack([_measure_excess(circles, np.full(len(circles), extent), camera) for extent in extents], axis=1)
    is_possible = (excesses > _MIN_EXCESS) | (extents == extents.min())
    weights = np.maximum(probabilities, 1e-6) * is_possible
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _measure_excess(circles: NDArray[np.float32], extents: Floats, camera: Camera) -> Floats:
    """Return how much larger each solid looks than it would on the floor, in log scale."""
    depths = camera.project(camera.unproject(circles[:, :2], extents / 2))[:, 2]
    return np.asarray(np.log(np.maximum(2 * circles[:, 2] * depths / (extents * camera.focal), 1e-6)))


def _compute_radius_logit(excess: float, stacked_excess: float) -> float:
    """Return the log odds of a stack, given how much larger a solid looks than it would on the floor, in log scale.

    `stacked_excess` is how much larger it should look if it is stacked.
    """
    excess = max(excess, 0)
    floor_error = excess / _FLOOR_RADIUS_DEVIATION
    stacked_error = (excess - _RADIUS_RESPONSE * stacked_excess) / _STACKED_RADIUS_DEVIATION
    logit = (floor_error**2 - stacked_error**2) / 2 + math.log(_FLOOR_RADIUS_DEVIATION / _STACKED_RADIUS_DEVIATION)
    return min(max(logit, -_MAX_RADIUS_LOGIT), _MAX_RADIUS_LOGIT)


def _is_collision_free(position: Floats, extent: float, others: Floats, extents: Floats) -> bool:
    return bool((np.linalg.norm(others - position, axis=1) > 0.4 * (extents + extent)).all())


def _center_on_supports(positions: Floats, extents: Floats, supports: list[int], order: list[int]) -> Floats:
    """Return `positions` with each solid centered on its support, if it is the only one there and near the middle."""
    centred = positions.copy()
    for index in order:
        if (support := supports[index]) >= 0:
            offset = positions[index, :2] - positions[support, :2]
            is_near_middle = math.hypot(*offset) < _CENTRED_OFFSET * (extents[index] + extents[support]) / 2
            is_centered = is_near_middle and supports.count(support) == 1
            centred[index, :2] = centred[support, :2] + (0 if is_centered else offset)
    return centred
