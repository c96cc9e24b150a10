"""TinySVG's layout boxes, each with the set of its feasible centres.

A shape can be shifted only by whole steps, so it reaches its mark only if its box is centred a whole number of steps
away. A set of centres is a bit set with one bit per half pixel, so joining two boxes is a shift and an `and`. If two
sets are disjoint, a blank shape pads one of the boxes.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from scenelogic.inversion.languages.sprites import STEP

# The index of the bit that represents the image's left or top edge.
ORIGIN = 1024
MAX_DIGIT = 9
_ALL_CENTRES = (1 << 2 * ORIGIN) - 1
_MAX_BLANK = STEP * MAX_DIGIT
_MAX_PADDING = _MAX_BLANK + MAX_DIGIT
_PADDINGS = range(-2 * _MAX_PADDING, 2 * _MAX_PADDING + 1)
_GAPS, _LONG_GAPS = range(MAX_DIGIT + 1), range(MAX_DIGIT + 1, _PADDINGS.stop)

type Pair = tuple[int, int]


@dataclass(frozen=True, eq=False, slots=True)
class LayoutBox:
    """A node of a layout. Pairs are (x, y); sizes and gaps are in pixels, and centres in half pixels.

    `members` has a bit for each mark inside. `optimum` is the centre that minimises the sum of their squared shifts,
    and `energy` is that sum.
    """

    size: Pair
    centres: Pair
    optimum: tuple[float, float] = (0, 0)
    members: int = 0
    blanks: int = 0
    energy: float = 0
    parts: tuple[LayoutBox, LayoutBox] | None = None
    axis: int = 0
    gap: int = 0


def _make_pair(axis: int, along: int, across: int) -> Pair:
    return (across, along) if axis else (along, across)


def _intersect_centres(first: LayoutBox, second: LayoutBox, axis: int, gap: int) -> int:
    return first.centres[axis] << second.size[axis] + gap & second.centres[axis] >> first.size[axis] + gap


def _join(first: LayoutBox, second: LayoutBox, axis: int, gap: int) -> LayoutBox:
    cross = 1 - axis
    size = _make_pair(axis, first.size[axis] + gap + second.size[axis], max(first.size[cross], second.size[cross]))
    cross_centres = first.centres[cross] & second.centres[cross]
    centres = _make_pair(axis, _intersect_centres(first, second, axis, gap), cross_centres)
    first_offset = _make_pair(axis, second.size[axis] + gap, 0)
    second_offset = _make_pair(axis, first.size[axis] + gap, 0)
    x, y = first.optimum[0] + first_offset[0], first.optimum[1] + first_offset[1]
    dx, dy = second.optimum[0] - second_offset[0] - x, second.optimum[1] - second_offset[1] - y
    members = first.members | second.members
    weight = second.members.bit_count() / max(members.bit_count(), 1)
    energy = first.energy + second.energy + first.members.bit_count() * weight * (dx**2 + dy**2)
    optimum, blanks = (x + weight * dx, y + weight * dy), first.blanks + second.blanks
    return LayoutBox(size, centres, optimum, members, blanks, energy, (first, second), axis, gap)


def _make_blank(axis: int, length: int, breadth: int) -> LayoutBox:
    """Return an invisible box. `length` must be a size that one shape can have, and `breadth` may be any."""
    whole = min(breadth - breadth % STEP, _MAX_BLANK)
    box = LayoutBox(_make_pair(axis, length, whole), (_ALL_CENTRES, _ALL_CENTRES), blanks=1)
    if whole == breadth:
        return box
    gap = (breadth - whole) % STEP
    return _join(box, _make_blank(axis, 0, breadth - whole - gap), 1 - axis, gap)


def pad_box(box: LayoutBox, axis: int, amount: int, breadth: int = 0) -> LayoutBox:
    """Add `amount` pixels after `box`, or before it if negative. The centre moves by as many half pixels."""
    if not amount and not breadth:
        return box
    if abs(amount) > _MAX_PADDING:
        limit = _MAX_PADDING if amount > 0 else -_MAX_PADDING
        return pad_box(pad_box(box, axis, limit), axis, amount - limit, breadth)
    length = 0 if abs(amount) <= MAX_DIGIT else min(abs(amount) // STEP * STEP, _MAX_BLANK)
    blank = _make_blank(axis, length, breadth)
    return _join(*((box, blank) if amount >= 0 else (blank, box)), axis, abs(amount) - length)


def find_paddings(box: LayoutBox, axis: int, centres: int, optimum: float) -> list[int]:
    """Return the paddings that put `box` at one of `centres`: the smallest, and the one nearest to `optimum`."""
    own = box.centres[axis]
    if own & centres:
        return [0]
    feasible = [amount for amount in _PADDINGS if (own << amount if amount > 0 else own >> -amount) & centres]
    targets = (0, optimum - box.optimum[axis]) if feasible else ()
    return sorted({min(feasible, key=lambda amount: abs(amount - target)) for target in targets})


def generate_joins(first: LayoutBox, second: LayoutBox, axis: int, with_blanks: bool) -> Iterator[LayoutBox]:
    """Yield the feasible boxes that have `second` after `first` along `axis`."""
    cross = 1 - axis
    if not with_blanks:
        if first.centres[cross] & second.centres[cross]:
            yield from _join_with_gaps(first, second, axis, _GAPS)
        return
    for side, (box, other) in enumerate(((first, second), (second, first))):
        # Gaps are whole pixels, so if two boxes are misaligned by half a pixel, one must grow by an odd amount.
        size = box.size[axis]
        longer = size + 1 if size % 2 == 0 or size > _MAX_BLANK else size - size % STEP + STEP
        for amount in find_paddings(box, cross, other.centres[cross], other.optimum[cross]):
            for breadth in (0, longer):
                changed = pad_box(box, cross, amount, breadth)
                pair = (other, changed) if side else (changed, other)
                found = _join_with_gaps(*pair, axis, _GAPS) or _join_with_gaps(*pair, axis, _LONG_GAPS)[:1]
                if amount or breadth or not side:
                    yield from found
                if found:
                    break


def _join_with_gaps(first: LayoutBox, second: LayoutBox, axis: int, gaps: range) -> list[LayoutBox]:
    """Join the boxes with the two feasible `gaps` nearest the optimum. Padding replaces a gap over `MAX_DIGIT`."""
    ideal = (second.optimum[axis] - first.optimum[axis] - first.size[axis] - second.size[axis]) / 2
    feasible = (gap for gap in gaps if _intersect_centres(first, second, axis, gap))
    return [
        _join(first, second, axis, gap) if gap <= MAX_DIGIT else _join(pad_box(first, axis, gap), second, axis, 0)
        for gap in sorted(feasible, key=lambda gap: abs(gap - ideal))[:2]
    ]
