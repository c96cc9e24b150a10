"""Lifts steps into operator schemas, and counts the actions that a schema allows in the demonstrated states."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scenelogic.planning.predicates.layout import Booleans
from scenelogic.planning.relational.corpus import Corpus, Indices, Predicate, Sort

_MAX_JOIN_CELLS = 2_000_000


class Literal(NamedTuple):
    """`predicate` has this `value` for the terms at `positions`."""

    predicate: Predicate
    value: bool
    positions: tuple[int, ...]

    def evaluate(self, states: Indices, terms: Indices) -> Booleans:
        """Return whether the literal holds in each of `states`, for the matching row of `terms`."""
        return np.asarray(self.predicate.truth[(states, *(terms[:, i] for i in self.positions))] == self.value)


@dataclass(frozen=True, eq=False)
class Schema:
    """The `steps` of one skill that have the same `effects`.

    Each row of `terms` holds a step's `arity` arguments, and then the other objects that it affects.
    """

    skill: int
    arity: int
    sorts: tuple[Sort, ...]
    effects: frozenset[Literal]
    steps: Indices
    terms: Indices

    @functools.cached_property
    def distinct_pairs(self) -> list[tuple[int, int]]:
        """The pairs of positions of one sort that never held the same object."""
        pairs = itertools.combinations(range(len(self.sorts)), 2)
        return [
            (i, j) for i, j in pairs if self.sorts[i] == self.sorts[j] and all(self.terms[:, i] != self.terms[:, j])
        ]


class Applicability(NamedTuple):
    """By state, the count of a schema's applicable actions, and of those that run the demonstrated skill call."""

    action_counts: Indices
    outcome_counts: Indices


type _SchemaKey = tuple[int, tuple[Sort, ...], tuple[str, ...], frozenset[Literal]]
type _Change = tuple[Predicate, bool, tuple[int, ...]]


