"""Reads the rows that `check` writes. Only the fields that a comparison needs are decoded."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypedDict

import msgspec

from scenelogic.errors import InputError, prefix_errors
from scenelogic.formats.files import StrPath
from scenelogic.formats.lines import Line, read_lines
from scenelogic.progress import Progress

type RowSource = StrPath | Iterable[StrPath | Mapping[str, Any]]

MAX_ROW_LENGTH = 16_000_000

_Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Verdict = Literal["pass", "fail", "unsure"]


class RequirementRecord(msgspec.Struct, gc=False):
    """The outcome of a requirement. Version 1 rows have no `probability`."""

    kind: str
    verdict: _Verdict
    probability: _Probability | None = None
    attribute: str | None = None
    wanted: str | None = None


_FIELD_TYPES: dict[str, Any] = {
    **dict.fromkeys(("status", "prompt", "image", "image_path", "key"), str | None),
    **dict.fromkeys(("probability", "score", "soft_tifa_am", "soft_tifa_gm"), _Probability | None),
    "verdict": _Verdict | None,
    "requirements": list[RequirementRecord] | None,
    "vqa_scores": list[_Probability] | None,
    # These come from the input or from GenEval's results file, so they may have any type.
    **dict.fromkeys(("rating", "skills", "filename", "tag", "correct"), Any),
}


class CheckRow(NamedTuple):
    """The decoded `fields` of a row, and its `line`. `path` is None for a row that was given as a mapping."""

    fields: dict[str, Any]
    path: Path | None
    line: Line

    @property
    def origin(self) -> str:
        return f"{self.path}, {self.line.origin}" if self.path else f"row {self.line.number}"

    def decode_all_fields(self) -> dict[str, Any]:
        return dict(self.line.decode(MAX_ROW_LENGTH))


def read_check_rows(source: RowSource, extra_fields: Iterable[str], warn: Progress) -> Iterator[CheckRow]:
    """Yield the rows of `source`, which is a path, or an iterable of paths and rows, with `extra_fields` decoded too.

    A final line that is incomplete, as when its job is running or was killed, is skipped and reported to `warn`.

    Raises:
        InputError: A file is unreadable or empty, or a row is invalid.
    """
    schema: Any = TypedDict("schema", dict.fromkeys(extra_fields, Any) | _FIELD_TYPES, total=False)  # type: ignore[misc]
    decoder = msgspec.json.Decoder(schema)
    for number, item in enumerate([source] if isinstance(source, str | os.PathLike) else source, 1):
        if isinstance(item, str | os.PathLike):
            yield from _read_file(Path(item), decoder, warn)
        elif isinstance(item, Mapping):
            line = Line(number, _encode_row(dict(item)))
            yield CheckRow(_decode_row(line, decoder, None), None, line)
        else:
            raise InputError(f"row {number} must be a mapping or a path, not {type(item).__name__}")


def _read_file(path: Path, decoder: msgspec.json.Decoder[Any], warn: Progress) -> Iterator[CheckRow]:
    row_count = 0
    for line in read_lines(path, MAX_ROW_LENGTH):
        if row_count and not line.text.endswith("\n") and _is_incomplete(line):
            warn(f"{path}, {line.origin} is incomplete, and was skipped")
            return
        row_count += 1
        yield CheckRow(_decode_row(line, decoder, path), path, line)
    if not row_count:
        raise InputError(f"{path} has no rows: write them with `scenelogic check --batch FILE.jsonl -o ROWS.jsonl`")


def _is_incomplete(line: Line) -> bool:
    try:
        line.decode(MAX_ROW_LENGTH)
    except InputError:
        return len(line.text) <= MAX_ROW_LENGTH
    return False


def _decode_row(line: Line, decoder: msgspec.json.Decoder[Any], path: Path | None) -> Any:
    with suppress(ValueError, RecursionError):
        return decoder.decode(line.text)
    # The standard parser is slower, but accepts the NaN and the unpaired surrogates that Python writes. Numbers
    # may also be strings, as they are after a conversion from CSV.
    with prefix_errors(str(path or "the rows")):
        data = line.decode(MAX_ROW_LENGTH)
    try:
        return msgspec.convert(data, decoder.type, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{CheckRow({}, path, line).origin} is not a row of `check`: {str(error)[:200]}") from None


def _encode_row(row: dict[str, Any]) -> str:
    try:
        return msgspec.json.encode(row, enc_hook=_convert_scalar).decode()
    except UnicodeEncodeError:
        return json.dumps(row, default=_convert_scalar)


def _convert_scalar(value: Any) -> Any:
    """Return the Python value of a NumPy scalar or array, and the text of any other object, such as a path."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
