"""Rejects checkpoints that transformers loads without an error but that cannot give correct results."""

from collections.abc import Iterable

import torch
from torch import nn

_LEARNED_SUFFIXES = ("weight", "bias", "running_mean", "running_var")


class InvalidCheckpointError(ValueError):
    """The files are complete, but the weights are damaged or do not match the configuration."""


def validate_keys(model: nn.Module, missing_keys: Iterable[str], unexpected_keys: Iterable[str]) -> None:
    """Raise InvalidCheckpointError if `model` lacks weights, or if its configuration drops some of the checkpoint's.

    The weights of another tower or task head are allowed to be unused.
    """
    # transformers initialises missing weights randomly. Encoders are often saved without their unused pooler.
    if missing := sorted(key for key in missing_keys if not key.startswith("pooler.")):
        raise InvalidCheckpointError(f"it has no weights for {missing[0]}")
    if dropped := sorted(key for key in unexpected_keys if _is_dropped(model, key)):
        raise InvalidCheckpointError(f"its config.json leaves weights unused, such as {dropped[0]}")


def validate_finite(model: nn.Module) -> None:
    """Raise InvalidCheckpointError if a weight of `model` is NaN or infinite."""
    parameters = dict(model.named_parameters())
    for key, tensor in [*parameters.items(), *model.named_buffers()]:
        if tensor.is_meta or not tensor.numel() or not tensor.is_floating_point() or tensor.element_size() == 1:
            continue
        # aminmax propagates NaN and allocates nothing. Buffers such as masks and clipping bounds may be infinite.
        bounds = torch.stack(torch.aminmax(tensor.detach()))
        is_learned = key in parameters or key.endswith(_LEARNED_SUFFIXES)
        if bounds.isnan().any() or (is_learned and bounds.isinf().any()):
            raise InvalidCheckpointError(f"the weights {key} are not all finite numbers")


def _is_dropped(model: nn.Module, key: str) -> bool:
    """Return whether `key` is a weight inside one of the layer stacks of `model`, or a parameter that it disables."""
    *path, leaf = key.split(".")
    prefix = getattr(model, "base_model_prefix", "")
    if path[:1] == [prefix] and prefix not in model._modules:
        path = path[1:]
    module = model if path[:1] == [prefix] else model._modules.get(prefix) or model
    for name in path:
        if isinstance(module, nn.ModuleList | nn.Sequential) and leaf == "weight":
            return True
        if (child := module._modules.get(name)) is None:
            return False
        module = child
    return leaf in module._parameters
