"""The scenes or the embeddings of a directory's files. It is a cache: losing it costs only perception time."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from scenelogic.formats.arrays import map_arrays, write_arrays
from scenelogic.formats.records import get_adapter, validate_json
from scenelogic.language.columns import Indices, RaggedTable, SceneColumns
from scenelogic.scene import Scene, Vocabulary

FORMAT, VERSION = "scenelogic.index", "3"
# Version 2 lacks the table "confidence".
_MIGRATED_VERSIONS = ("2",)

type Stamps = Mapping[str, int]


@dataclass(frozen=True)
class IndexPartition:
    """The files whose scenes share a vocabulary, with the stamp that each had when it was indexed.

    Only the rows in `current` are valid. Stale rows are retained, as removing them would copy all the rest.
    """

    names: list[str]
    stamps: NDArray[np.int64]
    columns: SceneColumns
    current: Indices

    @classmethod
    def from_columns(cls, names: list[str], stamps: NDArray[np.int64], columns: SceneColumns) -> IndexPartition:
        return cls(names, stamps, columns, np.arange(len(names)))

    @property
    def current_names(self) -> list[str]:
        return (
            self.names if len(self.current) == len(self.names) else [self.names[row] for row in self.current.tolist()]
        )

    def claim_rows(self, unmatched: dict[str, int]) -> IndexPartition:
        # A stamp is a hash, and no hash is -1.
        stamps = np.fromiter(map(unmatched.pop, self.names, repeat(-1)), np.int64, len(self.names))
        for row in np.flatnonzero((stamps != self.stamps) & (stamps != -1)).tolist():
            unmatched[self.names[row]] = int(stamps[row])
        return replace(self, current=np.flatnonzero(stamps == self.stamps))

    @classmethod
    def merge(cls, parts: list[IndexPartition]) -> IndexPartition:
        columns = [
            part.columns.take(part.current) if len(part.current) < len(part.names) else part.columns for part in parts
        ]
        names = [name for part in parts for name in part.current_names]
        stamps = np.concatenate([part.stamps[part.current] for part in parts])
        return cls.from_columns(names, stamps, SceneColumns.joined(columns))


@dataclass(frozen=True)
class Index:
    """`failures` maps each file with no scene to its stamp and the reason, which is empty if it was skipped."""

    partitions: list[IndexPartition] = field(default_factory=list)
    failures: dict[str, tuple[int, str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return sum(len(partition.current) for partition in self.partitions) + len(self.failures)

    @property
    def faults(self) -> list[str]:
        return [reason for _, (_, reason) in sorted(self.failures.items()) if reason]

    @classmethod
    def from_scenes(cls, results: Mapping[str, Scene | str], stamps: Stamps) -> Index:
        """Build an index from `results`, which maps each file name to its scene or to a failure reason."""
        groups: dict[Vocabulary, dict[str, Scene]] = defaultdict(dict)
        for name, scene in results.items():
            if isinstance(scene, Scene):
                groups[scene.vocabulary][name] = scene.sort_by_id()
        partitions = []
        for vocabulary, group in groups.items():
            columns = SceneColumns.of([*group.values()], vocabulary)
            partitions.append(IndexPartition.from_columns([*group], np.array([stamps[key] for key in group]), columns))
        return cls(partitions, {name: (stamps[name], text) for name, text in results.items() if isinstance(text, str)})

    @classmethod
    def concatenate(cls, parts: list[Index]) -> Index:
        """Return an index with the partitions of all `parts`, without copying."""
        failures = {name: entry for part in parts for name, entry in part.failures.items()}
        return cls([partition for part in parts for partition in part.partitions], failures)

    def group_by_vocabulary(self) -> dict[Vocabulary, list[IndexPartition]]:
        groups: dict[Vocabulary, list[IndexPartition]] = defaultdict(list)
        for partition in self.partitions:
            groups[partition.columns.vocabulary].append(partition)
        return groups

    def claim_rows(self, unmatched: dict[str, int]) -> Index:
        """Return an index of only the files whose stamps equal those in `unmatched`, and remove them from it."""
        partitions = [partition.claim_rows(unmatched) for partition in self.partitions]
        failures = {name: entry for name, entry in self.failures.items() if unmatched.get(name) == entry[0]}
        for name in failures:
            del unmatched[name]
        return Index([partition for partition in partitions if len(partition.current)], failures)

    def compact(self) -> Index:
        """Return a copy with one partition for each vocabulary and no stale rows."""
        return Index([IndexPartition.merge(group) for group in self.group_by_vocabulary().values()], self.failures)

    def save(self, path: Path) -> None:
        """Write the index, which must be the result of `compact`, to `path`."""
        arrays: dict[str, NDArray[np.generic]] = {}
        vocabularies = []
        for number, partition in enumerate(self.partitions):
            vocabularies.append(get_adapter(Vocabulary).dump_python(partition.columns.vocabulary, mode="json"))
            arrays[f"{number}/names"] = np.frombuffer(os.fsencode("\0".join(partition.names)), np.uint8)
            arrays[f"{number}/stamps"] = partition.stamps
            for name, table in partition.columns.tables.items():
                arrays[f"{number}/cells/{name}"], arrays[f"{number}/counts/{name}"] = table.cells, table.counts
        arrays["notes"] = np.frombuffer(json.dumps([vocabularies, self.failures]).encode(), np.uint8)
        write_arrays(path, arrays, {"format": FORMAT, "version": VERSION})

    @classmethod
    def load(cls, path: Path) -> Index:
        """Read the index at `path`. The result is empty if the file is corrupt or its version is unsupported."""
        with suppress(KeyError, ValueError, safetensors.SafetensorError):
            metadata, arrays = map_arrays(path)
            if any(metadata == {"format": FORMAT, "version": version} for version in (VERSION, *_MIGRATED_VERSIONS)):
                vocabularies, failures = json.loads(arrays["notes"].tobytes())
                partitions = [_load_partition(arrays, number, record) for number, record in enumerate(vocabularies)]
                return cls(partitions, {name: (stamp, reason) for name, (stamp, reason) in failures.items()})
        return cls()


def _load_partition(arrays: Mapping[str, NDArray[Any]], number: int, vocabulary: object) -> IndexPartition:
    prefix = f"{number}/cells/"
    tables = {
        name: RaggedTable(arrays[prefix + name], arrays[f"{number}/counts/{name}"])
        for name in (key.removeprefix(prefix) for key in arrays if key.startswith(prefix))
    }
    names = os.fsdecode(arrays[f"{number}/names"].tobytes()).split("\0")
    if "confidence" not in tables:
        tables["confidence"] = RaggedTable(np.ones((1, len(names)), np.float32), np.ones(len(names), np.intp))
    columns = SceneColumns(validate_json(Vocabulary, vocabulary, "the index"), tables)
    return IndexPartition.from_columns(names, arrays[f"{number}/stamps"], columns)
