"""Runs a building program, and lists the cells that it fills."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scenelogic.construction.expressions import TooLargeError, evaluate_expression
from scenelogic.construction.language import SIZES
from scenelogic.errors import ProgramError
from scenelogic.language import Node

MAX_BLOCKS = 50_000
_STEPS_PER_BLOCK = 40
_MAX_DEPTH = 400
_QUARTER_TURNS = ((1, 0), (0, 1), (-1, 0), (0, -1))

type Point = tuple[int, int, int]


class Cell(NamedTuple):
    """A block on the grid: x is right, y away from the viewer, z up. `kind` indexes a concept's `blocks`."""

    x: int
    y: int
    z: int
    kind: int = 0


class CellContext(NamedTuple):
    """Where a program placed a block: in its `part`-th placement or call, and in these (index, count) `loops`."""

    part: int
    loops: tuple[tuple[int, int], ...]


def run_program(
    program: Node, sizes: Sequence[int], concepts: Mapping[str, Node], most: int = MAX_BLOCKS
) -> list[Cell]:
    """Return the cells in build order, with duplicates. Raise TooLargeError beyond `most` blocks."""
    return _Interpreter(concepts, most).run(program, sizes)


def trace_program(program: Node, sizes: Sequence[int], concepts: Mapping[str, Node]) -> dict[Cell, CellContext]:
    """Return the distinct cells in build order, each with the context in which it was first placed."""
    interpreter = _Interpreter(concepts, MAX_BLOCKS)
    parts = (node for _, node in program.walk() if node.name == "place" or node.name in concepts)
    interpreter.parts = {id(node): index for index, node in enumerate(parts)}
    contexts: dict[Cell, CellContext] = {}
    for cell, context in zip(interpreter.run(program, sizes), interpreter.contexts, strict=True):
        contexts.setdefault(cell, context)
    return contexts


def try_program(
    program: Node, sizes: Sequence[int], concepts: Mapping[str, Node], max_blocks: int
) -> list[Cell] | None:
    """Return the cells of `program`, or None if it is too large or fails."""
    try:
        return run_program(program, sizes, concepts, max_blocks)
    except TooLargeError, ProgramError:
        return None


def shift_to_origin(cells: Sequence[Cell]) -> tuple[Cell, ...]:
    """Translate `cells` so that the first is at the origin."""
    x, y, z, _ = cells[0] if cells else Cell(0, 0, 0)
    return tuple(Cell(cell.x - x, cell.y - y, cell.z - z, cell.kind) for cell in cells)


def normalize_cells(cells: Sequence[Cell]) -> tuple[Cell, ...]:
    """Return a form of `cells` that is independent of their order and translation."""
    return shift_to_origin(sorted(set(cells)))


class _Frame(NamedTuple):
    """One call: its `program`, the `origin` at which it began, and the direction of its x axis."""

    program: Node
    origin: Point
    right: tuple[int, int]
    depth: int

    def rotate(self, x: int, y: int) -> tuple[int, int]:
        return x * self.right[0] - y * self.right[1], x * self.right[1] + y * self.right[0]


class _Interpreter:
    """`contexts` are recorded only if there are `parts`, which number the placements and calls by their identity."""

    def __init__(self, concepts: Mapping[str, Node], max_blocks: int) -> None:
        self.concepts, self.max_blocks = concepts, max_blocks
        self.steps_left = _STEPS_PER_BLOCK * (max_blocks + 50)
        self.cells: list[Cell] = []
        self.parts: dict[int, int] = {}
        self.contexts: list[CellContext] = []
        self.part, self.loops = 0, list[tuple[int, int]]()

    def run(self, program: Node, sizes: Sequence[int]) -> list[Cell]:
        frame = _Frame(program, (0, 0, 0), (1, 0), program.depth)
        self._run_step(program, dict(zip(SIZES, sizes, strict=False)), frame.origin, frame)
        return self.cells

    def _run_step(self, node: Node, variables: dict[str, int], focus: Point, frame: _Frame) -> Point:
        """Return the focus after `node`."""
        self.steps_left -= 1
        if self.steps_left < 0 or len(self.cells) > self.max_blocks:
            raise TooLargeError(f"the structure is too large: the limit is {self.max_blocks:,} blocks")
        name, args = node.name, node.args
        if name == "place":
            self.cells.append(Cell(*focus, int(args[0].name)))
            if self.parts:
                self.contexts.append(CellContext(self.parts.get(id(node), self.part), tuple(self.loops)))
        elif name == "then":
            return self._run_step(args[1], variables, self._run_step(args[0], variables, focus, frame), frame)
        elif name in ("shift", "focus"):
            x, y, z = (evaluate_expression(arg, variables) for arg in args)
            start, (x, y) = focus if name == "shift" else frame.origin, frame.rotate(x, y)
            return start[0] + x, start[1] + y, start[2] + z
        elif name == "repeat":
            inner, count = dict(variables), evaluate_expression(args[1], variables)
            for index in range(count):
                inner[args[0].name] = index
                self.loops.append((index, count))
                focus = self._run_step(args[2], inner, focus, frame)
                self.loops.pop()
        elif name == "saved":
            self._run_step(args[0], variables, focus, frame)
        elif name == "If":
            is_true = evaluate_expression(args[0], variables)
            return self._run_step(args[1], variables, focus, frame) if is_true else focus
        elif name == "Turn":
            right = frame.rotate(*_QUARTER_TURNS[evaluate_expression(args[0], variables) % 4])
            return self._run_step(args[1], variables, focus, frame._replace(right=right))
        elif name == "along":
            right = frame.rotate(*(evaluate_expression(arg, variables) for arg in args[:2]))
            self._run_step(args[2], variables, focus, frame._replace(origin=focus, right=right))
        else:
            program = frame.program if name == "Recurse" else self.concepts[name]
            if (depth := frame.depth + program.depth) > _MAX_DEPTH:
                raise TooLargeError(f"the structure is too large: its calls are nested more than {_MAX_DEPTH} deep")
            sizes = {size: evaluate_expression(arg, variables) for size, arg in zip(SIZES, args, strict=False)}
            self.part = self.parts.get(id(node), self.part)
            self._run_step(program, sizes, focus, _Frame(program, focus, frame.right, depth))
        return focus
