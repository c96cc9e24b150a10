"""Which phrases can begin after a word: the mirror image of a parser's FOLLOW sets, used to prune a chart."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise


class Lookback:
    """Symbols are words, or phrase names in angle brackets. Add every production before the first query."""

    def __init__(self, start_symbol: str) -> None:
        self._start_symbol = f"<{start_symbol}>"
        self._left_corners: dict[str, set[str]] = defaultdict(set)
        self._heads_ending_in: dict[str, set[str]] = defaultdict(set)
        self._successors: dict[str, set[str]] = defaultdict(set)
        self._cache: dict[str | None, frozenset[str]] = {}

    def add_production(self, head: str, symbols: Sequence[str]) -> None:
        if symbols[0].startswith("<"):
            self._left_corners[f"<{head}>"].add(symbols[0])
        self._heads_ending_in[symbols[-1]].add(f"<{head}>")
        for symbol, successor in pairwise(symbols):
            self._successors[symbol].add(successor)

    def get_heads_after(self, word: str | None) -> frozenset[str]:
        """Return the names of the phrases that can begin after `word`, or at the start if it is None."""
        if word not in self._cache:
            endings = () if word is None else find_reachable([word], self._heads_ending_in)
            successors = [symbol for ending in endings for symbol in self._successors.get(ending, ())]
            reachable = find_reachable([self._start_symbol] if word is None else successors, self._left_corners)
            self._cache[word] = frozenset(symbol[1:-1] for symbol in reachable if symbol.startswith("<"))
        return self._cache[word]


def find_reachable(sources: Iterable[str], edges: Mapping[str, set[str]]) -> set[str]:
    reachable: set[str] = set()
    stack = list(sources)
    while stack:
        if (symbol := stack.pop()) not in reachable:
            reachable.add(symbol)
            stack += edges.get(symbol, ())
    return reachable
