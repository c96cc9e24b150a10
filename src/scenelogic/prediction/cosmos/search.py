"""Weighted A* search in a learned model, for actions that lead to a goal."""

import heapq
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from scenelogic.perception.tracking import FrameObjects, match_objects
from scenelogic.prediction.cosmos.model import NetworkState, WorldModel
from scenelogic.prediction.cosmos.objects import Objects
from scenelogic.prediction.predictor import GoalTest, SearchOutcome, WorldState

_BATCH_SIZE = 320
# A weight above 1 finds plans much sooner, but not always the shortest.
HEURISTIC_WEIGHT = 2


def search_actions(start: NetworkState, goal: WorldState | GoalTest, max_states: int) -> SearchOutcome:
    """Search from `start` to the state `goal`, or to any state whose scene passes the test `goal`."""
    if callable(goal):

        def test_states(cells: Tensor) -> list[float]:
            distinct, inverse = cells.unique(dim=0, return_inverse=True)
            scenes = [replace(start, objects=start.objects.at(row[None])).scene for row in distinct]
            return [0.0 if passed else 1.0 for passed in goal(scenes)[inverse.cpu().numpy()]]

        return _search_states(start.model, start.objects, test_states, max_states)
    assert isinstance(goal, NetworkState)
    before, after = (
        FrameObjects(
            *(values[objects.present].cpu().numpy() for values in (objects.cells, objects.colors, objects.shapes))
        )
        for objects in (start.objects, goal.objects)
    )
    if not len(before.positions) or match_objects(before, after, max(start.model.stage.grid), tolerance=0.1) is None:
        return SearchOutcome("unreachable", (), 0, "the start and the goal do not hold the same objects")
    return _search_states(start.model, start.objects, _make_heuristic(start.objects, goal.objects), max_states)


def _make_heuristic(start: Objects, goal: Objects) -> Callable[[Tensor], list[float]]:
    """Return the distance from a batch of cells to `goal`. Identical objects are interchangeable."""
    differences = (start.colors[0, :, None] - goal.colors[0]).abs().amax(-1)
    differences += start.shapes[0, :, None] != goal.shapes[0]
    mismatch_cost = 1e4 * (differences > differences.amin(0) + 0.02)

    def estimate_distances(cells: Tensor) -> list[float]:
        return (((cells[:, :, None] - goal.cells[0]).abs().sum(-1) + mismatch_cost).amin(1).sum(-1)).tolist()

    return estimate_distances


def _search_states(
    model: WorldModel, start: Objects, estimate_distances: Callable[[Tensor], list[float]], max_states: int
) -> SearchOutcome:
    ids = model.blueprint.actions
    first = _encode_states(start.cells)[0]
    paths: dict[bytes, tuple[int, ...]] = {first: ()}
    if not estimate_distances(start.cells)[0]:
        return SearchOutcome("ok", (), 1)
    frontier = [(0.0, 0.0, first)]
    while frontier and len(paths) < max_states:
        parents = [heapq.heappop(frontier)[-1] for _ in range(min(max(_BATCH_SIZE // len(ids), 1), len(frontier)))]
        cells = torch.tensor(np.frombuffer(b"".join(parents), np.uint8), device=model.device).view(len(parents), -1, 2)
        cells = cells.repeat_interleave(len(ids), dim=0).float()
        actions = torch.arange(len(ids), device=model.device).repeat(len(parents))
        after = model.roll_out(start[torch.zeros_like(actions)].at(cells), actions[:, None])[:, 0]
        for row, (key, distance) in enumerate(zip(_encode_states(after), estimate_distances(after), strict=True)):
            if key not in paths:
                paths[key] = (*paths[parents[row // len(ids)]], ids[row % len(ids)])
                if not distance:
                    return SearchOutcome("ok", paths[key], len(paths))
                heapq.heappush(frontier, (len(paths[key]) + HEURISTIC_WEIGHT * distance, distance, key))
    return SearchOutcome("gave_up" if frontier else "unreachable", (), len(paths))


def _encode_states(cells: Tensor) -> list[bytes]:
    return [state.tobytes() for state in cells.byte().cpu().numpy()]
