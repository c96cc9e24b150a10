"""Short true and false prompts about a photo, derived from its annotated boxes: objects, counts and positions."""

import random
from collections.abc import Iterator, Sequence

from scenelogic.checking.questions import add_article
from scenelogic.english.words import pluralize_noun
from scenelogic.evaluation.find_accuracy import group_boxes
from scenelogic.scene import Scene
from scenelogic.scene.geometry import get_center

_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six")
# As fractions of the photo: the smallest object, and the offsets that make a relation and a side unambiguous.
_MIN_AREA, _MIN_RELATION_OFFSET, _MIN_SIDE_OFFSET = 0.02, 0.25, 0.15


def derive_prompts(scene: Scene, distractors: Sequence[str], seed: str) -> Iterator[tuple[str, bool]]:
    """Yield each prompt and whether it holds in `scene`. An absent class is drawn from `distractors`."""
    assert scene.size is not None
    boxes, rng, (width, height) = group_boxes(scene), random.Random(seed), scene.size
    names = [
        name
        for name, group in boxes.items()
        if len(group) < len(_NUMBER_WORDS) - 1 and all(box.area > _MIN_AREA * width * height for box in group)
    ]
    if not names:
        return
    name, prefix = rng.choice(names), rng.choice(["", "a photo of "])
    for count in (len(boxes[name]), len(boxes[name]) + 1):
        yield f"{prefix}{_NUMBER_WORDS[count]} {pluralize_noun(name) if count > 1 else name}", count == len(boxes[name])
    absent = rng.choice([other for other in distractors if other not in boxes] or ["unicorn"])
    if rng.random() < 0.5:
        yield prefix + add_article(name), True
        yield f"{prefix}{add_article(name)} and {add_article(absent)}", False
    centers = sorted(
        (get_center(boxes[name][0])[0] / width, add_article(name)) for name in names if not boxes[name][1:]
    )
    if not centers:
        return
    (left_x, left), (right_x, right) = centers[0], centers[-1]
    for side in ("left", "right"):
        if right_x - left_x > _MIN_RELATION_OFFSET:
            yield f"{prefix}{left} {side} of {right}", side == "left"
        elif abs(left_x - 0.5) > _MIN_SIDE_OFFSET:
            yield f"{prefix}{left} on the {side}", (left_x < 0.5) == (side == "left")
