"""`eval clevr`: accuracy at each stage, from ground-truth scenes and programs to images and English."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from scenelogic.api import Options, ask, see
from scenelogic.errors import InputError
from scenelogic.evaluation.clevr_copies import EQUIVALENT_COPIES, FADED_COPIES
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.formats.clevr import ClevrDirectory, ClevrQuestion
from scenelogic.formats.pictures import read_picture
from scenelogic.progress import Progress, ignore_progress
from scenelogic.scene import Scene

_HIGH_CONFIDENCE = 0.6
_TYPES_BY_PREFIX = {"query": "query_attribute", "equal": "compare_attribute"}


def evaluate_clevr(
    data: Path,
    options: Options | None = None,
    *,
    split: str = "",
    limit: int | None = None,
    copies: bool = False,
    stacks: int = 0,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Metrics:
    """Run each stage on the questions that have its inputs. An unanswered question counts as wrong.

    With `copies`, the questions are also asked of resized, framed, captioned, tinted and faded copies of each image.
    `stacks` is the number of new renders on which stacked objects are tested.
    """
    dataset = ClevrDirectory(data, split)
    by_image = _group_questions(dataset, limit, np.random.default_rng(seed))
    counter = RateCounter()
    answers: dict[str, Counter[str | None]] = defaultdict(Counter)
    for number, (name, questions) in enumerate(by_image.items(), 1):
        truth = dataset.scenes[name].to_scene() if name in dataset.scenes else None
        path = dataset.picture(name)
        perceived = see(path, options) if path else None
        altered = _perceive_copies(path, options, np.random.default_rng([seed, number])) if path and copies else {}
        if truth and perceived:
            _score_scene(perceived, truth, counter)
        for file, question in questions:
            kind = "other"
            for source, scene in (("true_scenes", truth), ("pictures", perceived)):
                if scene is None:
                    continue
                if question.program:
                    counter.add("stages", f"{source}_true_programs", _is_program_correct(scene, question))
                result = ask(scene, question.question)
                is_correct = result.answer == question.answer_text
                kind = _classify_question(question, result.program)
                counter.add("stages", f"{source}_english", is_correct)
                counter.add(f"{source}_english_by_type", kind, is_correct)
                counter.add(f"{source}_english_by_file", file, is_correct)
                if scene is perceived:
                    band = "0.9_or_more" if result.confidence >= 0.9 else "below_0.9" if result.answer else "no_answer"
                    counter.add("pictures_english_by_confidence", band, is_correct)
                    _score_copies(altered, question.question, result.answer, counter)
            if truth or perceived:
                answers[kind][question.answer_text] += 1
        if number % 200 == 0:
            progress(f"{number:,} of {len(by_image):,} scenes")
    if not answers:
        raise InputError(f"no question in {data / 'questions'} has both an answer and a scene or image")
    for counts in answers.values():
        counter.add("baseline", "commonest_answer_of_each_type", max(counts.values()), counts.total())
    if stacks:
        from scenelogic.evaluation.clevr_stacks import score_stacks

        score_stacks(stacks, options, seed, counter)
    rates = counter.get_rates(sort=True)
    return Metrics({"stages": rates.pop("stages"), **rates})


def _group_questions(
    dataset: ClevrDirectory, limit: int | None, rng: np.random.Generator
) -> dict[str, list[tuple[str, ClevrQuestion]]]:
    by_image = defaultdict(list)
    for file, questions in dataset.questions():
        answered = [question for question in questions if question.answer is not None]
        for index in np.sort(rng.permutation(len(answered))[:limit]):
            by_image[answered[index].image_filename].append((file, answered[index]))
    return by_image


def _is_program_correct(scene: Scene, question: ClevrQuestion) -> bool:
    try:
        return ask(scene, program=question.program).answer == question.answer_text
    except InputError:
        return False


def _perceive_copies(path: Path, options: Options | None, rng: np.random.Generator) -> dict[str, Scene]:
    image = Image.fromarray(read_picture(path))
    return {name: see(alter(image, rng), options) for name, alter in (EQUIVALENT_COPIES | FADED_COPIES).items()}


def _score_copies(copies: dict[str, Scene], question: str, clean_answer: str | None, counter: RateCounter) -> None:
    for name, scene in copies.items():
        result = ask(scene, question)
        is_same, is_equivalent = result.answer == clean_answer, name in EQUIVALENT_COPIES
        counter.add("same_answer_from_a_copy" if is_equivalent else "faded_copy_same_answer", name, is_same)
        if not is_equivalent:
            is_changed = not is_same and result.confidence >= _HIGH_CONFIDENCE
            counter.add("faded_copy_other_answer_at_0.6_or_more", name, is_changed)


def _classify_question(question: ClevrQuestion, parsed: str | None) -> str:
    last = question.program[-1] if question.program else {}
    root = str(last.get("function") or last.get("type") or (parsed or "").partition("(")[0])
    if root in ("equal_integer", "less_than", "greater_than"):
        return "compare_number"
    return root if root in ("count", "exist") else _TYPES_BY_PREFIX.get(root.partition("_")[0], "other")


def _score_scene(perceived: Scene, truth: Scene, counter: RateCounter) -> None:
    """Match objects greedily by distance, up to the width of the larger one, and score their attributes."""
    candidates = sorted(
        (distance, detected.id, expected.id)
        for detected in perceived.present
        for expected in truth.objects
        if detected.pose and expected.pose
        if (distance := np.linalg.norm(np.subtract(detected.pose.position, expected.pose.position)))
        < max(*detected.pose.extent, *expected.pose.extent)
    )
    unpaired, missed = {obj.id: obj for obj in perceived.present}, {obj.id: obj for obj in truth.objects}
    is_exact = len(unpaired) == len(missed)
    for _, detected, expected in candidates:
        if detected in unpaired and expected in missed:
            found, real = unpaired.pop(detected), missed.pop(expected)
            for name in real.attributes:
                is_correct = name in found.attributes and found.value(name) == real.value(name)
                counter.add("scene_parser", name, is_correct)
                is_exact &= is_correct
    match_count = len(truth.objects) - len(missed)
    counter.add("scene_parser", "objects_found", match_count, len(truth.objects))
    counter.add("scene_parser", "found_objects_that_are_real", match_count, len(perceived.present))
    counter.add("scene_parser", "scenes_exactly_right", is_exact and not missed)
