"""`eval concepts --only commands`: everyday commands, judged by the final positions of the blocks alone.

In block_commands.txt, a table lists its rows from the front, and each stack from the bottom up, with a letter for each
block. A capital is a large block. The conditions on the final table are these:

- `stacks=P`: the stacks of two or more blocks match the comma-separated patterns P. By default, they are as before.
- `row=P`: a line of neighbours matches the pattern P, from the left.
- `left=ab`, `front=ab`, `near=ab`, `between=abc`: an a is in that relation to a b.
- `at=ab`: an a is where a b was.
- `moved=abc`: no other blocks have moved.
- `status=S`: the result has the status S, and no step.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import permutations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scenelogic.api import concepts
from scenelogic.construction.scenes import Blocks, make_scene
from scenelogic.errors import InputError
from scenelogic.evaluation.metrics import RateCounter
from scenelogic.formats.placements import Placement

_COLORS = {name[0]: name for name in ("red", "green", "blue", "yellow", "white", "orange", "purple")} | {"k": "black"}
_LETTERS = {name: letter for letter, name in _COLORS.items()}
# Lengths in metres.
_SIDE, _LARGE_SIDE, _PITCH = 0.05, 0.07, (0.15, 0.2)
_TOLERANCE, _MAX_NEIGHBOUR_DISTANCE = 0.025, 0.115


class BlockCommand(NamedTuple):
    table: dict[int, Placement]
    text: str
    conditions: list[tuple[str, str]]


def parse_table(text: str) -> dict[int, Placement]:
    """Return the blocks of a table such as "rg . b / w w", in which a dot is an empty position."""
    blocks = []
    for y, row in enumerate(text.split("/")):
        for x, stack in enumerate(row.split()):
            bottom = 0.0
            for letter in stack.strip("."):
                side = _LARGE_SIDE if letter.isupper() else _SIDE
                position = (_PITCH[0] * x, _PITCH[1] * y, bottom + side / 2)
                blocks.append(Placement(position, (side, side, side), _COLORS[letter.lower()]))
                bottom += side
    return dict(enumerate(blocks))


def parse_conditions(text: str) -> list[tuple[str, str]]:
    return [(name, value) for name, _, value in (condition.partition("=") for condition in text.split())]


def read_commands() -> Iterator[BlockCommand]:
    table: dict[int, Placement] = {}
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines()[1:]:
        if line.startswith("table:"):
            table = parse_table(line.removeprefix("table:"))
        else:
            text, conditions = line.split(" | ")
            yield BlockCommand(table, text, parse_conditions(conditions))


def list_unmet_conditions(command: BlockCommand, after: Blocks) -> list[str]:
    """Return the conditions of `command` that the blocks `after` it do not meet."""
    before = command.table
    letters = {key: _LETTERS[block.color] for key, block in before.items()}
    letters = {key: letter.upper() if before[key].extent[0] > _SIDE else letter for key, letter in letters.items()}
    positions = {key: np.array(block.position) for key, block in after.items()}

    def has_relation(names: str, is_related: Callable[..., object]) -> bool:
        options = ([key for key in letters if letters[key] == name] for name in names)
        return any(is_related(*keys) for keys in product(*options) if len(set(keys)) == len(keys))

    def is_before(axis: int, first: int, second: int) -> bool:
        offset = positions[second] - positions[first]
        return bool(offset[axis] > _TOLERANCE and abs(offset[1 - axis]) < 2 * _SIDE)

    def is_between(middle: int, *ends: int) -> bool:
        distances = [math.dist(positions[middle], positions[end]) for end in ends]
        return sum(distances) < math.dist(*(positions[end] for end in ends)) + _TOLERANCE

    def has_stacks(patterns: str) -> bool:
        stacks = _list_stacks(after, letters)
        return any(re.fullmatch(patterns, ",".join(order)) for order in permutations(stacks))

    tests: dict[str, Callable[[str], bool]] = {
        "stacks": has_stacks,
        "row": lambda pattern: any(re.fullmatch(pattern, row) for row in _list_rows(after, letters)),
        "left": lambda names: has_relation(names, lambda a, b: is_before(0, a, b)),
        "front": lambda names: has_relation(names, lambda a, b: is_before(1, a, b)),
        "near": lambda names: has_relation(
            names, lambda a, b: math.dist(positions[a], positions[b]) < _MAX_NEIGHBOUR_DISTANCE
        ),
        "between": lambda names: has_relation(names, is_between),
        "at": lambda names: has_relation(
            names, lambda a, b: math.dist(positions[a][:2], before[b].position[:2]) < _TOLERANCE
        ),
        "moved": lambda names: all(
            letters[key] in names or math.dist(positions[key], before[key].position) < _TOLERANCE for key in before
        ),
        "status": lambda _: False,
    }
    conditions = [*command.conditions]
    if "stacks" not in dict(conditions):
        conditions.append(("stacks", ",".join(_list_stacks(before, letters))))
    return [f"{name}={value}" for name, value in conditions if not tests[name](value)]


def _list_stacks(blocks: Blocks, letters: Mapping[int, str]) -> list[str]:
    upward = sorted(blocks, key=lambda key: blocks[key].position[2])
    bases = (blocks[key].position for key in upward if blocks[key].position[2] < _SIDE)
    columns = ([key for key in upward if math.dist(blocks[key].position[:2], base[:2]) < _TOLERANCE] for base in bases)
    return ["".join(map(letters.__getitem__, column)) for column in columns if len(column) > 1]


def _list_rows(blocks: Blocks, letters: Mapping[int, str]) -> list[str]:
    rows: list[list[int]] = []
    for key in sorted((key for key in blocks if blocks[key].position[2] < _SIDE), key=lambda key: blocks[key].position):
        offsets = ((row, np.subtract(blocks[key].position, blocks[row[-1]].position)) for row in rows)
        if row := next((row for row, (x, y, _) in offsets if abs(y) < _TOLERANCE and x < 2 * _SIDE), None):
            row.append(key)
        else:
            rows.append([key])
    return ["".join(map(letters.__getitem__, row)) for row in rows]


def score_commands(seed: int, failure_rate: float, counter: RateCounter) -> None:
    """Plan each command with no library. Execute those that are right in MuJoCo, and judge its true poses."""
    from scenelogic.construction.execution import execute_plan
    from scenelogic.worlds.block_physics import BlockPhysics

    rng = np.random.default_rng([seed, 5])
    for command in read_commands():
        scene, expected_status = make_scene(command.table), dict(command.conditions).get("status", "ok")
        try:
            planned = concepts.build(command.text, None, scene)
        except InputError:
            planned = None
        is_done = planned is not None and planned.status == "ok"
        is_right = planned is not None and planned.status == expected_status
        is_right &= not (planned and is_done and list_unmet_conditions(command, planned.get_blocks()))
        counter.add("commands", "right", is_right)
        counter.add("commands", "wrong with the status ok", is_done and not is_right)
        if planned and planned.goal and is_done and is_right:
            for replanning in (True, False):
                world = BlockPhysics(scene, failure_rate, rng)
                for goal in (*planned.earlier_goals, planned.goal):
                    execute_plan(goal, world, replanning)
                unmet = list_unmet_conditions(command, dict(enumerate(world.truth())))
                counter.add(
                    "commands_in_physics", "replanning" if replanning else "baseline: each plan, blindly", not unmet
                )
