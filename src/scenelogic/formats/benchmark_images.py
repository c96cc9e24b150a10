"""Finds the images that were generated for a benchmark's prompts."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath

from scenelogic.errors import InputError
from scenelogic.formats.directories import walk_images
from scenelogic.formats.records import read_json, validate_json

_MAX_MAPPING_BYTES = 2**28
_COMPBENCH_STEM = re.compile(r"(.*\S.*)_[0-9]+", re.DOTALL)


def normalize_prompt(prompt: str) -> str:
    """Return a key that ignores case, spacing, a final full stop and Unicode composition, as file names may."""
    return " ".join(unicodedata.normalize("NFC", prompt).casefold().split()).removesuffix(".")


def parse_compbench_name(name: str) -> str | None:
    """Return the prompt in a T2I-CompBench file name, `PROMPT_000000.png`, or None if `name` has another form."""
    match = _COMPBENCH_STEM.fullmatch(PurePath(name).stem)
    return match[1] if match else None


def find_prompt_images(source: Path, prompts: Sequence[str], names: Sequence[str] | None = None) -> list[list[Path]]:
    """Return the absolute paths of each prompt's images. A list is empty if `source` has none for that prompt.

    Args:
        source: GenEval 2's JSON object from prompts to paths, or a directory. Images in a directory, or else in its
            subdirectory `samples`, are named `PROMPT_000000.png`, `PROMPT.png` or `NAME.png`.
        prompts: The prompts, in the order of the benchmark's file.
        names: Each prompt's NAME. The default is its index. Leading zeros are ignored.

    Raises:
        InputError: `source` cannot be read, has no image of any prompt, or numbers its images from 1.
    """
    if os.path.isdir(source):  # noqa: PTH112 (Path.is_dir can raise)
        paths = _search_directory(source, prompts, names or [str(index) for index in range(len(prompts))])
        layout = "name them PROMPT_000000.png, or by the prompt's index, as in 00000.png"
    else:
        paths, layout = _read_mapping(source, prompts), "its keys must be the prompts"
    if not any(paths):
        raise InputError(f"{source} has no image for any of the {len(prompts):,} prompts: {layout}")
    return [[path.absolute() for path in group] for group in paths]


def _read_mapping(path: Path, prompts: Sequence[str]) -> list[list[Path]]:
    mapping = validate_json(dict[str, str | list[str]], read_json(path, _MAX_MAPPING_BYTES), str(path))
    names = {prompt: [value] if isinstance(value, str) else value for prompt, value in mapping.items()}
    # GenEval 2's script resolves paths against the working directory; batch files, against their own directory.
    is_local = any(os.path.isfile(path.parent / name) for group in names.values() for name in group)  # noqa: PTH113
    directory = path.parent if is_local else Path()
    names = {normalize_prompt(prompt): group for prompt, group in names.items()} | names
    return [
        [directory / name for name in names.get(prompt) or names.get(normalize_prompt(prompt), [])]
        for prompt in prompts
    ]


def _search_directory(directory: Path, prompts: Sequence[str], names: Sequence[str]) -> list[list[Path]]:
    directory = directory / "samples" if os.path.isdir(directory / "samples") else directory  # noqa: PTH112
    by_prompt, by_name = defaultdict(list), defaultdict(list)
    for path in (directory / name for name, _ in walk_images(directory, scenes=False) if "/" not in name):
        by_prompt[normalize_prompt(parse_compbench_name(path.name) or path.stem)].append(path)
        by_name[_strip_zeros(path.stem)].append(path)
    names = [_strip_zeros(name) for name in names]
    if names[:2] == ["0", "1"] and "0" not in by_name and "1" in by_name:
        raise InputError(f"{directory} has {by_name['1'][0].name} but no image 0: number the prompts from 0")
    return [by_prompt[normalize_prompt(prompt)] or by_name[name] for prompt, name in zip(prompts, names, strict=True)]


def _strip_zeros(name: str) -> str:
    return name.lstrip("0") or "0" if name.isdecimal() else name
