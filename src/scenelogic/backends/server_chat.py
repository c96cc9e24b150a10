"""A ChatModel for any server with OpenAI's chat route."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scenelogic.backends.conversation import Completion, Message, ValidatedChat
from scenelogic.backends.server import Server, ServiceDescription, replace_surrogates
from scenelogic.backends.views import shrink_image
from scenelogic.errors import ModelError
from scenelogic.formats.pictures import encode_data_url

_CHAT = ServiceDescription("a chat completion", "SCENELOGIC_API_KEY", "that this model accepts images if any were sent")
_MAX_SIDE = 1536
_TRUNCATED = ("length", "model_length")
_FAILED = ("content_filter", "error", "abort")


class ServerChat(ValidatedChat):
    """`url` is the server's base, such as http://localhost:8000/v1. `Server` explains `timeout` and `retries`."""

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None = None,
        timeout: float = 120.0,
        retries: int = 2,
        max_tokens: int | None = None,
        log: Path | None = None,
    ) -> None:
        super().__init__(model, timeout, max_tokens, log)
        self.server = Server(_CHAT, url, model, api_key=api_key, timeout=timeout, retries=retries)
        self.url = self.server.url

    @property
    def identity(self) -> str:
        return f"server-chat/2 {self.url} {self.model} {self.max_tokens}"

    def _request_completion(self, messages: Sequence[Message], max_tokens: int) -> Completion:
        body = {"model": self.model, "messages": list(map(_encode_message, messages))}
        response = self.server.send_request(
            lambda client, fields: client.chat.completions.create(**body, extra_body=fields),
            temperature=[{"temperature": 0}, {}],
            token_limit=[{"max_tokens": max_tokens}, {"max_completion_tokens": max_tokens}, {}],
        )
        try:
            choice = response.choices[0]
            text, finish_reason = _join_content(choice.message.content), choice.finish_reason
        except AttributeError, LookupError, TypeError:
            raise self.server.build_format_error() from None
        if finish_reason in _FAILED:
            remedy = "try again, or use another model"
            raise ModelError(f"the server at {self.url} stopped its reply (finish_reason {finish_reason}): {remedy}")
        return Completion(text, truncated=finish_reason in _TRUNCATED)


def _join_content(content: Any) -> str:
    """Return the text of a message's `content`: null, a string, or a list of text and thinking chunks."""
    if isinstance(content, list):
        return "".join(chunk["text"] for chunk in content if chunk["type"] == "text")
    if not isinstance(content, str | None):
        raise TypeError(content)
    return content or ""


def _encode_message(message: Message) -> dict[str, Any]:
    text = replace_surrogates(message.text)
    if not message.images:
        return {"role": message.role, "content": text}
    urls = [encode_data_url(shrink_image(image, _MAX_SIDE)) for image in message.images]
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return {"role": message.role, "content": [*parts, {"type": "text", "text": text}]}
