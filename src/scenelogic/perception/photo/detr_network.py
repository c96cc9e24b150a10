"""DETR's network (Carion et al., 2020) for inference, on a bottleneck ResNet with timm's parameter names."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from scenelogic.backends.checkpoint import Checkpoint
from scenelogic.backends.encoders import compute_attention
from scenelogic.backends.precision import select_dtype
from scenelogic.backends.quantization import Layer

_BACKBONE = "model.backbone.conv_encoder.model"
_BLOCK_COUNTS = {"resnet50": (3, 4, 6, 3), "resnet101": (3, 4, 23, 3)}
_REQUIRED_SETTINGS = {
    "activation_function": "relu",
    "position_embedding_type": "sine",
    "dilation": False,
    "quantization_config": None,
}
_EPSILON = 1e-5


def supports_config(config: dict[str, Any]) -> bool:
    """Return whether `DetrNetwork` implements the architecture that config.json describes."""
    has_settings = all(config.get(key, value) == value for key, value in _REQUIRED_SETTINGS.items())
    return config.get("model_type") == "detr" and has_settings and _get_backbone_name(config) in _BLOCK_COUNTS


def _get_backbone_name(config: dict[str, Any]) -> Any:
    if backbone := config.get("backbone_config"):
        return backbone.get("backbone") or backbone.get("architecture")
    return config.get("backbone")


class DetrNetwork:
    """Loads a float32 `checkpoint`. On a CPU with native bfloat16, all but the heads and norms use that."""

    def __init__(self, checkpoint: Checkpoint, config: dict[str, Any]) -> None:
        self._dtype = select_dtype(checkpoint.device) if checkpoint.device.type == "cpu" else torch.float32
        self._stem = _load_convolution(checkpoint, f"{_BACKBONE}.conv1", f"{_BACKBONE}.bn1", 2, self._dtype)
        self._blocks = [
            _Bottleneck(checkpoint, prefix, 2 if stage > 1 and not index else 1, self._dtype)
            for stage, block_count in enumerate(_BLOCK_COUNTS[_get_backbone_name(config)], 1)
            for index, prefix in enumerate(checkpoint.list_layers(f"{_BACKBONE}.layer{stage}", block_count))
        ]
        self._projection = partial(functional.conv2d, **checkpoint.load_parameters("model.input_projection"))
        self._encoder, self._decoder = (
            [
                _TransformerLayer(checkpoint, prefix, config[f"{stack}_attention_heads"], self._dtype)
                for prefix in checkpoint.list_layers(f"model.{stack}.layers", config[f"{stack}_layers"])
            ]
            for stack in ("encoder", "decoder")
        )
        self._query_positions = checkpoint.load_tensor("model.query_position_embeddings.weight")
        self._final_norm = checkpoint.load_layer_norm("model.decoder.layernorm", _EPSILON)
        self._class_head = _load_linear(checkpoint, "class_labels_classifier", torch.float32)
        self._box_head = [
            _load_linear(checkpoint, prefix, torch.float32)
            for prefix in checkpoint.list_layers("bbox_predictor.layers", 3)
        ]

    def compute_queries(self, pixels: Tensor) -> Tensor:
        """Return the (image, query, channel) output of the decoder, for normalized `pixels`."""
        with torch.autocast("cpu", torch.bfloat16, enabled=self._dtype == torch.bfloat16):
            features = functional.max_pool2d(self._stem(pixels).relu_(), 3, stride=2, padding=1)
            for block in self._blocks:
                features = block(features)
            features = self._projection(features)
            positions = _compute_sine_positions(*features.shape[1:]).to(features.device)
            memory = features.flatten(2).transpose(1, 2)
            for layer in self._encoder:
                memory = layer(memory, positions)
            queries = torch.zeros_like(self._query_positions).expand(len(pixels), -1, -1)
            for layer in self._decoder:
                queries = layer(queries, self._query_positions, (memory + positions, memory))
            return self._final_norm(queries).float()

    def predict_classes(self, queries: Tensor) -> Tensor:
        """Return each query's probabilities of the classes, of which the last is "no object"."""
        return self._class_head(queries).softmax(-1)

    def predict_boxes(self, queries: Tensor) -> Tensor:
        """Return each query's centre, width and height, as fractions of the image."""
        for layer in self._box_head[:-1]:
            queries = layer(queries).relu_()
        return self._box_head[-1](queries).sigmoid()


