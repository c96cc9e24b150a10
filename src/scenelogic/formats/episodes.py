"""Episodes of frames and actions: in HDF5, one group each, or in directories of images.

C-SWM's layout has `obs`, `action` and `next_obs`. Minari's, which is only read, has `observations` and `actions`.
"""

import io
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from scenelogic.errors import InputError, quote_text, translate_missing_extras, translate_os_errors
from scenelogic.formats.episode_directories import (
    ACTION_FILES,
    find_action_file,
    list_frame_files,
    read_actions,
    read_frames,
)
from scenelogic.formats.files import get_natural_sort_key
from scenelogic.storage import FileKind, replace_file

if TYPE_CHECKING:
    import h5py

Frames = NDArray[np.uint8]

MAX_SIDE = 1024
MAX_STEPS = 10_000
MAX_EPISODES = 100_000
MAX_VALUES = 2**27

_KEYS, _MINARI_KEYS = ("obs", "action", "next_obs"), ("observations", "actions")
_IMAGE_KEYS = ("pixels", "rgb", "image")


@dataclass(frozen=True, eq=False)
class Episode:
    """One episode. Frames are uint8 (step, height, width, 3). For prediction, `obs` needs only the given frames.

    `previous` is the frame before the first, which stacked frames include.
    """

    obs: Frames
    action: NDArray[np.int64]
    next_obs: Frames | None = None
    name: str = ""
    previous: Frames | None = None

    @classmethod
    def of(cls, obs: Any, action: Any, next_obs: Any = None, name: str = "") -> Episode:
        """Convert arrays or HDF5 datasets of any common layout. `obs` may add the last frame, or be just the first."""
        origin = _describe_episode(name)
        actions = _convert_actions(action, origin)
        steps = len(actions)
        # Three gray frames have the shape of one RGB frame, but with three steps `next_obs` cannot be one frame.
        label = f"{origin}: next_obs"
        is_gray = steps == 3 and next_obs is not None and _check_array(next_obs, label).shape[:-2] == (3,)
        obs, next_obs, previous = _unstack_frames(obs, next_obs, origin)
        before = _convert_frames(obs, f"{origin}: obs", is_gray)
        after = None if next_obs is None else _convert_frames(next_obs, label, is_gray)
        if len(before) not in (1, steps, steps + 1) or (after is not None and len(after) != steps):
            detail = "" if after is None else f" and {len(after)} in next_obs"
            raise InputError(f"{origin} has {steps} actions, but {len(before)} frames in obs{detail}")
        if after is not None and after.shape[1:] != before.shape[1:]:
            sizes = f"{format_size(before)} in obs, but of {format_size(after)} in next_obs"
            raise InputError(f"{origin} has frames of {sizes}")
        if after is None and len(before) == steps + 1:
            after = before[1:]
        if after is not None and len(before) < steps:
            before = np.concatenate([before, after[:-1]])
        return cls(before[:steps], actions, after, name, previous)

    @classmethod
    def from_first_frame(cls, obs: Any, action: Any, name: str = "", count: int = 1, next_obs: Any = None) -> Episode:
        """Convert the first `count` frames and the actions. Later frames are not converted, so may be invalid.

        `next_obs` only tells the order of stacked frames.
        """
        origin = _describe_episode(name)
        actions = _convert_actions(action, origin)
        frames, _, previous = _unstack_frames(obs, next_obs, origin)
        given = _convert_frames(frames, f"{origin}: obs", steps=slice(count))
        if not _is_one_frame(frames) and len(frames) not in (1, count, len(actions), len(actions) + 1):
            raise InputError(f"{origin} has {len(actions)} actions, but {len(frames)} frames in obs")
        return cls(given, actions, name=name, previous=previous)

    def truncate(self, step_count: int) -> Episode:
        """Return a copy of the first `step_count` steps."""
        next_obs = None if self.next_obs is None else self.next_obs[:step_count].copy()
        return Episode(self.obs[:step_count].copy(), self.action[:step_count], next_obs, self.name, self.previous)


class LazyEpisodes(Sequence[Episode]):
    """A sequence that loads each episode on access, so that a data set need not fit in memory."""

    def __init__(self, indices: range, load: Callable[[int], Episode]) -> None:
        self._indices, self._load = indices, load

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> LazyEpisodes: ...
    def __getitem__(self, index: int | slice) -> Episode | LazyEpisodes:
        if isinstance(index, slice):
            return LazyEpisodes(self._indices[index], self._load)
        return self._load(self._indices[index])


