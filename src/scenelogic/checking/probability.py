"""Joins the probabilities of a prompt's requirements with a judgement of the whole prompt.

The weights are those of one logistic regression. docs/benchmarks.md gives the method.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scenelogic.perception.grounding.service import sigmoid

# A garbled image can resemble its prompt, yet people do not accept it. These captions measure how garbled it is.
ARTIFACT_CAPTIONS = (
    "a distorted, garbled image",
    "an abstract mess",
    "a blurry image",
    "a deformed ai generated image",
)

_ANSWER_WEIGHT, _SIMILARITY_WEIGHT, _ARTIFACT_WEIGHT = 0.45, 0.39, -0.25
# Each pair holds the value for a prompt that only a labeller judged, and for one that was measured entirely.
_REQUIREMENTS_WEIGHTS, _INTERCEPTS = (0.34, 0.81), (-0.25, 1.03)
# The SigLIP logits that are no evidence, and the offset at which the prompt's logit saturates.
_NEUTRAL_SIMILARITY, _NEUTRAL_ARTIFACTS, _MAX_SIMILARITY_OFFSET = 14, 5.7, 6
# The factor on the probability of the requirements if part of the prompt became none.
_UNCHECKED_FACTOR = 0.8


class Evidence(NamedTuple):
    """The conditional probability of one requirement.

    `is_measured` is true if a program or boxes evaluated it, and `is_detail` unless its kind is "object".
    """

    probability: float
    is_measured: bool
    is_detail: bool


class PromptJudgement(NamedTuple):
    """What the models say of a whole prompt.

    `answer` is a vision-language model's P(yes). `similarity` is SigLIP's logit of the prompt, and `artifacts` its mean
    logit of `ARTIFACT_CAPTIONS`. Each of those is None if it is no evidence.
    """

    answer: float
    similarity: float | None
    artifacts: float | None


def to_logit(probability: float) -> float:
    """Return the log odds of `probability`, smoothed so that 0 and 1 give finite values."""
    return math.log((probability + 0.005) / (1.005 - probability))


def pool_whole_prompt(judgement: PromptJudgement, evidence: Sequence[Evidence], *, has_unchecked: bool) -> float:
    """Return the probability that `judgement` gives a prompt. `evidence` only decides the weight of similarity."""
    logit = _ANSWER_WEIGHT * to_logit(judgement.answer)
    if judgement.similarity is not None:
        # Similarity is low for a true prompt that omits most of a photo, so it counts only for what was not measured.
        offset = _MAX_SIMILARITY_OFFSET * math.tanh(
            (judgement.similarity - _NEUTRAL_SIMILARITY) / _MAX_SIMILARITY_OFFSET
        )
        logit += _SIMILARITY_WEIGHT * (1 - _compute_measured_weight(evidence, has_unchecked)) * offset
    if judgement.artifacts is not None:
        logit += _ARTIFACT_WEIGHT * (judgement.artifacts - _NEUTRAL_ARTIFACTS)
    return sigmoid(logit)


def _compute_measured_weight(evidence: Sequence[Evidence], has_unchecked: bool) -> float:
    """Return a weight that is 1 if the whole prompt was measured, and falls quickly with each other requirement."""
    return (sum(item.is_measured for item in evidence) / max(len(evidence) + has_unchecked, 1)) ** 2


def join_probabilities(
    whole_prompt: float, evidence: Sequence[Evidence], parse_confidence: float, *, has_unchecked: bool
) -> float:
    """Return the calibrated probability that a prompt holds in a photo.

    Args:
        whole_prompt: The result of `pool_whole_prompt`.
        evidence: The requirements that were evaluated.
        parse_confidence: The probability that the requirements are the intended ones.
        has_unchecked: Whether part of the prompt became no requirement.

    Returns:
        The probability, which is `whole_prompt` if there is no evidence.
    """
    if not evidence:
        return whole_prompt
    # A labeller's answers are noisy and correlated with `whole_prompt`, so they have half the weight.
    factors = ((0.01 + 0.99 * item.probability) ** (1 if item.is_measured else 0.5) for item in evidence)
    product = math.prod(factors) * (_UNCHECKED_FACTOR if has_unchecked else 1)
    measured = _compute_measured_weight(evidence, has_unchecked)
    weight, intercept = (low + measured * (high - low) for low, high in (_REQUIREMENTS_WEIGHTS, _INTERCEPTS))
    logit = to_logit(whole_prompt) + weight * math.log((product + 0.001) / (1.03 - product)) + intercept
    # Whole-prompt models barely see counts, directions or negation, so only a doubtful parse excuses a measured fault.
    limits = (
        0.7 * (1 - parse_confidence) + 2 * item.probability for item in evidence if item.is_measured and item.is_detail
    )
    return sigmoid(logit) * min([1.0, *limits])
