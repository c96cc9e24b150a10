"""The pool of candidate predicates, and the demonstrations labelled with all of them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from scenelogic.backends.protocols import ChatModel, Labeller
from scenelogic.formats.demonstrations import Demonstration
from scenelogic.formats.pddl_writer import sanitize_names
from scenelogic.formats.symbols import Atom, Trace, find_common_type
from scenelogic.planning.candidates import CandidatePredicate
from scenelogic.planning.predicates.appearance import Appearance, propose_appearances
from scenelogic.planning.predicates.classifiers import (
    ForAllClassifier,
    GivenClassifier,
    LabelledFrame,
    Transition,
    build_frames,
    group_transitions,
)
from scenelogic.planning.predicates.features import BoundsClassifier, propose_bounds
from scenelogic.planning.predicates.proposals import LabellerClassifier, propose_from_chat
from scenelogic.planning.predicates.relations import ConjunctionClassifier, NameClassifier, RelationClassifier
from scenelogic.progress import Progress, ignore_progress
from scenelogic.storage.cache import DiskCache

type AnyClassifier = (
    GivenClassifier
    | BoundsClassifier
    | Appearance
    | LabellerClassifier
    | ForAllClassifier
    | RelationClassifier
    | ConjunctionClassifier
    | NameClassifier
)

type Extensions = list[frozenset[tuple[str, ...]]]
"""For each frame, the argument tuples for which a predicate is true."""

MAX_CANDIDATES = 100
_MAX_ARITY = 2
# A skill must leave one value this often, and such skills must explain this share of a predicate's changes.
_MIN_CONSISTENCY, _MIN_EXPLAINED_SHARE = 0.85, 0.75
# A static predicate is kept if a skill's arguments would agree on it by chance with less than this probability.
_MAX_P_VALUE = 1e-3


@dataclass(frozen=True)
class CandidateSources:
    """The sources of candidate predicates."""

    features: bool = True
    appearance: bool = True
    for_all: bool = True
    chat: ChatModel | None = None
    labeller: Labeller | None = None
    cache: DiskCache | None = None
    relations: bool = True


class CandidatePool:
    """The given predicates, and the candidates that are relevant to a skill and duplicate no cheaper one."""

    def __init__(
        self, demonstrations: Sequence[Demonstration], sources: CandidateSources, progress: Progress = ignore_progress
    ) -> None:
        self.types = {kind: parent for demo in demonstrations for kind, parent in demo.types.items()}
        self.runs = [build_frames(demo, sources.labeller) for demo in demonstrations]
        self.frames = [frame for run in self.runs for frame in run]
        self.classifiers: dict[str, AnyClassifier] = {}
        self.candidates: list[CandidatePredicate] = []
        self._groups = group_transitions(self.frames)
        self._tables: set[tuple[object, ...]] = set()
        self._reserved_names = {group[0].skill.name for group in self._groups} | {*self.types, *self.types.values()}
        self._reserved_names |= {kind for demo in demonstrations for kind in demo.objects.values()}

        for given in _list_given_classifiers(demonstrations, self.types):
            self._add_candidate(given, 0.0, self._label_frames(given))
        if sources.chat:
            for asked in propose_from_chat(self._groups, sources.chat, sources.cache, progress):
                progress(f"Labelling {asked.name}({', '.join(asked.types)})")
                # These labels are expensive, so all are kept: selection merges the votes of synonyms.
                self._add_candidate(asked, 1.0, None)
        proposals: list[tuple[AnyClassifier, float]] = []
        if sources.features:
            proposals += propose_bounds(self.frames, self._groups)
        if sources.appearance:
            proposals += propose_appearances(self.frames, self._groups)
        self._add_best(proposals, MAX_CANDIDATES * 2 // 3)
        if sources.for_all:
            self._add_best(list(self._propose_for_alls()), MAX_CANDIDATES // 3)

    @property
    def traces(self) -> list[Trace]:
        traces = []
        for run in self.runs:
            task, states = run[0].task, tuple(frozenset(frame.atoms) for frame in run)
            actions = tuple(skill.action for skill in task.skills)
            traces.append(Trace(task.name, task.objects, states, actions, task.goal))
        return traces

    def _label_frames(self, classifier: AnyClassifier) -> Extensions:
        """Add the atoms of `classifier` frame by frame, as some classifiers read their own previous output."""
        found = []
        for frame in self.frames:
            found.append(frame.find_extension(classifier))
            frame.atoms |= {Atom(classifier.name, arguments) for arguments in found[-1]}
        return found

    def _add_candidate(self, classifier: AnyClassifier, cost: float, truth: Extensions | None) -> None:
        given = isinstance(classifier, GivenClassifier)
        if not given:
            classifier = self._rename_uniquely(classifier)
        truth = truth or self._label_frames(classifier)
        inner = self.classifiers[classifier.inner] if isinstance(classifier, ForAllClassifier) else classifier
        self.classifiers[classifier.name] = classifier
        is_exact = isinstance(inner, GivenClassifier | BoundsClassifier)
        self.candidates.append(CandidatePredicate(classifier.name, classifier.types, cost, given, is_exact))
        if len(classifier.types) <= _MAX_ARITY:
            self._tables.add(self._make_truth_table(classifier.types, truth))

    def _rename_uniquely(self, classifier: AnyClassifier) -> AnyClassifier:
        name = sanitize_names([classifier.name], self._reserved_names | self.classifiers.keys())[classifier.name]
        return replace(classifier, name=name)

    def _make_truth_table(self, types: tuple[str, ...], truth: Extensions) -> tuple[object, ...]:
        """Return a key that a predicate shares with its negation, which selection adds itself."""
        pairs = zip(self.frames, truth, strict=True)
        negation = tuple(frozenset(frame.list_groundings(types)) - extension for frame, extension in pairs)
        return types, frozenset([tuple(truth), negation])

    def _add_best(self, proposals: Iterable[tuple[AnyClassifier, float]], max_count: int) -> None:
        max_count += len(self.candidates)
        for proposal, cost in sorted(proposals, key=lambda proposal: proposal[1]):
            if len(self.candidates) == max_count:
                return
            classifier = self._rename_uniquely(proposal)
            truth = self._label_frames(classifier)
            is_new = self._make_truth_table(classifier.types, truth) not in self._tables
            if is_new and self._is_relevant(classifier, truth):
                self._add_candidate(classifier, cost, truth)
            else:
                for frame, extension in zip(self.frames, truth, strict=True):
                    frame.atoms -= {Atom(classifier.name, arguments) for arguments in extension}

    def _is_relevant(self, classifier: AnyClassifier, truth: Extensions) -> bool:
        """Return whether skills change the predicate consistently or, if it is static, one of them requires it."""
        by_frame = dict(zip(self.frames, truth, strict=True))
        flips = sum(len(by_frame[frame] ^ by_frame[frame.previous]) for frame in self.frames if frame.previous)
        outcomes = [_count_outcomes(classifier.types, group, by_frame) for group in self._groups]
        if flips:
            explained = sum(map(_count_regular_flips, outcomes))
            explained += sum(_count_transfers(classifier.types, group, by_frame) for group in self._groups)
            return explained >= _MIN_EXPLAINED_SHARE * flips
        total = sum(len(frame.list_groundings(classifier.types)) for frame in self.frames)
        share = sum(map(len, truth)) / max(total, 1)
        for group, counts in zip(self._groups, outcomes, strict=True):
            task_count = len({transition.before.task for transition in group})
            if len(counts) == 1 and (share if counts[True, True] else 1 - share) ** task_count < _MAX_P_VALUE:
                return True
        return False

    def _propose_for_alls(self) -> Iterator[tuple[ForAllClassifier, float]]:
        for inner in self.candidates:
            for index, over in enumerate(inner.types) if len(inner.types) <= _MAX_ARITY else ():
                rest = inner.types[:index] + inner.types[index + 1 :]
                if any(len(run[0].list_objects(over)) > 1 for run in self.runs):
                    for expected, word in ((False, "no"), (True, "every")):
                        name, cost = f"{inner.name}-{word}-{over}", inner.cost + 2 + (not rest)
                        yield ForAllClassifier(name, rest, inner.name, index, over, expected), cost


def _count_outcomes(
    types: tuple[str, ...], group: Sequence[Transition], true: Mapping[LabelledFrame, frozenset[tuple[str, ...]]]
) -> Counter[tuple[bool, bool]]:
    """Count the predicate's (before, after) values on the arguments of the transitions in `group`."""
    outcomes: Counter[tuple[bool, bool]] = Counter()
    for step in group:
        steps = [(args in true[step.before], args in true[step.after]) for args in step.find_groundings(types)]
        if steps:
            outcomes[max(steps, key=lambda pair: pair[0] != pair[1])] += 1
    return outcomes


