"""GenEval's prompt metadata, its directories of samples, its results file and its summary."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, Field, model_validator

from scenelogic.errors import InputError, translate_os_errors
from scenelogic.formats.records import read_json, validate_json
from scenelogic.storage import write_file


class GenEvalClause(BaseModel):
    """A required or excluded object class. `position` is a relation to an earlier clause of `include`."""

    name: str = Field(alias="class", pattern=r"\w")
    count: int = Field(ge=1, le=1000)
    color: str | None = None
    position: tuple[Literal["left of", "right of", "above", "below"], int] | None = None


class GenEvalSpec(BaseModel):
    """A prompt's specification. An image needs at least each count in `include`, and fewer than each in `exclude`."""

    tag: str
    prompt: str
    include: list[GenEvalClause] = Field(min_length=1)
    exclude: list[GenEvalClause] = []

    @model_validator(mode="after")
    def _check_positions(self) -> Self:
        if any(clause.position and not 0 <= clause.position[1] < index for index, clause in enumerate(self.include)):
            raise ValueError("a position must give the index of an earlier clause")
        return self


class GenEvalSample(NamedTuple):
    """A generated image and its specification. `metadata` is the raw JSON of `truth`."""

    path: Path
    truth: GenEvalSpec
    metadata: dict[str, Any]


def read_samples(root: Path) -> list[GenEvalSample]:
    """Return each image like `root`/00000/samples/0000.png, with its `root`/00000/metadata.jsonl."""
    samples = []
    with translate_os_errors("read", root):
        directories = sorted(path for path in root.iterdir() if path.name.isdigit() and path.is_dir())
    for directory in directories:
        metadata = read_json(directory / "metadata.jsonl", 2**20)
        truth = validate_json(GenEvalSpec, metadata, str(directory / "metadata.jsonl"))
        with translate_os_errors("read", directory / "samples"):
            paths = sorted(path for path in (directory / "samples").iterdir() if re.fullmatch(r"\d+\.png", path.name))
        if not paths:
            raise InputError(f"{directory / 'samples'} has no images named like 0000.png")
        samples += [GenEvalSample(path, truth, metadata) for path in paths]
    if not samples:
        raise InputError(f"{root} is not in GenEval's layout: 00000/metadata.jsonl and 00000/samples/0000.png")
    return samples


def make_result_row(sample: GenEvalSample, verdict: str, reason: str, details: dict[str, Any]) -> dict[str, Any]:
    """Return a row with GenEval's keys, and `verdict`, which distinguishes "unsure" from "fail"."""
    return {
        "filename": str(sample.path),
        "tag": sample.truth.tag,
        "prompt": sample.truth.prompt,
        "correct": verdict == "pass",
        "reason": reason,
        "metadata": json.dumps(sample.metadata),
        "details": json.dumps(details),
        "verdict": verdict,
    }


def write_results(rows: Sequence[dict[str, Any]], path: Path) -> None:
    write_file(path, "".join(json.dumps(row) + "\n" for row in rows).encode())


@dataclass(frozen=True)
class GenEvalSummary:
    """The metrics of GenEval's `summary_scores.py`. `str` formats them in its layout."""

    rows: Sequence[dict[str, Any]]

    def _group_by(self, key: str) -> dict[str, list[bool]]:
        groups = defaultdict(list)
        for row in self.rows:
            groups[row[key]].append(row["correct"])
        return groups

    def to_json(self) -> dict[str, Any]:
        prompts, tasks = self._group_by("metadata"), {tag: fmean(group) for tag, group in self._group_by("tag").items()}
        return {
            "status": "ok",
            "reason": None,
            "images": len(self.rows),
            "prompts": len(prompts),
            "correct_images": fmean(row["correct"] for row in self.rows),
            "correct_prompts": fmean(map(any, prompts.values())),
            "unsure_images": sum(row["verdict"] == "unsure" for row in self.rows),
            "tasks": tasks,
            "overall": fmean(tasks.values()),
        }

    def __str__(self) -> str:
        metrics = self.to_json()
        lines = ["Summary", "=======", f"Total images: {metrics['images']}", f"Total prompts: {metrics['prompts']}"]
        lines += [f"% correct {name}: {metrics[f'correct_{name}']:.2%}" for name in ("images", "prompts")]
        lines += ["", "Task breakdown", "=============="]
        for tag, group in self._group_by("tag").items():
            lines.append(f"{tag:<16} = {fmean(group):.2%} ({sum(group)} / {len(group)})")
        return "\n".join([*lines, "", f"Overall score (avg. over tasks): {metrics['overall']:.5f}"])
