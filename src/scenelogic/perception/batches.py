"""Batched inference in which each output is independent of the other inputs in its batch.

torch selects kernels by batch shape and thread count, and each kernel rounds differently. So either every batch is
padded to one size, or every convolution is pinned to one kernel.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from scenelogic.backends.precision import supports_onednn


def run_in_batches(network: Callable[[NDArray[Any]], Tensor], inputs: NDArray[Any], size: int, *, pad: bool) -> Tensor:
    """Run `network` on one or more `inputs` in batches of `size`. With `pad`, zeros complete the last batch."""
    padded = np.concatenate([inputs, np.zeros((-len(inputs) % size * pad, *inputs.shape[1:]), inputs.dtype)])
    return torch.cat([network(padded[start : start + size]) for start in range(0, len(padded), size)])[: len(inputs)]


def pin_convolutions(network: nn.Module, device: torch.device) -> bool:
    """Use oneDNN, whose output is independent of batch and thread count. Return False if `device` lacks it."""
    if not supports_onednn(device):
        return False
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Conv2d):
                setattr(parent, name, _OneDnnConvolution(child))
    return True


class _OneDnnConvolution(nn.Module):
    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias = convolution.weight, convolution.bias
        self._settings: Any = convolution.padding, convolution.stride, convolution.dilation, convolution.groups

    def forward(self, features: Tensor) -> Tensor:
        return torch.mkldnn_convolution(features, self.weight, self.bias, *self._settings)
