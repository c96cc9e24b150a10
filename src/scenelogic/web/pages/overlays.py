"""The interactive overlay of a scene's objects on its image."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scenelogic.formats.pictures import ImageArray
from scenelogic.rendering.overlay import get_base_image, position_labels
from scenelogic.scene import Box, Scene
from scenelogic.web.context import JobContext
from scenelogic.web.views import Highlight, Marker, Overlay

# Fractions of the image's width, which match the font size in static/style.css.
_LABEL_HEIGHT, _CHARACTER_WIDTH = 0.038, 0.017


class LabelledBox(NamedTuple):
    object_id: int
    box: Box
    label: str
    is_uncertain: bool = False


def build_overlay(
    context: JobContext,
    scene: Scene,
    pixels: ImageArray | None,
    title: str,
    highlights: Sequence[Highlight],
    selected_index: int | None = None,
) -> Overlay:
    """Return `highlights` under the objects of `scene`, which are drawn on `pixels` or else on a render."""
    pixels, scene = get_base_image(scene, pixels)
    highlighted_ids = {object_id for highlight in highlights for object_id in highlight.object_ids or ()}
    boxes = [
        LabelledBox(obj.id, obj.box, str(obj.id), not obj.present)
        for obj in scene.objects
        if obj.box and (obj.plausible or obj.id in highlighted_ids)
    ]
    return build_box_overlay(context, pixels, boxes, title, highlights)._replace(selected_index=selected_index)


def build_box_overlay(
    context: JobContext,
    pixels: ImageArray | None,
    boxes: Sequence[LabelledBox],
    title: str,
    highlights: Sequence[Highlight],
) -> Overlay:
    """Return `highlights` under `pixels`, on which `boxes` are drawn with labels that avoid each other."""
    if pixels is None:
        return Overlay(None, (0, 0), (), title, highlights, None)
    height, width = pixels.shape[:2]
    label_widths = [_CHARACTER_WIDTH * (len(item.label) + 1) for item in boxes]
    label_sizes = [(label_width * width, _LABEL_HEIGHT * width) for label_width in label_widths]
    positions = position_labels([item.box for item in boxes], label_sizes, (width, height))
    markers = [
        Marker(
            object_id,
            np.divide(box, (width, height) * 2).tolist(),
            label,
            (x / width, y / height),
            label_width,
            is_uncertain,
        )
        for (object_id, box, label, is_uncertain), (x, y), label_width in zip(
            boxes, positions, label_widths, strict=True
        )
    ]
    return Overlay(context.publish_image(pixels), (width, height), markers, title, highlights, None)
