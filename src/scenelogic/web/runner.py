"""Runs actions in the server's two worker pools."""

import os
import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import scenelogic
from scenelogic.api import Options
from scenelogic.web.context import JobContext, JobOutput, run_action
from scenelogic.web.messages import MessageTranslator
from scenelogic.web.pages.common import EXAMPLE_TABLETOP
from scenelogic.web.workers import ProcessLimits, ProgressCallback, WorkerPool

_MAX_BACKGROUND_JOBS, _MIN_INTERACTIVE_JOBS, _MAX_INTERACTIVE_JOBS = 4, 2, 4
# A background job yields five sixths of a shared core to a question, and is not starved by other programs.
_BACKGROUND_NICENESS = 7
_MAX_THREADS = 1024


class JobRunner:
    """Tabletop questions run in the interactive pool. All other jobs run in the background pool, at a low priority.

    `threads` is for the blocking calls of `run_job`. `search_directory` holds the images that every visitor may search.
    """

    def __init__(self, options: Options, search_directory: Path | None, uploads_root: Path) -> None:
        self._uploads_root = uploads_root
        self.options, self.search_directory = options, search_directory and search_directory.absolute()
        # A result names its model, which may be a path.
        model_paths = [Path(value) for value in vars(options).values() if isinstance(value, str | os.PathLike)]
        self._hidden_directories = [path.parent for path in model_paths if path.is_absolute() and path.parent.name]
        self._hidden_directories += [self.search_directory] if self.search_directory else []
        self.threads = ThreadPoolExecutor(_MAX_THREADS)
        core_count = os.process_cpu_count() or 1
        job_count = min(max(core_count, _MIN_INTERACTIVE_JOBS), _MAX_INTERACTIVE_JOBS)
        # With more threads than cores, each question would spin at barriers until its other threads were scheduled.
        limits = ProcessLimits(thread_count=max(core_count // job_count, 1))
        warm_up = partial(_answer_example, options) if core_count > 1 else None
        self._interactive = WorkerPool(job_count, max_jobs_per_owner=1, limits=limits, warm_up=warm_up)
        self._background = WorkerPool(
            _MAX_BACKGROUND_JOBS, max_jobs_per_owner=2, limits=ProcessLimits(niceness=_BACKGROUND_NICENESS)
        )

    def make_context(self, directory: Path, cache_directory: Path, translator: MessageTranslator) -> JobContext:
        """Return the context of a job that writes to `directory`. What it sees in uploads is cached privately."""
        options = replace(self.options, cache=self.options.cache and cache_directory)
        hidden = [*translator.directories, directory, *self._hidden_directories]
        translator = replace(translator, directories=hidden)
        return JobContext(options, directory, translator, self._uploads_root, self.search_directory, self.options.cache)

    def run_job[R](
        self,
        function: Callable[..., R],
        arguments: Mapping[str, Any],
        context: JobContext,
        owner: Hashable,
        on_progress: ProgressCallback,
        stop: threading.Event,
    ) -> JobOutput[R]:
        """Call `function` in a worker, and wait for its output. See `WorkerPool.run_task` for the errors."""
        pool = self._interactive if context.is_interactive else self._background
        uploads = tuple(value for value in arguments.values() if isinstance(value, Path))
        output = pool.run_task(partial(run_action, function, arguments, context), owner, on_progress, stop, uploads[:1])
        background_context = replace(context, is_interactive=False)
        return output or self.run_job(function, arguments, background_context, owner, on_progress, stop)

    def release_idle_workers(self, min_idle_seconds: float) -> None:
        for pool in (self._interactive, self._background):
            pool.release_idle_workers(min_idle_seconds)

    def close(self) -> None:
        for pool in (self._interactive, self._background):
            pool.close()
        self.threads.shutdown()


def _answer_example(options: Options, on_progress: ProgressCallback) -> None:
    """Load everything that a tabletop question needs."""
    tabletop_options = Options(device=options.device, weights=options.weights, cache=False)
    scenelogic.ask(EXAMPLE_TABLETOP, "How many cubes are there?", tabletop_options)
