"""A client for an OpenAI-compatible server: authentication, retries and error messages."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from scenelogic.errors import InputError, ModelError, summarize_error, translate_missing_extras

_CONNECT_TIMEOUT = 5.0
_SENT_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"}


@dataclass(frozen=True)
class ServiceDescription:
    """Text for error messages: the expected response, the API key's environment variable, and what else to check."""

    response_name: str
    key_variable: str
    hint: str


class Server:
    """`url` is the server's base, such as http://localhost:8000/v1.

    A request that cannot connect, gets no data for `timeout` seconds, or gets HTTP 408, 409, 429 or 5xx is retried up
    to `retries` times, with exponential backoff or the delay that the server requests.
    """

    def __init__(
        self, service: ServiceDescription, url: str, model: str, *, api_key: str | None, timeout: float, retries: int
    ) -> None:
        if retries < 0:
            raise InputError(f"retries must be at least 0, not {retries}")
        self.url, self.model = _normalize_url(url, service.key_variable), model
        self.timeout, self.retries = timeout, retries
        self._service, self._rejection_counts = service, Counter[str]()
        self._key = (api_key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("the API key contains invalid characters: copy it again")

    def send_request(
        self, request: Callable[[Any, dict[str, Any]], Any], **settings: Sequence[Mapping[str, Any]]
    ) -> Any:
        """Run `request(client, fields)`, and return whatever came with HTTP 200, unchecked.

        Args:
            request: Sends the request, with `fields` added to its body.
            settings: For each setting, the alternative fields that express it, in order of preference. If the server
                rejects a field by name, the next alternative is used from then on. End with `{}` if it is optional.
        """
        openai, client = _import_openai(), self._client
        indices = {name: min(self._rejection_counts[name], len(options) - 1) for name, options in settings.items()}
        owners = {field: name for name, index in indices.items() for field in settings[name][index]}
        try:
            return request(client, {field: settings[name][indices[name]][field] for field, name in owners.items()})
        except openai.APITimeoutError:
            remedy = "check that it is running, or use a smaller model"
            raise ModelError(f"the server at {self.url} did not answer in time: {remedy}") from None
        except openai.APIConnectionError as error:
            cause = summarize_error(self._redact_key(str(error.__cause__ or error)))
            raise ModelError(f"cannot reach the server at {self.url} ({cause}): start it, or check the URL") from None
        except openai.APIStatusError as error:
            rejected = owners.get(_find_rejected_field(error, owners) or "")
            if rejected and indices[rejected] + 1 < len(settings[rejected]):
                self._rejection_counts[rejected] = indices[rejected] + 1
                return self.send_request(request, **settings)
            raise self._build_http_error(error.status_code, error.body) from None
        except openai.APIError, ValueError:
            raise self.build_format_error() from None

    def list_models(self) -> list[str]:
        """Return the ids from the `models` route, or none if the server has no such route."""

        def request(client: Any, fields: dict[str, Any]) -> list[str]:
            try:
                return [model["id"] for model in client.get("models", cast_to=object)["data"]]
            except _import_openai().APIStatusError, LookupError, TypeError, ValueError:
                return []

        return list(self.send_request(request))

    def build_format_error(self) -> ModelError:
        expected = self._service.response_name
        return ModelError(f"the server at {self.url} did not send {expected}: check that the URL ends in /v1")

    @cached_property
    def _client(self) -> Any:
        openai = _import_openai()
        return openai.OpenAI(
            base_url=self.url,
            api_key="unused",  # `_set_headers` adds the real one. None would have the client read OPENAI_API_KEY.
            timeout=openai.Timeout(self.timeout, connect=min(self.timeout, _CONNECT_TIMEOUT)),
            max_retries=self.retries,
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False,
                # A proxy could read plain HTTP, but only tunnels HTTPS.
                trust_env=self.url.startswith("https:"),
                event_hooks={"request": [self._set_headers]},
            ),
        )

    def _set_headers(self, request: Any) -> None:
        """Replace the headers that the client fills from OPENAI_* variables, which are meant for another server."""
        for name in set(request.headers) - _SENT_HEADERS:
            del request.headers[name]
        request.headers["host"] = request.url.netloc.decode()
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    def _build_http_error(self, status: int, body: object) -> ModelError:
        if isinstance(body, dict):
            body = body.get("message") or body.get("detail") or body
        detail = f": {summarize_error(self._redact_key(str(body)))}" if body else ""
        return ModelError(f"the server at {self.url} answered HTTP {status}{detail}; {self._get_remedy(status)}")

    def _get_remedy(self, status: int) -> str:
        if status < 400:
            return "redirects are not followed, so give the final URL"
        if status in (401, 403):
            return f"set {self._service.key_variable} to a key that it accepts"
        if status in (404, 405):
            return f"check that it serves {self.model}, and that the URL ends in /v1"
        if status == 429:
            return "wait and try again, or check your quota"
        if status >= 500:
            return "try again, or look at the server's log"
        return f"check that it serves {self.model}, and {self._service.hint}"

    def _redact_key(self, text: str) -> str:
        """Remove the API key from `text`, since servers quote a key that they reject."""
        return text.replace(self._key, "[key]") if self._key else text


def _find_rejected_field(error: Any, fields: Iterable[str]) -> str | None:
    """Return the one of `fields` that an HTTP error names in its `param`, or else first in its body."""
    if error.status_code not in (400, 422):
        return None
    text = str(error.param or error.body)
    matches = [match for field in fields if (match := re.search(rf"\b{field}\b", text))]
    return min(matches, key=lambda match: match.start())[0] if matches else None


def _import_openai() -> ModuleType:
    with translate_missing_extras():
        import openai
    return openai


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which an undecodable command-line argument leaves and UTF-8 cannot encode."""
    return text.encode(errors="replace").decode()


def _normalize_url(url: str, key_variable: str) -> str:
    """Validate `url` and return its base. No error message quotes it, since it may contain a secret."""
    url, is_valid = url.strip(), False
    with suppress(ValueError):
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool((parts.hostname or "").encode("idna")) and parts.port != 0
    if not is_valid or not url.isprintable() or " " in url:
        raise InputError("the server's URL must look like http://localhost:8000/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError(f"the server's URL cannot hold a password or a query: put the key in {key_variable}")
    return re.sub("/(chat/completions|images/generations|images/edits)$", "", parts.geturl().rstrip("/"))
