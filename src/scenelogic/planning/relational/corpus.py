"""The demonstrations as arrays over (state, object), and the predicates that are labelled on them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.demonstrations import Demonstration
from scenelogic.formats.pddl_writer import sanitize_names
from scenelogic.formats.symbols import ROOT_TYPE, find_common_type, list_ancestors
from scenelogic.planning.predicates.appearance import Appearance
from scenelogic.planning.predicates.classifiers import ForAllClassifier, build_frames
from scenelogic.planning.predicates.layout import Booleans, Layout
from scenelogic.planning.predicates.pool import AnyClassifier
from scenelogic.planning.predicates.relations import RelationClassifier

type Indices = NDArray[np.intp]


class Sort(NamedTuple):
    """Types whose objects fill the same arguments. `supertype` is their common type, which may include others."""

    types: tuple[str, ...]
    supertype: str

    @property
    def name(self) -> str:
        return self.types[0] if len(self.types) == 1 else "-or-".join(self.types) if len(self.types) == 2 else "object"


@dataclass(frozen=True, eq=False)
class Predicate:
    """A classifier, and its denoised `truth` over (state, *arguments).

    A low `cost` is preferred, and `noise` is the classifier's error rate on `truth`. `parents` are the predicates that
    it reads. `verb` names a relation's test. Steps whose arguments differ in a `selects_schema` predicate never share
    a schema.
    """

    classifier: AnyClassifier
    sorts: tuple[Sort, ...]
    truth: Booleans
    cost: float
    noise: float = 0.0
    parents: tuple[Predicate, ...] = ()
    verb: str = ""
    selects_schema: bool = False
    over_singleton: bool = False
    """Whether it quantifies over a single object, so that its negation is a plain relation to that object."""

    @property
    def name(self) -> str:
        return self.classifier.name

    @property
    def is_quantified(self) -> bool:
        return isinstance(self.classifier, ForAllClassifier)

    @property
    def is_static(self) -> bool:
        if self.is_quantified:
            return self.parents[0].is_static
        return isinstance(self.classifier, Appearance | RelationClassifier) and self.classifier.static

    @property
    def types(self) -> tuple[str, ...]:
        return tuple(sort.supertype for sort in self.sorts)


class Corpus:
    """The states of all demonstrations in one sequence. An object is its index in its own demonstration.

    `steps` lists the states that have a next step. For those, `skill_ids` and `arguments` describe the step, and
    `positions` gives each object's index among its arguments, or -1. With `assumes_change`, the first effect on an
    atom implies its initial value, which otherwise comes from its classifier.
    """

    def __init__(self, demos: Sequence[Demonstration], *, assumes_change: bool = True) -> None:
        self.demos, self.types, self.assumes_change = demos, demos[0].types, assumes_change
        self.runs = [build_frames(demo) for demo in demos]
        self.frames = [frame for run in self.runs for frame in run]
        self.object_names = [list(frame.task.objects) for frame in self.frames]
        self.object_count = max(map(len, self.object_names))
        lengths = [len(run) for run in self.runs]
        self.demo_ids = np.repeat(np.arange(len(demos)), lengths)
        self.last_states = np.cumsum(lengths) - 1
        self.first_states = self.last_states + 1 - lengths
        self.steps = np.setdiff1d(np.arange(len(self.frames)), self.last_states)
        self.skills = sorted({skill.name for demo in demos for skill in demo.skills})
        self.concrete_types = sorted({kind for demo in demos for kind in demo.objects.values()})
        self.skill_ids = np.full(len(self.frames), -1)
        self.arguments: dict[int, tuple[int, ...]] = {}
        self.positions = np.full((len(self.frames), self.object_count), -1)
        self.type_ids = np.full_like(self.positions, -1)
        for state, (frame, names) in enumerate(zip(self.frames, self.object_names, strict=True)):
            self.type_ids[state, : len(names)] = [self.concrete_types.index(frame.task.objects[name]) for name in names]
            if frame.skill:
                self.skill_ids[state - 1] = self.skills.index(frame.skill.name)
                self.arguments[state - 1] = tuple(map(names.index, frame.skill.arguments))
                for position, index in reversed(list(enumerate(self.arguments[state - 1]))):
                    self.positions[state - 1, index] = position
        self.sorts = _infer_sorts(demos, self.types)
        self.members = {sort: self.find_members(sort.types) for sort in self.sorts}
        self._sorts_by_type = {
            kind: next(sort for sort in self.sorts if set(sort.types) & set(list_ancestors(kind, self.types)))
            for kind in self.concrete_types
        }
        observations = [frame.observation for frame in self.frames]
        cameras = range(max(len(observation.pictures) for observation in observations))
        layouts = {camera: Layout(observations, self.object_names, camera) for camera in cameras}
        self.layouts = {camera: layout for camera, layout in layouts.items() if not layout.is_hidden.all()}
        atoms = (atom for demo in demos for atom in demo.goal.union(*(state.atoms for state in demo.states)))
        self._reserved_names = {*self.types, ROOT_TYPE, *self.skills, *(atom.predicate for atom in atoms)}

    @cached_property
    def slots(self) -> list[tuple[Indices, Indices]]:
        """For each skill, its steps and their (step, position) arguments."""
        groups = (np.flatnonzero(self.skill_ids == skill) for skill in range(len(self.skills)))
        return [(steps, np.array([self.arguments[step] for step in steps.tolist()], np.intp)) for steps in groups]

    def find_members(self, kinds: Iterable[str]) -> Booleans:
        """Return a (state, object) mask of the objects that have any of the types `kinds`."""
        expected = set(kinds)
        matches = [bool(expected.intersection(list_ancestors(kind, self.types))) for kind in self.concrete_types]
        return np.asarray(np.array([*matches, False])[self.type_ids])

    def find_cells(self, sorts: Sequence[Sort]) -> Booleans:
        """Return a (state, *arguments) mask of the tuples of objects of `sorts`. A pair's objects are distinct."""
        cells = np.ones(len(self.frames), np.bool_)
        for axis, sort in enumerate(sorts):
            cells = cells[..., None] & np.expand_dims(self.members[sort], tuple(range(1, axis + 1)))
        return cells & ~np.eye(self.object_count, dtype=np.bool_) if len(sorts) == 2 else cells

    def is_singleton(self, sort: Sort) -> bool:
        """Return whether no demonstration has two objects of `sort`."""
        return bool(self.members[sort].sum(axis=1).max() <= 1)

    def get_sort(self, state: int, index: int) -> Sort:
        return self._sorts_by_type[self.concrete_types[self.type_ids[state, index]]]

    def hold_first(self, truth: Booleans) -> Booleans:
        """Return `truth` with every state replaced by the first of its demonstration."""
        return np.asarray(truth[self.first_states[self.demo_ids]])

    def reserve_name(self, stem: str) -> str:
        """Return a valid PDDL name like `stem` that no type, skill or other predicate has."""
        name = sanitize_names([stem], self._reserved_names)[stem]
        self._reserved_names.add(name)
        return name


