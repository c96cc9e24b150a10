"""The baseline for grid games: one decision tree that predicts each cell's next tile."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scenelogic.errors import translate_missing_extras
from scenelogic.formats.episodes import Episode
from scenelogic.prediction.predictor import index_actions
from scenelogic.prediction.rewriting.predictor import RuleModel
from scenelogic.prediction.rewriting.tiles import TileBoards

_RADIUS = 2


def score_decision_tree(model: RuleModel, episodes: Sequence[Episode], seed: int) -> tuple[int, int]:
    """Return the `episodes` that a tree predicts exactly from their first frames, and its leaves.

    It learns from the tiles of all of `model`'s episodes. It sees the tiles within two cells, the action, and which
    tiles are on the board.
    """
    with translate_missing_extras():
        from sklearn.tree import DecisionTreeClassifier

    tiles, recording = model.game.tiles, model.recording
    kinds = np.unique(recording.tiles)

    def extract_features(boards: TileBoards, actions: NDArray[Any]) -> NDArray[np.int16]:
        padded = np.pad(boards, ((0, 0), (_RADIUS, _RADIUS), (_RADIUS, _RADIUS)), constant_values=-1)
        windows = sliding_window_view(padded, (2 * _RADIUS + 1,) * 2, axis=(1, 2)).reshape(boards.size, -1)
        shared = np.column_stack([actions, (boards[..., None] == kinds).any(axis=(1, 2))]).astype(np.int16)
        return np.hstack([windows, shared.repeat(boards[0].size, axis=0)])

    features = extract_features(recording.tiles[recording.steps], recording.actions[recording.steps])
    tree = DecisionTreeClassifier(random_state=seed).fit(features, recording.tiles[recording.steps + 1].ravel())
    exact_count = 0
    for episode in episodes:
        boards = [tiles.parse_frames(episode.obs[:1])[0]]
        for action in index_actions(model.actions, episode.action):
            boards.append(tree.predict(extract_features(boards[-1], action[None])).reshape(boards[0].shape))
        exact_count += episode.next_obs is not None and np.array_equal(
            tiles.draw_boards(np.concatenate(boards[1:])), episode.next_obs
        )
    return exact_count, int(tree.get_n_leaves())
