"""The callback through which long-running tasks report progress."""

from collections.abc import Callable

Progress = Callable[[str], None]


def ignore_progress(message: str) -> None:
    """Discard `message`. This is the default progress callback."""
