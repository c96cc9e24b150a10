"""Row keys, which hash a row's job, its line and the content of its image."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from scenelogic.api import Options
from scenelogic.backends.hub import get_model_identity
from scenelogic.formats.lines import Line
from scenelogic.storage.cache import hash_content
from scenelogic.storage.fingerprints import LINE_HASH_LENGTH, fingerprint_ends, fingerprint_file, matches_fingerprint

# These options do not affect the rows.
_IGNORED_OPTIONS = ("device", "cache", "chat_log")
_FILE_OPTIONS = ("weights", "annotations", "parser", "concepts")
_MODEL_OPTIONS = ("embedder", "detector", "labeller", "chat")


class RowKeys:
    """Computes and verifies the keys of one job. Image paths are relative to `directory`.

    Stored rows may have legacy keys, which hash only the ends of a file, a model directory's name, and `legacy_command`
    if it is given. They are accepted, and never written.
    """

    def __init__(
        self,
        command: str,
        options: Options,
        given: Mapping[str, Any],
        directory: Path,
        legacy_command: str | None = None,
    ) -> None:
        self._job = _describe_job(command, options, given, _identify_option)
        self._legacy_job = _describe_job(legacy_command or command, options, given, _identify_legacy_option)
        self._directory = directory

    def make_key(self, line: Line, image: str | None) -> str:
        return _hash_line(self._job, line) + (fingerprint_file(self._directory / image) if image else "")

    def is_from_job(self, line: Line, row: Mapping[str, Any]) -> bool:
        """Return whether a stored row was made from `line`, by this command with these options."""
        return any(str(row.get("key")).startswith(_hash_line(job, line)) for job in (self._job, self._legacy_job))

    def is_stale(self, row: Mapping[str, Any]) -> bool:
        """Return whether the row's image has changed or appeared since. The row of a deleted image stays valid."""
        if "image" not in row:
            return False
        stored, path = str(row.get("key"))[LINE_HASH_LENGTH:], self._directory / str(row["image"])
        return not matches_fingerprint(path, stored)


def _describe_job(command: str, options: Options, given: Mapping[str, Any], identify: Callable[[str, Any], Any]) -> str:
    settings = {
        name: identify(name, value)
        for name, value in vars(options).items()
        if value is not None and name not in _IGNORED_OPTIONS
    }
    return json.dumps([command, settings, dict(given)], sort_keys=True, default=str)


def _hash_line(job: str, line: Line) -> str:
    return hash_content(job, str(line.number), line.text.strip())[:LINE_HASH_LENGTH]


def _identify_legacy_option(name: str, value: Any) -> Any:
    return fingerprint_ends(Path(value)) if name in _FILE_OPTIONS else getattr(value, "identity", value)


def _identify_option(name: str, value: Any) -> Any:
    if name in _FILE_OPTIONS:
        return fingerprint_file(Path(value))
    if name in _MODEL_OPTIONS and isinstance(value, str | os.PathLike):
        return get_model_identity(os.fspath(value))
    return getattr(value, "identity", value)