class SchemaInducer:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self.get_changes = functools.cache(self._find_changes)
        self._get_literals = functools.cache(self._find_literals)
        self._schemas: dict[tuple[object, ...], Schema] = {}
        self._calls = np.full((len(corpus.frames), max(map(len, corpus.arguments.values()))), -1)
        for step, arguments in corpus.arguments.items():
            self._calls[step, : len(arguments)] = arguments

    def _find_changes(self, predicate: Predicate) -> dict[int, list[_Change]]:
        steps, truth, changes = self._corpus.steps, predicate.truth, defaultdict(list)
        for row, *objects in np.argwhere(truth[steps] != truth[steps + 1]).tolist():
            step = int(steps[row])
            changes[step].append((predicate, bool(truth[(step + 1, *objects)]), tuple(objects)))
        return dict(changes)

    def induce_schemas(self, predicates: Sequence[Predicate]) -> list[Schema]:
        """Group the steps by skill, effects and the predicates that select a schema.

        A repeated step without effects is left out.
        """
        corpus = self._corpus
        constants = [predicate for predicate in predicates if predicate.selects_schema]
        tables = [by_step for predicate in predicates if (by_step := self.get_changes(predicate))]
        groups: dict[_SchemaKey, list[tuple[int, ...]]] = {}
        for step in corpus.steps.tolist():
            changes = [change for table in tables for change in table.get(step, ())]
            if not changes and corpus.frames[step].skill == corpus.frames[step + 1].skill:
                continue
            terms = _order_terms(corpus.arguments[step], changes)
            effects = frozenset(Literal(p, value, tuple(map(terms.index, objects))) for p, value, objects in changes)
            names = tuple(p.name for term in corpus.arguments[step] for p in constants if p.truth[step, term])
            sorts = tuple(corpus.get_sort(step, term) for term in terms)
            groups.setdefault((int(corpus.skill_ids[step]), sorts, names, effects), []).append((step, *terms))
        hosts: dict[_SchemaKey, list[tuple[int, ...]]] = {}
        for key, rows in sorted(groups.items(), key=lambda item: -len(item[0][3])):
            table = np.array(rows)
            # An effect that already holds changes nothing, so such steps join the schema that has it.
            matches = (
                host
                for host in hosts
                if host[:3] == key[:3] and key[3] <= host[3]
                if all(effect.evaluate(table[:, 0] + 1, table[:, 1:]).all() for effect in host[3] - key[3])
            )
            hosts.setdefault(next(matches, key), []).extend(rows)
        return [self._make_schema(skill, sorts, effects, rows) for (skill, sorts, _, effects), rows in hosts.items()]

    def is_explained(self, predicate: Predicate, schemas: Iterable[Schema]) -> bool:
        """Return whether each of `schemas` could give every change of `predicate` by one set of effects."""
        changes = self.get_changes(predicate)
        for schema in schemas:
            effects = set()
            for step, terms in zip(schema.steps.tolist(), schema.terms.tolist(), strict=True):
                for _, value, objects in changes.get(step, ()):
                    if not set(objects) <= set(terms):
                        return False
                    effects.add(Literal(predicate, value, tuple(map(terms.index, objects))))
            if not all(effect.evaluate(schema.steps + 1, schema.terms).all() for effect in effects):
                return False
        return True

    def _make_schema(
        self, skill: int, sorts: tuple[Sort, ...], effects: frozenset[Literal], rows: Iterable[tuple[int, ...]]
    ) -> Schema:
        table = np.array(sorted(rows))
        return Schema(skill, len(self._corpus.arguments[table[0, 0]]), sorts, effects, table[:, 0], table[:, 1:])

    def list_conditions(self, schema: Schema, predicates: Sequence[Predicate]) -> list[Literal]:
        """Return the literals over the terms of `schema` that held before each of its steps."""
        key = schema.sorts, schema.steps.tobytes(), schema.terms.tobytes()
        representative = self._schemas.setdefault(key, schema)
        return [literal for predicate in predicates for literal in self._get_literals(representative, predicate)]

    def _find_literals(self, schema: Schema, predicate: Predicate) -> list[Literal]:
        choices = ([i for i, sort in enumerate(schema.sorts) if sort == expected] for expected in predicate.sorts)
        literals = []
        for positions in itertools.product(*choices):
            if len(set(positions)) == len(positions):
                values = Literal(predicate, True, positions).evaluate(schema.steps, schema.terms)
                if values.all() or not values.any():
                    literals.append(Literal(predicate, bool(values[0]), positions))
        return literals

    def count_actions(self, schema: Schema, conditions: Sequence[Literal]) -> Applicability | None:
        """Join `conditions` in every state that has a step. Return None if there are too many bindings."""
        corpus = self._corpus
        by_depth = defaultdict(list)
        # Positive relations are the most selective, so they filter first.
        for literal in sorted(conditions, key=lambda literal: (not literal.value, -len(literal.positions))):
            by_depth[max(literal.positions, default=-1)].append(literal)
        states, terms = corpus.steps, np.zeros((len(corpus.steps), 0), np.intp)
        for depth in range(-1, len(schema.sorts)):
            if depth >= 0:
                if len(states) * corpus.object_count > _MAX_JOIN_CELLS:
                    return None
                allowed = corpus.members[schema.sorts[depth]][states]
                for first, second in schema.distinct_pairs:
                    if second == depth:
                        allowed[np.arange(len(states)), terms[:, first]] = False
                rows, objects = np.nonzero(allowed)
                states, terms = states[rows], np.column_stack([terms[rows], objects])
            for literal in by_depth[depth]:
                if not (holds := literal.evaluate(states, terms)).all():
                    states, terms = states[holds], terms[holds]
        is_shown = corpus.skill_ids[states] == schema.skill
        is_shown &= (terms[:, : schema.arity] == self._calls[states, : schema.arity]).all(axis=1)
        size = len(corpus.frames)
        return Applicability(np.bincount(states, minlength=size), np.bincount(states[is_shown], minlength=size))


def _order_terms(arguments: tuple[int, ...], changes: Sequence[_Change]) -> tuple[int, ...]:
    """Return `arguments`, followed by the other objects in `changes` in an order that depends only on their roles."""

    def compute_role(term: int) -> list[tuple[str, bool, list[int]]]:
        return sorted(
            (predicate.name, value, [arguments.index(o) if o in arguments else -1 - (o == term) for o in objects])
            for predicate, value, objects in changes
            if term in objects
        )

    others = {term for _, _, objects in changes for term in objects}.difference(arguments)
    return (*arguments, *sorted(sorted(others), key=compute_role))