class _Bottleneck:
    def __init__(self, checkpoint: Checkpoint, prefix: str, stride: int, dtype: torch.dtype) -> None:
        self._reduce, self._filter, self._expand = (
            _load_convolution(checkpoint, f"{prefix}.conv{number}", f"{prefix}.bn{number}", layer_stride, dtype)
            for number, layer_stride in enumerate((1, stride, 1), 1)
        )
        self._shortcut: Layer = lambda features: features
        if prefix.endswith(".0"):
            shortcut = f"{prefix}.downsample"
            self._shortcut = _load_convolution(checkpoint, f"{shortcut}.0", f"{shortcut}.1", stride, dtype)

    def __call__(self, features: Tensor) -> Tensor:
        residual = self._expand(self._filter(self._reduce(features).relu_()).relu_())
        return residual.add_(self._shortcut(features)).relu_()


class _Attention:
    """Attention with a residual connection and then a layer norm."""

    def __init__(self, checkpoint: Checkpoint, prefix: str, head_count: int, dtype: torch.dtype) -> None:
        self._query, self._key, self._value, self._output = (
            _load_linear(checkpoint, f"{prefix}.{name}_proj", dtype) for name in ("q", "k", "v", "out")
        )
        self._norm, self._head_count = checkpoint.load_layer_norm(f"{prefix}_layer_norm", _EPSILON), head_count

    def __call__(self, hidden: Tensor, positions: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        operands = self._query(hidden + positions), self._key(keys), self._value(values)
        return self._norm(hidden + self._output(compute_attention(*operands, self._head_count)))


class _TransformerLayer:
    """An encoder layer, or a decoder layer, which also attends to the keys and values of the encoder's `memory`."""

    def __init__(self, checkpoint: Checkpoint, prefix: str, head_count: int, dtype: torch.dtype) -> None:
        self._self_attention = _Attention(checkpoint, f"{prefix}.self_attn", head_count, dtype)
        if ".decoder." in prefix:
            self._cross_attention = _Attention(checkpoint, f"{prefix}.encoder_attn", head_count, dtype)
        self._up, self._down = (_load_linear(checkpoint, f"{prefix}.{name}", dtype) for name in ("fc1", "fc2"))
        self._norm = checkpoint.load_layer_norm(f"{prefix}.final_layer_norm", _EPSILON)

    def __call__(self, hidden: Tensor, positions: Tensor, memory: tuple[Tensor, Tensor] | None = None) -> Tensor:
        hidden = self._self_attention(hidden, positions, hidden + positions, hidden)
        if memory:
            hidden = self._cross_attention(hidden, positions, *memory)
        return self._norm(hidden + self._down(self._up(hidden).relu_()))


def _load_linear(checkpoint: Checkpoint, prefix: str, dtype: torch.dtype) -> Layer:
    parameters = checkpoint.load_parameters(prefix)
    return partial(functional.linear, weight=parameters["weight"].to(dtype), bias=parameters["bias"].to(dtype))


def _load_convolution(checkpoint: Checkpoint, prefix: str, norm_prefix: str, stride: int, dtype: torch.dtype) -> Layer:
    """Return the convolution `prefix`, with the frozen batch norm `norm_prefix` folded into it."""
    gain, offset, mean, variance = (
        checkpoint.load_tensor(f"{norm_prefix}.{name}") for name in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gain * (variance + _EPSILON).rsqrt()
    weight = checkpoint.load_tensor(f"{prefix}.weight") * scale[:, None, None, None]
    weight, bias = weight.to(dtype, memory_format=torch.channels_last), (offset - mean * scale).to(dtype)
    return partial(functional.conv2d, weight=weight, bias=bias, stride=stride, padding=weight.shape[-1] // 2)


def _compute_sine_positions(channel_count: int, height: int, width: int) -> Tensor:
    """Return the (cell, channel) position encoding of a feature map: half of the channels for y, and then x."""
    periods = 10_000 ** (torch.arange(channel_count // 4) / (channel_count // 4))
    encodings = []
    for length in (height, width):
        angles = (torch.arange(1, length + 1) / (length + 1e-6) * math.tau)[:, None] / periods
        encodings.append(torch.stack([angles.sin(), angles.cos()], -1).flatten(1))
    return torch.cat(torch.broadcast_tensors(encodings[0][:, None], encodings[1][None]), -1).flatten(0, 1)
