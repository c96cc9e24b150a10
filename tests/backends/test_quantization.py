"""Int8 linear layers."""

import pytest
import torch
from torch import nn

from scenelogic.backends.quantization import build_linear


@pytest.fixture(autouse=True)
def seeded_inference():
    torch.manual_seed(0)
    with torch.inference_mode():
        yield


@pytest.mark.parametrize("input_size", [128, 100])
@pytest.mark.parametrize("bias", [True, False])
def test_fused_layer_matches_float_layers_despite_outliers(input_size, bias):
    layers = [nn.Linear(input_size, output_size, bias) for output_size in (300, 40)]
    biases = torch.cat([layer.bias for layer in layers]) if bias else None
    fused = build_linear([layer.weight for layer in layers], biases)
    inputs = torch.randn(2, 5, input_size)
    inputs[..., 3] *= 200
    expected = torch.cat([layer(inputs) for layer in layers], dim=-1)
    assert (fused(inputs) - expected).norm() < 0.03 * expected.norm()


def test_token_output_is_independent_of_its_batch():
    layer, inputs = build_linear([torch.randn(64, 128)], torch.randn(64)), torch.randn(6, 128)
    inputs[1:] *= 1000
    assert torch.allclose(layer(inputs)[:1], layer(inputs[:1]), atol=1e-5)
