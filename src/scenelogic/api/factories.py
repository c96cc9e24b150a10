"""Factories for the models that `Options` names. Each model is cached until its file changes."""

import os
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from scenelogic.api.options import BUILT_IN, Options
from scenelogic.backends.cached_labeller import CachedLabeller
from scenelogic.backends.editing import Editor, Generator
from scenelogic.backends.hub import get_model_identity
from scenelogic.backends.protocols import AnswerScorer, ChatModel, Labeller
from scenelogic.backends.vlm_labeller import DEFAULT_VLM, VlmLabeller
from scenelogic.english import Parse, parse_question
from scenelogic.errors import InputError, translate_os_errors
from scenelogic.formats.files import StrPath
from scenelogic.perception.grounding.models import DEFAULT_EMBEDDER, Embedder, GroundingModels
from scenelogic.perception.photo.detector_names import DEFAULT_DETECTOR, get_detector_identity
from scenelogic.scene import Vocabulary
from scenelogic.storage.cache import DiskCache

if TYPE_CHECKING:
    import torch

    from scenelogic.backends.pipelines import DiffusersModel
    from scenelogic.backends.sam import Sam
    from scenelogic.backends.server_images import ServerImages
    from scenelogic.formats.coco import CocoFile
    from scenelogic.perception.concepts.taught import TaughtConcepts
    from scenelogic.perception.photo.perceiver import PhotoPerceiver
    from scenelogic.perception.tabletop.parser import TabletopParser

# An absolute path and its modification time: the cache key of a model file.
type FileStamp = tuple[Path, int]


def get_device(name: str | None) -> torch.device:
    from scenelogic.perception.devices import choose_device

    return choose_device(name)


def check_device(name: str | None) -> None:
    """Raise if the device `name` is unavailable. The default and the CPU are accepted without importing torch."""
    if name not in (None, "auto", "cpu"):
        get_device(name)


def get_cache(options: Options) -> DiskCache:
    return DiskCache(None if isinstance(options.cache, bool) else Path(options.cache))


def stamp_file(path: StrPath) -> FileStamp:
    with translate_os_errors("read", path):
        return Path(path).absolute(), Path(path).stat().st_mtime_ns


def get_tabletop_parser(options: Options) -> TabletopParser:
    is_routing = options.perceiver == "auto" and not options.weights
    return _load_tabletop_parser(stamp_file(options.weights) if options.weights else None, options.device, is_routing)


@lru_cache(maxsize=4)
def _load_tabletop_parser(weights: FileStamp | None, device_name: str | None, is_routing: bool) -> TabletopParser:
    from scenelogic.perception.tabletop.parser import TabletopParser

    return TabletopParser(weights[0] if weights else None, get_device(device_name), wary=is_routing)


def get_detector_name(options: Options) -> str:
    return options.detector or DEFAULT_DETECTOR


def get_photo_perceiver(options: Options) -> PhotoPerceiver:
    name = get_detector_name(options)
    return _load_photo_perceiver(name, get_detector_identity(name), options.device)


@lru_cache(maxsize=2)
def _load_photo_perceiver(name: str, identity: str, device_name: str | None) -> PhotoPerceiver:
    from scenelogic.perception.photo.perceiver import PhotoPerceiver

    return PhotoPerceiver(name, get_device(device_name))


def get_annotations(path: StrPath) -> CocoFile:
    return _load_annotations(stamp_file(path))


@lru_cache(maxsize=1)
def _load_annotations(file: FileStamp) -> CocoFile:
    from scenelogic.formats.coco import CocoFile

    return CocoFile.load(file[0])


def get_parser(options: Options) -> Callable[[str, Vocabulary], Parse]:
    return _load_learned_parser(stamp_file(options.parser), options.device) if options.parser else parse_question


@lru_cache(maxsize=2)
def _load_learned_parser(file: FileStamp, device_name: str | None) -> Callable[[str, Vocabulary], Parse]:
    from scenelogic.english.learned import LearnedParser

    return LearnedParser.load(file[0], get_device(device_name)).parse


def get_concepts(options: Options) -> TaughtConcepts | None:
    return _load_concepts(stamp_file(options.concepts), options.device) if options.concepts else None


@lru_cache(maxsize=2)
def _load_concepts(file: FileStamp, device_name: str | None) -> TaughtConcepts:
    from scenelogic.perception.concepts.taught import TaughtConcepts

    return TaughtConcepts.load(file[0], get_device(device_name))


def get_chat_model(options: Options) -> ChatModel | None:
    if not isinstance(options.chat, str):
        return options.chat
    key, log = os.environ.get("SCENELOGIC_API_KEY"), Path(options.chat_log) if options.chat_log else None
    return _load_chat_model(options.chat, options.server, key, log, options.device, options.max_tokens)


