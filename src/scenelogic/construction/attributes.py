"""Colours and shapes that vary within a structure, as rules over each block's position, loop indices and sizes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scenelogic.construction import expressions, hypotheses
from scenelogic.construction.expressions import INT, ColumnEvaluator, Integers, list_items
from scenelogic.construction.hypotheses import Sizes
from scenelogic.construction.interpreter import Cell, CellContext
from scenelogic.construction.language import SIZES, collect_names
from scenelogic.construction.printing import format_selection
from scenelogic.construction.rule_search import Rule, RuleSearch, measure_entropy
from scenelogic.construction.terms import COORDINATES, Axis, Term, list_position_terms
from scenelogic.errors import ProgramError
from scenelogic.language import Language, Node

_LOOPS = tuple(Axis(index, f"{index}_remaining") for index in "ijk")
_SEQUENCE, _ROW, _PILE = Axis("index", "from_last"), Axis("in_row", "row_remaining"), Axis("below", "above")
# The cost of each group of axes, relative to the coordinates.
_AXIS_GROUPS = ((0.0, COORDINATES), (0.3, _LOOPS), (0.4, (_SEQUENCE,)), (1.5, (_ROW,)), (0.7, (_PILE,)))
_SINGLE_COSTS = {"kind": 1.0, "part": 2.0, "x_offset": 3.0, "y_offset": 3.0}
_VARIABLES = (*(name for _, axes in _AXIS_GROUPS for axis in axes for name in axis), *_SINGLE_COSTS)
_MAX_FITTED_BLOCKS = 1500
_MAX_PROBED_BLOCKS = 500
# The bits by which a rule may exceed the entropy of its blocks' values, and still count as confirmed.
_CONFIRMATION_SLACK = 1.0


class CellTable:
    """The distinct cells of one structure at `sizes`, in the program's order."""

    def __init__(self, sizes: Sizes, contexts: Mapping[Cell, CellContext]) -> None:
        self.sizes, self.cells, self._contexts = sizes, list(contexts), list(contexts.values())

    @cached_property
    def columns(self) -> dict[str, Integers]:
        """Each variable's value in each cell. A loop's index is -1 outside that loop."""
        points, count = np.array(self.cells, np.int64).reshape(-1, 4), len(self.cells)
        columns = {"kind": points[:, 3], "part": np.array([context.part for context in self._contexts], np.int64)}
        columns |= {"x_offset": points[:, 0] - points[:1, 0], "y_offset": points[:, 1] - points[:1, 1]}
        columns |= {_SEQUENCE.start: np.arange(count), _SEQUENCE.end: np.arange(count)[::-1]}
        for axis, values in zip(COORDINATES, points.T, strict=False):
            columns |= {axis.start: values - min(values, default=0), axis.end: max(values, default=0) - values}
        for depth, axis in enumerate(_LOOPS):
            loops = [context.loops[depth] if depth < len(context.loops) else (-1, -1) for context in self._contexts]
            indices, counts = np.array(loops, np.int64).reshape(-1, 2).T
            columns |= {axis.start: indices, axis.end: counts - 1 - indices}
        for axis, along, across in ((_ROW, 0, (1, 2)), (_PILE, 2, (0, 1))):
            lines = defaultdict(list)
            for index in np.argsort(points[:, along], kind="stable").tolist():
                lines[self.cells[index][across[0]], self.cells[index][across[1]]].append(index)
            columns |= {name: np.zeros(count, np.int64) for name in axis}
            for line in lines.values():
                columns[axis.start][line], columns[axis.end][line[::-1]] = (range(len(line)),) * 2
        return columns | hypotheses.make_size_columns(self.sizes, count)


@dataclass(frozen=True)
class AttributePattern:
    """How one attribute varies. `values` has the default for each role; role 0 is the structure's main material.

    All `rules` fit the demonstrations, and the first is used. With none, the variation could not be explained, and
    `listings` has the roles at each demonstrated size. A pattern `is_tentative` if too few blocks confirm its rule.
    It `has_accents` if every demonstration had values beyond those that its instruction named.
    """

    values: tuple[str, ...]
    rules: tuple[Node, ...] = ()
    is_tentative: bool = False
    listings: tuple[tuple[Sizes, tuple[int, ...]], ...] = ()
    has_accents: bool = False

    def assign_roles(self, table: CellTable) -> list[int]:
        """Return each cell's role, which is 0 if nothing determines it."""
        if self.rules:
            return list(map(int, ColumnEvaluator(table.columns).evaluate(self.rules[0])))
        roles = dict(self.listings).get(table.sizes, ())
        return list(roles) if len(roles) == len(table.cells) else [0] * len(table.cells)

    def is_determined(self, table: CellTable, shown: Sequence[Sizes]) -> bool:
        """Return whether the demonstrations, whose sizes were `shown`, determine each role in `table`."""
        if not self.rules:
            return table.sizes in dict(self.listings)
        evaluator = ColumnEvaluator(table.columns)
        is_unanimous = len({evaluator.evaluate(rule).tobytes() for rule in self.rules}) == 1
        return is_unanimous and (not self.is_tentative or table.sizes in shown)

    @property
    def uses_program(self) -> bool:
        """Whether a program that builds the same cells in other loops could change the roles."""
        return not collect_names(*self.rules).isdisjoint({"part", *(name for axis in _LOOPS for name in axis)})

    def format_rule(self) -> str:
        """Return the first rule as Python, such as `'yellow' if from_top == 0 else 'blue'`."""
        return format_selection(self.rules[0], self.values) if self.rules else "as demonstrated, by no known rule"


