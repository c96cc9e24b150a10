"""Stores a network as one safetensors file, with the configuration and the rules as metadata."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import torch

from scenelogic.backends.weights import WeightsFormat
from scenelogic.formats.records import get_adapter
from scenelogic.prediction.cosmos.config import ModelConfig
from scenelogic.prediction.cosmos.model import WorldModel
from scenelogic.prediction.cosmos.predictor import NetworkModel
from scenelogic.prediction.predictor import Rule, TrainingReplay
from scenelogic.prediction.scoring import PredictionErrors

_FORMAT = WeightsFormat("scenelogic-dynamics", "1", "a dynamics model", "dynamics learn")


@dataclass(frozen=True)
class _Description:
    blueprint: ModelConfig
    rules: tuple[Rule, ...]
    agreement: float
    errors: PredictionErrors
    lost_steps: int
    replay: TrainingReplay = field(default_factory=TrainingReplay)


def save_model(model: NetworkModel, path: Path) -> None:
    config = model.world.blueprint
    description = _Description(config, model.rules, model.agreement, model.errors, model.lost_steps, model.replay)
    text = get_adapter(_Description).dump_json(description).decode()
    _FORMAT.save(path, model.world, {"description": text}, halved=False)


def load_model(path: Path, device: torch.device) -> NetworkModel:
    stored = _FORMAT.read(path)
    record = stored.record("description", _Description)
    if not _is_valid_config(record.blueprint, path.stat().st_size):
        raise stored.refusal
    world = stored.network(lambda: WorldModel(record.blueprint))
    # The compiled kernels use these as indices without bounds checks.
    corners, order = world.decoder.corners, world.decoder.order
    if corners.abs().max() > 2 * max(world.blueprint.frame) or sorted(order.tolist()) != list(range(len(order))):
        raise stored.refusal
    return NetworkModel(
        world.to(device), record.rules, record.agreement, record.errors, record.lost_steps, record.replay
    )


def _is_valid_config(config: ModelConfig, file_size: int) -> bool:
    for symbol in config.symbols:
        if not (len(symbol.table) == config.shape_count > 0 and all(map(str.strip, symbol.values))):
            return False
        for row in symbol.table:
            if not (len(row) == len(config.palette) > 0 and 0 <= min(row) <= max(row) < len(symbol.values)):
                return False
    return config.shape_count * math.prod((*config.grid, *config.window)) < file_size
