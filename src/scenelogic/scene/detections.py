"""The output type of detectors and segmenters, and measurements of arrays of boxes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scenelogic.errors import InputError
from scenelogic.scene.objects import Box

type Floats = NDArray[np.float64]

# A sum of float32 probabilities can exceed 1 by a rounding error.
_MAX_PROBABILITY = 1 + 1e-3


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects detected in one image, with one row in each array for each object.

    Attributes:
        boxes: (row, 4) left, top, right and bottom edges. They may lie outside the image.
        confidence: (row,) probability that the object exists.
        image_size: The image's width and height in the units of `boxes`, so (1, 1) for normalized boxes.
        labels: The names of the classes.
        class_probabilities: (row, label) probabilities. A row of a multi-label detector need not sum to 1.
        masks: (row, height, width) pixels of each object.
        tracker_ids: (row,) identifiers that are stable from frame to frame.
        data: Other arrays that are specific to the detector.

    Raises:
        InputError: An array has the wrong shape, a box is inverted or not finite, or a probability is out of range.
    """

    boxes: Floats
    confidence: Floats
    image_size: tuple[int, int] = (1, 1)
    labels: tuple[str, ...] = ()
    class_probabilities: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    masks: NDArray[np.bool_] | None = None
    tracker_ids: NDArray[np.int64] | None = None
    data: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        count = self.confidence.size
        if not self.class_probabilities.size and not (count and self.labels):
            object.__setattr__(self, "class_probabilities", np.zeros((count, len(self.labels))))
        shapes = {"boxes": (count, 4), "confidence": (count,), "class_probabilities": (count, len(self.labels))}
        for name, shape in (shapes | {"masks": (count, *self.image_size[::-1]), "tracker_ids": (count,)}).items():
            if (array := getattr(self, name)) is not None and array.shape != shape:
                raise InputError(f"detections: {name} must have shape {shape}, not {array.shape}")
        for name, array in self.data.items():
            if array.shape[:1] != (count,):
                raise InputError(f"detections: data[{name!r}] must have {count} rows, not shape {array.shape}")
        if not (np.isfinite(self.boxes).all() and (self.boxes[:, :2] <= self.boxes[:, 2:]).all()):
            raise InputError("detections: boxes must be finite, with left <= right and top <= bottom")
        for name, array in (("confidence", self.confidence), ("class_probabilities", self.class_probabilities)):
            if not ((array >= 0) & (array <= _MAX_PROBABILITY)).all():
                raise InputError(f"detections: {name} must be from 0 to 1")

    @classmethod
    def from_masks(cls, masks: NDArray[np.bool_], confidence: Floats, **data: NDArray[Any]) -> Detections:
        """Return detections whose boxes are the pixel bounds of `masks`. An empty mask has a box of zeros."""
        boxes = np.zeros((len(masks), 4))
        for box, mask in zip(boxes, masks, strict=True):
            columns, rows = np.flatnonzero(mask.any(axis=0)), np.flatnonzero(mask.any(axis=1))
            box[:] = (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1) if len(rows) else 0
        return cls(boxes, confidence, (masks.shape[2], masks.shape[1]), masks=masks, data=data)

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: slice | NDArray[np.intp] | NDArray[np.bool_]) -> Detections:
        arrays: dict[str, Any] = {name: value[rows] for name, value in vars(self).items() if hasattr(value, "shape")}
        return replace(self, **arrays, data={name: array[rows] for name, array in self.data.items()})

    def scale_boxes(self, width: int, height: int) -> list[Box]:
        """Return the boxes in the pixels of a copy of the image that is resized to `width` by `height`."""
        return [Box(*box) for box in (self.boxes * np.tile(np.divide((width, height), self.image_size), 2)).tolist()]

    def get_class_distributions(self) -> list[dict[str, float]]:
        """Return each row's nonzero class probabilities by label, rounded to five decimals."""
        rows = self.class_probabilities
        return [{self.labels[index]: round(float(row[index]), 5) for index in np.flatnonzero(row)} for row in rows]


def compute_area_batch(boxes: Floats) -> Floats:
    """Return the area of each of `boxes`, with a minimum of 1e-12 so that it can be a divisor."""
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).prod(axis=1).clip(1e-12))


def compute_intersection_batch(first: Floats, second: Floats) -> Floats:
    """Return the intersection area of each pair of boxes, as (row of `first`, row of `second`)."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    return np.asarray(sides.clip(0).prod(axis=2))


def compute_iou_batch(first: Floats, second: Floats) -> Floats:
    """Return the intersection over union of each pair of boxes, as (row of `first`, row of `second`)."""
    intersections = compute_intersection_batch(first, second)
    return intersections / (compute_area_batch(first)[:, None] + compute_area_batch(second) - intersections)
