"""Fills a hole with patches from the rest of the image, from coarse to fine: PatchMatch with voting."""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from scenelogic.editing.raster import BoolMask, Floats, blur_layer, compute_distance_to, round_to_uint8
from scenelogic.formats.pictures import ImageArray

Points = NDArray[np.int64]

_RADIUS = 3
_MAX_SIDE = 560
# Without a texture channel, smooth patches dominate the vote and grass is blurred.
_TEXTURE_WEIGHT = 3.0
_ITERATIONS = (8, 5, 3, 2)


def inpaint(image: ImageArray, hole: BoolMask, excluded: BoolMask, seed: int = 0) -> ImageArray:
    """Return `image` with `hole` filled. No part of the fill is copied from, or matched to, the `excluded` pixels."""
    size = np.array(image.shape[1::-1])
    finest = min(_MAX_SIDE / size.max(), 1.0)
    depth = finest * compute_distance_to(~np.pad(hole, 1)).max()
    coarsest = int(np.clip(np.log2(max(min(depth / 3, size.min() * finest / 24), 1)), 0, 5))
    resized = cv2.resize(image, _scale_size(size, finest), interpolation=cv2.INTER_AREA).astype(np.float32)
    texture = cv2.blur(np.abs(cv2.Laplacian(resized.mean(axis=2), cv2.CV_32F)), (3, 3)).clip(0, 40)
    layers = np.dstack([resized, texture * _TEXTURE_WEIGHT / 2])

    rng = np.random.default_rng(seed)
    iteration_counts = iter(_ITERATIONS)
    filled: Floats | None = None
    offsets: Floats | None = None
    for level in range(coarsest, -1, -1):
        shape = _scale_size(size, finest / 2**level)
        canvas = _resize_and_pad(layers, shape, cv2.INTER_AREA)
        gap, blocked = (np.pad(_resize_mask(mask, shape), _RADIUS, "edge") for mask in (hole, excluded))
        inner = np.pad(np.ones(shape[::-1], bool), _RADIUS)
        sources = inner & ~_dilate_mask(gap | blocked)
        if sources.sum() < 0.03 * inner.sum():
            blocked, sources = np.zeros_like(gap), inner & ~_dilate_mask(gap)
        if filled is None:
            canvas[gap] = _diffuse_known(canvas, gap | blocked)[gap]
        else:
            canvas[gap] = _resize_padded(filled, shape, cv2.INTER_LINEAR)[gap]
        # If no patch fits beside the hole at this level, matching would fill it from another height, such as the sky.
        has_context = sources[gap.any(axis=1)].sum() >= 0.15 * gap.sum()
        if sources.any() and (has_context or offsets is not None or level == 0):
            targets = np.argwhere(inner & _dilate_mask(gap))
            matches = np.indices(gap.shape).transpose(1, 2, 0).copy()
            if offsets is not None:
                matches += 2 * _resize_padded(offsets, shape, cv2.INTER_NEAREST).astype(np.int64)
            _resample_invalid(matches, sources, rng)
            weights = np.where(gap, 0.4, ~blocked).astype(np.float32)
            if offsets is not None:
                _average_patches(canvas, gap, targets, matches, _RADIUS)
            for iteration in range(next(iteration_counts, _ITERATIONS[-1])):
                jumps = rng.random((len(targets), 8, 2)) - 0.5
                _search_matches(canvas, weights, sources, targets[:: (-1) ** iteration].copy(), matches, jumps)
                _average_patches(canvas, gap, targets, matches, _RADIUS)
            if level == 0:
                _average_patches(canvas, gap, targets, matches, 1)
            offsets = (matches - np.indices(gap.shape).transpose(1, 2, 0)).astype(np.float32)
        filled = canvas
    assert filled is not None
    fill = cv2.resize(filled[_RADIUS:-_RADIUS, _RADIUS:-_RADIUS, :3], size.tolist(), interpolation=cv2.INTER_CUBIC)
    return np.where(hole[..., None], round_to_uint8(fill), image)


def _scale_size(size: Points, scale: float) -> tuple[int, int]:
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _resize_mask(mask: BoolMask, shape: tuple[int, int]) -> BoolMask:
    return np.asarray(cv2.resize(mask.astype(np.float32), shape, interpolation=cv2.INTER_AREA) > 0.01)


