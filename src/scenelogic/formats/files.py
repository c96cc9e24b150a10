"""Reading of whole files, with size limits and one-line errors."""

import io
import os
import re
from pathlib import Path

from scenelogic.errors import InputError, translate_os_errors

StrPath = str | os.PathLike[str]


def get_natural_sort_key(name: str) -> str:
    """Return a key that orders the numbers in `name` by value: traj_2 comes before traj_10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name.lower())


def is_system_file(name: str) -> bool:
    """Return whether `name` is a hidden file, an editor's backup or a file manager's metadata."""
    return name.startswith(".") or name.endswith("~") or name.lower() in ("thumbs.db", "desktop.ini", "__macosx")


def read_text(path: Path, max_bytes: int) -> str:
    """Return the UTF-8 text at `path`, or raise InputError if it is unreadable or exceeds `max_bytes`."""
    with translate_os_errors("read", path), path.open("rb") as file:
        # A pipe or a device reports a size of 0.
        size = path.stat().st_size
        content = b"" if size > max_bytes else file.read(None if size else max_bytes + 1)
    if max(size, len(content)) > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes // 2**20:,} MiB")
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
