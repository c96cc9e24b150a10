"""Placeholder nodes, which stand in a phrase's program until an enclosing phrase fills them."""

from collections.abc import Mapping

from scenelogic.language.tree import Node

# The objects that a property selects from.
GAP = Node("?gap")
# The antecedents of "it", "they" and "ones".
IT, THEY, ONES = Node("?it"), Node("?they"), Node("?ones")
# What "other" excludes. MAYBE_OTHER may stay unfilled: "other cubes behind the ball" excludes the ball anyway.
OTHER, MAYBE_OTHER = Node("?other"), Node("?maybe_other")
# The objects that the previous sentence introduced. Unlike THEY, it has no default.
TOPIC = Node("?topic")
# Joins the sets in "cubes and spheres". It is a union, except that "are there" distributes over its operands.
EACH = "?each"
# Wraps "bigger than the rest", which a tie makes false. Only "the", which rejects ties, can unwrap it.
SOLE = "?sole"


def substitute(node: Node, fillers: Mapping[Node, Node | None]) -> Node:
    """Replace the gaps in `node` with `fillers`. A filler of None removes the `without` whose operand is that gap."""
    if not node.args:
        return fillers.get(node) or node
    if node.name == "without" and node.args[1] in fillers and fillers[node.args[1]] is None:
        return substitute(node.args[0], fillers)
    args = tuple(substitute(arg, fillers) for arg in node.args)
    return node if args == node.args else Node(node.name, args, node.span)


def bind_gaps(node: Node, fillers: Mapping[Node, Node]) -> Node | None:
    """Substitute `fillers` in `node`. Return None if it has none of those gaps, as the fillers would be dropped."""
    bound = substitute(node, fillers)
    return None if bound is node else bound


def has_gaps(node: Node) -> bool:
    """Return whether `node` contains a placeholder other than ONES, which the parser resolves last."""
    return (node.name[0] == "?" and node.name != ONES.name) or any(map(has_gaps, node.args))
