"""Adds what the grounding service found to a photo's scene."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from scenelogic.answering.photos.verification import verify_noun
from scenelogic.english.words import singularize_noun
from scenelogic.language import Node
from scenelogic.perception.grounding import Detection, Grounding
from scenelogic.perception.grounding.service import sigmoid
from scenelogic.perception.photo.colors import estimate_colors
from scenelogic.scene import Box, Scene, SceneObject
from scenelogic.scene.photo import build_photo_scene, build_photo_vocabulary, normalize_category

_MIN_EXISTENCE = 0.05


def add_detections(scene: Scene, detections: Iterable[Detection]) -> tuple[Scene, dict[Detection, int]]:
    """Return `scene` with an object for each detection that is not one of its own, and every detection's object id."""
    ids: dict[Detection, int] = {}
    added: dict[tuple[Box, str], SceneObject] = {}
    first_id = max((member.id for member in scene.objects), default=-1) + 1
    for detection in detections:
        if detection.object_id is not None:
            ids[detection] = detection.object_id
            continue
        category = normalize_category(detection.noun[:60]) or "thing"
        new = SceneObject(
            first_id + len(added), {"category": {category: 1.0}}, detection.box, existence=detection.probability
        )
        ids[detection] = added.setdefault((detection.box, category), new).id
    vocabulary = scene.vocabulary.with_values({"category": {category for _, category in added}})
    return replace(scene, objects=(*scene.objects, *added.values()), vocabulary=vocabulary), ids


def add_things(grounding: Grounding, nouns: Sequence[str]) -> Scene:
    """Return the photo's scene with objects whose `category` is each of `nouns`, which the detector lacks."""
    scene = grounding.scene
    objects, next_id = list(scene.objects), max((member.id for member in scene.objects), default=-1) + 1
    for noun in nouns:
        presence = sigmoid(verify_noun(grounding, Node("detect", (Node(noun),))))
        detections = grounding.locate(singularize_noun(noun))
        colors = estimate_colors(
            grounding.pixels, [detection.box for detection in detections], [False] * len(detections)
        )
        for index, detection in enumerate(detections):
            # The best box is kept however improbable, so that a caller can apply its own threshold.
            existence = round(presence * (detection.probability / detections[0].probability) ** 2, 4)
            if index == 0 or existence >= _MIN_EXISTENCE:
                color = {"color": colors[index]} if colors and grounding.get_parent(noun) != "person" else {}
                objects.append(
                    SceneObject(next_id, {**color, "category": {noun: 1.0}}, detection.box, existence=existence)
                )
                next_id += 1
    vocabulary = build_photo_vocabulary((*scene.vocabulary.attribute("category").values, *nouns))
    return replace(build_photo_scene(objects, vocabulary, grounding.size, scene.source), confidence=scene.confidence)
