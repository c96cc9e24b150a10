"""Learns a structure as part of a box: a rule gives the length of each line, or says which cells are filled."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import islice, permutations, product

import numpy as np

from scenelogic.construction import hypotheses
from scenelogic.construction.expressions import Integers, TooLargeError, make_node
from scenelogic.construction.hypotheses import CellExample, Sizes, combine_rules, evaluate_at, fit_size_formulas
from scenelogic.construction.language import INDICES, SIZES, join_steps
from scenelogic.construction.rule_search import RIVAL_SLACK, Rule, RuleSearch, measure_entropy, measure_number
from scenelogic.construction.simplification import ONE, ZERO, simplify_condition, simplify_expression, write_sum
from scenelogic.construction.terms import COORDINATES, list_growth_terms, list_position_terms
from scenelogic.language import Node

_MAX_CELLS = 3000
_MAX_PROBED_CELLS = 400
_MAX_BOXES = 3
# The number of layers at the far end of a box that its rule may leave empty.
_MAX_EMPTY_LAYERS = 3
_MODEL_COST = 5.0
_REORDERING_COST = 2.0
# Layer by layer, so that every block is supported.
_DEFAULT_ORDER = (2, 1, 0)


def find_region_programs(examples: Sequence[CellExample], max_cost: float) -> list[Rule]:
    """Return programs that fill the cells of `examples`, in any order. `max_cost` is in bits."""
    learner = _RegionLearner(examples, max_cost)
    for axis in (2, 1, 0):
        learner.fit_profile(axis)
    learner.fit_occupancy()
    return learner.programs


class _RegionLearner:
    """Collects `programs`. Coordinates start at 0, at the side of the box where building began."""

    def __init__(self, examples: Sequence[CellExample], max_cost: float) -> None:
        self.shown, self.max_cost = [example.sizes for example in examples], max_cost
        self.sizes = SIZES[: len(self.shown[0])]
        points = [np.array([cell[:3] for cell in example.cells]) for example in examples]
        is_reversed = np.all([array.max(axis=0) == array[0] for array in points], axis=0) & [True, True, False]
        self.signs = np.where(is_reversed, -1, 1)
        self.points = [array * self.signs - (array * self.signs).min(axis=0) for array in points]
        self.spans = np.array([array.max(axis=0) + 1 for array in self.points])
        self.axes = [axis for axis in range(3) if self.spans[:, axis].max() > 1]
        self.programs: list[Rule] = []
        self._get_spans = cache(self._list_spans)

    def fit_profile(self, axis: int) -> None:
        """Fit the length of each line along `axis`, if all of them start at 0 and have no gap."""
        across = [other for other in self.axes if other != axis]
        lines = [np.unique(array[:, across], axis=0, return_counts=True)[1] for array in self.points if across]
        sums = zip(lines, self.points, strict=False)
        is_solid = all((lengths * (lengths - 1)).sum() == 2 * array[:, axis].sum() for lengths, array in sums)
        for box in self._list_boxes(across) if axis in self.axes and across and is_solid else ():
            search = partial(self._make_search, across, box, has_growth=True)
            if (lengths := self._count_cells(across, box)) is not None:
                order, cost = self._choose_order([(*order, axis) for order in permutations(across[::-1])], box)
                if rules := hypotheses.fit_column(search, lengths, len(self.sizes), self.max_cost - cost):
                    self._add_programs(cost, rules, dict(zip(across, box, strict=True)), order)

    def fit_occupancy(self) -> None:
        """Fit the condition under which a cell of the box holds a block."""
        for box in self._list_boxes(self.axes) if self.axes else ():
            if (labels := self._count_cells(self.axes, box)) is None or all(labels):
                continue
            orders = [order for order in permutations(_DEFAULT_ORDER) if set(order[: len(self.axes)]) == {*self.axes}]
            order, cost = self._choose_order([order[: len(self.axes)] for order in orders], box)
            if (max_cost := min(self.max_cost - cost, len(labels))) > 0:
                rules = self._make_search(self.axes, box, has_growth=False).classify(labels, max_cost)
                entropy = measure_entropy((sum(labels), len(labels) - sum(labels)))
                rules = [rule._replace(is_confirmed=rule.is_confirmed and rule.cost <= entropy) for rule in rules]
                if rules:
                    self._add_programs(cost, rules, dict(zip(self.axes, box, strict=True)), order)

    def _list_spans(self, axis: int) -> list[Rule]:
        """Return formulas for the box along `axis`: exact ones, and ones that leave the last layers empty."""
        spans = self.spans[:, axis]
        rules = {rule.node: rule for rule in fit_size_formulas(self.shown, spans.tolist())}
        for (index, size), factor in product(enumerate(self.sizes), (1, 2, 3, 4)):
            excess = spans - factor * np.array(self.shown)[:, index]
            for constant in (int(excess.max()), 0) if np.ptp(spans) else ():
                node = write_sum({Node(size): factor, ONE: constant})
                if excess.max() <= constant <= excess.min() + _MAX_EMPTY_LAYERS:
                    rules.setdefault(node, Rule(measure_number(factor) + measure_number(constant), node))
        return sorted(rules.values(), key=lambda rule: rule.cost)[:_MAX_BOXES]

    def _list_boxes(self, axes: Sequence[int]) -> Iterator[tuple[Rule, ...]]:
        def count_cells(box: Sequence[Rule]) -> int:
            return sum(math.prod(evaluate_at(span.node, sizes) for span in box) for sizes in self.shown)

        boxes = sorted(product(*map(self._get_spans, axes)), key=lambda box: sum(span.cost for span in box))
        tightest = min(boxes, key=count_cells, default=None)
        return iter(dict.fromkeys([tightest, *islice(boxes, _MAX_BOXES - 1)] if tightest else []))

    def _count_cells(self, axes: Sequence[int], box: Sequence[Rule]) -> list[int] | None:
        """Return the number of blocks at each position of `box` in each example, or None if there are too many."""
        shapes = [[evaluate_at(span.node, sizes) for span in box] for sizes in self.shown]
        if sum(map(math.prod, shapes)) > _MAX_CELLS:
            return None
        pairs = zip(self.points, shapes, strict=True)
        indices = ((np.ravel_multi_index(tuple(array[:, axes].T), shape), shape) for array, shape in pairs)
        return [int(count) for flat, shape in indices for count in np.bincount(flat, minlength=math.prod(shape))]

    def _tabulate_box(self, axes: Sequence[int], box: Sequence[Rule], sizes: Sizes) -> dict[str, Integers]:
        shape = [max(evaluate_at(span.node, sizes), 1) for span in box]
        cell_count, max_count = math.prod(shape), _MAX_CELLS if sizes in self.shown else _MAX_PROBED_CELLS
        flat = np.arange(min(cell_count, max_count))
        if cell_count > max_count:
            flat = np.random.default_rng(0).integers(min(cell_count, 2**60), size=max_count)
        columns = hypotheses.make_size_columns(sizes, len(flat))
        for axis, span in reversed(list(zip(axes, shape, strict=True))):
            flat, position = np.divmod(flat, span)
            columns |= {COORDINATES[axis].start: position, COORDINATES[axis].end: span - 1 - position}
        return columns

    def _make_search(self, axes: Sequence[int], box: Sequence[Rule], *, has_growth: bool) -> RuleSearch:
        tables = [self._tabulate_box(axes, box, sizes) for sizes in self.shown]
        known_count = sum(len(table[COORDINATES[axes[0]].start]) for table in tables)
        try:
            tables += [self._tabulate_box(axes, box, sizes) for sizes in hypotheses.list_larger_sizes(self.shown)]
        except TooLargeError:
            tables = tables[: len(self.shown)]
        coordinates = [COORDINATES[axis] for axis in axes]
        terms = [*list_position_terms(coordinates, self.sizes), *list_growth_terms(coordinates if has_growth else ())]
        return RuleSearch(terms, hypotheses.join_columns(tables), known_count)

    def _choose_order(self, orders: Sequence[Sequence[int]], box: Sequence[Rule]) -> tuple[Sequence[int], float]:
        """Return the nesting of loops that was demonstrated, or else the first, and the cost of those loops."""
        cost = _MODEL_COST + sum(span.cost for span in box)
        for order in orders:
            if all((rows := array[:, order].tolist()) == sorted(rows) for array in self.points):
                return order, cost
        return orders[0], cost + _REORDERING_COST

    def _add_programs(self, cost: float, rules: Sequence[Rule], box: dict[int, Rule], order: Sequence[int]) -> None:
        indices = {axis: Node(index) for axis, index in zip(order, INDICES, strict=False)}
        variables = {COORDINATES[axis].start: indices[axis] for axis in box}
        for axis, span in box.items():
            variables[COORDINATES[axis].end] = make_node("sub", make_node("sub", span.node, indices[axis]), 1)
        position = [write_sum({indices[axis]: int(self.signs[axis])}) if axis in order else ZERO for axis in range(3)]

        def write_loops(nodes: Sequence[Node]) -> Node:
            rule = simplify_expression(nodes[0], variables)
            program = join_steps([make_node("focus", *position), make_node("place", 0)])
            program = make_node("If", simplify_condition(rule), program) if len(box) == len(order) else program
            for axis in reversed(order):
                program = make_node("repeat", indices[axis], box[axis].node if axis in box else rule, program)
            return program

        is_confirmed = all(span.is_confirmed for span in box.values())
        rules = [rule._replace(is_confirmed=rule.is_confirmed and is_confirmed) for rule in rules]
        self.programs += combine_rules(cost, [rules], write_loops)
        self.max_cost = min(self.max_cost, cost + rules[0].cost + RIVAL_SLACK)
