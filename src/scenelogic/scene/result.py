"""The status and the base class that the results of all tasks share."""

import html
from abc import ABC, abstractmethod
from typing import Literal

type Status = Literal[
    "ok",
    # The input does not determine an answer.
    "cannot_tell",
    "not_understood",
    "blank",
    "ambiguous",
    # A learned model failed its verification, or the result depends on such a model.
    "poor",
    "unsure",
    # There is no solution.
    "no_plan",
    "no_program",
    "unreachable",
    "impossible",
    # The search or the execution stopped early.
    "gave_up",
    "unfinished",
]


class Result(ABC):
    """The outcome of a task. Notebooks display its HTML report."""

    @abstractmethod
    def to_html(self) -> str:
        """Return a self-contained HTML report."""

    def _repr_html_(self) -> str:
        return wrap_in_iframe(self.to_html())


def wrap_in_iframe(page: str) -> str:
    """Return HTML that embeds `page` in a sandbox, isolated from the surrounding styles and unable to run scripts."""
    return f'<div><iframe sandbox srcdoc="{html.escape(page)}" style="width:100%;height:640px;border:0"></iframe></div>'
