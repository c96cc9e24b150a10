"""The prompt files of GenEval and GenEval 2 (.jsonl), ConceptMix (.json), T2I-CompBench (.txt) and DSG (.csv)."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from scenelogic.errors import InputError
from scenelogic.formats.files import read_text
from scenelogic.formats.geneval import GenEvalSpec
from scenelogic.formats.geneval2 import GenEval2Record
from scenelogic.formats.records import iter_json_lines, read_json, validate_json

PROMPT_SUFFIXES = (".jsonl", ".json", ".txt", ".csv")

_MAX_BYTES = 2**28


class PromptQuestion(NamedTuple):
    id: int
    text: str
    parents: tuple[int, ...] = ()


@dataclass(frozen=True)
class PromptRecord:
    """A prompt. `name` is the stem of its image, and `concepts` pairs ConceptMix's categories with their values."""

    name: str
    text: str
    truth: GenEvalSpec | None = None
    concepts: tuple[tuple[str, str], ...] = ()
    questions: tuple[PromptQuestion, ...] = ()
    vqa_list: tuple[tuple[str, str], ...] = ()


class _ConceptMixRecord(BaseModel):
    index: int
    sentence: str
    categories: list[str]
    skills: list[str]
    question: list[str] = []


class _DsgRow(BaseModel):
    item_id: str
    text: str
    proposition_id: int
    dependency: str
    question_natural_language: str


def read_prompts(path: Path) -> list[PromptRecord]:
    if path.suffix not in PROMPT_SUFFIXES:
        raise InputError(f"{path} is not a prompt file: those end in {', '.join(PROMPT_SUFFIXES)}")
    if path.suffix == ".jsonl":
        items = iter_json_lines(path, dict[str, Any], _MAX_BYTES)
        prompts = [_convert_geneval(f"{index:05}", *item) for index, item in enumerate(items)]
    elif path.suffix == ".json":
        records = validate_json(list[_ConceptMixRecord], read_json(path, _MAX_BYTES), str(path))
        prompts = [_convert_concept_mix(record) for record in records]
    elif path.suffix == ".csv":
        prompts = _read_dsg(path)
    else:
        lines = filter(None, map(str.strip, read_text(path, _MAX_BYTES).splitlines()))
        prompts = [PromptRecord(f"{index:05}", line) for index, line in enumerate(lines)]
    if not prompts:
        raise InputError(f"{path} has no prompts")
    return prompts


def _convert_geneval(name: str, origin: str, data: dict[str, Any]) -> PromptRecord:
    if "vqa_list" in data:
        record = validate_json(GenEval2Record, data, origin)
        return PromptRecord(name, record.prompt, vqa_list=tuple(record.vqa_list))
    truth = validate_json(GenEvalSpec, data, origin)
    return PromptRecord(name, truth.prompt, truth)


def _convert_concept_mix(record: _ConceptMixRecord) -> PromptRecord:
    texts = filter(None, map(str.strip, record.question))
    questions = tuple(PromptQuestion(number, text) for number, text in enumerate(texts, 1))
    concepts = tuple(zip(record.categories, record.skills, strict=False))
    return PromptRecord(f"{record.index:05}", record.sentence, concepts=concepts, questions=questions)


def _read_dsg(path: Path) -> list[PromptRecord]:
    items: dict[tuple[str, str], list[PromptQuestion]] = {}
    try:
        rows = list(csv.DictReader(io.StringIO(read_text(path, _MAX_BYTES))))
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}") from None
    for number, raw in enumerate(rows, 1):
        row = validate_json(_DsgRow, raw, f"{path}, row {number}")
        # A dependency of 0 stands for none.
        parents = tuple(filter(None, map(int, re.findall(r"\d{1,9}", row.dependency))))
        question = PromptQuestion(row.proposition_id, row.question_natural_language, parents)
        items.setdefault((row.item_id, row.text), []).append(question)
    return [PromptRecord(name, text, questions=tuple(questions)) for (name, text), questions in items.items()]
