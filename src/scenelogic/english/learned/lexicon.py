"""Maps words to the values that they can denote, and builds the network's input tokens."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from scenelogic.english.chart import Word
from scenelogic.language.tree import Span


class Meaning(NamedTuple):
    """A literal of the query language, and its type."""

    kind: str
    value: str


class Token(NamedTuple):
    """A word, repeated for each value that it can denote. A program need not use all: "how big" denotes no size."""

    text: str
    span: Span
    meaning: Meaning | None = None


type Lexicon = Mapping[str, tuple[Meaning, ...]]
type Sentence = tuple[Token, ...]

# Every sentence starts with this. A step that takes no value points at it.
START = Token("", (0, 0))


def build_sentence(words: Sequence[Word], lexicon: Lexicon) -> Sentence:
    return (START, *(Token(*word, meaning) for word in words for meaning in lexicon.get(word.text) or (None,)))


def list_bigrams(words: Iterable[Word], lexicon: Lexicon) -> list[str]:
    """Return the bigrams of `words`, with sentence boundaries. A word that denotes a value is replaced by its type."""
    classes = (f"<{lexicon[word.text][0].kind}>" if lexicon.get(word.text) else word.text for word in words)
    return [f"{first} {second}" for first, second in pairwise(["", *classes, ""])]
