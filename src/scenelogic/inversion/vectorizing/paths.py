"""Proposes paths of lines, arcs and Bézier curves for a contour, and shorter ones if it is symmetric."""

import math
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.inversion.vector.elements import PATHS, Element
from scenelogic.inversion.vector.geometry import Segment, build_steps, get_coordinates, list_segments
from scenelogic.inversion.vectorizing.contours import Points, compute_turns, shift_cyclic
from scenelogic.inversion.vectorizing.curve_kernels import ARC, CURVE, QUAD, divide_contour
from scenelogic.inversion.vectorizing.refinement import Fit, refine_element
from scenelogic.inversion.vectorizing.targets import Corridor, Objective, Samples, Target

# In multiples of the tolerance: the deviation that makes a point a candidate breakpoint, and their minimum spacing.
_BREAKPOINT_DEVIATION, _MIN_BREAKPOINT_SPACING = 0.2, 5
_HIDDEN_BREAKPOINT_STRIDE = 12
# Segments under this many tolerances are dropped if that adds at most this share of the error, beyond their cost.
_MIN_SEGMENT_LENGTH, _NOISE_SHARE = 2.5, 0.3
# A corner turns by at least this many radians, and antialiasing moves it by up to this many pixels per radian.
_MIN_CORNER_TURN, _MAX_CORNER_SHIFT = 0.5, 0.9
_MAX_SYMMETRY_ORDER, _MIN_SECTOR_POINTS = 360, 6


