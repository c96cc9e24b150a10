"""The distinct tiles of a game: collects them from frames, parses frames into tile ids, and draws boards."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.errors import CannotTellError
from scenelogic.formats.episodes import Frames
from scenelogic.formats.pictures import ImageArray
from scenelogic.prediction.rewriting.grid import Floats, Grid

type TileBoards = NDArray[np.int16]

MAX_TILES = 400

# Descriptors have this many bins a side. The coarser ones are for aliased frames.
_BIN_COUNTS = 5, 3, 2
# Rows give luma and two chroma values. Chroma counts less, since JPEG smears it across cells.
_COLOR_BASIS = np.array([[0.299, 0.587, 0.114], [-0.1, -0.2, 0.3], [0.3, -0.25, -0.05]], np.float32)
_EXEMPLAR_RADIUS, _MAX_EXEMPLARS = 1.5, 1000
_MIN_NOISE, _MIN_ALIASING, _MAX_NOISE, _CLEAR_GAP = 2.0, 8.0, 60.0, 0.35
_EXACT_TOLERANCE, _ROUNDING_ERROR = 3.0, 0.01
_MAX_UNEXPLAINED_VARIANCE = 0.2
_MAX_ATLAS_BYTES = 2**27


@dataclass(frozen=True, eq=False)
class TileSet:
    """A cell shows the tile `labels[i]` of its nearest descriptor `exemplars[i]`, if that is within `tolerance`.

    `patches` are the tiles' images. With noisy frames, `atlas[tile]` is a frame with that tile in every cell, since
    its pixels then depend on the cell; otherwise `atlas` is empty. `background` supplies the margins.
    """

    grid: Grid
    patches: Frames
    atlas: Frames
    background: ImageArray
    exemplars: Floats
    labels: TileBoards
    tolerance: float
    bin_count: int = _BIN_COUNTS[0]

    @property
    def is_noisy(self) -> bool:
        return self.tolerance != _EXACT_TOLERANCE

    def parse_frames(self, frames: Frames) -> tuple[TileBoards, Floats]:
        """Return the nearest tile of each (frame, row, column), and its distance as a multiple of `tolerance`."""
        nearest, distances = _find_nearest(describe_cells(self.grid, frames, self.bin_count), self.exemplars)
        shape = len(frames), *self.grid.shape
        return self.labels[nearest].reshape(shape), distances.reshape(shape) / np.float32(self.tolerance)

    def find_unknown_cells(self, distances: Floats) -> NDArray[np.bool_]:
        """Return which cells show no known tile, given the `distances` of `parse_frames`.

        A compressed or resampled copy of an exact frame changes many cells a little; a new object changes one.
        """
        is_lossy = (distances > _ROUNDING_ERROR).mean(axis=(1, 2), keepdims=True) > 1 / 3
        return np.asarray(distances > np.where(is_lossy, self._max_noise, 1))

    @cached_property
    def _max_noise(self) -> float:
        """The distance, as a multiple of `tolerance`, within which no two exact tiles can be confused."""
        if self.is_noisy or len(self.exemplars) < 2:
            return 1
        gaps = [
            np.delete(np.linalg.norm(self.exemplars - row, axis=1), index).min()
            for index, row in enumerate(self.exemplars)
        ]
        return max(float(min(gaps)) / 3 / self.tolerance, 1)

    def draw_boards(self, boards: TileBoards) -> Frames:
        frames = np.repeat(self.background[None], len(boards), axis=0)
        (rows, ys), (columns, xs) = self._pixel_sources
        tiles = boards[:, rows[:, None], columns]
        if len(self.atlas):
            pixels = self.atlas[:, *self.grid.region][tiles, np.arange(len(ys))[:, None], np.arange(len(xs))]
        else:
            pixels = self.patches[tiles, ys[:, None], xs]
        frames[:, *self.grid.region] = pixels
        return frames

    def add_patches(self, patches: Frames) -> TileSet:
        """Return a tile set in which `patches` follow the present tiles."""
        if not len(patches):
            return self
        added = TileSet(self.grid, patches, self.atlas[:0], self.background, self.exemplars, self.labels, 1)
        ids = np.arange(len(patches), dtype=np.int16)
        frames = added.draw_boards(np.broadcast_to(ids[:, None, None], (len(ids), *self.grid.shape)))
        exemplars = describe_cells(self.grid, frames, self.bin_count).reshape(len(ids), -1, self.exemplars.shape[1])[
            :, 0
        ]
        return TileSet(
            self.grid,
            np.concatenate([self.patches, patches]),
            np.concatenate([self.atlas, frames]) if len(self.atlas) else self.atlas,
            self.background,
            np.concatenate([self.exemplars, exemplars]),
            np.concatenate([self.labels, ids + len(self.patches)]),
            self.tolerance,
            self.bin_count,
        )

    @cached_property
    def _pixel_sources(self) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """For each axis, the cell and the patch coordinate of each pixel inside the margins."""
        sources = []
        for axis, size in zip((self.grid.rows, self.grid.columns), self.patches.shape[1:3], strict=True):
            cells = np.repeat(np.arange(axis.count), np.diff(axis.edges))
            fractions = (np.arange(axis.edges[0], axis.edges[-1]) + 0.5 - axis.origin) / axis.period - cells
            sources.append((cells, (fractions * size).astype(np.intp).clip(0, size - 1)))
        return sources


def describe_cells(grid: Grid, frames: Frames, bin_count: int = _BIN_COUNTS[0]) -> Floats:
    """Return one descriptor for each cell. Euclidean distances between them are in gray levels."""
    cells = grid.resample_cells(frames, bin_count)
    size = cells.shape[3] * cells.shape[4]
    return (cells.reshape(-1, 3) @ (_COLOR_BASIS.T / np.float32(size**0.5))).reshape(-1, 3 * size)


def collect_tiles(grid: Grid, sample: Frames, runs: Iterable[Frames]) -> tuple[TileSet, list[TileBoards]]:
    """Return the tiles in the frame sequences `runs`, and each sequence as tile ids.

    `sample` decides whether cells repeat exactly or have noise.

    Raises:
        CannotTellError: The cells do not form distinct tiles, or form more than `MAX_TILES`.
    """
    background = np.median(sample[:: len(sample) // 9 + 1], axis=0).astype(np.uint8)
    clusterings: list[tuple[float, TileSet]] = []
    for bin_count in _BIN_COUNTS:
        cells = describe_cells(grid, sample, bin_count)
        descriptors = cells[np.sort(np.unique(_view_rows(cells.round(2)), return_index=True)[1])]
        exemplars = _select_exemplars(descriptors, _EXEMPLAR_RADIUS)
        labels, tolerance, gap = _cluster_exemplars(exemplars, _MIN_NOISE if grid.is_integral else _MIN_ALIASING)
        is_exact = grid.is_integral and not clusterings and len(descriptors) < 2.5 * (labels.max() + 1)
        if is_exact and len(descriptors) < len(cells) / 4:
            return _collect_exact_tiles(grid, background, runs)
        no_images = background[None][:0]
        clusterings.append(
            (gap, TileSet(grid, no_images, no_images, background, exemplars, labels, tolerance, bin_count))
        )
        if gap > _CLEAR_GAP:
            break
    clusters = max(clusterings, key=lambda clustering: clustering[0])[1]
    _check_clusters(clusters, sample[:: len(sample) // 20 + 1])
    return _collect_noisy_tiles(clusters, runs)


def _collect_exact_tiles(
    grid: Grid, background: ImageArray, runs: Iterable[Frames]
) -> tuple[TileSet, list[TileBoards]]:
    ids: dict[bytes, int] = {}
    boards = []
    for frames in runs:
        cells = np.ascontiguousarray(grid.split_cells(frames)).reshape(len(frames), *grid.shape, -1)
        is_new = np.ones(cells.shape[:3], bool)
        is_new[1:] = (cells[1:] != cells[:-1]).any(axis=-1)
        tiles = np.zeros(is_new.shape, np.int16)
        found = [ids.setdefault(cell, len(ids)) for cell in _view_rows(cells[is_new]).tolist()]
        _check_tile_count(len(ids))
        tiles[is_new] = found
        last_changes = np.maximum.accumulate(is_new * np.arange(len(frames))[:, None, None], axis=0)
        boards.append(np.take_along_axis(tiles, last_changes, axis=0))
    patches = np.frombuffer(b"".join(ids), np.uint8).reshape(len(ids), int(grid.rows.period), -1, 3)
    exemplars = describe_cells(grid, background[None])[:0]
    empty = TileSet(
        grid, patches[:0], background[None][:0], background, exemplars, np.zeros(0, np.int16), _EXACT_TOLERANCE
    )
    return empty.add_patches(patches), boards


def _collect_noisy_tiles(clusters: TileSet, runs: Iterable[Frames]) -> tuple[TileSet, list[TileBoards]]:
    """Complete `clusters`, which has no images yet, with the mean pixels of each tile and with any further tiles."""
    grid, exemplars, labels, tolerance = clusters.grid, clusters.exemplars, clusters.labels, clusters.tolerance
    sums: dict[tuple[int, int, int], tuple[Floats, int]] = {}
    boards, (row_edges, column_edges) = [], (grid.rows.edges, grid.columns.edges)
    for frames in runs:
        descriptors = describe_cells(grid, frames, clusters.bin_count)
        _, firsts, inverse = np.unique(_view_rows(descriptors), return_index=True, return_inverse=True)
        descriptors = descriptors[firsts]
        nearest, distances = _find_nearest(descriptors, exemplars)
        if (distances > tolerance).any():
            added = _select_exemplars(descriptors[distances > tolerance], tolerance)
            _check_tile_count(int(labels.max()) + 1 + len(added))
            labels = np.concatenate([labels, np.arange(1, len(added) + 1, dtype=np.int16) + labels.max()])
            exemplars = np.concatenate([exemplars, added])
            nearest, _ = _find_nearest(descriptors, exemplars)
        tiles = labels[nearest][inverse].reshape(len(frames), *grid.shape)
        boards.append(tiles)
        is_new = np.concatenate([np.ones_like(tiles[:1], bool), tiles[1:] != tiles[:-1]])
        for step, row, column in np.argwhere(is_new).tolist():
            key = int(tiles[step, row, column]), row, column
            total, count = sums.get(key, (np.zeros(1, np.float32), 0))
            if count < 16:
                cell = frames[
                    step, row_edges[row] : row_edges[row + 1], column_edges[column] : column_edges[column + 1]
                ]
                sums[key] = total + cell, count + 1
    size = round(grid.columns.period), round(grid.rows.period)
    totals, counts = np.zeros((labels.max() + 1, *size[::-1], 3)), np.zeros((labels.max() + 1, 1, 1, 1))
    for (tile, _, _), (total, count) in sums.items():
        totals[tile] += cv2.resize(total, size)
        counts[tile] += count
    patches = np.rint(totals / counts.clip(1)).astype(np.uint8)
    tile_set = replace(clusters, patches=patches, exemplars=exemplars, labels=labels)
    if len(patches) * clusters.background.size > _MAX_ATLAS_BYTES:
        return tile_set, boards
    atlas = tile_set.draw_boards(
        np.arange(len(patches), dtype=np.int16)[:, None, None] + np.zeros(grid.shape, np.int16)
    )
    for (tile, row, column), (total, count) in sums.items():
        cell_region = slice(*row_edges[row : row + 2]), slice(*column_edges[column : column + 2])
        atlas[tile, *cell_region] = np.rint(total / count)
    return replace(tile_set, atlas=atlas), boards


def _check_clusters(clusters: TileSet, frames: Frames) -> None:
    """Raise CannotTellError unless a few tiles explain most of how each cell of `frames` varies."""
    values, tiles = describe_cells(clusters.grid, frames), clusters.parse_frames(frames)[0].ravel().astype(int)
    cells = values.reshape(len(frames), -1, values.shape[1])
    groups = np.unique(tiles * cells.shape[1] + np.arange(len(values)) % cells.shape[1], return_inverse=True)[1]
    means = np.stack([np.bincount(groups, column) for column in values.T], axis=1) / np.bincount(groups)[:, None]
    unexplained = np.square(values - means[groups]).sum() / max(np.square(cells - cells.mean(axis=0)).sum(), 1)
    if unexplained > _MAX_UNEXPLAINED_VARIANCE or len(np.unique(tiles)) > len(tiles) / 4:
        raise CannotTellError("the frames are not a grid of repeating tiles")


def _check_tile_count(count: int) -> None:
    if count > MAX_TILES:
        raise CannotTellError(f"the cells show more than {MAX_TILES} different tiles")


def _view_rows(array: NDArray[np.generic]) -> NDArray[np.void]:
    """Return each row of a matrix as one value, for hashing and sorting."""
    return np.ascontiguousarray(array).view(f"V{array.shape[1] * array.itemsize}")[:, 0]


def _find_nearest(descriptors: Floats, exemplars: Floats) -> tuple[NDArray[np.intp], Floats]:
    # float32 would confuse tiles that differ in a pixel or two.
    references = exemplars.astype(np.float64)
    offsets = np.square(references).sum(axis=1) / 2
    chunks = np.array_split(descriptors, len(descriptors) * len(exemplars) // 2**22 + 1)
    nearest = np.concatenate([(chunk @ references.T - offsets).argmax(axis=1) for chunk in chunks])
    return nearest, np.linalg.norm(descriptors - exemplars[nearest], axis=1)


def _select_exemplars(descriptors: Floats, radius: float) -> Floats:
    """Select the farthest of `descriptors` in turn, until all are within `radius` of one."""
    descriptors = descriptors[:: len(descriptors) // 8000 + 1]
    norms = np.square(descriptors).sum(axis=1)
    distances = np.full(len(descriptors), np.inf, np.float32)
    chosen: list[int] = []
    while len(chosen) < _MAX_EXEMPLARS and distances[index := int(distances.argmax())] > radius**2:
        chosen.append(index)
        distances = np.minimum(distances, norms + norms[index] - 2 * (descriptors @ descriptors[index]))
    return descriptors[chosen]


def _cluster_exemplars(exemplars: Floats, min_cut: float) -> tuple[TileBoards, float, float]:
    """Cut the single-linkage tree where the number of clusters is most stable. Return labels, cut and log gap."""
    from scipy.cluster.hierarchy import fcluster, linkage  # Slow to import, and only learning needs it.

    if len(exemplars) < 2:
        return np.zeros(len(exemplars), np.int16), min_cut, 0.0
    tree = linkage(exemplars, "single")
    heights = np.array([0, *tree[:-1, 2], tree[-1, 2]]).clip(min_cut, _MAX_NOISE)
    gaps = np.diff(np.log(heights)) * (np.arange(len(exemplars), 1, -1) <= MAX_TILES // 4)
    # Merging two true tiles loses information, whereas a split only adds rules, so the first wide gap is taken.
    index = int((gaps >= min(0.7 * gaps.max(), _CLEAR_GAP)).argmax())
    cut = float(heights[index] ** 0.2 * heights[index + 1] ** 0.8)
    return (fcluster(tree, cut, "distance") - 1).astype(np.int16), cut, float(gaps.max())
