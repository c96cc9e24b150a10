"""A crop around one object, and the masks that SAM finds in it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import cv2
import numpy as np

from scenelogic.editing import raster
from scenelogic.editing.raster import BoolMask
from scenelogic.formats.pictures import ImageArray
from scenelogic.scene import Box
from scenelogic.scene.geometry import get_center

if TYPE_CHECKING:
    from scenelogic.backends.sam import Embedding, Sam

# The maximum side of a mask in pixels, which is well over SAM's input resolution.
_MAX_MASK_SIDE = 1024
# Components and holes below these fractions of a mask are noise. A larger hole is real, as between an arm and a body.
_MIN_COMPONENT_FRACTION, _MIN_HOLE_FRACTION = 0.015, 0.004


class Crop:
    """SAM's resolution is low, so a small object is not segmented in the whole image.

    `pixels` is a view of `image`. Masks have the size of `small`, which is a copy.
    """

    def __init__(self, image: ImageArray, box: Box, load_sam: Callable[[], Sam]) -> None:
        height, width = image.shape[:2]
        side = max(2.5 * max(box.right - box.left, box.bottom - box.top), 0.3 * max(width, height))
        columns, rows = min(round(side), width) or 1, min(round(side), height) or 1
        x, y = get_center(box)
        left = round(min(max(x - columns / 2, 0), width - columns))
        top = round(min(max(y - rows / 2, 0), height - rows))
        self.box = Box(left, top, left + columns, top + rows)
        self.slices = slice(top, top + rows), slice(left, left + columns)
        self.pixels = image[self.slices]
        scale = min(_MAX_MASK_SIDE / max(columns, rows), 1)
        self.small = raster.downsample_image(self.pixels, (round(columns * scale) or 1, round(rows * scale) or 1))
        self._load_sam = load_sam

    def to_local(self, box: Box) -> Box:
        corners = np.reshape(box, (2, 2)) - self.box[:2]
        return Box(*corners.clip(0, self.pixels.shape[1::-1]).ravel().tolist())

    def to_small(self, box: Box) -> Box:
        scales = np.divide(self.small.shape[1::-1], self.pixels.shape[1::-1])
        return Box(*(np.tile(scales, 2) * self.to_local(box)).tolist())

    def segment_boxes(self, boxes: Sequence[Box]) -> list[BoolMask]:
        """Return the mask of the object in each of `boxes`, which are in the image's coordinates."""
        return self.segment_small_boxes([self.to_small(box) for box in boxes])

    def segment_small_boxes(self, local: Sequence[Box]) -> list[BoolMask]:
        """Like `segment_boxes`, for boxes in the coordinates of `small`."""
        masks = self._load_sam().segment_boxes(self._embedding, local)
        return [_clean_mask(mask, box) for mask, box in zip(masks, local, strict=True)]

    def segment_points(self, points: Sequence[tuple[float, float]]) -> list[BoolMask]:
        """Return the masks that SAM is confident of around `points`, which are in the coordinates of `small`."""
        masks, ious = self._load_sam().segment_points(self._embedding, points)
        return list(masks[ious > 0.5])

    @cached_property
    def _embedding(self) -> Embedding:
        return self._load_sam().embed(self.small)


def _clean_mask(mask: BoolMask, box: Box) -> BoolMask:
    """Remove small components, small holes, and all pixels far outside `box` from `mask`."""
    height, width = mask.shape
    middle = mask[height // 4 : height - height // 4, width // 4 : width - width // 4]
    # For a box that fills the image, SAM may segment the background instead.
    if box.area > 0.8 * mask.size and middle.mean() < 0.5 * mask.mean():
        mask = ~mask
    margin = 0.08 * max(box.right - box.left, box.bottom - box.top)
    left, top, right, bottom = (max(round(edge), 0) for edge in np.add(box, [-margin, -margin, margin, margin]))
    kept = np.zeros_like(mask)
    kept[top:bottom, left:right] = mask[top:bottom, left:right]
    for is_foreground, fraction in ((True, _MIN_COMPONENT_FRACTION), (False, _MIN_HOLE_FRACTION)):
        min_area = fraction * kept.sum()
        _, labels, statistics, _ = cv2.connectedComponentsWithStats((kept == is_foreground).astype(np.uint8))
        kept[(statistics[:, cv2.CC_STAT_AREA] < min_area)[labels] & (labels > 0)] = not is_foreground
    return kept
