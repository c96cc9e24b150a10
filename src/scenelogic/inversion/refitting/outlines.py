"""Converts a sketch's strokes to the regions between them. Crossing a stroke swaps inside and outside.

Strokes have gaps and loose ends, so flood fill would fail. Instead, a watershed divides the image into basins around
the local maxima of the distance to the ink. Adjacent basins vote on whether they have the same sign, and the strongest
votes are applied first.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.pictures import ImageArray

# The vote of a border pixel without ink for the same sign. One with ink votes -1.
_OPEN_VOTE = 1.5


def compute_signed_distance(sketch: ImageArray) -> NDArray[np.float32]:
    """Return each pixel's distance from the ink: positive on one side of the strokes, and negative on the other."""
    darkness = ~sketch
    ink = darkness > 0.35 * np.percentile(darkness[darkness > darkness.max() // 8], 90)
    distance = cv2.distanceTransform((~ink).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    blurred = cv2.GaussianBlur(darkness.astype(np.float32), (3, 3), 0)
    basins = _label_basins(np.asarray(distance - blurred / 255, np.float32))
    votes = np.zeros((basins.max() + 1,) * 2, np.float32)
    for first, second in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        border = basins[first] != basins[second]
        stroke = (ink[first] | ink[second])[border]
        np.add.at(votes, (basins[first][border], basins[second][border]), np.where(stroke, -1, _OPEN_VOTE))
    return np.asarray(_assign_signs(votes + votes.T)[basins] * (distance + 0.5), np.float32)


def _label_basins(height: NDArray[np.float32]) -> NDArray[np.intp]:
    """Label each pixel with the local maximum of `height` that steepest ascent reaches from it."""
    rows, columns = height.shape
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(height, 1, constant_values=-np.inf), (3, 3))
    dy, dx = np.divmod(windows.reshape(rows, columns, 9).argmax(axis=2), 3)
    peak = np.arange(height.size) + ((dy - 1) * columns + dx - 1).ravel()
    for _ in range(height.size.bit_length()):
        peak = peak[peak]
    return np.unique(peak, return_inverse=True)[1].reshape(height.shape)


def _assign_signs(votes: NDArray[np.float32]) -> NDArray[np.float64]:
    """Repeatedly merge the two groups with the strongest vote, flipping the signs of one if the vote is negative."""
    signs, groups = np.ones(len(votes)), np.arange(len(votes))
    strongest = np.abs(votes).max(axis=1)
    while strongest.max() > 0:
        kept = int(strongest.argmax())
        merged = int(np.abs(votes[kept]).argmax())
        sign = np.sign(votes[kept, merged])
        touched = np.flatnonzero(votes[merged])
        signs[groups == merged] *= sign
        groups[groups == merged] = kept
        votes[kept] += sign * votes[merged]
        votes[kept, kept] = votes[kept, merged] = strongest[merged] = 0
        votes[:, kept] = votes[kept]
        votes[merged] = votes[:, merged] = 0
        strongest[touched] = np.abs(votes[touched]).max(axis=1)
    return signs
