"""Rendering of a posed Scene as a tabletop image, with each object's box and mask."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from scenelogic.errors import InputError
from scenelogic.rendering import kernels, solids
from scenelogic.rendering.studio import Studio
from scenelogic.rendering.vectors import IdMap, Radiance, Table
from scenelogic.scene import Box, Camera, Mask, Pose, Scene, SceneObject, Vector, tabletop
from scenelogic.scene.geometry import enclose_points
from scenelogic.scene.outline import project_outline

MAX_SIDE = 8192

_KINDS = {"sphere": solids.SPHERE, "cube": solids.BOX, "brick": solids.BOX, "cylinder": solids.CYLINDER}
_CAMERA_DISTANCE = math.dist(tabletop.CAMERA.position, tabletop.CAMERA.target)
_LEVELS = np.linspace(0, 1, 4096)
_GAMMA = np.where(_LEVELS < 0.0031308, 12.92 * _LEVELS, 1.055 * _LEVELS ** (1 / 2.4) - 0.055)
_SRGB = np.rint(255 * _GAMMA).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Rendering:
    """An RGB image, and in `owners` each pixel's index into `drawn.present`, or -1 for the background."""

    picture: NDArray[np.uint8]
    owners: NDArray[np.int16]
    drawn: Scene

    @cached_property
    def scene(self) -> Scene:
        """The scene, with each object's visible mask and box. A fully occluded object has no box."""
        objects = []
        for index, obj in enumerate(self.drawn.present):
            pixels = self.owners == index
            left, top, width, height = cv2.boundingRect(pixels.view(np.uint8))
            box = Box(left, top, left + width, top + height) if width else None
            objects.append(replace(obj, box=box, mask=Mask.from_array(pixels)))
        return replace(self.drawn, objects=tuple(objects))


def render(scene: Scene, studio: Studio | None = None, *, samples: int = 5, device: str = "cpu") -> Rendering:
    """Ray-trace a scene from its camera, or else from one that frames every object.

    Args:
        scene: A scene whose present objects all have poses.
        studio: The lighting and materials. The default resembles CLEVR.
        samples: The number of rays per pixel of an object.
        device: "cpu" or "cuda".
    """
    if samples < 1:
        raise InputError("a render needs at least one sample a pixel")
    studio = studio or Studio()
    camera = scene.camera or _fit_camera(scene)
    radiance, owners = _trace_scene(scene, camera, studio, samples, device)
    blurred = cv2.GaussianBlur(radiance, (3, 3), studio.pixel_blur)
    levels = np.clip(blurred * 4095 + 0.5, 0, 4095).astype(np.uint16)
    return Rendering(_SRGB.take(levels), owners, replace(scene, camera=camera, size=camera.size))


def count_visible_pixels(scene: Scene, camera: Camera) -> NDArray[np.intp]:
    """Return the number of visible pixels of each present object, without shading."""
    owners = _trace_scene(scene, camera, Studio(), 0, "cpu")[1]
    return np.bincount(owners[owners >= 0], minlength=len(scene.present))


def _fit_camera(scene: Scene) -> Camera:
    """Return a camera in front of `scene`, slightly right of and above it, that frames every object."""
    poses = [_get_pose(obj) for obj in scene.present]
    if not poses:
        return tabletop.CAMERA
    centers = np.array([pose.position for pose in poses])
    middle = (centers.min(axis=0) + centers.max(axis=0)) / 2
    radius = max(math.dist(pose.position, middle) + math.hypot(*pose.extent) / 2 for pose in poses)
    focal, size = tabletop.CAMERA.focal, tabletop.CAMERA.size
    toward_camera = np.array([0.25, -0.85, 0.46]) @ scene.frame.axes
    position = middle + toward_camera * 1.15 * radius * math.hypot(2 * focal / min(size), 1)
    return Camera(tuple(position.tolist()), tuple(middle.tolist()), focal, size)


