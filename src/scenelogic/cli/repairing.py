"""`repair`, `generate`, `eval repair` and `eval pixedit`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import scenelogic
from scenelogic.cli.checking import Limit
from scenelogic.cli.command import GENERATOR_FIELDS, Device, Json, Options, Report, Seed, wrap_command
from scenelogic.cli.output import check_outputs, exit_with_result, print_progress
from scenelogic.cli.train import Steps
from scenelogic.errors import InputError, translate_os_errors
from scenelogic.storage import FileKind

if TYPE_CHECKING:
    from scenelogic.editing.plan import EditStep

Prompt = Annotated[str, Argument(help="What the image should show.")]
Output = Annotated[Path, Option("--output", "-o", metavar="OUT.png", help="The image file to write.")]
Budget = Annotated[int, Option(min=0, help="Try at most this many edits. 0 only shows the plan.")]
BestOf = Annotated[int, Option(min=1, metavar="N", help="Sample N candidates for each image, and keep the best.")]
Mirror = Annotated[bool, Option(help="Allow flipping a photo, including any text, to correct left and right.")]
_EDITOR_FIELDS = (*GENERATOR_FIELDS, "planner", "editor", "segmenter")
_CHECKER_FIELDS = ("perceiver", "detector", "cache", "concepts", "server", "chat_log", "device")
_OVERRIDES: dict[str, Any] = {
    "labeller": {"default": "local"},
    "chat": {"help": "The vision model of `--planner chat` or `--labeller chat`."},
}


@wrap_command(*_EDITOR_FIELDS, "weights", *_CHECKER_FIELDS, **_OVERRIDES)
def run_repair(
    options: Options,
    image: Annotated[Path, Argument(help="An image, or a scene file (.json). It is never changed.")],
    prompt: Prompt,
    output: Output,
    report: Report = None,
    as_json: Json = False,
    budget: Budget = 10,
    best_of: BestOf = 1,
    mirror: Mirror = False,
    seed: Seed = 0,
) -> None:
    """Edit an image until it matches its prompt, keeping only the edits that improve it."""
    check_outputs([(output, FileKind.IMAGE), (report, FileKind.REPORT)], [image], _validate_options(options))
    result = scenelogic.repair(
        image,
        prompt,
        options,
        output=output,
        budget=budget,
        best_of=best_of,
        mirror=mirror,
        seed=seed,
        on_step=_log_step,
    )
    exit_with_result(result, as_json, report, ok=result.after.verdict == "pass")


@wrap_command(*_EDITOR_FIELDS, *_CHECKER_FIELDS, **_OVERRIDES)
def run_generate(
    options: Options,
    prompt: Prompt,
    output: Output,
    report: Report = None,
    as_json: Json = False,
    budget: Budget = 10,
    best_of: BestOf = 1,
    mirror: Mirror = False,
    seed: Seed = 0,
) -> None:
    """Generate an image from a prompt, check it, and repair it."""
    check_outputs([(output, FileKind.IMAGE), (report, FileKind.REPORT)], [], _validate_options(options))
    result = scenelogic.generate(
        prompt, options, output=output, budget=budget, best_of=best_of, mirror=mirror, seed=seed, on_step=_log_step
    )
    exit_with_result(result, as_json, report, ok=result.after.verdict == "pass")


def _validate_options(options: Options) -> Options:
    if options.chat and "chat" not in (options.planner, options.labeller):
        raise InputError("--chat names a planner or a labeller here: add `--planner chat` or `--labeller chat`")
    return options


def _log_step(step: EditStep) -> None:
    print_progress(f"{step.instruction}: {step.outcome}")


@wrap_command(*_EDITOR_FIELDS, "detector", "server", "device", **_OVERRIDES)
def run_benchmark(
    options: Options,
    data: Annotated[
        Path | None,
        Option(help="A prompt file, or a directory with labels.jsonl. The default is tabletops with injected errors."),
    ] = None,
    images: Annotated[Path | None, Option(metavar="FOLDER", help="Images of the file's prompts.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FOLDER", help="A new directory for before-and-after images.")
    ] = None,
    limit: Limit = None,
    budget: Budget = 10,
    best_of: BestOf = 1,
    seed: Seed = 0,
) -> object:
    """The gain from repair, compared with best-of-N at equal cost."""
    from scenelogic.evaluation.repair import RepairEvaluation

    trial = RepairEvaluation(_validate_options(options), budget, best_of, seed, limit, output, print_progress)
    return trial.evaluate(data, images)


@wrap_command()
def run_pixedit(
    steps: Steps = 1000,
    pairs: Annotated[int, Option(min=1, help="The number of training pairs.")] = 1500,
    tests: Annotated[int, Option(min=2, help="The number of held-out pairs to edit.")] = 100,
    keep: Annotated[
        Path | None, Option(metavar="FOLDER", help="A new directory for the pairs, checkpoint and editor.")
    ] = None,
    seed: Seed = 0,
    device: Device = None,
) -> object:
    """Train a tiny PixEdit on tabletop recolourings, and measure its error on held-out ones."""
    with TemporaryDirectory() as temporary:
        if keep:
            with translate_os_errors("write", keep):
                if keep.exists() and any(keep.iterdir()):
                    raise InputError(f"{keep} already holds files: name a new directory")
        from scenelogic.evaluation.pixedit import evaluate_pixedit
        from scenelogic.training.pixedit import TrainingConfig, train_pixedit

        def train_editor(data: Path, checkpoint: Path, output: Path) -> None:
            # Guidance exaggerates an edit, which can only harm a task with one exact answer.
            config = TrainingConfig(
                str(checkpoint), steps, batch=32, rate=4e-3, seed=seed, guidance=1.0, picture_guidance=1.0
            )
            train_pixedit(data, output, config, work=Path(temporary), device=device, progress=print_progress)

        return evaluate_pixedit(
            keep or Path(temporary),
            train_editor,
            pairs=pairs,
            tests=tests,
            seed=seed,
            device=device,
            progress=print_progress,
        )
