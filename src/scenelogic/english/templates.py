"""Rule actions that are written as programs, with `$1` for the meaning of the pattern's first phrase."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from scenelogic.english.meanings import REFERENCES, Property, restrict_to
from scenelogic.language import CALLS
from scenelogic.language.tree import Node, Span

_SLOT = re.compile(r"\$(\d)")


@dataclass(frozen=True)
class Template:
    """A program with slots, such as "not(exist($1))". `wrap` converts the filled program to the phrase's meaning.

    A nominal stands for its objects, and a property applies to its argument, as in "$2($1)". A string or a number is
    part of a name, as in "query_$1($2)". "$1|scene" gives a default for an absent phrase. References get the span.
    """

    text: str
    wrap: Callable[[Node], Any] = lambda program: program

    @cached_property
    def _tree(self) -> Node:
        return CALLS.read(self.text)

    def __call__(self, span: Span, *meanings: Any) -> Any:
        return self.wrap(_fill_slots(self._tree, span, meanings))


def restrict_by(template: str, *, anchored: bool = True) -> Template:
    """Return the action that gives the property of being among the objects of `template`."""
    return Template(template, partial(restrict_to, anchored=anchored))


def _fill_slots(template: Node, span: Span, meanings: tuple[Any, ...]) -> Node:
    name, args = template.name, [_fill_slots(arg, span, meanings) for arg in template.args]
    if name[0] == "$":
        name, _, default = name.partition("|")
        if (meaning := meanings[int(name[1]) - 1]) is None:
            return Node(default)
        if isinstance(meaning, Property):
            return meaning.apply(*args)
        if not isinstance(meaning, str | int):
            return meaning if isinstance(meaning, Node) else meaning.objects
    if "$" in name:
        name = _SLOT.sub(lambda match: str(meanings[int(match[1]) - 1]), name)
    return Node(name, tuple(args), span if name in REFERENCES else None)
