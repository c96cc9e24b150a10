"""The cells that a list of rules still predicts wrongly, and the score of a further rule on them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from scenelogic.prediction.rewriting.layers import Codes
from scenelogic.prediction.rewriting.literals import CostModel, Rows
from scenelogic.prediction.rewriting.matching import Indices, Planes
from scenelogic.prediction.rewriting.rules import Effect, Feature, RewriteRule, list_variants
from scenelogic.prediction.rewriting.symmetry import Symmetries

# Writing a wrong object costs as much as this many corrections save, so that exceptions are a last resort.
ERROR_WEIGHT = 3
BITS_PER_CORRECTION = 30.0

_EXCEPTION_BITS = 8.0


class Candidate(NamedTuple):
    """`is_evident` is set if the rule's own data supports its sharing."""

    score: float
    rule: RewriteRule
    corrections: int
    errors: int
    is_evident: bool = False


class Residuals:
    """`wrong` holds the positions in `planes` where `predicted` differs from `target`, the true objects."""

    def __init__(self, planes: Planes, after: Codes, symmetries: Symmetries, costs: CostModel) -> None:
        self.planes, self.symmetries, self.costs = planes, symmetries, costs
        self.target, self.predicted = planes.pad(after), planes.get_array(Feature("next"))
        self.apply_rules([])

    def apply_rules(self, rules: Sequence[RewriteRule]) -> int:
        """Predict with `rules` alone, and return the number of wrong cells."""
        self.planes.apply_rules(list_variants(rule, self.symmetries) for rule in rules)
        self.wrong = np.flatnonzero(self.predicted != self.target)
        return len(self.wrong)

    def add_rule(self, rule: RewriteRule) -> None:
        """Apply `rule` after those that made the present prediction."""
        self.planes.write_cells(*self.list_writes(rule))
        self.wrong = np.flatnonzero(self.predicted != self.target)

    def list_writes(self, rule: RewriteRule) -> tuple[Indices, Codes]:
        return self.planes.list_writes(list_variants(rule, self.symmetries))

    def label_rows(self, matches: Sequence[Indices], effects: Sequence[Effect]) -> tuple[Rows, Rows]:
        """Split the `matches` of each variant into corrections and errors of its effect at offset 0."""
        positives, negatives = [], []
        for positions, effect in zip(matches, effects, strict=True):
            source, targets = effect.source, self.target.take(positions)
            is_right = targets == (self.planes.read(source, positions) if isinstance(source, Feature) else source)
            positives.append(positions[is_right & (self.predicted.take(positions) != targets)])
            negatives.append(positions[~is_right])
        return Rows.from_variants(positives), Rows.from_variants(negatives)

    def evaluate_rule(self, rule: RewriteRule) -> Candidate:
        targets, values = self.list_writes(rule)
        is_right = self.target.take(targets) == values
        errors = len(values) - int(is_right.sum())
        corrections = len(np.unique(targets[is_right & (self.predicted.take(targets) != values)], sorted=False))
        score = float(compute_score(corrections, errors, self.costs.get_rule_bits(rule)))
        return Candidate(score, rule, corrections, errors)


def compute_score(corrections: Any, errors: Any, bits: Any) -> Any:
    """Return the net corrections per bit, the greedy criterion of weighted set cover. Errors need further rules."""
    return (corrections - ERROR_WEIGHT * errors) / (bits + _EXCEPTION_BITS * np.log2(1 + errors))
