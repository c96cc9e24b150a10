"""`eval check` on judged images: agreement with ratings, labels or caption pairs, and speed, beside VQAScore."""

import hashlib
import math
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel

from scenelogic.api import Options, check, factories
from scenelogic.backends.hub import get_model_identity
from scenelogic.backends.vlm_labeller import DEFAULT_VLM
from scenelogic.errors import InputError, translate_os_errors
from scenelogic.evaluation.annotated_prompts import derive_prompts
from scenelogic.evaluation.find_accuracy import group_boxes
from scenelogic.evaluation.metrics import Metrics, make_rate
from scenelogic.evaluation.photos import is_held_out
from scenelogic.evaluation.timing import time_call
from scenelogic.formats.coco import read_coco
from scenelogic.formats.records import read_json_lines
from scenelogic.progress import Progress
from scenelogic.storage.cache import hash_content

if TYPE_CHECKING:
    from scenelogic.evaluation.plain_vlm import PlainVlm

_HIGH_RATING, _LOW_RATING = 4, 2.5
_TIMED_IMAGES, _TIMED_FURTHER_PROMPTS = 8, 3


class Judgement(NamedTuple):
    probability: float
    passes: bool


# The judgement of each prompt, by image name and prompt.
type Judgements = Mapping[tuple[str, str], Judgement]


class _PromptedImage(BaseModel):
    image: str
    prompt: str

    @property
    def prompts(self) -> tuple[str, ...]:
        return (self.prompt,)

    @property
    def is_held_out(self) -> bool:
        return hashlib.sha256(self.prompt.encode()).digest()[0] % 2 == 1


class LabelledImage(_PromptedImage):
    """A line of labels.jsonl."""

    label: Literal["pass", "fail", "unclear"]


class _AnnotatedImage(LabelledImage):
    """A prompt that was derived from a photo's annotations."""

    @property
    def is_held_out(self) -> bool:
        return is_held_out(Path(self.image))


class _RatedImage(_PromptedImage):
    rating: float


class _CaptionPair(BaseModel):
    image: str
    true: str
    false: str

    @property
    def prompts(self) -> tuple[str, ...]:
        return self.true, self.false

    @property
    def is_held_out(self) -> bool:
        return is_held_out(Path(self.image))


def _score_labels(rows: Sequence[LabelledImage], judgements: Judgements) -> dict[str, Any]:
    metrics: dict[str, Any] = {}
    for label in ("pass", "fail"):
        if passes := [judgements[row.image, row.prompt].passes for row in rows if row.label == label]:
            metrics[f"labelled_{label}"] = make_rate(passes.count(label == "pass"), len(passes))
    errors = [judgements[row.image, row.prompt].probability - (row.label == "pass") for row in rows]
    balanced_accuracy = fmean(rate["accuracy"] for rate in metrics.values())
    return metrics | {"balanced_accuracy": balanced_accuracy, "Brier_score": fmean(error**2 for error in errors)}


def _score_ratings(rows: Sequence[_RatedImage], judgements: Judgements) -> dict[str, Any]:
    from scipy.stats import spearmanr

    ratings, results = [row.rating for row in rows], [judgements[row.image, row.prompt] for row in rows]
    probabilities = [result.probability for result in results]
    is_defined = len(set(ratings)) > 1 and len(set(probabilities)) > 1
    metrics = {"images": len(rows), "Spearman": float(spearmanr(probabilities, ratings)[0]) if is_defined else None}
    bands = {"passes,_rated_4_or_more": (_HIGH_RATING, math.inf), "passes,_2.5_or_less": (-math.inf, _LOW_RATING)}
    rates = {}
    for name, (low, high) in bands.items():
        if passes := [result.passes for result, rating in zip(results, ratings, strict=True) if low <= rating <= high]:
            rates[name] = make_rate(sum(passes), len(passes))
    return metrics | rates


def _score_pairs(rows: Sequence[_CaptionPair], judgements: Judgements) -> dict[str, Any]:
    pairs = [(judgements[row.image, row.true], judgements[row.image, row.false]) for row in rows]
    return {
        "true_caption_more_probable": make_rate(sum(a.probability > b.probability for a, b in pairs), len(pairs)),
        "true_caption_passes": make_rate(sum(true.passes for true, _ in pairs), len(pairs)),
        "false_caption_passes": make_rate(sum(false.passes for _, false in pairs), len(pairs)),
    }


# For each file name, the model of its lines and the function that scores them.
_FORMATS: dict[str, tuple[Any, Callable[[Any, Judgements], dict[str, Any]]]] = {
    "labels.jsonl": (LabelledImage, _score_labels),
    "ratings.jsonl": (_RatedImage, _score_ratings),
    "sugarcrepe.jsonl": (_CaptionPair, _score_pairs),
    "instances.json": (_AnnotatedImage, _score_labels),
}


def find_judged_file(data: Path) -> Path | None:
    """Return the file of labels, ratings, caption pairs or boxes that `data` is or contains, or None."""
    with translate_os_errors("read", data):
        paths = [data] if data.name in _FORMATS else [data / name for name in _FORMATS]
        return next((path for path in paths if path.is_file()), None)


