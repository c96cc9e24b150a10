"""Choosing predicates by hill climbing on planning effort, and learning operators over them."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scenelogic.errors import InputError
from scenelogic.formats.symbols import State, Trace
from scenelogic.planning.candidates import CandidatePredicate, VotedPredicate
from scenelogic.planning.operators.denoising import DenoisedPredicate, denoise_predicates
from scenelogic.planning.operators.evidence import LearnedDomain
from scenelogic.planning.operators.induction import OperatorInducer
from scenelogic.planning.operators.naming import build_domain, list_denoised_states
from scenelogic.planning.predicates.effort import EffortEstimator

# Model size penalties, in units of effort: 0.7 is a doubling of the plan count for one demonstration.
_PREDICATE_COST = 1.0
_PREDICATE_COST_PER_TRACE = 0.1
_CANDIDATE_COST = 0.5
_OPERATOR_COST = 1.5
_EXTRA_TERM_COST = 0.5
_EFFECT_COST = 0.05
_EXCEPTION_COST = 0.5
_GROWTH_SLACK = 1.5


@dataclass(frozen=True)
class SelectionOptions:
    """Without `select`, the whole pool is kept. An operator with under `rare_share` of its skill's steps is dropped.

    `max_nodes` is the budget of each search, in states.
    """

    select: bool = True
    max_nodes: int = 2000
    rare_share: float = 0.05


class SelectionRound(NamedTuple):
    """A selected predicate, and the score of the set up to and including it."""

    added: str
    score: float


@dataclass(frozen=True)
class SelectionResult:
    """`chosen` includes the given predicates. Of the `scored` sets, `searched` were not rejected by size alone.

    `initial_states` holds each trace's first state over the chosen predicates, with wrong labels corrected.
    """

    learned: LearnedDomain
    chosen: tuple[VotedPredicate, ...]
    rounds: tuple[SelectionRound, ...]
    scored: int
    searched: int
    seconds: float
    initial_states: tuple[State, ...]


class ScoredSet(NamedTuple):
    total: float
    chosen: tuple[int, ...]
    efforts: tuple[float, ...]


def select_predicates(
    traces: Sequence[Trace],
    pool: Sequence[CandidatePredicate],
    types: Mapping[str, str],
    options: SelectionOptions | None = None,
) -> SelectionResult:
    """Select from `pool`, whose true atoms are in the states of `traces`. The result does not depend on timing."""
    start_time, options = time.perf_counter(), options or SelectionOptions()
    if not any(trace.actions for trace in traces):
        raise InputError("the demonstrations hold no step to learn from")
    scorer = make_scorer(traces, pool, types, options)
    predicates = scorer.predicates
    chosen = tuple(index for index, predicate in enumerate(predicates) if predicate.given or not options.select)
    rounds = []
    if options.select:
        given = len(chosen)
        chosen = _climb_with_restarts(scorer, chosen, range(len(predicates)))
        for count in range(given, len(chosen)):
            total = scorer.score(chosen[: count + 1]).total
            rounds.append(SelectionRound(predicates[chosen[count]].chosen.name, total))
    learned = build_domain(traces, predicates, chosen, types, scorer.inducer, options.rare_share)
    kept = [predicates[index] for index in chosen]
    seconds = time.perf_counter() - start_time
    initial_states = tuple(list_denoised_states(index, 1, kept)[0] for index in range(len(traces)))
    definitions = tuple(predicate.chosen for predicate in kept)
    return SelectionResult(learned, definitions, tuple(rounds), scorer.scored, scorer.searched, seconds, initial_states)


def make_scorer(
    traces: Sequence[Trace], pool: Sequence[CandidatePredicate], types: Mapping[str, str], options: SelectionOptions
) -> Scorer:
    """Build a scorer over the denoised and merged `pool`, without constant predicates and with negations."""
    denoised = denoise_predicates(traces, pool, types)
    kept = [entry for entry in denoised if entry.given or 0 < entry.truth.sum() < entry.layout.used.sum()]
    if options.select:
        names = {candidate.name for candidate in pool}
        # A given relation is not negated: that would be true of nearly all pairs, and only repeat its effects.
        kept += [entry.negate(names) for entry in kept if not entry.given or len(entry.chosen.types) < 2]
    return Scorer(traces, kept, types, options.max_nodes)


class Scorer:
    """A set's score is the size of its model plus the effort of each demonstration. Lower is better."""

    def __init__(
        self, traces: Sequence[Trace], predicates: Sequence[DenoisedPredicate], types: Mapping[str, str], max_nodes: int
    ) -> None:
        self._traces, self.predicates, self.inducer = traces, predicates, OperatorInducer(traces, predicates, types)
        self._effort = EffortEstimator(traces, predicates, types, max_nodes)
        self.scored = self.searched = 0
        self._min_growth: dict[int, float] = {}

    def compute_size(self, chosen: tuple[int, ...]) -> float:
        self.scored += 1
        base_cost = _PREDICATE_COST + _PREDICATE_COST_PER_TRACE * len(self._traces)
        size = sum(base_cost + _CANDIDATE_COST * self.predicates[index].cost for index in chosen)
        groups = self.inducer.list_groups(chosen)
        noisy = [index for index in chosen if self.predicates[index].noise]
        for group in groups:
            exceptions = group.corrected
            if len(group.steps) > 2:  # A smaller group is allowed none.
                exceptions += sum(self.inducer.find_preconditions(group, index)[1] for index in noisy)
            size += _OPERATOR_COST + _EXTRA_TERM_COST * (len(group.types) - group.schema.arity)
            size += _EFFECT_COST * len(group.schema.effects) + _EXCEPTION_COST * exceptions
        return size

    def score(
        self, chosen: tuple[int, ...], size: float | None = None, near: ScoredSet | None = None, bound: float = math.inf
    ) -> ScoredSet:
        """Score `chosen`, stopping at `bound`. If `near` is a subset, its zero-effort traces are not replanned."""
        self.searched += 1
        total = self.compute_size(chosen) if size is None else size
        groups = self.inducer.list_groups(chosen)
        conditions = [self.inducer.list_preconditions(group, chosen) for group in groups]
        schemas = self._effort.pack_operators(groups, conditions)
        efforts = list(near.efforts) if near else [0.0] * len(self._traces)
        is_growing = near is not None and set(near.chosen) <= set(chosen)
        for trace in sorted(range(len(efforts)), key=lambda trace: -efforts[trace]):
            if total >= bound or (is_growing and not efforts[trace]):
                break
            if (effort := self._effort.estimate_effort(schemas, trace)) is not None:
                efforts[trace] = effort
            total += efforts[trace]
        return ScoredSet(total, chosen, tuple(efforts))

    def find_best_addition(self, current: ScoredSet, candidates: Iterable[int]) -> ScoredSet:
        """Return the best set with one more predicate, skipping those that always add far more size than is saved."""
        effort = sum(current.efforts)
        sizes = []
        for new in candidates:
            if new not in current.chosen and self._min_growth.get(new, 0) < _GROWTH_SLACK * effort:
                size = self.compute_size(chosen := (*current.chosen, new))
                self._min_growth[new] = min(self._min_growth.get(new, math.inf), size - (current.total - effort))
                # A predicate that is in no precondition rules out no plan.
                groups = self.inducer.list_groups(chosen) if size < current.total else ()
                if any(self.inducer.find_preconditions(group, new)[0] for group in groups):
                    sizes.append((size, chosen))
        return self._find_best(current, sizes)

    def find_best_removal(self, current: ScoredSet, removable: Iterable[int]) -> ScoredSet:
        smaller = [tuple(index for index in current.chosen if index != old) for old in removable]
        return self._find_best(current, [(self.compute_size(chosen), chosen) for chosen in smaller])

    def _find_best(self, current: ScoredSet, sizes: Iterable[tuple[float, tuple[int, ...]]]) -> ScoredSet:
        """Score the smallest models first, since the best total so far bounds the work on the rest."""
        best = current
        for size, chosen in sorted(sizes):
            if size >= best.total:
                break
            scored = self.score(chosen, size, current, best.total)
            best = scored if scored.total < best.total - 1e-9 else best
        return best


def _climb_with_restarts(scorer: Scorer, given: tuple[int, ...], candidates: Sequence[int]) -> tuple[int, ...]:
    """Hill-climb, then restart without each predicate in turn, as an early choice can cause a local minimum."""
    best = _hill_climb(scorer, scorer.score(given), len(given), candidates)
    excluded: set[int] = set()
    while untried := [index for index in best.chosen[len(given) :] if index not in excluded]:
        excluded.add(old := untried[-1])
        start = scorer.score(tuple(index for index in best.chosen if index != old), near=best)
        other = _hill_climb(scorer, start, len(given), [index for index in candidates if index != old])
        best = other if other.total < best.total - 1e-9 else best
    return best.chosen


def _hill_climb(scorer: Scorer, current: ScoredSet, given: int, candidates: Sequence[int]) -> ScoredSet:
    """Add the best predicate while that lowers the score, and remove any whose removal does."""
    while True:
        best = scorer.find_best_addition(current, candidates)
        if best is current:
            best = scorer.find_best_removal(current, current.chosen[given:])
        if best is current:
            return current
        current = best
