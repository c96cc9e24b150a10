"""Optimises all numbers of an element against its targets, by the Levenberg-Marquardt method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.inversion.vector.elements import ANGLE_PARAMETERS, SIZE_PARAMETERS, Element, count_numbers
from scenelogic.inversion.vectorizing.contours import Floats, Points, compute_area
from scenelogic.inversion.vectorizing.curve_kernels import EXCESS_SHARE, EXCESS_WEIGHT, VIOLATION_WEIGHT, project_points
from scenelogic.inversion.vectorizing.outlines import OutlineModel
from scenelogic.inversion.vectorizing.targets import Objective, Samples, Target, concatenate_samples

# An element with more numbers is scored but not optimised, because the time is cubic in their count.
_MAX_REFINED_NUMBERS = 500
_MAX_ITERATIONS, _DIFFERENCE_STEP = 8, 1e-4
# The error for each pixel of a stroke that is drawn where the image has none.
_STRAY_WEIGHT = 4.0
# The distance between vertices, in multiples of the tolerance.
_VERTEX_SPACING = 4
# Joints that turn by about this many radians or less are pulled straight, with this weight in number costs.
_MAX_KINK, _KINK_WEIGHT = 0.3, 60.0


@dataclass(frozen=True, eq=False)
class Fit:
    """An element that was fitted to `targets`. `error` excludes the cost of its numbers, and `loss` includes it."""

    element: Element
    targets: tuple[Target, ...]
    polylines: list[Points]
    error: float
    loss: float
    is_refined: bool = True

    @property
    def is_stroke(self) -> bool:
        return any(part.name == "stroke" for part in self.element.walk())

    @cached_property
    def length(self) -> float:
        return float(sum(np.abs(np.diff(polyline)).sum() for polyline in self.polylines))

    @cached_property
    def area(self) -> float:
        return 0.0 if self.is_stroke else sum(compute_area(polyline)[0] for polyline in self.polylines)

    @cached_property
    def centroid(self) -> complex:
        """The centroid of the outline."""
        moment = sum(np.abs(np.diff(polyline)) @ (polyline[1:] + polyline[:-1]) for polyline in self.polylines)
        return complex(moment / (2 * self.length + 1e-9))


class Projection(NamedTuple):
    """The nearest point of an outline to each sample: its edge and parameter, and the normal and distance there."""

    edges: NDArray[np.int64]
    shares: Floats
    normals: Points
    distances: Floats


class _State(NamedTuple):
    numbers: Floats
    vertices: Points
    projection: Projection
    violations: Floats
    violation_gradients: Points
    violation_weights: Floats
    kinks: Floats
    error: float
    penalised_error: float


def make_model(element: Element, objective: Objective) -> OutlineModel:
    return OutlineModel(element, _VERTEX_SPACING * max(objective.tolerance, 1))


def project_samples(model: OutlineModel, numbers: Floats, vertices: Points, samples: Samples) -> Projection:
    half_width = 0.0 if model.width_index is None else abs(numbers[model.width_index]) / 2
    tangents = np.zeros_like(samples.tangents) if half_width else samples.tangents
    edges, shares, offsets = project_points(samples.points, tangents, vertices, model.is_edge, half_width + 1.5)
    distances = np.abs(offsets)
    normals = np.where(distances > 1e-9, offsets / np.maximum(distances, 1e-9), 1j * samples.tangents)
    return Projection(edges, shares, normals, distances - half_width)


def differentiate_vertices(model: OutlineModel, numbers: Floats, vertices: Points) -> Points:
    """Return the derivative of each vertex (a row) by each free number (a column)."""
    shifted = numbers - _DIFFERENCE_STEP * np.eye(len(numbers))[model.is_free]
    return np.ascontiguousarray((vertices - model.sample(shifted)).T) / _DIFFERENCE_STEP


def compute_jacobian(model: OutlineModel, derivatives: Points, projection: Projection) -> Floats:
    """Return how far each free number moves the outline towards each sample."""
    normals, shares = projection.normals.conj()[:, None], projection.shares[:, None]
    jacobian = (derivatives[projection.edges] * ((1 - shares) * normals)).real
    jacobian += (derivatives[projection.edges + 1] * (shares * normals)).real
    if model.width_index is not None:
        jacobian[:, np.count_nonzero(model.is_free[: model.width_index])] = 0.5
    return np.ascontiguousarray(jacobian)


def refine_element(
    element: Element, targets: Sequence[Target], objective: Objective, max_initial_distance: float = math.inf
) -> Fit | None:
    """Return `element` with optimised numbers, or None if its RMS distance at the start exceeds the given maximum."""
    problem = _Problem(make_model(element, objective), targets, objective)
    model, lengths = problem.model, problem.samples.lengths
    state = problem.evaluate(model.numbers)
    if not lengths @ state.projection.distances**2 <= max_initial_distance**2 * (lengths.sum() + 1e-9):
        return None
    # Damping is per pixel, and a degree moves an outline by less.
    scales = np.array([0.05 if name in ANGLE_PARAMETERS else 1.0 for _, name in model.parameters])[model.is_free]
    damping, system = 0.02, None
    is_refined = len(model.numbers) <= _MAX_REFINED_NUMBERS
    for _ in range(_MAX_ITERATIONS * is_refined):
        hessian, gradient = system = system or problem.linearize(state)
        step = np.linalg.solve(hessian + np.diag(damping * (scales + 0.02 * hessian.diagonal())), gradient)
        if step @ gradient < 0.02 * objective.number_cost + 0.005 * state.error:
            break
        numbers = state.numbers.copy()
        numbers[model.is_free] += step
        trial = problem.evaluate(numbers)
        if trial.penalised_error < state.penalised_error:
            state, system, damping = trial, None, damping / 2
        else:
            damping *= 12
    refined = model.build_element(
        np.array(list(map(_clamp_number, model.parameters, state.numbers.tolist(), strict=True)))
    )
    polylines = np.split(state.vertices, np.cumsum(model.sizes)[:-1])
    error = state.error + (
        0 if model.width_index is None else _measure_stray_length(polylines, targets) * _STRAY_WEIGHT
    )
    loss = error + objective.number_cost * count_numbers(refined)
    return Fit(refined, tuple(targets), polylines, error, loss, is_refined)


def _measure_stray_length(polylines: list[Points], targets: Sequence[Target]) -> float:
    """Return the length of a stroke's centre lines that is clearly outside the regions of all `targets`."""
    midpoints = np.concatenate([(polyline[1:] + polyline[:-1]) / 2 for polyline in polylines])
    lengths = np.concatenate([np.abs(np.diff(polyline)) for polyline in polylines])
    for corridor in dict.fromkeys(target.corridor for target in targets):
        is_stray = corridor.mask_outside(midpoints)
        midpoints, lengths = midpoints[is_stray], lengths[is_stray]
    return float(lengths.sum())


