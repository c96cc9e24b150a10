"""CSG2D: unions and differences of discs and rectangles.

`(Circle r x y)` and `(Quad x y w h angle)` take hex digits, in steps of 8 pixels, and angles from G to N, in steps of
45 degrees. Any other decimal number is off the grid: steps for a length, and degrees for an angle.
"""

import math
from collections.abc import Iterable
from functools import lru_cache, partial, reduce

import cv2
import numpy as np

from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.languages.definition import DrawingLanguage, Frame, compile_kernel
from scenelogic.inversion.languages.goals import compare_masks
from scenelogic.language.definition import Language, Operator
from scenelogic.language.notation import S_EXPRESSIONS
from scenelogic.language.tree import Node, NodePath

SIZE, STEP = 128, 8
NUMBERS, ANGLES = tuple("0123456789ABCDEF"), tuple("GHIJKLMN")
JOINS = ("+", "-")
_DECIMAL = r"-?[0-9]{1,4}(?:\.[0-9]{1,6})?"
_VALUES = {name: index for index, name in enumerate(NUMBERS)} | {name: 45 * index for index, name in enumerate(ANGLES)}
_VIEW = 64
# A shape must change this many pixels of a preview to count as visible.
_MIN_VISIBLE_PIXELS = 8

GRAMMAR = Language(
    operators=(
        Operator("Circle", ("number",) * 3, "shape"),
        Operator("Quad", ("number",) * 4 + ("angle",), "shape"),
        *(Operator(join, ("shape", "shape"), "shape") for join in JOINS),
    ),
    literals={"number": NUMBERS, "angle": ANGLES},
    roots=("shape",),
    patterns={"number": _DECIMAL, "angle": _DECIMAL},
    notation=S_EXPRESSIONS,
)

type Term = tuple[str, Node]


def get_terms(program: Node) -> list[Term]:
    """Return the shapes of `program` from left to right, each with its preceding sign. The first sign is a plus."""
    if program.name not in JOINS:
        return [("+", program)]
    (_, first), *rest = get_terms(program.args[1])
    return [*get_terms(program.args[0]), (program.name, first), *rest]


def join_terms(terms: Iterable[Term]) -> Node:
    """Return the left-nested program that applies `terms` in order. The first sign is ignored."""
    (_, first), *rest = terms
    return reduce(lambda program, term: Node(term[0], (program, term[1])), rest, first)


def flatten_program(program: Node) -> Node:
    """Return a program that draws what `program` draws in the reference implementation, which ignores nesting."""
    return join_terms(get_terms(program))


def is_left_nested(program: Node) -> bool:
    while program.name in JOINS and program.args[1].name not in JOINS:
        program = program.args[0]
    return program.name not in JOINS


@lru_cache(maxsize=1024)
def get_frame(shape: Node) -> Frame:
    """Return the oriented box of a Circle or a Quad."""
    numbers = [_VALUES[arg.name] if arg.name in _VALUES else float(arg.name) for arg in shape.args]
    if shape.name == "Circle":
        radius, x, y = numbers
        return Frame(STEP * x, STEP * y, 2 * STEP * radius, 2 * STEP * radius)
    x, y, width, height, degrees = numbers
    return Frame(STEP * x, STEP * y, STEP * width, STEP * height, degrees)


def render(program: Node, size: int = SIZE, samples: int = 4, *, jit: bool = True) -> ImageArray:
    """Render white on black, with `samples` squared points per pixel. Without `jit`, numba is not imported."""
    points = _rasterize(program, size * samples, jit)
    return points if samples == 1 else np.asarray(cv2.resize(points, (size, size), interpolation=cv2.INTER_AREA))


def _rasterize(program: Node, side: int, jit: bool) -> ImageArray:
    if program.name not in JOINS:
        canvas, sign, shape = np.zeros((side, side), np.uint8), "+", program
    else:
        canvas, sign, shape = _rasterize(program.args[0], side, jit), program.name, program.args[1]
    if shape.name in JOINS:
        other = _rasterize(shape, side, jit)
        return canvas | other if sign == "+" else canvas & ~other
    paint(canvas, shape.name, get_frame(shape), sign, jit=jit)
    return canvas


def paint(canvas: ImageArray, kind: str, frame: Frame, sign: str, *, jit: bool = True) -> None:
    """Add or subtract one shape in place, on a square `canvas` of any size."""
    x, y, width, height, degrees = frame
    scale, level = len(canvas) / SIZE, 255 if sign == "+" else 0
    if min(width, height) > 0:
        box = x * scale, y * scale, width * scale / 2, height * scale / 2, math.radians(degrees)
        (compile_kernel(_fill_rows) if jit else _fill_rows)(canvas, kind == "Circle", *box, level)


