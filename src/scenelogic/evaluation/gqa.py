"""`eval gqa`: accuracy and speed on GQA's questions, beside the bare vision-language model."""

import statistics
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from scenelogic.answering import Answer
from scenelogic.api import Options, ask, factories
from scenelogic.errors import InputError
from scenelogic.evaluation.memory import get_peak_bytes
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.evaluation.photos import PhotoQuestion, group_questions, is_held_out
from scenelogic.evaluation.timing import time_call
from scenelogic.progress import Progress, ignore_progress

_HIGH_CONFIDENCE = 0.8


class _Question(PhotoQuestion):
    kind: str | None = None


def evaluate_gqa(
    data: Path,
    options: Options,
    *,
    limit: int | None = None,
    baseline: bool = True,
    progress: Progress = ignore_progress,
) -> Metrics:
    """Ask the questions of the held-out images in `data`, and score the answers by exact match.

    The cache starts empty. The first image, whose time includes loading the models, is left out of the times.

    Args:
        data: JSON Lines with `image`, `question`, `answer` and optionally `kind`, or the directory of testdev.jsonl.
        options: The models to use.
        limit: The maximum number of images.
        baseline: Whether to ask SmolVLM2 through plain transformers too.
        progress: Receives a line for each image.
    """
    path = data if data.suffix == ".jsonl" else data / "testdev.jsonl"
    groups = group_questions(path, _Question).items()
    by_image = dict(islice(((image, questions) for image, questions in groups if is_held_out(image)), limit))
    if len(by_image) < 2:
        raise InputError(f"{path} must have at least two held-out images, whose names have an odd first SHA-256 byte")
    counter = RateCounter()
    with tempfile.TemporaryDirectory() as directory:
        answer = partial(ask, options=replace(options, cache=directory))
        timings = _time_answers(by_image, answer, partial(_record_ours, counter), progress)
    speed = {
        "mean_question_seconds": statistics.fmean(seconds for image in timings for seconds in image),
        "first_question_seconds": statistics.fmean(image[0] for image in timings),
        "peak_memory_mb": get_peak_bytes() / 2**20,
    }
    if baseline:
        from scenelogic.evaluation.plain_vlm import PlainVlm

        model, record = PlainVlm(factories.get_device(options.device)), partial(_record_answer, counter, "baseline")
        timings = _time_answers(by_image, model.answer_question, record, lambda line: progress(f"baseline: {line}"))
        seconds = statistics.fmean(image[0] for image in timings)
        speed |= {"baseline_question_seconds": seconds, "mean_times_faster": seconds / speed["mean_question_seconds"]}
    return Metrics({**counter.get_rates(sort=True), "speed": speed})


def _time_answers[T](
    by_image: dict[Path, list[_Question]],
    answer: Callable[[Path, str], T],
    record: Callable[[_Question, T], None],
    progress: Progress,
) -> list[list[float]]:
    """Answer and record every question, and return the seconds per question for each image after the first."""
    timings: list[list[float]] = [[] for _ in by_image]
    for index, (image, questions) in enumerate(by_image.items()):
        progress(f"image {index + 1} of {len(by_image)}")
        for question in questions:
            result, seconds = time_call(partial(answer, image, question.question))
            timings[index].append(seconds)
            record(question, result)
    return timings[1:]


def _record_ours(counter: RateCounter, question: _Question, answer: Answer) -> None:
    _record_answer(counter, "scenelogic", question, (answer.answer, answer.confidence))
    method = _classify_method(answer)
    for name in ("program_with_objects", "program_without_objects", "whole_image", "no_answer"):
        counter.add(f"method: {name}", "share_of_questions", name == method)
    counter.add(f"method: {method}", "right", answer.answer == question.answer)


def _record_answer(counter: RateCounter, system: str, question: _Question, result: tuple[str | None, float]) -> None:
    answer, confidence = result
    is_correct, is_confident = answer == question.answer, confidence >= _HIGH_CONFIDENCE
    counter.add("all_questions", system, is_correct)
    counter.add("confidence_of_0.8_or_more: share", system, is_confident)
    counter.add("confidence_of_0.8_or_more: right", system, is_correct and is_confident, is_confident)
    if question.kind:
        counter.add(f"type: {question.kind}", system, is_correct)


def _classify_method(answer: Answer) -> str:
    if answer.status != "ok":
        return "no_answer"
    if answer.method == "whole_image":
        return "whole_image"
    return "program_with_objects" if any(step.objects for step in answer.steps) else "program_without_objects"
