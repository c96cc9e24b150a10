"""`scenelogic train invert`: trains a policy and a value network to denoise the programs of one language."""

import hashlib
import os
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from scenelogic.backends.training_loop import create_work_directory, train_network, use_seed
from scenelogic.inversion.diffusion.encoding import ProgramEncoding
from scenelogic.inversion.diffusion.network import EditNetwork, NetworkSize, embed_indices
from scenelogic.inversion.diffusion.policy import Policy, hash_encoding
from scenelogic.inversion.diffusion.rules import get_rules
from scenelogic.inversion.languages import DrawingLanguage
from scenelogic.perception.devices import choose_device
from scenelogic.progress import Progress, ignore_progress
from scenelogic.training.edit_examples import EditExamples

type Batch = dict[str, Tensor]

# A GPU consumes examples faster than they are generated, so a batch is one new set and some from a replay buffer.
_SETS_PER_BATCH, _REPLAY_SIZE = 3, 64


@dataclass(frozen=True)
class TrainingConfig:
    """The defaults suit a small language and a CPU."""

    steps: int = 2000
    batch: int = 48
    size: NetworkSize = field(default_factory=NetworkSize)
    seed: int = 0


_LARGE = NetworkSize(width=128, depth=5, patches=8)
SHIPPED_CONFIGS = {
    "csg2d": TrainingConfig(9500, 480, _LARGE),
    "csg2d-sketch": TrainingConfig(9500, 480, _LARGE),
    "tinysvg": TrainingConfig(8000, 480, _LARGE),
    "tinysvg-offset": TrainingConfig(7500, 480, _LARGE),
    "blocks": TrainingConfig(2000, 192),
}


def train_policy(
    language: DrawingLanguage,
    output: Path,
    training_config: TrainingConfig,
    *,
    work: Path | None = None,
    workers: int | None = None,
    device: str | None = None,
    progress: Progress = ignore_progress,
) -> None:
    """Write the weights to `output`. A checkpoint under `work` lets the same call resume, and is removed at the end."""
    torch_device, encoding = choose_device(device), ProgramEncoding(get_rules(language))
    examples = EditExamples(
        encoding, training_config.size.patches, max(training_config.batch // _SETS_PER_BATCH, 1), training_config.seed
    )
    examples[0]  # An error in the language is raised here, instead of crashing a worker.
    with use_seed(training_config.seed):
        network = EditNetwork(encoding, training_config.size).to(torch_device)

    key = hashlib.sha256(repr((language.name, hash_encoding(encoding), training_config)).encode()).hexdigest()[:12]
    checkpoint = create_work_directory(work, "", progress) / f"invert-{key}.safetensors"
    if workers is None:
        workers = 0 if torch_device.type == "cpu" else min((os.cpu_count() or 1) - 1, 8)
    batches: Iterator[Batch] | None = None

    def compute_loss(step: int) -> Tensor:
        nonlocal batches
        batches = batches or _load_batches(examples, range(step, training_config.steps), workers, torch_device)
        return _compute_edit_loss(network, next(batches))

    train_network(network, compute_loss, training_config.steps, checkpoint, progress)
    Policy(encoding, network).save(output)
    checkpoint.unlink(missing_ok=True)


def _compute_edit_loss(network: EditNetwork, batch: Batch) -> Tensor:
    encoded = network.read(batch)
    sites, edits = batch["sites"].long(), batch["edits"].long()
    embeddings = embed_indices(network.spelled, edits)
    prefixes, slots = (embeddings.cumsum(2) - embeddings).flatten(1, 2), network.slot_of[edits].flatten(1)
    site_indices = sites[..., None].expand_as(edits).flatten(1)
    logits = network.predict_choice(encoded, network.remember(encoded), site_indices, slots, prefixes)
    templates = _sum_log_probs(network, logits.unflatten(1, edits.shape[1:]), edits)

    labelled = edits[..., 0] > 0
    site_scores = encoded.sites.gather(1, sites)
    mean_edit_loss = -((templates + site_scores / 2) * labelled).sum() / labelled.sum()
    # Any correct edit is acceptable, so the policy should prefer the site whose edit it predicts most confidently.
    confidence = templates.detach().masked_fill(~labelled, -torch.inf).log_softmax(1)
    best_edit_loss = -(site_scores + confidence).logsumexp(1).mean()
    value_loss = (encoded.value - batch["length"].log1p()).square().mean()
    owners = batch["owners"].long()
    patch_scores = _sum_log_probs(network, network.classify_patches(encoded, network.slot_of[owners]), owners)
    patch_loss = -patch_scores.sum() / (owners[..., 0] > 0).sum().clamp(min=1)
    return mean_edit_loss + best_edit_loss / 2 + 2 * value_loss + patch_loss / 2


def _sum_log_probs(network: EditNetwork, logits: Tensor, choices: Tensor) -> Tensor:
    """Return the joint log probability of the `choices` along the last axis."""
    is_correct = (network.options[network.slot_of[choices]] == choices[..., None]) & (choices > 0)[..., None]
    return (logits.log_softmax(-1) * is_correct).sum((-1, -2))


def _load_batches(examples: EditExamples, steps: range, workers: int, device: torch.device) -> Iterator[Batch]:
    # Only a forked worker can share a user's language, and forking is safe only on Linux.
    workers = workers if sys.platform == "linux" else 0
    loader = DataLoader(
        examples,
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,
        worker_init_fn=lambda _: cv2.setNumThreads(0),
        generator=torch.Generator(),
    )
    replay: deque[Batch] = deque(maxlen=_REPLAY_SIZE)
    for step, arrays in zip(steps, loader, strict=True):
        replay.append({name: tensor.to(device) for name, tensor in arrays.items()})
        replayed = np.random.default_rng([examples.seed, step, 1]).integers(len(replay), size=_SETS_PER_BATCH - 1)
        yield {name: torch.cat([replay[index][name] for index in (-1, *replayed)]) for name in arrays}
