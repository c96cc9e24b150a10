"""Converts a photo to a Scene, with objects from a pretrained detector and colors from their pixels."""

from collections.abc import Sequence

import cv2
import torch

from scenelogic.backends.model_errors import translate_model_errors
from scenelogic.errors import InputError, quote_text
from scenelogic.formats.pictures import ImageArray
from scenelogic.perception.photo.colors import estimate_colors
from scenelogic.perception.photo.detectors import OpenDetector, load_detector
from scenelogic.perception.photo.detr import Detr
from scenelogic.perception.photo.merging import merge_detections
from scenelogic.scene import MAX_OBJECTS, Box, Scene, SceneObject
from scenelogic.scene.detections import Detections
from scenelogic.scene.photo import build_photo_scene, build_photo_vocabulary, find_new_categories

# No detector uses a larger input, and their own resizing takes gigabytes for a phone's photo.
_MAX_SIDE = 1600


class PhotoPerceiver:
    """Loads `detector` on construction, so reuse one instance for many images."""

    def __init__(self, detector: str, device: torch.device) -> None:
        self._name = detector
        self._detector, self._labels = load_detector(detector, device)
        self.vocabulary = build_photo_vocabulary(self._labels)

    def perceive_batch(self, images: Sequence[ImageArray], names: tuple[str, ...] = ()) -> list[Scene]:
        """Return each image's scene, most confident object first. `names` extends the detector's classes."""
        extra, resized = tuple(sorted(find_new_categories(names, self._labels))), list(map(_limit_size, images))
        inputs = zip(images, resized, self._run_detector(resized, extra), strict=True)
        return [self._build_scene(image, small, passes, extra) for image, small, passes in inputs]

    def _build_scene(
        self, image: ImageArray, small: ImageArray, passes: list[Detections], extra: tuple[str, ...]
    ) -> Scene:
        rows: list[tuple[float, dict[str, float], Box, Box]] = []
        for raw in passes:
            merged = merge_detections(raw, self._detector.calibration)
            boxes = _get_pixel_boxes(merged, image), _get_pixel_boxes(merged, small)
            rows += zip(merged.confidence.tolist(), merged.get_class_distributions(), *boxes, strict=True)
        rows = sorted(rows, key=lambda row: -row[0])[:MAX_OBJECTS]
        colors = estimate_colors(small, [box for *_, box in rows], [confidence >= 0.5 for confidence, *_ in rows])
        objects = []
        for index, (confidence, category, box, _) in enumerate(rows):
            # A person's pixels are mostly clothes, which a question about the person's color does not mean.
            color = {"color": colors[index]} if colors and max(category, key=category.__getitem__) != "person" else {}
            objects.append(SceneObject(index, {**color, "category": category}, box, existence=confidence))
        vocabulary, size = build_photo_vocabulary((*self._labels, *extra)), (image.shape[1], image.shape[0])
        return build_photo_scene(objects, vocabulary, size, f"photo: {self._name}")

    def _run_detector(self, images: list[ImageArray], extra: tuple[str, ...]) -> list[list[Detections]]:
        detector, name = self._detector, self._name
        if extra and not isinstance(detector, OpenDetector):
            raise InputError(f"{name} cannot look for {quote_text(extra[0])}: choose an open-vocabulary detector")
        with translate_model_errors(f"the detector {name}"), torch.inference_mode():
            if isinstance(detector, Detr):
                return [[detections] for detections in detector.detect_batch(images)]
            # `extra` has its own pass, so that overlapping classes such as woman and person are not merged.
            if extra and isinstance(detector, OpenDetector):
                return [[detector.detect_objects(image), detector.detect_objects(image, extra)] for image in images]
            return [[detector.detect_objects(image)] for image in images]


def _limit_size(image: ImageArray) -> ImageArray:
    height, width = image.shape[:2]
    if (scale := _MAX_SIDE / max(width, height)) >= 1:
        return image
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA).astype("uint8", copy=False)


def _get_pixel_boxes(detections: Detections, image: ImageArray) -> list[Box]:
    return [Box(*(round(edge, 1) for edge in box)) for box in detections.scale_boxes(*image.shape[1::-1])]
