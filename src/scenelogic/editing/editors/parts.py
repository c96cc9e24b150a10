"""Finds the parts of an object that do not take its colour. SigLIP locates them, and SAM outlines them."""

from collections.abc import Sequence

import cv2
import numpy as np

from scenelogic.editing.editors.crop import Crop
from scenelogic.editing.raster import BoolMask, Floats
from scenelogic.perception.grounding.models import GroundingModels, HashedImage
from scenelogic.scene import Box

# For each part, the nouns that describe it, and the logit by which a pixel of it exceeds `_BODY_NOUNS`.
_PARTS = {
    "wheel": (("wheel", "tire"), 3.3),
    "window": (("window", "windshield"), 1.5),
    "screen": (("screen", "display"), 2.0),
}
_BODY_NOUNS = ("car door", "hood", "bumper", "paint", "metal panel", "fender")
_MAX_POINTS, _MAX_REGIONS = 8, 3
# A mask is a part if it is at most this fraction of the object, and its heatmap covers at least the second fraction.
_MAX_PART_FRACTION, _MIN_COVERED_FRACTION = 0.45, 0.78


def find_parts(crop: Crop, mask: BoolMask, names: Sequence[str], models: GroundingModels) -> BoolMask:
    """Return the union of the parts called `names` of the object in `mask`, which has the size of `crop.small`."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    rows = slice(max(top - height // 10, 0), top + height + height // 10)
    window = rows, slice(max(left - width // 10, 0), left + width + width // 10)
    image = HashedImage(crop.small[window].copy())

    def compute_heatmap(nouns: Sequence[str]) -> Floats:
        grid = np.mean([models.get_heatmap(image, noun) for noun in nouns], axis=0)
        return np.asarray(cv2.resize(grid, image.pixels.shape[1::-1]), np.float32)

    parts, body = np.zeros_like(mask), compute_heatmap(_BODY_NOUNS)
    for nouns, threshold in (_PARTS[name] for name in names):
        margin = np.zeros(mask.shape, np.float32)
        margin[window] = compute_heatmap(nouns) - body - threshold
        points = _sample_peaks(margin * mask, radius=max(round(0.08 * np.sqrt(width * height)), 1))
        if not points:
            continue
        region = mask & (margin > 0)
        part = _merge_candidates(crop.segment_points(points), mask, margin)
        if part[region].mean() < 0.4:
            # A point on glass often selects what is seen through it, and a box does not.
            part |= _merge_candidates(crop.segment_small_boxes(_find_regions(region)), mask, margin)
        parts |= part
    return parts


def _merge_candidates(candidates: Sequence[BoolMask], mask: BoolMask, margin: Floats) -> BoolMask:
    """Return the union of the `candidates` that are small beside `mask`, and lie mostly where `margin` is positive."""
    merged = np.zeros_like(mask)
    for candidate in candidates:
        is_small = 0 < candidate.sum() < _MAX_PART_FRACTION * mask.sum()
        if is_small and (margin[candidate] > 0).mean() >= _MIN_COVERED_FRACTION:
            # Each of these parts is convex, and SAM's outline of glass is ragged.
            hull = cv2.convexHull(cv2.findNonZero(candidate.astype(np.uint8)))
            is_compact = cv2.contourArea(hull) < 1.4 * candidate.sum()
            merged |= cv2.fillConvexPoly(candidate.astype(np.uint8), hull, (1,)) > 0 if is_compact else candidate
    return merged


def _find_regions(mask: BoolMask) -> list[Box]:
    """Return the boxes of the largest connected components of `mask`."""
    statistics = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:].tolist()
    largest = sorted(statistics, key=lambda row: -row[cv2.CC_STAT_AREA])[:_MAX_REGIONS]
    return [Box(left, top, left + width, top + height) for left, top, width, height, _ in largest]


def _sample_peaks(heatmap: Floats, radius: int) -> list[tuple[float, float]]:
    """Return the (x, y) of the highest positive values of `heatmap` that are at least twice `radius` apart."""
    remaining = cv2.blur(heatmap, (radius, radius)) * (heatmap > 0)
    points: list[tuple[float, float]] = []
    while len(points) < _MAX_POINTS and remaining.max() > 0:
        row, column = divmod(int(remaining.argmax()), remaining.shape[1])
        points.append((column, row))
        cv2.circle(remaining, (column, row), 2 * radius, (0,), -1)
    return points
