"""Saves and loads any kind of model. Only a network loads torch."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from scenelogic.errors import InputError, translate_os_errors
from scenelogic.prediction.array_files import read_format_name
from scenelogic.prediction.motion import storage as motion_storage
from scenelogic.prediction.motion.predictor import MotionModel
from scenelogic.prediction.predictor import Model
from scenelogic.prediction.rewriting import storage as rule_storage
from scenelogic.prediction.rewriting.predictor import RuleModel
from scenelogic.storage import FileKind, check_writable

if TYPE_CHECKING:
    import torch

MODEL_FILENAME = "dynamics.safetensors"
FILENAMES = MODEL_FILENAME, rule_storage.RULES_FILENAME


def check_directory(directory: Path) -> None:
    """Raise InputError if a model cannot be written in `directory`, or would replace text that a user wrote."""
    path, rules_path = (directory / name for name in FILENAMES)
    with translate_os_errors("write", directory):
        if not directory.is_dir() and (directory.exists() or not directory.parent.is_dir()):
            cause = "it is a file" if directory.exists() else "its parent directory does not exist"
            raise InputError(f"cannot write a model in {directory}: {cause}")
        if directory.is_dir():
            check_writable(path, FileKind.DYNAMICS_WEIGHTS)
        if rules_path.exists() and (not _holds_rules(path) or rule_storage.read_edited_rules(path) is not None):
            raise InputError(
                f"{rules_path} is not as `learn` wrote it, and would be lost: move it, or choose another directory"
            )


def save_model(model: Model, directory: Path) -> None:
    path, rules_path = (directory / name for name in FILENAMES)
    check_directory(directory)
    with translate_os_errors("write", directory):
        directory.mkdir(exist_ok=True)
        # An interrupted save must not leave the old rules beside a new model.
        rules_path.unlink(missing_ok=True)
    if isinstance(model, RuleModel):
        rule_storage.save_model(model, path)
    elif isinstance(model, MotionModel):
        motion_storage.save_model(model, path)
    else:
        from scenelogic.prediction.cosmos import predictor, storage

        assert isinstance(model, predictor.NetworkModel)
        storage.save_model(model, path)


def load_model(directory: Path, get_device: Callable[[], torch.device]) -> Model:
    path = directory if directory.suffix == ".safetensors" and directory.is_file() else directory / MODEL_FILENAME
    if not path.is_file():
        raise InputError(f"there is no model in {directory}: `scenelogic dynamics learn` makes one")
    match read_format_name(path):
        case rule_storage.FORMAT_NAME:
            return rule_storage.load_model(path)
        case motion_storage.FORMAT_NAME:
            return motion_storage.load_model(path)
    from scenelogic.prediction.cosmos import storage

    return storage.load_model(path, get_device())


def _holds_rules(path: Path) -> bool:
    return path.is_file() and read_format_name(path) == rule_storage.FORMAT_NAME
