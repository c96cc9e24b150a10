"""SigLIP's embeddings of texts, of images, and of each patch of an image."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from scenelogic.backends import encoders
from scenelogic.backends.checkpoint import Checkpoint, load_checkpoint
from scenelogic.backends.hub import read_model_config
from scenelogic.backends.model_errors import translate_model_errors
from scenelogic.backends.precision import enable_autocast
from scenelogic.backends.quantization import get_activation_type
from scenelogic.backends.tokenizer import FileTokenizer, load_tokenizer
from scenelogic.backends.views import resize_image
from scenelogic.errors import ModelError
from scenelogic.formats.pictures import ImageArray

type Embeddings = NDArray[np.float32]

_DEFAULTS = encoders.ENCODER_DEFAULTS | {"num_attention_heads": 12, "image_size": 224}


class Siglip:
    """Every embedding has unit length. Each input is run alone, so that its embedding is independent of the others."""

    def __init__(self, name: str, device: torch.device) -> None:
        self._name, self._device = name, device
        self._config = read_model_config(name)
        if (model_type := self._config.get("model_type")) != "siglip":
            raise ModelError(f"{name} is a {model_type} model: choose a fixed-resolution SigLIP model")

    def embed_text(self, text: str) -> Embeddings:
        """Return the embedding of `text`, which is lower-cased and padded as in SigLIP's training."""
        tower, tokenizer = self._text_tower, self._tokenizer
        with translate_model_errors(self._name), torch.inference_mode(), enable_autocast(self._device):
            return _normalize_embeddings(tower.encode_tokens(tokenizer.encode_padded(text.lower(), tower.token_count)))

    def embed_image(self, image: ImageArray) -> Embeddings:
        """Return the embedding of `image`, which is scaled to the model's square."""
        tower = self._vision_tower
        with translate_model_errors(self._name), torch.inference_mode(), enable_autocast(self._device):
            return _normalize_embeddings(tower.pool_patches(tower.encode_image(image)[None])[0])

    def embed_patches(self, image: ImageArray) -> Embeddings:
        """Return (row, column, channel) embeddings of `image`, by pooling each patch alone."""
        tower = self._vision_tower
        with translate_model_errors(self._name), torch.inference_mode(), enable_autocast(self._device):
            embeddings = _normalize_embeddings(tower.pool_patches(tower.encode_image(image)[:, None]))
            return embeddings.reshape(tower.grid_size, tower.grid_size, -1)

    @cached_property
    def _tokenizer(self) -> FileTokenizer:
        return load_tokenizer(self._name)

    @cached_property
    def _text_tower(self) -> _TextTower:
        build = partial(_TextTower, config=_DEFAULTS | self._config.get("text_config", {}))
        return load_checkpoint(self._name, self._device, get_activation_type(self._device), build)

    @cached_property
    def _vision_tower(self) -> _VisionTower:
        build = partial(_VisionTower, config=_DEFAULTS | self._config.get("vision_config", {}))
        return load_checkpoint(self._name, self._device, get_activation_type(self._device), build)


class _TextTower:
    def __init__(self, checkpoint: Checkpoint, config: dict[str, Any]) -> None:
        self._embedding = checkpoint.map_embedding("text_model.embeddings.token_embedding")
        self._positions = checkpoint.load_tensor("text_model.embeddings.position_embedding.weight")
        self._layers = encoders.load_encoder_layers(checkpoint, "text_model", config)
        self._final_norm = checkpoint.load_layer_norm("text_model.final_layer_norm", config["layer_norm_eps"])
        self._head = checkpoint.load_parameters("text_model.head")
        self.token_count = len(self._positions)

    def encode_tokens(self, tokens: list[int]) -> Tensor:
        hidden = self._embedding([tokens]) + self._positions
        for layer in self._layers:
            hidden = layer(hidden)
        return functional.linear(self._final_norm(hidden)[0, -1], **self._head)


class _VisionTower(encoders.VisionEncoder):
    def __init__(self, checkpoint: Checkpoint, config: dict[str, Any]) -> None:
        super().__init__(checkpoint, "vision_model", config)
        head = "vision_model.head"
        weights, biases = (checkpoint.load_tensor(f"{head}.attention.in_proj_{name}") for name in ("weight", "bias"))
        width = weights.shape[1]
        self._query = functional.linear(checkpoint.load_tensor(f"{head}.probe"), weights[:width], biases[:width])
        self._key_value = {"weight": weights[width:], "bias": biases[width:]}
        self._output = checkpoint.load_parameters(f"{head}.attention.out_proj")
        self._head_norm = checkpoint.load_layer_norm(f"{head}.layernorm", config["layer_norm_eps"])
        self._up, self._down = (checkpoint.load_parameters(f"{head}.mlp.{name}") for name in ("fc1", "fc2"))
        self._head_count = config["num_attention_heads"]
        self._approximation = encoders.GELU_APPROXIMATIONS[config["hidden_act"]]

    def encode_image(self, image: ImageArray) -> Tensor:
        """Return the (patch, channel) features of `image`."""
        pixels = torch.from_numpy(resize_image(image, self.image_size, self.image_size)).permute(2, 0, 1)[None]
        hidden = self.embed_pixels(pixels)[None]
        for layer in self.layers:
            hidden = layer(hidden)
        return self.final_norm(hidden)[0]

    def pool_patches(self, patches: Tensor) -> Tensor:
        """Return one embedding for each group of (group, patch, channel) features, by attention pooling."""
        key, value = functional.linear(patches, **self._key_value).chunk(2, -1)
        attended = encoders.compute_attention(self._query.expand(len(patches), -1, -1), key, value, self._head_count)
        hidden = functional.linear(attended[:, 0], **self._output)
        expanded = functional.linear(self._head_norm(hidden), **self._up)
        return hidden + functional.linear(functional.gelu(expanded, approximate=self._approximation), **self._down)


def _normalize_embeddings(embeddings: Tensor) -> Embeddings:
    return functional.normalize(embeddings.float(), dim=-1).cpu().numpy()
