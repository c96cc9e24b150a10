"""Reads a directory in CLEVR's layout as training examples and a TabletopConfig."""

import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from scenelogic.errors import InputError
from scenelogic.formats.clevr import ClevrDirectory, ClevrScene
from scenelogic.formats.pictures import ImageArray, read_picture
from scenelogic.perception.tabletop.floor_regions import find_floor_regions
from scenelogic.perception.tabletop.model import CLEVR_CONFIG, TabletopConfig
from scenelogic.perception.tabletop.networks import fit_to_frame
from scenelogic.scene import Camera
from scenelogic.scene.detections import Floats
from scenelogic.training.examples import Labels


class ClevrDataset:
    """Images are scaled to the networks' width and centered, so the camera is fitted in that frame."""

    def __init__(self, source: ClevrDirectory, max_count: int) -> None:
        pairs = [(source.picture(name), scene) for name, scene in source.scenes.items()]
        self.pairs: list[tuple[Path, ClevrScene]] = [(path, scene) for path, scene in pairs if path][:max_count]
        members = [member for _, scene in self.pairs for member in scene.objects]
        if not members:
            raise InputError(f"{source.root} has no scene in scenes/ with objects and an image in images/")
        for _, scene in self.pairs:
            if not all(member.position and member.position[2] > 0 and member.pixel_coords for member in scene.objects):
                problem = "every object needs 3d_coords above the floor, and pixel_coords"
                raise InputError(f"{scene.image_filename}: {problem}")
        self.max_objects = max(len(scene.objects) for _, scene in self.pairs)
        first = read_picture(self.pairs[0][0])
        self.shape, self.scale = first.shape, CLEVR_CONFIG.camera.size[0] / first.shape[1]
        self.offset = fit_to_frame(first, (self.scale, self.scale), CLEVR_CONFIG.camera.size)[1]

        heights = defaultdict(list)
        for member in members:
            heights[member.size].append(member.position[2] if member.position else math.nan)
        values = {
            name: known + sorted({member.values[name] for member in members} - set(known))
            for name, known in CLEVR_CONFIG.values.items()
        }
        extents = CLEVR_CONFIG.extents | {size: _estimate_extent(group) for size, group in heights.items()}
        stacks = any(_is_stacked(height, extents[size]) for size, group in heights.items() for height in group)
        regions = find_floor_regions(first)
        studio_floor = bool(regions) and regions[0].size == first.shape[1::-1] and not regions[0].floor.is_tinted
        pixels = np.array([member.pixel_coords for member in members])[:, :2] * self.scale + self.offset
        camera = _fit_camera(np.array([member.position for member in members]), pixels)
        self.config = TabletopConfig(values, extents, camera, self.pairs[0][1].to_scene().frame, stacks, studio_floor)

    def load_example(self, index: int) -> tuple[ImageArray, Labels]:
        path, scene = self.pairs[index]
        image = read_picture(path)
        if image.shape != self.shape:
            raise InputError(f"{path} is not the same size as {self.pairs[0][0].name}; all must share one camera")
        camera, rows = self.config.camera, []
        for member in scene.objects:
            assert member.position and member.pixel_coords
            x, y = np.multiply(member.pixel_coords[:2], self.scale) + self.offset
            extent = self.config.extents[member.size]
            is_stacked = _is_stacked(member.position[2], extent)
            half_height = extent / 2 if is_stacked else member.position[2]
            radius = half_height * camera.focal / camera.project(member.position)[2]
            yaw = member.rotation - camera.heading if member.shape == "cube" else math.nan
            values = [known.index(member.values[name]) for name, known in self.config.values.items()]
            rows.append([x, y, radius, yaw, is_stacked, *values])
        return fit_to_frame(image, (self.scale, self.scale), camera.size)[0], np.array(rows, np.float32)


def _estimate_extent(heights: list[float]) -> float:
    """Return the extent of objects whose centres have these heights. The lowest stand on the floor."""
    return round(2 * float(np.median([height for height in heights if height < 1.5 * min(heights)])), 4)


def _is_stacked(height: float, extent: float) -> bool:
    return height > 0.9 * extent


def _fit_camera(points: Floats, pixels: Floats) -> Camera:
    """Return the camera that best projects `points` to `pixels`, by damped Gauss-Newton steps from CLEVR's camera.

    Each side of the table has a local minimum, so the search starts from all four.
    """
    initial = CLEVR_CONFIG.camera

    def build_camera(parameters: Floats) -> Camera:
        x, y, z, target_x, target_y, log_focal = parameters.tolist()
        return replace(initial, position=(x, y, z), target=(target_x, target_y, 0.0), focal=math.exp(log_focal))

    def compute_errors(parameters: Floats) -> Floats:
        return np.ravel(build_camera(parameters).project(points)[:, :2] - pixels)

    (x, y, z), solutions = initial.position, []
    for start in ((x, y), (-y, x), (-x, -y), (y, -x)):
        parameters = np.array([*start, z, 0, 0, math.log(initial.focal)])
        for _ in range(60):
            errors = compute_errors(parameters)
            jacobian = np.stack([(compute_errors(parameters + 1e-5 * axis) - errors) / 1e-5 for axis in np.eye(6)], 1)
            step = np.linalg.solve(jacobian.T @ jacobian + np.eye(6), -jacobian.T @ errors)
            parameters += step / max(1.0, float(np.abs(step * [1, 1, 1, 1, 1, 10]).max()))
        solutions.append((float(np.median(np.abs(compute_errors(parameters)))), parameters))
    error, best = min(solutions, key=lambda solution: solution[0])
    if error > 15:
        raise InputError(f"no one camera fits the scenes' 3d_coords to their pixel_coords ({error:.0f} pixels off)")
    return build_camera(best)
