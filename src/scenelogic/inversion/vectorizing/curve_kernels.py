"""Compiled loops over curves: projection onto a polyline, and the optimal division of a contour into segments."""

import cmath
import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

type _Points = NDArray[np.complex128]
type _Floats = NDArray[np.float64]
type _Indices = NDArray[np.int64]
type _Field = NDArray[np.float32]

LINE, ARC, QUAD, CURVE = range(4)
# The weights of squared distance, per pixel of length: beyond this share of the tolerance, and outside a corridor.
EXCESS_WEIGHT, EXCESS_SHARE, VIOLATION_WEIGHT = 3.0, 0.65, 1.0
_WINDOW, _MAX_SPAN_SAMPLES, _MAX_FAILURES = 8, 24, 2
_BEZIER_STEPS = 3
# Later refinement moves a segment's ends. Moving one costs as much as moving this many pixels of its length.
_END_STIFFNESS = 5.0


@njit(cache=True, nogil=True)
def _interpolate_field(field: _Field, point: complex) -> float:
    """Return `field` at `point` by bilinear interpolation, plus the distance of `point` outside it."""
    x, y = min(max(point.real, 0.0), field.shape[1] - 1.001), min(max(point.imag, 0.0), field.shape[0] - 1.001)
    column, row = int(x), int(y)
    upper = field[row, column] + (x - column) * (field[row, column + 1] - field[row, column])
    lower = field[row + 1, column] + (x - column) * (field[row + 1, column + 1] - field[row + 1, column])
    value: float = upper + (y - row) * (lower - upper) + abs(point.real - x) + abs(point.imag - y)
    return value


@njit(cache=True, nogil=True)
def sample_field(field: _Field, points: _Points) -> tuple[_Floats, _Points]:
    """Return the value and the gradient of `field` at each of `points`."""
    values, gradients = np.zeros(len(points)), np.zeros(len(points), np.complex128)
    for index in range(len(points)):
        point = points[index] if cmath.isfinite(points[index]) else -1e6 + 0j
        values[index] = _interpolate_field(field, point)
        if values[index] > 0:
            dx = _interpolate_field(field, point + 0.5) - _interpolate_field(field, point - 0.5)
            dy = _interpolate_field(field, point + 0.5j) - _interpolate_field(field, point - 0.5j)
            gradients[index] = complex(dx, dy)
    return values, gradients


@njit(cache=True, nogil=True)
def project_points(
    points: _Points, tangents: _Points, vertices: _Points, is_edge: NDArray[np.bool_], max_local_distance: float
) -> tuple[_Indices, _Floats, _Points]:
    """Return each point's nearest edge of a polyline, its parameter on that edge, and its offset from there.

    Edge i joins vertices i and i + 1 if `is_edge[i]`. Edges that run against a point's tangent are penalised, so that
    the two sides of a thin shape stay apart. The search starts beside the previous point's edge.
    """
    edges, shares = np.zeros(len(points), np.int64), np.zeros(len(points))
    offsets = np.zeros(len(points), np.complex128)
    edge_count, edge = len(vertices) - 1, 0
    for index in range(len(points)):
        min_distance, is_bracketed = np.inf, False
        for first, last in ((edge - _WINDOW, edge + _WINDOW + 1), (0, edge_count)):
            for position in range(first, last):
                candidate = position if 0 <= position < edge_count else position % edge_count
                if not is_edge[candidate]:
                    continue
                step, offset = vertices[candidate + 1] - vertices[candidate], points[index] - vertices[candidate]
                share = (offset.real * step.real + offset.imag * step.imag) / (step.real**2 + step.imag**2 + 1e-12)
                share = min(max(share, 0.0), 1.0)
                offset -= share * step
                distance = offset.real**2 + offset.imag**2
                if step.real * tangents[index].real + step.imag * tangents[index].imag < 0:
                    distance += 4.0
                if distance < min_distance:
                    min_distance, edge, shares[index], offsets[index] = distance, candidate, share, offset
                    is_at_end = (share == 0 and not is_edge[candidate - 1]) or (
                        share == 1 and not is_edge[candidate + 1]
                    )
                    is_bracketed = first < position < last - 1 and not is_at_end
            if is_bracketed and min_distance < max_local_distance**2:
                break
        edges[index] = edge
    return edges, shares, offsets


