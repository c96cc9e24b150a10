"""The directories in which a network's training keeps its checkpoints."""

import shutil
from pathlib import Path

CHECKPOINT_PREFIX = ".learning-"


def discard_checkpoints(directory: Path) -> None:
    """Delete all checkpoints in `directory`, including those of earlier runs on other data."""
    for run_directory in directory.glob(CHECKPOINT_PREFIX + "[0-9a-f]" * 12):
        shutil.rmtree(run_directory, ignore_errors=True)
