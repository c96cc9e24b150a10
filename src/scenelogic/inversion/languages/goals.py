"""Goal tests that suit most languages."""

import cv2
import numpy as np

from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.languages.definition import Match

GOAL_IOU = 0.99
GOAL_SQUARED_ERROR = 2.77e-4
# Renderers disagree about pixels that are 35% to 65% covered, so those do not count.
MAX_OUTSIDE_LEVEL, MIN_INSIDE_LEVEL = 89, 166


def compare_masks(image: ImageArray, target: ImageArray) -> Match:
    """Score white shapes on black by the intersection over union of `image` and `target`. The goal is 0.99."""
    drawn, inside = image >= 128, target >= MIN_INSIDE_LEVEL
    union = np.count_nonzero(inside) + np.count_nonzero(drawn & (target <= MAX_OUTSIDE_LEVEL))
    score = int(np.count_nonzero(drawn & inside)) / int(union) if union else 1.0
    return Match(score, score >= GOAL_IOU)


def compare_colors(image: ImageArray, target: ImageArray) -> Match:
    """Compare colour drawings on white. The goal is a mean squared error under `GOAL_SQUARED_ERROR`.

    The score is 1 minus the error as a fraction of the ink in both images, so a shared white background adds nothing.
    """
    error = cv2.norm(image, target, cv2.NORM_L2SQR)
    ink = cv2.norm(~image, cv2.NORM_L2SQR) + cv2.norm(~target, cv2.NORM_L2SQR)
    score = 1 - error / ink if ink else 1.0
    # On a nearly blank target, the error alone would pass an image that has nothing in common with it.
    return Match(score, error < GOAL_SQUARED_ERROR * 255**2 * target.size and score > 0.5)
