"""Linear layers with int8 weights and activations, for x86 processors."""

import math
from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn import functional

from scenelogic.backends.precision import select_dtype, supports_onednn

type Layer = Callable[[Tensor], Tensor]

_ROTATION_SIZE, _ZERO_POINT, _CHUNK_ROWS = 64, 128, 256


def get_activation_type(device: torch.device) -> torch.dtype:
    """Return the dtype to load a network in, before `build_linear` is applied to its weights."""
    return torch.float32 if supports_onednn(device) else select_dtype(device)


def build_linear(weights: list[Tensor], bias: Tensor | None) -> Layer:
    """Return one linear layer with the concatenated rows of `weights`, in int8 if their device supports it."""
    if supports_onednn(weights[0].device) and weights[0].shape[1] % _ROTATION_SIZE == 0:
        return _Int8Linear(weights, bias)
    return partial(functional.linear, weight=torch.cat(weights), bias=bias)


class _Int8Linear:
    """Has one scale for each output channel and one for each token, so a token's output is independent of its batch.

    A few channels of a transformer's activations are much larger than the others. An orthogonal Hadamard rotation of
    both operands distributes them over 64 channels before rounding, and leaves the product unchanged.
    """

    def __init__(self, weights: list[Tensor], bias: Tensor | None) -> None:
        capabilities = torch.cpu.get_capabilities()
        # Without VNNI, oneDNN adds pairs of products in 16 bits, which saturates unless weights have 7 bits.
        max_level = 127 if capabilities.get("avx512_vnni") or capabilities.get("avx_vnni") else 63
        row_count = sum(map(len, weights))
        # Small chunks avoid large float temporaries.
        levels = torch.empty(row_count, weights[0].shape[1], dtype=torch.int8)
        self._scales, self._zero_points = torch.empty(row_count), torch.zeros(row_count, dtype=torch.long)
        start = 0
        for chunk in (chunk for weight in weights for chunk in weight.split(_CHUNK_ROWS)):
            rows, (scaled, scales) = slice(start, start + len(chunk)), _quantize_rows(chunk, max_level)
            levels[rows], self._scales[rows], start = scaled.round_().to(torch.int8), scales.flatten(), rows.stop
        self._weight = torch.ops.onednn.qlinear_prepack(levels, None)
        self._bias = bias

    def __call__(self, inputs: Tensor) -> Tensor:
        levels, scales = _quantize_rows(inputs.reshape(-1, inputs.shape[-1]), 127)
        unsigned = levels.add_(_ZERO_POINT + 0.5).to(torch.uint8)
        operands = (unsigned, 1.0, _ZERO_POINT, self._weight, self._scales, self._zero_points)
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(*operands, None, 1.0, 0, torch.float32, "none", [], "")
        scaled = outputs.mul_(scales) if self._bias is None else torch.addcmul(self._bias, outputs, scales, out=outputs)
        return scaled.view(*inputs.shape[:-1], -1)


def _quantize_rows(matrix: Tensor, max_level: int) -> tuple[Tensor, Tensor]:
    """Return the rotated rows of `matrix`, scaled to at most `max_level` but not rounded, and the scale of each."""
    rotated = (matrix.reshape(-1, _ROTATION_SIZE) @ _get_rotation()).view(matrix.shape).float()
    scales = torch.maximum(rotated.amax(1, keepdim=True), -rotated.amin(1, keepdim=True)).clamp_min_(1e-12) / max_level
    return rotated.div_(scales), scales


@cache
def _get_rotation() -> Tensor:
    rotation = torch.ones(1, 1)
    while len(rotation) < _ROTATION_SIZE:
        rotation = torch.kron(rotation, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return rotation / math.sqrt(_ROTATION_SIZE)