def measure_agreement(path: Path, options: Options, baseline: bool, limit: int | None, progress: Progress) -> Metrics:
    """Score `check`, and with `baseline` also VQAScore, on the first `limit` lines of the file at `path`.

    No constant was fitted on the held-out half, which is split by prompt, or by photo for caption pairs and boxes.
    """
    rows = _read_rows(path)[:limit]
    # Prompts of one image are consecutive, so that the image is encoded once.
    pairs = sorted({(row.image, prompt) for row in rows for prompt in row.prompts})
    judges = {"scenelogic": partial(_judge_with_check, options)}
    judges |= {"baseline": partial(_judge_with_baseline, options)} if baseline else {}
    sections = {}
    for name, judge in judges.items():
        judgements = {}
        for number, (image, prompt) in enumerate(pairs, 1):
            judgements[image, prompt] = judge(path.parent / image, prompt)
            if number % 10 == 0:
                progress(f"{name}: {number:,} of {len(pairs):,} prompts")
        for part, chosen in (("all", rows), ("held_out_half", [row for row in rows if row.is_held_out])):
            if chosen:
                sections[f"{name}, {part}"] = _FORMATS[path.name][1](chosen, judgements)
    return Metrics(sections)


def measure_check_speed(path: Path, options: Options, limit: int | None, progress: Progress) -> Metrics:
    """Time `check` and VQAScore on `limit` images of the file at `path`, after a warm-up image, with an empty cache."""
    prompts: dict[Path, dict[str, None]] = defaultdict(dict)
    rows = _read_rows(path)
    # A false caption shares most of its questions with the true one, so other true captions are timed first.
    for index in (0, -1):
        for row in rows:
            prompts[path.parent / row.image][row.prompts[index]] = None
    if len(prompts) < 2:
        raise InputError(f"timing needs at least two images in {path}")
    times: dict[str, list[float]] = defaultdict(list)
    chosen = list(prompts.items())[: (limit or _TIMED_IMAGES) + 1]
    with tempfile.TemporaryDirectory() as directory:
        options, model = replace(options, cache=directory), _load_baseline(options.device)
        for number, (image, (first, *others)) in enumerate(chosen):
            progress(f"timing: image {number} of {len(chosen) - 1}" if number else "timing: warming up")
            jobs: list[tuple[str, Callable[[], object]]] = [
                ("baseline", partial(model.score_prompt, image, first)),
                ("first", partial(check, image, first, options)),
            ]
            jobs += [("further", partial(check, image, prompt, options)) for prompt in others[:_TIMED_FURTHER_PROMPTS]]
            for name, job in jobs:
                seconds = time_call(job)[1]
                times[name] += [seconds] * bool(number)
    means = {name: fmean(values) for name, values in times.items() if values}
    metrics: dict[str, Any] = {"images": len(chosen) - 1, "baseline_seconds": means.pop("baseline")}
    for name, seconds in means.items():
        metrics[f"{name}_prompt_seconds"] = seconds
        metrics[f"{name}_prompt_times_faster"] = metrics["baseline_seconds"] / seconds
    return Metrics({"mean_time": metrics})


def _read_rows(path: Path) -> list[Any]:
    model = _FORMATS[path.name][0]
    lines = _derive_rows(path) if model is _AnnotatedImage else read_json_lines(path, model)
    rows = [row for row in lines if getattr(row, "label", "") != "unclear"]
    if not rows:
        raise InputError(f"{path} has no image with a rating, a pair of captions, or the label pass or fail")
    return rows


def _derive_rows(path: Path) -> Iterator[_AnnotatedImage]:
    """Yield the prompts for the photos that the COCO file `path` annotates, which are in `images` beside it."""
    scenes = read_coco(path)
    distractors = [name for scene in scenes.values() for name in group_boxes(scene)]
    for name, scene in sorted(scenes.items()):
        for prompt, holds in derive_prompts(scene, distractors, name):
            yield _AnnotatedImage(image=f"images/{name}", prompt=prompt, label="pass" if holds else "fail")


def _judge_with_check(options: Options, image: Path, prompt: str) -> Judgement:
    result = check(image, prompt, options)
    return Judgement(result.probability, result.verdict == "pass")


def _judge_with_baseline(options: Options, image: Path, prompt: str) -> Judgement:
    with translate_os_errors("read", image):
        key = hash_content("VQAScore", get_model_identity(DEFAULT_VLM), prompt, image.read_bytes())
    disk_cache = factories.get_cache(options) if options.cache else None
    if (probability := disk_cache.get(key) if disk_cache else None) is None:
        probability = _load_baseline(options.device).score_prompt(image, prompt)
        if disk_cache:
            disk_cache.put(key, probability)
    return Judgement(probability, probability > 0.5)


@cache
def _load_baseline(device_name: str | None) -> PlainVlm:
    from scenelogic.evaluation.plain_vlm import PlainVlm

    return PlainVlm(factories.get_device(device_name))
