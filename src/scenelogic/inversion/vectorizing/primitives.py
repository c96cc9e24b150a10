"""Proposes circles, rectangles and ellipses for a contour, as starting points for refinement."""

import cmath
import math
from collections.abc import Iterator

import cv2
import numpy as np

from scenelogic.inversion.vector.elements import Element
from scenelogic.inversion.vector.geometry import get_coordinates
from scenelogic.inversion.vectorizing.contours import Points, shift_cyclic
from scenelogic.inversion.vectorizing.targets import Samples, Target

_MIN_VISIBLE_POINTS = 8


def propose_primitives(target: Target, tolerance: float) -> Iterator[Element]:
    """Yield the primitives that are roughly consistent with `target`, those with fewer numbers first."""
    is_mostly_hidden = len(target.visible.points) < _MIN_VISIBLE_POINTS
    samples = target.contour if is_mostly_hidden else target.visible
    points, mean = samples.points, complex(samples.points.mean())
    max_size = 2.0 * max(target.corridor.own.shape)
    offsets = points - mean
    system = np.column_stack([2 * offsets.real, 2 * offsets.imag, np.ones(len(points))])
    x, y, constant = np.linalg.lstsq(system, np.abs(offsets) ** 2)[0].tolist()
    radius = math.sqrt(max(constant + x * x + y * y, 0.25))
    deviation = float(np.std(np.abs(offsets - complex(x, y))))
    if radius < max_size and (is_mostly_hidden or deviation < tolerance):
        yield Element("circle", (*get_coordinates(mean + complex(x, y)), radius))
    yield from _propose_rects(target, samples, tolerance)
    if len(points) >= _MIN_VISIBLE_POINTS:
        (x, y), (width, height), angle = cv2.fitEllipseDirect(
            offsets.astype(np.complex64).view(np.float32).reshape(-1, 2)
        )
        if 1 < min(width, height) <= max(width, height) < max_size:
            angle, (width, height) = _reduce_angle(angle, width, height)
            local = (offsets - complex(x, y)) * cmath.rect(1, -math.radians(angle))
            if np.std(np.hypot(local.real / width, local.imag / height)) * min(width, height) < tolerance:
                for degrees in _list_angles(angle, abs(width - height) / 2, tolerance):
                    yield Element("ellipse", (*get_coordinates(mean + complex(x, y)), width / 2, height / 2, degrees))


def _reduce_angle(degrees: float, width: float, height: float) -> tuple[float, tuple[float, float]]:
    """Return an equivalent angle from -45 to 45 degrees, and the sides for it."""
    quarter_turns = round(degrees / 90)
    return degrees - 90 * quarter_turns, (height, width) if quarter_turns % 2 else (width, height)


def _list_angles(degrees: float, lever: float, tolerance: float) -> list[float]:
    """Return 0 if turning by `degrees` barely moves a point at `lever` pixels, and `degrees` if it moves at all."""
    shift = abs(math.radians(degrees)) * lever
    return [0.0] * (shift < 1.5 * tolerance) + [degrees] * (shift > 0.05 * tolerance)


def _propose_rects(target: Target, samples: Samples, tolerance: float) -> Iterator[Element]:
    chords = shift_cyclic(samples.points, 3) - shift_cyclic(samples.points, -3)
    directions = (chords / (np.abs(chords) + 1e-9)) ** 4
    dominant = complex(directions.mean())
    if abs(dominant) < 0.1 and len(directions) > 40:
        return
    extent_points = np.concatenate([samples.points, _find_hidden_boundary(target)])
    angle = cmath.phase(dominant) / 4
    if not target.is_occluded:
        # The smallest enclosing box gives the angle of long sides more precisely.
        box_angle = cv2.minAreaRect(samples.points.astype(np.complex64).view(np.float32).reshape(-1, 2))[2]
        angle = math.radians(_reduce_angle(box_angle, 0, 0)[0])
    for degrees in _list_angles(math.degrees(angle), float(np.abs(samples.points - target.centroid).max()), tolerance):
        rotation = cmath.rect(1, math.radians(degrees))
        local = extent_points / rotation
        low, high = complex(local.real.min(), local.imag.min()), complex(local.real.max(), local.imag.max())
        offsets, size = samples.points / rotation - (low + high) / 2, high - low
        x_insets, y_insets = size.real / 2 - np.abs(offsets.real), size.imag / 2 - np.abs(offsets.imag)
        is_in_corner = np.minimum(x_insets, y_insets) > 0.5 * tolerance
        radii = (x_insets + y_insets + np.sqrt(np.abs(2 * x_insets * y_insets)))[is_in_corner]
        max_radius = min(size.real, size.imag) / 2
        radius = float(np.median(radii)) if radii.size else 1.5 * tolerance
        box = (*get_coordinates((low + high) / 2 * rotation), size.real, size.imag)
        if radius < 4 * tolerance or np.median(np.minimum(x_insets, y_insets)[is_in_corner]) < tolerance:
            yield Element("rect", (*box, 0.0, degrees))
        if radius < 1.5 * max_radius + tolerance:
            yield Element("rect", (*box, min(radius, 0.98 * max_radius), degrees))


def _find_hidden_boundary(target: Target) -> Points:
    """Return the centres of the hidden pixels that border the visible part of a shape, which it must reach."""
    if not target.is_occluded or target.is_hole:
        return np.zeros(0, complex)
    corridor = target.corridor
    is_near = cv2.dilate(corridor.own.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (5, 5))) > 0
    is_interior = cv2.erode((corridor.own | corridor.hidden).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    rows, columns = np.nonzero(is_near & is_interior & corridor.hidden)
    return np.asarray(corridor.origin + columns + 1j * rows)
