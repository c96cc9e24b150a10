"""Compiles claims to query programs, which run on a scene whose objects are marked with their entities."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import takewhile

from scenelogic.checking.boxes import REGION, add_attribute
from scenelogic.english.meanings import SCENE, call, intersect_sets
from scenelogic.english.statements.claims import Claim, Entity, ParsedPrompt
from scenelogic.errors import ProgramError
from scenelogic.language import Node, get_query_language
from scenelogic.scene import Attribute, Scene, SceneObject
from scenelogic.scene.support import ON, UNDER

type Binding = Mapping[int, tuple[int, ...]]

MARK = "thing"
_UNBOUND = call(f"filter_{MARK}", SCENE, "none")
_POSE_RELATIONS = {"on": "above", "under": "below", "nearby": "near"}


def mark_entities(scene: Scene, entities: Sequence[Entity], binding: Binding, *, assumed: bool = False) -> Scene:
    """Add each object's entity as the attribute `MARK`. With `assumed`, bound objects get an existence of 1."""
    marks = {id: f"t{entity}" for entity, ids in binding.items() for id in ids}
    if assumed:
        objects = (replace(obj, existence=1.0) if obj.id in marks else obj for obj in scene.objects)
        scene = replace(scene, objects=tuple(objects))
    attribute = Attribute(MARK, dict.fromkeys(["none", *(f"t{entity.id}" for entity in entities)], ()))
    return add_attribute(scene, attribute, {obj.id: marks.get(obj.id, "none") for obj in scene.objects})


def select_bound(entity_id: int) -> Node:
    return call(f"filter_{MARK}", SCENE, f"t{entity_id}")


