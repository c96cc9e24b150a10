"""The Open page: shows any file that the command line wrote, and passes it to the pages that use it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scenelogic.formats.episodes import read_episodes
from scenelogic.formats.files import read_text
from scenelogic.formats.pictures import read_picture
from scenelogic.formats.records import parse_json_sequence
from scenelogic.formats.tables import read_cells
from scenelogic.inversion.framing import choose_backdrop
from scenelogic.prediction.scoring import tile_frames
from scenelogic.storage import FileKind
from scenelogic.web.context import JobContext
from scenelogic.web.forms import Action, Page, Section, UploadField
from scenelogic.web.pages.common import detect_file_kind, make_pager
from scenelogic.web.vector.raster import is_vector_file, rasterize_drawing
from scenelogic.web.views import Block, Figure, Gallery, Listing, Report, Table, Toolbar, TransferButton, View

_MAX_TEXT_BYTES = 64 * 2**20
_PAGE_SIZE, _MAX_COLUMNS, _MAX_CELL_LENGTH, _MAX_LISTING_LENGTH = 100, 30, 300, 100_000
_PREVIEW_FRAME_COUNT = 8
_JSON_KINDS = (FileKind.JSON, FileKind.BATCH_ROWS, FileKind.GENEVAL_RESULTS, FileKind.CHAT_LOG)
_TEXT_KINDS = (
    FileKind.TEXT,
    FileKind.HTML,
    FileKind.PDDL_DOMAIN,
    FileKind.PDDL_PROBLEM,
    FileKind.SCENE,
    FileKind.PDDL_MODEL,
)
# These identify a row for resuming a batch.
_HIDDEN_COLUMNS = ("key", "version", "exit_status")

_ASK, _CHECK = TransferButton("Ask about it", "ask", "image"), TransferButton("Check it", "check", "image")
_FIT = TransferButton("Find its program", "draw", "image")
_VALIDATE = TransferButton("Validate it as a plan", "plan", "steps")
_COMPARE = TransferButton("Compare generators", "batch", "rows")
_USES = {
    FileKind.IMAGE: [_ASK, _CHECK, _FIT],
    FileKind.SCENE: [_ASK, _CHECK, TransferButton("Build on it", "build", "scene")],
    FileKind.LIBRARY: [TransferButton("Build with it", "build", "library")],
    FileKind.PDDL_DOMAIN: [TransferButton("Plan with it", "plan", "model")],
    FileKind.PDDL_PROBLEM: [TransferButton("Plan it", "plan", "task")],
    FileKind.HDF5: [
        TransferButton("Learn from it", "predict", "episodes"),
        TransferButton("Predict it", "predict", "test_episodes"),
    ],
    FileKind.DYNAMICS_WEIGHTS: [TransferButton("Predict with it", "predict", "model")],
    FileKind.TAUGHT_CONCEPTS: [TransferButton("Ask with it", "ask", "concepts")],
    FileKind.TABLETOP_WEIGHTS: [TransferButton("Ask with it", "ask", "weights")],
    FileKind.PARSER_WEIGHTS: [TransferButton("Ask with it", "ask", "parser")],
    FileKind.POLICY_WEIGHTS: [TransferButton("Fit drawings with it", "draw", "weights")],
    FileKind.PIXEDIT_WEIGHTS: [TransferButton("Repair with it", "check", "editor")],
    FileKind.TEXT: [
        _VALIDATE,
        TransferButton("Draw it as a program", "draw", "program"),
        TransferButton("Run it on an image", "ask", "program"),
    ],
}
_NOTES = {
    FileKind.HTML: "Only scenelogic's reports are rendered, so this is its source.",
    FileKind.PDF: "A PDF cannot be shown here. Write the plot as PNG or SVG to see it.",
    FileKind.PDDL_MODEL: "To plan with it, upload its whole directory as “Model” on the Plan page.",
    **dict.fromkeys((FileKind.BINARY, FileKind.SAFETENSORS), "No page uses this kind of file."),
}


def show_file(context: JobContext, file: Path, argument: str = "0") -> View:
    """Show `file` according to its content. A table starts at the row `argument`."""
    if (kind := detect_file_kind(file)) is None:
        return View(f"{file.name} is empty.", "fail")
    description, buttons, blocks = str(kind), _USES.get(kind, []), list[Block]()
    if is_vector_file(file):
        rasterize_drawing(file, image := context.get_path("drawing.png"))
        preview = context.publish_image(read_picture(image, choose_backdrop), "PNG")
        description, buttons, blocks = "a drawing", [_FIT], [Gallery([Figure(preview)])]
    elif kind == FileKind.TEXT and file.suffix.lower() in (".csv", ".tsv"):
        header, *rows = read_cells(file) or [[]]
        description, buttons, blocks = "a table", [], _show_table(header, rows, argument)
    elif kind in _JSON_KINDS:
        records = [record for _, record in parse_json_sequence(read_text(file, _MAX_TEXT_BYTES), file.name)]
        buttons, blocks = _list_record_uses(records), _show_records(records, argument)
    elif kind in _TEXT_KINDS:
        blocks = [Listing("Content", _truncate_text(read_text(file, _MAX_TEXT_BYTES), _MAX_LISTING_LENGTH))]
    elif kind == FileKind.IMAGE:
        blocks = [Gallery([Figure(context.publish_image(read_picture(file), "PNG"), link=context.publish_file(file))])]
    elif kind == FileKind.REPORT:
        # The frame and the file's security policy block scripts, forms and every request.
        copy = file.copy(context.get_path("report.html"))
        blocks = [Report(context.publish_file(copy), shows_heading=True)]
    elif kind == FileKind.HDF5:
        episodes = read_episodes(file)
        frames = tile_frames(episodes[0].obs[:_PREVIEW_FRAME_COUNT])
        description = f"a file of {len(episodes):,} episodes"
        blocks = [Gallery([Figure(context.publish_image(frames, "PNG"), "The start of the first episode")])]
    notes = [_NOTES[kind]] if kind in _NOTES else []
    return View(f"{file.name} is {description}.", notes=notes, blocks=[*[Toolbar(buttons)] * bool(buttons), *blocks])


def _list_record_uses(records: Sequence[Any]) -> list[TransferButton]:
    keys = {key for record in records if isinstance(record, dict) for key in record}
    return [_COMPARE] * bool(keys & {"verdict", "correct"}) + [_VALIDATE] * ({"plan", "skills"} <= keys)


def _show_records(records: Sequence[Any], argument: str) -> list[Block]:
    """Return one object as a table of its fields, and several as a table with a row for each."""
    objects = [record if isinstance(record, dict) else {"value": record} for record in records]
    if len(objects) == 1:
        rows = [[key, _format_cell(value, _MAX_LISTING_LENGTH)] for key, value in objects[0].items()]
        return _show_table(["field", "value"], rows, argument)
    keys = dict.fromkeys(key for record in objects for key, value in record.items() if value not in (None, [], {}))
    nested = {key for record in objects for key, value in record.items() if isinstance(value, list | dict)}
    # Long values come last.
    shown = (key for key in keys if key not in _HIDDEN_COLUMNS)
    header = sorted(shown, key=lambda key: (key in nested, key in ("reason", "program")))[:_MAX_COLUMNS]
    return _show_table(header, [[_format_cell(record.get(key)) for key in header] for record in objects], argument)


def _show_table(header: Sequence[str], rows: Sequence[Sequence[str]], argument: str) -> list[Block]:
    indices, pager = make_pager(show_file.__name__, argument, len(rows), _PAGE_SIZE)
    return [*[pager] * bool(pager.buttons), Table(header[:_MAX_COLUMNS], [row[:_MAX_COLUMNS] for row in rows[indices]])]


def _format_cell(value: Any, max_length: int = _MAX_CELL_LENGTH) -> str:
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return _truncate_text(text, max_length)


def _truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[:max_length] + "…"


PAGE = Page(
    "open",
    "Open",
    "See a file from the command line or from another page, and pass it to the page that uses it.",
    [
        Section(
            "Open a file",
            [UploadField("file", "File", help="A report, a table, a result, a drawing, a plan, episodes or weights.")],
            [Action(show_file)],
        )
    ],
)
