"""Atomic writes that follow symbolic links, keep permissions, and never replace a file of another kind."""

import io
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from scenelogic.errors import InputError, translate_os_errors
from scenelogic.storage.kinds import FileKind, detect_kind


def write_file(path: Path, content: bytes, *, disposable: bool = False) -> None:
    """Write `content` to `path` with `replace_file`. A pipe or device, such as /dev/stdout, is written in place."""
    with translate_os_errors("write", path):
        if _is_stream(path):
            with path.open("ab") as stream:
                stream.write(content)
            return
    kind = None if disposable else detect_kind(io.BytesIO(content)) or FileKind.TEXT
    with replace_file(path, kind) as temporary:
        temporary.write_bytes(content)


@contextmanager
def replace_file(path: Path, kind: FileKind | None) -> Iterator[Path]:
    """Yield a temporary file that atomically replaces `path`, or the target of that link, if the block succeeds.

    An existing file's mode and owner are kept. Hold `lock_file` around a read-modify-write sequence.

    Args:
        path: The destination.
        kind: What will be written. None marks a disposable file, such as a cache entry or a checkpoint: it replaces
            any content, and is not flushed to the disk.

    Raises:
        InputError: `path` cannot be written, or holds another kind of content.
    """
    check_writable(path, kind)
    with translate_os_errors("write", path):
        if _is_stream(path):
            raise InputError(f"cannot write {path}: this output must be a regular file")
        target = Path(os.path.realpath(path))
        existing = _try_stat(target)
        temporary = target.with_name(f".{uuid4().hex}.part")
        try:
            # A private file's new content is never readable by others, even while it is being written.
            temporary.touch(0o600 if existing else 0o666, exist_ok=False)
            yield temporary
            if kind:
                with temporary.open("r+b") as file:
                    os.fsync(file.fileno())
            if existing:
                _copy_permissions(existing, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def open_for_append(path: Path, kind: FileKind | None) -> BinaryIO:
    """Open `path` for appending, after `check_writable`. A regular file can be read too."""
    check_writable(path, kind)
    with translate_os_errors("write", path):
        return path.open("ab") if _is_stream(path) else path.open("a+b")


def check_writable(path: Path, kind: FileKind | None) -> None:
    """Raise InputError if `path` cannot be written, or if `kind` is given and the file holds another kind."""
    with translate_os_errors("write", path):
        existing = _try_stat(path)
        if existing is None:
            if not Path(os.path.realpath(path)).parent.is_dir():
                raise InputError(f"cannot write {path}: its directory does not exist")
        elif stat.S_ISDIR(existing.st_mode):
            raise InputError(f"cannot write {path}: it is a directory")
        elif not os.access(path, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
        elif kind and not _is_stream(path):
            with path.open("rb") as file:
                existing_kind = detect_kind(file)
            if existing_kind not in (None, kind):
                raise InputError(f"{path} is {existing_kind}, not {kind}: choose another name, or delete it first")


def check_not_input(path: Path, inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Raise InputError if `path` is one of `inputs`, under any name or link."""
    with translate_os_errors("write", path):
        resolved, existing = os.path.realpath(path), _try_stat(path)
    for other in inputs:
        try:
            is_same = path.samefile(other) if existing else os.path.realpath(other) == resolved
        except OSError, ValueError:
            continue
        if is_same:
            raise InputError(f"{path} is already an input or output of this command: choose another name")


def _try_stat(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError, NotADirectoryError:
        return None


def _is_stream(path: Path) -> bool:
    if path.as_posix().startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/")):  # even if redirected to a file
        return True
    existing = _try_stat(path)
    return existing is not None and not (stat.S_ISREG(existing.st_mode) or stat.S_ISDIR(existing.st_mode))


def _copy_permissions(source: os.stat_result, destination: Path) -> None:
    if hasattr(os, "chown"):
        # Only root can change the owner. Any member of a group can give a file to that group.
        for owner in (-1, source.st_uid):
            with suppress(OSError):
                os.chown(destination, owner, source.st_gid)
    with suppress(PermissionError):  # FAT and some network file systems have no modes.
        destination.chmod(stat.S_IMODE(source.st_mode))