def format_size(frames: NDArray[Any]) -> str:
    return f"{frames.shape[-2]} x {frames.shape[-3]}"


def read_episodes(path: Path, *, given: int | None = None) -> LazyEpisodes:
    """Return the episodes at `path` in natural order, validated on access. `given` reads only that many first frames.

    `path` is an HDF5 file, the directory of a Minari dataset, or a directory with a subdirectory of images for each.
    """
    if (path := resolve_episode_file(path)).is_dir():
        return _read_directories(path, given)
    with _open_hdf5(path) as file:
        if len(file) > MAX_EPISODES:
            raise InputError(f"there are {len(file):,} episodes; the limit is {MAX_EPISODES:,}")
        names = sorted((name for name in file if _is_episode(name, _get_member(file, name))), key=get_natural_sort_key)
        if not names:
            raise InputError('there are no episodes: each is a group ("0", "1", ...) with obs, action and next_obs')

    def read_episode(index: int) -> Episode:
        with _open_hdf5(path) as file:
            name, group = names[index], file[names[index]]
            is_minari = "obs" not in group and "observations" in group
            datasets = []
            for key in _MINARI_KEYS if is_minari else _KEYS:
                member = _get_member(group, key)
                if key == "observations":
                    member = _read_minari_frames(member, _describe_episode(name), given)
                if not hasattr(member, "dtype") and not (key == "next_obs" and (member is None or given)):
                    raise InputError(f"episode {quote_text(name)} has no array named {key}")
                datasets.append(member if hasattr(member, "dtype") else None)
            obs, action, next_obs = (*datasets, None)[:3]
            if given:
                return Episode.from_first_frame(obs, action, name, given, next_obs)
            return Episode.of(obs, action, next_obs, name)

    return LazyEpisodes(range(len(names)), read_episode)


def _read_directories(root: Path, given: int | None) -> LazyEpisodes:
    """Return an episode for each directory of images in `root`. If none has an action file, every action is 0."""
    frame_files = list_frame_files(root)
    if len(frame_files) > 1 and not find_action_file(root):
        frame_files.pop(root, None)  # Images beside the episodes, such as a goal frame.
    if len(frame_files) > MAX_EPISODES:
        raise InputError(f"{root} has {len(frame_files):,} episodes; the limit is {MAX_EPISODES:,}")
    # An episode may keep its images in a subdirectory, beside its action file.
    parent_counts = Counter(directory.parent for directory in frame_files if directory != root)
    homes = [
        directory.parent if parent_counts[directory.parent] == 1 and find_action_file(directory.parent) else directory
        for directory in frame_files
    ]
    action_files, frame_lists = [*map(find_action_file, homes)], [*frame_files.values()]
    if any(action_files) and not all(action_files):
        raise InputError(f"{homes[action_files.index(None)]} has images, but no {ACTION_FILES[0]} as other episodes do")

    def read_episode(index: int) -> Episode:
        home, paths, action_file = homes[index], frame_lists[index], action_files[index]
        actions = read_actions(action_file) if action_file else [0] * (len(paths) - 1)
        # A recorder may also log the action that it took in the last frame.
        if len(actions) == len(paths) > 1:
            actions.pop()
        if not actions or (len(paths) <= len(actions) and not given) or len(paths) > len(actions) + 1:
            counts = f"{len(paths):,} images and {len(actions):,} actions"
            raise InputError(f"{home} has {counts}: an episode needs an action between each two images")
        frames = read_frames(paths[:given], MAX_VALUES)
        name = "-".join(home.relative_to(root).parts) or root.resolve().name
        return (
            Episode.from_first_frame(frames, actions, name, len(frames))
            if given
            else Episode.of(frames, actions, name=name)
        )

    return LazyEpisodes(range(len(homes)), read_episode)


def resolve_episode_file(path: Path) -> Path:
    """Return the HDF5 file of the Minari dataset in the directory `path`, or else `path`."""
    with translate_os_errors("read", path):
        files = (path / "data" / "main_data.hdf5", path / "main_data.hdf5") if path.is_dir() else ()
        return next((file for file in files if file.is_file()), path)


