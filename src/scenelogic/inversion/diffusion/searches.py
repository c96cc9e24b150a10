"""Searches by small edits: random mutation, policy rollouts, and beam search with the policy and the value."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from scenelogic.inversion.diffusion.mutations import mutate_program
from scenelogic.inversion.diffusion.rules import GrammarRules, get_rules
from scenelogic.inversion.search import ScoredProgram, SearchState
from scenelogic.language.tree import Node

if TYPE_CHECKING:
    from scenelogic.inversion.diffusion.policy import Policy, ValueEstimate

_ROLLOUT_CHAINS, _ROLLOUT_EDITS = 8, 30
_MAX_STALE_NODES = 1000
# Each round samples _EDIT_COUNT edits of each of the _BEAM_WIDTH best programs. The value network dominates the cost,
# so it evaluates only the _ESTIMATE_COUNT results with the highest scores.
_BEAM_WIDTH, _EDIT_COUNT, _ESTIMATE_COUNT = 3, 10, 6
# A program's rank is its value, plus a weight times its log error, plus a penalty for each time it was expanded.
_ERROR_WEIGHT, _EXPANSION_PENALTY = 0.35, 0.07
# The beam restarts after this many rounds without a better score.
_MAX_STALE_ROUNDS = 20


def run_hill_climbing(state: SearchState, rng: np.random.Generator) -> None:
    """Accept each random mutation that scores no worse, and restart when the score stops improving."""
    rules = get_rules(state.language)
    while not state.is_finished:
        current = state.evaluate(rules.sample_allowed_program(1, rng), "start")
        improved_at = state.nodes
        while not state.is_finished and state.nodes - improved_at < _MAX_STALE_NODES:
            mutant = state.evaluate(mutate_program(rules, current.program, rng), "mutation", current)
            if mutant.score > current.score:
                improved_at = state.nodes
            if mutant.score >= current.score:
                current = mutant


def run_rollouts(state: SearchState, rng: np.random.Generator, policy: Policy) -> None:
    """Apply the policy's edits to random initial programs, with no selection."""
    while not state.is_finished:
        chains = _sample_starts(state, policy.rules, _ROLLOUT_CHAINS, rng)
        for _ in range(_ROLLOUT_EDITS):
            if state.is_finished:
                return
            estimates = policy.estimate_values([chain.program for chain in chains], state.target)
            for index, programs in enumerate(policy.propose_programs(estimates, 3, rng)):
                if programs and not state.is_finished:
                    chains[index] = state.evaluate(programs[0], "policy", chains[index])


@dataclass
class _BeamEntry:
    rank: float
    candidate: ScoredProgram
    estimate: ValueEstimate


def run_beam_search(state: SearchState, rng: np.random.Generator, policy: Policy) -> None:
    """Propose edits with the policy and select by value, starting from the best program of `state` if it has one."""
    inherited = [best for best in state.improvements[-1:] if policy.encoding.is_encodable(best.program)]
    starts = [best for best in inherited if policy.rules.allows(best.program)]
    while not state.is_finished:
        _run_beam(state, starts or _sample_starts(state, policy.rules, _BEAM_WIDTH, rng), rng, policy)
        starts = []


def _run_beam(state: SearchState, frontier: list[ScoredProgram], rng: np.random.Generator, policy: Policy) -> None:
    seen: set[Node] = {node.program for node in frontier}
    entries: list[_BeamEntry] = []
    best, stale = -math.inf, 0
    while not state.is_finished and stale < _MAX_STALE_ROUNDS:
        top = max((node.score for node in frontier), default=best)
        best, stale = max(best, top), 0 if top > best else stale + 1
        frontier = sorted(frontier, key=lambda node: -node.score)[:_ESTIMATE_COUNT]
        estimates = policy.estimate_values([node.program for node in frontier], state.target) if frontier else []
        for candidate, estimate in zip(frontier, estimates, strict=True):
            error = math.log(max(1 - candidate.score, 1e-4))
            entries.append(_BeamEntry(estimate.value + _ERROR_WEIGHT * error, candidate, estimate))
        entries = sorted(entries, key=lambda entry: entry.rank)[: 10 * _BEAM_WIDTH]
        parents, frontier = entries[:_BEAM_WIDTH], []
        proposals = policy.propose_programs([entry.estimate for entry in parents], _EDIT_COUNT, rng)
        for parent, programs in zip(parents, proposals, strict=True):
            parent.rank += _EXPANSION_PENALTY
            for program in programs:
                if program not in seen and not state.is_finished:
                    seen.add(program)
                    frontier.append(state.evaluate(program, "policy", parent.candidate))


def _sample_starts(
    state: SearchState, rules: GrammarRules, count: int, rng: np.random.Generator
) -> list[ScoredProgram]:
    return [
        state.evaluate(rules.sample_allowed_program(1, rng), "start") for _ in range(count) if not state.is_finished
    ]
