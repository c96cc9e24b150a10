"""Defines each goal predicate that no state lists, as a conjunction of one or two invented predicates.

A definition must hold at the end of the demonstrations. A good one completes their goals no earlier than that.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scenelogic.planning.predicates.layout import Booleans
from scenelogic.planning.predicates.relations import Conjunct, ConjunctionClassifier
from scenelogic.planning.preprocessing import DONE
from scenelogic.planning.relational.corpus import Corpus, Predicate
from scenelogic.planning.relational.effect_patterns import ADD, KEEP, CellTable, Timeline
from scenelogic.planning.relational.vocabulary import Vocabulary, locate_atom

# A definition may complete this share of the goals early, as demonstrations can have trailing steps.
_MAX_PREMATURE_SHARE = 1 / 3
_COST_WEIGHT = 0.02
_MAX_PAIRED = 8


class _Definition(NamedTuple):
    """Conjuncts with their predicates, and their joint `truth` over the goal predicate's arguments."""

    parts: tuple[tuple[Predicate, Conjunct], ...]
    truth: Booleans


class _Goal:
    """The atoms of one goal predicate, with a cell for each state of their demonstrations."""

    def __init__(self, corpus: Corpus, assumed: Predicate) -> None:
        self._corpus, self.assumed = corpus, assumed
        rows = [
            locate_atom(corpus, state, atom)
            for state, frame in enumerate(corpus.frames)
            for atom in frame.task.goal
            if atom.predicate == assumed.name
        ]
        self._cells = tuple(np.transpose(rows))
        self._is_final = np.isin(self._cells[0], corpus.last_states)

    def find_satisfied_states(self, truth: Booleans) -> Booleans:
        return np.asarray(np.bincount(self._cells[0], ~truth[self._cells], len(truth)) == 0)

    def find_achieving_states(self, truth: Booleans) -> set[int]:
        """Return the states from which a goal atom is true until the end of its demonstration."""
        corpus, last_false = self._corpus, {}
        for state, *objects in np.transpose(self._cells)[~truth[self._cells]].tolist():
            last_false[corpus.demo_ids[state], *objects] = state
        return {state + 1 for state in last_false.values()}

    def rank_definition(self, definition: _Definition) -> float:
        """Prefer the definition that is true for the shortest time, and then the cheapest."""
        cost = sum(predicate.cost + (not conjunct.value) for predicate, conjunct in definition.parts)
        return float(definition.truth[self._cells].mean()) + _COST_WEIGHT * cost

    def is_complete(self, definition: _Definition) -> bool:
        """Return whether the first conjunct depends on every argument that could be another object."""
        positions = definition.parts[0][1].positions
        return all(
            index in positions or self._corpus.is_singleton(sort) for index, sort in enumerate(self.assumed.sorts)
        )

    def is_irreversible(self, definition: _Definition) -> bool:
        """Return whether `definition` is false for every goal atom at the start, and never becomes false."""
        steps, truth = self._corpus.steps, definition.truth
        is_initial = np.isin(self._cells[0], self._corpus.first_states)
        return not (truth[self._cells][is_initial].any() or (truth[steps] & ~truth[steps + 1]).any())

    def is_achieved(self, truth: Booleans) -> bool:
        values = truth[self._cells]
        return bool(values[self._is_final].all() and not values.all())

    def list_definitions(self, predicates: Sequence[Predicate]) -> list[_Definition]:
        """Return the literals over the goal's arguments that the demonstrations achieve, best first."""
        sorts, definitions = self.assumed.sorts, []
        cells = self._corpus.find_cells(sorts)
        for predicate in predicates:
            for positions in itertools.permutations(range(len(sorts)), len(predicate.sorts)):
                if predicate.sorts == tuple(sorts[position] for position in positions) and (positions or not sorts):
                    axes = (0, *(1 + np.argsort(positions)).tolist())
                    unused = tuple(1 + axis for axis in range(len(sorts)) if axis not in positions)
                    truth = np.expand_dims(predicate.truth.transpose(axes), unused)
                    for value in (True, False):
                        if self.is_achieved(literal := cells & (truth == value)):
                            part = predicate, Conjunct(predicate.name, positions, value)
                            definitions.append(_Definition((part,), literal))
        return sorted(definitions, key=self.rank_definition)

    def assume_effect(self) -> _Definition:
        """Return labels for a goal that cannot be seen: one skill adds it, or else the last step on its objects."""
        definitions = []
        if self.assumed.sorts:
            table = CellTable(self._corpus, self.assumed.sorts)
            for context in np.flatnonzero(table.is_explicit):
                pattern = np.where(np.arange(len(table.contexts)) == context, np.int8(ADD), np.int8(KEEP))
                definitions.append(_Definition((), table.scatter(Timeline(table, pattern).get_known_labels() == 1)))
        achieved = [definition for definition in definitions if self.is_achieved(definition.truth)]
        return min(achieved, key=self.rank_definition, default=_Definition((), self.assumed.truth))


