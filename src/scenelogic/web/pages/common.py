"""The fields, the example image and the helpers that several pages share."""

import re
from collections.abc import Sequence
from pathlib import Path

from scenelogic.errors import InputError
from scenelogic.storage.kinds import FileKind, detect_kind
from scenelogic.web.forms import ImageField
from scenelogic.web.views import Button, Toolbar

EXAMPLE_TABLETOP = Path(__file__).parent / "tabletop.jpg"

IMAGE_FIELD = ImageField("image", "Image", help="A photo, a render of solids on a table, or a scene file (.json).")


def detect_file_kind(path: Path) -> FileKind | None:
    with path.open("rb") as file:
        return detect_kind(file)


def make_pager(action_name: str, argument: str, count: int, page_size: int) -> tuple[slice, Toolbar]:
    """Return the page of `count` items that starts at the index `argument`, and buttons that run `action_name`."""
    start = max(min(int(argument) if re.fullmatch("[0-9]{1,9}", argument) else 0, count - 1), 0)
    end = min(start + page_size, count)
    buttons = [Button("Previous", action_name, str(max(start - page_size, 0)))] * (start > 0)
    buttons += [Button("Next", action_name, str(end))] * (end < count)
    return slice(start, end), Toolbar(buttons, f"{start + 1:,} to {end:,} of {count:,}")


def list_files(directory: Path, suffixes: Sequence[str]) -> list[Path]:
    """Return the files under `directory` whose names end with any of `suffixes`, ignoring case."""
    return sorted(
        path for path in directory.rglob("*") if path.name.lower().endswith(tuple(suffixes)) and path.is_file()
    )


def find_file(directory: Path, label: str, *suffix_groups: Sequence[str]) -> Path:
    """Return the only outermost file of the first of `suffix_groups` that occurs in the upload of the field `label`."""
    for suffixes in suffix_groups:
        if paths := list_files(directory, suffixes):
            depth = min(len(path.parts) for path in paths)
            first, *others = (path for path in paths if len(path.parts) == depth)
            if others:
                raise InputError(f"“{label}” has both {first} and {others[0]}: upload only one")
            return first
    raise InputError(f"“{label}” has no file that ends with {' or '.join(suffixes[0] for suffixes in suffix_groups)}")
