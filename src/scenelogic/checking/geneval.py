"""Converts GenEval's metadata to claims, and a scene to GenEval's detections."""

from dataclasses import replace

from scenelogic.english.statements.claims import Claim, Entity, ParsedPrompt
from scenelogic.english.statements.entities import make_count_claims, make_entity
from scenelogic.formats.geneval import GenEvalSpec
from scenelogic.scene import Scene, Vocabulary


def convert_geneval_truth(truth: GenEvalSpec, vocabulary: Vocabulary) -> ParsedPrompt:
    """Build claims from the clauses of `truth` alone, so the prompt may have been rewritten or translated."""
    limits = {clause.name: clause.count - 1 for clause in truth.exclude}
    entities: list[Entity] = []
    claims: list[Claim] = []
    for id, clause in enumerate(truth.include):
        is_exact = limits.get(clause.name) == clause.count and not (clause.color or clause.position)
        max_count = limits.pop(clause.name) if is_exact else None
        entity = make_entity(id, clause.name, vocabulary)
        entities.append(replace(entity, plural=clause.count > 1, least=clause.count, most=max_count))
        claims += make_count_claims(entities[-1])
        if clause.color:
            claims.append(Claim("attribute", (id,), (clause.color,), clause.color, "color"))
        if clause.position:
            words, other = clause.position
            claims.append(Claim("relation", (id, other), (words.removesuffix(" of"),), words))
    for name, max_count in limits.items():
        entities.append(replace(make_entity(len(entities), name, vocabulary), plural=True, least=0, most=max_count))
        claims += make_count_claims(entities[-1])
    return ParsedPrompt(truth.prompt, tuple(entities), tuple(claims))


def export_detections(scene: Scene) -> dict[str, list[list[float]]]:
    """Return the boxes and probabilities of each GenEval class, most probable first."""
    names = {"mouse": "computer mouse", "remote": "tv remote", "keyboard": "computer keyboard"}
    nouns = [attribute.name for attribute in scene.vocabulary.attributes if attribute.noun]
    boxes: dict[str, list[list[float]]] = {}
    for obj in sorted(scene.present, key=lambda obj: -obj.existence):
        if obj.box and nouns and nouns[0] in obj.attributes:
            name = obj.value(nouns[0])
            boxes.setdefault(names.get(name, name), []).append([*obj.box, obj.existence])
    return boxes
