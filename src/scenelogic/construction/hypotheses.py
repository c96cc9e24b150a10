"""What the learners of rule-based programs share: examples, formulas in the sizes, and ranked programs."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from scenelogic.construction.expressions import Integers, evaluate_expression
from scenelogic.construction.interpreter import Cell
from scenelogic.construction.language import SIZES, collect_names
from scenelogic.construction.rule_search import RIVAL_SLACK, Rule, RuleSearch, measure_number
from scenelogic.construction.simplification import ONE, write_sum
from scenelogic.construction.terms import list_size_terms
from scenelogic.language import Node

type Sizes = tuple[int, ...]

_MAX_FACTOR = 4
_MAX_EXPONENT = 12
# The bits by which a rule may exceed the distinct values that it explains, and still count as confirmed.
_CONFIRMATION_SLACK = 7.0
_MAX_COST_SHARE = 0.75


class CellExample(NamedTuple):
    sizes: Sizes
    cells: tuple[Cell, ...]


def list_probe_sizes(shown: Sequence[Sizes]) -> Iterator[Sizes]:
    """Yield the sizes near `shown` at which programs are compared, smallest first."""
    axes = []
    for values in zip(*shown, strict=True):
        low, high = min(values), max(values)
        nearby = {low, low + 1, high + 1, high + 2, *([high + 3, high + 6] if len(shown[0]) == 1 else [high + 4])}
        axes.append(sorted(nearby))
    return (sizes for sizes in sorted(product(*axes), key=sum) if sizes not in shown)


def list_larger_sizes(shown: Sequence[Sizes]) -> list[Sizes]:
    """Return three sizes beyond `shown` that differ in parity and in ratio, which is enough to tell rules apart."""
    highest = [max(values) for values in zip(*shown, strict=True)]
    return [tuple(map(sum, zip(highest, more, strict=False))) for more in ((1, 2, 3), (2, 5, 1), (5, 1, 2))]


def evaluate_at(formula: Node, sizes: Sizes) -> int:
    return evaluate_expression(formula, dict(zip(SIZES, sizes, strict=False)))


def fit_size_formulas(shown: Sequence[Sizes], values: Sequence[int]) -> list[Rule]:
    """Return the best formula in the sizes that has `values` at `shown`, and then its rivals."""
    names, target = SIZES[: len(shown[0])], np.array(values)
    sums: list[tuple[float, dict[Node, int]]] = [(1.0, {})]
    for factors in product(range(-_MAX_FACTOR, _MAX_FACTOR + 1), repeat=len(names)) if len(names) > 1 else ():
        if sum(map(bool, factors)) > 1 and np.ptp(target - np.array(shown) @ factors) == 0:
            cost = sum(measure_number(factor) for factor in factors if factor)
            sums.append((cost, dict(zip(map(Node, names), factors, strict=True))))
    for cost, term, _ in list_size_terms(names, has_powers=max(map(max, shown)) <= _MAX_EXPONENT):
        spread = np.ptp([evaluate_at(term, sizes) for sizes in shown])
        if spread and np.ptp(target) and np.ptp(target) % spread == 0:
            factors = (factor := int(np.ptp(target) // spread), -factor)
            sums += [(cost + measure_number(factor) - measure_number(1), {term: factor}) for factor in factors]
    rules = []
    for cost, terms in sums:
        residuals = {value - evaluate_at(write_sum(terms), sizes) for sizes, value in zip(shown, values, strict=True)}
        if len(residuals) == 1:
            node = write_sum({**terms, ONE: (constant := residuals.pop())})
            # Each curved term needs one more demonstration than a line does, and a rounded one needs two.
            used = collect_names(node)
            needed = 4 if "div" in used else 3 if any(term.args for term in terms) else 0
            rules.append(Rule(cost + measure_number(constant), node, len(set(shown)) >= needed))
    rules.sort(key=lambda rule: rule.cost)
    return [rule for rule in rules if rule.cost <= rules[0].cost + RIVAL_SLACK]


def fit_column(search: Callable[[], RuleSearch], values: Sequence[int], arity: int, max_cost: float) -> list[Rule]:
    """Return the rules for `values` that are shorter than a list of them. `search` is called unless they are equal."""
    if len(set(values)) <= 1:
        return [Rule(measure_number(constant := max(values, default=0)), Node(str(constant)))]
    table, bits = search(), 1 + math.log2(1 + max(values) - min(values))
    rules = table.regress(values, SIZES[:arity], min(max_cost, bits * len(values)))
    # A smaller demonstration that only repeats the start of a larger one is no further evidence.
    observations = set(zip(*table.values[:1].tolist(), values, strict=True))
    max_confirmed = min(bits * len(observations) + _CONFIRMATION_SLACK, _MAX_COST_SHARE * bits * len(values))
    return [rule._replace(is_confirmed=rule.is_confirmed and rule.cost <= max_confirmed) for rule in rules]


def join_columns(tables: Sequence[dict[str, Integers]]) -> dict[str, Integers]:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def make_size_columns(sizes: Sizes, row_count: int) -> dict[str, Integers]:
    return {name: np.full(row_count, size) for name, size in zip(SIZES, sizes, strict=False)}


def combine_rules(cost: float, slots: Sequence[Sequence[Rule]], write: Callable[[list[Node]], Node]) -> Iterator[Rule]:
    """Yield the program that `write` makes of each slot's best rule, and those in which one is a rival instead."""
    best = [rules[0] for rules in slots]
    variants = ([*best[:index], rule, *best[index + 1 :]] for index, rules in enumerate(slots) for rule in rules[1:])
    for chosen in (best, *variants):
        total, is_confirmed = cost + sum(rule.cost for rule in chosen), all(rule.is_confirmed for rule in chosen)
        yield Rule(total, write([rule.node for rule in chosen]), is_confirmed)
