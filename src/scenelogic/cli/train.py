"""`train NAME`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from scenelogic.cli.command import Device, Json, Seed, wrap_command
from scenelogic.cli.output import check_outputs, print_progress, print_success
from scenelogic.storage import FileKind

app = Typer(help="Rebuild a set of shipped weights, or train your own.", no_args_is_help=True)

Output = Annotated[Path, Option("--output", "-o", help="The weights file to write.")]
Steps = Annotated[int, Option(min=1, help="The number of training batches.")]
Language = Annotated[str, Option(help="csg2d, csg2d-sketch, tinysvg, tinysvg-offset, blocks, or your own LANGUAGE.py.")]


@wrap_command(group=app)
def run_tabletop(
    output: Output = Path("tabletop.safetensors"),
    data: Annotated[Path | None, Option(help="Train on this CLEVR directory instead of renders.")] = None,
    split: Annotated[str, Option(help="With --data, use only scene files with this in their name.")] = "",
    image_count: Annotated[
        int | None, Option("--pictures", min=1, help="The number of images to render, or the maximum to read.")
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="Attribute network steps; the detector takes half.")] = None,
    start_from: Annotated[str | None, Option(help="Start from these weights: a file, or `shipped`.")] = None,
    work: Annotated[Path | None, Option(help="The directory for temporary images and checkpoints.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
    device: Device = None,
) -> None:
    """Train the scene parser. Run the same command again to resume after an interruption."""
    from scenelogic.training.tabletop import TrainingConfig, train_tabletop

    check_outputs([(output, FileKind.TABLETOP_WEIGHTS)], [start_from])
    config = TrainingConfig(
        image_count or TrainingConfig.pictures, steps or TrainingConfig.steps, seed, data, split, start_from
    )
    train_tabletop(output, config, work=work, device=device, progress=print_progress)
    print_success(f"Wrote {output}. Use it with --weights {output}", as_json, weights=str(output))


@wrap_command(group=app)
def run_parser(
    questions: Annotated[Path, Argument(help="CLEVR's JSON or JSON Lines: answers, and a few programs.")],
    output: Output = Path("parser.safetensors"),
    scenes: Annotated[Path | None, Option(help="The questions' CLEVR scenes file or directory.")] = None,
    minutes: Annotated[float, Option(help="The timeout in minutes.")] = 30.0,
    seed: Seed = 0,
    device: Device = None,
) -> object:
    """Learn a question parser for your own wording or language, for `ask --parser`."""
    from scenelogic.training.parser import train_parser

    check_outputs([(output, FileKind.PARSER_WEIGHTS)], [questions, scenes])
    return train_parser(
        questions, output, scenes=scenes, seed=seed, minutes=minutes, device=device, progress=print_progress
    )


@wrap_command(group=app)
def run_pixedit(
    pairs: Annotated[Path, Argument(help="A directory with pairs.jsonl: source, instruction and target.")],
    checkpoint: Annotated[str, Option(metavar="MODEL", help="The PixArt pipeline: a name or a directory.")],
    output: Output = Path("pixedit.safetensors"),
    steps: Steps = 10_000,
    batch: Annotated[int, Option(min=1, max=4096, help="Pairs in a batch.")] = 8,
    rate: Annotated[float, Option(help="The learning rate.")] = 2e-5,
    size: Annotated[int | None, Option(help="The image side. The default is the checkpoint's.")] = None,
    guidance: Annotated[float, Option(help="The default text guidance scale.")] = 4.5,
    image_guidance: Annotated[float, Option("--picture-guidance", help="The default image guidance scale.")] = 1.5,
    work: Annotated[Path | None, Option(help="The directory for temporary checkpoints.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
    device: Device = None,
) -> None:
    """Turn a PixArt checkpoint into an editor. Run the same command again to resume after an interruption."""
    check_outputs([(output, FileKind.PIXEDIT_WEIGHTS)], [pairs])
    from scenelogic.training.pixedit import TrainingConfig, train_pixedit

    config = TrainingConfig(checkpoint, steps, batch, rate, size, seed, guidance, image_guidance)
    train_pixedit(pairs, output, config, work=work, device=device, progress=print_progress)
    print_success(f"Wrote {output}. Use it with --editor {output}", as_json, weights=str(output))


@wrap_command(group=app)
def run_invert(
    language: Language = "csg2d",
    output: Annotated[
        Path | None, Option("--output", "-o", help="The weights file. The default is invert-NAME.safetensors.")
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="The number of training batches.")] = None,
    batch: Annotated[int | None, Option(min=1, max=16384, help="Examples in a batch.")] = None,
    width: Annotated[int | None, Option(help="The network's width, a multiple of 32.")] = None,
    depth: Annotated[int | None, Option(help="The network's layers.")] = None,
    patches: Annotated[int | None, Option(help="Patches along a side of the image: 2, 4 or 8.")] = None,
    workers: Annotated[int | None, Option(min=0, max=256, help="Processes that generate examples.")] = None,
    work: Annotated[Path | None, Option(help="The directory for the temporary checkpoint.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
    device: Device = None,
) -> None:
    """Train the policy and value for a drawing language. Run the same command again to resume."""
    from scenelogic.inversion.languages import load_searchable_language

    drawing_language = load_searchable_language(language)
    output = output or Path(f"invert-{drawing_language.name}.safetensors")
    check_outputs([(output, FileKind.POLICY_WEIGHTS)], [language])
    from scenelogic.training.invert import SHIPPED_CONFIGS, TrainingConfig, train_policy

    defaults = SHIPPED_CONFIGS.get(drawing_language.name, TrainingConfig())
    sizes = {"width": width, "depth": depth, "patches": patches}
    size = replace(defaults.size, **{name: value for name, value in sizes.items() if value is not None})
    config = TrainingConfig(steps or defaults.steps, batch or defaults.batch, size, seed)
    train_policy(drawing_language, output, config, work=work, workers=workers, device=device, progress=print_progress)
    print_success(f"Wrote {output}. Use it with --language {language} --weights {output}", as_json, weights=str(output))
