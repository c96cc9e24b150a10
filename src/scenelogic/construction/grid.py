"""Snaps noisy poses to cells: finds the kinds of block, and the pitch along each axis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import multimode
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.construction.interpreter import Cell, shift_to_origin
from scenelogic.construction.language import MAX_KINDS
from scenelogic.construction.library import BlockKind
from scenelogic.construction.polar import PolarLayout, fit_polar_layout
from scenelogic.errors import InputError
from scenelogic.formats.placements import Placement
from scenelogic.scene import Vector

type Floats = NDArray[np.float64]

# Lengths here are in units of the blocks' shortest side.
_MAX_NOISE = 0.17
_MAX_ERROR = 0.55
_MIN_NOISE = 0.004
_MIN_PITCH = 0.12
_MAX_SPAN = 400
_EXTENT_TOLERANCE = 0.2
_MAX_CHI_SQUARE = 3.0
_MAX_STANDARD_ERRORS = 3.5
# Small blocks are placed no more precisely than large ones, so those under 3 cm get a larger noise tolerance.
_SMALL_SIDE = 0.03
_MAX_SLACK = 1.5


@dataclass(frozen=True)
class CellGrid:
    """Each demonstration's cells, with its first block at the origin.

    `pitch_errors` are the standard errors of `pitch`, or 0 where it was not measured.
    """

    cells: tuple[tuple[Cell, ...], ...]
    pitch: Vector
    pitch_errors: Vector
    blocks: tuple[BlockKind, ...]
    polar: PolarLayout | None = None


class _AxisFit(NamedTuple):
    """The grid `indices` of the values along one axis. `pitch` is 0 if all are equal; `error` is its standard error."""

    pitch: float
    indices: list[NDArray[np.int64]]
    noise: float
    error: float = 0.0


def fit_grids(demonstrations: Sequence[Sequence[Placement]]) -> Iterator[CellGrid]:
    """Yield the grid that the demonstrations share, one in which each has its own pitch, and a polar one."""
    extents = [np.array([block.extent for block in demo]) for demo in demonstrations]
    units = [float(np.median(array.min(axis=1))) for array in extents]
    unit = sorted(units)[len(units) // 2]
    kinds, sides = _cluster_extents([array / scale for array, scale in zip(extents, units, strict=True)])
    shapes, all_kinds = np.array([block.shape for demo in demonstrations for block in demo]), np.concatenate(kinds)
    blocks = tuple(
        BlockKind(_round_vector(side * unit), min(multimode(shapes[all_kinds == kind].tolist())))
        for kind, side in enumerate(sides)
    )
    # Heights are measured at the bottom face, which blocks of different kinds share.
    points = [
        np.array([block.position for block in demo]) / scale - sides[kind] * (0, 0, 0.5)
        for demo, scale, kind in zip(demonstrations, units, kinds, strict=True)
    ]
    if max(np.ptp(array, axis=0).max() for array in points) > _MAX_SPAN:
        raise InputError(f"a structure spans more than {_MAX_SPAN} blocks: give positions and extents in one unit")
    seen, slack = set(), float(np.clip(_SMALL_SIDE / unit, 1, _MAX_SLACK))
    # Blocks of one height lie in whole layers, however well a finer grid happens to fit the noise.
    layer = 0.85 * sides[0, 2] if np.ptp(np.log(sides[:, 2])) < _EXTENT_TOLERANCE else _MIN_PITCH
    axes = [([array[:, axis] for array in points], limit) for axis, limit in enumerate([_MIN_PITCH, _MIN_PITCH, layer])]
    for fit_axis in (_fit_shared_axis, _fit_separate_axes):
        fits = [fit for values, min_pitch in axes if (fit := fit_axis(values, min_pitch, slack))]
        if len(fits) == 3:
            columns = zip(*(fit.indices for fit in fits), kinds, strict=True)
            rows = (np.stack(column, axis=1).tolist() for column in columns)
            cells = tuple(shift_to_origin([Cell(*row) for row in table]) for table in rows)
            if cells not in seen:
                seen.add(cells)
                pitch = _snap_pitch(fits, sides)
                errors = np.array([fit.error for fit in fits]) * (pitch == [fit.pitch for fit in fits])
                yield CellGrid(cells, _round_vector(pitch * unit), _round_vector(errors * unit), blocks)
    polar = fit_polar_layout([array[:, :2] for array in points], unit)
    if polar and (layers := _fit_shared_axis(*axes[2], slack)):
        tables = (np.c_[row].tolist() for row in zip(polar.indices, layers.indices, kinds, strict=True))
        cells = tuple(shift_to_origin([Cell(*row) for row in table]) for table in tables)
        pitch = _snap_pitch([_AxisFit(polar.ring_pitch / unit, [], 0)] * 2 + [layers], sides)
        yield CellGrid(cells, _round_vector(pitch * unit), (0, 0, 0), blocks, polar.layout)


def pool_pitches(grids: Sequence[CellGrid]) -> list[Vector]:
    """Return each grid's pitch. Where three or more, and most, measurements of an axis agree, they get their mean."""
    pitches, errors = np.array([grid.pitch for grid in grids]), np.array([grid.pitch_errors for grid in grids])
    for axis in range(3):
        measured = np.flatnonzero(errors[:, axis])
        if len(measured) < 3:
            continue
        deviations = np.abs(pitches[measured, axis] - np.median(pitches[measured, axis]))
        tolerance = _MAX_STANDARD_ERRORS * np.hypot(errors[measured, axis], np.median(errors[measured, axis]) / 2)
        near = measured[deviations < tolerance]
        if len(near) >= max(3, 2 * len(measured) / 3):
            values, sigmas = pitches[near, axis], errors[near, axis]
            mean = np.average(values, weights=sigmas**-2)
            if np.mean(((values - mean) / sigmas) ** 2) < _MAX_CHI_SQUARE:
                pitches[near, axis] = mean
    return [_round_vector(value) for value in pitches]


