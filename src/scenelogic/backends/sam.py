"""SAM and SAM 2: masks for box and point prompts. The encoder dominates the cost, so it runs once per image."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.nn.functional import interpolate, pad

from scenelogic.backends.hub import load_pretrained
from scenelogic.backends.precision import select_dtype
from scenelogic.formats.pictures import ImageArray
from scenelogic.scene import Box
from scenelogic.scene.detections import Detections

DEFAULT_SAM = "facebook/sam-vit-base"
DEFAULT_SAM2 = "facebook/sam2.1-hiera-tiny"

_MEAN, _STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_PROMPT_BATCH_SIZE = 16
# A mask is speckled if its area at a logit of 1 is under this fraction of its area at -1. Decoding it again, with
# itself as the mask prompt, resolves the undecided pixels.
_MIN_STABILITY = 0.85
# The side of the encoder's input: two attention windows for SAM, and three for SAM 2. Both were trained at 1024,
# which takes several times as long and is better only for small objects.
_SAM_SIDE, _SAM2_SIDE = 448, 672


class Embedding(NamedTuple):
    """The encoder's features for an image of `size` (width, height).

    `extent` is the size of the encoder's square input in the image's pixels. `fine_features` are those of SAM 2 at
    strides 4 and 8.
    """

    features: torch.Tensor
    size: tuple[int, int]
    extent: tuple[int, int]
    fine_features: tuple[torch.Tensor, ...] = ()


class Sam:
    """Runs a SAM or a SAM 2 checkpoint at a reduced resolution."""

    def __init__(self, model: str = DEFAULT_SAM, device: torch.device | str = "cpu") -> None:
        import transformers

        self.device = torch.device(device)
        self._is_sam2 = load_pretrained(transformers.AutoConfig, model).model_type.startswith("sam2")
        model_class = transformers.Sam2Model if self._is_sam2 else transformers.SamModel
        self._model = load_pretrained(model_class, model).to(self.device).eval()
        self._dtype = select_dtype(self.device)
        self._model.vision_encoder.to(self._dtype)

    @torch.inference_mode()
    def embed(self, image: ImageArray) -> Embedding:
        """Run the encoder. As in their training, SAM pads `image` to a square, and SAM 2 stretches it."""
        size = image.shape[1], image.shape[0]
        extent, input_side = (size, _SAM2_SIDE) if self._is_sam2 else ((max(size), max(size)), _SAM_SIDE)
        width, height = (max(round(side * input_side / total), 1) for side, total in zip(size, extent, strict=True))
        resized = np.array(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))
        pixels = ((torch.from_numpy(resized) - torch.tensor(_MEAN)) / torch.tensor(_STD)).permute(2, 0, 1)[None]
        pixels = pad(pixels, (0, input_side - width, 0, input_side - height)).to(self.device, self._dtype)
        features, *fine_features = self._encode_sam2(pixels) if self._is_sam2 else [self._encode_sam(pixels)]
        return Embedding(features, size, extent, tuple(fine_features))

    def _encode_sam(self, pixels: torch.Tensor) -> torch.Tensor:
        # The encoder's own `forward` accepts only the size that it was trained at.
        encoder = self._model.vision_encoder
        patches = encoder.patch_embed.projection(pixels)
        positions = interpolate(encoder.pos_embed.permute(0, 3, 1, 2).float(), patches.shape[2:], mode="bicubic")
        states = (patches + positions.to(self._dtype)).permute(0, 2, 3, 1).contiguous()
        for layer in encoder.layers:
            states = layer(states)
        features: torch.Tensor = encoder.neck(states)
        return features.float()

    def _encode_sam2(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        """Return the features at strides 16, 4 and 8."""
        model, decoder = self._model, self._model.mask_decoder
        fine, medium, coarse = (level.float() for level in model.vision_encoder(pixels).fpn_hidden_states)
        return [coarse + model.no_memory_embedding.view(1, -1, 1, 1), decoder.conv_s0(fine), decoder.conv_s1(medium)]

    def segment_boxes(self, embedding: Embedding, boxes: Sequence[Box]) -> NDArray[np.bool_]:
        """Return the mask of the object in each of `boxes`, as (box, height, width)."""
        return np.asarray(self.segment_objects(embedding, np.reshape(boxes, (-1, 4))).masks)

    def segment_points(self, embedding: Embedding, points: Sequence[tuple[float, float]]) -> tuple[NDArray[Any], ...]:
        """Return three masks for each of `points`, as (point, 3, height, width), and the predicted IoU of each."""
        detections = self.segment_objects(embedding, np.reshape(points, (-1, 2)))
        masks = np.asarray(detections.masks).reshape(-1, 3, *embedding.size[::-1])
        return masks, detections.data["predicted_iou"].reshape(-1, 3)

    @torch.inference_mode()
    def segment_objects(self, embedding: Embedding, prompts: NDArray[np.float64]) -> Detections:
        """Return one detection for each box in `prompts`, or three for each point. `predicted_iou` can exceed 1."""
        model, grid_size, has_boxes = self._model, embedding.features.shape[-1], prompts.shape[1] == 4
        masks = np.zeros((len(prompts), 1 if has_boxes else 3, *embedding.size[::-1]), np.bool_)
        ious = np.zeros(masks.shape[:2], np.float32)
        scale = model.config.prompt_encoder_config.image_size / np.resize(embedding.extent, prompts.shape[1])
        skips = {"high_resolution_features": embedding.fine_features} if self._is_sam2 else {}
        steps = (torch.arange(grid_size, device=self.device) + 0.5) / grid_size
        positions = model.shared_image_embedding(torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1))
        decode = partial(
            model.mask_decoder,
            image_embeddings=embedding.features,
            image_positional_embeddings=positions.permute(2, 0, 1)[None],
            multimask_output=not has_boxes,
            **skips,
        )
        for start in range(0, len(prompts), _PROMPT_BATCH_SIZE):
            rows = slice(start, start + _PROMPT_BATCH_SIZE)
            batch = torch.tensor(prompts[rows] * scale, dtype=torch.float32, device=self.device)[None]
            labels = torch.ones_like(batch[..., :1], dtype=torch.int)
            arguments = (None, None, batch) if has_boxes else (batch[:, :, None], labels, None)
            sparse, dense = model.prompt_encoder(*arguments, None)
            logits, batch_ious, *_ = decode(sparse_prompt_embeddings=sparse, dense_prompt_embeddings=dense[..., :1, :1])
            ious[rows] = batch_ious[0].cpu().numpy()
            for row, mask_logits in enumerate(logits[0], start):
                if has_boxes and (mask_logits > 1).sum() < _MIN_STABILITY * (mask_logits > -1).sum():
                    [[mask_logits]], *_ = decode(
                        sparse_prompt_embeddings=sparse[:, [row - start]],
                        dense_prompt_embeddings=model.prompt_encoder.mask_embed(mask_logits[None]),
                    )
                square = interpolate(mask_logits[None], embedding.extent[::-1], mode="bilinear")[0]
                masks[row] = (square[:, : embedding.size[1], : embedding.size[0]] > 0).cpu().numpy()
        confidence = np.nan_to_num(ious).clip(0, 1).astype(float).ravel()
        return Detections.from_masks(masks.reshape(-1, *masks.shape[2:]), confidence, predicted_iou=ious.ravel())
