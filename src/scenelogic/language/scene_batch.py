"""Batches of deterministic scenes as arrays, so that one pass of a program evaluates them all.

A sample is one realisation of a probabilistic scene. Arrays are indexed by object, then by sample.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.language import columns as layout
from scenelogic.language.columns import Indices, SceneColumns, concatenate_ranges
from scenelogic.scene import Scene, Vocabulary

AXES = {"right": 0, "behind": 1, "up": 2}

_MIN_DRAWS, _MAX_DRAWS = 16, 1000
_MAX_CELLS = 4_000_000


class RelationPairs(NamedTuple):
    """The pairs for which a relation holds, as three parallel arrays. `listed` marks the samples that list it."""

    subjects: Indices
    others: Indices
    samples: Indices
    listed: NDArray[np.bool_]


class SceneBatch:
    """The most probable sample of each scene in `scene_indices`, followed by `draw_count` random samples of each.

    All scenes use the same random numbers, so a scene's samples do not depend on the rest of the batch. Arrays are
    built lazily, and may then be modified in place. Missing data is NaN or UNKNOWN.
    """

    def __init__(self, columns: SceneColumns, scene_indices: Indices, draw_count: int = 0) -> None:
        self.vocabulary = columns.vocabulary
        self._tables, self._indices, self._draw_count = columns.tables, scene_indices, draw_count
        sizes = columns.sizes[scene_indices]
        slots = np.arange(sizes.max(initial=1))[:, None]
        self._is_object, self._rows = slots < sizes, self._tables["objects"].starts[scene_indices] + slots
        self._values: dict[str, NDArray[np.int16]] = {}
        self._pairs: dict[str, RelationPairs | None] = {}

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        existence = self._gather("objects", layout.EXISTENCE)
        thresholds = _get_thresholds(0, len(existence), self._draw_count)
        return (thresholds[..., None] <= existence[:, None]).reshape(len(existence), -1)

    @cached_property
    def centres(self) -> NDArray[np.float32]:
        """The object centres, with the spatial axis first, like `margins` and `view_center`."""
        centers = self._tile(self._gather("objects", layout.CENTER))
        if self._draw_count and (errors := self._gather("objects", layout.ERROR)).any():
            noise = np.random.default_rng(0).standard_normal((len(errors), 2, self._draw_count), np.float32)
            # The objects of a stack have one estimated position on the floor, and so one error.
            x, y = centers[:2, :, : len(self._indices)]
            sources = _find_first_equal_rows(x + 1j * y)
            shifts = noise[sources].transpose(2, 0, 3, 1) * errors[:, None]
            centers[:2, :, len(self._indices) :] += shifts.reshape(2, len(errors), -1)
        return centers

    @cached_property
    def margins(self) -> NDArray[np.float32]:
        """One object is beyond another along an axis if their centres differ by more than their margins' sum."""
        return self._tile(self._gather("objects", layout.MARGIN))

    @cached_property
    def scales(self) -> NDArray[np.float32]:
        """The cube root of each object's volume, or the square root of its box's area."""
        return self._tile(self._gather("objects", layout.SCALE))

    @cached_property
    def view_center(self) -> NDArray[np.float32]:
        return self._tile(self._tables["middle"].cells[:, self._indices])

    @property
    def scene_confidences(self) -> NDArray[np.float64]:
        return np.asarray(self._tables["confidence"].cells[0, self._indices], np.float64).round(6)

    def values(self, attribute: str) -> NDArray[np.int16]:
        """Return each object's value of `attribute`, as an index into the attribute's values."""
        if attribute not in self._values:
            values = self._tile(self._gather(f"value {attribute}", 0).astype(np.int16))
            if self._draw_count:
                self._draw_alternatives(attribute, values)
            self._values[attribute] = values
        return self._values[attribute]

    def get_pairs(self, relation: str) -> RelationPairs | None:
        """Return the pairs for which `relation` holds, or None if no scene lists it."""
        if relation not in self._pairs:
            self._pairs[relation] = self._draw_pairs(relation)
        return self._pairs[relation]

    def _gather(self, table: str, columns: int | slice) -> NDArray[np.float32]:
        cells = self._tables[table].cells[columns]
        if not cells.size:
            return np.zeros((*cells.shape[:-1], *self._rows.shape), np.float32)
        return np.where(self._is_object, cells.take(self._rows, axis=-1, mode="clip"), np.float32(0))

    def _tile(self, table: NDArray[Any]) -> NDArray[Any]:
        return np.tile(table, 1 + self._draw_count)

    def _draw_alternatives(self, attribute: str, values: NDArray[np.int16]) -> None:
        """Write alternative values into `values` by stratified sampling: each gets its exact share of the draws."""
        table, draw_count = self._tables[f"rivals {attribute}"].take(self._indices), self._draw_count
        bounds = np.rint(table.cells[2:] * np.float32(draw_count / layout.PROBABILITY_SCALE)).clip(max=draw_count)
        # With few draws, most alternatives get none.
        drawn = np.flatnonzero(bounds[1] > bounds[0])
        first, last = bounds.take(drawn, axis=1).astype(np.intp)
        rows, codes = table.cells[:2].take(drawn, axis=1).astype(np.intp)
        scenes = np.repeat(np.arange(len(self._indices)), table.counts).take(drawn)
        seed = 1 + 2 * self.vocabulary.attributes.index(self.vocabulary.attribute(attribute))
        order, counts = _get_permutations(seed, len(values), draw_count), last - first
        cells = (1 + order.take(concatenate_ranges(rows * draw_count + first, counts))) * len(self._indices)
        values.put(cells + np.repeat(rows * values.shape[1] + scenes, counts), np.repeat(codes, counts))

    def _draw_pairs(self, relation: str) -> RelationPairs | None:
        index, flags = [entry.name for entry in self.vocabulary.relations].index(relation), self._tables["listed"]
        listed = flags.cells[0, flags.starts[self._indices] + index] > 0
        if not listed.any():
            return None
        pairs = self._tables[f"pairs {relation}"].take(self._indices)
        ranks = concatenate_ranges(np.zeros_like(pairs.counts), pairs.counts)
        thresholds = _get_thresholds(2 + 2 * index, int(pairs.counts.max()), self._draw_count)[ranks]
        true_pairs, draws = np.nonzero(thresholds <= pairs.cells[2, :, None])
        subjects, others = pairs.cells[:2, true_pairs].astype(np.intp)
        scenes = np.repeat(np.arange(len(listed)), pairs.counts)[true_pairs]
        return RelationPairs(subjects, others, draws * len(listed) + scenes, self._tile(listed))


