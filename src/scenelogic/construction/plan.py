"""Plan: Monte Carlo tree search for the steps that reproduce one demonstration.

An action moves the focus and then places a block or calls a concept. The demonstration prunes the actions to those that
place its next blocks. Each block has a reward of 1, discounted per step, so a call beats its expansion.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scenelogic.construction.patterns import CellTrace, ConceptCall, Pattern, Place, Slots, get_kind

DISCOUNT = 0.95
_EXPLORATION = 2.0
_MAX_STALE_ITERATIONS = 40


class MatchedStep(NamedTuple):
    """A pattern and its slots, which produce the demonstration's blocks from `start` up to `end`."""

    start: int
    end: int
    pattern: Pattern
    slots: Slots


@dataclass
class _SearchNode:
    """Plans that have placed the same blocks share a node. An action's value is the best return seen after it."""

    actions: list[MatchedStep]
    visits: list[int] = field(init=False)
    values: list[float] = field(init=False)

    def __post_init__(self) -> None:
        self.visits, self.values = [0] * len(self.actions), [0.0] * len(self.actions)

    def select_action(self) -> int:
        if 0 in self.visits:
            return self.visits.index(0)
        best, log_visits = max(self.values), math.log(sum(self.visits))
        pairs = zip(self.values, self.visits, strict=True)
        scores = [value / best + _EXPLORATION * math.sqrt(log_visits / visits) for value, visits in pairs]
        return scores.index(max(scores))


def search_steps(trace: CellTrace, places: Mapping[int, Place], calls: Sequence[ConceptCall]) -> list[MatchedStep]:
    """Return the steps of all rollouts, stopping after `_MAX_STALE_ITERATIONS` in a row that tried nothing new.

    Lift gets more than the best plan, since it is not known here which of several near-equal ones generalises.
    """
    states: dict[int, _SearchNode] = {}
    stale = 0
    while stale < (_MAX_STALE_ITERATIONS if calls else 1):
        path, start = [], 0
        stale += 1
        while start < len(trace.cells):
            if start not in states:
                states[start] = _SearchNode(_list_actions(trace, start, places, calls))
            state = states[start]
            choice = state.select_action()
            path.append((state, choice))
            start = state.actions[choice].end
        value = 0.0
        for state, choice in reversed(path):
            step = state.actions[choice]
            stale *= state.visits[choice] > 0
            state.visits[choice] += 1
            state.values[choice] = max(state.values[choice], step.end - step.start + DISCOUNT * value)
            value = max(state.values)
    return [step for state in states.values() for step, seen in zip(state.actions, state.visits, strict=True) if seen]


def _list_actions(
    trace: CellTrace, start: int, places: Mapping[int, Place], calls: Sequence[ConceptCall]
) -> list[MatchedStep]:
    """List the longest actions first, so that a new node's first rollout is greedy."""
    steps = (MatchedStep(start, end, c, slots) for c in calls for end, slots in trace.match_pattern(c, start))
    called = sorted((step for step in steps if step.end > start + 1), key=lambda step: -step.end)
    place = places[get_kind(trace.cells[start])]
    return [*called, MatchedStep(start, start + 1, place, trace.match_pattern(place, start)[0][1])]
