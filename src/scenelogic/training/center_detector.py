"""Batches and the loss for the center detector, which predicts a heatmap as in CenterNet."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from scenelogic.formats.pictures import ImageArray
from scenelogic.perception.tabletop import networks
from scenelogic.perception.tabletop.networks import CELL_SIZE, DOWNSCALE_FACTOR, TYPICAL_RADIUS, CenterDetector
from scenelogic.training.augment import convert_to_grayscale, degrade_image, draw_bars, draw_text, jitter_exposure
from scenelogic.training.examples import RADIUS, STACKED, Examples, X, Y

# The size of a training crop. An image's margins are mostly empty floor, and cost as much as the rest.
_VIEW_SIZE = 384, 256


def build_detector_batch(
    examples: Examples, size: int, rng: np.random.Generator
) -> tuple[ImageArray, NDArray[np.float32]]:
    """Return `size` augmented images and their target maps."""
    samples = [_build_sample(examples, int(index), rng) for index in rng.integers(len(examples.images), size=size)]
    return np.stack([image for image, _ in samples]), np.stack([target for _, target in samples])


def compute_detector_loss(network: CenterDetector, images: Tensor, targets: Tensor, device: torch.device) -> Tensor:
    cells, targets = network(networks.to_input_tensor(images.numpy(), device)), targets.to(device)
    logits, heat = cells[:, 0], targets[:, 0]
    scores, is_centre = logits.sigmoid(), heat == 1
    positive_loss = -functional.logsigmoid(logits) * (1 - scores) ** 2
    negative_loss = -functional.logsigmoid(-logits) * scores**2 * (1 - heat) ** 4
    errors = (cells[:, 1:4] - targets[:, 1:4]).abs() * cells.new_tensor([0.5, 0.5, 2.0]).view(3, 1, 1)
    stacked_logits = cells[:, 4:]
    stacked_targets = targets[:, 4:].expand_as(stacked_logits)
    stack_errors = functional.binary_cross_entropy_with_logits(stacked_logits, stacked_targets, reduction="none")
    weights = heat * (heat > 0.3)
    loss = torch.where(is_centre, positive_loss, negative_loss).sum() / is_centre.sum().clamp(min=1)
    return torch.add(loss, ((errors.sum(1) + stack_errors.sum(1)) * weights).sum() / weights.sum().clamp(min=1))


def _build_sample(examples: Examples, index: int, rng: np.random.Generator) -> tuple[ImageArray, NDArray[np.float32]]:
    image, objects = examples.images[index], examples.get_objects(index)
    scale = np.exp(rng.normal(0, 0.05 if rng.random() < 0.75 else 0.18)) * np.array([rng.choice([-1, 1]), 1])
    center = np.array(image.shape[1::-1]) / 2 + rng.uniform([-70, -60], [70, 40])
    shift = np.divide(_VIEW_SIZE, 2) - center * scale
    warp = np.column_stack([np.diag(scale), shift / DOWNSCALE_FACTOR + (scale - 1) / 2])
    view = _VIEW_SIZE[0] // DOWNSCALE_FACTOR, _VIEW_SIZE[1] // DOWNSCALE_FACTOR
    if rng.random() < 0.12:
        image = draw_bars(image, rng, max_fraction=0.2, side_count=int(rng.integers(1, 5)))
    if rng.random() < 0.3:
        image = draw_text(image, rng)
    if rng.random() < 0.5:
        image = degrade_image(image, rng)
    warped = cv2.warpAffine(networks.downscale_image(image), warp, view, borderMode=cv2.BORDER_REPLICATE)

    target = np.zeros((5, _VIEW_SIZE[1] // CELL_SIZE, _VIEW_SIZE[0] // CELL_SIZE), np.float32)
    rows, columns = np.indices(target.shape[1:]) + 0.5
    centres = (objects[:, [X, Y]] * scale + shift) / CELL_SIZE
    log_radii = np.log(objects[:, RADIUS] * scale[1] / TYPICAL_RADIUS)
    for (x, y), log_radius, stacked in zip(centres, log_radii, objects[:, STACKED], strict=True):
        heat = np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 2)
        if 0 <= x < target.shape[2] and 0 <= y < target.shape[1]:
            heat[int(y), int(x)] = 1
        expected = np.stack([heat, x - columns, y - rows, np.full_like(heat, log_radius), np.full_like(heat, stacked)])
        np.copyto(target, expected, where=heat > target[0])
    result = jitter_exposure(np.asarray(warped, np.uint8), rng)
    return convert_to_grayscale(result) if rng.random() < 0.04 else result, target
