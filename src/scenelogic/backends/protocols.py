"""The protocols of labellers and chat models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from scenelogic.formats.pictures import ImageArray
from scenelogic.scene import Box


@dataclass(frozen=True, eq=False)
class Region:
    """The part of `picture` in `box`, or all of it if `box` is None. `noun` is its presumed class."""

    picture: ImageArray
    box: Box | None = None
    noun: str = "object"


class Labeller(Protocol):
    """Classifies regions of images. Each method returns None for a query that the labeller does not support."""

    @property
    def identity(self) -> str:
        """A cache key that differs whenever the results might."""

    def attribute(self, region: Region, name: str, values: Sequence[str]) -> dict[str, float] | None:
        """Return the probability of each of `values` for the attribute `name` of `region`. They sum to 1."""

    def relation(self, subject: Region, phrase: str, other: Region) -> float | None:
        """Return the probability of "`subject` is `phrase` `other`". Both regions are in one image."""

    def yes_or_no(self, region: Region, question: str) -> float | None:
        """Return the probability that the answer to `question` about `region` is yes."""


@dataclass(frozen=True)
class Prompt:
    """A question about an image. The answer is one of `candidates` or, if `is_open`, any short text.

    `answer_start` is text that precedes the answer in the reply. A model that cannot continue a reply ignores it.
    """

    question: str
    candidates: tuple[str, ...] = ()
    is_open: bool = False
    answer_start: str = ""


@runtime_checkable
class AnswerScorer(Protocol):
    """A labeller that also answers open questions, which the grounding service requires."""

    @property
    def identity(self) -> str:
        """A cache key that differs whenever the answers might."""

    def score_answers(self, image: ImageArray, prompt: Prompt) -> dict[str, float]:
        """Return the probabilities of the candidates and of the most probable open answers. They sum to at most 1."""


class ChatModel(Protocol):
    @property
    def identity(self) -> str:
        """A cache key that differs whenever the replies might. It contains no secret."""

    def chat[Reply](
        self, prompt: str, read: Callable[[str], Reply], *, system: str = "", pictures: Sequence[ImageArray] = ()
    ) -> Reply:
        """Return the reply to `prompt`, as parsed by `read`.

        If `read` raises ValueError, the model is sent that message and the request is retried.

        Raises:
            BadReplyError: `read` rejected every reply.
            ModelError: The model or its server failed.
        """
