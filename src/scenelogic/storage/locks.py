"""An exclusive lock on a file, for read-modify-write sequences."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from scenelogic.errors import InputError, translate_os_errors
from scenelogic.progress import Progress, ignore_progress


@contextmanager
def lock_file(path: Path, progress: Progress = ignore_progress, *, wait: bool = True) -> Iterator[None]:
    """Exclude other processes and threads that lock `path`, which need not exist. The lock is not reentrant.

    The lock is on a hidden sibling, because an atomic write replaces the inode of `path` itself. The operating system
    releases it if the process dies.

    Raises:
        InputError: The directory is unwritable, or the lock is held and `wait` is false.
    """
    with translate_os_errors("write", path):
        target = Path(os.path.realpath(path))
        digest = hashlib.sha256(os.fsencode(target.name.casefold())).hexdigest()
        lock_path = target.with_name(f".{digest[:16]}.lock")
        file = _acquire(lock_path, path, progress, wait)
    with file:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot delete an open file.
                lock_path.unlink()


def _acquire(lock_path: Path, path: Path, progress: Progress, wait: bool) -> BinaryIO:
    from filelock import lock_descriptor

    while True:
        with ExitStack() as stack:
            file = stack.enter_context(lock_path.open("ab"))
            with suppress(OSError):  # Some network file systems have no locks.
                if not lock_descriptor(file.fileno(), blocking=False):
                    if not wait:
                        raise InputError(f"another run is writing {path}")
                    progress(f"waiting for another run to finish writing {path}")
                    progress = ignore_progress
                    lock_descriptor(file.fileno(), blocking=True)
            # The previous holder deletes the lock file, so a waiter may have locked an orphaned inode.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(file.fileno()), lock_path.stat()):
                    stack.pop_all()
                    return file
