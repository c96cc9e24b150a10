"""Batches and the loss for the attribute network, with hard example mining."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from scenelogic.formats.pictures import ImageArray
from scenelogic.perception.tabletop import networks
from scenelogic.perception.tabletop.networks import AttributeNetwork, AttributeOutputs, CenterDetector, to_input_tensor
from scenelogic.training.augment import convert_to_grayscale, degrade_image, draw_bars, draw_text, jitter_exposure
from scenelogic.training.examples import RADIUS, STACKED, VALUES, YAW, Examples, Labels, X, Y
from scenelogic.training.negative_examples import paste_random_shape

# The fraction of a batch that is a background crop with a synthetic shape pasted over it.
_NEGATIVE_SHAPE_FRACTION = 0.055
_MIN_WEIGHT, _MAX_LOSS, _LOSS_DECAY = 0.02, 0.5, 0.5
_WEIGHT_REFRESH_STEPS, _MINING_BATCH_SIZE = 8, 32
# The columns of a batch's targets. The augmented label comes last.
_INDEX, _IS_OBJECT, _HAS_COLOR, _IS_DISTILLED, _GEOMETRY, _LABEL = 0, 1, 2, 3, slice(4, 8), slice(8, None)
# The probability of text over a crop of an object, and over a negative crop.
_OBJECT_TEXT_PROBABILITY, _NEGATIVE_TEXT_PROBABILITY = 0.04, 0.25
# The teacher is imitated only on crops where its own loss is under `_MAX_TEACHER_LOSS`.
_TEMPERATURE, _DISTILLATION_WEIGHT, _MAX_TEACHER_LOSS = 4.0, 4.0, 0.2


class CropDataset:
    """Every labelled object, and negatives: the center detector's false positives, and random nearby circles."""

    def __init__(
        self, examples: Examples, detector: CenterDetector, rng: np.random.Generator, device: torch.device
    ) -> None:
        self.examples = examples
        owners, slots = np.nonzero(~np.isnan(examples.labels[:, :, X]))
        negative_owners, circles = _mine_negatives(examples, detector, rng, device)
        negatives = np.zeros((len(circles), examples.labels.shape[2]), np.float32)
        negatives[:, [X, Y, RADIUS]], negatives[:, YAW] = circles, np.nan
        self.owners = np.concatenate([owners, negative_owners])
        self.labels: Labels = np.concatenate([examples.labels[owners, slots], negatives])
        self.object_count = len(owners)
        self._has_no_stack = ~(examples.labels[:, :, STACKED] == 1).any(axis=1)

    def build_batch(self, key: tuple[NDArray[np.intp], np.random.Generator]) -> tuple[ImageArray, NDArray[np.float64]]:
        """Return augmented crops of the indexed circles, and a row of targets for each."""
        indices, rng = key
        count, negative_count = len(indices), round(_NEGATIVE_SHAPE_FRACTION * len(indices))
        if self.object_count < len(self.labels):
            indices[:negative_count] = rng.integers(self.object_count, len(self.labels), negative_count)
        labels, is_object = self.labels[indices], indices < self.object_count

        # Simulated detector errors: mostly small, sometimes large. A few crops are stretched, to regress the aspect.
        geometry = rng.normal(0, [0.07, 0.07, 0.05, 0.015], (count, 4))
        geometry[:, :3] *= np.where(rng.random((count, 1)) < 0.15, [2.2, 2.2, 5.0], 1.0)
        geometry[:, 3] += np.where(rng.random(count) < 0.06, rng.uniform(-0.45, 0.45, count), 0.0)
        labels[:, RADIUS] *= np.exp(-geometry[:, 2])
        labels[:, [X, Y]] -= geometry[:, :2] * labels[:, [RADIUS]]
        windows = zip(self.owners[indices], labels[:, [X, Y, RADIUS]].tolist(), np.exp(geometry[:, 3]), strict=True)
        resampled = []
        text_probabilities = np.where(is_object, _OBJECT_TEXT_PROBABILITY, _NEGATIVE_TEXT_PROBABILITY)
        for (owner, (x, y, radius), aspect), text_probability in zip(windows, text_probabilities, strict=True):
            window = networks.crop_window(self.examples.images[owner], x, y, radius, aspect)
            window = _draw_overlay(window, text_probability, rng)
            resampled.append(networks.resample_window(degrade_image(window, rng)))
        for row in np.flatnonzero(~is_object[:negative_count]):
            resampled[row] = paste_random_shape(resampled[row], rng)
        crops = np.stack([jitter_exposure(crop, rng) for crop in resampled])
        has_color = rng.random(count) > 0.03
        for row in np.flatnonzero(~has_color):
            crops[row] = convert_to_grayscale(crops[row])
        flipped = rng.random(count) < 0.5
        crops[flipped] = crops[flipped, :, ::-1]
        labels[flipped, X] = self.examples.images.shape[2] - labels[flipped, X]
        labels[flipped, YAW] *= -1
        geometry[flipped, 0] *= -1
        is_distilled = self._has_no_stack[self.owners[indices]]
        return crops, np.column_stack([indices, is_object, has_color, is_distilled, geometry, labels])


