"""Plans the picks and places from a scene to a goal, in an order that keeps every block supported."""

import math
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from scenelogic.construction import geometry
from scenelogic.construction.geometry import ImpossibleError, get_bounds, has_overlap, is_over, is_same_size
from scenelogic.construction.scenes import get_blocks
from scenelogic.formats.placements import Placement
from scenelogic.scene import Scene, Vector

# A block's maximum position error, and its maximum extent error from rotation, as fractions of its shortest side.
_POSITION_TOLERANCE = 0.25
_EXTENT_TOLERANCE = 0.3
_EXACT_TOLERANCE = 1e-6


@dataclass(frozen=True)
class BuildGoal:
    """The finished structure in build order. `usable` holds the ids of the blocks that may go into it.

    The blocks that it is built on are not `usable`, and are never moved. A block with one of the `distinct_shapes` goes
    only where that shape is required; other shapes are interchangeable.

    With `block_ids`, each placement is for that one block, and `usable` holds those that are not merely cleared away.
    """

    placements: tuple[Placement, ...]
    usable: Set[int]
    distinct_shapes: Set[str] = frozenset()
    block_ids: tuple[int, ...] = ()

    def is_match(self, block: Placement, target: Placement) -> bool:
        """Return whether `block` has the colour and shape that `target` needs."""
        is_interchangeable = self.distinct_shapes.isdisjoint((block.shape, target.shape))
        return block.color == target.color and (block.shape == target.shape or is_interchangeable)


@dataclass(frozen=True)
class BlockMove:
    """Picks up `block` at `pick`, and puts it down as `placement`. Without a scene, the first two are None.

    A `clearing` move only removes an obstruction.
    """

    block: int | None
    pick: Vector | None
    placement: Placement
    clearing: bool = False

    def to_json(self) -> dict[str, Any]:
        pick = self.pick and [round(value, 6) for value in self.pick]
        return {"block": self.block, "pick": pick, "place": self.placement.to_json(), "clearing": self.clearing}

    def __str__(self) -> str:
        def format_point(position: Vector) -> str:
            return f"({', '.join(f'{round(value, 3) + 0.0:.3f}' for value in position)})"

        block = f"{self.placement.color} {self.placement.shape}"
        if self.pick is None:
            return f"place {block} at {format_point(self.placement.position)}"
        verb = "set aside" if self.clearing else "place"
        source = f"pick {block} #{self.block} at {format_point(self.pick)}"
        return f"{source}, {verb} at {format_point(self.placement.position)}"


def find_occupants(placements: Sequence[Placement], scene: Scene) -> list[int | None]:
    """Return the id of the block that occupies each of `placements`, whatever its colour."""
    blocks = get_blocks(scene)

    return [next((key for key in blocks if _is_at(blocks[key], target)), None) for target in placements]


def _is_at(block: Placement, target: Placement, tolerance: float = _POSITION_TOLERANCE) -> bool:
    side = min(target.extent)
    return all(
        abs(block.position[axis] - target.position[axis]) < tolerance * side
        and abs(block.extent[axis] - target.extent[axis]) < _EXTENT_TOLERANCE * side
        for axis in range(3)
    )


def plan_moves(goal: BuildGoal, scene: Scene, *, is_exact: bool = False) -> list[BlockMove]:
    """Keep the correct blocks, clear obstructions from the top down, and then fill the empty targets.

    If `scene` `is_exact`, a block of `goal.block_ids` is moved however close it is to its target.
    """
    planner, targets = _MovePlanner(goal, scene), goal.placements
    if goal.block_ids:
        return planner.plan_assigned_moves(_EXACT_TOLERANCE if is_exact else _POSITION_TOLERANCE)
    kept: dict[int, int] = {}
    occupants = find_occupants(targets, scene)
    for index in sorted(range(len(targets)), key=lambda index: targets[index].position[2]):
        if (block_id := occupants[index]) is None or block_id not in goal.usable:
            continue
        # Blocks are placed from above, so one that is over an empty target must be removed.
        is_grounded = all(other in kept for other, below in enumerate(targets) if is_over(targets[index], below))
        if is_grounded and goal.is_match(planner.blocks[block_id], targets[index]):
            kept[index] = block_id
    empty = [target for index, target in enumerate(targets) if index not in kept]
    for block_id, block in list(planner.blocks.items()):
        is_blocking = any(has_overlap(block, target, margin=-0.1) or is_over(block, target) for target in targets)
        if block_id not in kept.values() and block is planner.blocks[block_id] and is_blocking:
            planner.set_aside(block_id)
    free = {block_id for block_id in goal.usable if block_id in planner.blocks} - set(kept.values())
    for target in empty:
        free.remove(block_id := planner.choose_block(target, free))
        planner.add_move(block_id, target)
    return planner.moves


