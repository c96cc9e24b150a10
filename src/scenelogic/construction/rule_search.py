"""Finds the decision lists of least description length that give each row of a table its target.

A rule is a chain of conditions, each with a leaf for the rows that it takes, and a final leaf for the rest. A leaf is a
constant, a linear function of one term or, at the end, a cycle of constants. Sets of rows are bit masks, and costs are
in bits.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.construction.expressions import ColumnEvaluator, Integers, make_cycle, make_node
from scenelogic.construction.simplification import ONE, write_sum
from scenelogic.construction.terms import Term
from scenelogic.language import Node

# A rule that costs at most this much more than the best one is its rival.
RIVAL_SLACK = 2.6
_MAX_RULES = 6
_MAX_CANDIDATES = 120
_MAX_CONDITIONS = 4
_BEAM_WIDTH = 10
_BRANCH_COST = 1.0
_UNREPEATED_COST = 1.5
_MAX_PERIOD = 8
_MAX_LEAF_COST = 15.0
_MAX_CONDITION_TERM_COST = 7.6
_PERIOD_COSTS = {2: 1.0, 3: 2.0, 4: 2.8, 5: 3.4, 6: 4.0, 7: 4.6, 8: 5.0}
_WIDTH_COSTS = {1: 0.0, 2: 2.0, 3: 3.0}
_SLOPE_COSTS = {1: 0.0, -1: 1.0, 2: 1.5, -2: 2.5, 3: 3.0, -3: 4.0, 4: 3.5, -4: 4.5}


class Rule(NamedTuple):
    """A rule is unconfirmed if it has a cycle that no row repeats, or a leaf for only one row."""

    cost: float
    node: Node
    is_confirmed: bool = True


class _Test(NamedTuple):
    """The comparison of a term, modulo `period` unless that is 0, with `value`."""

    cost: float
    name: str
    period: int
    value: int


class _Condition(NamedTuple):
    cost: float
    term: Node
    test: _Test
    is_negated: bool

    def to_node(self) -> Node:
        _, name, period, value = self.test
        name = {"Eq": "Ne", "Le": "Gt"}[name] if self.is_negated else name
        return make_node(name, make_node("mod", self.term, period) if period else self.term, value)


@dataclass
class _Prefix:
    """The chains of conditions that leave the same `remaining` rows. Each of `links` is the last step of some."""

    cost: float
    remaining: int
    links: list[tuple[_Prefix, list[_Condition], int]] = field(default_factory=list)


def measure_number(value: int) -> float:
    return 0.5 + 1.4 * math.log2(1 + abs(value)) + 0.5 * (value < 0)


def measure_entropy(counts: Iterable[int]) -> float:
    """Return the bits that encode a sequence whose symbols have these `counts`."""
    counts = list(filter(None, counts))
    return sum(count * math.log2(sum(counts) / count) for count in counts)


def _list_tests() -> Iterator[_Test]:
    for value in range(-3, 8):
        yield _Test(2 * measure_number(value) - 0.5, "Eq", 0, value)
        # "At most -1" is "less than 0".
        yield _Test(2 * measure_number(value + (value < 0)) - 0.2, "Le", 0, value)
    for period, cost in _PERIOD_COSTS.items():
        for value in range(period - (period == 2)):
            yield _Test(cost + (0.5 if value == 0 else 1 if value == period - 1 else 2), "Eq", period, value)
        yield from (_Test(cost + 2 - (2 * end == period), "Le", period, end - 1) for end in range(2, period - 1))


_TESTS = tuple(_list_tests())


def _pack_rows(flags: NDArray[np.bool_]) -> list[int]:
    packed = np.packbits(flags, axis=1, bitorder="little")
    data, width = packed.tobytes(), packed.shape[1]
    return [int.from_bytes(data[start : start + width], "little") for start in range(0, len(data), width or 1)]


def _get_lowest_bit(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


class RuleSearch:
    """Searches one table. The first `known_count` rows of `columns` have targets; the others tell rivals apart."""

    def __init__(self, terms: Iterable[Term], columns: Mapping[str, Integers], known_count: int) -> None:
        self.evaluator, self.known_count = ColumnEvaluator(columns), known_count
        distinct: dict[bytes, Term] = {}
        for term in sorted(terms, key=lambda term: term.cost):
            if (values := self.evaluator.evaluate(term.node)).min() < values.max():
                distinct.setdefault(values.tobytes(), term)
        self.terms = list(distinct.values())
        self.values = self.evaluate_known([term.node for term in self.terms])

    def evaluate_known(self, nodes: Sequence[Node]) -> Integers:
        rows = [self.evaluator.evaluate(node)[: self.known_count] for node in nodes]
        return np.array(rows, np.int64).reshape(len(nodes), self.known_count)

    def classify(self, labels: Sequence[int], max_cost: float) -> list[Rule]:
        """Return the best rule for `labels`, which count from 0, and then its rivals. None may exceed `max_cost`."""
        target, label_count = np.array(labels, np.int64), max(labels) + 1
        cost = math.log2(max(label_count, 2)) / 2
        sums, flags = [{ONE: label} for label in range(label_count)], np.arange(label_count)[:, None] == target
        leaves = _Leaves([cost] * label_count, sums, flags)
        return _ListSearch(self, target, leaves, cost).run(max_cost, _MAX_CONDITIONS)

    def regress(
        self, values: Sequence[int], sizes: Sequence[str], max_cost: float, max_conditions: int = 2
    ) -> list[Rule]:
        """Return the best rule for `values`, and then its rivals. A leaf may add a multiple of one of `sizes`."""
        target = np.array(values, np.int64)
        return _ListSearch(self, target, self._fit_leaves(target, sizes), None).run(max_cost, max_conditions)

    @cached_property
    def conditions(self) -> list[tuple[float, int, list[_Condition]]]:
        """Each set of rows that a condition selects, with its least cost and its conditions, by ascending cost."""
        terms = [term for term in self.terms if term.cost <= _MAX_CONDITION_TERM_COST]
        values, everything = self.values[: len(terms)], (1 << self.known_count) - 1
        spans = np.ptp(values, axis=1).tolist()
        residues = {period: values % period for period in _PERIOD_COSTS} | {0: values}
        groups: dict[int, list[tuple[float, int, int]]] = {}
        for test_index, (cost, name, period, value) in enumerate(_TESTS):
            masks = _pack_rows(residues[period] == value if name == "Eq" else residues[period] <= value)
            for index, mask in enumerate(masks):
                if 0 < mask < everything and spans[index] + 1 >= period:
                    # A set and its complement share the key that lacks the first row.
                    key = mask ^ everything if mask & 1 else mask
                    total = terms[index].cost + cost + terms[index].cycle_cost * bool(period)
                    total += _UNREPEATED_COST * (spans[index] + 1 == period)
                    entry = total, index, 2 * test_index + (mask & 1)
                    groups.setdefault(key, []).append(entry)
        conditions = []
        for mask, group in groups.items():
            min_cost = min(group)[0]
            near = sorted(entry for entry in group if entry[0] <= min_cost + RIVAL_SLACK)
            for flipped, rows in enumerate((mask, mask ^ everything)):
                members = [_Condition(c, terms[t].node, _TESTS[code // 2], code % 2 != flipped) for c, t, code in near]
                conditions.append((min_cost, rows, members))
        # Of a test and its negation, the one that is not negated reads better.
        return sorted(conditions, key=lambda entry: (entry[0], entry[2][0].is_negated))

    @cached_property
    def cycles(self) -> tuple[list[tuple[float, Node, int, int]], Integers]:
        """The cost, term, run width and period of each cycle, by ascending cost, and its phase in each row."""
        spans = np.ptp(self.values, axis=1).tolist()
        entries = sorted(
            (term.cost + term.cycle_cost + width_cost + period_cost, index, width, period)
            for index, term in enumerate(self.terms)
            for width, width_cost in _WIDTH_COSTS.items()
            for period, period_cost in _PERIOD_COSTS.items()
            if spans[index] // width + 1 >= period and term.cost + width_cost <= _MAX_CONDITION_TERM_COST
        )
        indices, widths, periods = np.array([entry[1:] for entry in entries], np.int64).reshape(-1, 3).T
        phases = self.values[indices] // widths[:, None] % periods[:, None]
        return [(cost, self.terms[index].node, width, period) for cost, index, width, period in entries], phases

    def _fit_leaves(self, target: Integers, sizes: Sequence[str]) -> _Leaves:
        size_parts: list[tuple[float, dict[Node, int]]] = [(0.0, {})]
        size_parts += [(2 + _SLOPE_COSTS[slope], {Node(size): slope}) for size in sizes for slope in (1, -1, 2, -2)]
        term_parts: list[tuple[float, dict[Node, int]]] = [(0.0, {})]
        slopes = _SLOPE_COSTS.items()
        term_parts += [(term.cost + cost, {term.node: slope}) for term in self.terms for slope, cost in slopes]

        def evaluate_parts(parts: Sequence[tuple[float, dict[Node, int]]]) -> tuple[NDArray[np.float64], Integers]:
            nodes = [next(iter(part), ONE) for _, part in parts]
            slopes = np.array([sum(part.values()) for _, part in parts])
            return np.array([cost for cost, _ in parts]), self.evaluate_known(nodes) * slopes[:, None]

        (term_costs, term_values), (size_costs, size_values) = map(evaluate_parts, (term_parts, size_parts))
        # Two parts in one leaf fit by chance far more often than either does.
        costs = term_costs[:, None] + size_costs + 1.5 * np.outer(term_costs > 0, size_costs > 0)
        term_indices, size_indices = np.nonzero(costs < _MAX_LEAF_COST)
        costs, residuals = costs[term_indices, size_indices], target - term_values[term_indices]
        residuals -= size_values[size_indices]
        found = []
        for constant in sorted({*range(-4, 5), *target.tolist()}):
            flags = residuals == constant
            is_useful = (flags.sum(axis=1) >= min(3, len(target))) & (costs + measure_number(constant) < _MAX_LEAF_COST)
            is_useful[0] = flags[0].any()
            found += [(costs[row] + measure_number(constant), row, constant) for row in np.flatnonzero(is_useful)]
        found.sort()
        _, rows, constants = zip(*found, strict=True)
        sums = [
            _add_parts(term_parts[term_indices[row]][1], size_parts[size_indices[row]][1], constant)
            for _, row, constant in found
        ]
        return _Leaves([cost for cost, *_ in found], sums, residuals[list(rows)] == np.array(constants)[:, None])


def _add_parts(first: Mapping[Node, int], second: Mapping[Node, int], constant: int) -> dict[Node, int]:
    return {**first, **{term: first.get(term, 0) + slope for term, slope in second.items()}, ONE: constant}


class _Leaves:
    """Leaves by ascending cost. `flags` says in which rows each has the target's value."""

    def __init__(self, costs: Sequence[float], sums: Sequence[Mapping[Node, int]], flags: NDArray[np.bool_]) -> None:
        self.costs, self.sums = costs, sums
        self.rows_by_leaf, self.leaves_by_row = _pack_rows(flags), _pack_rows(flags.T)

    def find_leaf(self, rows: int, start: int = 0) -> int:
        """Return the first leaf from `start` on that fits all of `rows`, or -1."""
        candidates = self.leaves_by_row[rows.bit_length() - 1] >> start << start
        while candidates:
            leaf = (candidates & -candidates).bit_length() - 1
            if not (missed := rows & ~self.rows_by_leaf[leaf]):
                return leaf
            candidates &= self.leaves_by_row[_get_lowest_bit(missed)]
        return -1

    def list_rules(self, rows: int, max_cost: float) -> Iterator[Rule]:
        leaf = -1
        while (leaf := self.find_leaf(rows, leaf + 1)) >= 0 and self.costs[leaf] <= max_cost:
            yield Rule(self.costs[leaf], write_sum(self.sums[leaf]))


