"""Reads demonstrations and tasks: directories of images or videos, with skills in a text file or in JSON.

The simplest layout is that of the pix2pred reference, whose pickled states are never opened.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from scenelogic.errors import InputError, prefix_errors, translate_os_errors
from scenelogic.formats.demo_checks import check_demonstration, check_skill
from scenelogic.formats.demo_files import (
    find_entry,
    find_videos,
    is_demonstration,
    list_subdirectories,
    read_skill_lines,
)
from scenelogic.formats.demo_records import (
    MAX_BYTES,
    MAX_DEMONSTRATIONS,
    MAX_STEPS,
    DemonstrationRecord,
    ObjectRecord,
    StateRecord,
)
from scenelogic.formats.demo_states import read_states, read_video_states
from scenelogic.formats.demonstrations import Demonstration
from scenelogic.formats.records import read_json, validate_json
from scenelogic.formats.skill_notation import parse_atom, parse_skill
from scenelogic.formats.symbols import ROOT_TYPE

_TIMED_LINE = re.compile(r"(?:([0-9]{1,4}):)?([0-9]{1,5}(?:\.[0-9]+)?)\s+([^\W\d].*)")


def read_demonstrations(paths: Iterable[Path]) -> list[Demonstration]:
    """Read `paths`, each of which is a demonstration or a directory of demonstrations."""
    sources: list[Path] = []
    for path in paths:
        with translate_os_errors("read", path):
            path.stat()
        candidates = [path] if is_demonstration(path) else list_subdirectories(path) if path.is_dir() else []
        if not (candidates := [candidate for candidate in candidates if is_demonstration(candidate)]):
            raise InputError(
                f"{path} holds no demonstration: that is a directory with numbered images and a text file of skills, "
                "or with demo.json (PDDL traces need --signature)"
            )
        sources += candidates
    if len(sources) > MAX_DEMONSTRATIONS:
        raise InputError(f"there are more than the limit of {MAX_DEMONSTRATIONS:,} demonstrations")
    return [_read_demonstration(path, "demo.json", {}) for path in sources]


def read_task(path: Path, default_objects: Mapping[str, str] | None = None) -> Demonstration:
    """Read a task's JSON file or directory. If it declares no objects, it has `default_objects` and those it names."""
    return _read_demonstration(path, "task.json", default_objects or {})


def _read_demonstration(path: Path, file_name: str, default_objects: Mapping[str, str]) -> Demonstration:
    directory, name = (path if path.is_dir() else path.parent), str(path)
    own_file = find_entry(directory, file_name) if path.is_dir() else path
    world_files = filter(Path.is_file, (directory.resolve().parent / "world.json", directory / "world.json"))
    merged: dict[str, Any] = {}
    for file in filter(None, [*world_files, own_file]):
        merged |= validate_json(DemonstrationRecord, read_json(file, MAX_BYTES), str(file)).model_dump(
            exclude_unset=True
        )
    record = DemonstrationRecord.model_validate(merged)
    is_task = file_name == "task.json"
    lines = [] if is_task else record.steps if record.steps is not None else read_skill_lines(directory)
    if len(lines) > MAX_STEPS:
        raise InputError(f"{name} has more than the limit of {MAX_STEPS:,} steps")
    videos = [] if is_task else find_videos(record, directory)
    times, lines = _split_times(lines, name) if videos and record.times is None else (record.times, lines)
    skills = tuple(parse_skill(line, f"{name}, step {number}") for number, line in enumerate(lines, 1))
    if record.states is not None and len(record.states) == 1 and record.states[0].boxes:
        record.states += [StateRecord()] * len(skills)
    if not is_task and (times is not None or record.video):
        states = read_video_states(record, videos, times or [], name, skills)
    else:
        states = read_states(record, directory, name, skills, is_task)
    goal = frozenset(parse_atom(text, f"{name}, goal") for text in record.goal)

    declared = record.objects or {}
    if record.objects is None:
        mentions = [skill.arguments for skill in skills] + [atom.arguments for atom in sorted(goal)]
        for state in states:
            mentions += [(*state.features, *state.boxes), *(atom.arguments for atom in sorted(state.atoms))]
        declared = {term: ObjectRecord() for terms in mentions for term in terms}
        declared |= {term: ObjectRecord(type=kind) for term, kind in default_objects.items()}
    objects = {term: entry.type or _infer_type(term) for term, entry in declared.items()}
    descriptors = {term: entry.descriptor for term, entry in declared.items() if entry.descriptor}
    demonstration = Demonstration(name, objects, states, skills, goal, record.types, descriptors)
    check_demonstration(demonstration)
    if record.skills is not None:
        for number, skill in enumerate(skills, 1):
            with prefix_errors(f"{name}, step {number}"):
                check_skill(skill, demonstration, record.skills)
    return demonstration


def _infer_type(name: str) -> str:
    """Return the type of an untyped object: its `name` without a numeric suffix, so cup1 and cup_2 are cups."""
    kind = re.sub(r"[_ -]?\d+$", "", name)
    # The root type would let any object substitute for object1.
    return "thing" if kind in ("", ROOT_TYPE) else kind


def _split_times(lines: list[str], name: str) -> tuple[list[float] | None, list[str]]:
    """Split the leading seconds or minutes:seconds off `lines`. Return None for the times if no line has one."""
    matches = [match for line in lines if (match := _TIMED_LINE.fullmatch(line))]
    if not matches:
        return None, lines
    if len(matches) < len(lines):
        number = next(number for number, line in enumerate(lines, 1) if not _TIMED_LINE.fullmatch(line))
        raise InputError(f"{name}, step {number} has no time, though other steps have one")
    return [60 * int(match[1] or 0) + float(match[2]) for match in matches], [match[3] for match in matches]
