"""The goal relations that a command about blocks asks for. `construction` resolves their references."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple

from scenelogic.english.commands.building import Sketch
from scenelogic.language.tree import Node, Span

# The noun attribute whose values are "stack", "row" and the names of concepts.
STRUCTURE = "structure"
# The attribute whose values, such as "count_3", give the number of blocks in a structure.
BLOCK_COUNT, MAX_BLOCK_COUNT = "block_count", 20


class Reference(NamedTuple):
    """A noun phrase. `objects` is a query, in which pronouns and "other" are still gaps.

    It denotes the `one` match, `all` of them, or `any` `number` of them (0 is half); a `bare` phrase has no determiner.
    With an `end`, such as "top", it denotes the `number` matches nearest that end, after `skipped` others. It is
    resolved once in each structure that it is `within`. If it `is_each`, the clause applies to one block at a time.
    """

    objects: Node
    quantifier: Literal["one", "all", "any", "bare"]
    span: Span | None = None
    number: int = 1
    end: str = ""
    skipped: int = 0
    within: Reference | None = None
    is_each: bool = False
    distinct: str = ""
    """An attribute in which no two of the blocks may agree."""

    @property
    def is_anchored(self) -> bool:
        """Whether it mentions other blocks."""
        return bool(self.within) or any(node.name.startswith("relate") for _, node in self.objects.walk())


type References = tuple[Reference, ...]


class Location(NamedTuple):
    """A `relation` to `anchors`, or to the table. `heading` points right and back, and `distance` is in `unit`s."""

    relation: str
    anchors: References = ()
    heading: tuple[int, int] = (0, 0)
    is_adjacent: bool = False
    distance: float = 0
    unit: Literal["block", "metre"] = "block"


class Comparison(NamedTuple):
    """A `dimension` that is `factor` times that of `referent`, plus `difference` blocks. None is the subject itself."""

    dimension: str
    referent: Reference | None
    difference: int = 0
    factor: float = 1


@dataclass(frozen=True)
class Goal:
    """One clause. Each phrase sets a few fields, and `merge` combines them."""

    action: str = ""
    blocks: References = ()
    partners: References = ()
    """The blocks to swap with, or to substitute."""
    source: Reference | None = None
    fixed: References = ()
    location: Location | None = None
    form: str = ""
    """The arrangement: "stack", "row", "column", "group", or "same" for that of the previous clause."""
    count: int | None = None
    """The number of arrangements, or 0 for several."""
    sizes: tuple[int, ...] = ()
    comparison: Comparison | None = None
    key: str = ""
    """The attribute to sort by, or "rainbow" or "name" for colours."""
    trend: int = 0
    """1 if `key` must ascend, and -1 if it must descend."""
    start: str = ""
    """The end at which the order starts."""
    pins: tuple[tuple[Reference, str], ...] = ()
    """Blocks in order, each with its end if that is given."""
    is_grouped: bool = False
    """Whether there is one arrangement for each value of `key`, whatever `count` is."""
    is_alternating: bool = False
    is_reversed: bool = False
    sketch: Sketch | None = None

    @property
    def given(self) -> set[str]:
        """The names of the fields that are set."""
        return {field.name for field in fields(self) if getattr(self, field.name) != field.default}

    def merge(self, other: Goal | None) -> Goal | None:
        """Return a goal with the fields of both, or None if they set one differently."""
        values: dict[str, Any] = {name: getattr(other, name) for name in other.given} if other else {}
        if any(getattr(self, name) != values[name] for name in values.keys() & self.given - {"pins"}):
            return None
        values["pins"] = (*self.pins, *values.get("pins", ()))
        return replace(self, **values)


def merge_goals(*goals: Goal | None) -> Goal | None:
    """Return the goal with the fields of all `goals` that are present, or None if they conflict."""
    merged: Goal | None = Goal()
    for goal in goals:
        merged = merged and merged.merge(goal)
    return merged
