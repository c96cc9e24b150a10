"""DreamCoder's tower tasks as building demonstrations, in families by name."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from scenelogic.formats.placements import Placement
from scenelogic.formats.records import read_json, validate_json

# A 6 x 2 brick is 15 x 5 cm.
_UNIT = 0.025


@dataclass(frozen=True)
class _Task:
    name: str
    blocks: list[tuple[float, float, float, float]]


@dataclass(frozen=True)
class _Tasks:
    tasks: list[_Task]


class Tower(NamedTuple):
    sizes: tuple[int, ...]
    placements: tuple[Placement, ...]


def read_towers(path: Path) -> dict[str, list[Tower]]:
    """Group the tasks at `path` into families whose names differ only in their integers, which are the sizes."""
    families: dict[str, list[Tower]] = {}
    integer_pattern = re.compile(r"(?<![\d/])\d+(?![\d/])")
    for task in validate_json(_Tasks, read_json(path, 2**26), str(path)).tasks:
        placements = tuple(
            Placement((x * _UNIT, 0, z * _UNIT), (width * _UNIT, 2 * _UNIT, height * _UNIT), "brown", "brick")
            for x, z, width, height in task.blocks
        )
        sizes = tuple(map(int, integer_pattern.findall(task.name)))
        families.setdefault(integer_pattern.sub("#", task.name), []).append(Tower(sizes, placements))
    return families
