"""The blocks on a table as a command rearranges them. Every operation leaves each block supported."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace

from scenelogic.construction import geometry, groups
from scenelogic.construction.geometry import ImpossibleError, get_bounds, get_max, get_min, has_overlap, is_over
from scenelogic.construction.scenes import Blocks
from scenelogic.construction.sites import GAP, UNSTABLE_SHAPES, find_site
from scenelogic.formats.placements import Placement

type Body = dict[int, Placement]
"""Blocks that move as one, by id. They rest on the table's plane."""


def move_block(block: Placement, x: float, y: float, bottom: float = 0.0) -> Placement:
    return replace(block, position=(x, y, bottom + block.extent[2] / 2))


def shift_body(body: Body, offset: Sequence[float]) -> Body:
    return dict(zip(body, geometry.shift_blocks(body.values(), offset), strict=True))


def make_rigid_body(blocks: Blocks, ids: Iterable[int]) -> Body:
    body = {key: blocks[key] for key in groups.sort_upward(blocks, ids)}
    bottom = min(get_min(block, 2) for block in body.values())
    return body if geometry.is_on_table(next(iter(body.values()))) else shift_body(body, (0, 0, -bottom))


def make_stack(blocks: Blocks, ids: Sequence[int], start: Sequence[float]) -> Body:
    body, bottom = {}, 0.0
    for key in ids:
        if key != ids[-1] and blocks[key].shape in UNSTABLE_SHAPES:
            raise ImpossibleError(f"nothing stays on top of the {blocks[key].color} {blocks[key].shape}")
        body[key] = move_block(blocks[key], start[0], start[1], bottom)
        bottom += blocks[key].extent[2]
    return body


def make_line(blocks: Blocks, ids: Sequence[int], start: Sequence[float], axis: int) -> Body:
    body, gap = {}, GAP * min(min(blocks[key].extent) for key in ids)
    edge = start[axis] - blocks[ids[0]].extent[axis] / 2
    for key in ids:
        centre = edge + blocks[key].extent[axis] / 2
        body[key] = move_block(blocks[key], *((start[0], centre) if axis else (centre, start[1])))
        edge += blocks[key].extent[axis] + gap
    return body


def make_cluster(blocks: Blocks, ids: Sequence[int], start: Sequence[float]) -> Body:
    pitch, width = (1 + GAP) * max(max(blocks[key].extent[:2]) for key in ids), math.ceil(math.sqrt(len(ids)))
    cells = (divmod(index, width) for index in range(len(ids)))
    pairs = zip(ids, cells, strict=True)
    return {key: move_block(blocks[key], start[0] + pitch * x, start[1] + pitch * y) for key, (y, x) in pairs}