class ClaimCompiler:
    """Each `compile_*` method returns None for what the scene's vocabulary cannot express."""

    def __init__(self, parsed: ParsedPrompt, scene: Scene) -> None:
        self.parsed, self.entities, self.scene = parsed, parsed.things, scene
        self.has_poses = any(obj.pose for obj in scene.objects)
        self.language = get_query_language(mark_entities(scene, parsed.things, {}).vocabulary)

    def get_modifiers(self, entity: Entity) -> list[Claim]:
        """Return the claims that describe `entity`, without those that count it."""
        return [claim for claim in self.parsed.claims if claim.things[:1] == (entity.id,) and not claim.counts]

    def get_filters(self, entity: Entity) -> list[Claim]:
        return [claim for claim in self.get_modifiers(entity) if claim.kind == "attribute" and claim.restrictive]

    def compile_claim(self, claim: Claim) -> Node | None:
        if not claim.things or (entity := self.entities[claim.things[0]]).objects is None:
            return None
        if claim.kind == "object":
            return call("exist", self.compile_counted(entity, described=False) or SCENE)
        if claim.kind in ("count", "absence"):
            return (objects := self.compile_counted(entity)) and _compile_count_range(objects, entity)
        if (kept := self.compile_filter(claim, select_bound(entity.id))) is None:
            return None
        # A row is "next to" an anchor if any of its objects is.
        return call("any" if claim.wanted == ("near",) and not claim.negated else "all", select_bound(entity.id), kept)

    def compile_counted(self, entity: Entity, *, described: bool = True) -> Node | None:
        """Select the objects bound to `entity` and the unbound ones of its noun that, if `described`, match it."""
        assert entity.objects is not None
        claims = self.get_modifiers(entity) if described else []
        if entity.least == 0:
            objects: Node | None = intersect_sets(entity.objects, _UNBOUND) if entity.others else entity.objects
            for claim in claims:
                objects = objects and self.compile_filter(claim, objects)
            return objects
        anchor_ids = (id for claim in self.parsed.claims if claim.wanted == ("between",) for id in claim.things[1:])
        if described and entity.id in anchor_ids:
            # "Between two spheres" names the ends, and allows further spheres elsewhere.
            return intersect_sets(entity.objects, select_bound(entity.id))
        spare = same_noun = intersect_sets(entity.objects, _UNBOUND)
        for claim in filter(self._narrows_count, claims):
            spare = self.compile_filter(claim, spare) or spare
        if spare == same_noun and not any(may_share_object(entity, other) for other in self.entities):
            return entity.objects
        return call("union", intersect_sets(entity.objects, select_bound(entity.id)), spare)

    def _narrows_count(self, claim: Claim) -> bool:
        """Return whether `claim` filters a count. Size in a photo does not: a third dog breaks "two big dogs"."""
        if claim.kind != "attribute" or not claim.restrictive:
            return claim.restrictive and claim.kind != "row"
        candidates = (obj for obj in self.scene.objects if score_noun(self.entities[claim.things[0]], obj) > 0)
        is_known = all(claim.attribute in obj.attributes for obj in candidates)
        return is_known and (self.has_poses or claim.attribute != "size")

    def compile_filter(self, claim: Claim, objects: Node) -> Node | None:
        """Select those of `objects` for which `claim` holds."""
        is_nameable = all(self.entities[id].objects is not None for id in claim.things)
        if not is_nameable or (kept := self._compile_selection(claim, objects)) is None:
            return None
        try:
            self.language.check(kept)
        except ProgramError:
            return None
        return call("without", objects, kept) if claim.negated else kept

    def _compile_selection(self, claim: Claim, objects: Node) -> Node | None:
        if claim.attribute == "rank":
            entity = self.entities[claim.things[0]]
            comparison_set = entity.objects or SCENE
            for other in takewhile(lambda earlier: earlier != claim, self.get_modifiers(entity)):
                if other.kind == "attribute" and other.attribute != "rank":
                    comparison_set = self.compile_filter(other, comparison_set) or comparison_set
            return intersect_sets(objects, call(claim.wanted[0], comparison_set, *claim.wanted[1:]))
        if claim.kind == "attribute":
            selections = (call(f"filter_{claim.attribute}", objects, value) for value in claim.wanted)
            return reduce(lambda first, second: call("union", first, second), selections)
        if claim.kind == "row":
            return call("aligned", objects)
        if claim.wanted == ("center",) and REGION in self.scene.vocabulary.attributes:
            return call(f"filter_{REGION.name}", objects, "center")
        if claim.kind == "place" and (self.has_poses or {"front", "behind"}.isdisjoint(claim.wanted)):
            regions = (call("central", SCENE) if side == "center" else call("side", side) for side in claim.wanted)
            return reduce(lambda kept, region: call("intersect", kept, region), regions, objects)
        related = self._compile_relation(claim) if claim.kind == "relation" else None
        return related and call("intersect", objects, related)

    def _compile_relation(self, claim: Claim) -> Node | None:
        name, anchors = claim.wanted[0], select_bound(claim.things[1])
        relations = {relation.name: relation for relation in self.scene.vocabulary.relations}
        if self.has_poses and name in (ON, UNDER) and name in relations:
            return call("relate_any" if name == ON else "relate_all", anchors, name)
        if self.has_poses and name not in self.scene.relations:
            name = _POSE_RELATIONS.get(name, name)
        is_plural = self.entities[claim.things[1]].least > 1
        ends = [call("unique", call("most", anchors, side) if is_plural else anchors) for side in ("left", "right")]
        if name == "between":
            return call(name, ends[0], call("unique", select_bound(claim.things[2])) if claim.things[2:] else ends[1])
        if name.startswith("same_"):
            return call(name, ends[0])
        if name in ("near", "larger", "smaller"):
            return call(name, anchors)
        relation = relations.get(name)
        is_observable = relation and (relation.axis in ("right", "up") or (relation.axis and self.has_poses))
        return call("relate_all", anchors, name) if is_observable or name in self.scene.relations else None


def score_noun(entity: Entity, obj: SceneObject) -> float:
    """Return the probability that `obj` matches the noun of `entity`, given that it exists."""
    if entity.objects is None or not entity.values:
        return float(entity.objects is not None)
    attribute = next(node.name for _, node in entity.objects.walk() if node.name.startswith("filter_"))
    probabilities = obj.attributes.get(attribute.removeprefix("filter_"), {})
    return sum(probabilities.get(value, 0.0) for value in entity.values)


def score_match(entity: Entity, obj: SceneObject) -> float:
    return obj.existence * score_noun(entity, obj)


def may_share_object(first: Entity, second: Entity) -> bool:
    """Return whether one object could be bound to either entity."""
    if first is second or second.objects is None or second.least == 0:
        return False
    return not (first.values and second.values and set(first.values).isdisjoint(second.values))


def _compile_count_range(objects: Node, entity: Entity) -> Node:
    if entity.most == 0:
        return call("not", call("exist", objects))
    count = call("count", objects)
    if entity.most is None:
        return call("at_least", count, entity.least)
    if 0 < entity.least < entity.most:
        return call("and", call("at_least", count, entity.least), call("at_most", count, entity.most))
    return call("equal_integer" if entity.least else "at_most", count, entity.most)
