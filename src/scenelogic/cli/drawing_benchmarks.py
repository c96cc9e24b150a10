"""`eval invert` and `eval silhouettes`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from scenelogic.cli.command import Device, Seed, wrap_command
from scenelogic.cli.output import check_outputs, print_progress
from scenelogic.cli.train import Language

Weights = Annotated[Path | None, Option(help="A policy from `train invert`, instead of the shipped one.")]
Plot = Annotated[Path | None, Option(metavar="OUT.png", help="Draw the curves: .png, .svg or .pdf.")]


@wrap_command()
def run_invert(
    language: Language = "csg2d",
    data: Annotated[Path | None, Option(help="A directory of images, or the parent of the language's one.")] = None,
    search: Annotated[
        list[str] | None, Option(help="Only random, rollouts, beam, refitting or default. May be repeated.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Use only this many images.")] = None,
    nodes: Annotated[int, Option(min=0, help="The node limit of the node curve; 0 omits it.")] = 1000,
    seconds: Annotated[float, Option(min=0, max=3600, help="The timeout of the time curve; 0 omits it.")] = 2,
    plot: Plot = None,
    weights: Weights = None,
    seed: Seed = 0,
    device: Device = None,
) -> object:
    """The fraction of drawings that each search solves, against nodes and against seconds."""
    from scenelogic.evaluation.invert import evaluate_invert
    from scenelogic.inversion.languages import load_searchable_language

    _check_plot(plot, [weights])
    return evaluate_invert(
        load_searchable_language(language),
        data,
        searches=search,
        limit=limit,
        nodes=nodes,
        seconds=seconds,
        seed=seed,
        weights=weights,
        device=device,
        plot=plot,
        progress=print_progress,
    )


@wrap_command()
def run_silhouettes(
    data: Annotated[Path | None, Option(help="A directory with stimuli.csv, relations.csv and png/.")] = None,
    reaction_times: Annotated[
        Path | None, Option(metavar="TIMES.csv", help="Columns stimulus_set, silhouette and rt.")
    ] = None,
    nodes: Annotated[int, Option(min=1, help="The maximum nodes for one search.")] = 1000,
    runs: Annotated[int, Option(min=1, help="The number of searches per silhouette.")] = 5,
    plot: Plot = None,
    weights: Weights = None,
    seed: Seed = 0,
    device: Device = None,
) -> object:
    """Infer the blocks of silhouettes by search, and compare with people."""
    from scenelogic.evaluation.silhouettes import evaluate_silhouettes

    _check_plot(plot, [weights, reaction_times])
    return evaluate_silhouettes(
        data,
        reaction_times=reaction_times,
        nodes=nodes,
        runs=runs,
        seed=seed,
        weights=weights,
        device=device,
        plot=plot,
        progress=print_progress,
    )


def _check_plot(plot: Path | None, inputs: list[Path | None]) -> None:
    from scenelogic.evaluation.plots import get_plot_format

    check_outputs([(plot, None)], inputs)
    if plot:
        get_plot_format(plot)
