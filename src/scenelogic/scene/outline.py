"""Projection of a posed solid into a camera's image."""

import math

import numpy as np
from numpy.typing import NDArray

from scenelogic.scene.camera import Camera
from scenelogic.scene.objects import Pose

_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_UNIT_CIRCLE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)
_CORNERS = np.array([(x, y, z) for x in (-1.0, 1.0) for y in (-1.0, 1.0) for z in (-1.0, 1.0)])
_RIMS = np.array([(x, y, z) for x, y in _UNIT_CIRCLE for z in (-1.0, 1.0)])


def project_outline(shape: str, pose: Pose, camera: Camera) -> NDArray[np.float64]:
    """Return image points whose convex hull is the solid's silhouette. An unknown `shape` is treated as a cuboid."""
    half_extent = np.divide(pose.extent, 2)
    if shape == "sphere":
        offsets = _UNIT_CIRCLE @ camera.axes[:2] * half_extent.min()
    else:
        cosine, sine = math.cos(pose.yaw), math.sin(pose.yaw)
        rotation = [[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]]
        offsets = (_RIMS if shape == "cylinder" else _CORNERS) * half_extent @ rotation
    return camera.project(offsets + pose.position)[:, :2]
