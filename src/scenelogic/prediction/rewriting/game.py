"""A learned game: parses frames into boards, steps batches of boards by the rules, and draws them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.episodes import Frames
from scenelogic.prediction.rewriting.layers import Layers
from scenelogic.prediction.rewriting.matching import Planes
from scenelogic.prediction.rewriting.naming import Names
from scenelogic.prediction.rewriting.rules import Condition, Feature, RewriteRule, list_variants
from scenelogic.prediction.rewriting.state import Boards, Traits
from scenelogic.prediction.rewriting.symmetry import Symmetries
from scenelogic.prediction.rewriting.tiles import TileBoards, TileSet


@dataclass(frozen=True, eq=False)
class Game:
    """`actions` are the ids in the episodes. Methods take indices into them."""

    tiles: TileSet
    layers: Layers
    traits: Traits
    symmetries: Symmetries
    names: Names
    actions: tuple[int, ...]
    rules: tuple[RewriteRule, ...]

    @cached_property
    def variants(self) -> list[list[RewriteRule]]:
        return [list_variants(rule, self.symmetries) for rule in self.rules]

    @cached_property
    def features(self) -> frozenset[Feature]:
        """Everything that the rules read."""
        return frozenset(feature for variants in self.variants for variant in variants for feature in variant.features)

    @cached_property
    def _memory(self) -> frozenset[str]:
        return frozenset(feature.plane for feature in self.features)

    @cached_property
    def _frequencies(self) -> dict[Condition, float]:
        return {}

    def start_boards(self, tiles: TileBoards) -> Boards:
        """Return the states of episodes whose first frames show the (board, row, column) `tiles`."""
        objects, terrain = self.layers.objects[tiles], self.layers.terrains[tiles]
        return Boards.from_first_frames(objects, terrain, self.traits, self.layers.object_count)

    def step_boards(self, boards: Boards, actions: NDArray[Any]) -> Boards:
        """Return each of `boards` after its action."""
        planes = Planes(boards, actions, self._frequencies)
        return boards.advance(planes.unpad(planes.apply_rules(self.variants)), self.traits, self._memory)

    def roll_out(self, boards: Boards, actions: NDArray[Any]) -> list[Boards]:
        """Return the states after each step of the (board, step) `actions`."""
        states = [boards]
        for column in actions.T:
            states.append(self.step_boards(states[-1], column))
        return states[1:]

    def get_tiles(self, boards: Boards) -> TileBoards:
        return self.layers.tile_table[boards.terrain, boards.objects]

    def draw_boards(self, boards: Boards) -> Frames:
        return self.tiles.draw_boards(self.get_tiles(boards))

    def find_terminal(self, boards: Boards) -> NDArray[np.bool_]:
        """Return which of `boards` end an episode."""
        is_terminal = np.zeros(self.layers.tile_table.shape, bool)
        is_terminal[*np.array(self.traits.terminal, int).reshape(-1, 2).T] = True
        return np.asarray(is_terminal[boards.terrain, boards.objects].any(axis=(1, 2)))


@dataclass(frozen=True, eq=False)
class Recording:
    """The training episodes as (frame, row, column) `tiles`, which the rules are checked against.

    `actions` has the index of the action in each frame, or -1 where an episode ends. The frames from
    `held_out_start` on were held out.
    """

    tiles: TileBoards
    actions: NDArray[np.int16]
    held_out_start: int

    @classmethod
    def from_runs(cls, boards: Sequence[TileBoards], actions: Sequence[NDArray[Any]], training_count: int) -> Recording:
        padded = np.concatenate([np.append(indices, -1) for indices in actions]).astype(np.int16)
        return cls(np.concatenate(boards), padded, sum(map(len, boards[:training_count])))

    @cached_property
    def steps(self) -> NDArray[np.intp]:
        """The frames that have an action and a next frame."""
        return np.flatnonzero(self.actions >= 0)

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        """The first frame of each episode."""
        return np.append(0, np.flatnonzero(self.actions < 0)[:-1] + 1)

    def replay_boards(self, game: Game) -> Boards:
        """Return the state before each of `steps`, with the memory that the true frames give."""
        frames, states, indices = self.starts, [], []
        boards = game.start_boards(self.tiles[frames])
        while (is_active := self.actions[frames] >= 0).any():
            frames, boards = frames[is_active], boards[is_active]
            states.append(boards)
            indices.append(frames)
            frames = frames + 1
            boards = boards.advance(game.layers.objects[self.tiles[frames]], game.traits)
        return Boards.concatenate(states)[np.argsort(np.concatenate(indices))]
