"""The semantics of the query language's operators, vectorised over a batch of samples.

Objects are a boolean array (object, sample). An Object, a Number, a Boolean and an attribute's value are
arrays with one entry per sample.
"""

from collections.abc import Callable
from functools import partial, partialmethod
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.language.columns import UNKNOWN
from scenelogic.language.queries import NUMBER, RELATION, get_query_language
from scenelogic.language.scene_batch import AXES, SceneBatch
from scenelogic.language.tree import Node
from scenelogic.scene import Relation

Array = NDArray[Any]
Cause = Literal["none", "several", "number", "mixed", "tie", "undecided", "unknown"]


class Failure(NamedTuple):
    """The reason that sample 0 has no answer: the node, the offending objects' rows, and the property concerned."""

    node: Node
    cause: Cause
    rows: tuple[int, ...]
    about: str


class Interpreter:
    """Evaluates programs on a batch. `failure` and `trace` describe sample 0, up to its failure.

    `failed` marks the samples with no answer, and `absent` those of them in which a phrase matches nothing.
    """

    def __init__(self, batch: SceneBatch) -> None:
        self.batch = batch
        self.language = get_query_language(batch.vocabulary)
        self.rows = np.arange(batch.present.shape[0], dtype=np.int16)[:, None]
        self.columns = np.arange(batch.present.shape[1])
        self.failed = np.zeros(len(self.columns), bool)
        self.absent = np.zeros_like(self.failed)
        self.failure: Failure | None = None
        self.trace: list[tuple[Node, str, Array]] = []
        # Common subexpressions are memoized, up to a memory budget.
        self._memo: dict[Node, Array | None] = {}
        self._memo_bytes_left = 128 * 2**20
        self._node = Node("scene")

    def run(self, node: Node, kind: str) -> Any:
        """Evaluate `node`, whose type is `kind`, in every sample."""
        if self.language.is_literal(node, kind):
            if kind == RELATION:
                return self.batch.vocabulary.relation(node.name)
            code = np.int32(node.name) if kind == NUMBER else np.int16(self.language.literals[kind].index(node.name))
            return np.broadcast_to(code, self.failed.shape)
        if (result := self._memo.get(node)) is not None:
            return result
        parameters = self.language.by_name[node.name].parameters
        args = [self.run(arg, parameter) for arg, parameter in zip(node.args, parameters, strict=True)]
        self._node = node
        result = self._get_operator(node.name)(*args)
        if self.failure is None and node not in self._memo:
            self.trace.append((node, kind, result[..., 0].copy()))
        self._memo_bytes_left -= result.nbytes
        self._memo[node] = result if self._memo_bytes_left > 0 else None
        return result

    def compute_agreement(self, result: Array, scene_count: int) -> Array:
        """Return, per scene, the fraction of draws that agree with sample 0, times the scene's confidence."""
        by_draw = result.reshape(-1, len(self.failed) // scene_count, scene_count)
        agrees = (by_draw == by_draw[:, :1]).all(axis=0) & ~self.failed.reshape(-1, scene_count)
        return np.asarray((agrees[1:] if len(agrees) > 1 else agrees).mean(axis=0) * self.batch.scene_confidences)

    def _get_operator(self, name: str) -> Callable[..., Array]:
        """Return the method `eval_NAME`, or for a name such as `filter_color`, `eval_filter` bound to the attribute."""
        if operator := _STATELESS.get(name) or getattr(self, f"eval_{name}", None):
            return operator
        family, attribute = name.split("_", 1)
        return partial(getattr(self, f"eval_{family}"), attribute)

    def _fail(self, failing: Any, cause: Cause, objects: Array, about: str = "") -> None:
        if cause in ("none", "several") and failing.any():
            self.absent |= ~self.failed & ~objects.any(axis=0)
        self.failed |= failing
        if self.failure is None and failing[0]:
            self.failure = Failure(self._node, cause, tuple(np.flatnonzero(objects[:, 0]).tolist()), about)

    def _require(self, objects: Array, missing: Array, about: str) -> None:
        """Fail each sample in which one of `objects` is `missing` the property `about`."""
        if missing.any():
            self._fail((objects & missing).any(axis=0), "unknown", objects & missing, about)

    def _select_others(self, row: Array) -> Array:
        return np.asarray(self.batch.present & (self.rows != row))

    def eval_scene(self) -> Array:
        return self.batch.present

    def eval_just(self, row: Array) -> Array:
        return np.asarray(self.rows == row)

    def eval_some(self, objects: Array) -> Array:
        self._fail(~objects.any(axis=0), "none", objects)
        return objects

    def eval_exactly(self, objects: Array, count: Array) -> Array:
        self._fail(_count_true(self.eval_some(objects)) != count, "number", objects, str(count[0]))
        return objects

    def eval_unique(self, objects: Array) -> Array:
        counts = _count_true(objects)
        self._fail(counts != 1, "several" if counts[0] else "none", objects)
        return np.asarray((objects * self.rows).max(axis=0))

    def eval_member(self, row: Array, objects: Array) -> Array:
        return objects[row, self.columns]

    def eval_choose(self, first_holds: Array, first: Array, second_holds: Array, second: Array) -> Array:
        about = "both hold" if first_holds[0] else "neither holds"
        self._fail(first_holds == second_holds, "undecided", np.zeros_like(self.batch.present), about)
        return np.where(first_holds, first, second)

    def eval_relate(self, row: Array, relation: Relation) -> Array:
        return self._select_related(self.eval_just(row), relation, every=False, row=row)

    def _select_related(self, anchors: Array, relation: Relation, *, every: bool, row: Array | None = None) -> Array:
        pairs = self.batch.get_pairs(relation.name)
        unlisted = self.batch.present if pairs is None else self.batch.present & ~pairs.listed
        if relation.axis is None:
            self._require(unlisted, unlisted, f"relation {relation.name!r}")
            related = np.zeros_like(unlisted)
        else:
            centers, margins = self.batch.centres[AXES[relation.axis]], self.batch.margins[AXES[relation.axis]]
            self._require(unlisted, np.isnan(centers), _describe_axis(relation))
            centers = centers if relation.sign > 0 else -centers
            if row is not None:
                edge = centers[row, self.columns] + margins[row, self.columns]
            else:
                # Beyond every anchor means beyond the maximum of their far edges; beyond any, the minimum.
                edges = np.where(anchors, centers + margins, np.float32(-np.inf if every else np.inf))
                edge = edges.max(axis=0) if every else edges.min(axis=0)
            related = (centers - margins > edge) & unlisted
        if pairs is not None:
            is_anchor = anchors[pairs.others, pairs.samples]
            link_counts = np.zeros(related.shape, np.int16)
            np.add.at(link_counts, (pairs.subjects[is_anchor], pairs.samples[is_anchor]), 1)
            related |= (link_counts >= (_count_true(anchors) if every else 1)) & self.batch.present & pairs.listed
        return np.asarray(related)

    def _get_positions(self, objects: Array) -> Array:
        """Return the centres for measuring distances. Depth is 0 in a scene that has only boxes."""
        self._require(objects, np.isnan(self.batch.centres[0]), "position")
        return np.nan_to_num(self.batch.centres)

    def eval_between(self, first: Array, second: Array) -> Array:
        positions = self._get_positions(self.batch.present)
        start = positions[:, first, self.columns][:, None]
        line, offsets = positions[:, second, self.columns][:, None] - start, positions - start
        squared_length, projection = np.square(line).sum(axis=0), (offsets * line).sum(axis=0)
        rejection = np.square(offsets).sum(axis=0) * squared_length - np.square(projection)
        # Inside a rectangle around the segment, half as wide as it is long.
        inside = (projection > 0) & (projection < squared_length) & (rejection < np.square(squared_length / 4))
        return np.asarray(inside & self._select_others(first) & self._select_others(second))

    def eval_aligned(self, objects: Array) -> Array:
        """Select the objects on the line through the two furthest apart. With depth, it must be horizontal."""
        positions, is_2d = self._get_positions(objects), (objects & np.isnan(self.batch.centres[1])).any(axis=0)
        positions[2] -= np.nan_to_num(self.batch.margins[2])

        def recenter_on_furthest(offsets: Array) -> tuple[Array, Array]:
            end = np.where(objects, np.square(offsets).sum(axis=0), -1).argmax(axis=0)
            return positions - positions[:, end, self.columns][:, None], offsets[:, end, self.columns]

        count = np.maximum(_count_true(objects), 1)
        offsets, _ = recenter_on_furthest(positions - ((positions * objects).sum(axis=1) / count)[:, None])
        _, line = recenter_on_furthest(offsets)
        line[2] *= is_2d
        length = np.linalg.norm(line, axis=0)
        direction = (line / np.maximum(length, 1e-9))[:, None]
        residuals = np.linalg.norm(offsets - (offsets * direction).sum(axis=0) * direction, axis=0)
        # A cluster is within one width of any line, so the tolerance is also bounded by the line's length.
        width = np.where(objects, self.batch.scales, 0).sum(axis=0) / count
        inliers = objects & (residuals <= 0.35 * np.minimum(width, length / 2))
        # Without depth, a row along the line of sight is indistinguishable from a stack.
        self._require(objects, objects & (inliers == objects).all(axis=0) & (abs(line[2]) > 2 * abs(line[0])), "depth")
        return np.asarray(inliers)

    def _select_max(self, objects: Array, scores: Array) -> Array:
        """Select the `objects` with the highest of `scores`. Ties are kept, so that `unique` can report them."""
        best = np.where(objects, scores, -np.inf).max(axis=0)
        return np.asarray(objects & (scores >= best - 1e-6 * np.abs(best)))

    def _get_coordinates(self, objects: Array, relation: Relation) -> Array:
        if relation.axis is None:
            self._require(objects, objects, f"rank by {relation.name!r}")
            return np.zeros(objects.shape)
        centers = self.batch.centres[AXES[relation.axis]]
        self._require(objects, np.isnan(centers), _describe_axis(relation))
        return np.asarray(centers)

    def eval_most(self, objects: Array, relation: Relation) -> Array:
        coordinates = self._get_coordinates(objects, relation)
        if relation.axis == "up":
            # Compare bottom faces, so that objects on one floor are equally high.
            coordinates = np.round(coordinates - self.batch.margins[AXES["up"]], 3)
        return self._select_max(objects, relation.sign * coordinates)

    def eval_side(self, relation: Relation) -> Array:
        present, view_center = self.batch.present, self.batch.view_center[AXES[relation.axis or "up"]]
        coordinates = self._get_coordinates(present, relation)
        self._require(present, present & np.isnan(view_center), "place in the picture")
        return np.asarray(present & (relation.sign * (coordinates - view_center) > 0))

    def eval_central(self, objects: Array) -> Array:
        self._require(objects, objects & np.isnan(self.batch.view_center[0]), "place in the picture")
        offsets = np.nan_to_num(self._get_positions(objects) - self.batch.view_center[:, None])
        return self._select_max(objects, -np.linalg.norm(offsets, axis=0))

    def _select_by_scale(self, objects: Array, *, sign: int) -> Array:
        self._require(objects, np.isnan(self.batch.scales), "extent")
        return self._select_max(objects, sign * self.batch.scales)

    def _select_by_distance(self, objects: Array, row: Array, *, sign: int) -> Array:
        positions = self._get_positions(objects | self.eval_just(row))
        distances = np.linalg.norm(positions - positions[:, row, self.columns][:, None], axis=0)
        return self._select_max(objects & self._select_others(row), sign * distances)

    def eval_near(self, anchors: Array) -> Array:
        """Select the objects whose gap to another object in `anchors` is less than the mean of the two widths."""
        positions, widths = self._get_positions(self.batch.present), self.batch.scales
        # Broad phase: each object's bounding box over all samples. Only rows with overlapping boxes are compared.
        lower, upper = np.fmin.reduce(positions - widths, axis=2), np.fmax.reduce(positions + widths, axis=2)
        near, absent = np.zeros_like(anchors), ~self.batch.present
        pending = np.ones(len(anchors), bool)
        for row in np.flatnonzero(anchors.any(axis=1)):
            candidates = pending & ((lower <= upper[:, row, None]) & (upper >= lower[:, row, None])).all(axis=0)
            candidates[row] = False
            distances = np.linalg.norm(positions[:, candidates] - positions[:, row, None], axis=0)
            near[candidates] |= (distances < widths[candidates] + widths[row]) & anchors[row]
            pending[candidates] = ~(near[candidates] | absent[candidates]).all(axis=1)
        return np.asarray(near & self.batch.present)

    def _compare_scale(self, references: Array, *, sign: int) -> Array:
        """Select the objects that are larger than all of `references`, or smaller if `sign` is -1."""
        present, scales = self.batch.present, self.batch.scales
        self._require(present, np.isnan(scales), "extent")
        threshold = np.where(references, sign * scales, -np.inf).max(axis=0)
        return np.asarray(present & (sign * scales - 1e-6 * scales > threshold))

    def _get_values(self, attribute: str, objects: Array) -> Array:
        values = self.batch.values(attribute)
        self._require(objects, values == UNKNOWN, attribute)
        return values

    def eval_filter(self, attribute: str, objects: Array, value: Array) -> Array:
        return np.asarray(objects & (self._get_values(attribute, objects) == value))

    def eval_query(self, attribute: str, row: Array) -> Array:
        return self._get_values(attribute, self.eval_just(row))[row, self.columns]

    def eval_same(self, attribute: str, row: Array) -> Array:
        return self.eval_filter(attribute, self._select_others(row), self.eval_query(attribute, row))

    def eval_matching(self, attribute: str, anchors: Array) -> Array:
        """Return the objects that share their value of `attribute` with one of `anchors` other than themselves."""
        values, counts = self._get_values(attribute, self.batch.present), self._count_values(attribute, anchors)
        return np.asarray(self.batch.present & (counts[values, self.columns] > anchors))

    def eval_equal(self, attribute: str, first: Array, second: Array) -> Array:
        return np.asarray(first == second)

    def _count_values(self, attribute: str, objects: Array) -> Array:
        """Return how many of `objects` have each value of `attribute`, as an array (value, sample)."""
        values = self._get_values(attribute, objects)
        value_count = len(self.batch.vocabulary.attribute(attribute).values)
        cells = (values.astype(np.intp) * len(self.columns) + self.columns)[objects & (values != UNKNOWN)]
        return np.bincount(cells, minlength=value_count * len(self.columns)).reshape(value_count, -1)

    def eval_list(self, attribute: str, objects: Array) -> Array:
        return np.asarray(self._count_values(attribute, objects) > 0)

    def eval_distinct(self, attribute: str, objects: Array) -> Array:
        return _count_true(self._count_values(attribute, objects) > 0)

    def eval_shared(self, attribute: str, objects: Array) -> Array:
        counts = self._count_values(attribute, self.eval_some(objects))
        self._fail(_count_true(counts > 0) > 1, "mixed", objects, attribute)
        return np.asarray(counts.argmax(axis=0))

    def _select_by_frequency(self, attribute: str, objects: Array, *, sign: int) -> Array:
        counts = self._count_values(attribute, self.eval_some(objects))
        best = self._select_max(counts > 0, sign * counts)
        self._fail(_count_true(best) > 1, "tie", objects, attribute)
        return np.asarray(best.argmax(axis=0))

    def eval_repeated(self, attribute: str, objects: Array) -> Array:
        counts = self._count_values(attribute, objects)
        return np.asarray(objects & (counts[self.batch.values(attribute), self.columns] > 1))

    def eval_identical(self, objects: Array) -> Array:
        tables = [self._get_values(attribute.name, objects) for attribute in self.batch.vocabulary.attributes]
        # After a lexicographic sort within each sample, identical objects are adjacent.
        keys = np.stack([*tables, objects])
        order = np.lexsort(keys, axis=0)
        ordered = keys[:, order, self.columns]
        duplicates = np.pad((ordered[:, 1:] == ordered[:, :-1]).all(axis=0), ((1, 1), (0, 0)))
        has_duplicate = np.zeros_like(objects)
        has_duplicate[order, self.columns] = duplicates[1:] | duplicates[:-1]
        return np.asarray(has_duplicate & objects)

    eval_relate_all = partialmethod(_select_related, every=True)
    eval_relate_any = partialmethod(_select_related, every=False)
    eval_larger = partialmethod(_compare_scale, sign=1)
    eval_smaller = partialmethod(_compare_scale, sign=-1)
    eval_largest = partialmethod(_select_by_scale, sign=1)
    eval_smallest = partialmethod(_select_by_scale, sign=-1)
    eval_farthest = partialmethod(_select_by_distance, sign=1)
    eval_nearest = partialmethod(_select_by_distance, sign=-1)
    eval_commonest = partialmethod(_select_by_frequency, sign=1)
    eval_rarest = partialmethod(_select_by_frequency, sign=-1)


def _count_true(objects: Array) -> Array:
    return np.asarray(objects.sum(axis=0, dtype=np.int16))


def _describe_axis(relation: Relation) -> str:
    return "depth" if relation.axis == "behind" else "position"


_STATELESS: dict[str, Callable[..., Array]] = {
    "union": np.logical_or,
    "intersect": np.logical_and,
    "without": lambda objects, removed: objects & ~removed,
    "count": _count_true,
    "minus": partial(np.subtract, dtype=np.int64),
    "difference": lambda first, second: np.abs(np.subtract(first, second, dtype=np.int64)),
    "is_even": lambda number: number % 2 == 0,
    "exist": lambda objects: objects.any(axis=0),
    "all": lambda objects, expected: ~(objects & ~expected).any(axis=0),
    "any": lambda objects, expected: (objects & expected).any(axis=0),
    "not": np.logical_not,
    "and": np.logical_and,
    "or": np.logical_or,
    "equal_integer": np.equal,
    "less_than": np.less,
    "greater_than": np.greater,
    "at_least": np.greater_equal,
    "at_most": np.less_equal,
}
