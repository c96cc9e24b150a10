"""Writes a demonstration or task as a directory of images with a JSON file."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from scenelogic.errors import translate_os_errors
from scenelogic.formats.demo_records import FORMAT, VERSION
from scenelogic.formats.demonstrations import Demonstration
from scenelogic.formats.pictures import write_picture
from scenelogic.formats.skill_notation import format_atom, format_skill
from scenelogic.storage import write_file


def write_demonstration(demo: Demonstration, path: Path, skills: Mapping[str, Sequence[str]] | None = None) -> None:
    """Write `demo` to the directory `path`, as a task if it has no steps. `skills` gives the argument types."""
    with translate_os_errors("write", path):
        path.mkdir(parents=True, exist_ok=True)
    states = []
    for index, state in enumerate(demo.states):
        names = [f"{index}_{camera}.jpg" for camera in range(len(state.pictures))]
        for image, name in zip(state.pictures, names, strict=True):
            write_picture(image, path / name)
        atoms = sorted(map(format_atom, state.atoms))
        states.append({"pictures": names, "atoms": atoms, "features": {**state.features}, "boxes": {**state.boxes}})
    record = {
        "format": FORMAT,
        "version": VERSION,
        "types": {**demo.types},
        "objects": {
            name: {"type": kind, "descriptor": demo.descriptors[name]} if name in demo.descriptors else kind
            for name, kind in demo.objects.items()
        },
        "goal": sorted(map(format_atom, demo.goal)),
        **({"skills": skills, "steps": [format_skill(skill) for skill in demo.skills]} if demo.skills else {}),
    }
    # One line per key and per state keeps the file short and readable.
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in record.items()]
    lines.append('"states": [\n  ' + ",\n  ".join(map(json.dumps, states)) + "\n ]")
    text = "{\n " + ",\n ".join(lines) + "\n}\n"
    write_file(path / ("demo.json" if demo.skills else "task.json"), text.encode())
