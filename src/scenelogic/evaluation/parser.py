"""`eval parser`: trains a parser from a few programs and many answers, and tests it on other scenes' questions."""

import time
from collections import Counter
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from scenelogic.answering.learning import (
    ParserTrainer,
    QuestionExample,
    check_example,
    merge_vocabularies,
    score_parser,
)
from scenelogic.errors import InputError, prefix_errors, quote_text
from scenelogic.evaluation.metrics import Metrics, make_rate
from scenelogic.formats.clevr import ClevrDirectory, ClevrQuestion
from scenelogic.formats.records import read_json, validate_json
from scenelogic.language.clevr import parse_clevr_program
from scenelogic.perception.devices import choose_device
from scenelogic.progress import Progress, ignore_progress

_MAX_BYTES = 2**31
_TEST_SHARE = 0.2


class _Question(ClevrQuestion):
    template_filename: str = ""
    question_family_index: int = 0


class _QuestionsFile(BaseModel):
    questions: list[_Question]


def evaluate_parser(
    data: Path, *, programs: int = 270, seed: int = 0, device: str | None = None, progress: Progress = ignore_progress
) -> Metrics:
    """Train on the file with the most programs, and test on every file. A declined question counts as wrong."""
    rng, torch_device, dataset = np.random.default_rng(seed), choose_device(device), ClevrDirectory(data)
    files = _read_question_files(dataset)
    held_out = _choose_test_scenes(files, rng)
    train_rows = {name: [row for row in file if row.image_filename not in held_out] for name, file in files.items()}
    source = max(train_rows, key=lambda name: sum(bool(row.program) for row in train_rows[name]))
    supervised = _choose_programs(train_rows[source], programs, rng)
    load_scene = cache(lambda name: dataset.scenes[name].to_scene())

    def make_example(question: _Question, with_program: bool = False) -> QuestionExample:
        program = parse_clevr_program(question.program) if with_program else None
        return QuestionExample(
            question.question, load_scene(question.image_filename), str(question.answer_text), program
        )

    training = [make_example(row, index in supervised) for index, row in enumerate(train_rows[source])]
    test_rows = {name: [row for row in file if row.image_filename in held_out] for name, file in files.items()}
    tests = {name: list(map(make_example, rows)) for name, rows in test_rows.items() if rows}
    vocabulary = merge_vocabularies(sum(tests.values(), training))
    for example in training:
        with prefix_errors(f"{source}, {quote_text(example.question)}"):
            check_example(example, vocabulary)

    sections: dict[str, dict[str, Any]] = {}
    wall, cpu = time.perf_counter(), time.process_time()
    learner = ParserTrainer(training, vocabulary, seed=seed, device=torch_device, progress=progress)
    for title, stage in (("after_programs", learner.learn_programs), ("after_answers", learner.learn_answers)):
        stage()
        parser = learner.parser()
        sections[title] = {
            name: score_parser(parser, examples, vocabulary).to_json() for name, examples in tests.items()
        }
    timing = {"wall_seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}

    mode = Counter(example.answer for example in training).most_common(1)[0][0]
    texts = {example.question for example in training}
    answers = {name: [example.answer for example in test] for name, test in tests.items()}
    baseline = {name: make_rate(values.count(mode), len(values)) for name, values in answers.items()}
    repeats = {name: sum(example.question in texts for example in test) for name, test in tests.items()}
    setup = {
        "file": source,
        "questions": len(training),
        "programs": len(supervised),
        "families_with_a_program": len({_get_family(train_rows[source][index]) for index in supervised}),
        "test_scenes": len(held_out),
        "device": str(torch_device),
    }
    sections |= {"always_the_commonest_answer": baseline, "test_questions_worded_as_one_in_training": repeats}
    return Metrics(sections | {"training": setup, "time_to_train_and_mark": timing})


def _read_question_files(dataset: ClevrDirectory) -> dict[str, list[_Question]]:
    """Return each file's questions that have both a scene and an answer."""
    files = {}
    for path in sorted((dataset.root / "questions").rglob("[!.]*.json")):
        rows = validate_json(_QuestionsFile, read_json(path, _MAX_BYTES), str(path)).questions
        files[path.name] = [row for row in rows if row.answer is not None and row.image_filename in dataset.scenes]
    if not any(files.values()):
        raise InputError(f"{dataset.root} has no questions with answers and scenes: it needs questions/ and scenes/")
    return files


def _choose_test_scenes(files: dict[str, list[_Question]], rng: np.random.Generator) -> Collection[str]:
    """Return CLEVR's validation scenes if there are others to train on, or else a random fifth."""
    names = sorted({row.image_filename for file in files.values() for row in file})
    official = {name for name in names if "_val_" in name}
    if 0 < len(official) <= len(names) / 2:
        return official
    return {names[index] for index in rng.permutation(len(names))[: max(int(_TEST_SHARE * len(names)), 1)]}


def _get_family(question: _Question) -> tuple[str, int]:
    return question.template_filename, question.question_family_index


def _choose_programs(questions: list[_Question], count: int, rng: np.random.Generator) -> set[int]:
    """Sample `count` question indices, stratified by the generator's question families as in NS-VQA."""
    counts, ranks = Counter[tuple[str, int]](), {}
    for index in rng.permutation(len(questions)).tolist():
        if questions[index].program:
            counts[family := _get_family(questions[index])] += 1
            ranks[index] = counts[family]
    if not 1 <= count <= len(ranks):
        raise InputError(f"cannot train on {count:,} programs: the training questions have {len(ranks):,}")
    return set(sorted(ranks, key=lambda index: ranks[index])[:count])
