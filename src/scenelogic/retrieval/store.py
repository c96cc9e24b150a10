"""Stores a directory's index as immutable files, so that a few new images cost one small additional file.

Nothing is written when an image changes, as its stamp shows that its row is stale. A part with a row for a deleted
file is rewritten without that row.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from uuid import uuid4

from scenelogic.errors import InputError
from scenelogic.retrieval.index import Index, Stamps
from scenelogic.scene import Vocabulary

# Parts are merged up to this many rows, which bounds the time and memory of any update.
MAX_PART_ROWS = 16_384


@dataclass(frozen=True)
class _IndexPart:
    """One file of the index. `path` is None if it was not saved."""

    index: Index
    path: Path | None


def list_index_files(stem: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(stem.parent.glob(f"{stem.name}*.safetensors"))
    return []


def delete_part(path: Path) -> None:
    """Delete `path` if possible. Windows refuses while it is mapped; a later search finds it redundant and retries."""
    with suppress(OSError):
        path.unlink()


def migrate_part(path: Path, stem: Path, is_reusable: Callable[[str, Vocabulary], bool]) -> None:
    """Move the rows of a part that satisfy `is_reusable(name, vocabulary)` to a new part under `stem`.

    The file at `path` is kept if the new part cannot be written.
    """
    with suppress(InputError, OSError):
        partitions = []
        for partition in Index.load(path).partitions:
            rows = [row for row, name in enumerate(partition.names) if is_reusable(name, partition.columns.vocabulary)]
            if rows:
                partitions.append(replace(partition, current=partition.current[rows]))
        if partitions:
            Index(partitions).compact().save(_create_part_path(stem))
        delete_part(path)


def _create_part_path(stem: Path) -> Path:
    return stem.with_name(f"{stem.name}-{uuid4().hex}.safetensors")


class IndexStore:
    """The parts whose file names start with `stem`. If `stem` is None, the index is only in memory."""

    def __init__(self, stem: Path | None) -> None:
        self._stem, self._parts = stem, list[_IndexPart]()
        for path in list_index_files(stem) if stem else ():
            with suppress(OSError):  # another search may just have merged it
                self._parts.append(_IndexPart(Index.load(path), path))

    @property
    def index(self) -> Index:
        return Index.concatenate([part.index for part in self._parts])

    def prune_stale(self, stamps: Stamps) -> dict[str, int]:
        """Invalidate stale and duplicate rows. Return the items of `stamps` that have no valid row."""
        unmatched = dict(stamps)
        # The largest go first, so that the leftover inputs of a merge count as the duplicates.
        parts, self._parts = sorted(self._parts, key=lambda part: -len(part.index)), []
        for part in parts:
            current = _IndexPart(part.index.claim_rows(unmatched), part.path)
            names = chain(part.index.failures, *(partition.names for partition in part.index.partitions))
            has_deleted_files = len(current.index) < len(part.index) and any(name not in stamps for name in names)
            if 2 * len(current.index) > len(part.index) and not has_deleted_files:
                self._parts.append(current)
            else:
                self._merge_parts([current])
        return unmatched

    def add_rows(self, index: Index) -> None:
        """Merge `index` with the parts of up to twice its size, so that parts are few and rarely rewritten."""
        self._parts.sort(key=lambda part: -len(part.index))
        merged, size = [_IndexPart(index, None)], len(index)
        while self._parts and len(self._parts[-1].index) <= min(2 * size, MAX_PART_ROWS - size):
            merged.append(self._parts.pop())
            size += len(merged[-1].index)
        self._merge_parts(merged)

    def _merge_parts(self, parts: list[_IndexPart]) -> None:
        if index := Index.concatenate([part.index for part in parts]).compact():
            self._parts.append(self._save_part(index))
            if self._parts[-1].path is None:
                return
        for path in filter(None, (part.path for part in parts)):
            delete_part(path)

    def _save_part(self, index: Index) -> _IndexPart:
        if self._stem:
            path = _create_part_path(self._stem)
            with suppress(InputError, OSError):  # like any cache write, this may fail
                index.save(path)
                return _IndexPart(Index.load(path), path)  # mapped, which frees the memory
        return _IndexPart(index, None)