class HardExampleSampler:
    """Samples the rows of a `CropDataset` in proportion to their recent loss."""

    def __init__(self, row_count: int, batch_size: int) -> None:
        self._batch_size, self._batch_count = batch_size, 0
        self._losses = np.full(row_count, _MAX_LOSS / 2)
        self._is_sampled = np.zeros(row_count, bool)
        self._cumulative_weights = np.zeros(row_count)

    def sample_indices(self, rng: np.random.Generator) -> NDArray[np.intp]:
        if self._batch_count % _WEIGHT_REFRESH_STEPS == 0:
            self._cumulative_weights = np.cumsum(self._losses + _MIN_WEIGHT)
        self._batch_count += 1
        return np.searchsorted(self._cumulative_weights, rng.uniform(0, self._cumulative_weights[-1], self._batch_size))

    def record_losses(self, indices: NDArray[np.intp], losses: NDArray[np.float32]) -> None:
        decay = _LOSS_DECAY * self._is_sampled[indices]
        self._losses[indices] = decay * self._losses[indices] + (1 - decay) * np.minimum(losses, _MAX_LOSS)
        self._is_sampled[indices] = True


def compute_attribute_loss(
    network: AttributeNetwork,
    crops: Tensor,
    targets: Tensor,
    sampler: HardExampleSampler,
    color_index: int,
    teacher: AttributeNetwork | None = None,
) -> Tensor:
    """Return the batch's loss, and record each crop's in `sampler`.

    Args:
        network: The network in training.
        crops: The crops from `CropDataset.build_batch`.
        targets: Their targets.
        sampler: The sampler that chose the crops.
        color_index: The index of the colour attribute.
        teacher: A network whose logits are distilled on crops from images without stacks.
    """
    indices, circles = targets[:, _INDEX].long().numpy(), targets[:, _LABEL][:, [X, Y, RADIUS]].float().numpy()
    device = network.gather.weight.device
    targets = targets.float().to(device)
    images, positions = to_input_tensor(crops.numpy(), device), networks.to_position_tensor(circles, device)
    outputs = network(images, positions)
    labels, is_object = targets[:, _LABEL], targets[:, _IS_OBJECT]
    errors = _compute_classification_losses(outputs, targets, color_index)
    position_errors = functional.smooth_l1_loss(outputs.geometry, targets[:, _GEOMETRY], reduction="none", beta=0.02)
    yaws = 4 * labels[:, YAW]
    yaw_targets = torch.stack([yaws.sin(), yaws.cos()], 1).nan_to_num()
    yaw_errors = (outputs.rotation - yaw_targets).square().sum(1) * ~yaws.isnan()
    sampler.record_losses(indices, errors.detach().cpu().numpy())
    loss = torch.mean(errors + is_object * position_errors.sum(1) + 0.1 * yaw_errors)
    if teacher and (rows := targets[:, _IS_DISTILLED] == 1).any():
        with torch.no_grad():
            expected = teacher(images[rows], positions[rows])
        is_reliable = _compute_classification_losses(expected, targets[rows], color_index) < _MAX_TEACHER_LOSS
        divergences = _compute_divergences(outputs, rows, expected, is_object[rows])
        loss = loss + _DISTILLATION_WEIGHT * (divergences * is_reliable).sum() / len(targets)
    return loss


