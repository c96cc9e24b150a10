"""The fallback: the vision-language model answers a question directly, with no program and no steps."""

from dataclasses import replace

from scenelogic.answering.answer import Answer
from scenelogic.answering.photos.attributes import merge_synonyms, normalize
from scenelogic.answering.photos.calibration import calibrate
from scenelogic.backends.protocols import Prompt
from scenelogic.english.lexicon import NUMBER_WORDS
from scenelogic.english.words import is_english, is_yes_or_no_question, split_words
from scenelogic.perception.grounding import Grounding


def answer_from_whole_image(unanswered: Answer, grounding: Grounding) -> Answer:
    """Return the model's answer to the question of `unanswered`, or `unanswered` if the text is not English."""
    question = unanswered.question.strip()
    if not is_english(question):
        return unanswered
    if is_boolean := is_yes_or_no_question(question):
        scores = normalize(grounding.score_answers(Prompt(question, ("yes", "no"))))
    else:
        scores = merge_synonyms(grounding.score_answers(Prompt(question, is_open=True)))
    if [word.text for word in split_words(question)[:2]] == ["how", "many"]:
        scores = _merge_numbers(scores)
    best = max(scores, key=scores.__getitem__)
    confidence = calibrate("whole_image_boolean" if is_boolean else "whole_image_text", scores[best])
    answer = replace(
        unanswered,
        status="ok",
        reason=None,
        answer=best,
        confidence=confidence,
        program=None,
        steps=(),
        method="whole_image",
    )
    return answer.add_note(
        f"a vision-language model answered from the whole image, with no steps ({unanswered.reason})"
    )


def _merge_numbers(scores: dict[str, float]) -> dict[str, float]:
    """Return `scores` with "two" added to "2", and "none" to "0"."""
    digits = {"none": "0", **{word: str(number) for number, word in enumerate(NUMBER_WORDS)}}
    merged: dict[str, float] = {}
    for answer, probability in scores.items():
        key = digits.get(answer, answer)
        merged[key] = merged.get(key, 0) + probability
    return merged
