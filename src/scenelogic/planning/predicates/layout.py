"""Geometric tests on bounding boxes. Tolerances are fractions of the boxes' sizes, so a test holds at any scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scenelogic.backends.protocols import Region
from scenelogic.backends.views import crop_region
from scenelogic.formats.demonstrations import Observation

type Booleans = NDArray[np.bool_]
type Floats = NDArray[np.floating[Any]]

EDGES = ("left", "top", "right", "bottom")
POSITION_TOLERANCE = 0.25
_CONTACT_TOLERANCE = 0.3
_MIN_SIZE_RATIO = 1.04
_MAX_HUE_DIFFERENCE = 0.3  # radians


class Layout:
    """The boxes of one camera, as arrays over (state, object) or (state, first object, second object).

    The edges of a hidden object are NaN, so every comparison with them is false.
    """

    def __init__(self, observations: Sequence[Observation], names: Sequence[Sequence[str]], camera: int) -> None:
        self._observations, self._names, self._camera = observations, names, camera
        self.boxes = np.full((len(observations), max(map(len, names)), 4), np.nan, np.float32)
        self.image_sizes = np.ones((len(observations), 1, 2), np.float32)
        for state, (observation, objects) in enumerate(zip(observations, names, strict=True)):
            if camera < len(observation.pictures):
                self.image_sizes[state] = observation.pictures[camera].shape[1::-1]
            for index, name in enumerate(objects):
                self.boxes[state, index] = observation.box(name, camera) or np.nan
        self.sizes = self.boxes[..., 2:] - self.boxes[..., :2]
        self.centers = (self.boxes[..., 2:] + self.boxes[..., :2]) / 2
        self.areas = self.sizes.prod(axis=-1)
        self.is_hidden = np.isnan(self.areas)

    @cached_property
    def overlaps(self) -> Floats:
        """The overlap along x and y, as a fraction of the smaller extent. It is negative across a gap."""
        low, high = self.boxes[..., :2], self.boxes[..., 2:]
        shared = np.minimum(high[:, :, None], high[:, None]) - np.maximum(low[:, :, None], low[:, None])
        return np.asarray(shared / self.min_sizes)

    @cached_property
    def min_sizes(self) -> Floats:
        return np.asarray(np.minimum(self.sizes[:, :, None], self.sizes[:, None]))

    @cached_property
    def intersections(self) -> Floats:
        return np.asarray((self.overlaps.clip(0) * self.min_sizes).prod(axis=-1))

    @cached_property
    def offsets(self) -> Floats:
        """The first object's center minus the second's, in units of their mean size."""
        mean_sizes = (self.sizes[:, :, None] + self.sizes[:, None]) / 2
        return np.asarray((self.centers[:, :, None] - self.centers[:, None]) / mean_sizes)

    @cached_property
    def distances(self) -> Floats:
        """The distance between centers, which is infinite for a hidden object and from an object to itself."""
        distances = np.linalg.norm(self.centers[:, :, None] - self.centers[:, None], axis=-1)
        return np.where(np.isnan(distances) | np.eye(distances.shape[1], dtype=np.bool_), np.inf, distances)

    @cached_property
    def hues(self) -> Floats:
        """The angle of each crop's mean chroma, or NaN if it is gray or a smaller object covers part of it."""
        hues = np.full(self.areas.shape, np.nan)
        is_covered = ((self.overlaps > 0.1).all(axis=-1) & _is_greater(self.areas)).any(axis=2)
        for state, index in np.argwhere(~self.is_hidden & ~is_covered).tolist():
            observation = self._observations[state]
            if self._camera < len(observation.pictures):
                box = observation.box(self._names[state][index], self._camera)
                pixels = crop_region(Region(observation.pictures[self._camera], box)).reshape(-1, 3) / 255
                chroma = pixels @ np.exp(2j * np.pi * np.arange(3) / 3)
                mean = (chroma * abs(chroma) ** 2).mean()
                hues[state, index] = np.angle(mean) if abs(mean) > 1e-3 else np.nan
        return hues

    def is_aligned(self, axis: int) -> Booleans:
        """Return whether two boxes share most of the smaller extent along `axis`."""
        return self.overlaps[..., axis] > 0.5

    def is_abutting(self, axis: int) -> Booleans:
        """Return whether the first box ends where the second begins along `axis`, and they are aligned across it."""
        is_touching = abs(self.overlaps[..., axis]) <= _CONTACT_TOLERANCE
        return np.asarray(is_touching & (self.offsets[..., axis] < 0) & self.is_aligned(1 - axis))

    def find_supports(self, min_overlap: float) -> Booleans:
        """Return the highest base under each object, among the boxes that overlap it vertically by `min_overlap`."""
        bottoms, heights = self.boxes[..., 3], self.sizes[..., 1]
        drop = (bottoms[:, None] - bottoms[:, :, None]) / self.min_sizes[..., 1]
        is_around = (drop > -_CONTACT_TOLERANCE) & (heights[:, None] > 1.2 * heights[:, :, None])
        is_under = self.is_aligned(0) & (self.overlaps[..., 1] > min_overlap) & ((drop > 0.04) | is_around)
        # Of two bases at one level, such as a peg and its lowest disc, the shorter is in contact.
        depths = np.where(is_under, (bottoms + 0.1 * heights)[:, None], np.inf)
        return np.asarray(is_under & (depths == depths.min(axis=2, keepdims=True)))

    def find_containers(self) -> Booleans:
        """Return the smallest of the larger boxes that each object overlaps, such as the hand and not the room."""
        is_around = (self.overlaps > 0.1).all(axis=-1) & (self.areas[:, None] > 1.1 * self.areas[:, :, None])
        areas = np.where(is_around, self.areas[:, None], np.inf)
        return np.asarray(is_around & (areas == areas.min(axis=2, keepdims=True)))

    def find_nearest(self, targets: Booleans) -> Booleans:
        """Return whether the second object is the nearest of `targets` to the first. Near ties are all true."""
        distances = np.where(targets[:, None], self.distances, np.inf)
        return np.asarray(np.isfinite(distances) & (distances <= 1.15 * distances.min(axis=2, keepdims=True)))


