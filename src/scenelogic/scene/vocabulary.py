"""The attributes and relations that scenes may use, with their English words."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from scenelogic.errors import InputError, check_known, quote_text
from scenelogic.scene.objects import FailFast, FrozenDict, StrictRecord

Axis = Literal["right", "behind", "up"]
_Phrases = FailFast[tuple[str, ...]]

MAX_VALUES = 30_000

_NAME = re.compile(r"[^\W\d_]\w*(?:[ -]\w+)*")


def _check_name(name: str) -> None:
    if len(name) > 100 or not _NAME.fullmatch(name) or name != name.lower():
        raise InputError(f"{quote_text(name)} cannot be a name: use lower-case words that start with a letter")


def _check_phrases(owner: str, phrases: Iterable[str]) -> None:
    for phrase in phrases:
        if len(phrase) > 100 or not re.search(r"\w", phrase):
            raise InputError(f"{owner}: {quote_text(phrase)} cannot be a synonym or phrase: use a few words")


@dataclass(frozen=True)
class Attribute(StrictRecord):
    """An attribute. `values` maps each value to its synonyms, and `synonyms` are those of the attribute's `name`.

    The values of a `noun` attribute are nouns ("cube"); other values are adjectives ("red").
    A synonym that several values share is their hypernym ("animal").
    Arrays encode a value as its index in `values`, so attributes that differ in value order are not equal.
    """

    name: str
    values: FailFast[Mapping[str, _Phrases]]
    synonyms: _Phrases = ()
    noun: bool = False

    def __post_init__(self) -> None:
        if not 1 <= len(self.values) <= MAX_VALUES:
            raise InputError(f"attribute {quote_text(self.name)} must have from 1 to {MAX_VALUES:,} values")
        if not self.name.isidentifier():
            raise InputError(f"an attribute's name must be one word, not {quote_text(self.name)}")
        for name in (self.name, *self.values):
            _check_name(name)
        _check_phrases(self.name, [*self.synonyms, *(word for words in self.values.values() for word in words)])
        object.__setattr__(self, "values", FrozenDict({value: tuple(words) for value, words in self.values.items()}))

    @property
    def _key(self) -> tuple[object, ...]:
        return self.name, tuple(self.values.items()), self.synonyms, self.noun

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Attribute) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


@dataclass(frozen=True)
class Relation(StrictRecord):
    """A binary relation that holds if the subject lies beyond the other object along `axis`, in direction `sign`.

    A relation with no axis holds only where a scene lists it. `phrases` precede the other object ("left of"),
    `superlatives` select the extreme object ("leftmost"), and `sides` name a region of the image ("on the left").
    `states` are the relation's one-place forms ("hidden").
    """

    name: str
    phrases: _Phrases
    axis: Axis | None = None
    sign: Literal[1, -1] = 1
    superlatives: _Phrases = ()
    sides: _Phrases = ()
    states: _Phrases = ()

    def __post_init__(self) -> None:
        _check_name(self.name)
        _check_phrases(self.name, [*self.phrases, *self.superlatives, *self.sides, *self.states])


@dataclass(frozen=True)
class Vocabulary(StrictRecord):
    """A scene's attributes and relations. `attributes` are in English adjective order: size, colour, material."""

    attributes: tuple[Attribute, ...]
    relations: tuple[Relation, ...] = ()

    def __post_init__(self) -> None:
        for names in ([item.name for item in self.attributes], [item.name for item in self.relations]):
            if len(set(names)) < len(names):
                raise InputError(f"a vocabulary cannot list a name twice: {', '.join(names)}")

    @cached_property
    def _attributes(self) -> dict[str, Attribute]:
        return {attribute.name: attribute for attribute in self.attributes}

    def attribute(self, name: str) -> Attribute:
        check_known("attribute", name, self._attributes)
        return self._attributes[name]

    def relation(self, name: str) -> Relation:
        relations = {relation.name: relation for relation in self.relations}
        check_known("relation", name, relations)
        return relations[name]

    def with_values(self, values: Mapping[str, set[str]]) -> Vocabulary:
        """Return this vocabulary, extended with any of the attribute `values` that it lacks."""
        if all(requested <= self.attribute(name).values.keys() for name, requested in values.items()):
            return self
        attributes = []
        for attribute in self.attributes:
            added = dict.fromkeys(sorted(values.get(attribute.name, set()) - attribute.values.keys()), ())
            attributes.append(replace(attribute, values={**attribute.values, **added}))
        return Vocabulary(tuple(attributes), self.relations)

    @cached_property
    def _hash(self) -> int:
        return hash((self.attributes, self.relations))

    def __hash__(self) -> int:
        # Vocabularies key the caches of grammars and lexicons, so this is on every question's path.
        return self._hash