@njit(cache=True, nogil=True)
def _accumulate_row(
    system: _Floats, size: int, row: tuple[float, float, float, float], value: float, weight: float
) -> None:
    """Add the equation `row` . x = `value` to normal equations, whose right side is the last column of `system`."""
    for first in range(size):
        system[first, 4] += weight * row[first] * value
        for second in range(first, size):
            system[first, second] += weight * row[first] * row[second]


@njit(cache=True, nogil=True)
def _solve_system(system: _Floats, size: int) -> None:
    """Solve the normal equations in the upper triangle of `system`, leaving the solution in its last column."""
    for pivot in range(size):
        system[pivot, pivot] += 1e-7
        for row in range(pivot + 1, size):
            factor = system[pivot, row] / system[pivot, pivot]
            for column in range(row, 5):
                system[row, column] -= factor * system[pivot, column]
    for row in range(size - 1, -1, -1):
        for column in range(row + 1, size):
            system[row, 4] -= system[row, column] * system[column, 4]
        system[row, 4] /= system[row, row]


@njit(cache=True, nogil=True)
def _evaluate_bezier(kind: int, chord: complex, first: complex, second: complex, t: float) -> tuple[complex, complex]:
    """Return the point and the derivative at `t` of a curve from 0 to `chord`. Controls are offsets from the chord."""
    if kind == QUAD:
        return t * chord + 2 * t * (1 - t) * first, chord + (2 - 4 * t) * first
    point = t * chord + 3 * t * (1 - t) * ((1 - t) * first + t * second)
    return point, chord + 3 * (1 - t) * (1 - 3 * t) * first + 3 * t * (2 - 3 * t) * second


@njit(cache=True, nogil=True)
def _fit_bezier(
    kind: int, chord: complex, points: _Points, table: _Floats, count: int, system: _Floats
) -> tuple[complex, complex]:
    """Return the control offsets that minimise the distances of `points`. See `divide_contour` for `table`."""
    first = second = 0j
    size = 2 if kind == QUAD else 4
    for iteration in range(_BEZIER_STEPS + 1):
        system.fill(0.0)
        for index in range(count):
            t, normal = table[index, 4] if iteration else table[index, 3], 1 + 0j
            point, derivative = _evaluate_bezier(kind, chord, first, second, t)
            if iteration:
                speed_squared = derivative.real**2 + derivative.imag**2 + 1e-9
                t = min(max(t + ((points[index] - point) * derivative.conjugate()).real / speed_squared, 0.0), 1.0)
                point, derivative = _evaluate_bezier(kind, chord, first, second, t)
                normal = 1j * derivative / math.sqrt(derivative.real**2 + derivative.imag**2 + 1e-9)
            table[index, 4], local = t, (points[index] - point) * normal.conjugate()
            table[index, 5] = math.copysign(math.sqrt(local.real**2 + 0.3 * local.imag**2), local.real)
            if iteration < _BEZIER_STEPS:
                a, b = (2 * t * (1 - t), 0.0) if kind == QUAD else (3 * t * (1 - t) ** 2, 3 * t * t * (1 - t))
                x, y, weight = normal.real, normal.imag, table[index, 2]
                _accumulate_row(system, size, (a * x, a * y, b * x, b * y), local.real, weight)
                # A low weight along the curve lets points slide, which converges in few iterations.
                weight *= 0.004 if iteration else 1.0
                _accumulate_row(system, size, (-a * y, a * x, -b * y, b * x), local.imag, weight)
        if iteration < _BEZIER_STEPS:
            _solve_system(system, size)
            first, second = first + complex(system[0, 4], system[1, 4]), second + complex(system[2, 4], system[3, 4])
    return first, second


