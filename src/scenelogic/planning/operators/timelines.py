"""The labels of one predicate over time, and the effects that explain them best.

An atom keeps its value until an action on its objects changes it. Its labels therefore fall into spans between such
actions, and a choice of effects joins the spans into runs, each of which has one true value.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.symbols import Atom, Operator, Trace
from scenelogic.planning.operators import effect_search
from scenelogic.planning.operators.effect_search import ADD, DELETE, KEEP, Floats, Likelihoods, score_effects

type Effects = NDArray[np.int64]

_PRECONDITION_WEIGHT = 3.0  # The log odds that an atom is true, from an action that probably requires it.
_EFFECT_WEIGHT = 8.0
_REDUNDANT_ADD_COST = 8.0  # Actions seldom add an atom that is usually true already.
_MIN_SUPPORT = 5
_MAX_OPEN_SLOTS = 60
# Before an operator, an atom is never true, true in some share of the steps, or always true.
_SHARES = np.array([1e-9, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 1 - 1e-9])
_PRIOR = np.log([0.35, 0.03, 0.04, 0.05, 0.06, 0.05, 0.04, 0.03, 0.35])
_DELETED_ODDS = 20  # How much more likely an atom is to be a precondition if the operator deletes it.


class NoiseRates(NamedTuple):
    """The probabilities that a true atom is labelled false, and that a false one is labelled true."""

    false_negative: float
    false_positive: float


class AtomSlot(NamedTuple):
    """An atom over an operator's terms, which may be a precondition or an effect."""

    operator: Operator
    atom: Atom


