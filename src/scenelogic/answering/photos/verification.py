"""The log odds that something exists, or that a condition holds."""

import math

from scenelogic.answering.photos.attributes import score_attribute
from scenelogic.answering.photos.phrases import flatten_objects, get_copula, write_condition, write_reference
from scenelogic.answering.photos.references import ReferenceResolver, Subject, is_geometric
from scenelogic.backends.protocols import Prompt
from scenelogic.language import Node
from scenelogic.perception.grounding import Detection, Grounding
from scenelogic.scene import Box
from scenelogic.scene.taxonomy import ANTONYMS, ATTRIBUTE_VALUES

# Above this probability a detection is accepted without consulting another model.
_CERTAIN_DETECTION = 0.93


def to_logit(probability: float) -> float:
    return math.log((probability + 0.01) / (1.01 - probability))


def ask_yes_or_no(grounding: Grounding, question: str, view: Box | None = None) -> float:
    """Return the vision-language model's log odds of "yes"."""
    scores = grounding.score_answers(Prompt(question, ("yes", "no")), view)
    return to_logit(scores["yes"] / (scores["yes"] + scores["no"]))


def verify_noun(grounding: Grounding, noun: Node) -> float:
    """Return the log odds that the photo shows the `detect` node `noun`, from every model that can tell."""
    lemma = flatten_objects(noun).lemma
    detected = max((detection.probability for detection in grounding.detect(lemma)), default=0)
    if detected > _CERTAIN_DETECTION and (grounding.get_categories(lemma) or grounding.classifies(lemma)):
        return to_logit(detected)
    logit = ask_yes_or_no(grounding, f"{get_copula(noun).capitalize()} there {write_reference(noun)} in the image?")
    logit = 0.8 * logit + 0.35 * (grounding.get_peak_logit(lemma) - 4.5)
    return logit + 0.35 * to_logit(detected) * grounding.has_detector_for(lemma)


def verify_existence(resolver: ReferenceResolver, objects: Node) -> float:
    """Return the log odds that `objects` is not empty."""
    grounding, description = resolver.grounding, flatten_objects(objects)
    noun = Node("detect", (Node(description.noun),))
    logits = [] if description.noun in ("thing", "image") else [verify_noun(grounding, noun)]
    if not all(map(is_geometric, description.conditions)) or not logits:
        question = f"{get_copula(objects).capitalize()} there {write_reference(objects)} in the image?"
        logits.append(ask_yes_or_no(grounding, question))
    if geometric := [condition for condition in description.conditions if is_geometric(condition)]:
        candidates = resolver.resolve(noun)
        fit = max(
            math.prod(resolver.score_geometry(detection.box, condition) for condition in geometric)
            * min(2 * detection.probability / candidates[0].probability, 1)
            for detection in candidates
        )
        logits.append(to_logit(fit))
    return min(logits)


def verify_condition(
    resolver: ReferenceResolver, subject: Subject, referents: list[Detection], condition: Node
) -> float:
    """Return the log odds that `condition` holds for `referents`, which prompts refer to as `subject`."""
    grounding = resolver.grounding

    def ask(predicate: str) -> float:
        return ask_yes_or_no(grounding, f"{subject.copula.capitalize()} {subject.text} {predicate}?", subject.view)

    match condition.name, condition.args:
        case "negate", (inner,):
            return -verify_condition(resolver, subject, referents, inner)
        case "both" | "either", parts:
            logits = [verify_condition(resolver, subject, referents, part) for part in parts]
            return min(logits) if condition.name == "both" else max(logits)
        case "same_as", (attribute, other):
            first = score_attribute(grounding, subject, attribute.name)
            second = score_attribute(grounding, resolver.get_subject(other), attribute.name)
            # The Bhattacharyya coefficient is near 1 for equal distributions, even if they are flat.
            return to_logit(sum(math.sqrt(share * second.get(value, 0)) for value, share in first.items()) ** 3)
        case "is", (word,) if word.name in ATTRIBUTE_VALUES["color"]:
            colors = score_attribute(grounding, subject, "color")
            return 0.5 * ask(word.name) + 0.7 * (math.log(colors[word.name] / max(colors.values()) + 1e-3) + 1)
        case "is", (word,) if word.name in ANTONYMS:
            # The model tends to agree with whatever is asked, which cancels in the difference.
            return ask(word.name) - 0.8 * ask(ANTONYMS[word.name])
        case "is", _:
            return ask(write_condition(condition)) - 0.3
    logits = []
    if condition.name in ("related_to", "target_of") and condition.args[1].name not in ("the", "best", "image"):
        logits.append(verify_existence(resolver, condition.args[1]) + 1)
    if is_geometric(condition):
        fits = [resolver.score_geometry(detection.box, condition) * detection.probability for detection in referents]
        return min([*logits, to_logit(sum(fits) / sum(detection.probability for detection in referents))])
    return min([*logits, ask(write_condition(condition)) + 0.5 * (condition.name != "is_a")])
