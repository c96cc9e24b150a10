"""Formats claims as English statements and questions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from scenelogic.english.statements.claims import Claim, Entity
from scenelogic.english.word_classes import MASS_NOUNS
from scenelogic.english.words import is_dictionary_word, pluralize_noun
from scenelogic.scene.photo import COCO_LABELS, COLORS

_OPPOSITES = {"left": "right of", "right": "left of", "above": "below", "below": "above"}
_OPPOSITES |= {"front": "behind", "behind": "in front of", "larger": "smaller than", "smaller": "larger than"}
_NONCE_WORD = "blicket"


def _pluralize_noun(entity: Entity) -> str:
    *modifiers, head = entity.noun.split()
    return " ".join([*modifiers, pluralize_noun(head)])


def inflect_noun(entity: Entity) -> str:
    return _pluralize_noun(entity) if entity.plural else entity.noun


def add_article(noun: str) -> str:
    if noun.split()[-1] in MASS_NOUNS and noun not in COCO_LABELS:
        return noun
    return f"{'an' if re.match('(?!uni|use|eu)[aeiou]', noun) else 'a'} {noun}"


def _format_indefinite(entity: Entity) -> str:
    return _pluralize_noun(entity) if entity.plural else add_article(entity.noun)


def format_count_range(entity: Entity) -> str:
    if entity.most is None:
        return f"at least {entity.least}"
    if entity.least == entity.most:
        return str(entity.most)
    return f"{entity.least} to {entity.most}" if entity.least else f"at most {entity.most}"


def _format_predicate(claim: Claim, names: Mapping[int, str]) -> str:
    if claim.kind == "relation":
        return f"{claim.words} " + " and ".join(f"the {names[id]}" for id in claim.things[1:])
    is_shape_noun = claim.attribute == "shape" and not claim.words.endswith(("al", "ar", "ic", "round", "oblong"))
    return claim.words + " shaped" * is_shape_noun


def _format_clause(claims: Sequence[Claim], names: Mapping[int, str], verb: str) -> str:
    text = " and ".join("not " * claim.negated + _format_predicate(claim, names) for claim in claims)
    return text and f" that {verb} {text}"


def _format_name(entity: Entity, entities: Sequence[Entity]) -> str:
    """Return the noun of `entity`, or its phrase without the article if another entity has the same noun."""
    if sum(other.noun == entity.noun for other in entities) == 1:
        return inflect_noun(entity)
    first, _, rest = entity.phrase.partition(" ")
    return rest if first.lower() in ("a", "an", "the") else f"{first.lower()} {rest}".strip()


def format_statement(claim: Claim, entities: Sequence[Entity], details: Sequence[Claim] = ()) -> str:
    """State `claim` in English. `details` are the modifiers that restrict a count or an absence."""
    negation, words = "not " * claim.negated, claim.words
    if claim.kind == "statement":
        return words
    if claim.kind in ("style", "text"):
        return f"the style is {negation}{words}" if claim.kind == "style" else f'the text is {negation}"{words}"'
    names = {id: _format_name(entities[id], entities) for part in (claim, *details) for id in part.things}
    entity, name = entities[claim.things[0]], names[claim.things[0]]
    noun, verb = inflect_noun(entity), "are" if entity.plural else "is"
    if claim.kind == "object":
        return f"there {verb} {_format_indefinite(entity)}" + f" for {entity.phrase!r}" * (name != noun)
    if claim.counts:
        quantity = "no" if entity.most == 0 else format_count_range(entity)
        return f"there {verb} {quantity} {'other ' * entity.others}{noun}{_format_clause(details, names, verb)}"
    return f"the {name} {verb} {negation}{_format_predicate(claim, names)}"


def format_question(claim: Claim, entities: Sequence[Entity], details: Sequence[Claim] = ()) -> str:
    """Return the labeller question for `claim`. Negations and absences are asked in their positive form."""
    if claim.kind == "style":
        return f"Is the style of this picture {claim.words}?"
    if claim.kind == "text":
        return f'Does the text in this picture say "{claim.words}"?'
    entities = [replace(entity, noun=entity.synonym or entity.noun) for entity in entities]
    names = {id: inflect_noun(entities[id]) for part in (claim, *details) for id in part.things}
    entity = entities[claim.things[0]]
    verb = "Are" if entity.plural else "Is"
    clause = _format_clause(details, names, verb.lower())
    if claim.kind in ("object", "absence"):
        return f"{verb} there {_format_indefinite(entity)}{clause} in this picture?"
    if claim.kind == "count":
        return f"What is the number of the {_pluralize_noun(entity)}{clause}?"
    if is_basic_color(claim):
        return f"What is the color of the {inflect_noun(entity)}?"
    if claim.kind == "relation" and claim.wanted[0] in ("with", "of"):
        return (
            f"{verb} there {_format_indefinite(entity)} {claim.words} {_format_indefinite(entities[claim.things[1]])}?"
        )
    if claim.attribute in ("quality", "texture") and not entity.plural:
        return f"Is this {_format_indefinite(replace(entity, noun=f'{claim.words} {entity.noun}'))}?"
    return f"{verb} the {inflect_noun(entity)} {_format_predicate(claim, names)}?"


def is_basic_color(claim: Claim) -> bool:
    return claim.attribute == "color" and set(claim.wanted) <= set(COLORS)


def is_realistic(style: str) -> bool:
    return "realis" in style and "surreal" not in style


def format_control(text: str, claim: Claim, entities: Sequence[Entity]) -> str | None:
    """Return the question for the opposite of `claim`, or `text` with a nonce word for each non-English word."""
    opposite = _OPPOSITES.get(claim.wanted[0]) if claim.kind == "relation" else None
    if claim.kind == "style":
        opposite = "cartoon" if is_realistic(claim.words) else "photorealistic"
    if opposite:
        return format_question(replace(claim, words=opposite), entities)
    words = entities[claim.things[0]].noun if claim.kind == "object" else claim.words * (claim.kind != "text")
    unknown = [word for word in re.findall(r"[^\W\d]+", words) if not is_dictionary_word(word)]
    return re.sub(rf"\b(?:{'|'.join(unknown)})", _NONCE_WORD, text) if unknown else None
