"""Measures a command in a new process, and its floor: a process that only imports its libraries and loads weights."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from scenelogic.errors import ModelError

# A child inherits its parent's peak resident size, so a small process starts the measured one.
_LAUNCHER = """
import json, os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.executable, [sys.executable, *sys.argv[1:]], os.environ), 0)
print("\\n" + json.dumps([os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss]))
"""
_COMMAND = """
import atexit, sys
atexit.register(lambda: print("", " ".join(sys.modules), sep="\\n", end=""))
from scenelogic.cli import main
main()
"""
_BATCH = """
import sys, time
from scenelogic.cli import app
for path in sys.argv[2:]:
    start = time.process_time()
    if status := app([sys.argv[1], "--batch", path], standalone_mode=False):
        raise RuntimeError(f"the batch {path} has exit status {status}")
print(time.process_time() - start, end="")
"""
# Some names in `sys.modules` are aliases that cannot be imported. The collector is configured as in the command.
_FLOOR = """
import contextlib, gc, sys
gc.set_threshold(100_000)
for name in sys.argv[1:]:
    with contextlib.suppress(ImportError):
        __import__(name)
{statements}
gc.freeze()
"""
_CPU = "sys.modules['torch'].device('cpu')"
_MODEL_LOADERS = {
    "tabletop": "from scenelogic.perception.tabletop.parser import TabletopParser; model = TabletopParser()",
    "detector": "from scenelogic.perception.photo import detector_names, detectors; "
    f"detector = detectors.load_detector(detector_names.DEFAULT_DETECTOR, {_CPU})",
    "vlm": "from scenelogic.backends.vlm_labeller import VlmLabeller; vlm = VlmLabeller()._network",
    **{
        name: "from scenelogic.backends.siglip import Siglip; "
        "from scenelogic.perception.grounding.models import DEFAULT_EMBEDDER; "
        f"{name} = Siglip(DEFAULT_EMBEDDER, {_CPU}); {parts}"
        for name, parts in {"text": "text._tokenizer, text._text_tower", "vision": "vision._vision_tower"}.items()
    },
}


class ProcessCost(NamedTuple):
    """The CPU time and peak memory of a process, and the modules that it imported from other packages."""

    seconds: float
    peak_bytes: int
    libraries: list[str]


def measure_command(arguments: Sequence[object], environment: Mapping[str, str]) -> ProcessCost:
    """Run scenelogic with `arguments`. Exit status 1, a negative result, is no failure."""
    seconds, peak_bytes, last_line = _run_python(str(arguments[0]), _COMMAND, map(str, arguments), environment)
    libraries = [name for name in last_line.split() if not name.startswith(("scenelogic", "__main__"))]
    return ProcessCost(seconds, peak_bytes, libraries)


def measure_batch(command: str, lines: Sequence[Mapping[str, object]], directory: Path) -> float:
    """Return the CPU seconds per line of `command --batch`, in a process that has run the first of `lines`."""
    paths = directory / "warm-up.jsonl", directory / "batch.jsonl"
    for path, part in zip(paths, (lines[:1], lines[1:]), strict=True):
        path.write_text("\n".join(json.dumps(line, default=str) for line in part))
    *_, last_line = _run_python(f"{command} --batch", _BATCH, [command, *map(str, paths)], {})
    return float(last_line) / (len(lines) - 1)


def measure_floor(libraries: Sequence[str], models: Iterable[str]) -> float:
    """Return the CPU seconds to import `libraries` and load `models`, which are keys of `_MODEL_LOADERS`."""
    script = _FLOOR.format(statements="\n".join(_MODEL_LOADERS[model] for model in models))
    return _run_python("the floor", script, libraries, {})[0]


def _run_python(
    name: str, script: str, arguments: Iterable[str], environment: Mapping[str, str]
) -> tuple[float, int, str]:
    command = [sys.executable, "-c", _LAUNCHER, "-c", script, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment}, check=True)
    *_, last_line, report = result.stdout.splitlines()
    status, seconds, peak_size = json.loads(report)
    if status not in (0, 1) or "Traceback" in result.stderr:
        raise ModelError(f"`{name}` failed: {result.stderr.strip()[-300:]}")
    return seconds, peak_size * (1 if sys.platform == "darwin" else 1024), last_line
