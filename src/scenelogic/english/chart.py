"""A chart parser that builds meanings bottom-up and keeps the lowest-cost few for each span of words."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from scenelogic.english.lookback import Lookback
from scenelogic.english.rules import GrammarRule, Symbol, expand_pattern
from scenelogic.errors import InputError
from scenelogic.language.tree import Span

_BEAM_WIDTH = 8
_MAX_AGENDA_PUSHES = 200_000


class Word(NamedTuple):
    text: str
    span: Span


# One path through a rule's pattern, on which the phrases with a meaning are numbered: the rule; the phrase for each
# argument or -1, or None if they correspond one to one; and the (phrase, attribute, required truth value) of each test.
type _Ending = tuple[GrammarRule, list[int] | None, list[tuple[int, str, bool]]]


@dataclass
class _TrieNode:
    """A node in the trie of all patterns. `finished` holds the rules whose pattern ends here."""

    words: dict[str, _TrieNode] = field(default_factory=dict)
    phrases: dict[str, _TrieNode] = field(default_factory=dict)
    finished: list[_Ending] = field(default_factory=list)


type _Cell = dict[str, list[tuple[int, float, Any]]]


class Grammar:
    """`entries` are the lexicon: a phrase name, its exact words and its meaning.

    With a `start_symbol`, a chart omits the phrases that cannot follow the previous word in any parse of that symbol.
    """

    def __init__(
        self,
        rules: Iterable[GrammarRule],
        entries: Iterable[tuple[str, Sequence[str], Hashable]],
        start_symbol: str | None = None,
    ) -> None:
        self.root = _TrieNode()
        self._lookback = Lookback(start_symbol) if start_symbol else None
        self.words: set[str] = set()
        for rule in rules:
            sequences, arity = expand_pattern(rule.pattern)
            for symbols in filter(None, sequences):
                self._insert_rule(rule, symbols, arity)
        for head, words, meaning in entries:
            self._insert_rule(GrammarRule(head, "", lambda meaning=meaning: meaning), [*map(Symbol, words)], 0)

    def get_heads_after(self, word: str | None) -> frozenset[str] | None:
        """Return the phrases that can begin after `word`, or at the start if it is None. None allows every phrase."""
        return self._lookback.get_heads_after(word) if self._lookback else None

    def _insert_rule(self, rule: GrammarRule, symbols: Sequence[Symbol], arity: int) -> None:
        if self._lookback:
            self._lookback.add_production(rule.head, [symbol.name for symbol in symbols])
        node = self.root
        for symbol, _, _ in symbols:
            if symbol[0] == "<" and len(symbol) > 1:
                branches, symbol = node.phrases, symbol[1:-1]
            else:
                branches = node.words
                self.words.add(symbol)
            if symbol not in branches:
                branches[symbol] = _TrieNode()
            node = branches[symbol]
        phrases = [symbol for symbol in symbols if symbol.slot is not None]
        indices = {symbol.slot: index for index, symbol in enumerate(phrases)}
        tests = [(indices[slot], name.lstrip("!"), name[0] != "!") for _, slot, name in phrases if name]
        arguments = [indices.get(slot, -1) for slot in range(arity)] if len(phrases) < arity else None
        node.finished.append((rule, arguments, tests))


class Chart:
    """All phrases in `words`. `cells[start][head]` lists (end, cost, meaning).

    `reached` is the length of the longest partial match from the first word. For an open vocabulary, `tag_word` returns
    a word's (phrase name, meaning, cost) triples beyond the grammar's entries.
    """

    def __init__(
        self,
        grammar: Grammar,
        words: Sequence[Word],
        tag_word: Callable[[str], Iterable[tuple[str, Hashable, float]]] = lambda _: (),
    ) -> None:
        self.grammar, self.words, self._tag_word = grammar, words, tag_word
        self.cells: list[_Cell] = [defaultdict(list) for _ in range(len(words) + 1)]
        self.reached = 0
        self._order = count()
        self._agenda: list[tuple[int, float, int, GrammarRule, Sequence[Any]]] = []
        self._allowed_heads: frozenset[str] | None = None
        # Right to left, so that the cells after a phrase are already complete.
        for start in reversed(range(len(words))):
            self.reached = start
            self._fill_cell(start)

    def readings(self, head: str) -> list[tuple[float, Any]]:
        """Return the (cost, meaning) pairs of `head` that span all the words, by ascending cost."""
        complete = [(cost, meaning) for end, cost, meaning in self.cells[0].get(head, ()) if end == len(self.words)]
        return sorted(complete, key=lambda reading: reading[0])

    def get_unplaced(self, text: str) -> str:
        """Return `text`, from which the words came, from the word at which parsing stopped."""
        return text[self.words[self.reached % len(self.words)].span[0] : self.words[-1].span[1]]

    def _fill_cell(self, start: int) -> None:
        root = self.grammar.root
        self._allowed_heads = self.grammar.get_heads_after(self.words[start - 1].text if start else None)
        beams: dict[tuple[str, int], set[Hashable]] = defaultdict(set)
        if first := root.words.get(self.words[start].text):
            self._advance_match(first, start + 1, 0, ())
        for head, meaning, cost in self._tag_word(self.words[start].text):
            rule = GrammarRule(head, "", lambda meaning=meaning: meaning)
            heapq.heappush(self._agenda, (start + 1, cost, next(self._order), rule, []))
        while self._agenda:
            end, cost, _, rule, args = heapq.heappop(self._agenda)
            head, _, action, _, is_spanned = rule
            beam = beams[head, end]
            if len(beam) >= _BEAM_WIDTH:
                continue
            if is_spanned:
                args = (self.words[start].span[0], self.words[end - 1].span[1]), *args
            meaning = action(*args)
            if meaning is None or meaning in beam:
                continue
            beam.add(meaning)
            self.cells[start][head].append((end, cost, meaning))
            if child := root.phrases.get(head):
                self._advance_match(child, end, cost, () if head[0] == "_" else (meaning,))

    def _advance_match(self, node: _TrieNode, position: int, cost: float, meanings: tuple[Any, ...]) -> None:
        if position > self.reached:
            self.reached = position
        for rule, indices, tests in node.finished:
            if self._allowed_heads is not None and rule.head not in self._allowed_heads:
                continue
            if tests and any(bool(getattr(meanings[index], name)) != expected for index, name, expected in tests):
                continue
            if (order := next(self._order)) > _MAX_AGENDA_PUSHES:
                raise InputError("the question can be read in too many ways: split it up, or give a program")
            args = meanings if indices is None else [meanings[index] if index >= 0 else None for index in indices]
            heapq.heappush(self._agenda, (position, cost + rule.cost, order, rule, args))
        if position == len(self.words):
            return
        if child := node.words.get(self.words[position].text):
            self._advance_match(child, position + 1, cost, meanings)
        cell = self.cells[position]
        for head, child in node.phrases.items():
            if head in cell:
                for end, extra, meaning in cell[head]:
                    self._advance_match(child, end, cost + extra, meanings if head[0] == "_" else (*meanings, meaning))
