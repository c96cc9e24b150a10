"""Tokenizes text from a model's tokenizer.json, without importing transformers."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tokenizers

from scenelogic.backends.hub import load_model_files


def load_tokenizer(name: str) -> FileTokenizer:
    """Return the tokenizer of the model `name`.

    Raises:
        ModelError: The model cannot be downloaded, or its tokenizer files are missing or damaged.
    """
    return load_model_files(name, FileTokenizer, weights=False)


class FileTokenizer:
    """Has the `encode`, `decode` and `added_tokens_decoder` of a transformers tokenizer."""

    def __init__(self, directory: Path) -> None:
        if not (path := directory / "tokenizer.json").is_file():
            raise FileNotFoundError(f"it has no {path.name}")
        self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self.added_tokens_decoder = self._tokenizer.get_added_tokens_decoder()
        self._settings = json.loads((directory / "tokenizer_config.json").read_bytes())

    def encode(self, text: str, *, add_special_tokens: bool) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)

    def encode_padded(self, text: str, length: int) -> list[int]:
        """Return exactly `length` ids: those of `text`, truncated if necessary, its special tokens, and padding."""
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        encoding.truncate(length - self._tokenizer.num_special_tokens_to_add(False))
        tokens = self._tokenizer.post_process(encoding).ids
        pad_token = self._settings["pad_token"]
        [pad_id] = self.encode(
            pad_token if isinstance(pad_token, str) else pad_token["content"], add_special_tokens=False
        )
        return [*tokens, *[pad_id] * (length - len(tokens))]

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=False))


def escape_special_tokens(text: str, tokenizer: Any) -> str:
    """Return `text` with a space inserted into each special token, such as "<image>", so that it is read as text."""
    text = text.encode(errors="replace").decode()
    for token in tokenizer.added_tokens_decoder.values():
        if token.special:
            text = text.replace(token.content, f"{token.content[0]} {token.content[1:]}")
    return text
