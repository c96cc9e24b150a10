"""Learns a list of rewrite rules, each of which corrects cells that the earlier ones predict wrongly.

`condition_search` finds conditions for one wrong cell, and `completion` makes a rule of them. It is kept if the bits
that it saves exceed its own.
"""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from scenelogic.prediction.rewriting.completion import complete_rule
from scenelogic.prediction.rewriting.condition_search import ConditionSearch
from scenelogic.prediction.rewriting.layers import EMPTY, Codes
from scenelogic.prediction.rewriting.literals import OFFSETS, CostModel
from scenelogic.prediction.rewriting.matching import Planes
from scenelogic.prediction.rewriting.residuals import BITS_PER_CORRECTION, Candidate, Residuals
from scenelogic.prediction.rewriting.rules import Effect, Feature, RewriteRule
from scenelogic.prediction.rewriting.symmetry import Sharing, Symmetries

_MAX_RESTARTS, _RESTART_CELLS = 10, 450_000
_MIN_RESTART_RULES, _MAX_RESTART_RULES = 7, 16
_SEED_COUNT, _POOL_SIZE, _MAX_FAILED_SEEDS, _MAX_STALE_ROUNDS = 3, 4, 3, 3
# Time and position correlate with much by accident, so a rule that uses them must be this much better.
_EXTENDED_HANDICAP = 1.5
_COPY_SOURCES = [Feature("carried"), Feature("beneath"), *(Feature("objects", *offset) for offset in OFFSETS[1:13])]


class Budget(NamedTuple):
    """The limit on rules, and whether they may use the extended features of `list_features`."""

    max_rules: int
    extended: bool


FULL_BUDGET, SMALL_BUDGET = Budget(40, True), Budget(8, False)


