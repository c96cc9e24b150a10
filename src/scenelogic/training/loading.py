"""Prepares training data in worker processes, so that data loading does not stall a GPU."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import cv2
import numba
import torch
from torch.utils.data import DataLoader, Dataset

_MAX_WORKER_COUNT = 15


class _FunctionDataset(Dataset[Any]):
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def __getitem__(self, key: Any) -> Any:
        return self.function(key)


def choose_worker_count(device: torch.device) -> int:
    """Return 0 for a CPU, whose cores the network needs, and otherwise one worker for each spare core."""
    return 0 if device.type == "cpu" else min((os.process_cpu_count() or 1) - 1, _MAX_WORKER_COUNT)


def map_in_workers[Key](function: Callable[[Key], Any], keys: Iterable[Key], worker_count: int) -> Iterator[Any]:
    """Yield `function(key)` for each key in order, with NumPy arrays converted to tensors.

    `keys` is consumed in this process, two keys per worker ahead of the results. `function` must be picklable.
    """
    yield from DataLoader(
        _FunctionDataset(function),
        batch_size=None,
        sampler=keys,
        num_workers=worker_count,
        worker_init_fn=_limit_threads,
        multiprocessing_context="spawn" if worker_count else None,
        generator=torch.Generator(),
    )


class BatchLoader[Key]:
    """Loads the batches of consecutive steps, from the first step requested, which is not 0 after a resume."""

    def __init__(
        self, build_batch: Callable[[Key], Any], get_key: Callable[[int], Key], step_count: int, worker_count: int
    ) -> None:
        self._build_batch, self._get_key = build_batch, get_key
        self._step_count, self._worker_count = step_count, worker_count
        self._batches: Iterator[Any] | None = None

    def load_batch(self, step: int) -> Any:
        if self._batches is None:
            keys = map(self._get_key, range(step, self._step_count))
            self._batches = map_in_workers(self._build_batch, keys, self._worker_count)
        batch = next(self._batches)
        if step + 1 == self._step_count:
            self._batches = None  # shuts the workers down
        return batch


def _limit_threads(worker_id: int) -> None:
    cv2.setNumThreads(1)
    numba.set_num_threads(1)
