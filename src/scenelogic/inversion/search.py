"""The state that every search shares: a target, a budget and the best program so far."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.languages.definition import DrawingLanguage
from scenelogic.language.tree import Node


@dataclass(frozen=True)
class SearchBudget:
    """Limits on a search. A node is one evaluated program."""

    nodes: float = math.inf
    seconds: float = math.inf


@dataclass(frozen=True, eq=False)
class ScoredProgram:
    """An evaluated program. `move` derived it from `parent`; `nodes` and `seconds` are the budget used by then."""

    program: Node
    score: float
    solved: bool
    move: str
    parent: ScoredProgram | None
    nodes: int
    seconds: float


class _HasParent(Protocol):
    @property
    def parent(self) -> Self | None: ...


def get_history[T: _HasParent](last: T) -> list[T]:
    """Return the ancestors of `last`, oldest first, followed by `last`."""
    steps = [last]
    while parent := steps[-1].parent:
        steps.append(parent)
    return steps[::-1]


class SearchState:
    """The search for one `target`, an image in the language's own style. Several searches may share it in turn."""

    def __init__(self, language: DrawingLanguage, target: ImageArray, budget: SearchBudget) -> None:
        # The region of the canvas that is scored. It is smaller than the canvas for a sketch that is not square.
        self.region: tuple[slice, slice] = np.s_[:, :]
        self.language, self.target, self.budget = language, target, budget
        self.nodes = 0
        self.improvements: list[ScoredProgram] = []
        # Images that a search rendered before it had a program, each with the move that produced it.
        self.drafts: list[tuple[str, ImageArray]] = []
        # Why the best program may be wrong although it meets the goal.
        self.ambiguity: str | None = None
        self._started = time.perf_counter()

    @property
    def best(self) -> ScoredProgram:
        """The best program so far. It exists once any program has been evaluated."""
        return self.improvements[-1]

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def is_finished(self) -> bool:
        """Whether the target is solved or the budget is exhausted. It is false until there is a program to return."""
        return bool(self.improvements) and (self.best.solved or self.is_exhausted)

    @property
    def is_exhausted(self) -> bool:
        return self.nodes >= self.budget.nodes or self.seconds >= self.budget.seconds

    def set_best(self, candidate: ScoredProgram) -> None:
        """Make `candidate` the best regardless of its score, for example because it is shorter."""
        if candidate is not self.best:
            self.improvements.append(candidate)

    def evaluate(self, program: Node, move: str, parent: ScoredProgram | None = None) -> ScoredProgram:
        """Render and score `program`, which costs one node."""
        self.nodes += 1
        score, solved = self.language.compare(self.language.render(program)[self.region], self.target[self.region])
        candidate = ScoredProgram(program, score, solved, move, parent, self.nodes, self.seconds)
        if not self.improvements or (solved, score) > (self.best.solved, self.best.score):
            self.improvements.append(candidate)
        return candidate


# A search evaluates programs until the state is finished. One that scores programs itself adds their count to `nodes`.
type Search = Callable[[SearchState, np.random.Generator], None]


def run_search(
    search: Search, language: DrawingLanguage, target: ImageArray, seed: list[int], budget: SearchBudget
) -> SearchState:
    state = SearchState(language, target, budget)
    search(state, np.random.default_rng(seed))
    return state
