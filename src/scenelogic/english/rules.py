"""The notation of grammar rules: a pattern of words and phrases, and an action that builds the phrase's meaning.

In a pattern, `<name>` is a phrase, `(a | b)` a choice and `[a]` an option. `<kind:plural>` requires that attribute of
the phrase's meaning to be true, and `<kind:!plural>` false. A phrase whose name starts with "_" has no meaning.

An action has one argument for each other phrase, which is None if the phrase is absent. The alternatives of a choice
share their arguments. An action is one of:

- a function that returns the meaning, or None to reject the phrase. If the rule is `spanned`, the span comes first;
- a `Template`, or a string with "$" or "(", which is the text of one;
- any other value, which is the meaning itself.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from scenelogic.english.lookback import find_reachable
from scenelogic.english.templates import Template

_PATTERN_TOKEN = re.compile(r"[()\[\]|]|[^\s()\[\]|]+")


class GrammarRule(NamedTuple):
    head: str
    pattern: str
    action: Callable[..., Any]
    cost: float = 0
    spanned: bool = False


class Symbol(NamedTuple):
    """A word, or a phrase name in angle brackets. `slot` is the index of the phrase's argument."""

    name: str
    slot: int | None = None
    feature: str = ""


def _forward_meaning(*meanings: Any) -> Any:
    """Return the meaning of the first phrase that is present, or True if the pattern has no phrases."""
    for meaning in meanings:
        if meaning is not None:
            return meaning
    return None if meanings else True


class GrammarRules(list[GrammarRule]):
    """An ordered list of rules. Call it to decorate an action."""

    def add(
        self, head: str, pattern: str, action: Any = _forward_meaning, cost: float = 0, spanned: bool = False
    ) -> None:
        if isinstance(action, str) and ("$" in action or "(" in action):
            action = Template(action)
        function = action if callable(action) else lambda *_: action
        self.append(GrammarRule(head, pattern, function, cost, spanned or isinstance(action, Template)))

    def add_choices(self, head: str, patterns: Mapping[Any, str], cost: float = 0) -> None:
        """Add one rule for each constant meaning in `patterns`."""
        for meaning, pattern in patterns.items():
            self.add(head, pattern, meaning, cost)

    def add_words(self, head: str, words: str, cost: float = 0) -> None:
        """Add each of the space-separated `words` as a phrase that means itself."""
        self.add_choices(head, {word: word for word in words.split()}, cost)

    def __call__[Action: Callable[..., Any]](
        self, head: str, *patterns: str, cost: float = 0, spanned: bool = False
    ) -> Callable[[Action], Action]:
        def register(action: Action) -> Action:
            for pattern in patterns:
                self.add(head, pattern, action, cost, spanned)
            return action

        return register


def select_rules(rule_lists: Iterable[GrammarRules], start_heads: Iterable[str]) -> list[GrammarRule]:
    """Return the rules in `rule_lists` that can be part of a phrase in `start_heads`."""
    rules, children = list(chain(*rule_lists)), defaultdict[str, set[str]](set)
    for rule in rules:
        children[rule.head].update(re.findall(r"<(\w+)", rule.pattern))
    reachable = find_reachable(start_heads, children)
    return [rule for rule in rules if rule.head in reachable]


def expand_pattern(pattern: str) -> tuple[list[tuple[Symbol, ...]], int]:
    """Return every symbol sequence that `pattern` allows, and the number of its action's arguments."""
    return _expand_group(iter(_PATTERN_TOKEN.findall(pattern)), 0)


def _expand_group(tokens: Iterator[str], first_slot: int) -> tuple[list[tuple[Symbol, ...]], int]:
    """Expand `tokens` up to the closing bracket of the current group. Also return the slot after the group's last."""
    finished: list[tuple[Symbol, ...]] = []
    current: list[tuple[Symbol, ...]] = [()]
    slot = end_slot = first_slot
    for token in tokens:
        if token in ")]":
            break
        if token == "|":
            finished, current, slot = finished + current, [()], first_slot
            continue
        if token in "([":
            choices, slot = _expand_group(tokens, slot)
            choices += [()] * (token == "[")
        elif token[0] == "<" and token[1] != "_":
            name, _, feature = token[1:-1].partition(":")
            choices, slot = [(Symbol(f"<{name}>", slot, feature),)], slot + 1
        else:
            choices = [(Symbol(token),)]
        current, end_slot = [start + choice for start in current for choice in choices], max(end_slot, slot)
    return finished + current, end_slot
