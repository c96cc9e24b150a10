"""Identifies photo detectors without importing torch, so that a cached scene does not need it."""

import json
import os
from contextlib import suppress
from pathlib import Path

from scenelogic.backends.hub import get_model_identity, load_pretrained
from scenelogic.errors import InputError
from scenelogic.formats.records import read_json

DEFAULT_DETECTOR = "facebook/detr-resnet-50"

# The open-vocabulary model types, each with its conventional score threshold.
SCORE_THRESHOLDS = {"owlvit": 0.1, "owlv2": 0.2, "grounding-dino": 0.35, "mm-grounding-dino": 0.35, "omdet-turbo": 0.3}

# Part of every cache key: increment it whenever an image would get another scene, or be routed to another perceiver.
_VERSION = 2


def get_detector_identity(detector: str) -> str:
    """Return a cache key that differs whenever the scenes of `detector` might."""
    return json.dumps(["photo", _VERSION, get_model_identity(detector)])


def is_open_vocabulary(detector: str) -> bool:
    """Return whether `detector` accepts class names at inference time."""
    return detector != DEFAULT_DETECTOR and _read_model_type(detector) in SCORE_THRESHOLDS


def _read_model_type(detector: str) -> object:
    path: object = Path(detector, "config.json")
    if not os.path.isdir(detector):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        from huggingface_hub import try_to_load_from_cache

        with suppress(ValueError, OSError):
            path = try_to_load_from_cache(detector, "config.json")
    if isinstance(path, str | Path):
        with suppress(InputError):
            if isinstance(config := read_json(Path(path), 2**24), dict):
                return str(config.get("model_type"))
    # The model is not cached, or is corrupt: the loader downloads it or raises ModelError.
    from transformers import AutoConfig

    return load_pretrained(AutoConfig, detector).model_type
