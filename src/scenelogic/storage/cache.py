"""A content-addressed disk cache. A lost entry costs only the time to recompute it."""

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from scenelogic.errors import InputError
from scenelogic.storage.writing import write_file

FORMAT, VERSION = "scenelogic.cache", 1

# Each shard has its own share of the size limit, so a write lists only a sixteenth of the cache.
_SHARD_COUNT = 16
# The directory may hold a user's files, so only entries and their temporary files are ever deleted.
_OWN_FILE_NAME = re.compile(r"[0-9a-f]{64}\.json|\.[0-9a-f]{32}\.part")


def hash_content(*parts: bytes | str) -> str:
    """Return the SHA-256 digest of `parts`. Each is length-prefixed, so their boundaries affect the digest."""
    digest = hashlib.sha256()
    for part in parts:
        content = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(content).to_bytes(8))
        digest.update(content)
    return digest.hexdigest()


class DiskCache:
    """A key-value store of JSON, shared between processes, with least-recently-used eviction at `max_bytes`."""

    def __init__(self, directory: Path | None = None, max_bytes: int = 512 * 2**20) -> None:
        self.directory = Path(directory or os.environ.get("SCENELOGIC_CACHE") or user_cache_path("scenelogic"))
        self._shard_bytes = max_bytes // _SHARD_COUNT

    def get(self, key: str) -> Any | None:
        """Return the value stored under `key`, or None if its entry is missing or corrupt."""
        path, value = self._get_entry_path(key), None
        with suppress(OSError, ValueError, RecursionError), path.open("rb") as file:
            entry = json.loads(file.read(self._shard_bytes))
            if isinstance(entry, dict) and entry == _make_entry(key, entry.get("value")):
                value = entry["value"]
                os.utime(path)
        return value

    def put(self, key: str, json_value: Any) -> None:
        """Store `json_value` under `key`, unless the directory is unwritable or the value exceeds a shard's limit."""
        content = json.dumps(_make_entry(key, json_value)).encode()
        if len(content) > self._shard_bytes:
            return
        path = self._get_entry_path(key)
        with suppress(OSError, InputError):
            self._make_directory(path.parent)
            _evict_entries(path.parent, self._shard_bytes - len(content))
            write_file(path, content, disposable=True)

    def file(self, kind: str, name: str) -> Path:
        """Return the path for the file `name` in the subdirectory `kind`. It is not an entry, and is never evicted."""
        with suppress(OSError):
            self._make_directory(self.directory / kind)
        return self.directory / kind / name

    def _make_directory(self, subdirectory: Path) -> None:
        # Cached detections are as private as the user's photos.
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        subdirectory.mkdir(mode=0o700, exist_ok=True)

    def _get_entry_path(self, key: str) -> Path:
        name = hash_content(key)
        return self.directory / name[0] / f"{name}.json"


def _make_entry(key: str, value: Any) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION, "digest": hash_content(key, json.dumps(value)), "value": value}


def _evict_entries(shard: Path, max_bytes: int) -> None:
    entries = []
    with os.scandir(shard) as listing:
        for entry in listing:
            if _OWN_FILE_NAME.fullmatch(entry.name):
                with suppress(FileNotFoundError):  # Another process may be evicting too.
                    entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.name))
    excess = sum(size for _, size, _ in entries) - max_bytes
    for _, size, name in sorted(entries):
        if excess <= 0:
            break
        (shard / name).unlink(missing_ok=True)
        excess -= size
