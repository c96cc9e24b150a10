"""Tokenizes text in any script, and learns word boundaries for scripts that have no spaces."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, reduce
from itertools import pairwise
from typing import Literal

from scenelogic.english.chart import Word
from scenelogic.english.words import split_checked_words

MAX_CHARACTERS = 2000
MAX_WORDS = 200

# Adjacent tokens that form one word.
type Join = tuple[str, ...]

_UNSPACED_SCRIPTS = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
_MIN_PAIR_COUNT = 5
_MAX_RUN_LENGTH = 6
_MAX_QUESTIONS = 3000


def split_words(question: str, joins: Sequence[Join] = ()) -> list[Word]:
    """Tokenize `question`, without case or punctuation. Unspaced script is split into letters, which `joins` merge."""

    def tokenize(text: str) -> list[Word]:
        return reduce(_apply_join, joins, list(_find_tokens(text)))

    return split_checked_words(question, "question", MAX_CHARACTERS, MAX_WORDS, tokenize)


def learn_joins(questions: Iterable[str]) -> tuple[Join, ...]:
    """Merge two adjacent tokens whenever one of them never occurs without the other, most frequent first."""
    unspaced = [text for text in questions if "unspaced" in map(_classify_character, text)]
    lines = [split_words(text) for text in unspaced[:_MAX_QUESTIONS]]
    joins: list[Join] = []
    while True:
        counts = Counter(word.text for line in lines for word in line)
        pair_counts = Counter((a.text, b.text) for line in lines for a, b in pairwise(line) if a.span[1] == b.span[0])
        inseparable = [
            pair
            for pair, count in pair_counts.most_common()
            if count >= _MIN_PAIR_COUNT and count == min(counts[pair[0]], counts[pair[1]])
        ]
        if not inseparable:
            return tuple(joins)
        # One pass over the corpus decides every join that shares no token with an earlier one.
        used: set[str] = set()
        for pair in inseparable:
            if used.isdisjoint(pair):
                joins.append(pair)
                lines = [_apply_join(line, pair) for line in lines]
            used.update(pair)


def list_runs(words: Sequence[Word]) -> Iterator[Join]:
    """Yield every word, and every short run of words with no gap between them."""
    for start in range(len(words)):
        for end in range(start + 1, min(start + _MAX_RUN_LENGTH, len(words)) + 1):
            yield tuple(word.text for word in words[start:end])
            if not _are_adjacent(words[end - 1 : end + 1]):
                break


def _are_adjacent(words: Sequence[Word]) -> bool:
    return all(first.span[1] == second.span[0] for first, second in pairwise(words))


def _apply_join(words: list[Word], join: Join) -> list[Word]:
    starts = [index for index, word in enumerate(words) if word.text == join[0]]
    for start in reversed(starts):
        run = words[start : start + len(join)]
        if tuple(word.text for word in run) == join and _are_adjacent(run):
            words = [*words[:start], Word("".join(join), (run[0].span[0], run[-1].span[1])), *words[start + len(run) :]]
    return words


@cache
def _classify_character(character: str) -> Literal["letter", "unspaced", "symbol", "mark", "gap"]:
    category = unicodedata.category(character)[0]
    if category in "LN":
        name = unicodedata.name(character, "").removeprefix("HALFWIDTH ")
        return "unspaced" if name.startswith(_UNSPACED_SCRIPTS) else "letter"
    return "mark" if category == "M" else "symbol" if category == "S" else "gap"


def _find_tokens(text: str) -> Iterator[Word]:
    start, current = 0, "gap"
    for index, kind in enumerate(map(_classify_character, text + " ")):
        if kind == "mark" or kind == current == "letter":
            continue
        if current != "gap":
            yield Word(unicodedata.normalize("NFKC", text[start:index]).casefold(), (start, index))
        start, current = index, kind
