"""Finds the lowest-cost sequence of phrases in a sentence by dynamic programming."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from scenelogic.english.chart import Chart, Word
from scenelogic.english.lexicon import Terms, collect_terms
from scenelogic.english.statements import phrases
from scenelogic.english.statements.tokens import build_grammar, is_plural, tag_token
from scenelogic.english.word_classes import QUALITIES
from scenelogic.english.words import pluralize_noun
from scenelogic.language.tree import Span
from scenelogic.scene import Vocabulary

_PHRASE_COST, _UNKNOWN_COST = 0.5, 7.0
# The probability of a segmentation is proportional to exp(-cost / _TEMPERATURE).
_TEMPERATURE = 0.4
# The cost of a phrase after another. "." is the edge of the sentence, and "*" is any phrase without its own entry.
_TRANSITION_COSTS: dict[str, dict[str, float]] = {
    "mention": {"mention": 3, "description": 4, "location": 1.5, "anchored": 3, "be": 0.75},
    "description": {"mention": 2, "link": 4, "have": 4, ".": 2, "and": 1, "opening": 2, "description": 3},
    "finite": {"*": 4, "and": 2, "description": 0.5, "location": 0.5}
    | dict.fromkeys(("mention", "pronoun", "that", "all", "filler", "not"), 0),
    "nonfinite": {".": 3.5, "link": 2.5, "have": 3, "opening": 0.75, "and": 1, "nonfinite": 1, "possessive": 4},
    "link": {"link": 2},
    ".": {"link": 4, "finite": 1.5, "be": 2, "have": 2},
}


class Phrase(NamedTuple):
    """`head` is "unknown" for a word that no phrase covers. `text` is the tokens, and `span` their offsets."""

    head: str
    meaning: Any
    text: str
    span: Span


EDGE = Phrase(".", None, "", (0, 0))


@dataclass
class Cursor:
    """A position in the phrases of one sentence of `prompt`."""

    prompt: str
    phrases: Sequence[Phrase]
    index: int = -1

    def peek(self, distance: int = 1) -> Phrase:
        return self.phrases[self.index + distance] if 0 <= self.index + distance < len(self.phrases) else EDGE

    def advance(self, distance: int = 1) -> Phrase:
        self.index += distance
        return self.peek(0)

    def precedes(self, *heads: str) -> bool:
        return all(self.peek(distance).head == head for distance, head in enumerate(heads, 1))

    def get_text(self) -> str:
        return self.prompt[slice(*self.peek(0).span)]


class _Path(NamedTuple):
    """The best segmentation that ends in a phrase. `total` is the soft minimum of the costs of all that do."""

    cost: float
    total: float
    phrases: tuple[Phrase, ...]


def segment_sentence(tokens: list[Word], vocabulary: Vocabulary) -> tuple[list[Phrase], float]:
    """Return the most probable phrases of `tokens`, and their probability. Raise InputError if there are too many."""
    terms = collect_terms(vocabulary)
    chart = Chart(build_grammar(vocabulary), tokens, partial(tag_token, terms))
    candidates = []
    for start, cell in enumerate(chart.cells[:-1]):
        best: dict[tuple[str, int], tuple[float, Any]] = {("unknown", start + 1): (_UNKNOWN_COST, None)}
        for head in (head for head in cell if head in phrases.SEGMENT_HEADS):
            for end, cost, meaning in cell[head]:
                best.setdefault((head, end), (cost, meaning))
        for (head, end), (cost, meaning) in best.items():
            text = " ".join(token.text for token in tokens[start:end])
            phrase = Phrase(head, meaning, text, (tokens[start].span[0], tokens[end - 1].span[1]))
            cost += _PHRASE_COST + (_score_mention(phrase, terms) if head == "mention" else 0)
            candidates.append((start, end, cost, phrase))
    path = _search_paths(candidates, terms)
    # Segmentations with the same head nouns seldom differ in meaning, so their probabilities are summed.
    heads = {end for _, end, _, phrase in candidates if phrase.head == "mention" and phrase in path.phrases}
    alike = [
        (start, end, cost, phrase)
        for start, end, cost, phrase in candidates
        if heads.intersection(range(start + 1, end + 1)) == ({end} if phrase.head == "mention" else set())
    ]
    return list(path.phrases[1:-1]), math.exp((path.total - _search_paths(alike, terms).total) / _TEMPERATURE)


def _search_paths(candidates: list[tuple[int, int, float, Phrase]], terms: Terms) -> _Path:
    """Return the best path through `candidates`, which are (start, end, cost, phrase) in order of start."""
    paths: dict[int, list[_Path]] = defaultdict(list, {0: [_Path(0, 0, (EDGE,))]})
    for start, end, cost, phrase in candidates:
        if start in paths:
            paths[end].append(_extend_paths(paths[start], phrase, cost, terms))
    return _extend_paths(paths[max(paths)], EDGE, 0, terms)


def _extend_paths(paths: list[_Path], phrase: Phrase, cost: float, terms: Terms) -> _Path:
    steps = [(cost + _score_transition(path.phrases, phrase, terms), path) for path in paths]
    step, best = min(steps, key=lambda pair: pair[0] + pair[1].cost)
    weight = sum(math.exp((best.cost + step - path.total - extra) / _TEMPERATURE) for extra, path in steps)
    return _Path(best.cost + step, best.cost + step - _TEMPERATURE * math.log(weight), (*best.phrases, phrase))


def _score_mention(phrase: Phrase, terms: Terms) -> float:
    """Return the cost of a noun that disagrees with its determiner, or that is usually an adjective."""
    amount, _, noun, _ = phrase.meaning
    is_single = amount.max_count == 1 or (amount == phrases.Amount() and bool(re.match("an? (?!.* of )", phrase.text)))
    disagrees = is_plural(noun, terms) if is_single else amount.min_count > 1 and not is_plural(noun, terms)
    *modifiers, head = noun.split()
    has_plural_modifier = noun not in terms.nouns and any(is_plural(word, terms) for word in modifiers)
    is_color = head in QUALITIES["color"] and head not in terms.nouns
    return (2.5 if is_single else 1) * disagrees + 1.5 * has_plural_modifier + 2 * is_color


def _score_agreement(earlier: tuple[Phrase, ...], verb: Phrase, terms: Terms) -> float:
    """Return the cost of a finite `verb` that agrees with no possible subject, or that follows another."""
    first, last = next(other for other in earlier if other.head == "mention").meaning, earlier[-1].meaning
    plurality = {mention.amount.min_count > 1 or is_plural(mention.noun, terms) for mention in (first, last)}
    if pluralize_noun(last.noun) == last.noun or earlier[-2].head == "and":
        plurality.add(True)
    is_second = any(other.head in ("be", "have", "finite") for other in earlier)
    return 2 * (plurality == {verb.text.split()[0].endswith("s")}) + 1.5 * is_second


def _score_transition(earlier: tuple[Phrase, ...], phrase: Phrase, terms: Terms) -> float:
    previous, costs = earlier[-1], _TRANSITION_COSTS.get(phrase.head, {})
    cost = costs.get(previous.head, costs.get("*", 0))
    if phrase.head == "finite" and previous.head == "mention":
        return _score_agreement(earlier, phrase, terms)
    # A relative clause may end in a preposition: "the desk the laptop is on".
    if phrase is EDGE and previous.head == "link" and any(a.head == b.head == "mention" for a, b in pairwise(earlier)):
        return 0
    if phrase.text == "of" and previous.head in ("anchored", "location"):
        return 1.5
    # "An orange, round box".
    if phrase.text == "," and previous.head == "mention" and previous.meaning.noun in terms.values:
        return 1.5
    if phrase.head == "mention" and previous.head == "be" and phrase.meaning.bare and phrase.text.endswith("ing"):
        return 3
    if phrase.head == "description" and previous.text == "wearing":
        return 4
    if previous.head == "link" and phrase.text in ("he", "she", "they"):
        return 4
    if phrase.head == "nonfinite" and previous.head == "and" and any(other.head == "nonfinite" for other in earlier):
        return 0
    if phrase.head == "mention" and previous.head == "nonfinite" and previous.text.endswith("ed"):
        return float(phrase.meaning.bare)
    if phrase.head == "mention" and not phrase.meaning.bare and previous.head in ("mention", "be"):
        return cost / 2
    # After "with" or "has", a description names its attribute: "with a glass texture".
    return 0 if phrase.head == "description" and (phrase.meaning[-1].args[1:] or " that " in phrase.text) else cost
