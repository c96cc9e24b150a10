"""`eval photos`: the accuracy and latency of counting in real photos."""

import hashlib
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from scenelogic.api import Options, ask, see
from scenelogic.backends.hub import load_pretrained
from scenelogic.errors import InputError
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.evaluation.timing import time_call
from scenelogic.formats.pictures import read_picture
from scenelogic.formats.records import read_json_lines
from scenelogic.progress import Progress, ignore_progress

_PLAIN_DETR = "facebook/detr-resnet-50"
_HIGH_CONFIDENCE = 0.9


class PhotoQuestion(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    image: str
    question: str
    answer: str


def evaluate_photos(data: Path, options: Options, progress: Progress = ignore_progress) -> Metrics:
    """Ask the questions of `data`/counting.jsonl. An unanswered question counts as wrong.

    The default detector was calibrated on half of the validation photos, so each half is also reported separately.
    """
    photos, counter = group_questions(data, PhotoQuestion), RateCounter()
    for number, (path, questions) in enumerate(photos.items(), 1):
        scene = see(path, options)
        for question in questions:
            result = ask(scene, question.question, options)
            answer, is_sure = result.answer, result.confidence >= _HIGH_CONFIDENCE
            for section in ("all_photos", "held_out_half" if is_held_out(path) else "fitted_half"):
                counter.add(section, "right", answer == question.answer)
                counter.add(section, "unanswered", answer is None)
                counter.add(section, "confident", is_sure)
                counter.add(section, "right_when_confident", is_sure and answer == question.answer, is_sure)
                counter.add(section, "baseline_always_1", question.answer == "1")
            band = question.answer if question.answer in ("0", "1", "2") else "more"
            counter.add("right_by_true_count", band, answer == question.answer)
        if number % 20 == 0:
            progress(f"{number:,} of {len(photos):,} photos")
    rates = counter.get_rates(sort=True)
    return Metrics(rates | {"right_by_true_count": dict(sorted(rates["right_by_true_count"].items()))})


def measure_photo_speed(
    data: Path, options: Options, progress: Progress = ignore_progress, photos: int = 10
) -> Metrics:
    """Measure the median time from a photo's file to an answer, and that of plain DETR in transformers, on the CPU.

    The cache starts empty. The two alternate on each photo, after one warm-up photo.
    """
    chosen = list(group_questions(data, PhotoQuestion).items())[: photos + 1]
    if len(chosen) < 2:
        raise InputError(f"timing needs questions on at least two photos in {data}")
    plain, times = _load_plain_detr(), []
    with tempfile.TemporaryDirectory() as directory:
        options = replace(options, device="cpu", cache=directory)
        for number, (path, questions) in enumerate(chosen):
            progress(f"timing: photo {number} of {len(chosen) - 1}" if number else "timing: warming up")
            first, second = (partial(ask, path, questions[index].question, options) for index in (0, -1))
            times.append([1000 * time_call(job)[1] for job in (partial(plain, path), first, second)])
    baseline, first_time, second_time = map(statistics.median, zip(*times[1:], strict=True))
    metrics = {
        "photos": len(times) - 1,
        "plain_detr_ms": baseline,
        "first_question_ms": first_time,
        "second_question_ms": second_time,
        "times_faster_than_plain_detr": baseline / first_time,
    }
    return Metrics({"photo_file_to_answer": metrics})


def is_held_out(photo: Path) -> bool:
    """Return whether `photo` is in the half of a validation set on which no constant was fitted."""
    return hashlib.sha256(photo.name.encode(errors="surrogatepass")).digest()[0] % 2 == 1


def group_questions[Q: PhotoQuestion](data: Path, model: type[Q]) -> dict[Path, list[Q]]:
    """Read the questions in the file `data`, or in `data`/counting.jsonl, grouped by the path of their image."""
    path, photos = data if data.suffix == ".jsonl" else data / "counting.jsonl", defaultdict(list)
    for question in read_json_lines(path, model):
        photos[path.parent / question.image].append(question)
    return photos


def _load_plain_detr() -> Callable[[Path], object]:
    import torch
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    model = load_pretrained(AutoModelForObjectDetection, _PLAIN_DETR)
    processor = load_pretrained(AutoImageProcessor, _PLAIN_DETR)

    def detect(path: Path) -> object:
        image = read_picture(path)
        with torch.inference_mode():
            outputs = model(**processor(images=image, return_tensors="pt"))
        return processor.post_process_object_detection(outputs, target_sizes=[image.shape[:2]])

    return detect
