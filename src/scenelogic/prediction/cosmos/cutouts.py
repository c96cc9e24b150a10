"""For frames with no shared still background: pastes a segmenter's objects on a plain background for learning."""

import hashlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.episodes import Episode, Frames
from scenelogic.formats.pictures import ImageArray
from scenelogic.progress import Progress

if TYPE_CHECKING:
    from scenelogic.backends.sam import Sam

Segmenter = Callable[[ImageArray], NDArray[np.bool_]]
"""Says which pixels of a frame belong to objects."""

_PLAIN = np.array([88, 120, 104], np.uint8)
_PROMPTS = 24


class Cutouts:
    """Segments each distinct frame once."""

    def __init__(self, segmenter: Segmenter, progress: Progress) -> None:
        self._segmenter, self._progress = segmenter, progress
        self.kind: Literal["sam", "own"] = "sam" if isinstance(segmenter, SamSegmenter) else "own"
        self._masks: dict[bytes, NDArray[np.uint8]] = {}

    def get_mask(self, frame: ImageArray) -> NDArray[np.bool_]:
        key = hashlib.sha256(frame.tobytes()).digest()
        if key not in self._masks:
            self._masks[key] = np.packbits(self._segmenter(frame), axis=1)
            if len(self._masks) % 50 == 0:
                self._progress(f"segmented {len(self._masks):,} frames")
        return np.unpackbits(self._masks[key], axis=1, count=frame.shape[1]) > 0

    def remove_background(self, frames: Frames) -> Frames:
        return np.stack([np.where(self.get_mask(frame)[..., None], frame, _PLAIN) for frame in frames])

    def convert_episode(self, episode: Episode) -> Episode:
        assert episode.next_obs is not None
        obs, next_obs = map(self.remove_background, (episode.obs, episode.next_obs))
        return Episode(obs, episode.action, next_obs, episode.name)

    def inpaint_background(self, frame: ImageArray) -> ImageArray:
        """The frame with its objects painted out."""
        holes = cv2.dilate(self.get_mask(frame).astype(np.uint8), np.ones((3, 3), np.uint8))
        return np.asarray(cv2.inpaint(frame, holes, 3, cv2.INPAINT_TELEA), np.uint8)


class SamSegmenter:
    """Asks SAM about the spots that differ most from their surroundings, and keeps the small, distinct objects."""

    def __init__(self, sam: Sam) -> None:
        self._sam = sam

    def __call__(self, frame: ImageArray) -> NDArray[np.bool_]:
        side = max(frame.shape[:2])
        surroundings = cv2.medianBlur(frame, min(side // 2, 254) | 1)
        contrast = cv2.absdiff(frame, surroundings).max(axis=-1).astype(np.float32)
        smooth = cv2.GaussianBlur(contrast, (0, 0), side / 60)
        points: list[tuple[float, float]] = []
        while len(points) < _PROMPTS and smooth.max() > 30:
            row, column = divmod(int(smooth.argmax()), frame.shape[1])
            points.append((column + 0.5, row + 0.5))
            cv2.circle(smooth, (column, row), max(side // 12, 1), (0,), -1)
        found = np.zeros(frame.shape[:2], bool)
        if points:
            for masks, ratings in zip(*self._sam.segment_points(self._sam.embed(frame), points), strict=True):
                sound = [
                    rating * (0.001 < mask.mean() < 0.12 and np.median(contrast[mask]) > 40)
                    for mask, rating in zip(masks, ratings, strict=True)
                ]
                if max(sound) > 0.85:
                    found |= masks[np.argmax(sound)]
        return found