def read_rule(text: str, arity: int, role_count: int) -> Node:
    """Parse and check a stored rule of a concept with `arity` sizes."""
    literals = {INT: (*_VARIABLES, *SIZES[:arity])}
    rule = Language(expressions.OPERATORS, literals, (INT,), {INT: expressions.NUMBER_PATTERN}).read(text)
    results = [rule]
    for node in results:
        if node.name in ("Select", "Cycle"):
            results += node.args[1:] if node.name == "Select" else list_items(node.args[1])
        elif node.name not in map(str, range(role_count)):
            raise ProgramError(f"each result of a rule must be an index into its {role_count} `values`")
    return rule


class AttributeSample(NamedTuple):
    """One demonstration: its `table`, the `values` of its cells, and those `named` by its instruction."""

    table: CellTable
    values: Sequence[str]
    named: Sequence[str] = ()


def learn_pattern(samples: Sequence[AttributeSample], probes: Sequence[CellTable]) -> AttributePattern | None:
    """Return the pattern of `samples`, or None if each is uniform, or their values vary with no sign of a design.

    `probes` are tables at larger sizes, on which rules that fit equally well may differ.
    """
    if all(len(set(sample.values)) == 1 for sample in samples):
        return None
    samples = sorted(samples, key=lambda sample: len(sample.values))
    search = _make_search(samples, probes) if probes else None
    numberings: dict[tuple[int, ...], tuple[str, ...]] = {}
    for orders in _list_role_orders(samples):
        pairs = zip(samples, orders, strict=True)
        roles = tuple(order.index(value) for sample, order in pairs for value in sample.values)
        numberings.setdefault(roles, tuple(sorted(orders, key=len)[-1]))
    best, max_cost = None, math.inf
    for roles, values in numberings.items():
        if search and (rules := _fit_rules(search, roles, max_cost)):
            is_confirmed = rules[0].cost <= measure_entropy(Counter(roles).values()) + _CONFIRMATION_SLACK
            is_tentative = not (is_confirmed and rules[0].is_confirmed)
            best = AttributePattern(values, tuple(rule.node for rule in rules), is_tentative)
            # An earlier numbering follows the instruction or the values' names, so a later one must be much shorter.
            max_cost = rules[0].cost - 4
    return best or _list_unexplained(samples, numberings)


def _make_search(samples: Sequence[AttributeSample], probes: Sequence[CellTable]) -> RuleSearch:
    tables = [sample.table.columns for sample in samples]
    known_count = min(sum(len(sample.values) for sample in samples), _MAX_FITTED_BLOCKS)
    for table in probes:
        rows = np.random.default_rng(0).permutation(len(table.cells))[:_MAX_PROBED_BLOCKS]
        tables.append({name: column[rows] for name, column in table.columns.items()})
    columns = hypotheses.join_columns(tables)
    terms = [Term(cost, Node(name)) for name, cost in _SINGLE_COSTS.items()]
    for extra, axes in _AXIS_GROUPS:
        varying = [axis for axis in axes if np.ptp(columns[axis.start])]
        sizes = SIZES[: len(samples[0].table.sizes)]
        terms += [term._replace(cost=term.cost + extra) for term in list_position_terms(varying, sizes)]
    return RuleSearch(terms, columns, known_count)


def _fit_rules(search: RuleSearch, roles: Sequence[int], max_cost: float) -> list[Rule]:
    """Return the rules that are shorter than a list of `roles`."""
    fitted = roles[: search.known_count]
    rules = search.classify(fitted, min(max_cost, len(fitted) * math.log2(max(roles) + 1) + _CONFIRMATION_SLACK))
    return [rule for rule in rules if search.evaluator.evaluate(rule.node)[: len(roles)].tolist() == list(roles)]


def _list_role_orders(samples: Sequence[AttributeSample]) -> Iterator[list[list[str]]]:
    """Yield ways to number each sample's values: as named, alike in all samples, and each by its own frequencies."""
    overall = _sort_by_frequency([value for sample in samples for value in sample.values])
    named_counts = {len(sample.named) for sample in samples}
    if len(named_counts) == 1 and named_counts != {0}:
        unnamed = [value for value in overall if any(value in set(s.values) - set(s.named) for s in samples)]
        yield [[*sample.named, *unnamed] for sample in samples]
    yield [overall] * len(samples)
    yield [_sort_by_frequency(sample.values) for sample in samples]
    yield [list(dict.fromkeys(sample.values)) for sample in samples]


def _sort_by_frequency(values: Sequence[str]) -> list[str]:
    return [value for value, _ in Counter(values).most_common()]


def _list_unexplained(
    samples: Sequence[AttributeSample], numberings: Mapping[tuple[int, ...], tuple[str, ...]]
) -> AttributePattern | None:
    """Values that differ between demonstrations are arbitrary. Those that recur in each larger one suggest a design."""
    accents = set.intersection(*(set(sample.values) - set(sample.named or sample.values) for sample in samples))
    palettes = [set(sample.values) for sample in samples]
    if not accents and not all(palette <= palettes[-1] for palette in palettes):
        return None
    roles, values = next(iter(numberings.items()))
    listings, start = defaultdict(set), 0
    for sample in samples:
        listings[sample.table.sizes].add(roles[start : (start := start + len(sample.values))])
    consistent = tuple((sizes, min(found)) for sizes, found in sorted(listings.items()) if len(found) == 1)
    return AttributePattern(values, listings=consistent, has_accents=bool(accents)) if consistent or accents else None