def _infer_sorts(demos: Sequence[Demonstration], types: Mapping[str, str]) -> list[Sort]:
    """Merge the types that share an argument of a skill or predicate. Sorts of early arguments come first."""
    slots: dict[tuple[int, bool, str], set[str]] = defaultdict(set)
    for demo in demos:
        atoms = demo.goal.union(*(state.atoms for state in demo.states))
        for is_atom, (name, arguments) in [*((False, s.action) for s in demo.skills), *((True, a) for a in atoms)]:
            for position, term in enumerate(arguments):
                slots[position, is_atom, name].add(demo.objects[term])
    groups: list[set[str]] = []
    for _, kinds in sorted(slots.items()):
        related = [group for group in groups if group & kinds]
        index = groups.index(related[0]) if related else len(groups)
        groups = [group for group in groups if group not in related]
        groups.insert(index, kinds.union(*related))
    sorts = []
    for group in groups:
        others = (kind for other in groups if other is not group for kind in other)
        excluded = {ROOT_TYPE, *(ancestor for kind in others for ancestor in list_ancestors(kind, types))}
        # Each type widens to its highest ancestor that covers no other sort.
        widest = {[kind, *(up for up in list_ancestors(kind, types) if up not in excluded)][-1] for kind in group}
        sorts.append(Sort(tuple(sorted(widest)), find_common_type(widest, types)))
    for kind in sorted({kind for demo in demos for kind in demo.objects.values()}):
        if not any(set(sort.types) & set(list_ancestors(kind, types)) for sort in sorts):
            sorts.append(Sort((kind,), kind))
    return sorts
