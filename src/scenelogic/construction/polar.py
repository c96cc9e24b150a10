"""Structures that repeat around a centre. Their cells' x counts angular steps, and y counts rings outward."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from scenelogic.construction.interpreter import Cell

type Floats = NDArray[np.float64]
_Finite = Annotated[float, Field(ge=-1e6, le=1e6, allow_inf_nan=False)]

# Lengths here are in units of the blocks' shortest side, and angles are in radians.
_MAX_NOISE = 0.14
_MIN_NOISE = 0.004
_MIN_SEPARATION = 0.5
_MIN_SWEEP = 1.0
# Fewer columns than this also lie on a square grid.
_MIN_STEP_COUNT = 5


@dataclass(frozen=True)
class PolarLayout:
    """Where the N angular steps of a structure lie. Lengths are in metres, and angles in radians from the x axis.

    `angle` is that of one step, or is divided by N or by N - 1, as `spread` says. The innermost ring's radius is
    `radius`, plus `growth` for each step, plus the radius at which neighbours are `chord` apart. With `has_hub`, the
    cells of the lowest y are at the centre.
    """

    phase: _Finite
    angle: _Finite
    spread: Literal["step", "circle", "arc"]
    radius: _Finite = 0.0
    growth: _Finite = 0.0
    chord: _Finite = 0.0
    has_hub: bool = False

    def locate_cells(self, cells: Sequence[Cell], ring_pitch: float) -> list[tuple[float, float]]:
        """Return the x and y of each of `cells`, relative to the centre."""
        min_x, min_y = min(cell.x for cell in cells), min(cell.y for cell in cells)
        count = max(cell.x for cell in cells) - min_x + 1
        step = self.angle / _count_gaps(self.spread, count)
        radius = self.radius + self.growth * count + self.chord * _compute_unit_radius(step)
        rings = [cell.y - min_y - self.has_hub for cell in cells]
        radii = [(radius + ring * ring_pitch) * (ring >= 0) for ring in rings]
        angles = [self.phase + step * (cell.x - min_x) for cell in cells]
        return [(r * math.cos(angle), r * math.sin(angle)) for r, angle in zip(radii, angles, strict=True)]

    def __str__(self) -> str:
        radius = {"{:.4g}": self.radius, "{:.4g} a step": self.growth, "that of a {:.4g} chord": self.chord}
        terms = " + ".join(template.format(value) for template, value in radius.items() if value)
        sweep = f"{math.degrees(self.angle):.4g} degrees{' a step' * (self.spread == 'step')}"
        return f"right runs around a centre for {sweep}, and behind runs outward; the radius is {terms}"


class PolarFit(NamedTuple):
    """`indices` are each demonstration's angular steps and rings. `ring_pitch` is 0 if there is one ring."""

    layout: PolarLayout
    indices: list[NDArray[np.int64]]
    ring_pitch: float


class _CircleFit(NamedTuple):
    indices: NDArray[np.int64]
    phase: float
    step: float
    radius: float
    ring_pitch: float
    noise: float

    @property
    def step_count(self) -> int:
        return int(self.indices[:, 0].max()) + 1


def _count_gaps(spread: str, step_count: int) -> int:
    return {"step": 1, "circle": step_count, "arc": max(step_count - 1, 1)}[spread]


def _compute_unit_radius(step: float) -> float:
    sine = abs(math.sin(step / 2))
    return 0.5 / sine if sine > 1e-6 else 0.0


def fit_polar_layout(demonstrations: Sequence[Floats], unit: float) -> PolarFit | None:
    """Fit the x and y of each demonstration's blocks, which are in multiples of `unit` metres."""
    fits = []
    for points in sorted(demonstrations, key=len, reverse=True):
        circles = filter(None, (_fit_circle(points, centre) for centre in _list_centres(points)))
        if (fit := min(circles, key=lambda circle: circle.noise, default=None)) is None:
            return None
        fits.append(fit)
    order = sorted(range(len(fits)), key=lambda index: -len(demonstrations[index]))
    counts, hubs = [fit.step_count for fit in fits], {bool(fit.indices[:, 1].min()) for fit in fits}
    if max(counts) < _MIN_STEP_COUNT or len(hubs) > 1:
        return None
    spread, angle = _fit_angle(fits)
    steps = [angle / _count_gaps(spread, count) for count in counts]
    drift = max(abs(fit.step - step) * fit.step_count * fit.radius for fit, step in zip(fits, steps, strict=True))
    if drift > 2 * _MIN_SEPARATION or (weights := _fit_radius(fits, steps)) is None:
        return None
    phase = _snap_angle(fits[0].phase, fits[0].radius)
    radius, growth, chord = (float(f"{weight * unit:.6g}") for weight in weights)
    layout = PolarLayout(phase, angle, spread, radius, growth, chord, hubs.pop())
    ring_pitch = float(np.mean([fit.ring_pitch for fit in fits if fit.ring_pitch] or [0]))
    return PolarFit(layout, [fits[order.index(index)].indices for index in range(len(fits))], ring_pitch * unit)


