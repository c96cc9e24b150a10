"""Estimates placements from keyframe images, by geometry alone.

The camera is known and static, so the new block is in the pixels that changed and now resemble a block. That excludes
shadows, and the gap where it was picked up. Its outline, minus what earlier blocks occlude, is fitted to those pixels
on the table and on top of each earlier block.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, pairwise, product

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.construction.geometry import get_max, has_overlap, is_on_table, is_supported
from scenelogic.errors import CannotTellError, InputError
from scenelogic.formats.pictures import ImageArray
from scenelogic.formats.placements import Placement
from scenelogic.scene import Camera, Pose, Vector, tabletop
from scenelogic.scene.outline import project_outline

type Floats = NDArray[np.float32]

_MIN_CHANGE = 5.0
_MIN_CHROMA = 0.09
_DARK_RATIO = 0.72
_BRIGHT_RATIO = 1.15
_MAX_BLOBS = 3
# A block on a pile can look like one on the table behind it. Once any block is stacked, a stacked pose gains this
# fraction of the outline's area.
_STACKED_BONUS = 0.2
_MOVES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1)])


def estimate_placements(images: Iterable[ImageArray], camera: Camera, extents: Sequence[Vector]) -> list[Placement]:
    """The first of `images` precedes the first placement. An image in which nothing changes is skipped."""
    placements: list[Placement] = []
    for number, (before, after) in enumerate(pairwise(images), 2):
        height, width = after.shape[:2]
        if before.shape != after.shape or abs(width / height - camera.size[0] / camera.size[1]) > 0.02:
            raise InputError(f"keyframe {number} is {width} x {height}, unlike the camera or the keyframe before it")
        change = _KeyframeChange(before, after, camera.with_size((width, height)), placements)
        if change.changed.sum() > 10:
            if (block := change.find_new_block(extents)) is None:
                raise CannotTellError(f"cannot find the block that keyframe {number} adds: is it hidden?")
            placements.append(block)
    if not placements:
        raise InputError("no block moves in the keyframes")
    return placements


class _KeyframeChange:
    def __init__(self, before: ImageArray, after: ImageArray, camera: Camera, placed: Sequence[Placement]) -> None:
        self.camera, self.placed, self.after = camera, placed, after
        difference = cv2.absdiff(cv2.blur(before, (3, 3)), cv2.blur(after, (3, 3)))
        amount = np.maximum(np.maximum(difference[..., 0], difference[..., 1]), difference[..., 2])
        self.changed = amount > max(_MIN_CHANGE, 3 * float(np.median(amount[::4, ::4])))
        (was_solid, old_hue), (solid, hue) = _segment_blocks(before), _segment_blocks(after)
        self.outlines = [self._project_outline(other) for other in placed]
        built = np.zeros(solid.shape, np.uint8)
        for polygon in self.outlines:
            cv2.fillConvexPoly(built, np.rint(polygon).astype(np.int32), 1)
        relit = was_solid & (built == 0) & (_sum_channels(np.abs(hue - old_hue)) < _MIN_CHROMA)
        # Each pixel's evidence for a new block. A loose block that only changed in brightness may be in its shadow, or
        # behind it and of its colour. So may one that did not change.
        weights = np.where(self.changed, np.where(relit, 0.15, 1), -0.3)
        self.evidence: Floats = np.where(solid, weights, -1).astype(np.float32)

    def find_new_block(self, extents: Sequence[Vector]) -> Placement | None:
        fits = [self._refine_pose(start) for start in self._list_initial_poses(extents)]
        score, block = max(fits, key=lambda fit: fit[0], default=(0, None))
        if block is None or score <= 0:
            return None
        mask, window = self._render_mask(block)
        return replace(block, color=_name_color(self.after[window][(mask > 0.5) & (self.evidence[window] > -1)]))

    def _list_initial_poses(self, extents: Sequence[Vector]) -> Iterator[Placement]:
        """Yield, for the largest patches of evidence, a block behind each at every height that could support it."""
        patches = cv2.morphologyEx((self.evidence > 0).view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
        _, _, stats, centres = cv2.connectedComponentsWithStats(patches)
        areas = stats[1:, cv2.CC_STAT_AREA]
        largest = [index for index in np.argsort(-areas)[:_MAX_BLOBS] if areas[index] > 0.25 * areas.max()]
        for patch, extent in product(largest, extents):
            for floor in sorted({0.0, *(round(get_max(other, 2), 6) for other in self.placed)}):
                x, y, z = self.camera.unproject(centres[patch + 1] + 0.5, floor + extent[2] / 2).tolist()
                block = Placement((x, y, z), extent, shape="cube" if max(extent) < 1.2 * min(extent) else "brick")
                if self.camera.project(block.position)[2] <= 0:
                    continue
                if self._is_stable(block):
                    yield block
                for other in self.placed:
                    if abs(get_max(other, 2) - floor) < 0.1 * extent[2] and has_overlap(block, other, 2, 0.5):
                        yield replace(block, position=(*other.position[:2], z))

    def _is_stable(self, block: Placement) -> bool:
        near = [other for other in self.placed if has_overlap(block, other, 2)]
        return is_supported(block, near) and not any(has_overlap(block, other, margin=-0.35) for other in near)

    def _refine_pose(self, block: Placement) -> tuple[float, Placement]:
        """Hill-climb to the best position at the height of `block`, with a shrinking step. Return the score too."""
        best, step = self._score_pose(block), 0.3 * min(block.extent)
        while step > 0.015 * min(block.extent):
            x, y, z = block.position
            candidates = [replace(block, position=(x + dx, y + dy, z)) for dx, dy in (_MOVES * step).tolist()]
            score, better = max(((self._score_pose(pose), pose) for pose in candidates), key=lambda fit: fit[0])
            best, block, step = (score, better, step) if score > best else (best, block, step / 2)
        is_stacking = not is_on_table(block) and not all(map(is_on_table, self.placed))
        return best + _STACKED_BONUS * is_stacking * cv2.contourArea(self._project_outline(block)), block

    def _score_pose(self, block: Placement) -> float:
        if not self._is_stable(block):
            return -np.inf
        mask, window = self._render_mask(block)
        return float((mask * self.evidence[window]).sum())

    def _project_outline(self, block: Placement) -> Floats:
        corners = project_outline("cube", Pose(block.position, block.extent), self.camera).astype(np.float32)
        return np.asarray(cv2.convexHull(corners)[:, 0], np.float32)

    def _render_mask(self, block: Placement) -> tuple[Floats, tuple[slice, slice]]:
        """Return the visible coverage of `block` for each pixel in a window, and that window."""
        outer = self._project_outline(block)
        bounds = np.clip([outer.min(axis=0) - 1, outer.max(axis=0) + 2], 0, self.camera.size)
        (left, top), (right, bottom) = bounds.astype(int)
        mask = np.zeros((bottom - top, right - left), np.uint8)
        occluders = compress(self.outlines, (self._is_occluding(other, block) for other in self.placed))
        for polygon, level in ((outer, 255), *((occluder, 0) for occluder in occluders)) if mask.size else ():
            corners = np.rint((polygon - (left + 0.5, top + 0.5)) * 16).astype(np.int32)
            cv2.fillConvexPoly(mask, corners, level, cv2.LINE_AA, shift=4)
        return (mask / 255).astype(np.float32), (slice(top, bottom), slice(left, right))

    def _is_occluding(self, other: Placement, block: Placement) -> bool:
        """Return whether `other` is on the camera's side of `block`, along the axis that separates them most."""
        gaps = [(other.position[a] - block.position[a]) / (other.extent[a] + block.extent[a]) for a in range(3)]
        axis = max(range(3), key=lambda index: abs(gaps[index]))
        return gaps[axis] * (self.camera.position[axis] - block.position[axis]) > 0


