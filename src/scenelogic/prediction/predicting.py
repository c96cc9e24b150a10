"""Applies a Model: predicts episodes from their first frames, and plans from a frame to a goal."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from scenelogic.errors import CannotTellError, InputError, prefix_errors, quote_text
from scenelogic.formats.episodes import MAX_VALUES, Episode, LazyEpisodes
from scenelogic.formats.pictures import ImageArray
from scenelogic.prediction.goals import parse_goal
from scenelogic.prediction.predictor import MAX_MISMATCH, UNSURE_MISMATCH, GoalTest, Model, WorldState, index_actions
from scenelogic.prediction.results import Plan, Prediction

_MAX_STEPS = 10**7


def predict_episodes(
    model: Model, episodes: Sequence[Episode], truth: Sequence[Episode], given_count: int
) -> Prediction:
    """Predict `episodes` from their first `given_count` frames. `truth` is only stored, for the result's errors."""
    observations, given = [], []
    max_steps = min(MAX_VALUES // (3 * math.prod(model.frame_shape)), _MAX_STEPS // len(episodes))
    for index, episode in enumerate(episodes):
        name = episode.name or str(index)
        with prefix_errors(f"episode {quote_text(name)}"):
            if len(episode.action) > max_steps:
                limit = f"for so many episodes of this size the limit is {max_steps:,}"
                raise InputError(f"it has {len(episode.action):,} steps; {limit}")
            if len(episode.obs) < min(given_count, len(episode.action)):
                raise InputError(f"{given_count} frames are to be given, but obs has {len(episode.obs)}")
            index_actions(model.actions, episode.action)
            frames = episode.obs[: min(given_count, len(episode.action) + 1)].copy()
            history, actions = frames, episode.action[: len(frames) - 1].tolist()
            if episode.previous is not None and len(frames) < model.history_length:
                history, actions = np.concatenate([episode.previous, frames]), [model.actions[0], *actions]
            observations.append(model.observe(history, actions))
        given.append(Episode(frames, episode.action, name=name, previous=episode.previous))
    starts, mismatches = zip(*observations, strict=True)
    if np.median(mismatches) > MAX_MISMATCH:
        raise CannotTellError("these frames do not look like the model's training frames, so nothing was predicted")
    render_frames = model.render_rollouts(
        starts, [episode.action[len(episode.obs) - 1 :].tolist() for episode in given]
    )

    def render_episode(index: int) -> Episode:
        frames = np.concatenate([given[index].obs, render_frames(index)])
        return Episode(frames[:-1], given[index].action, frames[1:], given[index].name)

    unexplained = tuple(given[index].name for index in np.flatnonzero(np.greater(mismatches, UNSURE_MISMATCH)))
    return Prediction(model, given, truth, starts, LazyEpisodes(range(len(given)), render_episode), unexplained)


def plan_actions(model: Model, start: ImageArray, goal: ImageArray | str, max_states: int) -> Plan:
    """Search from the frame `start` to `goal`, which is a frame or an English statement."""
    plan = _search_plan(model, start, goal, max_states)
    if plan.status != "ok" and (relaxation := model.relax()):
        relaxed = _search_plan(relaxation[0], start, goal, max_states, relaxation[1])
        if relaxed.actions is not None and relaxed.actions != plan.actions:
            return relaxed
    return plan


def _search_plan(
    model: Model, start: ImageArray, goal: ImageArray | str, max_states: int, assumption: str = ""
) -> Plan:
    warnings = [model.reason and f"the model is poor: {model.reason}", assumption]

    def observe_frame(name: str, frame: ImageArray) -> WorldState:
        state, mismatch = model.observe_image(frame)
        if mismatch > MAX_MISMATCH:
            raise CannotTellError(f"the {name} does not look like the model's training frames")
        warnings.append(f"the model cannot draw all that is in the {name}" * (mismatch > UNSURE_MISMATCH))
        return state

    first = observe_frame("start", start)
    last = goal if isinstance(goal, str) else observe_frame("goal", goal)
    route = model.search(first, _defer_parsing(last, first) if isinstance(last, str) else last, max_states)
    cause = route.cause or {
        "unreachable": f"the goal is none of the {route.states:,} states that the model can reach",
        "gave_up": f"the goal was not among the first {route.states:,} states; --states raises the limit",
    }.get(route.status)
    return Plan(route, first, last, "; ".join(filter(None, [cause, next(filter(None, warnings), None)])) or None)


def _defer_parsing(statement: str, start: WorldState) -> GoalTest:
    """Return a test that parses `statement` on its first use, so that a model which cannot plan says that first."""
    get_test = cache(lambda: parse_goal(statement, start.scene.vocabulary))
    return lambda scenes: get_test()(scenes)