def write_episodes(episodes: Iterable[Episode], path: Path, *, as_bytes: bool = False) -> None:
    """Write `episodes` to `path`, with (step, 3, height, width) frames: floats from 0 to 1 as in C-SWM, or bytes."""
    with replace_file(path, FileKind.HDF5) as temporary, _import_h5py().File(temporary, "w") as file:
        for index, episode in enumerate(episodes):
            name = episode.name or str(index)
            if "/" in name or name in file:
                raise InputError(f"cannot write episode {quote_text(name)}: names must differ and contain no '/'")
            group = file.create_group(name)
            group["action"] = episode.action
            for key, frames in (("obs", episode.obs), ("next_obs", episode.next_obs)):
                if frames is not None:
                    data = np.ascontiguousarray(frames.transpose(0, 3, 1, 2))
                    values = data if as_bytes else data / np.float32(255)
                    group.create_dataset(key, data=values, chunks=(1, *data.shape[1:]), compression=1)


def _import_h5py() -> Any:
    """Import h5py on first use, so that episodes in memory work on a Python version that has no h5py wheel."""
    with translate_missing_extras():
        import h5py
    return h5py


@contextmanager
def _open_hdf5(path: Path) -> Iterator[h5py.File]:
    h5py = _import_h5py()
    with translate_os_errors("read", path):
        path.open("rb").close()
        if not h5py.is_hdf5(path):
            raise InputError(f"{path} is not an HDF5 file")
        try:
            with h5py.File(path, "r", locking=False) as file:
                yield file
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except UnicodeError:
            raise InputError(f"{path} has a name in it that is not UTF-8 text") from None
        except (OSError, KeyError, RuntimeError, TypeError) as error:
            raise InputError(f"{path} is damaged: {error}") from None


def _get_member(group: h5py.Group, name: str) -> Any:
    h5py = _import_h5py()
    # Even a soft link may resolve to another file, or dangle.
    is_link = isinstance(group.get(name, getlink=True), h5py.ExternalLink | h5py.SoftLink)
    member = None if is_link else group.get(name)
    if is_link or (isinstance(member, h5py.Dataset) and (member.external or member.is_virtual)):
        raise InputError(f"{quote_text(name)} is a link, or is kept in another file: replace it with a copy")
    return member


def _is_episode(name: str, member: Any) -> bool:
    """Return whether `member` is an episode. "meta" is not, but a numbered group is, so its errors are reported."""
    return isinstance(member, _import_h5py().Group) and bool(re.search("[0-9]", name) or set(_KEYS) & set(member))


def _read_minari_frames(member: Any, origin: str, count: int | None) -> Any:
    """Return the frames in `member`, which may be a dictionary space. JPEG frames are decoded, up to `count`."""
    if isinstance(member, _import_h5py().Group):
        keys = [key for key in _IMAGE_KEYS if key in member]
        if not keys:
            raise InputError(f"{origin}: observations has no frames, under any of the keys {', '.join(_IMAGE_KEYS)}")
        member = _get_member(member, keys[0])
    if not hasattr(member, "dtype") or not member.size or member.ndim not in (1, 2):
        return member
    # JPEG files of different lengths are variable-length rows, and those of one length are a matrix.
    if (member.dtype if member.ndim == 2 else _import_h5py().check_vlen_dtype(member.dtype)) != np.uint8:
        return member
    if len(member) > MAX_STEPS + 1 or member.size > MAX_VALUES:
        raise InputError(f"{origin} has more than {MAX_STEPS:,} steps or {MAX_VALUES:,} numbers")
    frames: list[Frames] = []
    for row in member[:count]:
        try:
            with Image.open(io.BytesIO(row.tobytes()), formats=["JPEG"]) as image:
                if max(image.size) > MAX_SIDE or 3 * math.prod(image.size) * (len(frames) + 1) > MAX_VALUES:
                    raise InputError(
                        f"{origin} has frames over {MAX_SIDE} x {MAX_SIDE}, or over {MAX_VALUES:,} numbers"
                    )
                frames.append(np.asarray(image.convert("RGB")))
        except OSError, Image.DecompressionBombError:
            raise InputError(f"{origin}: observations are neither frames nor JPEG files") from None
    return _check_array(frames, f"{origin}: observations")


def _unstack_frames(obs: Any, next_obs: Any, origin: str) -> tuple[Any, Any, Frames | None]:
    """Return the newer frames of six-channel `obs` and `next_obs`, and the frame before the first.

    C-SWM stacks the newer frame last for physics and first for Atari. The frame that two stacks share tells which.
    """
    obs = _check_array(obs, f"{origin}: obs")
    if obs.ndim != 4 or obs.shape[1] != 6 or obs.shape[3] in (1, 3, 4):
        return obs, next_obs, None
    if next_obs is not None and not hasattr(next_obs, "dtype"):
        next_obs = _check_array(next_obs, f"{origin}: next_obs")
    is_stacked = next_obs is not None and next_obs.shape[1:] == obs.shape[1:] and len(next_obs) > 0
    first, second = obs[0], next_obs[0] if is_stacked else obs[min(1, len(obs) - 1)]
    is_newer_first = np.array_equal(first[:3], second[3:]) and not np.array_equal(first[3:], second[:3])
    newer, older = (slice(3), slice(3, 6))[:: 1 if is_newer_first else -1]
    later = _check_array(next_obs, f"{origin}: next_obs")[:, newer] if is_stacked else next_obs
    return obs[:, newer], later, _convert_frames(obs[:1, older], f"{origin}: obs")


