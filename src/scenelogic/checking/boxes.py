"""Spatial relations and image regions, derived from 2D boxes."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from scenelogic.english.statements.claims import ParsedPrompt
from scenelogic.scene import Attribute, Box, Scene, Vocabulary
from scenelogic.scene.geometry import compute_coverage, compute_mutual_coverage, get_center

# The probability that the first box is in a direction from the second.
type DirectionRule = Callable[[Box, str, Box], float]

REGION = Attribute("place", {"center": (), "edge": ()})

# The maximum offset from the image centre that counts as "center", as a fraction of each side.
CENTER_RADIUS = 0.2
DIRECTIONS = {"left": (0, -1), "right": (0, 1), "above": (1, -1), "below": (1, 1)}
_CONTACT_RELATIONS = ("on", "inside", "hidden", "touching", "holding", "wearing", "riding", "carrying")


def get_box_directions(scene: Scene) -> set[str]:
    """Return the relations that a `DirectionRule` judges: those that a scene of boxes alone does not state.

    A question's "left of" holds at any offset. A prompt's needs an offset that is visible.
    """
    if not all(obj.box and not obj.pose for obj in scene.objects):
        return set()
    return {relation.name for relation in scene.vocabulary.relations} & DIRECTIONS.keys() - scene.relations.keys()


def add_directions(
    scene: Scene, parsed: ParsedPrompt, binding: Mapping[int, Sequence[int]], rule: DirectionRule
) -> Scene:
    """Return `scene` with the prompt's directions stated from every object to each anchor in `binding`."""
    directions = get_box_directions(scene)
    anchor_ids: dict[str, set[int]] = defaultdict(set)
    for claim in parsed.claims:
        if claim.kind == "relation" and claim.wanted[0] in directions:
            anchor_ids[claim.wanted[0]].update(binding.get(claim.things[1], ()))
    box_by_id = {obj.id: obj.box for obj in scene.objects if obj.box}
    stated = {
        name: tuple(
            (subject, anchor, probability)
            for anchor in sorted(anchors)
            for subject, box in box_by_id.items()
            if subject != anchor and (probability := rule(box, name, box_by_id[anchor]))
        )
        for name, anchors in anchor_ids.items()
    }
    return replace(scene, relations={**stated, **scene.relations}) if stated else scene


def add_center(scene: Scene, parsed: ParsedPrompt) -> Scene:
    """Return `scene` with the attribute `REGION`, if the prompt refers to the centre and every object has a box."""
    needed = any(claim.kind == "place" and "center" in claim.wanted for claim in parsed.claims)
    if not (needed and scene.size and all(obj.box for obj in scene.objects)):
        return scene
    centers = {obj.id: np.divide(get_center(obj.box), scene.size) for obj in scene.objects if obj.box}
    regions = {id: "center" if is_central(center) else "edge" for id, center in centers.items()}
    return add_attribute(scene, REGION, regions)


