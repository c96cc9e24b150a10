"""Rewrites the API's messages for a browser: they name controls instead of options, and no server paths."""

import html
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path

from scenelogic.api import Options

_FLAG = re.compile(r"(?<![\w-])--[a-z]+(?:-[a-z]+)*")
_ABSOLUTE_DIRECTORY = re.compile(r"""(?<![^\s('"=\[])(?:/|[A-Za-z]:\\)(?:[^\s/\\'"]+[/\\])+""")
_TEXT_NODE = re.compile(r"(?<=>)[^<>]*(?:--|`)[^<>]*(?=<)")
_SERVER_FLAGS = {f"--{option.name.replace('_', '-')}": option.name.replace("_", " ") for option in fields(Options)}
_REPLACEMENTS = {
    r"check the connection, or run `hf download .*": "check the server's connection, and try again",
    r"check its name, run `hf auth login`.*": "the server names a model that does not exist or is private",
    r"name (?:one|it|another) with (--(?:editor|generator|labeller|chat))": r"it is set by \1",
    r"\. Name another with (--(?:editor|generator|labeller|chat))": r"; another needs \1",
    r"^at character \d+: ": "at the marked position: ",
    r"(?::|;|,) (?:[\w ]*)`scenelogic [^`]*`[^;]*": "",
}


@dataclass(frozen=True)
class MessageTranslator:
    """`labels` maps options to controls, and `replacements` patterns to text. `directories` are removed from paths.

    An option that occurs in `user_text` is being quoted, and is kept.
    """

    labels: Mapping[str, str] = field(default_factory=dict)
    replacements: Mapping[str, str] = field(default_factory=dict)
    directories: Iterable[Path] = ()
    user_text: str = ""

    def remove_paths(self, text: str) -> str:
        """Return `text` with each path in one of `directories` made relative to it."""
        for directory in sorted(self.directories, key=lambda path: len(str(path)), reverse=True):
            for prefix in dict.fromkeys(
                (str(directory), json.dumps(str(directory))[1:-1], html.escape(str(directory)))
            ):
                text = text.replace(prefix + os.sep, "").replace(prefix, directory.name)
        return text

    def translate_message(self, message: str, *, keeps_unknown_flags: bool = False) -> str:
        message = self.remove_paths(message)
        for pattern, replacement in {**self.replacements, **_REPLACEMENTS}.items():
            message = re.sub(pattern, replacement, message)
        return _FLAG.sub(lambda match: self._name_control(match[0], keeps_unknown_flags), message)

    def translate_error(self, message: str) -> str:
        """Like `translate_message`, but every other absolute path, such as a model's, is reduced to its name too."""
        return _ABSOLUTE_DIRECTORY.sub(
            lambda match: match[0] if match[0] in self.user_text else "", self.translate_message(message)
        )

    def translate_html(self, page: str) -> str:
        """Apply `translate_message` to the text in the body of a report, which may quote uploaded prompts."""

        def translate_node(node: re.Match[str]) -> str:
            return html.escape(self.translate_message(html.unescape(node[0]), keeps_unknown_flags=True))

        head, separator, body = self.remove_paths(page).partition("<body>")
        return head + separator + _TEXT_NODE.sub(translate_node, body)

    def _name_control(self, flag: str, keeps_unknown_flags: bool) -> str:
        if flag in self.user_text:
            return flag
        if flag in self.labels:
            return f"“{self.labels[flag]}”"
        if flag in _SERVER_FLAGS:
            return f"the server's {_SERVER_FLAGS[flag]} setting"
        return flag if keeps_unknown_flags else f"the command line's {flag.removeprefix('--')} option"
