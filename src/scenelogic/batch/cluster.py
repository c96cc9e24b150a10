"""An executor that distributes a job's items over a Ray cluster."""

import logging
import math
import os
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial
from itertools import batched, chain, islice
from pathlib import Path
from sys import stderr
from typing import Any
from unittest.mock import patch

from scenelogic.api.executor import ChunkFunction, Executor
from scenelogic.errors import ModelError, SceneLogicError, summarize_error, translate_missing_extras

LOCAL = "local"

# The number of items per worker that are read at a time, which bounds memory for a job of any length.
_WINDOW_SIZE = 2048
_MAX_BLOCK_SIZE = 32

# Ray reads these when it is imported.
_LOCAL_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextmanager
def on_ray(address: str = LOCAL) -> Iterator[Executor]:
    """Yield an executor for the cluster at `address`. The default starts a cluster on this machine.

    Workers outlive their tasks, so each loads its models once. The tasks of a worker that dies are retried.
    """
    with patch.dict(os.environ, _LOCAL_ENVIRONMENT if address == LOCAL else {}):
        with translate_missing_extras():
            import ray
        try:
            yield partial(_run_on_cluster, address)
        finally:
            ray.shutdown()


def _connect_to_cluster(address: str) -> None:
    import ray
    from ray._private.node import Node

    # Even with the dashboard and statistics off, the dashboard's process asks cloud providers' metadata servers where
    # it is. Nothing else needs that process.
    try:
        with patch.object(Node, "start_api_server"), redirect_stdout(stderr):
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, ignore_reinit_error=True)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise ModelError(f"cannot use the Ray cluster at {address}: {summarize_error(error)}") from None
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)


def _run_on_cluster[T, R](address: str, function: ChunkFunction[T, R], items: Iterable[T]) -> Iterator[R]:
    import ray

    remaining = iter(items)
    if not (first := list(islice(remaining, 1))):
        return
    _connect_to_cluster(address)
    resources = ray.cluster_resources()
    workers, gpus = max(int(resources.get("CPU", 1)), 1), resources.get("GPU", 0)
    # Ray hides the GPUs from a task that requests none. Up to four workers share one.
    gpu_fraction = 1 / min(math.ceil(workers / gpus), 4) if gpus else 0
    for window in batched(chain(first, remaining), _WINDOW_SIZE * workers, strict=False):
        length = min(_MAX_BLOCK_SIZE, math.ceil(len(window) / (4 * workers)))
        blocks = [{"items": pickle.dumps(list(chunk))} for chunk in batched(window, length, strict=False)]
        inputs = ray.data.from_items(blocks, override_num_blocks=len(blocks))
        outputs = inputs.map(partial(_run_block, function, Path.cwd()), num_gpus=gpu_fraction)
        try:
            for block in outputs.iter_batches(batch_size=None, prefetch_batches=0):
                for results in map(pickle.loads, block["results"]):
                    if isinstance(results, SceneLogicError):
                        raise results
                    yield from results
        except ray.exceptions.RayError as error:
            raise ModelError(f"the Ray cluster failed: {str(error).strip().splitlines()[-1]}") from None


def _run_block(function: ChunkFunction[Any, Any], directory: Path, block: dict[str, Any]) -> dict[str, bytes]:
    """Apply `function` to `block`. Pickles pass only between the user's own processes, as Ray's own do."""
    # Options may name weights and models relative to the driver's working directory. A remote machine may lack it.
    with suppress(OSError):
        os.chdir(directory)
    try:
        return {"results": pickle.dumps(list(function(pickle.loads(block["items"]))))}
    except SceneLogicError as error:
        return {"results": pickle.dumps(error)}
