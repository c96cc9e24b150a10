"""Worker processes. A job in its own process can be stopped at any point, and never holds the server's GIL."""

import io
import multiprocessing
import os
import re
import signal
import sys
import threading
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from scenelogic.api.executor import UnexpectedError, wrap_unexpected_errors
from scenelogic.errors import SceneLogicError

_POLL_SECONDS, _MAX_SILENT_WAIT_SECONDS = 0.05, 0.1
# Starting a worker and loading its models takes seconds, so a busy or stopped one gets this long to become idle.
_GRACE_SECONDS = 1.5
_MAX_REMEMBERED_KEYS = 16
_DOWNLOAD_MESSAGE = re.compile(r"Downloading .*|\d+%\|.*")
_CONTEXT = multiprocessing.get_context("spawn")


class ProgressUpdate(NamedTuple):
    message: str
    image_url: str | None = None


class ProcessLimits(NamedTuple):
    """A worker's scheduling priority, and its number of inference threads. None leaves that to torch."""

    niceness: int = 0
    thread_count: int | None = None


type ProgressCallback = Callable[[ProgressUpdate], object]
type Task[R] = Callable[[ProgressCallback], R]


class JobStoppedError(Exception):
    """The job's stop event was set."""


class JobFailedError(Exception):
    """The job raised an error or its process exited. `span` is that of a `ProgramError`."""

    def __init__(self, message: str, span: tuple[int, int] | None = None) -> None:
        super().__init__(message, span)
        self.message, self.span = message, span


@dataclass(eq=False)
class _Request:
    owner: Hashable
    key: Hashable = None


class WorkerPool:
    """A thread-safe pool of at most `max_workers` processes, which start on demand and keep their models loaded.

    Jobs start in the order of their arrival. With a `warm_up` task, a further worker runs that before it takes jobs,
    so that no job waits for its models while a loaded worker may become idle.
    """

    def __init__(
        self,
        max_workers: int,
        *,
        max_jobs_per_owner: int,
        limits: ProcessLimits = ProcessLimits(),  # noqa: B008 (it is immutable)
        warm_up: Task[object] | None = None,
    ) -> None:
        self._max_workers, self._max_jobs_per_owner = max_workers, max_jobs_per_owner
        self._limits, self._warm_up = limits, warm_up
        self._idle: list[_Worker] = []
        self._busy: list[_Worker] = []
        self._queue: list[_Request] = []
        self._condition = threading.Condition()
        self._is_closed = False

    def run_task[R](
        self, task: Task[R], owner: Hashable, on_progress: ProgressCallback, stop: threading.Event, key: Hashable = None
    ) -> R:
        """Run `task` in a worker, and return its result. Tasks with one `key` share what a worker has cached.

        Raises:
            JobFailedError: `task` raised an exception, or the worker exited.
            JobStoppedError: `stop` was set, or the pool was closed.
        """
        with self._condition:
            self._queue.append(request := _Request(owner, key))
            try:
                worker = self._wait_for_worker(request, on_progress, stop)
            finally:
                self._queue.remove(request)
                self._condition.notify_all()
        return self._run_and_release(worker, task, on_progress, stop)

    def _run_and_release[R](
        self, worker: _Worker, task: Task[R], on_progress: ProgressCallback, stop: threading.Event
    ) -> R:
        try:
            result: R = worker.run_task(task, on_progress, stop)
            return result
        finally:
            with self._condition:
                self._busy.remove(worker)
                worker.timestamp = time.monotonic()
                if worker.is_alive:
                    self._idle.append(worker)
                self._condition.notify_all()

    def _wait_for_worker(self, request: _Request, on_progress: ProgressCallback, stop: threading.Event) -> _Worker:
        start_time, is_reported = time.monotonic(), False
        while not (stop.is_set() or self._is_closed):
            job_counts = Counter(worker.owner for worker in self._busy)
            eligible = [other for other in self._queue if job_counts[other.owner] < self._max_jobs_per_owner]
            if request in eligible and (worker := self._find_worker(eligible[: eligible.index(request) + 1])):
                if is_reported:
                    on_progress(ProgressUpdate("Running"))
                return self._assign_worker(worker, request)
            if time.monotonic() - start_time > _MAX_SILENT_WAIT_SECONDS:
                if not is_reported:
                    on_progress(ProgressUpdate("Waiting for other jobs to finish"))
                if request in eligible:
                    self._start_spare_worker()
                is_reported = True
            self._condition.wait(_POLL_SECONDS)
        raise JobStoppedError

    def _find_worker(self, requests: Sequence[_Request]) -> _Worker | None:
        """Return a worker for the last of `requests`, after the earlier ones have chosen theirs."""
        self._idle = [worker for worker in self._idle if worker.is_alive]
        remaining, chosen = [*self._idle], None
        active = [worker for worker in self._busy if time.monotonic() - worker.timestamp < _GRACE_SECONDS]
        for request in requests:
            cached = [worker for worker in [*active, *remaining] if request.key and request.key in worker.keys]
            # The most recently used worker is the most likely to have the job's models loaded.
            if chosen := next((worker for worker in reversed(cached or remaining) if worker in remaining), None):
                remaining.remove(chosen)
        can_start = not self._busy or not (active or self._warm_up or len(self._busy) >= self._max_workers)
        return chosen or (_Worker(self._limits) if can_start and not self._idle and len(requests) == 1 else None)

    def _assign_worker(self, worker: _Worker, request: _Request) -> _Worker:
        worker.timestamp, worker.owner = time.monotonic(), request.owner
        worker.keys.append(request.key)
        self._idle = [other for other in self._idle if other is not worker]
        self._busy.append(worker)
        return worker

    def _start_spare_worker(self) -> None:
        is_starting = any(worker.owner is self for worker in self._busy)
        if not (task := self._warm_up) or is_starting or self._idle or len(self._busy) >= self._max_workers:
            return
        worker = self._assign_worker(_Worker(self._limits), _Request(self))

        def run_warm_up() -> None:
            # A job that needs the model reports the same error.
            with suppress(JobFailedError):
                self._run_and_release(worker, task, lambda update: None, threading.Event())

        threading.Thread(target=run_warm_up, daemon=True).start()

    def release_idle_workers(self, min_idle_seconds: float) -> None:
        """Terminate the workers that have been idle for `min_idle_seconds`, except the most recently used one."""
        with self._condition:
            while len(self._idle) > 1 and time.monotonic() - self._idle[0].timestamp > min_idle_seconds:
                self._idle.pop(0).kill()

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            for worker in [*self._idle, *self._busy]:
                worker.kill()


