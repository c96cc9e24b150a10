"""Finds where a rigid group of blocks goes, given a spatial relation."""

import math
from collections.abc import Sequence
from dataclasses import replace

from scenelogic.construction import geometry
from scenelogic.construction.geometry import ImpossibleError, get_bounds, get_max, has_overlap, shift_blocks
from scenelogic.english.commands.block_goals import Location
from scenelogic.formats.placements import Placement

# In block sides: the gap between neighbours, and the clearance around a group that stands on its own.
GAP = 0.3
CLEARANCE = 0.5
_FAR_CLEARANCE = 3.0
UNSTABLE_SHAPES = ("sphere", "cone", "pyramid")
_HEADINGS = ((1, 0), (-1, 0), (0, -1), (0, 1), (1, -1), (-1, -1), (1, 1), (-1, 1))


def find_site(
    shape: Sequence[Placement],
    others: Sequence[Placement],
    location: Location | None = None,
    anchors: Sequence[Sequence[Placement]] = (),
    clearance: float = CLEARANCE,
) -> Sequence[float]:
    """Return the offset that moves `shape`, which rests on the table, to `location`, or else to the nearest clear site.

    `anchors` holds the blocks of each of the location's referents. If the relation leaves no clear site among `others`,
    the result is an occupied one, which the caller must clear.
    """
    finder = _SiteFinder(shape, others)
    relation = location.relation if location else "table"
    if location is None or relation == "table":
        return finder.find_clear(finder.box.position, clearance)
    if relation == "region":
        return finder.find_region(location.heading)
    if relation == "offset":
        return [step * finder.measure_distance(location) for step in location.heading]
    anchor = get_bounds([block for group in anchors for block in group])
    if relation == "on":
        return _find_top(shape, [block for group in anchors for block in group])
    if relation == "side":
        return finder.find_side(anchors, location)
    if relation == "near":
        sites = [finder.locate_beside(anchor, heading) for heading in _HEADINGS]
        return next(filter(finder.is_clear, sites), sites[0])
    if relation == "between":
        return finder.find_between([get_bounds(group) for group in anchors])
    if relation == "away":
        return finder.find_away(anchor)
    return finder.get_offset(anchor.position)


def _find_top(shape: Sequence[Placement], supports: Sequence[Placement]) -> Sequence[float]:
    top = max(supports, key=lambda block: round(get_max(block, 2) / min(block.extent), 1))
    if top.shape in UNSTABLE_SHAPES:
        raise ImpossibleError(f"nothing stays on top of the {top.color} {top.shape}")
    offset = top.position[0] - shape[0].position[0], top.position[1] - shape[0].position[1], get_max(top, 2)
    if not all(
        geometry.is_supported(block, _list_below(block, supports))
        for block in shift_blocks(filter(geometry.is_on_table, shape), offset)
    ):
        raise ImpossibleError(f"the {top.color} {top.shape} is too small to hold up all of the blocks")
    return offset


def _list_below(block: Placement, others: Sequence[Placement]) -> list[Placement]:
    return [other for other in others if geometry.is_over(block, other)]


class _SiteFinder:
    def __init__(self, shape: Sequence[Placement], others: Sequence[Placement]) -> None:
        self.box, self.others, self.side = get_bounds(shape), others, min(shape[0].extent)

    def get_offset(self, point: Sequence[float]) -> tuple[float, float]:
        return point[0] - self.box.position[0], point[1] - self.box.position[1]

    def measure_distance(self, location: Location) -> float:
        return location.distance * (self.side if location.unit == "block" else 1)

    def _get_footprint(self, offset: Sequence[float], clearance: float) -> Placement:
        width, depth, height = self.box.extent
        margin = 2 * clearance * self.side
        return shift_blocks([replace(self.box, extent=(width + margin, depth + margin, height))], offset)[0]

    def is_clear(self, offset: Sequence[float], clearance: float = GAP / 2) -> bool:
        box = self._get_footprint(offset, clearance)
        return not any(has_overlap(box, other, 2) for other in self.others)

    def find_clear(self, centre: Sequence[float], clearance: float = CLEARANCE) -> tuple[float, float]:
        offsets = geometry.generate_rings(self.get_offset(centre), self.side / (1 + (len(self.others) < 50)))
        return next(offset for offset in offsets if self.is_clear(offset, clearance))

    def locate_beside(self, anchor: Placement, heading: Sequence[int], gap: float | None = None) -> tuple[float, float]:
        gap = GAP * self.side if gap is None else gap
        reach = [(anchor.extent[axis] + self.box.extent[axis]) / 2 + gap for axis in (0, 1)]
        return self.get_offset([anchor.position[axis] + heading[axis] * reach[axis] for axis in (0, 1)])

    def _find_clear_along(
        self, start: Sequence[float], heading: Sequence[float], clearance: float
    ) -> tuple[float, float]:
        """Return the first clear offset from `start` towards `heading`, in steps of a quarter of a side."""
        box, step, distance = self._get_footprint(start, clearance), self.side / 4, 0.0
        for low, high in sorted(geometry.get_overlap_interval(box, other, heading) for other in self.others):
            if low < distance < high:
                distance = step * math.ceil(high / step)
        return start[0] + heading[0] * distance, start[1] + heading[1] * distance

    def find_side(self, anchors: Sequence[Sequence[Placement]], location: Location) -> tuple[float, float]:
        """Return the first clear site on one side of `anchors`. Along a row, the row's own gap is kept."""
        blocks, axis = [block for group in anchors for block in group], int(not location.heading[0])
        anchor, gap = get_bounds(blocks), self.measure_distance(location) or None
        if gap is None and len(anchors) == 1 and len(blocks) > 1 and all(map(geometry.is_on_table, blocks)):
            gap = (
                max((anchor.extent[axis] - sum(block.extent[axis] for block in blocks)) / (len(blocks) - 1), 0) or None
            )
        site = self.locate_beside(anchor, location.heading, gap)
        clearance = min(GAP, math.inf if gap is None else gap / self.side) / 2
        return site if location.is_adjacent else self._find_clear_along(site, location.heading, clearance)

    def find_region(self, heading: tuple[int, int]) -> tuple[float, float]:
        """Return a site beyond all other blocks towards `heading`, or at their centre if that is (0, 0)."""
        bounds = get_bounds([*self.others, self.box])
        if heading == (0, 0):
            return self.find_clear(bounds.position, GAP / 2)
        x, y = self.locate_beside(bounds, heading, 2 * CLEARANCE * self.side)
        return x * abs(heading[0]), y * abs(heading[1])

    def find_between(self, boxes: Sequence[Placement]) -> tuple[float, float]:
        start, end = (self.get_offset(box.position) for box in (boxes[0], boxes[-1]))
        shares = (0.5, 0.45, 0.55, 0.4, 0.6, 0.35, 0.65, 0.3, 0.7, 0.25, 0.75)
        sites = [(start[0] + (end[0] - start[0]) * share, start[1] + (end[1] - start[1]) * share) for share in shares]
        return next((site for site in sites if self.is_clear(site, 0.03)), sites[0])

    def find_away(self, anchor: Placement) -> tuple[float, float]:
        x, y = (-value for value in self.get_offset(anchor.position))
        length = math.hypot(x, y)
        heading = (x / length, y / length) if length > self.side / 2 else (1.0, 0.0)
        start = [step * (_FAR_CLEARANCE + 1) * self.side for step in heading]
        return self._find_clear_along(start, heading, CLEARANCE)
