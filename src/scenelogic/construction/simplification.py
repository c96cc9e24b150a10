"""Rewrites an expression as a shorter one with the same values."""

from collections import Counter
from collections.abc import Mapping

from scenelogic.construction.expressions import COMPARISONS, is_number, make_node
from scenelogic.language import Node

type LinearSum = Mapping[Node, int]
"""Terms and their factors. The constant is the factor of `ONE`."""

ZERO, ONE = Node("0"), Node("1")
_NEGATIONS = {"Eq": "Ne", "Ne": "Eq", "Le": "Gt", "Gt": "Le"}


def write_sum(terms: LinearSum) -> Node:
    total = None
    for term, factor in sorted(terms.items(), key=lambda item: (item[1] < 0, item[0] == ONE)):
        if not factor:
            continue
        amount = abs(factor) if total else factor
        part = Node(str(amount)) if term == ONE else term if amount == 1 else make_node("mul", amount, term)
        part = make_node("sub", 0, term) if amount == -1 and term != ONE else part
        total = make_node("add" if factor > 0 else "sub", total, part) if total else part
    return total or ZERO


def simplify_expression(node: Node, variables: Mapping[str, Node] | None = None) -> Node:
    """Replace the `variables` in `node`, and collect like terms."""
    return write_sum(_collect_terms(node, variables or {}))


def simplify_condition(node: Node) -> Node:
    """Write the selections of `node`, whose values are 0 or 1, as conjunctions and disjunctions."""
    if node.name != "Select" or node.args[1] not in (ZERO, ONE) or node.args[0].name not in COMPARISONS:
        return node
    condition, value, rest = node.args[0], node.args[1], simplify_condition(node.args[2])
    if value == ONE:
        return condition if rest == ZERO else make_node("Or", condition, rest)
    negated = Node(_NEGATIONS[condition.name], condition.args)
    return negated if rest == ONE else make_node("And", negated, rest)


def _collect_terms(node: Node, variables: Mapping[str, Node]) -> LinearSum:
    if is_number(node):
        return {ONE: int(node.name)}
    if not node.args:
        return _collect_terms(variables[node.name], {}) if node.name in variables else {node: 1}
    if node.name in ("add", "sub"):
        total = Counter(_collect_terms(node.args[0], variables))
        (total.update if node.name == "add" else total.subtract)(_collect_terms(node.args[1], variables))
        return total
    args = tuple(simplify_expression(arg, variables) for arg in node.args)
    if node.name == "mul" and is_number(args[0]):
        return {term: factor * int(args[0].name) for term, factor in _collect_terms(args[1], {}).items()}
    if node.name in COMPARISONS:
        difference = _collect_terms(make_node("sub", *args), {})
        left = {term: factor for term, factor in difference.items() if factor > 0 and term != ONE}
        right = {term: -factor for term, factor in difference.items() if term not in left}
        args = write_sum(left), write_sum(right)
    return {Node(node.name, args): 1}
