"""`eval vqa`: open questions about photos, compared with asking a vision-language model directly."""

import re
from pathlib import Path

from pydantic import BaseModel

from scenelogic.api import Options, ask, factories
from scenelogic.english.lexicon import NUMBER_WORDS
from scenelogic.english.words import singularize_noun
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.evaluation.plain_vlm import PlainVlm
from scenelogic.formats.records import read_json_lines
from scenelogic.progress import Progress, ignore_progress

# As in VQAv2, an answer is fully correct if three of the ten annotators gave it.
_MIN_VOTES = 3


class _Question(BaseModel):
    image: str
    question: str
    answers: list[str]


def evaluate_vqa(
    data: Path, options: Options, *, baseline: bool = True, progress: Progress = ignore_progress
) -> Metrics:
    path = data if data.suffix == ".jsonl" else data / "questions.jsonl"
    questions = read_json_lines(path, _Question)
    model = PlainVlm(factories.get_device(options.device)) if baseline else None
    counter = RateCounter()
    for number, question in enumerate(questions, 1):
        image, votes = path.parent / question.image, list(map(_normalize_answer, question.answers))
        answers = {"scenelogic": ask(image, question.question, options).answer, "always_yes": "yes"}
        if model:
            answers["vision_language_model_alone"] = model.answer_question(image, question.question)[0]
        for name, answer in answers.items():
            is_correct = answer is not None and votes.count(_normalize_answer(answer)) >= _MIN_VOTES
            counter.add(name, "right", is_correct)
            counter.add(name, "declined", answer is None)
            counter.add(name, "wrong", answer is not None and not is_correct)
        if number % 10 == 0:
            progress(f"{number:,} of {len(questions):,} questions")
    return Metrics(counter.get_rates())


def _normalize_answer(answer: str) -> tuple[str, ...]:
    words = [word for word in re.findall(r"\w+", answer.lower()) if word not in ("a", "an", "the")]
    return tuple(str(NUMBER_WORDS.index(word)) if word in NUMBER_WORDS else singularize_noun(word) for word in words)
