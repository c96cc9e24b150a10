"""Lifts congruent shapes into grids, rows, rings and mirrors, wherever that lowers the loss."""

import cmath
import math
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from scenelogic.inversion.vector.elements import Element, count_numbers
from scenelogic.inversion.vector.geometry import get_coordinates
from scenelogic.inversion.vectorizing.contours import Points
from scenelogic.inversion.vectorizing.refinement import Fit, refine_element
from scenelogic.inversion.vectorizing.targets import Objective

# The limits of the search: nearest neighbours that give steps, anchors of patterns, and shapes that are paired.
_NEIGHBOR_COUNT, _MAX_ANCHORS, _MAX_PAIRED_SHAPES = 6, 40, 60
_MAX_FAILED_PATTERNS = 12
# A repeat may add this share of the error of its shapes, because separate shapes also fit their noise.
_ERROR_ALLOWANCE = 0.3
# It may add at most this mean squared distance, in squared tolerances, however many numbers it saves.
_MAX_ADDED_VARIANCE = 0.06
# This many copies are no coincidence, so their positions may also vary as if rounded to whole pixels.
_MIN_JITTERED_COPIES, _JITTER_VARIANCE = 5, 0.25


class _Pattern(NamedTuple):
    """A repeat without a body, and the indices of the shapes that it draws. The first is its template."""

    repeat: Element
    members: tuple[int, ...]


def lift_repeats(fits: Sequence[Fit], objective: Objective) -> list[Fit]:
    """Return `fits`, which have one colour and may be drawn in any order, with repeats in place of their members."""
    unrefined, fits = [fit for fit in fits if not fit.is_refined], [fit for fit in fits if fit.is_refined]
    for _ in range(3):
        count = len(fits)
        fits = [fit for group in _group_similar(fits, objective) for fit in _lift_patterns(group, objective)]
        if len(fits) == count:
            break
    for name, normal in (("mirror_x", 1 + 0j), ("mirror_y", 1j)):
        fits = _lift_mirrors(fits, objective, name, normal)
    fits = _merge_mirrors(fits, objective)
    fits = [fit for group in _group_similar(fits, objective) for fit in _lift_translated_pairs(group, objective)]
    return unrefined + fits


def _is_similar(fit: Fit, other: Fit, tolerance: float) -> bool:
    return (
        abs(fit.area - other.area) <= 0.35 * tolerance * fit.length
        and abs(fit.length - other.length) <= 0.08 * fit.length + 3 * tolerance
        and (len(fit.polylines), fit.is_stroke) == (len(other.polylines), other.is_stroke)
    )


