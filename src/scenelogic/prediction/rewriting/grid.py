"""Finds the cell size and the margins of tiled frames, by minimum description length."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from scenelogic.errors import CannotTellError
from scenelogic.formats.episodes import Frames

type Floats = NDArray[np.float32]

MAX_CELLS_PER_SIDE = 64

_RESOLUTION = 64
_BITS_PER_VALUE, _BITS_PER_CHANGE, _NOISE_VARIANCE = 1.0, 40.0, 16.0**2
# The cost of cells that are neither square nor those of a stretched square board.
_IRREGULAR_FACTOR = 1.3
_MAX_PROTOTYPES, _MIN_BORDER_CONTRAST = 120, 16
_MAX_UNEXPLAINED_VARIANCE = 0.2
_MAX_EXACT_ERROR, _DESCENT_FRAME_COUNT = 0.01, 40


@dataclass(frozen=True)
class Axis:
    """`count` cells of `period` pixels, starting at pixel `origin` of `length`. A rescaled frame has fractions."""

    length: int
    origin: float
    period: float
    count: int

    @classmethod
    def from_phase(cls, length: int, period: float, phase: float) -> Axis:
        """Return the axis of all cells that fit in `length`, with a cell boundary at `phase`."""
        slack = min(0.1 * period, 0.75)
        origin = round((phase + slack) % period - slack, 6) + 0.0
        return cls(length, origin, period, max(int((length + slack - origin) / period), 1))

    @cached_property
    def edges(self) -> NDArray[np.intp]:
        return np.floor(self.origin + self.period * np.arange(self.count + 1) + 0.5).clip(0, self.length).astype(int)

    @property
    def is_integral(self) -> bool:
        return self.period % 1 == self.origin % 1 == 0

    def compute_weights(self, bin_count: int) -> Floats:
        """Return the (count * bin_count, length) matrix that averages the pixels of each bin of each cell."""
        bounds = self.origin + self.period * np.arange(self.count * bin_count + 1)[:, None] / bin_count
        pixels = np.arange(self.length)
        overlaps = (np.minimum(bounds[1:], pixels + 1) - np.maximum(bounds[:-1], pixels)).clip(0)
        return np.asarray(overlaps / overlaps.sum(axis=1, keepdims=True).clip(1e-6), np.float32)


@dataclass(frozen=True)
class Grid:
    rows: Axis
    columns: Axis

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.count, self.columns.count

    @property
    def is_integral(self) -> bool:
        return self.rows.is_integral and self.columns.is_integral

    @property
    def region(self) -> tuple[slice, slice]:
        """The pixels inside the margins."""
        return slice(*self.rows.edges[[0, -1]]), slice(*self.columns.edges[[0, -1]])

    def split_cells(self, frames: Frames) -> Frames:
        """Return a (frame, row, column, y, x, 3) view of `frames`. The grid must be integral."""
        shape = len(frames), self.rows.count, int(self.rows.period), self.columns.count, int(self.columns.period), 3
        return frames[:, *self.region].reshape(shape).swapaxes(2, 3)

    def resample_cells(self, frames: Frames | Floats, bin_count: int) -> Floats:
        """Return (frame, row, column, y, x, 3): each cell averaged to at most `bin_count` bins a side."""
        height, width = (max(min(bin_count, int(axis.period)), 1) for axis in (self.rows, self.columns))
        values = self.rows.compute_weights(height) @ frames.reshape(*frames.shape[:2], -1).astype(
            np.float32, copy=False
        )
        values = np.tensordot(
            values.reshape(len(frames), -1, frames.shape[2], 3), self.columns.compute_weights(width), (2, 1)
        )
        return values.reshape(len(frames), self.rows.count, height, 3, -1, width).transpose(0, 1, 4, 2, 5, 3)


def find_grid(before: Frames, after: Frames) -> Grid:
    """Return the grid that describes the frames in the fewest bits. `before` and `after` are sampled steps.

    Raises:
        CannotTellError: No grid has a small set of tiles that reproduces the frames.
    """
    frames = after.astype(np.float32)
    variation = frames - frames.mean(axis=0)
    variance = float(np.vdot(variation, variation)) / variation.size
    # Frames of different episodes differ in whole cells too, and show the walls.
    changes = np.concatenate([_compute_changes(before, after), _compute_changes(after[1:], after[:-1])])
    if not variance:
        raise CannotTellError("the frames never change")
    (height, width), supports = frames.shape[1:3], (changes.any(axis=2), changes.any(axis=1))
    row_periods, column_periods = (_list_periods(variation[::2], axis) for axis in (1, 2))
    pairs = [(period, period) for period in row_periods + column_periods] + [(row_periods[0], column_periods[0])]
    pairs += [(period, period * width / height) for period in row_periods]
    pairs += [(period * height / width, period) for period in column_periods]
    # A board of few cells has too few periods to correlate, but usually has no margins.
    common = math.gcd(height, width)
    pairs += [(common / count, common / count) for count in range(1, 17) if common % count == 0 and count < common]
    pairs += [(1.0, 1.0)] * (max(height, width) <= MAX_CELLS_PER_SIDE // 2)
    scores: dict[Grid, tuple[float, float]] = {}

    def get_bits(grid: Grid) -> float:
        if grid not in scores:
            scores[grid] = _compute_description_length(grid, frames, variation, changes[: len(after)])
        return scores[grid][0]

    def align_grids(periods: list[tuple[float, float]]) -> list[Grid]:
        counts = {pair: (height / pair[0], width / pair[1]) for pair in periods}
        valid = [pair for pair in counts if 1 <= min(counts[pair]) <= max(counts[pair]) <= MAX_CELLS_PER_SIDE]
        return [Grid(*map(_align_axis, supports, pair, strict=True)) for pair in valid]

    best = min(align_grids(pairs), key=get_bits, default=None)
    if best and scores[best][1] < 2 * _MAX_UNEXPLAINED_VARIANCE * variance:
        multiples = [(factor * best.rows.period, factor * best.columns.period) for factor in (2, 3)]
        best = _refine_grid(min([best, *align_grids(multiples)], key=get_bits), frames.mean(axis=0), get_bits)
        if not best.is_integral or scores[best][1] > _MAX_EXACT_ERROR:
            best = min(best, _find_filling_grid(best, frames, variation, changes[: len(after)]), key=get_bits)
    if best is None or scores[best][1] > _MAX_UNEXPLAINED_VARIANCE * variance:
        raise CannotTellError("the frames are not a grid of repeating tiles")
    return best


def _find_filling_grid(grid: Grid, frames: Floats, variation: Floats, changes: NDArray[np.bool_]) -> Grid:
    """Return the best grid with no margins, by coordinate descent over the cell counts from those of `grid`.

    A board that was resized to other proportions has unrelated periods, and few rows give no clear autocorrelation.
    """
    sample = slice(None, None, len(frames) // _DESCENT_FRAME_COUNT + 1)

    def make_grid(counts: tuple[int, ...]) -> Grid:
        return Grid(
            *(Axis(length, 0.0, length / count, count) for length, count in zip(frames.shape[1:3], counts, strict=True))
        )

    @cache
    def get_bits(counts: tuple[int, ...]) -> float:
        return _compute_description_length(make_grid(counts), frames[sample], variation[sample], changes[sample])[0]

    counts: tuple[int, ...] = grid.shape
    for index in (1, 0, 1):
        max_count = min(2 * grid.shape[index], frames.shape[1 + index] // 3, MAX_CELLS_PER_SIDE)
        candidates = range(max(grid.shape[index] // 3, 2), max_count + 1)
        counts = min(
            ((*counts[:index], count, *counts[index + 1 :]) for count in candidates), key=get_bits, default=counts
        )
    return make_grid(counts)


def _refine_grid(grid: Grid, mean_frame: Floats, get_bits: Callable[[Grid], float]) -> Grid:
    """Return a like grid that fills the frame or all but a plain border, or else the best of small adjustments."""
    is_content = np.abs(mean_frame - mean_frame[0, 0]).max(axis=-1) > _MIN_BORDER_CONTRAST
    for mask in (np.ones_like(is_content), is_content)[: 1 + bool(is_content.any())]:
        axes = []
        for axis, pixels in zip((grid.rows, grid.columns), np.nonzero(mask), strict=True):
            extent = int(np.ptp(pixels)) + 1
            count = max(round(extent / axis.period), 1)
            if abs(extent / count / axis.period - 1) < 0.02:
                axes.append(Axis.from_phase(axis.length, extent / count, float(pixels.min())))
        if len(axes) == 2 and get_bits(Grid(*axes)) < 1.4 * get_bits(grid):
            return Grid(*axes)
    for distance, index in product((1.0, 1.0, 0.4, 0.2), (0, 1)):
        # A neighbour must win clearly, so that ties keep whole pixels and equal margins.
        neighbor = min(_list_neighbors(grid, index, distance), key=get_bits, default=grid)
        grid = neighbor if get_bits(neighbor) < (0.97 if distance == 1 else 0.9) * get_bits(grid) else grid
    return grid


def _compute_changes(first: Frames, second: Frames) -> NDArray[np.bool_]:
    """Return the changed pixels, without the faint ones that compression or resampling adds around a change."""
    red, green, blue = np.moveaxis(np.maximum(first, second) - np.minimum(first, second), -1, 0)
    differences = np.maximum(np.maximum(red, green), blue)
    return np.asarray(differences > np.maximum(differences.max(axis=(1, 2), keepdims=True) // 3, 8))


def _list_periods(variation: Floats, axis: int) -> list[float]:
    """Return likely cell sizes along `axis`, best first, from the autocorrelation of the edges that vary."""
    length = variation.shape[axis]
    gradient = np.diff(variation, axis=axis, prepend=np.float32(0), append=np.float32(0))
    profile = np.sqrt(np.einsum("nyxc,nyxc->" + "yx"[axis - 1], gradient, gradient))
    profile -= profile.mean()
    correlation = np.correlate(profile, profile, "full")[length:]
    shortest = max(length / MAX_CELLS_PER_SIDE, 2)
    if length < 2 * shortest:
        return [float(length)]
    periods = np.geomspace(shortest, length / 2, int(6 * length * math.log(length / 2 / shortest)) + 2)
    lags = periods[:, None] * np.arange(1, MAX_CELLS_PER_SIDE + 1)
    is_used = lags <= 0.75 * length
    scores = (np.interp(lags, np.arange(length + 1), correlation) * is_used).sum(axis=1) / is_used.sum(axis=1) ** 0.5
    peaks: list[float] = []
    for period in periods[np.argsort(-scores)].tolist():
        if all(abs(period / peak - 1) > 0.12 for peak in peaks):
            peaks.append(period)
            if len(peaks) == 3:
                break
    snapped = []
    for period in [*peaks, 2 * peaks[0], peaks[0] / 2]:
        nearby = (float(round(period)), length / max(round(length / period), 1))
        snapped += [value for value in nearby if abs(value / period - 1) < 0.025] or [period]
    return list(dict.fromkeys(snapped))


def _align_axis(support: NDArray[np.bool_], period: float) -> Axis:
    """Return the axis of `period` on which the (step, pixel) changes in `support` touch the fewest cells."""
    length = support.shape[1]
    totals = np.pad(support.cumsum(axis=1), ((0, 0), (1, 0)))

    def count_touched_cells(axis: Axis) -> int:
        is_touched = np.diff(totals[:, [0, *axis.edges, length]], axis=1) > 0
        return int(is_touched.sum() + 3 * is_touched[:, [0, -1]].sum())

    margin = (length - period * int(length / period + 0.02)) / 2
    phases = np.arange(0, period, 1 if period % 1 == 0 else 0.5)
    natural = [margin // 1 if period % 1 == 0 else margin, margin + period // 2, 0.0]
    axes = [Axis.from_phase(length, period, float(phase)) for phase in (*natural, *phases)]
    counts = np.array([count_touched_cells(axis) for axis in axes])
    is_best = counts <= 1.02 * counts.min()
    if is_best[: len(natural)].any():
        return axes[int(is_best.argmax())]
    # Sprites that are smaller than their cells leave a range of phases, whose circular mean centres them.
    angle = np.angle(np.exp(2j * np.pi * phases[is_best[len(natural) :]] / period).sum())
    distances = np.abs(np.angle(np.exp(1j * (2 * np.pi * phases / period - angle)))) + 9 * ~is_best[len(natural) :]
    return axes[len(natural) + int(distances.argmin())]


def _list_neighbors(grid: Grid, index: int, distance: float) -> list[Grid]:
    """Return the grids with axis `index` shifted by `distance` pixels or, if that is a fraction, also stretched."""
    axis = (grid.rows, grid.columns)[index]
    moves = [(-1, -1), (1, 1)] + [move for move in product((-1, 0, 1), repeat=2) if distance < 1 and sum(move) % 2]
    axes = [
        Axis.from_phase(
            axis.length, axis.period + (end - start) * distance / axis.count, axis.origin + start * distance
        )
        for start, end in moves
        if axis.period >= 3
    ]
    return [Grid(grid.rows, moved) if index else Grid(moved, grid.columns) for moved in axes]


def _compute_description_length(
    grid: Grid, frames: Floats, variation: Floats, changes: NDArray[np.bool_]
) -> tuple[float, float]:
    """Return the bits of the tiles, their indices, their `changes` and the residual, and the mean squared residual.

    Frames count as `_RESOLUTION` pixels a side, so that the choice does not depend on their scale.
    """
    cells = grid.resample_cells(frames, max(round(_RESOLUTION / max(grid.shape)), 3))
    cells = cells.reshape(len(frames) * math.prod(grid.shape), -1)
    cell_values = 3 * _RESOLUTION**2 * grid.rows.period * grid.columns.period / math.prod(frames.shape[1:3])
    bits_per_error = cell_values / (2 * _NOISE_VARIANCE * math.log(2))
    hashes = np.rint(cells).astype(np.float64) @ np.random.default_rng(0).random(cells.shape[1])
    _, firsts, inverse, counts = np.unique(hashes.round(4), return_index=True, return_inverse=True, return_counts=True)
    tile_bits = cell_values * _BITS_PER_VALUE
    labels, errors = _select_prototypes(cells[firsts], counts, tile_bits / bits_per_error)
    tile_count = int(labels.max()) + 1
    positions = np.arange(len(cells)) % math.prod(grid.shape)
    frequencies = np.bincount(positions * tile_count + labels[inverse])
    frequencies = frequencies[frequencies > 0]
    index_bits = float(frequencies @ np.log2(len(frames) / frequencies))
    touched = changes[:, *grid.region]
    for index, axis in enumerate((grid.rows, grid.columns), 1):
        touched = np.logical_or.reduceat(touched, axis.edges[:-1] - axis.edges[0], axis=index)
    index_bits += _BITS_PER_CHANGE * int(touched.sum())
    outside = np.ones(frames.shape[1:3], bool)
    outside[grid.region] = False
    total_values = 3 * _RESOLUTION**2 * len(frames)
    margin_error = float(np.square(variation[::4, outside]).sum()) / variation[::4].size
    # A cell that recurs with the same artefacts of resampling is not new noise each time.
    residual_bits = (float(errors @ np.sqrt(counts)) + margin_error * total_values / cell_values) * bits_per_error
    error = margin_error + float(errors @ counts) * cell_values / total_values
    is_regular = abs(grid.rows.period / grid.columns.period - 1) < 0.05 or grid.rows.count == grid.columns.count
    return (tile_count * tile_bits + index_bits + residual_bits) * (1 if is_regular else _IRREGULAR_FACTOR), error


def _select_prototypes(cells: Floats, counts: NDArray[np.intp], min_gain: float) -> tuple[NDArray[np.intp], Floats]:
    """Add prototypes greedily while each lowers the total error by `min_gain`. Return each cell's label and error."""
    cells = cells - cells.mean(axis=0)
    norms = np.einsum("ij,ij->i", cells, cells)
    labels, errors = np.zeros(len(cells), np.intp), np.full(len(cells), 255.0**2, np.float32)
    rng, label = np.random.default_rng(0), 0
    while label < _MAX_PROTOTYPES and (weights := counts * errors.astype(float)).sum() > min_gain:
        trials = np.searchsorted(weights.cumsum(), rng.random(8) * weights.sum()).clip(max=len(cells) - 1)
        distances = ((norms + norms[trials, None] - 2 * cells[trials] @ cells.T) / cells.shape[1]).clip(0)
        previous_label = label
        for row in distances[np.argsort(np.minimum(distances, errors) @ counts)]:
            if (errors - row).clip(0) @ counts > min_gain:
                labels[row < errors], errors, label = label, np.minimum(errors, row), label + 1
        if label == previous_label:
            break
    return labels, errors
