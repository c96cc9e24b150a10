"""The built-in segmenter: what stands out from a still background, and how it moves."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from scenelogic.errors import CannotTellError
from scenelogic.formats.episodes import Frames
from scenelogic.formats.pictures import ImageArray

# In 8-bit levels: colours closer than this are not told apart.
_FAINTEST = 10
_MAX_BLOBS = 200


@dataclass(frozen=True, eq=False)
class Blob:
    """Connected pixels of a frame that are not background: one object, or several that touch."""

    frame: ImageArray
    corner: NDArray[np.int64]
    mask: NDArray[np.bool_]
    area: int
    center: NDArray[np.float64]

    def crop_image(self, image: ImageArray) -> ImageArray:
        (top, left), (height, width) = self.corner, self.mask.shape
        return image[top : top + height, left : left + width]

    def compute_color(self) -> NDArray[np.float32]:
        """The mean of its inner pixels, which neither an outline nor a soft edge has tinted."""
        inner = cv2.erode(self.mask.astype(np.uint8), np.ones((3, 3), np.uint8), borderValue=0) > 0
        pixels = self.crop_image(self.frame)[inner if inner.any() else self.mask]
        return np.asarray(pixels.mean(axis=0) / 255, np.float32)


def _diff_colors(first: ImageArray, second: ImageArray) -> NDArray[np.uint8]:
    red, green, blue = cv2.split(cv2.absdiff(first, second))
    return np.asarray(cv2.max(cv2.max(red, green), blue))


def _compute_hues(frame: ImageArray) -> NDArray[np.float32]:
    """Each pixel's hue in degrees, and its chroma."""
    hue, saturation, value = cv2.split(cv2.cvtColor(frame / np.float32(255), cv2.COLOR_RGB2HSV))
    return np.asarray(np.stack([hue, saturation * value]), np.float32)


class StillBackground:
    def __init__(self, frames: Sequence[ImageArray]) -> None:
        self._hues: NDArray[np.intp] | None = None
        # Each pixel's commonest colour. A median would fail wherever objects stand more than half of the time.
        sample = list(frames[:: max(len(frames) // 120, 1)])
        guesses = np.stack(sample[:: max(len(sample) // 32, 1)])
        votes = [
            np.sum([_diff_colors(guess, frame) <= _FAINTEST for frame in sample], 0, np.int16) for guess in guesses
        ]
        best = np.take_along_axis(guesses, np.argmax(votes, axis=0)[None, ..., None], axis=0)[0]
        agreeing = [(_diff_colors(best, frame) <= 2 * _FAINTEST)[..., None] for frame in sample]
        # The median of the frames that agree: the others are sent to the two ends in turn.
        ends = np.cumsum(np.logical_not(agreeing), axis=0, dtype=np.uint8) % 2 * np.uint8(255)
        self.image: ImageArray = np.sort(np.where(agreeing, sample, ends), axis=0, kind="stable")[
            (len(sample) - 1) // 2
        ]
        distances = np.stack([_diff_colors(self.image, frame) for frame in guesses])
        floor = max(_FAINTEST, 3 * min(float(np.median(distances)), _FAINTEST))
        share = float(np.mean(distances > floor))
        if share > 0.8:
            raise CannotTellError(
                f"the frames share no still background ({share:.0%} of their pixels differ from the commonest colour); "
                "try --segmenter sam"
            )
        self.threshold = max(floor, 0.15 * float(np.median(distances[distances > floor]))) if share else floor

    def find_foreground(self, frame: ImageArray) -> NDArray[np.bool_]:
        return np.asarray(_diff_colors(frame, self.image) > self.threshold)

    def split_by_hue(self, frames: Sequence[ImageArray]) -> None:
        """From now on, part touching objects by their hues, which neither shading nor a grey edge changes."""
        hues, chromas = np.hstack([_compute_hues(frame)[:, self.find_foreground(frame)] for frame in frames])
        counts = np.bincount(hues.astype(int) % 360, chromas**2, 360)
        smooth = gaussian_filter1d(counts, 3, mode="wrap")
        peaks = np.flatnonzero((smooth == maximum_filter1d(smooth, 19, mode="wrap")) & (smooth > 0.04 * smooth.max()))
        self._hues = peaks if len(peaks) > 1 else None

    def find_blobs(self, frame: ImageArray) -> list[Blob]:
        masks = self.find_foreground(frame)[None]
        if self._hues is not None:
            turns = np.abs((_compute_hues(frame)[0] - self._hues[:, None, None] + 180) % 360 - 180)
            masks = masks & (turns == turns.min(axis=0))
        found = [cv2.connectedComponentsWithStats(mask.astype(np.uint8)) for mask in masks]
        specks = max(boxes[1:, cv2.CC_STAT_AREA].max(initial=0) for _, _, boxes, _ in found) / 50
        blobs = []
        for _, labels, boxes, centers in found:
            for label, (left, top, width, height, area) in enumerate(boxes[:_MAX_BLOBS].tolist()):
                if label and area > specks:
                    mask = labels[top : top + height, left : left + width] == label
                    blobs.append(Blob(frame, np.array([top, left]), mask, area, centers[label, ::-1]))
        return blobs

    def observe_moves(self, before: Frames, after: Frames) -> tuple[list[Blob], list[tuple[Blob, Blob]]]:
        """The blobs that are new in each of a run of steps, and those that were seen to move whole."""
        seen: list[Blob] = []
        moves: list[tuple[Blob, Blob]] = []
        new: list[Blob] = []
        for step, (first, second) in enumerate(zip(before, after, strict=True)):
            old = new if step and np.array_equal(first, after[step - 1]) else self.find_blobs(first)
            new = self.find_blobs(second)
            left, came = self._select_changed(old, second), self._select_changed(new, first)
            seen += came if step else old + came
            # Blobs are listed from the top, and objects that move together keep that order.
            if len(left) == len(came) and all(map(_is_translation, left, came, strict=False)):
                moves += zip(left, came, strict=True)
            elif self._hues is not None and len(left) * len(came) < _MAX_BLOBS:
                moves += [pair for pair in product(left, came) if _is_translation(*pair)]
        return seen, moves

    def _select_changed(self, blobs: list[Blob], other: ImageArray) -> list[Blob]:
        distances = (_diff_colors(blob.crop_image(blob.frame), blob.crop_image(other))[blob.mask] for blob in blobs)
        return [blob for blob, pixels in zip(blobs, distances, strict=True) if np.mean(pixels > self.threshold) > 0.1]


def _is_translation(first: Blob, second: Blob) -> bool:
    """Whether one is the other, moved. When a part of a blob moves, the rest is better matched where it was."""
    shift = np.rint(second.center - first.center).astype(np.int64)
    if abs(first.area - second.area) > 0.2 * first.area or not shift.any():
        return False
    here = np.argwhere(first.mask)[:: first.area // 400 + 1] + first.corner
    there = (here + shift).clip(0, np.subtract(second.frame.shape[:2], 1))
    pixels = first.frame[tuple(here.T)].astype(np.float32)
    moved, stayed = (np.abs(second.frame[tuple(points.T)] - pixels).mean() for points in (there, here))
    return bool(moved < 0.5 * stayed)
