"""Estimates from boxes and a thumbnail how visible it would be to cut an object out of a photo and to paste it."""

import math
from collections.abc import Iterable
from functools import cache

import cv2
import numpy as np

from scenelogic.checking import boxes
from scenelogic.editing import categories
from scenelogic.editing.raster import Floats
from scenelogic.formats.pictures import ImageArray
from scenelogic.scene import Box, SceneObject
from scenelogic.scene.geometry import compute_coverage, get_center

_CELL_COUNT = 48


class PhotoCosts:
    """Costs have no unit. About 1 is noticeable, and 3 is plainly wrong. `objects` are those in `image`."""

    def __init__(self, image: ImageArray, objects: Iterable[SceneObject]) -> None:
        self._size: tuple[int, int] = image.shape[1], image.shape[0]
        self._objects = [(obj, obj.box) for obj in objects if obj.box]
        self._cells = cv2.resize(image, (_CELL_COUNT,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32) / 255
        # Horizontal structure, such as a horizon, is easy to inpaint, so only horizontal differences count.
        self._detail = np.abs(np.gradient(self._cells, axis=1)).mean(axis=2)
        self._get_context = cache(self._sample_context)

    def compute_cut_cost(self, obj: SceneObject) -> float:
        """Return the cost of pasting `obj` with the parts missing that other objects hide."""
        assert obj.box is not None
        return 4 * sum(compute_coverage(obj.box, box) for box in self._list_obstacles(obj))

    def compute_hole_cost(self, obj: SceneObject) -> float:
        """Return the cost of inpainting `obj`, which grows with its size and with the detail around and behind it."""
        assert obj.box is not None
        left, top, right, bottom = (np.reshape(obj.box, (2, 2)) / self._size * _CELL_COUNT).astype(int).ravel().clip(0)
        ring = np.zeros(self._detail.shape, bool)
        ring[max(top - 3, 0) : bottom + 4, max(left - 4, 0) : right + 5] = True
        ring[top : bottom + 1, max(left - 1, 0) : right + 2] = False
        detail = float(self._detail[ring].mean()) if ring.any() else 1.0
        # A much smaller object, such as a ball beside a player, loses little.
        overlaps = (
            (compute_coverage(box, obj.box), compute_coverage(obj.box, box)) for box in self._list_obstacles(obj)
        )
        hidden = sum(min(covered, 8 * covering) for covered, covering in overlaps)
        return boxes.compute_relative_size(obj.box, self._size) * (1 + 40 * detail) + 2.5 * hidden

    def compute_paste_cost(self, obj: SceneObject, start: Box, end: Box) -> float:
        """Return the cost of showing at `end` the object `obj`, whose pixels are at `start`."""
        width, height = self._size
        clipped, edges = boxes.find_clipped_edges(start, self._size), boxes.find_clipped_edges(end, self._size)
        # A clipped side is exposed unless it is at an image edge again. The editor can flip left and right.
        exposed = max(sum(clipped[::2]) - sum(edges[::2]), 0) + (clipped[1] > edges[1]) + (clipped[3] > edges[3])
        crowding = max(1 - min(end.left, width - end.right) / (0.06 * width), 0) * (not any(clipped[::2]))
        ground, backdrop = map(float, np.abs(self._get_context(end) - self._get_context(start)).mean(axis=1))
        rise = (start.bottom - end.bottom) / height
        # Ground that looks the same higher up is the same surface. Otherwise, a raised object floats.
        floating = max(rise, -0.3 * rise) * (1 if categories.may_be_airborne(obj) else 6 + 30 * ground)
        shift = abs(get_center(end)[0] - get_center(start)[0]) / width
        return 1.5 * exposed + 0.3 * crowding + 3 * ground + backdrop + floating + 0.2 * shift

    def compute_scale_cost(self, start: Box, end: Box) -> float:
        """Return the cost of a change of size that perspective does not explain. A higher object is further away."""
        rise = (start.bottom - end.bottom) / self._size[1]
        return (math.log(max(end.bottom - end.top, 1) / max(start.bottom - start.top, 1)) + rise) ** 2

    def _list_obstacles(self, obj: SceneObject) -> list[Box]:
        """Return the boxes of the other objects, except those attached to `obj` and backgrounds such as a table."""
        assert obj.box is not None
        return [
            box
            for other, box in self._objects
            if other.id != obj.id
            and not categories.may_be_attached(other, obj)
            and (categories.is_animate(other) or box.area < 3 * obj.box.area)
        ]

    def _sample_context(self, box: Box) -> Floats:
        """Return the median colours of the ground just below `box`, and of the backdrop beside it."""
        left, top, right, bottom = (np.reshape(box, (2, 2)) / self._size * _CELL_COUNT).astype(int).ravel().tolist()
        ground = self._cells[min(bottom + 1, _CELL_COUNT - 1)].take(range(left, right + 1), axis=0, mode="clip")
        sides = self._cells.take(range(top, bottom + 1), axis=0, mode="clip").take(
            [left - 1, right + 1], 1, mode="clip"
        )
        return np.array([np.median(ground, axis=0), np.median(sides, axis=(0, 1))])


def compute_overlap_cost(box: Box, other: Box) -> float:
    """Return the cost of overlapping `other`. In front of a larger object, mainly its occluded fraction counts."""
    in_front = box.bottom >= other.bottom
    return 4 * max(compute_coverage(other, box), compute_coverage(box, other) * (0.4 if in_front else 1))