def _is_greater(values: Floats, ratio: float = _MIN_SIZE_RATIO) -> Booleans:
    return values[:, :, None] > ratio * values[:, None]


def _is_similar(values: Floats, ratio: float) -> Booleans:
    is_less = values[:, :, None] <= ratio * values[:, None]
    return np.asarray(is_less & is_less.swapaxes(1, 2))


def _is_touching(layout: Layout) -> Booleans:
    is_before = layout.is_abutting(0) | layout.is_abutting(1)
    return np.asarray(is_before | is_before.swapaxes(1, 2))


def _is_coincident(layout: Layout) -> Booleans:
    unions = layout.areas[:, :, None] + layout.areas[:, None] - layout.intersections
    return np.asarray(layout.intersections > 0.7 * unions)


def _has_same_hue(layout: Layout) -> Booleans:
    is_similar = np.cos(layout.hues[:, :, None] - layout.hues[:, None]) > np.cos(_MAX_HUE_DIFFERENCE)
    return np.asarray(is_similar & ~_is_coincident(layout))


# In order of preference. Contact is less often a coincidence than proximity.
CONTACT_TESTS: dict[str, Callable[[Layout], Booleans]] = {
    "rests-on": lambda layout: layout.is_abutting(1),
    "coincides-with": _is_coincident,
    "inside": lambda layout: layout.intersections > 0.6 * layout.areas[:, :, None],
    "supported-by": lambda layout: layout.find_supports(-_CONTACT_TOLERANCE),
    "stacked-on": lambda layout: layout.find_supports(0.4),
    "directly-in": Layout.find_containers,
    "overlaps": lambda layout: (layout.overlaps > 0.1).all(axis=-1),
}
PROXIMITY_TESTS: dict[str, Callable[[Layout], Booleans]] = {
    "touches": _is_touching,
    "just-left-of": lambda layout: layout.is_abutting(0),
    "near": lambda layout: (layout.overlaps > -0.6).all(axis=-1),
    "in-column-with": lambda layout: layout.is_aligned(0),
    "in-row-with": lambda layout: layout.is_aligned(1),
    "in-line-with": lambda layout: layout.is_aligned(0) | layout.is_aligned(1),
    "above": lambda layout: layout.is_aligned(0) & (layout.offsets[..., 1] < -0.05),
}
# These compare attributes that do not depend on where the objects are.
ATTRIBUTE_TESTS: dict[str, Callable[[Layout], Booleans]] = {
    "wider-than": lambda layout: _is_greater(layout.sizes[..., 0]) & _is_similar(layout.sizes[..., 1], 1.5),
    "larger-than": lambda layout: _is_greater(layout.areas, _MIN_SIZE_RATIO**2),
    "same-color-as": _has_same_hue,
}
_PAIR_TESTS = CONTACT_TESTS | PROXIMITY_TESTS | ATTRIBUTE_TESTS
_UNARY_VALUE_COUNTS = {"hidden": 0, **{f"{edge}-{word}": 1 for edge in EDGES for word in ("at", "under")}}
_VALUE_COUNTS = dict.fromkeys([*_PAIR_TESTS, "nearest-to"], 0) | {"offset-from": 2} | _UNARY_VALUE_COUNTS


