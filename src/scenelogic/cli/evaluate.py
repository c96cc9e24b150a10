"""`eval NAME`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from scenelogic.cli.command import Device, Options, Seed, wrap_command
from scenelogic.cli.output import print_progress
from scenelogic.errors import InputError

app = Typer(help="Measure accuracy or speed.", no_args_is_help=True)

Data = Annotated[Path, Option(help="A directory in CLEVR's layout: images/, scenes/ and questions/.")]
ImageLimit = Annotated[int | None, Option(min=1, help="Use at most this many images.")]
Photos = Annotated[Path | None, Option(help="A directory of photos, instead of tabletop renders.")]


@wrap_command("weights", "device", group=app)
def run_clevr(
    options: Options,
    data: Data,
    split: Annotated[str, Option(help="Use only scene and question files with this in their name.")] = "",
    limit: Annotated[int | None, Option(min=1, help="Sample this many questions from each file.")] = None,
    copies: Annotated[bool, Option("--copies", help="Also test resized, framed, tinted and faded copies.")] = False,
    stacks: Annotated[int, Option(min=0, help="Also test stacked objects, on this many new renders.")] = 0,
    seed: Seed = 0,
) -> object:
    """Accuracy on CLEVR, by stage and by question type."""
    from scenelogic.evaluation.clevr import evaluate_clevr

    return evaluate_clevr(
        data, options, split=split, limit=limit, copies=copies, stacks=stacks, seed=seed, progress=print_progress
    )


@wrap_command(group=app)
def run_speed(
    data: Annotated[Path | None, Option(help="A CLEVR directory to use instead of renders.")] = None, seed: Seed = 0
) -> object:
    """Time and memory of `ask` on the CPU, compared with NS-VQA's networks."""
    from scenelogic.evaluation.speed import measure_speed

    return measure_speed(data, seed, print_progress)


@wrap_command(group=app)
def run_english(data: Annotated[Path, Option(help="A file with one question a line, or a CLEVR directory.")]) -> object:
    """The fraction of human-written questions about tabletops that the grammar parses."""
    from scenelogic.evaluation.english import evaluate_english

    return evaluate_english(data)


@wrap_command(group=app)
def run_captions(data: Annotated[Path, Option(help="FACTUAL as JSON Lines: caption and graph per line.")]) -> object:
    """The fraction of captions that parse to the same entities and related pairs as people's scene graphs."""
    from scenelogic.evaluation.captions import evaluate_captions

    return evaluate_captions(data)


@wrap_command("detector", "device", group=app)
def run_photos(
    options: Options,
    data: Annotated[Path, Option(help="A directory with counting.jsonl: image, question and answer per line.")],
    speed: Annotated[bool, Option("--speed", help="Measure speed against plain DETR, not accuracy.")] = False,
) -> object:
    """Counting in photos."""
    from scenelogic.evaluation.photos import evaluate_photos, measure_photo_speed

    return (measure_photo_speed if speed else evaluate_photos)(data, options, print_progress)


@wrap_command("detector", "labeller", "device", group=app)
def run_vqa(
    options: Options,
    data: Annotated[Path, Option(help="A directory with questions.jsonl: image, question, ten answers.")],
    baseline: Annotated[bool, Option(help="Also ask a vision-language model directly.")] = True,
) -> object:
    """The fractions of open questions about photos that are correct, declined and incorrect."""
    from scenelogic.evaluation.vqa import evaluate_vqa

    return evaluate_vqa(data, options, baseline=baseline, progress=print_progress)


@wrap_command("detector", "labeller", "embedder", "device", group=app)
def run_gqa(
    options: Options,
    data: Annotated[Path, Option(help="A file with image, question and answer per line, or its directory.")],
    limit: ImageLimit = None,
    baseline: Annotated[bool, Option(help="Also ask a vision-language model directly.")] = True,
) -> object:
    """Accuracy on GQA by question type and by method, and speed, compared with the bare vision-language model."""
    from scenelogic.evaluation.gqa import evaluate_gqa

    return evaluate_gqa(data, options, limit=limit, baseline=baseline, progress=print_progress)


