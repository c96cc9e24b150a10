"""Preprocesses demonstrations: checks their consistency, assigns PDDL names, and makes their goals observable."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from scenelogic.errors import InputError, quote_text, suggest_name
from scenelogic.formats.demo_checks import check_demonstration, check_types
from scenelogic.formats.demonstrations import Demonstration, Observation
from scenelogic.formats.pddl_writer import sanitize_names
from scenelogic.formats.skill_notation import format_atom
from scenelogic.formats.symbols import ROOT_TYPE, Atom
from scenelogic.planning.marking import track_demonstrations

DONE = Atom("done")


@dataclass(frozen=True)
class PreparedDemonstrations:
    """`names` maps the user's types and predicates to PDDL names. No state lists the `unseen` goal predicates."""

    demonstrations: list[Demonstration]
    names: dict[str, str]
    unseen: tuple[str, ...]
    notes: tuple[str, ...]
    has_lost_tracks: bool


def preprocess_demos(demonstrations: Sequence[Demonstration]) -> PreparedDemonstrations:
    if not any(demo.skills for demo in demonstrations):
        raise InputError("there is no step to learn from")
    for demo in demonstrations:
        check_demonstration(demo)
    _check_arities(demonstrations)
    # Ties in the learning are broken by position, so the order must follow from the content.
    demonstrations = sorted(map(sort_keys, demonstrations), key=_compute_sort_key)
    demonstrations, lost_tracks = track_demonstrations(demonstrations)
    notes = lost_tracks + _note_misspellings(demonstrations)
    if not any(demo.goal for demo in demonstrations):
        notes.append("no demonstration has a goal, so each was given the goal done(), which its last step achieves")
        demonstrations = [replace(demo, goal=frozenset([DONE])) for demo in demonstrations]
    listed = {atom.predicate for demo in demonstrations for state in demo.states for atom in state.atoms}
    unseen = sorted({atom.predicate for demo in demonstrations for atom in demo.goal} - listed)
    demonstrations = [_add_goal_atoms(demo, unseen) for demo in demonstrations]

    types = {kind: ROOT_TYPE for demo in demonstrations for kind in (*demo.objects.values(), *demo.types.values())}
    types |= {kind: parent for demo in demonstrations for kind, parent in demo.types.items()}
    types.pop(ROOT_TYPE, None)
    check_types(types, "the demonstrations together")
    kinds = sanitize_names(types, [ROOT_TYPE])
    names = {f"type {old}": new for old, new in kinds.items()}
    names |= sanitize_names(sorted({*listed, *unseen}), [ROOT_TYPE, *kinds.values()])
    renamed = [rename_symbols(replace(demo, types=types), names) for demo in demonstrations]
    return PreparedDemonstrations(
        renamed, names, tuple(names[name] for name in unseen), tuple(notes), bool(lost_tracks)
    )


def sort_keys(demonstration: Demonstration) -> Demonstration:
    """Return `demonstration` with its objects, types, features and boxes in order of name."""

    def sort_state(state: Observation) -> Observation:
        features = {name: dict(sorted(values.items())) for name, values in sorted(state.features.items())}
        return state._replace(features=features, boxes=dict(sorted(state.boxes.items())))

    objects, types = dict(sorted(demonstration.objects.items())), dict(sorted(demonstration.types.items()))
    return replace(demonstration, objects=objects, types=types, states=tuple(map(sort_state, demonstration.states)))


def _compute_sort_key(demonstration: Demonstration) -> tuple[int, bytes]:
    """Return the step count and a digest of the content, without the name, of a result of `sort_keys`."""
    digest = hashlib.sha256(repr((demonstration.skills, sorted(demonstration.goal), demonstration.objects)).encode())
    for state in demonstration.states:
        digest.update(repr((state.features, state.boxes, sorted(state.atoms))).encode())
        for image in state.pictures:
            digest.update(image.tobytes())
    return len(demonstration.skills), digest.digest()


def rename_symbols(demo: Demonstration, names: Mapping[str, str]) -> Demonstration:
    """Return `demo` with PDDL names for its types and predicates. Objects and skills keep their names."""

    def rename_type(name: str) -> str:
        return names.get(f"type {name}", name.lower())

    def rename_atoms(old: Iterable[Atom]) -> frozenset[Atom]:
        return frozenset(Atom(names.get(name, name.lower()), arguments) for name, arguments in old)

    return replace(
        demo,
        objects={name: rename_type(kind) for name, kind in demo.objects.items()},
        types={rename_type(child): rename_type(parent) for child, parent in demo.types.items()},
        states=tuple(state._replace(atoms=rename_atoms(state.atoms)) for state in demo.states),
        goal=rename_atoms(demo.goal),
    )


def _check_arities(demonstrations: Sequence[Demonstration]) -> None:
    """Raise InputError if a use of a skill or predicate differs from its most common arity."""
    uses: dict[str, list[tuple[str, str]]] = {}
    for demo in demonstrations:
        for number, skill in enumerate(demo.skills, 1):
            arity = f"{len(skill.arguments)} objects and {len(skill.values)} numbers"
            uses.setdefault(f"the skill {skill.name}", []).append((arity, f"{demo.name}, step {number}"))
        located_atoms = [(f"state {number}", state.atoms) for number, state in enumerate(demo.states)]
        for location, atoms in [*located_atoms, ("goal", demo.goal)]:
            for atom in sorted(atoms):
                use = (f"{len(atom.arguments)} objects", f"{demo.name}, {location}")
                uses.setdefault(f"the predicate {atom.predicate}", []).append(use)
    for subject, found in uses.items():
        majority = Counter(arity for arity, _ in found).most_common(1)[0][0]
        for arity, location in found:
            if arity != majority:
                raise InputError(f"{location}: {subject} has {arity} here, but {majority} elsewhere")


def _note_misspellings(demonstrations: Sequence[Demonstration]) -> list[str]:
    counts = Counter(skill.name for demo in demonstrations for skill in demo.skills)
    common = [name for name, count in counts.items() if count > 2]
    return [
        f"{demo.name}, step {number}: the skill {quote_text(skill.name)} is used nowhere else{hint}"
        for demo in demonstrations
        for number, skill in enumerate(demo.skills, 1)
        if counts[skill.name] == 1 and (hint := suggest_name(skill.name, common))
    ]


def _add_goal_atoms(demo: Demonstration, unseen: Sequence[str]) -> Demonstration:
    if not demo.goal:
        raise InputError(f"{demo.name} has no goal, though other demonstrations have one")
    states = list(demo.states)
    for atom in sorted(demo.goal):
        if atom.predicate in unseen:
            steps = [number for number, skill in enumerate(demo.skills, 1) if {*atom.arguments} <= {*skill.arguments}]
            start = max(steps, default=len(demo.skills))
            states[start:] = [state._replace(atoms=state.atoms | {atom}) for state in states[start:]]
        elif atom not in states[-1].atoms:
            raise InputError(f"{demo.name}: the goal {format_atom(atom)} is not among the atoms of its last state")
    return replace(demo, states=tuple(states))
