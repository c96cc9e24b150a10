"""Listing of the images and scene files under a directory."""

import os
import re
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path

from scenelogic.errors import InputError, translate_os_errors

IMAGE_SUFFIXES = (
    *(".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".gif", ".bmp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".heic", ".heif", ".hif", ".jxl"),
)

_HEAD_BYTES = 2**16
_COLLECTION_KEYS = ((b'"images"', b'"annotations"'), (b'"scenes"', b'"objects"'))
_SCENE_SIGNATURE = re.compile(rb'"scenelogic\.scene"|"(3d_coords|material)"\s*:|"objects"\s*:\s*\[\s*\]')


def walk_images(directory: Path, *, scenes: bool = True) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield the relative name and entry of each file in order, skipping hidden files and links to directories.

    Broken links and unreadable subdirectories are yielded too, so that reading them reports the error.
    """
    found = False
    for prefix, entries in _list_directories(directory, (*IMAGE_SUFFIXES, ".json") if scenes else IMAGE_SUFFIXES):
        for entry in sorted(entries, key=attrgetter("name")):
            if not is_non_scene_json(directory / prefix / entry.name):
                found = True
                yield prefix + entry.name, entry
    if not found:
        raise make_no_images_error(directory)


def fingerprint_images(directory: Path) -> dict[str, int]:
    """Return a hash of the size and timestamps of each image or JSON file, without opening any."""
    fingerprints = {}
    # This loop is most of the time of a large search, so it has no further function calls.
    for prefix, entries in _list_directories(directory, (*IMAGE_SUFFIXES, ".json")):
        for entry in entries:
            try:
                status = entry.stat()
                fingerprints[prefix + entry.name] = hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
            except OSError:
                fingerprints[prefix + entry.name] = 0
    if not fingerprints:
        raise make_no_images_error(directory)
    return fingerprints


def is_non_scene_json(path: Path) -> bool:
    """Return whether `path` is a JSON file that is not a scene, such as captions, judging by its first bytes."""
    if path.suffix.lower() != ".json":
        return False
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return False
    # A scene in UTF-16 must be rejected with an error, not skipped.
    is_short, head = len(head) < _HEAD_BYTES, head.replace(b"\0", b"")
    # A COCO or CLEVR collection is a scene only if it has one image, in which case it is short.
    if any(all(key in head for key in keys) for keys in _COLLECTION_KEYS):
        return not is_short
    return not _SCENE_SIGNATURE.search(head)


def make_no_images_error(directory: Path) -> InputError:
    return InputError(f"there are no images in {directory}")


def _list_directories(directory: Path, suffixes: tuple[str, ...]) -> Iterator[tuple[str, list[os.DirEntry[str]]]]:
    """Yield each directory's relative path with its unsorted files. An unreadable one is yielded like a file."""
    stack: list[tuple[str, os.DirEntry[str] | None]] = [("", None)]
    while stack:
        prefix, parent = stack.pop()
        try:
            with (
                translate_os_errors("read the directory", directory / prefix),
                os.scandir(directory / prefix) as listing,
            ):
                entries = list(listing)
        except InputError:
            if parent is None:
                raise
            yield prefix.removesuffix(f"{parent.name}/"), [parent]
            continue
        files, children = [], []
        for entry in entries:
            if (name := entry.name)[0] == ".":
                continue
            if entry.is_dir(follow_symlinks=False):
                children.append(entry)
            elif name.lower().endswith(suffixes) and _may_be_file(entry):
                files.append(entry)
        yield prefix, files
        stack += [(f"{prefix}{child.name}/", child) for child in sorted(children, key=attrgetter("name"), reverse=True)]


def _may_be_file(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_file() or not entry.stat()
    except OSError:
        return True
