"""A batch job: one output row for each input line, in order. An invalid line gets an error row."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import Any, NamedTuple

from pydantic import BaseModel

from scenelogic.api import Options, PerceivedScene, factories
from scenelogic.api.executor import Executor, run_in_process, track_progress, wrap_unexpected_errors
from scenelogic.api.prefetch import SceneOrError, prefetch_scenes, unwrap_scene
from scenelogic.batch.keys import RowKeys
from scenelogic.batch.lines import DirectoryLines, FileLines, LineSource
from scenelogic.batch.resume import Row, is_model_failure, resume_rows
from scenelogic.errors import ModelError, SceneLogicError, translate_os_errors
from scenelogic.formats.directories import walk_images
from scenelogic.formats.files import StrPath
from scenelogic.formats.lines import Line
from scenelogic.formats.records import validate_json
from scenelogic.progress import Progress, ignore_progress
from scenelogic.storage import check_not_input, check_writable, lock_file

_MAX_MODEL_FAILURES = 20
_RESERVED_KEYS = ("line", "key", "exit_status")
# The parents of standard input and of a shell's `<(...)`. Image paths are never relative to these.
_STREAM_DIRECTORIES = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


class Request(BaseModel):
    """The schema of an input line. Each command adds its own fields."""

    image: str

    def validate_text(self) -> None:
        """Raise if the line's question or prompt is invalid. It is called before the image is read."""


class JobImage(NamedTuple):
    """A line's image path, with its perception result if the command `perceives`."""

    path: Path
    result: SceneOrError | None

    @property
    def scene(self) -> PerceivedScene:
        return unwrap_scene(self.result)


@dataclass(frozen=True)
class Command[R: Request]:
    """The operation that a job applies to each line.

    `run` computes a row from an image and its request. Error rows have the keys in `null_keys`, set to None.
    `validate_defaults` checks `Job.given` once. A command that `perceives` also accepts scene files.
    """

    name: str
    schema: type[R]
    run: Callable[[JobImage, R, Options], Row]
    null_keys: tuple[str, ...] = ()
    perceives: bool = True
    validate_defaults: Callable[..., object] = lambda **given: None
    legacy_name: str | None = None
    """The `name` that the keys of older stored rows hash, if it differs."""


@dataclass(frozen=True)
class Job:
    """A batch job over `source`, a JSON Lines file or a directory. `given` holds defaults for the lines' fields."""

    command: Command[Any]
    source: StrPath
    options: Options = field(default_factory=Options)
    given: Mapping[str, Any] = field(default_factory=dict)
    open_lines: Callable[[Path, Progress], LineSource] | None = None
    """Reads a `source` that has another layout, such as a benchmark's."""

    def __iter__(self) -> Iterator[Row]:
        return self.rows()

    def rows(
        self, output: StrPath | None = None, *, spread: Executor = run_in_process, progress: Progress = ignore_progress
    ) -> Iterator[Row]:
        """Yield the rows. With `output`, append each to that file, and reuse the rows that it already holds."""
        source = Path(self.source)
        with translate_os_errors("read", source):
            mode = source.stat().st_mode
        given = {name: value for name, value in self.given.items() if value is not None}
        self.command.validate_defaults(**given)
        factories.check_options(self.options)
        is_dir = S_ISDIR(mode)
        lines = self._open_lines(source, given, is_dir, progress)
        directory = (Path() if is_dir or source.parent in _STREAM_DIRECTORIES else source.parent).absolute()
        keys = RowKeys(self.command.name, self.options, given, directory, self.command.legacy_name)
        # The writer of a pipe may wait for each row before it sends the next line.
        worker = _Worker(self.command, directory, self.options, given, keys, buffered=is_dir or S_ISREG(mode))

        def compute_rows(pending: Iterable[Line]) -> Iterator[Row]:
            return _limit_model_failures(track_progress(spread(worker, pending), progress))

        if output is None:
            yield from compute_rows(lines)
            return
        check_not_input(Path(output), [source])
        check_writable(Path(output), None)
        with lock_file(Path(output), wait=False):
            yield from resume_rows(Path(output), lines, keys, compute_rows, progress)

    def _open_lines(self, source: Path, given: Mapping[str, Any], is_dir: bool, progress: Progress) -> LineSource:
        if self.open_lines:
            return self.open_lines(source, progress)
        if not is_dir:
            return FileLines(source)
        names = (name for name, _ in walk_images(source, scenes=self.command.perceives))
        return DirectoryLines(source, names, lambda image: given)


