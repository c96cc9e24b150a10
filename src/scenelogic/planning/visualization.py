"""Renders observations as images for a model or a report."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from scenelogic.backends.protocols import Region
from scenelogic.backends.views import crop_region, shrink_image
from scenelogic.formats.demonstrations import Observation
from scenelogic.formats.pictures import ImageArray
from scenelogic.scene import Box
from scenelogic.scene.geometry import enclose_boxes, get_center

_MARGIN, _GUTTER, _CROP_SIZE, _ARROWHEAD_SIZE = 0.25, 6, 320, 14


def tile_horizontally(images: Sequence[ImageArray]) -> ImageArray:
    height = max(len(image) for image in images)
    padded = [np.pad(image, ((0, height - len(image)), (0, _GUTTER), (0, 0)), constant_values=255) for image in images]
    return np.concatenate(padded, axis=1)[:, :-_GUTTER]


def _locate_objects(observation: Observation, objects: Sequence[str]) -> tuple[ImageArray, list[Box]] | None:
    """Return the first camera's image that has boxes for all `objects`, and those boxes."""
    for camera, image in enumerate(observation.pictures):
        boxes = [box for name in objects if (box := observation.box(name, camera))]
        if objects and len(boxes) == len(objects):
            return image, boxes
    return None


def crop_objects(observation: Observation, objects: Sequence[str]) -> ImageArray:
    """Return a crop around `objects` or, if they have no boxes, every camera's whole image."""
    if not (found := _locate_objects(observation, objects)):
        return tile_horizontally(observation.pictures)
    return crop_region(Region(found[0], enclose_boxes(*found[1])), _MARGIN)


def crop_annotated(observation: Observation, objects: Sequence[str]) -> ImageArray:
    """Return a square crop around `objects`, annotated with their names and an arrow from each to the next."""
    if not (found := _locate_objects(observation, objects)):
        return shrink_image(tile_horizontally(observation.pictures), 2 * _CROP_SIZE)
    pixels, corners = found[0], np.array(found[1])
    first, last, size = corners[:, :2].min(0), corners[:, 2:].max(0), np.array(pixels.shape[1::-1])
    sides = np.minimum(max(1.3 * (last - first).max(), 0.4 * size.max()), size)
    origin = np.clip((first + last - sides) / 2, 0, size - sides)
    scale = _CROP_SIZE / sides.max()
    output_size = tuple(np.maximum(sides * scale, 1).astype(int).tolist())
    image = Image.fromarray(pixels).resize(output_size, box=(*origin, *np.minimum(origin + sides, size)))
    boxes = {name: (Box(*(box - np.tile(origin, 2)) * scale),) for name, box in zip(objects, corners, strict=True)}
    for start, end in itertools.pairwise(np.array(get_center(boxes[name][0])) for name in objects):
        _draw_arrow(ImageDraw.Draw(image), start, end)
    return annotate_objects(Observation((np.asarray(image),), boxes=boxes))


def _draw_arrow(draw: ImageDraw.ImageDraw, start: NDArray[np.float64], end: NDArray[np.float64]) -> None:
    direction = _ARROWHEAD_SIZE * (end - start) / max(np.linalg.norm(end - start), _ARROWHEAD_SIZE)
    normal = np.array([-direction[1], direction[0]]) / 2
    for color, width in (("white", 5), ("black", 2)):
        for tail in (start, end - direction + normal, end - direction - normal):
            draw.line([*tail, *end], color, width)


def annotate_objects(observation: Observation, heading: str = "") -> ImageArray:
    """Return every camera's image side by side, with the objects' boxes and names drawn on it."""
    views = []
    for camera, pixels in enumerate(observation.pictures):
        image = Image.fromarray(pixels)
        draw, font = ImageDraw.Draw(image), ImageFont.load_default(max(max(image.size) // 30, 11))
        labels = [(heading, (4.0, 2.0))]
        for name in observation.boxes:
            if box := observation.box(name, camera):
                draw.rectangle(box, outline=(11, 92, 173))
                width = draw.textlength(name, font)
                left = box.right + 3 if box.right + 3 + width < image.width else box.left - 3 - width
                # Beside a large box, a name would seem to belong to its neighbor.
                left = box.left + 3 if box.right - box.left > 1.2 * width else left
                labels.append((name, (max(left, 0), box.top)))
        for text, corner in labels:
            draw.text(corner, text, "black", font, stroke_width=1, stroke_fill="white")
        views.append(np.asarray(image))
    return tile_horizontally(views)
