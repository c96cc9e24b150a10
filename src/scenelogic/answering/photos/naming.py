"""Names the object that a description fits: the vision-language model proposes nouns, and each is then grounded."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from scenelogic.answering.photos.attributes import merge_synonyms
from scenelogic.answering.photos.phrases import Description, flatten_objects, write_condition
from scenelogic.answering.photos.references import ReferenceResolver, Subject, is_geometric
from scenelogic.answering.photos.verification import to_logit, verify_condition
from scenelogic.backends.protocols import Prompt
from scenelogic.english.tagger import is_noun_phrase
from scenelogic.english.words import pluralize_noun, singularize_noun
from scenelogic.language import Node
from scenelogic.perception.grounding import Detection
from scenelogic.scene import Box
from scenelogic.scene.taxonomy import CANONICAL_NAMES, CLASS_SYNONYMS, NOUN_CLASSES

_ALL_NOUNS = tuple(dict.fromkeys(noun for nouns in NOUN_CLASSES.values() for noun in nouns))
_MAX_CANDIDATES, _MIN_RELATIVE_PRIOR = 6, 0.002


class Evidence(NamedTuple):
    """The terms of a candidate noun's score, or their weights."""

    answer_likelihood: float
    sentence_likelihood: float
    heatmap_peak: float
    detection: float
    geometry: float
    verification: float
    is_typed: float


# A multinomial logistic regression. docs/photos.md gives the method.
_WEIGHTS = Evidence(0.38, 0.2, 0.23, 0.16, 0.5, 0.5, 1.0)


class Name(NamedTuple):
    noun: str
    probability: float
    detection: Detection


def name_object(resolver: ReferenceResolver, objects: Node) -> Name | None:
    """Return the most probable name of what `objects` describes, or None if the model proposes no noun."""
    description, grounding = flatten_objects(objects), resolver.grounding
    typed = NOUN_CLASSES.get(CLASS_SYNONYMS.get(description.lemma, description.lemma), ())
    candidates = typed or (_ALL_NOUNS if description.noun == "thing" else ())
    candidates += tuple(pluralize_noun(noun) for noun in candidates if not noun.endswith("s"))
    question, answer_start, view = _write_question(resolver, objects)
    answers = merge_synonyms(grounding.score_answers(Prompt(question, candidates, is_open=True), view))
    second_opinion = {}
    if candidates:
        prompt = Prompt(
            f"What {description.lemma if typed else 'object'} is in the image?", candidates, answer_start="There is a"
        )
        if answer_start and not typed:
            prompt = Prompt(question, candidates, answer_start=answer_start)
        second_opinion = _sum_by_lemma(merge_synonyms(grounding.score_answers(prompt, view)))
    excluded = {description.lemma, *_list_anchor_nouns(description)}
    likelihoods = {
        noun: probability
        for noun, probability in _sum_by_lemma(answers).items()
        if noun not in excluded and is_noun_phrase(noun)
    }
    priors = {
        noun: probability * (second_opinion.get(noun, 0) + 0.02) ** 0.3 for noun, probability in likelihoods.items()
    }
    nouns = sorted(priors, key=lambda noun: -priors[noun])[:_MAX_CANDIDATES]
    nouns = [noun for noun in nouns if priors[noun] > _MIN_RELATIVE_PRIOR * priors[nouns[0]]]
    if not nouns:
        return None
    # The model's proposals ignore negation and comparison. Verifying other conditions again adds nothing.
    unheeded = [
        condition
        for condition in description.conditions
        if condition.name in ("negate", "same_as") and not is_geometric(condition)
    ]
    evidence, detections = [], []
    for noun in nouns:
        detection, fit = _locate_candidate(resolver, noun, objects)
        detected = max((detection.probability for detection in grounding.detect(noun)), default=0)
        subject = Subject(f"the {noun}", "is", view)
        verified = [verify_condition(resolver, subject, [detection], condition) for condition in unheeded]
        evidence.append(
            Evidence(
                math.log(likelihoods[noun] + 1e-4),
                math.log(second_opinion.get(noun, 0) + 1e-3),
                grounding.get_peak_logit(noun),
                to_logit(detected) * grounding.has_detector_for(noun),
                math.log(fit + 0.02),
                sum(verified),
                noun in typed,
            )
        )
        detections.append(detection)
    scores = np.array(evidence) @ np.array(_WEIGHTS)
    best = int(scores.argmax())
    probability = 1 / float(np.exp(scores - scores[best]).sum())
    return Name(_inflect(nouns[best], description, answers), probability, detections[best])


def _write_question(resolver: ReferenceResolver, objects: Node) -> tuple[str, str, Box | None]:
    """Return the question that asks for `objects`, the start of a reply if there is one, and the crop to show."""
    description = flatten_objects(objects)
    noun = description.noun
    is_class = CLASS_SYNONYMS.get(description.lemma, description.lemma) in NOUN_CLASSES
    asked = {"person": "Who", "thing": "What", "image": "What"}.get(
        noun, f"What {noun}" if is_class else f"What kind of {noun}"
    )
    if objects.name == "best":
        return f"{asked} is this?", "", resolver.resolve(objects)[0].box
    if not description.conditions:
        return f"{asked} is in the image?", "", None
    last = description.conditions[-1]
    if last.name == "target_of":
        subject = resolver.get_subject(last.args[1])
        relation = last.args[0].name
        answer_start = f"{subject.text.capitalize()} {subject.copula} {relation} a"
        return f"{asked} {subject.copula} {subject.text} {relation}?", answer_start, subject.view
    return f"{asked} is {' and '.join(map(write_condition, description.conditions))}?", "", None


def _locate_candidate(resolver: ReferenceResolver, noun: str, objects: Node) -> tuple[Detection, float]:
    """Return the box of `noun` that best fits the conditions of `objects`, and how well it does."""
    conditions = flatten_objects(objects).conditions
    if objects.name == "best":
        return resolver.resolve(objects)[0]._replace(noun=noun), 1
    detections = resolver.grounding.locate(noun)
    fits = [
        detection.probability
        / detections[0].probability
        * math.prod(resolver.score_geometry(detection.box, condition) for condition in conditions)
        for detection in detections
    ]
    return detections[int(np.argmax(fits))], max(fits)


def _list_anchor_nouns(description: Description) -> list[str]:
    """Return the nouns of the objects that `description` is relative to. "What is on the rug?" is not the rug."""
    anchors = [
        condition.args[1]
        for condition in description.conditions
        if condition.name in ("related_to", "target_of", "same_as")
    ]
    return [CANONICAL_NAMES.get(lemma := flatten_objects(anchor).lemma, lemma) for anchor in anchors]


def _sum_by_lemma(scores: dict[str, float]) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(float)
    for answer, probability in scores.items():
        lemma = singularize_noun(answer)
        sums[CANONICAL_NAMES.get(lemma, lemma)] += probability
    return sums


def _inflect(lemma: str, description: Description, answers: dict[str, float]) -> str:
    """Return the plural if the question has one, and otherwise the form that the model finds more probable."""
    is_plural = description.is_plural or answers.get(pluralize_noun(lemma), 0) > answers.get(lemma, 0)
    return pluralize_noun(lemma) if is_plural and not lemma.endswith("s") else lemma
