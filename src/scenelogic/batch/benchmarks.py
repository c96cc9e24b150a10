"""The input lines of `check` for the layouts of GenEval 2 and T2I-CompBench."""

import json
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from scenelogic.api import Options
from scenelogic.batch.commands import CHECK
from scenelogic.batch.job import Job
from scenelogic.batch.lines import DirectoryLines, FileLines
from scenelogic.errors import InputError, prefix_errors, quote_text
from scenelogic.formats.benchmark_images import find_prompt_images, parse_compbench_name
from scenelogic.formats.directories import walk_images
from scenelogic.formats.files import StrPath
from scenelogic.formats.lines import Line
from scenelogic.formats.records import validate_json
from scenelogic.progress import Progress


class _PromptLine(BaseModel):
    prompt: str


def make_prompts_job(prompts: StrPath, images: StrPath, options: Options | None = None) -> Job:
    """Return the job that checks the images of a JSON Lines file of prompts, such as GenEval 2's.

    Args:
        prompts: A file whose lines have a `prompt` and no `image`. Prompts that have no image are skipped.
        images: A JSON object from prompts to paths, or a directory, as for `find_prompt_images`.
        options: The models and the cache to use.

    Returns:
        A job with one row for each image.
    """
    return Job(CHECK, prompts, options or Options(), open_lines=partial(_open_prompt_lines, Path(images)))


def make_compbench_job(directory: StrPath, options: Options | None = None) -> Job:
    """Return the job that checks each `PROMPT_000000.png` under `directory` against the prompt in its name.

    Args:
        directory: T2I-CompBench's output directory, its `samples`, or a parent of several. Other images are skipped.
        options: The models and the cache to use.

    Returns:
        A job whose rows have a `directory` field: the image's directory, without a final `samples`.
    """
    return Job(CHECK, directory, options or Options(), open_lines=_open_compbench_lines)


def _open_prompt_lines(images: Path, path: Path, progress: Progress) -> FileLines:
    lines = list(FileLines(path))
    with prefix_errors(str(path)):
        records = [line.decode() for line in lines]
        prompts = [
            validate_json(_PromptLine, record, line.origin).prompt for line, record in zip(lines, records, strict=True)
        ]
    if any("image" in record for record in records):
        raise InputError(f"the lines of {path} already have an `image`: omit --images")
    image_paths = find_prompt_images(images, prompts)
    if missing := [prompt for prompt, paths in zip(prompts, image_paths, strict=True) if not paths]:
        progress(
            f"skipping {len(missing):,} of {len(prompts):,} prompts with no image, such as {quote_text(missing[0])}"
        )
    expanded = (
        Line(line.number, json.dumps({"image": str(image), **record}))
        for line, record, paths in zip(lines, records, image_paths, strict=True)
        for image in paths
    )
    return FileLines(path, expanded)


def _open_compbench_lines(directory: Path, progress: Progress) -> DirectoryLines:
    names = [name for name, _ in walk_images(directory, scenes=False)]
    skipped = [name for name in names if parse_compbench_name(name) is None]
    if len(skipped) == len(names):
        raise InputError(f"{directory} is not in T2I-CompBench's layout: no image is named like PROMPT_000000.png")
    if skipped:
        progress(f"skipping {len(skipped):,} files not named like PROMPT_000000.png, such as {quote_text(skipped[0])}")
    return DirectoryLines(directory, filter(parse_compbench_name, names), _get_compbench_fields)


def _get_compbench_fields(image: str) -> dict[str, str | None]:
    parent = Path(image).parent
    directory = parent.parent if parent.name == "samples" else parent
    return {"prompt": parse_compbench_name(image), "directory": directory.as_posix()}
