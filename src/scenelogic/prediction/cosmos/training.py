"""Trains the network on transitions, in rounds that oversample the steps with a high loss."""

import hashlib
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from scenelogic.backends.training_loop import train_network
from scenelogic.errors import translate_os_errors
from scenelogic.prediction.cosmos.checkpoints import CHECKPOINT_PREFIX
from scenelogic.prediction.cosmos.network import Network, NetworkOutput
from scenelogic.prediction.cosmos.objects import Objects
from scenelogic.progress import Progress

_BATCH_SIZE, _STEPS, _CHUNK_SIZE = 128, 300, 1024
_MIN_ROUNDS, _MAX_ROUNDS = 2, 6
_LEARNING_RATE = 0.012
_MOVE_STD, _CONVERGED_LOSS = 0.15, 0.3


class Trainer:
    def __init__(self, network: Network, before: Objects, actions: Tensor, after: Tensor, seed: int) -> None:
        self.network, self.before, self.actions, self.seed = network, before, actions, seed
        self.shifts = after - before.cells
        self.losses = torch.ones(len(actions), device=actions.device)

    def train(self, directory: Path, identity: str, progress: Progress, lost_steps: int) -> None:
        """Train with checkpoints in `directory`, from which a run with the same data, seed and `identity` resumes.

        `lost_steps` could not be tracked, so they are not trained on, and are reported as wrong.
        """
        digest = hashlib.sha256(f"{identity} {self.seed}".encode())
        for tensor in (self.before.cells, self.before.colors, self.before.shapes, self.actions, self.shifts):
            digest.update(tensor.cpu().numpy().tobytes())
        run_directory = directory / f"{CHECKPOINT_PREFIX}{digest.hexdigest()[:12]}"
        with translate_os_errors("write", directory):
            run_directory.mkdir(parents=True, exist_ok=True)
        for round_number in range(1, _MAX_ROUNDS + 1):
            checkpoint = run_directory / f"round {round_number}.safetensors"
            rate = _LEARNING_RATE * 0.8 ** (round_number - 1)
            with torch.random.fork_rng(devices=[self.actions.device] if self.actions.is_cuda else []):
                train_network(
                    self.network, partial(self._compute_batch_loss, round_number), _STEPS, checkpoint, progress, rate
                )
            wrong_count, total = self._update_losses(), len(self.actions) + lost_steps
            progress(f"round {round_number}: {wrong_count + lost_steps:,} of {total:,} steps are still wrong")
            if round_number >= _MIN_ROUNDS and not wrong_count and self.losses.max() < _CONVERGED_LOSS:
                break

    def _compute_batch_loss(self, round_number: int, step: int) -> Tensor:
        # The network is too small to gain from half precision, and positions must stay exact.
        with torch.autocast(self.actions.device.type, enabled=False):
            if step % 100 == 0:
                torch.manual_seed(hash((self.seed, round_number, step)) % 2**63)
                if step or round_number == 1:
                    self._update_losses()
                    self.network.train()
            # Pushes are rare, so half of each batch is sampled in proportion to its loss.
            hard = torch.multinomial(self.losses.clamp(1e-4, 1), _BATCH_SIZE // 2, replacement=True)
            rows = torch.cat([hard, torch.randint_like(hard, len(self.actions))])
            output: NetworkOutput = self.network(self.before[rows], self.actions[rows])
            loss = self._compute_nll(output, rows).mean() + self._compute_auxiliary_loss(output, rows)
            return loss + 2e-3 * output.l1_penalty

    def _compute_nll(self, output: NetworkOutput, rows: Tensor) -> Tensor:
        errors = (output.moves - self.shifts[rows, :, None]).square().sum(-1) / (2 * _MOVE_STD**2)
        return -((output.rules - errors).logsumexp(-1) * self.before.present[rows]).sum(-1)

    def _compute_auxiliary_loss(self, output: NetworkOutput, rows: Tensor) -> Tensor:
        """Favour binding the action to an object that moves, and a heading that some object takes."""
        shifts = self.shifts[rows]
        moved = shifts.any(-1)
        any_moved = moved.any(-1)
        attention = torch.cat([output.heads, output.binding[:, None]], dim=1)
        binding_score = attention.masked_fill(~moved[:, None], -1e4).logsumexp(-1).sum(-1)
        taken = ((shifts[:, :, None] == self.network.steps).all(-1) & moved[..., None]).any(1)
        heading_score = output.heading.masked_fill(~taken, -30).logsumexp(-1)
        return -torch.where(any_moved, binding_score + heading_score, 0.05 * output.heading[:, 0]).mean()

    @torch.no_grad()
    def _update_losses(self) -> int:
        """Recompute the loss of every step, and return the number of mispredicted steps."""
        self.network.eval()
        wrong_count = 0
        for rows in torch.arange(len(self.actions), device=self.actions.device).split(_CHUNK_SIZE):
            output = self.network(self.before[rows], self.actions[rows])
            self.losses[rows] = self._compute_nll(output, rows)
            is_wrong = (output.select_move().round() != self.shifts[rows]).any(-1) & self.before.present[rows]
            wrong_count += int(is_wrong.any(-1).sum())
        return wrong_count
