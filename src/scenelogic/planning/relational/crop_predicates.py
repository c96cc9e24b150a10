"""Invents predicates from crops: states that skills change, such as cut, and fixed kinds, such as a cutting board."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from scenelogic.formats.symbols import find_common_type
from scenelogic.planning.predicates.appearance import Appearance, compute_descriptor, count_weights, propose_appearances
from scenelogic.planning.predicates.classifiers import group_transitions
from scenelogic.planning.predicates.layout import POSITION_TOLERANCE, Booleans, Floats
from scenelogic.planning.relational.box_predicates import ERROR_COST
from scenelogic.planning.relational.corpus import Corpus, Indices, Predicate
from scenelogic.planning.relational.effect_patterns import ADD, KEEP, CellTable, Pattern, Timeline

_MAX_ERROR_RATE = 0.1
_APPEARANCE_COST = 2.0
# An object that moves also gets a new background, which may be all that changed in its crop.
_MOTION_COST = 2.0
_FOLD_COUNT, _RIDGE = 4, 0.05
_MIN_DISTANCE = 0.05
# Objects are of another kind if they differ from a skill's arguments this many times more than those do.
_MIN_DISTANCE_RATIO = 3.0
_MIN_GAP_RATIO, _MIN_CLUSTER_SIZE = 1.1, 3
_CLUSTER_COST, _MAX_CLUSTER_COVER = 2.5, 0.05
_MAX_CLUSTERS, _MIN_CLUSTER_DEMOS, _MAX_CLUSTERED_OBJECTS = 6, 3, 3000


class CropPredicates:
    """The predicates that are visible in the crops of one `camera`."""

    def __init__(self, corpus: Corpus, camera: int) -> None:
        self._corpus, self._camera, self._layout = corpus, camera, corpus.layouts[camera]
        # By state and object, the area that its box shares with others, as a fraction of its own.
        self._covers = np.nansum(self._layout.intersections, axis=2) / self._layout.areas - 1
        self._descriptors = np.zeros((*corpus.type_ids.shape, count_weights(cropped=True)))
        for state, index in np.argwhere(~self._layout.is_hidden).tolist():
            name = corpus.object_names[state][index]
            self._descriptors[state, index] = compute_descriptor(corpus.frames[state], (name,), camera, uncovered=True)

    def _list_slots(self) -> Iterator[tuple[int, int, Indices, Indices, str]]:
        """Yield the skill, position, steps, objects and common type of each argument that has boxes."""
        corpus = self._corpus
        for skill, (steps, arguments) in enumerate(corpus.slots):
            for position, column in enumerate(arguments.T):
                if not self._layout.is_hidden[steps, column].all():
                    kinds = (corpus.concrete_types[type_id] for type_id in corpus.type_ids[steps, column])
                    yield skill, position, steps, column, find_common_type(kinds, corpus.types)

    def _make_table(self, kind: str, state: int, index: int) -> CellTable:
        sort = self._corpus.get_sort(state, index)
        return CellTable(self._corpus, [sort], self._corpus.find_members([kind]) & self._corpus.members[sort])

    def propose_fluents(self) -> Iterator[Predicate]:
        """Yield a predicate for each skill that changes an argument's appearance in a way that can be classified."""
        corpus = self._corpus
        for skill, position, steps, column, kind in self._list_slots():
            changes = self._descriptors[steps + 1, column] - self._descriptors[steps, column]
            if np.median(np.linalg.norm(changes, axis=1)) < _MIN_DISTANCE:
                continue
            table = self._make_table(kind, steps[0], column[0])
            pattern = np.where((table.contexts == (skill, position)).all(axis=1), np.int8(ADD), np.int8(KEEP))
            # A classifier of the skill's own steps shows which other skills undo its effect.
            known = np.full(corpus.type_ids.shape, -1, np.int8)
            known[steps, column], known[steps + 1, column] = 0, 1
            labels = self._predict(table, self._fit(table, known[table.states, table.arguments[0]]))
            patterns = {entry.tobytes(): entry for entry in (pattern, *table.infer_patterns(labels))}
            shifts = abs(self._layout.centers[steps + 1, column] - self._layout.centers[steps, column])
            motion = 1 - np.mean((shifts <= POSITION_TOLERANCE * self._layout.sizes[steps, column]).all(axis=1))
            for entry in patterns.values():
                yield from self._fit_pattern(table, entry, kind, corpus.skills[skill], _MOTION_COST * float(motion))

    def _fit_pattern(
        self, table: CellTable, pattern: Pattern, kind: str, skill: str, extra_cost: float
    ) -> Iterator[Predicate]:
        timeline = Timeline(table, pattern)
        known = timeline.get_known_labels()
        type_ids = self._corpus.type_ids[table.states, table.arguments[0]]
        known[~np.isin(type_ids, type_ids[known == 1])] = 0
        held_out = self._cross_validate(table, known)
        if (error_rate := timeline.compute_error_rate(held_out)) <= _MAX_ERROR_RATE:
            truth = timeline.infer_truth(held_out)
            weights, threshold = self._fit(table, truth.astype(np.int8))
            name = f"{kind}-after-{skill}"
            classifier = Appearance(
                name, (kind,), skill, self._camera, tuple(weights.tolist()), threshold, uncovered=True
            )
            cost = _APPEARANCE_COST + extra_cost + ERROR_COST * error_rate
            yield Predicate(classifier, table.sorts, table.scatter(truth), cost, float(np.mean(truth != held_out)))

    def propose_undenoised(self) -> Iterator[Predicate]:
        """Yield discriminants with their own labels. These cover toggles, and effects on objects that are not named."""
        corpus = self._corpus
        for classifier, cost in propose_appearances(corpus.frames, group_transitions(corpus.frames)):
            if classifier.types and classifier.camera == self._camera:
                (kind,) = classifier.types
                table = self._make_table(kind, *np.argwhere(corpus.find_members([kind]))[0])
                labels = self._predict(table, (np.array(classifier.weights), classifier.threshold))
                yield Predicate(
                    replace(classifier, uncovered=True), table.sorts, table.scatter(labels), _APPEARANCE_COST + cost
                )

    def propose_statics(self) -> Iterator[Predicate]:
        """Yield the appearances that a skill's arguments share, and those that recur among objects of one type."""
        yield from self._propose_argument_kinds()
        for kind in self._corpus.concrete_types:
            yield from self._propose_clusters(kind)

    def _propose_clusters(self, kind: str) -> Iterator[Predicate]:
        """Yield each appearance that objects of the type `kind` have at the start of most demonstrations."""
        corpus = self._corpus
        table = self._make_table(kind, *np.argwhere(corpus.find_members([kind]))[0])
        starts = np.flatnonzero(table.is_first & ~table.gather(self._layout.is_hidden))
        demo_ids = corpus.demo_ids[table.states[starts]]
        if not _MIN_CLUSTER_DEMOS <= len(np.unique(demo_ids)) < len(starts) <= _MAX_CLUSTERED_OBJECTS:
            return
        prototypes = self._descriptors[table.states[starts], table.arguments[0][starts]]
        distances = cdist(prototypes, prototypes)
        spread = np.median(np.where(demo_ids[:, None] == demo_ids, np.inf, distances).min(axis=1))
        _, clusters = connected_components(distances <= max(_MIN_DISTANCE_RATIO * spread, _MIN_DISTANCE))
        covers = self._covers[table.states[starts], table.arguments[0][starts]]
        # A covered object shows only what covers it.
        is_clear = covers <= covers.min() + _MAX_CLUSTER_COVER
        for number, cluster in enumerate(np.argsort(-np.bincount(clusters), kind="stable")[:_MAX_CLUSTERS], 1):
            known = np.full(len(table.states), -1, np.int8)
            known[starts] = is_member = clusters == cluster
            demo_count = len(np.unique(demo_ids[is_member & is_clear]))
            # An appearance that no two objects of one demonstration share identifies an object, and not a kind.
            if not len(corpus.demos) / 2 <= demo_count < is_member[is_clear].sum() < is_clear.sum():
                continue
            if (self._cross_validate(table, known)[starts] != is_member).sum() <= _MAX_ERROR_RATE * is_member.sum():
                classifier = self._fit_static(f"{kind}-of-kind-{number}", kind, "", table, known)
                yield Predicate(classifier, table.sorts, corpus.hold_first(table.scatter(known == 1)), _CLUSTER_COST)

    def _fit_static(self, name: str, kind: str, skill: str, table: CellTable, known: np.ndarray) -> Appearance:
        weights, threshold = self._fit(table, known)
        return Appearance(name, (kind,), skill, self._camera, tuple(weights.tolist()), threshold, True, True)

    def _propose_argument_kinds(self) -> Iterator[Predicate]:
        """Yield a predicate for each argument whose objects all look alike, and unlike others of their type."""
        corpus = self._corpus
        for skill, _, steps, column, kind in self._list_slots():
            table = self._make_table(kind, steps[0], column[0])
            starts, states, objects = np.flatnonzero(table.is_first), table.states, table.arguments[0]
            rows = np.cumsum(table.is_first) - 1
            # Each object is represented by the state in which other boxes cover least of it.
            cells = np.lexsort((self._covers[states, objects], rows))[starts]
            prototypes = self._descriptors[states[cells], objects[cells]]
            is_used = np.zeros(corpus.type_ids.shape, np.bool_)
            is_used[steps, column] = True
            is_positive = np.logical_or.reduceat(table.gather(is_used), starts)
            if is_positive.sum() < 2 or is_positive.all():
                continue
            distances = np.array([np.linalg.norm(prototypes - row, axis=1) for row in prototypes[is_positive]])
            spread = np.quantile(np.sort(distances[:, is_positive], axis=1)[:, 1], 0.75)
            is_alike = distances.min(axis=0) <= max(_MIN_DISTANCE_RATIO * spread, _MIN_DISTANCE)
            # If the arguments have many appearances, the unused ones are unused by chance.
            gap = distances.min(axis=0)[~is_alike].min(initial=np.inf)
            cluster_count, _ = connected_components(distances[:, is_positive] < gap / _MIN_GAP_RATIO)
            if (~is_alike).sum() < 2 or cluster_count > max(is_positive.sum() / _MIN_CLUSTER_SIZE, 1):
                continue
            truth = is_alike[rows]
            errors = (self._cross_validate(table, truth.astype(np.int8)) != truth)[starts]
            if (error_rate := errors.sum() / min(is_alike.sum(), (~is_alike).sum())) <= _MAX_ERROR_RATE:
                name = corpus.skills[skill]
                classifier = self._fit_static(f"{kind}-for-{name}", kind, name, table, truth.astype(np.int8))
                cost = _APPEARANCE_COST + ERROR_COST * float(error_rate)
                yield Predicate(classifier, table.sorts, table.scatter(truth), cost)

    def _cross_validate(self, table: CellTable, known: np.ndarray) -> Booleans:
        """Label each demonstration with a classifier that is fitted to the others, if there are others."""
        folds = self._corpus.demo_ids[table.states] % _FOLD_COUNT
        labels = np.zeros(len(folds), np.bool_)
        for fold in np.unique(folds):
            training = np.where(folds == fold, -1, known)
            model = self._fit(table, training if (training == 0).any() and (training == 1).any() else known)
            labels[folds == fold] = self._predict(table, model)[folds == fold]
        return labels

    def _fit(self, table: CellTable, known: np.ndarray) -> tuple[Floats, float]:
        """Return the weights and threshold of Fisher's discriminant for the visible cells where `known` is 0 or 1."""
        known = np.where(table.gather(self._layout.is_hidden), -1, known)
        classes = [self._descriptors[table.states[known == v], table.arguments[0][known == v]] for v in (0, 1)]
        size = self._descriptors.shape[-1]
        if not all(map(len, classes)):
            return np.zeros(size), 0.0
        difference = classes[1].mean(axis=0) - classes[0].mean(axis=0)
        scatter = sum(np.cov(rows, rowvar=False, bias=True) if len(rows) > 1 else 0 for rows in classes) / 2
        ridge = _RIDGE**2 * (difference @ difference) + 1e-9
        weights = np.linalg.solve(scatter + ridge * np.eye(size), difference)
        weights = (weights / (weights @ difference + 1e-12)).round(5)
        return weights, float(np.quantile(classes[0] @ weights, 0.95) + np.quantile(classes[1] @ weights, 0.05)) / 2

    def _predict(self, table: CellTable, model: tuple[Floats, float]) -> Booleans:
        """Label the cells of `table`. A hidden object keeps its last label, as in `Appearance`."""
        is_visible = ~table.gather(self._layout.is_hidden)
        labels = table.gather(self._descriptors @ model[0] > model[1]) & is_visible
        sources = np.maximum.accumulate(np.where(is_visible | table.is_first, np.arange(len(labels)), 0))
        return np.asarray(labels[sources])
