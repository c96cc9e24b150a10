"""Learns a structure as one loop over straight runs of blocks, whose positions and lengths follow rules."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby, pairwise

import numpy as np

from scenelogic.construction import hypotheses
from scenelogic.construction.expressions import TooLargeError, make_node
from scenelogic.construction.hypotheses import CellExample, Sizes, combine_rules, fit_column, fit_size_formulas
from scenelogic.construction.interpreter import Cell, Point
from scenelogic.construction.language import SIZES, join_steps
from scenelogic.construction.rule_search import RIVAL_SLACK, Rule, RuleSearch
from scenelogic.construction.simplification import ONE, ZERO, simplify_expression
from scenelogic.construction.terms import Axis, Term, list_growth_terms, list_position_terms
from scenelogic.language import Node

type _Run = tuple[int, int, int, int]
"""A position or a direction, and a length."""

_AXIS = Axis("i", "remaining")
_MAX_ITERATIONS = 200
_MAX_RUNS_PER_ITERATION = 3
_MODEL_COST = 4.0
_TURN_COST = 2.0
_RELATIVE_COST = 1.5
_PLACE = make_node("place", 0)


def find_run_programs(examples: Sequence[CellExample], max_cost: float) -> list[Rule]:
    """Return programs that place the cells of `examples` in order. `max_cost` is in bits."""
    learner = _RunLearner([example.sizes for example in examples], max_cost)
    traces = [example.cells for example in examples]
    moves = [[_subtract(after, before) for before, after in pairwise(cells)] for cells in traces]
    for step, _ in Counter(move for sequence in moves for move in sequence).most_common(2):
        learner.fit_lines([_split_lines(cells, step) for cells in traces], step)
    for has_last_block in (True, False) if all(moves) else ():
        # A path that places before it moves ends with a move that leaves no block.
        paths = [sequence if has_last_block else [*sequence, sequence[-1]] for sequence in moves]
        runs = [[(*move, len(list(group))) for move, group in groupby(path)] for path in paths]
        for turns in (1, -1, 0):
            learner.fit_path([_undo_turns(sequence, turns) for sequence in runs], turns, has_last_block)
    learner.fit_lines([_split_lines(cells, (0, 0, 0)) for cells in traces], (0, 0, 0))
    return learner.programs


def _subtract(first: Sequence[int], second: Sequence[int]) -> Point:
    return first[0] - second[0], first[1] - second[1], first[2] - second[2]


def _split_lines(cells: Sequence[Cell], step: Point) -> list[_Run]:
    starts = [index for index in range(len(cells)) if not index or _subtract(cells[index], cells[index - 1]) != step]
    return [(*cells[start][:3], end - start) for start, end in pairwise([*starts, len(cells)])]


def _undo_turns(runs: Sequence[_Run], turns: int) -> list[_Run]:
    rotated = (complex(x, y) * (1, -1j, -1, 1j)[turns * index % 4] for index, (x, y, _, _) in enumerate(runs))
    return [(int(point.real), int(point.imag), *run[2:]) for point, run in zip(rotated, runs, strict=True)]


def _write_shift(amounts: Sequence[Node]) -> list[Node]:
    return [make_node("shift", *amounts)] if any(amount != ZERO for amount in amounts) else []


class _RunLearner:
    """Collects `programs`. Each one lowers `max_cost` for the models that are tried after it."""

    def __init__(self, shown: Sequence[Sizes], max_cost: float) -> None:
        self.shown, self.max_cost, self.arity = shown, max_cost, len(shown[0])
        self.programs: list[Rule] = []
        self._get_search, self._fit_values = cache(self._make_search), cache(self._fit_uncached)

    def fit_lines(self, runs: Sequence[Sequence[_Run]], step: Point) -> None:
        """Fit lines that all advance by `step`. Each coordinate is a rule's value, or the sum of a rule's values."""
        for counts, parts in self._group_runs(runs):
            slots, is_relative, cost = [counts], [], _MODEL_COST + sum(map(bool, step))
            for part in parts:
                for axis in (3, 0, 1, 2):
                    budget = self.max_cost - cost - sum(rules[0].cost for rules in slots)
                    columns = [[run[axis] for run in sequence] for sequence in part]
                    rules = self._fit_sequences(counts[0].node, columns, budget)
                    budget = min([budget, *(rule.cost + RIVAL_SLACK for rule in rules[:1])]) - _RELATIVE_COST
                    differences = [[after - before for before, after in pairwise(column)] for column in columns]
                    can_sum = axis < 3 and len(parts) == 1 and budget > 2 * _RELATIVE_COST + RIVAL_SLACK
                    summed = self._fit_sequences(counts[0].node, differences, budget, 1) if can_sum else []
                    is_relative.append(bool(summed) and (not rules or summed[0].cost + _RELATIVE_COST < rules[0].cost))
                    cost += _RELATIVE_COST * is_relative[-1]
                    slots.append(summed if is_relative[-1] else rules)
                    if not slots[-1]:
                        break
                if not slots[-1]:
                    break
            else:
                self._add_programs(cost, slots, partial(_write_lines, step, is_relative))

    def fit_path(self, runs: Sequence[Sequence[_Run]], turns: int, has_last_block: bool) -> None:
        """Fit a path that rotates by `turns` quarter turns after each run."""
        cost = _MODEL_COST + _TURN_COST * abs(turns)
        for counts, parts in self._group_runs(runs):
            slots = [counts]
            for part, axis in ((part, axis) for part in parts for axis in (3, 0, 1, 2)):
                budget = self.max_cost - cost - sum(rules[0].cost for rules in slots)
                columns = [[run[axis] for run in sequence] for sequence in part]
                slots.append(self._fit_sequences(counts[0].node, columns, budget))
                if not slots[-1]:
                    break
            else:
                self._add_programs(cost, slots, partial(_write_path, turns, has_last_block))

    def _group_runs(self, runs: Sequence[Sequence[_Run]]) -> Iterator[tuple[list[Rule], list[list[Sequence[_Run]]]]]:
        """Yield the formulas for a loop's count, and for each run of its body, the runs in each example."""
        for width in range(1, _MAX_RUNS_PER_ITERATION + 1):
            counts, remainders = zip(*(divmod(len(sequence), width) for sequence in runs), strict=True)
            is_valid = not any(remainders) and 2 + (width > 1) <= max(counts) <= _MAX_ITERATIONS
            if is_valid and (formulas := fit_size_formulas(self.shown, counts)):
                yield formulas, [[sequence[start::width] for sequence in runs] for start in range(width)]

    def _fit_sequences(
        self, count: Node, sequences: Sequence[Sequence[int]], max_cost: float, skipped: int = 0
    ) -> list[Rule]:
        """Fit the values of all iterations in each example, except the last `skipped`."""
        values = tuple(value for sequence in sequences for value in sequence)
        rules = self._fit_values(count, values, skipped, min(max_cost // 8 * 8 + 8, self.max_cost))
        return rules if rules and rules[0].cost <= max_cost else []

    def _fit_uncached(self, count: Node, values: tuple[int, ...], skipped: int, max_cost: float) -> list[Rule]:
        return fit_column(partial(self._get_search, count, skipped), values, self.arity, max_cost)

    def _make_search(self, count: Node, skipped: int) -> RuleSearch:
        tables = []
        for sizes in (*self.shown, *hypotheses.list_larger_sizes(self.shown)):
            try:
                total = hypotheses.evaluate_at(count, sizes)
            except TooLargeError:
                continue
            indices = np.arange(min(total - skipped, _MAX_ITERATIONS))
            columns = {_AXIS.start: indices, _AXIS.end: total - 1 - indices}
            tables.append(columns | hypotheses.make_size_columns(sizes, len(indices)))
        names = SIZES[: self.arity]
        terms = [*list_position_terms([_AXIS], names), *list_growth_terms([_AXIS])]
        terms += [Term(5, make_node("mul", _AXIS.start, name)) for name in names]
        known_count = sum(len(table[_AXIS.start]) for table in tables[: len(self.shown)])
        return RuleSearch(terms, hypotheses.join_columns(tables), known_count)

    def _add_programs(
        self, cost: float, slots: Sequence[Sequence[Rule]], write_body: Callable[[Sequence[Node]], list[Node]]
    ) -> None:
        def write_loop(nodes: Sequence[Node]) -> Node:
            variables = {_AXIS.end: make_node("sub", make_node("sub", nodes[0], _AXIS.start), 1)}
            body, *after = write_body([simplify_expression(node, variables) for node in nodes[1:]])
            return join_steps([make_node("repeat", _AXIS.start, nodes[0], body), *after])

        self.programs += combine_rules(cost, slots, write_loop)
        self.max_cost = min(self.max_cost, min(program.cost for program in self.programs) + RIVAL_SLACK)


def _write_lines(step: Point, is_relative: Sequence[bool], nodes: Sequence[Node]) -> list[Node]:
    """Return the loop's body. `nodes` has the length and the three coordinates of each of its lines."""
    steps = []
    for start in range(0, len(nodes), 4):
        pairs = list(zip(nodes[start + 1 : start + 4], is_relative[start + 1 : start + 4], strict=True))
        offsets, advance = ([node if flag == kept else ZERO for node, flag in pairs] for kept in (False, True))
        advancing = join_steps([_PLACE, make_node("shift", *step)])
        line = _PLACE if nodes[start] == ONE else make_node("repeat", "j", nodes[start], advancing)
        if any(is_relative):
            steps += [make_node("saved", join_steps([*_write_shift(offsets), line])), *_write_shift(advance)]
        else:
            steps += [make_node("focus", *offsets), line]
    return [join_steps(steps)]


def _write_path(turns: int, has_last_block: bool, nodes: Sequence[Node]) -> list[Node]:
    """Return the loop's body, and the steps after it. `nodes` has the length and the direction of each run."""
    steps = []
    for start in range(0, len(nodes), 4):
        run = join_steps([_PLACE, make_node("shift", *nodes[start + 1 : start + 4])])
        run = run if nodes[start] == ONE else make_node("repeat", "j", nodes[start], run)
        index = make_node("add", make_node("mul", len(nodes) // 4, _AXIS.start), start // 4)
        steps.append(make_node("Turn", simplify_expression(make_node("mul", turns, index)), run) if turns else run)
    return [join_steps(steps), *[_PLACE] * has_last_block]
