"""Reads a plan in any form that `pddl plan` prints, or that PDDL planners write."""

import re

from scenelogic.errors import InputError, ProgramError
from scenelogic.formats.records import parse_json
from scenelogic.formats.skill_notation import parse_skill
from scenelogic.formats.symbols import Action

# A step may have a number or a time before it, and a duration after it.
_STEP = re.compile(r"(?:[0-9.]+:?\s+|[0-9.]+:)?(.*?)(?:(?<=\))\s*\[[0-9.]+\])?")
_HEADLINE = re.compile(r"A plan of |The goal already holds|Unsure\. |Note: ")


def parse_plan(text: str) -> list[tuple[Action, tuple[int, int]]]:
    """Return each step of `text`, with its span. Continuous arguments are dropped.

    Raises:
        InputError: `text` is JSON with no plan.
        ProgramError: A line is not a step.
    """
    if text.lstrip().startswith("{"):
        steps = parse_json(text, "the plan").get("plan")
        if not isinstance(steps, list) or not all(isinstance(step, str) for step in steps):
            raise InputError('the JSON has no list of steps named "plan"')
        return [(parse_skill(step, "the plan").action, (0, 0)) for step in steps]
    actions = []
    for number, line in enumerate(re.finditer(r"(?m)^[ \t]*([^;\n]*)", text), 1):
        if (content := line[1].strip()) and not _HEADLINE.match(content):
            span, match = (line.start(1), line.start(1) + len(content)), _STEP.fullmatch(content)
            try:
                actions.append((parse_skill(match[1] if match else content, f"line {number}").action, span))
            except InputError as error:
                raise ProgramError(str(error), span) from None
    return actions
