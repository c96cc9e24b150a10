"""Steps batches of round bodies under forces, walls and collisions. Units are pixels and steps."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, FiniteFloat

from scenelogic.prediction.motion.sprites import Floats, Positions

FORCE_KNOTS = 8


class Bodies(NamedTuple):
    """Each array is (scene, body, ...). An empty slot has the kind -1."""

    positions: Positions
    velocities: Positions
    kinds: NDArray[np.int64]


@dataclass(frozen=True)
class Physics:
    """`pushes[kind][action]` is an acceleration, and `drags[kind]` the fraction of velocity lost in a step.

    `attraction` is the acceleration towards another body, at distances spaced evenly up to `force_range`. `walls` are
    the top, left, bottom and right ones, or None. Bodies touch at `contact` times the sum of their radii, if not 0.
    """

    pushes: tuple[tuple[tuple[FiniteFloat, FiniteFloat], ...], ...]
    drags: tuple[FiniteFloat, ...]
    attraction: tuple[FiniteFloat, ...] = ()
    force_range: Annotated[FiniteFloat, Field(gt=0)] = 1.0
    walls: tuple[FiniteFloat | None, FiniteFloat | None, FiniteFloat | None, FiniteFloat | None] = (None,) * 4
    wall_restitution: FiniteFloat = 1.0
    contact: FiniteFloat = 0.0
    pair_restitution: FiniteFloat = 1.0
    substeps: Annotated[int, Field(ge=1, le=16)] = 4

    def step_bodies(self, bodies: Bodies, actions: NDArray[Any], radii: Floats) -> Bodies:
        """Return `bodies` after each scene's action index. `radii` has one for each kind."""
        positions, velocities, kinds = bodies
        velocities = (
            velocities * (1 - np.array(self.drags)[kinds, None]) + np.array(self.pushes)[kinds, actions[:, None]]
        )
        if self.attraction:
            velocities += compute_force_basis(bodies, self.force_range, len(self.attraction)) @ self.attraction
        velocities = velocities.clip(-1e4, 1e4)
        sizes, walls = radii[kinds], np.array(self.walls, float)
        low, high = (
            np.nan_to_num(walls[:2], nan=-1e9) + sizes[..., None],
            np.nan_to_num(walls[2:], nan=1e9) - sizes[..., None],
        )
        first, second = np.triu_indices(kinds.shape[1], 1)
        reaches = np.square(self.contact * (sizes[:, first] + sizes[:, second])) * (
            np.minimum(kinds[:, first], kinds[:, second]) >= 0
        )
        for _ in range(self.substeps):
            positions = positions + velocities / self.substeps
            overshoots = positions - np.minimum(np.maximum(positions, low), high)
            is_bouncing = overshoots * velocities > 0
            positions -= (1 + self.wall_restitution) * overshoots * is_bouncing
            velocities[is_bouncing] *= -self.wall_restitution
            gaps = positions[:, second] - positions[:, first]
            scenes, pairs = np.nonzero(np.square(gaps[..., 0]) + np.square(gaps[..., 1]) < reaches)
            if len(scenes):
                one, other = (scenes, first[pairs]), (scenes, second[pairs])
                normals = gaps[scenes, pairs] / np.linalg.norm(gaps[scenes, pairs], axis=1, keepdims=True).clip(1e-9)
                approach = ((velocities[one] - velocities[other]) * normals).sum(axis=1, keepdims=True).clip(0)
                impulses = (1 + self.pair_restitution) * approach * normals
                # Mass is proportional to area.
                shares = (sizes[other] ** 2 / (sizes[one] ** 2 + sizes[other] ** 2))[:, None]
                np.subtract.at(velocities, one, impulses * shares)
                np.add.at(velocities, other, impulses * (1 - shares))
        return Bodies(positions, velocities, kinds)


def compute_force_basis(bodies: Bodies, force_range: float, knot_count: int) -> NDArray[np.float64]:
    """Return (scene, body, 2, knot): the directions to the other bodies, weighted by hat functions of distance."""
    gaps = bodies.positions[:, None] - bodies.positions[:, :, None]
    distances = np.linalg.norm(gaps, axis=-1, keepdims=True)
    directions = gaps / distances.clip(1e-9) * (bodies.kinds >= 0)[:, None, :, None]
    hats = (1 - np.abs((distances / force_range).clip(max=1) * (knot_count - 1) - np.arange(knot_count))).clip(0)
    return np.asarray(directions.swapaxes(2, 3) @ hats)
