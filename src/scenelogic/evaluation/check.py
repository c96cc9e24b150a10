"""`eval check`: chooses the measurement, and scores generated images, which `eval repair` also does."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from scenelogic.api import Options, PerceivedScene, check, factories
from scenelogic.api.checking import get_check_labellers
from scenelogic.api.soft_tifa import score_soft_tifa
from scenelogic.checking import Check
from scenelogic.checking.dsg import compute_dsg_score
from scenelogic.checking.verifier import ClaimVerifier
from scenelogic.errors import InputError, translate_os_errors
from scenelogic.evaluation.check_agreement import find_judged_file, measure_agreement, measure_check_speed
from scenelogic.evaluation.check_prompts import evaluate_parsing
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.formats.benchmark_images import find_prompt_images
from scenelogic.formats.pictures import ImageArray, read_picture
from scenelogic.formats.prompts import PromptRecord, read_prompts
from scenelogic.progress import Progress, ignore_progress

_REQUIREMENTS_KEY, _QUESTIONS_KEY = "our_requirements", "the_file's_questions"
# The number of seeds reserved for each prompt.
SEED_STRIDE = 1000


def evaluate_check(
    data: Path,
    options: Options,
    *,
    images: Path | None = None,
    baseline: bool = True,
    speed: bool = False,
    limit: int | None = None,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Metrics:
    judged = find_judged_file(data)
    if speed:
        if judged is None:
            raise InputError(f"--speed needs labels.jsonl, ratings.jsonl or sugarcrepe.jsonl, and {data} has none")
        return measure_check_speed(judged, options, limit, progress)
    if images or options.generator is not None:
        scores, soft_tifa = ScoreCollector(options), []
        for prompt, image in load_images(data, images, options, limit, seed, progress):
            result = check(image, prompt.text, options)
            scores.add("images", prompt, result)
            if prompt.vqa_list:
                scene = PerceivedScene.of(result.scene, result.look)
                soft_tifa.append(score_soft_tifa(scene, prompt.vqa_list, options))
        verdicts = scores.get_sections()["images"]
        means = {name: verdicts.pop(name) for name in (_REQUIREMENTS_KEY, _QUESTIONS_KEY) if name in verdicts}
        sections = {"verdicts": verdicts, "mean_DSG_score": means}
        if soft_tifa:
            sections["Soft-TIFA"] = {
                "arithmetic_mean": fmean(item.arithmetic_mean for item in soft_tifa),
                "geometric_mean": fmean(item.geometric_mean for item in soft_tifa),
            }
        return Metrics(sections)
    return measure_agreement(judged, options, baseline, limit, progress) if judged else evaluate_parsing(data)


def find_labels_file(data: Path) -> Path | None:
    labels = data if data.name == "labels.jsonl" else data / "labels.jsonl"
    with translate_os_errors("read", data):
        return labels if labels.is_file() else None


def load_images(
    data: Path, directory: Path | None, options: Options, limit: int | None, seed: int, progress: Progress
) -> Iterator[tuple[PromptRecord, ImageArray]]:
    """Yield each prompt with each of its images from `directory`, or from the generator if `directory` is None."""
    prompts = read_prompts(data)[:limit]
    paths = []
    if directory:
        paths = find_prompt_images(directory, [prompt.text for prompt in prompts], [prompt.name for prompt in prompts])
        if missing := [prompt.name for prompt, group in zip(prompts, paths, strict=True) if not group]:
            raise InputError(f"{directory} lacks {len(missing):,} of {len(prompts):,} images, such as {missing[0]}.png")
    for index, prompt in enumerate(prompts):
        if directory:
            yield from ((prompt, read_picture(path)) for path in paths[index])
        else:
            yield prompt, factories.get_generator(options).generate(prompt.text, seed + SEED_STRIDE * index)
        if index % 10 == 9:
            progress(f"{index + 1:,} of {len(prompts):,} prompts")


class ScoreCollector:
    """Collects the verdicts and the mean DSG scores of each method of making images."""

    def __init__(self, options: Options) -> None:
        self._options, self._counter = options, RateCounter()
        self._scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, method: str, prompt: PromptRecord, result: Check) -> None:
        for verdict in ("pass", "fail", "unsure"):
            self._counter.add(method, verdict, result.verdict == verdict)
        self._scores[method][_REQUIREMENTS_KEY].append(result.score)
        if prompt.questions and (labellers := get_check_labellers(self._options)):
            verifier = ClaimVerifier(result.look, labellers.copy)
            answers = {item.id: (verifier.query_yes(None, item.text) or 0) > 0.5 for item in prompt.questions}
            parents = {item.id: item.parents for item in prompt.questions}
            self._scores[method][_QUESTIONS_KEY].append(compute_dsg_score(answers, parents))

    def get_sections(self) -> dict[str, dict[str, Any]]:
        return {
            method: rates | {name: fmean(scores) for name, scores in self._scores[method].items()}
            for method, rates in self._counter.get_rates().items()
        }
