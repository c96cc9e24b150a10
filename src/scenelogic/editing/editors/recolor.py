"""Recolours the pixels of an object that carry its dominant colour, and keeps their shading and texture."""

import numpy as np
from PIL import ImageColor

from scenelogic.backends.editing import CannotEditError
from scenelogic.editing import raster
from scenelogic.editing.editors import NEEDS_MODEL
from scenelogic.editing.raster import BoolMask, Floats, apply_ramp, compute_luma, round_to_uint8
from scenelogic.formats.pictures import ImageArray

# Each colour as on a well-lit surface. CSS's "brown" is a red, and its "pink" is nearly white.
_RGB_BY_NAME = {
    "black": (34, 34, 37),
    "white": (222, 222, 219),
    "gray": (128, 128, 130),
    "red": (186, 26, 30),
    "orange": (234, 122, 24),
    "yellow": (230, 196, 38),
    "green": (46, 136, 58),
    "blue": (38, 88, 182),
    "purple": (116, 54, 160),
    "pink": (240, 130, 178),
    "brown": (116, 72, 38),
}
_SAMPLE_COUNT = 600
# Shadows and trim are neutral on an object of any colour, so one hue dominates with this fraction of the area.
_MIN_CHROMATIC_FRACTION, _MIN_FRAME_FRACTION = 0.15, 0.05


def get_rgb(color: str) -> Floats:
    name = color.replace(" ", "")
    if name not in _RGB_BY_NAME and name not in ImageColor.colormap:
        raise CannotEditError(f"there is no colour called {color!r}, so {NEEDS_MODEL}")
    return np.array(_RGB_BY_NAME.get(name) or ImageColor.getrgb(name), np.float32)


def recolor_object(
    image: ImageArray, alpha: Floats, color: Floats, *, all_colors: bool = False, is_frame: bool = False
) -> ImageArray:
    """Return a copy of `image` in which an object has the RGB `color`.

    Args:
        image: The pixels around the object.
        alpha: The object's soft mask, which may be smaller than `image`.
        color: The result of `get_rgb`.
        all_colors: Also recolour the secondary colours, such as the patches of a dog.
        is_frame: The object is mostly bare metal and rubber, like a bicycle, so little of it has its colour.
    """
    small = raster.downsample_image(image, (alpha.shape[1], alpha.shape[0]))
    mask, luma = alpha > 0.5 * alpha.max(), compute_luma(small)
    lab = raster.blur_layer(raster.convert_to_lab(small), 0.7)
    weight, has_old_hue = _select_hue(lab, mask)
    is_light_neutral = (np.hypot(lab[..., 1], lab[..., 2]) < 14) & (lab[..., 0] > 50)
    min_fraction = (
        _MIN_FRAME_FRACTION if is_frame else max(_MIN_CHROMATIC_FRACTION, 0.5 * is_light_neutral[mask].mean())
    )
    if all_colors:
        # Eyes, noses and deep shadows stay dark.
        median = float(np.median(luma[mask]))
        weight = np.maximum(weight, apply_ramp(luma, 0.15 * median, 0.45 * median))
        has_old_hue = np.ones_like(weight)
    elif weight[mask].mean() < min_fraction:
        weight = has_old_hue = _select_neutral(lab, mask)
    weight = weight * alpha
    # A dim photo has no brightly lit surface.
    exposure = np.clip(np.quantile(small.max(axis=2), 0.97) / 230, 0.8, 1)
    table = _build_tone_table(luma[weight > 0.5 * weight.max()], color * np.float32(exposure))
    edited = image.copy()
    for tile, (opacity, desaturation) in raster.iterate_tiles(image, alpha > 0, weight, has_old_hue * alpha):
        # Highlights keep their brightness, but must not keep a trace of the old hue.
        gray = compute_luma(image[tile])
        base = image[tile] + desaturation * (gray[..., None] - image[tile])
        edited[tile] = round_to_uint8(base + opacity * (table[round_to_uint8(gray)] - base))
    return edited


