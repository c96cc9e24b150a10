"""Downloads the required files of a Hugging Face model, and reports progress on standard error."""

import errno
import json
import re
import sys
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, Self

import huggingface_hub
from huggingface_hub import errors
from tqdm import tqdm

from scenelogic.errors import ModelError, quote_text, summarize_error

PIPELINE_INDEX = "model_index.json"

_METADATA_SUFFIXES = (".json", ".txt", ".jinja", ".model", ".spm", ".tiktoken")
# Variants (model.fp16.safetensors) and exports (consolidated.safetensors) do not match.
_WEIGHTS_NAME = re.compile(r"(model|diffusion_pytorch_model)(\.safetensors)?(-\d+-of-\d+)?\.safetensors")
_SHARD_NAME = re.compile(r".*-\d+-of-\d+\.safetensors")


def find_snapshot(name: str, config_name: str, *, weights: bool) -> Path | None:
    """Return the cached directory of the model `name`, or None if required files are known to be missing."""
    try:
        config_path = huggingface_hub.try_to_load_from_cache(name, config_name)
    except errors.HFValidationError:
        return None
    if not isinstance(config_path, str):
        return None
    directory = Path(config_path).parent
    try:
        sizes = _get_file_sizes(name)
    except errors.CachedRepoTreeNotFoundError:  # Another program cached the model, file by file.
        return directory
    required = _select_files(sizes, Path(config_path), weights=weights)
    return directory if all((directory / file).is_file() for file in required) else None


def download_snapshot(name: str, config_name: str, *, weights: bool) -> Path:
    """Download the missing configuration and tokenizer files of `name`, and its safetensors files if `weights`.

    Returns:
        The model's directory in the Hugging Face cache.

    Raises:
        ModelError: The model cannot be downloaded. The message gives the next step.
    """
    try:
        # One request with no retries, since a download retries an unreachable hub for minutes.
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, config_name))
        # This also resolves the main branch and caches its file listing.
        directory = Path(huggingface_hub.snapshot_download(name, allow_patterns=[config_name]))
        sizes = _get_file_sizes(name)
        required = _select_files(sizes, directory / config_name, weights=weights)
        missing = {file: sizes[file] for file in required if not (directory / file).is_file()}
        if missing:
            _download_files(name, directory.name, missing)
    except Exception as error:  # huggingface_hub, httpx and hf_xet share no base class
        raise _explain_failure(name, error) from None
    return directory


def _get_file_sizes(name: str) -> dict[str, int]:
    return {file.path: file.size for file in huggingface_hub.get_cached_repo_tree(name)}


def _select_files(files: Collection[str], config_path: Path, *, weights: bool) -> list[str]:
    is_pipeline = config_path.name == PIPELINE_INDEX
    # A pipeline's index has one key for each component's subdirectory.
    directories = set(json.loads(config_path.read_bytes())) if is_pipeline else {".", "additional_chat_templates"}
    paths = [path for path in map(PurePosixPath, files) if str(path.parent) in directories]
    selected = [path for path in paths if path.suffix in _METADATA_SUFFIXES]
    if weights:
        for directory in sorted(directories):
            candidates = [path for path in paths if str(path.parent) == directory]
            standard = [path for path in candidates if _WEIGHTS_NAME.fullmatch(path.name)]
            # A shard index can give its shards any name.
            selected += standard or [path for path in candidates if _SHARD_NAME.fullmatch(path.name)]
    return [str(path) for path in selected]


def _download_files(name: str, revision: str, sizes: Mapping[str, int]) -> None:
    total_size = sum(sizes.values())
    content = "weights" if any(file.endswith(".safetensors") for file in sizes) else "configuration"
    print(f"Downloading {name} ({content}, {tqdm.format_sizeof(total_size, 'B')})", file=sys.stderr, flush=True)
    interval = 0.2 if sys.stderr.isatty() else 15
    with tqdm(total=total_size, unit="B", unit_scale=True, mininterval=interval, disable=content != "weights") as bar:
        progress_class = _create_progress_class(bar)
        for file in sizes:
            huggingface_hub.hf_hub_download(name, file, revision=revision, tqdm_class=progress_class)


def _create_progress_class(bar: Any) -> Any:
    """Return a `tqdm_class` for huggingface_hub that adds each file's bytes to `bar`."""

    class FileProgress:
        def __init__(self, *, initial: int = 0, **options: Any) -> None:
            bar.update(initial)

        def __enter__(self) -> Self:
            return self

        def update(self, byte_count: int) -> None:
            bar.update(byte_count)

        def _ignore(self, *args: Any, **kwargs: Any) -> None:
            pass

        # With `update_transfer` defined, a Xet download creates no second bar for network bytes.
        __exit__ = close = update_transfer = set_postfix_str = set_transfer_postfix_str = _ignore

    return FileProgress


def _explain_failure(name: str, error: Exception) -> ModelError:
    if isinstance(error, errors.HFValidationError):
        return ModelError(f"{quote_text(name)} is neither a directory nor a model's name: give one like owner/model")
    reason = summarize_error(error)
    remedy = f"check the connection, or run `hf download {name} --local-dir DIR` elsewhere and name that directory"
    if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403, 404):
        reason = f"HTTP {error.response.status_code}"
        remedy = "check its name, run `hf auth login` if it is private or gated, or name a directory that holds it"
    elif isinstance(error, errors.OfflineModeIsEnabled):
        reason, remedy = "HF_HUB_OFFLINE is set", "unset it, or name a directory that holds the model"
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
        remedy = "set HF_HOME to a writable directory with enough free space"
    return ModelError(f"cannot download the model {name} ({reason}): {remedy}")
