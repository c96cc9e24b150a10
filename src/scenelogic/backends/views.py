"""Crops and resizes images for models, and builds questions about their regions."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from scenelogic.backends.protocols import Region
from scenelogic.errors import InputError
from scenelogic.formats.pictures import ImageArray
from scenelogic.scene import Box
from scenelogic.scene.geometry import enclose_boxes

# A small margin of context helps a vision-language model; a larger one includes neighbouring objects.
CONTEXT_MARGIN = 0.1


def shrink_image(image: ImageArray, longest_side: int) -> ImageArray:
    height, width = image.shape[:2]
    scale = longest_side / max(height, width)
    return image if scale >= 1 else resize_image(image, max(round(width * scale), 1), max(round(height * scale), 1))


def resize_image(image: ImageArray, width: int, height: int) -> ImageArray:
    return np.array(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3))


def crop_region(region: Region, margin: float = 0.0) -> ImageArray:
    """Return the pixels of `region`, at least one, with `margin` times its size added on each side."""
    left, top, right, bottom = _get_crop_bounds(region.picture, _get_box(region), margin)
    return region.picture[top:bottom, left:right]


def build_attribute_question(region: Region, name: str, values: Sequence[str]) -> str:
    if not values:
        raise InputError(f"attribute {name!r} has no values to choose from")
    return f"What is the {name.replace('_', ' ')} of the {region.noun}?"


def build_plain_relation(subject: Region, phrase: str, other: Region) -> tuple[ImageArray, str]:
    """Return a crop and a question for a model that cannot use drawn boxes. Equal nouns are qualified by position."""
    first, second = _get_box(subject), _get_box(other)
    prefixes = ("", "")
    if subject.noun == other.noun:
        dx = first.left + first.right - second.left - second.right
        dy = first.top + first.bottom - second.top - second.bottom
        sides, offset = (("left ", "right "), dx) if abs(dx) >= abs(dy) else (("upper ", "lower "), dy)
        prefixes = sides if offset < 0 else sides[::-1]
    question = f"Is the {prefixes[0]}{subject.noun} {phrase} the {prefixes[1]}{other.noun}?"
    return crop_region(Region(subject.picture, enclose_boxes(first, second)), CONTEXT_MARGIN), question


def build_marked_relation(subject: Region, phrase: str, other: Region) -> tuple[ImageArray, str]:
    """Return a crop with a colored box around each region, and a question that refers to the boxes."""
    boxes = {"red": _get_box(subject), "blue": _get_box(other)}
    left, top, right, bottom = _get_crop_bounds(subject.picture, enclose_boxes(*boxes.values()), CONTEXT_MARGIN)
    image = Image.fromarray(subject.picture[top:bottom, left:right].copy())
    for color, box in boxes.items():
        corners = (box.left - left, box.top - top, box.right - left, box.bottom - top)
        ImageDraw.Draw(image).rectangle(corners, outline=color, width=max(max(image.size) // 150, 1))
    return np.asarray(image), f"Is the {subject.noun} in the red box {phrase} the {other.noun} in the blue box?"


def _get_box(region: Region) -> Box:
    return region.box or Box(0, 0, region.picture.shape[1], region.picture.shape[0])


def _get_crop_bounds(image: ImageArray, box: Box, margin: float) -> tuple[int, int, int, int]:
    height, width = image.shape[:2]
    if box.left > width or box.top > height or box.right < 0 or box.bottom < 0:
        raise InputError(f"the box {list(box)} lies outside its image of {width} x {height} pixels")
    dx, dy = margin * (box.right - box.left), margin * (box.bottom - box.top)
    left = min(max(math.floor(box.left - dx), 0), width - 1)
    top = min(max(math.floor(box.top - dy), 0), height - 1)
    right = min(max(math.ceil(box.right + dx), left + 1), width)
    bottom = min(max(math.ceil(box.bottom + dy), top + 1), height)
    return left, top, right, bottom


def scale_to_area(image: ImageArray, area: int) -> tuple[int, int]:
    """Return a width and height of about `area` pixels, in the proportions of `image`, for a diffusion model."""
    multiple = 32  # Every common autoencoder and patch size together divide this.
    scale = math.sqrt(area / (image.shape[0] * image.shape[1]))
    height, width = (max(round(side * scale / multiple), 1) * multiple for side in image.shape[:2])
    return width, height


def hash_image(image: ImageArray) -> bytes:
    """Return a digest of the shape and pixels of `image`."""
    return hashlib.sha256(repr(image.shape).encode() + image.tobytes()).digest()