class _ListSearch:
    """A beam search over chains of conditions. `label_cost` is the cost of a label, or None for numbers."""

    def __init__(self, table: RuleSearch, target: Integers, leaves: _Leaves, label_cost: float | None) -> None:
        self.table, self.leaves, self.label_cost = table, leaves, label_cost
        self.symbols, self.codes = np.unique(target, return_inverse=True)
        self.symbol_rows = _pack_rows(self.symbols[:, None] == target)
        self.max_cost = math.inf
        self.endings: list[tuple[_Prefix, Rule]] = []

    def run(self, max_cost: float, max_conditions: int) -> list[Rule]:
        self.max_cost = max_cost + RIVAL_SLACK
        beam = [_Prefix(0.0, (1 << len(self.codes)) - 1)]
        self._add_endings(beam[0], self.leaves.list_rules(beam[0].remaining, self.max_cost))
        for depth in range(max_conditions + 1 if len(self.symbols) > 1 and max_conditions else 0):
            for prefix in beam:
                self._add_endings(prefix, self._fit_cycles(prefix))
            beam = self._extend_prefixes(beam) if depth < max_conditions else []
        self.endings.sort(key=lambda ending: ending[0].cost + ending[1].cost)
        chains = (rule for prefix, ending in self.endings for rule in self._prepend_chains(prefix, ending))
        rules: dict[bytes, Rule] = {}
        for rule in sorted(islice(chains, _MAX_CANDIDATES), key=lambda rule: rule.cost):
            rules.setdefault(self.table.evaluator.evaluate(rule.node).tobytes(), rule)
        found = list(rules.values())[:_MAX_RULES]
        return found if found and found[0].cost <= max_cost else []

    def _add_endings(self, prefix: _Prefix, endings: Iterable[Rule]) -> None:
        for ending in endings:
            if (cost := prefix.cost + ending.cost) <= self.max_cost:
                is_confirmed = ending.is_confirmed and prefix.remaining.bit_count() > 1
                self.endings.append((prefix, ending._replace(is_confirmed=is_confirmed)))
                self.max_cost = min(self.max_cost, cost + RIVAL_SLACK)

    def _extend_prefixes(self, beam: Sequence[_Prefix]) -> list[_Prefix]:
        find_leaf, costs = self.leaves.find_leaf, self.leaves.costs
        extended: dict[int, _Prefix] = {}
        for prefix in beam:
            remaining, base_cost = prefix.remaining, prefix.cost + _BRANCH_COST
            if base_cost + 2 * costs[0] + 1 > self.max_cost:
                continue
            for condition_cost, selected, conditions in self.table.conditions:
                if base_cost + condition_cost + 2 * costs[0] > self.max_cost:
                    break
                if not (taken := selected & remaining) or taken == remaining or (leaf := find_leaf(taken)) < 0:
                    continue
                cost, rest = base_cost + condition_cost + costs[leaf], remaining ^ taken
                if (child := extended.get(rest)) is None:
                    child = extended[rest] = _Prefix(cost, rest)
                elif cost > child.cost + RIVAL_SLACK:
                    continue
                child.cost = min(child.cost, cost)
                child.links.append((prefix, conditions, taken))
                if (last := find_leaf(rest)) >= 0:
                    self.max_cost = min(self.max_cost, cost + costs[last] + RIVAL_SLACK)
        children = [child for child in extended.values() if child.cost + costs[0] <= self.max_cost]
        for child in children:
            self._add_endings(child, self.leaves.list_rules(child.remaining, self.max_cost - child.cost))
        unfinished = [child for child in children if find_leaf(child.remaining) < 0 or self.label_cost is None]
        # A condition that leaves a cycle behind reduces no entropy, so the cheapest prefixes are kept too.
        by_cost = sorted(unfinished, key=lambda child: child.cost)[: _BEAM_WIDTH * 2]
        by_total = sorted(unfinished, key=self._estimate_total)[:_BEAM_WIDTH]
        return list({id(child): child for child in (*by_total, *by_cost)}.values())

    def _estimate_total(self, prefix: _Prefix) -> float:
        return prefix.cost + measure_entropy((rows & prefix.remaining).bit_count() for rows in self.symbol_rows)

    def _fit_cycles(self, prefix: _Prefix) -> Iterator[Rule]:
        """Yield the cycles that fit the remaining rows of `prefix`, and whose every phase occurs there."""
        entries, phases = self.table.cycles
        count = sum(1 for entry in entries if prefix.cost + entry[0] + 1 <= self.max_cost)
        rows = [row for row in range(len(self.codes)) if prefix.remaining >> row & 1]
        codes, phases = self.codes[rows], phases[:count, rows]
        if not count or codes.min() == codes.max():
            return
        tables, cycle_indices = np.full((count, _MAX_PERIOD), -1), np.arange(count)[:, None]
        tables[cycle_indices, phases] = codes
        for index in np.flatnonzero((tables[cycle_indices, phases] == codes).all(axis=1)):
            cost, term, width, period = entries[index]
            if tables[index, :period].min() < 0:
                continue
            values = self.symbols[tables[index, :period]].tolist()
            is_confirmed = len(set((self.table.evaluator.evaluate(term)[rows] // width).tolist())) > period
            if self.label_cost is None:
                cost += 1 + sum(map(measure_number, values))
            else:
                cost += period * self.label_cost * (0.6 if len(set(values)) == period else 1.6)
            node = make_cycle(make_node("div", term, width) if width > 1 else term, values)
            yield Rule(cost + _UNREPEATED_COST * (not is_confirmed), node, is_confirmed)

    def _prepend_chains(self, prefix: _Prefix, rest: Rule) -> Iterator[Rule]:
        """Yield the rules within the cost limit that start with a chain of `prefix` and continue with `rest`."""
        if not prefix.links and rest.cost <= self.max_cost:
            yield rest
        for parent, conditions, taken in prefix.links:
            for condition in conditions:
                cost = rest.cost + condition.cost + _BRANCH_COST
                for leaf in self.leaves.list_rules(taken, self.max_cost - parent.cost - cost):
                    node = make_node("Select", condition.to_node(), leaf.node, rest.node)
                    yield from self._prepend_chains(
                        parent, Rule(cost + leaf.cost, node, rest.is_confirmed and taken.bit_count() > 1)
                    )
