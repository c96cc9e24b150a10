"""Denoises a pool's labels before any operator is learned, and merges synonymous candidates.

Each atom is a two-state hidden Markov chain. Its transition probabilities depend on the context: the skill, and the
positions of the atom's objects among the skill's arguments. They are fitted together with the noise rate, so an atom
that no skill affects is estimated from all the frames of its demonstration.
"""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from scenelogic.formats.symbols import Trace, list_terms_of_type
from scenelogic.planning.candidates import CandidatePredicate, Vote, VotedPredicate
from scenelogic.planning.operators.effect_search import Floats
from scenelogic.planning.search.bitsets import Integers

type Labels = NDArray[np.bool_]

_ROUNDS, _SOFT_ROUNDS = 8, 3
_PRIOR_LABELS = 100  # A candidate's noise rate is shrunk towards the pool's median, as if by this many labels.
# However clean the labels seem, one wrong label is more likely than a step that deviates from its usual effect.
_SLIP_RATE, _MIN_NOISE = 0.002, 0.02
# The probabilities that a false atom and a true one change, when a step keeps, adds or deletes them.
_DETERMINISTIC = np.array([[_SLIP_RATE, _SLIP_RATE], [1 - _SLIP_RATE, _SLIP_RATE], [_SLIP_RATE, 1 - _SLIP_RATE]])
_STOCHASTIC_COST = 4.0
_MAX_SYNONYM_DIFFERENCE = 0.25
"""Denoised synonyms may differ in this share of the cells that hold the rarer value, if noise can explain it."""
_NEGATION_COST = 0.5
_MAX_NOISE = 0.3  # Above this error rate, labels can be fitted to any pattern.


class AtomTable:
    """The cells of the predicates over `kinds`: a row for each atom of each trace, and a column for each state."""

    def __init__(self, kinds: tuple[str, ...], traces: Sequence[Trace], types: Mapping[str, str]) -> None:
        self.rows = [
            (index, arguments)
            for index, trace in enumerate(traces)
            for arguments in itertools.product(*(list_terms_of_type(kind, trace.objects, types) for kind in kinds))
        ]
        self.row_indices = {row: index for index, row in enumerate(self.rows)}
        self.lengths = np.array([len(traces[index].states) for index, _ in self.rows], np.int64)
        self.used: Labels = np.arange(max(len(trace.states) for trace in traces)) < self.lengths[:, None]
        self._traces = traces

    @cached_property
    def contexts(self) -> tuple[Integers, Labels]:
        """The context of each cell's next step, and for each context whether the atom is over the skill's arguments."""
        ids: dict[tuple[str, tuple[int, ...]], int] = {}
        cells = np.zeros(self.used.shape, np.int64)
        for row, (trace, arguments) in enumerate(self.rows):
            for index, (skill, objects) in enumerate(self._traces[trace].actions):
                positions = tuple([objects.index(term) if term in objects else -1 for term in arguments])
                cells[row, index] = ids.setdefault((skill, positions), len(ids))
        return cells, np.array([-1 not in positions for _, positions in ids], np.bool_)


@dataclass(frozen=True, eq=False)
class DenoisedPredicate:
    """A predicate with its denoised `truth`, and the estimated error rate `noise` of its candidates' labels."""

    chosen: VotedPredicate
    cost: float
    given: bool
    noise: float
    layout: AtomTable
    truth: Labels

    def negate(self, taken: set[str]) -> DenoisedPredicate:
        name = f"not-{self.chosen.name}"
        while name in taken:
            name += "_"
        votes = tuple(Vote(vote.candidate, not vote.negated) for vote in self.chosen.votes)
        chosen, truth = VotedPredicate(name, self.chosen.types, votes), self.layout.used & ~self.truth
        return replace(self, chosen=chosen, cost=self.cost + _NEGATION_COST, given=False, truth=truth)