def _sum_channels(channels: Floats) -> Floats:
    return np.asarray(cv2.transform(channels, np.ones((1, 3), np.float32)), np.float32)


def _segment_blocks(image: ImageArray) -> tuple[NDArray[np.bool_], Floats]:
    """Return a mask of the pixels that show a block, and each pixel's hue as fractions of red, green and blue.

    A block's hue differs from the table's, or else it is darker than a shadow or brighter than the table.
    """
    levels = cv2.blur(image, (2, 2)).astype(np.float32) + 8
    hue = levels / _sum_channels(levels)[..., None]
    chroma = _sum_channels(np.abs(hue - np.median(hue[::8, ::8].reshape(-1, 3), axis=0)))
    small = cv2.resize(image[..., 1], (48, 32), interpolation=cv2.INTER_NEAREST)
    lit = cv2.resize(cv2.medianBlur(small, 15), image.shape[1::-1]).astype(np.float32) + 8
    ratio = levels[..., 1] / lit
    return (chroma > _MIN_CHROMA) | (ratio < _DARK_RATIO) | (ratio > _BRIGHT_RATIO), hue


def _name_color(pixels: NDArray[np.uint8]) -> str:
    """Return the tabletop colour whose hue is nearest to that of `pixels`."""
    seen = (np.median(pixels, axis=0) / 255 + 0.01) ** 2.2
    shares = {name: np.divide(color, sum(color)) for name, color in tabletop.COLORS.items()}
    return min(shares, key=lambda name: float(np.abs(shares[name] - seen / seen.sum()).sum()))
