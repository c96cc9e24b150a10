"""Refines a photo's uncertain detections with a labeller, whose errors differ from the detector's."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from scenelogic.checking.binding import rank_candidates
from scenelogic.checking.boxes import compute_containment, compute_relative_size, is_same_box
from scenelogic.checking.programs import score_match
from scenelogic.checking.questions import add_article, format_question
from scenelogic.checking.verifier import ClaimVerifier
from scenelogic.english.statements.claims import Claim, Entity, ParsedPrompt
from scenelogic.perception.grounding.service import compute_count_probability
from scenelogic.scene import Scene, SceneObject

MAX_LABELLED = 8
# The labeller is queried for a colour unless the pixel estimate has at least this probability.
_CONFIDENT_COLOR = 0.9
# A detection with a probability in this range can change a count.
_UNCERTAIN_LOW, _UNCERTAIN_HIGH = 0.15, 0.8
# Each crop costs an image encoding, so none is queried once the probability of the count is outside this range.
_DECIDED_LOW, _DECIDED_HIGH = 0.02, 0.85
_MAX_UNCERTAIN, _MAX_RELABELS = 4, 3
# Fractions of the image side: the smallest object that a labeller recognises, and the smallest prompt subject.
_MIN_LEGIBLE_SIZE, _MIN_SUBJECT_SIZE = 0.05, 0.15
# The labeller probability that overrides the detector. With a lower one, a repair may recolour the wrong object.
_RELABEL_THRESHOLD = 0.7
# An object under this fraction of the image side is shown to a labeller as a crop, which costs an image encoding.
MIN_UNCROPPED_SIZE = 0.12


def refine_detections(scene: Scene, parsed: ParsedPrompt, verifier: ClaimVerifier) -> Scene:
    if scene.kind != "photo" or verifier.look is None or not scene.size or not all(obj.box for obj in scene.objects):
        return scene
    has_categories = all("category" in obj.attributes for obj in scene.objects)
    required = [entity for entity in parsed.things if has_categories and entity.least and len(entity.values) == 1]
    for entity in required:
        scene = _update_objects(scene, _verify_counted(entity, scene, verifier))
        if all(score_match(entity, obj) < 0.5 for obj in scene.objects) and _may_be_visible(entity, parsed, verifier):
            scene = _update_objects(scene, _relabel_detection(entity, required, scene, verifier))
    return _update_objects(scene, _refine_colors(scene, parsed, verifier))


def describe_relabelings(before: Scene, after: Scene) -> Iterator[str]:
    """Yield a note for each object whose category differs between `before` and `after`."""
    for old, new in zip(before.objects, after.objects, strict=True):
        if "category" in old.attributes and old.value("category") != new.value("category"):
            yield f"the labeller takes the detector's {old.value('category')} for {add_article(new.value('category'))}"


def _may_be_visible(entity: Entity, parsed: ParsedPrompt, verifier: ClaimVerifier) -> bool:
    """Return whether the labeller finds `entity` in the whole image, which is much cheaper than in each crop."""
    return (verifier.query_yes(None, format_question(Claim("object", (entity.id,)), parsed.things)) or 0) > 0.5


def _update_objects(scene: Scene, changed: Iterator[SceneObject]) -> Scene:
    return replace(scene, objects=tuple({obj.id: obj for obj in (*scene.objects, *changed)}.values()))


def _get_size(obj: SceneObject, scene: Scene) -> float:
    return compute_relative_size(obj.box, scene.size)


def _verify_counted(entity: Entity, scene: Scene, verifier: ClaimVerifier) -> Iterator[SceneObject]:
    """Yield the objects, with the labeller's answer pooled into the existence of those that can decide a count."""
    if entity.most is None and entity.least == 1:
        return
    ranked = sorted(scene.objects, key=lambda obj: -score_match(entity, obj))
    # Overlapping detections are skipped: a labeller would affirm a part of a dog, or a box around two.
    uncertain = [
        obj
        for rank, obj in enumerate(ranked)
        if _UNCERTAIN_LOW <= score_match(entity, obj) <= _UNCERTAIN_HIGH
        and not any(compute_containment(obj.box, other.box) > 0.5 for other in ranked[:rank])
    ]
    objects = {obj.id: obj for obj in ranked}
    # A prompt does not count a tiny uncertain detection beside much larger ones.
    for obj in uncertain:
        if _get_size(obj, scene) < min(_MIN_LEGIBLE_SIZE, 0.25 * _get_size(ranked[0], scene)):
            objects[obj.id] = _pool_existence(obj, 0.1)
    for obj in [obj for obj in uncertain if _get_size(obj, scene) >= _MIN_LEGIBLE_SIZE][:_MAX_UNCERTAIN]:
        matches = (score_match(entity, other) for other in objects.values())
        if not _DECIDED_LOW < compute_count_probability(matches, entity.least, entity.most) < _DECIDED_HIGH:
            break
        if (probability := verifier.query_yes(obj.box, f"Is this {add_article(entity.noun)}?")) is not None:
            objects[obj.id] = _pool_existence(obj, probability)
    yield from objects.values()


