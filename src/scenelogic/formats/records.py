"""Parsing and schema validation of JSON, with errors that give the location."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from scenelogic.errors import InputError, quote_text
from scenelogic.formats.files import read_text
from scenelogic.scene.objects import FailFast

type FailFastList[Record] = FailFast[list[Record]]

# Concatenated files keep their byte-order marks.
_VALUE_START = re.compile(r"[^\s\ufeff]")


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict, rejecting conflicting duplicate keys, of which `json` would keep the last."""
    members = dict(pairs)
    if len(members) < len(pairs):
        for key in (key for key, value in pairs if value != members[key]):
            raise ValueError(f"the key {quote_text(key)} is given twice, with different values")
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_build_object)


@contextmanager
def _translate_json_errors(origin: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise InputError(f"{origin} is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{origin} is not valid JSON: {error}") from None


def parse_json(text: str, origin: str) -> Any:
    with _translate_json_errors(origin):
        return _DECODER.decode(text)


def read_json(path: Path, max_bytes: int) -> Any:
    return parse_json(read_text(path, max_bytes), str(path))


def iter_json_lines[Record](path: Path, schema: type[Record], max_bytes: int) -> Iterator[tuple[str, Record]]:
    """Yield the location and the record of each JSON value. Values may span lines, or form one array."""
    for origin, data in parse_json_sequence(read_text(path, max_bytes), str(path)):
        yield origin, validate_json(schema, data, origin)


def parse_json_sequence(text: str, file_name: str) -> Iterator[tuple[str, Any]]:
    """Yield the location and value of each JSON value in `text`, or of each entry of an array that ends it."""
    line, start, end = 1, 0, 0
    while match := _VALUE_START.search(text, end):
        line, start = line + text.count("\n", start, match.start()), match.start()
        origin = f"{file_name}, line {line}"
        with _translate_json_errors(origin):
            data, end = _DECODER.raw_decode(text, start)
        if isinstance(data, list) and not _VALUE_START.search(text, end):
            yield from ((f"{file_name}, entry {number}", entry) for number, entry in enumerate(data, 1))
        else:
            yield origin, data


def read_json_lines[Record](path: Path, schema: type[Record]) -> list[Record]:
    records = [record for _, record in iter_json_lines(path, schema, 2**30)]
    if not records:
        raise InputError(f"{path} is empty")
    return records


@cache
def get_adapter(schema: Any) -> TypeAdapter[Any]:
    return TypeAdapter(schema)


def validate_json[Record](schema: type[Record], data: Any, origin: str) -> Record:
    """Validate `data` against `schema`, or raise an InputError that gives `origin` and the first error's path."""
    try:
        record: Record = get_adapter(schema).validate_python(data)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        location = ".".join(part if part.isprintable() else repr(part) for part in map(str, first["loc"]))[:120]
        cause = "unknown key" if first["type"] in ("unexpected_keyword_argument", "extra_forbidden") else first["msg"]
        cause = "should be a JSON object" if first["type"] in ("model_type", "dataclass_type") else cause
        prefix = f"{origin}: {location}" if location else origin
        raise InputError(f"{prefix}: {cause.removeprefix('Value error, ')}") from None
    return record