def _count_regular_flips(outcomes: Counter[tuple[bool, bool]]) -> int:
    """Count the changes to the value that the skill nearly always leaves."""
    totals = {value: outcomes[False, value] + outcomes[True, value] for value in (False, True)}
    return sum(outcomes[not value, value] for value in totals if totals[value] >= _MIN_CONSISTENCY * outcomes.total())


def _count_transfers(
    types: tuple[str, ...], group: Sequence[Transition], true: Mapping[LabelledFrame, frozenset[tuple[str, ...]]]
) -> int:
    """Count the atoms that become false if a skill nearly always leaves one true, on its arguments, as a move does."""
    moves = [
        step for step in group if len(true[step.after]) == 1 and true[step.after] <= {*step.find_groundings(types)}
    ]
    if len(moves) < _MIN_CONSISTENCY * len(group):
        return 0
    return sum(len(true[step.before] - {*step.find_groundings(types)}) for step in moves)


def _list_given_classifiers(
    demonstrations: Sequence[Demonstration], types: Mapping[str, str]
) -> Iterator[GivenClassifier]:
    """Yield the given predicates, each with the narrowest types that cover its observed arguments."""
    observed_types: dict[str, set[tuple[str, ...]]] = {}
    for demo in demonstrations:
        for atom in demo.goal.union(*(state.atoms for state in demo.states)):
            observed_types.setdefault(atom.predicate, set()).add(tuple(demo.objects[name] for name in atom.arguments))
    for name, uses in sorted(observed_types.items()):
        yield GivenClassifier(name, tuple(find_common_type(kinds, types) for kinds in zip(*uses, strict=True)))
