"""Fits TinySVG shapes to an image at any position. `layout` then finds a program that puts them there."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.languages.sprites import STEP, render_sprite
from scenelogic.inversion.languages.tinysvg import COLORS, SHAPES, paint
from scenelogic.inversion.refitting.colors import Planes, compute_slot_planes, find_best_colors
from scenelogic.inversion.search import SearchState
from scenelogic.language.tree import Node

_PALETTE = np.array(list(COLORS.values()), np.float32) / 255
_COLOR_NAMES = (*COLORS, "none")
_MAX_DIGIT, _NO_PEN = 9, -1
_PENS = range(_NO_PEN, _MAX_DIGIT + 1)
_SHIFTS = tuple(product((0, -1, 1), repeat=2))
# A size changes by one step, about the centre or about either end. Shifts are in half pixels.
_RESIZES = ((0, 0), *product((-1, 1), (0, -STEP, STEP)))
_MAX_BOXES, _CORNER_GUESSES, _CLIMB_COUNT = 6, 8, 3
_HIDDEN_STEPS = (0, 0, 0, 1, 2, 4)


class Geometry(NamedTuple):
    """A shape without its colours. Sizes are in program units, and the centre is in half pixels."""

    kind: str
    width: int
    height: int
    pen: int
    x: int
    y: int


class Mark(NamedTuple):
    geometry: Geometry
    fill: str
    stroke: str


class MarkPlacement(NamedTuple):
    """A mark, the centres on each axis that render it identically, and a bit for each mark that it must cover."""

    mark: Mark
    centres: tuple[list[int], list[int]]
    covers: int


@lru_cache(maxsize=512)
def make_node(mark: Mark) -> Node:
    kind, width, height, pen, _, _ = mark.geometry
    return Node(kind, tuple(Node(str(literal)) for literal in (width, height, mark.fill, mark.stroke, max(pen, 0))))


def _paint_marks(canvas: ImageArray, marks: tuple[Mark, ...]) -> ImageArray:
    canvas = canvas.copy()
    for mark in marks:
        paint(canvas, make_node(mark), mark.geometry.x / 2, mark.geometry.y / 2)
    return canvas


class _SlotScorer:
    """Scores geometries at one index of the painting order, each with its best colours."""

    def __init__(self, planes: Planes) -> None:
        self.planes = planes
        self.scores: dict[Geometry, tuple[float, int, int]] = {}

    def score(self, geometry: Geometry) -> float:
        if geometry not in self.scores:
            kind, width, height, pen, x, y = geometry
            fill, stroke = render_sprite(kind, width, height, max(pen, 0), x % 2 > 0, y % 2 > 0)
            left, top = x // 2 - fill.shape[1] // 2, y // 2 - fill.shape[0] // 2
            self.scores[geometry] = find_best_colors(self.planes, fill, stroke, pen != _NO_PEN, left, top, _PALETTE)
        return self.scores[geometry][0]

    def climb(self, geometry: Geometry, is_thorough: bool) -> Geometry:
        while True:
            for list_moves in (_list_small_moves, _list_joint_moves)[: 1 + is_thorough]:
                best = min(list_moves(geometry), key=self.score)
                if self.score(best) < self.score(geometry) - 0.02:
                    geometry = best
                    break
            else:
                return geometry

    def make_mark(self, geometry: Geometry) -> Mark:
        self.score(geometry)
        _, fill, stroke = self.scores[geometry]
        return Mark(geometry, _COLOR_NAMES[fill], _COLOR_NAMES[stroke])


def _list_small_moves(geometry: Geometry) -> Iterator[Geometry]:
    kind, width, height, pen, x, y = geometry
    yield from (Geometry(kind, width, height, pen, x + dx, y + dy) for dx, dy in _SHIFTS)
    yield from (Geometry(kind, width, height, other, x, y) for other in _PENS if abs(other - pen) < 3 or other % 5 == 4)
    for grown, shift in _RESIZES:
        yield Geometry(kind, _clamp(width + grown), height, pen, x + shift, y)
        yield Geometry(kind, width, _clamp(height + grown), pen, x, y + shift)
    yield Geometry(SHAPES[kind == SHAPES[0]], width, height, pen, x, y)


def _list_joint_moves(geometry: Geometry) -> Iterator[Geometry]:
    """Yield combined changes, whose components do not help separately."""
    kind, width, height, pen, x, y = geometry
    for other, (dx, dy) in product(_PENS, _SHIFTS):
        yield Geometry(kind, width, height, other, x + dx, y + dy)
    for (wider, dx), (taller, dy) in product(_RESIZES, repeat=2):
        yield Geometry(kind, _clamp(width + wider), _clamp(height + taller), pen, x + dx, y + dy)
    for grown, other in product((-1, 1), _PENS):
        yield Geometry(kind, _clamp(width + grown), _clamp(height + grown), other, x, y)


def _clamp(number: int) -> int:
    return 0 if number < 0 else _MAX_DIGIT if number > _MAX_DIGIT else number


class MarkModel:
    """The `LayerModel` of TinySVG. An error of 1 is the maximum error of one channel of one pixel."""

    def __init__(self, state: SearchState) -> None:
        self.state, self.target, self.paper = state, state.target, np.full_like(state.target, 255)
        self._hue_map = _classify_hues(self.target)
        self._get_scorer = lru_cache(maxsize=24)(self._make_scorer)

    def render(self, layers: tuple[Mark, ...]) -> ImageArray:
        return _paint_marks(self.paper, layers)

    def get_centre(self, layer: Mark) -> tuple[float, float]:
        return layer.geometry.x, layer.geometry.y

    def compute_error(self, layers: tuple[Mark, ...]) -> float:
        return cv2.norm(self.render(layers), self.target, cv2.NORM_L2SQR) / 255**2

    def refit(self, others: tuple[Mark, ...], slot: int, old: Mark) -> Mark:
        self.state.nodes += 1
        scorer = self._get_scorer(others, slot)
        return scorer.make_mark(scorer.climb(old.geometry, is_thorough=True))

    def propose_layers(self, layers: tuple[Mark, ...], rng: np.random.Generator) -> Iterator[tuple[int, Mark]]:
        boxes = self._sample_boxes(layers, rng)
        for slot in sorted({0, len(layers)} if rng.random() < 0.7 else {int(rng.integers(len(layers) + 1))}):
            self.state.nodes += 1
            scorer = self._get_scorer(layers, slot)
            starts = [min(_guess_geometries(kind, box, rng), key=scorer.score) for box in boxes for kind in SHAPES]
            starts.sort(key=scorer.score)
            peaks = [scorer.climb(start, is_thorough=False) for start in starts[:_CLIMB_COUNT]]
            if peaks:
                yield slot, scorer.make_mark(scorer.climb(min(peaks, key=scorer.score), is_thorough=True))

    def list_placements(self, layers: tuple[Mark, ...]) -> list[MarkPlacement]:
        indices = range(len(layers))
        return [MarkPlacement(*self._find_centres(layers, i), self._find_covered(layers, i)) for i in indices]

    def _find_centres(self, layers: tuple[Mark, ...], index: int) -> tuple[Mark, tuple[list[int], list[int]]]:
        """Return the equivalent mark with the most equivalent centres. Unsmoothed rectangles have several."""
        mark, scorer = layers[index], self._get_scorer(layers[:index] + layers[index + 1 :], index)
        base, limit, options = mark.geometry, scorer.score(mark.geometry) + 0.05, []
        for pen in dict.fromkeys((base.pen, *_PENS)):
            moved = (base._replace(pen=pen, x=base.x + dx, y=base.y + dy) for dx, dy in _SHIFTS)
            if same := [new for new in moved if scorer.score(new) < limit and scorer.make_mark(new)[1:] == mark[1:]]:
                columns = [new.x for new in same if new.y == same[0].y]
                rows = sorted({new.y for new in same if all(new._replace(x=x) in same for x in columns)})
                options.append((mark._replace(geometry=same[0]), (columns, rows)))
        return max(options, key=lambda item: len(item[1][0]) * len(item[1][1]), default=(mark, ([base.x], [base.y])))

    def _find_covered(self, layers: tuple[Mark, ...], index: int) -> int:
        pairs = ((lower, layers[index]) for lower in layers[:index])
        differences = (cv2.norm(self.render(pair), self.render(pair[::-1])) for pair in pairs)
        return sum(1 << lower for lower, difference in enumerate(differences) if difference > 100)

    def _make_scorer(self, others: tuple[Mark, ...], slot: int) -> _SlotScorer:
        below = self.render(others[:slot])
        above = [(shape, ["none" if name == "none" else "black" for name in names]) for shape, *names in others[slot:]]
        visibility = self.render(tuple(Mark(shape, *colors) for shape, colors in above))
        return _SlotScorer(compute_slot_planes(self.target, below, _paint_marks(below, others[slot:]), visibility))

    def _sample_boxes(self, layers: tuple[Mark, ...], rng: np.random.Generator) -> list[list[int]]:
        """Sample (left, top, width, height) boxes of the regions that are still wrong, whole and split by hue."""
        difference = cv2.absdiff(self.render(layers), self.target)
        wrong = cv2.inRange(difference, np.zeros(3), np.full(3, 40.0)) == 0
        left, top, width, height = cv2.boundingRect(wrong.view(np.uint8))
        window = np.s_[top : top + height, left : left + width]
        wrong, hues = wrong[window], self._hue_map[window]
        patches = []
        for mask in (wrong, *(wrong & (hues == hue) for hue in np.unique(hues[wrong]))) if width else ():
            patches += cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:].tolist()
            # Another shape may cut this one in two.
            patches.append([*cv2.boundingRect(mask.view(np.uint8)), np.count_nonzero(mask) / 4])
        areas = {(x + left, y + top, *size): area for x, y, *size, area in patches}
        return [list(box) for box in sorted(areas, key=lambda box: rng.exponential() / areas[box])[:_MAX_BOXES]]


def _classify_hues(image: ImageArray) -> ImageArray:
    """Return the index of the palette colour of which each pixel is a tint."""
    inks = 1 - _PALETTE
    directions = inks / np.maximum(np.linalg.norm(inks, axis=1, keepdims=True), 1e-6)
    hues = ((~image).astype(np.float32) @ directions.T).argmax(axis=2)
    return np.where(image.min(axis=2) > 230, len(inks) - 1, hues).astype(np.uint8)


def _guess_geometries(kind: str, box: list[int], rng: np.random.Generator) -> Iterator[Geometry]:
    """Yield geometries that fill `box`, then larger ones that share a corner with it, for partly hidden shapes."""
    left, top, width, height = box
    for pen in (_NO_PEN, 0, 4, 8):
        sizes = _count_steps(width, pen), _count_steps(height, pen)
        yield Geometry(kind, *sizes, pen, 2 * left + width, 2 * top + height)
    pens = rng.choice(_PENS, _CORNER_GUESSES).tolist()
    hidden = rng.choice(_HIDDEN_STEPS, (_CORNER_GUESSES, 2)).tolist()
    corners = rng.integers(2, size=(_CORNER_GUESSES, 2)).tolist()
    for pen, (wider, taller), (from_right, from_bottom) in zip(pens, hidden, corners, strict=True):
        sizes = _clamp(_count_steps(width, pen) + wider), _clamp(_count_steps(height, pen) + taller)
        width_px, height_px = (STEP * size + max(pen, 0) // 2 for size in sizes)
        x = 2 * (left + width) - width_px if from_right else 2 * left + width_px
        y = 2 * (top + height) - height_px if from_bottom else 2 * top + height_px
        yield Geometry(kind, *sizes, pen, x, y)


def _count_steps(pixels: int, pen: int) -> int:
    """Return the size in steps of a shape whose ink spans `pixels`."""
    return _clamp(round((pixels - pen / 2) / STEP))