class _Worker:
    """The server's handle on one process. `timestamp` is when it last became busy or idle, and `keys` are recent."""

    def __init__(self, limits: ProcessLimits) -> None:
        self.owner: Hashable = None
        self.keys: deque[Hashable] = deque(maxlen=_MAX_REMEMBERED_KEYS)
        self._connection, child_connection = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(target=_serve_tasks, args=(child_connection, limits))
        self._process.start()
        child_connection.close()
        self.timestamp = time.monotonic()

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    def run_task(self, task: Task[Any], on_progress: ProgressCallback, stop: threading.Event) -> Any:
        deadline = None
        try:
            self._connection.send(task)
            while deadline is None or time.monotonic() < deadline:
                if stop.is_set() and deadline is None:
                    deadline = time.monotonic() + _GRACE_SECONDS
                if not self._connection.poll(_POLL_SECONDS):
                    continue
                message = self._connection.recv()
                if isinstance(message, JobFailedError):
                    raise message
                if not isinstance(message, ProgressUpdate):
                    return message
                on_progress(message)
        except EOFError, OSError:
            self.kill()
            raise JobFailedError("the job's process exited, perhaps out of memory: try a smaller input") from None
        self.kill()
        raise JobStoppedError

    def kill(self) -> None:
        """Kill the process and its children, such as an external planner."""
        if sys.platform != "win32" and self._process.pid and self.is_alive:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join()


class _DownloadMonitor(io.TextIOBase):
    """A standard error stream that turns the messages of a model download into progress updates."""

    def __init__(self, on_progress: ProgressCallback) -> None:
        self._on_progress, self._title = on_progress, "Downloading"

    def isatty(self) -> bool:
        return True

    def write(self, text: str) -> int:
        if not _DOWNLOAD_MESSAGE.fullmatch(message := text.strip()):
            return sys.__stderr__.write(text) if sys.__stderr__ else 0
        percentage, is_bar, _ = message.partition("|")
        self._title = self._title if is_bar else message
        self._on_progress(ProgressUpdate(f"{self._title}: {percentage}" if is_bar else message))
        return len(text)


def _serve_tasks(connection: Any, limits: ProcessLimits) -> None:
    """Run each task that arrives on `connection`, until the server exits."""
    if sys.platform != "win32":
        # A separate process group does not receive the terminal's Ctrl+C, and can be killed with its children.
        os.setpgid(0, 0)
        os.nice(limits.niceness)
    if limits.thread_count:
        os.environ.setdefault("OMP_NUM_THREADS", str(limits.thread_count))
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    lock = threading.Lock()

    def send_message(message: object) -> None:
        with lock:
            connection.send(message)

    with suppress(EOFError, BrokenPipeError), redirect_stderr(_DownloadMonitor(send_message)):
        while True:
            task = connection.recv()
            try:
                with wrap_unexpected_errors():
                    send_message(task(send_message))
            except SceneLogicError as error:
                if isinstance(error, UnexpectedError):
                    traceback.print_exception(error.__cause__)
                send_message(JobFailedError(str(error), getattr(error, "span", None)))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
