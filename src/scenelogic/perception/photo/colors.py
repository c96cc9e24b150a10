"""Assigns basic color terms to objects, from the foreground pixels of their boxes."""

from collections.abc import Sequence
from itertools import compress

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.pictures import ImageArray
from scenelogic.scene import Box
from scenelogic.scene.photo import COLORS

Floats = NDArray[np.float32]

# An object is sampled on a square grid, with a border that samples its background.
_GRID_SIZE, _BORDER = 28, 6
_INNER = slice(_BORDER, _BORDER + _GRID_SIZE)
_STEPS = (np.arange(-_BORDER, _GRID_SIZE + _BORDER) + 0.5) / _GRID_SIZE
_CENTER_WEIGHTS = np.exp(-(np.square(_STEPS[_INNER] - 0.5)[:, None] + np.square(_STEPS[_INNER] - 0.5)) / (2 * 0.3**2))

# Shadows, tyres and windows are black or gray on objects of any color, so those pixels have less weight.
_SALIENCE = np.array([{"black": 0.4, "gray": 0.5, "brown": 0.7}.get(name, 1.0) for name in COLORS])
_SHARPNESS = 1.8
_SMOOTHING = 0.02
# The chroma of a photo's most vivid part, out of 255: typical, and the range over which fading becomes unlikely.
_TYPICAL_PEAK_CHROMA, _FADED_PEAK_CHROMAS, _MAX_CHROMA_GAIN = 150.0, (65.0, 95.0), 8.0


