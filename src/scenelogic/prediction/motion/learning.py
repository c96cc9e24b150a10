"""Learns smooth motion from episodes: track the objects, fit the physics, and test it on held-out steps."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.errors import CannotTellError
from scenelogic.formats.episodes import Episode, Frames
from scenelogic.prediction.motion.fitting import Windows, fit_physics
from scenelogic.prediction.motion.physics import Physics
from scenelogic.prediction.motion.predictor import MotionModel
from scenelogic.prediction.motion.sprites import Positions, Sprites, discover_sprites
from scenelogic.prediction.motion.tracks import track_bodies
from scenelogic.prediction.predictor import TrainingReplay, index_actions
from scenelogic.prediction.scoring import PredictionErrors, compute_mse
from scenelogic.prediction.splitting import HELD_OUT_STEPS, count_training_episodes, split_runs
from scenelogic.progress import Progress

MAX_ACTIONS = 64

_SAMPLE_FRAMES, _SAMPLE_BYTES = 400, 2**26
# The physics has a few dozen parameters, so more steps would only take longer.
_MAX_TRAINING_STEPS = 2500
_HORIZON = 4


class _Track(NamedTuple):
    """Consecutive frames that show the same objects, with the action indices between them."""

    frames: Frames
    actions: NDArray[Any]
    positions: Positions
    kinds: NDArray[np.int64]


def learn_motion(episodes: Sequence[Episode], progress: Progress) -> MotionModel:
    """Return the physics of `episodes`, which `sort_episodes` has ordered.

    Raises:
        CannotTellError: The frames do not show the same objects moving smoothly on a still background.
    """
    training_count = count_training_episodes(len(episodes))
    sprites = discover_sprites(_sample_frames(episodes[:training_count]))
    actions = tuple(sorted({action for episode in episodes for action in episode.action.tolist()}))
    if len(actions) > MAX_ACTIONS:
        raise CannotTellError(f"there are {len(actions):,} actions; the limit for smooth motion is {MAX_ACTIONS}")
    progress(f"tracking {len(sprites.areas)} kinds of object off the grid")
    tracks: list[_Track] = []
    step_count = 0
    for episode in episodes[:training_count]:
        episode = episode.truncate(_MAX_TRAINING_STEPS // 10)
        tracks += _split_tracks(sprites, episode, actions)
        step_count += len(episode.action)
        if step_count >= _MAX_TRAINING_STEPS or (
            step_count >= 100 and _find_failure_reason(tracks, step_count, sprites)
        ):
            break
    if cause := _find_failure_reason(tracks, step_count, sprites):
        raise CannotTellError(cause)
    horizon = min(_HORIZON, int(np.median([len(track.actions) for track in tracks if len(track.actions) > 1])) - 1)
    physics = fit_physics(_cut_windows(tracks, horizon), sprites.radii, len(actions))
    lost_steps = step_count - sum(len(track.actions) for track in tracks)
    replay = TrainingReplay(step_count, lost_steps + _count_wrong_steps(_cut_windows(tracks, 1), physics, sprites))
    held_out = [episode.truncate(HELD_OUT_STEPS) for episode in episodes[training_count:]]
    errors = _compute_step_errors(held_out, sprites, physics, actions)
    return MotionModel(sprites, physics, actions, errors, replay, tuple(held_out[:3]))


def _sample_frames(episodes: Sequence[Episode]) -> Frames:
    count = int(np.clip(_SAMPLE_BYTES // episodes[0].obs[0].size, 40, _SAMPLE_FRAMES))
    rng, selected = np.random.default_rng(0), episodes[:: len(episodes) // count + 1]
    return np.concatenate([e.obs[rng.permutation(len(e.obs))[: count // len(selected) + 1]] for e in selected])


def _split_tracks(sprites: Sprites, episode: Episode, action_ids: Sequence[int]) -> Iterator[_Track]:
    for frames, ids in split_runs(episode):
        actions, start = index_actions(action_ids, ids), 0
        for positions, kinds in track_bodies(sprites, frames):
            end = start + len(positions)
            if len(kinds):
                yield _Track(frames[start:end], actions[start : end - 1], positions, kinds)
            start = end


def _find_failure_reason(tracks: Sequence[_Track], step_count: int, sprites: Sprites) -> str | None:
    """Return why `tracks` are not smooth motion, or None."""
    tracked_count = sum(len(track.actions) for track in tracks)
    if tracked_count < 0.7 * step_count:
        return f"objects appear, vanish or change in {1 - tracked_count / step_count:.0%} of the steps"
    if not any(len(track.actions) > 1 for track in tracks):
        return "no episode has the three consecutive frames that show a change of velocity"
    moves = np.concatenate(
        [(np.linalg.norm(np.diff(t.positions, axis=0), axis=-1) / sprites.radii[t.kinds]).ravel() for t in tracks]
    )
    if not (moves > 0.02).any():
        return "no object moves"
    return "the objects jump by more than their size" if np.median(moves[moves > 0.02]) > 2 else None


def _cut_windows(tracks: Sequence[_Track], horizon: int) -> Windows:
    """Return every span of two frames and `horizon` more."""
    spans = [(track, start) for track in tracks for start in range(len(track.actions) - horizon)]
    slot_count = max((len(track.kinds) for track in tracks), default=1)
    positions, kinds = np.zeros((len(spans), horizon + 2, slot_count, 2)), np.full((len(spans), slot_count), -1)
    actions = np.zeros((len(spans), horizon + 1), int)
    for row, (track, start) in enumerate(spans):
        positions[row, :, : len(track.kinds)] = track.positions[start : start + horizon + 2]
        kinds[row, : len(track.kinds)], actions[row] = track.kinds, track.actions[start : start + horizon + 1]
    return Windows(positions, actions, kinds)


def _count_wrong_steps(windows: Windows, physics: Physics, sprites: Sprites) -> int:
    """Count the steps in which an object is misplaced by more than its radius."""
    errors = np.linalg.norm(windows.predict_positions(physics, sprites.radii)[:, 0] - windows.positions[:, 2], axis=-1)
    return int(((errors > np.maximum(sprites.radii[windows.kinds], 3)) & (windows.kinds >= 0)).any(axis=1).sum())


def _compute_step_errors(
    episodes: Sequence[Episode], sprites: Sprites, physics: Physics, action_ids: Sequence[int]
) -> PredictionErrors:
    """Score the steps that two frames precede. A step whose objects were lost counts as wrong."""
    tracks = [track for episode in episodes for track in _split_tracks(sprites, episode, action_ids)]
    windows = _cut_windows(tracks, 1)
    predicted = windows.predict_positions(physics, sprites.radii)[:, 0]
    steps = [pair for track in tracks for pair in pairwise(track.frames[1:])]
    rows = []
    for (before, after), estimate, true, kinds in zip(
        steps, predicted, windows.positions[:, 1], windows.kinds, strict=True
    ):
        drawn, redrawn = (
            sprites.draw_objects(positions[kinds >= 0], kinds[kinds >= 0]) for positions in (estimate, true)
        )
        rows.append([compute_mse(drawn, after), compute_mse(before, after), compute_mse(redrawn, before)])
    mse, still_mse, autoencoder_mse = np.mean(rows or [[0, 0, 0]], axis=0).tolist()
    lost_steps = max(sum(len(episode.action) for episode in episodes) - sum(len(track.actions) for track in tracks), 0)
    wrong_steps = lost_steps + _count_wrong_steps(windows, physics, sprites)
    return PredictionErrors(mse, still_mse, autoencoder_mse, len(rows) + lost_steps, wrong_steps)
