"""Measures the perception of stacked objects on new renders, because CLEVR has no stacks."""

from collections import Counter
from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from scenelogic.api import Options, ask, see
from scenelogic.evaluation.metrics import RateCounter
from scenelogic.rendering.studio import Studio
from scenelogic.rendering.tabletop import render
from scenelogic.scene import Scene
from scenelogic.scene.support import find_column_pairs
from scenelogic.worlds.tabletop import Layout, sample_scene

_LAYOUT = Layout(fewest=2, most=8, stacking=0.35)
# Keeps these seeds apart from those of the training images.
_STREAM = 2**31
_ORDER_ATTRIBUTES = "size", "color", "shape"


def score_stacks(render_count: int, options: Options | None, seed: int, counter: RateCounter) -> None:
    """Add to `counter` the results on `render_count` renders that each have one or more stacks."""
    for truth, studio in islice(_sample_stacked_scenes(seed), render_count):
        perceived = see(render(truth, studio).picture, options)
        contacts = _describe_contacts(truth)
        counter.add("stacks", "renders_with_every_stack_in_order", _describe_contacts(perceived) == contacts)
        is_ordered = _describe_contacts(perceived, _ORDER_ATTRIBUTES) == _describe_contacts(truth, _ORDER_ATTRIBUTES)
        counter.add("stacks", "in_order_ignoring_material", is_ordered)
        names = Counter(map(truth.describe, truth.objects))
        for upper, lower in (pair for pair in contacts if names[pair[0]] == names[pair[1]] == 1):
            for relation in ("on top of", "behind"):
                question = f"Is the {upper} {relation} the {lower}?"
                is_correct = ask(perceived, question).answer == ask(truth, question).answer
                counter.add("stacks", f"{relation.replace(' ', '_')}_its_support", is_correct)


def _sample_stacked_scenes(seed: int) -> Iterator[tuple[Scene, Studio]]:
    for index in count():
        rng = np.random.default_rng([seed, _STREAM, index])
        if find_column_pairs((scene := sample_scene(rng, _LAYOUT)).objects):
            yield scene, Studio().randomize(rng)


def _describe_contacts(scene: Scene, attributes: tuple[str, ...] = ()) -> Counter[tuple[str, str]]:
    """Count the descriptions of each object that rests on another and of its support, by `attributes` or by all."""
    names = {
        obj.id: " ".join(obj.value(name) for name in attributes if name in obj.attributes) or scene.describe(obj)
        for obj in scene.present
    }
    return Counter((names[upper], names[lower]) for upper, lower in find_column_pairs(scene.present, touching=True))
