"""TinySVG: coloured rectangles and ellipses, arranged horizontally or vertically.

In `tinysvg`, `Move` shifts any part. In `tinysvg-offset`, each shape has its own offset. Neither changes the layout.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.languages.definition import DrawingLanguage, Frame, compile_kernel
from scenelogic.inversion.languages.goals import compare_colors
from scenelogic.inversion.languages.sprites import STEP, render_sprite
from scenelogic.language.definition import Language, Operator
from scenelogic.language.notation import S_EXPRESSIONS
from scenelogic.language.tree import Node, NodePath

SIZE = 224
SHAPES = ("Rectangle", "Ellipse")
COLORS = {
    "red": (255, 0, 0),
    "green": (0, 255, 0),
    "blue": (0, 0, 255),
    "yellow": (255, 255, 0),
    "purple": (128, 0, 128),
    "orange": (255, 165, 0),
    "black": (0, 0, 0),
    "white": (255, 255, 255),
}
_DIGITS = tuple("0123456789")
_LITERALS = {"number": _DIGITS, "color": (*COLORS, "none"), "direction": ("h", "v")}
_SHAPE_PARAMETERS = ("number", "number", "color", "color", "number")
_ARRANGE = Operator("Arrange", ("direction", "shape", "shape", "number"), "shape")

GRAMMAR = Language(
    operators=(
        *(Operator(name, _SHAPE_PARAMETERS, "shape") for name in SHAPES),
        _ARRANGE,
        Operator("Move", ("shape", "number", "number", "flag", "flag"), "shape"),
    ),
    literals=_LITERALS | {"flag": ("false", "true")},
    roots=("shape",),
    notation=S_EXPRESSIONS,
)
OFFSET_GRAMMAR = Language(
    operators=(*(Operator(name, (*_SHAPE_PARAMETERS, "offset", "offset"), "shape") for name in SHAPES), _ARRANGE),
    literals=_LITERALS | {"offset": (*(f"-{digit}" for digit in _DIGITS[::-1]), *(f"+{digit}" for digit in _DIGITS))},
    roots=("shape",),
    notation=S_EXPRESSIONS,
)


@lru_cache(maxsize=1024)
def measure_part(part: Node) -> tuple[int, int]:
    """Return the width and height of the layout box of `part`."""
    if part.name in SHAPES:
        return STEP * int(part.args[0].name), STEP * int(part.args[1].name)
    if part.name == "Move":
        return measure_part(part.args[0])
    direction, first, second, gap = part.args
    (width, height), (other_width, other_height) = measure_part(first), measure_part(second)
    if direction.name == "h":
        return width + int(gap.name) + other_width, max(height, other_height)
    return max(width, other_width), height + int(gap.name) + other_height


@lru_cache(maxsize=8)
def compute_layout(program: Node) -> list[tuple[NodePath, Node, Frame]]:
    """Return every part with its path and its shifted box, in painting order."""
    placed = []

    def place_part(part: Node, path: NodePath, x: float, y: float) -> None:
        width, height = measure_part(part)
        if part.name == "Move":
            right, down, leftward, upward = (arg.name for arg in part.args[1:])
            x += int(right) * (-STEP if leftward == "true" else STEP)
            y += int(down) * (-STEP if upward == "true" else STEP)
        elif len(part.args) > len(_SHAPE_PARAMETERS):
            x, y = x + STEP * int(part.args[-2].name), y + STEP * int(part.args[-1].name)
        placed.append((path, part, Frame(x, y, width, height)))
        if part.name == "Move":
            place_part(part.args[0], (*path, 0), x, y)
        elif part.name == "Arrange":
            for index, side in ((1, -0.5), (2, 0.5)):
                child_width, child_height = measure_part(part.args[index])
                dx, dy = (width - child_width, 0) if part.args[0].name == "h" else (0, height - child_height)
                place_part(part.args[index], (*path, index), x + side * dx, y + side * dy)

    place_part(program, (), SIZE / 2, SIZE / 2)
    return placed


def render(program: Node) -> ImageArray:
    canvas = np.full((SIZE, SIZE, 3), 255, np.uint8)
    for _, part, frame in compute_layout(program):
        if part.name in SHAPES:
            paint(canvas, part, frame.x, frame.y)
    return canvas


def paint(canvas: ImageArray, shape: Node, x: float, y: float) -> None:
    """Paint a Rectangle or an Ellipse on `canvas`, centred at (`x`, `y`)."""
    width, height, fill, stroke, pen = (arg.name for arg in shape.args[:5])
    coverages = render_sprite(shape.name, int(width), int(height), int(pen), x % 1 > 0, y % 1 > 0)
    for coverage, color in zip(coverages, (fill, stroke), strict=True):
        if color != "none":
            left, top = int(x // 1) - coverage.shape[1] // 2, int(y // 1) - coverage.shape[0] // 2
            compile_kernel(_blend)(canvas, coverage, left, top, *COLORS[color])


def _blend(canvas: ImageArray, coverage: ImageArray, left: int, top: int, red: int, green: int, blue: int) -> None:
    for row in range(max(top, 0), min(top + coverage.shape[0], canvas.shape[0])):
        for column in range(max(left, 0), min(left + coverage.shape[1], canvas.shape[1])):
            alpha = np.int64(coverage[row - top, column - left])
            if alpha:
                for channel, level in enumerate((red, green, blue)):
                    canvas[row, column, channel] = (canvas[row, column, channel] * (255 - alpha) + level * alpha) // 255


def _compute_frames(program: Node) -> dict[NodePath, Frame]:
    return {path: frame for path, _, frame in compute_layout(program)}


TINYSVG = DrawingLanguage("tinysvg", GRAMMAR, SIZE, render, compare_colors, frames=_compute_frames, view=112)
TINYSVG_OFFSET = replace(TINYSVG, name="tinysvg-offset", grammar=OFFSET_GRAMMAR)
