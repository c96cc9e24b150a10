"""Executes a build block by block: observe, plan from the observed scene, and make one move."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from scenelogic.construction.assembly import BlockMove, BuildGoal, plan_moves
from scenelogic.construction.geometry import ImpossibleError
from scenelogic.formats.placements import Placement
from scenelogic.scene import Scene

_ATTEMPTS_PER_BLOCK = 5
_SPARE_ATTEMPTS = 20


class Workbench(Protocol):
    """A simulator or a robot that moves blocks on a table."""

    def observe(self) -> Scene:
        """Return the blocks once they are at rest. Each keeps its id."""

    def move(self, block: int, placement: Placement) -> None:
        """Try to move the block with the id `block` to `placement`, oriented as its extents say."""


@dataclass(frozen=True)
class BuildExecution:
    """The executed `moves`, the `events` that forced replanning, and the final `scene`."""

    moves: tuple[BlockMove, ...]
    events: tuple[str, ...]
    scene: Scene = field(repr=False)
    fault: str | None = None

    def to_json(self) -> dict[str, Any]:
        moves = [move.to_json() for move in self.moves]
        return {"finished": self.fault is None, "moves": moves, "events": list(self.events)}

    def __str__(self) -> str:
        ending = f"Not finished in physics, as {self.fault}" if self.fault else "Finished in physics"
        return f"{ending}: {len(self.moves)} moves, with {len(self.events)} replanning{'s' * (len(self.events) != 1)}."


def execute_goals(goals: Sequence[BuildGoal], bench: Workbench) -> BuildExecution:
    """Reach each of `goals` in turn, and stop at the first that fails."""
    done = execute_plan(goals[0], bench)
    for goal in goals[1:]:
        if done.fault is None:
            stage = execute_plan(goal, bench)
            done = replace(stage, moves=done.moves + stage.moves, events=done.events + stage.events)
    return done


def execute_plan(goal: BuildGoal, bench: Workbench, replanning: bool = True) -> BuildExecution:
    """Build `goal` on `bench`. Without `replanning`, the first plan is executed open-loop, as a baseline."""
    executed: list[BlockMove] = []
    events: list[str] = []
    expected: list[BlockMove] | None = None
    max_moves = _ATTEMPTS_PER_BLOCK * len(goal.placements) + _SPARE_ATTEMPTS if replanning else 1
    while True:
        scene = bench.observe()
        try:
            moves = plan_moves(goal, scene) if goal.placements else []
        except ImpossibleError as error:
            return BuildExecution(tuple(executed), tuple(events), scene, str(error))
        if not moves:
            return BuildExecution(tuple(executed), tuple(events), scene)
        if len(executed) >= max_moves:
            return BuildExecution(tuple(executed), tuple(events), scene, "the blocks do not stay where they are put")
        if expected is not None and len(moves) > len(expected):
            counts = f"{len(moves)} to go, not {len(expected)}"
            events.append(f"After move {len(executed)}, blocks were out of place: {counts}.")
        for move in moves[: 1 if replanning else None]:
            assert move.block is not None
            bench.move(move.block, move.placement)
            executed.append(move)
        expected = moves[1:]
