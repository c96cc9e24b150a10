"""Replays the training episodes with the rules, and finds the cause of what they get wrong."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scenelogic.prediction.predictor import TrainingReplay
from scenelogic.prediction.rewriting.game import Game, Recording
from scenelogic.prediction.rewriting.matching import Planes
from scenelogic.prediction.rewriting.rules import RADIUS, Feature
from scenelogic.prediction.rewriting.tiles import TileBoards
from scenelogic.prediction.scoring import PredictionErrors

_MAX_DIAGNOSED_CELLS = 400


@dataclass(frozen=True)
class Verification:
    """`usage` has, for each rule, the fraction of its writes that are right and the number of steps that it matches.

    `random_steps` counts the wrong steps that repeat another step's whole history and action with a different outcome.
    `ambiguous_rate` is the fraction of wrong cells for which that holds of the neighbourhood and the action.
    """

    errors: PredictionErrors
    replay: TrainingReplay
    usage: tuple[tuple[float, int], ...]
    random_steps: int
    ambiguous_rate: float


def verify_game(game: Game, recording: Recording, autoencoder_mse: float) -> Verification:
    """Predict every step of `recording` from its true state. `autoencoder_mse` is the error of redrawing a frame."""
    steps, boards = recording.steps, recording.replay_boards(game)
    planes, before, after = Planes(boards, recording.actions[steps]), recording.tiles[steps], recording.tiles[steps + 1]
    usage, target = [], planes.pad(game.layers.objects[after])
    for variants in game.variants:
        cells, values = planes.list_writes(variants)
        planes.write_cells(cells, values)
        agreement = float(np.mean(target[cells] == values)) if len(cells) else 0.0
        usage.append((round(agreement, 4), len(np.unique(cells // planes.area))))
    predicted = game.layers.tile_table[boards.terrain, planes.unpad(planes.get_array(Feature("next")))]
    is_wrong, is_held_out = (predicted != after).any(axis=(1, 2)), steps >= recording.held_out_start
    errors = PredictionErrors(
        _compute_tile_mse(game, predicted[is_held_out], after[is_held_out]) + autoencoder_mse,
        _compute_tile_mse(game, before[is_held_out], after[is_held_out]),
        autoencoder_mse,
        int(is_held_out.sum()),
        int(is_wrong[is_held_out].sum()),
    )
    replay = TrainingReplay(len(steps), int(is_wrong.sum()))
    if not is_wrong.any():
        return Verification(errors, replay, tuple(usage), 0, 0.0)
    random_steps = int((find_divergent_steps(recording) & is_wrong).sum())
    return Verification(errors, replay, tuple(usage), random_steps, _compute_ambiguous_rate(recording, predicted))


def _compute_tile_mse(game: Game, first: TileBoards, second: TileBoards) -> float:
    patches, differs = game.tiles.patches, first != second
    pairs, counts = np.unique(np.stack([first[differs], second[differs]]), axis=1, return_counts=True)
    squares = [np.square(patches[one] / 255 - patches[other] / 255).sum() for one, other in pairs.T]
    return float(np.dot(squares, counts)) / max(len(first), 1) / game.tiles.background.size


def find_divergent_steps(recording: Recording) -> NDArray[np.bool_]:
    """Return which steps have the same earlier frames and actions as another step, but not the same next frame."""
    nodes: dict[tuple[int, bytes], int] = {}
    outcomes, keys, node = defaultdict(set), [], -1
    for frame, action in enumerate(recording.actions.tolist()):
        node = nodes.setdefault((node, recording.tiles[frame].tobytes() + action.to_bytes(2, signed=True)), len(nodes))
        if action < 0:
            node = -1
        else:
            outcomes[node].add(recording.tiles[frame + 1].tobytes())
            keys.append(node)
    return np.array([len(outcomes[key]) > 1 for key in keys])


def _compute_ambiguous_rate(recording: Recording, predicted: TileBoards) -> float:
    steps, side = recording.steps, 2 * RADIUS + 1
    after, actions = recording.tiles[steps + 1], recording.actions[steps]
    padded = np.pad(recording.tiles[steps], ((0, 0), (RADIUS, RADIUS), (RADIUS, RADIUS)), constant_values=-1)
    windows = sliding_window_view(padded, (side, side), axis=(1, 2))
    hashes = np.broadcast_to(actions[:, None, None], after.shape).astype(np.int64)
    for dy, dx in np.ndindex(side, side):
        hashes = hashes * 1_000_003 + windows[..., dy, dx]
    wrong = np.flatnonzero(predicted != after)
    wrong = wrong[:: len(wrong) // _MAX_DIAGNOSED_CELLS + 1]
    is_relevant = np.isin(hashes, hashes.ravel()[wrong])
    contexts, counts = np.unique(
        np.unique(np.stack([hashes[is_relevant], after[is_relevant]]), axis=1)[0], return_counts=True
    )
    return float(np.isin(hashes.ravel()[wrong], contexts[counts > 1]).mean())
