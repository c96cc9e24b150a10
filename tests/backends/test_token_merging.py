import torch
import transformers

from scenelogic.backends.token_merging import run_merged_layers


def build_encoder():
    torch.manual_seed(0)
    config = transformers.SiglipVisionConfig(
        hidden_size=32, intermediate_size=64, num_hidden_layers=3, num_attention_heads=2
    )
    return transformers.SiglipVisionModel(config).eval().requires_grad_(False).encoder


def test_merging_equal_patches_preserves_every_output():
    encoder = build_encoder()
    patches = torch.randn(3, 32).repeat_interleave(torch.tensor([50, 10, 4]), 0)
    token_counts = []
    expected = encoder(patches[None]).last_hidden_state[0]
    encoder.layers[-1].register_forward_hook(lambda _, inputs, output: token_counts.append(inputs[0].shape[1]))
    assert torch.allclose(run_merged_layers(encoder.layers, patches), expected, atol=1e-4)
    assert token_counts == [45]


def test_merged_patches_stay_distinct():
    encoder = build_encoder()
    assert len(run_merged_layers(encoder.layers, torch.randn(64, 32)).unique(dim=0)) == 64
