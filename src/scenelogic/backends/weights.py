"""Versioned safetensors files of network weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from scenelogic.backends.checkpoint_validation import InvalidCheckpointError, validate_finite
from scenelogic.errors import InputError, translate_os_errors
from scenelogic.formats.records import parse_json, validate_json
from scenelogic.storage import write_file


@dataclass(frozen=True)
class WeightsFormat:
    """`what` and `command` appear in the error for an invalid file: the expected content, and how to create it."""

    name: str
    version: str
    what: str
    command: str

    def save(self, path: Path, network: nn.Module, metadata: Mapping[str, str], *, halved: bool = True) -> None:
        state = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in network.state_dict().items()}
        # float16 halves the file, and is more precise than the bfloat16 arithmetic of training.
        matrices = [name for name, tensor in state.items() if halved and tensor.ndim > 1 and tensor.is_floating_point()]
        state |= {name: state[name].half() for name in matrices}
        write_file(path, safetensors.torch.save(state, {**metadata, "format": self.name, "version": self.version}))

    def read(self, path: Path) -> WeightsFile:
        expected = f"{self.what} of version {self.version}"
        refusal = InputError(f"{path} does not hold {expected}: see `scenelogic {self.command}`")
        try:
            with translate_os_errors("read", path), safetensors.safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                if (metadata.get("format"), metadata.get("version")) != (self.name, self.version):
                    raise refusal
                return WeightsFile(path, metadata, {name: file.get_tensor(name) for name in file.keys()}, refusal)  # noqa: SIM118
        except safetensors.SafetensorError, RuntimeError:
            raise refusal from None


@dataclass(frozen=True)
class WeightsFile:
    """A file with the expected format and version. `refusal` is the error to raise if its content is invalid."""

    path: Path
    metadata: Mapping[str, str]
    state: Mapping[str, Tensor]
    refusal: InputError

    def record[Record](self, key: str, schema: type[Record]) -> Record:
        """Return the JSON metadata entry `key`, validated against `schema`."""
        return validate_json(schema, parse_json(self.metadata.get(key, ""), str(self.path)), str(self.path))

    def network[Network: nn.Module](self, build: Callable[[], Network]) -> Network:
        """Return the network that `build` creates, with the stored weights, in eval mode."""
        try:
            # The generator is forked, so that loading a model does not change the caller's random state.
            with torch.random.fork_rng(devices=[]), _AllocationLimit(self.state):
                network = build()
            network.load_state_dict(self.state)
            validate_finite(network)  # A network with a NaN weight runs without an error, and returns wrong results.
        except InvalidCheckpointError:
            raise InputError(f"{self.path} holds weights that are not finite numbers: train it again") from None
        except KeyError, TypeError, ValueError, RuntimeError:
            raise self.refusal from None
        return network.eval()


class _AllocationLimit(TorchFunctionMode):
    """Limits `torch.empty`, which allocates every layer, so that a header with huge sizes cannot exhaust memory."""

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        self._remaining = 2 * sum(tensor.numel() for tensor in state.values())

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is torch.empty:
            self._remaining -= result.numel()
            if self._remaining < 0:
                raise ValueError("the network is larger than its weights")
        return result
