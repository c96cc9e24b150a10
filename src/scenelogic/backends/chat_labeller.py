"""A Labeller that queries a vision chat model, and uses the confidence that the model states."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from scenelogic.backends.protocols import ChatModel, Prompt, Region
from scenelogic.backends.reasoning import strip_reasoning
from scenelogic.backends.views import CONTEXT_MARGIN, build_attribute_question, build_marked_relation, crop_region
from scenelogic.formats.pictures import ImageArray

type _Parser = Callable[[str], str]

_YES_OR_NO = ("yes", "no")
_UNSURE = "unsure"
# The confidence of a reply that states none, and the cap on a stated confidence.
_DEFAULT_CONFIDENCE, _MAX_CONFIDENCE = 0.85, 0.99
_MAX_LISTED_CANDIDATES = 40
_CONFIDENCE_PROMPT = "Then say how sure you are, as a percentage."

_PERCENTAGE = re.compile(r"(\d+(?:\.\d+)?)\s*%")
_NEGATION = re.compile(r"\b(?:not|no|neither|cannot)\b|n['\u2019]t\b")
_VERDICT = re.compile(r"\W*(?:answer\W+)?(yes|no|unsure)\b(?!\s*(?:or\b|/|idea\b|way to\b))")


class ChatLabeller:
    def __init__(self, chat: ChatModel) -> None:
        self.chat = chat

    @property
    def identity(self) -> str:
        return f"chat-labeller/2 {self.chat.identity}"

    def score_answers(self, image: ImageArray, prompt: Prompt) -> dict[str, float]:
        """Return the model's one answer with its stated confidence. The other candidates share the remainder."""
        candidates = list(dict.fromkeys(prompt.candidates))
        if prompt.candidates == _YES_OR_NO:
            return self._classify(image, f"{prompt.question} Answer yes or no.", candidates, _parse_verdict)
        if not prompt.is_open and len(candidates) <= _MAX_LISTED_CANDIDATES:
            question = f"{prompt.question} Answer with one of: {', '.join(candidates)}."
            return self._classify(image, question, candidates, partial(_parse_value, candidates))

        def parse_reply(reply: str) -> dict[str, float]:
            reply = strip_reasoning(reply).lower()
            answer = re.split(r"[.,(\n](?!\d)|\d+(?:\.\d+)?\s*%", reply.strip())[0].strip(" *\"'-:")
            if not 1 <= len(answer.split()) <= 8:
                raise ValueError("start the reply with the answer alone, in a few words, followed by a full stop")
            confidence = max(_parse_confidence(reply), 0.05)
            return {candidate: (1 - confidence) / len(candidates) for candidate in candidates} | {answer: confidence}

        question = f"{prompt.question} Answer with a word or a short phrase and a full stop. {_CONFIDENCE_PROMPT}"
        return self.chat.chat(question, parse_reply, pictures=[image])

    def attribute(self, region: Region, name: str, values: Sequence[str]) -> dict[str, float]:
        values = list(dict.fromkeys(values))
        question = f"{build_attribute_question(region, name, values)} Answer with one of: {', '.join(values)}."
        if len(values) == 1:
            return {values[0]: 1.0}
        return self._classify(crop_region(region, CONTEXT_MARGIN), question, values, partial(_parse_value, values))

    def relation(self, subject: Region, phrase: str, other: Region) -> float:
        image, question = build_marked_relation(subject, phrase, other)
        return self.yes_or_no(Region(image), question)

    def yes_or_no(self, region: Region, question: str) -> float:
        text = f"{question} Answer yes or no."
        return self._classify(crop_region(region, CONTEXT_MARGIN), text, _YES_OR_NO, _parse_verdict)["yes"]

    def _classify(self, image: ImageArray, text: str, values: Sequence[str], parse: _Parser) -> dict[str, float]:
        def parse_reply(reply: str) -> dict[str, float]:
            reply = strip_reasoning(reply).lower()
            return _build_distribution(values, parse(reply), _parse_confidence(reply))

        return self.chat.chat(f"{text} {_CONFIDENCE_PROMPT}", parse_reply, pictures=[image])


def _parse_verdict(reply: str) -> str:
    # Only the first word counts: the "no" in "there is no doubt" is not an answer.
    if match := _VERDICT.match(reply):
        return match[1]
    raise ValueError("start the reply with yes or no, or with unsure if the picture does not show it")


def _parse_value(values: Sequence[str], reply: str) -> str:
    """Return the only one of `values` in the first sentence of `reply`, or raise ValueError."""
    sentence = re.split(r"[.\n](?!\d)", reply.strip())[0]
    spellings = {value.lower(): value for value in (_UNSURE, *values)}
    # Longest first, so that "light blue" is not also read as "blue".
    words = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, sorted(spellings, key=len, reverse=True)))})(?!\w)")
    mentioned = set(words.findall(sentence))
    if len(mentioned) != 1 or _NEGATION.search(words.sub("", sentence)):
        raise ValueError(f"reply with exactly one of {', '.join(values)}, or with unsure if the picture shows none")
    return spellings[str(mentioned.pop())]


def _parse_confidence(reply: str) -> float:
    match = _PERCENTAGE.search(reply)
    if match and float(match[1]) > 100:
        raise ValueError("the percentage must be from 0 to 100")
    return min(float(match[1]) / 100, _MAX_CONFIDENCE) if match else _DEFAULT_CONFIDENCE


def _build_distribution(values: Sequence[str], answer: str, confidence: float) -> dict[str, float]:
    uniform = 1 / len(values)
    if answer not in values or confidence <= uniform:
        return dict.fromkeys(values, uniform)
    return {value: confidence if value == answer else (1 - confidence) / (len(values) - 1) for value in values}
