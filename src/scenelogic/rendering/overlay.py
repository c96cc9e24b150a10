"""Annotation of an image with a scene's boxes and labels."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFont

from scenelogic.errors import InputError
from scenelogic.formats.pictures import ImageArray
from scenelogic.scene import Scene, tabletop

type _Selection = Collection[int] | None

_COLOR, _UNCERTAIN_COLOR = (255, 255, 255), (255, 176, 46)
# Further rows for a label, in label heights below the top of its box, nearest first.
_LABEL_ROW_OFFSETS = sorted(range(-8, 8), key=abs)


def get_base_image(scene: Scene, image: ImageArray | None) -> tuple[ImageArray | None, Scene]:
    """Return an image to annotate and its scene: `image` if given, or else a render of a posed `scene`."""
    if image is not None or not scene.objects or not all(obj.pose for obj in scene.objects):
        return image, scene
    from scenelogic.rendering.tabletop import render

    camera = scene.camera or (tabletop.CAMERA if scene.frame.units == tabletop.FRAME.units else None)
    try:
        rendering = render(replace(scene, camera=camera, relations={}))
    except InputError:
        return None, scene
    return rendering.picture, rendering.scene


def draw_objects(image: ImageArray, scene: Scene, selected: _Selection = None, side: int = 960) -> ImageArray:
    """Draw every object's box and label or, given `selected` ids, highlight those and dim the rest.

    The result's longer side is `side` pixels.
    """
    return make_overlay_renderer(image, scene, side)(selected)


def make_overlay_renderer(image: ImageArray, scene: Scene, side: int = 960) -> Callable[[_Selection], ImageArray]:
    """Return `draw_objects` as a function of `selected`. The resize, which dominates the time, is done once."""
    scale = side / max(image.shape[:2])
    size = max(round(image.shape[1] * scale), 1), max(round(image.shape[0] * scale), 1)
    canvas = Image.fromarray(image).resize(size, Image.Resampling.BICUBIC, reducing_gap=2.0)
    return lambda selected: _draw_boxes(canvas.copy(), scale, scene, selected)


def draw_thumbnail(image: ImageArray, boxes: Iterable[Sequence[float]], side: int) -> ImageArray:
    """Return `image`, reduced to at most `side` pixels a side, with each (left, top, right, bottom) box outlined."""
    canvas = Image.fromarray(image)
    canvas.thumbnail((side, side))
    draw, scale = ImageDraw.Draw(canvas), max(canvas.size) / max(image.shape[:2])
    for box in boxes:
        left, top, right, bottom = np.nan_to_num(np.multiply(box, scale)).clip(0, side).tolist()
        outline = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
        draw.line(outline, fill="black", width=5)
        draw.line(outline, fill=_UNCERTAIN_COLOR, width=3)
    return np.asarray(canvas)


def _draw_boxes(canvas: Image.Image, scale: float, scene: Scene, selected: _Selection) -> ImageArray:
    size = canvas.size
    objects = [obj for obj in scene.objects if (obj.plausible if selected is None else obj.id in selected)]
    boxes = [(obj, tuple(round(edge * scale) for edge in obj.box)) for obj in objects if obj.box]
    if selected is not None:
        bright, canvas = canvas, ImageEnhance.Brightness(canvas).enhance(0.45)
        for _, (left, top, right, bottom) in boxes:
            clipped = max(left, 0), max(top, 0), min(right, size[0]), min(bottom, size[1])
            if clipped[0] < clipped[2] and clipped[1] < clipped[3]:
                canvas.paste(bright.crop(clipped), clipped[:2])
    draw, font = ImageDraw.Draw(canvas), ImageFont.load_default(15 if selected is None else max(size) // 28)
    for obj, box in boxes:
        draw.rectangle(box, outline=_COLOR if obj.present else _UNCERTAIN_COLOR, width=2)
    labels = [
        f"{obj.id} {scene.describe(obj)}{'' if obj.present else '?'}" if selected is None else str(obj.id)
        for obj, _ in boxes
    ]
    sizes = [(width + 6, height + 4) for _, _, width, height in (draw.textbbox((0, 0), text, font) for text in labels)]
    positions = position_labels([box for _, box in boxes], sizes, size)
    for (obj, _), label, (width, height), (x, y) in zip(boxes, labels, sizes, positions, strict=True):
        draw.rectangle((x, y, x + width, y + height), fill=_COLOR if obj.present else _UNCERTAIN_COLOR)
        draw.text((x + 3, y + 1), label, fill="black", font=font)
    return np.asarray(canvas)


def position_labels(
    boxes: Sequence[Sequence[float]], label_sizes: Sequence[tuple[float, float]], image_size: tuple[int, int]
) -> list[tuple[float, float]]:
    """Return the top left corner of each box's label: the nearest to its box that overlaps the earlier labels least."""
    occupied = np.empty((0, 4))
    for (left, top, right, bottom), (width, height) in zip(boxes, label_sizes, strict=True):
        rows = [top - height, top, bottom - height, bottom, *(top + step * height for step in _LABEL_ROW_OFFSETS)]
        corners = np.array([(x, y) for y in rows for x in (left, right - width)])
        corners = corners.clip(0, np.maximum(np.subtract(image_size, (width, height)), 0))
        candidates = np.hstack([corners, corners + np.array([width, height])])[:, None]
        overlaps = np.minimum(candidates[..., 2:], occupied[:, 2:]) - np.maximum(candidates[..., :2], occupied[:, :2])
        occupied = np.vstack([occupied, candidates[overlaps.clip(0).prod(axis=2).sum(axis=1).argmin()]])
    return [(x, y) for x, y in occupied[:, :2].tolist()]
