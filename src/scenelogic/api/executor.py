"""Distribution, error isolation and progress reports for the items of a batch job."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

from scenelogic.errors import SceneLogicError, summarize_error, translate_missing_extras
from scenelogic.progress import Progress

type ChunkFunction[T, R] = Callable[[Iterable[T]], Iterator[R]]

_REPORT_INTERVAL_SECONDS = 5


class Executor(Protocol):
    """Applies `function`, which yields one result per item, to chunks of `items`.

    Results are in input order, and items are read lazily. No result may depend on the chunk boundaries.
    """

    def __call__[T, R](self, function: ChunkFunction[T, R], items: Iterable[T], /) -> Iterator[R]: ...


def run_in_process[T, R](function: ChunkFunction[T, R], items: Iterable[T], /) -> Iterator[R]:
    return function(items)


class UnexpectedError(SceneLogicError):
    """An exception of another type, such as `MemoryError`, raised while processing one item."""

    exit_status = 3


@contextmanager
def wrap_unexpected_errors() -> Iterator[None]:
    """Convert any exception to a `SceneLogicError`, so that one bad item cannot abort a job."""
    try:
        with translate_missing_extras():
            yield
    except SceneLogicError:
        raise
    except Exception as error:
        raise UnexpectedError(f"unexpected {type(error).__name__}: {summarize_error(error)}") from error


def track_progress[R](results: Iterable[R], progress: Progress, total: int | None = None) -> Iterator[R]:
    start = last_report = time.monotonic()
    for count, result in enumerate(results, 1):
        if (now := time.monotonic()) - last_report > _REPORT_INTERVAL_SECONDS:
            rate, last_report = count / (now - start), now
            remaining = f" of {total:,}, {(total - count) / rate / 60:,.1f} minutes to go" if total else ""
            progress(f"done {count:,}{remaining} ({rate:,.1f} a second)")
        yield result
