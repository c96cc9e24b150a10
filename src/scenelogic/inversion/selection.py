"""Chooses the language of an image: one of the paper's if it fits exactly, and otherwise vector."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion import framing
from scenelogic.inversion.inverter import Inverter
from scenelogic.inversion.languages import blocks, csg2d, tinysvg
from scenelogic.inversion.result import Inversion

# The node budget and the minimum score: for an image of the canvas's size, for any other, and for a reduced copy.
_CANVAS_LIMITS, _SCALED_LIMITS, _PROBE_LIMITS = (4000, 0.996), (60, 0.999), (60, 0.99)
_MAX_TINYSVG_SHAPE_SIDE = 80


@dataclass(frozen=True)
class LanguageSelector:
    """`make_inverter` returns the inverter of a paper's language, given its name."""

    make_inverter: Callable[[str], Inverter]
    vectorize: Callable[[ImageArray], Inversion]

    def __call__(self, image: ImageArray) -> Inversion:
        """Invert an RGB or RGBA `image`. Only vector has transparency."""
        exact = self._find_exact_program(image) if image.shape[2] == 3 and not framing.is_blank(image) else None
        return exact or self.vectorize(image)

    def _find_exact_program(self, image: ImageArray) -> Inversion | None:
        if _may_be_tinysvg(image) and (result := self.make_inverter("tinysvg")(image)).solved:
            return result
        if _may_be_blocks(image) and (exact := self.make_inverter("blocks").invert_exactly(image, *_CANVAS_LIMITS)):
            return exact
        if image.shape[:2] == (csg2d.SIZE, csg2d.SIZE):
            return self.make_inverter("csg2d").invert_exactly(image, *_CANVAS_LIMITS)
        # A copy at the size of the canvas is tried first, because that rejects most images quickly.
        small = framing.resize_image(image, *framing.ImageSpec(image.shape[1], image.shape[0]).fit_shape(csg2d.SIZE))
        if framing.frame_silhouette(small, csg2d.CSG2D, "auto").failure_reason:
            return None
        inverter = self.make_inverter("csg2d")
        return inverter.invert_exactly(small, *_PROBE_LIMITS) and inverter.invert_exactly(image, *_SCALED_LIMITS)


def _may_be_tinysvg(image: ImageArray) -> bool:
    """Return whether `image` has TinySVG's canvas, and flat areas that are small and in its colours."""
    if image.shape[:2] != (tinysvg.SIZE, tinysvg.SIZE):
        return False
    is_flat = ~cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).any(axis=2)
    masks = {name: cv2.inRange(image, np.array(color), np.array(color)) for name, color in tinysvg.COLORS.items()}
    is_known = np.any(list(masks.values()), axis=0)
    kernel = np.ones((_MAX_TINYSVG_SHAPE_SIDE,) * 2, np.uint8)
    has_large_shape = any(cv2.erode(mask, kernel).any() for name, mask in masks.items() if name != "white")
    return bool(np.mean(is_flat & ~is_known) < 0.002 and is_flat.mean() > 0.5 and not has_large_shape)


def _may_be_blocks(image: ImageArray) -> bool:
    """Return whether `image` has the canvas of `blocks`, with black and white cells for up to four blocks."""
    side, cell = blocks.BLOCKS.size, blocks.CELL_SIZE
    if image.shape[:2] != (side, side):
        return False
    cells = image[::cell, ::cell, 0] < 128
    expected = 255 * ~cells.repeat(cell, axis=0).repeat(cell, axis=1)
    return int(cells.sum()) in (3, 6, 9, 12) and bool(np.all(image == expected[..., None]))
