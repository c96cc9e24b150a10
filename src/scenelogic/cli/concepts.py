"""`concepts learn`, `concepts build`, `concepts show` and `eval concepts`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import scenelogic
from scenelogic.cli.command import Json, Options, Report, Seed, wrap_command
from scenelogic.cli.output import check_outputs, exit_with_result, print_progress, print_success
from scenelogic.errors import InputError
from scenelogic.storage import FileKind

app = Typer(help="Learn structures from demonstrations, and build them at any size.", no_args_is_help=True)

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif")


@wrap_command("server", "chat_log", "device", group=app, chat={"help": "A model that also proposes programs."})
def run_learn(
    options: Options,
    demonstrations: Annotated[Path, Argument(metavar="DEMOS.jsonl", help="One demonstration a line.")],
    output: Annotated[Path, Option("--output", "-o", metavar="LIBRARY.json", help="The library to create or extend.")],
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Learn a program for each structure that is demonstrated."""
    check_outputs([(output, FileKind.LIBRARY), (report, FileKind.REPORT)], [demonstrations], options)
    result = scenelogic.concepts.add_to_library(demonstrations, output, options, progress=print_progress)
    exit_with_result(result, as_json, report, ok=result.status == "ok")


@wrap_command("device", group=app)
def run_build(
    options: Options,
    instruction: Annotated[str, Argument(help='Such as "Build a red tower of size 6" or "Put red on blue".')],
    library: Annotated[Path | None, Option(metavar="LIBRARY.json", help="From `concepts learn`.")] = None,
    scene: Annotated[
        Path | None, Option(metavar="SCENE.json", help="The blocks on the table. The default is an unlimited supply.")
    ] = None,
    camera: Annotated[Path | None, Option(metavar="CAMERA.json", help="The camera, if --scene is a photo.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="OUT.png", help="An image, or an animation (.gif).")
    ] = None,
    save_scene: Annotated[Path | None, Option(metavar="OUT.json", help="Write the finished table's scene.")] = None,
    physics: Annotated[bool, Option("--physics", help="Execute it in MuJoCo, replanning as needed.")] = False,
    failures: Annotated[float, Option(help="With --physics, the probability that a move fails.")] = 0.0,
    seed: Seed = 0,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """List the pick-and-place moves that follow an instruction."""
    from scenelogic.formats.pictures import write_animation, write_picture
    from scenelogic.formats.scenes import write_scene

    check_outputs(
        [(output, FileKind.IMAGE), (save_scene, FileKind.SCENE), (report, FileKind.REPORT)], [library, scene, camera]
    )
    if output and output.suffix.lower() not in _IMAGE_SUFFIXES:
        raise InputError(f"cannot tell what to write to {output}: end its name with .png, .jpg or .gif")
    if failures and not physics:
        raise InputError("--failures is for --physics")
    result = scenelogic.concepts.build(instruction, library, scene, options, camera=camera)
    if physics:
        result = scenelogic.concepts.execute(result, failures=failures, seed=seed)
    if output and result.goal and output.suffix.lower() == ".gif":
        write_animation(result.frames(), output)
    elif output and result.goal:
        write_picture(result.picture(), output)
    if save_scene and result.goal:
        write_scene(result.scene, save_scene)
    exit_with_result(result, as_json, report, ok=result.status == "ok")


@wrap_command(group=app)
def run_show(library: Annotated[Path, Argument(metavar="LIBRARY.json")], as_json: Json = False) -> None:
    """Print a library's programs."""
    from scenelogic.construction.library import Library

    programs = {concept.name: concept.python for concept in Library.load(library).concepts}
    print_success("\n\n".join(programs.values()), as_json, concepts=programs)


@wrap_command()
def run_benchmark(
    data: Annotated[Path | None, Option(help="DreamCoder's towers.json or its directory, for `towers`.")] = None,
    only: Annotated[
        list[str] | None,
        Option(metavar="PART", help="structures, programs, patterns, towers, pictures, physics or commands."),
    ] = None,
    seeds: Annotated[int, Option(min=1, max=100, help="The number of seeds, counted from --seed.")] = 5,
    seed: Seed = 0,
) -> object:
    """Learning structures from placements and images, and building them in physics."""
    from scenelogic.evaluation.concepts import evaluate_concepts

    return evaluate_concepts(data, only or (), range(seed, seed + seeds), print_progress)
