"""A chat model that runs in this process."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from scenelogic.backends.conversation import Completion, Message, ValidatedChat
from scenelogic.backends.hub import get_model_identity
from scenelogic.backends.reasoning import has_unclosed_reasoning

if TYPE_CHECKING:
    import torch

    from scenelogic.backends.language_model import LanguageModel


class LocalChat(ValidatedChat):
    """Any transformers text or vision model with a chat template. It loads on first use, and decodes greedily."""

    initial_max_tokens = 512

    def __init__(
        self,
        model: str,
        device: torch.device | str = "cpu",
        *,
        timeout: float = 300.0,
        max_tokens: int | None = None,
        log: Path | None = None,
    ) -> None:
        super().__init__(model, timeout, max_tokens, log)
        self.device = device

    @property
    def identity(self) -> str:
        return f"local-chat/2 {get_model_identity(self.model)} {self.max_tokens}"

    @cached_property
    def _network(self) -> LanguageModel:
        from scenelogic.backends.language_model import LanguageModel

        return LanguageModel(self.model, self.device)

    def _request_completion(self, messages: Sequence[Message], max_tokens: int) -> Completion:
        text = self._network.generate_reply(messages, max_tokens, self.timeout)
        return Completion(text, truncated=has_unclosed_reasoning(text))