def _list_centres(points: Floats) -> Iterator[Floats]:
    """Yield the centroid of the distinct columns, and the centre of the circle that fits them best."""
    if len(points) < 3 or np.linalg.eigvalsh(np.cov(points.T))[0] < 2 * _MAX_NOISE**2:
        return
    is_near = np.abs(points[:, None] - points).max(axis=2) < _MIN_SEPARATION
    yield np.average(points, axis=0, weights=1 / is_near.sum(axis=1))
    yield np.linalg.lstsq(np.c_[2 * points, np.ones(len(points))], np.square(points).sum(axis=1))[0][:2]


def _rank_clusters(values: Floats, min_gap: float) -> NDArray[np.int64]:
    order, ranks = np.argsort(values), np.zeros(len(values), np.int64)
    ranks[order[1:]] = np.cumsum(np.diff(values[order]) > min_gap)
    return ranks


def _fit_line(indices: NDArray[np.int64], values: Floats) -> tuple[float, float, Floats]:
    """Return the intercept, the slope and the residuals."""
    centred = indices - indices.mean()
    slope = float(centred @ values / (centred @ centred)) if centred.any() else 0.0
    intercept = float(values.mean() - slope * indices.mean())
    return intercept, slope, values - intercept - slope * indices


def _fit_circle(points: Floats, centre: Floats) -> _CircleFit | None:
    offsets = (points - centre) @ np.array([1, 1j])
    is_outer = np.abs(offsets) > _MIN_SEPARATION
    if is_outer.sum() < 3:
        return None
    radii, turned = np.abs(offsets[is_outer]), np.angle(offsets[is_outer] / offsets[is_outer][0])
    min_gap = _MIN_SEPARATION / radii.min()
    sign = float(np.sign(turned[np.argmax(np.abs(turned) > min_gap)])) or 1.0
    angles = (sign * turned + min_gap) % math.tau - min_gap
    steps, rings = _rank_clusters(angles, min_gap), _rank_clusters(radii, _MIN_SEPARATION)
    (start, step, angular), (radius, pitch, radial) = _fit_line(steps, angles), _fit_line(rings, radii)
    noise = math.sqrt(float(np.mean(np.square(angular * radii) + np.square(radial))) / 2)
    if noise > _MAX_NOISE or steps.max() < 2 or step * steps.max() < _MIN_SWEEP:
        return None
    indices = np.tile([0, -1], (len(points), 1))
    indices[is_outer] = np.c_[steps, rings]
    return _CircleFit(indices, float(np.angle(offsets[is_outer][0])) + sign * start, sign * step, radius, pitch, noise)


def _snap_angle(angle: float, radius: float) -> float:
    """Return the nearest multiple of 15 degrees if noise can explain the difference, and otherwise `angle`."""
    nearest = round(angle / (math.pi / 12)) * math.pi / 12
    return nearest if abs(nearest - angle) * radius < _MAX_NOISE else angle


def _fit_angle(fits: Sequence[_CircleFit]) -> tuple[Literal["step", "circle", "arc"], float]:
    """Return the `spread` under which `angle` varies least between the demonstrations, and that angle."""
    if all(abs(abs(fit.step) * fit.step_count - math.tau) < abs(fit.step) / 2 for fit in fits):
        return "circle", math.copysign(math.tau, fits[0].step)
    spreads: tuple[Literal["arc", "circle", "step"], ...] = ("arc", "circle", "step")
    angles = {spread: [fit.step * _count_gaps(spread, fit.step_count) for fit in fits] for spread in spreads}
    spread = min(spreads, key=lambda name: float(np.ptp(angles[name]) / np.abs(angles[name]).max()))
    repeats = fits[0].step_count if spread == "step" else 1
    return spread, _snap_angle(float(np.mean(angles[spread])), fits[0].radius * repeats)


def _fit_radius(fits: Sequence[_CircleFit], steps: Sequence[float]) -> Floats | None:
    """Return the weights of a constant, the step count and the unit chord's radius. As few as possible are used."""
    features = np.array(
        [(1, fit.step_count, _compute_unit_radius(step)) for fit, step in zip(fits, steps, strict=True)]
    )
    radii = np.array([fit.radius for fit in fits])
    error = max(_MIN_NOISE, *(4 * fit.noise / math.sqrt(len(fit.indices)) for fit in fits))
    candidates: list[tuple[float, int, Floats]] = []
    for columns in ([2], [1], [0], [0, 1]):
        weights = np.zeros(3)
        weights[columns] = np.linalg.lstsq(features[:, columns], radii)[0]
        residual = float(np.abs(features @ weights - radii).max())
        if residual < _MIN_SEPARATION / 2:
            candidates.append((round(max(residual, error * (len(columns) - 1)), 6), len(candidates), weights))
    return min(candidates)[2] if candidates else None
