"""The Batch and compare page: runs `check` or `ask` on many images, and ranks generators from the rows."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import scenelogic
from scenelogic.batch import ASK, CHECK, Job
from scenelogic.batch.job import Command
from scenelogic.errors import InputError
from scenelogic.formats.pictures import write_picture
from scenelogic.storage import write_file
from scenelogic.web.context import JobContext, make_stem
from scenelogic.web.forms import Action, DirectoryField, Example, Page, Section, TextField
from scenelogic.web.pages.common import list_files
from scenelogic.web.references import JSON_SUFFIXES
from scenelogic.web.views import Table, View

_MAX_LISTED_ROWS = 100
_EXAMPLE_PROMPTS = (
    "a red cube left of a blue sphere",
    "two green cylinders",
    "a yellow sphere behind a purple cube",
    "three cubes and a cyan sphere",
    "a large metal cube and a small red cylinder",
    "a brown sphere in front of a gray cylinder",
)


def check_images(context: JobContext, images: Path, text: str | None = None) -> View:
    rows, path = _run_batch(context, CHECK, images, "prompt", text)
    counts = Counter(row.get("verdict") or "error" for row in rows)
    headline = f"Checked {len(rows):,}: " + ", ".join(f"{count:,} {verdict}" for verdict, count in counts.most_common())
    return replace(_show_rows(context, headline, rows, ("image", "prompt", "verdict")), updates={"rows": path.parent})


def ask_images(context: JobContext, images: Path, text: str | None = None) -> View:
    rows, _ = _run_batch(context, ASK, images, "question", text)
    headline = f"Answered {sum(row['status'] == 'ok' for row in rows):,} of {len(rows):,}"
    return _show_rows(context, headline, rows, ("image", "question", "answer"))


def compare_generators(
    context: JobContext, rows: Path, by: str | None = None, metric: str | None = None, images: Path | None = None
) -> View:
    if not (files := list_files(rows, JSON_SUFFIXES)):
        raise InputError("“Rows” has no .jsonl file")
    result = scenelogic.compare(files, by, metric=metric, images=images)
    # A row can name any file of the server, so only uploaded images go into the gallery.
    failures = [
        failure if _is_inside(failure.path, [rows, images]) else replace(failure, path=None)
        for failure in result.failures
    ]
    result, stem = replace(result, failures=tuple(failures)), f"comparison-by-{make_stem(result.by)}"
    # Excel reads UTF-8 only after a byte-order mark.
    context.add_download("Tables", f"{stem}.csv", "\ufeff" + result.to_csv())
    context.add_json(stem, result.to_json())
    return View(result.headline, "info", result.notes, [context.add_report(stem, result.to_html())])


def _is_inside(path: Path | None, directories: Sequence[Path | None]) -> bool:
    return path is not None and any(path.resolve().is_relative_to(parent) for parent in directories if parent)


def _run_batch(
    context: JobContext, command: Command[Any], images: Path, key: str, text: str | None
) -> tuple[list[dict[str, Any]], Path]:
    """Run `command` with `text` as the field `key` of every image, or else on the uploaded batch file."""
    if text is None and len(batches := list_files(images, (".jsonl", ".ndjson"))) != 1:
        raise InputError(f"fill in “Prompt or question”, or upload one .jsonl file, not {len(batches)}, with “Images”")
    source, rows = images if text else batches[0], []
    context.report_progress("Loading the models")
    for row in Job(command, source, context.options, {key: text}):
        rows.append(row)
        context.report_progress(f"Finished {len(rows):,}: {row.get('image', '')}")
    path = context.get_path("rows") / f"{make_stem(source.stem)}-{command.name}.jsonl"
    path.parent.mkdir()
    content = context.translator.remove_paths("".join(json.dumps(row) + "\n" for row in rows))
    write_file(path, content.encode(), disposable=True)
    context.add_download("Rows", path.name, path)
    return rows, path


def _show_rows(context: JobContext, headline: str, rows: Sequence[dict[str, Any]], keys: Sequence[str]) -> View:
    """Show the fields `keys` of each row, and its reason."""
    cells = []
    for row in rows[:_MAX_LISTED_ROWS]:
        values = [str(row.get(key) or "") for key in keys]
        translator = replace(context.translator, user_text="\n".join(values))
        cells.append([*values, translator.translate_error(row.get("reason") or "")])
    notes = [f"The first {_MAX_LISTED_ROWS} are listed; “Rows” has all of them."] * (len(rows) > _MAX_LISTED_ROWS)
    has_errors = any(row["status"] == "error" for row in rows)
    return View(
        headline,
        "unsure" if has_errors else "info",
        notes,
        [Table([key.capitalize() for key in (*keys, "reason")], cells)],
    )


def _create_example(context: JobContext) -> dict[str, Any]:
    """Render each prompt with a generator that follows it, and with one that is off by one prompt half of the time."""
    from scenelogic.editing.editors.tabletop import TabletopGenerator

    (directory := context.get_path("generated")).mkdir()
    lines = []
    for index, prompt in enumerate(_EXAMPLE_PROMPTS):
        context.report_progress(f"Rendering example {index + 1} of {len(_EXAMPLE_PROMPTS)}")
        for seed, generator in enumerate(("accurate", "faulty")):
            name = f"{generator}-{index + 1}.png"
            write_picture(
                TabletopGenerator().generate(_EXAMPLE_PROMPTS[index - seed * (index % 2)], seed), directory / name
            )
            lines.append(json.dumps({"image": name, "prompt": prompt, "generator": generator}) + "\n")
    write_file(directory / "prompts.jsonl", "".join(lines).encode())
    return {"images": directory, "text": "", "by": "", "metric": ""}


PAGE = Page(
    "batch",
    "Batch and compare",
    "Check or ask about many images at once. Then rank image generators from the rows of the checks.",
    [
        Section(
            "Run a batch",
            [
                DirectoryField("images", "Images", flag="--images"),
                TextField(
                    "text",
                    "Prompt or question",
                    help="For every image. Or leave it empty, and upload a .jsonl file with the images, with lines "
                    'such as {"image": "1.png", "prompt": "a red cube", "generator": "mine"}.',
                ),
            ],
            [Action(check_images, "Check all"), Action(ask_images, "Ask all")],
        ),
        Section(
            "Compare generators",
            [
                DirectoryField("rows", "Rows", help="One or more .jsonl files of checks.", is_derived=True),
                TextField(
                    "by", "Group by", placeholder="generator", help="If empty, by generator or file.", flag="--by"
                ),
                TextField("metric", "Metric", placeholder="probability", flag="--metric", is_advanced=True),
            ],
            [Action(compare_generators, "Compare")],
        ),
    ],
    [Example("two generators", _create_example, ["check_images", "compare_generators"])],
    {
        r"If it has moved, pass --images": "Upload it under “Images”",
        r"`check --batch`, or omit --by": "the batch, or empty “Group by”",
    },
)
