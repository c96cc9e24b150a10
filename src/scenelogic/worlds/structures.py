"""The 15 structures of Sketch-Plan-Lift, random building programs, and noisy demonstrations of either."""

from collections.abc import Callable, Sequence
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from scenelogic.construction.expressions import make_node
from scenelogic.construction.interpreter import Cell, run_program
from scenelogic.construction.language import join_steps
from scenelogic.formats.placements import CUBE_EXTENT, Demonstration, Placement
from scenelogic.language import Node
from scenelogic.scene import Vector

COLORS = ("red", "green", "blue", "yellow", "cyan", "purple", "brown")
NOISE = 0.003


def _make_line(x: int, y: int, z: int) -> Callable[[int], list[Cell]]:
    return lambda n: [Cell(i * x, i * y, i * z) for i in range(n)]


def _make_staircase(n: int, direction: int = 1, start: int = 0) -> list[Cell]:
    return [Cell(start + direction * i, 0, z) for i in range(n) for z in range(i + 1)]


def _make_cross(n: int) -> list[Cell]:
    arms = ((1, 1), (-1, 1), (-1, -1), (1, -1))
    return [Cell(i if x > 0 else -1 - i, i if y > 0 else -1 - i, 0) for x, y in arms for i in range(n)]


def _make_boundary(n: int) -> list[Cell]:
    sides = ((0, 0, 1, 0), (n - 1, 0, 0, 1), (n - 1, n - 1, -1, 0), (0, n - 1, 0, -1))
    return [Cell(x + i * right, y + i * behind, 0) for x, y, right, behind in sides for i in range(n - 1)]


STRUCTURES: dict[str, Callable[[int], list[Cell]]] = {
    "row": _make_line(1, 0, 0),
    "inverted row": _make_line(-1, 0, 0),
    "column": _make_line(0, -1, 0),
    "inverted column": _make_line(0, 1, 0),
    "tower": _make_line(0, 0, 1),
    "diagonal 45": _make_line(1, 1, 0),
    "diagonal 135": _make_line(-1, 1, 0),
    "diagonal 225": _make_line(-1, -1, 0),
    "diagonal 315": _make_line(1, -1, 0),
    "staircase": _make_staircase,
    "inverted staircase": lambda n: _make_staircase(n, -1),
    "pyramid": lambda n: [Cell(x, 0, z) for z in range(n) for x in range(z, 2 * n - 1 - z)],
    "X": _make_cross,
    "arch bridge": lambda n: _make_staircase(n) + _make_staircase(n, -1, -1),
    "boundary": _make_boundary,
}


def sample_pitch(rng: Generator) -> Vector:
    """Sample the grid spacing along x, y and z, such that horizontal neighbours do not touch."""
    return float(rng.uniform(0.08, 0.11)), float(rng.uniform(0.08, 0.11)), CUBE_EXTENT[2]


def make_demonstration(
    name: str, sizes: Sequence[int], cells: Sequence[Cell], pitch: Vector, rng: Generator, noise: float = NOISE
) -> Demonstration:
    """Place `cells` at a random position on the table, with Gaussian `noise` along every axis."""
    color, shape = str(rng.choice(COLORS)), str(rng.choice(["cube", "dice"]))
    grid = np.array([cell[:3] for cell in cells]) * pitch
    origin = (*rng.uniform(-0.5, 0.5, 2), CUBE_EXTENT[2] / 2 - grid[:, 2].min())
    positions = (grid + origin + rng.normal(0, noise, grid.shape)).tolist()
    article = "an" if name[0] in "aeiouX" else "a"
    objects = "dice" if shape == "dice" else "cubes"
    instruction = f"Build {article} {name} of size {' by '.join(map(str, sizes))} using {color} {objects}"
    return Demonstration(instruction, tuple(Placement((x, y, z), CUBE_EXTENT, color, shape) for x, y, z in positions))


class Curriculum(NamedTuple):
    """For each structure, its name in the instructions and its demonstrations at sizes 3, 4 and 5."""

    names: dict[str, str]
    demonstrations: dict[str, list[Demonstration]]
    pitch: Vector


def sample_curriculum(seed: int, scrambled: bool = False) -> Curriculum:
    rng = np.random.default_rng(seed)
    pitch = sample_pitch(rng)
    names = {name: "".join(rng.choice(list(ascii_lowercase), 7)) if scrambled else name for name in STRUCTURES}
    demonstrations = {
        name: [make_demonstration(alias, [n], STRUCTURES[name](n), pitch, rng) for n in (3, 4, 5)]
        for name, alias in names.items()
    }
    return Curriculum(names, demonstrations, pitch)


def sample_building_program(rng: Generator) -> Node:
    """Sample two nested loops over two sizes, with blocks or a further loop before, inside or after them.

    At sizes 3 to 6 the program puts no two blocks in one cell, and its block count grows with each size.
    """
    while True:
        program = _sample_program(rng)
        built = {(n, m): run_program(program, (n, m), {}) for n in range(3, 7) for m in range(3, 7)}
        grows = len(built[4, 4]) < min(len(built[5, 4]), len(built[4, 5]))
        if grows and all(len(set(cells)) == len(cells) for cells in built.values()):
            return program


def _sample_program(rng: Generator) -> Node:
    def choose(*options: Node | str | int) -> Node | str | int:
        return options[rng.integers(len(options))]

    def vary_size(size: Node | str | int) -> Node | str | int:
        return choose(size, size, size, make_node("add", size, 1), make_node("sub", size, 1), make_node("mul", 2, size))

    def sample_shift(*terms: str) -> Node:
        amounts = [choose(0, 0, 0, 1, 1, -1, 2, -2) for _ in range(3)]
        if terms and rng.random() < 0.25:
            amounts[rng.integers(3)] = vary_size(choose(*terms))
        return make_node("shift", *amounts)

    def sample_blocks(*counts: int) -> list[Node]:
        return [step for _ in range(rng.choice(counts)) for step in (make_node("place", 0), sample_shift())]

    def sample_line(index: str, count: Node | str | int) -> Node:
        loop = make_node("repeat", index, count, join_steps(sample_blocks(1, 1, 1, 2)))
        return make_node("saved", loop) if rng.random() < 0.7 else loop

    def sample_suffix(probability: float) -> list[Node]:
        if rng.random() >= probability:
            return []
        return [sample_line("j", vary_size(choose("n", "m"))), sample_shift("n", "m")]

    outer, inner = ("n", "m") if rng.random() < 0.5 else ("m", "n")
    growing, shrinking = (
        make_node("add", inner, "i"),
        make_node("sub", make_node("add", inner, outer), make_node("add", "i", 1)),
    )
    count = choose(
        vary_size(inner), vary_size(inner), growing, shrinking, make_node("add", "i", 1), make_node("sub", outer, "i")
    )
    body = [*sample_blocks(0, 0, 1), sample_line("j", count), sample_shift(inner, "i")]
    body += [*sample_suffix(0.2), *sample_blocks(0, 0, 1)]
    steps = [*sample_blocks(0, 0, 1), make_node("repeat", "i", vary_size(outer), join_steps(body))]
    return join_steps([*steps, *sample_suffix(0.2), *sample_blocks(0, 0, 1)])
