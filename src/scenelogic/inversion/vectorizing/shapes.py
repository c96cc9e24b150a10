"""Chooses the shape of least loss for one contour."""

from dataclasses import replace

import cv2
import numpy as np

from scenelogic.inversion.vector.elements import Element, count_numbers
from scenelogic.inversion.vector.geometry import get_coordinates
from scenelogic.inversion.vectorizing.paths import (
    propose_path,
    propose_symmetric_paths,
    prune_segments,
    simplify_polyline,
)
from scenelogic.inversion.vectorizing.primitives import propose_primitives
from scenelogic.inversion.vectorizing.refinement import Fit, refine_element
from scenelogic.inversion.vectorizing.targets import Objective, Target

# A primitive whose RMS error is under this share of the tolerance is accepted without trying any path.
_EXACT_SHARE = 0.12
# A symmetric path is harder to read than a plain one, by this many numbers.
_SYMMETRY_COST = 2
# A free-form path is divided at this share of the number cost, because joining its segments smoothly adds error.
_PATH_COST_SHARE = 0.55
_SUBPIXEL_BITS = 4


def fit_shape(target: Target, objective: Objective) -> Fit:
    """Return the primitive or path of least loss that encloses the same pixels as `target`."""
    tolerance, number_cost = objective
    exact_error = (_EXACT_SHARE * tolerance) ** 2 * float(target.visible.weights.sum())
    best: Fit | None = None

    def keep_better(fit: Fit | None) -> Fit | None:
        is_better = fit and (best is None or fit.loss < best.loss) and _encloses_same_pixels(fit, tolerance)
        return fit if is_better else best

    for primitive in propose_primitives(target, tolerance):
        if best is None or best.loss > number_cost * count_numbers(primitive) + exact_error / 4:
            best = keep_better(refine_element(primitive, [target], objective, 1.5 * tolerance))
    if best and best.error <= exact_error + number_cost:
        return best
    for path in propose_symmetric_paths(target, objective):
        if best is None or best.loss > number_cost * count_numbers(path):
            fit = _refine_path(path, target, objective)
            best = keep_better(replace(fit, loss=fit.loss + _SYMMETRY_COST * number_cost))
    if best and best.error <= exact_error + number_cost and count_numbers(best.element) > 24:
        return best
    path = propose_path(target, objective._replace(number_cost=_PATH_COST_SHARE * number_cost))
    if best is None or best.loss > number_cost * count_numbers(path):
        best = keep_better(_refine_path(path, target, objective))
    if best is None:
        # A shortcut under a cover passed on the wrong side of a region, so the path follows the corridor's middle.
        contour = target.contour._replace(lengths=np.maximum(target.contour.lengths, 0.2))
        best = _refine_path(propose_path(replace(target, contour=contour), objective), target, objective)
    return best


def fit_polygon(target: Target, objective: Objective) -> Fit:
    """Return a polygon within the tolerance of `target`, which is far quicker to find than the best shape."""
    points = target.contour.points
    vertices = points[simplify_polyline(points, objective.tolerance / 2)]
    vertices = points if len(vertices) < 3 else vertices
    path = Element("path", (), tuple(Element("line", get_coordinates(vertex)) for vertex in vertices))
    return Fit(
        path, (target,), [np.append(vertices, vertices[0])], 0.0, objective.number_cost * 2 * len(vertices), False
    )


def _refine_path(path: Element, target: Target, objective: Objective) -> Fit:
    fit = refine_element(path, [target], objective)
    assert fit is not None
    return prune_segments(fit, objective)


def _encloses_same_pixels(fit: Fit, tolerance: float) -> bool:
    """Return whether the outline and the contour differ only along their edges and under later layers."""
    target = fit.targets[0]
    if not target.is_occluded:
        return True
    corridor = target.corridor
    masks = np.zeros((2, *corridor.own.shape), np.uint8)
    for mask, points in zip(masks, (fit.polylines[0], target.contour.points), strict=True):
        vertices = ((points - corridor.origin) * 2**_SUBPIXEL_BITS).view(float).reshape(-1, 2)
        cv2.fillPoly(mask, [vertices.clip(-1e6, 1e6).round().astype(np.int32)], 1, shift=_SUBPIXEL_BITS)
    differs = (masks[0] != masks[1]) & ~corridor.hidden
    side = 2 + round(tolerance)
    return not cv2.erode(differs.view(np.uint8), np.ones((side, side), np.uint8)).any()
