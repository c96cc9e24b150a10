"""The options and output of batch jobs: a directory or a batch file, a resumable output, and Ray."""

import os
import re
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

from typer import Exit, Option
from typer.core import TyperCommand

from scenelogic.cli.output import print_json, print_progress
from scenelogic.errors import InputError

if TYPE_CHECKING:
    from scenelogic.api.executor import Executor
    from scenelogic.batch import Job

Ray = Annotated[str | None, Option(metavar="[ADDRESS]", help="Run on Ray: locally, or at HOST:PORT.")]
Rows = Annotated[
    Path | None, Option("--output", "-o", metavar="OUT.jsonl", help="A batch job's rows. Run it again to resume.")
]

_ADDRESS = re.compile(r"auto|local|[^/\s]+:\d+")


class JobCommand(TyperCommand):
    """A command that reads a bare `--ray` as `--ray local`, since typer has no options with optional values."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--ray" in args:
            value_index = args.index("--ray") + 1
            if not _ADDRESS.fullmatch("".join(args[value_index : value_index + 1])):
                args.insert(value_index, "local")
        return super().parse_args(ctx, args)


def get_job_source(image: Path | None, batch: Path | None, ray: str | None, **single: object) -> Path | None:
    """Return the directory or batch file, if this is a batch job. `single` holds options that need one image."""
    if image and batch:
        raise InputError("--batch replaces IMAGE and the arguments after it")
    source = batch or (image if image and os.path.isdir(image) else None)  # noqa: PTH112 (Path.is_dir can raise)
    if source and (conflicts := [name for name, value in single.items() if value]):
        raise InputError(f"--{conflicts[0]} is for one image, so it does not go with a directory or --batch")
    if ray and not source:
        raise InputError("--ray distributes a directory or a --batch file, not one image")
    return source


def open_executor(ray: str | None) -> AbstractContextManager[Executor]:
    if ray:
        from scenelogic.batch.cluster import on_ray

        return on_ray(ray)
    from scenelogic.api.executor import run_in_process

    return nullcontext(run_in_process)


def run_job(job: Job, output: Path | None, ray: str | None) -> NoReturn:
    """Print the rows, or append them to `output`. Exit with the highest `exit_status` among them."""
    if output and output.suffix.lower() != ".jsonl":
        raise InputError(f"a batch job writes one JSON line for each input: end the name {output} with .jsonl")
    statuses = Counter[int]()
    with open_executor(ray) as executor:
        for row in job.rows(output, spread=executor, progress=print_progress):
            statuses[row.get("exit_status", 0)] += 1
            if not output:
                print_json(row)
    if output:
        print_progress(f"{output} has {statuses.total():,} rows, {statuses.total() - statuses[0]:,} of them errors")
    raise Exit(max(statuses, default=0))
