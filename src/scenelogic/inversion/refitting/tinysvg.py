"""The refitting search of TinySVG: fits shapes to the image, then solves for a layout that positions them."""

from functools import partial

import numpy as np

from scenelogic.inversion.languages.goals import GOAL_SQUARED_ERROR
from scenelogic.inversion.refitting.layout import solve_layout
from scenelogic.inversion.refitting.marks import Geometry, Mark, MarkModel
from scenelogic.inversion.refitting.stack import LayerStack, Refitter
from scenelogic.inversion.search import SearchState, get_history

# The error that a shape must remove to be kept.
_COST = 5
# The maximum rounds without improvement: for a stack that misses the goal or has too many shapes, and for any other.
_STALE_ROUNDS, _POLISH_ROUNDS = 100, 4
_FITTING_TIME_SHARE = 0.7
_EMPTY_MARK = Mark(Geometry("Rectangle", 0, 0, 0, 224, 224), "none", "none")


def refit_marks(state: SearchState, rng: np.random.Generator, most: int = 16) -> None:
    model, language = MarkModel(state), state.language
    allowed = GOAL_SQUARED_ERROR * state.target.size
    deadline = _FITTING_TIME_SHARE * state.budget.seconds
    refitter = Refitter(model, most, _COST, rng, lambda: state.is_exhausted or state.seconds > deadline)

    def get_round_limit(stack: LayerStack[Mark]) -> int:
        if stack.error >= allowed or len(stack.layers) > language.most_shapes:
            return _STALE_ROUNDS
        return _POLISH_ROUNDS if len(stack.layers) > 1 else 0

    stack = refitter.find_best(get_round_limit)
    has_move = "Move" in language.grammar.by_name
    solve = partial(solve_layout, with_offsets=not has_move, should_stop=lambda: state.is_exhausted)
    while not (program := solve(model.list_placements(stack.layers or (_EMPTY_MARK,)))):
        # After the timeout, dropping half of the marks is faster than retrying after each removal.
        stack = refitter.shorten(stack, len(stack.layers) // 2 if state.is_exhausted else len(stack.layers) - 1)
    state.drafts += [(step.move, model.render(step.layers)) for step in get_history(stack)[1:]]
    state.evaluate(program, "solve for the layout")
