"""Renders blocks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import ImageColor

from scenelogic.construction.geometry import get_bounds
from scenelogic.construction.scenes import make_scene
from scenelogic.errors import InputError
from scenelogic.formats.pictures import ImageArray
from scenelogic.formats.placements import Placement
from scenelogic.rendering.studio import Studio
from scenelogic.rendering.tabletop import render
from scenelogic.scene import MAX_OBJECTS, Camera
from scenelogic.scene.objects import Pose
from scenelogic.scene.outline import project_outline

SIZE = (720, 480)
_STUDIO = Studio(cube_bevel=0.1)


def fit_camera(
    blocks: Sequence[Placement], size: tuple[int, int] = SIZE, toward: Sequence[float] = (0.22, -0.8, 0.56)
) -> Camera:
    """Return a camera whose image `blocks` fill. `toward` points from them to the camera."""
    bounds = get_bounds(blocks or [Placement((0.0, 0.0, 0.0))])
    reach = max(float(np.linalg.norm(bounds.extent)), 4 * min(bounds.extent))
    x, y, z = (bounds.position + np.multiply(toward, 2 * reach)).tolist()
    camera = Camera((x, y, z), bounds.position, 1.0, size)
    poses = (Pose(block.position, block.extent) for block in blocks or [bounds])
    corners = np.concatenate([project_outline("cube", pose, camera) for pose in poses])
    spread = np.abs(corners - np.divide(size, 2)).max(axis=0)
    return replace(camera, focal=min(float((0.44 * np.array(size) / spread).min()), 2.5 * size[0]))


def render_blocks(
    blocks: Sequence[Placement], framed: Sequence[Placement] = (), camera: Camera | None = None
) -> ImageArray:
    """Render `blocks`, framing `framed` if given. An unknown colour becomes grey, and an unknown shape a cube."""
    if len(blocks) > MAX_OBJECTS:
        raise InputError(f"an image can show at most {MAX_OBJECTS:,} blocks, not {len(blocks):,}")
    scene = make_scene(dict(enumerate(map(_make_drawable, blocks))))
    return render(replace(scene, camera=camera or fit_camera(framed or blocks)), _STUDIO, samples=3).picture


def _make_drawable(block: Placement) -> Placement:
    width, depth, height = block.extent
    is_round = (block.shape == "cylinder" and width == depth) or (block.shape == "sphere" and width == depth == height)
    color = block.color if block.color.replace(" ", "") in ImageColor.colormap else "gray"
    return replace(block, color=color, shape=block.shape if is_round else "cube")
