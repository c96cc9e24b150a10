"""A learned model, and its directory: `domain.pddl` for any planner, and `model.json` for perception and control."""

import hashlib
import json
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from scenelogic.backends.protocols import Labeller
from scenelogic.errors import InputError, quote_text, suggest_name, translate_os_errors
from scenelogic.formats.demo_checks import check_demonstration
from scenelogic.formats.demonstrations import Demonstration, Observation, Skill
from scenelogic.formats.files import read_text
from scenelogic.formats.pddl import read_domain
from scenelogic.formats.pddl_writer import format_pddl_domain, sanitize_names
from scenelogic.formats.records import get_adapter, read_json, validate_json
from scenelogic.formats.skill_notation import format_atom
from scenelogic.formats.symbols import ROOT_TYPE, Action, Atom, Domain, Operator, Problem, State, list_ancestors
from scenelogic.planning.candidates import VotedPredicate, tally_votes
from scenelogic.planning.marking import ObservationTracker
from scenelogic.planning.mutexes import Mutex
from scenelogic.planning.precautions import Precaution
from scenelogic.planning.predicates.appearance import Appearance
from scenelogic.planning.predicates.classifiers import GivenClassifier, LabelledFrame
from scenelogic.planning.predicates.features import BoundsClassifier
from scenelogic.planning.predicates.pool import AnyClassifier
from scenelogic.planning.predicates.proposals import LabellerClassifier
from scenelogic.planning.predicates.relations import RelationClassifier
from scenelogic.planning.preprocessing import rename_symbols, sort_keys
from scenelogic.planning.regression import LinearModel
from scenelogic.planning.samplers import Sampler
from scenelogic.storage import lock_file, write_file

DOMAIN_FILE, DETAILS_FILE = "domain.pddl", "model.json"
_MAX_BYTES = 64 * 2**20


@dataclass(frozen=True)
class ModelDetails:
    """The parts of a model that PDDL cannot express. The fields are the keys of `model.json`."""

    format: Literal["scenelogic.pddl-model"] = "scenelogic.pddl-model"
    version: Literal[1] = 1
    notes: tuple[str, ...] = ()
    failure_reason: str | None = None
    """Why the model is poor, or None if it reproduced what it was learned from."""
    untested_deletes: dict[str, tuple[Atom, ...]] = field(default_factory=dict)
    """By operator, the atoms that were never true before it in the traces, which it may therefore delete."""
    precautions: tuple[Precaution, ...] = ()
    """Conditions that plans keep where they can, the best supported first."""
    mutexes: tuple[Mutex, ...] = ()
    """Invariants of the demonstrated states. A plan from a state that violates one is `unsure`."""
    boxed_types: tuple[str, ...] = ()
    """The types whose objects had boxes, if a predicate tests boxes."""
    names: dict[str, str] = field(default_factory=dict)
    """The PDDL names of the users' predicates and types."""
    skills: dict[str, tuple[str, int]] = field(default_factory=dict)
    """Each operator's skill, and how many of its first parameters are the skill's arguments."""
    objects: dict[str, str] = field(default_factory=dict)
    """The objects assumed for a task that is only an image. It is empty if the demonstrations needed more input."""
    unseen: tuple[str, ...] = ()
    """Predicates that no state listed, and that no classifier defines. They are false at the start of a task."""
    absent_at_start: tuple[str, ...] = ()
    """If the model infers state from past skills, the predicates that were false at every demonstration's start."""
    noisy: tuple[str, ...] = ()
    """Predicates whose labels were often wrong."""
    invented: tuple[VotedPredicate, ...] = ()
    classifiers: tuple[Annotated[AnyClassifier, Field(discriminator="kind")], ...] = ()
    samplers: dict[str, Sampler] = field(default_factory=dict)
    domain_digest: str | None = field(default=None, compare=False)
    """The hash of domain.pddl as it was written, so that a user's edits are not overwritten."""


