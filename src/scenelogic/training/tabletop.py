"""`scenelogic train tabletop`: renders or reads images, then trains the center detector and the attribute network."""

import hashlib
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from scenelogic.backends.training_loop import create_work_directory, train_network, use_seed
from scenelogic.formats.clevr import ClevrDirectory
from scenelogic.perception.devices import choose_device
from scenelogic.perception.tabletop.model import CLEVR_CONFIG, SHIPPED_WEIGHTS, TabletopModel
from scenelogic.perception.tabletop.networks import fuse_batch_norms
from scenelogic.progress import Progress, ignore_progress
from scenelogic.rendering import cuda_kernels
from scenelogic.training.attribute_network import CropDataset, HardExampleSampler, compute_attribute_loss
from scenelogic.training.center_detector import build_detector_batch, compute_detector_loss
from scenelogic.training.clevr_dataset import ClevrDataset
from scenelogic.training.examples import MAX_RENDERED_OBJECTS, collect_examples, render_example
from scenelogic.training.loading import BatchLoader, choose_worker_count

_DETECTOR_BATCH_SIZE, _CROP_BATCH_SIZE = 16, 128
# Both batch sizes are multiplied by a factor that grows with the number of images.
_IMAGES_PER_BATCH_SCALE, _MAX_BATCH_SCALE = 4000, 3
_MAX_CUDA_RENDER_WORKERS = 6
_LEARNING_RATE, _FINE_TUNING_RATE = 4e-3, 2e-3
# Fine-tuning skips the first blocks of each network, which have few weights and the costliest backward pass.
_FROZEN_BLOCK_COUNT = 2


@dataclass(frozen=True)
class TrainingConfig:
    """The training data and duration. `start_from` is a weights file, or "shipped"."""

    pictures: int = 24_000
    steps: int = 14_000
    seed: int = 0
    data: Path | None = None
    split: str = ""
    start_from: str | None = None


def train_tabletop(
    output: Path,
    training_config: TrainingConfig,
    *,
    work: Path | None = None,
    device: str | None = None,
    progress: Progress = ignore_progress,
) -> None:
    """Write the weights to `output`. A directory under `work` lets the same call resume, and is removed at the end."""
    torch_device = choose_device(device)
    worker_count, render_device = choose_worker_count(torch_device), "cpu"
    if training_config.data:
        source = ClevrDataset(ClevrDirectory(training_config.data, training_config.split), training_config.pictures)
        config, count, slots, load = source.config, len(source.pairs), source.max_objects, source.load_example
        contents = [(path.resolve(), path.stat().st_mtime_ns, scene) for path, scene in source.pairs]
    else:
        config, count, slots, contents = CLEVR_CONFIG, training_config.pictures, MAX_RENDERED_OBJECTS, []
        render_device = "cuda" if torch_device.type == "cuda" and cuda_kernels.is_available() else "cpu"
        load = partial(render_example, training_config.seed, device=render_device)
    with use_seed(training_config.seed):
        model = TabletopModel(config)
    teacher, rate, trains_detector = None, _LEARNING_RATE, True
    if training_config.start_from:
        path = SHIPPED_WEIGHTS if training_config.start_from == "shipped" else Path(training_config.start_from)
        parent = TabletopModel.load(path)
        _copy_weights(model, parent)
        # A parent trained on the same kind of renders is fine-tuned, and distilled so that it keeps its accuracy.
        if not training_config.data and parent.config.values == config.values:
            fuse_batch_norms(parent)
            teacher, rate = parent.reader.to(torch_device), _FINE_TUNING_RATE
            # A detector that was already trained on stacks gains nothing from more renders.
            trains_detector = not parent.config.stacks
            model.finder.fine[:_FROZEN_BLOCK_COUNT].requires_grad_(requires_grad=False)
            model.reader.body[:_FROZEN_BLOCK_COUNT].requires_grad_(requires_grad=False)
    model.to(torch_device)

    key = hashlib.sha256(repr((training_config, contents)).encode()).hexdigest()[:12]
    scratch = create_work_directory(work, f"train-tabletop-{key}", progress)
    # Each process that renders on a GPU holds a CUDA context, which takes much of a small GPU's memory.
    render_worker_count = min(worker_count, _MAX_CUDA_RENDER_WORKERS) if render_device == "cuda" else worker_count
    examples = collect_examples(scratch, count, slots, load, render_worker_count, progress)
    batch_scale = min(max(count // _IMAGES_PER_BATCH_SCALE, 1), _MAX_BATCH_SCALE)

    def create_rng(*stream: int) -> np.random.Generator:
        return np.random.default_rng([training_config.seed, *stream])

    detector_steps = max(training_config.steps // 2, 1)
    build_batch = partial(build_detector_batch, examples, batch_scale * _DETECTOR_BATCH_SIZE)
    image_loader = BatchLoader(build_batch, partial(create_rng, 1), detector_steps, worker_count)

    def run_detector_step(step: int) -> torch.Tensor:
        images, targets = image_loader.load_batch(step)
        return compute_detector_loss(model.finder, images, targets, torch_device)

    if trains_detector:
        train_network(model.finder, run_detector_step, detector_steps, scratch / "finder.safetensors", progress, rate)

    dataset = CropDataset(examples, model.finder.eval(), create_rng(2), torch_device)
    sampler = HardExampleSampler(len(dataset.labels), batch_scale * _CROP_BATCH_SIZE)

    def get_batch_key(step: int) -> tuple[NDArray[np.intp], np.random.Generator]:
        return sampler.sample_indices(create_rng(3, step)), create_rng(4, step)

    crop_loader = BatchLoader(dataset.build_batch, get_batch_key, training_config.steps, worker_count)

    def run_attribute_step(step: int) -> torch.Tensor:
        crops, targets = crop_loader.load_batch(step)
        color_index = list(config.values).index("color")
        return compute_attribute_loss(model.reader, crops, targets, sampler, color_index, teacher)

    checkpoint = scratch / "reader.safetensors"
    train_network(model.reader, run_attribute_step, training_config.steps, checkpoint, progress, rate)
    model.save(output)
    shutil.rmtree(scratch, ignore_errors=True)


def _copy_weights(model: TabletopModel, parent: TabletopModel) -> None:
    """Copy the weights of `parent`, except the attribute network's last layer if the attributes have other values.

    The outputs for stacks are the last rows of each network's last layer, and are copied if both models have them.
    """
    output_prefix = f"reader.head.{len(model.reader.head) - 1}."
    state = model.state_dict()
    for name, tensor in parent.state_dict().items():
        if tensor.shape == state[name].shape and not name.startswith(output_prefix):
            state[name].copy_(tensor)
        elif parent.config.values == model.config.values or not name.startswith(output_prefix):
            row_count = min(len(tensor), len(state[name]))
            state[name][:row_count] = tensor[:row_count]
