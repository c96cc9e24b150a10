"""Completes a rule that corrects one cell: its further effects, its most general conditions, and its sharing."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from scenelogic.prediction.rewriting.literals import OFFSETS
from scenelogic.prediction.rewriting.matching import get_condition_mask
from scenelogic.prediction.rewriting.residuals import BITS_PER_CORRECTION, ERROR_WEIGHT, Candidate, Residuals
from scenelogic.prediction.rewriting.rules import (
    OBJECT_PLANES,
    POSITION_PLANES,
    Condition,
    Effect,
    Feature,
    RewriteRule,
    get_value_mapping,
    list_variants,
)
from scenelogic.prediction.rewriting.symmetry import Sharing

_SHARINGS: tuple[Sharing, ...] = ("left-right", "top-bottom", "rotations", "mirrors", "all")


def complete_rule(residuals: Residuals, rule: RewriteRule, trusted: Collection[Sharing]) -> Candidate:
    """Return `rule` with its best sharing, all the effects that it predicts, and its most general conditions.

    A sharing in `trusted` needs no evidence from this rule's own matches.
    """
    best = residuals.evaluate_rule(_add_effects(residuals, rule))
    while True:
        # Ties keep the earlier option, which is the one that generalises further.
        improved = max(
            map(residuals.evaluate_rule, _generalize_rule(residuals, best.rule)), key=lambda c: c.score, default=best
        )
        if improved.score <= best.score:
            break
        best = improved
    unshared = residuals.evaluate_rule(replace(best.rule, sharing="none"))
    if any(feature.plane in POSITION_PLANES for feature in rule.features):
        return unshared
    options = {len(list_variants(unshared.rule, residuals.symmetries)): unshared}
    for sharing in _SHARINGS:
        shared = residuals.evaluate_rule(replace(best.rule, sharing=sharing))
        is_evident = shared.corrections >= 1.2 * unshared.corrections + 5 and shared.errors <= unshared.errors * 8
        size = len(list_variants(shared.rule, residuals.symmetries))
        if (is_evident or sharing in trusted) and (size not in options or shared.score > options[size].score):
            options[size] = shared._replace(is_evident=is_evident)
    # Among equals, a rare rule is shared as widely as the common rules were.
    return max(options.items(), key=lambda option: (option[1].score, option[0]))[1]


def _add_effects(residuals: Residuals, rule: RewriteRule) -> RewriteRule:
    transforms = residuals.symmetries.transforms[rule.sharing]
    matches = [residuals.planes.find_matches([c.apply_transform(t) for c in rule.conditions]) for t in transforms]
    is_correction = residuals.predicted.take(matches[0]) != residuals.target.take(matches[0])
    examples, effects = matches[0][is_correction][:50], list(rule.effects)
    for dy, dx in OFFSETS[1:]:
        cells = examples + dy * residuals.planes.width + dx
        values = residuals.target.take(cells)[residuals.target.take(cells) != residuals.predicted.take(cells)]
        if 2 * len(values) <= len(examples):
            continue
        sources: list[int | Feature] = [
            int(np.bincount(values).argmax()),
            Feature("beneath", dy, dx),
            Feature("objects"),
            Feature("carried"),
        ]
        scores = []
        for source in sources:
            effect = Effect(dy, dx, source)
            score = -residuals.costs.get_effect_bits(effect)
            for positions, transform in zip(matches, transforms, strict=True):
                targets, written = residuals.planes.compute_writes(
                    positions, effect.apply_transform(transform), rule.wraps
                )
                is_right = residuals.target.take(targets) == written
                corrections = np.count_nonzero(is_right & (residuals.predicted.take(targets) != written))
                # A separate rule can take an effect that has exceptions.
                score += (corrections - 10 * ERROR_WEIGHT * np.count_nonzero(~is_right)) * BITS_PER_CORRECTION
            scores.append(score)
        if max(scores) > 0:
            effects.append(Effect(dy, dx, sources[int(np.argmax(scores))]))
    return replace(rule, effects=tuple(effects))


def _generalize_rule(residuals: Residuals, rule: RewriteRule) -> Iterator[RewriteRule]:
    """Yield `rule` without each condition, and with each condition widened to the values that cause no errors."""
    transforms = residuals.symmetries.transforms[rule.sharing]
    for index, (feature, values, negated) in enumerate(rule.conditions):
        others = rule.conditions[:index] + rule.conditions[index + 1 :]
        if feature.plane == "next":
            earlier = Condition(feature._replace(plane="objects"), values, negated)
            yield replace(rule, conditions=(*others[:index], earlier, *others[index:]))
        if min(map(residuals.planes.get_frequency, others), default=1) > 0.3:
            continue
        matches = [residuals.planes.find_matches([c.apply_transform(t) for c in others]) for t in transforms]
        corrections, errors = np.zeros((2, 256), int)
        labelled = residuals.label_rows(matches, [rule.effects[0].apply_transform(t) for t in transforms])
        for variant, transform in enumerate(transforms):
            mapping = get_value_mapping(feature, transform) or range(256)
            for counts, rows in zip((corrections, errors), labelled, strict=True):
                seen = residuals.planes.read(
                    feature.apply_transform(transform), rows.positions[rows.variants == variant]
                )
                counts[: len(mapping)] += np.bincount(seen, minlength=256)[list(mapping)]
        is_excluded = ~get_condition_mask(values, negated)
        if ERROR_WEIGHT * errors[is_excluded].sum() <= corrections[is_excluded].sum():
            yield replace(rule, conditions=others)
        elif added := set(np.flatnonzero(is_excluded & (corrections > 0) & (errors == 0)).tolist()):
            widened = Condition(feature, values - added if negated else values | added, negated)
            if widened.values and feature.plane in (*OBJECT_PLANES, "action", "terrain"):
                yield replace(rule, conditions=(*others[:index], widened, *others[index:]))
