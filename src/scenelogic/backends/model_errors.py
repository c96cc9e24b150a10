"""Translates exceptions from pretrained models to ModelError."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from scenelogic.errors import ModelError, SceneLogicError, summarize_error


@contextmanager
def translate_model_errors(name: str, remedy: str = "try another device or model") -> Iterator[None]:
    try:
        yield
    except SceneLogicError:
        raise
    except torch.OutOfMemoryError:
        raise ModelError(f"{name} ran out of memory: use a smaller size, batch or model") from None
    except Exception as error:  # transformers, diffusers and the libraries under them share no base class
        raise ModelError(f"{name} failed ({summarize_error(error)}): {remedy}") from error
