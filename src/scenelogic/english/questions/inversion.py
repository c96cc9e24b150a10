"""Derives a statement and its yes-or-no questions from one rule, whose head is `assertion`."""

import re
from collections.abc import Iterable, Iterator

from scenelogic.english.rules import GrammarRule


def expand_assertions(rules: Iterable[GrammarRule]) -> Iterator[GrammarRule]:
    """Yield `rules`, with each assertion replaced by a `statement` and its `question` forms.

    An assertion has either a verb in braces, which a question puts first, or a `<predicate>`, which a question splits
    into "is" and a property, or into "does" and an action.
    """
    for rule in rules:
        if rule.head != "assertion":
            yield rule
            continue
        if verb := re.search("{(.*)}", rule.pattern):
            question = f"({verb[1]}) {rule.pattern.replace(verb[0], '')}"
        else:
            forms = (("<_be>", "<property"), ("<_do>", "<action"))
            question = " | ".join(f"{first} {rule.pattern.replace('<predicate', rest)}" for first, rest in forms)
        yield rule._replace(head="question", pattern=question)
        yield rule._replace(head="statement", pattern=rule.pattern.replace("{", "(").replace("}", ")"))
