"""Pixel errors of a model's predictions, and images of the frames."""

from dataclasses import dataclass

import cv2
import numpy as np

from scenelogic.formats.episodes import Frames
from scenelogic.formats.pictures import ImageArray


@dataclass(frozen=True)
class PredictionErrors:
    """Mean squared errors over `steps` single steps, with pixels from 0 to 1.

    They are those of the predicted frame, of the previous frame ("nothing moves"), and of the previous frame's
    reconstruction. `wrong_steps` counts the predicted frames that are wrong by a part of an object or more.
    """

    mse: float
    still_mse: float
    autoencoder_mse: float
    steps: int
    wrong_steps: int = 0


def compute_mse(first: Frames, second: Frames) -> float:
    one, other = (np.ascontiguousarray(frames).reshape(-1, 1) for frames in np.broadcast_arrays(first, second))
    return float(cv2.norm(one, other, cv2.NORM_L2SQR)) / 255**2 / max(first.size, second.size)


def tile_frames(*rows: Frames) -> ImageArray:
    """Return `rows` of frames as one image, with small frames enlarged."""
    zoom = max(100 // rows[0].shape[2], 1)
    cells = np.stack(rows).repeat(zoom, axis=2).repeat(zoom, axis=3)
    padded = np.pad(cells, ((0, 0), (0, 0), (2, 2), (2, 2), (0, 0)), constant_values=200)
    return np.concatenate([np.concatenate(row, axis=1) for row in padded])
