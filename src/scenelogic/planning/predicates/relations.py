"""Classifiers over the layout of boxes, and conjunctions of other classifiers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from scenelogic.formats.symbols import Atom
from scenelogic.planning.predicates.appearance import compute_descriptor, count_weights
from scenelogic.planning.predicates.classifiers import LabelledFrame
from scenelogic.planning.predicates.layout import POSITION_TOLERANCE, Booleans, BoxTest, Layout

type Rule = tuple[tuple[BoxTest, ...], ...]
"""A disjunction of conjunctions. `()` is never true, and `((),)` always is."""


@dataclass(frozen=True)
class Case:
    """The `rule` for arguments that each have one of the listed `types`."""

    types: tuple[tuple[str, ...], ...]
    rule: Rule

    def describe(self) -> str:
        subjects = ["/".join(kinds) for kinds in self.types]
        if len(subjects) == 2 and subjects[0] == subjects[1]:
            subjects = [f"the first {subjects[0]}", "the second"]
        if not self.rule or not self.rule[0]:
            return f"{'any' if self.rule else 'no'} {' and '.join(subjects)}"
        return " or ".join(" and ".join(test.describe(subjects) for test in tests) for tests in self.rule)


@dataclass(frozen=True)
class Exemplar:
    """The appearance `descriptor` of a first argument, and its `offset` from the object that it was related to."""

    offset: tuple[float, float]
    descriptor: tuple[float, ...]


@dataclass(frozen=True)
class RelationClassifier:
    """True if the rule of the last matching case holds. The first of `cases` covers all the others.

    An `exclusive` relation holds for at most one second argument. If its rule accepts several, the choice follows the
    most similar of `exemplars`, as the way an agent faces shows which neighbor it is at. A `static` relation keeps its
    value from the first frame.
    """

    name: str
    types: tuple[str, ...]
    cases: tuple[Case, ...]
    static: bool = False
    exclusive: bool = False
    exemplars: tuple[Exemplar, ...] = ()
    kind: Literal["relation"] = "relation"

    def __post_init__(self) -> None:
        arity = len(self.types)
        if arity not in (1, 2) or not self.cases or any(len(case.types) != arity for case in self.cases):
            raise ValueError(f"the cases of {self.name} do not fit its types")
        if arity == 1 and (self.exclusive or not all(test.is_unary for test in self.tests)):
            raise ValueError(f"{self.name} has one argument, but tests a pair of boxes")
        if any(len(exemplar.descriptor) != count_weights(cropped=True) for exemplar in self.exemplars):
            raise ValueError(f"an exemplar of {self.name} has a descriptor of the wrong length")

    @property
    def tests(self) -> list[BoxTest]:
        return [test for case in self.cases for tests in case.rule for test in tests]

    @property
    def camera(self) -> int:
        return self.tests[0].camera if self.tests else 0

    @property
    def meaning(self) -> str:
        return ", but ".join(case.describe() for case in self.cases) + " (one at a time)" * self.exclusive

    def is_true(self, frame: LabelledFrame, arguments: tuple[str, ...]) -> bool:
        if self.static and frame.previous:
            return frame.was_true(Atom(self.name, arguments))
        if (key := ("relation", self.name)) not in frame.memo:
            names = list(frame.task.objects)
            rows = np.argwhere(self._evaluate(frame)).tolist()
            frame.memo[key] = {tuple(names[index] for index in row) for row in rows}
        return arguments in frame.memo[key]

    def _evaluate(self, frame: LabelledFrame) -> Booleans:
        names = list(frame.task.objects)

        def find_members(case: Case) -> list[Booleans]:
            listed = ({name for kind in kinds for name in frame.list_objects(kind)} for kinds in case.types)
            return [np.array([[name in members for name in names]]) for members in listed]

        members = find_members(self.cases[0])
        result = np.zeros((len(names),) * len(self.types), np.bool_)
        for case in self.cases:
            holds = np.zeros_like(result)
            for tests in case.rule:
                values = [test.evaluate(_get_layout(frame, test.camera), members)[0] for test in tests]
                holds |= np.all(values, axis=0)
            cells = np.ix_(*(mask[0] for mask in find_members(case)))
            result[cells] = holds[cells]
        if self.exclusive:
            np.fill_diagonal(result, False)
            for first in np.flatnonzero(result.sum(axis=1) > 1).tolist():
                second = self._choose_partner(frame, first, np.flatnonzero(result[first]).tolist())
                result[first] = np.arange(len(names)) == second
        return result

    def _choose_partner(self, frame: LabelledFrame, first: int, candidates: list[int]) -> int:
        layout = _get_layout(frame, self.camera)
        descriptor = compute_descriptor(frame, (list(frame.task.objects)[first],), self.camera)
        if descriptor is None or not self.exemplars:
            return min(candidates, key=lambda second: layout.distances[0, first, second])
        offsets = np.array([exemplar.offset for exemplar in self.exemplars])
        distances = np.linalg.norm(np.array([exemplar.descriptor for exemplar in self.exemplars]) - descriptor, axis=1)

        def rank_partner(second: int) -> tuple[float, float]:
            is_similar = (abs(offsets - layout.offsets[0, first, second]) <= POSITION_TOLERANCE).all(axis=1)
            # An offset that no exemplar has wins only if the others match poorly.
            distance = distances[is_similar].min() if is_similar.any() else np.median(distances) / 2
            return float(distance), float(layout.distances[0, first, second])

        return min(candidates, key=rank_partner)


def _get_layout(frame: LabelledFrame, camera: int) -> Layout:
    if (key := ("layout", camera)) not in frame.memo:
        frame.memo[key] = Layout([frame.observation], [list(frame.task.objects)], camera)
    layout: Layout = frame.memo[key]
    return layout


@dataclass(frozen=True)
class Conjunct:
    """The classifier `inner`, applied to the arguments at `positions`, has this `value`."""

    inner: str
    positions: tuple[int, ...]
    value: bool


@dataclass(frozen=True)
class ConjunctionClassifier:
    """True if all `conjuncts` are. An observation that lists atoms of this predicate overrides them."""

    name: str
    types: tuple[str, ...]
    conjuncts: tuple[Conjunct, ...]
    meaning: str
    kind: Literal["conjunction"] = "conjunction"

    def __post_init__(self) -> None:
        if not all(0 <= position < len(self.types) for part in self.conjuncts for position in part.positions):
            raise ValueError(f"the positions in {self.name} do not fit its types")

    def is_true(self, frame: LabelledFrame, arguments: tuple[str, ...]) -> bool:
        if any(atom.predicate == self.name for atom in frame.observation.atoms):
            return Atom(self.name, arguments) in frame.observation.atoms
        return all(
            (Atom(part.inner, tuple(arguments[position] for position in part.positions)) in frame.atoms) == part.value
            for part in self.conjuncts
        )


@dataclass(frozen=True)
class NameClassifier:
    """True of the object called `constant`. It distinguishes arguments that have no box, such as directions."""

    name: str
    types: tuple[str]
    constant: str
    kind: Literal["name"] = "name"

    @property
    def meaning(self) -> str:
        return f"the {self.types[0]} is {self.constant}"

    def is_true(self, frame: LabelledFrame, arguments: tuple[str, ...]) -> bool:
        return arguments == (self.constant,)
