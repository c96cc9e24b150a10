"""An index of what a library's concepts build, so that a search tries only the few that occur in a demonstration."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

from scenelogic.construction.patterns import MAX_CALLED_BLOCKS, CellTrace, ConceptCall, get_kind

_MAX_CALLS = 12


class CallIndex:
    """Of concepts that build the same blocks, the earliest of those with the fewest sizes represents all.

    A concept with no size cannot represent one that grows, so each block sequence may have one owner of each kind.
    """

    def __init__(self) -> None:
        self._calls: list[ConceptCall] = []
        self._owners: dict[int, dict[bool, int]] = {}
        # The number of indexed concepts, by the demonstrations' largest size.
        self._indexed = Counter[int]()

    def add_call(self, call: ConceptCall) -> None:
        self._calls.append(call)

    def shortlist_calls(self, traces: Sequence[CellTrace]) -> list[ConceptCall]:
        """Return the concepts that build the longest spans of `traces`, in the library's order."""
        self._update_index(max(trace.largest for trace in traces))
        blocks = Counter[int]()
        for trace in traces:
            blocks.update(self._find_longest_matches(trace))
        return [self._calls[index] for index in sorted(index for index, _ in blocks.most_common(_MAX_CALLS))]

    def _update_index(self, largest: int) -> None:
        for index in range(self._indexed[largest], len(self._calls)):
            call = self._calls[index]
            for _, cells in call.list_structures(largest):
                if len(cells) > 1:
                    *_, key = _hash_prefixes(cells)
                    owners, grows = self._owners.setdefault(key, {}), call.arity > 0
                    rivals = index, owners.get(grows, index)
                    owners[grows] = min(rivals, key=lambda rival: (self._calls[rival].arity, rival))
        self._indexed[largest] = len(self._calls)

    def _find_longest_matches(self, trace: CellTrace) -> dict[int, int]:
        longest: dict[int, int] = {}
        for start in range(len(trace.cells)):
            for length, key in enumerate(_hash_prefixes(trace.cells[start : start + MAX_CALLED_BLOCKS + 1]), 1):
                for index in self._owners[key].values() if key in self._owners else ():
                    longest[index] = max(longest.get(index, 0), length)
        return longest


def _hash_prefixes(cells: Sequence[int]) -> Iterator[int]:
    """Yield a translation-invariant hash of each prefix of `cells`. A collision only changes which calls are tried."""
    # Doubled, as -1 and -2 have the same hash.
    offsets = (2 * (cell - cells[0]) for cell in cells[1:])
    return accumulate(offsets, lambda key, offset: hash((key, offset)), initial=get_kind(cells[0]))
