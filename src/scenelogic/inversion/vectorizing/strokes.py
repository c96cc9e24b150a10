"""Fits a region of constant width as a stroke along its skeleton."""

import cmath
import math
from itertools import combinations

import cv2
import numpy as np

from scenelogic.inversion.vector.elements import Element
from scenelogic.inversion.vector.geometry import build_steps, get_coordinates
from scenelogic.inversion.vectorizing.contours import Points
from scenelogic.inversion.vectorizing.paths import fit_segments, prune_segments
from scenelogic.inversion.vectorizing.pixel_kernels import Mask, thin_mask
from scenelogic.inversion.vectorizing.refinement import Fit, refine_element
from scenelogic.inversion.vectorizing.targets import Objective, Samples, Target

_MIN_VISIBLE_SHARE, _MIN_ELONGATION = 0.8, 3.0
_MAX_JOIN_TURN = math.radians(60)
_MAX_CHAINS = 2000


def fit_stroke(targets: list[Target], objective: Objective) -> Fit | None:
    """Return a stroke for the region that `targets` bound, or None if it is not a strip of constant width."""
    corridor, visible_length = targets[0].corridor, sum(float(target.visible.lengths.sum()) for target in targets)
    if sum(len(t.visible.points) - _MIN_VISIBLE_SHARE * len(t.contour.points) for t in targets) < 0:
        return None
    area = np.count_nonzero(corridor.own)
    mean_width = 2 * area / visible_length
    if area < _MIN_ELONGATION * mean_width**2:
        return None
    depths = cv2.distanceTransform(corridor.own.view(np.uint8), cv2.DIST_L2, 5)
    if depths.max() > 0.9 * mean_width + 2:
        return None
    skeleton = corridor.own.copy()
    thin_mask(skeleton)
    width = max(2 * float(np.median(depths[skeleton])) - 1, min(mean_width, 2))
    if np.ptp(np.percentile(depths[skeleton], (25, 90))) > 0.12 * width + objective.tolerance:
        return None
    chains = _trace_skeleton(skeleton)
    if len(chains) > _MAX_CHAINS:
        return None
    contrast = sum(float(target.visible.weights.sum()) for target in targets) / visible_length
    paths = [
        _fit_chain(chain + corridor.origin, targets[0], contrast, objective) for chain in _join_chains(chains, width)
    ]
    if not paths:
        return None
    fit = refine_element(Element("stroke", (width,), tuple(paths)), targets, objective, 1.2 * objective.tolerance)
    return fit and prune_segments(fit, objective)


def _trace_skeleton(skeleton: Mask) -> list[Points]:
    """Return the chains of pixels between the ends and junctions of `skeleton`, and its closed loops."""
    rows, columns = np.nonzero(skeleton)
    pixels = dict.fromkeys((columns + 1j * rows).tolist())
    neighbors = {
        pixel: [pixel + step for step in (1, 1j, -1, -1j) if pixel + step in pixels]
        + [
            pixel + step
            for step in (1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j)
            if pixel + step in pixels and pixel + step.real not in pixels and pixel + 1j * step.imag not in pixels
        ]
        for pixel in pixels
    }
    nodes = {pixel for pixel in pixels if len(neighbors[pixel]) != 2}
    chains = []
    for start in sorted(pixels, key=lambda pixel: pixel not in nodes):
        while neighbors[start]:
            chain = [start]
            while len(chain) == 1 or (chain[-1] not in nodes and neighbors[chain[-1]]):
                chain.append(neighbors[chain[-1]].pop())
                neighbors[chain[-1]].remove(chain[-2])
            chains.append(np.array(chain))
    return chains


def _join_chains(chains: list[Points], width: float) -> list[Points]:
    """Drop spurs, and join the chains that continue each other through a junction."""
    reach = int(width) + 2
    if len(chains) == 1:
        return chains
    # The ends of a dropped chain become one junction.
    parents = {complex(point): complex(point) for chain in chains for point in chain[[0, -1]]}

    def find_junction(point: complex) -> complex:
        while parents[point] != point:
            point = parents[point]
        return point

    for chain in chains:
        if len(chain) <= reach:
            parents[find_junction(chain[0])] = find_junction(chain[-1])
    chains = [chain for chain in chains if len(chain) > reach]
    # End 2i is the start of chain i, and end 2i + 1 is its last point.
    directions, junctions = list[complex](), dict[complex, list[int]]()
    for chain in chains:
        for oriented in (chain, chain[::-1]):
            junctions.setdefault(find_junction(oriented[0]), []).append(len(directions))
            directions.append(complex(oriented[min(3 * reach, len(chain) // 2)] - oriented[0]))
    partners: dict[int, int] = {}
    for ends in junctions.values():
        turns = [(abs(cmath.phase(-directions[a] * directions[b].conjugate())), a, b) for a, b in combinations(ends, 2)]
        for turn, first, second in sorted(turns):
            if not {first, second} & partners.keys() and (turn < _MAX_JOIN_TURN or len(ends) <= 3):
                partners[first], partners[second] = second, first
    joined, visited = [], set[int]()
    for start in sorted(range(len(directions)), key=partners.__contains__):
        end, pieces = start, []
        while end >= 0 and end // 2 not in visited:
            visited.add(end // 2)
            pieces.append(chains[end // 2][:: -1 if end % 2 else 1])
            end = partners.get(end ^ 1, -1)
        if pieces:
            joined.append(np.concatenate([*pieces, pieces[0][: int(end == start)]]))
    return joined


def _fit_chain(points: Points, target: Target, contrast: float, objective: Objective) -> Element:
    is_closed = points[0] == points[-1]
    for _ in range(2):
        points = np.concatenate([points[:1], (points[:-2] + 2 * points[1:-1] + points[2:]) / 4, points[-1:]])
    lengths = np.ones(len(points))
    chain = Samples(points, np.zeros_like(points), lengths, contrast * lengths)
    segments = fit_segments(chain, target.corridor, objective, math.inf)
    sweeps = [segment.sweep for segment in segments]
    if is_closed:
        centre = complex(np.average(points[1:], weights=np.abs(np.diff(points)) + 1e-9))
        radii = np.abs(points - centre)
        if np.ptp(radii) < 1.5 * objective.tolerance and any(sweeps):
            return Element("circle", (*get_coordinates(centre), float(radii.mean())))
    move = () if is_closed else (Element("move", get_coordinates(points[0])),)
    return Element("path", (), (*move, *build_steps(segments)))
