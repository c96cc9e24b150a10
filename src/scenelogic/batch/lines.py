"""The input lines of a batch job: those of a JSON Lines file, or one for each image in a directory."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from scenelogic.errors import InputError
from scenelogic.formats.lines import Line, read_lines


class FileLines:
    """The pending lines of a file. `pop_line` removes the one that should match the next stored row."""

    def __init__(self, path: Path, lines: Iterator[Line] | None = None) -> None:
        lines = read_lines(path) if lines is None else lines
        if (first := next(lines, None)) is None:
            raise InputError(f'{path} is an empty batch: give it one line for each input, such as {{"image": "1.png"}}')
        self._lines: Iterator[Line] = chain([first], lines)

    def __iter__(self) -> Iterator[Line]:
        return self._lines

    def pop_line(self, image: object) -> Line | None:
        return next(self._lines, None)


class DirectoryLines:
    """Like `FileLines`, but files may have been added or removed. Those with no row are numbered last.

    `names` are relative to `directory`. `get_fields` returns the other fields of an image path's line.
    """

    def __init__(self, directory: Path, names: Iterable[str], get_fields: Callable[[str], Mapping[str, Any]]) -> None:
        self._directory, self._get_fields, self._count = directory, get_fields, 0
        self._images: Iterator[str] = (str(directory / name) for name in names)
        # This stays empty while the stored rows are in the directory's order.
        self._out_of_order: set[str] = set()

    def __iter__(self) -> Iterator[Line]:
        return (self._make_line(image) for image in self._images if image not in self._out_of_order)

    def pop_line(self, image: object) -> Line | None:
        if not self._out_of_order and (expected := next(self._images, None)):
            if image in (expected, None):  # a line that could not be read has no image in its row
                return self._make_line(expected)
            self._images = chain([expected], self._images)
        if not isinstance(image, str) or not Path(image).is_relative_to(self._directory):
            return None
        self._out_of_order.add(image)
        return self._make_line(image)

    def _make_line(self, image: str) -> Line:
        self._count += 1
        return Line(self._count, json.dumps({"image": image, **self._get_fields(image)}))


type LineSource = FileLines | DirectoryLines
