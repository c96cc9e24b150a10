"""The terms from which rules are composed. Each has a cost in bits, which is its negative log prior."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

from scenelogic.construction.expressions import make_node
from scenelogic.language import Node


class Term(NamedTuple):
    """`cycle_cost` is added where the term is taken modulo a period, as few patterns repeat from the far end."""

    cost: float
    node: Node
    cycle_cost: float = 0.0


class Axis(NamedTuple):
    """The variables that give a position along one axis, counted from its `start` and from its `end`."""

    start: str
    end: str


COORDINATES = (Axis("x", "from_right"), Axis("y", "from_back"), Axis("z", "from_top"))
_START_COST, _END_COST = 1.5, 2.3
_RARE_CYCLE_COST = 2.0


def _join_nodes(name: str, nodes: Sequence[Node | str]) -> Node:
    first, *rest = (Node(node) if isinstance(node, str) else node for node in nodes)
    return reduce(lambda total, node: make_node(name, total, node), rest, first)


def _make_margin(axis: Axis) -> Node:
    return make_node("Min", *axis)


def _make_offset(axis: Axis) -> Node:
    """Return twice the distance from the centre of `axis`."""
    return make_node("Abs", make_node("sub", *axis))


def list_size_terms(sizes: Sequence[str], has_powers: bool) -> Iterator[Term]:
    """Yield the terms for a count or a span, which depend only on `sizes`."""
    for size in sizes:
        following = make_node("add", size, 1)
        yield Term(1, Node(size))
        yield from (Term(6, make_node("div", dividend, 2)) for dividend in (size, following))
        yield from (Term(8, make_node("div", dividend, 3)) for dividend in (size, following, make_node("add", size, 2)))
        yield Term(5, make_node("mul", size, size))
        yield Term(6, make_node("div", make_node("mul", size, following), 2))
        for exponent in (size, make_node("sub", size, 1)) if has_powers else ():
            yield from (Term(1 + 2 * base, make_node("Pow", base, exponent)) for base in (2, 3))
    yield from (Term(4, make_node("mul", *pair)) for pair in combinations(sizes, 2))


def list_position_terms(axes: Sequence[Axis], sizes: Sequence[str] = ()) -> Iterator[Term]:
    """Yield positions, distances from the borders and the centre, diagonals and tiles in the space of `axes`."""
    for axis in axes:
        yield Term(_START_COST, Node(axis.start))
        yield Term(_END_COST, Node(axis.end), _RARE_CYCLE_COST)
        yield Term(3, _make_margin(axis), _RARE_CYCLE_COST)
        yield Term(4, make_node("sub", *axis), _RARE_CYCLE_COST)
        yield Term(4, _make_offset(axis), _RARE_CYCLE_COST)
        for cost, span in ((4.5, _make_count(axis)), (5, make_node("add", *axis))):
            yield Term(cost, make_node("sub", axis.start, make_node("div", span, 2)), _RARE_CYCLE_COST)
        yield Term(5.5, make_node("div", make_node("mul", 3, axis.start), _make_count(axis)))
        for size in sizes:
            yield Term(5, make_node("sub", axis.start, size))
            yield Term(4.5, make_node("mod", axis.start, size))
    for group in (*combinations(axes, 2), *combinations(axes, 3)):
        starts = [axis.start for axis in group]
        yield Term(3, _join_nodes("add", starts))
        yield Term(3, _join_nodes("Min", list(map(_make_margin, group))))
        yield Term(5.5, _join_nodes("Max", list(map(_make_margin, group))))
        yield from (Term(5.5, _join_nodes(name, starts)) for name in ("Min", "Max"))
        yield from (Term(6, _join_nodes(name, list(map(_make_offset, group)))) for name in ("add", "Min", "Max"))
        yield Term(6.5, _join_nodes("add", list(map(_make_margin, group))))
        for width in (2, 3):
            yield Term(4 + width, _join_nodes("add", [make_node("div", start, width) for start in starts]))
    for first, second in combinations(axes, 2):
        yield from _list_pair_terms(first, second)


def _list_pair_terms(first: Axis, second: Axis) -> Iterator[Term]:
    difference, margins = make_node("sub", first.start, second.start), (_make_margin(first), _make_margin(second))
    yield Term(3.5, difference)
    yield Term(4.5, make_node("sub", first.start, second.end), _RARE_CYCLE_COST)
    yield Term(6, make_node("Abs", difference))
    yield Term(6, make_node("mul", first.start, second.start))
    yield Term(6, make_node("sub", *margins))
    for axis, other in ((first, second), (second, first)):
        yield Term(6.5, make_node("add", axis.start, make_node("mul", 2, other.start)))
        yield Term(6, make_node("sub", axis.start, _make_margin(other)))
        yield Term(7, make_node("sub", _make_offset(axis), make_node("mul", 2, other.start)))
        # These are 0 on a diamond or on a circle that touches the borders.
        span, offsets = make_node("add", *axis), (_make_offset(axis), _make_offset(other))
        yield Term(6.5, make_node("sub", make_node("add", *offsets), span))
        squares = [make_node("mul", node, node) for node in (*offsets, span)]
        yield Term(7.5, make_node("sub", make_node("add", *squares[:2]), squares[2]))


def list_growth_terms(axes: Sequence[Axis]) -> Iterator[Term]:
    """Yield the sawtooth, stepped, clipped and geometric sequences along each of `axes`."""
    for axis in axes:
        for name, cost in zip(axis, (_START_COST, _END_COST + 1), strict=True):
            index, following = Node(name), make_node("add", name, 1)
            for period in range(2, 7):
                yield Term(cost + 0.5 + 0.7 * period, make_node("mod", index, period))
            for period in range(2, 5):
                yield Term(cost + period, make_node("div", index, period))
                yield Term(cost + period + 1.5, make_node("div", following, period))
                wave = make_node("Abs", make_node("sub", make_node("mod", index, 2 * period), period))
                yield Term(cost + 3 + period, wave)
            for limit in range(1, 5):
                yield Term(cost + 4 + limit / 2, make_node("Min", index, limit))
                yield Term(cost + 5 + limit / 2, make_node("Max", index, limit))
            yield Term(cost + 2.5, make_node("Pow", 2, index))
            yield Term(cost + 4, make_node("Pow", 3, index))
            yield from (Term(cost + 4, make_node("mul", base, base)) for base in (index, following))
            yield from (Term(cost + 4.5, make_node("div", make_node("mul", a, b), 2)) for a, b in _list_factors(index))
            yield from (Term(cost + 4 + more, make_node("Fibonacci", make_node("add", index, more))) for more in (1, 2))
        yield Term(5, make_node("Max", *axis))
        yield Term(6, make_node("Abs", make_node("sub", axis.start, make_node("div", _make_count(axis), 2))))


def _make_count(axis: Axis) -> Node:
    return make_node("add", make_node("add", *axis), 1)


def _list_factors(index: Node) -> list[tuple[Node, Node]]:
    following = make_node("add", index, 1)
    return [(index, following), (following, make_node("add", index, 2))]
