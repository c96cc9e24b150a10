"""Derives an object's soft edge and its shadow from its binary mask."""

import cv2
import numpy as np

from scenelogic.editing.raster import (
    BoolMask,
    Floats,
    apply_ramp,
    blur_layer,
    blur_weighted,
    compute_distance_to,
    compute_luma,
)
from scenelogic.formats.pictures import ImageArray
from scenelogic.scene import Box

# A pixel is in shadow if its luma is below this fraction of the ground's.
_MAX_SHADOW_RATIO = 0.75


def feather_mask(mask: BoolMask, growth: float) -> Floats:
    """Return `mask` with a soft edge, dilated in proportion to `growth`."""
    unit = _get_edge_width(mask)
    return blur_layer((_compute_signed_distance(mask) / (2 * unit) + 0.5 + growth / 3).clip(0, 1), 0.6 * unit)


def estimate_alpha(image: ImageArray, mask: BoolMask, growth: float) -> Floats:
    """Return the opacity of the object in `mask`. A positive `growth` errs towards including the background.

    Near the edge, each pixel is a mixture of the local foreground and background colours. Where those are too similar
    to separate, the mask is only feathered.
    """
    unit, distance, pixels = _get_edge_width(mask), _compute_signed_distance(mask), image.astype(np.float32)
    foreground = blur_weighted(pixels, apply_ramp(distance, 0, 3 * unit) ** 3, 2 * unit)
    background = blur_weighted(pixels, distance < -2 * unit, 2 * unit)
    axis = foreground - background
    squared_length = np.square(axis).sum(axis=2)
    mixture = ((pixels - background) * axis).sum(axis=2) / (squared_length + 1)
    mixture = apply_ramp(mixture, 0.2 - 0.1 * growth, 0.8 - 0.1 * growth)
    trust = apply_ramp(np.sqrt(squared_length), 30, 80) * (1 - apply_ramp(np.abs(distance), 1.5 * unit, 3.5 * unit))
    return blur_layer(trust * mixture + (1 - trust) * feather_mask(mask, growth), 0.4 * unit)


def find_shadow(image: ImageArray, mask: BoolMask, occupied: BoolMask) -> Floats:
    """Return the fraction of the light that the object in `mask` blocks at each pixel of the ground.

    A shadow is a bounded dark region that touches the object's base. No `occupied` pixel is ground.
    """
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    reach = (width + height) // 2
    rows = slice(top + round(0.55 * height), top + height + max(height // 4, 3))
    band = rows, slice(max(left - reach, 0), left + width + reach)
    shadow = np.zeros(mask.shape, np.float32)
    is_ground = compute_distance_to(mask | occupied)[band] > 1
    if is_ground.mean() < 0.3:
        return shadow
    luma = blur_weighted(compute_luma(image[band])[..., None], is_ground, 1 + reach / 80)[..., 0] + 5
    levels = [np.quantile(row[valid], 0.6) if valid.any() else 5 for row, valid in zip(luma, is_ground, strict=True)]
    ratio = luma / blur_layer(np.array(levels)[:, None], 2)
    is_dark = is_ground & (ratio < _MAX_SHADOW_RATIO)
    count, components = cv2.connectedComponents(is_dark.astype(np.uint8), connectivity=4)
    labels = np.asarray(components, np.intp)
    is_at_base = compute_distance_to(mask)[band] < 3 + reach / 25
    is_at_base[: round(0.25 * height)] = False
    # The image's own edges do not count as the band's.
    is_inner = np.zeros_like(mask)
    is_inner[band] = True
    is_border = (compute_distance_to(~is_inner) < 1.5)[band]
    is_shadow = np.zeros(count, bool)
    is_shadow[labels[is_at_base]] = True
    is_shadow[[0, *labels[is_border]]] = False
    is_shadow &= np.bincount(labels.ravel()) < mask.sum()
    shadow[band] = (compute_distance_to(is_shadow[labels]) < 2 + reach / 40) * (1 - ratio).clip(0, 0.8)
    return shadow


def compute_contact_shadow(alpha: Floats, box: Box) -> Floats:
    """Return the shadow where a pasted object meets the ground, without which it appears to float."""
    radius = 0.025 * np.sqrt(box.area) + 1
    rows = np.arange(len(alpha), dtype=np.float32)[:, None]
    base = alpha * ((rows - box.bottom) / (5 * radius) + 1).clip(0, 1)
    lowered = np.pad(base, [(round(radius), 0), (0, 0)])[: len(base)]
    return np.asarray(blur_layer(lowered, 2 * radius, radius).clip(0, 0.7) * 0.7, np.float32)


def _get_edge_width(mask: BoolMask) -> float:
    """Return the typical error of the outline of `mask`, in pixels."""
    return max(max(mask.shape) / 512, 1)


def _compute_signed_distance(mask: BoolMask) -> Floats:
    return np.asarray(compute_distance_to(~mask).clip(0, 1e3) - compute_distance_to(mask).clip(0, 1e3), np.float32)
