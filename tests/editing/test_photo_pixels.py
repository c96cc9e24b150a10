"""The photo editor's pixel operations, and the judgement of its results."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from scenelogic import Options
from scenelogic.api import factories
from scenelogic.backends.editing import Edit
from scenelogic.editing.editors.inpaint import inpaint
from scenelogic.editing.editors.matting import estimate_alpha, find_shadow
from scenelogic.editing.editors.recolor import get_rgb, recolor_object
from scenelogic.editing.naturalness import is_natural
from scenelogic.formats.pictures import read_picture
from scenelogic.perception.grounding import Grounding
from scenelogic.scene.photo import COCO_LABELS, build_photo_scene, build_photo_vocabulary


@pytest.mark.parametrize("paint", [(200, 30, 30), (230, 200, 40), (235, 235, 235)])
def test_recolor_keeps_trim_and_texture(paint):
    image = np.full((60, 100, 3), paint, np.uint8)
    image[::6] = np.multiply(paint, 0.8)
    image[:, 70:85], image[:, 85:] = (12, 12, 12), (20, 150, 60)
    result = recolor_object(image, np.ones((60, 100), np.float32), get_rgb("purple"))
    trim = np.r_[73:82, 88:100]
    assert np.abs(result[:, trim].astype(int) - image[:, trim]).max() <= 3
    assert np.abs(result[3, 30] - get_rgb("purple")).max() < 35
    assert result[6, 30].sum() < 0.93 * result[3, 30].sum()


def test_alpha_follows_image_edge_instead_of_mask():
    image = np.full((40, 40, 3), 220, np.uint8)
    image[:, :20] = 30
    alpha = estimate_alpha(image, np.tile(np.arange(40) < 21, (40, 1)), 0)
    assert alpha[20, 18] > 0.9 > 0.2 > alpha[20, 20]


def test_shadow_is_bounded_dark_region_at_base():
    image, mask = np.full((200, 300, 3), 180, np.uint8), np.zeros((200, 300), bool)
    mask[60:150, 130:170] = True
    image[140:155, 165:205] = image[140:155, 75:95] = 80
    shadow = find_shadow(image, mask, np.zeros_like(mask))
    assert (shadow[147, 190], shadow[147, 85]) == (pytest.approx(0.55, abs=0.05), 0)
    image[140:155] = 80
    image[:140] = 40
    assert find_shadow(image, mask, np.zeros_like(mask)).max() < 0.1


def test_wide_hole_is_filled_from_its_own_height():
    image = np.full((256, 256, 3), 200, np.uint8)
    image[:150] = (200, 20, 30)
    hole = np.zeros((256, 256), bool)
    hole[160:250, 30:] = True
    assert np.abs(inpaint(image, hole, np.zeros_like(hole))[hole].astype(int) - 200).mean() < 5


def test_judge_rejects_collage_and_accepts_its_removal():
    photo = read_picture(Path(__file__).parents[2] / "examples" / "coffee.jpg")
    height, width = photo.shape[:2]
    collage = photo.copy()
    patch = cv2.resize(photo[height // 4 : height // 2, width // 3 : 2 * width // 3], (width // 3, height // 3))
    collage[: height // 3, : width // 3] = patch
    collage[height // 3 : 2 * (height // 3), width // 2 : width // 2 + width // 3] = patch[::-1]
    scene = build_photo_scene([], build_photo_vocabulary(COCO_LABELS), (width, height), "a test")
    models = factories.get_grounding_models(Options())
    original, pasted = (Grounding(scene, image.view, models) for image in (photo, collage))
    assert not is_natural(original, pasted, [Edit("add", "")])
    assert is_natural(pasted, original, [Edit("remove", "")])
