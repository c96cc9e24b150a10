"""Describes objects by the colors that they own, as templates that match in other frames."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from scenelogic.formats.pictures import ImageArray
from scenelogic.scene import Box
from scenelogic.scene.geometry import compute_coverage, compute_mutual_coverage

type Floats = NDArray[np.floating[Any]]

COLOR_RADIUS, MAX_TEMPLATES = 40.0, 8
MIN_SAME_POSE_SCORE, MIN_FOREGROUND_SHARE, MIN_COINCIDENCE = 0.8, 0.03, 0.8
_LEVELS, _MAX_COLORS = 16, 5
# Frames are downscaled to this side, unless the smallest box would become too small.
_FRAME_SIDE, _MIN_BOX_SIDE = 192, 16
_MIN_BOARD_SIZE, _MIN_OVERLAP, _SHAPE_PENALTY = 3, 0.1, 0.5


class MarkedFrame(NamedTuple):
    """An image with each object's box, or None if it is hidden, and each object's class."""

    image: ImageArray
    boxes: Mapping[str, Box | None]
    classes: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Template:
    """For each of `colors`, a map of `weights` over the box. All weights sum to 1.

    `penalties` marks the background within the box, where the object's colors are evidence of another shape.
    """

    colors: Floats
    weights: Floats
    penalties: Floats

    @classmethod
    def from_pixels(cls, pixels: Floats, ownership: Floats, is_background: NDArray[np.bool_]) -> Template | None:
        colors: list[Floats] = []
        maps, remaining, bins = [], ownership.copy(), quantize(pixels)
        while len(colors) < _MAX_COLORS and remaining.sum() > max(0.05 * float(ownership.sum()), 1e-3):
            colors.append(pixels[bins == np.bincount(bins.ravel(), remaining.ravel()).argmax()].mean(axis=0))
            maps.append(remaining * compute_similarity(pixels, colors[-1]))
            remaining = remaining - maps[-1]
        if not colors:
            return None
        is_unlike = np.max([compute_similarity(pixels, color) for color in colors], axis=0) == 0
        penalties = (
            _SHAPE_PENALTY * (is_background & is_unlike) / np.count_nonzero(np.sum(maps, axis=0) > 0.1 * np.max(maps))
        )
        return cls(
            np.array(colors, np.float32), np.divide(maps, np.sum(maps), dtype=np.float32), penalties.astype(np.float32)
        )

    def match(self, pixels: Floats, mask: Floats | float = 1.0) -> Floats:
        """Return the share of the template that `pixels` within `mask` match, for each top left corner."""
        maps = [(compute_similarity(pixels, color) * mask).astype(np.float32) for color in self.colors]
        scores = [cv2.matchTemplate(*pair, cv2.TM_CCORR) for pair in zip(maps, self.weights, strict=True)]
        return np.asarray(
            np.sum(scores, axis=0) - cv2.matchTemplate(np.max(maps, axis=0), self.penalties, cv2.TM_CCORR)
        )

    def list_rotations(self) -> list[Template]:
        """Return the template turned by each right angle, or nothing if it is not square."""
        if abs(np.subtract(*self.penalties.shape)) > 1:
            return []
        return [
            Template(self.colors, np.rot90(self.weights, turns, (1, 2)).copy(), np.rot90(self.penalties, turns).copy())
            for turns in (1, 2, 3)
        ]

    def resembles(self, other: Template) -> bool:
        """Return whether `other` has the same size, and most of the same colors."""
        if abs(np.subtract(self.weights.shape[1:], other.weights.shape[1:])).max() > 1:
            return False
        is_shared = (np.linalg.norm(self.colors[:, None] - other.colors, axis=-1) < COLOR_RADIUS).any(axis=1)
        return bool(self.weights[is_shared].sum() > 0.5)


class ColorModel:
    """Which colors belong to each class of object, and which to the background, as estimated from `frames`."""

    def __init__(self, frames: Sequence[MarkedFrame]) -> None:
        sides = (min(b.right - b.left, b.bottom - b.top) for frame in frames for b in frame.boxes.values() if b)
        frame_side = max(max(frame.image.shape[:2]) for frame in frames)
        self.scale = min(max(_FRAME_SIDE / frame_side, _MIN_BOX_SIDE / min(sides, default=frame_side)), 1.0)
        counts: dict[str, Floats] = defaultdict(lambda: np.zeros(_LEVELS**3))
        total_counts, background = np.zeros((2, _LEVELS**3))
        scaled = [(self.resize(frame.image), self.scale_boxes(frame.boxes), frame.classes) for frame in frames]
        for pixels, boxes, classes in scaled:
            bins, is_background = quantize(pixels), np.ones(pixels.shape[:2], np.bool_)
            for name, box in boxes.items():
                counts[classes[name]] += _count_colors(bins[to_slices(box)])
                is_background[to_slices(box)] = False
            total_counts += _count_colors(bins)
            background += _count_colors(bins[is_background])
        total = _smooth_counts(total_counts) + 1e-3
        self._is_foreground = _smooth_counts(background) < 0.5 * total
        self.novelties = 1 / (1 + total / len(frames))
        # A class competes for a color only with the background and the classes that it overlaps.
        overlapping = {
            (classes[first], classes[second])
            for _, boxes, classes in scaled
            for first, second in itertools.product(boxes, repeat=2)
            if compute_coverage(boxes[first], boxes[second]) > _MIN_OVERLAP
        }
        self._precisions = {}
        for kind, own in counts.items():
            apart = sum(entry for other, entry in counts.items() if not {(kind, other), (other, kind)} & overlapping)
            rivals = np.maximum(total_counts - apart, own + background)
            self._precisions[kind] = _smooth_counts(own) / (_smooth_counts(rivals) + 1e-3)
        self._affinities = {
            kind: self._precisions[kind] * _smooth_counts(entry) / entry.sum() for kind, entry in counts.items()
        }
        self.fixed_classes = _find_fixed_classes(frames)
        self.templates: dict[str, list[Template]] = defaultdict(list)
        for pixels, boxes, classes in scaled:
            for name in boxes:
                known, crop = self.templates[name], pixels[to_slices(boxes[name])]
                is_known = any(
                    t.penalties.shape == crop.shape[:2] and t.match(crop).max() > MIN_SAME_POSE_SCORE for t in known
                )
                if len(known) < MAX_TEMPLATES and not is_known:
                    known += filter(None, [self.cut_template(pixels, name, boxes, classes)])

    def resize(self, image: ImageArray) -> Floats:
        size = [max(round(side * self.scale), 1) for side in image.shape[1::-1]]
        return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.float32)

    def scale_boxes(self, boxes: Mapping[str, Box | None]) -> dict[str, Box]:
        """Return the visible `boxes` in whole pixels of a resized frame, each at least one pixel in size."""
        scaled = {}
        for name, box in boxes.items():
            if box:
                right, bottom = max(round(box.right * self.scale), 1), max(round(box.bottom * self.scale), 1)
                left, top = max(round(box.left * self.scale), 0), max(round(box.top * self.scale), 0)
                scaled[name] = Box(min(left, right - 1), min(top, bottom - 1), right, bottom)
        return scaled

    def cut_template(
        self, pixels: Floats, name: str, boxes: Mapping[str, Box], classes: Mapping[str, str], *, altered: bool = False
    ) -> Template | None:
        """Return the template of `name`, without the pixels that other objects own, or None if too few remain.

        An `altered` object also owns the colors that no marked frame shows.
        """
        kind, region = classes[name], to_slices(boxes[name])
        if kind not in self._precisions or not pixels[region].size:
            return None
        bins = quantize(pixels[region])
        ownership = np.maximum(self._precisions[kind][bins] ** 2, altered * self.novelties[bins])
        for other, box in boxes.items():
            if classes[other] in self._affinities and compute_coverage(boxes[name], box) > 0:
                inner = to_slices(shift_box(box, -region[1].start, -region[0].start))
                rival = self._affinities[classes[other]][bins[inner]]
                ownership[inner] *= rival <= self._affinities[kind][bins[inner]] + 1e-4
        if altered and np.mean((ownership > 0) & self._is_foreground[bins]) < MIN_FOREGROUND_SHARE:
            return None
        return Template.from_pixels(pixels[region], ownership, ~self._is_foreground[bins])


def _find_fixed_classes(frames: Sequence[MarkedFrame]) -> set[str]:
    """Return the classes that form a board, as cells or rooms do.

    Such a class has several objects, each with one box in all `frames` of a size, and they hold every object of a class
    that is smaller or less numerous.
    """
    positions: dict[tuple[str, tuple[int, ...]], Box] = {}
    bases, moved = [], set()
    for image, boxes, classes in frames:
        by_class: dict[str, list[Box]] = defaultdict(list)
        for name, box in boxes.items():
            if box:
                by_class[classes[name]].append(box)
                if compute_mutual_coverage(positions.setdefault((name, image.shape), box), box) < MIN_COINCIDENCE:
                    moved.add(classes[name])
        bases.append(
            {
                kind
                for (kind, own), (_, others) in itertools.permutations(by_class.items(), 2)
                if len(own) >= _MIN_BOARD_SIZE and (len(own) > len(others) or own[0].area > 2 * others[0].area)
                if all(any(compute_coverage(other, box) > MIN_COINCIDENCE for box in own) for other in others)
            }
        )
    return set.intersection(*bases) - moved if len(frames) > 1 else set()


def to_slices(box: Box) -> tuple[slice, slice]:
    left, top, right, bottom = (max(int(edge), 0) for edge in box)
    return slice(top, bottom), slice(left, right)


def shift_box(box: Box, x: float, y: float) -> Box:
    return Box(box.left + x, box.top + y, box.right + x, box.bottom + y)


def compute_similarity(pixels: Floats, color: Floats) -> Floats:
    differences = pixels - color
    return np.asarray(np.clip(2 - 2 / COLOR_RADIUS * np.sqrt(np.einsum("ijc,ijc->ij", differences, differences)), 0, 1))


def quantize(pixels: Floats) -> NDArray[np.intp]:
    return np.asarray((pixels * (_LEVELS / 256)).astype(np.intp) @ (_LEVELS**2, _LEVELS, 1))


def _count_colors(bins: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.bincount(bins.ravel(), minlength=_LEVELS**3)


def _smooth_counts(counts: Floats) -> Floats:
    return np.asarray(gaussian_filter(counts.reshape((_LEVELS,) * 3), 0.5).ravel())
