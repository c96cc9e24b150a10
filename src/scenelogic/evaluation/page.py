"""`eval all`: runs the benchmarks that a Markdown page lists, and writes each one's tables under its command."""

import re
import shlex
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from scenelogic.errors import InputError, ModelError, check_choice
from scenelogic.evaluation.metrics import Metrics
from scenelogic.evaluation.timing import COMMAND
from scenelogic.formats.files import read_text
from scenelogic.progress import Progress
from scenelogic.storage import write_file

# A block that holds one command, and any tables that follow it with no prose in between.
_COMMAND_BLOCK = re.compile(r"^(```sh\nscenelogic eval (?!all\b)(\S.*)\n```)(?:\n+\|.*)*\n?", re.MULTILINE)
_DATA = "$DATA"
_MAX_BYTES = 2**24


def regenerate_page(page: Path, data: Path | None, only: Sequence[str], progress: Progress) -> Metrics:
    """Rewrite `page` after each benchmark, so that an interruption loses only one. A failure keeps the old tables."""
    seconds, failed = {}, []
    for command in _select_commands(page, data, only):
        progress(f"eval {command}")
        arguments = [argument.replace(_DATA, str(data)) for argument in shlex.split(command)]
        start = time.perf_counter()
        run = subprocess.run([*COMMAND, "eval", *arguments], stdout=subprocess.PIPE, text=True)
        if run.returncode:
            failed.append(f"`eval {command}`")
        else:
            _replace_tables(command, run.stdout, page)
            seconds[command] = time.perf_counter() - start
    if failed:
        raise ModelError(f"{page} keeps its old tables for {', '.join(failed)}, which failed")
    return Metrics({"seconds": seconds})


def _select_commands(page: Path, data: Path | None, only: Sequence[str]) -> list[str]:
    listed = [match[2] for match in _COMMAND_BLOCK.finditer(read_text(page, _MAX_BYTES))]
    if not listed:
        raise InputError(f"{page} has no `sh` block that holds one `scenelogic eval` command")
    names = [command.split()[0] for command in listed]
    for name in only:
        check_choice("benchmark", name, dict.fromkeys(names))
    chosen = [command for command, name in zip(listed, names, strict=True) if not only or name in only]
    if not data and (dependent := [command for command in chosen if _DATA in command]):
        raise InputError(f"`eval {dependent[0]}` needs --data: give it, or choose other benchmarks with --only")
    return chosen


def _replace_tables(command: str, tables: str, page: Path) -> None:
    # The page is read again, as its prose may have been edited during a long run.
    text = read_text(page, _MAX_BYTES)
    text = _COMMAND_BLOCK.sub(lambda match: f"{match[1]}\n\n{tables}" if match[2] == command else match[0], text)
    write_file(page, text.encode())
