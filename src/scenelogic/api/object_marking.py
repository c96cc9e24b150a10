"""Finds the objects of a demonstration or task that has no boxes, by grounding their descriptors."""

from dataclasses import replace

from scenelogic.api.options import Options
from scenelogic.errors import InputError, quote_text
from scenelogic.formats.demonstrations import Demonstration
from scenelogic.formats.files import get_natural_sort_key
from scenelogic.formats.pictures import ImageArray
from scenelogic.scene import Box
from scenelogic.scene.geometry import compute_mutual_coverage

_MIN_DETECTION_PROBABILITY = 0.3
_MAX_SHARED_AREA = 0.7


def can_mark_objects(demo: Demonstration) -> bool:
    """Return whether `demo` has descriptors and images, and no other description of its states."""
    has_labels = any(state.boxes or state.features or state.atoms for state in demo.states)
    return bool(demo.descriptors and demo.states[0].pictures) and not has_labels


def mark_objects(demo: Demonstration, options: Options) -> Demonstration:
    """Return `demo` with a box in its first state for each object that has a descriptor."""
    first = demo.states[0]
    views = [_locate_descriptors(image, demo, options) for image in first.pictures]
    boxes = {name: tuple(view.get(name) for view in views) for name in demo.descriptors}
    return replace(demo, states=(first._replace(boxes=boxes), *demo.states[1:]))


def _locate_descriptors(image: ImageArray, demo: Demonstration, options: Options) -> dict[str, Box]:
    """Return a distinct box for each descriptor. Objects that share one are assigned from left to right."""
    from scenelogic.api.seeing import open_grounding, perceive_scene

    options = replace(options, perceiver="photo", weights=None)
    if (grounding := open_grounding(perceive_scene(image, options), options)) is None:
        raise InputError(
            f"{demo.name} has no boxes, and this labeller cannot locate {quote_text(min(demo.descriptors))}"
        )
    located: dict[str, Box] = {}
    for phrase in sorted(set(demo.descriptors.values())):
        names = sorted(
            (name for name in demo.descriptors if demo.descriptors[name] == phrase), key=get_natural_sort_key
        )
        detections = grounding.detect(phrase.split()[-1].lower())
        boxes = [detection.box for detection in detections if detection.probability >= _MIN_DETECTION_PROBABILITY]
        boxes.sort(key=lambda box: -float(grounding.score_texts([phrase], box)[0]))
        if len(boxes) < len(names):
            boxes += [detection.box for detection in grounding.locate(phrase)]
        chosen: list[Box] = []
        for box in boxes:
            if all(compute_mutual_coverage(box, other) < _MAX_SHARED_AREA for other in (*located.values(), *chosen)):
                chosen.append(box)
        located |= dict(zip(names, sorted(chosen[: len(names)]), strict=False))
    return located
