"""Short hashes of files, by which a batch row identifies the content of its image."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from scenelogic.storage.cache import hash_content

# A row's `key` is a hash of its job and line, of this length, followed by the fingerprint of its image.
LINE_HASH_LENGTH = 12

_CHUNK_BYTES = 2**15


def matches_fingerprint(path: Path, fingerprint: str) -> bool:
    """Return whether `path` has the current or the legacy `fingerprint`. An unreadable file matches any."""
    return fingerprint.startswith(fingerprint_ends(path)) or fingerprint.startswith(fingerprint_file(path))


def fingerprint_file(path: Path) -> str:
    """Return a short hash of a file's whole content, or an empty string if it cannot be read."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                size = path.stat().st_size
                parts = [file.read(_CHUNK_BYTES), file.read(_CHUNK_BYTES)]
                if size > 2 * _CHUNK_BYTES:
                    parts.append(hashlib.file_digest(file, "sha256").digest())
                return hash_content(str(size), *parts)[:8]
    return ""


def fingerprint_ends(path: Path) -> str:
    """Return the legacy hash of a file's size, first chunk and last chunk, or an empty string if it is unreadable."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                start, size = file.read(_CHUNK_BYTES), file.seek(0, os.SEEK_END)
                file.seek(max(size - _CHUNK_BYTES, len(start)))
                return hash_content(str(size), start, file.read(_CHUNK_BYTES))[:8]
    return ""
