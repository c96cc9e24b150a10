"""Finds the frames, videos and skills file in a demonstration's directory."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from scenelogic.errors import InputError, translate_os_errors
from scenelogic.formats.demo_records import MAX_BYTES, MAX_CAMERAS, DemonstrationRecord
from scenelogic.formats.directories import IMAGE_SUFFIXES
from scenelogic.formats.files import get_natural_sort_key, is_system_file, read_text
from scenelogic.formats.videos import VIDEO_SUFFIXES

_SKILL_FILES = ("skills.txt", "options_traj.txt")
_CAMERA = re.compile(r"(?<![a-z])(?:cam|camera|view)[ _-]?[0-9]+", re.IGNORECASE)


def is_demonstration(path: Path) -> bool:
    """Return whether `path` is a demonstration's JSON file or directory."""
    if not path.is_dir():
        return path.suffix.lower() == ".json"
    if _has_steps_file(path):
        return True
    children = list_subdirectories(path)
    if any(map(_has_steps_file, children)) or find_entry(path, "task.json"):
        return False
    return bool(find_frames(path) or (_list_skill_files(path) and not children))


def _has_steps_file(directory: Path) -> bool:
    return any(entry.name.lower() in ("demo.json", *_SKILL_FILES) for entry in _list_entries(directory))


def find_videos(record: DemonstrationRecord, directory: Path) -> list[Path]:
    if record.video is None:
        return [entry for entry in _list_entries(directory) if entry.suffix.lower() in VIDEO_SUFFIXES]
    return [directory / name for name in ([record.video] if isinstance(record.video, str) else record.video)]


def is_frame_sequence(frames: Mapping[int, Sequence[Path]], state_count: int) -> bool:
    """Return whether the images are the frames of `state_count` states, perhaps with gaps, and not unrelated files."""
    paths = [path for images in frames.values() for path in images]
    if 2 * len(frames) <= state_count or max(map(len, frames.values())) > MAX_CAMERAS:
        return False
    if all(path.parent.name.isdigit() or re.match(r"[0-9]{1,4}(_|$)", path.stem) for path in paths):
        return min(frames) < state_count
    # In a sequence, each state's names differ from the others' only in their numbers.
    patterns = {frozenset(re.sub("[0-9]+", "", path.stem) for path in images) for images in frames.values()}
    return len(patterns) == 1 and 0 in frames and max(frames) < state_count


def _list_entries(directory: Path) -> list[Path]:
    with translate_os_errors("read", directory):
        visible = [entry for entry in directory.iterdir() if not is_system_file(entry.name)]
    return sorted(visible, key=lambda entry: get_natural_sort_key(entry.name))


def find_entry(directory: Path, name: str) -> Path | None:
    return next((entry for entry in _list_entries(directory) if entry.name.lower() == name), None)


def list_subdirectories(directory: Path) -> list[Path]:
    return [entry for entry in _list_entries(directory) if entry.is_dir()]


def list_images(directory: Path) -> list[Path]:
    return [entry for entry in _list_entries(directory) if entry.suffix.lower() in IMAGE_SUFFIXES]


def find_frames(directory: Path, is_sequence: bool = True) -> dict[int, list[Path]]:
    """Return the images of each state: those in a numbered directory, or with its number, as in 3_front.jpg."""
    frames = {
        int(entry.name): images
        for entry in list_subdirectories(directory)
        if re.fullmatch("[0-9]{1,9}", entry.name) and not _list_skill_files(entry)
        if not find_entry(entry, "demo.json") and (images := list_images(entry))
    }
    return frames or _group_by_state(list_images(directory), is_sequence)


def _group_by_state(images: Sequence[Path], is_sequence: bool) -> dict[int, list[Path]]:
    """Group `images` by state. In a sequence, that is the first number that varies, as in take1_cam2_0.jpg."""
    numbers = {}
    for path in images:
        digits = re.findall("[0-9]+", _CAMERA.sub(" ", path.stem))
        # The only number in cam_3.jpg is the frame number, unless there is just one state.
        if digits := digits or (re.findall("[0-9]+", path.stem) if is_sequence else []):
            numbers[path] = list(map(int, digits))
    differing = (index for index, column in enumerate(zip(*numbers.values(), strict=False)) if len(set(column)) > 1)
    state_index = next(differing, 0) if is_sequence else 0
    frames: dict[int, list[Path]] = {}
    for path, values in numbers.items():
        frames.setdefault(values[state_index], []).append(path)
    return frames


def _list_skill_files(directory: Path) -> list[Path]:
    texts = [entry for entry in _list_entries(directory) if entry.suffix.lower() == ".txt"]
    return [entry for entry in texts if entry.name.lower() in _SKILL_FILES] or texts


def read_skill_lines(directory: Path) -> list[str]:
    files = _list_skill_files(directory)
    if len(files) != 1:
        raise InputError(f"{directory} needs one text file of skills, such as skills.txt, but it has {len(files)}")
    lines = map(str.strip, read_text(files[0], MAX_BYTES).splitlines())
    return [line for line in lines if line and not line.startswith("#")]
