"""Lowers the confidence of an answer that would change if the detector had missed objects."""

from dataclasses import replace

from scenelogic.answering.answer import Answer
from scenelogic.language import Node, execute
from scenelogic.scene import MAX_OBJECTS, Scene, SceneObject

# A detector resolves only part of a class that has this many small detections, low-confidence ones included.
_MIN_CROWD_SIZE = 8
_MAX_SMALL_AREA = 0.005
_MISSED_COUNT = 300
_MAX_ABSENCE_CONFIDENCE = 0.9
_COMPLETE_PROBABILITY = 0.25


def find_crowds(scene: Scene) -> dict[str, list[SceneObject]]:
    """Return the small detections of each category of a photo's `scene` that has many of them."""
    small: dict[str, list[SceneObject]] = {}
    if scene.size and scene.source.startswith("photo"):
        max_area = _MAX_SMALL_AREA * scene.size[0] * scene.size[1]
        for member in scene.objects:
            if member.box and member.box.area < max_area and member.existence < 1:
                small.setdefault(member.value("category"), []).append(member)
    return {category: members for category, members in small.items() if len(members) >= _MIN_CROWD_SIZE}


def discount_missed_objects(answer: Answer, program: Node) -> Answer:
    """Run `program` again with each crowd enlarged, and lower the confidence of `answer` if the result differs."""
    scene = answer.scene
    crowds = find_crowds(scene)
    members = [member for crowd in crowds.values() for member in crowd]
    if scene.source.startswith("photo") and answer.answer in ("0", "no"):
        # A detector can miss an object entirely, so an absence is never certain.
        answer = replace(answer, confidence=min(answer.confidence, _MAX_ABSENCE_CONFIDENCE))
    if not members or answer.status != "ok":
        return answer
    first_id = max(member.id for member in scene.objects) + 1
    count = min(_MISSED_COUNT, MAX_OBJECTS - len(scene.objects))
    missed = (replace(members[index % len(members)], id=first_id + index, existence=1.0) for index in range(count))
    if execute(program, replace(scene, objects=(*scene.objects, *missed))).answer == answer.answer:
        return answer
    answer = replace(answer, confidence=answer.confidence * _COMPLETE_PROBABILITY)
    return answer.add_note(f"the photo has a crowd ({', '.join(crowds)}), of which the detector finds only a part")
