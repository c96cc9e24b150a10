"""Computes several descriptors of a crop, from a color histogram to semantic features of a vision transformer."""

from collections.abc import Sequence
from itertools import batched

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image

from scenelogic.backends.hub import load_pretrained
from scenelogic.backends.model_errors import translate_model_errors
from scenelogic.backends.precision import select_dtype
from scenelogic.errors import ModelError
from scenelogic.formats.pictures import ImageArray

# Stored concepts depend on all of these, so a change needs a new version of that file.
_GRID_SIZE, _PATCH_SIGMA, _COLOR_SIGMA = 8, 0.2, 0.15
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

_BATCH_SIZE = 16


class CropEncoder:
    def __init__(self, model: str, device: torch.device | str) -> None:
        self.model, self.device = model, torch.device(device)
        config = load_pretrained(transformers.AutoConfig, model)
        if not config.model_type.startswith(("dinov2", "dinov3_vit")):
            raise ModelError(f"concepts cannot be taught with {model}: choose a DINOv2 model")
        self._side = _GRID_SIZE * config.patch_size
        self._network = load_pretrained(transformers.AutoModel, model, dtype=select_dtype(self.device)).to(self.device)

    def encode(self, crops: Sequence[ImageArray]) -> NDArray[np.float32]:
        """Return the features of `crops`, as (crop, descriptor, channel)."""
        with translate_model_errors(self.model), torch.inference_mode():
            return torch.cat([self._encode_batch(batch) for batch in batched(crops, _BATCH_SIZE, strict=False)]).numpy()

    def _encode_batch(self, crops: Sequence[ImageArray]) -> torch.Tensor:
        size = (self._side, self._side)
        resized = np.array([Image.fromarray(crop).resize(size, Image.Resampling.BICUBIC) for crop in crops])
        pixels = torch.from_numpy(resized) / 255
        inputs = ((pixels - torch.tensor(_MEAN)) / torch.tensor(_STD)).permute(0, 3, 1, 2)
        output = self._network(inputs.to(self.device, self._network.dtype), output_hidden_states=True)
        depth, last = len(output.hidden_states) - 1, output.last_hidden_state.float().cpu()

        def pool_layer(sixths: int) -> tuple[torch.Tensor, torch.Tensor]:
            tokens = output.hidden_states[depth * sixths // 6].float().cpu()
            return _pool_patches(torch.nn.functional.layer_norm(tokens, tokens.shape[-1:]))

        # Across patches, the mean encodes content and the standard deviation encodes texture.
        descriptors = [pool_layer(sixths)[statistic] for sixths, statistic in ((1, 0), (3, 1), (4, 1), (5, 0))]
        descriptors += [*_pool_patches(last), last[:, 0]]
        return torch.stack([_compute_color_histogram(pixels, last.shape[-1]), *descriptors], dim=1)


def _compute_center_weights(side: int, sigma: float) -> torch.Tensor:
    """Return Gaussian weights on a grid of `side` cells, since a crop's edges show background and other objects."""
    offsets = (torch.arange(side) + 0.5) / side - 0.5
    return torch.softmax(-(offsets[:, None] ** 2 + offsets**2).flatten() / (2 * sigma**2), dim=0)


def _pool_patches(tokens: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    patches, weights = tokens[:, -(_GRID_SIZE**2) :], _compute_center_weights(_GRID_SIZE, _PATCH_SIGMA)
    mean = weights @ patches
    return mean, (weights @ (patches - mean[:, None]) ** 2).sqrt()


def _compute_color_histogram(pixels: torch.Tensor, width: int) -> torch.Tensor:
    """Return a soft histogram of chromaticity and brightness, to which the network is trained to be invariant."""
    colors = pixels[:, 2::4, 2::4].flatten(1, 2)
    chromaticity = (colors + 0.04) / (colors + 0.04).sum(dim=-1, keepdim=True)
    red, green = (_assign_soft_bins(chromaticity[..., channel], 0.05, 0.7, 10) for channel in (0, 1))
    brightness = _assign_soft_bins(colors.amax(dim=-1), 0.1, 0.9, 3)
    weights = _compute_center_weights(pixels[:, 2::4].shape[1], _COLOR_SIGMA)
    counts = torch.einsum("p,cpr,cpg,cpb->crgb", weights, red, green, brightness).flatten(1)
    return torch.nn.functional.pad(counts.sqrt(), (0, width - counts.shape[1]))


def _assign_soft_bins(levels: torch.Tensor, low: float, high: float, count: int) -> torch.Tensor:
    distances = (levels[..., None] - torch.linspace(low, high, count)) * (count - 1) / (high - low)
    return torch.softmax(-2 * distances**2, dim=-1)
