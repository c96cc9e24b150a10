"""The probability that an image with a grey floor is a tabletop, given the tabletop parser's detections."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scenelogic.errors import CannotTellError
from scenelogic.scene import SceneObject
from scenelogic.scene.support import find_column_pairs

CONFIDENT = 0.995
# Each feature of a tabletop has probability 0.5 at its threshold, and its odds change by e over one scale.
_CONFIDENCE_THRESHOLD, _CONFIDENCE_SCALE = math.log(CONFIDENT / (1 - CONFIDENT)), 0.5
_TEXTURE_THRESHOLD, _LOG_TEXTURE_SCALE, _LOGIT_PER_SOLID = 0.16, 0.06, 2.5
MISFIT_THRESHOLD, _MISFIT_SCALE = 0.16, 0.012
_UNEXPLAINED_THRESHOLD, _UNEXPLAINED_SCALE = 14, 2.0
# With a confident solid in view, neither perceiver is reliable: the photo detector has no class for solids, and the
# tabletop parser has none for anything else. These bounds keep either one's answers under a confidence of 0.6.
_MIN_FIT_PROBABILITY, _MIN_EXPLAINED_PROBABILITY = 0.45, 0.55


class NotTabletopError(CannotTellError):
    """The image is more likely a photo. `probability` is the probability that it is a tabletop."""

    def __init__(self, reason: str, probability: float = 0.0) -> None:
        super().__init__(reason)
        self.probability = probability


class Routing(NamedTuple):
    """The probability of a tabletop, and the strongest reason against it."""

    probability: float
    reason: str


def estimate_routing(
    objects: Sequence[SceneObject], misfit: float, unexplained_cell_count: int, texture: float
) -> Routing:
    """Combine four features: a confident solid, a rendered floor, sizes that fit the camera, and no other object.

    Args:
        objects: The parser's detections.
        misfit: The median log error of the objects' sizes and aspect ratios.
        unexplained_cell_count: See `Floor.count_unexplained_cells`.
        texture: See `Floor.measure_texture`.
    """
    stacked_ids = {object_id for pair in find_column_pairs(objects) for object_id in pair}
    confidences = [_compute_confidence(member, is_in_stack=member.id in stacked_ids) for member in objects]
    confidence = min(max(confidences, default=0.0), 1 - 1e-6)
    logit = math.log(confidence / (1 - confidence)) if confidence else -math.inf
    has_solid = _sigmoid((logit - _CONFIDENCE_THRESHOLD) / _CONFIDENCE_SCALE)
    # Heavy compression and tight crops add texture too, which many confident solids outweigh.
    solid_count = sum(value > CONFIDENT for value in confidences)
    texture_logit = math.log(_TEXTURE_THRESHOLD / max(texture, 1e-3)) / _LOG_TEXTURE_SCALE
    is_rendered = _sigmoid(texture_logit + _LOGIT_PER_SOLID * max(solid_count - 1, 0))
    fits = max(_sigmoid((MISFIT_THRESHOLD - misfit) / _MISFIT_SCALE), _MIN_FIT_PROBABILITY)
    is_explained = _sigmoid((_UNEXPLAINED_THRESHOLD - unexplained_cell_count) / _UNEXPLAINED_SCALE)
    is_explained = max(is_explained, _MIN_EXPLAINED_PROBABILITY)
    _, reason = min(
        (has_solid, "the image shows no clear cube, sphere or cylinder"),
        (is_rendered, "the floor has the texture of a real surface"),
        (fits, "the objects' sizes do not fit the tabletop's camera"),
        (is_explained, "the image shows things other than cubes, spheres and cylinders"),
    )
    return Routing(round(has_solid * is_rendered * min(fits, is_explained), 2), reason)


def _compute_confidence(member: SceneObject, *, is_in_stack: bool) -> float:
    """Return the joint probability of `member` and its attributes, except those that are uncertain on tabletops too.

    Fading makes color uncertain. A stack hides the top faces, whose reflections identify the material.
    """
    ignored = ("color", "material") if is_in_stack else ("color",)
    probabilities = (max(values.values()) for name, values in member.attributes.items() if name not in ignored)
    return member.existence * math.prod(probabilities)


def _sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)