def _limit_model_failures(rows: Iterator[Row]) -> Iterator[Row]:
    """Yield `rows` until too many consecutive images have model errors, as when a server is down."""
    failed: set[str] = set()
    for row in rows:
        yield row
        if is_model_failure(row):
            failed.add(row.get("image", ""))
        elif "exit_status" not in row:
            failed.clear()
        if len(failed) == _MAX_MODEL_FAILURES:
            raise ModelError(f"stopped after failing on {len(failed)} images in a row: {row['reason']}")


class _ParsedLine(NamedTuple):
    """A parsed line. `request` is the error, if the line is invalid. `fields` is its JSON object."""

    number: int
    key: str
    image: str | None
    request: Request | SceneLogicError
    fields: Row


@dataclass(frozen=True)
class _Worker:
    """Computes the rows for a chunk of lines, locally or on a cluster."""

    command: Command[Any]
    directory: Path
    options: Options
    given: Mapping[str, Any]
    keys: RowKeys
    buffered: bool

    def __call__(self, lines: Iterable[Line]) -> Iterator[Row]:
        parsed_lines = map(self._parse_line, lines)
        for parsed, result in prefetch_scenes(parsed_lines, self._get_image_path, self.options, buffered=self.buffered):
            image = {} if parsed.image is None else {"image": parsed.image}
            row = self._compute_row(parsed, result)
            yield {"line": parsed.number, **image, **self._select_fields(parsed.fields, row), **row, "key": parsed.key}

    def _select_fields(self, fields: Row, row: Row) -> Row:
        """Return the input's `fields` that `row` keeps. A name that a row may use itself gets the prefix `input_`."""
        selected = {}
        for name, value in fields.items():
            if name in self.command.schema.model_fields:
                # An error row has no result that repeats the question or the prompt.
                if "exit_status" in row and name not in row and name != "image":
                    selected[name] = value
                continue
            if name in row or name in _RESERVED_KEYS:
                while name in row or name in fields or name in selected:
                    name = f"input_{name}"
            selected[name] = value
        return selected

    def _parse_line(self, line: Line) -> _ParsedLine:
        """Parse `line`. Its key is computed before the image is read, so that a change in between is detected."""
        image, fields = None, {}
        try:
            with wrap_unexpected_errors():
                if isinstance(data := line.decode(), dict):
                    # Python reads NaN and Infinity, but a row that holds them is not valid JSON.
                    fields = json.loads(json.dumps(data), parse_constant=lambda constant: None)
                request = validate_json(self.command.schema, data, line.origin)
                defaults = {name: value for name, value in self.given.items() if getattr(request, name) is None}
                image, request = request.image, request.model_copy(update=defaults)
                request.validate_text()
        except SceneLogicError as error:
            request = copy(error)  # without the traceback, which references the line
        return _ParsedLine(line.number, self.keys.make_key(line, image), image, request, fields)

    def _get_image_path(self, parsed: _ParsedLine) -> Path | None:
        request = parsed.request
        return self.directory / request.image if self.command.perceives and isinstance(request, Request) else None

    def _compute_row(self, parsed: _ParsedLine, result: SceneOrError | None) -> Row:
        if isinstance(parsed.request, SceneLogicError):
            return self._make_error_row(parsed.request)
        try:
            with wrap_unexpected_errors():
                image = JobImage(self.directory / parsed.request.image, result)
                return self.command.run(image, parsed.request, self.options)
        except SceneLogicError as error:
            return self._make_error_row(error)

    def _make_error_row(self, error: SceneLogicError) -> Row:
        failure = {"status": "error", "reason": str(error), "exit_status": error.exit_status}
        return failure | dict.fromkeys(self.command.null_keys)
