"""`eval dynamics --data` and `--env`: prediction on episode files, and planning in a Gymnasium environment."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from scenelogic.api import Options, dynamics
from scenelogic.errors import CannotTellError, InputError
from scenelogic.evaluation.decision_tree import score_decision_tree
from scenelogic.evaluation.memory import get_peak_bytes
from scenelogic.evaluation.metrics import Metrics, make_rate
from scenelogic.evaluation.timing import time_call
from scenelogic.formats.episodes import Episode, read_episodes
from scenelogic.formats.pictures import ImageArray
from scenelogic.prediction.predictor import Model
from scenelogic.prediction.rewriting.predictor import RuleModel
from scenelogic.progress import Progress
from scenelogic.worlds.recording import make_environment, record_episodes

_TRAINING_STEPS, _MAX_GOAL_DISTANCE = 20, 20
_ROLLOUT_SHAPE, _TIMED_STEPS = (4096, 50), 2000


@dataclass(frozen=True)
class DynamicsEvalConfig:
    models: Sequence[str]
    seed: int
    device: str | None
    progress: Progress


def evaluate_files(directory: Path, config: DynamicsEvalConfig, max_episodes: int) -> Metrics:
    """Learn with default options, and predict whole episodes from as many frames as determine a state."""
    names = sorted(path.name.removesuffix("_train.h5") for path in directory.glob("*_train.h5"))
    names = [name for name in names if (directory / f"{name}_eval.h5").exists()]
    if not names:
        raise InputError(f"{directory} holds no pair of files NAME_train.h5 and NAME_eval.h5")
    sections = {}
    for name, kind in product(names, config.models):
        config.progress(f"{name}, {kind}")
        model, seconds = _learn_model(read_episodes(directory / f"{name}_train.h5")[:max_episodes], kind, config)
        truth = list(read_episodes(directory / f"{name}_eval.h5"))
        prediction = dynamics.predict(model, truth, given=model.history_length)
        if (errors := prediction.errors) is None:
            raise InputError(f"{name}_eval.h5 has no next_obs to score against")
        pairs = zip(prediction.episodes, truth, strict=True)
        exact_count = sum(np.array_equal(np.asarray(one.next_obs), np.asarray(other.next_obs)) for one, other in pairs)
        metrics: dict[str, Any] = {
            "mse_over_standing_still": errors[0] / (errors[1] or 1),
            "exact_episodes": make_rate(exact_count, len(truth)),
            "rules": len(model.rules),
            "learning_seconds": round(seconds, 1),
            "peak_megabytes": get_peak_bytes() >> 20,
        }
        if isinstance(model, RuleModel):
            tree_count, leaf_count = score_decision_tree(model, truth, config.seed)
            metrics |= {"tree_exact_episodes": make_rate(tree_count, len(truth)), "tree_leaves": leaf_count}
        sections[f"{name} {model.kind}"] = metrics
    return Metrics(sections)


def evaluate_environment(
    env_id: str,
    options: Mapping[str, Any],
    data: Path | None,
    config: DynamicsEvalConfig,
    episode_count: int,
    goal_count: int,
) -> Metrics:
    """Learn from `data` or from random episodes, then execute plans in the environment and compare step rates."""
    if data:
        episodes: Sequence[Episode] = read_episodes(data)[:episode_count]
    else:
        episodes = list(record_episodes(make_environment(env_id, options), episode_count, _TRAINING_STEPS, config.seed))
    sections = {}
    with closing(make_environment(env_id, options)) as environment:
        for kind in config.models:
            model, _ = _learn_model(episodes, kind, config)
            metrics = _score_plans(model, environment, goal_count, config.seed) if goal_count else {}
            sections[f"{env_id} {model.kind}"] = metrics | (
                _time_rollouts(model, environment) if isinstance(model, RuleModel) else {}
            )
    return Metrics(sections)


def _learn_model(episodes: Sequence[Episode], kind: str, config: DynamicsEvalConfig) -> tuple[Model, float]:
    return time_call(
        partial(dynamics.learn, episodes, None, Options(device=config.device), model=kind, seed=config.seed)
    )


def _execute_actions(environment: Any, seed: int, actions: Sequence[int]) -> tuple[ImageArray, bool]:
    """Return the frame after `actions` from the start that `seed` gives, and whether the episode has ended."""
    environment.reset(seed=seed)
    has_ended = any(any(environment.step(action)[2:4]) for action in actions)
    return np.array(environment.render()), has_ended


def _sample_goal(environment: Any, seed: int, actions: Sequence[int]) -> tuple[ImageArray, int]:
    """Return a frame and the length of a path to it, which is uniform up to the limit.

    A random depth-first search of the environment never repeats a frame, so its paths do not wander in circles.
    """
    rng = np.random.default_rng(seed)
    length, frame = 1 + int(rng.integers(_MAX_GOAL_DISTANCE)), _execute_actions(environment, seed, ())[0]
    stack: list[tuple[int, ...]] = [()]
    visited, goal = {frame.tobytes()}, (frame, 0)
    while stack and goal[1] < length:
        parent = stack.pop()
        for action in rng.permutation(actions).tolist():
            frame, has_ended = _execute_actions(environment, seed, (*parent, action))
            if frame.tobytes() not in visited:
                visited.add(frame.tobytes())
                goal = (frame, len(parent) + 1) if len(parent) >= goal[1] else goal
                stack += [] if has_ended else [(*parent, action)]
    return goal


def _score_plans(model: Model, environment: Any, goal_count: int, seed: int) -> dict[str, Any]:
    reached, distances, seconds = 0, [], 0.0
    for start_seed in np.random.default_rng(seed + 1).integers(2**31, size=goal_count).tolist():
        goal, distance = _sample_goal(environment, start_seed, model.actions)
        start, began = _execute_actions(environment, start_seed, ())[0], time.perf_counter()
        try:
            actions = dynamics.plan(model, start, goal).actions
        except CannotTellError:
            actions = None
        seconds += time.perf_counter() - began
        reached += actions is not None and np.array_equal(_execute_actions(environment, start_seed, actions)[0], goal)
        distances.append(distance)
    return {
        "goals_reached": make_rate(reached, goal_count),
        "mean_path_length": round(float(np.mean(distances)), 1),
        "seconds_per_plan": round(seconds / goal_count, 2),
    }


def _time_rollouts(model: RuleModel, environment: Any) -> dict[str, Any]:
    """Compare batched steps of the rules with steps of the environment, both without drawing."""
    rng, game, recording = np.random.default_rng(0), model.game, model.recording
    boards = game.start_boards(recording.tiles[rng.choice(recording.starts, _ROLLOUT_SHAPE[0])])
    actions = rng.integers(len(model.actions), size=_ROLLOUT_SHAPE)
    rate = actions.size / time_call(partial(game.roll_out, boards, actions))[1]
    environment.reset(seed=0)
    seconds = 0.0
    for action in rng.choice(model.actions, _TIMED_STEPS).tolist():
        outcome, duration = time_call(partial(environment.step, action))
        seconds += duration
        if any(outcome[2:4]):
            environment.reset()
    return {
        "rollout_steps_per_second": round(rate),
        "environment_steps_per_second": round(_TIMED_STEPS / seconds),
        "speedup": round(rate * seconds / _TIMED_STEPS),
    }
