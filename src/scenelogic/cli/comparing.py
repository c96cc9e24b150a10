"""`compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import scenelogic
from scenelogic.cli.command import Json, Seed, wrap_command
from scenelogic.cli.output import check_outputs, exit_with_result, write_text
from scenelogic.storage import FileKind


@wrap_command()
def run_compare(
    rows: Annotated[list[Path], Argument(metavar="ROWS.jsonl...", help="The output of `check -o`.")],
    by: Annotated[
        str | None, Option(metavar="FIELD", help="Names each row's generator. The default is `generator`, or the file.")
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="FIELD", help="probability, score, pass_rate, soft_tifa_gm, or any numeric field.")
    ] = None,
    report: Annotated[Path | None, Option(metavar="OUT.html", help="Write a page with a gallery of failures.")] = None,
    csv: Annotated[Path | None, Option(metavar="OUT.csv", help="Write the tables and each prompt's scores.")] = None,
    images: Annotated[Path | None, Option(metavar="DIRECTORY", help="Where the images are, if they moved.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Rank generators from the rows of `check`, with intervals, paired differences and skills."""
    check_outputs([(report, FileKind.REPORT), (csv, FileKind.TEXT)], rows)
    result = scenelogic.compare(rows, by, metric=metric, images=images, seed=seed)
    if csv:
        # Excel reads UTF-8 only after a byte-order mark.
        write_text(csv, "\ufeff" + result.to_csv())
    exit_with_result(result, as_json, report, ok=True)
