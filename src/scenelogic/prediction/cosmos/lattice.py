"""The grid of cells where objects rest, found from their moves. It may be slanted, or seen in perspective."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from scenelogic.errors import CannotTellError

Points = NDArray[np.float64]

MAX_SIDE = 32


@dataclass(frozen=True, eq=False)
class Lattice:
    """`points` holds the pixel row and column of each cell, row by row."""

    shape: tuple[int, int]
    points: Points

    def find_nearest(self, points: Points) -> NDArray[np.intp]:
        return np.asarray(cdist(points, self.points).argmin(axis=1))


def find_lattice(rests: Points, starts: Points, shifts: Points) -> Lattice:
    """From the centres of objects at rest, and from where each move began and how far it went."""
    basis = _find_basis(shifts)
    steps = np.rint(shifts @ np.linalg.inv(basis))
    origin = rests[cdist(rests, rests.mean(axis=0, keepdims=True)).argmin()]
    weights = np.concatenate([basis, np.zeros((3, 2))])
    # Perspective bends the grid, so the fit grows outwards from the middle.
    for reach in (1, 2, 3, 5, MAX_SIDE, MAX_SIDE):
        (cells, _), (begun, _) = (_assign_cells(points, origin, weights, basis) for points in (rests, starts))
        near = np.abs(begun).max(axis=1) <= reach
        # Shifts, unlike centres, do not depend on the object's shape.
        design = _compute_terms(begun[near] + steps[near]) - _compute_terms(begun[near])
        misses = shifts[near] - design @ weights
        sound = np.abs(misses @ np.linalg.inv(basis)).max(axis=1) < 0.3
        weights = weights + np.linalg.solve(
            design[sound].T @ design[sound] + 1e-3 * np.eye(5), design[sound].T @ misses[sound]
        )
        origin = np.median((rests - _compute_terms(cells) @ weights)[np.abs(cells).max(axis=1) <= reach], axis=0)
    cells, slips = _assign_cells(rests, origin, weights, basis)
    share = float(np.mean(slips < 0.3))
    if share < 0.85:
        raise CannotTellError(f"the objects do not rest on a grid of cells (the best one holds {share:.0%} of them)")
    low, high = cells[slips < 0.3].min(axis=0), cells[slips < 0.3].max(axis=0)
    rows, columns = (high - low + 1).astype(int).tolist()
    if max(rows, columns) > MAX_SIDE:
        raise CannotTellError(f"the objects move on a grid of {rows} x {columns}; the limit is {MAX_SIDE} x {MAX_SIDE}")
    every = np.indices((rows, columns)).reshape(2, -1).T + low
    return Lattice((rows, columns), np.rint(origin) + _compute_terms(every) @ weights)


def _find_basis(shifts: Points) -> Points:
    """The two shortest common moves that are not parallel: first the more downward, then the more rightward."""
    sample = shifts[:1000]
    lengths = np.linalg.norm(sample, axis=1)
    alike = np.minimum(cdist(sample, sample), cdist(sample, -sample)) <= 0.25 * lengths[:, None]
    common = alike.mean(axis=1) >= 0.08
    found: list[Points] = []
    while common.any() and len(found) < 2:
        shortest = np.flatnonzero(common)[lengths[common].argmin()]
        group = sample[alike[np.where(alike[shortest], alike.sum(axis=1), 0).argmax()]]
        found.append(np.median(group * np.sign(group @ sample[shortest])[:, None], axis=0))
        across = np.array([found[0][1], -found[0][0]])
        common &= np.abs(sample @ across) > 0.4 * lengths * np.linalg.norm(across)
    if not found:
        raise CannotTellError("the objects do not move by regular steps")
    pair = [found[0], found[1] if len(found) > 1 else across]
    down, right = sorted(pair, key=lambda step: abs(step[1]) / np.linalg.norm(step))
    return np.array([down * np.copysign(1, down[0]), right * np.copysign(1, right[1])])


def _compute_terms(cells: NDArray[Any]) -> Points:
    row, column = cells.T
    return np.stack([row, column, row * row, row * column, column * column], axis=1).astype(np.float64)


def _assign_cells(points: Points, origin: Points, weights: Points, basis: Points) -> tuple[Points, Points]:
    """Each point's cell, and how far from it the point lies, in cells."""
    cells = np.zeros_like(points)
    for _ in range(8):
        cells = (cells + (points - origin - _compute_terms(cells) @ weights) @ np.linalg.inv(basis)).clip(-99, 99)
    return np.rint(cells), np.abs(cells - np.rint(cells)).max(axis=1)
