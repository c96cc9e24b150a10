"""The base class of chat models: retries until a reply passes validation, and logs each call."""

import json
import math
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, NamedTuple

from scenelogic.backends.reasoning import strip_reasoning
from scenelogic.errors import BadReplyError, InputError, ModelError, quote_text, summarize_error, translate_os_errors
from scenelogic.formats.pictures import ImageArray
from scenelogic.storage import FileKind, open_for_append

_MAX_ATTEMPTS, _TOKEN_LIMIT_GROWTH = 3, 4
# English compresses to between a half and a quarter of its size, and a decoding loop to far less.
_MAX_COMPRESSION_RATIO = 6


@dataclass(frozen=True, eq=False)
class Message:
    role: Literal["system", "user", "assistant"]
    text: str
    images: Sequence[ImageArray] = ()


class Completion(NamedTuple):
    text: str
    truncated: bool = False


class ValidatedChat(ABC):
    """A ChatModel. Subclasses implement the request for one completion.

    `max_tokens` is a fixed limit on a reply's length. With None, the limit starts at `initial_max_tokens` and grows
    after each truncated reply.
    """

    initial_max_tokens = 1024

    def __init__(self, model: str, timeout: float, max_tokens: int | None, log: Path | None) -> None:
        validate_model_options("chat", model, timeout)
        if max_tokens is not None and max_tokens < 1:
            raise InputError(f"max_tokens must be at least 1, not {max_tokens}")
        self.model, self.timeout, self.max_tokens, self.log = model, timeout, max_tokens, log

    @property
    @abstractmethod
    def identity(self) -> str: ...

    @abstractmethod
    def _request_completion(self, messages: Sequence[Message], max_tokens: int) -> Completion:
        """Return the model's next message, or raise ModelError."""

    def chat[Reply](
        self, prompt: str, read: Callable[[str], Reply], *, system: str = "", pictures: Sequence[ImageArray] = ()
    ) -> Reply:
        messages = [Message("system", system)] if system else []
        messages.append(Message("user", prompt, pictures))
        self._append_to_log("")  # An unwritable log must fail before a call incurs a cost.
        max_tokens = self.max_tokens or self.initial_max_tokens
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            start_time = time.monotonic()
            try:
                text, truncated = self._request_completion(messages, max_tokens)
            except ModelError as error:
                self._log_call(messages, attempt, start_time, outcome="failed", reply=None, reason=str(error))
                raise
            answer = strip_reasoning(text)
            try:
                if truncated:
                    raise ValueError(f"the reply was cut off at {max_tokens:,} tokens")
                if not answer:
                    raise ValueError("the reply has no answer")
                reply = read(answer)
            except ValueError as error:
                self._log_call(messages, attempt, start_time, outcome="refused", reply=text, reason=str(error))
                reason = summarize_error(error)
                if truncated and self.max_tokens is None and not _is_repetitive(text):
                    max_tokens *= _TOKEN_LIMIT_GROWTH
                else:
                    # Some servers reject an empty assistant message.
                    previous = Message("assistant", "..." if truncated or not answer else answer)
                    messages += [previous, Message("user", f"That will not do: {error}\nAnswer again.")]
            else:
                self._log_call(messages, attempt, start_time, outcome="accepted", reply=text, reason=None)
                return reply
        remedy = "raise --max-tokens" if truncated and not _is_repetitive(text) else "try a larger model"
        detail = f"the last was {quote_text(text)}: {reason}"
        raise BadReplyError(f"{self.model} gave no usable reply in {_MAX_ATTEMPTS} tries ({detail}); {remedy}")

    def _log_call(self, messages: Sequence[Message], attempt: int, start_time: float, **result: str | None) -> None:
        if self.log is None:
            return
        line = {
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "model": self.identity,
            "attempt": attempt,
            "seconds": round(time.monotonic() - start_time, 3),
            "messages": [_describe_message(message) for message in messages],
            **result,
        }
        self._append_to_log(json.dumps(line) + "\n")

    def _append_to_log(self, text: str) -> None:
        if self.log is not None:
            # One write for each line, so that processes which share a log do not interleave.
            with translate_os_errors("write", self.log), open_for_append(self.log, FileKind.CHAT_LOG) as file:
                file.write(text.encode())


def validate_model_options(kind: str, model: str, timeout: float) -> None:
    """Raise InputError if `model` is empty or `timeout` is not a positive number. `kind` is "chat" or "image"."""
    if not model.strip():
        raise InputError(f"the {kind} model's name is empty: name one")
    if not 0 < timeout < math.inf:
        raise InputError(f"the {kind} model's timeout must be a positive number of seconds, not {timeout}")


def _is_repetitive(text: str) -> bool:
    """Return whether `text` ends in a decoding loop, which a higher token limit would only prolong."""
    tail = text[-2000:].encode(errors="replace")
    return len(tail) > _MAX_COMPRESSION_RATIO * len(zlib.compress(tail))


def _describe_message(message: Message) -> dict[str, Any]:
    images = [{"size": image.shape[1::-1], "sha256": sha256(image.tobytes()).hexdigest()} for image in message.images]
    return {"role": message.role, "text": message.text, "pictures": images}
