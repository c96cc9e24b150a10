"""Separates a reasoning model's answer from its chain of thought."""

import re

_START = re.compile(r"<think(?:ing)?>|\[THINK\]")
_END = re.compile(r"</think(?:ing)?>|\[/THINK\]")


def strip_reasoning(reply: str) -> str:
    """Return the text after the last closing tag and before any unclosed opening tag.

    The opening tag is often absent, because the chat template puts it at the end of the prompt.
    """
    return _START.split(_END.split(reply)[-1])[0].strip()


def has_unclosed_reasoning(text: str) -> bool:
    """Return whether `text` ends inside a reasoning block."""
    return bool(_START.search(_END.split(text)[-1]))
