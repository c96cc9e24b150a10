"""Learns a game from episodes: find the tiles and their layers, induce the rules, and replay every step."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.errors import CannotTellError
from scenelogic.formats.episodes import Episode, Frames
from scenelogic.prediction.predictor import MAX_TRAINING_ERROR_RATE, index_actions
from scenelogic.prediction.rewriting.game import Game, Recording
from scenelogic.prediction.rewriting.grid import find_grid
from scenelogic.prediction.rewriting.induction import FULL_BUDGET, Budget, induce_rules
from scenelogic.prediction.rewriting.layers import (
    EDGE,
    EMPTY,
    compose_missing_tiles,
    find_layers,
    group_by_shape,
    list_events,
)
from scenelogic.prediction.rewriting.matching import Planes
from scenelogic.prediction.rewriting.naming import name_layers
from scenelogic.prediction.rewriting.predictor import RuleModel
from scenelogic.prediction.rewriting.state import count_changes, find_traits
from scenelogic.prediction.rewriting.symmetry import find_symmetries
from scenelogic.prediction.rewriting.tiles import TileSet, collect_tiles
from scenelogic.prediction.rewriting.verification import find_divergent_steps, verify_game
from scenelogic.prediction.scoring import compute_mse
from scenelogic.prediction.splitting import count_training_episodes, split_runs
from scenelogic.progress import Progress

MAX_ACTIONS = 255
MAX_CELLS = 2**25

_RANDOM_GAME_BUDGET = Budget(3, False)
_MAX_SEARCHED_CELLS = 2**22
_SAMPLE_FRAMES, _SAMPLE_BYTES = 160, 2**24


class GameLearner:
    """Reads `episodes`, which `sort_episodes` has ordered, and fits rules to them.

    Raises:
        CannotTellError: The frames are not a grid of few tiles, or exceed a limit.
    """

    def __init__(self, episodes: Sequence[Episode], seed: int, progress: Progress) -> None:
        tiles, self._recording, actions, self._autoencoder_mse = read_tiles(episodes)
        progress("found {} x {} cells and {} tiles".format(*tiles.grid.shape, len(tiles.patches)))
        self._game, self._seed, self._progress = _describe_game(tiles, self._recording, actions), seed, progress
        self._boards = self._recording.replay_boards(self._game)

    @property
    def changing_step_rate(self) -> float:
        """The fraction of steps in which an object appears, vanishes or changes."""
        layers, recording = self._game.layers, self._recording
        after = layers.objects[recording.tiles[recording.steps + 1]]
        return float(count_changes(self._boards.objects, after, layers.object_count).any(axis=1).mean())

    def fit_model(self, budget: Budget = FULL_BUDGET) -> RuleModel:
        recording = self._recording
        if find_divergent_steps(recording).mean() > 5 * MAX_TRAINING_ERROR_RATE:
            # Further rules would only memorise random outcomes.
            budget = _RANDOM_GAME_BUDGET
        game = self._fit_rules(int(np.searchsorted(recording.steps, recording.held_out_start)), budget)
        verification = verify_game(game, recording, self._autoencoder_mse)
        errors, (steps, wrong_steps) = verification.errors, verification.replay
        if errors.wrong_steps and wrong_steps - errors.wrong_steps <= MAX_TRAINING_ERROR_RATE * steps:
            # The held-out episodes show something new. The error that is reported remains that of the first fit.
            game = self._fit_rules(steps, budget)
            verification = replace(verify_game(game, recording, self._autoencoder_mse), errors=errors)
        self._progress(
            f"{len(game.rules)} rules leave {verification.replay.mispredicted_steps:,} of {steps:,} steps wrong"
        )
        return RuleModel(game, recording, verification)

    def _fit_rules(self, step_count: int, budget: Budget) -> Game:
        game, recording = self._game, self._recording
        rows = slice(0, step_count, step_count * recording.tiles[0].size // _MAX_SEARCHED_CELLS + 1)
        steps = recording.steps[rows]
        planes, after = (
            Planes(self._boards[rows], recording.actions[steps]),
            game.layers.objects[recording.tiles[steps + 1]],
        )
        rules = induce_rules(planes, after, game.symmetries, _list_classes(game), budget, self._seed)
        return replace(game, rules=tuple(rules))


def read_tiles(episodes: Sequence[Episode]) -> tuple[TileSet, Recording, tuple[int, ...], float]:
    """Return the tiles, the episodes as tile ids, the action ids, and the error of redrawing a frame."""
    before, after = _sample_steps(episodes)
    grid = find_grid(before, after)
    action_runs: list[NDArray[np.int64]] = []
    run_counts = []

    def generate_runs() -> Iterator[Frames]:
        cell_count = 0
        for episode in episodes:
            for frames, action_ids in split_runs(episode):
                if (cell_count := cell_count + len(frames) * grid.rows.count * grid.columns.count) > MAX_CELLS:
                    raise CannotTellError(f"the frames have more than {MAX_CELLS:,} cells in all: use fewer episodes")
                action_runs.append(action_ids)
                yield frames
            run_counts.append(len(action_runs))

    tiles, boards = collect_tiles(grid, after, generate_runs())
    actions = tuple(np.unique(np.concatenate(action_runs)).tolist())
    if len(actions) > MAX_ACTIONS:
        raise CannotTellError(f"there are {len(actions):,} actions; the limit for rules is {MAX_ACTIONS}")
    indices = [index_actions(actions, ids) for ids in action_runs]
    recording = Recording.from_runs(boards, indices, run_counts[count_training_episodes(len(episodes)) - 1])
    return tiles, recording, actions, compute_mse(tiles.draw_boards(tiles.parse_frames(after[::4])[0]), after[::4])


def _sample_steps(episodes: Sequence[Episode]) -> tuple[Frames, Frames]:
    count = int(np.clip(_SAMPLE_BYTES // episodes[0].obs[0].size, 24, _SAMPLE_FRAMES))
    indices, repeats = np.unique(np.linspace(0, len(episodes) - 1, count).round().astype(int), return_counts=True)
    rng, before, after = np.random.default_rng(0), [], []
    for index, repeat in zip(indices.tolist(), repeats.tolist(), strict=True):
        episode = episodes[index]
        assert episode.next_obs is not None
        steps = rng.permutation(len(episode.action))[:repeat]
        before.append(episode.obs[steps])
        after.append(episode.next_obs[steps])
    return np.concatenate(before), np.concatenate(after)


def _describe_game(tiles: TileSet, recording: Recording, actions: tuple[int, ...]) -> Game:
    """Return the game's objects, their traits and its symmetries, with no rules yet."""
    steps, indices = recording.steps, recording.actions[recording.steps]
    if np.array_equal(recording.tiles[steps], recording.tiles[steps + 1]):
        raise CannotTellError("no cell changes within an episode")
    layers = find_layers(tiles.patches, recording.tiles[steps], indices, recording.tiles[steps + 1])
    objects, terrain = layers.objects[recording.tiles], layers.terrains[recording.tiles]
    runs = list(zip(np.split(objects, recording.starts[1:]), np.split(terrain, recording.starts[1:]), strict=True))
    traits = find_traits(runs, layers.object_count)
    events, counts = list_events(objects[steps], indices, objects[steps + 1])
    patches = np.array([cv2.resize(patch, (8, 8), interpolation=cv2.INTER_AREA) for patch in tiles.patches], float)
    sprites = patches[layers.tile_table[0]] - patches[layers.tile_table[layers.terrains[layers.tile_table[0]], EMPTY]]
    symmetries = find_symmetries(events, counts, sprites, len(actions))
    names = name_layers(tiles.patches, layers, symmetries, events, counts)
    composites, layers = compose_missing_tiles(tiles.patches, layers, np.array(traits.mobile))
    return Game(tiles.add_patches(composites), layers, traits, symmetries, names, actions, ())


def _list_classes(game: Game) -> list[frozenset[int]]:
    """Return the sets of objects that differ only in colour or in direction."""
    kinds = np.arange(EDGE + 1, game.layers.object_count)
    shapes = group_by_shape(game.tiles.patches[game.layers.tile_table[0, kinds]])
    recolored = [frozenset(kinds[shapes == shape].tolist()) for shape in np.unique(shapes)]
    classes = [*game.symmetries.list_orbits(), *recolored, frozenset(game.traits.portable)]
    return list(dict.fromkeys(members for members in classes if len(members) > 1))
