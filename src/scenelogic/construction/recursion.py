"""Learns a structure that consists of copies of itself at the next smaller size, and of straight lines."""

from collections.abc import Iterable, Sequence, Set
from itertools import pairwise
from typing import NamedTuple

from scenelogic.construction.expressions import make_node
from scenelogic.construction.hypotheses import CellExample, evaluate_at
from scenelogic.construction.interpreter import Point
from scenelogic.construction.language import join_steps
from scenelogic.construction.rule_search import Rule
from scenelogic.construction.simplification import ONE, write_sum
from scenelogic.language import Node

_MAX_PARTS = 30
_PART_COST = 2.5
_MODEL_COST = 8.0
_STEPS = ((0, 0, 1), (1, 0, 0), (0, 1, 0))
_SIZE = Node("n")


class _Part(NamedTuple):
    """A line that advances by `step`, or a copy if that is None. `numbers` are its position, and a line's length."""

    step: Point | None
    numbers: tuple[int, ...]


class _FittedPart(NamedTuple):
    step: Point | None
    formulas: tuple[Node, ...]


def find_recursive_programs(examples: Sequence[CellExample], max_cost: float) -> list[Rule]:
    """Return a recursive program, if three of `examples` have consecutive sizes and each holds copies of the last."""
    shapes = {example.sizes[0]: _move_to_corner(example.cells) for example in examples if len(example.sizes) == 1}
    size = max((size for size in shapes if {size - 1, size + 1} <= shapes.keys()), default=None)
    if size is None:
        return []
    levels = [shapes[size + more] for more in (-1, 0, 1)]
    first, second = (_split_parts(whole, part) for part, whole in pairwise(levels))
    copy_count = sum(part.step is None for part in first)
    if [part.step for part in first] != [part.step for part in second] or copy_count < 2 or len(first) > _MAX_PARTS:
        return []
    ratios = [_find_ratio([max(point[axis] for point in level) for level in levels]) for axis in range(3)]
    parts = []
    for smaller, larger in zip(first, second, strict=True):
        bases = [*ratios, *([ratios[smaller.step.index(1)]] if smaller.step else [])]
        fits = [_fit_growth(size, *numbers) for numbers in zip(bases, smaller.numbers, larger.numbers, strict=True)]
        if None in fits:
            return []
        parts.append(_FittedPart(smaller.step, tuple(filter(None, fits))))
    base_size, base = size - 1, levels[0]
    while base_size > 0 and (smaller_base := _find_base(base, parts, base_size)):
        base_size, base = base_size - 1, smaller_base
    if len(base) > _MAX_PARTS:
        return []
    listing = [step for point in sorted(base, key=lambda point: point[::-1]) for step in _write_block(point)]
    branches = [("Eq", listing), ("Gt", [step for part in parts for step in _write_part(part)])]
    program = join_steps(
        make_node("If", make_node(name, _SIZE, base_size), join_steps(body)) for name, body in branches
    )
    # Without the case of size 1, the program says nothing about the smallest sizes.
    cost = _MODEL_COST + _PART_COST * (len(parts) + len(base))
    return [Rule(cost, program, base_size <= 1)] if cost <= max_cost else []


def _move_to_corner(cells: Iterable[Sequence[int]]) -> set[Point]:
    x, y, z = map(min, list(zip(*cells, strict=True))[:3])
    return _shift_points(cells, (-x, -y, -z))


def _shift_points(points: Iterable[Sequence[int]], offset: Sequence[int]) -> set[Point]:
    return {(point[0] + offset[0], point[1] + offset[1], point[2] + offset[2]) for point in points}


def _split_parts(whole: Set[Point], part: Set[Point]) -> list[_Part]:
    """Cover `whole` greedily with copies of `part`, and the remainder with lines. Lower parts come first."""
    remaining, parts, anchor = set(whole), [], min(part)
    for point in sorted(whole):
        offset = tuple(end - start for start, end in zip(anchor, point, strict=True))
        if point in remaining and (copy := _shift_points(part, offset)) <= remaining:
            remaining -= copy
            parts.append(_Part(None, offset))
    while remaining and len(parts) <= _MAX_PARTS:
        start = min(remaining)
        lengths = dict.fromkeys(_STEPS, 1)
        for step in _STEPS:
            while _list_line(start, step, lengths[step] + 1) <= remaining:
                lengths[step] += 1
        step = max(_STEPS, key=lengths.__getitem__)
        remaining -= _list_line(start, step, lengths[step])
        parts.append(_Part(step, (*start, lengths[step])))
    return sorted(parts, key=lambda found: found.numbers[2::-1])


def _list_line(start: Sequence[int], step: Point, length: int) -> set[Point]:
    return _shift_points(([index * amount for amount in step] for index in range(length)), start)


def _find_ratio(spans: Sequence[int]) -> int:
    """Return the factor by which the growth of `spans` increases, or 1 if it is not geometric."""
    first, second = (after - before for before, after in pairwise(spans))
    return second // first if 0 < first < second and second % first == 0 else 1


def _fit_growth(size: int, ratio: int, value: int, following: int) -> Node | None:
    """Return the formula that is `value` at `size` and `following` at the next, and grows by `ratio`."""
    if ratio == 1 or value == following:
        return write_sum({_SIZE: following - value, ONE: value - size * (following - value)})
    factor, remainder = divmod(following - value, ratio - 1)
    constant = value - factor
    while factor and factor % ratio == 0 and size > 0:
        factor, size = factor // ratio, size - 1
    power = make_node("Pow", ratio, write_sum({_SIZE: 1, ONE: -size}))
    return None if remainder else write_sum({power: factor, ONE: constant})


def _find_base(whole: Set[Point], parts: Sequence[_FittedPart], size: int) -> set[Point] | None:
    """Return the structure from which `parts` make `whole` at `size`, if there is one."""
    numbers = [(step, [evaluate_at(formula, (size,)) for formula in formulas]) for step, formulas in parts]
    lines = set[Point]().union(*(_list_line(values, step, values[3]) for step, values in numbers if step))
    offsets = [values for step, values in numbers if step is None]
    base = set.intersection(*(_shift_points(whole - lines, [-value for value in offset]) for offset in offsets))
    copies = lines.union(*(_shift_points(base, offset) for offset in offsets))
    return base if copies == whole and len(whole) == len(lines) + len(base) * len(offsets) else None


def _write_block(point: Point) -> list[Node]:
    return [make_node("focus", *point)] * any(point) + [make_node("place", 0)]


def _write_part(part: _FittedPart) -> list[Node]:
    if part.step is None:
        return [make_node("focus", *part.formulas), make_node("Recurse", make_node("sub", _SIZE, 1))]
    body = join_steps([make_node("place", 0), make_node("shift", *part.step)])
    return [make_node("focus", *part.formulas[:3]), make_node("repeat", "i", part.formulas[3], body)]