@dataclass(frozen=True)
class Model:
    domain: Domain
    details: ModelDetails = field(default_factory=ModelDetails)

    @cached_property
    def given(self) -> list[GivenClassifier]:
        invented = {predicate.name for predicate in self.details.invented}
        return [GivenClassifier(name, types) for name, types in self.domain.predicates.items() if name not in invented]

    @cached_property
    def meanings(self) -> dict[str, str]:
        """A description of each invented predicate."""
        texts = {classifier.name: classifier.meaning for classifier in self.details.classifiers}
        meanings = {}
        for predicate in self.details.invented:
            votes = ["not so: " * vote.negated + texts.get(vote.candidate, vote.candidate) for vote in predicate.votes]
            meanings[predicate.name] = "most of these hold: " * (len(votes) > 1) + "; ".join(votes)
        return meanings

    @cached_property
    def feature_predicates(self) -> set[str]:
        """The predicates that depend only on features."""
        bounded = {entry.name for entry in self.details.classifiers if isinstance(entry, BoundsClassifier)}
        return {voted.name for voted in self.details.invented if {vote.candidate for vote in voted.votes} <= bounded}

    @cached_property
    def needs_boxes(self) -> bool:
        return any(isinstance(c, Appearance | RelationClassifier) and c.types for c in self.details.classifiers)

    @cached_property
    def pessimistic_domain(self) -> Domain:
        """The domain in which each operator also has its `untested_deletes`."""
        deletes = self.details.untested_deletes
        operators = (replace(op, deletes=op.deletes.union(deletes.get(op.name, ()))) for op in self.domain.operators)
        return replace(self.domain, operators=tuple(operators))

    def estimate_state(self, frame: LabelledFrame) -> State:
        return self.decide_state(frame.label([*self.given, *self.details.classifiers]))

    def decide_state(self, frame: LabelledFrame) -> State:
        """Return the state in a `frame` that already holds its classifiers' atoms."""
        given = {classifier.name for classifier in self.given}
        invented = tally_votes(self.details.invented, frame.atoms, frame.task.objects, frame.task.types)
        return invented | {atom for atom in frame.atoms if atom.predicate in given}

    def adopt(self, task: Demonstration) -> Demonstration:
        """Return `task` with this model's names and types. Raise InputError if it lacks an input that is needed."""
        check_demonstration(task)
        adapted = rename_symbols(sort_keys(task), self.details.names)
        objects = {name: self._resolve_type(name, adapted) for name in adapted.objects}
        adapted = replace(adapted, objects=objects, types=self.domain.types)
        for atom in sorted(adapted.goal | adapted.states[0].atoms):
            self._check_atom(atom, adapted)
        for classifier in self.details.classifiers:
            _check_inputs(classifier, LabelledFrame(adapted, adapted.states[0]), self.details.boxed_types)
        # Observations keep the names that the user's skills and simulator use. A StateEstimator renames each one.
        return replace(adapted, states=task.states)

    def _resolve_type(self, name: str, task: Demonstration) -> str:
        ancestors = list_ancestors(task.objects[name], task.types)
        if known := [kind for kind in ancestors if kind in self.domain.types]:
            return known[0]
        if hint := suggest_name(ancestors[0], self.domain.types):
            raise InputError(f"{task.name}: {quote_text(name)} has the unknown type {quote_text(ancestors[0])}{hint}")
        return ROOT_TYPE

    def _check_atom(self, atom: Atom, task: Demonstration) -> None:
        kinds = self.domain.predicates.get(atom.predicate)
        location = f"{task.name}, {'goal' if atom in task.goal else 'atom'} {format_atom(atom)}"
        if kinds is None:
            hint = suggest_name(atom.predicate, self.domain.predicates)
            raise InputError(f"{location}: no demonstration showed the predicate {quote_text(atom.predicate)}{hint}")
        if len(kinds) != len(atom.arguments):
            raise InputError(f"{location} does not fit {atom.predicate}({', '.join(kinds)})")

    @property
    def pddl(self) -> str:
        skills = {name: f"runs the skill {skill}" for name, (skill, _) in self.details.skills.items()}
        return format_pddl_domain(self.domain, self.meanings | skills)

    def sanitize_problem(self, problem: Problem) -> tuple[Problem, dict[str, str]]:
        """Return `problem` with object names that every PDDL reader accepts, and the map back to the original names."""
        domain = self.domain
        taken = [*domain.types, *domain.predicates, *domain.functions, *(op.name for op in domain.operators)]
        names = sanitize_names(sorted(problem.objects.keys() - domain.constants.keys()), taken)
        parts = problem.initial, problem.goal, problem.forbidden
        initial, goal, forbidden = (frozenset(atom.substitute(names) for atom in atoms) for atoms in parts)
        objects = {new: problem.objects[old] for old, new in names.items()}
        values = {term.substitute(names): value for term, value in problem.values.items()}
        safe_problem = Problem(objects, initial, goal, forbidden, problem.name, values, problem.metric)
        return safe_problem, {new: old for old, new in names.items()}

    def save(self, directory: Path) -> None:
        """Write the model's two files to the directory `directory`. Other files in it are kept."""
        stamped = replace(self.details, domain_digest=_hash_text(self.pddl))
        record = get_adapter(ModelDetails).dump_python(stamped, mode="json")
        details = "{\n" + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
        files = {DETAILS_FILE: details + "\n}\n", DOMAIN_FILE: self.pddl}
        with translate_os_errors("write", directory):
            directory.mkdir(parents=True, exist_ok=True)
        with lock_file(directory / DETAILS_FILE):  # The two files must come from one model.
            check_destination(directory)
            for name, text in files.items():
                write_file(directory / name, text.encode())

    @classmethod
    def load(cls, path: Path) -> Model:
        """Load a model's directory, or a bare PDDL domain, which suffices for tasks that list their atoms."""
        domain = read_domain(path / DOMAIN_FILE if path.is_dir() else path)
        file = path / DETAILS_FILE
        if not file.is_file():
            return cls(domain)
        details = validate_json(ModelDetails, read_json(file, _MAX_BYTES), str(file))
        names = {*domain.predicates, *(classifier.name for classifier in details.classifiers)}
        for predicate in details.invented:
            if not predicate.votes or not {vote.candidate for vote in predicate.votes} <= names:
                raise InputError(f"{file} does not say how to see the predicate {quote_text(predicate.name)}")
        for name, sampler in details.samplers.items():
            if not all(map(_is_valid_distribution, sampler.values)):
                raise InputError(
                    f"{file}: the sampler of {quote_text(name)} needs finite numbers and slopes like ?jug.x"
                )
        operators = tuple(_attach_skill(operator, details.skills) for operator in domain.operators)
        # The user may have removed predicates from the domain.
        invented = tuple(predicate for predicate in details.invented if predicate.name in domain.predicates)
        model = cls(replace(domain, operators=operators), replace(details, invented=invented))
        # The reformatted domain differs only if more than its comments or layout was edited.
        digests = [_hash_text(text) for text in (read_text(path / DOMAIN_FILE, _MAX_BYTES), model.pddl)]
        if details.domain_digest not in digests:
            # The verification of the learned operators does not apply to edited ones.
            details = replace(model.details, failure_reason=None, untested_deletes={}, precautions=(), mutexes=())
            return replace(model, details=details)
        for precaution in details.precautions:
            variables = next((op.parameters for op in operators if op.name == precaution.operator), None)
            name, terms = precaution.atom
            is_declared = name in domain.predicates and len(terms) == len(domain.predicates[name])
            if variables is None or not is_declared or not variables.keys() >= set(terms):
                raise InputError(f"{file}: the precaution {quote_text(str(precaution))} does not fit {DOMAIN_FILE}")
        return model


