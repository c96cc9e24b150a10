"""Restores an image's transparency in its edited copy."""

import numpy as np

from scenelogic.formats.pictures import ImageArray


def restore_alpha(edited: ImageArray, on_white: ImageArray, on_black: ImageArray) -> ImageArray:
    """Return `edited` as RGBA, given the original composited on white and on black. Edited pixels are opaque.

    `edited` is returned as it is if the original is opaque or has another size.
    """
    if edited.shape != on_white.shape or np.array_equal(on_white, on_black):
        return edited
    unchanged = (edited == on_white).all(axis=2)
    alpha = np.where(unchanged, 255 - (on_white - on_black).max(axis=2), np.uint8(255))
    translucent = alpha < 255
    colors = edited.copy()
    colors[translucent] = np.rint(on_black[translucent] * (255 / alpha[translucent, None].clip(1))).clip(max=255)
    return np.dstack([colors, alpha])
