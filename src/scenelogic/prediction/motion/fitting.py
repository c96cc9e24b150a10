"""Fits Physics to tracks. A term is kept only if it lowers the error of predictions several steps ahead."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.prediction.motion.physics import FORCE_KNOTS, Bodies, Physics, compute_force_basis
from scenelogic.prediction.motion.sprites import Floats, Positions

_MIN_IMPROVEMENT, _ATTRACTION_MARGIN = 0.01, 0.1
_MAX_WINDOWS = 500


class Windows(NamedTuple):
    """Parts of tracks: (window, frame, body, 2) positions, (window, step) actions and (window, body) kinds."""

    positions: Positions
    actions: NDArray[Any]
    kinds: NDArray[np.int64]

    def predict_positions(self, physics: Physics, radii: Floats) -> Positions:
        """Return the positions in the frames after the first two, predicted from those two."""
        bodies, path = Bodies(self.positions[:, 1], self.positions[:, 1] - self.positions[:, 0], self.kinds), []
        for actions in self.actions.T[1:]:
            bodies = physics.step_bodies(bodies, actions, radii)
            path.append(bodies.positions)
        return np.stack(path, axis=1)


def fit_physics(windows: Windows, radii: Floats, action_count: int) -> Physics:
    rows = slice(None, None, len(windows.kinds) // _MAX_WINDOWS + 1)
    sample = Windows(windows.positions[rows], windows.actions[rows], windows.kinds[rows])

    def compute_loss(physics: Physics) -> float:
        errors = np.square(sample.predict_positions(physics, radii) - sample.positions[:, 2:]).sum(axis=-1)
        return float((np.log1p(errors).sum(axis=1) * (sample.kinds >= 0)).sum())

    def select_physics(current: Physics, options: list[Physics], margin: float) -> Physics:
        losses = [compute_loss(current) * (1 - margin), *map(compute_loss, options)]
        return [current, *options][int(np.argmin(losses))]

    physics = Physics((((0.0, 0.0),) * action_count,) * len(radii), (0.0,) * len(radii))
    force_models = [physics, *_fit_forces(windows, len(radii), action_count)]

    def select_forces(current: Physics) -> Physics:
        best, *others = (
            replace(current, pushes=m.pushes, drags=m.drags, attraction=m.attraction, force_range=m.force_range)
            for m in force_models
        )
        for other in others:
            best = select_physics(best, [other], _ATTRACTION_MARGIN if other.attraction else 2 * _MIN_IMPROVEMENT)
        return best

    physics = select_forces(physics)
    is_present = np.broadcast_to(windows.kinds[:, None] >= 0, windows.positions.shape[:3])
    centers, sizes = (
        windows.positions[is_present],
        np.broadcast_to(radii[windows.kinds][:, None], is_present.shape)[is_present],
    )
    extremes = (
        *np.quantile(centers - sizes[:, None], 0.001, axis=0),
        *np.quantile(centers + sizes[:, None], 0.999, axis=0),
    )
    for side, extreme in enumerate(extremes):
        walled = _replace_wall(physics, side, float(extreme))
        physics = select_physics(physics, [walled, replace(walled, wall_restitution=0.0)], _MIN_IMPROVEMENT / 4)
    # A force may have stood in for the walls or the collisions, which are simpler.
    physics, colliding = select_forces(physics), select_forces(replace(physics, contact=1.0))
    is_simpler = physics.attraction and not colliding.attraction
    physics = select_physics(physics, [colliding], -_ATTRACTION_MARGIN if is_simpler else _MIN_IMPROVEMENT / 2)
    for scale in (1.0, 0.5, 0.25, 0.1):
        physics = select_physics(
            physics, [replace(physics, substeps=count) for count in (1, 2, 4, 8) if scale > 0.3], 0.002
        )
        for side in range(4):
            if (wall := physics.walls[side]) is not None:
                physics = select_physics(
                    physics, [_replace_wall(physics, side, wall + sign * scale / 2) for sign in (-1, 1)], 0
                )
        for name, step in (("contact", 0.05), ("wall_restitution", 0.3), ("pair_restitution", 0.3)):
            if name == "wall_restitution" or physics.contact:
                values = [float(np.clip(getattr(physics, name) + sign * scale * step, 0, 1.2)) for sign in (-1, 1)]
                changes: list[dict[str, Any]] = [{name: value} for value in values]
                physics = select_physics(physics, [replace(physics, **change) for change in changes], 0.002)
    return physics


def _replace_wall(physics: Physics, side: int, position: float) -> Physics:
    top, left, bottom, right = (position if index == side else wall for index, wall in enumerate(physics.walls))
    return replace(physics, walls=(top, left, bottom, right))


def _fit_forces(windows: Windows, kind_count: int, action_count: int) -> Iterator[Physics]:
    """Yield regressions of acceleration with more and more terms. Reweighting discounts the collisions."""
    earlier, current, later = (windows.positions[:, frame] for frame in range(3))
    bodies, is_present = Bodies(current, current - earlier, windows.kinds), windows.kinds >= 0
    force_range = float(np.linalg.norm(np.ptp(current[is_present], axis=0))) * 0.75 + 1
    targets, kinds = (later - 2 * current + earlier)[is_present].ravel(), windows.kinds[is_present]
    cases = kinds * action_count + np.broadcast_to(windows.actions[:, 1:2], is_present.shape)[is_present]
    gravity = np.tile(np.eye(2), (len(kinds), 1))
    drag = -(bodies.velocities[is_present][..., None] * np.eye(kind_count)[kinds, None]).reshape(-1, kind_count)
    attraction = compute_force_basis(bodies, force_range, FORCE_KNOTS)[is_present].reshape(-1, FORCE_KNOTS)
    push_columns = (2 * cases[:, None] + np.arange(2)).reshape(-1, 1) == np.arange(2 * kind_count * action_count)
    for pushes, has_drag, has_attraction in (
        (gravity, 0, 0),
        (0 * gravity, 0, 1),
        (gravity, 1, 0),
        (push_columns, 0, 0),
        (push_columns, 1, 0),
        (push_columns, 1, 1),
    ):
        design, weights = np.hstack([drag * has_drag, attraction * has_attraction, pushes]), np.ones(len(targets))
        for _ in range(8):
            weighted = design.T * weights
            solution = np.linalg.solve(weighted @ design + 1e-3 * np.eye(design.shape[1]), weighted @ targets)
            residuals = np.abs(design @ solution - targets)
            weights = 1 / (1 + np.square(residuals / max(2 * np.quantile(residuals, 0.6), 0.1))) ** 2
        drags, forces, accelerations = np.split(solution, [kind_count, kind_count + FORCE_KNOTS])
        table = np.resize(accelerations, (kind_count, action_count, 2)).tolist()
        yield Physics(
            tuple(tuple((dy, dx) for dy, dx in row) for row in table),
            tuple(drags.tolist()),
            tuple(forces.tolist()) * has_attraction,
            force_range,
        )
