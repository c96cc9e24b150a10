"""Turns a model's probability of its answer into the probability that the answer is right."""

from scenelogic.answering.photos.verification import to_logit
from scenelogic.perception.grounding.service import sigmoid

# The slope and intercept of a logistic regression for each kind of answer. docs/photos.md gives the method.
_COEFFICIENTS = {
    "boolean": (0.63, 0.0),
    "choose": (0.42, 0.0),
    "name": (0.7, -1.04),
    "query": (0.63, -0.55),
    "count": (1.0, 0.0),
    "whole_image_boolean": (0.75, 0.0),
    "whole_image_text": (0.7, -0.1),
}


def calibrate(kind: str, probability: float) -> float:
    """Return the confidence of an answer of `kind` to which the models gave `probability`."""
    slope, intercept = _COEFFICIENTS[kind]
    return sigmoid(slope * to_logit(probability) + intercept)
