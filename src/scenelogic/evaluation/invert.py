"""`eval invert`: the fraction of drawings that each search solves, as a function of nodes and of seconds."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from scenelogic.api.inverting import REFITTED_LANGUAGES, choose_search
from scenelogic.errors import InputError
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.evaluation.plots import RateChart, list_budgets, write_plot
from scenelogic.formats.pictures import ImageArray, read_picture
from scenelogic.inversion.diffusion.rules import get_rules
from scenelogic.inversion.languages import DrawingLanguage
from scenelogic.inversion.search import Search, SearchBudget, SearchState, run_search
from scenelogic.progress import Progress, ignore_progress

_TARGET_COUNT = 32
_POLICY_SEARCHES = ("rollouts", "beam")


def evaluate_invert(
    language: DrawingLanguage,
    data: Path | None = None,
    *,
    searches: Sequence[str] | None = None,
    limit: int | None = None,
    nodes: int = 1000,
    seconds: float = 2,
    seed: int = 0,
    weights: Path | None = None,
    device: str | None = None,
    plot: Path | None = None,
    progress: Progress = ignore_progress,
) -> Metrics:
    """Evaluate `searches` on the images in `data`, or on random programs. A budget of 0 omits its curve."""
    if not (nodes > 0 or seconds > 0):
        raise InputError("there is nothing to measure: give --nodes or --seconds a budget above 0")
    targets = _read_targets(language, data, limit) if data else _sample_targets(language, limit or _TARGET_COUNT, seed)
    chosen = {
        name: choose_search(language, name, weights if name in (*_POLICY_SEARCHES, "default") else None, device)
        for name in searches
        or ["random", *_POLICY_SEARCHES, *["refitting"] * (language.name in REFITTED_LANGUAGES), "default"]
    }
    ranges = ("nodes", 10, nodes), ("seconds", 0.01, seconds)
    budgets = {unit: list_budgets(low, high) for unit, low, high in ranges if high}
    counter, costs = RateCounter(), dict[str, dict[str, Any]]()
    for name, search in chosen.items():
        progress(f"{name}: {len(targets)} images")
        start = time.process_time()
        runs = [_search_target(language, image, search, nodes, seconds, [seed, i]) for i, image in enumerate(targets)]
        node_count = sum(state.nodes for run in runs for state in set(run.values()))
        costs[name] = {"cpu_ms_a_node": 1000 * (time.process_time() - start) / node_count}
        for unit, limits in budgets.items():
            for x in limits:
                solved = sum(run[unit].best.solved and getattr(run[unit].best, unit) <= x for run in runs)
                counter.add(name, f"solved in {x:g} {unit}", solved, len(runs))
    rates = counter.get_rates()
    if plot:
        charts = []
        for unit, limits in budgets.items():
            curves = {name: [rates[name][f"solved in {x:g} {unit}"]["accuracy"] for x in limits] for name in chosen}
            charts.append(RateChart(f"{language.name}, {len(targets)} images", unit, limits, curves))
        write_plot(plot, "solved", charts)
    setup = {"language": language.name, "pictures": len(targets), "torch_threads": torch.get_num_threads()}
    return Metrics({"setup": setup} | {name: rates[name] | costs[name] for name in chosen})


def _search_target(
    language: DrawingLanguage, target: ImageArray, search: Search, nodes: int, seconds: float, seed: list[int]
) -> dict[str, SearchState]:
    """Return a finished search for each curve. One serves both, unless it timed out before using its `nodes`."""

    run = partial(run_search, search, language, target, seed)
    timed = run(SearchBudget(seconds=seconds)) if seconds else None
    counted = timed if timed and (timed.best.solved or timed.nodes >= nodes) else run(SearchBudget(nodes=nodes))
    return {"nodes": counted, "seconds": timed or counted}


def _read_targets(language: DrawingLanguage, data: Path, limit: int | None) -> list[ImageArray]:
    directories = [data / language.name, data / language.name.replace("-", "_"), data / "png", data]
    directory = next((path for path in directories if path.is_dir()), data)
    paths = sorted(directory.glob("*.[pP][nN][gG]"))[:limit]
    if not paths:
        raise InputError(f"there are no .png images in {directory}")
    is_grey = _sample_targets(language, 1, 0)[0].ndim == 2
    targets = []
    for path in paths:
        image = read_picture(path)
        if image.shape[:2] != (language.size, language.size):
            raise InputError(f"{path} must be {language.size} pixels square, as {language.name} draws it")
        targets.append(image.mean(axis=2).round().astype(np.uint8) if is_grey else image)
    return targets


def _sample_targets(language: DrawingLanguage, count: int, seed: int) -> list[ImageArray]:
    # A separate random stream, which no training set shares.
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1,)))
    goals = [get_rules(language).sample_goal(rng) for _ in range(count)]
    return [language.imitate(goal, rng) if language.imitate else language.render(goal) for goal in goals]
