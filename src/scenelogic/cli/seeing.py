"""`see` and `teach`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import scenelogic
from scenelogic.cli.command import PERCEPTION_FIELDS, Json, Options, Report, wrap_command
from scenelogic.cli.jobs import Ray, get_job_source, run_job
from scenelogic.cli.output import check_outputs, exit_with_result, print_success
from scenelogic.errors import InputError
from scenelogic.storage import FileKind

IMAGE_HELP = "An image, a scene file (.json: ours, CLEVR's or COCO's), or a directory of them."


@wrap_command(*PERCEPTION_FIELDS, "embedder", "device")
def run_see(
    options: Options,
    image: Annotated[Path | None, Argument(help=IMAGE_HELP)] = None,
    things: Annotated[
        list[str] | None, Option("--thing", metavar="NOUN", help="Also detect this noun in a photo; repeatable.")
    ] = None,
    batch: Annotated[Path | None, Option(metavar="FILE.jsonl", help="Perceive each line's `image`.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The scene file (.json), or a batch job's resumable rows (.jsonl).")
    ] = None,
    draw: Annotated[Path | None, Option(metavar="OUT.png", help="Draw the scene on the image.")] = None,
    report: Report = None,
    as_json: Json = False,
    ray: Ray = None,
) -> None:
    """List the objects in an image."""
    from scenelogic.formats.pictures import write_picture
    from scenelogic.formats.scenes import write_scene

    source = get_job_source(image, batch, ray, draw=draw, report=report)
    if output and not source and output.suffix.lower() != ".json":
        raise InputError(f"a scene file's name ends in .json; for an image, use --draw {output}")
    check_outputs(
        [(output, None if source else FileKind.SCENE), (draw, FileKind.IMAGE), (report, FileKind.REPORT)],
        [image, batch],
        options,
    )
    if source:
        from scenelogic.batch import SEE, Job

        run_job(Job(SEE, source, options, {"things": things} if things else {}), output, ray)
    if image is None:
        raise InputError("give an image: scenelogic see IMAGE")
    scene = scenelogic.see(image, options, things=things or ())
    if draw:
        write_picture(scene.draw(), draw)
    if output:
        write_scene(scene, output)
    exit_with_result(scene, as_json, report, ok=True)


@wrap_command("device")
def run_teach(
    options: Options,
    directory: Annotated[Path, Argument(metavar="folder", help="Example crops, as FOLDER/ATTRIBUTE/VALUE/1.png.")],
    output: Annotated[Path, Option("--output", "-o", help="The concepts file to create or extend.")],
    as_json: Json = False,
) -> None:
    """Learn new attributes from a few example crops, for `ask --concepts`."""
    check_outputs([(output, FileKind.TAUGHT_CONCEPTS)], [])
    attributes = scenelogic.teach(directory, output, options)
    lines = [f"{output} knows:", *(f"  {name}: {', '.join(values)}" for name, values in attributes.items())]
    print_success("\n".join(lines), as_json, attributes=attributes)
