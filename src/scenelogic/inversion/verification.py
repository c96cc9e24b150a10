"""Checks on a fitted program that a score over areas would miss: topology, edge distance and missing strokes."""

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.pictures import ImageArray

type _Mask = NDArray[np.bool_]

# A pixel certainly has a tone above the first coverage, and possibly above the second.
_CERTAIN_COVERAGE, _POSSIBLE_COVERAGE = 191, 63
# Regions under this area are noise: in pixels up to a side of 1,024, and in proportion to the image's area above.
_MIN_REGION_AREA, _REFERENCE_SIDE = 4, 1024
# Edges may be off by this many pixels, or by this share of the image's longer side if that is more.
_MAX_EDGE_PIXELS, _MAX_EDGE_SHARE = 2.0, 1 / 256
_MAX_COLOR_DIFFERENCE = 64
# For sketches, in pixels of the canvas.
_MIN_STROKE_EXTENT, _MAX_STROKE_DISTANCE = 6, 7.0


def find_silhouette_defect(
    drawn: ImageArray, target: ImageArray, max_edge_pixels: float = _MAX_EDGE_PIXELS
) -> str | None:
    """Return how the coverage `drawn` differs from `target` in parts, holes or edges, or None if it does not."""
    side = max(target.shape)
    min_area = _MIN_REGION_AREA * max(1, (side / _REFERENCE_SIDE) ** 2)
    max_distance = 0.0
    for name, drawn_tone, target_tone in (("part", drawn, target), ("hole", ~drawn, ~target)):
        for source, other, missing, split in (
            (target_tone, drawn_tone, "lacks", "divides a region that is connected in the image"),
            (drawn_tone, target_tone, "adds", "connects regions that are separate in the image"),
        ):
            certain, possible = source > _CERTAIN_COVERAGE, other > _POSSIBLE_COVERAGE
            if not np.any(certain & ~possible):
                continue
            labels, possible_labels = _label_regions(certain, min_area), _label_regions(possible, 1)
            overlap_counts = _count_overlapping_regions(labels, possible_labels)
            if count := int(np.count_nonzero(overlap_counts == 0)):
                return f"the program {missing} {count} {name}{'s' * (count != 1)}"
            if np.any(_count_overlapping_regions(labels, _label_regions(possible, min_area)) > 1):
                return f"the program {split}"
            max_distance = max(max_distance, _compute_max_distance(labels > 0, possible))
    tolerance = max(max_edge_pixels, _MAX_EDGE_SHARE * side)
    if max_distance > tolerance:
        return f"an edge is {max_distance:.0f} pixels from the image's, and the limit is {tolerance:.0f}"
    return None


def find_sketch_defect(drawn: ImageArray, sketch: ImageArray) -> str | None:
    """Return a message if a connected stroke of `sketch` is mostly far from the outline of `drawn`, else None."""
    outline = cv2.morphologyEx((drawn >= 128).view(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    # A shape's outline may lie just beyond the paper where its stroke lies just inside.
    outline[[0, -1]] = outline[:, [0, -1]] = 1
    distances = cv2.distanceTransform((outline == 0).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    ink = ~sketch > 0.4 * (255 - int(sketch.min()))
    count, labels, stats, _ = cv2.connectedComponentsWithStats(ink.view(np.uint8))
    missing_count = sum(
        bool(np.median(distances[labels == label]) > _MAX_STROKE_DISTANCE)
        for label in range(1, count)
        if max(stats[label, cv2.CC_STAT_WIDTH], stats[label, cv2.CC_STAT_HEIGHT]) >= _MIN_STROKE_EXTENT
    )
    return f"the program lacks {missing_count} stroke{'s' * (missing_count != 1)}" if missing_count else None


def find_color_defect(drawn: ImageArray, target: ImageArray) -> str | None:
    """Return a message if the RGB images differ clearly over a patch that is wider than an edge, else None."""
    is_wrong = cv2.absdiff(drawn, target).max(axis=2) > _MAX_COLOR_DIFFERENCE
    patches = cv2.erode(is_wrong.view(np.uint8), np.ones((3, 3), np.uint8))
    return "a patch of the image has another colour in the program" if patches.any() else None


def _label_regions(mask: _Mask, min_area: float) -> NDArray[np.int32]:
    """Label the connected regions of `mask` from 1. Those under `min_area` get 0, as the background does."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    is_kept = stats[:, cv2.CC_STAT_AREA] >= min_area
    is_kept[0] = False
    numbers = np.cumsum(is_kept, dtype=np.int32) * is_kept
    return np.asarray(numbers[np.asarray(labels, np.int32)], np.int32)


def _count_overlapping_regions(labels: NDArray[np.int32], other_labels: NDArray[np.int32]) -> NDArray[np.intp]:
    """Return, for each region of `labels`, the number of regions of `other_labels` that it overlaps."""
    # Only the start of each horizontal run of one pair of labels needs to be counted.
    is_start = np.ones(labels.shape, np.bool_)
    is_start[:, 1:] = (labels[:, 1:] != labels[:, :-1]) | (other_labels[:, 1:] != other_labels[:, :-1])
    is_start &= (labels > 0) & (other_labels > 0)
    base = int(other_labels.max()) + 1
    pairs = np.unique(labels[is_start].astype(np.int64) * base + other_labels[is_start])
    return np.bincount(pairs // base, minlength=int(labels.max()) + 1)[1:]


def _compute_max_distance(points: _Mask, region: _Mask) -> float:
    """Return the largest distance from any of `points` to `region`, in pixels."""
    distances = cv2.distanceTransform((~region).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    return float(distances[points].max(initial=0))
