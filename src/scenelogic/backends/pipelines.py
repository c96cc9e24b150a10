"""A Generator and Editor for any diffusers pipeline."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from scenelogic.backends.editing import CannotEditError, Edit, validate_settings
from scenelogic.backends.hub import load_pretrained
from scenelogic.backends.model_errors import translate_model_errors
from scenelogic.backends.precision import select_dtype
from scenelogic.backends.views import resize_image, scale_to_area
from scenelogic.errors import InputError, ModelError, translate_missing_extras
from scenelogic.formats.pictures import ImageArray, read_picture

# Steps and guidance of `is_distilled` checkpoints, whose pipelines default to the base models' values.
_DISTILLED_DEFAULTS = {"Flux2KleinPipeline": (4, 1.0), "Krea2Pipeline": (8, 0.0)}
_REMEDY = "check its size and steps"


@dataclass(eq=False)
class DiffusersModel:
    """`name` is a hub name or a directory. A setting of None uses the pipeline's default.

    `size` is the side of a generated image. An edit runs at that area, with the aspect ratio of its input.
    """

    name: str
    device: torch.device
    _: KW_ONLY
    steps: int | None = None
    size: int | None = None
    guidance: float | None = None

    def __post_init__(self) -> None:
        validate_settings(self.steps, self.size, self.guidance)

    def generate(self, prompt: str, seed: int = 0) -> ImageArray:
        remedy = "it may only edit images, so name another generator" if "image" in self._parameters else _REMEDY
        with translate_model_errors(self.name, remedy):
            image = self._run_pipeline(prompt, seed, width=self.size, height=self.size)
        if image is None:
            raise ModelError(f"the safety checker of {self.name} withheld the image: try another seed or prompt")
        return image

    def edit(self, picture: ImageArray, edit: Edit, seed: int = 0) -> ImageArray:
        if "image" not in self._parameters or "mask_image" in self._parameters:
            problem = "needs a mask" if "mask_image" in self._parameters else "takes no image"
            remedy = "name an editor that follows instructions, such as timbrooks/instruct-pix2pix"
            raise InputError(f"{self.name} is a {type(self._pipeline).__name__}, which {problem}: {remedy}")
        width, height = scale_to_area(picture, (self.size or self._get_native_side()) ** 2)
        inputs = {"image": Image.fromarray(resize_image(picture, width, height)), "width": width, "height": height}
        with translate_model_errors(self.name, _REMEDY):
            # FLUX Kontext generates a square unless it is given a size, and then scales that size to `max_area`.
            edited = self._run_pipeline(edit.instruction, seed, max_area=width * height, **inputs)
        if edited is None:
            raise CannotEditError(f"the safety checker of {self.name} withheld the edited image")
        return resize_image(edited, picture.shape[1], picture.shape[0])

    @cached_property
    def _pipeline(self) -> Any:
        pipeline = load_pipeline(self.name, dtype=select_dtype(self.device))
        with translate_model_errors(self.name):
            networks = [network for network in pipeline.components.values() if isinstance(network, torch.nn.Module)]
            byte_count = sum(weight.nbytes for network in networks for weight in network.parameters())
            if self.device.type == "cuda" and byte_count > 0.7 * torch.cuda.mem_get_info(self.device)[0]:
                pipeline.enable_model_cpu_offload(device=self.device)
            else:
                pipeline.to(self.device)
        return pipeline

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        parameters = inspect.signature(self._pipeline.__call__).parameters
        if "prompt" not in parameters:
            raise InputError(f"{self.name} is a {type(self._pipeline).__name__}, which takes no prompt: name another")
        return parameters

    def _get_native_side(self) -> int:
        pipeline = self._pipeline
        network = getattr(pipeline, "unet", None) or getattr(pipeline, "transformer", None)
        size = getattr(pipeline, "default_sample_size", None) or getattr(network, "config", {}).get("sample_size")
        return int(size * getattr(pipeline, "vae_scale_factor", 1)) if isinstance(size, int) else 1024

    def _run_pipeline(self, prompt: str, seed: int, **inputs: Any) -> ImageArray | None:
        """Return the pipeline's image, or None if its safety checker rejected it."""
        # Qwen-Image's guidance parameter is `true_cfg_scale`, which has no effect without a negative prompt.
        true_scale = self._parameters.get("true_cfg_scale")
        is_true_cfg = true_scale is not None and true_scale.default > 1
        defaults = _DISTILLED_DEFAULTS if self._pipeline.config.get("is_distilled") else {}
        steps, guidance = defaults.get(type(self._pipeline).__name__, (None, None))
        arguments = inputs | {
            "prompt": prompt,
            "num_inference_steps": self.steps or steps,
            "true_cfg_scale" if is_true_cfg else "guidance_scale": guidance if self.guidance is None else self.guidance,
            "negative_prompt": " " if is_true_cfg else None,
            "generator": torch.Generator().manual_seed(seed),  # A CPU generator gives the same noise on every device.
            "output_type": "np",
        }
        accepted = {key: value for key, value in arguments.items() if key in self._parameters and value is not None}
        output = self._pipeline(**accepted)
        is_rejected = any(getattr(output, "nsfw_content_detected", None) or ())
        return None if is_rejected else to_image_array(output.images[0], self.name)


def load_pipeline(name: str, **kwargs: Any) -> Any:
    if os.path.isdir(name) and not Path(name, "model_index.json").is_file():  # noqa: PTH112 (see hub.py)
        raise InputError(f"{name} is not a diffusers pipeline: it has no model_index.json")
    with translate_missing_extras():
        from diffusers import DiffusionPipeline
    pipeline = load_pretrained(DiffusionPipeline, name, use_safetensors=True, **kwargs)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def to_image_array(levels: Any, name: str) -> ImageArray:
    """Convert the (height, width, 3) output of the model `name`, with `levels` from 0 to 1, to 8 bits."""
    if not np.isfinite(levels).all():
        raise ModelError(f"{name} returned values that are not finite: its weights are damaged, or it overflowed")
    return read_picture(np.clip(levels, 0, 1))
