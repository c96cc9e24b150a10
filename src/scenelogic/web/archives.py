"""Writes untrusted files and ZIP archives into a directory, within limits, and archives a directory for download."""

import re
import stat
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO

from scenelogic.errors import InputError, quote_text, summarize_error, translate_os_errors
from scenelogic.formats.files import is_system_file
from scenelogic.storage import replace_file

_CHUNK_BYTES = 2**20
_MAX_DEPTH = 20
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800


class BoundedDirectory:
    """A directory that accepts at most `max_entries` files and subdirectories, of `max_bytes` in total."""

    def __init__(self, root: Path, max_bytes: int, max_entries: int) -> None:
        self._root, self._max_bytes, self._max_entries = root, max_bytes, max_entries
        self._entries: set[tuple[str, ...]] = set()
        self.paths: list[Path] = []
        self.byte_count = 0

    def add_file(self, name: str, source: IO[bytes], size: int) -> None:
        """Copy `size` bytes of `source` to the relative path `name`. Hidden and system files are skipped."""
        parts = _split_name(name)
        if any(map(is_system_file, parts)):
            return
        if parts in self._entries:
            raise InputError(f"two files are named {quote_text(name)}")
        self._entries.update(parts[:length] for length in range(1, len(parts) + 1))
        self.byte_count += size
        if len(self._entries) > self._max_entries:
            raise InputError(f"the upload has more than the limit of {self._max_entries:,} files")
        if self.byte_count > self._max_bytes:
            raise InputError(f"the upload unpacks to more than the limit of {format_size(self._max_bytes)}")
        path = self._root.joinpath(*parts)
        with translate_os_errors("store", name):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                while size:
                    if not (chunk := source.read(min(size, _CHUNK_BYTES))):
                        raise InputError(f"{quote_text(name)} is truncated")
                    size -= file.write(chunk)
        self.paths.append(path)

    def add_archive(self, name: str, source: IO[bytes]) -> None:
        """Extract the ZIP archive `source` into a subdirectory that is named after `name`."""
        try:
            with zipfile.ZipFile(source) as archive:
                for member in archive.infolist():
                    if not (member_name := _decode_name(member)).endswith(("/", "\\")):
                        _check_member(member, member_name)
                        with archive.open(member) as file:
                            self.add_file(f"{name[: -len('.zip')]}/{member_name}", file, member.file_size)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError) as error:
            raise InputError(f"{name} is not a valid ZIP archive: {summarize_error(error)}") from None


def _split_name(name: str) -> tuple[str, ...]:
    """Return the components of the relative path `name`, or raise InputError if it could leave its directory."""
    parts = tuple(part for part in re.split(r"[/\\]", name) if part not in ("", "."))
    if not parts or name[0] in "/\\" or any(not part.strip(". ") or re.match(r"[A-Za-z]:", part) for part in parts):
        raise InputError(f"the file name {quote_text(name)} points outside the upload")
    if len(parts) > _MAX_DEPTH:
        raise InputError(f"{quote_text(name)} is nested in more than {_MAX_DEPTH} directories")
    return parts


def _decode_name(member: zipfile.ZipInfo) -> str:
    # macOS and Info-ZIP write UTF-8 without setting the flag.
    if not member.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename


def _check_member(member: zipfile.ZipInfo, name: str) -> None:
    _split_name(name)
    if stat.S_ISLNK(member.external_attr >> 16):
        raise InputError(f"{quote_text(name)} is a symbolic link: archive the file itself")
    if member.flag_bits & _ENCRYPTED_FLAG:
        raise InputError(f"{quote_text(name)} is encrypted: archive it without a password")
    # zipfile does not bound the memory that the other methods use.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{quote_text(name)} has an unsupported compression method: use Deflate")


def write_archive(directory: Path, path: Path) -> None:
    """Write `directory` to the ZIP archive `path`, as its only top-level entry."""
    with (
        replace_file(path, None) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for file in sorted(directory.rglob("*")):
            if file.is_file() and not is_system_file(file.name):
                archive.write(file, file.relative_to(directory.parent))


def format_size(byte_count: int) -> str:
    for unit, exponent in (("GB", 30), ("MB", 20), ("kB", 10)):
        if byte_count >= 2**exponent:
            return f"{round(byte_count / 2**exponent, 1):g} {unit}"
    return f"{byte_count} bytes"
