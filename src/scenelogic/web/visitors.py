"""Each visitor's private directory and page states, which a cookie identifies."""

import asyncio
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scenelogic.errors import InputError
from scenelogic.web.forms import Page
from scenelogic.web.page_state import PageState
from scenelogic.web.runner import JobRunner

MAX_VISITORS = 64
MAX_VISITOR_BYTES = 4 * 2**30
EXPIRY_SECONDS = 2 * 3600

_CACHE_DIRECTORY = "cache"


class Visitor:
    """One browser's work. Each upload and each job has a subdirectory, which is deleted once nothing refers to it."""

    def __init__(self, directory: Path, runner: JobRunner) -> None:
        self.directory, self.runner = directory, runner
        self.cache_directory = directory / _CACHE_DIRECTORY
        self.pages: dict[str, PageState] = {}
        self.last_request_time = time.monotonic()
        self.upload_lock = asyncio.Lock()
        self._allocated: set[Path] = set()
        self._pinned: list[Path] = []

    def get_state(self, page: Page) -> PageState:
        if page.name not in self.pages:
            self.pages[page.name] = PageState(page, self)
        return self.pages[page.name]

    def allocate_directory(self) -> Path:
        """Return the path of a new subdirectory, which is not created."""
        self._allocated.add(path := self.directory / secrets.token_hex(8))
        return path

    @contextmanager
    def pin_paths(self, *paths: Path) -> Iterator[None]:
        """Keep the subdirectories that hold `paths` for the duration of the block."""
        self._pinned += paths
        try:
            yield
        finally:
            for path in paths:
                self._pinned.remove(path)
            self.delete_unused_directories()

    def delete_unused_directories(self) -> None:
        used = [*self._pinned, *(path for state in self.pages.values() for path in state.list_paths())]
        for directory in [*self._allocated]:
            if not any(path.is_relative_to(directory) for path in used):
                self._allocated.remove(directory)
                _delete_directory(directory)

    def count_free_bytes(self) -> int:
        used_bytes = 0
        for path in self.directory.rglob("*"):
            with suppress(OSError):  # A job or a deletion is in progress.
                used_bytes += path.stat().st_size
        return max(MAX_VISITOR_BYTES - used_bytes, 0)


class VisitorRegistry:
    """The visitors by token. Reading a page registers nobody, so a crawler cannot use up the limit."""

    def __init__(self, directory: Path, runner: JobRunner) -> None:
        self._directory, self._runner = directory, runner
        self._visitors: dict[str, Visitor] = {}

    def get_visitor(self, token: str, *, register: bool) -> Visitor:
        """Return the visitor with `token`. An unknown one has no work, and is stored only if `register` is set."""
        visitor = self._visitors.get(token) or Visitor(self._directory / secrets.token_hex(8), self._runner)
        if register and token not in self._visitors:
            if len(self._visitors) >= MAX_VISITORS:
                raise InputError(f"the server already has its limit of {MAX_VISITORS} visitors: try again later")
            self._visitors[token] = visitor
        visitor.last_request_time = time.monotonic()
        return visitor

    def delete_expired_visitors(self, max_idle_seconds: float = EXPIRY_SECONDS) -> None:
        for token, visitor in [*self._visitors.items()]:
            if time.monotonic() - visitor.last_request_time >= max_idle_seconds:
                for state in self._visitors.pop(token).pages.values():
                    state.reset()
                _delete_directory(visitor.directory)


def _delete_directory(directory: Path) -> None:
    asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, directory, True)
