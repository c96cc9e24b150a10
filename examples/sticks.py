"""A drawing language of dots and sticks on a grid of 8 by 8: `(And (Dot (At 1 2)) (Stick (At 0 5) across 4))`."""

import numpy as np
from PIL import Image, ImageDraw

from scenelogic.inversion.languages import DrawingLanguage, Frame, compare_masks
from scenelogic.language import S_EXPRESSIONS, Language, Operator

CELL = 8

GRAMMAR = Language(
    operators=(
        Operator("And", ("figure", "figure"), "figure"),
        Operator("Dot", ("place",), "figure"),
        Operator("Stick", ("place", "way", "length"), "figure"),
        Operator("At", ("cell", "cell"), "place"),
    ),
    literals={"cell": tuple("01234567"), "way": ("across", "down"), "length": tuple("2345")},
    roots=("figure",),
    notation=S_EXPRESSIONS,
)


def box(shape):
    """Left, top, right and bottom, in pixels."""
    left, top = (CELL * int(cell.name) for cell in shape.args[0].args)
    way, length = (arg.name for arg in shape.args[1:]) if shape.name == "Stick" else ("across", 1)
    width, height = (int(length), 1) if way == "across" else (1, int(length))
    return left, top, left + CELL * width, top + CELL * height


def render(program):
    picture = Image.new("L", (8 * CELL, 8 * CELL))
    pen = ImageDraw.Draw(picture)
    for _, node in program.walk():
        if node.name in ("Dot", "Stick"):
            left, top, right, bottom = box(node)
            (pen.ellipse if node.name == "Dot" else pen.rectangle)((left, top, right - 1, bottom - 1), fill=255)
    return np.array(picture)


def frames(program):
    """Optional: where each shape is. A policy learns much sooner with this."""
    boxes = {path: box(node) for path, node in program.walk() if node.name in ("Dot", "Stick")}
    return {path: Frame((a + c) / 2, (b + d) / 2, c - a, d - b) for path, (a, b, c, d) in boxes.items()}


LANGUAGE = DrawingLanguage("sticks", GRAMMAR, 8 * CELL, render, compare_masks, most_shapes=4, frames=frames, view=32)
