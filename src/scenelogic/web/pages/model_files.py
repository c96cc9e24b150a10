"""Uploaded model files, in place of the server's. Some name a further model, which a visitor must not choose freely."""

import re
from dataclasses import replace
from pathlib import Path

from scenelogic.api import Options
from scenelogic.errors import InputError
from scenelogic.web.context import JobContext
from scenelogic.web.forms import UploadField

CONCEPTS_FIELD = UploadField(
    "concepts", "Taught attributes", help="A file from “Teach attributes”.", flag="--concepts", is_advanced=True
)
WEIGHTS_FIELD = UploadField("weights", "Trained tabletop weights", flag="--weights", is_advanced=True)
EDITOR_FIELD = UploadField(
    "editor", "Trained PixEdit editor", help="Repair and Generate edit with it.", is_advanced=True
)

_OFFICIAL_CHECKPOINT = re.compile(r"PixArt-alpha/PixArt-[\w-]+")


def override_options(context: JobContext, options: Options | None = None, **files: Path | None) -> Options:
    """Return `options`, which default to the server's, with the uploaded model `files` in place of their own."""
    options = options or context.options
    uploaded: dict[str, Path | str] = {name: path for name, path in files.items() if path}
    if concepts := files.get("concepts"):
        _check_encoder(concepts)
    if editor := files.get("editor"):
        if options.image_server:
            raise InputError(f"this server edits through an image server, so it cannot use “{EDITOR_FIELD.label}”")
        _check_checkpoint(context, editor)
        uploaded["editor"] = str(editor)
    return replace(options, **uploaded)  # type: ignore[arg-type]


def _check_encoder(concepts: Path) -> None:
    from scenelogic.perception.concepts.taught import DEFAULT_ENCODER, TaughtConcepts

    if TaughtConcepts.load(concepts).model != DEFAULT_ENCODER:
        raise InputError(f"“{CONCEPTS_FIELD.label}” must have been taught with the encoder {DEFAULT_ENCODER}")


def _check_checkpoint(context: JobContext, editor: Path) -> None:
    """Accept an editor whose checkpoint is PixArt's own, or a pipeline on the server that no visitor uploaded."""
    from scenelogic.backends.pixedit import read_settings

    if editor.suffix.lower() != ".safetensors":
        raise InputError(f"“{EDITOR_FIELD.label}” must be a .safetensors file, not {editor.name}")
    checkpoint = read_settings(editor).checkpoint
    directory = Path(checkpoint)
    is_installed = directory.is_absolute() and (directory / "model_index.json").is_file()
    if is_installed and not directory.resolve().is_relative_to(context.uploads_root):
        return
    if not _OFFICIAL_CHECKPOINT.fullmatch(checkpoint):
        raise InputError(
            f"{editor.name} was trained from the checkpoint {directory.name}, which is neither on this server nor one "
            "of PixArt-alpha's"
        )
