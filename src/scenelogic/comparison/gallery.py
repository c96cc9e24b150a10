"""Selects each generator's worst failures, and reads their evidence."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from scenelogic.errors import InputError
from scenelogic.formats.check_rows import CheckRow
from scenelogic.storage.fingerprints import LINE_HASH_LENGTH, matches_fingerprint

MAX_FAILURES = 6

type _Box = tuple[float, float, float, float]


class _Candidate(NamedTuple):
    metric: str
    value: float
    row: CheckRow


class _Evidence(msgspec.Struct):
    verdict: str
    id: int = 0
    text: str = ""
    reason: str = ""
    needs: list[int] = []
    boxes: list[_Box | None] = []


class _FailureRecord(msgspec.Struct):
    prompt: str
    verdict: str | None = None
    reason: str | None = None
    requirements: list[_Evidence] | None = None
    unchecked: list[str] | None = None
    vqa_list: list[tuple[str, str]] | None = None
    vqa_scores: list[float] | None = None


@dataclass(frozen=True)
class Failure:
    """An image that did not pass. `boxes` belong to the first of `reasons` that has any.

    `path` is None if no file has the content that was checked.
    """

    generator: str
    prompt: str
    image: str | None
    path: Path | None
    verdict: str | None
    metric: str
    value: float
    reasons: tuple[str, ...]
    boxes: tuple[_Box, ...]

    def to_json(self) -> dict[str, Any]:
        names = ("generator", "prompt", "image", "verdict", "metric", "value")
        return {name: getattr(self, name) for name in names} | {"reasons": list(self.reasons)}


class FailureSelector:
    """Keeps the `MAX_FAILURES` lowest rows of each generator, with at most one for each prompt."""

    def __init__(self) -> None:
        self._rows: dict[str, dict[str, _Candidate]] = defaultdict(dict)

    def add(self, generator: str, prompt: str, metric: str, value: float, row: CheckRow) -> None:
        rows = self._rows[generator]
        if prompt not in rows or value < rows[prompt].value:
            rows[prompt] = _Candidate(metric, value, row)
        if len(rows) > 20 * MAX_FAILURES:
            self._rows[generator] = self._select_lowest(generator)

    def list_failures(self, generator: str, image_directory: Path | None) -> list[Failure]:
        """Return the failures of `generator`, lowest first. Images are looked up in `image_directory` first."""
        return [_read_failure(generator, *item, image_directory) for item in self._select_lowest(generator).values()]

    def _select_lowest(self, generator: str) -> dict[str, _Candidate]:
        items = self._rows[generator].items()
        return dict(heapq.nsmallest(MAX_FAILURES, items, lambda item: (item[1].value, item[0])))


def _read_failure(generator: str, metric: str, value: float, row: CheckRow, image_directory: Path | None) -> Failure:
    try:
        record = msgspec.convert(row.decode_all_fields(), _FailureRecord)
    except msgspec.ValidationError as error:
        raise InputError(f"{row.origin} is not a row of `check`: {str(error)[:200]}") from None
    requirements = record.requirements or []
    failed_ids = {item.id for item in requirements if item.verdict == "fail"}
    unmet = [item for item in requirements if item.verdict != "pass" and failed_ids.isdisjoint(item.needs)]
    unmet.sort(key=lambda item: item.verdict != "fail")
    reasons = [f"{item.verdict}: {item.text} ({item.reason})" for item in unmet]
    if not reasons and record.reason:
        reasons.append(record.reason)
    else:
        reasons += [f"not checked: {text}" for text in record.unchecked or ()]
    if metric.startswith("soft_tifa"):
        questions = sorted(zip(record.vqa_scores or (), record.vqa_list or (), strict=False))
        reasons[:0] = [f"{text} P({answer}) = {score:.2f}" for score, (text, answer) in questions if score < 0.5]
    boxes = next((tuple(filter(None, item.boxes)) for item in unmet if any(item.boxes)), ())
    image = row.fields.get("image") or row.fields.get("filename")
    path = next(_find_images(row, str(image), image_directory), None) if image else None
    return Failure(
        generator, record.prompt, image and str(image), path, record.verdict, metric, value, tuple(reasons), boxes
    )


def _find_images(row: CheckRow, image: str, image_directory: Path | None) -> Iterator[Path]:
    """Yield the files that may be the row's image, and that have the fingerprint in its key, if it has one."""
    fingerprint = (row.fields.get("key") or "")[LINE_HASH_LENGTH:]
    candidates = [image_directory / image, image_directory / Path(image).name] if image_directory else []
    candidates += map(Path, filter(None, [row.fields.get("image_path"), row.path and row.path.parent / image, image]))
    for path in candidates:
        if path.is_file() and (not fingerprint or matches_fingerprint(path, fingerprint)):
            yield path.absolute()
