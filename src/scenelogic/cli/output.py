"""The commands' results, errors, progress messages and output files."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from scenelogic.errors import SceneLogicError, translate_missing_extras
from scenelogic.formats.files import StrPath
from scenelogic.storage import FileKind, check_not_input, check_writable, write_file

if TYPE_CHECKING:
    from scenelogic.api import Options


@contextmanager
def report_errors(as_json: bool = False) -> Iterator[None]:
    """Convert a `SceneLogicError` to one line on standard error and an exit status."""
    try:
        with translate_missing_extras():
            yield
    except SceneLogicError as error:
        if as_json:
            print_json({"status": "error", "reason": str(error)})
        print_progress(f"Error: {' '.join(str(error).splitlines())}")
        raise typer.Exit(error.exit_status) from None


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result), flush=True)


def print_result(result: Any, as_json: bool) -> None:
    if as_json:
        print_json(result.to_json())
    else:
        print(result, flush=True)


def print_success(message: str, as_json: bool, **fields: Any) -> None:
    """Print `message`, or with `as_json` an `ok` status and `fields`."""
    if as_json:
        print_json({"status": "ok", "reason": None, **fields})
    else:
        print(message, flush=True)


def exit_with_result(result: Any, as_json: bool, report: Path | None, *, ok: bool) -> NoReturn:
    """Write the report, print the result, and exit. An outcome that is not `ok` has status 1."""
    if report:
        write_text(report, result.to_html())
    print_result(result, as_json)
    raise typer.Exit(0 if ok else 1)


def print_progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def check_outputs(
    outputs: Iterable[tuple[StrPath | None, FileKind | None]],
    inputs: Iterable[StrPath | None],
    options: Options | None = None,
) -> None:
    """Reject, before any work, an output that is unwritable, an input, another output, or a file of another kind.

    Args:
        outputs: Each path, with the kind of file that it gets. With None, the kind is checked only when writing.
        inputs: The files that the command reads.
        options: Adds the files that these name to `inputs` and `outputs`.
    """
    if options:
        editor = options.editor if isinstance(options.editor, str) else None
        outputs = [*outputs, (options.chat_log, FileKind.CHAT_LOG)]
        inputs = [*inputs, options.weights, options.annotations, options.parser, options.concepts, editor]
    used_paths = [path for path in inputs if path]
    for path, kind in outputs:
        if path:
            check_not_input(Path(path), used_paths)
            check_writable(Path(path), kind)
            used_paths.append(path)


def write_text(path: Path, text: str) -> None:
    write_file(path, text.encode(errors="replace"))