def denoise_predicates(
    traces: Sequence[Trace], pool: Sequence[CandidatePredicate], types: Mapping[str, str]
) -> list[DenoisedPredicate]:
    """Return the given predicates, and one for each group of synonyms among the rest, except the noisiest."""
    layouts = {kinds: AtomTable(kinds, traces, types) for kinds in {candidate.types for candidate in pool}}
    labels = _tabulate_labels(traces, pool, layouts)
    noisy = (candidate for candidate in pool if not candidate.exact)
    estimates = [_fit_chain([labels[entry.name]], layouts[entry.types], None, False).noise for entry in noisy]
    prior_noise = float(np.median(estimates)) if estimates else 0.0
    singles = []
    for candidate in pool:
        layout, raw = layouts[candidate.types], labels[candidate.name]
        truth, noise = (raw, 0.0) if candidate.exact else _smooth_labels([raw], layout, prior_noise)
        chosen = VotedPredicate(candidate.name, candidate.types, (Vote(candidate.name),))
        if candidate.given or noise <= _MAX_NOISE:
            singles.append(DenoisedPredicate(chosen, candidate.cost, candidate.given, noise, layout, truth))

    # The most reliable member of a group is its leader, and gives it its name.
    groups: dict[DenoisedPredicate, list[Vote]] = {}
    for entry in sorted(singles, key=lambda entry: (not entry.given, entry.noise > 0, entry.cost, entry.noise)):
        for leader, votes in () if entry.given else groups.items():
            if (negated := _compare_labels(leader, entry)) is not None:
                votes.append(Vote(entry.chosen.name, negated))
                break
        else:
            groups[entry] = list(entry.chosen.votes)

    cleaned = []
    for leader, votes in groups.items():
        if leader.noise and len(votes) > 1:
            labellings = [labels[vote.candidate] ^ vote.negated for vote in votes]
            truth, noise = _smooth_labels(labellings, leader.layout, prior_noise)
            leader = replace(leader, chosen=replace(leader.chosen, votes=tuple(votes)), truth=truth, noise=noise)
        cleaned.append(leader)
    return cleaned


def _tabulate_labels(
    traces: Sequence[Trace], pool: Sequence[CandidatePredicate], layouts: Mapping[tuple[str, ...], AtomTable]
) -> dict[str, Labels]:
    row_indices = {candidate.name: layouts[candidate.types].row_indices for candidate in pool}
    width = max(len(trace.states) for trace in traces)
    true_cells = defaultdict(list)
    for index, trace in enumerate(traces):
        for column, state in enumerate(trace.states):
            for name, arguments in state:
                if name in row_indices and (row := row_indices[name].get((index, arguments))) is not None:
                    true_cells[name].append(row * width + column)
    labels = {candidate.name: np.zeros_like(layouts[candidate.types].used) for candidate in pool}
    for name, cells in true_cells.items():
        labels[name].flat[cells] = True
    return labels


def _compare_labels(leader: DenoisedPredicate, other: DenoisedPredicate) -> bool | None:
    """Return False for synonyms, True for antonyms, and None for neither."""
    if leader.layout is not other.layout:
        return None
    cells, true = int(leader.layout.lengths.sum()), np.count_nonzero(leader.truth)
    allowed = min(_MAX_SYNONYM_DIFFERENCE * min(true, cells - true), (leader.noise + other.noise) / 2 * cells)
    differing = np.count_nonzero(leader.truth != other.truth)
    return False if differing <= allowed else True if cells - differing <= allowed else None


class _ChainFit(NamedTuple):
    score: float
    truth: Labels
    noise: float


def _smooth_labels(labellings: Sequence[Labels], layout: AtomTable, prior_noise: float) -> tuple[Labels, float]:
    """Return the most likely truth behind `labellings` of one predicate, and their error rate."""
    # An unconstrained fit can stall by taking wrong labels for stochastic effects, so a strict one competes.
    fit = max((_fit_chain(labellings, layout, prior_noise, strict) for strict in (True, False)), key=lambda f: f.score)
    # The noise is never zero, since that marks an exact predicate.
    return fit.truth, max(fit.noise, 1e-4)


