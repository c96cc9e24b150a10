"""`find`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import scenelogic
from scenelogic.cli.command import PERCEPTION_FIELDS, Json, Options, Report, wrap_command
from scenelogic.cli.jobs import Ray, open_executor
from scenelogic.cli.output import check_outputs, print_json, print_progress, write_text
from scenelogic.errors import InputError
from scenelogic.storage import FileKind, check_not_input


@wrap_command(*PERCEPTION_FIELDS, "concepts", "labeller", "embedder", "chat", "server", "device")
def run_find(
    options: Options,
    description: Annotated[str, Argument(help='Any text, such as "two dogs on a beach"; or a yes-or-no program.')],
    directory: Annotated[
        Path | None, Argument(metavar="folder", help="A directory tree of images and scene files.")
    ] = None,
    like: Annotated[
        Path | None, Option(metavar="IMAGE", help="Search for similar photos, with no description.")
    ] = None,
    candidates: Annotated[int, Option(min=1, help="Detect and verify at most this many photos.")] = 200,
    limit: Annotated[int | None, Option(min=1, help="List only this many of the best matches.")] = None,
    sheet: Annotated[Path | None, Option(metavar="OUT.png", help="Draw the best matches side by side.")] = None,
    report: Report = None,
    as_json: Json = False,
    ray: Ray = None,
) -> None:
    """List the images in a directory that match a description or resemble an image, most probable first."""
    from scenelogic.formats.directories import walk_images
    from scenelogic.formats.pictures import get_image_format, write_picture

    if (like is None) == (directory is None):
        raise InputError("give a description and a directory, or --like IMAGE and a directory")
    directory = directory or Path(description)
    check_outputs([(sheet, FileKind.IMAGE), (report, FileKind.REPORT)], [like] if like else [], options)
    if sheet:
        get_image_format(sheet)
        if sheet.exists():
            check_not_input(sheet, (entry for _, entry in walk_images(directory)))
    with open_executor(ray) as executor:
        result = scenelogic.find(
            None if like else description,
            directory,
            options,
            like=like,
            candidates=candidates,
            spread=executor,
            progress=print_progress,
        )
    best = result.best(limit)
    if sheet and best.matches:
        write_picture(best.contact_sheet(), sheet)
    elif sheet:
        print_progress(f"There is nothing to draw, so {sheet} was not written")
    if report:
        write_text(report, best.to_html())
    if best.matches:
        print(best.to_json_lines() if as_json else best, flush=True)
    elif as_json and result.status == "not_understood":
        print_json({"status": result.status, "reason": result.reason})
    print_progress("\n".join([result.headline, *(f"Note: {note}" for note in result.notes)]))
    raise Exit(0 if result.matches else 1)
