"""Finds a TinySVG program that puts marks at given positions, by beam search over ways to join their boxes."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from heapq import nsmallest
from itertools import combinations, product
from typing import NamedTuple

from scenelogic.inversion.languages.sprites import STEP
from scenelogic.inversion.languages.tinysvg import SIZE
from scenelogic.inversion.refitting import boxes
from scenelogic.inversion.refitting.boxes import MAX_DIGIT, ORIGIN, LayoutBox, Pair
from scenelogic.inversion.refitting.marks import MarkPlacement, make_node
from scenelogic.language.tree import Node

type _Forest = tuple[LayoutBox, ...]

# Whether blank shapes may be used, and the beam's width. Each search runs only if those before it found nothing.
_SEARCHES = ((False, 400), (True, 24), (True, 200))
_MAX_JOINS = 6
# The energy that costs as much as one blank shape.
_ENERGY_PER_BLANK = 60_000


def solve_layout(marks: Sequence[MarkPlacement], with_offsets: bool, should_stop: Callable[[], bool]) -> Node | None:
    """Return the shortest program found, or None. The beam narrows to one once `should_stop` returns true."""
    # Moves can be nested, but a shape has only one offset.
    max_shift = MAX_DIGIT if with_offsets else 3 * MAX_DIGIT
    leaves = tuple(_make_leaf(mark, index, max_shift) for index, mark in enumerate(marks))
    for with_blanks, width in _SEARCHES:
        roots = _search_layouts(leaves, marks, with_blanks, width, should_stop)
        if with_blanks and not roots and should_stop():
            break
        if roots:
            programs = map(_ProgramWriter(marks, with_offsets).write_program, nsmallest(40, roots, key=_get_cost))
            return min(programs, key=lambda program: program.size)
    return None


def _get_cost(box: LayoutBox) -> float:
    return box.blanks + box.energy / _ENERGY_PER_BLANK


def _make_leaf(placement: MarkPlacement, index: int, max_shift: int) -> LayoutBox:
    geometry = placement.mark.geometry
    shifts = range(-2 * STEP * max_shift, 2 * STEP * max_shift + 1, 2 * STEP)
    xs, ys = (sum(1 << ORIGIN + at + shift for at in axis for shift in shifts) for axis in placement.centres)
    return LayoutBox((STEP * geometry.width, STEP * geometry.height), (xs, ys), (geometry.x, geometry.y), 1 << index)


def _search_layouts(
    leaves: _Forest, marks: Sequence[MarkPlacement], with_blanks: bool, width: int, should_stop: Callable[[], bool]
) -> list[LayoutBox]:
    @cache
    def get_covered(members: int) -> int:
        """Return the marks that must be painted before any of `members`."""
        covered = 0
        for index, mark in enumerate(marks):
            if members >> index & 1 and mark.covers:
                covered |= mark.covers | get_covered(mark.covers)
        return covered

    @cache
    def merge_boxes(one: LayoutBox, other: LayoutBox) -> list[tuple[float, LayoutBox]]:
        members = one.members | other.members
        between = get_covered(members) & ~members
        if get_covered(between) & members:
            return []
        orders = [pair for pair in ((one, other), (other, one)) if not get_covered(pair[0].members) & pair[1].members]
        found = (box for pair in orders for axis in (0, 1) for box in boxes.generate_joins(*pair, axis, with_blanks))
        best = nsmallest(_MAX_JOINS, found, key=_get_cost)
        return [(_get_cost(box) - _get_cost(one) - _get_cost(other), box) for box in best]

    forests: dict[_Forest, float] = {leaves: 0}
    for _ in leaves[1:]:
        grown = {}
        for rank, forest in enumerate(sorted(forests, key=forests.__getitem__)):
            if rank >= width or (rank and should_stop()):
                break
            for first, second in combinations(range(len(forest)), 2):
                before, after = forest[:first], forest[first + 1 : second] + forest[second + 1 :]
                for cost, box in merge_boxes(forest[first], forest[second]):
                    grown[(*before, box, *after)] = forests[forest] + cost
        forests = grown
    trees = [forest[0] for forest in sorted(forests, key=forests.__getitem__)]
    return [root for tree in trees[: 8 * width] for root in _centre_root(tree, with_blanks)]


def _centre_root(box: LayoutBox, with_blanks: bool) -> Iterator[LayoutBox]:
    """Yield paddings of `box` that centre it in the image, which is SIZE half pixels from each edge."""
    middle = 1 << ORIGIN + SIZE
    if with_blanks or box.centres[0] & box.centres[1] & middle:
        for pad_x, pad_y in product(*(boxes.find_paddings(box, axis, middle, SIZE) for axis in (0, 1))):
            yield boxes.pad_box(boxes.pad_box(box, 0, pad_x), 1, pad_y)


class _ProgramWriter(NamedTuple):
    marks: Sequence[MarkPlacement]
    with_offsets: bool

    def write_program(self, root: LayoutBox) -> Node:
        return self._write_box(root, dict(self._compute_shifts(root, (SIZE, SIZE))), (0, 0))

    def _compute_shifts(self, box: LayoutBox, centre: Pair) -> Iterator[tuple[int, Pair]]:
        """Yield each mark's bit, and its shift in steps from its box to its position."""
        if box.parts:
            for part, side in zip(box.parts, (-1, 1), strict=True):
                offset = side * (box.size[box.axis] - part.size[box.axis])
                dx, dy = (0, offset) if box.axis else (offset, 0)
                yield from self._compute_shifts(part, (centre[0] + dx, centre[1] + dy))
        elif box.members:
            centres = self.marks[box.members.bit_length() - 1].centres
            right, down = (
                next((target - start) // (2 * STEP) for target in axis if (target - start) % (2 * STEP) == 0)
                for axis, start in zip(centres, centre, strict=True)
            )
            yield box.members, (right, down)

    def _write_box(self, box: LayoutBox, shifts: dict[int, Pair], applied: Pair) -> Node:
        """Write `box`, which enclosing Moves have shifted by `applied`. A shift that marks share is applied once."""
        counts = Counter(shift for bit, shift in shifts.items() if bit & box.members)
        shift, count = counts.most_common(1)[0] if counts else (applied, 0)
        if box.parts and (self.with_offsets or count < counts[applied] + 2):
            shift = applied
        if box.parts:
            parts = (self._write_box(part, shifts, shift) for part in box.parts)
            node = Node("Arrange", (Node("hv"[box.axis]), *parts, Node(str(box.gap))))
        elif box.members:
            node = make_node(self.marks[box.members.bit_length() - 1].mark)
        else:
            literals = (box.size[0] // STEP, box.size[1] // STEP, "none", "none", 0)
            node = Node("Rectangle", tuple(Node(str(literal)) for literal in literals))
        if self.with_offsets and not box.parts:
            return Node(node.name, (*node.args, *(Node(f"{steps:+}") for steps in shift)))
        return _wrap_in_moves(node, shift[0] - applied[0], shift[1] - applied[1])


def _wrap_in_moves(node: Node, dx: int, dy: int) -> Node:
    while dx or dy:
        step_x, step_y = (max(-MAX_DIGIT, min(MAX_DIGIT, steps)) for steps in (dx, dy))
        literals = (abs(step_x), abs(step_y), step_x < 0, step_y < 0)
        node = Node("Move", (node, *(Node(str(literal).lower()) for literal in literals)))
        dx, dy = dx - step_x, dy - step_y
    return node