def _trace_scene(scene: Scene, camera: Camera, studio: Studio, samples: int, device: str) -> tuple[Radiance, IdMap]:
    if max(camera.size) > MAX_SIDE:
        raise InputError(f"a render can be at most {MAX_SIDE} pixels a side, not {max(camera.size)}")
    # The scene is transformed into the studio's frame, so that the lighting does not depend on its units or frame.
    rotation = np.transpose(scene.frame.axes) @ tabletop.FRAME.axes
    scale = _CAMERA_DISTANCE / math.dist(camera.position, camera.target)
    origin = np.array([*camera.target[:2], 0.0])
    table = np.reshape([_encode_solid(obj, camera, studio, scale) for obj in scene.present], (-1, solids.COLUMN_COUNT))
    centers, heading = table[:, solids.CENTER : solids.CENTER + 3], table[:, solids.COSINE : solids.SINE + 1]
    centers[:] = (centers - origin) @ rotation * scale
    heading[:] = heading @ rotation[:2, :2]
    right, down, forward = camera.axes @ rotation
    corner = forward * camera.focal - right * camera.size[0] / 2 - down * camera.size[1] / 2
    view = np.array([(camera.position - origin) @ rotation * scale, corner, right, down])
    texels = min(max(camera.size) * 2 // 5, 768) + 2 if samples else 0
    lamps, room = _encode_lamps(studio), _encode_room(studio)
    return kernels.trace_rays(table, lamps, room, view, camera.size, samples, texels, device)


def _get_pose(obj: SceneObject) -> Pose:
    if obj.pose is None:
        raise InputError(f"object {obj.id} has no pose, so it cannot be drawn")
    return obj.pose


def _get_linear_color(name: str) -> Vector:
    if name in tabletop.COLORS:
        red, green, blue = (level / 255 for level in tabletop.COLORS[name])
    elif name.replace(" ", "") in ImageColor.colormap:
        red, green, blue = (0.02 + 0.88 * (level / 255) ** 2.2 for level in ImageColor.getrgb(name.replace(" ", "")))
    else:
        raise InputError(f"cannot draw the color {name!r}: use CLEVR's or CSS's color names")
    return red, green, blue


def _encode_solid(obj: SceneObject, camera: Camera, studio: Studio, scale: float) -> Table:
    pose = _get_pose(obj)
    values = {name: obj.value(name) for name in obj.attributes}
    shape, metal = values.get("shape", "cube"), values.get("material") == "metal"
    if shape not in _KINDS:
        raise InputError(f"cannot draw the shape {shape!r}: the renderer knows {', '.join(_KINDS)}")
    half = np.multiply(pose.extent, scale / 2)
    round_axes = {"sphere": 3, "cylinder": 2}.get(shape, 1)
    if np.ptp(half[:round_axes]) > 0.01 * half[0]:
        raise InputError(f"object {obj.id}: a {shape} must be round, but its extents are {list(pose.extent)}")
    row = np.zeros(solids.COLUMN_COUNT)
    row[solids.CENTER : solids.CENTER + 3] = pose.position
    row[solids.HALF : solids.HALF + 3] = half
    row[solids.COLOR : solids.COLOR + 3] = _get_linear_color(values.get("color", "gray"))
    row[solids.WINDOW : solids.WINDOW + 4] = _get_screen_bounds(shape, pose, camera)
    row[solids.KIND] = _KINDS[shape]
    row[solids.COSINE], row[solids.SINE] = math.cos(pose.yaw), math.sin(pose.yaw)
    row[solids.BEVEL] = half.min() * (studio.cylinder_bevel if shape == "cylinder" else studio.cube_bevel)
    row[solids.RADIUS] = np.linalg.norm(half[round_axes - 1 :])
    row[solids.METAL] = metal
    row[solids.ROUGHNESS] = studio.metal_roughness if metal else studio.rubber_roughness
    row[solids.GLOSS] = studio.metal_mirror if metal else studio.rubber_gloss
    return row


def _get_screen_bounds(shape: str, pose: Pose, camera: Camera) -> Table:
    """Return a conservative bounding box of the solid in the image, for culling primary rays."""
    if camera.project(pose.position)[2] < 2 * math.hypot(*pose.extent):
        return np.array([0.0, 0.0, *camera.size])
    box = enclose_points(project_outline(shape, pose, camera))
    padding = 1 + 0.03 * (box.right - box.left)
    return np.add(box, [-padding, -padding, padding, padding])


def _encode_lamps(studio: Studio) -> Table:
    rows = []
    for lamp in studio.lamps:
        aim = np.subtract(lamp.target, lamp.position) / math.dist(lamp.target, lamp.position)
        rows.append([*lamp.position, *aim, *lamp.power, lamp.radius])
    return np.array(rows).reshape(-1, 10)


def _encode_room(studio: Studio) -> Table:
    backdrop = studio.backdrop_distance, studio.backdrop_height, studio.backdrop_glow
    behind = tabletop.FRAME.axes[1]
    materials = studio.sky_glow, studio.color_bleed, studio.metal_brushing, studio.crevice_shade
    return np.array([[*studio.floor_color, *behind, *backdrop, *materials]])