@njit(cache=True, nogil=True)
def _fit_arc(kind: int, chord: complex, points: _Points, table: _Floats, count: int) -> float:
    """Return the sweep that minimises the distances of `points`, or 0 for a line. See `divide_contour` for `table`."""
    half = abs(chord) / 2 + 1e-6
    direction = (chord + 1e-6).conjugate() / abs(chord + 1e-6)
    power_power = power_y = y_y = y_sum = 0.0
    for index in range(count if kind == ARC else 0):
        local, weight = (points[index] - chord / 2) * direction, table[index, 2]
        power, y = (local.real**2 + local.imag**2 - half**2) / (2 * half), local.imag
        power_power, power_y = power_power + weight * power**2, power_y + weight * power * y
        y_y, y_sum = y_y + weight * y * y, y_sum + weight * y
    # The circles through both ends are sin(angle) * power + cos(angle) * y = 0.
    angle = 0.5 * math.atan2(-2 * power_y, power_power - y_y) if kind == ARC else 0.0
    if angle * y_sum < 0 and abs(angle) > 0.3:
        angle -= math.copysign(math.pi, angle)
    sine, cosine = math.sin(angle), math.cos(angle)
    for index in range(count):
        local = (points[index] - chord / 2) * direction
        x, y = local.real, local.imag
        value = sine * (x * x + y * y - half**2) / (2 * half) + cosine * y
        distance = 2 * value / (1 + math.sqrt(max(1 + 2 * sine * value / half, 0.0)))
        if (abs(x) - half) * cosine > y * sine:
            distance = math.copysign(math.sqrt((abs(x) - half) ** 2 + y * y), distance)
        table[index, 4], table[index, 5] = table[index, 3], distance
    return -2 * angle


@njit(cache=True, nogil=True)
def _measure_error(kind: int, table: _Floats, count: int, system: _Floats, tolerance: float) -> tuple[float, float]:
    """Return the squared error and the loss beyond `tolerance` that would remain after refining the segment's ends."""
    size = (2, 3, 3, 4)[kind]
    system.fill(0.0)
    length = weight = 1e-9
    for index in range(count):
        t = table[index, 4]
        _accumulate_row(
            system, size, (1 - t, t, t * (1 - t), t * (1 - t) * (1 - 2 * t)), table[index, 5], table[index, 0]
        )
        length, weight = length + table[index, 0], weight + table[index, 1]
    for index in range(size):
        system[index, index] += tolerance * (_END_STIFFNESS if index < 2 else 0.1)
    _solve_system(system, size)
    error, excess = weight / length * tolerance * _END_STIFFNESS * (system[0, 4] ** 2 + system[1, 4] ** 2), 0.0
    for index in range(count):
        t = table[index, 4]
        shift = (1 - t) * system[0, 4] + t * system[1, 4] + t * (1 - t) * (system[2, 4] + (1 - 2 * t) * system[3, 4])
        distance = abs(table[index, 5] - shift)
        error += table[index, 1] * distance**2
        excess += EXCESS_WEIGHT * table[index, 0] * max(distance - EXCESS_SHARE * tolerance, 0.0) ** 2
    return error, excess


@njit(cache=True, nogil=True)
def _measure_violation(
    kind: int, start: complex, chord: complex, first: complex, second: complex, field: _Field, slack: float
) -> float:
    """Return the loss of a segment that is more than `slack` outside the corridor. An arc's sweep is `first`."""
    sweep = first.real if kind == ARC and abs(first.real) > 1e-4 else 0.0
    length = abs(chord) + (abs(first) + abs(second) if kind >= QUAD else 0.0)
    length *= abs(sweep / 2 / math.sin(sweep / 2)) if sweep else 1.0
    count, total = int(min(length / 1.5, 400.0)) + 2, 0.0
    rotation, radius = cmath.rect(1.0, sweep / count), chord / (cmath.rect(1.0, sweep) - 1) if sweep else 0j
    arm = radius
    for index in range(1, count):
        arm *= rotation
        point = arm - radius if sweep else chord * (index / count)
        if kind >= QUAD:
            point = _evaluate_bezier(kind, chord, first, second, index / count)[0]
        total += max(_interpolate_field(field, start + point) - slack, 0.0) ** 2
    return VIOLATION_WEIGHT * total * length / count


