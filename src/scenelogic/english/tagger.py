"""Assigns each word its possible parts of speech, with a cost for each. Any content word has some."""

import re
from collections.abc import Hashable, Iterator

from scenelogic.english.word_classes import (
    ADJECTIVES,
    FUNCTION_WORDS,
    IRREGULAR_PARTICIPLES,
    IRREGULAR_PAST,
    LISTED_NOUNS,
    NOUNS,
    PREPOSITIONS,
    VERBS,
)
from scenelogic.english.words import get_word_frequency, pluralize_noun

type Tag = tuple[str, Hashable, float]

_MIN_GERUND_FREQUENCY = 100


def _get_gerund(verb: str) -> str:
    if re.fullmatch("[^aeiou]*[aeiou][^aeiouwxy]", verb):
        return f"{verb}{verb[-1]}ing"
    return re.sub("(?<=[^e])e$", "", re.sub("ie$", "y", verb)) + "ing"


def _find_unlisted_gerund(word: str) -> str | None:
    """Return the gerund of the present tense `word`, if the dictionary has it."""
    stems = (word, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word))
    gerund = max((_get_gerund(stem) for stem in stems if word in (stem, pluralize_noun(stem))), key=get_word_frequency)
    return gerund if get_word_frequency(gerund) >= _MIN_GERUND_FREQUENCY else None


def _is_derived_adjective(word: str) -> bool:
    """Return whether `word` is formed as an adjective is, or forms an adverb or superlative as one does."""
    if re.fullmatch(r"\w{3,}(ful|ous|less|ical|istic|esque|like|ish|[ai]ble)", word):
        return True
    forms = (f"{word[:-1]}iest", f"{word[:-1]}iness") if word.endswith("y") else (f"{word}ly",)
    return any(get_word_frequency(form) > get_word_frequency(word) / 200 for form in forms)


_GERUNDS = {form: _get_gerund(verb) for verb in VERBS for form in (verb, pluralize_noun(verb))}
_GERUNDS |= {form: _get_gerund(verb) for form, verb in IRREGULAR_PAST.items()}
KNOWN_WORDS = {
    word
    for entry in (*FUNCTION_WORDS, *_GERUNDS, *_GERUNDS.values(), *ADJECTIVES, *LISTED_NOUNS)
    for word in entry.split()
}


def list_phrase_entries() -> Iterator[tuple[str, list[str], Hashable]]:
    """Yield the grammar's entries for nouns and adjectives of several words."""
    for part_of_speech, entries in (("noun", LISTED_NOUNS), ("adjective", ADJECTIVES)):
        for entry in sorted(entries):
            if len(words := entry.replace("-", " ").split()) > 1:
                yield part_of_speech, words, entry


def tag_word(word: str, *, is_noun: bool = False, is_adjective: bool = False) -> list[Tag]:
    """Return the (part of speech, meaning, cost) triples of `word`. The meaning of a verb is its gerund.

    `is_noun` and `is_adjective` give `word` a class that the built-in lists may lack.
    """
    if word in FUNCTION_WORDS or not word.isalpha():
        return [("preposition", word, 0.0)] if word in PREPOSITIONS else []
    is_noun |= word in LISTED_NOUNS or word in NOUNS
    is_adjective |= word in ADJECTIVES
    is_gerund = word.endswith("ing") and len(word) > 4
    is_participle = word in IRREGULAR_PARTICIPLES or (word.endswith("ed") and len(word) > 4)
    is_comparative = word.endswith("er") and bool(
        {word[:-1], word[:-2], word[:-3], f"{word[:-3]}y"} & {*ADJECTIVES, "close"}
    )
    is_superlative = word.endswith("est") and len(word) > 5 and not is_noun
    is_other = is_adjective or is_gerund or is_participle or is_comparative or word in _GERUNDS
    if is_superlative:
        return []
    tags: list[Tag] = [("word_noun", word, 0.0 if is_noun else 3.0 if is_other else 0.5)]
    if not (is_noun or is_other) and _is_derived_adjective(word):
        tags.append(("adjective", word, 1.0))
    elif is_adjective or is_participle or not (is_noun or is_other or word.endswith("s")):
        tags.append(("adjective", word, 1.0 * is_noun if is_adjective else 0.75 if is_participle else 2.0))
    if is_gerund:
        tags.append(("gerund", word, 2.0 * is_noun))
    if is_participle:
        tags.append(("participle", word, 0.0))
    if is_comparative:
        tags.append(("comparative", word, 0.0))
    if word in _GERUNDS:
        tags.append(("verb", _GERUNDS[word], 1.0 * is_noun))
    elif not (is_noun or is_other) and (gerund := _find_unlisted_gerund(word)):
        tags.append(("verb", gerund, 1.5))
    return tags


def is_noun_phrase(text: str) -> bool:
    """Return whether `text` can name an object: at most three words, of which the last is most probably a noun."""
    words = text.replace("-", " ").split()
    if text in LISTED_NOUNS:
        return True
    if not 1 <= len(words) <= 3 or not all(map(tag_word, words)) or {*words} & {*PREPOSITIONS, "yes", "none"}:
        return False
    return min(tag_word(words[-1]), key=lambda tag: tag[2])[0] == "word_noun"