def _fill_rows(
    canvas: ImageArray, is_disc: bool, x: float, y: float, half_w: float, half_h: float, angle: float, level: int
) -> None:
    """Fill a disc or a rectangle with `level`. Both are convex, so each intersects a row in one span."""
    # The epsilon avoids a division by zero when a side is horizontal.
    cos, sin = math.cos(angle + 1e-9), math.sin(angle + 1e-9)
    extent = half_h if is_disc else abs(sin) * half_w + abs(cos) * half_h
    for row in range(max(0, math.ceil(y - extent - 0.5)), min(len(canvas), math.ceil(y + extent - 0.5))):
        dy = row + 0.5 - y
        if is_disc:
            right = math.sqrt(max(half_w * half_w - dy * dy, 0.0))
            left = -right
        else:
            first, second = -dy * sin / cos, dy * cos / sin
            left = max(first - half_w / abs(cos), second - half_h / abs(sin))
            right = min(first + half_w / abs(cos), second + half_h / abs(sin))
        canvas[row][max(0, math.ceil(x + left - 0.5)) : max(0, math.ceil(x + right - 0.5))] = level


def _compute_frames(program: Node) -> dict[NodePath, Frame]:
    """Return the frame of each shape. A join has the frame of its right operand."""
    frames, path = {}, tuple[int, ...]()
    while program.name in JOINS:
        program, shape = program.args
        if shape.name not in JOINS:
            frames[path] = frames[(*path, 1)] = get_frame(shape)
        path = (*path, 0)
    return frames | {path: get_frame(program)}


def _sample_program(shape_count: int, rng: np.random.Generator) -> Node:
    """Sample shapes that mostly lengthen the outline. With uniform sampling, a few large ones would hide the rest."""
    kept: list[Term] = []
    canvas, perimeter = np.zeros((_VIEW, _VIEW), np.uint8), 0.0
    for x, y, width, height, radius, other_radius, *flags in rng.integers(16, size=(4 * shape_count, 10)).tolist():
        is_disc, is_turned, is_cut, is_small = (flag % 2 for flag in flags)
        if is_disc:
            names = [NUMBERS[digit] for digit in (max(min(radius, other_radius) if is_small else radius, 1), x, y)]
        else:
            names = [*(NUMBERS[digit] for digit in (x, y, max(width, 1), max(height, 1))), ANGLES[is_turned]]
        sign, shape = JOINS[is_cut and bool(kept)], Node("Circle" if is_disc else "Quad", tuple(map(Node, names)))
        trial = canvas.copy()
        paint(trial, shape.name, get_frame(shape), sign)
        length = float(np.count_nonzero(trial[1:] != trial[:-1]) + np.count_nonzero(trial[:, 1:] != trial[:, :-1]))
        if not kept or (length != perimeter and length > perimeter * rng.uniform(0.7, 1.05)):
            kept.append((sign, shape))
            canvas, perimeter = trial, length
        if len(kept) == shape_count:
            break
    return join_terms(_remove_hidden(kept) or kept[:1])


def _remove_hidden(terms: list[Term]) -> list[Term]:
    """Return the terms that change pixels which no later term covers."""
    masks = np.zeros((len(terms), _VIEW, _VIEW), np.uint8)
    canvas, canvases = np.zeros_like(masks[0]), []
    for mask, (sign, shape) in zip(masks, terms, strict=True):
        paint(mask, shape.name, get_frame(shape), "+")
        canvases.append(canvas)
        canvas = canvas | mask if sign == "+" else canvas & ~mask
    kept, uncovered = [], np.full_like(canvas, 255)
    for mask, before, term in zip(masks[::-1], canvases[::-1], terms[::-1], strict=True):
        if np.count_nonzero(mask & uncovered & (~before if term[0] == "+" else before)) >= _MIN_VISIBLE_PIXELS:
            kept.append(term)
            uncovered &= ~mask
    while kept and kept[-1][0] == "-":
        kept.pop()
    return kept[::-1]


CSG2D = DrawingLanguage(
    "csg2d",
    GRAMMAR,
    SIZE,
    render,
    compare_masks,
    allows=is_left_nested,
    sample=_sample_program,
    frames=_compute_frames,
    view=_VIEW,
    preview=partial(render, size=_VIEW, samples=2),
)
