"""The compiled likelihood of one predicate's labels under a choice of effects, and a local search pass over it."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from scenelogic.planning.search.bitsets import Integers

type Floats = NDArray[np.float64]

# In rising order of precedence, for an action with a repeated argument that both deletes and adds an atom.
KEEP, DELETE, ADD = range(3)
_EFFECT_COST, _FIRST_EFFECT_COST = 1.5, 2.5
"""Many predicates never change, so the first effect on one costs more."""
_NEGLIGIBLE = -30.0


class Likelihoods(NamedTuple):
    """The spans of `timelines`, with the log likelihoods of their labels.

    `slots[touches[s] : touches[s + 1]]` begin span s. The spans of one atom in one trace lie from `chains[c]` up to
    `chains[c + 1]`, and the chains from `groups[g]` up to `groups[g + 1]` share a probability of being initially true.
    `prior` weighs the values of that probability.
    """

    slots: Integers
    touches: Integers
    chains: Integers
    groups: Integers
    prior: Floats
    after_effect: Floats
    """For each span, by the last effect on its atom."""
    before_effect: Floats
    """For each span and all before it in its chain, if no effect precedes it, by the initial probability."""
    add_costs: Floats
    """For each slot, the extra cost of an add effect."""


@njit(cache=True)
def score_effects(labels: Likelihoods, effects: Integers) -> float:
    slots, touches, chains, groups, prior, after_effect, before_effect, add_costs = labels
    count, total, by_share = 0, 0.0, np.empty(len(prior))
    for slot in range(len(effects)):
        count += effects[slot] != KEEP
        total -= add_costs[slot] * (effects[slot] == ADD)
    total -= _EFFECT_COST * count + _FIRST_EFFECT_COST * (count > 0)
    for group in range(len(groups) - 1):
        for share in range(len(prior)):
            by_share[share] = prior[share]
        for chain in range(groups[group], groups[group + 1]):
            latest, last_untouched = KEEP, chains[chain]
            for span in range(chains[chain] + 1, chains[chain + 1]):
                effect = KEEP
                for touch in range(touches[span], touches[span + 1]):
                    effect = max(effect, effects[slots[touch]])
                latest = effect or latest
                last_untouched += latest == KEEP
                total += after_effect[span, latest]
            for share in range(len(prior)):
                by_share[share] += before_effect[last_untouched, share]
        largest, mass = by_share[0], 0.0
        for value in by_share:
            largest = max(largest, value)
        for value in by_share:
            mass += math.exp(value - largest) if value - largest > _NEGLIGIBLE else 0.0
        total += largest + math.log(mass)
    return total


@njit(cache=True)
def apply_moves(labels: Likelihoods, effects: Integers, best: float, moves: Integers) -> float:
    """Apply in turn each of `moves` that raises the score, and return it. A move sets the effects of two slots."""
    for move in range(len(moves)):
        first, second = moves[move, 0], moves[move, 2]
        first_was, second_was = effects[first], effects[second]
        if first_was != moves[move, 1] and second_was != moves[move, 3]:
            effects[first], effects[second] = moves[move, 1], moves[move, 3]
            changed = score_effects(labels, effects)
            if changed > best + 1e-6:
                best = changed
            else:
                effects[first], effects[second] = first_was, second_was
    return best
