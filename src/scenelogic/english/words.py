"""Tokenization, noun inflection and spelling correction."""

import gzip
import pkgutil
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Set
from functools import cache
from itertools import islice, pairwise, product
from typing import TYPE_CHECKING

import msgspec

from scenelogic.english.chart import Word
from scenelogic.errors import InputError

if TYPE_CHECKING:
    from spellchecker import SpellChecker

# Typographic and CJK variants of ASCII punctuation. Each maps to one character, so text offsets are preserved.
_TO_ASCII = str.maketrans("\u2019\u00b4\u02bc\u2026\u3002\uff0e\uff1f\uff01\uff0c\uff1b\uff1a\u2212", "'''...?!,;:-")
# Soft hyphens and direction marks, which are common in text copied from a web page.
_INVISIBLE = r"\u00ad\u200c-\u200f\u202a-\u202e\u2060-\u2069"
# Punctuation is skipped, as users often omit it. Any other symbol is a token, so that it is never dropped.
_PUNCTUATION = r"""?.,;:!'"`()\-\u2010-\u201f\u200b\ufeff"""
_LETTERS = r"\w[\w\u0300-\u036f\u00ad]*"
_NUMERAL = r"(?<!\w)-?\d+(?:[.,]\d+)+|(?<!\w)-\d+"
_WORD = re.compile(rf"{_NUMERAL}|{_LETTERS}(?:'\w+)?|(?<=\w )'s(?![\w'])|[^\w\s{_PUNCTUATION}{_INVISIBLE}]")
_CONTRACTIONS = {
    **{f"{verb}n{mark}t": (verb, "not") for verb in ("is", "are", "do", "does") for mark in ("'", "")},
    **{f"{subject}'s": (subject, "is") for subject in ("what", "that", "there", "it")},
    "nonmetallic": ("non", "metallic"),
    "&": ("and",),
    "i'd": ("i", "would"),
    "they're": ("they", "are"),
    "whats": ("what", "is"),
    "thats": ("that", "is"),
}
_AUXILIARIES = {
    *("is", "are", "was", "were", "do", "does", "did", "has", "have", "can", "could", "will", "would", "should")
}
_REPEATABLE = ("the", "a", "of", "in", "to", "than", "some", "and")
_MAX_CORRECTION_SETS = 4
_FUSED_PREFIXES = ("the", "in", "of", "how", "what", "are", "is")
_IRREGULAR_PLURALS = {
    **{"person": "people", "man": "men", "woman": "women", "child": "children", "mouse": "mice", "knife": "knives"},
    **{"foot": "feet", "tooth": "teeth", "goose": "geese", "shelf": "shelves", "leaf": "leaves", "calf": "calves"},
    **{word: word for word in ("sheep", "fish", "deer", "scissors", "skis", "cattle", "furniture")},
}


def normalize_punctuation(text: str) -> str:
    return text.translate(_TO_ASCII)


def split_words(text: str) -> list[Word]:
    words = []
    for match in _WORD.finditer(normalize_punctuation(text)):
        word = unicodedata.normalize("NFKC", match[0]).lower().replace("\u00ad", "")
        parts = _CONTRACTIONS.get(word) or ((word[:-2], "'s") if word.endswith("'s") else (word,))
        words += [Word(part, match.span()) for part in parts if part]
    return words


def split_tokens(text: str) -> list[Word]:
    """Return the words of `text`, with a "." token between sentences and a "," token at any other punctuation break."""
    words, text = split_words(text), normalize_punctuation(text)
    tokens = words[:1]
    for previous, word in pairwise(words):
        gap = text[previous.span[1] : word.span[0]]
        if mark := "." if re.search(r"[.;!?\n]", gap) else "," if re.search(r"[,:()]", gap) else "":
            tokens.append(Word(mark, (previous.span[1], previous.span[1])))
        tokens.append(word)
    return tokens


def split_checked_words(
    text: str, name: str, max_characters: int, max_words: int, tokenize: Callable[[str], list[Word]] = split_words
) -> list[Word]:
    """Tokenize user input, which errors call `name`. Raise InputError if it is empty or exceeds a limit."""
    if not isinstance(text, str):
        raise InputError(f"a {name} is text, not {type(text).__name__}")
    if len(text) > max_characters:
        raise InputError(f"the {name} has {len(text):,} characters; the limit is {max_characters:,}")
    if not (words := tokenize(text)):
        raise InputError(f"the {name} is empty")
    if len(words) > max_words:
        raise InputError(f"the {name} has {len(words)} words; the limit is {max_words}")
    return words


