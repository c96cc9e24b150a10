"""Hypothesizes the categories of a question's unknown words: nouns, attributes or relations."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise, product

from scenelogic.english.words import singularize_noun, split_words
from scenelogic.scene import Attribute, Relation, Vocabulary

_MAX_PHRASES = 3
_PREPOSITIONS = ("on", "in", "at", "to", "of", "with", "from", "by")


def _find_unknown_phrases(question: str, unknown: tuple[str, ...]) -> dict[str, str]:
    """Map each run of `unknown` words to the word after it. The result is empty if any run is not a valid name."""
    runs = [list(run) for _, run in groupby((word.text for word in split_words(question)), unknown.__contains__)]
    phrases = {" ".join(run): after[0] for run, after in pairwise([*runs, [""]]) if run[0] in unknown}
    is_valid = len(phrases) <= _MAX_PHRASES and all(re.fullmatch("[a-z ]{2,40}", phrase) for phrase in phrases)
    return phrases if is_valid else {}


def list_unknown_nouns(question: str, unknown: tuple[str, ...]) -> tuple[str, ...]:
    """Return the `unknown` phrases of `question` as singular nouns, for an open-vocabulary detector."""
    return tuple(map(singularize_noun, _find_unknown_phrases(question, unknown)))


def propose_vocabularies(question: str, unknown: tuple[str, ...], vocabulary: Vocabulary) -> Iterator[Vocabulary]:
    """Yield `vocabulary` with each unknown phrase as a boolean attribute ("wooden") or a relation ("holding")."""
    choices: list[list[Attribute | Relation]] = []
    for phrase, following in _find_unknown_phrases(question, unknown).items():
        choices.append([Relation(phrase, (phrase,))])
        if following in _PREPOSITIONS:
            choices[-1].insert(0, Relation(f"{phrase} {following}", (f"{phrase} {following}",)))
        # A plural is a noun, and a class that the detector never searched for must not get a count of 0.
        if singularize_noun(phrase) == phrase:
            choices[-1].insert(0, Attribute(f"is_{phrase.replace(' ', '_')}", {phrase: (), f"not_{phrase}": ()}))
    for choice in product(*choices) if choices else ():
        attributes = tuple(term for term in choice if isinstance(term, Attribute))
        relations = tuple(term for term in choice if isinstance(term, Relation))
        yield Vocabulary(attributes + vocabulary.attributes, vocabulary.relations + relations)
