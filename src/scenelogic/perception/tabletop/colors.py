"""Weakens or removes the colors of a tabletop's objects if the image is faded or monochrome."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from scenelogic.perception.photo.colors import is_monochrome
from scenelogic.perception.tabletop.floor import Floor
from scenelogic.scene import Box, SceneObject

# The highest chroma on any object, out of 255. CLEVR's palette exceeds the upper value at full saturation.
_FADED_CHROMA, _SATURATED_CHROMA = 36.0, 50.0
# The network's weight in a faded image. The rest is spread evenly over the colors.
_FADED_WEIGHT = 0.5
# The lamps are tinted, so even grey objects on a grey floor vary in hue and chroma by more than this.
_MIN_HUE_VARIATION, _MIN_FLOOR_CHROMA = 3.5, 2.8


def discount_colors(
    objects: Sequence[SceneObject], boxes: Sequence[Box], floor: Floor, colors: Sequence[str]
) -> list[SceneObject]:
    """Return `objects` with color probabilities that are no sharper than the image's saturation supports.

    Args:
        objects: The objects as the network classified them.
        boxes: Their boxes, in the pixels of the image that `floor` was made from.
        floor: That image's statistics.
        colors: Every value of the color attribute.
    """
    on_objects = floor.get_mask(boxes)
    chroma = float(floor.chroma[on_objects].max(initial=0))
    is_saturated = chroma >= _SATURATED_CHROMA
    if not objects or (is_saturated and not floor.is_tinted):
        return list(objects)
    is_toned = floor.is_tinted and is_monochrome(floor.sample[::2, ::2].reshape(-1, 3))
    if is_toned or _measure_hue_variation(floor, on_objects | floor.is_empty) < max(_MIN_HUE_VARIATION, 0.2 * chroma):
        return [_replace_color(member, None) for member in objects]
    if is_saturated or _has_only_gray_objects(chroma, floor.chroma[floor.is_empty & ~on_objects]):
        return list(objects)
    weight = float(np.interp(chroma, (_FADED_CHROMA, _SATURATED_CHROMA), (_FADED_WEIGHT, 1.0)))
    discounted = []
    for member in objects:
        probabilities = member.attributes["color"]
        mixture = {name: round(weight * probabilities.get(name, 0) + (1 - weight) / len(colors), 4) for name in colors}
        # Any color fades to grey.
        is_unknown = chroma <= _FADED_CHROMA and member.value("color") == "gray"
        discounted.append(_replace_color(member, None if is_unknown else mixture))
    return discounted


def _has_only_gray_objects(object_chroma: float, floor_chromas: NDArray[np.float32]) -> bool:
    """Return whether the objects are as unsaturated as an unfaded floor. Fading would desaturate the floor too."""
    if not floor_chromas.size:
        return False
    return bool(np.quantile(floor_chromas, 0.9) > _MIN_FLOOR_CHROMA and object_chroma < 1.5 * floor_chromas.max())


def _measure_hue_variation(floor: Floor, mask: NDArray[np.bool_]) -> float:
    """Return the largest tint in `mask` that brightness does not predict, as it does in a grey or sepia image."""
    tints, powers = floor.cells[mask] - floor.level[mask, None], np.vander(floor.level[mask] / 255, 4)
    return float(np.abs(tints - powers @ np.linalg.lstsq(powers, tints)[0]).max(initial=0))


def _replace_color(member: SceneObject, probabilities: dict[str, float] | None) -> SceneObject:
    attributes = {**member.attributes, "color": probabilities}
    return replace(member, attributes={name: values for name, values in attributes.items() if values})
