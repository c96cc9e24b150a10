"""Verifies a statement's counts, absences, colours and positions on one photo, through the grounding service."""

import math

from scenelogic.english.statements.claims import Claim, Entity, ParsedPrompt
from scenelogic.perception.grounding import Detection, Grounding, spatial
from scenelogic.perception.grounding.service import PERSON_KINDS, compute_count_probability, sigmoid
from scenelogic.retrieval.claim_programs import list_counted_entities, list_modifiers
from scenelogic.retrieval.photo_query import is_basic_color

_RELATION_PHRASES = {"left": "to the left of", "right": "to the right of", "inside": "in"}
_REGIONS = {"left": "left", "right": "right", "above": "top", "below": "bottom", "center": "middle"}
# Classifying a crop takes one pass of SigLIP, so it is limited to the most probable detections.
_MAX_CROPS, _MIN_CROP_PROBABILITY = 6, 0.2
# The heatmap peak at which a noun is as likely present as absent.
_AMBIGUOUS_PEAK = 5.0
# Under this fraction of the photo, a person's crop classifies at chance, so any distant crowd would include "a child".
_MIN_CLASSIFIABLE_AREA = 0.01


def verify_statement(parsed: ParsedPrompt, grounding: Grounding, *, classify_people: bool) -> float:
    """Return the probability that the photo satisfies `parsed`, given that it shows every required noun's class.

    Claims that need a vision-language model, such as actions, are assumed to hold. Without `classify_people`, any
    person counts as "a man", unless men are counted.
    """
    verifier = _StatementVerifier(parsed, grounding, classify_people)
    anchors = {anchor for claim in parsed.claims if not claim.negated for anchor in claim.things[1:]}
    # An anchor's existence is already a factor of its subject's probability.
    return math.prod(
        verifier.score_count(entity)
        for entity in list_counted_entities(parsed)
        if entity.id not in anchors or entity.least > 1 or entity.most is not None or list_modifiers(parsed, entity)
    )


class _StatementVerifier:
    def __init__(self, parsed: ParsedPrompt, grounding: Grounding, classify_people: bool) -> None:
        self._parsed, self._grounding, self._classify_people = parsed, grounding, classify_people
        self._required = {entity.id for entity in list_counted_entities(parsed) if entity.least}

    def score_count(self, entity: Entity) -> float:
        """Return the probability that the number of objects that `entity` describes is within its bounds."""
        has_detector = self._has_detector(entity)
        if not has_detector and entity.most != 0 and not self._list_verifiable(entity):
            return 1
        # A heatmap merges neighbours, so it shows only whether there is any.
        bounds = (entity.least, entity.most) if has_detector or entity.most == 0 else (min(entity.least, 1), None)
        return compute_count_probability((member.probability for member in self._list_members(entity, ())), *bounds)

    def _has_detector(self, entity: Entity) -> bool:
        return entity.objects is not None or self._grounding.has_detector_for(entity.noun)

    def _list_verifiable(self, entity: Entity) -> list[Claim]:
        """Return the modifiers of `entity` to verify, with those that need no crop first."""

        def is_verifiable(claim: Claim) -> bool:
            if claim.kind == "relation":
                are_detected = all(self._has_detector(self._parsed.things[id]) for id in claim.things)
                return len(claim.things) == 2 and (
                    are_detected or claim.negated or claim.wanted[0] in ("left", "right")
                )
            if claim.kind == "place":
                return _REGIONS.keys() >= set(claim.wanted)
            return claim.negated or is_basic_color(claim, self._parsed)

        claims = filter(is_verifiable, list_modifiers(self._parsed, entity))
        return sorted(claims, key=lambda claim: claim.kind not in ("relation", "place"))

    def _list_members(self, entity: Entity, path: tuple[int, ...]) -> list[Detection]:
        """Return each detection with the probability that `entity` describes it. `path` breaks cycles."""
        members = self._detect(entity)
        for claim in self._list_verifiable(entity) if entity.id not in path else ():
            members.sort(key=lambda member: -member.probability)
            scores = self._score_claim(claim, members, (*path, entity.id))
            members = [
                member._replace(probability=member.probability * (1 - score if claim.negated else score))
                for member, score in zip(members, scores, strict=True)
            ]
        return members

    def _detect(self, entity: Entity) -> list[Detection]:
        grounding, noun = self._grounding, entity.noun if entity.values or not entity.objects else "thing"
        if not self._has_detector(entity):
            peaks = grounding.locate(noun)
            presence = 1 if entity.id in self._required else sigmoid(grounding.get_peak_logit(noun) - _AMBIGUOUS_PEAK)
            return [
                peak._replace(probability=presence * (peak.probability / peaks[0].probability) ** 4) for peak in peaks
            ]
        detections = grounding.detect(grounding.get_parent(noun))
        presence = compute_count_probability((detection.probability for detection in detections), 1, None)
        if noun in PERSON_KINDS and (self._classify_people or entity.least > 1 or entity.most is not None):
            min_area = _MIN_CLASSIFIABLE_AREA * math.prod(grounding.size)
            detections = [
                person._replace(probability=person.probability * min(person.box.area / min_area, 1) ** 2)
                for person in grounding.detect(noun)
            ]
        scale = 1 / presence if presence and entity.id in self._required else 1
        return [detection._replace(probability=min(scale * detection.probability, 1)) for detection in detections]

    def _score_claim(self, claim: Claim, members: list[Detection], path: tuple[int, ...]) -> list[float]:
        size = self._grounding.size
        if claim.kind == "place":
            regions = [_REGIONS[side] for side in claim.wanted]
            return [math.prod(spatial.score_region(member.box, name, size) for name in regions) for member in members]
        if claim.kind == "relation":
            anchors = self._list_members(self._parsed.things[claim.things[1]], path)
            return [self._score_relation(member, claim.wanted[0], anchors) for member in members]
        return [
            self._score_appearance(claim, member)
            if rank < _MAX_CROPS and member.probability >= _MIN_CROP_PROBABILITY
            else 0.2
            for rank, member in enumerate(members)
        ]

    def _score_relation(self, subject: Detection, name: str, anchors: list[Detection]) -> float:
        """Return the probability that `subject` has the relation `name` to any of `anchors`."""
        phrase = _RELATION_PHRASES.get(name, name)
        # The score only ranks pairs, and is 0.4 for boxes that just touch.
        gain = 1 if spatial.is_geometric(phrase) or name in ("above", "below") else 2
        fits = (
            anchor.probability
            * min(gain * spatial.score_relation(subject.box, phrase, anchor.box, self._grounding.size), 1)
            for anchor in anchors
        )
        return compute_count_probability(fits, 1, None)

    def _score_appearance(self, claim: Claim, detection: Detection) -> float:
        if is_basic_color(claim, self._parsed):
            colors = self._grounding.score_colors(detection)
            return sum(colors[color] for color in set(claim.wanted))
        described, plain = self._grounding.score_texts(
            [f"{claim.words} {detection.noun}", detection.noun], detection.box
        )
        return sigmoid(float(described - plain))
