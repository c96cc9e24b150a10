"""Reads CSV files as spreadsheets save them, and writes CSV whose text a spreadsheet does not evaluate."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from scenelogic.errors import InputError
from scenelogic.formats.files import read_text
from scenelogic.formats.records import validate_json

type Cell = str | float | None

_MAX_BYTES = 64 * 2**20
# A formula's first character, also in full width, or text that would become a number, a date or a Boolean.
_EVALUATED_TEXT = re.compile(
    r"[\t\r\n]|\s*([=+\-@\uff1d\uff0b\uff0d\uff20]|(true|false)\s*$|[(.$]?\d[\d\s.,:/%)e+-]*$)", re.IGNORECASE
)


def read_cells(path: Path) -> list[list[str]]:
    """Return the rows of `path`, starting with its header. The delimiter is a comma, semicolon or tab."""
    return [cells for _, cells in _iterate_rows(path)]


def read_table[Record](path: Path, schema: type[Record]) -> list[Record]:
    """Like `read_cells`, but return a record for each row below the header. Blank cells are omitted."""
    rows, records = _iterate_rows(path), []
    names = [name.strip().lower() for name in next(rows, (0, []))[1]]
    for line_number, cells in rows:
        if row := {name: cell.strip() for name, cell in zip(names, cells, strict=False) if cell.strip()}:
            records.append(validate_json(schema, row, f"{path}, line {line_number}"))
    if not records:
        raise InputError(f"{path} has no rows")
    return records


def _iterate_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    text = read_text(path, _MAX_BYTES).lstrip()
    reader = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=text.partition("\n")[0].count))
    try:
        yield from ((reader.line_num, cells) for cells in reader if cells)
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}") from None


def format_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Cell]]) -> str:
    """Return `rows` as CSV, with 6 decimals at most. Text that would be evaluated gets a leading apostrophe."""
    output = io.StringIO()
    writer = csv.writer(output, quoting=csv.QUOTE_STRINGS)
    writer.writerow(columns)

    @cache
    def escape_text(text: str) -> str:
        return f"'{text}" if _EVALUATED_TEXT.match(text) else text

    writer.writerows(
        [escape_text(cell) if isinstance(cell, str) else cell and round(cell, 6) for cell in map(row.get, columns)]
        for row in rows
    )
    return output.getvalue()
