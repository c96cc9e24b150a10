"""Sample images for timing."""

from itertools import islice
from pathlib import Path

import numpy as np

from scenelogic.formats.directories import walk_images
from scenelogic.formats.pictures import write_picture
from scenelogic.rendering.tabletop import render
from scenelogic.worlds.tabletop import sample_scene

_IMAGE_COUNT = 100


def write_tabletops(directory: Path, seed: int) -> list[Path]:
    rng, paths = np.random.default_rng(seed), [directory / f"{index}.png" for index in range(_IMAGE_COUNT)]
    for path in paths:
        write_picture(render(sample_scene(rng)).picture, path)
    return paths


def list_photos(directory: Path) -> list[Path]:
    return [directory / name for name, _ in islice(walk_images(directory, scenes=False), _IMAGE_COUNT)]
