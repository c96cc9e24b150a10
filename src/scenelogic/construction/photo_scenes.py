"""Gives the toy blocks of a photo their poses on the table, from their boxes and a known camera."""

import math
from statistics import median

import numpy as np

from scenelogic.construction.scenes import make_scene
from scenelogic.errors import CannotTellError, InputError
from scenelogic.formats.placements import Placement
from scenelogic.scene import Box, Camera, Pose, Scene
from scenelogic.scene.geometry import compute_mutual_coverage, enclose_points, get_center
from scenelogic.scene.outline import project_outline

_ITERATIONS = 8
# A block is on another if its box shares this much of its area with the box that it would then have.
_MIN_STACKED_COVERAGE = 0.7
# A cube's width in an image varies this much with its rotation, so such blocks count as equally large.
_SAME_SIDE_RATIO = 1.35


def locate_blocks(scene: Scene, camera: Camera) -> Scene:
    """Return the blocks of the photo's `scene` on the table z = 0. Each is as deep and as high as it is wide."""
    boxed = [member for member in scene.present if member.box and {"shape", "color"} <= member.attributes.keys()]
    if not boxed or scene.size is None:
        raise CannotTellError("no toy block was found in the photo")
    if abs(math.log(scene.size[0] * camera.size[1] / (scene.size[1] * camera.size[0]))) > 0.02:
        raise InputError(
            f"the camera's size {list(camera.size)} has other proportions than the photo's {list(scene.size)}"
        )
    camera = camera.with_size(scene.size)
    boxes = {member.id: member.box for member in boxed if member.box}
    shapes = {member.id: member.value("shape") for member in boxed}
    poses: dict[int, Pose] = {}
    bases: dict[int, int] = {}
    for key in sorted(boxes, key=lambda key: -boxes[key].bottom):
        tops = [lower for lower in poses if lower not in bases.values()]
        fits = {lower: _measure_stacked_fit(boxes[key], shapes[key], poses[lower], camera) for lower in tops}
        if fits and fits[lower := max(fits, key=fits.__getitem__)] > _MIN_STACKED_COVERAGE:
            poses[key], bases[key] = _raise_pose(poses[lower]), lower
        else:
            poses[key] = _fit_resting_pose(boxes[key], shapes[key], camera)
    side = median(pose.extent[0] for pose in poses.values())
    for key, pose in poses.items():
        if key in bases:
            poses[key] = _raise_pose(poses[bases[key]])
        elif abs(math.log(pose.extent[0] / side)) < math.log(_SAME_SIDE_RATIO):
            poses[key] = _fit_resting_pose(boxes[key], shapes[key], camera, side)
    colors = {member.id: member.value("color") for member in boxed}
    return make_scene({key: Placement(p.position, p.extent, colors[key], shapes[key]) for key, p in poses.items()})


def _raise_pose(pose: Pose) -> Pose:
    x, y, z = pose.position
    return Pose((x, y, z + pose.extent[2]), pose.extent)


def _measure_stacked_fit(box: Box, shape: str, lower: Pose, camera: Camera) -> float:
    """A block on top of this one would hide its top face, so only the part below the top of `box` is compared."""
    expected = enclose_points(project_outline(shape, _raise_pose(lower), camera))
    top = min(max(expected.top, box.top), get_center(expected)[1])
    return compute_mutual_coverage(box, expected._replace(top=top))


def _fit_resting_pose(box: Box, shape: str, camera: Camera, side: float | None = None) -> Pose:
    """Match the width, the centre and the bottom edge of `box`, which a block on top leaves as they are."""
    target = np.array([get_center(box)[0], box.bottom])
    ground = camera.unproject(target, 0.0)
    if (depth := float(camera.project(ground)[2])) <= 0:
        raise InputError("a block lies above the camera's horizon: check the camera's position and target")
    length, pixel = side or (box.right - box.left) * depth / camera.focal, target.copy()
    for _ in range(_ITERATIONS):
        x, y, _ = camera.unproject(pixel, 0.0).tolist()
        pose = Pose((x, y, length / 2), (length, length, length))
        seen = enclose_points(project_outline(shape, pose, camera))
        pixel += target - (get_center(seen)[0], seen.bottom)
        length = side or length * max(box.right - box.left, 1) / (seen.right - seen.left)
    return pose
