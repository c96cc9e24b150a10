"""The entities that a statement has introduced so far, its claims about them, and references back to them."""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, fields, replace

from scenelogic.english.lexicon import collect_terms
from scenelogic.english.meanings import SCENE, ValueSet, call
from scenelogic.english.statements.claims import MIN_ROW_LENGTH, Claim, Entity
from scenelogic.english.statements.phrases import Amount, Mention
from scenelogic.english.statements.tokens import is_plural
from scenelogic.english.word_classes import ANIMATE_NOUNS, SHADES
from scenelogic.english.words import pluralize_noun, singularize_noun
from scenelogic.language import Node
from scenelogic.scene import Vocabulary

PRONOUNS = ("one", "ones")
_GENERIC_NOUNS = ("thing", "things", "shape")
_RANK_SIDES = {"leftmost": "left", "rightmost": "right", "highest": "above", "lowest": "below", "nearest": "front"}
_RANK_SIDES |= {"farthest": "behind"}


@dataclass
class Discourse:
    """`mentioned` has an entity's id for each mention of it. Further claims do not restrict a `complete` entity."""

    vocabulary: Vocabulary
    things: list[Entity] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    mentioned: list[int] = field(default_factory=list)
    topic: list[int] = field(default_factory=list)
    definite: set[int] = field(default_factory=set)
    complete: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.terms = collect_terms(self.vocabulary)

    def copy(self) -> Discourse:
        return Discourse(self.vocabulary, *(copy(getattr(self, item.name)) for item in fields(self)[1:]))

    def add_claim(self, claim: Claim) -> None:
        self.claims.append(replace(claim, restrictive=self.complete.isdisjoint(claim.things[:1])))

    def add_entity(self, mention: Mention, phrase: str) -> int:
        """Add the entity that `mention` introduces, with its count and qualities, and return its id."""
        amount, id = mention.amount, len(self.things)
        entity, modifiers = self.resolve_noun(mention)
        plural = entity.plural or amount.min_count > 1
        entity = replace(entity, id=id, phrase=phrase, plural=plural, others=amount.others)
        self.things.append(replace(entity, least=amount.min_count, most=amount.max_count))
        self.claims += make_count_claims(self.things[id])
        self.definite |= {id} if amount.definite else set()
        self.describe(id, [*mention.qualities, *modifiers])
        if amount.in_row:
            self.require_row(id)
        return id

    def resolve_noun(self, mention: Mention) -> tuple[Entity, list[Node]]:
        """Return an entity for the noun of `mention`, and its modifiers: a "park bench" is a known "bench"."""
        noun, words = mention.noun, mention.noun.split()
        if noun in PRONOUNS and self.mentioned:
            # "A blue one" repeats the last noun that was given a colour.
            attributes = {claim.attribute for claim in self.make_claims(0, mention.qualities)}
            described = {claim.things[0] for claim in self.claims if claim.things and claim.attribute in attributes}
            id = next((id for id in reversed(self.mentioned) if id in described), self.mentioned[-1])
            return replace(self.things[id], plural=noun == "ones"), []
        if noun in (*PRONOUNS, *_GENERIC_NOUNS):
            return Entity(0, noun, "object", (), SCENE, noun.endswith("s")), []
        start = next((index for index in range(len(words)) if " ".join(words[index:]) in self.terms.nouns), 0)
        start *= words[start - 1] not in self.terms.nouns
        noun = " ".join(words[start:])
        plural = is_plural(noun, self.terms) or (mention.amount.min_count > 1 and noun not in self.terms.nouns)
        singular = singularize_noun(noun) if plural else noun
        # The dictionary lacks the singular of "smartphones", and "knifes" is no regular plural.
        singular = re.sub(r"(?<=\w[^sur])s$", "", noun) if plural and singular == noun else singular
        entity = make_entity(0, noun if noun in self.terms.nouns else singular, self.vocabulary)
        entity = replace(entity, noun=singular) if entity.values[1:] else entity
        entity = replace(entity, plural=plural, synonym=singular if len(entity.values) == 1 else None)
        return entity, [call("is", " ".join(words[:start]))] * bool(start)

    def describe(self, id: int, qualities: Sequence[Node], negated: bool = False) -> None:
        """Claim `qualities` of entity `id`. One such as "snow covered" adds a related entity."""
        entity = self.things[id]
        for claim in self.make_claims(id, [quality for quality in qualities if quality.name != "related_to"], entity):
            self.add_claim(replace(claim, negated=claim.negated != negated))
        for relation, part in (quality.args for quality in qualities if quality.name == "related_to"):
            noun = (part.args[0] if part.name == "where" else part).args[0].name
            if entity.least:
                anchor = self.add_entity(Mention(Amount(), part.args[1:], noun), noun)
                self.add_claim(Claim("relation", (id, anchor), (relation.name,), relation.name))
            else:
                self.describe(id, [call("is", f"{relation.name} {noun}")])

    def make_claims(self, id: int, qualities: Sequence[Node], entity: Entity | None = None) -> list[Claim]:
        """Return the claims that `qualities` make of `id`. A rank is last, as it compares what the others select."""
        ordered = sorted(qualities, key=lambda quality: quality.name == "rank")
        claims = [claim for quality in ordered for claim in self._translate_quality(id, quality, entity)]
        colors = [claim for claim in claims if claim.attribute == "color" and not claim.negated]
        if len(colors) < 2:
            return claims
        # A scene gives an object one colour, so "black and white" is a quality of its own.
        words = " and ".join(claim.words for claim in colors)
        return [Claim("attribute", (id,), (words,), words, "quality"), *(c for c in claims if c not in colors)]

    def _translate_quality(self, id: int, quality: Node, entity: Entity | None) -> Iterator[Claim]:
        word, *aspect = (arg.name for arg in quality.args)
        if quality.name == "negate":
            yield from (replace(claim, negated=True) for claim in self._translate_quality(id, quality.args[0], entity))
        elif quality.name == "either":
            first, second = (self._resolve_quality(arg.args[0].name) for arg in quality.args)
            names, attribute = first.names + second.names, first.attribute if first[0] == second[0] else "quality"
            yield Claim("attribute", (id,), names, " or ".join(names), attribute)
        elif quality.name == "rank" and word != "tallest":
            side = _RANK_SIDES.get(word)
            expected, words = (("most", side), f"the furthest {side}") if side else ((word,), f"the {word}")
            yield Claim("attribute", (id,), expected, words, "rank")
        elif word == "black and white":
            yield from (Claim("attribute", (id,), (color,), color, "color") for color in ("black", "white"))
        else:
            attribute, names = self._resolve_quality(word, *aspect)
            # "A round cylinder" does not require a sphere.
            if word in ("round", "square") and word in self.terms.nouns and entity and entity.values not in ((), names):
                attribute, names = "quality", (word,)
            words = " or ".join(names)
            claim = Claim("attribute", (id,), names, words, attribute)
            yield Claim("style", (), names, words) if attribute == "style" else claim
            shade, _, color = word.partition(" ")
            if attribute == "quality" and shade in SHADES and color in self.terms.values:
                yield from self._translate_quality(id, call("is", color), entity)

    def _resolve_quality(self, text: str, aspect: str | None = None) -> ValueSet:
        """Return the values that the adjective `text` denotes. `aspect` is the attribute that the statement names."""
        value, noun = self.terms.values.get(text), self.terms.nouns.get(text)
        if noun and aspect == noun.attribute == "shape":
            return noun
        if value and aspect in (None, value.attribute.replace("material", "texture")):
            return value
        # "Bold colours" are not a colour.
        return ValueSet(aspect if aspect and not (value and aspect == "color") else "quality", (text,))

    def find_antecedent(self, mention: Mention, excluded: Sequence[int]) -> int | None:
        """Return the entity that a mention such as "the red cube" refers back to, if any."""
        entity, modifiers = self.resolve_noun(mention)
        if not (mention.amount.definite or (mention.bare and not entity.plural)) or mention.amount.others:
            return None
        for other in (self.things[id] for id in reversed(self.mentioned) if id not in excluded):
            known = {claim.wanted for claim in self.claims if claim.things == (other.id,) and not claim.negated}
            is_alike = mention.noun in (*PRONOUNS, *_GENERIC_NOUNS) or f" {other.noun}".endswith(f" {entity.noun}")
            agrees = entity.plural or other.least == 1 or pluralize_noun(entity.noun) == entity.noun
            agrees &= mention.amount.max_count in (None, other.most) and other.least > 0
            stated = self.make_claims(other.id, [*mention.qualities, *modifiers])
            if is_alike and agrees and known.issuperset(claim.wanted for claim in stated):
                return other.id
        return None

    def find_groups(self, mention: Mention) -> list[int]:
        """Return the counted entities of which `mention` could denote some members."""
        entity, _ = self.resolve_noun(mention)
        stated = {claim.attribute: claim.wanted for claim in self.make_claims(0, mention.qualities)}
        return [
            group.id
            for group in self.things
            if group.least > max(mention.amount.min_count, 1) and not mention.amount.others and mention.amount.min_count
            if group.objects == SCENE or group.noun == entity.noun or set() < {*entity.values} <= {*group.values}
            if all(
                stated.get(c.attribute, c.wanted) == c.wanted
                for c in self.claims
                if c.things == (group.id,) and c.attribute
            )
        ]

    def require_row(self, id: int) -> None:
        entity = self.things[id]
        if entity.objects and entity.most is None:
            self.set_count(id, max(entity.least, MIN_ROW_LENGTH), None)
        self.add_claim(Claim("row", (id,), ("row",), "in a row"))

    def set_count(self, id: int, min_count: int, max_count: int | None) -> None:
        """Replace the bounds of entity `id`, and its counting claims."""
        self.things[id] = replace(self.things[id], least=min_count, most=max_count)
        if old := [index for index, claim in enumerate(self.claims) if claim.counts and claim.things == (id,)]:
            self.claims[old[0] : old[-1] + 1] = make_count_claims(self.things[id])

    def withdraw_contradictions(self) -> list[str]:
        """Remove and describe each absence of a required noun: "a man without a hat and a woman with a hat"."""
        required = {entity.noun for entity in self.things if entity.least}
        described = {claim.things[0] for claim in self.claims if claim.things and not claim.counts}
        absent = [item for item in self.things if item.most == 0 and not item.others and item.id not in described]
        withdrawn = {Claim("absence", (entity.id,)): entity.phrase for entity in absent if entity.noun in required}
        self.claims = [claim for claim in self.claims if claim not in withdrawn]
        return [f"the absence in {phrase!r}" for phrase in withdrawn.values()]

    def is_animate(self, id: int) -> bool:
        head = self.things[id].noun.split()[-1]
        return head in ANIMATE_NOUNS or singularize_noun(head) in ANIMATE_NOUNS


def make_entity(id: int, noun: str, vocabulary: Vocabulary) -> Entity:
    """Return the entity that the bare `noun` names."""
    value = collect_terms(vocabulary).nouns.get(noun)
    if value is None:
        return Entity(id, noun, noun)
    return Entity(id, noun, noun if value.names[1:] else value.names[0], value.names, value.objects)


def make_count_claims(thing: Entity) -> list[Claim]:
    """Return the claims that `thing` is present or absent, and that its count is within its bounds."""
    if thing.most == 0:
        return [Claim("absence", (thing.id,))]
    counted = thing.least > 1 or thing.most is not None
    return [Claim("object", (thing.id,))] * (thing.least > 0) + [Claim("count", (thing.id,))] * counted
