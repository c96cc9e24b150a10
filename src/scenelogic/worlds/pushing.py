"""Cosmos's block-pushing world. `pushing_env` wraps it for Gymnasium."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from scenelogic.errors import InputError, check_choice
from scenelogic.formats.episodes import MAX_SIDE, Episode, LazyEpisodes
from scenelogic.formats.pictures import ImageArray
from scenelogic.rendering.flat import rasterize_silhouette

RULES = ("entity", "sticky", "team")
SPLITS = ("train", "eval")
SHAPES = ("square", "circle", "triangle", "diamond", "cross")
"""Heaviest first."""
COLORS = {
    "red": (228, 26, 28),
    "blue": (55, 126, 184),
    "green": (77, 175, 74),
    "purple": (152, 78, 163),
    "orange": (255, 127, 0),
}
DIRECTIONS = ((-1, 0), (0, 1), (1, 0), (0, -1))

type Cell = tuple[int, int]
type Cells = tuple[Cell, ...]


class Block(NamedTuple):
    """Indices into SHAPES and COLORS."""

    shape: int
    color: int


type Blocks = tuple[Block, ...]


@dataclass(frozen=True)
class Pushing:
    """An action is 4 * a block's index + a direction: north, east, south or west.

    A scene's blocks are indexed from the heaviest shape to the lightest, and within a shape in the order of COLORS. An
    index therefore denotes different blocks in different scenes, and only their appearance identifies it.
    """

    rule: str = "entity"
    objects: int = 5
    size: int = 224

    def __post_init__(self) -> None:
        check_choice("rule", self.rule, RULES)
        if self.objects not in (3, 5):
            raise InputError(f"the world has 3 or 5 objects, not {self.objects}")
        if not 8 * self.side <= self.size <= MAX_SIDE:
            raise InputError(f"with {self.objects} objects, frames are from {8 * self.side} to {MAX_SIDE} pixels wide")

    @property
    def side(self) -> int:
        return 4 if self.objects == 3 else 8

    @property
    def actions(self) -> int:
        return len(DIRECTIONS) * self.objects

    def get_combinations(self, split: str) -> list[Blocks]:
        """Return the block sets of `split`. A fifth are for "eval". Sticky and team sets have a repeated colour."""
        check_choice("split", split, SPLITS)
        return _make_splits(self.objects, paired=self.rule != "entity")[split]

    def start(self, split: str, rng: np.random.Generator) -> tuple[Blocks, Cells]:
        """Sample an initial state. Two blocks of one colour start adjacent with probability 0.5."""
        choices = self.get_combinations(split)
        blocks = choices[rng.integers(len(choices))]
        cells = [divmod(int(index), self.side) for index in rng.choice(self.side**2, self.objects, replace=False)]
        pairs = [pair for pair in combinations(range(self.objects), 2) if len({blocks[row].color for row in pair}) == 1]
        if pairs and rng.random() < 0.5:
            first, second = pairs[rng.integers(len(pairs))]
            neighbors = [_offset_cell(cells[first], step) for step in DIRECTIONS]
            if free := [cell for cell in neighbors if self._is_inside(cell) and cell not in cells]:
                cells[second] = free[rng.integers(len(free))]
        return blocks, tuple(cells)

    def step(self, blocks: Blocks, cells: Cells, action: int) -> Cells:
        """Move the pushed block and its group. Each may push one lighter block into an empty cell, or none moves."""
        pushed, step = action // 4, DIRECTIONS[action % 4]
        adjacent = [_offset_cell(cells[pushed], direction) for direction in DIRECTIONS]
        same_color = [index for index, block in enumerate(blocks) if block.color == blocks[pushed].color]
        sticky = [index for index in same_color if cells[index] in adjacent]
        group = {pushed, *{"entity": [], "sticky": sticky, "team": same_color}[self.rule]}
        moving = set(group)
        for index in group:
            target = _offset_cell(cells[index], step)
            if not self._is_inside(target):
                return cells
            if target in cells and (other := cells.index(target)) not in group:
                beyond = _offset_cell(target, step)
                if blocks[other].shape <= blocks[index].shape or beyond in cells or not self._is_inside(beyond):
                    return cells
                moving.add(other)
        return tuple(_offset_cell(cell, step) if index in moving else cell for index, cell in enumerate(cells))

    def draw(self, blocks: Blocks, cells: Cells) -> ImageArray:
        frame = np.zeros((self.size, self.size, 3), np.uint8)
        pitch = self.size // self.side
        for block, (row, column) in zip(blocks, cells, strict=True):
            frame[row * pitch : (row + 1) * pitch, column * pitch : (column + 1) * pitch] = _draw_tile(block, pitch)
        return frame

    def sample_trajectory(self, split: str, steps: int, seed: int, index: int) -> tuple[Blocks, list[Cells], list[int]]:
        """Return the blocks, the cells at each step, and the random actions of episode `index`."""
        rng = np.random.default_rng([seed, index, split == "train"])
        blocks, cells = self.start(split, rng)
        path, actions = [cells], rng.integers(self.actions, size=steps).tolist()
        for action in actions:
            path.append(self.step(blocks, path[-1], action))
        return blocks, path, actions

    def episodes(self, split: str, count: int, steps: int, seed: int) -> LazyEpisodes:
        def make_episode(index: int) -> Episode:
            blocks, path, actions = self.sample_trajectory(split, steps, seed, index)
            frames = np.stack([self.draw(blocks, cells) for cells in path])
            return Episode(frames[:-1], np.array(actions, np.int64), frames[1:], str(index))

        check_choice("split", split, SPLITS)
        return LazyEpisodes(range(count), make_episode)

    def _is_inside(self, cell: Cell) -> bool:
        return min(cell) >= 0 and max(cell) < self.side


def _offset_cell(cell: Cell, step: Cell) -> Cell:
    return cell[0] + step[0], cell[1] + step[1]


@cache
def _make_splits(objects: int, *, paired: bool) -> dict[str, list[Blocks]]:
    block_sets = list(combinations([Block(*pair) for pair in product(range(objects), repeat=2)], objects))
    held = np.random.default_rng(0).permutation(len(block_sets)) % 5 == 0
    splits: dict[str, list[Blocks]] = {"train": [], "eval": []}
    for blocks, is_held in zip(block_sets, held, strict=True):
        if not paired or len({block.color for block in blocks}) < objects:
            splits["eval" if is_held else "train"].append(blocks)
    return splits


@cache
def _draw_tile(block: Block, pitch: int) -> ImageArray:
    margin = max(pitch // 28, 1)
    mask = np.pad(rasterize_silhouette(SHAPES[block.shape], pitch - 2 * margin, pitch - 2 * margin), margin)
    return np.asarray(mask[..., None] * np.array(list(COLORS.values())[block.color], np.uint8))
