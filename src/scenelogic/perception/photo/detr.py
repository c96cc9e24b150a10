"""COCO-trained DETR, optimized to run several times faster than in transformers."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from scenelogic.formats.pictures import ImageArray
from scenelogic.perception.batches import run_in_batches
from scenelogic.perception.photo.detr_network import DetrNetwork
from scenelogic.perception.photo.merging import Calibration
from scenelogic.scene.detections import Detections

# DETR was trained with short sides from 480 to 800. A 4:3 photo runs at 672 x 512; more does not improve counting.
_INPUT_AREA, _STRIDE, _MAX_SIDE = 576**2, 32, 1344
_MEAN, _STD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)

# A logistic regression of facebook/detr-resnet-50's detections on annotated boxes; docs/photos.md gives the method.
CALIBRATION = Calibration(min_score=0.05, bias=-1.84, score=0.69, overlap=-1.01, size=0.23, first=1.32, support=0.62)


class Detr:
    """`labels` maps the trained output indices of `network` to class names."""

    calibration = CALIBRATION

    def __init__(self, network: DetrNetwork, labels: dict[int, str], device: torch.device) -> None:
        self._network, self._labels, self._device = network, labels, device
        self.batch_size = 1 if device.type == "cpu" else 4  # On a CPU, batching saves less than padding costs.

    def detect_batch(self, images: Sequence[ImageArray]) -> list[Detections]:
        """Return the detections of each of `images`. Images with the same input size share batches."""
        indices_by_size = defaultdict(list)
        for index, image in enumerate(images):
            indices_by_size[_compute_input_size(image)].append(index)
        detections: dict[int, Detections] = {}
        for size, indices in indices_by_size.items():
            resized = [Image.fromarray(images[index]).resize(size, Image.Resampling.BILINEAR) for index in indices]
            queries = run_in_batches(self._compute_queries, np.array(resized), self.batch_size, pad=True)
            detections.update(zip(indices, map(self._decode_queries, queries), strict=True))
        return [detections[index] for index in range(len(images))]

    def _compute_queries(self, batch: ImageArray) -> torch.Tensor:
        pixels = torch.from_numpy((batch.astype(np.float32) / 255 - _MEAN) / _STD).permute(0, 3, 1, 2)
        return self._network.compute_queries(pixels.to(self._device))

    def _decode_queries(self, queries: torch.Tensor) -> Detections:
        scores = self._network.predict_classes(queries).cpu().double().numpy()[:, list(self._labels)]
        centers, sides = np.hsplit(self._network.predict_boxes(queries).cpu().double().numpy(), 2)
        boxes = np.hstack([centers - sides / 2, centers + sides / 2]).clip(0, 1)
        return Detections(boxes, scores.sum(axis=1), labels=tuple(self._labels.values()), class_probabilities=scores)


def _compute_input_size(image: ImageArray) -> tuple[int, int]:
    height, width = image.shape[:2]
    scale = min(math.sqrt(_INPUT_AREA / (width * height)), _MAX_SIDE / max(width, height))
    return max(round(width * scale / _STRIDE), 1) * _STRIDE, max(round(height * scale / _STRIDE), 1) * _STRIDE