@njit(cache=True, nogil=True, error_model="numpy")
def divide_contour(
    points: _Points,
    attributes: _Floats,
    breakpoints: _Indices,
    field: _Field,
    slack: float,
    tolerance: float,
    number_cost: float,
) -> tuple[_Indices, _Indices, _Points]:
    """Find the lines, arcs and Bézier curves of least loss through open `points`, by dynamic programming.

    A row of `attributes` is a point's visible length, its weight, its distance along the contour, and 1 if it is a
    corner, which subsampling must keep. Return, for the last segment before each of `breakpoints`, the breakpoint at
    which it starts, its kind, and its two control offsets or its sweep.
    """
    losses, starts = np.zeros(len(breakpoints)), np.zeros(len(breakpoints), np.int64)
    kinds, controls = np.zeros(len(breakpoints), np.int64), np.zeros((len(breakpoints), 2), np.complex128)
    # By sample: visible length, weight in the error, weight in the fit, initial and fitted parameter, and distance.
    table, samples = np.zeros((len(points), 6)), np.zeros(len(points), np.complex128)
    system = np.zeros((4, 5))
    for end in range(1, len(breakpoints)):
        losses[end], failure_count, last = np.inf, 0, breakpoints[end]
        for start in range(end - 1, -1, -1):
            if losses[start] + 2 * number_cost >= losses[end]:
                continue
            first = breakpoints[start]
            stride, previous, is_occluded = 1 + (last - first) // _MAX_SPAN_SAMPLES, first, False
            count = int(0)  # noqa: RUF046, UP018 (numba would compile each callee once more, for the literal)
            span_length = attributes[last, 2] - attributes[first, 2] + 1e-9
            for index in range(first + 1, last + 1):
                is_occluded |= attributes[index, 0] == 0
                if index - previous == stride or attributes[index, 3]:
                    gap, previous, samples[count] = index - previous, index, points[index] - points[first]
                    table[count, 0], table[count, 1] = gap * attributes[index, 0], gap * attributes[index, 1]
                    table[count, 2] = gap * (attributes[index, 0] + 1e-3)
                    table[count, 3] = (attributes[index, 2] - attributes[first, 2]) / span_length
                    count += 1
            chord, has_failed = points[last] - points[first], True
            for kind in range(4):
                loss = losses[start] + (2, 3, 4, 6)[kind] * number_cost
                if loss >= losses[end]:
                    has_failed = False
                    break
                if kind >= QUAD:
                    control, other_control = _fit_bezier(kind, chord, samples, table, count, system)
                else:
                    control, other_control = complex(_fit_arc(kind, chord, samples, table, count), 0.0), 0j
                error, excess = _measure_error(kind, table, count, system, tolerance)
                if not math.isfinite(error + abs(control) + abs(other_control)):
                    continue
                if loss + error + excess < losses[end]:
                    limit = slack if is_occluded else slack + tolerance
                    excess += _measure_violation(kind, points[first], chord, control, other_control, field, limit)
                has_failed &= excess > 12 * number_cost
                if loss + error + excess < losses[end]:
                    losses[end], starts[end], kinds[end] = loss + error + excess, start, kind
                    controls[end, 0], controls[end, 1] = control, other_control
            failure_count = failure_count + 1 if has_failed else 0
            if failure_count >= _MAX_FAILURES + 3 * is_occluded:
                break
    return starts, kinds, controls
