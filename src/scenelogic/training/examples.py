"""Labelled images for the tabletop parser, stored decoded on disk for random access during training."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from scenelogic.errors import InputError
from scenelogic.formats.pictures import ImageArray
from scenelogic.progress import Progress
from scenelogic.rendering.studio import Studio
from scenelogic.rendering.tabletop import render
from scenelogic.scene import tabletop
from scenelogic.training.loading import map_in_workers
from scenelogic.worlds.tabletop import Layout, sample_scene

type Labels = NDArray[np.float32]
type _Loader = Callable[[int], tuple[ImageArray, Labels]]

# Columns of an object's label: its centre and half-height in pixels, its yaw, 1 if it rests on another
# object, then an index for each attribute.
X, Y, RADIUS, YAW, STACKED, VALUES = range(6)

# Most scenes have several stacks: the material of a solid with a covered top face takes the most examples to learn.
_LAYOUTS = {
    Layout(): 0.02,
    Layout(fewest=7, crowding=0.5): 0.14,
    Layout(fewest=6, most=12, gap=0.15, crowding=0.2, least_pixels=150): 0.03,
    Layout(fewest=7, most=12, crowding=0.1, stacking=0.6): 0.62,
    Layout(fewest=2, most=6, stacking=0.6): 0.12,
    Layout(fewest=2, stacking=0.45, touching=0.35): 0.06,
    Layout(fewest=0, most=2): 0.01,
}
MAX_RENDERED_OBJECTS = max(layout.most for layout in _LAYOUTS)


class Examples:
    """`labels[image, slot]` describes one object; unused slots hold NaN."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.images: ImageArray = np.asarray(np.load(directory / "pictures.npy", mmap_mode="r"))
        self.labels: Labels = np.load(directory / "labels.npy")

    def __reduce__(self) -> tuple[type[Examples], tuple[Path]]:
        """Make a worker process map the files again, instead of receiving a copy of them."""
        return Examples, (self.directory,)

    def get_objects(self, index: int) -> Labels:
        return np.asarray(self.labels[index][~np.isnan(self.labels[index, :, X])])


def collect_examples(
    directory: Path, count: int, slots: int, load: _Loader, worker_count: int, progress: Progress
) -> Examples:
    """Store `load(0)` to `load(count - 1)` in `directory`, skipping those that an earlier call stored."""
    width, height = tabletop.CAMERA.size
    is_resumed, byte_count = (directory / "done.npy").exists(), count * width * height * 3
    if not is_resumed and shutil.disk_usage(directory).free < byte_count:
        raise InputError(f"{count:,} images need {byte_count / 1e9:.1f} GB in {directory}: change --work")
    mode, column_count = "r+" if is_resumed else "w+", VALUES + len(tabletop.VOCABULARY.attributes)
    images = open_memmap(directory / "pictures.npy", mode, np.uint8, (count, height, width, 3))
    labels = open_memmap(directory / "labels.npy", mode, np.float32, (count, slots, column_count))
    done = open_memmap(directory / "done.npy", mode, np.bool_, (count,))
    pending = np.flatnonzero(~done).tolist()
    for index, example in zip(pending, map_in_workers(load, pending, worker_count), strict=True):
        images[index], objects = (tensor.numpy() for tensor in example)
        labels[index] = np.nan
        labels[index, : len(objects)] = objects.reshape(-1, labels.shape[2])
        done[index] = True
        if (index + 1) % 500 == 0 or index + 1 == count:
            progress(f"images: {index + 1:,} of {count:,}")
    return Examples(directory)


def render_example(seed: int, index: int, device: str) -> tuple[ImageArray, Labels]:
    """Render a random scene with random lighting. Most scenes are crowded, since occlusion causes the errors."""
    rng = np.random.default_rng([seed, index])
    scene = sample_scene(rng, list(_LAYOUTS)[rng.choice(len(_LAYOUTS), p=list(_LAYOUTS.values()))])
    camera = scene.camera
    assert camera is not None
    rows, attributes = [], scene.vocabulary.attributes
    for member in scene.objects:
        assert member.pose is not None
        x, y, depth = camera.project(member.pose.position)
        yaw = member.pose.yaw - camera.heading if member.value("shape") == "cube" else np.nan
        values = [list(attribute.values).index(member.value(attribute.name)) for attribute in attributes]
        half_height = member.pose.extent[2] / 2
        is_stacked = member.pose.position[2] > 1.5 * half_height
        rows.append([x, y, half_height * camera.focal / depth, yaw, is_stacked, *values])
    return render(scene, Studio().randomize(rng), device=device).picture, np.array(rows, np.float32)