def _fit_chain(
    labellings: Sequence[Labels], layout: AtomTable, prior_noise: float | None, is_strict: bool
) -> _ChainFit:
    """Run expectation-maximisation. Without the pool's `prior_noise`, return a quick first estimate."""
    if not layout.rows:
        return _ChainFit(0.0, layout.used, 0.0)
    contexts, is_about_skill = layout.contexts
    votes, voters = np.sum(labellings, axis=0, dtype=np.int64), len(labellings)
    count, pooling = voters * layout.lengths.sum(), 0 if prior_noise is None else _PRIOR_LABELS
    rates = np.repeat(np.where(is_about_skill, 0.3, 0.02)[:, None], 2, axis=1)
    noise, initial, cost = 0.1, 0.5, 0.0
    belief = np.zeros(votes.shape)
    for index in range(_SOFT_ROUNDS + 2 if prior_noise is None else _ROUNDS):
        # The probability of each number of true votes if the atom is true. Reversed, it is that if it is false.
        if_true = np.maximum(noise**voters * (1 / noise - 1) ** np.arange(voters + 1), 1e-12)
        counts = np.zeros((len(rates), 2, 2))
        score = _run_forward_backward(votes, if_true, layout.lengths, contexts, rates, initial, belief, counts) - cost
        changes, stays = counts[:, [0, 1], [1, 0]], counts[:, [0, 1], [0, 1]]
        rates = np.clip((changes + 0.01) / (changes + stays + 0.1), _SLIP_RATE, 1 - _SLIP_RATE)
        if index >= _SOFT_ROUNDS:
            rates, cost = _snap_transitions(rates, changes, stays, is_about_skill & is_strict)
        wrong = (belief * (voters - votes) + (1 - belief) * votes)[layout.used].sum() + pooling * (prior_noise or 0)
        noise = min(max(float(wrong / (count + pooling)), _MIN_NOISE), 0.45)
        initial = min(max(float(belief[:, 0].mean()), 0.01), 0.99)
    truth = (belief > 0.5) & layout.used
    return _ChainFit(score, truth, float(np.where(truth, voters - votes, votes)[layout.used].sum() / count))


def _snap_transitions(free: Floats, changes: Floats, stays: Floats, is_deterministic: Labels) -> tuple[Floats, float]:
    """Make each context keep, add or delete its atoms, unless the counts justify the cost of a stochastic effect."""
    modes = np.concatenate([np.broadcast_to(_DETERMINISTIC[:, None], (len(_DETERMINISTIC), *free.shape)), free[None]])
    fits = (changes * np.log(modes) + stays * np.log1p(-modes)).sum(axis=2)
    fits[0] += 1  # Keeping wins a tie.
    fits[-1] -= np.where(is_deterministic, np.inf, _STOCHASTIC_COST)
    best = fits.argmax(axis=0)
    return modes[best, np.arange(len(free))], _STOCHASTIC_COST * np.count_nonzero(best == len(_DETERMINISTIC))


@njit(cache=True)
def _run_forward_backward(
    votes: Integers,
    if_true: Floats,
    lengths: Integers,
    contexts: Integers,
    rates: Floats,
    initial_rate: float,
    belief: Floats,
    counts: Floats,
) -> float:
    """Fill `belief` with each cell's posterior, add up the transition `counts`, and return the log likelihood."""
    score = 0.0
    for row in range(len(lengths)):
        expected = initial_rate
        for column in range(lengths[row]):
            true = expected * if_true[votes[row, column]]
            likelihood = true + (1 - expected) * if_true[-1 - votes[row, column]]
            belief[row, column] = true = true / likelihood
            score += np.log(likelihood)
            if column + 1 < lengths[row]:
                context = contexts[row, column]
                expected = true * (1 - rates[context, 1]) + (1 - true) * rates[context, 0]
        for column in range(lengths[row] - 2, -1, -1):
            context, true, later = contexts[row, column], belief[row, column], belief[row, column + 1]
            rising, lasting = (1 - true) * rates[context, 0], true * (1 - rates[context, 1])
            rose = later * rising / (rising + lasting)
            fell = (1 - later) * (true - lasting) / (1 - rising - lasting)
            counts[context, 0, 0] += 1 - later - fell
            counts[context, 0, 1] += rose
            counts[context, 1, 0] += fell
            counts[context, 1, 1] += later - rose
            belief[row, column] = fell + later - rose
    return score
