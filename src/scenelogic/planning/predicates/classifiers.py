"""The classifier protocol, which maps observations to atoms, and the two classifiers that need no perception."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from scenelogic.backends.protocols import Labeller
from scenelogic.formats.demonstrations import Demonstration, Observation, Skill
from scenelogic.formats.symbols import Atom, list_terms_of_type

type Groundings = list[tuple[str, ...]]


@dataclass(eq=False)
class LabelledFrame:
    """An observation, the frame and skill before it, and the `atoms` found true in it so far."""

    task: Demonstration
    observation: Observation
    previous: LabelledFrame | None = None
    skill: Skill | None = None
    labeller: Labeller | None = None
    atoms: set[Atom] = field(default_factory=set)
    memo: dict[Any, Any] = field(default_factory=dict)
    """Intermediate results that several classifiers share."""

    def __post_init__(self) -> None:
        # The objects are constant within a task, so its frames share one cache.
        self._groundings: dict[tuple[str, ...], Groundings] = self.previous._groundings if self.previous else {}

    def list_objects(self, kind: str) -> list[str]:
        return [name for (name,) in self.list_groundings((kind,))]

    def list_groundings(self, kinds: tuple[str, ...]) -> Groundings:
        """Return every tuple of distinct objects with the types `kinds`."""
        if kinds not in self._groundings:
            members = (list_terms_of_type(kind, self.task.objects, self.task.types) for kind in kinds)
            self._groundings[kinds] = _list_distinct_tuples(members)
        return self._groundings[kinds]

    def was_true(self, atom: Atom) -> bool:
        return self.previous is not None and atom in self.previous.atoms

    def label(self, classifiers: Iterable[PredicateClassifier]) -> LabelledFrame:
        """Add the atoms of `classifiers` in order, as a for-all classifier reads the atoms of an earlier one."""
        for classifier in classifiers:
            self.atoms |= {Atom(classifier.name, arguments) for arguments in self.find_extension(classifier)}
        return self

    def find_extension(self, classifier: PredicateClassifier) -> frozenset[tuple[str, ...]]:
        """Return the argument tuples for which `classifier` is true."""
        if isinstance(classifier, GivenClassifier):
            # Given atoms are sparse, and may repeat an object.
            members = [set(self.list_objects(kind)) for kind in classifier.types]
            listed = (atom.arguments for atom in self.observation.atoms if atom.predicate == classifier.name)
            return frozenset(names for names in listed if all(map(set.__contains__, members, names, strict=True)))
        return frozenset(names for names in self.list_groundings(classifier.types) if classifier.is_true(self, names))


class PredicateClassifier(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def types(self) -> tuple[str, ...]: ...

    @property
    def meaning(self) -> str: ...

    def is_true(self, frame: LabelledFrame, arguments: tuple[str, ...]) -> bool: ...


@dataclass(frozen=True)
class GivenClassifier:
    name: str
    types: tuple[str, ...]
    kind: Literal["given"] = "given"

    @property
    def meaning(self) -> str:
        return "given with each state"

    def is_true(self, frame: LabelledFrame, arguments: tuple[str, ...]) -> bool:
        return Atom(self.name, arguments) in frame.observation.atoms


@dataclass(frozen=True)
class ForAllClassifier:
    """True if `inner` has the value `wanted` for every object of the type `over` at the argument index `place`."""

    name: str
    types: tuple[str, ...]
    inner: str
    place: int
    over: str
    wanted: bool
    kind: Literal["for-all"] = "for-all"

    @property
    def meaning(self) -> str:
        return f"{self.inner} holds for {'every' if self.wanted else 'no'} {self.over}"

    def is_true(self, frame: LabelledFrame, arguments: tuple[str, ...]) -> bool:
        head, tail = arguments[: self.place], arguments[self.place :]
        others = (name for name in frame.list_objects(self.over) if name not in arguments)
        return all((Atom(self.inner, (*head, name, *tail)) in frame.atoms) == self.wanted for name in others)


def build_frames(demonstration: Demonstration, labeller: Labeller | None = None) -> list[LabelledFrame]:
    frames: list[LabelledFrame] = []
    for observation, skill in zip(demonstration.states, (None, *demonstration.skills), strict=True):
        frames.append(LabelledFrame(demonstration, observation, frames[-1] if frames else None, skill, labeller))
    return frames


@dataclass(frozen=True, eq=False)
class Transition:
    """One step of a demonstration."""

    before: LabelledFrame
    skill: Skill
    after: LabelledFrame
    _groundings: dict[tuple[str, ...], Groundings] = field(default_factory=dict)

    def find_groundings(self, kinds: tuple[str, ...]) -> Groundings:
        """Return the groundings of `kinds` that use the skill's arguments wherever it has one of the type."""
        if kinds not in self._groundings:
            members = map(self.before.list_objects, kinds)
            choices = ([name for name in names if name in self.skill.arguments] or names for names in members)
            self._groundings[kinds] = _list_distinct_tuples(choices)
        return self._groundings[kinds]


def _list_distinct_tuples(choices: Iterable[Sequence[str]]) -> Groundings:
    return [arguments for arguments in itertools.product(*choices) if len(set(arguments)) == len(arguments)]


def group_transitions(frames: Iterable[LabelledFrame]) -> list[list[Transition]]:
    """Group the transitions into `frames` by skill name and argument types."""
    groups: dict[tuple[str, ...], list[Transition]] = {}
    for frame in frames:
        if frame.previous and frame.skill:
            key = (frame.skill.name, *(frame.task.objects[name] for name in frame.skill.arguments))
            groups.setdefault(key, []).append(Transition(frame.previous, frame.skill, frame))
    return list(groups.values())