@wrap_command("detector", "embedder", "device", group=app)
def run_nouns(
    options: Options,
    data: Annotated[Path, Option(metavar="FILE.jsonl", help="GQA's scene graphs, one a line.")],
    limit: ImageLimit = None,
) -> object:
    """How often the best box for a noun has its centre in the annotated box."""
    from scenelogic.evaluation.grounding import evaluate_nouns

    return evaluate_nouns(data, options, limit, print_progress)


@wrap_command("detector", "embedder", "device", group=app)
def run_blocks(
    options: Options,
    data: Annotated[Path, Option(help="A directory with objects.jsonl: each photo's objects and shapes.")],
) -> object:
    """Counting each shape in photos of toy blocks."""
    from scenelogic.evaluation.grounding import evaluate_blocks

    return evaluate_blocks(data, options, print_progress)


@wrap_command(group=app)
def run_parser(
    data: Data,
    programs: Annotated[int, Option(min=1, help="The number of questions that keep their programs.")] = 270,
    seed: Seed = 0,
    device: Device = None,
) -> object:
    """Train the learned parser on a few programs and then on answers, and test it on held-out questions."""
    from scenelogic.evaluation.parser import evaluate_parser

    return evaluate_parser(data, programs=programs, seed=seed, device=device, progress=print_progress)


@wrap_command(group=app)
def run_taught(data: Data, seed: Seed = 0, device: Device = None) -> object:
    """Attributes taught from five crops a value, tested on other images' objects."""
    from scenelogic.api import factories
    from scenelogic.evaluation.taught import evaluate_taught

    return evaluate_taught(data, seed, str(factories.get_device(device)), print_progress)


@wrap_command(group=app)
def run_find(
    data: Photos = None,
    annotations: Annotated[
        Path | None, Option(metavar="COCO.json", help="Measure accuracy against these, not time.")
    ] = None,
    captions: Annotated[
        Path | None, Option(metavar="CAPTIONS.jsonl", help="With --annotations: an `image` and a `caption` a line.")
    ] = None,
    files: Annotated[int, Option(min=1, help="The number of files to search.")] = 100_000,
    seed: Seed = 0,
) -> object:
    """The time to index and search a large directory, or the accuracy of searches, beside SigLIP 2 alone."""
    from scenelogic.evaluation.find import measure_find
    from scenelogic.evaluation.find_accuracy import evaluate_find

    if annotations is None:
        return measure_find(data, files, seed, print_progress)
    if data is None:
        raise InputError("--annotations needs its photos: name their directory with --data")
    return evaluate_find(data, annotations, captions, print_progress)


@wrap_command(group=app)
def run_cost(data: Photos = None, seed: Seed = 0) -> object:
    """The throughput of a batch job on one core and on Ray, and the cost of ten million images."""
    from scenelogic.evaluation.cost import measure_cost

    return measure_cost(data, seed, print_progress)


@wrap_command(group=app)
def run_sweep(
    data: Annotated[Path | None, Option(help="A directory with photos/images and demonstrations/blocks.")] = None,
    only: Annotated[list[str] | None, Option(metavar="FEATURE", help="Only this row; repeatable.")] = None,
    seed: Seed = 0,
) -> object:
    """Time every feature as a command, in Python, in a batch and on the web, at the usual size and ten times that."""
    from scenelogic.evaluation.sweep import measure_features

    return measure_features(data, only or (), seed, print_progress)


@wrap_command(group=app)
def run_all(
    page: Annotated[Path, Argument(metavar="PAGE.md", help="A page such as docs/benchmarks.md.")],
    data: Annotated[Path | None, Option(help="The directory that the page's commands call $DATA.")] = None,
    only: Annotated[list[str] | None, Option(metavar="NAME", help="Only this benchmark; repeatable.")] = None,
) -> object:
    """Run the benchmarks that a page lists, and rewrite the tables under their commands."""
    from scenelogic.evaluation.page import regenerate_page

    return regenerate_page(page, data, only or (), print_progress)
