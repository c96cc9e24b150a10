"""Finds the rectangle that shows a tabletop inside a border, a letterbox, a captioned figure or a screenshot."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.pictures import ImageArray
from scenelogic.perception.tabletop.floor import Floor

_SAMPLE_SIDE = 256
_MAX_SMOOTH_GRADIENT = 7
_MAX_CANDIDATES, _MIN_CANDIDATE_AREA, _MIN_SIDE = 5, 300, 64
_MAX_GROWTH, _MAX_GAP = 2.0, 9
# A region that takes more of the image than this leaves no room for a second one of like size.
_MAX_SHARED_FRACTION = 0.67
# A straight edge steps by at least this many levels along three quarters of its length.
_MIN_EDGE_STEP = 3
_EDGE_SAMPLE_COUNT = 24


class FloorRegion(NamedTuple):
    """A rectangle of an image, in whole pixels, with the statistics of its floor."""

    left: int
    top: int
    right: int
    bottom: int
    floor: Floor

    @property
    def size(self) -> tuple[int, int]:
        return self.right - self.left, self.bottom - self.top

    def crop(self, image: ImageArray) -> ImageArray:
        return image[self.top : self.bottom, self.left : self.right]


def get_full_region(image: ImageArray) -> FloorRegion:
    return FloorRegion(0, 0, image.shape[1], image.shape[0], Floor(image))


def find_floor_regions(image: ImageArray) -> list[FloorRegion]:
    """Return the regions of `image` that show a tabletop's floor, largest first.

    The floor is a connected smooth area that reaches all four sides of its image, so each large smooth area is a
    candidate. Its bounding box grows to the nearest straight edges.
    """
    full = get_full_region(image)
    if full.floor.is_visible and full.floor.reaches_every_side:
        return [full]
    height, width = image.shape[:2]
    step = math.ceil(max(width, height) / _SAMPLE_SIDE)
    regions: list[FloorRegion] = []
    if min(width, height) >= max(_MIN_SIDE, step):
        sample = cv2.resize(image, (width // step, height // step), interpolation=cv2.INTER_NEAREST)
        scale = np.tile([width / sample.shape[1], height / sample.shape[0]], 2)
        for bounds, may_grow in _find_smooth_areas(sample):
            left, top, right, bottom = (bounds * scale).round().astype(int).tolist()
            smooth_area, x, y = (right - left) * (bottom - top), (left + right) / 2, (top + bottom) / 2
            is_known = any(region.left < x < region.right and region.top < y < region.bottom for region in regions)
            if is_known or min(right - left, bottom - top) < _MIN_SIDE:
                continue
            if may_grow:
                left, right = _find_edges(image[top:bottom].swapaxes(0, 1), left, right, 2 * step)
                top, bottom = _find_edges(image[:, left:right], top, bottom, 2 * step)
            if (right - left) * (bottom - top) > _MAX_GROWTH * smooth_area:
                continue
            if (floor := Floor(image[top:bottom, left:right])).is_visible:
                regions.append(FloorRegion(left, top, right, bottom, floor))
                if (right - left) * (bottom - top) > _MAX_SHARED_FRACTION * width * height:
                    break
    # Film grain leaves no smooth area.
    if not regions and full.floor.is_visible:
        return [full]
    return sorted(regions, key=lambda region: -math.prod(region.size))


def _find_smooth_areas(sample: cv2.typing.MatLike) -> Iterator[tuple[NDArray[np.int32], bool]]:
    """Yield the bounds of the largest smooth areas that are not one flat color, and whether each may grow."""
    gradient = cv2.morphologyEx(sample, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    smooth = cv2.inRange(gradient, np.zeros(3), np.full(3, _MAX_SMOOTH_GRADIENT, float))
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(smooth, connectivity=4)
    gray = cv2.cvtColor(sample, cv2.COLOR_RGB2GRAY)
    for label in 1 + np.argsort(-statistics[1:, cv2.CC_STAT_AREA], kind="stable")[:_MAX_CANDIDATES]:
        left, top, width, height, area = statistics[label]
        if area < _MIN_CANDIDATE_AREA:
            break
        mask = labels == label
        histogram = np.pad(cv2.calcHist([gray], [0], mask.view(np.uint8), [256], [0, 256]).ravel(), 3)
        mode = int(histogram.argmax())
        if histogram[mode] < 3 * np.delete(histogram[mode - 3 : mode + 4], 3).max():
            if area >= 0.35 * width * height:
                yield np.array([left, top, left + width, top + height]), True
            continue
        # A flat color is a frame or a page. If it is as grey as the floor, the two are one smooth area.
        mask &= np.abs(gray.astype(np.int16) - (mode - 3)) > 1
        if mask.sum() >= _MIN_CANDIDATE_AREA:
            yield from ((bounds, False) for bounds in _find_part_bounds(mask))


def _find_part_bounds(mask: NDArray[np.bool_]) -> Iterator[NDArray[np.int32]]:
    """Yield the bounds of the large parts of `mask`, which may have narrow gaps, without any thin protrusions."""
    closed = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, np.ones((_MAX_GAP, _MAX_GAP), np.uint8))
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(closed)
    for label in 1 + np.flatnonzero(statistics[1:, cv2.CC_STAT_AREA] >= _MIN_CANDIDATE_AREA):
        part = labels == label
        columns, rows = (np.flatnonzero(counts > 0.2 * counts.max()) for counts in (part.sum(0), part.sum(1)))
        yield np.array([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1])


def _find_edges(lines: ImageArray, start: int, end: int, tolerance: int) -> tuple[int, int]:
    """Move `start` and `end` outwards along axis 0, from `tolerance` lines inside, to the first straight edges."""
    lines = lines[:, :: max(lines.shape[1] // _EDGE_SAMPLE_COUNT, 1)]
    tolerance = min(tolerance, (end - start) // 4)

    def count_lines_before_edge(outward: ImageArray) -> int:
        steps = np.sort(np.diff(outward.astype(np.int16), axis=0), axis=1)
        quartile = outward.shape[1] // 4
        is_edge = np.maximum(steps[:, quartile], -steps[:, -1 - quartile]).max(axis=1) >= _MIN_EDGE_STEP
        return int(np.append(is_edge, True).argmax())

    start, end = start + tolerance, end - tolerance
    return start - count_lines_before_edge(lines[start::-1]), end + count_lines_before_edge(lines[end - 1 :])
