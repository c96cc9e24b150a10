"""What boxes say about relations, regions and rankings."""

import math

from scenelogic.perception.grounding.service import sigmoid
from scenelogic.scene import Box
from scenelogic.scene.geometry import compute_coverage, compute_gap, compute_mutual_coverage, get_center

# Each maps to the axis (0 for x, 1 for y) and the sign of the subject's offset from the other object.
HORIZONTAL_RELATIONS = {"to the left of": (0, -1), "to the right of": (0, 1)}
_DIRECTIONS = {
    **HORIZONTAL_RELATIONS,
    **dict.fromkeys(("above", "over", "higher than", "hanging above", "hanging over"), (1, -1)),
    **dict.fromkeys(("below", "under", "underneath", "beneath", "lower than"), (1, 1)),
}
_REGIONS = {"left": (0, -1), "right": (0, 1), "top": (1, -1), "bottom": (1, 1)}
_COMPARATIVES = {
    **dict.fromkeys(("larger", "bigger"), ("largest", 1)),
    **{"smaller": ("largest", -1), "taller": ("tallest", 1), "shorter": ("tallest", -1)},
    **{"higher": ("highest", 1), "lower": ("highest", -1)},
}
_DISTANT_VERBS = ("watching", "looking", "facing", "staring", "approaching", "following", "chasing", "throwing")


def is_geometric(relation: str) -> bool:
    """Return whether two boxes decide `relation`. For any other relation they only make it more or less plausible."""
    return relation in HORIZONTAL_RELATIONS or relation.removesuffix(" than") in _COMPARATIVES


def needs_contact(relation: str) -> bool:
    """Return whether `relation` implies that the two boxes touch, as "wearing" and "sitting on" do."""
    is_loose = relation.split()[-1] in ("behind", "near", "beside", "by", "before", "than", "to") or "front" in relation
    return not (is_loose or relation in _DIRECTIONS or relation.startswith(_DISTANT_VERBS))


def score_relation(subject: Box, relation: str, other: Box, size: tuple[int, int]) -> float:
    """Return how well two boxes in an image of `size` fit "subject is RELATION other", from 0 to 1."""
    if compute_mutual_coverage(subject, other) > 0.85:
        return 0.02
    if relation in _DIRECTIONS:
        axis, sign = _DIRECTIONS[relation]
        offset = sign * (get_center(subject)[axis] - get_center(other)[axis]) / size[axis]
        # What is above or below an object is also horizontally close to it.
        horizontal_gap = max(subject.left - other.right, other.left - subject.right, 0) / size[0]
        return sigmoid(25 * offset) * math.exp(-10 * horizontal_gap * axis)
    if (comparative := relation.removesuffix(" than")) in _COMPARATIVES:
        ranking, sign = _COMPARATIVES[comparative]
        return sigmoid(12 * sign * (score_ranking(subject, ranking, size) - score_ranking(other, ranking, size)))
    if relation.startswith(_DISTANT_VERBS) or relation.endswith(" than"):
        return 1
    gap = compute_gap(subject, other) / max(size)
    if not needs_contact(relation):
        return math.exp(-4 * gap)
    # An object seldom rests on a smaller one that lies within its own box.
    if relation.endswith(("on", "atop", "on top of")) and compute_coverage(other, subject) > 0.8:
        return 0.05
    overlap = max(compute_coverage(subject, other), compute_coverage(other, subject))
    return (0.4 + 0.6 * overlap) * math.exp(-12 * gap)


def score_region(box: Box, region: str, size: tuple[int, int]) -> float:
    """Return the probability that a person would say that `box` is in `region` of an image of `size`."""
    offsets = [center / side - 0.5 for center, side in zip(get_center(box), size, strict=True)]
    if region == "middle":
        return sigmoid(20 * (0.17 - math.hypot(offsets[0], offsets[1] / 2)))
    axis, sign = _REGIONS[region]
    return sigmoid(16 * sign * offsets[axis])


def score_ranking(box: Box, ranking: str, size: tuple[int, int]) -> float:
    """Return a score that is highest for the box that `ranking` selects. A nearer object ends lower in a photo."""
    x, y = (center / side for center, side in zip(get_center(box), size, strict=True))
    side, bottom = math.sqrt(box.area / math.prod(size)), box.bottom / size[1]
    return {
        **{"leftmost": -x, "rightmost": x, "highest": -y, "lowest": y, "largest": side, "smallest": -side},
        **{"tallest": (box.bottom - box.top) / size[1], "nearest": bottom + side, "farthest": -bottom - side},
    }[ranking]
