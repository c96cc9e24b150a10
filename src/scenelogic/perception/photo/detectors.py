"""Adapters from transformers detection checkpoints to Detections."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image

from scenelogic.backends.checkpoint import load_checkpoint
from scenelogic.backends.hub import load_pretrained, read_model_config
from scenelogic.errors import ModelError
from scenelogic.formats.pictures import ImageArray
from scenelogic.perception.photo.detector_names import SCORE_THRESHOLDS
from scenelogic.perception.photo.detr import CALIBRATION, Detr
from scenelogic.perception.photo.detr_network import DetrNetwork, supports_config
from scenelogic.perception.photo.merging import Calibration
from scenelogic.scene.detections import Detections
from scenelogic.scene.photo import COCO_LABELS, normalize_category

# COCO defined these classes and never annotated them. Checkpoints list them, but cannot detect them.
_UNTRAINED_LABELS = {
    *("street sign", "hat", "shoe", "eye glasses", "eyeglasses", "plate"),
    *("mirror", "window", "desk", "door", "blender", "hair brush"),
}
# These apply a softmax over the labels, as DETR does, and are as overconfident. The others score each label alone.
_SOFTMAX_MODEL_TYPES = ("detr", "table-transformer", "yolos")

# Pixel boxes, scores and label indices.
type _Rows = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


class FixedDetector:
    """A closed-vocabulary detector. `labels` maps its output indices to class names."""

    def __init__(self, model: Any, processor: Any, labels: dict[int, str], device: torch.device) -> None:
        self._model, self._processor, self._labels, self._device = model.to(device), processor, labels, device
        has_softmax = model.config.model_type in _SOFTMAX_MODEL_TYPES
        self.calibration = CALIBRATION if has_softmax else _build_calibration(0.5, min_score=0.15)

    def detect_objects(self, image: ImageArray) -> Detections:
        outputs = self._model(**self._processor(images=Image.fromarray(image), return_tensors="pt").to(self._device))
        min_score = self.calibration.min_score
        (result,) = self._processor.post_process_object_detection(
            outputs, threshold=min_score, target_sizes=[image.shape[:2]]
        )
        return _to_detections([(result["boxes"], result["scores"], result["labels"])], self._labels, image, min_score)


class OpenDetector:
    """An open-vocabulary detector."""

    def __init__(self, model: Any, processor: Any, device: torch.device) -> None:
        self._model, self._processor, self._device = model.to(device), processor, device
        threshold = SCORE_THRESHOLDS[model.config.model_type]
        self.calibration = _build_calibration(threshold, min_score=threshold / 3)

    def detect_objects(self, image: ImageArray, names: Sequence[str] = COCO_LABELS) -> Detections:
        score = self._score_tokens if self._model.config.model_type.endswith("grounding-dino") else self._score_names
        rows = list(score(Image.fromarray(image), names))
        return _to_detections(rows, dict(enumerate(names)), image, self.calibration.min_score)

    def _score_names(self, image: Image.Image, names: Sequence[str]) -> Iterator[_Rows]:
        inputs = self._processor(images=image, text=[list(names)], truncation=True, return_tensors="pt")
        options = {"threshold": self.calibration.min_score, "target_sizes": [image.size[::-1]]}
        outputs = self._model(**inputs.to(self._device))
        (result,) = self._processor.post_process_grounded_object_detection(outputs, **options)
        yield result["boxes"], result["scores"], result["labels"]

    def _score_tokens(self, image: Image.Image, names: Sequence[str]) -> Iterator[_Rows]:
        """Score `names` with Grounding DINO's token logits, since its processor would concatenate adjacent names."""
        lengths = [len(self._processor.tokenizer.tokenize(name)) for name in names]
        start = 0
        while start < len(names):
            # The text is a start token, each name with a full stop after it, and an end token.
            ends = np.cumsum(np.add(lengths[start:], 1))
            ends = ends[: max((ends <= self._model.config.max_text_len - 2).sum(), 1)]
            text = " ".join(f"{name}." for name in names[start : start + len(ends)])
            outputs = self._model(**self._processor(images=image, text=text, return_tensors="pt").to(self._device))
            centres, sides = (outputs.pred_boxes[0].cpu() * torch.tensor(image.size * 2)).chunk(2, dim=1)
            boxes, logits = torch.hstack([centres - sides / 2, centres + sides / 2]), outputs.logits[0]
            for index, end in enumerate(ends.tolist(), start):
                scores = logits[:, end - lengths[index] : end].sigmoid().amax(dim=1).cpu()
                yield boxes, scores, torch.full(scores.shape, index)
            start += len(ends)


