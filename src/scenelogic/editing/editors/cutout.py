"""An object that is cut out of a photo with its shadow, and can be erased or pasted elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.editing import raster
from scenelogic.editing.editors import matting
from scenelogic.editing.editors.crop import Crop
from scenelogic.editing.raster import BoolMask, Floats, compute_distance_to
from scenelogic.formats.pictures import ImageArray
from scenelogic.scene import Box


@dataclass(frozen=True, eq=False)
class Cutout:
    """The object in `box`. `pixels` covers `crop`, and the masks have the size of `crop.small`.

    `occupied` covers the other objects, which erasing leaves intact. `foreign` covers those of them that cannot
    continue behind this one, so that no fill is copied from them.
    """

    crop: Crop
    box: Box
    pixels: ImageArray
    mask: BoolMask
    occupied: BoolMask
    foreign: BoolMask
    is_grounded: bool

    @cached_property
    def _shadow(self) -> Floats:
        shadow = matting.find_shadow(self.crop.small, self.mask, self.occupied)
        return shadow if self.is_grounded else np.zeros_like(shadow)

    def erase_from(self, canvas: ImageArray, seed: int) -> None:
        """Inpaint the object and its shadow in `canvas`."""
        from scenelogic.editing.editors.inpaint import inpaint

        pixels, mask = canvas[self.crop.slices], self.mask
        # The margin covers the object's halo and, below it, the darkest part of its shadow.
        margin = 3 + 0.05 * np.sqrt(mask.sum())
        lowered = np.pad(mask, [(round(margin), 0), (0, 0)])[: len(mask)]
        is_near = compute_distance_to(mask | lowered | (self._shadow > 0.1)) <= margin
        is_behind = self.occupied & ~self.foreign & (compute_distance_to(mask) <= margin / 2)
        hole = is_near & ~self.occupied | is_behind
        small = raster.downsample_image(pixels, (mask.shape[1], mask.shape[0]))
        filled = inpaint(small, hole, compute_distance_to(self.foreign) <= margin / 2, seed)
        for tile, (fill, alpha) in raster.iterate_tiles(pixels, hole, filled, hole):
            pixels[tile] = raster.round_to_uint8(pixels[tile] * (1 - alpha) + fill * alpha)

    def paste_into(self, target: Crop, box: Box, flip: bool, occluders: Sequence[Box]) -> None:
        """Composite the object into the pixels of `target` at `box`, behind the objects in `occluders`."""
        start, end = self.crop.to_small(self.box), target.to_small(box)
        moved = _warp_layer(self.pixels, self.crop.to_local(self.box), target.to_local(box), target.pixels, flip)
        alpha = _warp_layer(matting.estimate_alpha(self.crop.small, self.mask, -1), start, end, target.small, flip)
        # The light does not flip with the object, but a shadow that misses the feet is the more visible error.
        shadow = _warp_layer(self._shadow, start, end, target.small, flip)
        if self.is_grounded:
            shadow = np.maximum(shadow, matting.compute_contact_shadow(alpha, end))
        if occluders:
            visible = 1 - matting.feather_mask(np.any(target.segment_boxes(occluders), axis=0), 0)
            alpha, shadow = alpha * visible, shadow * visible
        transmitted = (1 - alpha) * (1 - shadow)
        for tile, (below, above) in raster.iterate_tiles(target.pixels, transmitted < 1, transmitted, alpha):
            target.pixels[tile] = raster.round_to_uint8(target.pixels[tile] * below + moved[tile] * above)


def _warp_layer(layer: NDArray[Any], start: Box, end: Box, target: ImageArray, flip: bool) -> NDArray[Any]:
    """Translate and scale `layer` so that `start` maps to `end` in an image of the size of `target`."""
    scale = (end.bottom - end.top) / max(start.bottom - start.top, 1)
    x_row = [-scale, 0, end.right + scale * start.left] if flip else [scale, 0, end.left - scale * start.left]
    matrix = np.array([x_row, [0, scale, end.top - scale * start.top]])
    # The matrix maps pixel corners and OpenCV expects centres. Without this, a mask is offset from its larger image.
    matrix[:, 2] += (matrix.diagonal() - 1) / 2
    smooth = cv2.GaussianBlur(layer, (0, 0), 0.3 / scale) if scale < 0.75 else layer
    interpolation = cv2.INTER_CUBIC if layer.ndim == 3 else cv2.INTER_LINEAR
    return np.asarray(cv2.warpAffine(smooth, matrix, target.shape[1::-1], flags=interpolation))
