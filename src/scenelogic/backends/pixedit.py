"""PixEdit: a PixArt transformer that is also conditioned on the source image."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from scenelogic.backends.editing import MAX_SIDE, Edit, validate_settings
from scenelogic.backends.model_errors import translate_model_errors
from scenelogic.backends.pipelines import load_pipeline, to_image_array
from scenelogic.backends.precision import enable_autocast, select_dtype
from scenelogic.backends.views import resize_image
from scenelogic.backends.weights import WeightsFormat
from scenelogic.errors import InputError, translate_missing_extras
from scenelogic.formats.pictures import ImageArray

_FORMAT = WeightsFormat("scenelogic-pixedit", "1", "a PixEdit editor", "train pixedit --help")

_DEFAULT_STEPS, _MAX_TOKENS = 14, 120


@dataclass(frozen=True)
class PixEditSettings:
    """Stored with the weights. `checkpoint` supplies the text encoder, the autoencoder and the scheduler."""

    checkpoint: str
    size: Annotated[int, Field(ge=1, le=MAX_SIDE)]
    guidance: float = 4.5
    picture_guidance: float = 1.5


class Denoiser:
    """The components of a PixArt pipeline that training and editing share. Images are resized to `size` squared."""

    def __init__(self, pipeline: Any, size: int, device: torch.device) -> None:
        self.pipeline, self.size, self.device = pipeline.to(device), size, device
        self.channels: int = pipeline.vae.config.latent_channels
        self.scale: float = pipeline.vae.config.scaling_factor
        self._embed_text = lru_cache(maxsize=4096)(self._run_text_encoder)

    def encode_images(self, images: Sequence[ImageArray]) -> Tensor:
        """Return the mode of the autoencoder's latent distribution, without the scaling factor."""
        pixels = torch.from_numpy(np.stack([resize_image(image, self.size, self.size) for image in images])).to(
            self.device
        )
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            latents: Tensor = self.pipeline.vae.encode(pixels.permute(0, 3, 1, 2) / 127.5 - 1).latent_dist.mode()
        return latents

    def predict(self, noisy: Tensor, sources: Tensor, instructions: Sequence[str], timesteps: Tensor) -> Tensor:
        """Return the scheduler's prediction type, which is the noise for the official PixArt checkpoints."""
        embedded = [self._embed_text(instruction) for instruction in instructions]
        embeddings = nn.utils.rnn.pad_sequence(embedded, batch_first=True)
        mask = torch.arange(embeddings.shape[1]) < torch.tensor(list(map(len, embedded)))[:, None]
        ones = noisy.new_ones(len(noisy), 1)
        output: Tensor = self.pipeline.transformer(
            torch.cat([noisy, sources], dim=1),
            encoder_hidden_states=embeddings.to(noisy),
            encoder_attention_mask=mask.to(noisy),
            timestep=timesteps,
            # Only PixArt-alpha at 1,024 pixels reads these.
            added_cond_kwargs={"resolution": ones.expand(-1, 2) * self.size, "aspect_ratio": ones},
        ).sample
        return output[:, : self.channels].float()  # The rest is a learned variance.

    def _run_text_encoder(self, instruction: str) -> Tensor:
        text = instruction.encode(errors="replace").decode().lower().strip()
        tokens = self.pipeline.tokenizer(text, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt")
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            embeddings: Tensor = self.pipeline.text_encoder(tokens.input_ids.to(self.device))[0]
        return embeddings[0].cpu()


@dataclass(eq=False)
class PixEdit:
    """An Editor with weights from `train pixedit`. A guidance of None uses the value stored at `path`."""

    path: Path
    device: torch.device
    _: KW_ONLY
    steps: int | None = None
    guidance: float | None = None
    picture_guidance: float | None = None

    def __post_init__(self) -> None:
        validate_settings(self.steps, None, self.guidance, self.picture_guidance)
        self.path, self.steps = Path(self.path), self.steps or _DEFAULT_STEPS

    def edit(self, picture: ImageArray, edit: Edit, seed: int = 0) -> ImageArray:
        denoiser, _ = self._components
        generator = torch.Generator().manual_seed(seed)
        with translate_model_errors(str(self.path)), torch.inference_mode():
            source = denoiser.encode_images([picture])
            scheduler = type(denoiser.pipeline.scheduler).from_config(denoiser.pipeline.scheduler.config)
            scheduler.set_timesteps(self.steps, device=self.device)
            options = denoiser.pipeline.prepare_extra_step_kwargs(generator, 0.0)
            latents = torch.randn(source.shape, generator=generator).to(self.device) * scheduler.init_noise_sigma
            for timestep in scheduler.timesteps:
                noisy = scheduler.scale_model_input(latents, timestep)
                guided = self._apply_guidance(noisy, source, edit.instruction, timestep)
                latents = scheduler.step(guided, timestep, latents, **options).prev_sample
            pixels = denoiser.pipeline.vae.decode(latents / denoiser.scale).sample[0].permute(1, 2, 0)
        return resize_image(to_image_array(pixels.cpu().numpy() / 2 + 0.5, str(self.path)), *picture.shape[1::-1])

    def _apply_guidance(self, noisy: Tensor, source: Tensor, instruction: str, timestep: Tensor) -> Tensor:
        denoiser, settings = self._components
        text_scale = settings.guidance if self.guidance is None else self.guidance
        image_scale = settings.picture_guidance if self.picture_guidance is None else self.picture_guidance
        sources = torch.cat([torch.zeros_like(source), source, source])
        with enable_autocast(self.device):
            passes = denoiser.predict(noisy.expand_as(sources), sources, ["", "", instruction], timestep.expand(3))
        baseline, image_only, both = passes.chunk(3)
        return baseline + image_scale * (image_only - baseline) + text_scale * (both - image_only)

    @cached_property
    def _components(self) -> tuple[Denoiser, PixEditSettings]:
        stored = _FORMAT.read(self.path)
        transformer = stored.network(lambda: _build_transformer(json.loads(stored.metadata["transformer"])))
        settings = stored.record("settings", PixEditSettings)
        pipeline = load_pixart(self._find_checkpoint(settings.checkpoint), self.device, transformer=transformer)
        with translate_model_errors(str(self.path)):
            return Denoiser(pipeline, settings.size, self.device), settings

    def _find_checkpoint(self, checkpoint: str) -> str:
        """Return `checkpoint`, or the directory of the same name beside `path` if both were moved."""
        original = Path(checkpoint)
        if not original.is_absolute() or original.is_dir():
            return checkpoint
        if not (sibling := self.path.parent / original.name).is_dir():
            remedy = f"put it back at {original}, or beside the editor as {original.name}"
            raise InputError(f"{self.path} needs the checkpoint that it was trained from: {remedy}")
        return str(sibling)


def read_settings(path: Path) -> PixEditSettings:
    return _FORMAT.read(path).record("settings", PixEditSettings)


def load_pixart(name: str, device: torch.device, **components: Any) -> Any:
    # Only the text encoder, by far the largest component, is both frozen and insensitive to rounding.
    pipeline = load_pipeline(name, dtype={"text_encoder": select_dtype(device), "default": torch.float32}, **components)
    if (kind := type(pipeline).__name__) not in ("PixArtAlphaPipeline", "PixArtSigmaPipeline"):
        raise InputError(f"{name} is a {kind}, not PixArt: name one like PixArt-alpha/PixArt-Sigma-XL-2-1024-MS")
    return pipeline


def add_source_channels(transformer: Any) -> None:
    """Double the input channels of `transformer`. The new weights are zero, so its output is unchanged."""
    patches, config = transformer.pos_embed.proj, transformer.config
    patches.weight = nn.Parameter(torch.cat([patches.weight, torch.zeros_like(patches.weight)], dim=1).detach())
    patches.in_channels *= 2
    transformer.register_to_config(in_channels=2 * config.in_channels, out_channels=transformer.out_channels)


def save_pixedit(path: Path, transformer: Any, settings: PixEditSettings) -> None:
    config = {name: value for name, value in transformer.config.items() if not name.startswith("_")}
    _FORMAT.save(path, transformer, {"transformer": json.dumps(config), "settings": json.dumps(vars(settings))})


def _build_transformer(config: Mapping[str, Any]) -> nn.Module:
    with translate_missing_extras():
        from diffusers import PixArtTransformer2DModel
    transformer: nn.Module = PixArtTransformer2DModel.from_config(dict(config))
    return transformer
