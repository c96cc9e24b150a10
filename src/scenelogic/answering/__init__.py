"""NS-VQA: answers a question about a scene, with the execution steps that produced the answer."""

from scenelogic.answering.answer import Answer
from scenelogic.answering.reason import AnswerContext, answer_program, answer_question

__all__ = ["Answer", "AnswerContext", "answer_program", "answer_question"]