def estimate_colors(image: ImageArray, boxes: Sequence[Box], solid: Sequence[bool]) -> list[dict[str, float]] | None:
    """Return the color probabilities of each of `boxes`, or None if the image is monochrome.

    A box for which `solid` is true is a confident detection, and is assumed to occlude larger boxes that it overlaps.
    """
    sample = image[:: max(image.shape[0] // 96, 1), :: max(image.shape[1] // 96, 1)].reshape(-1, 3)
    if is_monochrome(sample):
        return None
    gain = _estimate_channel_gains((sample / 255).astype(np.float32))
    fade_probability, chroma_gain = _estimate_fading(sample * gain)
    occluders = list(compress(boxes, solid))
    colors = []
    for box in boxes:
        pixels, weights = _sample_foreground(image, box, occluders)
        pixels = np.minimum(pixels * gain, 1)
        probabilities = _classify_pixels(pixels, weights)
        if fade_probability:
            gray = pixels.mean(axis=1, keepdims=True)
            restored = _classify_pixels((gray + chroma_gain * (pixels - gray)).clip(0, 1), weights)
            probabilities += fade_probability * (restored - probabilities)
        colors.append(dict(zip(COLORS, probabilities.round(5).tolist(), strict=True)))
    return colors


def _classify_pixels(pixels: Floats, weights: Floats) -> NDArray[np.float64]:
    """Return the probability of each color word for an object with these weighted pixels."""
    fractions = weights @ compute_color_memberships(pixels) * _SALIENCE
    odds = (fractions / fractions.sum() + _SMOOTHING) ** _SHARPNESS
    return np.asarray(odds / odds.sum())


def _estimate_fading(pixels: Floats) -> tuple[float, float]:
    """Return the probability that a photo with these pixels has faded, and the gain that would restore its chroma.

    A photo of unsaturated objects is indistinguishable from a faded one, so the probability is at most 0.5.
    """
    peak = float(np.quantile(np.ptp(pixels, axis=1), 0.995))
    gain = min(_TYPICAL_PEAK_CHROMA / max(peak, 1), _MAX_CHROMA_GAIN)
    return float(np.interp(peak, _FADED_PEAK_CHROMAS, (0.5, 0.0))), gain


def compute_color_fractions(pixels: ImageArray) -> dict[str, float]:
    """Return the salience-weighted fraction of each color term in `pixels`, which all belong to one object."""
    fractions = compute_color_memberships((pixels / 255).astype(np.float32)).sum(axis=0) * _SALIENCE
    return dict(zip(COLORS, (fractions / fractions.sum()).tolist(), strict=True))


def is_monochrome(pixels: ImageArray) -> bool:
    """Return whether `pixels` are gray or sepia: their tint is weak, and is a function of brightness."""
    levels = pixels.astype(np.float32)
    brightness = levels.mean(axis=1, keepdims=True)
    tint = levels - brightness
    curve = np.vander(brightness[:, 0] / 255, 4)
    residuals = tint - curve @ np.linalg.lstsq(curve, tint)[0]
    return bool(np.abs(tint).max() < 45 and np.quantile(np.abs(residuals).max(axis=1), 0.999) < 6)


def _estimate_channel_gains(pixels: Floats) -> Floats:
    """Return the gain of each channel that corrects underexposure and a warm color cast."""
    value = pixels.max(axis=1)
    bright = value >= np.quantile(value, 0.9)
    # Only a warm cast is corrected: a bright patch of another hue is the sky, or an object of that color.
    red, green, blue = pixels.T
    pale = pixels[bright & (pixels.min(axis=1) > 0.5 * value) & (red > green - 0.03) & (green > blue - 0.03)]
    cast = pale.mean(axis=0) if len(pale) > len(pixels) / 50 else np.ones(3)
    exposure = min(0.95 / max(float(np.quantile(value, 0.97)), 0.01), 1.6)
    return np.asarray(max(exposure, 1) * (cast.max() / cast) ** 0.7, np.float32)


def _sample_foreground(image: ImageArray, box: Box, occluders: Sequence[Box]) -> tuple[Floats, Floats]:
    """Return a grid of pixels in `box`, and the weight of each as foreground."""
    xs, ys = box.left + _STEPS * (box.right - box.left), box.top + _STEPS * (box.bottom - box.top)
    height, width = image.shape[:2]
    patch = image[np.ix_(ys.astype(int).clip(0, height - 1), xs.astype(int).clip(0, width - 1))]
    border = ((ys >= 0) & (ys < height))[:, None] & (xs >= 0) & (xs < width)
    border[_INNER, _INNER] = False

    occluded = np.zeros_like(border)
    for occluder in occluders:
        if occluder.area < 0.8 * box.area:
            rows, columns = (ys > occluder.top) & (ys < occluder.bottom), (xs > occluder.left) & (xs < occluder.right)
            occluded |= rows[:, None] & columns
    weights = _CENTER_WEIGHTS * np.where(occluded[_INNER, _INNER], 0.15, 1)
    # A color that is more frequent in the border than in the center of the box is probably background.
    bins = (patch // 43).astype(int) @ [36, 6, 1]
    inner = bins[_INNER, _INNER].ravel()
    inside = np.bincount(inner, weights.ravel(), 216) / weights.sum()
    outside = np.bincount(bins[border], minlength=216) / max(border.sum(), 1)
    foreground = weights.ravel() * inside[inner] / (inside[inner] + 2 * outside[inner])
    return np.divide(patch[_INNER, _INNER].reshape(-1, 3), 255, dtype=np.float32), foreground.astype(np.float32)


def compute_color_memberships(pixels: Floats) -> Floats:
    """Return the soft membership of each RGB pixel in each color term, as (pixel, term)."""
    hue, saturation, value = cv2.cvtColor(pixels[None], cv2.COLOR_RGB2HSV)[0].T

    def step_at(levels: Floats, edge: float, width: float) -> Floats:
        return np.asarray(0.5 + 0.5 * np.tanh((levels - edge) / width))

    def match_hues(start: float, end: float) -> Floats:
        return np.asarray(1 - step_at(np.abs((hue - (start + end) / 2 + 180) % 360 - 180), (end - start) / 2, 5))

    red, orange, yellow, magenta = match_hues(-20, 14), match_hues(14, 39), match_hues(39, 68), match_hues(305, 340)
    # Lamplight and skylight tint neutral objects, so those hues need a higher saturation.
    tinted = match_hues(15, 60) + match_hues(195, 250)
    colored = step_at(saturation - 0.1 * tinted, 0.22, 0.08) * step_at(saturation * value, 0.09, 0.04)
    dark, light = 1 - step_at(value, 0.27, 0.08), step_at(value, 0.68, 0.12)
    vivid = step_at(value, 0.62, 0.12) * step_at(saturation, 0.6, 0.12)
    pale = step_at(value, 0.65, 0.1) * (1 - step_at(saturation, 0.5, 0.1))
    dull = (1 - step_at(saturation, 0.55, 0.12)) * match_hues(3, 30) * (1 - pale)
    lit = step_at(value, 0.5, 0.12)
    hues = {
        "red": red * (1 - pale - dull),
        "orange": orange * vivid,
        "yellow": yellow * lit,
        "green": match_hues(68, 172) + match_hues(52, 68) * (1 - lit),
        "blue": match_hues(172, 255),
        "purple": match_hues(255, 305) + magenta * (1 - lit),
        "pink": red * pale + magenta * lit,
        "brown": orange * (1 - vivid) + match_hues(39, 52) * (1 - lit) + red * dull,
    }
    neutrals = {"black": dark, "white": light, "gray": np.maximum(1 - dark - light, 0)}
    columns = [hues[name] * colored if name in hues else neutrals[name] * (1 - colored) for name in COLORS]
    return np.stack(columns, axis=1)
