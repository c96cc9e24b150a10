"""Counts the objects that a description fits, by testing each detection."""

import math

from scenelogic.answering.photos.phrases import flatten_objects
from scenelogic.answering.photos.references import ReferenceResolver, Subject, is_geometric
from scenelogic.answering.photos.verification import verify_condition
from scenelogic.language import Node
from scenelogic.perception.grounding import Detection
from scenelogic.perception.grounding.service import sigmoid

# Each costs one pass of the vision-language model's image encoder.
_MAX_VERIFIED_OBJECTS = 12
_MIN_VERIFIED_PROBABILITY = 0.3


def list_members(resolver: ReferenceResolver, objects: Node) -> list[Detection] | None:
    """Return each detection with its probability of being in `objects`.

    Returns None if no detector finds the noun, since a heatmap merges neighbours, or if too many need verifying.
    """
    grounding, description = resolver.grounding, flatten_objects(objects)
    if objects.name in ("the", "best") or not (
        description.noun == "thing" or grounding.has_detector_for(description.lemma)
    ):
        return None
    conditions = list(description.conditions)
    if not grounding.classifies(description.lemma):
        conditions.append(Node("is_a", (Node(description.lemma),)))
    geometric = [condition for condition in conditions if is_geometric(condition)]
    visual = [condition for condition in conditions if not is_geometric(condition)]
    members = [
        detection._replace(
            probability=detection.probability * math.prod(resolver.score_geometry(detection.box, c) for c in geometric)
        )
        for detection in grounding.detect(description.lemma)
    ]
    if not visual:
        return members
    if sum(detection.probability >= _MIN_VERIFIED_PROBABILITY for detection in members) > _MAX_VERIFIED_OBJECTS:
        return None
    verified = []
    for member in members:
        probability = 0.5
        if member.probability >= _MIN_VERIFIED_PROBABILITY:
            subject = Subject(f"the {grounding.get_parent(description.lemma)}", "is", member.box)
            probability = sigmoid(
                min(1.5 * verify_condition(resolver, subject, [member], condition) for condition in visual)
            )
        verified.append(member._replace(probability=member.probability * probability))
    return verified
