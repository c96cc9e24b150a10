"""`scenelogic train pixedit`: fine-tunes a PixArt checkpoint as an instruction-following editor."""

import hashlib
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from scenelogic.backends.editing import validate_settings
from scenelogic.backends.hub import get_model_identity, resolve_model_name
from scenelogic.backends.model_errors import translate_model_errors
from scenelogic.backends.pixedit import Denoiser, PixEditSettings, add_source_channels, load_pixart, save_pixedit
from scenelogic.backends.training_loop import create_work_directory, train_network
from scenelogic.errors import InputError, ModelError
from scenelogic.formats.edit_pairs import EditPair, read_edit_pairs
from scenelogic.perception.devices import choose_device
from scenelogic.progress import Progress, ignore_progress

_CONDITION_DROPOUT = 0.05


@dataclass(frozen=True)
class TrainingConfig:
    """`checkpoint` is a hub name or a directory. `size` defaults to the checkpoint's native image size.

    `guidance` and `picture_guidance` do not affect training: they are stored as the editor's defaults.
    """

    checkpoint: str
    steps: int = 10_000
    batch: int = 8
    rate: float = 2e-5
    size: int | None = None
    seed: int = 0
    guidance: float = PixEditSettings.guidance
    picture_guidance: float = PixEditSettings.picture_guidance

    def __post_init__(self) -> None:
        validate_settings(None, self.size, self.guidance, self.picture_guidance)
        if min(self.steps, self.batch) < 1 or not 0 < self.rate < math.inf:
            raise InputError("the steps, the batch and the learning rate must be positive")


def train_pixedit(
    data: Path,
    output: Path,
    training_config: TrainingConfig,
    *,
    work: Path | None = None,
    device: str | None = None,
    progress: Progress = ignore_progress,
) -> None:
    """Write the editor to `output`. A directory under `work` lets the same call resume, and is removed at the end."""
    if output.suffix.lower() != ".safetensors":
        raise InputError(f"an editor's name must end in .safetensors, and {output} does not")
    torch_device = choose_device(device)
    pairs = read_edit_pairs(data)
    progress(f"checking {len(pairs):,} pairs")
    key = hashlib.sha256(repr((training_config, get_model_identity(training_config.checkpoint))).encode())
    for pair in pairs:
        key.update(pair.instruction.encode(errors="replace") + b"".join(image.tobytes() for image in pair.pictures()))

    pipeline = load_pixart(training_config.checkpoint, torch_device)
    size = training_config.size or pipeline.transformer.config.sample_size * pipeline.vae_scale_factor
    multiple = pipeline.transformer.config.patch_size * pipeline.vae_scale_factor
    if size % multiple:
        raise InputError(
            f"for {training_config.checkpoint}, the size must be a multiple of {multiple}, and {size} is not"
        )
    scratch = create_work_directory(work, f"train-pixedit-{key.hexdigest()[:12]}", progress)
    with translate_model_errors(training_config.checkpoint):
        add_source_channels(pipeline.transformer)
        compute_loss = DenoisingObjective(Denoiser(pipeline, size, torch_device), pairs, training_config).compute_loss
        train_network(
            pipeline.transformer,
            compute_loss,
            training_config.steps,
            scratch / "pixedit.safetensors",
            progress,
            training_config.rate,
        )
    settings = PixEditSettings(
        resolve_model_name(training_config.checkpoint), size, training_config.guidance, training_config.picture_guidance
    )
    save_pixedit(output, pipeline.transformer, settings)
    shutil.rmtree(scratch, ignore_errors=True)


class DenoisingObjective:
    """The denoising loss. A batch depends only on the seed and the step, so a resumed run gets the same batches."""

    def __init__(self, denoiser: Denoiser, pairs: Sequence[EditPair], config: TrainingConfig) -> None:
        from diffusers import DDPMScheduler

        self.denoiser, self.pairs, self.config = denoiser, pairs, config
        self.schedule = DDPMScheduler.from_config(denoiser.pipeline.scheduler.config)
        self._get_latents = lru_cache(maxsize=4096)(lambda index: denoiser.encode_images(pairs[index].pictures()).cpu())

    def compute_loss(self, step: int) -> Tensor:
        rng, count, device = np.random.default_rng([self.config.seed, step]), self.config.batch, self.denoiser.device
        indices = rng.integers(len(self.pairs), size=count).tolist()
        sources, targets = torch.stack([self._get_latents(index) for index in indices]).to(device).unbind(1)
        targets = targets * self.denoiser.scale
        # Classifier-free guidance needs an unconditional prediction.
        dropped = rng.random(count) < _CONDITION_DROPOUT
        sources = sources.masked_fill(torch.from_numpy(dropped).to(device).view(-1, 1, 1, 1), 0)
        instructions = ["" if dropped[row] else self.pairs[index].instruction for row, index in enumerate(indices)]

        noise = torch.from_numpy(rng.standard_normal(tuple(targets.shape), dtype=np.float32)).to(device)
        timesteps = torch.from_numpy(rng.integers(self.schedule.config.num_train_timesteps, size=count)).to(device)
        noisy = self.schedule.add_noise(targets, noise, timesteps)
        velocity = self.schedule.get_velocity(targets, noise, timesteps)
        expected = {"epsilon": noise, "sample": targets, "v_prediction": velocity}[self.schedule.config.prediction_type]
        loss = torch.nn.functional.mse_loss(self.denoiser.predict(noisy, sources, instructions, timesteps), expected)
        if not loss.isfinite():
            raise ModelError(f"training diverged at step {step + 1:,}: lower --rate")
        return loss
