"""The probabilities of the values of an attribute, such as a colour, a material or an activity."""

from collections import defaultdict
from collections.abc import Mapping

from scenelogic.answering.photos.references import Subject
from scenelogic.backends.protocols import Prompt
from scenelogic.perception.grounding import Grounding
from scenelogic.scene.taxonomy import ATTRIBUTE_VALUES, CANONICAL_NAMES, MATERIAL_ADJECTIVES

# For each attribute, the question and the start of the reply. `it` is the subject and `be` its copula.
_PROMPTS = {
    "color": ("What is the color of {it}?", "{It} {be}"),
    "material": ("What {be} {it} made of?", "{It} {be} made of"),
    "activity": ("What {be} {it} doing?", "{It} {be}"),
    "location": ("Where {be} {it}?", ""),
    "type": ("What kind of thing {be} {it}?", ""),
    "place": ("Which place is this?", "This is a"),
    "room": ("Which room is this?", "This is a"),
    "weather": ("How is the weather?", "The weather is"),
}
# The candidates of these attributes are only the common values, so the model may also give another.
_OPEN_ATTRIBUTES = ("place", "room", "shape", "pattern")


def score_attribute(grounding: Grounding, subject: Subject, attribute: str) -> dict[str, float]:
    """Return the probabilities of the values of `attribute`, which sum to at most 1. Any word is an attribute."""
    candidates = ATTRIBUTE_VALUES.get(attribute, ())
    default = ("What is the {attribute} of {it}?", "{It} {be}" if candidates else "")
    words = {"it": subject.text, "It": subject.text.capitalize(), "be": subject.copula, "attribute": attribute}
    question, answer_start = (text.format(**words) for text in _PROMPTS.get(attribute, default))
    if not candidates:
        return merge_synonyms(grounding.score_answers(Prompt(question, is_open=True), subject.view))
    scores = grounding.score_answers(Prompt(question, candidates, answer_start=answer_start), subject.view)
    if attribute in _OPEN_ATTRIBUTES or attribute in ("material", "activity"):
        free = merge_synonyms(grounding.score_answers(Prompt(question, is_open=True), subject.view))
        if free and (best := max(free, key=free.__getitem__)) not in scores and free[best] > 0.4:
            return free
    return normalize(scores)


def merge_synonyms(scores: Mapping[str, float]) -> dict[str, float]:
    """Return `scores` with leading articles removed, and the probabilities of synonyms added under one name."""
    merged: dict[str, float] = defaultdict(float)
    for answer, probability in scores.items():
        first, _, rest = answer.partition(" ")
        answer = rest if first in ("a", "an", "the") and rest else answer
        merged[CANONICAL_NAMES.get(answer) or MATERIAL_ADJECTIVES.get(answer, answer)] += probability
    return dict(merged)


def normalize(scores: Mapping[str, float]) -> dict[str, float]:
    total = sum(scores.values())
    return {answer: score / total for answer, score in scores.items()}