def apply_corrections(words: Iterable[Word], corrections: Mapping[str, str]) -> list[Word]:
    """Replace each word in `corrections` with zero or more words, and drop the second "the" of "the the"."""
    parts = ((corrections[text].split() if text in corrections else [text], span) for text, span in words)
    words = [Word(text, span) for texts, span in parts for text in texts]
    return words[:1] + [b for a, b in pairwise(words) if a.text != b.text or b.text not in _REPEATABLE]


def list_correction_sets(words: Iterable[Word], known: Set[str]) -> list[dict[str, str]]:
    """Return a few ways to correct the typos in `words` to `known` words, most probable first; at least one."""
    typos = {text: found for text, _ in words if text not in known and (found := correct_spelling(text, known))}
    return [dict(zip(typos, choice, strict=True)) for choice in islice(product(*typos.values()), _MAX_CORRECTION_SETS)]


def is_yes_or_no_question(question: str) -> bool:
    """Return whether `question` starts with an auxiliary verb, offers no choice, and is not a request."""
    words = [word.text for word in split_words(question)]
    return words[0] in _AUXILIARIES and not {"or", "what", "which", "how", "describe", "tell", "read"} & {*words}


def is_english(text: str) -> bool:
    """Return whether more than half of the words of `text` that have three or more letters are English words."""
    words = [word for word, _ in split_words(text) if word.isalpha() and (len(word) > 2 or not word.isascii())]
    return 2 * sum(word.isascii() and is_dictionary_word(word) for word in words) > len(words)


def pluralize_noun(noun: str) -> str:
    if noun in _IRREGULAR_PLURALS:
        return _IRREGULAR_PLURALS[noun]
    if re.search("[^aeiou]y$", noun):
        return noun[:-1] + "ies"
    return noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


def singularize_noun(noun: str) -> str:
    """Return the singular of `noun`, or `noun` itself if it is not a plural."""
    *start, last = noun.split()
    irregular = (one for one, many in _IRREGULAR_PLURALS.items() if many == last)
    if re.fullmatch(r"\w{4,}[^h]oes|(wol|loa|scar|hoo|hal)ves", last):
        return " ".join([*start, re.sub("v$", "f", last[:-2])])
    stems = (last[:-1], last[:-2], last[:-3] + "y")
    regular = (stem for stem in stems if len(stem) > 1 and pluralize_noun(stem) == last and is_dictionary_word(stem))
    return " ".join([*start, next(irregular, None) or next(regular, last)])


def is_dictionary_word(word: str) -> bool:
    return word.lower() in _load_frequencies()


def get_word_frequency(word: str) -> int:
    """Return the number of occurrences of `word` in the dictionary's corpus."""
    return _load_frequencies().get(word.lower(), 0)


def correct_spelling(word: str, known: Set[str]) -> list[str]:
    """Return up to two corrections of `word` from `known`, most probable first. A dictionary word has none."""
    if not 3 <= len(word) <= 24 or not word.isalpha() or is_dictionary_word(word):
        return []
    for index in range(2, len(word) - 2):
        if word[:index] in _FUSED_PREFIXES and word[index:] in known:
            return [f"{word[:index]} {word[index:]}"]
    dictionary = _load_dictionary()
    edits = dictionary.edit_distance_1(word)
    valid = dictionary.known(edits)
    if not edits & known and not valid and len(word) >= 7:
        edits = {term for term in known if term[0] == word[0] and edits & dictionary.edit_distance_1(term)}
    edits = {edit for edit in edits if len(word) > 4 or edit[:1] == word[0]}
    candidates = sorted(edits & known, key=lambda term: (term[0] != word[0], -dictionary[term], term))
    # A short typo is one edit from many words, so it is corrected only if the most frequent of them is known.
    if not candidates or (len(word) <= 4 and max(valid, key=dictionary.__getitem__, default="") not in candidates):
        return []
    # If the same kind of edit gives a more frequent word that `known` lacks, that word may have been meant.
    is_ambiguous = any(
        len(edit) == len(candidate) and edit[0] == word[0] and dictionary[edit] > dictionary[candidate]
        for edit in valid - set(known)
        for candidate in candidates[:2]
    )
    return [] if is_ambiguous else candidates[:2]


@cache
def _load_frequencies() -> dict[str, int]:
    """Read the spell checker's word list alone, which takes under half the time of `_load_dictionary`."""
    content = pkgutil.get_data("spellchecker", "resources/en.json.gz") or b""
    return msgspec.json.decode(gzip.decompress(content), type=dict[str, int])


@cache
def _load_dictionary() -> SpellChecker:
    from spellchecker import SpellChecker

    return SpellChecker()
