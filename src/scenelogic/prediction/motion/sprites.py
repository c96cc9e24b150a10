"""Objects of fixed appearance on a still background: discovers, locates and draws them at subpixel positions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.errors import CannotTellError
from scenelogic.formats.episodes import Frames
from scenelogic.formats.pictures import ImageArray

type Floats = NDArray[np.float32]
type Positions = NDArray[np.float64]

MAX_OBJECTS, MAX_KINDS = 32, 12
SUPERSAMPLING = 4

_MIN_CONTRAST = 24
_COLOR_TOLERANCE, _AREA_TOLERANCE = 40, 0.15
_MAX_REACH, _MAX_COVERAGE = 64, 0.4


class Blob(NamedTuple):
    """Connected pixels that differ from the background. `coverage` is each one's contrast, relative to the usual."""

    pixels: NDArray[np.intp]
    coverage: Floats
    color: Floats

    @property
    def area(self) -> float:
        return float(self.coverage.sum())

    @property
    def center(self) -> Positions:
        return np.asarray(self.coverage @ self.pixels / self.area, np.float64)


@dataclass(frozen=True, eq=False)
class Sprites:
    """`textures` is (kind, y, x, 4): a pixel's premultiplied colour and opacity, by its offset from the centre.

    It has `SUPERSAMPLING` entries a pixel. Positions are (row, column).
    """

    background: ImageArray
    colors: Floats
    areas: Floats
    textures: Floats

    @cached_property
    def radii(self) -> Floats:
        return np.asarray(np.sqrt(self.areas / np.pi), np.float32)

    def locate_objects(self, frame: ImageArray) -> tuple[Positions, NDArray[np.int64]]:
        """Return the position and the kind of each object in `frame`, ordered by kind."""
        found: list[tuple[int, Positions, bool]] = []
        for blob in find_blobs(frame, self.background):
            is_match = _match_kinds(blob, self.colors, self.areas)
            if is_match.any():
                found.append(
                    (int(np.where(is_match, np.abs(self.areas - blob.area), np.inf).argmin()), blob.center, True)
                )
            else:
                found += [(kind, center, False) for kind, center in self._split_blob(blob, frame)]
        found = sorted(found[:MAX_OBJECTS], key=lambda entry: entry[0])
        kinds = np.array([kind for kind, _, _ in found], np.int64)
        positions = np.array([center for _, center, _ in found]).reshape(-1, 2)
        uncertain = [index for index, (_, _, is_whole) in enumerate(found) if not is_whole]
        return (self._refine_positions(frame, positions, kinds, uncertain) if uncertain else positions), kinds

    def draw_objects(self, positions: Positions, kinds: NDArray[np.int64]) -> ImageArray:
        return np.asarray(np.rint(self._composite(positions, kinds)).clip(0, 255), np.uint8)

    def _composite(self, positions: Positions, kinds: NDArray[np.int64]) -> Floats:
        image, middle = self.background.astype(np.float32), self.textures.shape[1] // 2
        for position, kind in zip(positions, kinds.tolist(), strict=True):
            low = np.ceil(position - middle / SUPERSAMPLING).clip(0, image.shape[:2]).astype(int)
            high = np.ceil(position + middle / SUPERSAMPLING).clip(0, image.shape[:2]).astype(int)
            if (high > low).all():
                top, left = (low - position) * SUPERSAMPLING + middle
                matrix = np.array([[SUPERSAMPLING, 0, left], [0, SUPERSAMPLING, top]])
                size, flags = (high - low)[::-1].tolist(), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
                layer = cv2.warpAffine(self.textures[kind], matrix, size, flags=flags)
                window = image[low[0] : high[0], low[1] : high[1]]
                window[:] = window * (1 - layer[..., 3:]) + layer[..., :3]
        return image

    def _split_blob(self, blob: Blob, frame: ImageArray) -> Iterator[tuple[int, Positions]]:
        """Yield the kinds and approximate centres of touching objects: by colour, then by k-means."""
        distances = np.linalg.norm(frame[*blob.pixels.T][:, None] - self.colors, axis=-1)
        is_solid = distances.min(axis=1) < 2 * _COLOR_TOLERANCE
        for kind, area in enumerate(self.areas):
            pixels = blob.pixels[is_solid & (distances.argmin(axis=1) == kind)].astype(float)
            count = min(int(len(pixels) / area + 0.75), MAX_OBJECTS, len(pixels))
            if not count:
                continue
            order = np.argsort(pixels @ np.linalg.eigh(np.cov(pixels.T, bias=True))[1][:, -1])
            centers = np.array([pixels[part].mean(axis=0) for part in np.array_split(order, count)])
            for _ in range(4 * (count > 1)):
                labels = np.linalg.norm(pixels[:, None] - centers, axis=-1).argmin(axis=1)
                centers = np.array(
                    [pixels[labels == i].mean(axis=0) if i in labels else c for i, c in enumerate(centers)]
                )
            yield from ((kind, center) for center in centers)

    def _refine_positions(
        self, frame: ImageArray, positions: Positions, kinds: NDArray[np.int64], rows: list[int]
    ) -> Positions:
        """Move the objects in `rows` by Gauss-Newton steps, so that the drawn frame matches `frame`."""
        basis = np.eye(positions.size).reshape(len(positions), 2, -1, 2)[rows].reshape(-1, *positions.shape)
        for _ in range(2):
            drawn = self._composite(positions, kinds)
            jacobian = np.array(
                [(self._composite(positions + 0.25 * step, kinds) - drawn).ravel() * 4 for step in basis]
            )
            change = np.linalg.solve(
                jacobian @ jacobian.T + 1e3 * np.eye(len(basis)), jacobian @ (frame - drawn).ravel()
            )
            positions = positions + np.tensordot(change.clip(-1.5, 1.5), basis, 1)
        return positions


