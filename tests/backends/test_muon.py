"""The Muon optimizer."""

import pytest
import torch

from scenelogic.backends.muon import Muon


@pytest.mark.parametrize("shape", [(32, 96), (96, 32)])
def test_muon_matches_torch_within_bfloat16_rounding(shape):
    generator = torch.Generator().manual_seed(0)
    initial = torch.randn(shape, generator=generator)
    actual, expected = initial.clone(), initial.clone()
    optimizers = [
        Muon([actual], 0.1, weight_decay=0.05),
        torch.optim.Muon([expected], 0.1, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
    ]
    for _ in range(3):
        actual.grad = expected.grad = torch.randn(shape, generator=generator)
        for optimizer in optimizers:
            optimizer.step()
    assert (actual - expected).norm() < 0.03 * (expected - initial).norm()
