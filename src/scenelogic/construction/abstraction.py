"""Turns a loop that several concepts share into a library entry, where that shortens the library."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from scenelogic.construction.language import INDICES, SIZES, collect_names, measure_program
from scenelogic.construction.library import MAX_CONCEPTS, Concept, Library
from scenelogic.language import Node
from scenelogic.language.tree import NodePath

# The description length of an entry's name and signature.
_ENTRY_COST = 3.0


class _Use(NamedTuple):
    """A loop at `path` in the concept at index `user`, and the `arguments` of the call that can replace it."""

    user: int
    path: NodePath
    arguments: tuple[Node, ...]


def extract_shared_parts(library: Library) -> Library:
    """Return a library whose concepts build the same cells, and call a `part` entry for each loop that they share."""
    concepts = list(library.concepts)
    while len(concepts) < MAX_CONCEPTS:
        uses: dict[Node, list[_Use]] = defaultdict(list)
        for index, concept in enumerate(concepts):
            for body, path, arguments in _list_loops(concept):
                uses[body].append(_Use(index, path, arguments))
        parts = {concept.program: concept for concept in concepts if concept.is_part}
        savings = {body: _measure_saving(body, found, body in parts) for body, found in uses.items()}
        if not savings or savings[body := max(savings, key=savings.__getitem__)] <= 0:
            break
        first = uses[body][0]
        part = parts.get(body) or _make_part(body, len(first.arguments), concepts[first.user], Library(tuple(concepts)))
        for index, path, arguments in uses[body]:
            program = concepts[index].program.replace_subtree(path, Node(part.identifier, arguments))
            concepts[index] = replace(concepts[index], program=program)
        if part not in concepts[: first.user]:
            concepts = [*concepts[: first.user], part, *(other for other in concepts[first.user :] if other != part)]
    return Library(tuple(concepts))


def _measure_saving(body: Node, uses: list[_Use], has_entry: bool) -> float:
    if not has_entry and len({use.user for use in uses}) < 2:
        return 0
    length = measure_program(body)
    return len(uses) * (length - len(uses[0].arguments)) - (0 if has_entry else length + _ENTRY_COST)


def _list_loops(concept: Concept) -> Iterator[tuple[Node, NodePath, tuple[Node, ...]]]:
    """Yield each loop that restores the focus, as a program of its own, with its path and its arguments."""
    if concept.polar or any(pattern.uses_program for pattern in concept.patterns.values()):
        return
    for path, node in concept.program.walk():
        if (
            node.name == "saved"
            and node.args[0].name == "repeat"
            and collect_names(node).isdisjoint({"focus", "Recurse"})
        ):
            index, total, body = node.args[0].args
            free: dict[str, str] = {}
            renamed = _rename_variables(body, {index.name: INDICES[0]}, free)
            if len(free) < len(SIZES):
                yield Node("repeat", (Node(INDICES[0]), Node(SIZES[0]), renamed)), path, (total, *map(Node, free))


def _rename_variables(node: Node, bound: Mapping[str, str], free: dict[str, str]) -> Node:
    """Name loop indices by their depth. Other variables are added to `free`, and become the second size and so on."""
    if node.name == "repeat":
        index, total, body = node.args
        inner = {**bound, index.name: INDICES[len(bound) % len(INDICES)]}
        renamed = _rename_variables(total, bound, free), _rename_variables(body, inner, free)
        return Node("repeat", (Node(inner[index.name]), *renamed))
    if node.name in (*SIZES, *INDICES):
        return Node(bound.get(node.name) or free.setdefault(node.name, SIZES[(len(free) + 1) % len(SIZES)]))
    return Node(node.name, tuple(_rename_variables(arg, bound, free) for arg in node.args))


def _make_part(program: Node, arity: int, user: Concept, library: Library) -> Concept:
    name = next(name for number in count(1) if (name := f"part {number}") not in library)
    return Concept(name, ("",) * arity, program, user.pitch, user.blocks, user.color, ((3,) * arity,), is_part=True)
