"""Fits CSG2D shapes whose parameters are continuous."""

import math
from itertools import product

import cv2
import numpy as np

from scenelogic.inversion.languages.csg2d import SIZE
from scenelogic.inversion.refitting import spans
from scenelogic.inversion.refitting.solids import ANGLE_STEP, PIXEL_WEIGHT, GridModel, Solid, Solids, to_array
from scenelogic.inversion.refitting.spans import PrefixSums, Weights, climb_layer
from scenelogic.inversion.search import SearchState

# The moves of `climb_layer`. A rectangle moves one side, translates, or rotates about its centre or about one side.
_TRANSLATIONS = [(1, 0, 0, 0, 0), (0, 1, 0, 0, 0)]
_SIDE_MOVES = [(-0.5, 0, 1, 0, 0), (0.5, 0, 1, 0, 0), (0, -0.5, 0, 1, 0), (0, 0.5, 0, 1, 0)]
_ROTATIONS = [(along, across, 0, 0, 1) for along, across in ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))]
_RECTANGLE_MOVES = np.array([*_SIDE_MOVES, *_TRANSLATIONS, *_ROTATIONS])
# A disc translates, grows, or grows with one point of its boundary fixed.
_ANCHORED_GROWTHS = [(math.cos(angle), math.sin(angle), 2, 2, 0) for angle in np.arange(12) * math.tau / 12]
_DISC_MOVES = np.array([*_TRANSLATIONS, (0, 0, 2, 2, 0), *_ANCHORED_GROWTHS])


class OffGridModel(GridModel):
    """A `LayerModel` on a square image of any size. A new layer starts from the exact refit or from a wrong pixel.

    `bounded` says whether blank paper lies beyond the left, top, right and bottom edges, which no shape may then cross.
    """

    def __init__(self, weights: Weights, state: SearchState, bounded: tuple[bool, bool, bool, bool]) -> None:
        super().__init__(weights, state)
        self.bounded = bounded

    def compute_error(self, layers: Solids) -> float:
        overflows = any(self.bounded) and any(solid.adds and self._crosses_bounds(solid) for solid in layers)
        return math.inf if overflows else super().compute_error(layers)

    def _crosses_bounds(self, solid: Solid) -> bool:
        _, _, x, y, width, height, angle = solid
        cos, sin, side = abs(math.cos(angle)), abs(math.sin(angle)), len(self.weights)
        half_w, half_h = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
        crossed = x - half_w < 0, y - half_h < 0, x + half_w > side, y + half_h > side
        return any(is_bounded and is_crossed for is_bounded, is_crossed in zip(self.bounded, crossed, strict=True))

    def refit(self, others: Solids, slot: int, old: Solid) -> Solid:
        self.state.nodes += 1
        sums = spans.compute_row_sums(spans.compute_slot_weights(to_array(others), slot, old.adds, self.weights))
        return self._climb(old, sums)[1]

    def _fit_layer(self, weights: Weights, adds: bool, rng: np.random.Generator) -> Solid:
        scale = len(weights) / SIZE
        coarse = np.asarray(cv2.resize(weights, (SIZE, SIZE), interpolation=cv2.INTER_AREA), np.int16)
        guesses = [self._fit_exactly(coarse, adds)[1]]
        if len(wrong := np.argwhere(cv2.erode(coarse, np.ones((2, 2), np.uint8)) > 0)):
            for is_disc, (y, x) in product((True, False), rng.choice(wrong, 2).tolist()):
                angle = rng.uniform(0, math.pi) * (not is_disc)
                guesses.append(Solid(adds, is_disc, x, y, 6 - 3 * is_disc, 3, angle))
        first = guesses[0]
        side = math.sqrt(first.width * first.height)
        guesses.append(first._replace(is_disc=not first.is_disc, width=side, height=side, angle=0))
        sums = spans.compute_row_sums(weights)
        return max(self._climb(guess.transform(scale), sums) for guess in guesses)[1]

    def _climb(self, solid: Solid, sums: PrefixSums) -> tuple[float, Solid]:
        """Hill-climb from `solid`. A rectangle's angle snaps to a multiple of 45 degrees if that fits as well."""
        layer, step = to_array([solid])[0], len(sums) / 64
        covered = climb_layer(layer, sums, _DISC_MOVES if solid.is_disc else _RECTANGLE_MOVES, step, PIXEL_WEIGHT / 4)
        snapped = layer.copy()
        snapped[-1] = round(layer[-1] / ANGLE_STEP) * ANGLE_STEP
        if 0 < abs(snapped[-1] - layer[-1]) < 0.05:
            snapped_weight = climb_layer(snapped, sums, _RECTANGLE_MOVES[:6], step, PIXEL_WEIGHT / 4)
            if snapped_weight > covered - PIXEL_WEIGHT:
                covered, layer = snapped_weight, snapped
        return covered, Solid(solid.adds, solid.is_disc, *layer[2:].tolist())