def _group_similar(fits: Sequence[Fit], objective: Objective) -> list[list[Fit]]:
    groups: list[list[Fit]] = []
    for fit in sorted(fits, key=lambda fit: (-fit.area, -fit.length)):
        group = next(
            (group for group in groups[-4:] if _is_similar(group[len(group) // 2], fit, objective.tolerance)), None
        )
        if group is None:
            groups.append([fit])
        else:
            group.append(fit)
    return groups


def _try_repeat(repeat: Element, members: Sequence[Fit], objective: Objective) -> Fit | None:
    """Return the refined `repeat` if its loss is lower than that of `members`, which it replaces."""
    if count_numbers(repeat) > sum(count_numbers(member.element) for member in members):
        return None
    targets = [target for member in members for target in member.targets]
    fit = refine_element(repeat, targets, objective, 1.5 * objective.tolerance)
    if fit is None:
        return None
    added_error = fit.error - (1 + _ERROR_ALLOWANCE) * sum(member.error for member in members)
    saving = objective.number_cost * (sum(count_numbers(member.element) for member in members) - count_numbers(repeat))
    unit_error = objective.tolerance**2 * sum(target.visible.weights.sum() for target in targets)
    if repeat.copy_count >= _MIN_JITTERED_COPIES:
        return fit if added_error < _JITTER_VARIANCE * unit_error else None
    return fit if added_error < min(saving, _MAX_ADDED_VARIANCE * unit_error) else None


def _lift_patterns(fits: list[Fit], objective: Objective) -> list[Fit]:
    """Greedily lift the largest grid, row or ring of similar `fits`."""
    lifted, failure_count = [], 0
    fits = sorted(fits, key=lambda fit: (round(fit.centroid.imag / 4), fit.centroid.real))
    while len(fits) >= 3:
        centres = np.array([fit.centroid for fit in fits])
        patterns = {*_find_lattices(centres, objective.tolerance), *_find_rings(centres, objective.tolerance)}
        tried, used = set(), set[int]()
        for repeat, members in sorted(patterns, key=lambda p: (-len(p.members), p.repeat.name == "polar", p.members)):
            key = repeat.name, frozenset(members)
            if key in tried or used & set(members) or failure_count > _MAX_FAILED_PATTERNS:
                continue
            tried.add(key)
            body = (fits[members[0]].element,)
            if fit := _try_repeat(repeat._replace(children=body), [fits[index] for index in members], objective):
                lifted.append(fit)
                used |= set(members)
            else:
                failure_count += 1
        if not used:
            break
        fits = [fit for index, fit in enumerate(fits) if index not in used]
    return lifted + fits


def _follow_row(centres: Points, start: int, step: complex, tolerance: float) -> list[int]:
    """Return the indices of the centres at successive multiples of about `step` from `start`."""
    row = [start]
    while abs(step) > 2 * tolerance:
        distances = np.abs(centres - centres[row[-1]] - step)
        if distances.min() > 1.5 * tolerance:
            break
        row.append(int(distances.argmin()))
        step = (centres[row[-1]] - centres[start]) / (len(row) - 1)
    return row


def _find_lattices(centres: Points, tolerance: float) -> Iterator[_Pattern]:
    """Yield rows of at least 3 centres, and upright grids of them."""
    followed: set[tuple[int, int]] = set()
    for anchor in range(min(len(centres), _MAX_ANCHORS)):
        offsets = centres - centres[anchor]
        order = np.argsort(np.abs(offsets), kind="stable")[1:]
        rightward = order[(np.abs(offsets[order].imag) < 1.2 * tolerance) & (offsets[order].real > 0)][:2].tolist()
        downward = order[(np.abs(offsets[order].real) < 1.2 * tolerance) & (offsets[order].imag > 0)][:2].tolist()
        for other in dict.fromkeys([*rightward, *downward, *order[:_NEIGHBOR_COUNT].tolist()]):
            if other < anchor or (anchor, other) in followed:
                continue
            row = _follow_row(centres, anchor, offsets[other], tolerance)
            followed.update(pairwise(row))
            if len(row) < 2:
                continue
            span = complex(offsets[row[-1]])
            dx, dy = (0.0 if abs(part) < 0.6 * tolerance else part / (len(row) - 1) for part in (span.real, span.imag))
            if len(row) >= 3:
                yield _Pattern(Element("linear", (len(row), dx, dy)), tuple(row))
            for below in downward if other in rightward and not dy else ():
                columns = [_follow_row(centres, index, offsets[below], tolerance) for index in row]
                row_count = min(map(len, columns))
                if row_count >= 2 and row_count * len(row) > 4:
                    spacing = float(offsets[columns[0][row_count - 1]].imag) / (row_count - 1)
                    members = tuple(index for column in columns for index in column[:row_count])
                    yield _Pattern(Element("grid", (len(row), row_count, dx, spacing)), members)


def _find_rings(centres: Points, tolerance: float) -> Iterator[_Pattern]:
    """Yield full rings of at least 3 centres, and partial rings of at least 4."""
    rings = [complex(centres.mean())]
    for anchor in range(0, len(centres), 1 + len(centres) // _MAX_ANCHORS):
        offsets = centres - centres[anchor]
        for first, second in combinations(offsets[np.argsort(np.abs(offsets))[1:_NEIGHBOR_COUNT]].tolist(), 2):
            cross = (first.conjugate() * second).imag
            if abs(abs(first) - abs(second)) < 1.5 * tolerance and abs(cross) > 0.02 * abs(first) ** 2:
                rings.append(centres[anchor] + 1j * (abs(second) ** 2 * first - abs(first) ** 2 * second) / (2 * cross))
                rings[-1] = _refit_centre(centres, rings[-1], abs(rings[-1] - centres[anchor]), tolerance)
    for centre in {(round(ring.real), round(ring.imag)): ring for ring in rings}.values():
        radii = np.abs(centres - centre)
        order = np.argsort(radii)
        for members in np.split(order, np.flatnonzero(np.diff(radii[order]) > tolerance) + 1):
            if len(members) >= 3 and (pattern := _match_ring(centres, members, centre, tolerance)):
                yield pattern


def _refit_centre(centres: Points, centre: complex, radius: float, tolerance: float) -> complex:
    """Return the centre of the circle that fits the `centres` near a first estimate, which may be from a short arc."""
    for _ in range(3):
        offsets = (centres - centre)[np.abs(np.abs(centres - centre) - radius) < 1.5 * tolerance]
        if len(offsets) <= 3:
            break
        system = np.column_stack([2 * offsets.real, 2 * offsets.imag, np.ones(len(offsets))])
        x, y, constant = np.linalg.lstsq(system, np.abs(offsets) ** 2)[0].tolist()
        centre, radius = centre + complex(x, y), math.sqrt(abs(constant + x * x + y * y))
    return centre


def _match_ring(centres: Points, members: np.ndarray, centre: complex, tolerance: float) -> _Pattern | None:
    members = members[np.argsort(np.angle(centres[members] - centre))]
    offsets, indices = centres[members] - centre, np.arange(len(members))
    gaps = np.angle(np.roll(offsets, -1) / (offsets + 1e-9)) % math.tau
    partial_step = (math.tau - gaps.max()) / (len(members) - 1)
    # A full ring starts nearest to an axis, where its template is likely to be upright.
    full_start = int((np.abs(np.angle(offsets**4 + 1e-9)) + 0.01 * np.abs(np.angle(offsets))).argmin())
    for start, step, degrees in ((full_start, math.tau / len(members), 0.0), (gaps.argmax() + 1, partial_step, None)):
        aligned = np.roll(offsets, -start) / cmath.rect(1, step) ** indices
        if np.abs(aligned - aligned.mean()).max() < 1.5 * tolerance and (degrees == 0 or len(members) > 3):
            numbers = len(members), *get_coordinates(centre), math.degrees(step) if degrees is None else degrees
            return _Pattern(Element("polar", numbers), tuple(np.roll(members, -start).tolist()))
    return None


def _lift_mirrors(fits: list[Fit], objective: Objective, name: str, normal: complex) -> list[Fit]:
    """Lift pairs that are reflections along `normal`."""
    tolerance, mirrors, used = objective.tolerance, list[Fit](), set[Fit]()
    for group in _group_similar(fits, objective):
        pairs = [
            sorted(pair, key=lambda fit: (count_numbers(fit.element), (fit.centroid / normal).real))
            for pair in combinations(group[:_MAX_PAIRED_SHAPES], 2)
            if abs(((pair[0].centroid - pair[1].centroid) / normal).imag) < 1.5 * tolerance
        ]
        axes = np.array([((first.centroid + second.centroid) / normal).real / 2 for first, second in pairs])
        # The most widely shared axis is tried first.
        for index in np.argsort([-np.sum(np.abs(axes - axis) < tolerance) for axis in axes], kind="stable").tolist():
            repeat = Element(name, (float(axes[index]),), (pairs[index][0].element,))
            if not used & set(pairs[index]) and (fit := _try_repeat(repeat, pairs[index], objective)):
                mirrors.append(fit)
                used |= set(pairs[index])
    return [fit for fit in fits if fit not in used] + mirrors


def _merge_mirrors(fits: list[Fit], objective: Objective) -> list[Fit]:
    """Put the bodies of mirrors that share an axis in one block."""
    mirrors = [fit for fit in fits if fit.element.name in ("mirror_x", "mirror_y") and not fit.is_stroke]
    merged: list[Fit] = []
    for mirror in sorted(mirrors, key=lambda fit: fit.element[:2]):
        previous, element = merged[-1].element if merged else None, mirror.element
        if (
            previous
            and previous.name == element.name
            and element.numbers[0] - previous.numbers[0] < objective.tolerance
        ):
            repeat = element._replace(children=previous.children + element.children)
            if fit := _try_repeat(repeat, [merged[-1], mirror], objective):
                merged[-1] = fit
                continue
        merged.append(mirror)
    return [fit for fit in fits if fit not in mirrors] + merged


def _lift_translated_pairs(fits: list[Fit], objective: Objective) -> list[Fit]:
    lifted, used = [], set[Fit]()
    for pair in combinations(fits[:_NEIGHBOR_COUNT], 2):
        first, second = sorted(pair, key=lambda fit: count_numbers(fit.element))
        step = get_coordinates(second.centroid - first.centroid)
        numbers = 2, *(0.0 if abs(part) < 0.3 * objective.tolerance else part for part in step)
        if used & set(pair) or count_numbers(first.element) <= 3:
            continue
        if fit := _try_repeat(Element("linear", numbers, (first.element,)), pair, objective):
            lifted.append(fit)
            used |= set(pair)
    return lifted + [fit for fit in fits if fit not in used]
