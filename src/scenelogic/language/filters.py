"""Reordering of the filter chains in a program."""

from collections.abc import Callable

from scenelogic.language.tree import Node


def defer_filters(program: Node, is_deferred: Callable[[str], bool]) -> Node:
    """Return `program` with the filters whose attribute `is_deferred` moved to the end of each chain."""
    filters, base = split_filters(program)
    inner = Node(base.name, tuple(defer_filters(arg, is_deferred) for arg in base.args), base.span)
    return chain_filters(sorted(filters, key=lambda step: is_deferred(get_filter_attribute(step))), inner)


def get_filter_attribute(step: Node) -> str:
    return step.name.removeprefix("filter_")


def split_filters(node: Node) -> tuple[list[Node], Node]:
    """Return the chain of filters at `node`, innermost first, and the chain's input."""
    filters: list[Node] = []
    while node.name.startswith("filter_") and len(node.args) == 2:
        filters.insert(0, node)
        node = node.args[0]
    return filters, node


def chain_filters(filters: list[Node], base: Node) -> Node:
    for step in filters:
        base = step.replace_subtree((0,), base)
    return base
