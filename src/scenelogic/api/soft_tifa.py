"""Connects Soft-TIFA to the grounding service."""

from collections.abc import Sequence

from scenelogic.api import factories
from scenelogic.api.options import Options
from scenelogic.api.perceived_scene import PerceivedScene
from scenelogic.comparison.soft_tifa import SoftTifa, compute_soft_tifa
from scenelogic.errors import InputError
from scenelogic.perception.grounding import Grounding


def score_soft_tifa(scene: PerceivedScene, vqa_list: Sequence[tuple[str, str]], options: Options) -> SoftTifa:
    """Ask the labeller each question in `vqa_list` about the image of `scene`.

    Raises:
        InputError: `scene` has no image, or `options.labeller` cannot answer open questions.
        ModelError: The labeller cannot be loaded or run.
    """
    if scene.look is None:
        raise InputError("the Soft-TIFA scores of `vqa_list` need an image, not a scene file")
    if (models := factories.get_grounding_models(options)) is None:
        raise InputError("the Soft-TIFA scores of `vqa_list` need a vision-language model: choose another --labeller")
    return compute_soft_tifa(Grounding(scene, scene.look, models).score_answers, vqa_list)
