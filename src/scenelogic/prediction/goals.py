"""Compiles an English goal to a test on scenes."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from scenelogic.english.questions.parser import parse_description
from scenelogic.errors import InputError, quote_text
from scenelogic.language.interpreter import Interpreter
from scenelogic.language.queries import BOOLEAN
from scenelogic.language.scene_batch import batch_most_probable
from scenelogic.prediction.predictor import GoalTest
from scenelogic.prediction.sprite_names import NO_DIRECTION
from scenelogic.scene import Scene, Vocabulary

_ALL = r"(?:all (?:of )?(?:the )?|every |each |the )"
# Commands and statements about objects that leave the board, with the statement that holds afterwards.
_PARAPHRASES = {
    rf"(?:collect|eat|take|get|grab|pick up|remove|destroy|clear) {_ALL}(.+)": r"there is no \1",
    rf"{_ALL}(.+) (?:is|are) (?:gone|collected|eaten|taken|picked up|removed|destroyed)": r"there is no \1",
    r"(there (?:is|are) .+) (?:left|remaining)": r"\1",
    r"(?:move|put|push) (the .+) (?:to|onto) (the .+)": r"\1 is on \2",
    r"(?:move|put|push) (the .+?) ((?:on|next to|above|below|left of|right of) .+)": r"\1 is \2",
}


def parse_goal(text: str, vocabulary: Vocabulary) -> GoalTest:
    """Return a test of the statement `text`. Raise InputError if it is not one about `vocabulary`."""
    parses = (parse_description(statement, vocabulary) for statement in _list_statements(text))
    if not (parse := next((parse for parse in parses if parse.readings), None)):
        words = "; ".join(
            f"{attribute.name}: {', '.join(attribute.values)}"
            for attribute in vocabulary.attributes
            if list(attribute.values) != [NO_DIRECTION]
        )
        raise InputError(f"the goal {quote_text(text)} is neither an image file nor a statement about {words}")
    program = parse.readings[0][1]

    def test_scenes(scenes: Sequence[Scene]) -> NDArray[np.bool_]:
        interpreter = Interpreter(batch_most_probable(scenes, vocabulary))
        return np.asarray(interpreter.run(program, BOOLEAN) & ~interpreter.failed)

    return test_scenes


def _list_statements(text: str) -> list[str]:
    """Return `text`, and then its paraphrases as statements about one frame."""
    words = " ".join(text.lower().split()).rstrip(".!")
    matches = ((re.fullmatch(pattern, words), template) for pattern, template in _PARAPHRASES.items())
    return [text, *(match.expand(template) for match, template in matches if match)]