def load_detector(name: str, device: torch.device) -> tuple[Detr | FixedDetector | OpenDetector, tuple[str, ...]]:
    """Return the detector `name` and its default class names."""
    config = read_model_config(name)
    if supports_config(config):
        labels = _get_trained_labels(config.get("id2label", {}))
        if sorted(labels.values()) == sorted(COCO_LABELS):
            network = load_checkpoint(name, device, torch.float32, partial(DetrNetwork, config=config))
            return Detr(network, labels, device), tuple(labels.values())
    return _load_transformers_detector(name, device)


def _load_transformers_detector(
    name: str, device: torch.device
) -> tuple[FixedDetector | OpenDetector, tuple[str, ...]]:
    import transformers

    config = load_pretrained(transformers.AutoConfig, name)
    if config.model_type in SCORE_THRESHOLDS:
        model = load_pretrained(transformers.AutoModelForZeroShotObjectDetection, name, dtype=torch.float32)
        return OpenDetector(model, load_pretrained(transformers.AutoProcessor, name), device), COCO_LABELS
    if type(config) not in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
        raise ModelError(f"{name} is a {config.model_type} model, not an object detector: choose a detection model")
    labels = _get_trained_labels(config.id2label)
    if not labels:
        raise ModelError(f"the detector {name} has no names for its classes: set id2label in its config.json")
    model = load_pretrained(transformers.AutoModelForObjectDetection, name, dtype=torch.float32)
    names = tuple(dict.fromkeys(labels.values()))
    return FixedDetector(model, load_pretrained(transformers.AutoImageProcessor, name), labels, device), names


def _get_trained_labels(id2label: dict[Any, str]) -> dict[int, str]:
    labels = {int(index): name for index in sorted(id2label, key=int) if (name := normalize_category(id2label[index]))}
    if set(labels.values()) - _UNTRAINED_LABELS == set(COCO_LABELS) and len(id2label) in (91, 92):
        return {index: name for index, name in labels.items() if name not in _UNTRAINED_LABELS}
    return labels


def _build_calibration(threshold: float, min_score: float) -> Calibration:
    """Return a default calibration that maps a score of `threshold` to a probability of 0.5."""
    return Calibration(min_score, bias=-2 * math.log(threshold / (1 - threshold)), score=2.0)


def _to_detections(parts: Sequence[_Rows], labels: dict[int, str], image: ImageArray, min_score: float) -> Detections:
    """Return detections with normalized boxes. Rows with identical boxes become one, with a score for each label."""
    boxes, scores, outputs = (torch.cat(column).cpu().numpy() for column in zip(*parts, strict=True))
    names = tuple(dict.fromkeys(labels.values()))
    kept = np.isin(outputs, list(labels)) & (scores >= min_score) & np.isfinite(boxes).all(axis=1)
    distinct, rows = np.unique(boxes[kept], axis=0, return_inverse=True)
    table = np.zeros((len(distinct), len(names)))
    columns = np.array([names.index(labels[output]) for output in outputs[kept].tolist()], np.intp)
    np.maximum.at(table, (rows.ravel(), columns), scores[kept])
    normalized = (distinct / np.tile(image.shape[1::-1], 2)).clip(0, 1)
    normalized[:, 2:] = np.maximum(normalized[:, 2:], normalized[:, :2])
    return Detections(normalized, table.max(axis=1), labels=names, class_probabilities=table)
