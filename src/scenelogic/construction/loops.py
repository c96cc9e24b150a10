"""Lift, first half: finds every loop in one demonstration.

Any short sequence of known steps may be one iteration of a loop. If the same patterns match the blocks that follow, the
difference between the two iterations' slots determines all others, before and after. Confirmed loops become steps
themselves, so each pass nests one level deeper. Iterations that are too small to show their own loops, such as a
staircase's first tower, are explained by the later ones.
"""

from collections.abc import Iterable, Iterator
from itertools import repeat
from operator import sub
from typing import NamedTuple

from scenelogic.construction.patterns import CellTrace, Loop, Pattern, Place, Slots, count_blocks, is_known
from scenelogic.construction.plan import MatchedStep

MAX_NESTING = 4
_MAX_PARTS = 10
_MAX_BODY_COST = 70
_BODIES_PER_SPAN = 4
_BODY_SLACK = 7
_MAX_NEXT_ITERATIONS = 6
_MAX_GROWTH = 4
_MAX_BODIES = 40_000


class _LoopBody(NamedTuple):
    cost: float
    patterns: tuple[Pattern, ...]
    slots: Slots
    depth: int


def find_loops(trace: CellTrace, steps: Iterable[MatchedStep], bending: bool) -> list[list[MatchedStep]]:
    """Return the steps and loops that start at each block. Alternating and curved loops need `bending`."""
    chart = _LoopChart(trace, steps, bending)
    for depth in range(MAX_NESTING):
        chart.find_loops_at(depth)
    return chart.steps


