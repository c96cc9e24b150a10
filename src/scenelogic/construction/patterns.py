"""Patterns: program fragments with open constants, and their matches in a demonstration.

A pattern's open constants are its slots. A position is one integer (see `pack_cell`), so that all slots are added and
compared in the same way.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import product

from scenelogic.construction.expressions import TooLargeError
from scenelogic.construction.interpreter import Cell, Point, run_program
from scenelogic.construction.library import Library, Sizes

type Slots = tuple[int, ...]
type Match = tuple[int, Slots]
"""The index at which the matched blocks end, and the slots that produce them."""

_BASE = 2**16
_KIND = _BASE**3
UNKNOWN = 2**80
"""A slot that the blocks do not determine, as in a loop with no iterations. Sums with it stay out of range."""

STEP_COST = 3.0
MAX_CALLED_BLOCKS = 400
_MAX_MATCHES = 24


def pack_cell(x: int, y: int, z: int, kind: int = 0) -> int:
    return x + y * _BASE + z * _BASE**2 + kind * _KIND


def unpack_position(position: int) -> Point:
    rest, x = divmod(position + _BASE // 2, _BASE)
    z, y = divmod(rest + _BASE // 2, _BASE)
    return x - _BASE // 2, y - _BASE // 2, z


def is_known(slot: int) -> bool:
    return abs(slot) < UNKNOWN // 2


def get_kind(cell: int) -> int:
    return (cell + _KIND // 2) // _KIND


@dataclass(frozen=True, eq=False)
class Place:
    """One block. Its slot is its position."""

    kind: int
    positions = (True,)
    anchor, depth, cost = 0, 0, STEP_COST


@dataclass(frozen=True, eq=False)
class ConceptCall:
    """A learned concept. Its slots are its position and its sizes."""

    name: str
    arity: int
    library: Library
    _cells: dict[Sizes, Slots | None] = field(default_factory=dict)
    anchor, depth = 0, 0

    @property
    def cost(self) -> float:
        return STEP_COST + 0.5 * self.arity

    @cached_property
    def positions(self) -> tuple[bool, ...]:
        return (True,) + (False,) * self.arity

    def get_cells(self, sizes: Sizes) -> Slots | None:
        """Return the packed cells at `sizes`, or None if there are more than `MAX_CALLED_BLOCKS`."""
        if sizes not in self._cells:
            try:
                cells = run_program(self.library.programs[self.name], sizes, self.library.programs, MAX_CALLED_BLOCKS)
                self._cells[sizes] = tuple(pack_cell(*cell) for cell in cells)
            except TooLargeError:
                self._cells[sizes] = None
        return self._cells[sizes]

    def list_structures(self, shown: int) -> Iterator[tuple[Sizes, Slots]]:
        """Yield the cells at each size that is worth trying in a demonstration whose largest size is `shown`."""
        largest = min(2 * shown + 2, (60, 60, 12, 6)[self.arity])
        for sizes in product(range(self.arity > 1, largest + 1), repeat=self.arity):
            if (cells := self.get_cells(sizes)) is not None:
                yield sizes, cells


@dataclass(frozen=True, eq=False)
class Loop:
    """Its slots are its count, and then those of its body in the first iteration.

    In iteration i the body's slots have grown by `slope` times i, and by `bend` times i // 2, which covers all
    alternation. If the loop is `curved` that factor is i (i - 1) / 2, as when each shift is longer than the last.
    """

    body: tuple[Pattern, ...]
    slope: Slots
    bend: Slots = ()
    curved: bool = False

    @cached_property
    def positions(self) -> tuple[bool, ...]:
        """Which slots are positions."""
        return (False, *(flag for part in self.body for flag in part.positions))

    @cached_property
    def anchor(self) -> int:
        """The slot of the first position."""
        return 1 + self.body[0].anchor

    @cached_property
    def depth(self) -> int:
        return 1 + max(part.depth for part in self.body)

    @cached_property
    def is_flat(self) -> bool:
        return all(isinstance(part, Place) for part in self.body)

    @cached_property
    def cost(self) -> float:
        growth = self._compute_growth_cost(self.slope) + (3 + self._compute_growth_cost(self.bend) if self.bend else 0)
        return STEP_COST + growth + sum(part.cost for part in self.body)

    def _compute_growth_cost(self, rates: Slots) -> float:
        """A position's rate costs nothing if it equals that of the previous position."""
        cost, last = 0.0, 0
        for rate, is_position in zip(rates, self.positions[1:], strict=True):
            change, last = (rate - last, rate) if is_position else (rate, last)
            cost += sum(0.5 + 0.25 * abs(value).bit_length() for value in unpack_position(change) if value)
        return cost

    def get_bend_factor(self, index: int) -> int:
        return index * (index - 1) // 2 if self.curved else index // 2

    def get_slots(self, first: Slots, index: int) -> Slots:
        """Return the body's slots in iteration `index`, given those in the `first`."""
        slots = [value + rate * index for value, rate in zip(first, self.slope, strict=True)]
        if self.bend:
            factor = self.get_bend_factor(index)
            slots = [value + rate * factor for value, rate in zip(slots, self.bend, strict=True)]
        return tuple(slots)


type Pattern = Place | ConceptCall | Loop