def _pool_existence(obj: SceneObject, probability: float) -> SceneObject:
    present, absent = obj.existence * (probability + 0.1), (1 - obj.existence) * (1.1 - probability)
    return replace(obj, existence=present / (present + absent))


def _relabel_detection(
    entity: Entity, required: list[Entity], scene: Scene, verifier: ClaimVerifier
) -> Iterator[SceneObject]:
    """Relabel one detection as `entity`. A photo detector boxes a drawn or oddly coloured object but mislabels it."""
    for obj in _rank_relabel_candidates(entity, required, scene)[:_MAX_RELABELS]:
        probability = verifier.query_yes(obj.box, f"Is this {add_article(entity.noun)}?") or 0.0
        duplicates = [other for other in scene.objects if other.plausible and is_same_box(other.box, obj.box, 0.85)]
        names = list(dict.fromkeys([entity.noun, *(other.value("category") for other in duplicates)]))
        if probability >= _RELABEL_THRESHOLD and names[1:]:
            # A small labeller is biased towards yes, so it must also prefer this name to the detector's.
            by_name = verifier.query_attribute(obj.box, "object", "name", names)
            probability = min(probability, 2 * by_name[entity.noun] - 1 if by_name else 0.0)
        if probability >= _RELABEL_THRESHOLD:
            attributes = {**obj.attributes, "category": {entity.values[0]: 1.0}}
            yield from (replace(other, existence=0.0) for other in duplicates)
            yield replace(obj, attributes=attributes, existence=_RELABEL_THRESHOLD)
            return


def _rank_relabel_candidates(entity: Entity, required: list[Entity], scene: Scene) -> list[SceneObject]:
    """Return the best match for `entity`, then the most prominent objects, except those that other entities need."""
    taken = [obj for other in required if other is not entity for obj in rank_candidates(other, scene)[: other.least]]
    # Annotations are certain, and people are a detector's most reliable class, so neither is relabelled.
    taken += [obj for obj in scene.present if obj.existence == 1 or obj.value("category") == "person"]
    match = partial(score_match, entity)
    prominent = [obj for obj in scene.objects if obj.plausible and _get_size(obj, scene) >= _MIN_SUBJECT_SIZE]
    prominent.sort(key=lambda obj: -obj.existence * _get_size(obj, scene))
    ranked: list[SceneObject] = []
    for obj in (*sorted(filter(match, scene.objects), key=match, reverse=True)[:1], *prominent):
        is_new = not any(is_same_box(obj.box, other.box) for other in taken + ranked)
        if is_new and _get_size(obj, scene) >= _MIN_LEGIBLE_SIZE:
            ranked.append(obj)
    return ranked


def _refine_colors(scene: Scene, parsed: ParsedPrompt, verifier: ClaimVerifier) -> Iterator[SceneObject]:
    """Pool each uncertain pixel colour with the labeller's, since a box in a photo includes background pixels."""
    if "color" not in (attribute.name for attribute in scene.vocabulary.attributes):
        return
    colors = list(scene.vocabulary.attribute("color").values)
    for claim in (claim for claim in parsed.claims if claim.attribute == "color" and claim.kind == "attribute"):
        yield from _refine_entity_colors(claim, parsed.things[claim.things[0]], colors, scene, verifier)


def _refine_entity_colors(
    claim: Claim, entity: Entity, colors: list[str], scene: Scene, verifier: ClaimVerifier
) -> Iterator[SceneObject]:
    """Yield the candidates for `entity` with pooled colours, best match first, until `claim` is decided."""

    def score_color(distribution: Mapping[str, float]) -> float:
        return abs(claim.negated - sum(distribution.get(color, 0.0) for color in claim.wanted))

    candidates = sorted(rank_candidates(entity, scene), key=lambda obj: -score_color(obj.attributes.get("color", {})))
    match_count = 0
    for obj in candidates[: min(entity.least + 2, MAX_LABELLED) if entity.most is None else MAX_LABELLED]:
        distribution = obj.attributes.get("color", {})
        box = obj.box if candidates[1:] or _get_size(obj, scene) < MIN_UNCROPPED_SIZE else None
        is_confident = max(distribution.values(), default=0) >= _CONFIDENT_COLOR
        if not is_confident and (answer := verifier.query_attribute(box, entity.noun, "color", colors)):
            weights = {color: (distribution.get(color, 0.0) + 0.02) * (answer[color] + 0.02) for color in colors}
            distribution = {color: weight / sum(weights.values()) for color, weight in weights.items()}
            yield replace(obj, attributes={**obj.attributes, "color": distribution})
        match_count += score_color(distribution) > 0.5
        if entity.most is None and match_count >= entity.least:
            return