def fit_segments(chain: Samples, corridor: Corridor, objective: Objective, slack: float = 0.0) -> list[Segment]:
    """Return the segments of least loss along the open `chain`. They may leave `corridor` by `slack` pixels."""
    points, (tolerance, number_cost) = chain.points, objective
    smooth = np.concatenate([points[:1], (points[:-2] + 2 * points[1:-1] + points[2:]) / 4, points[-1:]])
    attributes = np.zeros((len(points), 4))
    attributes[:, 0], attributes[:, 1] = chain.lengths, chain.weights
    attributes[1:, 2] = np.cumsum(np.abs(np.diff(smooth)))
    corners = simplify_polyline(points, tolerance)
    attributes[corners, 3] = 1
    deviation, max_count = _BREAKPOINT_DEVIATION * tolerance, 12 + len(points) / (_MIN_BREAKPOINT_SPACING * tolerance)
    while len(bends := simplify_polyline(smooth, deviation)) > max_count and deviation < tolerance:
        deviation *= 1.4
    is_visible = chain.lengths > 0
    transitions = np.flatnonzero(is_visible[1:] != is_visible[:-1])
    hidden = np.flatnonzero(~is_visible)[_HIDDEN_BREAKPOINT_STRIDE // 2 :: _HIDDEN_BREAKPOINT_STRIDE]
    ends = [0, len(points) - 1]
    breakpoints = np.unique(np.concatenate([ends, corners, bends, hidden, transitions + is_visible[transitions + 1]]))
    starts, kinds, controls = divide_contour(
        points - corridor.origin, attributes, breakpoints, corridor.field, slack, float(tolerance), float(number_cost)
    )
    segments, index = [], len(breakpoints) - 1
    while index:
        start, end = complex(points[breakpoints[starts[index]]]), complex(points[breakpoints[index]])
        first, second = controls[index].tolist()
        inner: tuple[complex, ...] = ()
        if kinds[index] == QUAD:
            inner = ((start + end) / 2 + first,)
        elif kinds[index] == CURVE:
            inner = (2 * start + end) / 3 + first, (start + 2 * end) / 3 + second
        segments.append(Segment((start, *inner, end), first.real if kinds[index] == ARC else 0.0))
        index = starts[index]
    return segments[::-1]


def simplify_polyline(points: Points, deviation: float) -> NDArray[np.intp]:
    """Return the indices of the points that the Douglas-Peucker algorithm keeps."""
    rounded = points.astype(np.complex64)
    kept = cv2.approxPolyDP(rounded.view(np.float32).reshape(-1, 1, 2), deviation, False)
    order = np.argsort(rounded, kind="stable")
    return order[np.searchsorted(rounded[order], np.ascontiguousarray(kept).view(np.complex64).ravel())]


def _choose_start(contour: Samples, is_allowed: NDArray[np.bool_] | bool = True) -> int:
    """Return the index of a point that is likely to be a vertex: the sharpest visible corner."""
    is_visible = contour.lengths > 0
    is_end = is_visible & ~shift_cyclic(is_visible, 1)
    turns = np.abs(compute_turns(contour.points, 4) + compute_turns(contour.points, 2))
    return int(np.argmax((turns * (0.1 + is_visible) + 0.5 * is_end + 1) * is_allowed))


def _sharpen_corners(contour: Samples) -> Samples:
    """Move the point at each corner to where its two sides meet, because antialiasing rounds it."""
    points, count = contour.points.copy(), len(contour.points)
    turns = np.abs(compute_turns(points, 4) + compute_turns(points, 2)) / 2
    for index in np.flatnonzero((turns > _MIN_CORNER_TURN) & (count > 24)).tolist():
        window = np.arange(index - 7, index + 8) % count
        if turns[window[4:11]].argmax() != 3 or not contour.lengths[window].all():
            continue
        sides = contour.points[window]
        before, after = sides[3:6].mean(), sides[9:12].mean()
        incoming, outgoing = before - sides[:3].mean(), sides[12:].mean() - after
        if abs(cross := (incoming.conjugate() * outgoing).imag) > 0.3 * abs(incoming * outgoing):
            corner = before + incoming * ((after - before).conjugate() * outgoing).imag / cross
            if abs(corner - points[index]) < _MAX_CORNER_SHIFT * max(1, turns[index]):
                points[index] = corner
    return contour._replace(points=points)


def _take_chain(contour: Samples, start: int, step_count: int) -> Samples:
    return contour.take(np.arange(start, start + step_count + 1) % len(contour.points))


def propose_path(target: Target, objective: Objective) -> Element:
    contour = _sharpen_corners(target.contour)
    chain = _take_chain(contour, _choose_start(contour), len(contour.points))
    return Element("path", (), build_steps(fit_segments(chain, target.corridor, objective)))


def propose_symmetric_paths(target: Target, objective: Objective) -> Iterator[Element]:
    """Yield a path for each symmetry that maps the visible boundary into the corridor."""
    if len(target.visible.points) < max(4 * _MIN_SECTOR_POINTS, len(target.contour.points) / 3):
        return
    if not target.is_occluded and (order := _find_rotation_order(target, objective)):
        contour, centre = _sharpen_corners(target.contour), target.centroid
        # The sector at the top is likely to be upright, with round coordinates.
        is_at_top = np.abs(np.angle((contour.points - centre) * 1j) + math.pi / order) <= math.pi / order
        start, point_count = _choose_start(contour, is_at_top), len(contour.points)
        step_counts = np.arange(max(2, point_count // (2 * order)), min(2 * point_count // order, point_count))
        image = centre + (contour.points[start] - centre) * np.exp(1j * math.tau / order)
        step_count = step_counts[np.abs(contour.points[(start + step_counts) % point_count] - image).argmin()]
        segments = fit_segments(_take_chain(contour, start, step_count), target.corridor, objective)
        yield Element("polar_path", (order, *get_coordinates(centre)), build_steps(segments))
    for name, normal in (("mirror_x_path", 1 + 0j), ("mirror_y_path", 1j)):
        if path := _propose_mirror_path(target, objective, name, normal):
            yield path


def _is_in_corridor(target: Target, points: Points, tolerance: float) -> NDArray[np.bool_]:
    """Return whether each row of `points` lies along the boundary of `target`."""
    violations = target.corridor.measure_violation(points.ravel())[0].reshape(points.shape)
    return np.asarray((violations.max(axis=-1) < 1.5 * tolerance) & (violations.mean(axis=-1) < 0.25 * tolerance))


def _find_rotation_order(target: Target, objective: Objective) -> int | None:
    offsets = target.contour.points - target.centroid
    orders = np.arange(min(_MAX_SYMMETRY_ORDER, len(offsets) // _MIN_SECTOR_POINTS), 1, -1)
    for sample in (offsets[:: 1 + len(offsets) // 12], offsets[:: 1 + len(offsets) // 2000]):
        for divisor in (_MAX_SYMMETRY_ORDER, 2, 3):
            rotations = np.exp(1j * math.tau * np.maximum(orders // divisor, 1) / orders)
            orders = orders[_is_in_corridor(target, target.centroid + np.outer(rotations, sample), objective.tolerance)]
            if not orders.size:
                return None
    return int(orders[0])


def _propose_mirror_path(target: Target, objective: Objective, name: str, normal: complex) -> Element | None:
    visible = target.visible.points
    positions = (visible / normal).real
    axis = float(positions.min() + positions.max()) / 2
    if not _is_in_corridor(target, visible + 2 * (axis - positions) * normal, objective.tolerance):
        return None
    contour = _sharpen_corners(target.contour)
    is_beyond = (contour.points / normal).real > axis
    crossings = np.flatnonzero(is_beyond != shift_cyclic(is_beyond, -1)).tolist()
    if len(crossings) != 2 or not 2 < crossings[1] - crossings[0] < len(is_beyond) - 2:
        return None
    step_count = crossings[1] - crossings[0]
    halves = (
        _take_chain(contour, crossings[0], step_count),
        _take_chain(contour, crossings[1], len(is_beyond) - step_count),
    )
    half = max(halves, key=lambda chain: chain.lengths.sum())
    segments = fit_segments(half, target.corridor, objective._replace(number_cost=0.7 * objective.number_cost))
    # The halves are joined by lines across the axis, so those need no segments.
    for index in (0, -1):
        points, sweep = segments[index]
        if len(segments) > 1 and len(points) == 2 and not sweep and abs(((points[1] - points[0]) / normal).imag) < 0.7:
            del segments[index]
    move = Element("move", get_coordinates(segments[0].points[0]))
    return Element(name, (axis,), (move, *build_steps(segments)))


def prune_segments(fit: Fit, objective: Objective) -> Fit:
    """Return a path or a stroke without its shortest segments, if that has a lower loss. They fit blurred corners."""
    pen_width = fit.element.numbers[0] if fit.is_stroke else 0.0
    pruned = _drop_short_segments(fit.element, _MIN_SEGMENT_LENGTH * objective.tolerance + pen_width)
    other = None if pruned == fit.element else refine_element(pruned, fit.targets, objective)
    return other if other and other.loss < fit.loss + _NOISE_SHARE * fit.error else fit


def _drop_short_segments(element: Element, min_length: float) -> Element:
    if element.name not in PATHS:
        return element._replace(children=tuple(_drop_short_segments(child, min_length) for child in element.children))
    has_move = element.children[0].name == "move"
    pairs = zip(element.children[has_move:], list_segments(element), strict=False)
    kept = [step for step, (points, _) in pairs if max(abs(point - points[0]) for point in points) > min_length]
    return element._replace(children=(*element.children[:has_move], *kept)) if len(kept) >= 2 - has_move else element
