"""Persistence: atomic file replacement, locks, checks that protect existing files, and the disk cache."""

from scenelogic.storage.kinds import FileKind
from scenelogic.storage.locks import lock_file
from scenelogic.storage.writing import check_not_input, check_writable, open_for_append, replace_file, write_file

__all__ = [
    "FileKind",
    "check_not_input",
    "check_writable",
    "lock_file",
    "open_for_append",
    "replace_file",
    "write_file",
]
