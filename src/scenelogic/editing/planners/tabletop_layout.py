"""Positions objects on the table, moving as few as possible and keeping all of them separated and visible.

For one object at a time, the prompt's programs run at all grid points at once, as the interpreter's cases.
"""

import math
from collections.abc import Collection, Iterator
from itertools import combinations, islice

import numpy as np
from numpy.typing import NDArray

from scenelogic.checking import boxes
from scenelogic.checking.programs import ClaimCompiler, select_bound
from scenelogic.checking.result import Check
from scenelogic.editing.planners.edit_history import EditHistory
from scenelogic.editing.planners.simulation import get_camera, get_values, is_spatial, place_on_table
from scenelogic.editing.raster import compute_distance_to
from scenelogic.language.columns import SceneColumns
from scenelogic.language.interpreter import Interpreter
from scenelogic.language.queries import BOOLEAN, OBJECTS
from scenelogic.language.scene_batch import AXES, SceneBatch
from scenelogic.scene import SceneObject
from scenelogic.scene.geometry import get_center

Floats = NDArray[np.float64]

_STEP, _CELLS = 0.2, 31
_TICKS = (np.arange(_CELLS) - _CELLS // 2) * _STEP
_GRID = np.stack(np.meshgrid(_TICKS, _TICKS), axis=-1).reshape(-1, 2)
# The minimum gap between two solids, and the preferred distance from any position that violates a requirement.
_MIN_GAP, _SAFE_MARGIN = 0.15, 0.8
# The maximum occluded fraction of an object, and its preferred clearance in the image, in object widths.
_MAX_OCCLUSION, _CLEARANCE = 0.3, 0.25
# "On the left" holds anywhere left of the centre, but is clearly visible only beyond this offset.
_MIN_SIDE_OFFSET = 1.0
_MAX_SETS, _ROUNDS, _STARTS = 16, 3, 3
# No position on the floor satisfies these relations.
_VERTICAL_RELATIONS = {"above", "below", "on", "under", "hidden"}


def arrange_tabletop(
    check: Check, added: Collection[int], grown: Collection[int], history: EditHistory, rng: np.random.Generator
) -> list[SceneObject]:
    """Return the objects at their new positions, without the `added` ones for which there is no room."""
    search = _LayoutSearch(check, added, history, rng)
    free_rows = [row for row, obj in enumerate(search.objects) if obj.id in added or obj.id in grown]
    best, best_score = search.origins, -math.inf
    for moved in search.generate_movable_sets(free_rows):
        for start in range(_STARTS if len(free_rows) + len(moved) > 1 else 1):
            positions = search.optimize_positions([*free_rows, *moved], scatter=start > 0)
            if (score := search.score_layout(positions)) > best_score:
                best, best_score = positions, score
            if best_score == search.max_score:
                return search.place_objects(best)
    return search.place_objects(best)


class _LayoutSearch:
    """Positions are arrays of x and y for each of `objects`, with NaN for an object that has no position."""

    def __init__(self, check: Check, added: Collection[int], history: EditHistory, rng: np.random.Generator) -> None:
        self.check, self.scene, self.history, self.rng = check, check.scene, history, rng
        self.objects, self.camera = check.scene.objects, get_camera(check.scene)
        poses = [obj.pose for obj in self.objects if obj.pose]
        self.is_new = np.array([obj.id in added for obj in self.objects], bool)
        self.origins = np.array([pose.position[:2] for pose in poses]).reshape(-1, 2)
        self.heights = np.array([pose.extent[0] / 2 for pose in poses])
        shapes = [get_values(obj).get("shape") for obj in self.objects]
        self.radii = self.heights * [1.3 if shape == "cube" else 1.0 for shape in shapes]
        self.spans = self.heights * [1.0 if shape == "sphere" else 1.3 for shape in shapes]
        self.axes = np.array(self.scene.frame.axes)[:2, :2]
        self.columns = SceneColumns.of([check.marked], check.marked.vocabulary)
        self.rows = {obj.id: row for row, obj in enumerate(self.objects)}
        compiler = ClaimCompiler(check.reading, check.marked)
        self.constraints = [
            (item, program, None if claim.counts else compiler.compile_filter(claim, select_bound(claim.things[0])))
            for item in check.requirements
            if ((claim := item.claim).counts or is_spatial(claim))
            and item.program
            and _VERTICAL_RELATIONS.isdisjoint(claim.wanted)
            and all(check.bindings[index] or not check.things[index].least for index in claim.things)
            and (item.verdict == "pass" or not claim.counts or item.faulty)
            and (program := compiler.compile_claim(claim))
        ]
        self.max_score = len(self.constraints) + len(self.objects)

    def generate_movable_sets(self, free_rows: list[int]) -> Iterator[tuple[int, ...]]:
        """Yield sets of further rows to move, smallest first. Each has an object of every unmet requirement."""
        yield ()
        fixed = {row for row, obj in enumerate(self.objects) if self.history.forbids_moving(obj)} | set(free_rows)
        unmet = [item for item, *_ in self.constraints if item.verdict != "pass"]
        groups = [{self.rows[id] for id in item.objects} for item in unmet]
        involved = {self.rows[id] for item, *_ in self.constraints if is_spatial(item.claim) for id in item.objects}
        faulty = {self.rows[id] for item in unmet for id in item.faulty}
        rows = sorted((involved | faulty) - fixed, key=lambda row: (row not in faulty, self.heights[row]))
        sets = (subset for size in range(1, min(len(rows), 5)) for subset in combinations(rows, size))
        covering = (subset for subset in sets if all(group & {*subset, *free_rows} for group in groups))
        yield from islice(covering, _MAX_SETS)
        if rows:
            yield from [tuple(rows)] * 2

    def optimize_positions(self, rows: list[int], scatter: bool) -> Floats:
        """Move each of `rows` in turn to its best position, until all constraints hold."""
        positions = self.origins.copy()
        for row in rows:
            if scatter or self.is_new[row]:
                positions[row] = self.rng.uniform(-2, 2, 2)
        pending = set(rows)
        for iteration in range(_ROUNDS if len(rows) > 1 else 1):
            for row in self.rng.permutation(rows).tolist() if scatter else rows:
                pending.discard(row)
                positions[row] = self._find_best_position(row, positions, pending)
            # The first iteration placed objects before the others had their positions.
            if iteration and self.score_layout(positions) == self.max_score:
                break
        return positions

    def score_layout(self, positions: Floats) -> float:
        """Score 1 per satisfied requirement and per placed object, plus a small bonus for partial matches."""
        satisfied, partial = self._score_options(positions[:, None])
        score = float(satisfied[0] + np.isfinite(positions[:, 0]).sum())
        return score if score == self.max_score else score + min(0.01 * float(partial[0]), 0.9)

    def place_objects(self, positions: Floats) -> list[SceneObject]:
        return [
            obj if (position == origin).all() else place_on_table(obj, tuple(position.tolist()), self.scene)
            for obj, position, origin in zip(self.objects, positions, self.origins, strict=True)
            if np.isfinite(position[0])
        ]

    def _find_best_position(self, row: int, positions: Floats, pending: set[int]) -> Floats:
        grid = _GRID.copy()
        if not self.is_new[row]:
            grid[np.linalg.norm(grid - self.origins[row], axis=1).argmin()] = self.origins[row]
        options = np.repeat(positions[:, None], len(grid), axis=1)
        options[row] = grid
        satisfied, partial = self._score_options(options)
        scores = satisfied + partial
        others = [other for other in range(len(positions)) if other != row and other not in pending]
        obstacles = [(other, positions[other]) for other in others if np.isfinite(positions[other, 0])]
        # Edits are applied in sequence, so the original position of another object may not be free yet.
        obstacles += [(other, self.origins[other]) for other in np.flatnonzero(~self.is_new).tolist() if other != row]
        gap, occlusion = self._measure_clearance(row, grid, obstacles)
        allowed = (gap >= _MIN_GAP) & (occlusion <= _MAX_OCCLUSION)
        if not allowed.any():
            return np.full(2, np.nan) if self.is_new[row] else self.origins[row]
        is_best = scores >= scores[allowed].max() - 1e-6
        margin = compute_distance_to(~is_best.reshape(_CELLS, _CELLS)).ravel() * _STEP
        distance = np.linalg.norm(grid - self.origins[row], axis=1)
        utility = 6 * np.minimum(margin, _SAFE_MARGIN) - 2 * occlusion - 4 * np.maximum(occlusion, 0)
        utility = utility + 0.6 * np.minimum(gap, 1.0) - self._penalize_failed(row, grid)
        if self.is_new[row]:
            utility += 0.2 * self.rng.random(len(grid)) - 0.15 * distance
        else:
            utility += 1.5 * (distance == 0) - 0.3 * distance
        return np.asarray(grid[np.where(allowed & is_best, utility, -np.inf).argmax()])

    def _project_object(self, row: int, positions: Floats) -> tuple[Floats, Floats]:
        """Return the image centre and radius of the object in `row` at each of `positions`."""
        points = self.camera.project(np.insert(positions, 2, self.heights[row], axis=-1))
        return points[..., :2], self.spans[row] * self.camera.focal / points[..., 2]

    def _measure_clearance(self, row: int, grid: Floats, obstacles: list[tuple[int, Floats]]) -> tuple[Floats, Floats]:
        """Return the gap to the nearest solid, and an estimate of occlusion or clipping, at each `grid` point."""
        center, radius = self._project_object(row, grid)
        inside = np.minimum(center, self.camera.size - center).min(axis=1)
        gap, occlusion = np.full(len(grid), np.inf), np.maximum(2 * (1.1 - inside / radius), -_CLEARANCE)
        for other, position in obstacles:
            gap = np.minimum(gap, np.linalg.norm(grid - position, axis=1) - self.radii[row] - self.radii[other])
            other_center, other_radius = self._project_object(other, position)
            depth = radius + other_radius - np.linalg.norm(center - other_center, axis=1)
            occlusion = np.maximum(occlusion, depth / (2 * np.minimum(radius, other_radius)))
        return gap, occlusion

    def _penalize_failed(self, row: int, grid: Floats) -> Floats:
        center, radius = self._project_object(row, grid)
        near = (np.linalg.norm(center - get_center(box), axis=1) < 1.5 * radius for box in self.history.failed_boxes)
        return np.asarray(3 * sum(near, np.zeros(len(grid))), np.float64)

    def _score_options(self, options: Floats) -> tuple[Floats, Floats]:
        """Count the satisfied requirements, and the satisfied objects and pairs, for `options` (object, option, xy)."""
        count, coordinates = options.shape[1], np.moveaxis(np.nan_to_num(options) @ self.axes.T, -1, 0)
        cases = SceneBatch(self.columns, np.zeros(count, np.intp))
        cases.present[:], cases.centres[:2] = np.isfinite(options[..., 0]), coordinates
        if boxes.REGION in cases.vocabulary.attributes:
            centers = np.array([self._project_object(row, points)[0] for row, points in enumerate(options)])
            cases.values(boxes.REGION.name)[:] = ~boxes.is_central(centers / self.camera.size)
        interpreter = Interpreter(cases)
        satisfied, partial = np.zeros(count), np.zeros(count)
        relations = {relation.name: relation for relation in self.scene.vocabulary.relations}
        for requirement, program, kept in self.constraints:
            claim = requirement.claim
            satisfied += interpreter.run(program, BOOLEAN)
            partial += interpreter.run(kept, OBJECTS).sum(axis=0) if kept else 0
            # Each satisfied pair of a relation between groups earns partial credit.
            if claim.kind == "relation" and (relation := relations.get(claim.wanted[0])) and relation.axis:
                subjects, anchors = ([self.rows[id] for id in self.check.bindings[index]] for index in claim.things[:2])
                offsets = relation.sign * coordinates[AXES[relation.axis]]
                partial += ((offsets[subjects][:, None] > offsets[anchors]) != claim.negated).sum(axis=(0, 1))
            for side in (relations.get(name) for name in claim.wanted if claim.kind == "place" and not claim.negated):
                if side and side.axis:
                    subjects = [self.rows[id] for id in self.check.bindings[claim.things[0]]]
                    partial += (side.sign * coordinates[AXES[side.axis]][subjects] > _MIN_SIDE_OFFSET).sum(axis=0)
        return satisfied, partial
