"""Altered copies of a tabletop image: resized, framed, captioned, tinted or faded."""

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

type Transform = Callable[[Image.Image, np.random.Generator], Image.Image]

_CAPTIONS = ("Figure 3: an example scene", "How many objects are there?", "CLEVR_val_000042.png", "(a) Input")


def compress_jpeg(image: Image.Image, quality: int) -> Image.Image:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return Image.open(buffer)


def _load_font(size: float) -> ImageFont.FreeTypeFont:
    """Load a font other than the one that training uses for captions."""
    from matplotlib import get_data_path

    return ImageFont.truetype(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), size)


def _sample_color(rng: np.random.Generator) -> tuple[int, ...]:
    """Sample black, white, a grey or any color, with equal probability."""
    colors = (0, 0, 0), (255, 255, 255), (int(rng.integers(256)),) * 3, tuple(rng.integers(256, size=3).tolist())
    return colors[rng.integers(len(colors))]


def _add_border(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return ImageOps.expand(image, int(rng.choice([1, 2, 4, 8, 16, 40])), _sample_color(rng))


def _draw_border(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    width = int(rng.integers(1, 13))
    return ImageOps.expand(ImageOps.crop(image, width), width, _sample_color(rng))


def _add_letterbox(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    size = [(512, 512), (640, 480), (1280, 720), (720, 1280)][rng.integers(4)]
    return ImageOps.pad(image, size, color=_sample_color(rng))


def _add_caption(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    height, is_above = int(rng.integers(24, 64)), rng.random() < 0.3
    background, color = ("white", "black") if rng.random() < 0.6 else ("black", "white")
    result = ImageOps.expand(image, (0, height * is_above, 0, height * (not is_above)), background)
    position = image.width / 2, height / 2 + (0 if is_above else image.height)
    ImageDraw.Draw(result).text(position, str(rng.choice(_CAPTIONS)), color, _load_font(height * 0.45), "mm")
    return result


def _draw_caption(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Draw a subtitle over `image`: plain, outlined, or on a translucent band."""
    result, size, style = image.copy(), int(rng.integers(12, 25)), rng.integers(3)
    draw, y = ImageDraw.Draw(result, "RGBA"), size if rng.random() < 0.3 else image.height - size
    if style == 0:
        draw.rectangle((0, y - size, image.width, y + size), (0, 0, 0, 150))
    text, color, font = str(rng.choice(_CAPTIONS)), str(rng.choice(["white", "yellow"])), _load_font(size)
    draw.text((image.width / 2, y), text, color, font, "mm", stroke_width=2 * int(style == 1), stroke_fill="black")
    return result


def _take_screenshot(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Paste `image` at a random size and position on a page with a toolbar and a sidebar."""
    background = [(255, 255, 255), (240, 240, 240), (30, 30, 34), (128, 128, 128)][rng.integers(4)]
    page = Image.new("RGB", (1440, 900), background)
    draw, font = ImageDraw.Draw(page), _load_font(16)
    draw.rectangle((0, 0, page.width, 70), _sample_color(rng))
    draw.rectangle((0, 70, 240, page.height), _sample_color(rng))
    for y in range(25, page.height, 45):
        draw.text((12, y), str(rng.choice(_CAPTIONS))[:22], (70, 110, 200), font)
    width = int(rng.integers(400, 1000))
    height = width * image.height // image.width
    position = int(rng.integers(260, page.width - width)), int(rng.integers(80, page.height - height))
    page.paste(image.resize((width, height)), position)
    return page


def _apply_tint(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Apply either a gain of up to 20% in each channel, or a blend with 10% to 20% of a flat color."""
    if rng.random() < 0.5:
        return Image.fromarray((np.asarray(image) * rng.uniform(0.8, 1.2, 3)).clip(0, 255).astype(np.uint8))
    color = tuple(rng.integers(256, size=3).tolist())
    return Image.blend(image, Image.new("RGB", image.size, color), rng.uniform(0.1, 0.2))


# These should not change any answer.
EQUIVALENT_COPIES: dict[str, Transform] = {
    "jpeg_quality_75": lambda image, _: compress_jpeg(image, 75),
    "half_size": lambda image, _: image.resize((image.width // 2, image.height // 2)),
    "double_size": lambda image, _: image.resize((image.width * 2, image.height * 2)),
    "squeezed_to_224x224": lambda image, _: image.resize((224, 224)),
    "border_around": _add_border,
    "border_drawn_over": _draw_border,
    "letterbox": _add_letterbox,
    "caption_outside": _add_caption,
    "caption_drawn_over": _draw_caption,
    "screenshot": _take_screenshot,
    "tint": _apply_tint,
}

# These lose information, so an answer may be withheld, but should not be confidently wrong.
FADED_COPIES: dict[str, Transform] = {
    "saturation_50%": lambda image, _: ImageEnhance.Color(image).enhance(0.5),
    "saturation_30%": lambda image, _: ImageEnhance.Color(image).enhance(0.3),
    "saturation_10%": lambda image, _: ImageEnhance.Color(image).enhance(0.1),
    "grayscale": lambda image, _: image.convert("L"),
    "sepia": lambda image, _: ImageOps.colorize(image.convert("L"), (25, 12, 0), (255, 245, 220), (150, 120, 85)),
}
