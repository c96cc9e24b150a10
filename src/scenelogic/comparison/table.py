"""Collects the rows of `check` into columns, in one pass."""

import json
import math
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

from scenelogic.comparison.gallery import FailureSelector
from scenelogic.comparison.skills import get_skill
from scenelogic.errors import InputError, quote_text, suggest_name
from scenelogic.formats.benchmark_images import normalize_prompt
from scenelogic.formats.check_rows import CheckRow, RowSource, read_check_rows
from scenelogic.storage.fingerprints import LINE_HASH_LENGTH

MAX_GENERATORS = 100
# In order of preference. "pass_rate" is 1 for a row whose verdict is "pass", and otherwise 0.
METRICS = ("soft_tifa_gm", "soft_tifa_am", "probability", "score", "pass_rate")

_DEFAULT_FIELD = "generator"


class SkillScores:
    """Parallel columns, with an entry for each requirement or question. `rows` holds indices of rows."""

    def __init__(self) -> None:
        self.rows: list[int] = []
        self.skills: list[str] = []
        self.probabilities: list[float | None] = []
        self.passes: list[bool] = []


class RowTable:
    """The columns of the rows that are not errors. A missing number is None.

    Args:
        source: The rows.
        by: The field that names a row's generator. The default is `generator` if the first row has it, and otherwise
            the name of the row's file.
        metric: A field that every row must have as a number, or None.

    Raises:
        InputError: There is no row with a result, or a row lacks `by`, `metric` or a prompt.
    """

    def __init__(self, source: RowSource, by: str | None, metric: str | None) -> None:
        self.by, self._metric = by, metric
        self.notes: list[str] = []
        self.generators: list[str] = []
        self.prompts: list[str] = []
        self.image_ids: list[int] = []
        """Equal for duplicates: rows with the same generator, prompt and image."""
        self.ratings: list[float | None] = []
        self.metrics: dict[str, list[float | None]] = {name: [] for name in (metric, *METRICS) if name}
        self.requirements, self.questions = SkillScores(), SkillScores()
        self.prompt_texts: dict[str, str] = {}
        """The first spelling of each normalised prompt in `prompts`."""
        self.error_counts = Counter[str | None]()
        self.failures = FailureSelector()
        self._image_ids: dict[object, int] = {}
        self._normalize_prompt = lru_cache(None)(self._register_prompt)
        self._known_generators: set[str] = set()
        self._invalid_ratings: list[str] = []
        self._add_rows(read_check_rows(source, filter(None, (by or _DEFAULT_FIELD, metric)), self.notes.append))

    def _add_rows(self, source: Iterable[CheckRow]) -> None:
        rows, leading_errors = iter(source), []
        for first in rows:
            if first.fields.get("status") != "error":
                break
            leading_errors.append(first)
        else:
            detail = f": all {len(leading_errors):,} are errors. {_describe_error(first)}" if leading_errors else ""
            raise InputError(f"there are no rows to compare{detail}")
        if self.by is None and _DEFAULT_FIELD in first.fields:
            self.by = _DEFAULT_FIELD
        first_error = None
        file_generators: dict[Path | None, object] = {}
        for row in chain(leading_errors, [first], rows):
            if row.fields.get("status") == "error":
                self.error_counts[self._get_generator(row)] += 1
                first_error = first_error or row
                continue
            generator = row.fields.get(_DEFAULT_FIELD)
            if self.by is None and file_generators.setdefault(row.path, generator) != generator:
                # Grouping by file would merge generators. This raises, since the first row lacks the field.
                self.by = _DEFAULT_FIELD
                self._require_generator(first)
            self._add_row(row)
        if first_error:
            self.notes.append(f"excluded error rows: {self.error_counts.total():,}. {_describe_error(first_error)}")
        if self._invalid_ratings:
            count, example = len(self._invalid_ratings), self._invalid_ratings[0]
            self.notes.append(f"ignored ratings that are not numbers: {count:,}, such as {example}")

    def _add_row(self, row: CheckRow) -> None:
        fields, index = row.fields, len(self.prompts)
        verdict = fields.get("verdict")
        if verdict is None and isinstance(fields.get("correct"), bool):
            verdict = "pass" if fields["correct"] else "fail"
        if verdict:
            fields["pass_rate"] = float(verdict == "pass")
        metric, value = self._get_metric(row)
        if not fields.get("prompt"):
            raise InputError(f"{row.origin} has no `prompt`")
        generator, prompt = self._require_generator(row), self._normalize_prompt(fields["prompt"])
        self.generators.append(generator)
        self.prompts.append(prompt)
        self.image_ids.append(self._image_ids.setdefault((generator, prompt, _identify_image(fields) or index), index))
        self.ratings.append(self._parse_rating(row))
        for name, column in self.metrics.items():
            column.append(value if name == self._metric else fields.get(name))
        self._add_skills(index, fields, verdict)
        if verdict in ("fail", "unsure") or (value < 0.5 and (not verdict or metric.startswith("soft_tifa"))):
            self.failures.add(generator, prompt, metric, value, row)

    def _get_metric(self, row: CheckRow) -> tuple[str, float]:
        """Return the name and value of the requested metric, or else of the first of `METRICS` that `row` has."""
        if self._metric:
            if (value := _parse_number(row.fields.get(self._metric))) is None or math.isnan(value):
                hint = suggest_name(self._metric, {*METRICS, *row.decode_all_fields()} - {self._metric})
                raise InputError(f"{row.origin} has no number in the field {quote_text(self._metric)}{hint}")
            return self._metric, value
        for name in METRICS:
            if (value := row.fields.get(name)) is not None:
                return name, value
        raise InputError(
            f"{row.origin} is not a row of `check`, as it has no `verdict`: write the rows with "
            "`scenelogic check --batch FILE.jsonl -o ROWS.jsonl`"
        )

    def _register_prompt(self, text: str) -> str:
        self.prompt_texts.setdefault(prompt := normalize_prompt(text), text)
        return prompt

    def _get_generator(self, row: CheckRow) -> str | None:
        if self.by is None:
            return _get_file_label(row.path)
        value = row.fields.get(self.by)
        if isinstance(value, str):
            return value.strip() or None
        # A table library may write 7 as 7.0 in one file only.
        value = int(value) if isinstance(value, float) and value.is_integer() else value
        return json.dumps(value) if isinstance(value, int | float) and value == value else None

    def _require_generator(self, row: CheckRow) -> str:
        if (generator := self._get_generator(row)) is None:
            by, fields = str(self.by), row.decode_all_fields()
            if by in fields:
                raise InputError(f"{row.origin}: the field {quote_text(by)} must be a name or a number")
            names = [name for name, value in fields.items() if isinstance(value, str | int | float)]
            raise InputError(
                f"{row.origin} has no field {quote_text(by)}{suggest_name(by, names)}: add it to the lines of "
                f"`check --batch`, or omit --by and give one file for each generator. It has {', '.join(names)[:300]}"
            )
        self._known_generators.add(generator)
        if len(self._known_generators) > MAX_GENERATORS:
            raise InputError(f"`{self.by or 'file'}` has more than the limit of {MAX_GENERATORS} values")
        return generator

    def _parse_rating(self, row: CheckRow) -> float | None:
        if (value := row.fields.get("rating")) is None:
            return None
        if (rating := _parse_number(value)) is None:
            self._invalid_ratings.append(f"{quote_text(str(value))} at {row.origin}")
        return rating

    def _add_skills(self, index: int, fields: dict[str, Any], verdict: str | None) -> None:
        if requirements := fields.get("requirements"):
            scores = self.requirements
            scores.rows += [index] * len(requirements)
            scores.skills += [get_skill(item.kind, item.attribute, item.wanted) for item in requirements]
            scores.probabilities += [item.probability for item in requirements]
            scores.passes += [item.verdict == "pass" for item in requirements]
        elif "correct" in fields and isinstance(fields.get("tag"), str):
            scores = self.requirements
            scores.rows.append(index)
            scores.skills.append(fields["tag"])
            scores.probabilities.append(None)
            scores.passes.append(verdict == "pass")
        skills, probabilities = fields.get("skills"), fields.get("vqa_scores")
        if probabilities and isinstance(skills, list) and len(skills) == len(probabilities):
            self.questions.rows += [index] * len(skills)
            self.questions.skills += map(str, skills)
            self.questions.probabilities += probabilities


@lru_cache(maxsize=MAX_GENERATORS)
def _get_file_label(path: Path | None) -> str:
    """Return `path` without `.jsonl`. The directory is kept, since `a/rows.jsonl` and `b/rows.jsonl` must differ."""
    return path.as_posix().removesuffix(".jsonl") if path else "rows"


def _identify_image(fields: dict[str, Any]) -> tuple[str, str] | None:
    """Return the image's name with its fingerprint or, if the row has none, with its absolute path."""
    name = fields.get("image") or fields.get("filename")
    fingerprint = (fields.get("key") or "")[LINE_HASH_LENGTH:]
    return (str(name), fingerprint or fields.get("image_path") or "") if name else None


def _parse_number(value: Any) -> float | None:
    """Return a number, a numeral or the mean of a list of those. A blank is NaN, and an invalid value is None."""
    if value is None or value in ("", []):
        return math.nan
    try:
        number = fmean(map(float, value)) if isinstance(value, list) else float(value)
    except TypeError, ValueError, OverflowError:
        return None
    return None if abs(number) > 1e100 else number


def _describe_error(row: CheckRow) -> str:
    return f"The first is {row.origin}: {str(row.decode_all_fields().get('reason'))[:200]}"