def _round_vector(values: Floats) -> Vector:
    x, y, z = (float(f"{value:.6g}") for value in values)
    return x, y, z


def _cluster_extents(extents: list[Floats]) -> tuple[list[NDArray[np.int64]], Floats]:
    """Return each block's kind, numbered in order of first use, and the extents of each kind."""
    stacked = np.concatenate(extents)
    kinds = np.full(len(stacked), -1)
    while (kinds < 0).any():
        if kinds.max() + 1 == MAX_KINDS:
            raise InputError(f"a structure can have at most {MAX_KINDS} kinds of block")
        alike = np.abs(np.log(stacked / stacked[np.argmax(kinds < 0)])).max(axis=1) < _EXTENT_TOLERANCE
        kinds[alike & (kinds < 0)] = kinds.max() + 1
    sides = np.array([np.median(stacked[kinds == kind], axis=0) for kind in range(kinds.max() + 1)])
    return np.split(kinds, np.cumsum([len(array) for array in extents])[:-1]), sides


def _fit_shared_axis(values: list[Floats], min_pitch: float, slack: float) -> _AxisFit | None:
    """Return the pitch that is largest relative to its residual noise. Each demonstration has its own origin."""
    centred = [array - array.mean() for array in values]
    if flat := _regress_pitch(centred, [np.zeros(len(array)) for array in values], slack):
        return flat
    span = max(float(np.ptp(array)) for array in values)
    frequencies = np.arange(0.7 / span, 1 / _MIN_PITCH, 0.08 / span)
    spectra = np.array([_compute_spectrum(array, frequencies) for array in centred])
    strength = np.abs(spectra).sum(axis=0) / sum(map(len, values))
    padded = np.pad(strength, 1)
    fits = []
    peaks = np.flatnonzero((strength > 0.5 / slack) & (strength >= padded[:-2]) & (strength >= padded[2:]))
    for peak in sorted(peaks, key=lambda index: 0.03 * frequencies[index] - strength[index])[:16]:
        phases = np.angle(spectra[:, peak]) / (2 * np.pi)
        indices = [np.rint(array * frequencies[peak] - phase) for array, phase in zip(centred, phases, strict=True)]
        if (fit := _regress_pitch(centred, indices, slack)) and fit.noise < fit.pitch / 5 * slack**0.5:
            fits.append(fit)
    # The exponent favours coarse grids, as a few noisy values lie on some fine one by chance.
    return min(fits, key=lambda fit: (fit.pitch < min_pitch, fit.noise / fit.pitch**1.5), default=None)


def _compute_spectrum(values: Floats, frequencies: Floats) -> NDArray[np.complex128]:
    """Return the Fourier sum of `values`, which peaks at the frequency of a grid that they lie on."""
    parts = np.array_split(frequencies, 1 + len(frequencies) * len(values) // 2**20)
    # Single precision is enough to find a peak, and its sines are much faster.
    angles = (np.outer(2 * np.pi * part, values).astype(np.float32) for part in parts)
    return np.concatenate([np.cos(array).sum(axis=1) + 1j * np.sin(array).sum(axis=1) for array in angles])


def _regress_pitch(centred: list[Floats], indices: list[Floats], slack: float) -> _AxisFit | None:
    values, steps = np.concatenate(centred), np.concatenate([array - array.mean() for array in indices])
    spread = float(steps @ steps)
    pitch = float(values @ steps) / spread if spread else 0.0
    errors = values - pitch * steps
    noise = max(float(np.sqrt(errors @ errors / max(len(values) - len(indices) - bool(spread), 1))), _MIN_NOISE)
    if noise > slack * _MAX_NOISE or np.abs(errors).max() > slack * _MAX_ERROR:
        return None
    return _AxisFit(pitch, [array.astype(np.int64) for array in indices], noise, noise / spread**0.5 if spread else 0.0)


def _fit_separate_axes(values: list[Floats], min_pitch: float, slack: float) -> _AxisFit | None:
    fits = [fit for array in values if (fit := _fit_shared_axis([array], min_pitch, slack))]
    pitches = [fit.pitch for fit in fits if fit.pitch]
    if len(fits) < len(values) or (pitches and max(pitches) > 1.7 * min(pitches)):
        return None
    noise, error = max(fit.noise for fit in fits), max(fit.error for fit in fits)
    return _AxisFit(float(np.mean(pitches or [0])), [fit.indices[0] for fit in fits], noise, error)


def _snap_pitch(fits: list[_AxisFit], sides: Floats) -> Floats:
    """Return the pitch. Touching blocks get exactly their own extent, so that they neither overlap nor float."""
    pitch = np.array([fit.pitch for fit in fits])
    for axis, fit in enumerate(fits):
        touching = [side / parts for parts in (1, 2, 3, 4, 6) for side in sides[:, axis]]
        nearest = min(touching, key=lambda value: abs(value - fit.pitch))
        if fit.pitch and -(4 * fit.error + 0.05 * nearest) < fit.pitch - nearest < 4 * fit.error:
            pitch[axis] = nearest
    # An axis that the structure does not use still needs a pitch, for when its parts are replaced.
    sideways = np.maximum(pitch[:2].max(), sides[:, :2].max(axis=0))
    return np.where(pitch > 0, pitch, [*sideways, sides[0, 2]])
