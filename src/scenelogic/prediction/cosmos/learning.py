"""Learns a network from episodes: parse the frames, train the network, distil its rules, and test on held-out steps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from scenelogic.backends.protocols import Labeller
from scenelogic.backends.training_loop import use_seed
from scenelogic.formats.episodes import Episode, LazyEpisodes
from scenelogic.prediction.cosmos.config import ModelConfig, ModelKind
from scenelogic.prediction.cosmos.cutouts import Cutouts
from scenelogic.prediction.cosmos.discovery import discover_sprites
from scenelogic.prediction.cosmos.model import WorldModel
from scenelogic.prediction.cosmos.objects import Transitions, collect_transitions
from scenelogic.prediction.cosmos.predictor import NetworkModel
from scenelogic.prediction.cosmos.rules import distil_rules
from scenelogic.prediction.cosmos.scoring import compute_step_errors
from scenelogic.prediction.cosmos.sprite_model import SpriteModel
from scenelogic.prediction.cosmos.symbols import find_palette, find_symbols
from scenelogic.prediction.cosmos.training import Trainer
from scenelogic.prediction.predictor import TrainingReplay
from scenelogic.prediction.splitting import HELD_OUT_STEPS, count_training_episodes
from scenelogic.progress import Progress

_MAX_MOVES = 13


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Everything that is extracted from the episodes before training. It serves models of any kind."""

    sprite_model: SpriteModel
    transitions: Transitions
    config: ModelConfig
    held_out: list[Episode]
    cutouts: Cutouts | None


def prepare_data(
    episodes: Sequence[Episode],
    progress: Progress,
    cutouts: Cutouts | None = None,
    labeller: Labeller | None = None,
    attributes: Mapping[str, Sequence[str]] | None = None,
) -> TrainingData:
    training_count, first = count_training_episodes(len(episodes)), episodes[0].obs
    held_out = [episode.truncate(HELD_OUT_STEPS) for episode in episodes[training_count:]]
    convert = cutouts.convert_episode if cutouts else lambda episode: episode
    training = LazyEpisodes(range(training_count), lambda index: convert(episodes[index]))
    progress("finding the background, the grid and the shapes")
    sprite_model = discover_sprites(training)
    progress(f"found a grid of {sprite_model.grid[0]} x {sprite_model.grid[1]} cells")

    def report_episodes() -> Iterator[Episode]:
        for index, episode in enumerate(training):
            if index % max(training_count // 4, 100) == 0:
                progress(f"tracking the objects: episode {index + 1:,} of {training_count:,}")
            yield episode

    transitions = collect_transitions(sprite_model, report_episodes())
    before = transitions.before
    actions = transitions.actions.unique().tolist()
    palette = find_palette(before.colors[before.present].numpy())
    shifts, counts = np.unique((transitions.after - before.cells)[before.present].long(), axis=0, return_counts=True)
    common = shifts.any(axis=1) & (counts >= 0.004 * counts[shifts.any(axis=1)].sum())
    steps = shifts[common][np.argsort(-counts[common], kind="stable")][: _MAX_MOVES - 1].tolist()
    config = ModelConfig(
        kind="cosmos",
        frame=first.shape[1:3],
        grid=sprite_model.grid,
        window=sprite_model.sprites.shape[2:4],
        price=sprite_model.price,
        actions=tuple(actions),
        steps=((0, 0), *map(tuple, steps)),
        palette=tuple(map(tuple, palette.tolist())),
        symbols=find_symbols(sprite_model, palette, labeller, attributes or {}),
        segmenter=cutouts.kind if cutouts else "still",
    )
    return TrainingData(sprite_model, transitions, config, held_out, cutouts)


def train_model(
    data: TrainingData, kind: ModelKind, seed: int, device: torch.device, directory: Path, progress: Progress
) -> WorldModel:
    with use_seed(seed):
        world = WorldModel(replace(data.config, kind=kind))
    world.load_sprites(data.sprite_model)
    world.to(device).cutouts = data.cutouts
    steps = data.transitions
    before, after = steps.before.to(device), steps.after.to(device)
    trainer = Trainer(world.network, before, world.indices(steps.actions), after, seed)
    trainer.train(directory, repr(world.blueprint), progress, steps.lost)
    return world.eval()


def verify_model(world: WorldModel, data: TrainingData, seed: int) -> NetworkModel:
    rules, agreement = distil_rules(world, data.transitions.before.to(world.device), seed)
    errors = compute_step_errors(world, data.held_out)
    known = [episode for episode in data.held_out if np.isin(episode.action, world.blueprint.actions).all()]
    steps = data.transitions
    cells = world.roll_out(steps.before.to(world.device), world.indices(steps.actions)[:, None])[:, 0].cpu()
    mispredicted = int(((cells != steps.after).any(-1) & steps.before.present).any(-1).sum())
    replay = TrainingReplay(len(steps.actions) + steps.lost, mispredicted)
    return NetworkModel(world, rules, agreement, errors, steps.lost, replay, tuple(known[:3]))
