"""Batch jobs: read a directory or a JSON Lines file, and write one row for each input."""

from scenelogic.batch.commands import ASK, CHECK, SEE
from scenelogic.batch.job import Job

__all__ = ["ASK", "CHECK", "SEE", "Job"]
