"""Samples tabletop scenes by CLEVR's rules."""

import math
from dataclasses import dataclass, replace

import numpy as np

from scenelogic.errors import InputError
from scenelogic.rendering.tabletop import count_visible_pixels
from scenelogic.scene import Pose, Scene, SceneObject, tabletop

ATTRIBUTE_VALUES = {attribute.name: list(attribute.values) for attribute in tabletop.VOCABULARY.attributes}

_HALF_TABLE = 3.0
_CLEARANCE = 0.25
_CAMERA_JITTER = 0.5
_MAX_ATTEMPTS = 50
_MAX_STACK_HEIGHT = 4.2


@dataclass(frozen=True)
class Layout:
    """The sampling parameters. The defaults are CLEVR's.

    `gap` is the minimum difference between two centres, both sideways and in depth. `crowding` is the probability that
    an object is put just in front of or behind another, which adds occlusion. `stacking` is the probability that it is
    put on top of another, and `touching` that it is put on the floor against another.
    """

    fewest: int = 3
    most: int = 10
    gap: float = 0.4
    crowding: float = 0.0
    least_pixels: int = 200
    stacking: float = 0.0
    touching: float = 0.0


def sample_scene(rng: np.random.Generator, layout: Layout | None = None) -> Scene:
    """Sample a scene with poses and a jittered camera, in which every object is visible."""
    layout = layout or Layout()
    count = int(rng.integers(layout.fewest, layout.most + 1))
    for _ in range(1000):
        objects = _sample_objects(rng, count, layout)
        if objects is None:
            continue
        position = tabletop.CAMERA.position + rng.uniform(-_CAMERA_JITTER, _CAMERA_JITTER, 3)
        camera = replace(tabletop.CAMERA, position=tuple(position.tolist()))
        scene = Scene(objects, tabletop.VOCABULARY, tabletop.FRAME, camera.size, camera, source="sampled")
        if layout.least_pixels == 0 or (count_visible_pixels(scene, camera) >= layout.least_pixels).all():
            return scene
    raise InputError(f"{count} objects do not fit on the table with a gap of {layout.gap}")


def _sample_objects(rng: np.random.Generator, count: int, layout: Layout) -> tuple[SceneObject, ...] | None:
    objects: list[SceneObject] = []
    poses: list[Pose] = []
    for index in range(count):
        values = {name: domain[rng.integers(len(domain))] for name, domain in ATTRIBUTE_VALUES.items()}
        attaching = layout.stacking + layout.touching
        if objects and attaching and (choice := rng.random()) < attaching:
            attached = _attach_object(rng, objects, values, is_stacked=choice < layout.stacking)
            if attached and attached.pose:
                poses.append(attached.pose)
                objects.append(attached)
                continue
        extent = tabletop.EXTENTS[values["size"]]
        candidates = (_propose_position(rng, poses, layout) for _ in range(_MAX_ATTEMPTS))
        free = (position for position in candidates if is_position_free(position, extent, poses, layout))
        if (position := next(free, None)) is None:
            return None
        poses.append(Pose((*position, extent / 2), (extent, extent, extent), rng.uniform(0, 2 * math.pi)))
        objects.append(SceneObject.certain(index, values, poses[-1]))
    return tuple(objects)


def _attach_object(
    rng: np.random.Generator, objects: list[SceneObject], values: dict[str, str], *, is_stacked: bool
) -> SceneObject | None:
    """Return a new object on top of or against one of `objects`, or None if no attempt finds room for it."""
    allows_unstable = rng.random() < 0.25
    for _ in range(_MAX_ATTEMPTS):
        neighbor = objects[rng.integers(len(objects))]
        assert neighbor.pose is not None
        # Built structures repeat one kind of block, which makes the seams between blocks hard to see.
        copied = [(), ("size", "shape"), tuple(values)][rng.choice(3, p=[0.55, 0.3, 0.15])]
        new_values = values | {name: neighbor.value(name) for name in copied}
        extent = tabletop.EXTENTS[new_values["size"]]
        is_unstable = neighbor.value("shape") == "sphere" or extent > neighbor.pose.extent[0]
        if is_stacked and is_unstable and not allows_unstable:
            continue
        pose = (_sample_pose_above if is_stacked else _sample_pose_beside)(rng, neighbor.pose, extent)
        if _has_room(pose, [obj.pose for obj in objects if obj.pose]):
            return SceneObject.certain(len(objects), new_values, pose)
    return None


