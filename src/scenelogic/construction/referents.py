"""What noun phrases denote, and what earlier clauses leave for pronouns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scenelogic.construction.library import Sizes
from scenelogic.language import Node


class Referent(NamedTuple):
    """One block, or the blocks of a `structure` from its start. `sizes` are those of a learned concept."""

    ids: tuple[int, ...]
    structure: str = ""
    sizes: Sizes | None = None


@dataclass(frozen=True)
class Discourse:
    """What earlier clauses leave for pronouns: the `focus`, the last `anchors`, and every block `mentioned`."""

    focus: tuple[Referent, ...] = ()
    anchors: tuple[Referent, ...] = ()
    mentioned: frozenset[int] = frozenset()
    placed: frozenset[int] = frozenset()
    noun: Node | None = None
    """The last noun, for which "one" stands."""
    indefinite: Node | None = None
    """The last indefinite description, which "another" repeats."""
    heading: tuple[int, int] = (0, 0)
    """The side of `anchors` on which `focus` was put."""

    @property
    def spare(self) -> list[Referent]:
        """The focus, if it was only picked up or taken apart."""
        return [found for found in self.focus if self.placed.isdisjoint(found.ids)]


def list_ids(referents: Sequence[Referent]) -> list[int]:
    return list(dict.fromkeys(key for referent in referents for key in referent.ids))
