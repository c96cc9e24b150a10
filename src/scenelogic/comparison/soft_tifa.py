"""GenEval 2's Soft-TIFA: the mean probability that a vision-language model gives each expected answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean
from typing import Any

from scenelogic.backends.protocols import Prompt

_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_NUMBERS = {spelling: value for value, word in enumerate(_NUMBER_WORDS) for spelling in (word, str(value))}


@dataclass(frozen=True)
class SoftTifa:
    """The probability of each expected answer in `vqa_list`."""

    vqa_list: Sequence[tuple[str, str]]
    probabilities: Sequence[float]

    @property
    def arithmetic_mean(self) -> float:
        """The atom-level score."""
        return fmean(self.probabilities)

    @property
    def geometric_mean(self) -> float:
        """The prompt-level score."""
        return geometric_mean(self.probabilities)

    def to_json(self) -> dict[str, Any]:
        return {
            "soft_tifa_am": round(self.arithmetic_mean, 4),
            "soft_tifa_gm": round(self.geometric_mean, 4),
            "vqa_list": [list(pair) for pair in self.vqa_list],
            # Significant digits, since a small probability that is rounded to 0 would make the geometric mean 0.
            "vqa_scores": [float(f"{probability:.4g}") for probability in self.probabilities],
        }


def compute_soft_tifa(
    score_answers: Callable[[Prompt], dict[str, float]], vqa_list: Sequence[tuple[str, str]]
) -> SoftTifa:
    """Score each (question, expected answer) pair of `vqa_list` with `score_answers`, which is bound to an image."""
    return SoftTifa(vqa_list, [_score_answer(score_answers, question, answer.lower()) for question, answer in vqa_list])


def _score_answer(score_answers: Callable[[Prompt], dict[str, float]], question: str, answer: str) -> float:
    """Return the total probability of the spellings of `answer`. As in GenEval 2, it is not renormalised."""
    spellings = [spelling for spelling, value in _NUMBERS.items() if value == _NUMBERS.get(answer)] or [answer]
    # A chat labeller chooses among the candidates, so they must include the wrong answers.
    if answer in _NUMBERS:
        prompt = Prompt(question, tuple(_NUMBERS))
    elif answer in ("yes", "no"):
        prompt = Prompt(question, ("yes", "no"))
    else:
        prompt = Prompt(question, (answer,), is_open=True)
    probabilities = score_answers(prompt)
    return min(sum(probabilities.get(spelling, 0.0) for spelling in spellings), 1.0)
