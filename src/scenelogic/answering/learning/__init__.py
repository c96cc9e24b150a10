"""Trains NS-VQA's parser: first on a few programs, then on answers alone."""

from scenelogic.answering.learning.examples import (
    AnswerCounts,
    QuestionExample,
    check_example,
    merge_vocabularies,
    score_parser,
)
from scenelogic.answering.learning.learner import ParserTrainer

__all__ = ["AnswerCounts", "ParserTrainer", "QuestionExample", "check_example", "merge_vocabularies", "score_parser"]
