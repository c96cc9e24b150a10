"""Finds the stacks and rows among a scene's blocks, and which block rests on which."""

from collections.abc import Iterable
from itertools import pairwise

from scenelogic.construction.geometry import get_max, get_min, is_on_table, is_over
from scenelogic.construction.scenes import Blocks

# In block sides: the gaps of a close row and of a spread one, and how far a block may stray from its row.
_MAX_GAPS = (1.22, 3.0)
_MAX_STRAY = 0.35


def find_column_pairs(blocks: Blocks) -> list[tuple[int, int]]:
    """Return (upper id, lower id) for each block that is anywhere above another."""
    raised = [key for key, block in blocks.items() if not is_on_table(block)]
    return [(upper, lower) for upper in raised for lower in blocks if is_over(blocks[upper], blocks[lower])]


def is_resting_on(blocks: Blocks, upper: int, lower: int) -> bool:
    """Return whether `upper`, which is above `lower`, touches it."""
    return get_min(blocks[upper], 2) - get_max(blocks[lower], 2) < 0.3 * min(blocks[upper].extent)


def sort_upward(blocks: Blocks, ids: Iterable[int]) -> list[int]:
    """Return `ids` layer by layer, and from the left within a layer."""
    selected = {key: blocks[key] for key in ids}
    step = min((min(block.extent) for block in selected.values()), default=1) / 2
    return sorted(selected, key=lambda key: (round(get_min(blocks[key], 2) / step), blocks[key].position))


def find_stacks(blocks: Blocks) -> list[list[int]]:
    """Return each set of two or more blocks that rest on one another, from the bottom up."""
    stacks: dict[int, set[int]] = {}
    for upper, lower in find_column_pairs(blocks):
        if upper not in stacks.get(lower, ()):
            merged = stacks.get(upper, {upper}) | stacks.get(lower, {lower})
            stacks |= dict.fromkeys(merged, merged)
    return sorted(sort_upward(blocks, ids) for ids in set(map(frozenset, stacks.values())))


def find_rows(blocks: Blocks, axis: int = 0) -> list[list[int]]:
    """Return the lines of blocks on the table along `axis`. Close lines hide spread ones, and long ones hide pairs."""
    across, lanes = 1 - axis, list[list[int]]()
    for key in sorted(
        (key for key in blocks if is_on_table(blocks[key])), key=lambda key: blocks[key].position[across]
    ):
        stray = blocks[key].position[across] - blocks[lanes[-1][0]].position[across] if lanes else None
        if stray is None or stray > _MAX_STRAY * blocks[key].extent[across]:
            lanes.append([])
        lanes[-1].append(key)
    for min_length, max_gap in ((length, gap) for length in (3, 2) for gap in _MAX_GAPS):
        rows = []
        for lane in (sorted(lane, key=lambda key: blocks[key].position[axis]) for lane in lanes):
            rows.append(lane[:1])
            for previous, key in pairwise(lane):
                if get_min(blocks[key], axis) - get_max(blocks[previous], axis) > max_gap * min(blocks[key].extent):
                    rows.append([])
                rows[-1].append(key)
        if rows := [row for row in rows if len(row) >= min_length]:
            return rows
    return []
