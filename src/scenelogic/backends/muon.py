"""The Muon optimizer, which orthogonalizes the momentum of each weight matrix."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from scenelogic.backends.precision import select_dtype

_MOMENTUM = 0.95
# The published quintic Newton-Schulz iteration: its coefficients and its step count.
_LINEAR, _CUBIC, _QUINTIC, _ITERATION_COUNT = 3.4445, -4.7750, 2.0315, 5


class Muon(torch.optim.Optimizer):
    """Muon with Nesterov momentum, and with updates scaled to the RMS of AdamW's.

    `torch.optim.Muon` always computes in bfloat16, which is over ten times slower on a CPU that emulates it.
    """

    def __init__(self, matrices: Iterable[Tensor], rate: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update each matrix from its `grad`."""
        for group in self.param_groups:
            for matrix in group["params"]:
                state = self.state[matrix]
                if not state:
                    state["momentum"] = torch.zeros_like(matrix)
                state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
                update = _orthogonalize_matrix(matrix.grad.lerp(state["momentum"], _MOMENTUM))
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.add_(update, alpha=-0.2 * math.sqrt(max(matrix.shape)) * group["lr"])


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values moved close to 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.T).T
    result: Tensor = (matrix / matrix.norm().clamp(min=1e-7)).to(select_dtype(matrix.device))
    for _ in range(_ITERATION_COUNT):
        gram = result @ result.T
        result = torch.addmm(result, torch.addmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC), result, beta=_LINEAR)
    return result
