"""Stores a model of smooth motion."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scenelogic.prediction.array_files import ArrayFile, write_arrays
from scenelogic.prediction.motion.physics import Physics
from scenelogic.prediction.motion.predictor import MotionModel
from scenelogic.prediction.motion.sprites import Sprites
from scenelogic.prediction.predictor import TrainingReplay
from scenelogic.prediction.scoring import PredictionErrors

FORMAT_NAME = "scenelogic.dynamics-motion"


@dataclass(frozen=True)
class _Description:
    physics: Physics
    actions: tuple[int, ...]
    errors: PredictionErrors
    replay: TrainingReplay


def save_model(model: MotionModel, path: Path) -> None:
    arrays = {name: getattr(model.sprites, name) for name in ("background", "colors", "areas", "textures")}
    write_arrays(path, FORMAT_NAME, _Description(model.physics, model.actions, model.errors, model.replay), arrays)


def load_model(path: Path) -> MotionModel:
    stored = ArrayFile.read(path)
    record = stored.get_description(_Description)
    physics, kind_count = record.physics, len(record.physics.drags)
    sprites = Sprites(
        stored.get_array("background", np.uint8, None, None, 3),
        stored.get_array("colors", np.float32, kind_count, 3),
        stored.get_array("areas", np.float32, kind_count, limits=(0.1, 1e6)),
        stored.get_array("textures", np.float32, kind_count, None, None, 4),
    )
    stored.require(
        sprites.background.size and sprites.textures.size and sprites.textures[..., 3].max(axis=(1, 2)).min() > 0
    )
    stored.require(record.actions and [len(row) for row in physics.pushes] == [len(record.actions)] * kind_count)
    return MotionModel(sprites, physics, record.actions, record.errors, record.replay)
