"""Blocks on a table in MuJoCo, with a gripper that sometimes fails.

There is no arm: a block is released just above its target position, and the simulation settles it.
"""

import math
from dataclasses import replace

import mujoco
import numpy as np

from scenelogic.construction.scenes import get_blocks, make_scene
from scenelogic.errors import InputError
from scenelogic.formats.placements import Placement
from scenelogic.scene import Pose, Scene

MAX_BLOCKS = 200
# The simulation is scaled so that the shortest side of a block is `_SIDE`. The other lengths are fractions of it.
_SIDE = 0.05
_PLACEMENT_NOISE, _OBSERVATION_NOISE, _RELEASE_HEIGHT = 0.02, 0.02, 0.02
_MAX_SECONDS = 3.0
_REST_SPEED = 0.004

_MODEL = """<mujoco><option timestep="0.004" integrator="implicitfast" cone="elliptic"/><size memory="64M"/>
<default><geom friction="0.8" solref="0.008 1" solimp="0.99 0.999 0.001"/></default>
<worldbody><geom type="plane" size="0 0 1"/>{bodies}</worldbody></mujoco>"""
_BODY = '<body pos="{} {} {}" euler="0 0 {}"><freejoint/><geom type="box" size="{} {} {}" density="600"/></body>'


class BlockPhysics:
    """A move fails with probability `failures`: the block slips, or the gripper hits the pile, equally often."""

    def __init__(self, scene: Scene, failures: float, rng: np.random.Generator) -> None:
        self.blocks = get_blocks(scene, squared=True)
        if len(self.blocks) > MAX_BLOCKS:
            raise InputError(f"physics takes at most {MAX_BLOCKS} blocks, not {len(self.blocks):,}")
        self.failures, self.rng, self.failed = failures, rng, 0
        self.scale = _SIDE / min(min(block.extent) for block in self.blocks.values())
        yaws = [(obj.pose.yaw + math.pi / 4) % (math.pi / 2) - math.pi / 4 for obj in scene.present if obj.pose]
        bodies = []
        for block, yaw in zip(self.blocks.values(), yaws, strict=True):
            position, half_extent = np.multiply(block.position, self.scale), np.multiply(block.extent, self.scale / 2)
            bodies.append(_BODY.format(*position, math.degrees(yaw), *half_extent))
        self.model = mujoco.MjModel.from_xml_string(_MODEL.format(bodies="".join(bodies)))
        self.data = mujoco.MjData(self.model)
        self.poses, self.velocities = self.data.qpos.reshape(-1, 7), self.data.qvel.reshape(-1, 6)
        self._simulate_until_rest()

    def truth(self) -> list[Placement]:
        """Return the true placements, for evaluation. Each extent is that of the block's axis-aligned bounding box."""
        boxes = np.abs(self.data.xmat[1:].reshape(-1, 3, 3)) @ self.model.geom_size[1:, :, None] * 2 / self.scale
        return [
            replace(block, position=tuple((pose[:3] / self.scale).tolist()), extent=tuple(box.ravel().tolist()))
            for block, pose, box in zip(self.blocks.values(), self.poses, boxes, strict=True)
        ]

    def observe(self) -> Scene:
        """Return the scene with about 1 mm of position noise. A tilted block is reported flat on its lowest face."""
        scene, objects = make_scene(self.blocks), []
        for row, obj in enumerate(scene.objects):
            axes = self.data.xmat[row + 1].reshape(3, 3)
            order = np.roll(np.arange(3), -1 - int(np.abs(axes[2]).argmax()))
            position = (self.poses[row, :3] + self.rng.normal(0, _OBSERVATION_NOISE * _SIDE, 3)) / self.scale
            extent = self.model.geom_size[row + 1, order] * 2 / self.scale
            yaw = math.atan2(axes[1, order[0]], axes[0, order[0]])
            objects.append(replace(obj, pose=Pose(tuple(position.tolist()), tuple(extent.tolist()), yaw)))
        return replace(scene, objects=tuple(objects))

    def move(self, block: int, placement: Placement) -> None:
        row, rng = list(self.blocks).index(block), self.rng
        offset = np.array([*rng.normal(0, _PLACEMENT_NOISE, 2), _RELEASE_HEIGHT])
        position = np.multiply(placement.position, self.scale) + _SIDE * offset
        failure = rng.choice(["slip", "knock"]) if rng.random() < self.failures else None
        self.failed += failure is not None
        angle = rng.uniform(0, 2 * math.pi)
        direction = np.array([math.cos(angle), math.sin(angle), 0])
        if failure == "slip":
            position += _SIDE * (direction * rng.uniform(0.4, 1.0) + (0, 0, 1))
        self.poses[row] = (*position, *self._compute_orientation(row, placement))
        self.velocities[row] = (0, 0, 0, 0, 0, rng.normal(0, 3) if failure == "slip" else 0)
        self._simulate_until_rest()
        if failure == "knock":
            # The retracting gripper hits the block or one of its two nearest neighbours.
            nearest = np.argsort(np.linalg.norm(self.poses[:, :3] - position, axis=1))[:3]
            self.velocities[rng.choice(nearest), :3] = direction * rng.uniform(0.6, 1.0)
            self._simulate_until_rest()

    def _compute_orientation(self, row: int, placement: Placement) -> list[float]:
        """Return the quaternion that aligns the sides of the block in `row` with those of `placement`."""
        rows, columns = np.argsort([placement.extent, self.model.geom_size[row + 1]], kind="stable")
        rotation = np.zeros((3, 3))
        rotation[rows, columns] = 1
        rotation[0] *= np.linalg.det(rotation)
        quaternion = np.zeros(4)
        mujoco.mju_mat2Quat(quaternion, rotation.ravel())
        return list(quaternion)

    def _simulate_until_rest(self) -> None:
        for _ in range(round(_MAX_SECONDS / 0.06)):
            mujoco.mj_step(self.model, self.data, 15)
            if np.abs(self.velocities * (1, 1, 1, _SIDE, _SIDE, _SIDE)).max() < _REST_SPEED:
                return
