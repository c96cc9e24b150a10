"""Compiles the claims of a parsed statement into one query program, which runs on the scenes of an index."""

from collections.abc import Collection
from functools import partial, reduce

from scenelogic.english.meanings import ValueSet, call
from scenelogic.english.programs import conjoin_tests
from scenelogic.english.statements.claims import Claim, Entity, ParsedPrompt
from scenelogic.language import Node
from scenelogic.scene import Vocabulary
from scenelogic.scene.taxonomy import DETECTOR_PARENTS

# The relations and image regions that the centres and sizes of boxes decide.
DIRECTIONS = ("left", "right", "above", "below")
DISTANCE_AND_SIZE_RELATIONS = ("near", "larger", "smaller")


def list_modifiers(parsed: ParsedPrompt, entity: Entity) -> list[Claim]:
    """Return the claims that describe `entity`, without those that count it."""
    return [claim for claim in parsed.claims if claim.things[:1] == (entity.id,) and not claim.counts]


def list_counted_entities(parsed: ParsedPrompt) -> list[Entity]:
    """Return the entities whose counts are constrained. "No people with dogs" does not require a dog."""
    counted = {claim.things[0] for claim in parsed.claims if claim.counts}
    anchors = {
        anchor
        for claim in parsed.claims
        if claim.things[1:] and not parsed.things[claim.things[0]].least
        for anchor in claim.things[1:]
    }
    return [entity for entity in parsed.things if entity.id in counted - anchors]


def select_class(entity: Entity, vocabulary: Vocabulary) -> Node | None:
    """Return the program that selects the class of `entity`, or its parent class: "a child" is among the people."""
    if entity.objects:
        return entity.objects
    parent = DETECTOR_PARENTS.get(entity.noun)
    has_parent = any(attribute.name == "category" and parent in attribute.values for attribute in vocabulary.attributes)
    return ValueSet("category", (parent,)).objects if parent and has_parent else None


class ClaimCompiler:
    """`program` is a necessary condition of `parsed`, or None. `skipped` holds the claims that it omits or relaxes.

    Args:
        parsed: A statement that was parsed with `vocabulary`.
        vocabulary: The vocabulary of the scenes.
        attributes: The names of the attributes whose stored values may be used.
    """

    def __init__(self, parsed: ParsedPrompt, vocabulary: Vocabulary, attributes: Collection[str]) -> None:
        self._parsed, self._vocabulary, self._attributes = parsed, vocabulary, attributes
        self.skipped: list[Claim] = []
        tests = [self._compile_count(entity) for entity in list_counted_entities(parsed)]
        for claim in (claim for claim in parsed.claims if not claim.things):
            if claim.parse:
                tests.append(claim.parse.readings[0][1])
            else:
                self.skipped.append(claim)
        self.program = conjoin_tests(compiled) if (compiled := [test for test in tests if test]) else None

    def _compile_count(self, entity: Entity) -> Node | None:
        objects, is_exact = self._select_objects(entity, ())
        if objects is None or (entity.most is not None and not is_exact) or entity.objects is None:
            self.skipped += [claim for claim in self._parsed.claims if claim.counts and claim.things == (entity.id,)]
        if objects is None:
            return None
        count, tests = call("count", objects), []
        if entity.least:
            tests.append(call("exist", objects) if entity.least == 1 else call("at_least", count, entity.least))
        if entity.most is not None and is_exact:
            tests.append(call("at_most", count, entity.most) if entity.most else call("not", call("exist", objects)))
        return conjoin_tests(tests) if tests else None

    def _select_objects(self, entity: Entity, path: tuple[int, ...]) -> tuple[Node | None, bool]:
        """Return a superset of the objects that `entity` describes, and whether it is exact. `path` breaks cycles."""
        objects, is_exact = select_class(entity, self._vocabulary), entity.objects is not None and not entity.others
        for claim in list_modifiers(self._parsed, entity) if entity.id not in path else ():
            selection, is_exact_selection = self._select_satisfying(claim, objects, (*path, entity.id))
            if objects and selection and (is_exact_selection or not claim.negated):
                objects = call("without", objects, selection) if claim.negated else selection
            if not (selection and is_exact_selection):
                self.skipped.append(claim)
                is_exact = False
        return objects, is_exact

    def _select_satisfying(self, claim: Claim, objects: Node | None, path: tuple[int, ...]) -> tuple[Node | None, bool]:
        """Return a superset of the `objects` that satisfy `claim` without its negation, and whether it is exact."""
        if objects is None:
            return None, False
        if claim.kind == "attribute" and claim.attribute and claim.attribute in self._attributes:
            if not self._vocabulary.attribute(claim.attribute).values.keys() >= set(claim.wanted):
                return None, False
            filters = (call(f"filter_{claim.attribute}", objects, value) for value in claim.wanted)
            return reduce(partial(call, "union"), filters), True
        relations = {relation.name for relation in self._vocabulary.relations}
        if claim.kind == "place" and relations.intersection(DIRECTIONS).issuperset(claim.wanted):
            sides = (call("side", side) for side in claim.wanted)
            return reduce(partial(call, "intersect"), sides, objects), True
        if claim.kind == "relation" and len(claim.things) == 2:
            name = claim.wanted[0]
            anchors, is_exact = self._select_objects(self._parsed.things[claim.things[1]], path)
            if anchors and name in DIRECTIONS and name in relations:
                return call("intersect", objects, call("relate_any", anchors, name)), is_exact
            if anchors and name in DISTANCE_AND_SIZE_RELATIONS:
                extreme = {"larger": call("smallest", anchors), "smaller": call("largest", anchors)}.get(name, anchors)
                return call("intersect", objects, call(name, extreme)), is_exact
        return None, False
