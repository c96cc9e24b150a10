"""Finds the simplest formulas in a concept's sizes that give a number its value in each demonstration."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.construction.expressions import evaluate_expression, make_node
from scenelogic.construction.language import SIZES
from scenelogic.construction.library import Sizes
from scenelogic.construction.simplification import ONE
from scenelogic.language import Node

# The largest factor of a size, by the number of sizes.
_MAX_FACTOR = (0, 24, 12, 4)
_NONLINEAR_FACTORS = (1, -1, 2, -2, 3, -3, 4, -4)
NONLINEAR_COST = 3.5
_RIVAL_SLACK = 3.0


class Formula(NamedTuple):
    """A sum of `terms`, each with its factor, and its `values` in the demonstrations.

    It is `nonlinear` if a term halves a size or multiplies two, which three demonstrations can hardly confirm.
    """

    cost: float
    terms: dict[Node, int]
    values: tuple[int, ...]
    nonlinear: bool


type Fit = tuple[Formula, ...]
"""The simplest formula, and then its rivals. It is empty if there is none."""


class FormulaTable:
    """A table of every formula without its constant term, which is solved for."""

    def __init__(self, shown: Sequence[Sizes], allow_nonlinear: bool) -> None:
        self.arity = arity = len(shown[0])
        sizes = [Node(name) for name in SIZES[:arity]]
        nonlinear: list[tuple[Node, set[int]]] = []
        for axis, size in enumerate(sizes):
            dividends = size, make_node("add", size, 1), make_node("sub", size, 1)
            nonlinear += [(make_node("div", dividend, 2), {axis}) for dividend in dividends]
            nonlinear.append((make_node("mod", size, 2), {axis}))
        pairs = combinations_with_replacement(range(arity), 2)
        nonlinear += [(make_node("mul", sizes[a], sizes[b]), {a, b}) for a, b in pairs]
        self.terms = [*sizes, *(term for term, _ in nonlinear)]
        linear = np.array(list(product(range(-_MAX_FACTOR[arity], _MAX_FACTOR[arity] + 1), repeat=arity)), np.int64)
        plain = np.pad(linear, ((0, 0), (0, len(nonlinear))))
        tables = [plain]
        for column, (_, axes) in enumerate(nonlinear if allow_nonlinear else (), arity):
            # With a size both whole and halved, a formula could give any three values.
            scarce = [axis for axis in axes if len({row[axis] for row in shown}) < 4]
            rows = plain[(linear[:, scarce] == 0).all(axis=1) & (np.abs(linear) <= 4).all(axis=1)]
            tables += [rows + factor * (np.arange(len(self.terms)) == column) for factor in _NONLINEAR_FACTORS]
        self.factors = np.concatenate(tables)
        variables = [dict(zip(SIZES, row, strict=False)) for row in shown]
        features = [[evaluate_expression(term, values) for values in variables] for term in self.terms]
        self.values = self.factors @ np.array(features, dtype=np.int64).reshape(-1, len(shown))
        self.nonlinear = np.count_nonzero(self.factors[:, arity:], axis=1) > 0
        magnitudes = np.abs(self.factors)
        self.costs = (
            ((magnitudes > 0) + 0.4 * (magnitudes > 1) + 0.5 * np.log2(np.maximum(magnitudes, 1))).sum(axis=1)
            + 0.1 * (self.factors < 0).sum(axis=1)
            + NONLINEAR_COST * self.nonlinear
        )
        self.fit_values, self._index_rows = cache(self._fit_values), cache(self._group_rows)

    def _fit_values(self, values: tuple[int | None, ...], is_count: bool = False) -> Fit:
        """Fit `values`, in which None matches anything. A count is more likely a size than a constant."""
        known = {column: value for column, value in enumerate(values) if value is not None}
        column, value = next(iter(known.items()))
        rows = self._index_rows(tuple(known)).get(tuple(other - value for other in known.values()))
        if not rows:
            return ()
        constants = value - self.values[rows, column]
        costs: NDArray[np.float64] = self.costs[rows] + 0.4 * (constants != 0) + 0.5 * np.log2(1 + np.abs(constants))
        if is_count and self.arity:
            costs += ~self.factors[rows].any(axis=1)
        order = np.argsort(costs, kind="stable")[:6]
        near = (index for index in order if costs[index] <= costs[order[0]] + _RIVAL_SLACK)
        return tuple(self._make_formula(rows[index], int(constants[index]), float(costs[index])) for index in near)

    def _group_rows(self, columns: tuple[int, ...]) -> dict[tuple[int, ...], list[int]]:
        """Group the table's rows by the differences of their values in `columns` from that in the first."""
        rows: dict[tuple[int, ...], list[int]] = {}
        for row, differences in enumerate((self.values[:, columns] - self.values[:, columns[:1]]).tolist()):
            rows.setdefault(tuple(differences), []).append(row)
        return rows

    def _make_formula(self, row: int, constant: int, cost: float) -> Formula:
        terms = dict(zip([*self.terms, ONE], [*self.factors[row].tolist(), constant], strict=True))
        values = tuple((self.values[row] + constant).tolist())
        used = {term: factor for term, factor in terms.items() if factor}
        return Formula(cost, used, values, bool(self.nonlinear[row]))


@lru_cache(maxsize=8)
def get_formula_table(shown: tuple[Sizes, ...], allow_nonlinear: bool) -> FormulaTable:
    """Return a cached table, as most concepts of a file are demonstrated at the same sizes."""
    return FormulaTable(shown, allow_nonlinear)
