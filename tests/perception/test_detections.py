"""The Detections type and the batch box measurements."""

from dataclasses import replace

import numpy as np
import pytest

from scenelogic.errors import InputError
from scenelogic.scene.detections import Detections, compute_iou_batch

DETECTIONS = Detections(
    np.array([[0.0, 0, 2, 2], [1, 0, 3, 2]]),
    np.array([0.9, 0.2]),
    (4, 2),
    ("car", "truck"),
    np.array([[1, 0], [0.25, 0.75]]),
    tracker_ids=np.array([7, 8]),
    data={"depth": np.array([1.5, 2.5])},
)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("boxes", np.zeros((3, 4))),
        ("boxes", np.array([[2.0, 0, 1, 2]] * 2)),
        ("boxes", np.full((2, 4), np.inf)),
        ("confidence", np.array([0.5, 1.5])),
        ("confidence", np.array([0.5, np.nan])),
        ("class_probabilities", np.zeros((0, 0))),
        ("class_probabilities", np.full((2, 2), -0.1)),
        ("masks", np.zeros((2, 4, 2), bool)),
        ("tracker_ids", np.arange(3)),
        ("data", {"depth": np.zeros(1)}),
    ],
)
def test_invalid_field_is_named_in_error(name, value):
    with pytest.raises(InputError, match=name):
        replace(DETECTIONS, **{name: value})


def test_indexing_selects_rows_of_every_array():
    selected = DETECTIONS[DETECTIONS.confidence < 0.5]
    assert (selected.tracker_ids.tolist(), selected.data["depth"].tolist()) == ([8], [2.5])
    assert selected.get_class_distributions() == [{"car": 0.25, "truck": 0.75}]
    assert selected.scale_boxes(8, 6) == [(2, 0, 6, 6)]
    assert not DETECTIONS[:0]


def test_from_masks_computes_pixel_bounds():
    masks = np.zeros((2, 3, 5), bool)
    masks[0, 1:, 2:4] = True
    detections = Detections.from_masks(masks, np.ones(2))
    assert (detections.boxes.tolist(), detections.image_size) == ([[2, 1, 4, 3], [0, 0, 0, 0]], (5, 3))
    assert detections[1:].get_class_distributions() == [{}]


def test_compute_iou_batch_handles_disjoint_and_empty_boxes():
    others = np.array([[1.0, 0, 3, 2], [5, 5, 6, 6], [1, 1, 1, 1]])
    assert compute_iou_batch(DETECTIONS.boxes, others) == pytest.approx(np.array([[1 / 3, 0, 0], [1, 0, 0]]))