def _select_hue(lab: Floats, mask: BoolMask) -> tuple[Floats, Floats]:
    """Return how much of the dominant chromatic colour of `mask` each pixel has, and whether it has that hue at all."""
    chroma, hue = np.hypot(lab[..., 1], lab[..., 2]), np.degrees(np.arctan2(lab[..., 2], lab[..., 1]))
    saturation = chroma / (lab[..., 0] + 25)
    is_colored = apply_ramp(chroma, 11, 22)
    hues, votes = _sample_pixels(hue, mask), _sample_pixels(is_colored, mask)
    mode = hues[(np.exp(-np.square(_get_angle_between(hues[:, None], hues) / 20)) @ votes).argmax()]
    has_hue = 1 - apply_ramp(_get_angle_between(hue, mode), 26, 46)
    core = mask & (has_hue * is_colored > 0.5)
    if not core.any():
        return np.zeros_like(has_hue), has_hue
    typical = float(np.median(saturation[core]))
    weight = has_hue * apply_ramp(saturation, 0.15 * typical, 0.55 * typical) * apply_ramp(chroma, 4, 10)
    return weight, has_hue


def _select_neutral(lab: Floats, mask: BoolMask) -> Floats:
    """Return how much of the dominant white, gray or black of `mask` each pixel has."""
    samples = _sample_pixels(lab, mask)
    # Dark pixels count less, since any object has shadows.
    votes = 0.45 + 0.55 * apply_ramp(samples[:, 0], 20, 50)
    distances = np.square((samples[:, None] - samples) / (18, 10, 10)).sum(axis=2)
    lightness, *tint = samples[(np.exp(-distances) @ votes).argmax()].tolist()
    weight = 1 - apply_ramp(np.hypot(lab[..., 1] - tint[0], lab[..., 2] - tint[1]), 16, 28)
    if lightness > 35:
        return weight * apply_ramp(lab[..., 0], 0.08 * lightness, 0.28 * lightness)
    return weight * (1 - apply_ramp(lab[..., 0], lightness + 35, lightness + 60))


def _build_tone_table(lumas: Floats, color: Floats) -> Floats:
    """Return the RGB for each luma from 0 to 255, such that a typical one of `lumas` becomes `color`."""
    # A camera compresses highlights. Without undoing that, a white surface would become a flat colour.
    levels = np.arange(256) + 90 * apply_ramp(np.arange(256), 190, 255) ** 2
    low, pivot, high = np.quantile(levels[round_to_uint8(lumas)], [0.1, 0.52, 0.9])
    # The offset keeps the noise of a dark surface from being amplified.
    offset, target = 4 + max(50 - pivot, 0) / 2, max(float(compute_luma(color)), 1)
    # A light surface has less relative contrast than a dark one.
    expected_spread = np.interp(target, [35, 90, 220], [1.4, 1.0, 0.55])
    gamma = np.clip(expected_spread / (np.log((high + offset) / (low + offset)) + 1e-3), 0.5, 1.6)
    ratios = (((levels + offset) / (pivot + offset)) ** gamma)[:, None]
    # Above the pivot, the colour first brightens and then approaches white, as a highlight does.
    excess = np.maximum(ratios - 1, 0)
    lit = color * np.minimum(ratios, 1) + np.minimum(0.5 * color, 255 - color) * np.tanh(1.5 * excess)
    whiteness = 1 - np.exp(-excess * np.interp(target, [35, 90, 220], [0.2, 0.3, 1.0]))
    return np.asarray(lit + (255 - lit) * whiteness, np.float32)


def _sample_pixels(layer: Floats, mask: BoolMask) -> Floats:
    return layer[mask][:: max(int(mask.sum()) // _SAMPLE_COUNT, 1)]


def _get_angle_between(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.abs((first - second + 180) % 360 - 180))