@lru_cache(maxsize=2)
def _load_chat_model(
    model: str, server: str | None, key: str | None, log: Path | None, device_name: str | None, max_tokens: int | None
) -> ChatModel:
    if server:
        from scenelogic.backends.server_chat import ServerChat

        return ServerChat(server, model, api_key=key, max_tokens=max_tokens, log=log)
    from scenelogic.backends.local_chat import LocalChat

    return LocalChat(model, get_device(device_name), max_tokens=max_tokens, log=log)


def get_labellers(options: Options) -> list[Labeller]:
    """Return the labellers in order of precedence: taught concepts first."""
    models = [model for model in (get_concepts(options), _get_labeller(options.labeller, options)) if model is not None]
    return [CachedLabeller(model, get_cache(options)) for model in models] if options.cache else models


def get_grounding_models(options: Options) -> GroundingModels | None:
    """Return the models of the grounding service, or None if `options.labeller` cannot answer open questions."""
    scorer = _get_labeller(options.labeller or "local", options)
    if not isinstance(scorer, AnswerScorer):
        return None
    name = str(options.embedder or DEFAULT_EMBEDDER)
    embedder = _load_embedder(name, get_model_identity(name), options.device)
    return GroundingModels(scorer, embedder, get_cache(options) if options.cache else None)


def _get_labeller(labeller: str | Labeller | None, options: Options) -> Labeller | None:
    if labeller == "chat" and (model := get_chat_model(options)):
        from scenelogic.backends.chat_labeller import ChatLabeller

        return ChatLabeller(model)
    if labeller == "none":
        return None
    if isinstance(labeller, str | os.PathLike):
        name = DEFAULT_VLM if labeller == "local" else os.fspath(labeller)
        return _load_vlm_labeller(name, get_model_identity(name), options.device)
    return labeller


@lru_cache(maxsize=1)
def _load_vlm_labeller(name: str, identity: str, device_name: str | None) -> Labeller:
    return VlmLabeller(name, partial(get_device, device_name))


@lru_cache(maxsize=1)
def _load_embedder(name: str, identity: str, device_name: str | None) -> Embedder:
    return Embedder(name, partial(get_device, device_name))


def check_options(options: Options) -> None:
    """Validate the device and the files in `options` before a job starts, so that an error is not repeated per item."""
    check_device(options.device)
    if options.weights:
        get_tabletop_parser(options)
    if options.annotations:
        get_annotations(options.annotations)
    get_parser(options)
    get_concepts(options)


def get_generator(options: Options) -> Generator:
    name = BUILT_IN if options.generator is None else options.generator
    if name == BUILT_IN:
        from scenelogic.editing.editors.tabletop import TabletopGenerator

        return TabletopGenerator()
    if isinstance(name, str) and _is_pixedit(name, options):
        raise InputError(f"{name} is a file, as for PixEdit, which only edits: a generator is a directory or a name")
    return _get_image_model(name, options) if isinstance(name, str) else name


def get_editor(options: Options, *, tabletop: bool) -> Editor:
    name = BUILT_IN if options.editor is None else options.editor
    if not isinstance(name, str):
        return name
    if _is_pixedit(name, options):
        return _load_pixedit(stamp_file(name), options.device, options.steps, options.guidance)
    if name != BUILT_IN:
        return _get_image_model(name, options)
    if tabletop:
        from scenelogic.editing.editors.tabletop import TabletopEditor

        return TabletopEditor()
    from scenelogic.editing.editors.photo import PhotoEditor

    return PhotoEditor(lambda: _load_sam(options.segmenter, options.device), get_grounding_models(options))


def _is_pixedit(name: str, options: Options) -> bool:
    return name.lower().endswith(".safetensors") and not options.image_server


@lru_cache(maxsize=1)
def _load_pixedit(file: FileStamp, device_name: str | None, steps: int | None, guidance: float | None) -> Editor:
    from scenelogic.backends.pixedit import PixEdit

    return PixEdit(file[0], get_device(device_name), steps=steps, guidance=guidance)


def _get_image_model(name: str, options: Options) -> DiffusersModel | ServerImages:
    if not options.image_server:
        return _load_pipeline(name, options.device, options.steps, options.size, options.guidance)
    from scenelogic.backends.server_images import ServerImages

    key = os.environ.get("SCENELOGIC_IMAGE_API_KEY")
    return ServerImages(
        options.image_server, name, api_key=key, steps=options.steps, size=options.size, guidance=options.guidance
    )


@lru_cache(maxsize=2)
def _load_pipeline(
    name: str, device_name: str | None, steps: int | None, size: int | None, guidance: float | None
) -> DiffusersModel:
    from scenelogic.backends.pipelines import DiffusersModel

    return DiffusersModel(name, get_device(device_name), steps=steps, size=size, guidance=guidance)


@lru_cache(maxsize=1)
def _load_sam(model: str | None, device_name: str | None) -> Sam:
    from scenelogic.backends.sam import DEFAULT_SAM2, Sam

    return Sam(model or DEFAULT_SAM2, get_device(device_name))