@dataclass(frozen=True)
class BoxTest:
    """A named test of one or two boxes. `values` are an offset, or an edge's position as a fraction of the image.

    `swapped` exchanges the two arguments, so a unary test then applies to the second.
    """

    name: str
    values: tuple[float, ...] = ()
    camera: int = 0
    negated: bool = False
    swapped: bool = False

    def __post_init__(self) -> None:
        if _VALUE_COUNTS.get(self.name) != len(self.values) or self.camera < 0:
            raise ValueError(f"there is no box test {self.name!r} with {len(self.values)} values")

    @property
    def is_unary(self) -> bool:
        return self.name in _UNARY_VALUE_COUNTS

    def describe(self, subjects: Sequence[str]) -> str:
        first, *rest = subjects[::-1] if self.swapped else subjects
        words = ["not"] * self.negated + [first, self.name.replace("-", " "), *([] if self.is_unary else rest)]
        return " ".join(words + [f"{value:.2f}" for value in self.values])

    def evaluate(self, layout: Layout, members: Sequence[Booleans]) -> Booleans:
        """Return the result by state and objects. `members` has a (state, object) mask for each argument."""
        if self.is_unary:
            result = self._evaluate_unary(layout)
            if len(members) == 2:
                result = np.broadcast_to(result[:, :, None], (*result.shape, result.shape[1]))
        elif self.name == "nearest-to":
            result = layout.find_nearest(members[0 if self.swapped else 1])
        elif self.name == "offset-from":
            result = np.asarray((abs(layout.offsets - np.array(self.values)) <= POSITION_TOLERANCE).all(axis=-1))
        else:
            result = _PAIR_TESTS[self.name](layout)
        return (result.swapaxes(1, -1) if self.swapped else result) ^ self.negated

    def _evaluate_unary(self, layout: Layout) -> Booleans:
        if self.name == "hidden":
            return np.asarray(layout.is_hidden)
        edge, comparison = self.name.split("-")
        index = EDGES.index(edge)
        excess = layout.boxes[..., index] - self.values[0] * layout.image_sizes[..., index % 2]
        is_at = abs(excess) <= POSITION_TOLERANCE * layout.sizes[..., index % 2]
        return np.asarray(is_at if comparison == "at" else excess < 0)