class _MovePlanner:
    """The moves so far, and the blocks as those moves leave them."""

    def __init__(self, goal: BuildGoal, scene: Scene) -> None:
        self.blocks, self.squared = get_blocks(scene), get_blocks(scene, squared=True)
        self.goal, self.sites = goal, goal.placements if goal.block_ids else [get_bounds(goal.placements)]
        self.moves: list[BlockMove] = []

    def find_covering(self, block_id: int) -> list[int]:
        return [other for other, block in self.blocks.items() if is_over(block, self.blocks[block_id])]

    def plan_assigned_moves(self, tolerance: float) -> list[BlockMove]:
        """Move each block to its own target once that is ready. Only if none is, set a block aside."""
        targets = dict(zip(self.goal.block_ids, self.goal.placements, strict=True))
        if missing := [target for key, target in targets.items() if key not in self.blocks]:
            raise ImpossibleError(f"the {missing[0].color} {missing[0].shape} is no longer on the table")
        raised = [key for key, target in targets.items() if not geometry.is_on_table(target)]
        supports = {key: {other for other in targets if is_over(targets[key], targets[other])} for key in raised}
        wrong = {key for key, target in targets.items() if not _is_at(self.squared[key], target, tolerance)}
        # A block that is in position must still come off one that is not, and off a gap.
        wrong |= {above for key in wrong for above in self.find_covering(key)}
        pending = [key for key in targets if key in wrong or not wrong.isdisjoint(supports.get(key, ()))]
        while pending:
            ready = [key for key in pending if supports.get(key, set()).isdisjoint(pending)]
            obstacles = ((key, self._find_obstacles(key, targets[key], pending)) for key in ready)
            if (free := next((key for key, found in obstacles if not found), None)) is not None:
                self.add_move(free, targets[free], free not in self.goal.usable)
                pending.remove(free)
            else:
                found = min((self._find_obstacles(key, targets[key], pending) for key in ready), key=len)
                self.set_aside(max(found, key=lambda key: self.blocks[key].position[2]))
        return self.moves

    def _find_obstacles(self, block_id: int, target: Placement, pending: Sequence[int]) -> list[int]:
        """Return the blocks that cover `block_id`, or that are `pending` and occupy its `target`."""
        others = ((key, self.blocks[key]) for key in pending if key != block_id)
        occupants = (key for key, block in others if has_overlap(block, target) or is_over(block, target))
        return [*self.find_covering(block_id), *occupants]

    def choose_block(self, target: Placement, free: Set[int]) -> int:
        matching = (block_id for block_id in sorted(free) if self.goal.is_match(self.blocks[block_id], target))
        fitting = [block_id for block_id in matching if is_same_size(self.squared[block_id].extent, target.extent)]
        if not fitting:
            raise ImpossibleError(f"too few blocks: no {target.color} one is left that fits")
        fitting.sort(key=lambda block_id: math.dist(self.blocks[block_id].position, target.position))
        return next((block_id for block_id in fitting if not self.find_covering(block_id)), fitting[0])

    def add_move(self, block_id: int, target: Placement, clearing: bool = False) -> None:
        self._uncover(block_id)
        block = self.blocks[block_id]
        self.blocks[block_id] = replace(target, shape=block.shape)
        self.moves.append(BlockMove(block_id, block.position, self.blocks[block_id], clearing))

    def _uncover(self, block_id: int) -> None:
        while above := self.find_covering(block_id):
            self.set_aside(max(above, key=lambda other: self.blocks[other].position[2]))

    def set_aside(self, block_id: int) -> None:
        self._uncover(block_id)
        block = self.squared[block_id]
        resting = replace(block, position=(0.0, 0.0, block.extent[2] / 2))
        offsets = geometry.generate_rings(block.position, max(block.extent[:2]))
        x, y = geometry.find_clear_offset([resting], [*self.sites, *self.blocks.values()], offsets)
        self.add_move(block_id, replace(resting, position=(x, y, resting.position[2])), clearing=True)
