"""The training loop, with checkpointing and seeding."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
import safetensors.torch
import torch
from torch import Tensor, nn

from scenelogic.backends.muon import Muon
from scenelogic.backends.precision import enable_autocast
from scenelogic.errors import translate_os_errors
from scenelogic.progress import Progress
from scenelogic.storage import write_file

type LossAtStep = Callable[[int], Tensor]

_CHECKPOINT_INTERVAL = 30


def train_network(
    network: nn.Module, loss_at: LossAtStep, steps: int, checkpoint: Path, progress: Progress, rate: float = 4e-3
) -> None:
    """Train `network` on `loss_at(step)`, resuming from `checkpoint` if it exists, and leave it in eval mode."""
    network.to(memory_format=torch.channels_last)
    start = _load_checkpoint(network, checkpoint, progress)
    # Muon reaches a given loss in far fewer steps than Adam, but accepts only matrices, so it gets flattened views.
    trainable = [weight for weight in network.parameters() if weight.requires_grad]
    hidden = [weight for weight in trainable if weight.ndim > 1 and min(weight.shape[:2]) >= 32]
    matrices = [_view_as_matrix(weight.detach()) for weight in hidden]
    others = [other for other in trainable if all(other is not weight for weight in hidden)]
    optimizers = [
        Muon(matrices, rate, weight_decay=0.05),
        torch.optim.AdamW(others, rate, betas=(0.9, 0.98), weight_decay=0.0, fused=True),
    ]
    device = hidden[0].device
    network.train()
    losses, saved_at = [], time.monotonic()
    for step in range(start, steps):
        with enable_autocast(device):
            loss = loss_at(step)
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        for matrix, weight in zip(matrices, hidden, strict=True):
            assert weight.grad is not None
            matrix.grad = _view_as_matrix(weight.grad)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate * min((step - start + 1) / 50, 1.0, 1.25 * (1 - step / steps))
            optimizer.step()
        losses.append(loss.item())
        if time.monotonic() - saved_at > _CHECKPOINT_INTERVAL or step + 1 == steps:
            state = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
            write_file(checkpoint, safetensors.torch.save({**state, "step": torch.tensor(step + 1)}), disposable=True)
            progress(f"{checkpoint.stem}: step {step + 1:,} of {steps:,}, loss {sum(losses) / len(losses):.4f}")
            losses, saved_at = [], time.monotonic()
    network.eval()


def create_work_directory(work: Path | None, name: str, progress: Progress) -> Path:
    """Create the checkpoint directory `name` under `work`, or under the user's cache directory if `work` is None."""
    directory = (work or platformdirs.user_cache_path("scenelogic")) / name
    with translate_os_errors("write", directory):
        directory.mkdir(parents=True, exist_ok=True)
    progress(f"working in {directory}")
    return directory


@contextmanager
def use_seed(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's generators for the CPU and `device` with `seed`, and restore their state on exit."""
    others = [device] if device and device.type != "cpu" else []
    with torch.random.fork_rng(others, device_type=others[0].type if others else "cuda"):
        (torch.manual_seed if others else torch.default_generator.manual_seed)(seed % 2**63)
        yield


def _load_checkpoint(network: nn.Module, checkpoint: Path, progress: Progress) -> int:
    """Load `checkpoint` into `network` and return its step count, or return 0 if it is missing or corrupt."""
    if not checkpoint.exists():
        return 0
    try:
        state = safetensors.torch.load_file(checkpoint)
    except safetensors.SafetensorError:
        progress(f"{checkpoint.stem}: its checkpoint is damaged, so training restarts")
        return 0
    progress(f"{checkpoint.stem}: resumed from its checkpoint")
    steps = int(state.pop("step"))
    network.load_state_dict(state)
    return steps


def _view_as_matrix(weight: Tensor) -> Tensor:
    return weight.movedim(1, -1).view(len(weight), -1)
