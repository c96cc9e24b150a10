"""`eval cost`: the throughput of a long `see` job, on one core and on Ray, extrapolated to ten million images."""

import os
import shutil
import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path

from scenelogic.evaluation.metrics import Metrics
from scenelogic.evaluation.samples import list_photos, write_tabletops
from scenelogic.evaluation.timing import run_command, time_call
from scenelogic.progress import Progress

_IMAGE_COUNT = 10_000_000
_CORE_COUNT = 256
_DOLLARS_PER_CORE_HOUR = 0.04


def measure_cost(photos: Path | None, seed: int, progress: Progress) -> Metrics:
    """Derive the time per image from the difference between a short job and a long one, which excludes start-up."""
    with tempfile.TemporaryDirectory() as name:
        scratch, sections = Path(name), {}
        sources, counts = (list_photos(photos), (16, 96)) if photos else (write_tabletops(scratch, seed), (200, 2200))
        for count in counts:
            (scratch / str(count)).mkdir()
            for index, source in zip(range(count), cycle(sources)):
                shutil.copy(source, scratch / str(count) / f"{index}{source.suffix}")
        for executor, options, cores in (("one core", [], 1), ("Ray", ["--ray"], os.cpu_count() or 1)):
            progress(f"timing: {executor}")
            commands = (["see", scratch / str(count), "--no-cache", "--device", "cpu", *options] for count in counts)
            short, long = (time_call(partial(run_command, command, OMP_NUM_THREADS="1"))[1] for command in commands)
            per_image = (long - short) / (counts[1] - counts[0])
            hours = per_image * cores * _IMAGE_COUNT / 3600
            sections[executor] = {
                "start_seconds": short - per_image * counts[0],
                "core_ms_a_picture": 1000 * per_image * cores,
                "core_hours_for_10_million": hours,
                f"hours_on_{_CORE_COUNT}_cores": hours / _CORE_COUNT,
                "dollars": hours * _DOLLARS_PER_CORE_HOUR,
            }
    return Metrics(sections)
