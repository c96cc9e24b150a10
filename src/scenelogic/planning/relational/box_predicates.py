"""Invents predicates from boxes: each test suggests an effect pattern, and a short rule is fitted to that pattern."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import SupportsFloat

import numpy as np

from scenelogic.planning.predicates.appearance import compute_descriptor
from scenelogic.planning.predicates.layout import (
    ATTRIBUTE_TESTS,
    CONTACT_TESTS,
    EDGES,
    POSITION_TOLERANCE,
    PROXIMITY_TESTS,
    Booleans,
    BoxTest,
    Layout,
)
from scenelogic.planning.predicates.relations import (
    Case,
    Conjunct,
    ConjunctionClassifier,
    Exemplar,
    RelationClassifier,
    Rule,
)
from scenelogic.planning.relational.corpus import Corpus, Indices, Predicate, Sort
from scenelogic.planning.relational.effect_patterns import CellTable, Timeline

_MAX_ERROR_RATE, _MAX_CONDITIONAL_ERROR_RATE = 0.15, 0.05
ERROR_COST = 20.0
_CONTACT_COST, _POSITION_COST, _PROXIMITY_COST, _EXTRA_TEST_COST, _UNDENOISED_COST = 1.0, 1.5, 3.0, 0.5, 2.0
_TEST_RANKS = {name: rank for rank, name in enumerate([*CONTACT_TESTS, *PROXIMITY_TESTS, *ATTRIBUTE_TESTS])}
_RANK_COST = 0.01
# A further test must remove this share of a rule's errors, and at least this many.
_MIN_ERROR_REDUCTION, _MIN_REMOVED_ERRORS = 0.5, 2
# A position or offset becomes a test if this share of a skill's steps have it.
_MIN_CLUSTER_SHARE = 0.8
# A relation is static if it differs from the first state in at most this share of its true cells.
_MAX_STATIC_DRIFT = 0.02
_MAX_CHANGES_PER_STEP = 4
_MAX_EXEMPLARS, _MIN_EXEMPLAR_DISTANCE = 64, 0.1


class BoxPredicates:
    """The predicates of one tuple of `sorts`."""

    def __init__(self, corpus: Corpus, sorts: Sequence[Sort]) -> None:
        self._corpus, self._sorts, self._table = corpus, tuple(sorts), CellTable(corpus, sorts)
        self._members = [corpus.members[sort] for sort in sorts]
        tests = [test for camera in corpus.layouts for test in self._list_tests(camera)] * bool(len(self._table.states))
        labelled: dict[bytes, tuple[BoxTest, Booleans]] = {}
        for test in tests:
            labels = self._table.gather(test.evaluate(corpus.layouts[test.camera], self._members))
            if labels.any() and not labels.all():
                labelled.setdefault(np.packbits(labels).tobytes(), (test, labels))
        self._tests = [test for test, _ in labelled.values()]
        self._labels = np.array([labels for _, labels in labelled.values()])

    def _list_tests(self, camera: int) -> list[BoxTest]:
        layout = self._corpus.layouts[camera]
        unary = [
            [BoxTest("hidden", camera=camera), *_propose_positions(self._corpus, layout, sort, camera)]
            for sort in self._sorts
        ]
        if len(self._sorts) == 1:
            return unary[0]
        named = [BoxTest(name, camera=camera) for name in (*CONTACT_TESTS, *PROXIMITY_TESTS, "nearest-to")]
        # In a pair, a unary test stands in for an object that has no box, such as the floor.
        return [
            *named,
            *(replace(test, swapped=True) for test in named),
            *_propose_offsets(self._corpus, layout, self._sorts, camera),
            *unary[0],
            *(replace(test, swapped=True) for test in unary[1]),
        ]

    def _list_seeds(self) -> Iterator[tuple[BoxTest, Booleans]]:
        for test, labels in zip(self._tests, self._labels, strict=True):
            if test.is_unary == (len(self._sorts) == 1):
                yield test, labels

    def propose_fluents(self) -> Iterator[Predicate]:
        """Yield the predicates whose changes follow an effect pattern, with their labels denoised by it."""
        patterns = (pattern for _, labels in self._list_seeds() for pattern in self._table.infer_patterns(labels))
        best: dict[tuple[Case, ...], Predicate] = {}
        for pattern in {pattern.tobytes(): pattern for pattern in patterns}.values():
            timeline = Timeline(self._table, pattern)
            cases, labels = self._fit_cases(timeline)
            if (error_rate := timeline.compute_error_rate(labels)) <= _MAX_ERROR_RATE:
                truth = timeline.infer_truth(labels)
                predicate = self._make_predicate(cases, truth, ERROR_COST * error_rate)
                classifier = predicate.classifier
                if timeline.is_exclusive and isinstance(classifier, RelationClassifier):
                    exemplars = self._collect_exemplars(truth & labels, classifier.camera)
                    classifier = replace(classifier, exclusive=True, exemplars=exemplars)
                # A rule has one meaning, which is the pattern that it fits best.
                if tuple(cases) not in best or predicate.cost < best[tuple(cases)].cost:
                    best[tuple(cases)] = replace(
                        predicate, classifier=classifier, noise=float(np.mean(truth != labels))
                    )
        yield from best.values()

    def propose_conditionals(self, conditions: Sequence[Predicate]) -> Iterator[Predicate]:
        """Yield contact relations that follow an effect pattern only while one of the unary `conditions` has a value.

        For example, a carried object is inside a room but not placed in it.
        """
        table = self._table
        seeds = [(test, labels) for test, labels in self._list_seeds() if test.name in CONTACT_TESTS]
        for (test, raw), (position, sort) in itertools.product(seeds, enumerate(self._sorts)):
            # Only changes that no skill's arguments account for call for a condition.
            if not (table.find_changes(raw) & ~table.is_explicit[table.context_ids]).any():
                continue
            relation = self._make_predicate([self._make_case(((test,),))], raw)
            for condition, value in itertools.product((c for c in conditions if c.sorts == (sort,)), (False, True)):
                labels = raw & (condition.truth[table.states, table.arguments[position]] == value)
                for pattern in table.infer_patterns(labels)[:1]:
                    timeline = Timeline(table, pattern)
                    if (error_rate := timeline.compute_error_rate(labels)) <= _MAX_CONDITIONAL_ERROR_RATE:
                        conjuncts = Conjunct(relation.name, (0, 1), True), Conjunct(condition.name, (position,), value)
                        meaning = f"{relation.classifier.meaning}, {'while' if value else 'unless'} {condition.name}"
                        classifier = ConjunctionClassifier(relation.name, relation.types, conjuncts, meaning)
                        cost = relation.cost + condition.cost + ERROR_COST * error_rate
                        truth, parents = table.scatter(timeline.infer_truth(labels)), (relation, condition)
                        yield Predicate(classifier, self._sorts, truth, cost, condition.noise, parents, relation.verb)

    def propose_undenoised(self) -> Iterator[Predicate]:
        """Yield the tests that change for few objects at a time, as they are. Their effects may be conditional."""
        for test, labels in self._list_seeds():
            changed_states = self._table.states[self._table.find_changes(labels)]
            if len(changed_states) and np.bincount(changed_states).max() <= _MAX_CHANGES_PER_STEP:
                yield self._make_predicate([self._make_case(((test,),))], labels, _UNDENOISED_COST)

    def propose_statics(self) -> Iterator[Predicate]:
        """Yield the relations between objects that do not move, and comparisons of size and color."""
        corpus, table = self._corpus, self._table
        if len(self._sorts) != 2:
            return
        for test, labels in self._list_seeds():
            initial = table.gather(corpus.hold_first(table.scatter(labels)))
            if (initial != labels).sum() <= _MAX_STATIC_DRIFT * initial.sum() and test.name != "nearest-to":
                yield self._make_predicate([self._make_case(((test,),))], initial, static=True)
        peers = [(case, cells) for case, cells in self._list_type_cases() if case.types[0] == case.types[1]]
        orders = (False,) if self._sorts[0] == self._sorts[1] else (False, True)
        for camera in corpus.layouts:
            starts = [corpus.frames[state].observation for state in corpus.first_states]
            layout = Layout(starts, [corpus.object_names[state] for state in corpus.first_states], camera)
            for name, is_swapped in itertools.product(ATTRIBUTE_TESTS, orders):
                test = BoxTest(name, camera=camera, swapped=is_swapped)
                labels = table.gather(test.evaluate(layout, self._members)[corpus.demo_ids])
                for case, cells in [(self._make_case(()), np.ones_like(labels)), *peers]:
                    if (labels & cells).any():
                        yield self._make_predicate([Case(case.types, ((test,),))], labels & cells, static=True)

    def _make_case(self, rule: Rule) -> Case:
        return Case(tuple(sort.types for sort in self._sorts), rule)

    def _list_type_cases(self) -> list[tuple[Case, Booleans]]:
        """Return each combination of concrete types with a mask of its cells, or nothing if there is only one."""
        table, names = self._table, self._corpus.concrete_types
        dimensions = [len(names)] * len(self._sorts)
        columns = [self._corpus.type_ids[table.states, column] for column in table.arguments]
        codes = np.ravel_multi_index(columns, dimensions)
        cases = [
            (Case(tuple((names[index],) for index in np.unravel_index(code, dimensions)), ()), codes == code)
            for code in np.unique(codes)
        ]
        return cases if len(cases) > 1 else []

    def _fit_cases(self, timeline: Timeline) -> tuple[list[Case], Booleans]:
        """Fit one rule, and then exceptions for the combinations of types on which it errs."""
        rule, labels = self._fit_rule(timeline, np.ones(len(timeline.starts), np.bool_))
        cases, errors = [self._make_case(rule)], timeline.count_errors(labels)
        for case, cells in self._list_type_cases() if errors.any() else ():
            segments = cells[timeline.starts]
            if errors[segments].sum() >= _MIN_REMOVED_ERRORS:
                own_rule, own_labels = self._fit_rule(timeline, segments)
                if not (timeline.get_known_labels()[cells] == 1).any():
                    own_rule, own_labels = (), np.zeros_like(labels)
                if _is_improvement(timeline.count_errors(own_labels)[segments].sum(), errors[segments].sum()):
                    cases.append(Case(case.types, own_rule))
                    labels = np.where(cells, own_labels, labels)
        return cases, labels

    def _fit_rule(self, timeline: Timeline, segments: Booleans) -> tuple[Rule, Booleans]:
        """Return the test with the fewest errors on `segments`, or its best combination with a second test."""
        errors = timeline.count_errors(self._labels)[:, segments].sum(axis=1)
        first, labels = self._tests[errors.argmin()], self._labels[errors.argmin()]
        if errors.min() >= _MIN_REMOVED_ERRORS:
            rules: list[Rule] = [((first, test),) for test in self._tests]
            rules += [((first, replace(test, negated=True)),) for test in self._tests]
            rules += [((first,), (test,)) for test in self._tests]
            combined = np.concatenate([labels & self._labels, labels & ~self._labels, labels | self._labels])
            combined_errors = timeline.count_errors(combined)[:, segments].sum(axis=1)
            if _is_improvement(combined_errors.min(), errors.min()):
                return rules[combined_errors.argmin()], combined[combined_errors.argmin()]
        return ((first,),), labels

    def _make_predicate(
        self, cases: Sequence[Case], truth: Booleans, extra_cost: float = 0.0, *, static: bool = False
    ) -> Predicate:
        test = cases[0].rule[0][0]
        subjects = [Sort(kinds, "").name for kinds in cases[0].types]
        verb = f"{test.name}-inverse" if test.swapped else test.name
        if test.is_unary and test.values:
            verb += f"-{100 * test.values[0]:.0f}"
        name = "-".join([subjects[0], verb, *subjects[1:]])
        classifier = RelationClassifier(name, tuple(sort.supertype for sort in self._sorts), tuple(cases), static)
        is_contact = test.name in CONTACT_TESTS or test.name == "hidden"
        cost = _CONTACT_COST if is_contact else _POSITION_COST if test.is_unary else _PROXIMITY_COST
        # The layout of objects that never move is told best by the most specific test.
        cost = _PROXIMITY_COST if static else cost
        cost += _RANK_COST * _TEST_RANKS.get(test.name, len(_TEST_RANKS))
        cost += extra_cost + _EXTRA_TEST_COST * (len(classifier.tests) - 1 + test.swapped / 2)
        return Predicate(classifier, self._sorts, self._table.scatter(truth), cost, verb=verb)

    def _collect_exemplars(self, is_related: Booleans, camera: int) -> tuple[Exemplar, ...]:
        """Return distinct appearances of the first argument, or none if its partner is always at one offset."""
        corpus, table = self._corpus, self._table
        states, firsts, seconds = (column[is_related] for column in (table.states, *table.arguments))
        offsets = corpus.layouts[camera].offsets[states, firsts, seconds]
        if not np.ptp(offsets, axis=0).max() > 4 * POSITION_TOLERANCE:
            return ()
        rows: list[np.ndarray] = []
        for state, first, offset in zip(states, firsts, offsets, strict=True):
            descriptor = compute_descriptor(corpus.frames[state], (corpus.object_names[state][first],), camera)
            if descriptor is not None and len(rows) < _MAX_EXEMPLARS:
                row = np.concatenate([offset, descriptor]).round(3)
                if not rows or np.linalg.norm(np.array(rows) - row, axis=1).min() > _MIN_EXEMPLAR_DISTANCE:
                    rows.append(row)
        return tuple(Exemplar((float(row[0]), float(row[1])), tuple(row[2:].tolist())) for row in rows)


def _is_improvement(new_errors: SupportsFloat, old_errors: SupportsFloat) -> bool:
    return float(old_errors) - float(new_errors) >= max(_MIN_ERROR_REDUCTION * float(old_errors), _MIN_REMOVED_ERRORS)


def _list_columns(corpus: Corpus, sort: Sort, steps: Indices, arguments: Indices) -> list[Indices]:
    return [column for column in arguments.T if corpus.get_sort(steps[0], column[0]) == sort]


def _propose_positions(corpus: Corpus, layout: Layout, sort: Sort, camera: int) -> list[BoxTest]:
    """Return the image positions at which a skill finds or leaves an argument, and the lines that it moves it across.

    The positions with the least spread come first.
    """
    spreads: dict[BoxTest, float] = {}
    for edge in (3, 1, 0, 2):
        image_sizes = layout.image_sizes[..., edge % 2]
        positions, sizes = layout.boxes[..., edge] / image_sizes, layout.sizes[..., edge % 2] / image_sizes
        for steps, arguments in corpus.slots:
            for column in _list_columns(corpus, sort, steps, arguments):
                before, after = positions[steps, column], positions[steps + 1, column]
                tolerance = POSITION_TOLERANCE * np.fmax(sizes[steps, column], sizes[steps + 1, column])
                if np.mean(abs(before - after) <= tolerance) > 1 - _MIN_CLUSTER_SHARE:
                    continue
                for values in (before, after):
                    level = float(np.sort(values)[len(values) // 2])
                    if np.mean(abs(values - level) <= tolerance) >= _MIN_CLUSTER_SHARE:
                        test = BoxTest(f"{EDGES[edge]}-at", (round(level, 4),), camera)
                        spreads[test] = round(float(np.nanquantile(abs(values - level), _MIN_CLUSTER_SHARE)), 2)
                for low, high in ((before.max(), after.min()), (after.max(), before.min())):
                    if high - low > tolerance.max():
                        spreads[BoxTest(f"{EDGES[edge]}-under", (round(float(low + high) / 2, 4),), camera)] = 1.0
    return sorted(spreads, key=spreads.__getitem__)


def _propose_offsets(corpus: Corpus, layout: Layout, sorts: Sequence[Sort], camera: int) -> Iterator[BoxTest]:
    """Yield the offsets at which a skill finds or leaves two of its arguments."""
    for steps, arguments in corpus.slots:
        columns = (_list_columns(corpus, sort, steps, arguments) for sort in sorts)
        for (first, second), states in itertools.product(itertools.product(*columns), (steps, steps + 1)):
            offsets = layout.offsets[states, first, second]
            center = np.sort(offsets, axis=0)[len(offsets) // 2]
            is_close = (abs(offsets - center) <= POSITION_TOLERANCE).all(axis=1)
            # A fixed offset between distant objects is a property of one layout.
            if is_close.mean() >= _MIN_CLUSTER_SHARE and abs(center).max() < 2.5:
                yield BoxTest("offset-from", tuple(round(float(value), 3) for value in center), camera)
