"""Best-first search over batches of boards."""

import heapq
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from scenelogic.prediction.predictor import SearchOutcome
from scenelogic.prediction.rewriting.game import Game
from scenelogic.prediction.rewriting.matching import Planes
from scenelogic.prediction.rewriting.state import Boards

type Heuristic = Callable[[Boards], NDArray[np.intp]]

_BATCH_SIZE = 1024
# A weight above 1 finds plans much sooner, but not always the shortest.
HEURISTIC_WEIGHT = 2


def make_distance_heuristic(game: Game, goal: Boards) -> Heuristic:
    """Return a heuristic: the cells that differ from `goal`, plus each goal object's distance from a like one."""
    target, cells = goal.objects[0], np.indices(goal.objects.shape[1:])
    orbits = {kind: list(orbit) for orbit in game.symmetries.list_orbits() for kind in orbit}
    mobile = np.argwhere(np.isin(target, game.traits.mobile))[:32]

    def estimate_distances(boards: Boards) -> NDArray[np.intp]:
        distances = ((boards.objects != target).sum(axis=(1, 2)) + 1) // 2
        for cell in mobile:
            is_alike = np.isin(boards.objects, orbits.get(int(target[*cell]), target[*cell]))
            steps = np.where(is_alike, np.abs(cells - cell[:, None, None]).sum(axis=0), np.inf).min(axis=(1, 2))
            distances += np.nan_to_num(steps, posinf=0).astype(int)
        return np.asarray(distances)

    return estimate_distances


def search_boards(game: Game, start: Boards, estimate_distances: Heuristic, max_states: int) -> SearchOutcome:
    """Return actions that lead from the one board in `start` to a board at an estimated distance of 0."""
    action_count = len(game.actions)
    if not estimate_distances(start)[0]:
        return SearchOutcome("ok", (), 1)
    visited = set(_encode_states(game, start))
    # An entry has the priority, a unique number, the path, and the batch and row of the state.
    frontier: list[tuple[int, int, tuple[int, ...], Boards, int]] = [(0, 0, (), start, 0)]
    while frontier and len(visited) < max_states:
        batch_size = min(max(_BATCH_SIZE // action_count, 1), len(frontier), max_states // action_count + 1)
        parents = [heapq.heappop(frontier) for _ in range(batch_size)]
        boards = Boards.concatenate([batch[row : row + 1] for *_, batch, row in parents])
        children = game.step_boards(
            boards[np.arange(batch_size).repeat(action_count)], np.tile(np.arange(action_count), batch_size)
        )
        first_rows = {
            key: row for row, key in reversed(list(enumerate(_encode_states(game, children)))) if key not in visited
        }
        rows = sorted(first_rows.values())
        if not rows:
            continue
        children, first_number = children[rows], len(visited)
        visited.update(first_rows)
        distances, is_terminal = estimate_distances(children).tolist(), game.find_terminal(children)
        for index, row in enumerate(rows):
            path = (*parents[row // action_count][2], game.actions[row % action_count])
            if not distances[index]:
                return SearchOutcome("ok", path, len(visited))
            if not is_terminal[index]:
                heapq.heappush(
                    frontier,
                    (len(path) + HEURISTIC_WEIGHT * distances[index], first_number + index, path, children, index),
                )
    return SearchOutcome("gave_up" if frontier else "unreachable", (), len(visited))


def _encode_states(game: Game, boards: Boards) -> list[bytes]:
    """Return a key for each board, of its objects and the memory that the rules read."""
    planes = Planes(boards, np.zeros(len(boards), np.uint8))
    memory = ("previous", "beneath", "age", "carried", "since", "step", "phase")
    keys = sorted({planes.locate(feature)[0] for feature in game.features if feature.plane in memory})
    table = np.hstack([array.reshape(len(boards), -1) for array in (boards.objects, *map(planes.get_array, keys))])
    return [row.tobytes() for row in table]
