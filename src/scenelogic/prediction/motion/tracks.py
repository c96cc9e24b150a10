"""Follows located objects through frames, with the shared tracker."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.episodes import Frames
from scenelogic.perception.tracking import FrameObjects, match_objects
from scenelogic.prediction.motion.sprites import Positions, Sprites


def track_bodies(sprites: Sprites, frames: Frames) -> Iterator[tuple[Positions, NDArray[np.int64]]]:
    """Split `frames` into spans with the same objects. Yield each one's (frame, body, 2) positions, and the kinds."""
    path: list[Positions] = []
    kinds = np.zeros(0, np.int64)
    for frame in frames:
        positions, found_kinds = sprites.locate_objects(frame)
        if path and len(kinds) and np.array_equal(kinds, found_kinds):
            expected, features = 2 * path[-1] - path[-2:][0], np.eye(len(sprites.areas), dtype=np.float32)[kinds]
            before, after = FrameObjects(expected, features, kinds), FrameObjects(positions, features, kinds)
            if (order := match_objects(before, after, max(frame.shape))) is not None:
                path.append(positions[order])
                continue
        if path:
            yield np.array(path), kinds
        path, kinds = [positions], found_kinds
    yield np.array(path), kinds
