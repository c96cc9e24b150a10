"""Lift, second half: finds the cheapest programs that reproduce every demonstration of a concept.

One demonstration is the lead. Its steps and loops are matched to the others from left to right, by weighted A*, and
their slot values in each become formulas in the sizes.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import count, islice, product
from typing import NamedTuple

from scenelogic.construction import patterns
from scenelogic.construction.codegen import Statement
from scenelogic.construction.expressions import make_node
from scenelogic.construction.formulas import Fit, get_formula_table
from scenelogic.construction.language import SIZES, collect_names
from scenelogic.construction.patterns import UNKNOWN, CellTrace, Loop, Pattern, Slots, is_known, pack_cell
from scenelogic.construction.plan import MatchedStep

_MAX_STATEMENTS = 40
_MAX_VISITS = 4
_COST_SLACK = 3.0
_MAX_WORK = 12_000
# The remainder costs more than its patterns once they have formulas. This weight finds a first program sooner.
_HEURISTIC_WEIGHT = 1.8
_UNUSUAL_COST = 4.0
# A named size almost always matters. This outweighs a loop whose last iterations are empty, which can hide one.
_IGNORED_SIZE_COST = 6.0


class LiftedProgram(NamedTuple):
    cost: float
    statements: tuple[Statement, ...]

    @property
    def nonlinear(self) -> bool:
        return any(fit[0].nonlinear for statement in self.statements for fit in statement.fits)

    @property
    def min_iterations(self) -> float:
        """The fewest iterations of an outer loop in any demonstration. A loop with few may fit only one of them."""
        loops = (loop for loop in self.statements if isinstance(loop.pattern, Loop))
        return min((1 if loop.idle else min(loop.slots[0][0][0].values) for loop in loops), default=math.inf)


class _PatternUse(NamedTuple):
    """A pattern as one demonstration uses it. `stride` is how far a loop moves in its first iteration."""

    end: int
    slots: Slots
    stride: int = UNKNOWN
    idle: bool = False


class _PartialProgram(NamedTuple):
    """A program prefix, with its block count and its final focus in each demonstration."""

    cost: float
    statements: tuple[Statement, ...]
    ends: tuple[int, ...]
    focus: tuple[int, ...]


def lift_traces(
    traces: Sequence[CellTrace],
    charts: Mapping[CellTrace, Sequence[Sequence[MatchedStep]]],
    max_cost: float,
    nonlinear: bool,
) -> list[LiftedProgram]:
    """Return the cheapest program and those near it. `charts` has each lead trace's steps, by start index.

    With `nonlinear`, formulas may halve or multiply sizes.
    """
    orders = {lead: [lead, *(trace for trace in traces if trace is not lead)] for lead in charts}
    searches = [_LiftSearch(orders[lead], steps, nonlinear) for lead, steps in charts.items()]
    found: list[LiftedProgram] = []
    for search in sorted(searches, key=lambda search: search.remaining_cost[0]):
        found += search.find_programs(max_cost)
        max_cost = min([max_cost, *(program.cost + 1 for program in found)])
    return found


class _LiftSearch:
    def __init__(self, traces: Sequence[CellTrace], steps: Sequence[Sequence[MatchedStep]], nonlinear: bool) -> None:
        self.traces, self.steps = traces, steps
        self.formulas = get_formula_table(tuple(trace.sizes for trace in traces), nonlinear)
        self.work = 0
        self._get_uses = cache(self._find_uses)
        # A lower bound on the cost of the lead demonstration from each index on.
        self.remaining_cost = [0.0] * len(steps)
        for start in reversed(range(len(steps) - 1)):
            costs = (step.pattern.cost + self.remaining_cost[step.end] for step in steps[start])
            self.remaining_cost[start] = min(costs, default=math.inf)

    def find_programs(self, max_cost: float) -> list[LiftedProgram]:
        origin, goal = (0,) * len(self.traces), tuple(len(trace.cells) for trace in self.traces)
        order, visits, found, max_work = count(), Counter[tuple[int, ...]](), list[LiftedProgram](), _MAX_WORK
        # A step is matched to the other demonstrations only when it is popped.
        agenda: list[tuple[float, int, float, _PartialProgram, MatchedStep | None]] = []

        def push_entry(cost: float, end: int, partial: _PartialProgram, step: MatchedStep | None) -> None:
            if (lower_bound := cost + self.remaining_cost[end]) <= max_cost:
                priority = cost + _HEURISTIC_WEIGHT * self.remaining_cost[end]
                heapq.heappush(agenda, (priority, -next(order), lower_bound, partial, step))

        push_entry(0, 0, _PartialProgram(0, (), origin, origin), None)
        while agenda and self.work < max_work:
            _, _, lower_bound, partial, step = heapq.heappop(agenda)
            if lower_bound > max_cost:
                continue
            if step:
                for extended in self._extend_program(partial, step):
                    push_entry(extended.cost, step.end, extended, None)
            elif partial.ends == goal:
                cost = partial.cost + _IGNORED_SIZE_COST * self._count_ignored_sizes(partial)
                found.append(LiftedProgram(cost, partial.statements))
                max_cost = min(max_cost, cost + _COST_SLACK)
                max_work = min(max_work, self.work + _MAX_WORK // 4)
            elif visits[partial.ends] < _MAX_VISITS and len(partial.statements) < _MAX_STATEMENTS:
                visits[partial.ends] += 1
                for step in self.steps[partial.ends[0]]:
                    push_entry(partial.cost + step.pattern.cost, step.end, partial, step)
        return found

    def _count_ignored_sizes(self, partial: _PartialProgram) -> int:
        """Sizes that were equal in every demonstration count as one, as no formula can distinguish them."""
        fits = (fit for statement in partial.statements for fit in statement.fits)
        used = collect_names(*(term for fit in fits for term in fit[0].terms))
        shown = dict(zip(SIZES, zip(*(trace.sizes for trace in self.traces), strict=True), strict=False))
        return len(set(shown.values()) - {values for size, values in shown.items() if size in used})

    def _extend_program(self, partial: _PartialProgram, step: MatchedStep) -> Iterator[_PartialProgram]:
        pattern = step.pattern
        stride = pattern.slope[pattern.anchor - 1] if isinstance(pattern, Loop) else UNKNOWN
        lead = _PatternUse(step.end, step.slots, stride)
        choices = [[lead, *self._add_idle_iterations(self.traces[0], pattern, lead)]]
        choices += [self._get_uses(index, pattern, start) for index, start in enumerate(partial.ends) if index]
        if step.end == len(self.traces[0].cells):
            pairs = zip(choices, self.traces, strict=True)
            choices = [[use for use in uses if use.end == len(trace.cells)] for uses, trace in pairs]
        for axis in (None, *self._find_halved_sizes(partial)):
            skipped = [axis is not None and trace.sizes[axis] % 2 == 0 for trace in self.traces]
            options = [
                [_PatternUse(start, (UNKNOWN,) * len(step.slots))] if skip else uses
                for skip, start, uses in zip(skipped, partial.ends, choices, strict=True)
            ]
            for uses in islice(product(*options), 1000):
                self.work += 1
                if extended := self._fit_statement(partial, pattern, uses, axis):
                    yield extended

    def _find_halved_sizes(self, partial: _PartialProgram) -> list[int]:
        """Return the odd sizes that the last loop ran for half of. Such a loop may leave half an iteration over."""
        last = partial.statements[-1] if partial.statements else None
        if last and last.condition:
            terms = [last.condition]
        elif last and isinstance(last.pattern, Loop):
            terms = [term for term in last.slots[0][0][0].terms if term.name == "div"]
        else:
            return []
        used = collect_names(*terms)
        return [axis for axis, size in enumerate(self.traces[0].sizes) if size % 2 and SIZES[axis] in used]

    def _find_uses(self, trace_index: int, pattern: Pattern, start: int) -> list[_PatternUse]:
        trace = self.traces[trace_index]
        matches = trace.match_pattern(pattern, start)
        if not isinstance(pattern, Loop):
            return [_PatternUse(*match) for match in matches]
        stride = pattern.slope[pattern.anchor - 1]
        uses = [_PatternUse(end, slots, stride if slots[0] > 1 else UNKNOWN) for end, slots in matches]
        uses = sorted([*uses, *self._vary_stride(trace, pattern, start)], key=lambda use: -use.end)[:10]
        return uses + [idle for use in uses[:2] for idle in self._add_idle_iterations(trace, pattern, use)]

    def _vary_stride(self, trace: CellTrace, loop: Loop, start: int) -> Iterator[_PatternUse]:
        """Yield uses of `loop` with another stride, as when each iteration advances by one of the sizes."""
        anchor = loop.anchor - 1
        for end, first in trace.match_body(loop.body, start)[:6]:
            if not start < end < len(trace.cells) or not is_known(first[anchor]):
                continue
            stride = trace.cells[end] - pack_cell(0, 0, 0, patterns.get_kind(trace.cells[end])) - first[anchor]
            change = stride - loop.slope[anchor]
            # A straight line may be stretched, but one that changes direction is another structure.
            is_turning = len(loop.slope) == 1 and _get_signs(stride) != _get_signs(loop.slope[anchor])
            if change and not is_turning:
                slope = tuple(rate + change * flag for rate, flag in zip(loop.slope, loop.positions[1:], strict=True))
                ends = trace.extend_iterations(replace(loop, slope=slope), first, [start, end])
                for n in range(max(len(ends) - 2, 2), len(ends)):
                    yield _PatternUse(ends[n], (n, *first), stride)

    def _add_idle_iterations(self, trace: CellTrace, pattern: Pattern, use: _PatternUse) -> Iterator[_PatternUse]:
        """Yield the same blocks from a loop that continues after its iterations have become empty."""
        if isinstance(pattern, Loop) and use.slots[0]:
            for iterations in range(use.slots[0], max([use.slots[0] + 3, *trace.sizes])):
                slots = pattern.get_slots(use.slots[1:], iterations)
                if trace.follow_body(pattern.body, slots, use.end) != use.end:
                    break
                yield use._replace(slots=(iterations + 1, *use.slots[1:]), idle=True)

    def _fit_statement(
        self, partial: _PartialProgram, pattern: Pattern, uses: Sequence[_PatternUse], axis: int | None
    ) -> _PartialProgram | None:
        columns = list(zip(*(use.slots for use in uses), strict=True))
        slots: dict[int, tuple[Fit, ...]] = {}
        for slot, column in enumerate(columns):
            if not pattern.positions[slot]:
                values = tuple(value if is_known(value) else None for value in column)
                slots[slot] = (self.formulas.fit_values(values, True),)
                if not slots[slot][0]:
                    return None
        zero = (0,) * len(uses)
        moves = [(self._fit_moves(columns[pattern.anchor], start), start) for start in (partial.focus, zero)]
        move, start = min(moves, key=lambda pair: _sum_costs(pair[0]) + 0.01 * (pair[1] is zero))
        if not all(move):
            return None
        slots[pattern.anchor], focus = move, _apply_move(start, move)
        for slot, column in enumerate(columns):
            if slot not in slots:
                slots[slot] = self._fit_moves(column, focus)
        # Slots that follow the same formula share its cost.
        distinct = {id(fit): fit for slot, fits in slots.items() if slot != pattern.anchor for fit in fits}
        cost = pattern.cost + _sum_costs([*move, *distinct.values()])
        stride: tuple[Fit, ...] = ()
        if isinstance(pattern, Loop):
            stride = self._fit_moves([use.stride for use in uses], zero)
            if not all(stride) or any(fit[0].nonlinear for fit in stride):
                return None
            cost += sum(1 + fit[0].cost for fit in stride if len(set(fit[0].values)) > 1)
            if axis is None:
                bend = pattern.bend[pattern.anchor - 1] if pattern.bend else 0
                focus = tuple(
                    position + use.slots[0] * step + bend * pattern.get_bend_factor(use.slots[0])
                    for position, use, step in zip(focus, uses, _apply_move(zero, stride), strict=True)
                )
        if cost == math.inf:
            return None
        condition = None if axis is None else make_node("mod", SIZES[axis], 2)
        ordered = tuple(slots[slot] for slot in range(len(columns)))
        statement = Statement(pattern, ordered, stride, start is zero, condition, any(use.idle for use in uses))
        cost += partial.cost + _UNUSUAL_COST * (bool(condition) + statement.idle)
        return _PartialProgram(cost, (*partial.statements, statement), tuple(use.end for use in uses), focus)

    def _fit_moves(self, positions: Sequence[int], starts: Sequence[int]) -> tuple[Fit, ...]:
        """Return, for each axis, the fit of the offsets from `starts` to `positions`."""
        pairs = zip(positions, starts, strict=True)
        offsets = [patterns.unpack_position(end - start) if is_known(end) else (None,) * 3 for end, start in pairs]
        return tuple(self.formulas.fit_values(axis) for axis in zip(*offsets, strict=True))


def _sum_costs(fits: Sequence[Fit]) -> float:
    return sum(fit[0].cost if fit else math.inf for fit in fits)


def _apply_move(starts: Sequence[int], move: Sequence[Fit]) -> tuple[int, ...]:
    offsets = zip(*(fit[0].values for fit in move), strict=True)
    return tuple(start + pack_cell(*offset) for start, offset in zip(starts, offsets, strict=True))


def _get_signs(move: int) -> list[int]:
    return [(value > 0) - (value < 0) for value in patterns.unpack_position(move)]