def _describe_episode(name: str) -> str:
    return f"episode {quote_text(name)}" if name else "the episode"


def _check_array(source: Any, origin: str) -> Any:
    """Return `source` as a numeric array of a valid size. An HDF5 dataset is validated without being read."""
    try:
        source = source if type(source).__module__.startswith("h5py") else np.asarray(source)
    except ValueError:
        raise InputError(f"{origin} has parts of different sizes") from None
    if source.dtype.kind not in "iufb" or not source.size:
        raise InputError(f"{origin} must hold numbers" if source.size else f"{origin} is empty")
    # HDF5 decompresses a whole chunk to read any of it, and a chunk may be larger than its array.
    if (size := max(source.size, math.prod(getattr(source, "chunks", None) or ()))) > MAX_VALUES:
        raise InputError(f"{origin} holds {size:,} numbers; the limit is {MAX_VALUES:,}")
    return source


def _convert_actions(source: Any, origin: str) -> NDArray[np.int64]:
    source = _check_array(source, f"{origin}: action")
    if source.ndim and len(source) > MAX_STEPS:
        raise InputError(f"{origin} has {len(source):,} steps; the limit is {MAX_STEPS:,}")
    actions = np.asarray(source)
    if actions.ndim == 2 and actions.shape[1] > 1:
        is_hot = actions == 1
        if (is_hot == actions).all() and (is_hot.sum(axis=1) == 1).all():
            actions = is_hot.argmax(axis=1)
    is_integer = (abs(value) < 2**53 and not value % 1 for value in actions.ravel().tolist())
    if actions.shape[1:] not in ((), (1,)) or not all(is_integer):
        raise InputError(f"{origin}: action must be one whole number for each step, or one-hot")
    return actions.reshape(-1).astype(np.int64)


def _is_one_frame(source: Any) -> bool:
    return bool(source.ndim == 3 and (source.shape[0] == 3 or source.shape[2] in (3, 4)))


def _convert_frames(source: Any, origin: str, is_gray: bool = False, steps: slice = slice(None)) -> Frames:
    source = _check_array(source, origin)
    is_single = _is_one_frame(source) and not is_gray
    shape = source.shape if source.ndim != 3 else (1, *source.shape) if is_single else (*source.shape, 1)
    channel_axes = [axis for counts in ((1, 3), (4,)) for axis in (1, 3) if len(shape) == 4 and shape[axis] in counts]
    if not channel_axes:
        actual = " x ".join(map(str, source.shape)) or "one number"
        raise InputError(f"{origin} must be steps x 3 x height x width, or have its 3 colours last, not {actual}")
    height, width = shape[2:] if channel_axes[0] == 1 else shape[1:3]
    if max(height, width) > MAX_SIDE:
        raise InputError(f"{origin} has frames of {width} x {height}; the limit is {MAX_SIDE} x {MAX_SIDE}")
    frames = np.moveaxis(source[() if is_single else steps].reshape(-1, *shape[1:]), channel_axes[0], 3)
    if frames.shape[3] == 4:
        # Otherwise the fourth channel may be depth, or the four channels may be stacked gray frames.
        if not frames[..., 3].min() == frames.max() > 0:
            raise InputError(f"{origin} has a fourth channel that is not an opaque alpha: keep only the 3 colours")
        frames = frames[..., :3]
    maximum = frames.max()
    if frames.dtype != np.uint8 or maximum == 1:
        minimum = frames.min()
        is_normalized = minimum > -0.002 and maximum < 1.002
        if not is_normalized and not (minimum >= 0 and maximum <= 255 and (maximum > 16 or frames.dtype.kind != "f")):
            raise InputError(f"{origin} runs from {minimum:.4g} to {maximum:.4g}: scale it to 0 to 1, or to 0 to 255")
        frames = np.rint(frames * np.float32(255 if is_normalized else 1)).clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(frames, (*frames.shape[:3], 3)))
