"""Words for a sprite's colour and outline."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.perception.photo.colors import compute_color_memberships
from scenelogic.rendering.flat import SILHOUETTES, rasterize_silhouette
from scenelogic.scene.photo import COLORS

NO_DIRECTION = "facing nowhere"


def name_color(pixels: NDArray[Any]) -> str:
    """Return the colour term of the (pixel, 3) values, which are from 0 to 255."""
    return COLORS[int(compute_color_memberships(np.asarray(pixels / 255, np.float32).clip(0, 1)).sum(axis=0).argmax())]


def classify_mask(mask: NDArray[np.bool_]) -> str:
    """Return the silhouette that `mask` resembles in any of four orientations, or "sprite"."""
    mask = cv2.resize(mask[np.ix_(mask.any(axis=1), mask.any(axis=0))].astype(np.float32), (24, 24)) > 0.5
    outlines = [(name, np.rot90(rasterize_silhouette(name, 24, 24), turn)) for name in SILHOUETTES for turn in range(4)]
    overlap, name = max(((outline & mask).sum() / (outline | mask).sum(), name) for name, outline in outlines)
    return name if overlap > 0.75 else "sprite"


def number_duplicates(names: Sequence[str]) -> list[str]:
    return [name + f" {names[:end].count(name)}" * (names.count(name) > 1) for end, name in enumerate(names, 1)]