class Layout:
    """`blocks` are those on the table. A lifted block is absent until it is put down."""

    def __init__(self, blocks: Blocks) -> None:
        self.blocks = dict(blocks)
        self.vacated: list[Placement] = []

    def find_covering(self, ids: Iterable[int]) -> list[int]:
        lower = [self.blocks[key] for key in ids]
        found = (key for key, block in self.blocks.items() if any(is_over(block, other) for other in lower))
        return groups.sort_upward(self.blocks, found)

    def lift(self, ids: Iterable[int]) -> None:
        """Take blocks off the table. The rest of a stack closes up, and any other block above them is set aside."""
        lifted = {key: self.blocks[key] for key in ids if key in self.blocks}
        above = [key for key in self.find_covering(lifted) if key not in lifted]
        self.vacated += [self.blocks.pop(key) for key in lifted]
        falling = {key: self.blocks.pop(key) for key in above}
        for key, block in falling.items():
            under = [other for other in self.blocks.values() if is_over(block, other)]
            lowered = move_block(block, *block.position[:2], max((get_max(other, 2) for other in under), default=0))
            is_alone = not under and not any(
                has_overlap(block, other, 2) for other in falling.values() if other != block
            )
            if geometry.is_supported(lowered, under) and not is_alone:
                self.blocks[key] = lowered
            else:
                self.put_aside(key, block)

    def put_aside(self, key: int, block: Placement, avoided: Sequence[Placement] = ()) -> None:
        """Put a lifted `block` on the nearest clear part of the table."""
        resting = move_block(block, *block.position[:2])
        offset = find_site([resting], [*self.blocks.values(), *self.vacated, *avoided])
        self.blocks |= shift_body({key: resting}, offset)

    def set_aside(self, ids: Iterable[int], avoided: Sequence[Placement] = ()) -> None:
        """Move blocks, and all that they carry, to clear parts of the table."""
        ids = list(ids)
        moved = {key: self.blocks[key] for key in reversed([*ids, *self.find_covering(ids)])}
        self.vacated += [self.blocks.pop(key) for key in moved]
        for key, block in moved.items():
            self.put_aside(key, block, avoided)

    def put_down(self, body: Mapping[int, Placement], fixed: Set[int] = frozenset()) -> None:
        """Add lifted blocks, and set aside whatever is in their way. That must not be one of `fixed`."""
        targets = list(body.values())
        blocking = [
            key
            for key, block in self.blocks.items()
            if any(has_overlap(block, target) or is_over(block, target) for target in targets)
        ]
        if stuck := next((self.blocks[key] for key in blocking if key in fixed), None):
            raise ImpossibleError(f"there is no room for it beside the {stuck.color} {stuck.shape}")
        self.set_aside(blocking, targets)
        self.blocks |= body

    def push_away(self, body: Body, start: Placement, end: Placement) -> Body:
        """Make room for `body` between two boxes, by pushing `end` and what is beyond it. Return `body` in the gap."""
        axis = int(abs(end.position[1] - start.position[1]) > abs(end.position[0] - start.position[0]))
        sign, box = math.copysign(1, end.position[axis] - start.position[axis]), get_bounds(list(body.values()))
        gap = GAP * min(box.extent)
        centre = start.position[axis] + sign * ((start.extent[axis] + box.extent[axis]) / 2 + gap)
        distance = centre + sign * ((box.extent[axis] + end.extent[axis]) / 2 + gap) - end.position[axis]
        offset = (0, distance) if axis else (distance, 0)
        pushed = {key: block for key, block in self.blocks.items() if has_overlap(block, end, 2)}
        while reached := {
            key: block
            for key, block in self.blocks.items()
            if key not in pushed
            and any(has_overlap(block, other, 2, GAP / 2) for other in shift_body(pushed, offset).values())
        }:
            pushed |= reached
        self.blocks |= shift_body(pushed, offset)
        return shift_body(body, (0, centre - box.position[1]) if axis else (centre - box.position[0], 0))

    def restack(self, ids: Sequence[int], shapes: Blocks, start: Placement) -> None:
        """Stack the lifted blocks `ids` where `start` was. `shapes` has their extents."""
        self.put_down(shift_body(make_stack(shapes, ids, start.position), (0, 0, max(get_min(start, 2), 0))))

    def swap(self, first: Sequence[int], second: Sequence[int]) -> None:
        """Exchange two blocks, each taking the other's level in its stack, or two whole structures."""
        shapes = dict(self.blocks)
        if len(first) > 1 or len(second) > 1:
            bodies = [make_rigid_body(shapes, ids) for ids in (first, second)]
            start, end = (get_bounds(list(body.values())).position for body in bodies)
            self.lift([*first, *second])
            for body, sign in zip(bodies, (1, -1), strict=True):
                self.put_down(shift_body(body, [sign * (end[axis] - start[axis]) for axis in (0, 1)]))
            return
        exchanged = {first[0]: second[0], second[0]: first[0]}
        if shapes[first[0]].extent == shapes[second[0]].extent and not {shapes[key].shape for key in exchanged} & {
            *UNSTABLE_SHAPES
        }:
            self.blocks |= {
                key: replace(shapes[key], position=shapes[other].position) for key, other in exchanged.items()
            }
            return
        lowest = [key for key in exchanged if not is_over(shapes[key], shapes[exchanged[key]])]
        columns = [[key, *self.find_covering([key])] for key in lowest]
        for key in {key for column in columns for key in column}:
            del self.blocks[key]
        for column in columns:
            self.restack([exchanged.get(key, key) for key in column], shapes, shapes[column[0]])
