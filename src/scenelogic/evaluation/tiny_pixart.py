"""An untrained PixArt-Sigma checkpoint that is small enough to train on a CPU."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from scenelogic.backends.hub import suppress_logging
from scenelogic.errors import translate_missing_extras, translate_os_errors

SIDE = 24
_TEXT_WIDTH = 32


def write_tiny_pixart(
    directory: Path, words: Iterable[str], seed: int = 0, *, width: int = 96, layers: int = 2
) -> None:
    """Write a checkpoint to `directory`, with a tokenizer whose vocabulary is `words`."""
    with translate_missing_extras():
        from diffusers import DPMSolverMultistepScheduler, PixArtSigmaPipeline, PixArtTransformer2DModel
    from transformers import T5Config, T5EncoderModel, T5Tokenizer

    pieces = ["<pad>", "</s>", "<unk>", *(f"\N{LOWER ONE EIGHTH BLOCK}{word}" for word in sorted(set(words)))]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        text = T5Config(vocab_size=len(pieces), d_model=_TEXT_WIDTH, d_kv=8, d_ff=32, num_layers=1, num_heads=2)
        pipeline = PixArtSigmaPipeline(
            tokenizer=T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0),
            text_encoder=T5EncoderModel(text),
            vae=_build_lossless_autoencoder(),
            transformer=PixArtTransformer2DModel(
                num_attention_heads=2,
                attention_head_dim=width // 2,
                num_layers=layers,
                cross_attention_dim=width,
                caption_channels=_TEXT_WIDTH,
                sample_size=SIDE,
                patch_size=4,
            ),
            # A network this narrow cannot represent both the noise and the image, so it predicts the image.
            scheduler=DPMSolverMultistepScheduler(prediction_type="sample"),
        )
    with suppress_logging(), translate_os_errors("write", directory):
        pipeline.save_pretrained(directory)


def _build_lossless_autoencoder() -> Any:
    """Return an AutoencoderKL whose weights make the first three latent channels equal to the pixels.

    Each half carries x and -x, since silu(x) - silu(-x) = x, and two large constants that fix its group norm.
    """
    from diffusers import AutoencoderKL

    autoencoder = AutoencoderKL(
        block_out_channels=(8,),
        norm_num_groups=1,
        sample_size=SIDE,
        scaling_factor=1.0,
        use_quant_conv=False,
        use_post_quant_conv=False,
        mid_block_add_attention=False,
    ).requires_grad_(False)
    for weight in autoencoder.parameters():
        weight.zero_()
    both_signs, constant = torch.cat([torch.eye(3), -torch.eye(3)]), 100.0
    for half in (autoencoder.encoder, autoencoder.decoder):
        half.conv_in.weight[:6, :3, 1, 1] = both_signs
        half.conv_in.bias[6:] = torch.tensor([constant, -constant])
        half.conv_norm_out.weight[:] = constant / 2
        half.conv_out.weight[:3, :6, 1, 1] = both_signs.T
    return autoencoder