def _compute_classification_losses(outputs: AttributeOutputs, targets: Tensor, color_index: int) -> Tensor:
    """Return each crop's cross-entropy for existence and, if it shows an object, for stacking and the attributes."""
    labels, is_object = targets[:, _LABEL], targets[:, _IS_OBJECT]
    stacked = labels[:, STACKED, None].expand_as(outputs.stacked)
    errors = functional.binary_cross_entropy_with_logits(outputs.stacked, stacked, reduction="none").sum(1)
    for column, logits in enumerate(outputs.attributes):
        cross_entropy = functional.cross_entropy(logits, labels[:, VALUES + column].long(), reduction="none")
        errors = errors + (cross_entropy * targets[:, _HAS_COLOR] if column == color_index else cross_entropy)
    existence_errors = functional.binary_cross_entropy_with_logits(outputs.existence, is_object, reduction="none")
    return is_object * errors + existence_errors


def _compute_divergences(
    outputs: AttributeOutputs, rows: Tensor, expected: AttributeOutputs, is_object: Tensor
) -> Tensor:
    """Return the KL divergence from `expected` of each of the `rows` of `outputs`, at `_TEMPERATURE`."""

    def compute_divergence(logits: Tensor, expected_logits: Tensor) -> Tensor:
        actual, target = (functional.log_softmax(part / _TEMPERATURE, 1) for part in (logits[rows], expected_logits))
        return functional.kl_div(actual, target, reduction="none", log_target=True).sum(1)

    existence = (functional.pad(result.existence[:, None], (0, 1)) for result in (outputs, expected))
    attributes = sum(map(compute_divergence, outputs.attributes, expected.attributes, strict=True))
    return compute_divergence(*existence) + is_object * attributes


def _draw_overlay(window: ImageArray, text_probability: float, rng: np.random.Generator) -> ImageArray:
    choice = rng.random()
    if choice < text_probability:
        return draw_text(window, rng)
    return draw_bars(window, rng, max_fraction=0.5, side_count=1) if choice > 0.97 else window


@torch.inference_mode()
def _mine_negatives(
    examples: Examples, detector: CenterDetector, rng: np.random.Generator, device: torch.device
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    owners, negatives = [], []
    for start in range(0, len(examples.images), _MINING_BATCH_SIZE):
        images = np.stack(list(map(networks.downscale_image, examples.images[start : start + _MINING_BATCH_SIZE])))
        results = networks.detect_centers(detector(to_input_tensor(images, device)), min_logit=-3.5, max_count=16)
        for index, detections in enumerate(results, start):
            objects, circles = examples.get_objects(index), networks.to_circles(detections)
            if len(objects):
                x, y, radius = objects[rng.integers(len(objects)), [X, Y, RADIUS]]
                nearby = x + rng.normal(0, radius), y + rng.normal(0, radius), rng.choice(objects[:, RADIUS])
                circles = np.vstack([circles, nearby], dtype=np.float32)
            distances = np.linalg.norm(circles[:, None, :2] - objects[:, [X, Y]], axis=2)
            is_negative = (distances > 0.65 * np.minimum(objects[:, RADIUS], 1.3 * circles[:, 2:])).all(axis=1)
            negatives.append(circles[is_negative])
            owners += [index] * int(is_negative.sum())
    return np.array(owners, np.intp), np.concatenate(negatives)
