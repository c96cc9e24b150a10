"""Resolves a noun phrase to boxes, from detections, geometry and SigLIP. It assumes that the phrase refers."""

import math
from typing import NamedTuple

from scenelogic.answering.photos.phrases import flatten_objects, get_copula, write_reference
from scenelogic.language import Node
from scenelogic.perception.grounding import Detection, Grounding, spatial
from scenelogic.perception.grounding.service import sigmoid
from scenelogic.scene import Box
from scenelogic.scene.geometry import compute_coverage
from scenelogic.scene.taxonomy import ANTONYMS

_MAX_CANDIDATES = 12
# A candidate with less than this fraction of the best probability does not compete with it.
_MIN_RELATIVE_PROBABILITY = 0.4


class Subject(NamedTuple):
    """How a prompt refers to something: by `text`, in the crop `view` or else in the whole photo."""

    text: str
    copula: str
    view: Box | None = None


class ReferenceResolver:
    """Memoizes the candidates of each program of type Objects, in `candidates`, in the order of evaluation."""

    def __init__(self, grounding: Grounding) -> None:
        self.grounding = grounding
        self.candidates: dict[Node, list[Detection]] = {}

    def resolve(self, objects: Node) -> list[Detection]:
        """Return the boxes that `objects` may denote, most probable first."""
        if objects not in self.candidates:
            self.candidates[objects] = self._evaluate(objects)
        return self.candidates[objects]

    def get_subject(self, objects: Node) -> Subject:
        """Return how to refer to `objects`. A small model confuses objects of one kind, so one of them is cropped."""
        view = self._get_view(objects)
        text = f"the {flatten_objects(objects).noun}" if view else write_reference(objects)
        return Subject(text, get_copula(objects), view)

    def list_rivals(self, objects: Node) -> list[Detection]:
        """Return the other boxes that fit the singular phrase `objects` about as well as its referent does."""
        if objects.name != "the" or flatten_objects(objects).is_plural:
            return []
        referent, candidates = self.resolve(objects)[0], self.resolve(objects.args[0])
        return [
            detection
            for detection in candidates
            if detection != referent and detection.object_id is not None
            if _get_prominence(detection) > 0.7 * _get_prominence(referent)
        ]

    def score_geometry(self, box: Box, condition: Node) -> float:
        """Return how well `box` fits the positions that `condition` states, which is 1 if it states none."""
        size = self.grounding.size
        match condition.name, condition.args:
            case "in_region", (region,):
                return spatial.score_region(box, region.name, size)
            case "related_to" | "target_of", (relation, other) if _has_position(other):
                anchors = self.resolve(other)
                pairs = [
                    (box, anchor.box) if condition.name == "related_to" else (anchor.box, box) for anchor in anchors
                ]
                return max(
                    spatial.score_relation(first, relation.name, second, size)
                    * anchor.probability
                    / anchors[0].probability
                    for (first, second), anchor in zip(pairs, anchors, strict=True)
                )
            case "both", (first, second):
                return self.score_geometry(box, first) * self.score_geometry(box, second)
            case "either", (first, second):
                return max(self.score_geometry(box, first), self.score_geometry(box, second))
            case "negate", (inner,) if is_geometric(inner):
                return 1 - self.score_geometry(box, inner)
        return 1

    def _evaluate(self, objects: Node) -> list[Detection]:
        description = flatten_objects(objects)
        match objects.name:
            case "image":
                return [Detection(Box(0, 0, *self.grounding.size), 1, "image")]
            case "detect":
                return self.grounding.locate(description.lemma)[:_MAX_CANDIDATES]
            case "where":
                return self._restrict(objects)
        candidates = self.resolve(objects.args[0])
        plausible = [
            detection
            for detection in candidates
            if detection.probability >= _MIN_RELATIVE_PROBABILITY * candidates[0].probability
        ]
        if objects.name == "best":
            ranking, size = objects.args[1].name, self.grounding.size
            return [max(plausible, key=lambda detection: spatial.score_ranking(detection.box, ranking, size))]
        return plausible if description.is_plural else [max(plausible, key=_get_prominence)]

    def _restrict(self, objects: Node) -> list[Detection]:
        base, condition = objects.args
        candidates = self.resolve(base)
        if candidates[0].object_id is None and (owner := _get_owner(condition)):
            # A part such as a shirt has one peak for each owner, and the highest may belong to another owner.
            candidates = self.grounding.locate(candidates[0].noun, self.resolve(owner)[0].box)
        weighted = [
            detection._replace(
                probability=detection.probability * max(self.score_geometry(detection.box, condition), 1e-3)
            )
            for detection in candidates
        ]
        weighted.sort(key=lambda detection: -detection.probability)
        competing = [detection for detection in weighted if detection.probability > 0.25 * weighted[0].probability]
        if len(competing) > 1:
            weighted = [
                detection._replace(probability=detection.probability * self._score_appearance(detection, condition))
                for detection in competing
            ]
        return sorted(weighted, key=lambda detection: -detection.probability)

    def _score_appearance(self, detection: Detection, condition: Node) -> float:
        """Return SigLIP's probability that the crop of `detection` has the property that `condition` states."""
        if condition.name == "negate" and condition.args[0].name == "is":
            return 1.05 - self._score_appearance(detection, condition.args[0])
        if condition.name != "is":
            return 1
        word = condition.args[0].name
        captions = [f"{word} {detection.noun}", f"{ANTONYMS.get(word, '')} {detection.noun}".strip()]
        with_word, without_word = self.grounding.score_texts(captions, detection.box)
        return 0.05 + 0.95 * sigmoid(float(with_word - without_word) + 0.5)

    def _get_view(self, objects: Node) -> Box | None:
        description = flatten_objects(objects)
        if objects.name not in ("the", "best") or description.noun == "image":
            return None
        referent = self.resolve(objects)[0]
        is_selected = bool(description.conditions) or "best" in (objects.name, objects.args[0].name)
        if referent.object_id is None:
            owners = filter(None, map(_get_owner, description.conditions))
            if view := next(filter(None, map(self._get_view, owners)), None):
                return view
            peaks = self.grounding.locate(description.lemma)
            is_positioned = any(
                self.score_geometry(detection.box, c) < 0.2 for detection in peaks for c in description.conditions
            )
            has_rival = len(peaks) > 1 and peaks[1].probability > 0.7 * peaks[0].probability
            # A heatmap's box covers only the most typical part of its object.
            return _widen(referent.box, 0.3) if has_rival and is_positioned else None
        if description.is_plural:
            return None
        others = [
            detection
            for detection in self.grounding.detect(self.grounding.get_parent(description.lemma))
            if detection.probability > 0.5 and detection.object_id != referent.object_id
            if detection.box.area > (0.1 if is_selected else 0.5) * referent.box.area
            and compute_coverage(detection.box, referent.box) < 0.9
        ]
        return _widen(referent.box, 0.06) if others else None