class Timelines:
    """`effects` holds KEEP, DELETE or ADD for each slot."""

    def __init__(self, slots: Sequence[AtomSlot], traces: Sequence[Trace]) -> None:
        self.slots = slots
        self.effects: Effects = np.zeros(len(slots), np.int64)
        chains = [(trace, *item) for trace in traces for item in _find_touches(slots, trace).items()]
        # The probability that an atom is initially true depends on the first slot that it fills, which may require it.
        chains.sort(key=lambda chain: next(iter(chain[2].values()))[0])
        labels: list[bool] = []
        starts: list[int] = []
        touches: list[tuple[int, int]] = []
        for trace, atom, touched in chains:
            for state, filled in ((0, [-1]), *touched.items()):
                touches += [(len(starts), slot) for slot in filled]
                starts.append(len(labels) + state)
            labels += [atom in state for state in trace.states]
        # For each span, its true and false label counts, and the slots that begin it: -1 at the start of a trace.
        values = np.array(labels, np.float64)
        self._counts = np.add.reduceat(np.stack([values, 1 - values], axis=1), starts)
        self.neighbours = len(labels) - len(starts)
        self.flips = np.count_nonzero(np.delete(np.diff(values, prepend=0), starts))
        self._precondition_weights = np.zeros(len(starts))
        self._span, self._slot = np.array(touches, np.int64).T.copy()
        self._first_touch = _find_run_bounds(self._span)
        self._is_initial = self._slot[self._first_touch[:-1]] < 0
        self._chains = np.append(np.flatnonzero(self._is_initial), len(starts))
        self._groups = _find_run_bounds(self._slot[self._first_touch[self._chains[:-1] + 1]])
        self._open = list(range(len(slots)))

    def fit_effects(self, noise: NoiseRates) -> None:
        """Hill-climb from the current effects, from the observed changes and from all likely effects. Keep the best."""
        before, after = self._sum_tendencies(noise)
        likely = np.where(after > 0, ADD, DELETE)
        if len(self.slots) > _MAX_OPEN_SLOTS:
            # Untyped relations have hundreds of slots. Only those across which the labels change most are tried.
            change = np.abs(after - before) / np.sqrt(np.bincount(self._slot + 1)[1:])
            self._open = sorted(np.argsort(-change, kind="stable")[: _MAX_OPEN_SLOTS // 2].tolist())
        is_open = np.isin(np.arange(len(self.slots)), self._open)
        starts = [self.effects, np.where(is_open & (before * after < 0), likely, KEEP), np.where(is_open, likely, KEEP)]
        labels, optima = self._compute_likelihoods(noise), set[bytes]()
        results = (self._hill_climb(start, likely, labels, optima) for start in starts)
        self.effects = max(results, key=lambda result: result[0])[1]

    def expect_preconditions(self, noise: NoiseRates) -> None:
        """Count each action's likely preconditions as labels from now on. They reveal the effects of rare actions."""
        needs = np.array([always > 0.5 for _, always, _ in self.estimate_conditions(noise)] + [False])
        # Only a well-supported precondition adds information to its own labels.
        needs[:-1] &= np.bincount(self._slot + 1, minlength=len(needs))[1:] >= _MIN_SUPPORT
        self._precondition_weights = np.zeros(len(self._counts))
        self._precondition_weights[self._span[needs[self._slot]] - 1] = _PRECONDITION_WEIGHT

    def compute_add_gains(self, noise: NoiseRates) -> Iterator[tuple[int, float]]:
        """Yield each slot that has no effect, with the change in score if it were an add."""
        labels = self._compute_likelihoods(noise)
        base = score_effects(labels, self.effects)
        for slot in self._open:
            if self.effects[slot] == KEEP:
                with_add = np.where(np.arange(len(self.slots)) == slot, ADD, self.effects)
                yield slot, score_effects(labels, with_add) - base

    def count_errors(self, noise: NoiseRates) -> Floats:
        """Return expected label counts. Rows: the atom was true, false. Columns: it was labelled true, false."""
        _, counts, odds = self._compute_log_odds(noise)
        true = 0.5 + 0.5 * np.tanh(odds / 2)
        return np.stack([true @ counts, (1 - true) @ counts])

    def estimate_conditions(self, noise: NoiseRates) -> Iterator[tuple[AtomSlot, float, float]]:
        """Return each slot with the probabilities that its atom is always true, and always false, beforehand."""
        begins, _, odds = self._compute_log_odds(noise)
        # With noisier labels, a run that seems certain is more likely to rest on a missed effect.
        limit = -3 * np.log(max(noise))
        odds = np.clip(odds, -limit, limit)
        run_before = (np.cumsum(begins) - 1)[self._span - 1]
        # A run counts once, however many steps see it.
        slots, runs = np.divmod(np.unique((self._slot * len(odds) + run_before)[self._slot >= 0]), len(odds))
        by_run = _mix_likelihoods(odds, np.zeros(len(odds)))[runs]
        weights = np.add.reduceat(by_run, _find_run_bounds(slots)[:-1]) + _PRIOR
        weights[:, -1] += np.log(_DELETED_ODDS) * (self.effects == DELETE)
        never, *_, always = np.exp(weights.T - np.logaddexp.reduce(weights, axis=1)).tolist()
        return zip(self.slots, always, never, strict=True)

    def _compute_log_odds(self, noise: NoiseRates) -> tuple[NDArray[np.bool_], Floats, Floats]:
        """Return which spans begin a run, and each run's label counts and log odds of being true."""
        effect = np.maximum.reduceat(np.append(self.effects, KEEP)[self._slot], self._first_touch[:-1])
        begins = self._is_initial | (effect != KEEP)
        counts = np.add.reduceat(self._counts, np.flatnonzero(begins))
        if_true, if_false = (counts @ _compute_log_emissions(noise)).T
        return begins, counts, if_true - if_false + _EFFECT_WEIGHT * np.array([0, -1, 1])[effect[begins]]

    def _compute_likelihoods(self, noise: NoiseRates) -> Likelihoods:
        by_span = self._counts @ _compute_log_emissions(noise)
        by_span[:, 1] -= self._precondition_weights
        cumulative = by_span.cumsum(axis=0)
        cumulative -= np.repeat((cumulative - by_span)[self._chains[:-1]], np.diff(self._chains), axis=0)
        after_effect = np.zeros((len(by_span), 3))
        after_effect[:, [ADD, DELETE]] = by_span
        before = _mix_likelihoods(*cumulative.T)
        before_tendency = self._sum_tendencies(noise)[0] / np.bincount(self._slot + 1)[1:]
        add_costs = _REDUNDANT_ADD_COST * before_tendency.clip(0)
        indices = self._slot, self._first_touch, self._chains, self._groups
        return Likelihoods(*indices, _PRIOR, after_effect, before, add_costs)

    def _sum_tendencies(self, noise: NoiseRates) -> tuple[Floats, Floats]:
        """Return each slot's sum of labels before and after its steps, where a span counts from -1 (false) to 1."""
        emissions = _compute_log_emissions(noise)
        tendency = np.tanh(self._counts @ (emissions[:, 0] - emissions[:, 1]) / 2)
        before, after = (
            np.bincount(self._slot + 1, weights, len(self.slots) + 1)[1:]
            for weights in (tendency[self._span - 1], tendency[self._span])
        )
        return before, after

    def _hill_climb(
        self, start: Effects, likely: Effects, labels: Likelihoods, optima: set[bytes]
    ) -> tuple[float, Effects]:
        """Change one effect at a time, then two: an add often helps only together with the delete that undoes it.

        Most climbs end at the same effects, so `optima` caches those that no pair improves.
        """
        effects, best = start.copy(), score_effects(labels, start)
        slots = sorted({*self._open, *np.flatnonzero(effects).tolist()})
        singles = np.array([(slot, effect, slot, effect) for effect in (KEEP, DELETE, ADD) for slot in slots])
        while True:
            before, best = best, effect_search.apply_moves(labels, effects, best, singles)
            if best == before and effects.tobytes() not in optima:
                best = effect_search.apply_moves(labels, effects, best, self._list_pair_moves(effects, likely))
            if best == before:
                optima.add(effects.tobytes())
                return best, effects

    def _list_pair_moves(self, effects: Effects, likely: Effects) -> Effects:
        slots, is_kept = np.arange(len(effects)), effects == KEEP
        uncertain = slots[is_kept & (likely == ADD)]
        toggled = np.r_[np.where(is_kept, likely, KEEP), np.full(len(uncertain), DELETE)]
        toggles = np.c_[np.r_[slots, uncertain], toggled]
        first, second = np.triu_indices(len(toggles) if len(toggles) <= _MAX_OPEN_SLOTS else 0, 1)
        return np.hstack([toggles[first], toggles[second]])


def _find_run_bounds(ascending: Effects) -> Effects:
    """Return the index at which each run of equal values starts, and that at which the last ends."""
    return np.flatnonzero(np.diff(ascending, prepend=-1, append=-1))


def _find_touches(slots: Sequence[AtomSlot], trace: Trace) -> dict[Atom, dict[int, list[int]]]:
    """Map each ground atom to the states that follow an action on it, and those to the slots that it filled."""
    touches: dict[Atom, dict[int, list[int]]] = defaultdict(dict)
    for after, action in enumerate(trace.actions, 1):
        matching = [(number, slot) for number, slot in enumerate(slots) if slot.operator.name == action.name]
        binding = matching[0][1].operator.binding(action.arguments) if matching else {}
        for number, slot in matching:
            touches[slot.atom.substitute(binding)].setdefault(after, []).append(number)
    return touches


def _compute_log_emissions(noise: NoiseRates) -> Floats:
    """Rows: labelled true, false. Columns: the atom is true, false."""
    return np.log([[1 - noise.false_negative, noise.false_positive], [noise.false_negative, 1 - noise.false_positive]])


def _mix_likelihoods(if_true: Floats, if_false: Floats) -> Floats:
    """Return the log likelihood of each run (rows), for each share of runs that might be true (columns)."""
    larger = np.maximum(if_true, if_false)
    true, false = np.exp([if_true - larger, if_false - larger])[..., None]
    return np.asarray(larger[:, None] + np.log(_SHARES * true + (1 - _SHARES) * false))