def is_central(points: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return which `points` (..., 2), given as fractions of the image size, are in the centre region."""
    return np.asarray((np.abs(points - 0.5) <= CENTER_RADIUS).all(-1))


def add_attribute(scene: Scene, attribute: Attribute, values: dict[int, str]) -> Scene:
    """Return `scene` with `attribute` added. `values` maps every object id to its value."""
    kept = tuple(other for other in scene.vocabulary.attributes if other.name != attribute.name)
    objects = tuple(
        replace(obj, attributes={**obj.attributes, attribute.name: {values[obj.id]: 1.0}}) for obj in scene.objects
    )
    return replace(scene, objects=objects, vocabulary=Vocabulary((*kept, attribute), scene.vocabulary.relations))


def compute_direction_probability(first: Box, direction: str, second: Box) -> float:
    """Return the probability that `first` is visibly in `direction` from `second`.

    It is 0.5 if their centres are offset by a fifth of the mean box size. The threshold rises to half of that size as
    the boxes separate along the other axis, so that two objects side by side are not one above the other.
    """
    axis, sign = DIRECTIONS[direction]
    offsets = [
        (first[index] + first[index + 2] - second[index] - second[index + 2])
        / max(first[index + 2] - first[index] + second[index + 2] - second[index], 1e-6)
        for index in (0, 1)
    ]
    threshold = 0.2 + 0.3 * min(abs(offsets[1 - axis]), 1)
    return min(max(0.5 + 2.5 * (sign * offsets[axis] - threshold), 0.0), 1.0)


def apply_geneval_rule(first: Box, direction: str, second: Box) -> float:
    """Return 1 if the direction score is above GenEval's threshold of 0.5, and otherwise 0."""
    return float(compute_direction_score(first, direction, second) > 0.5)


def compute_relation_logit(first: Box, relation: str, second: Box) -> float:
    """Return the log odds that two boxes add to a relation of direction, depth or support, or else 0."""
    if relation in DIRECTIONS:
        axis, sign = DIRECTIONS[relation]
        mean_size = max(sum(box[axis + 2] - box[axis] for box in (first, second)), 1e-6) / 2
        return 2 * math.tanh(2 * sign * (get_center(first)[axis] - get_center(second)[axis]) / mean_size)
    if relation in ("front", "behind"):
        # On level ground, the box of the nearer object ends lower.
        mean_height = max(first.bottom - first.top + second.bottom - second.top, 1e-6) / 2
        return (2 if relation == "front" else -2) * math.tanh(6 * (first.bottom - second.bottom) / mean_height)
    is_unsupported = relation == "on" and not second.left <= get_center(first)[0] <= second.right
    is_raised = relation == "under" and first.bottom < second.top + 0.8 * (second.bottom - second.top)
    return -1.5 * (is_unsupported or is_raised)


def compute_direction_score(first: Box, direction: str, second: Box) -> float:
    """Return the offset along `direction`, less a tenth of both box sizes, divided by the centre distance."""
    axis, sign = DIRECTIONS[direction]
    offsets = [a - b for a, b in zip(get_center(first), get_center(second), strict=True)]
    sizes = sum(box[axis + 2] - box[axis] for box in (first, second))
    return (sign * offsets[axis] - 0.1 * sizes) / max(math.hypot(*offsets), 1e-6)


def is_same_box(first: Box | None, second: Box | None, min_coverage: float = 0.7) -> bool:
    return bool(first and second and compute_mutual_coverage(first, second) >= min_coverage)


def compute_containment(first: Box | None, second: Box | None) -> float:
    """Return the area that two boxes share, as a fraction of the smaller one, or 0 if either is None."""
    return max(compute_coverage(first, second), compute_coverage(second, first)) if first and second else 0.0


def compute_relative_size(box: Box | None, size: tuple[int, int] | None) -> float:
    """Return the square root of the fraction of an image of `size` that `box` covers."""
    assert box is not None and size is not None
    return math.sqrt(box.area / math.prod(size))


def refute_relation(first: Box, relation: str, second: Box) -> str | None:
    """Return why the boxes rule `relation` out, or None. Boxes cannot prove a relation of contact or depth."""
    overlap_x = min(first.right, second.right) - max(first.left, second.left)
    overlap_y = min(first.bottom, second.bottom) - max(first.top, second.top)
    tolerance = 0.1 * min(max(box.right - box.left, box.bottom - box.top) for box in (first, second))
    if relation in _CONTACT_RELATIONS and min(overlap_x, overlap_y) < -tolerance:
        return "their boxes are apart"
    if relation == "under" and overlap_x < 0:
        return "their boxes are side by side"
    if relation == "under" and get_center(first)[1] < get_center(second)[1] and first.bottom < second.bottom:
        return "its box is the higher one"
    if relation == "on" and first.top > second.top and first.bottom > second.bottom + tolerance:
        return "its box is the lower one"
    return None


def find_clipped_edges(box: Box, size: Sequence[int]) -> tuple[bool, ...]:
    """Return whether `box` reaches the left, top, right and bottom of an image of `size`."""
    gaps = box.left, box.top, size[0] - box.right, size[1] - box.bottom
    return tuple(gap < 0.01 * max(size) for gap in gaps)
