"""The values of upload fields, and the request bodies from which they are stored.

A body is one line of JSON with the name and size of each file, followed by the files' contents. Unlike a multipart
form, it can be streamed to one temporary file, however many files it holds.
"""

import os
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Annotated, NamedTuple

import msgspec

from scenelogic.backends.views import shrink_image
from scenelogic.errors import InputError
from scenelogic.formats.files import read_text
from scenelogic.formats.pictures import decode_image, encode_image
from scenelogic.inversion.framing import choose_backdrop
from scenelogic.web.archives import BoundedDirectory, format_size
from scenelogic.web.forms import CodeField, DirectoryField, DrawingField, Field, ImageField
from scenelogic.web.references import confine_references
from scenelogic.web.vector.raster import is_vector_file

MAX_UPLOAD_BYTES, MAX_UPLOAD_FILES = 2**30, 20_000

_MAX_MANIFEST_BYTES, _MAX_CODE_BYTES = 16 * 2**20, 2 * 2**20
_PREVIEW_SIDE = 1024
_OTHER_ARCHIVE_SUFFIXES = (".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z", ".rar")

type _Manifest = list[tuple[str, Annotated[int, msgspec.Meta(ge=0)]]]


class Upload(NamedTuple):
    """A file or a directory, with its description for the page and, for an image, a PNG or JPEG preview."""

    path: Path
    summary: str
    preview: bytes | None = None


def store_upload(field: Field, body: IO[bytes], directory: Path, max_bytes: int = MAX_UPLOAD_BYTES) -> Upload:
    """Store the files of the request `body` under `directory`, and return the value for `field`.

    Raises:
        InputError: The body is malformed or exceeds a limit, or `field` does not accept its files.
    """
    try:
        manifest = msgspec.json.decode(body.readline(_MAX_MANIFEST_BYTES), type=_Manifest)
    except ValueError:
        raise InputError("the upload has no valid list of its files") from None
    is_directory = isinstance(field, DirectoryField)
    if len(manifest) > 1 and not is_directory:
        raise InputError(f"“{field.label}” takes one file, not {len(manifest):,}")
    root = directory / field.name
    target, offset = BoundedDirectory(root, max_bytes, MAX_UPLOAD_FILES), body.tell()
    for name, size in manifest:
        body.seek(min(offset, 2**62))
        offset += size
        if is_directory and name.lower().endswith(".zip"):
            with TemporaryFile(dir=directory) as archive:
                while (remaining := size - archive.tell()) and archive.write(body.read(min(remaining, 2**20))):
                    pass
                target.add_archive(name, archive)
        elif len(manifest) == 1 and name.lower().endswith(_OTHER_ARCHIVE_SUFFIXES):
            raise InputError(f"{name} is not a ZIP archive: upload a ZIP archive, or the files themselves")
        else:
            target.add_file(name, body, size)
    if not target.paths:
        raise InputError("the upload has no files, or only hidden ones")
    confine_references(target.paths)
    if is_directory:
        return describe_upload(field, Path(os.path.commonpath([path.parent for path in target.paths])))
    return describe_upload(field, target.paths[0])


def convert_upload(upload: Upload, field: Field) -> Upload | str:
    """Return the value of `field` for the one file that was uploaded to another field."""
    if isinstance(field, CodeField):
        return read_text(upload.path, _MAX_CODE_BYTES)
    return describe_upload(field, upload.path.parent if isinstance(field, DirectoryField) else upload.path)


def describe_upload(field: Field, path: Path) -> Upload:
    """Return the value of `field` for the stored `path`. An image is decoded, which validates it."""
    if path.is_dir():
        files = [file for file in path.rglob("*") if file.is_file()]
        name = ", ".join(sorted(file.name for file in files)) if len(files) <= 3 else path.name
        size = format_size(sum(file.stat().st_size for file in files))
        return Upload(path, f"{name} ({f'{len(files):,} files, ' * (len(files) > 3)}{size})")
    summary = f"{path.name} ({format_size(path.stat().st_size)})"
    is_drawing = isinstance(field, DrawingField)
    if not isinstance(field, ImageField) or (is_vector_file(path) if is_drawing else path.suffix.lower() == ".json"):
        return Upload(path, summary)
    with path.open("rb") as file:
        pixels = decode_image(file, path.name, choose_backdrop if is_drawing else None, _PREVIEW_SIDE)
    return Upload(path, summary, encode_image(shrink_image(pixels, _PREVIEW_SIDE), "PNG" if is_drawing else "JPEG"))
