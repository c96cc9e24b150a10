"""Tells photos from drawings: on a thumbnail, and then by their regions."""

from typing import Literal

import cv2
import numpy as np

from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.vectorizing import preprocessing
from scenelogic.inversion.vectorizing.segmentation import Segmentation

type ImageKind = Literal["flat", "textured", "photo"]

_MIN_SIDE, _MIN_RELIABLE_SIDE = 32, 300
# In levels of a 3 x 3 range: the maximum of a flat pixel, and the minimum of an edge.
_MAX_FLAT_RANGE, _MIN_EDGE_RANGE = 5, 40
# Shares of textured pixels among those away from edges: the minimum of any photo, and the maximum of any drawing.
_MIN_PHOTO_TEXTURE, _MAX_DRAWING_TEXTURE = 0.05, 0.45
# Most pixels of a drawing, apart from those of its most frequent colour, are within a few levels of a few colours.
_MODE_COUNT, _MODE_RADIUS, _MIN_MODE_SHARE, _MIN_SMALL_MODE_SHARE = 16, 4, 0.78, 0.6
# The maximum shading of a drawing and of a small one, and the mean colour error in levels that counts as 1.
_MAX_SHADING, _MAX_SMALL_SHADING, _SHADING_LEVELS = 0.4, 0.65, 30


def classify_image(image: ImageArray) -> ImageKind:
    """Classify a premultiplied `image`. A "textured" one is a noisy drawing, or a photo of few colours."""
    small = preprocessing.make_thumbnail(image)
    if min(small.shape[:2]) < _MIN_SIDE:
        return "flat"
    # Blurring removes the noise of a scan, but not the texture of a photo.
    smooth = np.asarray(cv2.blur(small, (3, 3)), np.uint8)
    ranges = preprocessing.compute_local_range(small)
    is_interior = cv2.dilate(ranges, preprocessing.make_kernel(1)) < _MIN_EDGE_RANGE
    # The artefacts of JPEG cover much of an image that is too small to be reduced.
    is_small = max(image.shape[:2]) < _MIN_RELIABLE_SIDE
    if is_interior.mean() < 0.2:
        return "photo" if np.mean(ranges <= _MAX_FLAT_RANGE) < (0.01 if is_small else 0.1) else "flat"
    texture = np.mean(np.minimum(ranges, preprocessing.compute_local_range(smooth))[is_interior] > _MAX_FLAT_RANGE)
    if texture < _MIN_PHOTO_TEXTURE:
        return "flat"
    if texture > _MAX_DRAWING_TEXTURE and not is_small:
        return "photo"
    min_share = _MIN_SMALL_MODE_SHARE if is_small else _MIN_MODE_SHARE
    return "photo" if _compute_mode_share(smooth[is_interior][:: 1 if is_small else 8]) < min_share else "textured"


def is_shaded(segmentation: Segmentation, image_side: int) -> bool:
    """Return whether the regions are bands of a photo's shading. `image_side` is the longer side before reduction.

    A drawing's regions are flat inside, and their boundaries are edges in the image.
    """
    color_indices = segmentation.color_indices[segmentation.region_map]
    flat = segmentation.palette.astype(np.uint8)[color_indices]
    steps, ranges = (preprocessing.compute_local_range(pixels) for pixels in (flat, segmentation.image))
    soft_share = np.count_nonzero(ranges < steps // 2) / max(int(np.count_nonzero(steps)), 1)
    is_interior = (cv2.dilate(steps, preprocessing.make_kernel(1)) == 0) & (color_indices != color_indices[0, 0])
    errors = preprocessing.take_channel_max(cv2.absdiff(flat, segmentation.image))[is_interior]
    shading = soft_share + errors.sum() / max(errors.size, 1) / _SHADING_LEVELS
    return bool(shading > (_MAX_SMALL_SHADING if image_side < _MIN_RELIABLE_SIDE else _MAX_SHADING))


def _compute_mode_share(colors: ImageArray) -> float:
    """Return the share of `colors` that are near their modes. The first mode, the background, counts for a quarter."""
    remaining, counts = colors.astype(np.int64), list[int]()
    while len(remaining) and len(counts) < _MODE_COUNT:
        bins = remaining // _MODE_RADIUS @ 256 ** np.arange(colors.shape[1])
        _, indices, sizes = np.unique(bins, return_inverse=True, return_counts=True)
        is_near = np.abs(remaining - remaining[indices == sizes.argmax()].mean(axis=0)).max(axis=1) <= _MODE_RADIUS
        counts.append(int(is_near.sum()))
        remaining = remaining[~is_near]
    return float(1 - len(remaining) / (len(colors) - 0.75 * counts[0]))