def _dilate_mask(mask: BoolMask) -> BoolMask:
    """Return the centres of the patches that touch `mask`."""
    return np.asarray(cv2.dilate(mask.astype(np.uint8), np.ones((2 * _RADIUS + 1,) * 2, np.uint8)) > 0)


def _resize_padded(coarse: Floats, shape: tuple[int, int], interpolation: int) -> Floats:
    return _resize_and_pad(coarse[_RADIUS:-_RADIUS, _RADIUS:-_RADIUS], shape, interpolation)


def _resize_and_pad(layers: Floats, shape: tuple[int, int], interpolation: int) -> Floats:
    """Resize `layers`, and pad them so that every pixel has a whole patch around it."""
    resized = np.asarray(cv2.resize(layers, shape, interpolation=interpolation), np.float32)
    return np.pad(resized, [(_RADIUS, _RADIUS), (_RADIUS, _RADIUS), (0, 0)], "edge")


def _diffuse_known(image: Floats, unknown: BoolMask) -> Floats:
    """Initialise the `unknown` pixels by a blur that is wider than tall, as horizons and floors are horizontal."""
    known = (~unknown).astype(np.float32)[..., None]
    layers = np.dstack([image * known, known])
    total = np.sum([blur_layer(layers, sigma, sigma / 4) / sigma**2 for sigma in (2, 6, 18, 54)], axis=0)
    return np.asarray(total[..., :-1] / (total[..., -1:] + 1e-12), np.float32)


def _resample_invalid(matches: Points, sources: BoolMask, rng: np.random.Generator) -> None:
    np.clip(matches, 0, np.subtract(sources.shape, 1), out=matches)
    invalid = ~sources[matches[..., 0], matches[..., 1]]
    matches[invalid] = rng.choice(np.argwhere(sources), int(invalid.sum()))


@njit(cache=True, fastmath=True)
def _search_matches(
    image: Floats, weights: Floats, sources: BoolMask, targets: Points, matches: Points, jumps: NDArray[np.float64]
) -> None:
    """For each target, try its current match, its four neighbours' matches, and random jumps of shrinking radius."""
    height, width = sources.shape
    for index in range(len(targets)):
        y, x = targets[index, 0], targets[index, 1]
        min_cost = np.inf
        for trial in range(5 + jumps.shape[1]):
            if trial < 5:
                dy, dx = (trial == 1) - (trial == 2), (trial == 3) - (trial == 4)
                v, u = matches[y + dy, x + dx, 0] - dy, matches[y + dy, x + dx, 1] - dx
            else:
                radius = 2 * max(height, width) / 2 ** (trial - 5)
                v = matches[y, x, 0] + int(radius * jumps[index, trial - 5, 0])
                u = matches[y, x, 1] + int(radius * jumps[index, trial - 5, 1])
            if v < 0 or u < 0 or v >= height or u >= width or not sources[v, u]:
                continue
            # Pixels at the same height in a photo usually have the same depth.
            cost = 8000 * abs(v - y) / height
            for row in range(-_RADIUS, _RADIUS + 1):
                for column in range(-_RADIUS, _RADIUS + 1):
                    for channel in range(4):
                        difference = image[y + row, x + column, channel] - image[v + row, u + column, channel]
                        cost += weights[y + row, x + column] * difference * difference
                if cost >= min_cost:
                    break
            if cost < min_cost:
                min_cost, matches[y, x, 0], matches[y, x, 1] = cost, v, u


@njit(cache=True, fastmath=True)
def _average_patches(image: Floats, gap: BoolMask, targets: Points, matches: Points, radius: int) -> None:
    """Set each pixel of `gap` to the mean of the matched patches within `radius` of it."""
    height, width = gap.shape
    for index in range(len(targets)):
        y, x = targets[index, 0], targets[index, 1]
        for channel in range(4 if gap[y, x] else 0):
            total, votes = 0.0, 0
            for v in range(max(y - radius, _RADIUS), min(y + radius + 1, height - _RADIUS)):
                for u in range(max(x - radius, _RADIUS), min(x + radius + 1, width - _RADIUS)):
                    total += image[matches[v, u, 0] + y - v, matches[v, u, 1] + x - u, channel]
                    votes += 1
            image[y, x, channel] = total / votes
