"""Tracks objects from frame to frame, by minimum-cost assignment on appearance and position."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.pictures import ImageArray

_CLASS_COST, _MOTION_COST = 0.1, 1e-3


class FrameObjects(NamedTuple):
    """The objects of one frame, one per row: coordinates, appearance features from 0 to 1, and a class index."""

    positions: NDArray[Any]
    features: NDArray[np.float32]
    classes: NDArray[np.int64]


def match_objects(
    before: FrameObjects, after: FrameObjects, extent: float, tolerance: float = 0.3
) -> NDArray[np.intp] | None:
    """Return the row in `after` of each object of `before`, or None if they are not the same objects.

    The appearance cost of a pair is its largest feature difference, plus 0.1 if the classes differ, and must be
    under `tolerance`. Identical objects take the shortest moves. `extent` is the frame's side in position units.
    """
    from scipy.optimize import linear_sum_assignment  # Slow to import, and most commands never match objects.

    if len(before.positions) != len(after.positions):
        return None
    costs = np.abs(before.features[:, None] - after.features).max(axis=-1)
    costs += _CLASS_COST * (before.classes[:, None] != after.classes)
    squared_distances = np.square(before.positions[:, None] - after.positions).sum(axis=-1)
    rows, columns = linear_sum_assignment(costs + _MOTION_COST * squared_distances / extent)
    return np.asarray(columns) if (costs[rows, columns] < tolerance).all() else None


def track_objects(
    steps: Iterable[tuple[ImageArray, ImageArray]], detect: Callable[[ImageArray], FrameObjects], extent: float
) -> Iterator[tuple[FrameObjects, NDArray[Any] | None]]:
    """For each pair of frames, yield the first one's objects and their positions in the second, or None if lost.

    `detect` receives the frames in order. A frame that ends one step and starts the next is detected once.
    """
    last: tuple[ImageArray, FrameObjects] | None = None
    for first, second in steps:
        before = last[1] if last and np.array_equal(last[0], first) else detect(first)
        last = second, (after := detect(second))
        rows = match_objects(before, after, extent)
        yield before, None if rows is None else after.positions[rows]