def _clamp_number(key: tuple[str, str], value: float) -> float:
    if key == ("arc", "angle"):
        return min(max(value, -359), 359)
    return abs(value) if key[1] in SIZE_PARAMETERS else value


class _Problem:
    def __init__(self, model: OutlineModel, targets: Sequence[Target], objective: Objective) -> None:
        self.model, self.objective = model, objective
        self.samples = concatenate_samples([target.visible for target in targets])
        self.joints = np.array(model.joints, np.intp).reshape(-1, 2).T
        # Each polyline of a filled shape stays in the corridor of the nearest target.
        self.spans: list[tuple[slice, Target]] = []
        if len(targets) == 1 and model.width_index is None:
            self.spans = [(np.s_[:], targets[0])]
        elif model.width_index is None:
            vertices, centroids = model.sample(model.numbers[None])[0], np.array([t.centroid for t in targets])
            for end, size in zip(np.cumsum(model.sizes).tolist(), model.sizes, strict=True):
                span = np.s_[end - size : end]
                self.spans.append((span, targets[np.abs(centroids - compute_area(vertices[span])[1]).argmin()]))

    def evaluate(self, numbers: Floats) -> _State:
        model, samples, (tolerance, number_cost) = self.model, self.samples, self.objective
        vertices = model.sample(numbers[None])[0]
        projection = project_samples(model, numbers, vertices, samples)
        excess = np.maximum(np.abs(projection.distances) - EXCESS_SHARE * tolerance, 0)
        error = samples.weights @ projection.distances**2 + EXCESS_WEIGHT * samples.lengths @ excess**2
        violations, gradients = np.zeros(len(vertices)), np.zeros_like(vertices)
        for span, target in self.spans:
            values, gradients[span] = target.corridor.measure_violation(vertices[span])
            violations[span] = np.maximum(values - tolerance * (not target.is_occluded), 0)
        violation_weights = np.zeros(len(vertices))
        violation_weights[:-1] = VIOLATION_WEIGHT / 2 * np.abs(vertices[1:] - vertices[:-1]) * model.is_edge[:-1]
        violation_weights[1:] += violation_weights[:-1].copy()
        error += violation_weights @ violations**2
        ends, starts = self.joints
        kinks = np.angle((vertices[starts + 1] - vertices[starts]) * (vertices[ends] - vertices[ends - 1]).conj())
        penalty = _KINK_WEIGHT * number_cost * float(np.sum(kinks**2 / (1 + (kinks / _MAX_KINK) ** 2)))
        return _State(
            numbers, vertices, projection, violations, gradients, violation_weights, kinks, error, error + penalty
        )

    def linearize(self, state: _State) -> tuple[Floats, Floats]:
        """Return the Gauss-Newton matrix and the descent direction, both over the free numbers."""
        samples, distances, vertices = self.samples, state.projection.distances, state.vertices
        derivatives = differentiate_vertices(self.model, state.numbers, vertices)
        limit = EXCESS_SHARE * self.objective.tolerance
        excess = distances - distances.clip(-limit, limit)
        jacobian = compute_jacobian(self.model, derivatives, state.projection)
        hessian = (jacobian.T * (samples.weights + EXCESS_WEIGHT * samples.lengths * (excess != 0))) @ jacobian
        gradient = (samples.weights * distances + EXCESS_WEIGHT * samples.lengths * excess) @ jacobian
        terms = []
        if (rows := np.flatnonzero(state.violations)).size:
            jacobian = (derivatives[rows] * state.violation_gradients[rows, None].conj()).real
            terms.append((jacobian, state.violations[rows], state.violation_weights[rows]))
        if state.kinks.size:
            ends, starts = self.joints
            incoming, outgoing = (
                ((derivatives[i + 1] - derivatives[i]) / (vertices[i + 1] - vertices[i] + 1e-9)[:, None]).imag
                for i in (ends - 1, starts)
            )
            weights = _KINK_WEIGHT * self.objective.number_cost / (1 + (state.kinks / _MAX_KINK) ** 2) ** 2
            terms.append(((outgoing - incoming).clip(-2, 2), state.kinks, weights))
        for jacobian, residuals, weights in terms:
            hessian += (jacobian.T * weights) @ jacobian
            gradient -= (weights * residuals) @ jacobian
        return hessian, gradient
