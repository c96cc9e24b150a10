"""Loads all pretrained models, processors, tokenizers and pipelines."""

import json
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from logging import CRITICAL
from pathlib import Path
from typing import Any

from scenelogic.errors import ModelError, summarize_error

# Without this, transformers asks a web service to convert pickled weights, and to publish the result.
_DISABLE_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"
_CONFIG_NAME = "config.json"
_LOAD_LOCK = threading.RLock()


def load_pretrained(loader_class: Any, name: str, **kwargs: Any) -> Any:
    """Call `loader_class.from_pretrained` for a hub name or a directory. Runs no downloaded code and reads no pickle.

    The network is used only if the model is not cached. A download reports its progress on standard error.

    Raises:
        ModelError: The model cannot be downloaded, or its files are incomplete, damaged or inconsistent.
    """
    from scenelogic.backends.downloads import PIPELINE_INDEX

    is_pipeline = getattr(loader_class, "config_name", None) == PIPELINE_INDEX
    weights = is_pipeline or _is_model_class(loader_class)
    config_name = PIPELINE_INDEX if is_pipeline else _CONFIG_NAME
    load = partial(_load_and_validate, loader_class, **kwargs)
    with _LOAD_LOCK, suppress_logging():
        load_offline = partial(load, local_files_only=True)
        return load_model_files(name, load_offline, weights=weights, config_name=config_name, load_downloaded=load)


def load_model_files[T](
    name: str,
    load: Callable[[Path], T],
    *,
    weights: bool,
    config_name: str = _CONFIG_NAME,
    load_downloaded: Callable[[Path], T] | None = None,
) -> T:
    """Call `load` on the directory of the model `name`, after downloading its missing files.

    Args:
        name: A hub name or a directory.
        load: Reads the directory.
        weights: Whether `load` needs the safetensors files.
        config_name: The file that every model of this kind has.
        load_downloaded: Replaces `load` after a download, when the network may be used.

    Raises:
        ModelError: The model cannot be downloaded, or `load` raises.
    """
    from scenelogic.backends.checkpoint_validation import InvalidCheckpointError
    from scenelogic.backends.downloads import download_snapshot, find_snapshot

    is_directory = os.path.isdir(name)  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
    with _LOAD_LOCK, warnings.catch_warnings(action="ignore"):
        directory = Path(name) if is_directory else find_snapshot(name, config_name, weights=weights)
        if directory is not None:
            try:
                return load(directory)
            except ModelError:
                raise
            except Exception as error:  # transformers and the libraries under it share no base class
                if is_directory or isinstance(error, InvalidCheckpointError):
                    raise _build_load_error(name, error) from None
        directory = download_snapshot(name, config_name, weights=weights)
        try:
            return (load_downloaded or load)(directory)
        except ModelError:
            raise
        except Exception as error:
            raise _build_load_error(name, error) from None


def read_model_config(name: str) -> dict[str, Any]:
    """Return the config.json of the model `name`, without importing transformers. See `load_model_files`."""
    return load_model_files(name, lambda path: {**json.loads((path / _CONFIG_NAME).read_bytes())}, weights=False)


def get_model_identity(name: str) -> str:
    """Return a cache key for the model `name` without loading it. A directory's key changes when its files do."""
    if not os.path.isdir(name):  # noqa: PTH112
        return name
    path = Path(name).resolve()
    return f"{path}@{max((file.stat().st_mtime_ns for file in path.iterdir() if file.is_file()), default=0)}"


def resolve_model_name(name: str) -> str:
    """Return `name` as an absolute path if it is a directory, and otherwise unchanged."""
    return str(Path(name).resolve()) if os.path.isdir(name) else name  # noqa: PTH112


def _is_model_class(loader_class: Any) -> bool:
    from transformers import PreTrainedModel

    return issubclass(loader_class, PreTrainedModel) or bool(loader_class.__name__.startswith("AutoModel"))


def _load_and_validate(loader_class: Any, directory: Path, **kwargs: Any) -> Any:
    from scenelogic.backends.checkpoint_validation import validate_finite, validate_keys

    if not _is_model_class(loader_class):
        loaded = loader_class.from_pretrained(str(directory), trust_remote_code=False, **kwargs)
        _validate_tokenizer(getattr(loaded, "tokenizer", loaded), directory)
        return loaded
    options = {"trust_remote_code": False, "use_safetensors": True, "output_loading_info": True}
    model, report = loader_class.from_pretrained(str(directory), **options, **kwargs)
    validate_keys(model, report["missing_keys"], report["unexpected_keys"])
    validate_finite(model)
    return model


def _validate_tokenizer(tokenizer: Any, directory: Path) -> None:
    """Raise if `directory` has no vocabulary file, since transformers then returns an empty tokenizer."""
    file_names = {*getattr(tokenizer, "vocab_files_names", {}).values()} - {"tokenizer_config.json"}
    parents = directory, directory / "tokenizer"  # A pipeline has its tokenizer in a subdirectory.
    candidates = *file_names, "tokenizer.json", "tokenizer.model", "tekken.json"
    if file_names and not any((parent / name).is_file() for parent in parents for name in candidates):
        raise FileNotFoundError("it has no tokenizer files")


def _build_load_error(name: str, error: Exception) -> ModelError:
    remedy = "download it again, or choose a model of the right kind that has safetensors weights"
    return ModelError(f"cannot load the model {name} ({summarize_error(error)}): {remedy}")


@contextmanager
def suppress_logging() -> Iterator[None]:
    """Suppress the logging of transformers, and of diffusers if it is imported, and restore it on exit."""
    from transformers.utils import logging

    logs = [logging, *filter(None, [sys.modules.get("diffusers.utils.logging")])]
    states = [(log, log.get_verbosity(), log.is_progress_bar_enabled()) for log in logs]
    conversion = os.environ.get(_DISABLE_CONVERSION)
    with warnings.catch_warnings(action="ignore"):
        for log in logs:
            log.set_verbosity(CRITICAL)
            log.disable_progress_bar()
        os.environ[_DISABLE_CONVERSION] = "1"
        try:
            yield
        finally:
            for log, verbosity, has_progress_bar in states:
                log.set_verbosity(verbosity)
                if has_progress_bar:
                    log.enable_progress_bar()
            if conversion is None:
                del os.environ[_DISABLE_CONVERSION]
            else:
                os.environ[_DISABLE_CONVERSION] = conversion
