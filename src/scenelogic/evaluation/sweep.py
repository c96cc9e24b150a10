"""`eval sweep`: the CPU time of every feature through each interface, at the usual size and ten times that."""

import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

from scenelogic.errors import InputError, check_choice
from scenelogic.evaluation.cold_start import measure_batch, measure_command, measure_floor
from scenelogic.evaluation.metrics import Metrics
from scenelogic.evaluation.timing import time_call
from scenelogic.evaluation.web_client import WebClient, serve_app
from scenelogic.evaluation.workloads import FEATURES, Feature, Inputs
from scenelogic.progress import Progress

# A measurement is the minimum of up to this many runs, which stop once they total this many seconds.
_MAX_RUN_COUNT, _MAX_TOTAL_SECONDS = 3, 5.0
_MIN_BATCH_SIZE, _MAX_BATCH_SIZE = 2, 16


def measure_features(data: Path | None, only: Sequence[str], seed: int, progress: Progress) -> Metrics:
    """Return a section for each feature in `only`, or else for all. Each metric has a value for each input size."""
    if os.name != "posix":
        raise InputError("the sweep needs wait4 to measure commands, which Windows lacks")
    for name in only:
        check_choice("feature", name, FEATURES)
        if FEATURES[name].needs_data and not data:
            raise InputError(f"the feature {name} needs --data")
    sections = {}
    for name in only or [name for name, feature in FEATURES.items() if data or not feature.needs_data]:
        progress(f"timing {name}")
        feature, columns = FEATURES[name], defaultdict(list)
        with (
            tempfile.TemporaryDirectory() as directory,
            patch.dict(os.environ, SCENELOGIC_CACHE=str(Path(directory, "cache"))),
            serve_app() as client,
        ):
            for size in feature.sizes:
                (input_directory := Path(directory, str(size))).mkdir()
                for metric, value in _measure_feature(
                    feature, Inputs(input_directory, data, size, seed), client
                ).items():
                    columns[metric].append(value)
        sections[f"{name}: {feature.size:,} {feature.unit}"] = dict(columns)
    return Metrics(sections)


def _measure_feature(feature: Feature, inputs: Inputs, client: WebClient) -> dict[str, float]:
    workloads = (feature.make_workload(replace(inputs, variant=variant)) for variant in range(100))
    first = next(workloads)
    # The first call loads the models, and fills the caches of the compiler and of the results.
    if needs_warm_up := inputs.size == feature.sizes[0] or feature.uses_cache:
        first.call()
    python_seconds = _repeat_measurement(lambda: time_call(next(workloads).call, time.process_time)[1])
    costs, floors = [], []

    # The command and its floor alternate, so that a change in the machine's load affects both.
    def measure_cold_start() -> float:
        with tempfile.TemporaryDirectory() as empty_cache:
            environment = {} if feature.uses_cache else {"SCENELOGIC_CACHE": empty_cache}
            costs.append(measure_command(next(workloads).command, environment))
        floors.append(measure_floor(costs[-1].libraries, feature.models))
        return costs[-1].seconds

    command_seconds = _repeat_measurement(measure_cold_start)
    metrics = {"floor": min(floors), "command": command_seconds, "python": python_seconds}
    metrics["MiB"] = max(cost.peak_bytes for cost in costs) // 2**20
    if first.has_batch:
        line_count = min(max(int(_MAX_TOTAL_SECONDS / python_seconds), _MIN_BATCH_SIZE), _MAX_BATCH_SIZE)
        lines = [next(workloads).fields for _ in range(1 + line_count)]
        metrics["batch"] = measure_batch(str(first.command[0]), lines, inputs.directory)
    if first.web_action:
        run_action = partial(client.measure_action, first.web_action, keep_uploads=feature.uses_cache)
        if needs_warm_up:
            run_action(first.fields)
        metrics["web"] = _repeat_measurement(lambda: run_action(next(workloads).fields))
    return metrics


def _repeat_measurement(measure_seconds: Callable[[], float]) -> float:
    seconds: list[float] = []
    while len(seconds) < _MAX_RUN_COUNT and sum(seconds) < _MAX_TOTAL_SECONDS:
        seconds.append(measure_seconds())
    return min(seconds)
