"""The command line. Each command imports what it needs only when it runs, so that `--help` is fast."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

from scenelogic.cli import (
    asking,
    checking,
    comparing,
    concepts,
    drawing_benchmarks,
    drawings,
    dynamics,
    evaluate,
    finding,
    pddl,
    repairing,
    seeing,
    serve,
    train,
)
from scenelogic.cli.jobs import JobCommand
from scenelogic.cli.output import print_progress

app = typer.Typer(
    help="Turn images into scenes and programs that people can read, check and run.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("see", cls=JobCommand)(seeing.run_see)
app.command("ask", cls=JobCommand)(asking.run_ask)
app.command("find", cls=JobCommand)(finding.run_find)
app.command("teach")(seeing.run_teach)
app.command("check", cls=JobCommand)(checking.run_check)
app.command("compare")(comparing.run_compare)
app.command("repair")(repairing.run_repair)
app.command("generate")(repairing.run_generate)
app.command("invert", cls=JobCommand)(drawings.run_invert)
app.command("draw")(drawings.run_draw)
app.command("serve")(serve.run_serve)
app.add_typer(concepts.app, name="concepts")
app.add_typer(pddl.app, name="pddl")
app.add_typer(dynamics.app, name="dynamics")

evaluate.app.command("check")(checking.run_benchmark)
evaluate.app.command("repair")(repairing.run_benchmark)
evaluate.app.command("pixedit")(repairing.run_pixedit)
evaluate.app.command("drawings")(drawings.run_benchmark)
evaluate.app.command("invert")(drawing_benchmarks.run_invert)
evaluate.app.command("silhouettes")(drawing_benchmarks.run_silhouettes)
evaluate.app.command("concepts")(concepts.run_benchmark)
evaluate.app.command("pddl")(pddl.run_benchmark)
evaluate.app.command("amlgym")(pddl.run_amlgym)
evaluate.app.command("selection")(pddl.run_selection)
evaluate.app.command("dynamics")(dynamics.run_benchmark)
app.add_typer(evaluate.app, name="eval")
app.add_typer(train.app, name="train")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"scenelogic {version('scenelogic')}")
        raise typer.Exit


@app.callback()
def _add_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def _skip_final_collection() -> None:
    """Freeze all objects at exit, unless triton is loaded: its nanobind module reports frozen objects as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    # Importing torch creates many long-lived objects. Scanning them, then and at exit, dominates a short run.
    gc.set_threshold(100_000)
    atexit.register(_skip_final_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # The commands handle every OSError except a failure to write standard output, as on a full disk.
    try:
        app(prog_name="scenelogic")
    except OSError as error:
        print_progress(f"Error: {error}")
        os._exit(2)
