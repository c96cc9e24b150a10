"""Batches of objects as tensors, and the transitions that tracking extracts from episodes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from scenelogic.errors import CannotTellError
from scenelogic.formats.episodes import Episode
from scenelogic.perception.tracking import FrameObjects, track_objects
from scenelogic.prediction.cosmos.sprite_model import SpriteModel

MAX_OBJECTS = 32


@dataclass(frozen=True, eq=False)
class Objects:
    """Each tensor is (scene, slot, ...). `cells` are rows and columns of the grid; a slot may be empty."""

    cells: Tensor
    colors: Tensor
    shapes: Tensor
    present: Tensor

    @classmethod
    def from_frames(cls, frames: Sequence[FrameObjects]) -> Objects:
        cells, colors, shapes = (_pad_rows(column) for column in zip(*frames, strict=True))
        present = torch.arange(cells.shape[1]) < torch.tensor([[len(frame.positions)] for frame in frames])
        return cls(cells.float(), colors, shapes, present)

    @classmethod
    def from_scenes(cls, scenes: Sequence[Objects]) -> Objects:
        """One batch from single scenes, which may differ in their numbers of objects."""
        return cls(*(pad_sequence([getattr(scene, field.name)[0] for scene in scenes], True) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: Any) -> Objects:
        return Objects(*(getattr(self, field.name)[rows] for field in fields(self)))

    def to(self, device: torch.device | str) -> Objects:
        return Objects(*(getattr(self, field.name).to(device) for field in fields(self)))

    def at(self, cells: Tensor) -> Objects:
        return Objects(cells, self.colors, self.shapes, self.present)


@dataclass(frozen=True, eq=False)
class Transitions:
    """`actions` are as the file has them. `lost` steps were left out, as their objects could not be tracked."""

    before: Objects
    actions: Tensor
    after: Tensor
    lost: int


def collect_transitions(model: SpriteModel, episodes: Iterable[Episode]) -> Transitions:
    starts, actions, ends, lost = [], [], [], 0
    for episode in episodes:
        assert episode.next_obs is not None
        steps = track_objects(zip(episode.obs, episode.next_obs, strict=True), model.make_detector(), max(model.grid))
        for action, (before, cells) in zip(episode.action.tolist(), steps, strict=True):
            if cells is None or not 0 < len(cells) <= MAX_OBJECTS:
                lost += 1
                continue
            starts.append(before)
            actions.append(action)
            ends.append(cells)
    if lost > len(starts) / 3:
        raise CannotTellError(
            f"the objects could not be tracked through {lost / (lost + len(starts)):.0%} of the steps: "
            f"they appear, vanish or change, or there are more than {MAX_OBJECTS}"
        )
    return Transitions(Objects.from_frames(starts), torch.tensor(actions), _pad_rows(ends).float(), lost)


def _pad_rows(rows: Sequence[NDArray[Any]]) -> Tensor:
    table = np.zeros((len(rows), max(1, *map(len, rows)), *rows[0].shape[1:]), rows[0].dtype)
    table[np.arange(table.shape[1]) < np.array([[len(row)] for row in rows])] = np.concatenate(rows)
    return torch.from_numpy(table)