def slice_body(body: Sequence[Pattern]) -> Iterator[tuple[Pattern, slice]]:
    """Yield each pattern of `body` with its slice of the slots."""
    start = 0
    for pattern in body:
        yield pattern, slice(start, start := start + len(pattern.positions))


def count_blocks(body: Sequence[Pattern], slots: Slots) -> int:
    total = 0
    for pattern, span in slice_body(body):
        part_slots = slots[span]
        if isinstance(pattern, Loop) and pattern.is_flat:
            total += max(part_slots[0], 0) * len(pattern.body)
        elif isinstance(pattern, Loop):
            total += sum(count_blocks(pattern.body, pattern.get_slots(part_slots[1:], i)) for i in range(part_slots[0]))
        else:
            total += 1 if isinstance(pattern, Place) else len(pattern.get_cells(part_slots[1:]) or ())
    return total


class CellTrace:
    """One demonstration's packed cells in order, and the matches of patterns against them."""

    def __init__(self, sizes: Sizes, cells: Sequence[Cell]) -> None:
        self.sizes, self.largest = sizes, max(sizes, default=3)
        self.cells = [pack_cell(*cell) for cell in cells]
        self.match_pattern, self._get_openings = cache(self._find_longest_matches), cache(self._index_openings)

    def follow_body(self, body: Sequence[Pattern], slots: Slots, cursor: int) -> int:
        """Return the end index of the blocks that `body` produces, or -1 if they are not the cells from `cursor` on."""
        cells, index = self.cells, 0
        for pattern in body:
            first, following = slots[index], index + len(pattern.positions)
            if isinstance(pattern, Place):
                cursor = cursor + 1 if cursor < len(cells) and cells[cursor] == first + pattern.kind * _KIND else -1
            elif isinstance(pattern, ConceptCall):
                called = pattern.get_cells(slots[index + 1 : following])
                fits = called is not None and cells[cursor : cursor + len(called)] == [cell + first for cell in called]
                cursor = cursor + len(called or ()) if fits else -1
            else:
                for iteration in range(min(first, len(cells) + 1)):
                    body_slots = pattern.get_slots(slots[index + 1 : following], iteration)
                    cursor = self.follow_body(pattern.body, body_slots, cursor)
                    if cursor < 0:
                        break
            if cursor < 0:
                break
            index = following
        return cursor

    def extend_iterations(self, loop: Loop, first: Slots, ends: list[int]) -> list[int]:
        """Append the ends of further iterations to `ends`, which holds the loop's start and its first ends."""
        while (end := self.follow_body(loop.body, loop.get_slots(first, len(ends) - 1), ends[-1])) > ends[-1]:
            ends.append(end)
        return ends

    def _find_longest_matches(self, pattern: Pattern, start: int) -> list[Match]:
        """Some matches stop short, as the next pattern may start in line with this one."""
        return _keep_longest(list(self._list_matches(pattern, start)))

    def match_body(self, body: Sequence[Pattern], start: int) -> list[Match]:
        found = self.match_pattern(body[0], start)
        for pattern in body[1:]:
            extended = [(end, slots + more) for mid, slots in found for end, more in self.match_pattern(pattern, mid)]
            found = _keep_longest(extended)
        return found

    def _list_matches(self, pattern: Pattern, start: int) -> Iterator[Match]:
        if isinstance(pattern, Place):
            if start < len(self.cells) and get_kind(self.cells[start]) == pattern.kind:
                yield start + 1, (self.cells[start] - pattern.kind * _KIND,)
        elif isinstance(pattern, ConceptCall):
            yield from _keep_longest(list(self._match_call(pattern, start)))[: 3**pattern.arity]
        else:
            max_count = 0
            for end, first in self.match_body(pattern.body, start):
                ends = self.extend_iterations(pattern, first, [start, end]) if end > start else []
                max_count = max(max_count, len(ends) - 1)
                yield from ((ends[count], (count, *first)) for count in range(max(len(ends) - 3, 1), len(ends)))
            if max_count <= 2:
                yield start, (0, *(UNKNOWN for _ in pattern.slope))

    def _match_call(self, call: ConceptCall, start: int) -> Iterator[Match]:
        openings, upcoming = self._get_openings(call), self.cells[start : start + 2]
        first_move = upcoming[1] - upcoming[0] if len(upcoming) == 2 else None
        for sizes in openings.get(first_move, []) + openings.get(0, []):
            if not (called := call.get_cells(sizes)):
                yield start, (UNKNOWN, *sizes)
            elif upcoming and get_kind(upcoming[0]) == get_kind(called[0]):
                slots = (upcoming[0] - called[0], *sizes)
                if (end := self.follow_body([call], slots, start)) > 0:
                    yield end, slots

    def _index_openings(self, call: ConceptCall) -> dict[int | None, list[Sizes]]:
        """Return the sizes that are worth trying, by the offset from their first block to their second."""
        openings: dict[int | None, list[Sizes]] = {}
        for sizes, called in call.list_structures(self.largest):
            if len(called) <= len(self.cells):
                openings.setdefault(called[1] - called[0] if len(called) > 1 else 0, []).append(sizes)
        return openings


def _keep_longest(found: list[Match]) -> list[Match]:
    return sorted(found, key=lambda match: -match[0])[:_MAX_MATCHES] if len(found) > 1 else found