def find_blobs(frame: ImageArray, background: ImageArray) -> Iterator[Blob]:
    red, green, blue = cv2.split(cv2.absdiff(np.ascontiguousarray(frame), background))
    contrast = np.maximum(np.maximum(red, green), blue)
    count, labels, boxes, _ = cv2.connectedComponentsWithStats((contrast > _MIN_CONTRAST).astype(np.uint8))
    for label in (1 + np.argsort(-boxes[1:count, 4], kind="stable")[: 2 * MAX_OBJECTS]).tolist():
        left, top, width, height, area = boxes[label]
        if area >= 3:
            pixels = np.argwhere(labels[top : top + height, left : left + width] == label) + np.array([top, left])
            values = contrast[*pixels.T].astype(np.float32)
            usual = np.sort(values)[len(values) * 3 // 4]
            color = frame[*pixels[values >= usual].T].mean(axis=0, dtype=np.float32)
            yield Blob(pixels, np.minimum(values / usual, 1), color)


def discover_sprites(frames: Frames) -> Sprites:
    """Return the background of `frames`, and the kinds of object that often stand alone in them.

    Raises:
        CannotTellError: The frames do not show a few kinds of object on one background.
    """
    background = np.median(frames[:: len(frames) // 60 + 1], axis=0).astype(np.uint8)
    sightings = [(frame, blob) for frame in frames for blob in find_blobs(frame, background)]
    sightings = sightings[:: len(sightings) // 2000 + 1]
    colors = np.array([blob.color for _, blob in sightings], np.float32).reshape(-1, 3)
    areas = np.array([blob.area for _, blob in sightings], np.float32)
    is_alike = np.array([_match_kinds(blob, colors, areas) for _, blob in sightings]).reshape(len(areas), len(areas))
    groups: list[NDArray[np.intp]] = []
    is_free = np.ones(len(areas), bool)
    while is_free.any() and len(groups) < MAX_KINDS:
        members = np.flatnonzero(is_alike[np.where(is_free, (is_alike & is_free).sum(axis=1), -1).argmax()] & is_free)
        if len(members) < max(len(frames) / 10, len(groups[0]) / 5 if groups else 0):
            break
        groups.append(members)
        is_free[members] = False
    # Two objects of one kind that often touch are not a kind of their own.
    groups = [
        g
        for g in groups
        if not any(_match_kinds(sightings[g[0]][1], colors[other[:1]], 2 * areas[other[:1]])[0] for other in groups)
    ]
    if not groups or is_free.mean() > 0.5 or areas.sum() > _MAX_COVERAGE * len(frames) * background[..., 0].size:
        raise CannotTellError("the frames do not show a few kinds of object on one still background")
    reach = max(
        float(np.quantile([np.abs(sightings[i][1].pixels - sightings[i][1].center).max() for i in g], 0.9))
        for g in groups
    )
    if reach > _MAX_REACH:
        raise CannotTellError(f"the objects are over {2 * _MAX_REACH} pixels wide")
    textures = [_fit_texture([sightings[index] for index in group], background, int(reach) + 2) for group in groups]
    medians = (
        np.array([np.median(values[group], axis=0) for group in groups], np.float32) for values in (colors, areas)
    )
    return Sprites(background, next(medians), next(medians), np.array(textures, np.float32))


def _match_kinds(blob: Blob, colors: Floats, areas: Floats) -> NDArray[np.bool_]:
    is_same_size = np.abs(areas - blob.area) < _AREA_TOLERANCE * areas + 1
    return np.asarray(is_same_size & (np.abs(colors - blob.color).max(axis=1) < _COLOR_TOLERANCE))


def _fit_texture(sightings: list[tuple[ImageArray, Blob]], background: ImageArray, reach: int) -> Floats:
    """Average the pixels of `sightings` by their subpixel offset from the centre, and interpolate unseen offsets."""
    side = 2 * reach * SUPERSAMPLING + 1
    totals, counts = np.zeros((side, side, 4), np.float32), np.zeros((side, side), np.float32)
    window = np.indices((2 * reach, 2 * reach)).reshape(2, -1).T
    for frame, blob in sightings:
        corner = np.ceil(blob.center - reach).astype(int)
        counts[*np.rint((window + corner - blob.center + reach) * SUPERSAMPLING).astype(int).T] += 1
        cells = np.rint((blob.pixels - blob.center + reach) * SUPERSAMPLING).astype(int)
        colors = frame[*blob.pixels.T] - (1 - blob.coverage[:, None]) * background[*blob.pixels.T]
        is_inside = ((cells >= 0) & (cells < side)).all(axis=1)
        totals[*cells[is_inside].T] += np.column_stack([colors, blob.coverage])[is_inside]
    smooth_totals, smooth_counts = (
        0.02 * cv2.GaussianBlur(values, (0, 0), SUPERSAMPLING / 3) + values for values in (totals, counts)
    )
    return np.asarray(smooth_totals / smooth_counts[..., None].clip(1e-6), np.float32)
