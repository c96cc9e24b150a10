"""SAM 2's masks for boxes."""

import numpy as np
import pytest

from scenelogic.backends import sam
from scenelogic.scene import Box


@pytest.mark.slow
def test_mask_decoded_again_belongs_to_its_box(monkeypatch):
    monkeypatch.setattr(sam, "_MIN_STABILITY", 2)
    image, boxes = np.full((200, 300, 3), 230, np.uint8), [Box(20, 30, 110, 150), Box(170, 60, 280, 180)]
    expected = np.zeros((2, 200, 300), bool)
    for mask, box, color in zip(expected, boxes, [(200, 30, 30), (30, 30, 200)], strict=True):
        mask[box.top : box.bottom, box.left : box.right] = True
        image[mask] = color
    model = sam.Sam(sam.DEFAULT_SAM2)
    masks = model.segment_boxes(model.embed(image), boxes)
    assert ((masks & expected).sum((1, 2)) > 0.9 * (masks | expected).sum((1, 2))).all()
