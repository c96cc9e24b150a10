"""Episodes as directories of image files, each with a text file of its actions."""

import math
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scenelogic.errors import InputError, quote_text, translate_os_errors
from scenelogic.formats.directories import walk_images
from scenelogic.formats.files import get_natural_sort_key, read_text
from scenelogic.formats.pictures import read_picture

ACTION_FILES = ("actions.txt", "actions.csv", "actions.json")

_MAX_ACTION_BYTES = 2**20
_INTEGER = re.compile(r"[-+]?[0-9]{1,15}(?:\.0*)?")


def list_frame_files(directory: Path) -> dict[Path, list[Path]]:
    """Return the image files of `directory` and of each subdirectory that has any, all in natural order."""
    frame_files: dict[Path, list[Path]] = {}
    names = (Path(name) for name, _ in walk_images(directory, scenes=False))
    for name in sorted(names, key=lambda name: [get_natural_sort_key(part) for part in name.parts]):
        frame_files.setdefault(directory / name.parent, []).append(directory / name)
    return frame_files


def find_action_file(directory: Path) -> Path | None:
    with translate_os_errors("read", directory):
        return next((path for path in sorted(directory.iterdir()) if path.name.lower() in ACTION_FILES), None)


def read_actions(path: Path) -> list[int]:
    """Return the integers in `path`, which are separated by spaces, commas or lines. A CSV header is skipped."""
    words = re.findall(r'[^\s,;\[\]"]+', read_text(path, _MAX_ACTION_BYTES))
    if words and words[0].lower() in ("action", "actions"):
        del words[0]
    if invalid := next((word for word in words if not _INTEGER.fullmatch(word)), None):
        raise InputError(f"{path} must hold only an integer for each step, not {quote_text(invalid)}")
    return [int(word.partition(".")[0]) for word in words]


def read_frames(paths: list[Path], max_values: int) -> NDArray[np.uint8]:
    """Return the images at `paths` as one array, of at most `max_values` values."""
    first = read_picture(paths[0])
    if math.prod(shape := (len(paths), *first.shape)) > max_values:
        raise InputError(f"the frames in {paths[0].parent} hold over the limit of {max_values:,} numbers")
    frames = np.empty(shape, np.uint8)
    for index, path in enumerate(paths):
        if (frame := read_picture(path) if index else first).shape != first.shape:
            sizes = "{1} x {0}".format(*frame.shape), "{1} x {0}".format(*first.shape)
            raise InputError(f"{path} is {sizes[0]}, but {paths[0].name} is {sizes[1]}")
        frames[index] = frame
    return frames
