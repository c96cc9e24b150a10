"""Collects the distinct predicates of a corpus: given, invented, quantified, and those that test types and names."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from scenelogic.formats.symbols import Atom
from scenelogic.planning.predicates.classifiers import ForAllClassifier, GivenClassifier, group_transitions
from scenelogic.planning.predicates.features import propose_bounds
from scenelogic.planning.predicates.layout import CONTACT_TESTS
from scenelogic.planning.predicates.relations import Case, ConjunctionClassifier, NameClassifier, RelationClassifier
from scenelogic.planning.relational.box_predicates import BoxPredicates
from scenelogic.planning.relational.corpus import Corpus, Predicate, Sort
from scenelogic.planning.relational.crop_predicates import CropPredicates
from scenelogic.planning.relational.effect_patterns import ADD, DELETE, KEEP, CellTable, Timeline

_QUANTIFIER_COST, _TYPE_COST, _HISTORY_COST = 0.5, 0.5, 4.0
_MAX_CONSTANTS, _MAX_CONDITIONS = 8, 16


class Vocabulary:
    """`invented` holds the predicates with a classifier, of which no two are equivalent on the corpus.

    `listed` holds the predicates of the observations' atoms, by name. Those in `unseen` have only assumed labels.
    """

    def __init__(self, corpus: Corpus, unseen: Sequence[str]) -> None:
        self._corpus = corpus
        self._keys: set[tuple[object, ...]] = set()
        self.invented: list[Predicate] = []
        self.listed = _tabulate_atoms(corpus)
        self.given = [predicate for name, predicate in self.listed.items() if name not in unseen]
        self.type_tests = [self._rename(predicate) for predicate in _propose_type_tests(corpus)]
        self.name_tests = [self._rename(predicate) for predicate in _propose_name_tests(corpus, self.listed.values())]
        self._keys.update(self._make_key(p) for p in (*self.given, *self.type_tests) if 0 < len(p.sorts) < 3)
        pairs = itertools.combinations_with_replacement(corpus.sorts, 2)
        relations = [BoxPredicates(corpus, sorts) for sorts in pairs]
        self._sources: list[BoxPredicates | CropPredicates] = [
            *(BoxPredicates(corpus, (sort,)) for sort in corpus.sorts),
            *relations,
            *(CropPredicates(corpus, camera) for camera in corpus.layouts),
        ]
        quantified = [form for predicate in self.given for form in self._quantify(predicate)]
        self._add_distinct(
            [
                *quantified,
                *_propose_feature_tests(corpus),
                *(fluent for source in self._sources for fluent in source.propose_fluents()),
            ]
        )
        conditions = [predicate for predicate in self.invented if len(predicate.sorts) == 1][:_MAX_CONDITIONS]
        self._add_distinct(fluent for source in relations for fluent in source.propose_conditionals(conditions))
        self._add_distinct(static for source in self._sources for static in source.propose_statics())

    def add_undenoised(self) -> None:
        self._add_distinct(predicate for source in self._sources for predicate in source.propose_undenoised())

    def propose_histories(self) -> Iterator[list[Predicate]]:
        """Yield invisible predicates that one skill adds and another may delete, each with "no object has it".

        They are false at the start, and the demonstrations alternate between their effects.
        """
        corpus = self._corpus
        for sort in corpus.sorts:
            table = CellTable(corpus, [sort])
            slots = np.flatnonzero((table.contexts >= 0).all(axis=1)).tolist()
            for added, deleted in itertools.product(slots, repeat=2):
                pattern = np.full(len(table.contexts), KEEP, np.int8)
                pattern[deleted], pattern[added] = DELETE, ADD
                truth = Timeline(table, pattern).get_known_labels() == 1
                has_effect = pattern[table.context_ids] != KEEP
                if not truth[table.is_first].any() and (table.find_changes(truth) == has_effect).all():
                    skills = (corpus.skills[table.contexts[slot, 0]] for slot in dict.fromkeys((added, deleted)))
                    classifier = GivenClassifier(f"{sort.name}-after-{'-until-'.join(skills)}", (sort.supertype,))
                    history = self._rename(Predicate(classifier, (sort,), table.scatter(truth), _HISTORY_COST))
                    yield [history]
                    if added != deleted:
                        yield [history, *map(self._rename, itertools.islice(self._quantify(history), 1))]

    def _add_distinct(self, predicates: Iterable[Predicate]) -> None:
        """Add the cheapest of each set of equivalent `predicates`, and their quantified forms."""
        queue = sorted(predicates, key=lambda predicate: predicate.cost)
        while queue:
            predicate = queue.pop(0)
            if (key := self._make_key(predicate)) not in self._keys:
                self._keys.add(key)
                self.invented.append(predicate := self._rename(predicate))
                queue = sorted([*queue, *self._quantify(predicate)], key=lambda predicate: predicate.cost)

    def _make_key(self, predicate: Predicate) -> tuple[object, ...]:
        """Return a key that `predicate` shares with its converse or, below two arguments, its negation."""
        truth, sorts = predicate.truth, predicate.sorts
        twin = truth.swapaxes(1, 2) if truth.ndim == 3 else self._corpus.find_cells(sorts) & ~truth
        return min((sorts, np.packbits(truth).tobytes()), (sorts[::-1], np.packbits(twin).tobytes()))

    def _rename(self, predicate: Predicate) -> Predicate:
        """Give `predicate` a unique name, and also the relation that it restricts if it is a conjunction."""
        classifier, parents = (
            replace(predicate.classifier, name=self._corpus.reserve_name(predicate.name)),
            predicate.parents,
        )
        if isinstance(classifier, ConjunctionClassifier):
            parents = (self._rename(parents[0]), *parents[1:])
            relation, *others = classifier.conjuncts
            classifier = replace(classifier, conjuncts=(replace(relation, inner=parents[0].name), *others))
        return replace(predicate, classifier=classifier, parents=parents)

    def _quantify(self, inner: Predicate) -> Iterator[Predicate]:
        """Yield "no object has `inner`" for each argument and type, and for a unary predicate "every object has"."""
        corpus, arity = self._corpus, len(inner.sorts)
        # A static relation is quantified only if it marks an object, as a target does a cell.
        is_mark = inner.is_static and inner.verb in CONTACT_TESTS and len(set(inner.sorts)) == 2
        if arity > 2 or (not is_mark and (corpus.hold_first(inner.truth) == inner.truth).all()):
            return
        for index, sort in enumerate(inner.sorts):
            rest = inner.sorts[:index] + inner.sorts[index + 1 :]
            subtypes = _list_subtypes(corpus, sort)
            for over, value in itertools.product([sort.supertype, *subtypes], (False, True)[: 3 - arity]):
                members = corpus.find_members([over])
                members = np.expand_dims(members, 2 - index) if arity == 2 else members
                truth = ~((inner.truth != value) & members).any(axis=index + 1) & corpus.find_cells(rest)
                if (corpus.hold_first(truth) != truth).any() or (is_mark and truth.any()):
                    name = _name_quantified(inner, index, over if over in subtypes else sort.name, value)
                    types = tuple(other.supertype for other in rest)
                    classifier = ForAllClassifier(name, types, inner.name, index, over, value)
                    cost = inner.cost + _QUANTIFIER_COST * (1 + (not rest) + (over in subtypes))
                    yield Predicate(
                        classifier,
                        rest,
                        truth,
                        cost,
                        inner.noise,
                        (inner,),
                        over_singleton=corpus.is_singleton(sort),
                    )


def _name_quantified(inner: Predicate, index: int, noun: str, value: bool) -> str:
    if len(inner.sorts) == 1 or not inner.verb:
        return f"{'every' if value else 'no'}-{inner.name}" + f"-{noun}" * (noun not in inner.name)
    words = [sort.name for sort in inner.sorts]
    words[index] = f"no-{noun}"
    return f"{words[0]}-{inner.verb}-{words[1]}"


def _list_subtypes(corpus: Corpus, sort: Sort) -> list[str]:
    """Return the types that hold some of the objects of `sort`, but not all, and no others."""
    members = corpus.members[sort]
    masks = ((kind, corpus.find_members([kind])) for kind in sorted(corpus.types))
    return [kind for kind, mask in masks if mask.any() and (mask <= members).all() and (mask != members).any()]


def _make_type_test(corpus: Corpus, sort: Sort, kinds: tuple[str, ...]) -> Predicate:
    classifier = RelationClassifier(f"is-{'-or-'.join(kinds)}", (sort.supertype,), (Case((kinds,), ((),)),))
    return Predicate(classifier, (sort,), corpus.find_members(kinds), _TYPE_COST)


def _propose_type_tests(corpus: Corpus) -> Iterator[Predicate]:
    """Yield a test for each subtype, and one for each sort whose supertype includes other sorts."""
    for sort in corpus.sorts:
        if (corpus.find_members([sort.supertype]) != corpus.members[sort]).any():
            yield replace(_make_type_test(corpus, sort, sort.types), cost=0.0)
        yield from (_make_type_test(corpus, sort, (kind,)) for kind in _list_subtypes(corpus, sort))


def _propose_name_tests(corpus: Corpus, listed: Iterable[Predicate]) -> Iterator[Predicate]:
    """Yield a test for each name in a small sort whose objects are in no box and no atom, so differ only in name."""
    described = {sort for predicate in listed for sort in predicate.sorts}
    for sort in (sort for sort in corpus.sorts if sort not in described):
        members = corpus.members[sort]
        cells = np.argwhere(members).tolist()
        names = np.array([corpus.object_names[state][index] for state, index in cells])
        has_boxes = any((members & ~layout.is_hidden).any() for layout in corpus.layouts.values())
        if not has_boxes and 1 < len(set(names)) <= _MAX_CONSTANTS:
            for name in np.unique(names).tolist():
                truth = np.zeros_like(members)
                truth[members] = names == name
                yield Predicate(
                    NameClassifier(f"is-{name}", (sort.supertype,), name), (sort,), truth, 0.0, selects_schema=True
                )


def _propose_feature_tests(corpus: Corpus) -> Iterator[Predicate]:
    """Yield the bounds on features that some step crosses."""
    for classifier, cost in propose_bounds(corpus.frames, group_transitions(corpus.frames)):
        sorts = tuple(corpus.get_sort(*np.argwhere(corpus.find_members([kind]))[0]) for kind in classifier.types)
        truth = np.zeros((len(corpus.frames), *[corpus.object_count] * len(sorts)), np.bool_)
        for state, frame in enumerate(corpus.frames):
            for arguments in frame.find_extension(classifier):
                truth[locate_atom(corpus, state, Atom(classifier.name, arguments))] = True
        if (corpus.hold_first(truth) != truth).any():
            yield Predicate(classifier, sorts, truth & corpus.find_cells(sorts), cost)


def _tabulate_atoms(corpus: Corpus) -> dict[str, Predicate]:
    cells: dict[str, list[tuple[int, ...]]] = {}
    for state, frame in enumerate(corpus.frames):
        for atom in frame.observation.atoms:
            cells.setdefault(atom.predicate, []).append(locate_atom(corpus, state, atom))
    predicates = {}
    for name, rows in sorted(cells.items()):
        state, *objects = rows[0]
        sorts = tuple(corpus.get_sort(state, index) for index in objects)
        truth = np.zeros((len(corpus.frames), *[corpus.object_count] * len(sorts)), np.bool_)
        truth[tuple(np.transpose(rows))] = True
        predicates[name] = Predicate(GivenClassifier(name, tuple(sort.supertype for sort in sorts)), sorts, truth, 0.0)
    return predicates


def locate_atom(corpus: Corpus, state: int, atom: Atom) -> tuple[int, ...]:
    """Return the index of `atom` at `state` in a predicate's `truth`."""
    return state, *map(corpus.object_names[state].index, atom.arguments)
