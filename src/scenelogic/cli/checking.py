"""`check` and `eval check`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import scenelogic
from scenelogic.cli.command import GENERATOR_FIELDS, PERCEPTION_FIELDS, Json, Options, Report, Seed, wrap_command
from scenelogic.cli.jobs import Ray, get_job_source, open_executor, run_job
from scenelogic.cli.output import check_outputs, exit_with_result, print_progress, print_result
from scenelogic.errors import InputError
from scenelogic.storage import FileKind

Limit = Annotated[int | None, Option(min=1, help="Use only this many prompts or images.")]
_OVERRIDES: dict[str, Any] = {"labeller": {"default": "local"}, "chat": {"help": "The model of `--labeller chat`."}}


@wrap_command(*PERCEPTION_FIELDS, "concepts", "server", "chat_log", "device", **_OVERRIDES)
def run_check(
    options: Options,
    image: Annotated[Path | None, Argument(help="An image, a scene file (.json), or a directory.")] = None,
    prompt: Annotated[str | None, Argument(help="What the image should show.")] = None,
    batch: Annotated[Path | None, Option(metavar="FILE.jsonl", help="Lines with `image` and `prompt`.")] = None,
    images: Annotated[
        Path | None, Option(metavar="PATHS.json|DIRECTORY", help="The images of a --batch of prompts, as in GenEval 2.")
    ] = None,
    compbench: Annotated[Path | None, Option(metavar="DIRECTORY", help="Images named PROMPT_000000.png.")] = None,
    geneval: Annotated[Path | None, Option(metavar="FOLDER", help="Score samples in GenEval's layout.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="OUT.jsonl", help="GenEval's results, or a batch job's rows.")
    ] = None,
    report: Report = None,
    as_json: Json = False,
    ray: Ray = None,
) -> None:
    """Check an image against its prompt, and show which requirements fail."""
    if sum(path is not None for path in (image, batch, compbench, geneval)) != 1 or (image and prompt is None):
        raise InputError('give one of IMAGE "PROMPT", --batch FILE.jsonl, --compbench DIRECTORY and --geneval FOLDER')
    if images and not batch:
        raise InputError("--images names the images of the prompts in --batch FILE.jsonl")
    source = get_job_source(image, batch or compbench or geneval, ray, report=report)
    if output and not source:
        raise InputError("--output is for a directory, --batch or --geneval; one result goes to standard output")
    if options.chat and options.labeller != "chat":
        raise InputError("--chat names a labeller here: add `--labeller chat`")
    check_outputs([(report, FileKind.REPORT), (output, None)], [image, batch, images], options)
    if geneval:
        _score_geneval(geneval, output, options, ray, as_json)
        return
    if source:
        from scenelogic.batch import CHECK, Job
        from scenelogic.batch.benchmarks import make_compbench_job, make_prompts_job

        if compbench:
            run_job(make_compbench_job(compbench, options), output, ray)
        if images:
            run_job(make_prompts_job(source, images, options), output, ray)
        run_job(Job(CHECK, source, options, {"prompt": prompt}), output, ray)
    assert image is not None and prompt is not None
    result = scenelogic.check(image, prompt, options)
    exit_with_result(result, as_json, report, ok=result.verdict == "pass")


def _score_geneval(root: Path, output: Path | None, options: Options, ray: str | None, as_json: bool) -> None:
    from scenelogic.batch.geneval import check_geneval
    from scenelogic.formats.geneval import GenEvalSummary, read_samples, write_results

    samples = read_samples(root)
    inputs = [path for sample in samples for path in (sample.path, sample.path.parents[1] / "metadata.jsonl")]
    check_outputs([(output, FileKind.GENEVAL_RESULTS)], inputs, options)
    if options.perceiver == "auto" and not options.weights:
        # GenEval's classes are the photo detector's, and many of its samples stand on a plain grey floor.
        options = replace(options, perceiver="photo")
    with open_executor(ray) as executor:
        summary = GenEvalSummary(check_geneval(samples, options, executor, print_progress))
    if output:
        write_results(summary.rows, output)
    print_progress(
        "The detector and colour judge are not GenEval's Mask2Former and CLIP: do not compare with published scores. "
        f"Unsure, and counted as incorrect: {summary.to_json()['unsure_images']} of {len(samples)}."
    )
    print_result(summary, as_json)


@wrap_command(*GENERATOR_FIELDS, "detector", "server", "device", **_OVERRIDES)
def run_benchmark(
    options: Options,
    data: Annotated[
        Path, Option(help="Labels, ratings or caption pairs; or GenEval, ConceptMix, T2I-CompBench or DSG prompts.")
    ],
    images: Annotated[Path | None, Option(metavar="FOLDER", help="Images of one file's prompts.")] = None,
    baseline: Annotated[bool, Option(help="With judged images, also ask SmolVLM2 about the whole prompt.")] = True,
    speed: Annotated[bool, Option("--speed", help="Measure speed against that baseline, not accuracy.")] = False,
    limit: Limit = None,
    seed: Seed = 0,
) -> object:
    """Agreement with judged images, the prompt parser's coverage, or a generator's scores."""
    from scenelogic.evaluation.check import evaluate_check

    return evaluate_check(
        data, options, images=images, baseline=baseline, speed=speed, limit=limit, seed=seed, progress=print_progress
    )
