"""Measures the time of calls and commands."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence

from scenelogic.errors import ModelError

COMMAND = [sys.executable, "-m", "scenelogic"]


def time_call[T](job: Callable[[], T], clock: Callable[[], float] = time.perf_counter) -> tuple[T, float]:
    """Return the result of `job` and its duration in seconds."""
    start = clock()
    return job(), clock() - start


def measure_median_seconds(jobs: Sequence[Callable[[], object]]) -> float:
    """Return the median duration of `jobs`. The first is a warm-up, and is excluded."""
    return statistics.median([time_call(job)[1] for job in jobs][1:])


def run_command(arguments: Sequence[object], **environment: str) -> None:
    """Run scenelogic, and raise ModelError on failure so that it is not timed as a success. Status 1 is no failure."""
    command, env = [*COMMAND, *map(str, arguments)], os.environ | environment
    result = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=env)
    if result.returncode not in (0, 1) or "Traceback" in result.stderr:
        raise ModelError(f"`{arguments[0]}` failed: {result.stderr.strip()[-300:]}")
