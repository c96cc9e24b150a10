"""Cheap statistics of CLEVR's smooth grey floor: whether an image shows it, its tint, and what lies on it."""

from collections.abc import Iterable
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.pictures import ImageArray
from scenelogic.scene import Box

_GRID = 60, 40
# The median level of an untinted floor, and how far exposure and white balance vary between renders, as ratios.
_LEVEL, _EXPOSURE_TOLERANCE, _BALANCE_TOLERANCE = 120.0, 1.18, 1.08
_MIN_LEVEL, _MAX_LEVEL, _MAX_CHANNEL_RATIO = 30, 230, 3.0
# The darkest pixels' level relative to the floor's, above which an image is washed out.
_DARKEST_PIXEL_COUNT, _SHADOW_RATIO = 12, 0.55
# The rows of cells at the top and at the bottom in which a wide mark is a caption.
_CAPTION_ROWS = 10
_MAX_TEXTURELESS_ROUGHNESS = 0.27


class Floor:
    """An image reduced to a coarse grid of cells, white-balanced so that its median color is the floor's grey."""

    def __init__(self, image: ImageArray) -> None:
        self._scale = np.divide(_GRID, image.shape[1::-1])
        step = max(min(image.shape[:2]) // 160, 1)
        size = max(image.shape[1] // step, 1), max(image.shape[0] // step, 1)
        self.sample: ImageArray = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_NEAREST), np.uint8)
        cells = cv2.resize(self.sample, _GRID, interpolation=cv2.INTER_AREA)
        self._color = np.maximum(np.median(cells[::2, ::2].reshape(-1, 3), axis=0), 1).astype(np.float32)
        self.cells: NDArray[np.float32] = cells * (_LEVEL / self._color)
        red, green, blue = self.cells.transpose(2, 0, 1)
        self.level: NDArray[np.float32] = (red + green + blue) / 3
        lowest, highest = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
        self.chroma: NDArray[np.float32] = highest - lowest
        self._roughness = np.abs(self.level - cv2.blur(self.level, (3, 3)))
        self.is_empty = np.asarray((self.chroma < 24) & (self.level > 55) & (self.level < 215) & (self._roughness < 3))

    @cached_property
    def is_visible(self) -> bool:
        """Whether the floor is visible: it is brighter near the camera, unlike a gray sky or a uniform backdrop."""
        color = self._color
        if not _MIN_LEVEL < color.mean() < _MAX_LEVEL or color.max() > _MAX_CHANNEL_RATIO * color.min():
            return False
        far, near = self.level[:8][self.is_empty[:8]], self.level[-14:][self.is_empty[-14:]]
        return bool(self.is_empty.mean() > 0.42 and len(far) and len(near) and near.mean() > 1.06 * far.mean())

    @property
    def reaches_every_side(self) -> bool:
        """Whether the outermost cells are mostly bare, and unevenly lit as a frame of one color is not."""
        sides = [(self.level[index], self.is_empty[index]) for index in (0, -1)]
        sides += [(self.level[:, index], self.is_empty[:, index]) for index in (0, -1)]
        return all(is_empty.mean() > 0.5 and np.ptp(levels[is_empty]) > 3 for levels, is_empty in sides)

    @cached_property
    def is_tinted(self) -> bool:
        exposure = self._color.mean() / _LEVEL
        is_balanced = self._color.max() < _BALANCE_TOLERANCE * self._color.min()
        return not (is_balanced and 1 / _EXPOSURE_TOLERANCE < exposure < _EXPOSURE_TOLERANCE)

    def remove_tint(self, image: ImageArray) -> ImageArray:
        """Return `image` with the gain and offset in each channel that make this floor grey and normally exposed."""
        if not self.is_tinted:
            return image
        black = self._estimate_black()
        curves = _LEVEL * (np.arange(256)[:, None] - black) / np.maximum(self._color - black, 1)
        return np.asarray(cv2.LUT(image, curves.clip(0, 255).round().astype(np.uint8)[None]), np.uint8)

    def _estimate_black(self) -> NDArray[np.float32]:
        """Return the color that black has become. A gain leaves it black, and a blend with a flat color tints it."""
        pixels = self.sample.reshape(-1, 3)
        luma = cv2.cvtColor(self.sample, cv2.COLOR_RGB2GRAY).ravel()
        count = min(_DARKEST_PIXEL_COUNT, len(luma))
        darkest = pixels[np.argpartition(luma, count - 1)[:count]].mean(axis=0)
        cast, level = self._color - self._color.mean(), self._color.mean()
        # The darkest pixels have some color of their own, so only the part along the floor's cast counts.
        blend_fraction = np.clip(darkest @ cast / max(cast @ cast, 1), 0, 1)
        lift = max(darkest.mean() - _SHADOW_RATIO * level, 0) / (1 - _SHADOW_RATIO)
        return np.asarray(blend_fraction * cast + max(lift, -blend_fraction * cast.min()), np.float32)

    def get_mask(self, boxes: Iterable[Box], *, padded: bool = False) -> NDArray[np.bool_]:
        """Return the cells that `boxes` cover. With `padded`, allow for the error of a box from the mean camera."""
        mask = np.zeros(self.level.shape, bool)
        scale_x, scale_y = self._scale.tolist()
        for box in boxes:
            left, top, right, bottom = box.left * scale_x, box.top * scale_y, box.right * scale_x, box.bottom * scale_y
            padding = 1 + 0.15 * max(right - left, bottom - top) if padded else 0
            rows = slice(max(int(top - padding), 0), max(int(bottom + padding + 1), 0))
            mask[rows, max(int(left - padding), 0) : max(int(right + padding + 1), 0)] = True
        return mask

    @cached_property
    def _cells_without_strokes(self) -> NDArray[np.float32]:
        """A median filter removes text, thin lines and grain, and keeps solid shapes."""
        pixels = cv2.resize(self.sample, (4 * _GRID[0], 4 * _GRID[1]), interpolation=cv2.INTER_NEAREST)
        cells = cv2.resize(cv2.medianBlur(pixels, 9), _GRID, interpolation=cv2.INTER_AREA)
        return np.asarray(cells * (_LEVEL / self._color), np.float32)

    def measure_texture(self, mask: NDArray[np.bool_]) -> float:
        """Return the median unevenness of the cells in `mask`, in levels. A real table has more than a rendered one."""
        if not mask.any() or np.median(self._roughness[mask]) < _MAX_TEXTURELESS_ROUGHNESS:
            return 0.0
        level = cv2.GaussianBlur(self._cells_without_strokes.mean(axis=2), (0, 0), 0.8)
        return float(np.median(np.abs(level - cv2.blur(level, (3, 3)))[mask]))

    def count_unexplained_cells(self, mask: NDArray[np.bool_]) -> int:
        """Count the cells in `mask` that show something other than floor, shadow, text or a thin line."""
        if not (mask & ((self.chroma > 36) | (self.level < 35) | (self._roughness > 9))).any():
            return 0
        cells = self._cells_without_strokes
        level = cells.mean(axis=2)
        marked = mask & ((np.ptp(cells, axis=2) > 36) | (level < 35) | (np.abs(level - cv2.blur(level, (3, 3))) > 9))
        lines = cv2.morphologyEx(marked.view(np.uint8), cv2.MORPH_CLOSE, np.ones((1, 5), np.uint8))
        _, labels, statistics, _ = cv2.connectedComponentsWithStats(lines)
        _, top, width, height, _ = statistics.T
        is_caption = (width >= 2 * height) & ((top + height <= _CAPTION_ROWS) | (top >= _GRID[1] - _CAPTION_ROWS))
        return int((marked & ~is_caption[labels]).sum())
