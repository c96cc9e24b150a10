"""The grammar's content words, all taken from a Vocabulary."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple

from scenelogic.english.meanings import ValueSet, rank_by
from scenelogic.english.word_classes import QUALITIES, SIZES, STYLES
from scenelogic.english.words import pluralize_noun, split_words
from scenelogic.scene import Attribute, Vocabulary
from scenelogic.scene.tabletop import ON_TOP_OF, VOCABULARY

type Entry = tuple[str, list[str], Hashable]

NUMBER_WORDS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty"),
)
TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
# On a tabletop, an object's height follows from its size, and north is the far side.
_TABLETOP_WORDS = (
    *(("superlative", word, rank_by(name)) for word, name in (("tallest", "largest"), ("shortest", "smallest"))),
    *(("side", *pair) for pair in (("north", "behind"), ("south", "front"), ("east", "right"), ("west", "left"))),
    *(("attribute", "height", "size"), ("_larger", "taller", True), ("_smaller", "shorter", True)),
)
# Terms that follow from a tabletop object's shape or color, by phrase name. A term listed twice is ambiguous.
_DERIVED_TERMS = (
    ("feature", "shape", "cube", "corners|sharp corners|angles|right angles|90 degree angles|vertices|straight edges"),
    ("feature", "shape", "cube", "six sides|6 sides|six faces|6 faces|six flat sides|only flat sides|edges"),
    ("feature", "shape", "cube cylinder", "edges|sides|flat sides|flat faces|flat surfaces|a flat side|a flat top"),
    ("feature", "shape", "cylinder", "two flat sides|two flat faces|two flat surfaces|only two flat sides"),
    ("feature", "shape", "sphere cylinder", "curves|a curve|curved surfaces|a curved surface|curved sides|round sides"),
    ("quality", "shape", "sphere cylinder", "curved|rounded"),
    ("action", "shape", "sphere cylinder", "roll"),
    ("action", "shape", "sphere", "roll"),
    ("quality", "color", "red blue yellow", "primary color|primary colors|primary colored"),
    ("quality", "color", "blue green cyan purple", "cool color|cool colors|cool colored|cool toned"),
    ("quality", "color", "red yellow brown", "warm color|warm colors|warm colored|warm toned"),
)
_PARTICIPLES = {"color": ("colored", "coloured"), "shape": ("shaped",), "size": ("sized",)}
# Phrases that ask for an attribute without naming it.
_IMPLICIT_NAMES = {
    "size": ("how big", "how large", "how small"),
    "material": ("made of", "made from", "made out of", "made off"),
}


class Terms(NamedTuple):
    """A vocabulary's terms by their text. `nouns` includes `plurals`, and `values` the built-in qualities.

    `meanings` has every meaning of each term that the vocabulary itself lists.
    """

    nouns: dict[str, ValueSet]
    plurals: frozenset[str]
    values: dict[str, ValueSet]
    meanings: dict[str, list[ValueSet]]


@lru_cache(maxsize=16)
def collect_terms(vocabulary: Vocabulary) -> Terms:
    by_head, meanings = defaultdict[str, dict[str, ValueSet]](dict), defaultdict[str, list[ValueSet]](list)
    for head, words, meaning in list_entries(vocabulary):
        if isinstance(meaning, ValueSet):
            by_head[head][text := " ".join(words)] = meaning
            meanings[text].append(meaning)
    singulars = by_head["noun_value"]
    # People and templates also write "sheeps" and "knifes".
    nouns = {f"{text}s": value for text, value in singulars.items()} | by_head["noun_values"] | singulars
    values = {word: ValueSet(name, (word,)) for name, words in {**QUALITIES, "style": STYLES}.items() for word in words}
    values |= {word: ValueSet("size", (size,)) for word, size in SIZES.items()}
    values |= {word: nouns[word] for word in QUALITIES["shape"] if word in nouns}
    return Terms(nouns, frozenset(nouns.keys() - singulars.keys()), values | by_head["value"], dict(meanings))


def list_entries(vocabulary: Vocabulary) -> Iterator[Entry]:
    """Yield the (phrase name, words, meaning) of every numeral and of every term in `vocabulary`."""
    yield from (("number", [str(number)], number) for number in range(1001))
    # These words are redundant on a tabletop. If the vocabulary has its own "on" relation, they must not be skipped.
    if ON_TOP_OF in vocabulary.relations or not any("on" in relation.phrases for relation in vocabulary.relations):
        surfaces = ("table", "tabletop", "floor", "ground", "surface", "screen")
        yield from (("_here", ["on", article, word], True) for article in ("the", "a", "this") for word in surfaces)
        yield from (("_placed", [word], True) for word in ("sitting", "standing", "lying", "resting"))
        yield from (("_rests", [word + end], True) for word in ("sit", "stand", "lie") for end in ("", "s"))
    if ON_TOP_OF in vocabulary.relations:
        yield from ((head, [word], meaning) for head, word, meaning in _TABLETOP_WORDS)
        aspects = tuple(attribute.name for attribute in vocabulary.attributes)
        yield from (("duplicate", phrase.split(), aspects) for phrase in ("the same as", "identical to", "just like"))
        yield from (("duplicates", [word], aspects) for word in ("match", "matches"))
        values = {attribute.name: set(attribute.values) for attribute in vocabulary.attributes}
        for head, name, names, phrases in _DERIVED_TERMS:
            # A further value, such as "cone", would make the term's list incomplete.
            if values.get(name) == set(VOCABULARY.attribute(name).values):
                meaning = ValueSet(name, tuple(names.split())).to_property()
                yield from ((head, phrase.split(), meaning) for phrase in phrases.split("|"))
    for attribute in vocabulary.attributes:
        yield from _list_attribute_entries(attribute)
    for relation in vocabulary.relations:
        yield from (("relation", _split_phrase(phrase), relation.name) for phrase in relation.phrases)
        yield from (("extreme", _split_phrase(phrase), relation.name) for phrase in relation.superlatives)
        yield from (("side", _split_phrase(phrase), relation.name) for phrase in relation.sides)
        yield from (("state", _split_phrase(phrase), relation.name) for phrase in relation.states)
        for opposite in vocabulary.relations:
            if relation.axis and (opposite.axis, opposite.sign) == (relation.axis, -relation.sign):
                yield from (("converse", _split_phrase(phrase), opposite.name) for phrase in relation.phrases)
                yield from (("converse_side", _split_phrase(phrase), opposite.name) for phrase in relation.sides)


def _list_attribute_entries(attribute: Attribute) -> Iterator[Entry]:
    for name in (attribute.name.replace("_", " "), *attribute.synonyms):
        yield "attribute", _split_phrase(name), attribute.name
        yield "attributes", _pluralize_phrase(name), attribute.name
    if attribute.noun:
        yield "noun_attribute", _split_phrase(attribute.name), attribute.name
        yield from (("any_noun", [word], attribute.name) for word in ("object", "thing", "item"))
        yield "noun_attributes", _pluralize_phrase(attribute.name), attribute.name
    meanings: dict[str, list[str]] = defaultdict(list)
    for value, synonyms in attribute.values.items():
        for synonym in synonyms:
            meanings[synonym].append(value)
    # A value's own name takes precedence over its use as another value's synonym.
    meanings.update({value: [value] for value in attribute.values})
    for phrase, names in meanings.items():
        meaning = ValueSet(attribute.name, tuple(names))
        yield "noun_value" if attribute.noun else "value", _split_phrase(phrase), meaning
        if attribute.noun:
            yield "noun_values", _pluralize_phrase(phrase), meaning
    yield from ((attribute.name, phrase.split(), attribute.name) for phrase in _IMPLICIT_NAMES.get(attribute.name, ()))
    yield from (("participle", [word], attribute.name) for word in _PARTICIPLES.get(attribute.name, ()))


def _split_phrase(phrase: str) -> list[str]:
    return [word.text for word in split_words(phrase)]


def _pluralize_phrase(phrase: str) -> list[str]:
    *start, last = _split_phrase(phrase)
    return [*start, pluralize_noun(last)]
