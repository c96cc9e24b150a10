"""`eval dynamics`: prediction and planning in the block-pushing world."""

import tempfile
import time
from collections.abc import Sequence
from itertools import pairwise, permutations
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from scenelogic.api import dynamics, factories
from scenelogic.errors import check_choice
from scenelogic.evaluation.games import DynamicsEvalConfig
from scenelogic.evaluation.memory import get_peak_bytes
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.evaluation.timing import time_call
from scenelogic.prediction.cosmos import learning
from scenelogic.prediction.cosmos.config import ModelKind
from scenelogic.prediction.cosmos.model import WorldModel
from scenelogic.prediction.cosmos.scoring import compute_step_errors
from scenelogic.prediction.predictor import Model
from scenelogic.worlds.pushing import RULES, Pushing

SETTINGS = {f"{rule}-{objects}": (rule, objects) for rule in RULES for objects in (3, 5)}

_TRAINING_STEPS, _HORIZON = 16, 10


def evaluate_world(
    settings: Sequence[str] | None, config: DynamicsEvalConfig, *, episodes: int, tests: int, goals: int, size: int
) -> Metrics:
    for setting in settings or ():
        check_choice("setting", setting, SETTINGS)
    worlds = {setting: Pushing(*SETTINGS[setting], size) for setting in settings or SETTINGS}
    for name in config.models:
        check_choice("network", name, dynamics.NETWORK_KINDS)
    kinds, device = cast(Sequence[ModelKind], config.models), factories.get_device(config.device)
    sections = {}
    for setting, world in worlds.items():
        start = _read_clocks()
        survey = learning.prepare_data(world.episodes("train", episodes, _TRAINING_STEPS, config.seed), config.progress)
        survey_seconds = _read_clocks() - start
        for kind in kinds:
            config.progress(f"{setting}, {kind}")
            start = _read_clocks()
            with tempfile.TemporaryDirectory() as scratch:
                trained = learning.train_model(survey, kind, config.seed, device, Path(scratch), config.progress)
            model = learning.verify_model(trained, survey, config.seed)
            seconds, cpu_seconds = (survey_seconds + _read_clocks() - start).round(1).tolist()
            errors = compute_step_errors(trained, world.episodes("eval", tests, _HORIZON, config.seed))
            sections[f"{setting} {kind}"] = {
                "mse": errors.mse,
                "nothing_moves_mse": errors.still_mse,
                "autoencoder_mse": errors.autoencoder_mse,
                **_score_positions(trained, world, tests, config.seed),
                **(_score_planning(model, world, goals, config.seed) if kind == "cosmos" and goals else {}),
                "rule_agreement": model.agreement,
                "learning_seconds": seconds,
                "learning_cpu_seconds": cpu_seconds,
                "peak_megabytes": get_peak_bytes() >> 20,
            }
    return Metrics(sections)


def _read_clocks() -> np.typing.NDArray[np.float64]:
    return np.array([time.perf_counter(), time.process_time()])


def _score_positions(model: WorldModel, world: Pushing, tests: int, seed: int) -> dict[str, Any]:
    """Score rollouts from first frames. Objects are identified by their initial cells, and scored by their cells."""
    episodes = [world.sample_trajectory("eval", _HORIZON, seed, index) for index in range(tests)]
    frames = ([world.draw(blocks, path[step]) for blocks, path, _ in episodes] for step in (0, 1))
    initial, successors = (model.objects(map(model.read, batch)) for batch in frames)
    actions = model.indices([actions for *_, actions in episodes])
    paths, duration = time_call(lambda: model.roll_out(initial, actions).cpu())
    centres = model.stage.corners[model.decoder.places(paths).numpy()] + np.divide(model.blueprint.window, 2)
    cells = centres // (world.size // world.side)
    truth = np.array([np.array(path)[:, np.lexsort(np.array(path[0]).T[::-1])] for _, path, _ in episodes])
    counter = RateCounter()
    for prefix, predictions in (("", cells), ("nothing_moves_", truth[:, :1].repeat(_HORIZON, axis=1))):
        for step in (1, _HORIZON):
            correct = sum(map(np.array_equal, predictions[:, step - 1], truth[:, step], strict=True))
            counter.add("", f"{prefix}exact_after_{step}", correct, tests)
    # A state that occurs twice would tie with itself.
    distinct = list({(blocks, path[1]): row for row, (blocks, path, _) in enumerate(episodes)}.values())
    with torch.no_grad():
        states = initial.at(paths[:, 0].to(model.device)), initial, successors
        estimate, static, true = (model.network.encode_objects(state[distinct]).cpu() for state in states)
    ranks = {
        "eq_mrr": compute_equivariant_mrr(estimate, true),
        "nothing_moves_eq_mrr": compute_equivariant_mrr(static, true),
    }
    return {**counter.get_rates()[""], **ranks, "rollout_steps_per_second": round(actions.numel() / duration)}


def compute_equivariant_mrr(predicted: Tensor, true: Tensor) -> float:
    """Return the mean reciprocal rank of each state in `true`, under the best slot permutation. Ties are misses."""
    slots = true.shape[1]
    orders = torch.eye(slots)[torch.tensor(list(permutations(range(slots))))].flatten(1).double()
    ranks = []
    for row, state in enumerate(predicted):
        distances = ((state[:, None] - true[:, None]).square().sum(-1).flatten(1).double() @ orders.T).amin(-1)
        ranks.append(int((distances <= distances[row] + 1e-9).sum()))
    return float(np.mean(1 / np.array(ranks)))


def _score_planning(model: Model, world: Pushing, goals: int, seed: int) -> dict[str, Any]:
    """Plan for goals that are ten unblocked random moves away, and execute the plans in the true world."""
    counter, start = RateCounter(), time.perf_counter()
    for index in range(goals):
        blocks, path, _ = world.sample_trajectory("eval", 20 * _HORIZON, seed + 1, index)
        changes = [after for before, after in pairwise(path) if after != before]
        cells, goal = path[0], [path[0], *changes][: _HORIZON + 1][-1]
        for action in dynamics.plan(model, world.draw(blocks, cells), world.draw(blocks, goal)).actions or ():
            cells = world.step(blocks, cells, action)
        counter.add("", "goals_reached", cells == goal)
    return {**counter.get_rates()[""], "seconds_per_plan": round((time.perf_counter() - start) / goals, 2)}
