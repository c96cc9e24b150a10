"""Proposes compact regions of one colour, such as painted blocks, without a network."""

from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.backends.views import shrink_image
from scenelogic.formats.pictures import ImageArray

_WORKING_SIDE = 320
_EDGE_THRESHOLDS = (0.012, 0.02, 0.035, 0.06)
_MIN_AREA, _MAX_AREA = 0.002, 0.4
_MIN_SOLIDITY = 0.7
_MIN_CONTRAST = 0.07
_MIN_HUE_COSINE, _MIN_MERGED_SOLIDITY = 0.96, 0.93
_MAX_REGIONS = 40


class ColorRegion(NamedTuple):
    """`box` is in fractions of the image, and `mask` covers the whole image at a reduced size.

    `solidity` is the area divided by that of the convex hull. `contrast` is the median chromaticity distance between
    the region and the pixels around it. `hue` is the unit vector from grey to the region's chromaticity.
    """

    box: NDArray[np.float64]
    mask: NDArray[np.bool_]
    solidity: float
    contrast: float
    hue: NDArray[np.float32]


def propose_color_regions(image: ImageArray) -> list[ColorRegion]:
    """Return regions that chromaticity edges enclose, most distinct first. No two overlap by much.

    Chromaticity changes little with shading, so the faces of one block form one region.
    """
    pixels = cv2.GaussianBlur(shrink_image(image, _WORKING_SIDE).astype(np.float32), (0, 0), 0.8) + 12
    chromaticity = pixels / pixels.sum(axis=2, keepdims=True)
    gradients = [cv2.Sobel(chromaticity, cv2.CV_32F, *order, scale=0.25) for order in ((1, 0), (0, 1))]
    edges = np.linalg.norm(np.dstack(gradients), axis=2)
    candidates = []
    for threshold in _EDGE_THRESHOLDS:
        _, labels, stats, _ = cv2.connectedComponentsWithStats((edges < threshold).astype(np.uint8), connectivity=4)
        areas = stats[:, cv2.CC_STAT_AREA] / edges.size
        for label in np.flatnonzero((areas > _MIN_AREA) & (areas < _MAX_AREA)):
            if label and (region := _describe_region(labels == label, chromaticity)):
                candidates.append(region)
    regions: list[ColorRegion] = []
    for region in sorted(candidates, key=lambda region: -region.mask.sum() * region.solidity**4):
        if all((region.mask & kept.mask).sum() < 0.4 * min(region.mask.sum(), kept.mask.sum()) for kept in regions):
            regions.append(region)
    regions.sort(key=lambda region: -region.contrast * region.solidity**2)
    return _merge_faces(regions[:_MAX_REGIONS])


def _merge_faces(regions: list[ColorRegion]) -> list[ColorRegion]:
    """Join regions of one hue that touch and form a convex shape: faces that a highlight or a shadow separated."""
    for first, second in combinations(range(len(regions)), 2):
        one, other = regions[first], regions[second]
        if one.hue @ other.hue < _MIN_HUE_COSINE or not (_dilate_mask(one.mask, 5) & other.mask).any():
            continue
        mask = cv2.morphologyEx((one.mask | other.mask).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5))) > 0
        box, solidity = _measure_shape(mask)
        if solidity > min(_MIN_MERGED_SOLIDITY, one.solidity, other.solidity):
            regions[first] = one._replace(box=box, mask=mask, solidity=solidity)
            return _merge_faces(regions[:second] + regions[second + 1 :])
    return regions


def _dilate_mask(mask: NDArray[np.bool_], size: int) -> NDArray[np.bool_]:
    return np.asarray(cv2.dilate(mask.astype(np.uint8), np.ones((size, size), np.uint8)) > 0)


def _measure_shape(mask: NDArray[np.bool_]) -> tuple[NDArray[np.float64], float]:
    """Return the box of `mask` in fractions of the image, and its solidity."""
    points = cv2.findNonZero(mask.astype(np.uint8))
    left, top, width, height = cv2.boundingRect(points)
    box = np.array([left, top, left + width, top + height]) / np.tile(mask.shape[::-1], 2)
    return box, min(float(mask.sum()) / max(cv2.contourArea(cv2.convexHull(points)), 1), 1)


def _describe_region(core: NDArray[np.bool_], chromaticity: NDArray[np.float32]) -> ColorRegion | None:
    """Return `core` with its holes and edge pixels added, or None if it is not compact, uniform and distinct."""
    contours, _ = cv2.findContours(core.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    filled = cv2.drawContours(np.zeros(core.shape, np.uint8), contours, -1, 1, cv2.FILLED)
    mask = _dilate_mask(filled > 0, 5)
    box, solidity = _measure_shape(mask)
    if solidity < _MIN_SOLIDITY or np.isin(box, (0, 1)).sum() > 1 or core.sum() < 0.5 * filled.sum():
        return None
    color = np.median(chromaticity[core], axis=0)
    contrast = float(np.median(np.linalg.norm(chromaticity[_dilate_mask(mask, 7) & ~mask] - color, axis=1)))
    spread = np.percentile(np.linalg.norm(chromaticity[core] - color, axis=1), 85)
    if contrast < max(_MIN_CONTRAST, spread):
        return None
    return ColorRegion(box, mask, solidity, contrast, (color - 1 / 3) / max(np.linalg.norm(color - 1 / 3), 1e-6))
