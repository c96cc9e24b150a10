"""Generates a program, which moves the focus, from patterns whose slots are formulas."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scenelogic.construction.expressions import evaluate_expression, make_node
from scenelogic.construction.formulas import Fit
from scenelogic.construction.language import INDICES, SIZES, join_steps
from scenelogic.construction.patterns import ConceptCall, Loop, Pattern, Place, pack_cell, slice_body, unpack_position
from scenelogic.construction.simplification import ONE, LinearSum, write_sum
from scenelogic.language import Node


class Statement(NamedTuple):
    """A pattern for all sizes. Each of `slots`, and a loop's `stride`, has a fit for each coordinate.

    The first position is relative to the focus, or to the origin if the statement is `absolute`, and the others to the
    first. With a `condition`, the statement runs only if that is 1. An `idle` loop has iterations that place nothing.
    In the sums that are written from them, a position's factors are packed.
    """

    pattern: Pattern
    slots: tuple[tuple[Fit, ...], ...]
    stride: tuple[Fit, ...]
    absolute: bool
    condition: Node | None
    idle: bool

    @property
    def fits(self) -> list[Fit]:
        return [fit for slot in (*self.slots, self.stride) for fit in slot]


def write_program(statements: Sequence[Statement], rival: tuple[Fit, int] | None = None) -> Node:
    """Write `statements` with each fit's simplest formula, except `rival`: a fit, and the index of its formula."""

    def sum_fits(fits: Sequence[Fit]) -> LinearSum:
        chosen = (fit[rival[1] if rival and fit is rival[0] else 0] for fit in fits)
        return _add_scaled(*((formula.terms, unit) for formula, unit in zip(chosen, _UNITS, strict=False)))

    steps: list[Node] = []
    focus: LinearSum | None = {}
    needs_refocus = False
    for pattern, slots, stride, absolute, condition, _ in statements:
        sums = [sum_fits(fits) for fits in slots]
        move, sums[pattern.anchor] = sums[pattern.anchor], {}
        focus = move if absolute else None if focus is None else _add_scaled((focus, 1), (move, 1))
        use_origin = absolute or needs_refocus
        steps += _write_move("focus", focus) if focus is not None and use_origin else _write_move("shift", move)
        # A loop with a negative count does not move backwards, so what follows is relative to the origin.
        needs_refocus = False
        if isinstance(pattern, Loop) and not condition:
            needs_refocus, step_size = _is_negative_at_first(sums[0]), sum_fits(stride)
            is_uniform = not pattern.bend and step_size.keys() <= {ONE}
            advance = sums[0], step_size.get(ONE, 0)
            focus = _add_scaled((focus, 1), advance) if focus is not None and is_uniform else None
        step = _write_pattern(pattern, sums, 0, sum_fits(stride) if stride else None)
        steps.append(make_node("saved", make_node("repeat", INDICES[-1], condition, step)) if condition else step)
    return join_steps(steps)


_UNITS = (pack_cell(1, 0, 0), pack_cell(0, 1, 0), pack_cell(0, 0, 1))


def _is_negative_at_first(count: LinearSum) -> bool:
    """Return whether a count that grows with the sizes is negative when they are all 1."""
    growing = all(factor > 0 for term, factor in count.items() if term != ONE)
    ones = dict.fromkeys(SIZES, 1)
    return growing and sum(factor * evaluate_expression(term, ones) for term, factor in count.items()) < 0


def _add_scaled(*scaled: tuple[LinearSum, int]) -> LinearSum:
    total: dict[Node, int] = {}
    for terms, scale in scaled:
        for term, factor in terms.items():
            total[term] = total.get(term, 0) + factor * scale
    return {term: factor for term, factor in total.items() if factor}


def _write_pattern(pattern: Pattern, slots: Sequence[LinearSum], depth: int, stride: LinearSum | None = None) -> Node:
    """Write `pattern`, given that the focus is at its first position."""
    if isinstance(pattern, Place):
        return make_node("place", pattern.kind)
    if isinstance(pattern, ConceptCall):
        return make_node(pattern.name, *map(write_sum, slots[1:]))
    index, anchor = Node(INDICES[depth]), pattern.anchor - 1
    growths = zip(slots[1:], _compute_growth(pattern, index), strict=True)
    inner = [_add_scaled((slot, 1), (growth, 1)) for slot, growth in growths]
    steps: list[Node] = []
    focus = inner[anchor]
    for part, span in slice_body(pattern.body):
        position = inner[span][part.anchor]
        steps += _write_move("shift", _add_scaled((position, 1), (focus, -1)))
        step, focus = _write_pattern(part, inner[span], depth + 1), position
        steps.append(make_node("saved", step) if isinstance(part, Loop) else step)
    bend_terms = {index if pattern.curved else make_node("mod", index, 2): pattern.bend[anchor]} if pattern.bend else {}
    stride = {ONE: pattern.slope[anchor]} if stride is None else stride
    steps += _write_move("shift", _add_scaled((inner[anchor], 1), (stride, 1), (bend_terms, 1), (focus, -1)))
    return make_node("repeat", index, write_sum(slots[0]), join_steps(steps))


def _compute_growth(loop: Loop, index: Node) -> Iterator[LinearSum]:
    """Yield each body slot's growth by iteration `index`, beyond the movement of the focus."""
    bends = loop.bend or (0,) * len(loop.slope)
    for slope, bend, is_position in zip(loop.slope, bends, loop.positions[1:], strict=True):
        if is_position:
            slope, bend = slope - loop.slope[loop.anchor - 1], bend - bends[loop.anchor - 1]
        parity, half = make_node("mod", index, 2), make_node("div", index, 2)
        yield {parity: slope} if bend == -2 * slope else {index: slope, half: bend}


def _write_move(name: str, position: LinearSum) -> list[Node]:
    if name == "shift" and not position:
        return []
    axes = [{term: unpack_position(factor)[axis] for term, factor in position.items()} for axis in range(3)]
    return [make_node(name, *map(_write_distance, axes))]


def _write_distance(terms: LinearSum) -> Node:
    """Write a distance. One that grows backwards is a negated sum, which prints as `left=n - 1`."""
    growing = [factor for term, factor in terms.items() if factor and term != ONE]
    if growing and max(growing) < 0 and (terms.get(ONE, 0) <= 0 or all(not term.args for term in terms)):
        return make_node("sub", 0, write_sum(_add_scaled((terms, -1))))
    return write_sum(terms)
