"""The output file of a batch job, which also serves as its checkpoint."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from scenelogic.batch.keys import RowKeys
from scenelogic.batch.lines import LineSource
from scenelogic.errors import InputError, ModelError, SceneLogicError, translate_os_errors
from scenelogic.formats.lines import Line
from scenelogic.progress import Progress
from scenelogic.storage import FileKind, open_for_append, replace_file

type Row = dict[str, Any]
type RowFunction = Callable[[Iterable[Line]], Iterator[Row]]

_ROW_START = b'{"line": '


def is_model_failure(row: Row) -> bool:
    return bool(row.get("exit_status") == ModelError.exit_status)


def resume_rows(
    path: Path, lines: LineSource, keys: RowKeys, compute: RowFunction, progress: Progress
) -> Iterator[Row]:
    """Yield one row for each line, and leave the same rows in `path`. The caller holds the lock on `path`.

    A stored row is reused unless its image has changed. Rows at the end are computed again if they are incomplete, or
    if a model failed and has not worked since.

    Raises:
        InputError: `path` holds a row of another job. The file is left unchanged.
    """
    stale, failed = _validate_rows(path, lines, keys, progress)
    if stale:
        progress(f"updating {len(stale):,} rows whose images have changed")
        _replace_rows(path, stale, keys, compute)
    with open_for_append(path, None) as file:
        file.seek(0)
        yield from map(_parse_row, file)
        for row in compute(chain(failed, lines)):
            with translate_os_errors("write", path):
                file.write(_encode_row(row))
                file.flush()
            yield row


def _validate_rows(
    path: Path, lines: LineSource, keys: RowKeys, progress: Progress
) -> tuple[dict[int, Line], list[Line]]:
    """Consume the lines that have rows, and truncate the unusable rows at the end of the file.

    Returns:
        The lines of stale rows by row number, and the lines of the failed rows that were truncated.
    """
    stale: dict[int, Line] = {}
    failed: list[Line] = []
    kept_bytes = kept_count = 0
    with translate_os_errors("write", path), open_for_append(path, None) as file:
        file.seek(0)
        for number, text in enumerate(file, 1):
            # A power failure can leave zero bytes in place of the last rows.
            start = (text.rstrip(b"\0") if number > 1 else text)[: len(_ROW_START)]
            if not text.endswith(b"\n") and _ROW_START.startswith(start):
                break
            row = _parse_row(text)
            line = lines.pop_line(row.get("image"))
            if line is None or not keys.is_from_job(line, row):
                detail = "which has no such input" if line is None else "with these inputs and options"
                raise InputError(
                    f"row {number:,} of {path} is not from this job, {detail}: choose another name, or delete the file"
                )
            if keys.is_stale(row):
                stale[number] = line
            if is_model_failure(row) or (failed and "exit_status" in row):
                failed.append(line)
            else:
                failed.clear()
                kept_bytes, kept_count = file.tell(), number
        file.truncate(kept_bytes)
    if kept_count:
        progress(f"resuming after {kept_count:,} rows")
    return {number: line for number, line in stale.items() if number <= kept_count}, failed


def _replace_rows(path: Path, stale: dict[int, Line], keys: RowKeys, compute: RowFunction) -> None:
    """Rewrite `path` with new rows for `stale`. After an error or an interrupt, the rows computed so far are kept."""
    rows = compute(stale.values())
    interruption: BaseException | None = None
    with replace_file(path, FileKind.BATCH_ROWS) as temporary, path.open("rb") as old, temporary.open("wb") as new:
        for number, text in enumerate(old, 1):
            if number in stale and interruption is None:
                try:
                    row = next(rows)
                except (SceneLogicError, KeyboardInterrupt) as error:
                    interruption = error
                else:
                    # Without the image's fingerprint, a failed row stays stale and is retried by the next run.
                    text = _encode_row(
                        row | {"key": keys.make_key(stale[number], None)} if is_model_failure(row) else row
                    )
            new.write(text)
    if interruption:
        raise interruption


def _encode_row(row: Row) -> bytes:
    return json.dumps(row).encode() + b"\n"


def _parse_row(text: bytes) -> Row:
    try:
        return dict(json.loads(text)) if text.startswith(_ROW_START) else {}
    except ValueError, RecursionError:
        return {}
