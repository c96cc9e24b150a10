"""Reads a demonstration's observations from its images or videos, with the boxes scaled to match."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from scenelogic.errors import InputError, prefix_errors, quote_text
from scenelogic.formats.demo_checks import describe_state
from scenelogic.formats.demo_files import find_frames, find_videos, is_frame_sequence, list_images
from scenelogic.formats.demo_records import MAX_CAMERAS, DemonstrationRecord, Edges, StateRecord
from scenelogic.formats.demonstrations import Observation, Skill
from scenelogic.formats.pictures import ImageArray, read_picture
from scenelogic.formats.skill_notation import parse_atom
from scenelogic.formats.videos import read_video_frame
from scenelogic.scene import Box

# Larger images are downscaled when read, since every frame is held in memory.
_MAX_SIDE = 768

type _Observations = tuple[Observation, ...]


def read_video_states(
    record: DemonstrationRecord, videos: Sequence[Path], times: Sequence[float], name: str, skills: Sequence[Skill]
) -> _Observations:
    """Read the frames at `times`, at which the skills have finished. An extra first time is that of the start."""
    if not 0 < len(videos) <= MAX_CAMERAS:
        raise InputError(f"{name} has times, so it needs 1 to {MAX_CAMERAS} video files, but it has {len(videos)}")
    if len(times) - len(skills) not in (0, 1):
        raise InputError(f"{name} has {len(skills)} steps and {len(times)} `times`: give the second at which each ends")
    times = [0.0, *times][-len(skills) - 1 :]
    records = record.states if record.states is not None else [StateRecord()] * len(times)
    if len(records) != len(times):
        raise InputError(
            f"{name} describes {len(records)} states, but its {len(skills)} steps need {len(times)} states"
        )
    states = []
    for index, (state, seconds) in enumerate(zip(records, times, strict=True)):
        location = describe_state(name, index, skills)
        if index and seconds <= times[index - 1]:
            raise InputError(f"{location}: the time {seconds:g} s is not after {times[index - 1]:g} s")
        with prefix_errors(location):
            images = [read_video_frame(video, seconds) for video in videos]
        states.append(_make_observation(state, images, location))
    return tuple(states)


def read_states(
    record: DemonstrationRecord, directory: Path, name: str, skills: Sequence[Skill], is_task: bool
) -> _Observations:
    count, frames = len(skills) + 1, find_frames(directory, is_sequence=bool(skills))
    records = record.states if record.states is not None else [StateRecord()] * count
    if len(records) != count:
        requirement = "a task has one state" if is_task else f"its {len(skills)} steps need {count} states"
        raise InputError(f"{name} describes {len(records)} states, but {requirement}")
    if is_task and not frames and not records[0].pictures:
        frames = {0: list_images(directory)}
    # Frame numbers may start at 1 or be a camera's own, provided that there is exactly one per state.
    if len(frames) == count and (min(frames) > 1 or max(frames) - min(frames) + 1 == count):
        frames = {index: frames[key] for index, key in enumerate(sorted(frames))}
    needs_no_frames = all((state.features or state.atoms) and not state.boxes for state in records)
    if needs_no_frames and not is_frame_sequence(frames, count):
        frames = {}
    if not is_task and record.states is None and max(frames, default=0) >= count:
        mismatch = f"{name} has a frame {max(frames)} ({frames[max(frames)][0].name}), but only {len(skills)} steps"
        raise InputError(f"{mismatch}: is a skill missing? If not, number the frames from 0 to {len(skills)}")
    files = [
        frames.get(index, []) if state.pictures is None else [directory / file_name for file_name in state.pictures]
        for index, state in enumerate(records)
    ]
    camera_count = max(map(len, files))
    if camera_count > MAX_CAMERAS:
        raise InputError(f"{name} has more than the limit of {MAX_CAMERAS} images of one state")
    if not camera_count and not is_task and find_videos(record, directory) and not needs_no_frames:
        raise InputError(f"{name} has a video but no times: start each skill's line with the second at which it ends")
    if not camera_count and record.states is None:
        raise InputError(f"{name} has no images and no states" + " (a task's file is task.json)" * is_task)
    states = []
    for index, (state, paths) in enumerate(zip(records, files, strict=True)):
        location = describe_state(name, index, skills)
        if len(paths) < camera_count:
            detail = f"it has {len(paths)} of {camera_count} cameras' images" if paths else f"there is no image {index}"
            raise InputError(f"{location}: a frame is missing: {detail}")
        with prefix_errors(location):
            images = [read_picture(path) for path in paths]
        states.append(_make_observation(state, images, location))
    return tuple(states)


def _make_observation(state: StateRecord, images: Sequence[ImageArray], location: str) -> Observation:
    with prefix_errors(location):
        boxes = {}
        for name, entry in state.boxes.items():
            views = entry if isinstance(entry, list) else [entry]
            if images and len(views) > len(images):
                raise InputError(f"{quote_text(name)} has {len(views)} boxes, but there are {len(images)} images")
            pairs = zip(views, images, strict=False)
            boxes[name] = tuple(edges and _fit_box(edges, image, name) for edges, image in pairs)
    atoms = frozenset(parse_atom(text, location) for text in state.atoms)
    return Observation(tuple(map(downscale_frame, images)), state.features, boxes, atoms)


def downscale_frame(image: ImageArray) -> ImageArray:
    """Return `image`, downscaled if needed so that its longer side is at most `_MAX_SIDE`."""
    if max(image.shape[:2]) <= _MAX_SIDE:
        return image
    thumbnail = Image.fromarray(image)
    thumbnail.thumbnail((_MAX_SIDE, _MAX_SIDE))
    return np.asarray(thumbnail)


def _fit_box(edges: Edges, image: ImageArray, name: str) -> Box:
    """Clip the box `edges` of the object `name` to `image`, and scale it as the image is downscaled."""
    height, width = image.shape[:2]
    box = Box(max(edges[0], 0), max(edges[1], 0), min(edges[2], width), min(edges[3], height))
    if box.left >= box.right or box.top >= box.bottom:
        expected = f"left, top, right, bottom in an image of {width} x {height}"
        raise InputError(f"the box of {quote_text(name)}, {list(edges)}, is not {expected}")
    return Box(*(min(_MAX_SIDE / max(height, width), 1.0) * edge for edge in box))
