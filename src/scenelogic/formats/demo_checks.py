"""Checks that a demonstration is consistent, whether it was read from files or built in Python."""

from collections.abc import Mapping, Sequence

from scenelogic.errors import InputError, check_known, prefix_errors, quote_text
from scenelogic.formats.demo_records import MAX_OBJECTS
from scenelogic.formats.demonstrations import Demonstration, Observation, Skill
from scenelogic.formats.skill_notation import format_atom
from scenelogic.formats.symbols import ROOT_TYPE, list_ancestors


def check_demonstration(demo: Demonstration) -> None:
    """Raise InputError if `demo` has too many objects, a wrong state count, an unknown object or an invalid box."""
    if len(demo.objects) > MAX_OBJECTS:
        raise InputError(f"{demo.name} has more than the limit of {MAX_OBJECTS} objects")
    if len(demo.states) != len(demo.skills) + 1:
        raise InputError(f"{demo.name} has {len(demo.skills)} steps, so it needs {len(demo.skills) + 1} states")
    check_types(demo.types, demo.name)
    uses = [(f"step {number}, {skill}", skill.arguments) for number, skill in enumerate(demo.skills, 1)]
    uses += [(f"goal {format_atom(atom)}", atom.arguments) for atom in sorted(demo.goal)]
    for number, state in enumerate(demo.states):
        _check_boxes(state, describe_state(demo.name, number, demo.skills))
        uses += [(f"state {number}", (*state.features, *state.boxes))]
        uses += [(f"state {number}, {format_atom(atom)}", atom.arguments) for atom in sorted(state.atoms)]
    for location, names in uses:
        with prefix_errors(f"{demo.name}, {location}"):
            for name in names:
                check_known("object", name, demo.objects)


def _check_boxes(state: Observation, location: str) -> None:
    for name, views in state.boxes.items():
        for box, image in zip(views, state.pictures, strict=False):
            height, width = image.shape[:2]
            if box and not (max(box[0], 0) < min(box[2], width + 1) and max(box[1], 0) < min(box[3], height + 1)):
                raise InputError(f"{location}: the box of {quote_text(name)} is not in the image of {width} x {height}")


def check_types(types: Mapping[str, str], origin: str) -> None:
    """Raise InputError if the map `types`, from type to parent, has a cycle."""
    for kind in types:
        chain = [kind]
        while chain[-1] in types and chain[-1] != ROOT_TYPE:
            if types[chain[-1]] in chain:
                raise InputError(f"{origin}: the type {quote_text(kind)} is its own ancestor")
            chain.append(types[chain[-1]])


def check_skill(skill: Skill, demo: Demonstration, signatures: Mapping[str, Sequence[str]]) -> None:
    check_known("skill", skill.name, signatures)
    expected = signatures[skill.name]
    chains = [list_ancestors(demo.objects[name], demo.types) for name in skill.arguments]
    if len(expected) != len(chains) or any(kind not in chain for kind, chain in zip(expected, chains, strict=True)):
        raise InputError(f"{skill} does not fit {skill.name}({', '.join(expected)})")


def describe_state(name: str, index: int, skills: Sequence[Skill]) -> str:
    return f"{name}, state {index}" + (f" (after step {index}, {skills[index - 1]})" if index else "")
