"""Infers which regions cover which, and groups them into layers of one colour."""

import math
from collections import defaultdict

import numpy as np

from scenelogic.inversion.vectorizing.contours import compute_turns, shift_cyclic, smooth_cyclic, trace_contours
from scenelogic.inversion.vectorizing.segmentation import Segmentation

# Votes for being on top: of a boundary that is smooth through a junction, of one that is convex for a full turn,
# of the smaller region, and of a line or a region beside a translucent one.
_JUNCTION_VOTE, _CONVEXITY_VOTE, _SIZE_VOTE, _FORCED_VOTE = 1.0, 3.0, 0.3, 20.0
_MAX_SMOOTH_TURN = math.radians(50)

type Votes = list[dict[int, float]]


def collect_votes(segmentation: Segmentation, max_line_width: float) -> Votes:
    """Return, for each region, the net evidence that it lies above each neighbour other than the background."""
    votes: Votes = [defaultdict(float) for _ in segmentation.areas]

    def add_vote(upper: int, lower: int, weight: float) -> None:
        if lower:
            votes[upper][lower] += weight
            votes[lower][upper] -= weight

    for region in range(1, len(votes)):
        is_line = is_line_region(segmentation, region, max_line_width)
        for other in segmentation.neighbors[region]:
            is_smaller = segmentation.areas[region] < segmentation.areas[other]
            is_forced = is_line + 4 * segmentation.is_translucent(other)
            add_vote(region, other, _SIZE_VOTE * is_smaller + _FORCED_VOTE * is_forced)
        left, top, right, bottom = segmentation.boxes[region].tolist()
        mask = segmentation.region_map[top - 1 : bottom + 1, left - 1 : right + 1] == region
        for contour in trace_contours(segmentation, mask, left - 1, top - 1):
            sign, previous = -1 if contour.is_hole else 1, shift_cyclic(contour.outside, -1)
            turns = compute_turns(smooth_cyclic(contour.points), 4)
            is_interior = np.ones(len(turns), np.bool_)
            for index in np.flatnonzero(contour.outside != previous).tolist():
                is_interior[np.arange(index - 4, index + 4) % len(turns)] = False
                smoothness = max(0.0, 1 - abs(turns[index]) / _MAX_SMOOTH_TURN)
                for other in (previous[index], contour.outside[index]):
                    add_vote(region, int(other), _JUNCTION_VOTE * smoothness)
            for other in np.unique(contour.outside).tolist():
                total_turn = sign * turns[is_interior & (contour.outside == other)].sum() / 4
                add_vote(region, other, _CONVEXITY_VOTE / 2 * float(np.clip(total_turn / math.tau, -1, 1)))
    return votes


def is_line_region(segmentation: Segmentation, region: int, max_line_width: float) -> bool:
    """Return whether `region` is a long strip of at most `max_line_width` that has a colour of its own."""
    width = segmentation.compute_width(region)
    is_long = segmentation.areas[region] > 8 * width**2
    return bool(width <= max_line_width and is_long and not segmentation.is_background(region))


def order_layers(segmentation: Segmentation, votes: Votes) -> list[list[int]]:
    """Return the regions of each layer, from the bottom up. Holes that have nothing under them are left out."""
    # The weight of the unplaced neighbours that each region should be above.
    blocking = {region: sum(max(vote, 0) for vote in votes[region].values()) for region in range(1, len(votes))}
    layers: list[list[int]] = []

    def place_regions(regions: list[int]) -> None:
        for region in regions:
            del blocking[region]
            for other, vote in votes[region].items():
                if other in blocking:
                    blocking[other] -= max(-vote, 0)

    place_regions([region for region, weight in blocking.items() if not weight and segmentation.is_background(region)])
    while blocking:
        # If the votes form a cycle, the weakest are overruled.
        max_weight = min(blocking.values()) + 1e-6
        ready, blocked_colors = defaultdict(list), set()
        for region, weight in blocking.items():
            if weight <= max_weight:
                ready[segmentation.color_indices[region]].append(region)
            else:
                blocked_colors.add(segmentation.color_indices[region])
        color = max(ready, key=lambda key: (key not in blocked_colors, segmentation.areas[ready[key]].sum()))
        place_regions(ready[color])
        if layers and segmentation.color_indices[layers[-1][0]] == color:
            layers[-1] += ready[color]
        elif layers or color != segmentation.color_indices[0]:
            layers.append(ready[color])
    return layers
