"""Chooses the blocks of the arrangements that a goal asks for, and their order."""

import colorsys
import math
from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice, zip_longest

from scenelogic.construction.geometry import AmbiguousError, ImpossibleError
from scenelogic.construction.references import Resolver, list_colors
from scenelogic.construction.referents import Referent, list_ids
from scenelogic.construction.sites import UNSTABLE_SHAPES
from scenelogic.english.commands.block_goals import Goal, Reference
from scenelogic.errors import InputError

_FAR_ENDS = {"top", "right", "back", "last"}


def choose_groups(
    goal: Goal, pools: Sequence[Sequence[int]], sizes: Sequence[int], form: str, resolver: Resolver
) -> list[list[int]]:
    """Return the ids in each arrangement, from its bottom, left or front. `pools` has the blocks of each phrase."""
    chooser, ids = _Chooser(goal, form, resolver), list(dict.fromkeys(key for pool in pools for key in pool))
    count = len(sizes) if len(sizes) > 1 else goal.count
    count = 0 if goal.is_grouped else count
    is_split = count != 1 and (count is not None or form in ("stack", "group"))
    if len(ids) > 1 and is_split and goal.key in resolver.values[ids[0]] and (goal.key != "size" or count == 0):
        values = [resolver.values[key].get(goal.key) for key in ids]
        parts = [[key for key, own in zip(ids, values, strict=True) if own == value] for value in dict.fromkeys(values)]
        if count and count != len(parts):
            raise ImpossibleError(f"the blocks have {len(parts)} values of {goal.key}, not {count}")
    elif count is None or count == 1:
        parts = [ids]
    elif count == 0 and not sizes and (len(pools) > 1 or len(chooser.list_named_colors()) > 1):
        by_color = (
            [key for key in ids if resolver.blocks[key].color == color] for color in chooser.list_named_colors()
        )
        parts = list(map(list, pools) if len(pools) > 1 else by_color)
    elif count and not ids:
        parts = [ids] * count
    elif count == len(pools) and all(len(pool) > 1 for pool in pools):
        parts = list(map(list, pools))
    elif sizes:
        parts = [ids] * (count or len(ids) // sizes[0] or 1)
    elif count and len(ids) >= count:
        parts = [ids[index * len(ids) // count : (index + 1) * len(ids) // count] for index in range(count)]
    else:
        raise AmbiguousError(f"the instruction leaves the size of each {form} open. How many blocks does each have?")
    return [chooser.order_blocks(part, size) for part, size in zip(parts, cycle(sizes or [0]), strict=False)]


class _Chooser:
    """Fills one arrangement after another, never using a block twice."""

    def __init__(self, goal: Goal, form: str, resolver: Resolver) -> None:
        self.goal, self.form, self.resolver, self.blocks = goal, form, resolver, resolver.blocks
        self.used: set[int] = set()

    def order_blocks(self, pool: Sequence[int], size: int) -> list[int]:
        """Return `size` blocks of `pool` and of the goal's pins in order, or all of them if `size` is 0."""
        goal, pool = self.goal, [key for key in pool if key not in self.used]
        has_slots = any(slot for _, slot in goal.pins)
        has_repeats = len({pin.objects for pin, _ in goal.pins}) < len(goal.pins)
        is_counted = any(pin.quantifier != "bare" for pin, _ in goal.pins)
        if goal.is_alternating or (not goal.blocks and 1 < len(goal.pins) < size and not has_slots and not is_counted):
            ids = self._alternate_colors(pool, size)
        else:
            head, middle, tail = self._resolve_pins(pool, is_open=bool(size) or not goal.blocks or has_repeats)
            rest = [key for key in pool if key not in (*head, *middle, *tail)]
            is_listed = len(goal.pins) > 1 and not has_slots
            rest = [] if is_listed and all(map(self.resolver.is_generic, goal.blocks)) and not size else rest
            if size:
                rest = self._pick_blocks(rest, size - len(head) - len(middle) - len(tail), size)
            rest = self._sort_blocks(rest)[:: -1 if goal.is_reversed and has_slots else 1]
            ids = [*head, *rest[: len(rest) // 2], *middle, *rest[len(rest) // 2 :], *reversed(tail)]
        if len(ids) < 2 and not size and not goal.key:
            raise InputError(f'say which blocks form the {self.form}, as in "a {self.form} of three red blocks"')
        self.used.update(ids)
        return ids[::-1] if (goal.start in _FAR_ENDS) != (goal.is_reversed and not has_slots) else ids

    def _sort_by_effort(self, ids: Sequence[int]) -> list[int]:
        return list_ids(self.resolver.sort_by_effort([Referent((key,)) for key in ids]))

    def list_named_colors(self) -> list[str]:
        return list(dict.fromkeys(color for reference in self.goal.blocks for color in list_colors(reference)))

    def _pick_blocks(self, pool: Sequence[int], count: int, size: int) -> list[int]:
        """Pick the blocks that are easiest to reach, with each named colour or else with few colours."""
        if not 0 <= count <= len(pool):
            raise ImpossibleError(f"too few blocks: this needs {size}, and {size - count + len(pool)} can be had")
        ordered = self._sort_by_effort([key for key in pool if self.blocks[key].shape not in UNSTABLE_SHAPES])
        ordered += [key for key in pool if key not in ordered]
        loose = Counter(self.blocks[key].color for key in ordered if key not in self.resolver.stacked)
        ordered.sort(key=lambda key: loose[self.blocks[key].color] < count or key in self.resolver.discourse.placed)
        by_color = [[key for key in ordered if self.blocks[key].color == color] for color in self.list_named_colors()]
        interleaved = [key for row in zip_longest(*by_color) for key in row if key is not None]
        picked = set(islice(dict.fromkeys([*interleaved, *ordered]), count))
        return [key for key in pool if key in picked]

    def _sort_blocks(self, ids: Sequence[int]) -> list[int]:
        goal, blocks = self.goal, self.blocks
        if goal.key == "size":
            sign = goal.trend or (-1 if self.form == "stack" and goal.start not in _FAR_ENDS else 1)
            return sorted(ids, key=lambda key: sign * round(math.prod(blocks[key].extent), 9))
        if goal.key in ("rainbow", "name"):
            return sorted(
                ids, key=lambda key: (goal.key == "rainbow" and _get_hue(blocks[key].color), blocks[key].color)
            )
        if goal.key:
            values = [self.resolver.values[key].get(goal.key) for key in ids]
            return [key for _, key in sorted(zip(map(values.index, values), ids, strict=True))]
        is_ordered = len(goal.blocks) > 1 or len(self.list_named_colors()) > 1 or goal.is_reversed or goal.start
        if is_ordered or self.form != "stack":
            return list(ids)
        # The order is free, so the widest blocks go first, and a stack that is there already stays.
        stacks = {key: self.resolver.get_stack(key).ids for key in ids}
        heights = {key: len(stack) * set(ids).issuperset(stack) for key, stack in stacks.items()}

        def rank_block(key: int) -> tuple[object, ...]:
            area = round(math.log(blocks[key].extent[0] * blocks[key].extent[1]) * 3)
            level = (stacks[key][0], stacks[key].index(key)) if heights[key] > 1 else ()
            return blocks[key].shape in UNSTABLE_SHAPES, -area, -heights[key], level

        return sorted(ids, key=rank_block)

    def _resolve_pin(self, reference: Reference, pool: Sequence[int], is_open: bool) -> list[int]:
        """Within a fixed `pool`, a bare colour is all of that colour. If it `is_open`, that is any one block."""
        resolver = self.resolver
        matches = [key for key in list_ids(resolver.match(reference)) if key in pool and key not in self.used]
        if matches and reference.quantifier != "one" and not reference.end:
            is_counted = reference.quantifier == "any" or (reference.quantifier == "bare" and is_open)
            return self._sort_by_effort(matches)[: reference.number] if is_counted else matches
        if len(matches) == 1 or (matches and not reference.end and self.goal.blocks):
            return matches[:1]
        resolver.taken |= self.used
        return list_ids(
            resolver.resolve(reference._replace(quantifier="any") if reference.quantifier == "bare" else reference)
        )

    def _resolve_pins(self, pool: Sequence[int], is_open: bool) -> tuple[list[int], list[int], list[int]]:
        """Return the blocks from the start inward, those in the middle, and those from the far end inward."""
        head, middle, tail = list[int](), list[int](), list[int]()
        current, is_from_far_end = head, self.goal.start in _FAR_ENDS
        for reference, slot in self.goal.pins:
            ids = self._resolve_pin(reference, pool, is_open)
            if reference.quantifier == "any" and len(ids) < reference.number:
                raise ImpossibleError(f"too few blocks: {self.resolver.quote(reference)} finds only {len(ids)}")
            self.used.update(ids)
            is_far = slot == "last" or (slot != "first" and (slot in _FAR_ENDS) != is_from_far_end)
            current = current if not slot else middle if slot == "middle" else tail if is_far else head
            current += ids
        return head, middle, tail

    def _alternate_colors(self, pool: Sequence[int], size: int) -> list[int]:
        pinned = [(color, slot) for reference, slot in self.goal.pins for color in list_colors(reference)]
        listed, present = [color for color, slot in pinned if not slot], [self.blocks[key].color for key in pool]
        options = (listed, self.list_named_colors(), [color for color, _ in pinned], present * bool(self.goal.blocks))
        colors = next((option for option in options if len(set(option)) > 1), None)
        if colors is None:
            raise InputError('say which colours alternate, as in "alternating red and blue blocks"')
        colors = colors if colors is listed else list(dict.fromkeys(colors))
        starts = [color for color, slot in pinned if slot and slot not in _FAR_ENDS and color in colors]
        if starts:
            colors = [*colors[colors.index(starts[0]) :], *colors[: colors.index(starts[0])]]
        elif not size and not pinned:
            colors.sort(key=present.count, reverse=True)
        stock = {
            color: self._sort_by_effort([key for key in pool if self.blocks[key].color == color]) for color in colors
        }
        ids: list[int] = []
        for color in islice(cycle(colors), size or None):
            if not stock[color]:
                if size or len(ids) < len(colors):
                    raise ImpossibleError(f"too few blocks: no {color} one is left for position {len(ids) + 1}")
                break
            ids.append(stock[color].pop(0))
        return ids


def _get_hue(color: str) -> float:
    """Return the hue of a CSS colour from 0 to 1, or 2 for a grey or an unknown one."""
    from PIL import ImageColor

    if color not in ImageColor.colormap:
        return 2
    hue, saturation, _ = colorsys.rgb_to_hsv(*ImageColor.getrgb(color)[:3])
    return hue if saturation else 2
