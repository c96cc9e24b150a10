"""Judges whether an edit left a photo natural. It sees neither the prompt nor the plan, only the two images."""

import math
from collections.abc import Sequence

from scenelogic.backends.editing import Edit
from scenelogic.backends.protocols import Prompt
from scenelogic.perception.grounding import Grounding

_QUESTION = Prompt("Is anything in this image floating, cut off or distorted?", ("yes", "no"))
_CAPTIONS = ("a photo", "a badly photoshopped image", "a crude cut and paste collage", "a blurry smudge")
_QUESTION_WEIGHT = 2.0
# The largest accepted rise in `score_artifacts`. An unusual colour or an empty space raises it even if well made.
_MAX_INCREASE, _MAX_INCREASE_BY_KIND = 1.2, {"recolor": 3.0, "remove": 1.7}


def score_artifacts(grounding: Grounding) -> float:
    """Return how crudely edited a photo looks to SigLIP and the vision-language model, as a sum of logits.

    The score depends on the photo's subject and style, so only its change is meaningful.
    """
    answers, logits = grounding.score_answers(_QUESTION), grounding.score_texts(_CAPTIONS)
    log_odds = math.log((answers["yes"] + 1e-6) / (answers["no"] + 1e-6))
    return _QUESTION_WEIGHT * log_odds + float(logits[1:].mean() - logits[0])


def is_natural(before: Grounding, after: Grounding, edits: Sequence[Edit]) -> bool:
    """Return whether the photo `after` looks about as natural as `before`, from which `edits` made it."""
    limit = min(_MAX_INCREASE_BY_KIND.get(edit.kind, _MAX_INCREASE) for edit in edits)
    return score_artifacts(after) - score_artifacts(before) <= limit
