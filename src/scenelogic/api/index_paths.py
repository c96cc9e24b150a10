"""The file names of a directory's index, and the migration of indexes that earlier installations wrote."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from scenelogic.api import factories
from scenelogic.api.options import Options
from scenelogic.backends.hub import get_model_identity
from scenelogic.errors import translate_os_errors
from scenelogic.formats.files import StrPath
from scenelogic.perception.grounding.models import DEFAULT_EMBEDDER
from scenelogic.perception.photo.detector_names import get_detector_identity
from scenelogic.retrieval.refresh import has_categories, is_scene_file
from scenelogic.retrieval.store import delete_part, list_index_files, migrate_part
from scenelogic.scene import Vocabulary
from scenelogic.storage.cache import hash_content

_SHIPPED_WEIGHTS = Path(__file__).parent.parent / "weights" / "tabletop.safetensors"


def get_index_stem(directory: Path, options: Options) -> Path:
    """Return the prefix of the files that hold the scenes.

    It has three hashes: of the directory and the options, of the state of the models that the options name, and of the
    state of the shipped tabletop weights, which changes with every installation.
    """
    files = [factories.stamp_file(path) if path else (None, 0) for path in _get_model_files(options)]
    state = hash_content(get_detector_identity(factories.get_detector_name(options)), repr(files))
    shipped = hash_content(repr(None if options.weights else factories.stamp_file(_SHIPPED_WEIGHTS)))
    name = f"{_hash_options(directory, options, options.weights)}-{state[:32]}-{shipped[:16]}"
    return factories.get_cache(options).file("folders", name)


def get_embedding_stem(directory: Path, options: Options) -> Path:
    """Return the prefix of the files that hold the embeddings, which searches with any detector share."""
    name = str(options.embedder or DEFAULT_EMBEDDER)
    prefix = hash_content(_resolve_directory(directory), options.perceiver, name)
    state = hash_content(get_model_identity(name))
    return factories.get_cache(options).file("folders", f"embeddings_{prefix[:32]}-{state[:32]}")


def delete_outdated_indexes(stem: Path, embedding_stem: Path) -> None:
    """Delete the same directory's indexes for earlier states of the models, which would never be read again."""
    for path in list_index_files(stem.with_name(stem.name.partition("-")[0])):
        if not path.name.startswith(stem.name.rpartition("-")[0]) and path.name.count("-") != 2:
            delete_part(path)
    for path in list_index_files(embedding_stem.with_name(embedding_stem.name.partition("-")[0])):
        if not path.name.startswith(embedding_stem.name):
            delete_part(path)


def migrate_index(directory: Path, options: Options, stem: Path) -> None:
    """Move the rows that earlier installations stored for the same directory and options to `stem`."""
    paths = list_index_files(stem.with_name(stem.name.rpartition("-")[0] + "-"))
    # Version 2 names have one hash for the state of all models, shipped or not, so it cannot be compared.
    version_2_prefix = _hash_options(directory, options, options.weights or _SHIPPED_WEIGHTS)
    for path in list_index_files(stem.with_name(version_2_prefix)):
        if path.name.count("-") == 2:
            if _is_newer_than_models(path, options):
                paths.append(path)
            else:
                delete_part(path)
    for path in paths:
        if not path.name.startswith(stem.name):
            migrate_part(path, stem, partial(_is_reusable, options))


def _is_newer_than_models(path: Path, options: Options) -> bool:
    """Return whether no model file that `options` names has changed since `path` was written."""
    files = [Path(file) for file in _get_model_files(options) if file]
    with suppress(OSError):
        if options.detector and os.path.isdir(options.detector):  # noqa: PTH112 (Path.is_dir raises for a long name)
            files += Path(options.detector).iterdir()
        return all(file.stat().st_ctime_ns <= path.stat().st_mtime_ns for file in files)
    return False


def _is_reusable(options: Options, name: str, vocabulary: Vocabulary) -> bool:
    """Return whether a row came from a model other than the shipped weights. Scene files are cheap to read again."""
    return not is_scene_file(name) and (has_categories(vocabulary) or bool(options.weights))


def _get_model_files(options: Options) -> list[StrPath | None]:
    return [options.weights, options.annotations, options.concepts]


def _hash_options(directory: Path, options: Options, weights: StrPath | None) -> str:
    paths = [Path(path).absolute() if path else None for path in (weights, options.annotations, options.concepts)]
    return hash_content(_resolve_directory(directory), repr([options.perceiver, options.detector, *paths]))[:32]


def _resolve_directory(directory: Path) -> str:
    with translate_os_errors("read the directory", directory):
        return str(directory.resolve())
