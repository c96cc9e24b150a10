"""`scenelogic train parser`: trains a semantic parser on a user's questions."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scenelogic.answering.learning import AnswerCounts, ParserTrainer, QuestionExample, score_parser
from scenelogic.errors import InputError, quote_text
from scenelogic.perception.devices import choose_device
from scenelogic.progress import Progress, ignore_progress
from scenelogic.training.questions import read_examples

_HOLDOUT_FRACTION, _MAX_HOLDOUT_COUNT = 0.1, 2000


@dataclass(frozen=True)
class TrainedParser:
    """`questions` and `programs` count the training data. `unlearned` are its words that the parser rejects."""

    output: Path
    questions: int
    programs: int
    set_aside: AnswerCounts
    lexicon: dict[str, list[str]]
    unlearned: tuple[str, ...]
    out_of_time: bool
    seconds: float

    def to_json(self) -> dict[str, Any]:
        return {
            "status": "ok",
            "reason": None,
            "parser": str(self.output),
            "questions": self.questions,
            "programs": self.programs,
            "set_aside": self.set_aside.to_json(),
            "lexicon": self.lexicon,
            "unlearned_words": list(self.unlearned),
            "out_of_time": self.out_of_time,
            "seconds": round(self.seconds, 1),
        }

    def __str__(self) -> str:
        lines = [
            f"Learned from {self.questions:,} questions, {self.programs:,} with programs, in {self.seconds:.0f} s.",
            f"Right answers to questions set aside: {self.set_aside}.",
        ]
        if self.unlearned:
            listing = ", ".join(map(quote_text, self.unlearned[:20])) + ", ..." * (len(self.unlearned) > 20)
            lines.append(f"Words that it could not learn: {listing}. Give a program for a question with each.")
        if self.out_of_time:
            lines.append("Time ran out before training ended. Raise --minutes for a better parser.")
        return "\n".join([*lines, f"Wrote {self.output}. Use it with --parser {self.output}"])


def train_parser(
    questions: Path,
    output: Path,
    *,
    scenes: Path | None = None,
    seed: int = 0,
    minutes: float = 30.0,
    device: str | None = None,
    progress: Progress = ignore_progress,
) -> TrainedParser:
    """Train a parser within a time limit of `minutes`. A run that ends before the limit is deterministic in `seed`."""
    start = time.monotonic()
    if not minutes > 0:
        raise InputError(f"minutes must be more than 0, not {minutes}")
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"cannot write {output}: it must be a file in a directory that exists")
    torch_device = choose_device(device)
    examples, vocabulary = read_examples(questions, scenes)
    training, held_out = _split_examples(examples, np.random.default_rng(seed))
    learner = ParserTrainer(training, vocabulary, seed=seed, device=torch_device, minutes=minutes, progress=progress)
    learner.learn_programs()
    learner.learn_answers()
    parser = learner.parser()
    parser.save(output)
    return TrainedParser(
        output,
        len(training),
        sum(example.program is not None for example in training),
        score_parser(parser, held_out, vocabulary),
        {word: [meaning.value for meaning in meanings] for word, meanings in sorted(parser.wording.lexicon.items())},
        tuple(sorted(set(parser.network.words) - set(parser.wording.known))),
        learner.out_of_time,
        time.monotonic() - start,
    )


def _split_examples(
    examples: list[QuestionExample], rng: np.random.Generator
) -> tuple[list[QuestionExample], list[QuestionExample]]:
    """Return training and held-out examples, with no question text in both. Scarce programs are never held out."""
    annotated = {example.question for example in examples if example.program}
    texts = list(dict.fromkeys(example.question for example in examples))
    count = min(int(_HOLDOUT_FRACTION * len(texts)), _MAX_HOLDOUT_COUNT)
    if 2 * len(annotated) < len(texts):
        texts = [text for text in texts if text not in annotated]
    held_out = {texts[index] for index in rng.permutation(len(texts))[:count]}
    training = [example for example in examples if example.question not in held_out]
    return training, [example for example in examples if example.question in held_out]
