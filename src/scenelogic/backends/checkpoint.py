"""Builds layers directly from a model's files, since importing transformers takes longer than loading the weights."""

import json
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional

from scenelogic.backends.checkpoint_validation import InvalidCheckpointError
from scenelogic.backends.hub import load_model_files
from scenelogic.backends.model_errors import translate_model_errors
from scenelogic.backends.quantization import Layer, build_linear

_WEIGHTS_NAME = "model.safetensors"
_MAX_MAPPED_BYTES = 2**27


def load_checkpoint[T](name: str, device: torch.device, dtype: torch.dtype, build: Callable[[Checkpoint], T]) -> T:
    """Return what `build` makes of the model `name`, which is a hub name or a directory.

    Raises:
        ModelError: The model cannot be downloaded, or its files are incomplete, damaged or inconsistent, or `device`
            cannot hold it.
    """

    def load(directory: Path) -> T:
        try:
            return build(Checkpoint(directory, device, dtype))
        except RuntimeError:  # torch raises this for a full or failed device, which a download cannot fix.
            with translate_model_errors(name):
                raise

    return load_model_files(name, load, weights=True)


class Checkpoint:
    """The safetensors files in `directory`. Tensors are validated, and converted to `dtype` on `device`.

    The files are mapped again after each `_MAX_MAPPED_BYTES`, so that quantized layers' float weights are released.
    """

    def __init__(self, directory: Path, device: torch.device, dtype: torch.dtype) -> None:
        self.directory, self.device, self.dtype = directory, device, dtype
        self._open_files: dict[str, Any] = {}
        self._mapped_bytes = 0

    def has_tensor(self, key: str) -> bool:
        return key in self._file_names

    def list_layers(self, prefix: str, layer_count: int) -> list[str]:
        """Return the prefix of each layer in the stack `prefix`, whose length in config.json is `layer_count`."""
        if unused := [key for key in self._file_names if key.startswith(f"{prefix}.{layer_count}.")]:
            raise InvalidCheckpointError(f"its config.json leaves weights unused, such as {min(unused)}")
        return [f"{prefix}.{index}" for index in range(layer_count)]

    def load_tensor(self, key: str) -> Tensor:
        return self._convert_tensor(key, self._map_tensor(key)).clone()

    def load_parameters(self, prefix: str) -> dict[str, Tensor]:
        """Return the `weight` and `bias` of the layer `prefix`, as keyword arguments for `torch.nn.functional`."""
        return {name: self.load_tensor(f"{prefix}.{name}") for name in ("weight", "bias")}

    def load_quantized_linear(self, *prefixes: str) -> Layer:
        """Return the result of `build_linear` for the linear layers `prefixes`."""
        keys = [f"{prefix}.weight" for prefix in prefixes]
        has_bias = self.has_tensor(f"{prefixes[0]}.bias")
        bias = torch.cat([self.load_tensor(f"{prefix}.bias") for prefix in prefixes]) if has_bias else None
        return build_linear([self._convert_tensor(key, self._map_tensor(key)) for key in keys], bias)

    def load_layer_norm(self, prefix: str, epsilon: float) -> Layer:
        parameters = self.load_parameters(prefix)
        return partial(functional.layer_norm, normalized_shape=parameters["weight"].shape, eps=epsilon, **parameters)

    def map_embedding(self, prefix: str) -> Callable[[Any], Tensor]:
        """Return a function from nested lists of token ids to their rows. It reads no other row of the table."""
        table = self._map_tensor(key := f"{prefix}.weight")
        return lambda tokens: self._convert_tensor(key, table[torch.tensor(tokens)])

    @cached_property
    def _file_names(self) -> dict[str, str]:
        """The name of the file that holds each tensor. Saving one file over shards leaves their index behind."""
        index_path = self.directory / f"{_WEIGHTS_NAME}.index.json"
        if index_path.is_file() and not (self.directory / _WEIGHTS_NAME).is_file():
            return dict(json.loads(index_path.read_bytes())["weight_map"])
        with safe_open(self.directory / _WEIGHTS_NAME, "pt") as file:
            return dict.fromkeys(file.keys(), _WEIGHTS_NAME)

    def _map_tensor(self, key: str) -> Tensor:
        if not self.has_tensor(key):
            raise InvalidCheckpointError(f"it has no weights for {key}")
        if (file_name := self._file_names[key]) not in self._open_files:
            self._open_files[file_name] = safe_open(self.directory / file_name, "pt")
        tensor: Tensor = self._open_files[file_name].get_tensor(key)
        # Quantized weights can have the original shape, but are meaningless without their scales.
        if not tensor.is_floating_point() or tensor.element_size() == 1:
            raise InvalidCheckpointError(f"the weights {key} are quantized to {tensor.dtype}")
        self._mapped_bytes += tensor.nbytes
        if self._mapped_bytes > _MAX_MAPPED_BYTES:
            self._open_files, self._mapped_bytes = {}, 0
        return tensor

    def _convert_tensor(self, key: str, tensor: Tensor) -> Tensor:
        tensor = tensor.to(self.device, self.dtype)
        # A sum propagates NaN and infinity, and allocates nothing.
        if not tensor.sum().isfinite():
            raise InvalidCheckpointError(f"the weights {key} are not all finite numbers")
        return tensor