class _LoopChart:
    def __init__(self, trace: CellTrace, steps: Iterable[MatchedStep], bending: bool) -> None:
        self.trace, self.bending = trace, bending
        self.steps: list[list[MatchedStep]] = [[] for _ in range(len(trace.cells) + 1)]
        self.known: set[MatchedStep] = set()
        self.loops: dict[tuple[tuple[Pattern, ...], Slots, Slots, bool], Loop] = {}
        self.iterations: set[tuple[int, tuple[Pattern, ...], Slots]] = set()
        # No iteration starts or ends deep inside another loop, unless one also does so near that loop's ends.
        self.inside: set[int] = set()
        self.bodies_left = _MAX_BODIES
        for step in steps:
            self._add_step(step)

    def find_loops_at(self, depth: int) -> None:
        """Find the loops whose bodies have a nesting depth of exactly `depth`."""
        if not any(step.pattern.depth == depth for step in self.known):
            return
        steps, inside = [list(cell_steps) for cell_steps in self.steps], frozenset(self.inside)
        for start in range(len(self.trace.cells)):
            if start not in inside and self.bodies_left > 0:
                for end, body in self._list_bodies(start, steps, inside):
                    if body.depth == depth and (start, body.patterns, body.slots) not in self.iterations:
                        self.bodies_left -= 1
                        self._try_body(start, end, body)

    def _add_step(self, step: MatchedStep) -> None:
        if step not in self.known:
            self.known.add(step)
            self.steps[step.start].append(step)

    def _list_bodies(
        self, start: int, steps: list[list[MatchedStep]], inside: frozenset[int]
    ) -> Iterator[tuple[int, _LoopBody]]:
        """Yield the cheapest few step sequences from `start` to each later block."""
        reached = {start: [_LoopBody(0, (), (), 0)]}
        while reached:
            index = min(reached)
            bodies = sorted(reached.pop(index), key=lambda body: body.cost)
            cheapest = [body for body in bodies[:_BODIES_PER_SPAN] if body.cost <= bodies[0].cost + _BODY_SLACK]
            # Single blocks are always a candidate, as blocks may be collinear by chance.
            cheapest += [body for body in bodies[len(cheapest) :] if len(body.patterns) == index - start]
            if index > start and index not in inside:
                yield from ((index, body) for body in cheapest)
            for body in cheapest:
                for _, end, pattern, slots in steps[index] if len(body.patterns) < _MAX_PARTS else ():
                    cost, depth = body.cost + pattern.cost, max(body.depth, pattern.depth)
                    if cost <= _MAX_BODY_COST and end < len(self.trace.cells):
                        longer = _LoopBody(cost, (*body.patterns, pattern), body.slots + slots, depth)
                        reached.setdefault(end, []).append(longer)

    def _try_body(self, start: int, end: int, body: _LoopBody) -> None:
        positions = [flag for pattern in body.patterns for flag in pattern.positions]
        for second_end, second in self._match_next(body.patterns, body.slots, end, positions):
            slope = tuple(map(sub, second, body.slots, strict=True))
            first, ends = self._extend_loop(Loop(body.patterns, slope), body.slots, [start, end, second_end])
            if len(ends) > 3 or _is_simple(body.patterns, slope, positions):
                self._add_loop(Loop(body.patterns, slope), first, ends)
            if self.bending and len(ends) == 3 and sum(positions) <= 4:
                for third_end, third in self._match_next(body.patterns, second, second_end, positions)[:3]:
                    bend = _compute_bend(body.slots, second, third)
                    for curved in (False, True) if _is_rigid(bend, positions) else (False,):
                        loop = Loop(body.patterns, slope, bend, curved)
                        first, ends = self._extend_loop(loop, body.slots, [start, end, second_end, third_end])
                        if len(ends) > 4 or (curved and any(bend) and len(positions) > sum(positions)):
                            self._add_loop(loop, first, ends)

    def _match_next(
        self, patterns: tuple[Pattern, ...], slots: Slots, index: int, positions: list[bool]
    ) -> list[tuple[int, Slots]]:
        return [
            (end, found)
            for end, found in self.trace.match_body(patterns, index)
            if end > index
            and all(
                is_known(after) if is_position else abs(after - before) <= _MAX_GROWTH
                for before, after, is_position in zip(slots, found, positions, strict=True)
            )
        ][:_MAX_NEXT_ITERATIONS]

    def _extend_loop(self, loop: Loop, first: Slots, ends: list[int]) -> tuple[tuple[Slots, int], list[int]]:
        """Extend `loop` both ways. Return `first` with the number of iterations before it, and all the ends."""
        ends, earlier = self.trace.extend_iterations(loop, first, ends), 0
        while True:
            slots = loop.get_slots(first, -earlier - 1)
            start = ends[0] - count_blocks(loop.body, slots)
            if not 0 <= start < ends[0] or self.trace.follow_body(loop.body, slots, start) != ends[0]:
                return (first, earlier), ends
            ends, earlier = [start, *ends], earlier + 1

    def _add_loop(self, loop: Loop, known: tuple[Slots, int], ends: list[int]) -> None:
        """Add `loop`, also without its first or last iteration, which may belong to an adjacent loop."""
        count = len(ends) - 1
        iterations = [loop.get_slots(known[0], index - known[1]) for index in range(count + 3)]
        if count > 2 and not loop.bend:
            self.iterations.update(zip(ends[:-1], repeat(loop.body), iterations, strict=False))
            self.inside.update(range(ends[1] + 1, ends[-2]))
        for skipped in (0, 1):
            first, second, third = iterations[skipped : skipped + 3]
            slope = tuple(map(sub, second, first, strict=True))
            key = loop.body, slope, _compute_bend(first, second, third) if loop.bend else (), loop.curved
            pattern = self.loops.setdefault(key, Loop(*key))
            for last in (count, count - 1):
                if last - skipped >= 2:
                    self._add_step(MatchedStep(ends[skipped], ends[last], pattern, (last - skipped, *first)))


def _compute_bend(first: Slots, second: Slots, third: Slots) -> Slots:
    return tuple(c - 2 * b + a for a, b, c in zip(first, second, third, strict=True))


def _is_rigid(rates: Slots, positions: list[bool]) -> bool:
    """Return whether the body translates as one piece."""
    moves = {rate for rate, is_position in zip(rates, positions, strict=True) if is_position}
    return len(moves) == 1 and not any(rate for rate, flag in zip(rates, positions, strict=True) if not flag)


def _is_simple(patterns: tuple[Pattern, ...], slope: Slots, positions: list[bool]) -> bool:
    """Any two iterations differ by some slope, so a loop of only two must be simple."""
    pair = len(patterns) == 2 and all(isinstance(pattern, Place) for pattern in patterns)
    return pair or sum(positions) == 1 or _is_rigid(slope, positions)