class StateEstimator:
    """Maps one run's observations to states, in order, with each frame as the context of the next."""

    def __init__(self, model: Model, task: Demonstration, labeller: Labeller | None = None) -> None:
        self.model, self.task, self.labeller = model, task, labeller
        self.last: LabelledFrame | None = None
        self._tracker = ObservationTracker(task.objects)

    def __call__(self, observation: Observation, skill: Skill | None = None) -> State:
        if self.model.needs_boxes:
            observation = self._tracker.add_boxes(observation, skill)
        named = rename_symbols(replace(self.task, states=(observation,)), self.model.details.names).states[0]
        if self.last:
            self.last.previous = None  # so that a long run does not keep every frame
        self.last = LabelledFrame(self.task, named, self.last, skill, self.labeller)
        return self.model.estimate_state(self.last)


def check_destination(directory: Path) -> None:
    """Raise InputError if saving a model to the directory `directory` would replace files that were not learned."""
    with translate_os_errors("write", directory):
        if any(path.exists() and not path.is_dir() for path in (directory, *directory.parents)):
            raise InputError(f"cannot write a model to {directory}: it is not a directory")
        if not (directory / DOMAIN_FILE).exists() and not (directory / DETAILS_FILE).exists():
            return
    try:
        record = read_json(directory / DETAILS_FILE, _MAX_BYTES)
        is_learned = record["format"] == ModelDetails.format
    except InputError, KeyError, TypeError:
        is_learned = False
    if not is_learned:
        raise InputError(
            f"the {DOMAIN_FILE} or {DETAILS_FILE} in {directory} was not learned: choose another directory"
        )
    domain, digest = directory / DOMAIN_FILE, record.get("domain_digest")
    if digest and domain.exists() and _hash_text(read_text(domain, _MAX_BYTES)) != digest:
        raise InputError(f"{domain} was edited after it was learned: move it away, or choose another directory")


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _is_valid_distribution(model: LinearModel) -> bool:
    finite = all(map(math.isfinite, (model.constant, model.spread, *model.slopes.values())))
    return finite and model.spread >= 0 and all("." in name for name in model.slopes)


def _attach_skill(operator: Operator, skills: Mapping[str, tuple[str, int]]) -> Operator:
    if operator.name not in skills:
        return operator
    name, count = skills[operator.name]
    return replace(operator, skill=Action(name, tuple(operator.parameters)[:count]))


def _check_inputs(classifier: AnyClassifier, frame: LabelledFrame, boxed_types: Collection[str]) -> None:
    """Raise InputError for a missing feature, box or image, which would otherwise be classified as false."""
    observed = frame.observation
    members = [name for kind in classifier.types for name in frame.list_objects(kind)]
    missing = []
    if isinstance(classifier, BoundsClassifier):
        required = ((name, key) for name in members for key in classifier.features)
        absent = ((name, key) for name, key in required if key not in observed.features.get(name, {}))
        missing = [f"the feature {key} of {name}" for name, key in absent]
    elif isinstance(classifier, Appearance | RelationClassifier) and classifier.camera >= len(observed.pictures):
        missing = [f"an image from camera {classifier.camera}"]
    elif isinstance(classifier, Appearance | RelationClassifier):
        if boxed_types:
            members = [name for name in members if frame.task.objects[name] in boxed_types]
        missing = [f"a box for {name} (null if it is out of sight)" for name in members if name not in observed.boxes]
    elif isinstance(classifier, LabellerClassifier) and not observed.pictures:
        missing = ["an image"]
    if missing:
        raise InputError(f"{frame.task.name} lacks {missing[0]}, which the predicate {classifier.name} needs")
