"""Adds files' scenes and embeddings to a directory's index, and saves partial progress if the run is interrupted."""

import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from scenelogic.formats.directories import fingerprint_images
from scenelogic.retrieval.embeddings import Floats, build_embedding_index
from scenelogic.retrieval.index import Index
from scenelogic.retrieval.store import MAX_PART_ROWS, IndexStore
from scenelogic.scene import Scene, Vocabulary

# A file's scene, a photo's embedding, or the reason for a failure, which is empty if the file is unrelated JSON.
type IndexEntry = Scene | Floats | str

_BATCH_SIZE = 32
_SAVE_INTERVAL_SECONDS = 10.0


class TransientFailure(str):
    """A failure reason that may not recur, such as an I/O error. It is reported but never stored."""


def is_scene_file(name: str) -> bool:
    return name.lower().endswith(".json")


def has_categories(vocabulary: Vocabulary) -> bool:
    """Return whether `vocabulary` is of the kind that a photo detector gives."""
    return any(attribute.name == "category" for attribute in vocabulary.attributes)


class DirectoryStores:
    """The valid rows of a directory's two stores. A photo has an embedding, and a scene once it has been a candidate.

    Args:
        directory: The root of the tree.
        scene_stem: The prefix of the scenes' files, or None to keep them in memory.
        embedding_stem: The same for the embeddings.
    """

    def __init__(self, directory: Path, scene_stem: Path | None, embedding_stem: Path | None) -> None:
        # The stores load first, so that rows which a concurrent search adds are never treated as stale.
        self._scenes, self._embeddings = IndexStore(scene_stem), IndexStore(embedding_stem)
        self.stamps = fingerprint_images(directory)
        self._without_scene = self._scenes.prune_stale(self.stamps)
        self._without_embedding = self._embeddings.prune_stale(self.stamps)
        # A photo that has a scene but cannot be embedded is searched by that scene.
        self._without_embedding |= {name: stamp for name, (stamp, _) in self.embeddings.failures.items()}
        self._transient: dict[str, tuple[int, str]] = {}

    @property
    def scenes(self) -> Index:
        return Index.concatenate([self._scenes.index, Index(failures=self._transient)])

    @property
    def embeddings(self) -> Index:
        return self._embeddings.index

    def list_new_files(self) -> list[str]:
        """Return the names of the files that neither store has."""
        return sorted(name for name in self._without_embedding if name in self._without_scene)

    def list_unembedded_photos(self) -> list[str]:
        """Return the photos that have only a scene, as in an index from before embeddings were stored."""
        failures = self.embeddings.failures
        return sorted(
            name
            for partition in self._scenes.index.partitions
            if self._without_embedding and has_categories(partition.columns.vocabulary)
            for name in partition.current_names
            if name in self._without_embedding and not is_scene_file(name) and name not in failures
        )

    def select_exact_scenes(self) -> Index:
        """Return the scenes of the files that have no embedding, and every failure."""
        partitions = []
        for partition in self._scenes.index.partitions:
            is_exact = np.fromiter(map(self._without_embedding.__contains__, partition.current_names), bool)
            if is_exact.any():
                partitions.append(replace(partition, current=partition.current[is_exact]))
        return Index(partitions, self.scenes.failures | self.embeddings.failures)

    def has_embedding(self, name: str) -> bool:
        return name not in self._without_embedding

    def lacks_scene(self, name: str) -> bool:
        return name in self._without_scene

    def add_entries(self, entries: Iterable[tuple[str, IndexEntry]]) -> None:
        """Store each (name, entry). A failure goes to the store of scenes, unless that has the file already."""
        unsaved: list[tuple[Index, Index]] = []
        batch: dict[str, IndexEntry] = {}
        save_at = time.monotonic() + _SAVE_INTERVAL_SECONDS
        try:
            for name, entry in entries:
                batch[name] = entry
                is_due = time.monotonic() > save_at or len(unsaved) * _BATCH_SIZE >= MAX_PART_ROWS
                if is_due or len(batch) == _BATCH_SIZE:
                    unsaved.append(self._encode_batch(batch))
                    batch = {}
                if is_due:
                    self._save_rows(unsaved)
                    unsaved, save_at = [], time.monotonic() + _SAVE_INTERVAL_SECONDS
        finally:
            self._save_rows([*unsaved, self._encode_batch(batch)])

    def _encode_batch(self, batch: dict[str, IndexEntry]) -> tuple[Index, Index]:
        scenes: dict[str, Scene | str] = {}
        embeddings: dict[str, Floats] = {}
        embedding_failures: dict[str, tuple[int, str]] = {}
        for name, entry in batch.items():
            if isinstance(entry, TransientFailure):
                self._transient[name] = self.stamps[name], str(entry)
            elif isinstance(entry, np.ndarray):
                embeddings[name] = entry
            elif name in self._without_scene:
                scenes[name] = entry
            elif isinstance(entry, str):
                embedding_failures[name] = self.stamps[name], entry
        for name in scenes:
            del self._without_scene[name]
        for name in embeddings:
            del self._without_embedding[name]
        embedded = Index(build_embedding_index(embeddings, self.stamps).partitions, embedding_failures)
        return Index.from_scenes(scenes, self.stamps), embedded

    def _save_rows(self, batches: list[tuple[Index, Index]]) -> None:
        for store, indexes in zip((self._scenes, self._embeddings), zip(*batches, strict=True), strict=True):
            if index := Index.concatenate([*indexes]):
                store.add_rows(index)