def is_geometric(condition: Node) -> bool:
    """Return whether boxes alone decide `condition`."""
    if condition.name in ("negate", "both", "either"):
        return all(map(is_geometric, condition.args))
    is_relation = condition.name in ("related_to", "target_of")
    return condition.name == "in_region" or (is_relation and spatial.is_geometric(condition.args[0].name))


def _has_position(objects: Node) -> bool:
    """Return whether `objects` denotes particular boxes, unlike the whole image or "something"."""
    noun = flatten_objects(objects).noun
    return noun != "image" and (noun != "thing" or objects.name in ("the", "best"))


def _get_owner(condition: Node) -> Node | None:
    """Return the definite object that `condition` requires contact with, if any."""
    is_contact = condition.name in ("related_to", "target_of") and spatial.needs_contact(condition.args[0].name)
    return condition.args[1] if is_contact and condition.args[1].name == "the" else None


def _get_prominence(detection: Detection) -> float:
    return detection.probability * math.pow(detection.box.area, 0.25)


def _widen(box: Box, fraction: float) -> Box:
    """Return `box` with a margin of `fraction` of its longer side, for what its object holds or stands on."""
    margin = fraction * max(box.right - box.left, box.bottom - box.top)
    return Box(box.left - margin, box.top - margin, box.right + margin, box.bottom + margin)
