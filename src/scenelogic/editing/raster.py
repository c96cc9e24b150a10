"""Pixel operations shared by the editors.

An edit is computed at low resolution and composited tile by tile, so a large image keeps its detail, is never
converted to floats as a whole, and costs time only where it changes.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.pictures import ImageArray

Floats = NDArray[np.float32]
BoolMask = NDArray[np.bool_]
type Tile = tuple[slice, slice]

_TILE_SIZE = 192


def downsample_image(image: ImageArray, size: tuple[int, int]) -> ImageArray:
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)


def blur_layer(layer: NDArray[Any], sigma: float, sigma_y: float = 0) -> Floats:
    return np.asarray(cv2.GaussianBlur(layer.astype(np.float32, copy=False), (0, 0), sigma, sigmaY=sigma_y))


def blur_weighted(layers: NDArray[Any], weights: NDArray[Any], sigma: float, sigma_y: float = 0) -> Floats:
    """Return the local mean of the (row, column, channel) `layers` under `weights`."""
    blurred = blur_layer(np.dstack([layers * weights[..., None], weights]), sigma, sigma_y)
    return np.asarray(blurred[..., :-1] / (blurred[..., -1:] + 1e-9), np.float32)


def apply_ramp(values: NDArray[Any], low: float, high: float) -> Floats:
    """Map `values` linearly so that `low` is 0 and `high` is 1, and clip to that range."""
    return np.asarray(np.clip((values - low) / max(high - low, 1e-6), 0, 1), np.float32)


def compute_luma(pixels: NDArray[Any]) -> Floats:
    return np.asarray(pixels @ np.array([0.299, 0.587, 0.114], np.float32), np.float32)


def convert_to_lab(pixels: NDArray[Any]) -> Floats:
    return np.asarray(cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2Lab))


def compute_distance_to(mask: BoolMask) -> Floats:
    return np.asarray(cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3), np.float32)


def iterate_tiles(image: ImageArray, changed: BoolMask, *layers: NDArray[Any]) -> Iterator[tuple[Tile, list[Floats]]]:
    """Yield each tile of `image` that is `changed`, with `layers` upsampled to it and given a channel axis.

    `changed` and `layers` have the same size, and each spans the whole image.
    """
    height, width = image.shape[:2]
    scale_y, scale_x = changed.shape[0] / height, changed.shape[1] / width
    sources = [np.ascontiguousarray(layer, np.float32) for layer in layers]
    for top, left in product(range(0, height, _TILE_SIZE), range(0, width, _TILE_SIZE)):
        bottom, right = min(top + _TILE_SIZE, height), min(left + _TILE_SIZE, width)
        if changed[_get_source_span(top, bottom, scale_y), _get_source_span(left, right, scale_x)].any():
            matrix = np.array([[scale_x, 0, (left + 0.5) * scale_x - 0.5], [0, scale_y, (top + 0.5) * scale_y - 0.5]])
            size, flags = (right - left, bottom - top), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            parts = (cv2.warpAffine(src, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE) for src in sources)
            yield np.s_[top:bottom, left:right], [np.atleast_3d(np.asarray(part, np.float32)) for part in parts]


def round_to_uint8(pixels: NDArray[Any]) -> ImageArray:
    return np.asarray(np.rint(pixels).clip(0, 255), np.uint8)


def _get_source_span(start: int, end: int, scale: float) -> slice:
    """Return the low-resolution indices that the pixels from `start` to `end` are interpolated from."""
    return slice(max(int(start * scale) - 1, 0), int(end * scale) + 2)
