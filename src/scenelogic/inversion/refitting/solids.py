"""CSG2D as a stack of layers: a left-nested program adds and subtracts its shapes in order."""

import math
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import NamedTuple

import cv2
import numpy as np

from scenelogic.inversion.languages.csg2d import ANGLES, NUMBERS, SIZE, STEP, join_terms
from scenelogic.inversion.refitting.exact import find_best_shape
from scenelogic.inversion.refitting.spans import Floats, Weights, compute_gain, compute_slot_weights, paint_layers
from scenelogic.inversion.search import SearchState
from scenelogic.language.tree import Node

# The weight of a pixel that is fully inside the drawing. One that is fully outside has the negative of this.
PIXEL_WEIGHT = 16
ANGLE_STEP = math.tau / 8
_OUTLINE_WEIGHT, _WRONG_TONE_WEIGHT = 100, -200
_KERNEL = np.ones((3, 3), np.uint8)


class Solid(NamedTuple):
    """A disc or a rectangle that is added or subtracted. Lengths are in pixels, and the angle is in radians."""

    adds: bool
    is_disc: bool
    x: float
    y: float
    width: float
    height: float
    angle: float

    def transform(self, factor: float, dx: float = 0, dy: float = 0) -> Solid:
        x, y, width, height = (factor * length for length in self[2:6])
        return self._replace(x=x + dx, y=y + dy, width=width, height=height)


type Solids = tuple[Solid, ...]


def to_array(solids: Sequence[Solid]) -> Floats:
    return np.array([number for solid in solids for number in solid], np.float64).reshape(-1, len(Solid._fields))


def build_program(solids: Sequence[Solid]) -> Node:
    """Return the program for `solids`, whose coordinates are in pixels of the language's canvas."""
    visible = list(dropwhile(lambda solid: not solid.adds, solids)) or [Solid(True, True, 0, 0, 0, 0, 0)]
    return join_terms(("+" if solid.adds else "-", _make_shape(solid)) for solid in visible)


def _make_shape(solid: Solid) -> Node:
    _, is_disc, x, y, width, height, angle = solid
    if is_disc:
        return Node("Circle", tuple(_make_literal(length / STEP, NUMBERS) for length in (width / 2, x, y)))
    quarter_turns, degrees = divmod(round(math.degrees(angle), 3), 90)
    sizes = (height, width) if quarter_turns % 2 else (width, height)
    angle_literal = Node(ANGLES[int(degrees) // 45]) if degrees % 45 == 0 else _make_literal(degrees, ())
    return Node("Quad", (*(_make_literal(length / STEP, NUMBERS) for length in (x, y, *sizes)), angle_literal))


def _make_literal(value: float, digits: Sequence[str]) -> Node:
    """Return a digit, or a decimal to four places, which is within 0.1 pixels in an image of any supported size."""
    value = round(value, 4)
    return Node(digits[int(value)] if value in range(len(digits)) else str(value + 0.0))


class GridModel:
    """The `LayerModel` of CSG2D. Its error is an area on the language's canvas, and each exact refit costs one node."""

    def __init__(self, weights: Weights, state: SearchState) -> None:
        self.weights, self.state = weights, state
        self._unit = PIXEL_WEIGHT * (len(weights) / SIZE) ** 2
        self._max_gain = int(weights[weights > 0].sum())
        self.area = self._max_gain / self._unit

    def get_centre(self, layer: Solid) -> tuple[float, float]:
        return layer.x, layer.y

    def compute_error(self, layers: Solids) -> float:
        return float(self._max_gain - compute_gain(to_array(layers), self.weights)) / self._unit

    def refit(self, others: Solids, slot: int, old: Solid) -> Solid:
        return self._fit_exactly(compute_slot_weights(to_array(others), slot, old.adds, self.weights), old.adds)[1]

    def propose_layers(self, layers: Solids, rng: np.random.Generator) -> Iterator[tuple[int, Solid]]:
        slots = {len(layers), int(rng.integers(len(layers) + 1))}
        for slot, adds in sorted({(0, True)} | {(slot, adds) for slot in slots if slot for adds in (True, False)}):
            yield slot, self._fit_layer(compute_slot_weights(to_array(layers), slot, adds, self.weights), adds, rng)

    def peel_layers(self, max_layers: int) -> Solids:
        """Return an initial estimate, inferred from the top layer down.

        The top layer is fully visible, so it covers pixels of one tone only. Of the shapes that do, the one that
        explains the most outline is chosen. Its pixels are then ignored, and the same holds for the next layer.
        """
        layers: Solids = ()
        while len(layers) < max_layers and not self.state.is_exhausted:
            uncovered = paint_layers(to_array(layers), *self.weights.shape, 0) == 0
            inside, outside = uncovered & (self.weights > 0), uncovered & (self.weights < 0)
            if np.count_nonzero(inside) < 4:
                break
            options = []
            for adds, same, other in ((True, inside, outside), (False, outside, inside)):
                adjacent = cv2.dilate(other.view(np.uint8), _KERNEL).astype(np.int16)
                weights = same * (1 + _OUTLINE_WEIGHT * adjacent) + other * np.int16(_WRONG_TONE_WEIGHT)
                options.append(self._fit_exactly(weights, adds))
            layers = (max(options)[1], *layers)
        return layers

    def _fit_layer(self, weights: Weights, adds: bool, rng: np.random.Generator) -> Solid:
        return self._fit_exactly(weights, adds)[1]

    def _fit_exactly(self, weights: Weights, adds: bool) -> tuple[int, Solid]:
        self.state.nodes += 1
        covered, shape = find_best_shape(weights)
        return covered, Solid(adds, *shape)
