"""Positions objects in a photo: clear of the others, near their original height, and on similar ground."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from scenelogic.checking import boxes
from scenelogic.checking.result import Check, Requirement
from scenelogic.editing.planners.edit_history import EditHistory
from scenelogic.editing.planners.photo_costs import PhotoCosts, compute_overlap_cost
from scenelogic.editing.planners.simulation import is_same_category, is_spatial, simulate_check
from scenelogic.editing.scoring import explain_rejection
from scenelogic.english.statements.claims import Claim
from scenelogic.formats.pictures import ImageArray
from scenelogic.scene import Box, SceneObject
from scenelogic.scene.geometry import compute_coverage, get_center

_SCALES = (1.0, 0.87, 0.74, 0.62, 0.5, 0.38)
_GRID_STEPS = 19
# Above the first cost, moving a second object is considered too. Above the second, a paste is implausible.
_MAX_COST_ALONE, _MAX_COST = 1.5, 4.0
_MAX_JOINT_OBJECTS = 4
# Two objects that are placed together cover much of each other's holes.
_PAIR_DISCOUNT = 0.6
# Boxes that overlap along a direction need this score, since the detector's next boxes will differ slightly.
_MIN_DIRECTION_SCORE = 0.62
_CONTACT = ("on", "under", "inside")


def is_improved_by_mirror(check: Check) -> bool:
    """Return whether a horizontal flip, which leaves no seam, improves `check` and reverses no required text."""
    has_text = any(item.kind == "text" for item in check.requirements)
    return not has_text and explain_rejection(check, simulate_mirror(check)) is None


def simulate_mirror(check: Check) -> Check:
    assert check.scene.size is not None
    width = check.scene.size[0]
    boxed = ((obj, obj.box) for obj in check.scene.objects if obj.box)
    objects = (replace(obj, box=box._replace(left=width - box.right, right=width - box.left)) for obj, box in boxed)
    return simulate_check(check, objects)


class _Placement(NamedTuple):
    """New `boxes` by object id, the change in the number of violations that they cause, and their cost."""

    violations: int
    cost: float
    boxes: dict[int, Box]


class PhotoLayout:
    """`check` is of the scene with its final contents, and `original` holds the objects that are in `image`.

    After `arrange_objects`, `joint_ids` holds the objects that must be placed in one step, and `implausible_ids` those
    that cannot be cut and pasted plausibly.
    """

    def __init__(self, image: ImageArray, original: Sequence[SceneObject], check: Check, history: EditHistory) -> None:
        self.size: tuple[int, int] = image.shape[1], image.shape[0]
        self.check, self.history, self.costs = check, history, PhotoCosts(image, original)
        self.objects = {obj.id: obj for obj in check.scene.objects}
        self.starts = {obj.id: obj.box for obj in check.scene.objects if obj.box}
        self.boxes = dict(self.starts)
        self.bound_ids = {id for ids in check.bindings for id in ids}
        self.spatial = [item for item in check.requirements if is_spatial(item.claim)]
        self.joint_ids: set[int] = set()
        self.implausible_ids: set[int] = set()

    def arrange_objects(self, added: Mapping[int, SceneObject | None], unmet: list[Requirement]) -> list[SceneObject]:
        """Place the `added` ids, whose values are the objects that they copy. Then make the best moves for `unmet`."""
        for id in added:
            del self.boxes[id]
        for id, source in added.items():
            options = [self._place_object(id, 0.0)]
            if source and options[0].cost > _MAX_COST_ALONE and self._is_movable(source.id) and len(added) == 1:
                options.append(self._place_pair(id, source.id, self.costs.compute_hole_cost(source)))
            self._apply_placement(_choose_placement(options))
        for requirement in (item for item in self.spatial if item.id in {other.id for other in unmet}):
            for _ in requirement.objects:
                options = [option for option in self._list_moves(requirement) if option.violations < 0]
                if not options:
                    break
                self._apply_placement(_choose_placement(options))
        return [replace(obj, box=self.boxes[id]) for id, obj in self.objects.items()]

    def _is_movable(self, id: int) -> bool:
        return id in self.boxes and not self.history.forbids_moving(self.objects[id])

    def _apply_placement(self, placement: _Placement) -> None:
        self.boxes |= placement.boxes
        if len(placement.boxes) > 1:
            self.joint_ids.update(placement.boxes)
        if placement.cost > _MAX_COST:
            self.implausible_ids.update(placement.boxes)

    def _list_moves(self, requirement: Requirement) -> list[_Placement]:
        """Return the best move of each misplaced object and, if none of those is cheap, of each pair of them."""
        costs = {
            id: self.costs.compute_hole_cost(self.objects[id]) + self.costs.compute_cut_cost(self.objects[id])
            for id in requirement.objects
            if self._is_movable(id) and self._count_violations({id: self.boxes[id]}, [requirement])
        }
        moves = [self._place_object(id, cost) for id, cost in costs.items()]
        if len(costs) <= _MAX_JOINT_OBJECTS and not any(m.violations < 0 and m.cost < _MAX_COST_ALONE for m in moves):
            moves += [self._place_pair(*ids, sum(map(costs.__getitem__, ids))) for ids in combinations(costs, 2)]
        return moves

    def _place_object(self, id: int, base_cost: float) -> _Placement:
        compute_cost = self._make_cost_function(id, ())
        candidates = (box for scale in _SCALES for box in self._list_boxes(id, scale, _GRID_STEPS))
        return self._find_best_placement([(base_cost + compute_cost(box), {id: box}) for box in candidates])

    def _place_pair(self, first: int, second: int, base_cost: float) -> _Placement:
        """Place two objects together, at one scale and each on its own baseline."""
        functions = {
            first: self._make_cost_function(first, (second,)),
            second: self._make_cost_function(second, (first,)),
        }
        candidates = []
        for scale in _SCALES:
            options = ([(functions[id](box), box) for box in self._list_boxes(id, scale, 0)] for id in functions)
            for (cost, box), (other_cost, other) in product(*options):
                overlap = 2 * max(compute_overlap_cost(box, other), compute_overlap_cost(other, box))
                candidates.append(
                    (_PAIR_DISCOUNT * (base_cost + cost + other_cost) + overlap, {first: box, second: other})
                )
        return self._find_best_placement(candidates)

    def _find_best_placement(self, candidates: list[tuple[float, dict[int, Box]]]) -> _Placement:
        """Return the cheapest of the `candidates` that have the fewest violations. All of them place the same ids."""
        ids = candidates[0][1].keys()
        relevant = [item for item in self.spatial if not ids.isdisjoint(item.objects)]
        current = self._count_violations({id: self.boxes[id] for id in ids if id in self.boxes}, relevant)
        best = None
        for cost, placed in sorted(candidates, key=itemgetter(0)):
            count = self._count_violations(placed, relevant)
            if best is None or count - current < best.violations:
                best = _Placement(count - current, cost, placed)
            if count == 0:
                break
        assert best is not None
        return best

    def _make_cost_function(self, id: int, ignored: Sequence[int]) -> Callable[[Box], float]:
        """Return the cost of a box for `id`, among all the other objects but `ignored`."""
        obj, start = self.objects[id], self.starts[id]
        # The object may overlap what it is on or in, and a background such as a table or a bed around it.
        contacts = (item for item in self.spatial if id in item.objects and item.claim.wanted[0] in _CONTACT)
        groups = (self.check.bindings[index] for item in contacts for index in item.claim.things)
        skipped = {id, *ignored, *(other for group in groups if id not in group for other in group)}
        obstacles = [(box, 0.5) for box in self.history.failed_boxes]
        for other, box in self.boxes.items():
            # Overlapping objects of one category are detected as one, so they have the highest weight.
            if other not in skipped and is_same_category(obj, self.objects[other]):
                obstacles.append((box, 2.0))
            elif other not in skipped and (other in self.bound_ids or compute_coverage(start, box) < 0.7):
                obstacles.append((box, 1.0 if other in self.bound_ids else 0.4))

        # Objects that shrink together keep their relative size.
        scale_weight = 1 if ignored else 5

        def compute_cost(box: Box) -> float:
            overlap = sum(weight * compute_overlap_cost(box, other) for other, weight in obstacles)
            resizing = scale_weight * self.costs.compute_scale_cost(start, box)
            return overlap + resizing + self.costs.compute_paste_cost(obj, start, box)

        return compute_cost

    def _list_boxes(self, id: int, scale: float, row_count: int) -> Iterator[Box]:
        """Yield a grid of boxes for `id`, on its own baseline and on `row_count` others."""
        start = self.starts[id]
        width, height = (start.right - start.left) * scale, (start.bottom - start.top) * scale
        lefts = np.linspace(0, max(self.size[0] - width, 0), _GRID_STEPS).tolist()
        tops = np.linspace(0, max(self.size[1] - height, 0), row_count).tolist()
        for left, top in product(lefts, [start.bottom - height, *tops]):
            yield Box(left, top, left + width, top + height)

    def _count_violations(self, moved: Mapping[int, Box], requirements: list[Requirement]) -> int:
        """Count the violations of the spatial `requirements`, per tuple of objects, that involve the `moved` boxes."""
        placed, count = {**self.boxes, **moved}, 0
        for claim in (item.claim for item in requirements):
            for ids in product(*(self.check.bindings[index] for index in claim.things)):
                if not moved.keys().isdisjoint(ids) and placed.keys() >= set(ids):
                    count += _is_satisfied(claim, [placed[other] for other in ids], self.size) == claim.negated
        return count


def _choose_placement(options: list[_Placement]) -> _Placement:
    """Return the option that removes the most violations at the least cost, preferring any that is plausible."""
    return min(options, key=lambda option: (option.cost > _MAX_COST, option.violations, option.cost))


def _is_satisfied(claim: Claim, placed: list[Box], size: tuple[int, int]) -> bool | None:
    """Return whether the `placed` boxes clearly satisfy `claim`, or None if boxes cannot show it, as for depth."""
    first, name = placed[0], claim.wanted[0]
    (x, y), height = get_center(first), first.bottom - first.top
    if claim.kind == "place":
        offset_x, offset_y = x / size[0] - 0.5, y / size[1] - 0.5
        sides = {"left": -offset_x, "right": offset_x, "above": -offset_y, "below": offset_y}
        sides["center"] = boxes.CENTER_RADIUS - max(abs(offset_x), abs(offset_y))
        return all(sides[side] > 0.1 for side in claim.wanted) if sides.keys() >= set(claim.wanted) else None
    if claim.kind != "relation":
        return None
    second = placed[1]
    other_x, other_y = get_center(second)
    if name in boxes.DIRECTIONS:
        if claim.negated:
            return boxes.compute_direction_probability(first, name, second) > 0
        axis, sign = boxes.DIRECTIONS[name]
        is_clear = first[axis] >= second[axis + 2] if sign > 0 else first[axis + 2] <= second[axis]
        return is_clear or boxes.compute_direction_score(first, name, second) >= _MIN_DIRECTION_SCORE
    if name in ("near", "nearby"):
        distance = math.sqrt(first.area) + math.sqrt(second.area)
        return math.hypot(x - other_x, y - other_y) < (1.2 if claim.negated else 0.8) * distance
    if name == "between" and placed[2:]:
        start, end = np.array([(other_x, other_y), get_center(placed[2])])
        return math.dist((x, y), (start + end) / 2) < 0.2 * math.dist(start, end)
    if name == "inside":
        return compute_coverage(first, second) > 0.9 and first.area < 0.5 * second.area
    if name in ("on", "under"):
        upper, lower = (first, second) if name == "on" else (second, first)
        overlap = (upper.bottom - lower.top) / max(min(height, second.bottom - second.top), 1)
        return abs(x - other_x) < 0.25 * (lower.right - lower.left) and 0.05 < overlap < 0.4
    return None
