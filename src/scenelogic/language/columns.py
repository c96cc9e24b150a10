"""A columnar encoding of many probabilistic scenes: flat arrays that can be stored, concatenated and indexed."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scenelogic.scene import Scene, Vocabulary
from scenelogic.scene.geometry import get_center
from scenelogic.scene.support import ON, UNDER, find_column_pairs

Indices = NDArray[np.intp]
type _Rows = Iterable[Sequence[float]]

UNKNOWN = -1
# The columns of the table "objects".
EXISTENCE, ERROR, CENTER, MARGIN, SCALE = 0, 1, slice(2, 5), slice(5, 8), 8
# The "rivals" tables store probabilities in fixed point with this scale, to fit in 16 bits.
PROBABILITY_SCALE = 30_000

# A less probable value would be drawn less than once in a thousand samples.
_MIN_PROBABILITY = 5e-4


@dataclass(frozen=True, eq=False)
class RaggedTable:
    """A ragged table. In `cells[column, row]`, scene 0 has the first `counts[0]` rows, and so on."""

    cells: NDArray[Any]
    counts: Indices

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum(self.counts) - self.counts

    def take(self, scenes: Indices) -> RaggedTable:
        counts = self.counts[scenes]
        return RaggedTable(self.cells.take(concatenate_ranges(self.starts[scenes], counts), axis=1), counts)


def concatenate_ranges(starts: Indices, lengths: Indices) -> Indices:
    """Return the concatenation of `range(start, start + length)` for each of `starts` and `lengths`."""
    return np.asarray(np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum()))


@dataclass(frozen=True, eq=False)
class SceneColumns:
    """Scenes as ragged tables. The keys of `tables`, and their rows, are:

    * "objects": each object's existence, position error, centre, margin and scale;
    * "middle": the centre of the view;
    * "confidence": the scene's confidence;
    * "value ATTRIBUTE": the index of each object's most probable value, or UNKNOWN;
    * "rivals ATTRIBUTE": an object, an alternative value, and that value's interval within 0 to PROBABILITY_SCALE;
    * "listed": for each relation, whether the scene lists its pairs, or its poses imply them;
    * "pairs RELATION": a subject, another object, and the probability that the relation holds between them.
    """

    vocabulary: Vocabulary
    tables: Mapping[str, RaggedTable]

    @classmethod
    def of(cls, scenes: Sequence[Scene], vocabulary: Vocabulary) -> SceneColumns:
        """Encode `scenes`, with attribute values as indices into `vocabulary`."""

        def tabulate(encode: Callable[..., _Rows], width: int, *args: Any, dtype: type = np.float32) -> RaggedTable:
            # Rows are flattened at once, as millions of live tuples would slow the garbage collector.
            numbers: list[float] = []
            counts = []
            for rows in (list(encode(scene, *args)) for scene in scenes):
                numbers += chain.from_iterable(rows)
                counts.append(len(rows))
            cells: NDArray[Any] = np.array(numbers, dtype).reshape(-1, width).T
            return RaggedTable(np.ascontiguousarray(cells), np.array(counts, np.intp))

        relations = [relation.name for relation in vocabulary.relations]
        tables = {
            "objects": tabulate(_encode_objects, 9),
            "middle": tabulate(lambda scene: [_get_view_center(scene)], 3),
            "confidence": tabulate(lambda scene: [[scene.confidence]], 1),
            "listed": tabulate(lambda scene: [[_is_listed(scene, name)] for name in relations], 1),
        }
        for attribute in vocabulary.attributes:
            name, codes = attribute.name, {value: code for code, value in enumerate(attribute.values)}
            tables[f"value {name}"] = tabulate(_encode_values, 1, name, codes, dtype=np.int16)
            tables[f"rivals {name}"] = tabulate(_encode_alternatives, 4, name, codes, dtype=np.int16)
        return cls(vocabulary, tables | {f"pairs {name}": tabulate(_encode_pairs, 3, name) for name in relations})

    @classmethod
    def joined(cls, parts: Sequence[SceneColumns]) -> SceneColumns:
        """Concatenate `parts`, which share a vocabulary."""
        tables = {
            name: RaggedTable(
                np.concatenate([part.tables[name].cells for part in parts], axis=1),
                np.concatenate([part.tables[name].counts for part in parts]),
            )
            for name in parts[0].tables
        }
        return cls(parts[0].vocabulary, tables)

    @property
    def sizes(self) -> Indices:
        """The object count of each scene."""
        return self.tables["objects"].counts

    def take(self, scenes: Indices) -> SceneColumns:
        return SceneColumns(self.vocabulary, {name: table.take(scenes) for name, table in self.tables.items()})


def _encode_objects(scene: Scene) -> _Rows:
    """Yield the rows of the table "objects". Boxes are used only if no object has a pose."""
    (right_x, right_y), margin = scene.frame.right, scene.frame.margin / 2
    has_poses = any(obj.pose for obj in scene.objects)
    for obj in scene.objects:
        if obj.pose:
            (x, y, z), (width, depth, height) = obj.pose.position, obj.pose.extent
            center = x * right_x + y * right_y, y * right_x - x * right_y, z
            # "Above" requires clearing the other object's top: a tall object is not above its short neighbour.
            margins = margin, margin, max(height / 2 - margin, margin) * (1 - 1e-4)
            yield obj.existence, obj.pose.error, *center, *margins, math.cbrt(width * depth * height)
        elif obj.box and not has_poses:
            x, y = get_center(obj.box)
            yield obj.existence, 0.0, x, math.nan, -y, margin, margin, margin, math.sqrt(obj.box.area)
        else:
            yield obj.existence, 0.0, *(math.nan,) * 7


def _encode_values(scene: Scene, attribute: str, codes: Mapping[str, int]) -> _Rows:
    return [(codes[obj.value(attribute)] if attribute in obj.attributes else UNKNOWN,) for obj in scene.objects]


def _encode_alternatives(scene: Scene, attribute: str, codes: Mapping[str, int]) -> _Rows:
    for row, obj in enumerate(scene.objects):
        distribution = obj.attributes.get(attribute, {})
        if len(distribution) > 1:
            mode, end = obj.value(attribute), 0.0
            for value, probability in sorted(distribution.items()):
                if value != mode and probability >= _MIN_PROBABILITY:
                    start, end = end, end + probability
                    yield row, codes[value], round(start * PROBABILITY_SCALE), round(end * PROBABILITY_SCALE)


def _is_listed(scene: Scene, relation: str) -> bool:
    return relation in scene.relations or (relation in (ON, UNDER) and all(obj.pose for obj in scene.objects))


def _encode_pairs(scene: Scene, relation: str) -> _Rows:
    if not _is_listed(scene, relation):
        return []
    if relation in scene.relations:
        pairs = scene.relations[relation]
    elif relation == ON:
        pairs = tuple((upper, lower, 1.0) for upper, lower in find_column_pairs(scene.objects, touching=True))
    else:
        pairs = tuple((lower, upper, 1.0) for upper, lower in find_column_pairs(scene.objects))
    rows = {obj.id: row for row, obj in enumerate(scene.objects)}
    return sorted((rows[subject], rows[other], probability) for subject, other, probability in pairs)


def _get_view_center(scene: Scene) -> tuple[float, float, float]:
    if any(obj.pose for obj in scene.objects):
        (right_x, right_y), (x, y, _) = scene.frame.right, scene.camera.target if scene.camera else (0, 0, 0)
        return x * right_x + y * right_y, y * right_x - x * right_y, math.nan
    return (scene.size[0] / 2, math.nan, -scene.size[1] / 2) if scene.size else (math.nan, math.nan, math.nan)