def ground_goals(corpus: Corpus, vocabulary: Vocabulary, unseen: Sequence[str]) -> list[Predicate]:
    """Return a predicate for each of `unseen`. One that nothing visible defines keeps its GivenClassifier."""
    in_goals = {atom.predicate for demo in corpus.demos for atom in demo.goal}
    goals = {name: _Goal(corpus, predicate) for name, predicate in vocabulary.listed.items() if name in in_goals}
    visible = [*vocabulary.given, *vocabulary.invented]
    options = {name: goals[name].list_definitions(visible) if name != DONE.predicate else [] for name in unseen}
    chosen = {name: _Definition((), goal.assumed.truth) for name, goal in goals.items()}
    complete = {name: list(filter(goals[name].is_complete, options[name])) for name in unseen}
    for name in unseen:
        # A goal of three arguments may be two relations, such as a tile's row and its column.
        relations = [entry for entry in options[name] if len(entry.parts[0][1].positions) == 2][:_MAX_PAIRED]
        pairs = [_conjoin(*pair) for pair in itertools.combinations(relations, 2)]
        spanning = [pair for pair in pairs if len({i for _, part in pair.parts for i in part.positions}) == 3]
        chosen[name] = next(iter(complete[name] or spanning), None) or goals[name].assume_effect()

    def count_premature(definitions: Mapping[str, _Definition]) -> int:
        satisfied = [goals[name].find_satisfied_states(definition.truth) for name, definition in definitions.items()]
        return len(np.unique(corpus.demo_ids[corpus.steps[np.all(satisfied, axis=0)[corpus.steps]]]))

    def list_conjunctions(name: str) -> list[_Definition]:
        return [_conjoin(chosen[name], other) for other in options[name] if chosen[name].parts]

    # The definitions that are true for longest are the likeliest cause of a premature goal.
    suspects = sorted(unseen, key=lambda name: -goals[name].rank_definition(chosen[name]))
    for list_alternatives in (complete.__getitem__, list_conjunctions, lambda name: [goals[name].assume_effect()]):
        while (count := count_premature(chosen)) > _MAX_PREMATURE_SHARE * len(corpus.demos):
            variants = (chosen | {name: entry} for name in suspects for entry in list_alternatives(name))
            if count_premature(best := min(variants, key=count_premature, default=chosen)) >= count:
                break
            chosen = best
    for name in unseen:
        # Two goal predicates that the same steps achieve would be redundant, so one of them is about something else.
        first, goal = chosen[name], goals[name]
        twins = [
            other for other in unseen if other != name and _is_achieved_with(goal, first, goals[other], chosen[other])
        ]
        changes = (
            entry for entry in options[name] if goal.is_irreversible(entry) and not entry.parts[0][0].is_quantified
        )
        own = (
            entry for entry in changes if not any(_is_achieved_with(goal, entry, goals[o], chosen[o]) for o in twins)
        )
        if first.parts and twins and (change := next(own, None)):
            if any(chosen[other].parts == first.parts for other in twins):
                chosen[name] = _conjoin(first, change)
            elif all(len(goal.assumed.sorts) < len(goals[other].assumed.sorts) for other in twins):
                chosen[name] = change
    return [_make_predicate(goals[name].assumed, chosen[name]) for name in unseen]


def _is_achieved_with(goal: _Goal, definition: _Definition, other: _Goal, other_definition: _Definition) -> bool:
    """Return whether the two definitions are equal, or each step that achieves the first also achieves the second."""
    if definition.parts and definition.parts == other_definition.parts:
        return True
    return goal.find_achieving_states(definition.truth) <= other.find_achieving_states(other_definition.truth)


def _conjoin(first: _Definition, second: _Definition) -> _Definition:
    return _Definition(first.parts + second.parts, first.truth & second.truth)


def _make_predicate(assumed: Predicate, definition: _Definition) -> Predicate:
    if not definition.parts:
        return replace(assumed, truth=definition.truth)
    parents, conjuncts = zip(*definition.parts, strict=True)
    texts = ("not so: " * (not conjunct.value) + parent.classifier.meaning for parent, conjunct in definition.parts)
    classifier = ConjunctionClassifier(assumed.name, assumed.types, conjuncts, ", and ".join(texts))
    return Predicate(classifier, assumed.sorts, definition.truth, 0.0, max(p.noise for p in parents), parents)