def get_draw_count(row_count: int) -> int:
    """Return the largest draw count that fits in the memory budget, for `row_count` objects and listed pairs."""
    return min(max(_MAX_CELLS // max(row_count, 1), _MIN_DRAWS), _MAX_DRAWS)


def batch_most_probable(scenes: Sequence[Scene], vocabulary: Vocabulary) -> SceneBatch:
    """Return a batch of the most probable sample of each of `scenes`."""
    return SceneBatch(SceneColumns.of(scenes, vocabulary), np.arange(len(scenes)))


def draw_samples(scene: Scene) -> SceneBatch:
    """Return a batch of the most probable sample of `scene`, followed by random samples if it is uncertain."""
    row_count = len(scene.objects) + sum(map(len, scene.relations.values()))
    draw_count = 0 if _is_certain(scene) else get_draw_count(row_count)
    return SceneBatch(SceneColumns.of([scene], scene.vocabulary), np.arange(1), draw_count)


def _find_first_equal_rows(values: NDArray[Any]) -> Indices:
    """Return, for each cell, the first row of its column that has the same value."""
    order = values.argsort(axis=0, kind="stable")
    ordered = np.take_along_axis(values, order, axis=0)
    run_starts = np.where(ordered != np.roll(ordered, 1, axis=0), np.arange(len(values))[:, None], 0)
    rows = np.empty_like(order)
    np.put_along_axis(rows, order, np.take_along_axis(order, np.maximum.accumulate(run_starts), axis=0), axis=0)
    return rows


@lru_cache(maxsize=16)
def _get_permutations(seed: int, row_count: int, draw_count: int) -> Indices:
    """Return a permutation of the draws for each row. It does not depend on `row_count`."""
    return np.random.default_rng(seed + 1).random((row_count, draw_count)).argsort(axis=1)


def _get_thresholds(seed: int, row_count: int, draw_count: int) -> NDArray[np.float32]:
    """Return the probability at which an event occurs in each sample: 0.5 in sample 0, then stratified."""
    stratified = (_get_permutations(seed, row_count, draw_count) + 0.5) / max(draw_count, 1)
    return np.hstack([np.full((row_count, 1), 0.5), stratified], dtype=np.float32)


def _is_certain(scene: Scene) -> bool:
    return all(
        obj.existence in (0, 1)
        and (obj.pose is None or obj.pose.error == 0)
        and all(len(distribution) == 1 for distribution in obj.attributes.values())
        for obj in scene.objects
    ) and all(probability in (0, 1) for pairs in scene.relations.values() for _, _, probability in pairs)