def induce_rules(
    planes: Planes, after: Codes, symmetries: Symmetries, classes: Sequence[frozenset[int]], budget: Budget, seed: int
) -> list[RewriteRule]:
    """Return rules that predict the objects `after` each step of `planes`. `classes` are sets of like objects.

    Few steps fit many long lists, and the shortest generalises best, so a random half of such a list is learned again
    several times.
    """
    costs, rng = CostModel(classes), np.random.default_rng(seed)

    def extend_rules(kept: list[RewriteRule]) -> tuple[float, int, list[RewriteRule]]:
        residuals = Residuals(planes, after, symmetries, costs)
        rules = _Learner(residuals, budget, rng).learn_rules(kept)
        error_count = residuals.apply_rules(rules)
        return sum(map(costs.get_rule_bits, rules)) + BITS_PER_CORRECTION * error_count, error_count, rules

    best = extend_rules([])
    for _ in range(min(_RESTART_CELLS // after.size, _MAX_RESTARTS)):
        _, error_count, rules = best
        if not _MIN_RESTART_RULES <= len(rules) <= _MAX_RESTART_RULES or error_count > 0.01 * len(after):
            break
        best = min(best, extend_rules([rule for rule in rules if rng.random() < 0.5]), key=itemgetter(0))
    return best[2]


class _Learner:
    def __init__(self, residuals: Residuals, budget: Budget, rng: np.random.Generator) -> None:
        self._residuals, self._budget, self._rng = residuals, budget, rng
        self._search = ConditionSearch(residuals, rng)
        self._trusted: set[Sharing] = set()

    def learn_rules(self, initial_rules: list[RewriteRule]) -> list[RewriteRule]:
        residuals = self._residuals
        residuals.apply_rules(initial_rules)
        max_rules = self._budget.max_rules
        rules = list(initial_rules)
        self._trusted = {rule.sharing for rule in rules} - {"none"}
        failures: Counter[int] = Counter()
        corrections: list[int] = []
        pool: list[Candidate] = []
        stale_rounds = search_count = 0
        while (
            len(residuals.wrong)
            and len(rules) < max_rules
            and search_count < 2 * max_rules
            and stale_rounds < _MAX_STALE_ROUNDS
        ):
            # Stop where the remaining rules could not finish at the recent rate: the world is not of this kind.
            if len(corrections) >= 3 and max(corrections[-3:]) * (max_rules - len(rules)) / 2 < len(residuals.wrong):
                break
            changes = residuals.predicted[residuals.wrong].astype(int) * 256 + residuals.target[residuals.wrong]
            is_open = ~np.isin(changes, [key for key, count in failures.items() if count >= _MAX_FAILED_SEEDS])
            # Earlier candidates stay valid unless the last rule took some of their cells.
            pool = [c for c in pool if residuals.evaluate_rule(c.rule).corrections == c.corrections]
            for attempt in range(_SEED_COUNT):
                for candidate in pool[-1 if attempt else 0 :]:
                    is_open &= ~np.isin(residuals.wrong, residuals.list_writes(candidate.rule)[0])
                if not is_open.any() or len(pool) >= _POOL_SIZE:
                    break
                index = self._rng.choice(np.flatnonzero(is_open))
                search_count += 1
                if found := self._find_rule(int(residuals.wrong[index])):
                    pool.append(found)
                else:
                    failures[int(changes[index])] += 1
                    is_open[index] = False
            stale_rounds = 0 if pool else stale_rounds + 1
            if pool:
                best = pool.pop(int(np.argmax([candidate.score for candidate in pool])))
                rules.append(best.rule)
                if best.is_evident:
                    matrices = {
                        name: {t.matrix for t in group} for name, group in residuals.symmetries.transforms.items()
                    }
                    self._trusted |= {name for name in matrices if matrices[name] <= matrices[best.rule.sharing]}
                corrections.append(best.corrections)
                residuals.add_rule(best.rule)
                self._search.update_outputs()
        return _remove_redundant_rules(residuals, rules)

    def _find_rule(self, seed: int) -> Candidate | None:
        """Return the best rule that corrects the cell at position `seed`, if any is worth its bits."""
        residuals = self._residuals
        effects = _list_effects(residuals, seed)
        alike = int(np.count_nonzero(residuals.target[residuals.wrong] == residuals.target[seed]))
        best = None
        for extended in (False, True)[: 1 + self._budget.extended]:
            for sharing in ("rotations", "none"):
                for effect in effects:
                    for conditions in self._search.search_conditions(seed, effect, extended, sharing):
                        candidate = complete_rule(residuals, RewriteRule(conditions, (effect,), sharing), self._trusted)
                        handicap = _EXTENDED_HANDICAP if extended else 1
                        if candidate.score > 1 / BITS_PER_CORRECTION and candidate.score / handicap > (
                            best.score if best else 0
                        ):
                            best = candidate._replace(score=candidate.score / handicap)
            if best and not best.errors and best.corrections >= 0.5 * alike:
                break
        return best


def _list_effects(residuals: Residuals, seed: int) -> list[Effect]:
    """Return the effect that writes the true object at `seed`, and a copy that does so for more wrong cells."""
    value = int(residuals.target[seed])
    sources = [source for source in _COPY_SOURCES if residuals.planes.read(source, np.array([seed]))[0] == value]
    if value == EMPTY:
        sources = [source for source in sources if source.plane == "beneath"]
    targets = residuals.target[residuals.wrong]
    others = {transform.objects[value] for transform in residuals.symmetries.transforms["all"]}
    is_other = ~np.isin(targets, [EMPTY, *others]) if value != EMPTY else targets != EMPTY
    counts = [
        np.count_nonzero((residuals.planes.read(source, residuals.wrong) == targets) & is_other) for source in sources
    ]
    return [Effect(0, 0, value), *([Effect(0, 0, sources[int(np.argmax(counts))])] if any(counts) else [])]


def _remove_redundant_rules(residuals: Residuals, rules: list[RewriteRule]) -> list[RewriteRule]:
    error_count = residuals.apply_rules(rules)
    for index in reversed(range(len(rules))):
        if (count := residuals.apply_rules(others := rules[:index] + rules[index + 1 :])) <= error_count:
            rules, error_count = others, count
    return rules
