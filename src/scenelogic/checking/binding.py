"""Assigns objects to the entities of a prompt, by a beam search that maximises the claims satisfied."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, count, islice

from scenelogic.checking.programs import Binding, score_match
from scenelogic.english.statements.claims import Claim, Entity, ParsedPrompt
from scenelogic.scene import Scene, SceneObject

# The probability that a claim holds for one object id, given the ids of the claim's other entities, or of its row.
type ClaimScorer = Callable[[Claim, int, tuple[tuple[int, ...], ...]], float]

MAX_COMBINATIONS = 80
_BEAM_WIDTH = 300
_MIN_PROBABILITY = 0.2
# Small enough to decide only between anchors that fit equally well.
_SURPLUS_PENALTY = 0.1
_MAX_COUNTED = 24


def rank_candidates(entity: Entity, scene: Scene) -> list[SceneObject]:
    """Return the candidates for `entity`, most probable first. Those under 0.5 only fill its minimum count."""
    probabilities = {obj.id: score_match(entity, obj) for obj in scene.objects}
    ranked = sorted(scene.objects, key=lambda obj: -probabilities[obj.id])
    probable = [obj for obj in ranked if probabilities[obj.id] >= 0.5]
    return probable + [obj for obj in ranked[len(probable) : entity.least] if probabilities[obj.id] >= _MIN_PROBABILITY]


def bind_entities(parsed: ParsedPrompt, scene: Scene, scorer: ClaimScorer) -> Binding:
    """Assign each entity at most its minimum count of objects. No object is assigned to two entities."""
    entities = [entity for entity in parsed.things if entity.objects is not None and entity.least]
    pools = {entity.id: rank_candidates(entity, scene) for entity in entities}
    pool_counts = Counter(obj.id for objects in pools.values() for obj in objects)
    modifiers = [claim for claim in parsed.claims if claim.things and not claim.counts]
    binary = [claim for claim in modifiers if claim.things[1:] and pools.keys() >= set(claim.things)]
    existence_bonus = len(modifiers)
    beam: list[tuple[float, dict[int, tuple[int, ...]]]] = [(0.0, {})]
    counter = count()
    for entity in entities:
        objects = pools[entity.id]
        is_contested = any(pool_counts[obj.id] > 1 for obj in objects)
        # Without alternatives, no claim is scored, so no labeller is queried.
        has_alternatives = is_contested or len(objects) > entity.least
        scored = [claim for claim in modifiers if claim.things == (entity.id,) and has_alternatives]
        unary = [claim for claim in scored if claim.kind != "row"]
        joint = [claim for claim in binary if max(claim.things) == entity.id]
        joint += [claim for claim in scored if claim.kind == "row"]
        # Existence outweighs all claims about an object, so a wrong colour is never reported as a missing object.
        scores = {obj.id: existence_bonus + _score_object(entity, obj, unary, scorer) for obj in objects}
        ranked = sorted(scores, key=lambda id: -scores[id])
        beam_width = 1 if entity is entities[-1] else _BEAM_WIDTH
        max_agreement = sum(parsed.things[claim.things[0]].least for claim in joint)
        # A min-heap of the best extensions. The negated counter makes the earlier of two equal scores win.
        best: list[tuple[float, int, dict[int, tuple[int, ...]]]] = []
        for score, binding in beam:
            taken = {id for ids in binding.values() for id in ids}
            for choice in _generate_choices([id for id in ranked if id not in taken], entity.least, is_contested):
                partial_score = score + sum(scores[id] for id in choice)
                if len(best) == beam_width and partial_score + max_agreement <= best[0][0]:
                    continue
                extended = {**binding, entity.id: choice}
                push = heapq.heappushpop if len(best) == beam_width else heapq.heappush
                total = partial_score + _score_joint_claims(joint, extended, scorer)
                total -= _SURPLUS_PENALTY * sum(_has_surplus(claim, parsed, extended, pools, scorer) for claim in joint)
                push(best, (total, -next(counter), extended))
        beam = [(score, binding) for score, _, binding in sorted(best, reverse=True)]
    return beam[0][1]


def _has_surplus(
    claim: Claim, parsed: ParsedPrompt, binding: Binding, pools: Mapping[int, list[SceneObject]], scorer: ClaimScorer
) -> bool:
    """Return whether the anchors in `binding` put too many objects in the relation: three for "two behind a cube"."""
    subject, anchors = parsed.things[claim.things[0]], tuple(binding[id] for id in claim.things[1:])
    objects = pools[subject.id]
    if subject.most is None or not (claim.restrictive and anchors and all(anchors)) or len(objects) > _MAX_COUNTED:
        return False
    filters = [other for other in parsed.claims if other.things == (subject.id,) and other.restrictive]
    matches = (
        all(scorer(other, obj.id, ()) >= 0.5 for other in filters if other.attribute in obj.attributes)
        and scorer(claim, obj.id, anchors) >= 0.5
        for obj in objects
    )
    return sum(matches) > subject.most


def _score_object(entity: Entity, obj: SceneObject, claims: Sequence[Claim], scorer: ClaimScorer) -> float:
    """Score `obj` as `entity`. A probable object that satisfies all `claims` beats a certain one that does not."""
    probability = score_match(entity, obj)
    # The cost per claim breaks ties between two entities in favour of the one with fewer claims.
    satisfied = sum(1.01 * scorer(claim, obj.id, ()) - 0.01 for claim in claims)
    return probability * (1 + min(satisfied, 1)) + min(2 * probability, 1) * max(satisfied - 1, 0)


def _generate_choices(free: Sequence[int], max_size: int, is_contested: bool) -> Iterator[tuple[int, ...]]:
    """Yield subsets of `free`. Subsets smaller than necessary are tried only if another entity could use the rest."""
    largest = min(max_size, len(free))
    for size in range(largest, max(largest - 4, -1) if is_contested else largest - 1, -1):
        yield from (tuple(sorted(ids)) for ids in islice(combinations(free, size), MAX_COMBINATIONS))


def _score_joint_claims(claims: Sequence[Claim], binding: Binding, scorer: ClaimScorer) -> float:
    total = 0.0
    for claim in claims:
        subjects, *anchors = (binding[id] for id in claim.things)
        anchors = anchors or [subjects]
        if all(anchors):
            total += sum(scorer(claim, subject, tuple(anchors)) for subject in subjects)
    return total
