"""Streams a JSON Lines file without parsing it, so that an invalid line does not affect the others."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from scenelogic.errors import InputError, translate_os_errors
from scenelogic.formats.records import parse_json, parse_json_sequence

MAX_LINE = 1_000_000

_MAX_JSON_SIZE = 256 * 2**20
# The first line of an array of objects, or of an indented object.
_DOCUMENT_START = re.compile(r"\s*(\[\s*(\{|\]?\s*$)|\{\s*$)")
_UNDECODED = re.compile("[\udc80-\udcff]")


class Line(NamedTuple):
    number: int
    text: str

    @property
    def origin(self) -> str:
        return f"line {self.number}"

    def decode(self, max_length: int = MAX_LINE) -> Any:
        """Return the line's JSON value, or raise an InputError that gives its number."""
        if len(self.text) > max_length:
            raise InputError(f"{self.origin} is longer than the limit of {max_length:,} characters")
        if _UNDECODED.search(self.text):
            raise InputError(f"{self.origin} is not UTF-8 text: save the file as UTF-8")
        return parse_json(self.text, self.origin)


def read_lines(path: Path, max_length: int = MAX_LINE) -> Iterator[Line]:
    """Yield the lines that are not blank, or the records of a JSON array or of indented JSON, numbered from 1."""
    with translate_os_errors("read", path), path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        is_first = True
        for number, text in enumerate(iter(lambda: file.readline(max_length + 1), ""), 1):
            if is_first and _DOCUMENT_START.match(text):
                yield from _split_document("\n" * (number - 1) + text + file.read(_MAX_JSON_SIZE), path)
                return
            # A line that is too long is truncated, so memory does not grow.
            rest = text
            while len(rest) > max_length and not rest.endswith("\n"):
                rest = file.readline(max_length + 1)
            # Files that were concatenated keep their byte-order marks.
            if (text := text.removeprefix("\ufeff")).strip():
                is_first = False
                yield Line(number, text)


def _split_document(text: str, path: Path) -> list[Line]:
    if len(text) > _MAX_JSON_SIZE:
        raise InputError(f"{path} is JSON of over {_MAX_JSON_SIZE >> 20} MiB: save it as JSON Lines, one record a line")
    if _UNDECODED.search(text):
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8")
    records = parse_json_sequence(text, str(path))
    return [Line(number, json.dumps(record)) for number, (_, record) in enumerate(records, 1)]
