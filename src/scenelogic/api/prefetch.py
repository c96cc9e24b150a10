"""`see` for batch jobs: reads ahead, so that the networks process several images at once."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import NamedTuple

from scenelogic.api.executor import wrap_unexpected_errors
from scenelogic.api.options import Options
from scenelogic.api.perceived_scene import PerceivedScene
from scenelogic.api.seeing import PendingImage, perceive_batch, prepare_input
from scenelogic.errors import SceneLogicError, translate_os_errors

# The buffer is flushed at any of these limits. Photos are slow, so their limit is lower.
_MAX_ITEMS, _MAX_TABLETOPS, _MAX_PHOTOS, _MAX_BYTES = 128, 32, 8, 128 * 2**20
# Items about one image tend to be adjacent, so this many scenes survive a flush.
_RETAINED_SCENES = 4

type SceneOrError = PerceivedScene | SceneLogicError


class _FileVersion(NamedTuple):
    path: Path
    size: int
    mtime_ns: int


def prefetch_scenes[T](
    items: Iterable[T], get_path: Callable[[T], Path | None], options: Options, *, buffered: bool = True
) -> Iterator[tuple[T, SceneOrError | None]]:
    """Yield each item, in order, with the scene or the error for its image, or None if it has no path.

    If `buffered` is false, each item is yielded before the next is read. The results are the same.
    """
    queue: list[tuple[T, _FileVersion | SceneLogicError | None]] = []
    results: dict[_FileVersion, SceneOrError] = {}
    pending: dict[_FileVersion, PendingImage] = {}

    def flush_queue() -> Iterator[tuple[T, SceneOrError | None]]:
        results.update(zip(pending, _perceive_all(list(pending.values()), options), strict=True))
        pending.clear()
        yield from ((item, results[file] if isinstance(file, _FileVersion) else file) for item, file in queue)
        queue.clear()
        for age, file in enumerate(reversed(list(results))):
            if age >= _RETAINED_SCENES or not isinstance(results[file], PerceivedScene):
                del results[file]

    for item in items:
        try:
            with wrap_unexpected_errors():
                file = _stat_file(path) if (path := get_path(item)) else None
                if file and file not in results and file not in pending:
                    if isinstance(prepared := prepare_input(file.path, options), PendingImage):
                        pending[file] = prepared
                    else:
                        results[file] = prepared
            queue.append((item, file))
        except SceneLogicError as error:
            queue.append((item, error))
            yield from flush_queue()  # immediately, since an error can reference a partly decoded image
        if not (buffered and pending) or len(queue) == _MAX_ITEMS or _is_full(pending, results):
            yield from flush_queue()
    yield from flush_queue()


def unwrap_scene(result: SceneOrError | None) -> PerceivedScene:
    """Return `result` if it is a scene, and raise it if it is an error."""
    if isinstance(result, SceneLogicError):
        raise copy(result)  # the original would form a cycle with its traceback, and keep images in memory
    assert result is not None
    return result


def _stat_file(path: Path) -> _FileVersion:
    with translate_os_errors("read", path):
        stat = path.stat()
    return _FileVersion(path, stat.st_size, stat.st_mtime_ns)


def _is_full(pending: dict[_FileVersion, PendingImage], finished: Iterable[_FileVersion]) -> bool:
    tabletop_count = sum(image.may_be_tabletop for image in pending.values())
    size = sum(image.pixels.nbytes for image in pending.values()) + sum(file.size for file in (*pending, *finished))
    return tabletop_count >= _MAX_TABLETOPS or len(pending) - tabletop_count >= _MAX_PHOTOS or size >= _MAX_BYTES


def _perceive_all(images: list[PendingImage], options: Options) -> list[SceneOrError]:
    """Perceive `images` as a batch. If that fails, retry them singly, to attribute the error to its image."""
    if len(images) > 1:
        with suppress(SceneLogicError), wrap_unexpected_errors():
            return [*perceive_batch(images, options)]
    return [_perceive_one(image, options) for image in images]


def _perceive_one(image: PendingImage, options: Options) -> SceneOrError:
    try:
        with wrap_unexpected_errors():
            return perceive_batch([image], options)[0]
    except SceneLogicError as error:
        return error
