"""The transformer encoder that SigLIP's two towers and SmolVLM's vision tower share."""

from functools import partial
from typing import Any

from torch import Tensor
from torch.nn import functional

from scenelogic.backends.checkpoint import Checkpoint

# config.json omits the values that equal these.
ENCODER_DEFAULTS = {"num_hidden_layers": 12, "layer_norm_eps": 1e-6, "hidden_act": "gelu_pytorch_tanh"}
GELU_APPROXIMATIONS = {"gelu_pytorch_tanh": "tanh", "gelu": "none"}


def compute_attention(query: Tensor, key: Tensor, value: Tensor, head_count: int, mask: Tensor | None = None) -> Tensor:
    """Return multi-head attention over projected inputs, each of which is (batch, token, channel)."""
    query, key, value = (tensor.unflatten(-1, (head_count, -1)).transpose(1, 2) for tensor in (query, key, value))
    return functional.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)


def load_encoder_layers(checkpoint: Checkpoint, tower: str, config: dict[str, Any]) -> list[EncoderLayer]:
    """Return the quantized layers under the prefix `tower`."""
    prefixes = checkpoint.list_layers(f"{tower}.encoder.layers", config["num_hidden_layers"])
    return [EncoderLayer(checkpoint, prefix, config) for prefix in prefixes]


class EncoderLayer:
    """Self-attention and then an MLP, each after a layer norm."""

    def __init__(self, checkpoint: Checkpoint, prefix: str, config: dict[str, Any]) -> None:
        load_linear = checkpoint.load_quantized_linear
        self.layer_norm1 = checkpoint.load_layer_norm(f"{prefix}.layer_norm1", config["layer_norm_eps"])
        self._layer_norm2 = checkpoint.load_layer_norm(f"{prefix}.layer_norm2", config["layer_norm_eps"])
        self._query_key_value = load_linear(*(f"{prefix}.self_attn.{name}_proj" for name in "qkv"))
        self._output = load_linear(f"{prefix}.self_attn.out_proj")
        self._up, self._down = load_linear(f"{prefix}.mlp.fc1"), load_linear(f"{prefix}.mlp.fc2")
        self._head_count, self._approximation = config["num_attention_heads"], GELU_APPROXIMATIONS[config["hidden_act"]]

    def __call__(self, hidden: Tensor, mask: Tensor | None = None) -> Tensor:
        query, key, value = self._query_key_value(self.layer_norm1(hidden)).chunk(3, -1)
        hidden = hidden + self._output(compute_attention(query, key, value, self._head_count, mask))
        expanded = self._up(self._layer_norm2(hidden))
        return hidden + self._down(functional.gelu(expanded, approximate=self._approximation))


class VisionEncoder:
    """The parts of a vision transformer for square images whose side is `image_size`."""

    def __init__(self, checkpoint: Checkpoint, tower: str, config: dict[str, Any]) -> None:
        parameters = checkpoint.load_parameters(f"{tower}.embeddings.patch_embedding")
        patch_size = parameters["weight"].shape[-1]
        self.image_size: int = config["image_size"]
        self.grid_size = self.image_size // patch_size
        self._convolution = partial(functional.conv2d, stride=patch_size, **parameters)
        self._positions = checkpoint.load_tensor(f"{tower}.embeddings.position_embedding.weight")
        self.layers = load_encoder_layers(checkpoint, tower, config)
        self.final_norm = checkpoint.load_layer_norm(f"{tower}.post_layernorm", config["layer_norm_eps"])

    def embed_pixels(self, pixels: Tensor) -> Tensor:
        """Return the (patch, channel) input of `layers` for bytes of shape (1, channel, row, column)."""
        scaled = (pixels.to(self._positions.device) / 127.5 - 1).to(self._positions.dtype)
        return self._convolution(scaled)[0].flatten(1).T + self._positions