def _sample_pose_above(rng: np.random.Generator, support: Pose, extent: float) -> Pose:
    """Sample a pose on `support`: centred, slightly off centre, or over an edge as in a pyramid."""
    offsets = np.array([(0, 0), rng.normal(0, 0.07, 2), rng.uniform(-0.33, 0.33, 2), (rng.choice([-0.5, 0.5]), 0)])
    offset = offsets[rng.choice(4, p=[0.45, 0.35, 0.12, 0.08])]
    x, y = _offset_position(support, *offset * support.extent[0])
    yaw = support.yaw if rng.random() < 0.45 else rng.uniform(0, 2 * math.pi)
    return Pose((x, y, support.position[2] + (support.extent[2] + extent) / 2), (extent, extent, extent), yaw)


def _sample_pose_beside(rng: np.random.Generator, neighbor: Pose, extent: float) -> Pose:
    distance = (neighbor.extent[0] + extent) / 2 + rng.choice([0.0, rng.uniform(0, _CLEARANCE)])
    x, y = _offset_position(neighbor, *(distance * np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])[rng.integers(4)]))
    return Pose((x, y, extent / 2), (extent, extent, extent), neighbor.yaw)


def _offset_position(pose: Pose, local_x: float, local_y: float) -> tuple[float, float]:
    cosine, sine = math.cos(pose.yaw), math.sin(pose.yaw)
    x, y, _ = pose.position
    return float(x + local_x * cosine - local_y * sine), float(y + local_x * sine + local_y * cosine)


def _has_room(pose: Pose, others: list[Pose]) -> bool:
    """Return whether `pose` is over the table and in view, and clear of `others`."""
    x, y, z = pose.position
    if max(abs(x), abs(y)) > _HALF_TABLE or z > _MAX_STACK_HEIGHT or tabletop.CAMERA.project(pose.position)[1] < 20:
        return False
    for other in others:
        min_distance = 0.999 * (pose.extent[0] + other.extent[0]) / 2
        if abs(z - other.position[2]) < min_distance and math.dist((x, y), other.position[:2]) < min_distance:
            return False
    return True


def _propose_position(rng: np.random.Generator, poses: list[Pose], layout: Layout) -> tuple[float, float]:
    if not poses or rng.random() >= layout.crowding:
        return rng.uniform(-_HALF_TABLE, _HALF_TABLE), rng.uniform(-_HALF_TABLE, _HALF_TABLE)
    x, y, _ = poses[rng.integers(len(poses))].position
    right, behind, _ = tabletop.FRAME.axes
    sideways, depth = rng.uniform(-0.9, 0.9), rng.uniform(-2.4, 2.4)
    return x + sideways * right[0] + depth * behind[0], y + sideways * right[1] + depth * behind[1]


def is_position_free(position: tuple[float, float], extent: float, poses: list[Pose], layout: Layout) -> bool:
    if max(map(abs, position)) > _HALF_TABLE:
        return False
    for pose in poses:
        x, y = position[0] - pose.position[0], position[1] - pose.position[1]
        if math.hypot(x, y) < (extent + pose.extent[0]) / 2 + _CLEARANCE:
            return False
        if any(abs(x * axis[0] + y * axis[1]) < layout.gap for axis in tabletop.FRAME.axes[:2]):
            return False
    return True
