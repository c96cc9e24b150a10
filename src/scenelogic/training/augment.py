"""Image augmentations: resampling, JPEG compression, exposure, tint, desaturation, noise, text and borders."""

import string
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from scenelogic.formats.pictures import ImageArray

_LEVELS = np.linspace(0, 1, 256)[:, None]
_NOISE_SIZE = 1 << 21
_FLOOR_LEVEL = 0.45
_LUMA = np.array([0.299, 0.587, 0.114])
_CHARACTERS = list(2 * string.ascii_lowercase + string.ascii_uppercase + string.digits + ".,:?" + 14 * " ")

_load_font = cache(ImageFont.load_default)


def degrade_image(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Randomly blur or sharpen `image`, and randomly compress it as JPEG."""
    choice = rng.random()
    size = image.shape[1], image.shape[0]
    result: cv2.typing.MatLike = image
    if choice < 0.2:
        scale = rng.uniform(0.4, 0.95)
        reduced_size = max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)
        result = cv2.resize(image, reduced_size, interpolation=int(rng.choice([cv2.INTER_AREA, cv2.INTER_LINEAR])))
        result = cv2.resize(result, size, interpolation=cv2.INTER_CUBIC)
    elif choice < 0.45:
        amount = rng.uniform(0.1, 0.6)
        result = cv2.addWeighted(image, 1 + amount, cv2.blur(image, (3, 3)), -amount, 0)
    if rng.random() < 0.25:
        encoded = cv2.imencode(".jpg", result[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 96))])[1]
        result = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
    return np.asarray(result, np.uint8)


def jitter_exposure(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Randomly vary the gain, gamma, white balance, tint and saturation of `image`, and add noise."""
    gamma, gain, *balance = np.exp(rng.normal(0, [0.07, 0.07, 0.012, 0.012, 0.012]))
    levels = _FLOOR_LEVEL * gain * (_LEVELS / _FLOOR_LEVEL) ** gamma * balance
    if rng.random() < 0.25:
        # The parser white-balances the floor to gray. The residual of a tint is a change in each channel's contrast.
        contrast = np.exp(rng.normal(-0.12, 0.17) + rng.normal(0, 0.11, 3))
        levels = (_FLOOR_LEVEL + (levels - _FLOOR_LEVEL) * contrast) * np.exp(rng.normal(0, 0.02, 3))
    if rng.random() < 0.15:
        saturation = rng.uniform(0.2, 1.35)
        image = np.asarray(cv2.transform(image, saturation * np.eye(3) + (1 - saturation) * _LUMA), np.uint8)
    curves = (255 * levels).clip(0, 255).round().astype(np.uint8)
    start = rng.integers(_NOISE_SIZE - image.size)
    noise = _get_noise()[start : start + image.size].reshape(image.shape)
    grain = rng.exponential(1.0) / 32
    return np.asarray(cv2.addWeighted(cv2.LUT(image, curves[None]), 1, noise, grain, -128 * grain), np.uint8)


def convert_to_grayscale(image: ImageArray) -> ImageArray:
    """Return the luma of `image` in all three channels."""
    return np.asarray(cv2.transform(image, np.tile(_LUMA, (3, 1))), np.uint8)


def draw_text(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Return `image` with one line of random text at a random position: plain, bold, outlined or on a box."""
    canvas = Image.fromarray(image)
    draw = ImageDraw.Draw(canvas, "RGBA")
    font_size = int(np.exp(rng.uniform(np.log(9), np.log(40))))
    length = rng.integers(2, 4 + 2 * canvas.width // font_size)
    text, font, color = "".join(rng.choice(_CHARACTERS, length)), _load_font(font_size), _sample_color(rng)
    position = rng.uniform(0, canvas.width), rng.uniform(0, canvas.height)
    style = rng.choice(["plain", "bold", "outlined", "boxed"], p=[0.4, 0.15, 0.3, 0.15])
    if style == "boxed":
        bounds = draw.textbbox(position, text, font, "mm", stroke_width=font_size // 4)
        draw.rectangle(bounds, (*_sample_color(rng), int(rng.choice([140, 255]))))
    stroke_width = 1 + font_size // 24 if style in ("bold", "outlined") else 0
    stroke_color = (_sample_color(rng) if rng.random() < 0.5 else (0, 0, 0)) if style == "outlined" else color
    draw.text(position, text, color, font, "mm", stroke_width=stroke_width, stroke_fill=stroke_color)
    return np.array(canvas)


def draw_bars(image: ImageArray, rng: np.random.Generator, max_fraction: float, side_count: int) -> ImageArray:
    """Return `image` with a bar along `side_count` random sides, each covering up to `max_fraction` of it.

    The bars are opaque or translucent, or repeat the last visible pixels as the padding of a cropped image does.
    """
    result, color = image.copy(), np.array(_sample_color(rng))
    opacity, is_padding = min(rng.uniform(0.4, 1.4), 1.0), rng.random() < 0.25
    for side in rng.permutation(4)[:side_count]:
        rotated = np.rot90(result, side)
        thickness = int(rng.uniform(0, max_fraction) * len(rotated))
        bar = rotated[thickness] if is_padding else rotated[:thickness] * (1 - opacity) + color * opacity
        rotated[:thickness] = bar
    return result


def _sample_color(rng: np.random.Generator) -> tuple[int, ...]:
    choices = [(0, 0, 0), (255, 255, 255), (int(rng.integers(256)),) * 3, tuple(rng.integers(256, size=3).tolist())]
    saturated = tuple((255 * rng.integers(2, size=3)).tolist())
    return [*choices, saturated][rng.choice(5, p=[0.25, 0.25, 0.1, 0.2, 0.2])]


@cache
def _get_noise() -> NDArray[np.uint8]:
    return np.random.default_rng(0).normal(128, 32, _NOISE_SIZE).clip(0, 255).round().astype(np.uint8)
