"""Rules as sentences, and the file in which users edit them."""

import re
from collections.abc import Sequence
from functools import cached_property

from scenelogic.errors import InputError, check_known, prefix_errors, quote_text
from scenelogic.prediction.rewriting.layers import EDGE
from scenelogic.prediction.rewriting.literals import OFFSETS
from scenelogic.prediction.rewriting.naming import DIRECTIONS, Names
from scenelogic.prediction.rewriting.rules import (
    OBJECT_PLANES,
    POSITION_PLANES,
    Condition,
    Effect,
    Feature,
    Plane,
    RewriteRule,
)
from scenelogic.prediction.rewriting.symmetry import Sharing

_MAX_RULES = 1000
_HEADER = """\
# Edit the names and the rules: the model reads this file. Rules apply in order, and later ones win.
# They see the board before the step; only "the result" shows what earlier rules wrote.
# A cell is "here", or up to 2 steps each way, as in "1 up 2 left". Replace a name everywhere that it occurs.
"""
_PREFIXES: dict[Sharing, str] = {
    "none": "If",
    "left-right": "Mirrored left to right, if",
    "top-bottom": "Mirrored top to bottom, if",
    "mirrors": "Mirrored both ways, if",
    "rotations": "In 4 directions, if",
    "all": "In 4 directions and mirrored, if",
}
_CELL_PHRASES: dict[Plane, str] = {
    "objects": "{}",
    "next": "the result {}",
    "terrain": "the terrain {}",
    "previous": "the previous object {}",
    "beneath": "the object beneath {}",
    "age": "the age {}",
    "wrapped": "the wrapped cell {}",
}
_BOARD_PHRASES: dict[Plane, str] = {
    **{"action": "the action", "carried": "the carried object", "step": "the step"},
    **{"row": "the row", "column": "the column"},
}
_NAME_LINE = re.compile(r"(object|terrain) ([0-9]{1,3}) ?: ?(.*)")
_NAME = re.compile(r"(?!.*\b(and|or|is|not|becomes|then|here|the)\b)[a-z][a-z0-9]*([ -][a-z0-9]+){0,7}")


class RuleText:
    """Formats and parses the rules of a world with these `names` and action ids."""

    def __init__(self, names: Names, actions: Sequence[int]) -> None:
        self.names, self.actions = names, actions

    def format_rule(self, rule: RewriteRule) -> str:
        conditions = " and ".join(map(self._format_condition, rule.conditions)) or "always"
        effects = " and ".join(
            f"{_format_cell(dy, dx)} becomes "
            + (self._phrases[source] if isinstance(source, Feature) else self.names.objects[source])
            for dy, dx, source in rule.effects
        )
        return f"{_PREFIXES[rule.sharing]} {conditions}, then {effects}."

    def parse_rule(self, sentence: str) -> RewriteRule:
        """Return the rule in a lower-case `sentence`. Raise InputError if it is malformed."""
        sharing = next((key for key, prefix in _PREFIXES.items() if sentence.startswith(f"{prefix.lower()} ")), None)
        if sharing is None or ", then " not in sentence:
            starts = ", ".join(f'"{prefix}"' for prefix in _PREFIXES.values())
            raise InputError(f'a rule starts with one of {starts}, and has ", then" before its effects')
        head, _, tail = sentence[len(_PREFIXES[sharing]) + 1 :].removesuffix(".").partition(", then ")
        conditions = tuple(self._parse_condition(clause) for clause in head.split(" and ") if clause != "always")
        if sharing != "none" and any(condition.feature.plane in POSITION_PLANES for condition in conditions):
            raise InputError('a rule about the row or the column cannot be turned or mirrored: start it with "If"')
        return RewriteRule(conditions, tuple(map(self._parse_effect, tail.split(" and "))), sharing)

    @cached_property
    def _phrases(self) -> dict[Feature, str]:
        phrases = {Feature(plane): phrase for plane, phrase in _BOARD_PHRASES.items()}
        for plane, phrase in _CELL_PHRASES.items():
            phrases |= {Feature(plane, *offset): phrase.format(_format_cell(*offset)) for offset in OFFSETS}
        phrases |= {Feature("sight", *offset): f"the first object {word}" for word, offset in DIRECTIONS.items()}
        phrases |= {Feature("phase", argument=period): f"the step modulo {period}" for period in range(2, 65)}
        for kind, name in enumerate(self.names.objects):
            phrases[Feature("present", argument=kind)] = f"the {name}"
            phrases[Feature("remaining", argument=kind)] = f"the resulting {name}"
            phrases[Feature("since", argument=kind)] = f"the time since a new {name}"
        return phrases

    @cached_property
    def _features(self) -> dict[str, Feature]:
        return {phrase: feature for feature, phrase in self._phrases.items()}

    def _list_words(self, plane: Plane) -> Sequence[str]:
        """Return the word for each value of `plane`."""
        if plane in OBJECT_PLANES or plane == "terrain":
            return self.names.terrains if plane == "terrain" else self.names.objects
        return (
            ("absent", "visible")
            if plane in ("present", "remaining")
            else list(map(str, self.actions if plane == "action" else range(64)))
        )

    def _format_condition(self, condition: Condition) -> str:
        feature, values, negated = condition
        words = " or ".join(self._list_words(feature.plane)[value] for value in sorted(values))
        return f"{self._phrases[feature]} is {'not ' * negated}{words}"

    def _parse_condition(self, clause: str) -> Condition:
        subject, separator, predicate = clause.partition(" is ")
        if not separator:
            raise InputError(f'a condition has the form "1 left is empty", unlike {quote_text(clause)}')
        check_known("subject", subject, self._features)
        feature, words = self._features[subject], predicate.removeprefix("not ").split(" or ")
        known = self._list_words(feature.plane)
        for word in words:
            check_known(f"value for {subject!r},", word, known)
        return Condition(feature, frozenset(map(known.index, words)), predicate.startswith("not "))

    def _parse_effect(self, clause: str) -> Effect:
        cell, separator, value = clause.partition(" becomes ")
        if not separator:
            raise InputError(f'an effect has the form "here becomes empty", unlike {quote_text(clause)}')
        cells = {_format_cell(*offset): offset for offset in OFFSETS}
        sources: dict[str, int | Feature] = {p: f for p, f in self._features.items() if f.plane in OBJECT_PLANES}
        sources |= {name: kind for kind, name in enumerate(self.names.objects) if kind != EDGE}
        check_known("cell", cell, cells)
        check_known("object", value, sources)
        dy, dx = cells[cell]
        return Effect(dy, dx, sources[value])


def _format_cell(dy: int, dx: int) -> str:
    steps = ((-dy, "up"), (dy, "down"), (-dx, "left"), (dx, "right"))
    return " ".join(f"{count} {word}" for count, word in steps if count > 0) or "here"


def format_rule_file(rules: Sequence[RewriteRule], names: Names, actions: Sequence[int]) -> str:
    lines = [f"object {kind}: {name}" for kind, name in enumerate(names.objects) if kind > EDGE]
    lines += [f"terrain {index}: {name}" for index, name in enumerate(names.terrains) if index]
    return "\n".join([_HEADER, *lines, "", *map(RuleText(names, actions).format_rule, rules), ""])


def parse_rule_file(text: str, defaults: Names, actions: Sequence[int]) -> tuple[tuple[RewriteRule, ...], Names]:
    """Return the rules and the names in `text`. Raise InputError, with the line number, if it is malformed."""
    tables, sentences = {"object": list(defaults.objects), "terrain": list(defaults.terrains)}, {}
    for number, raw_line in enumerate(text.splitlines(), 1):
        line = " ".join(raw_line.partition("#")[0].lower().split())
        if match := _NAME_LINE.fullmatch(line):
            table, index, name = tables[match[1]], int(match[2]), match[3]
            if not (EDGE if match[1] == "object" else 0) < index < len(table):
                raise InputError(f"line {number}: the model has no {match[1]} {index} to name")
            if len(name) > 80 or not _NAME.fullmatch(name):
                raise InputError(f'line {number}: a name is a few words, as in "red key", not {quote_text(name)}')
            table[index] = name
        elif line:
            sentences[number] = line
    for kind, table in tables.items():
        if repeated := [name for name in table if table.count(name) > 1]:
            raise InputError(f"more than one {kind} is named {repeated[0]!r}: number them, as in '{repeated[0]} 2'")
    if len(sentences) > _MAX_RULES:
        raise InputError(f"there are {len(sentences):,} rules; the limit is {_MAX_RULES:,}")
    names = Names(tuple(tables["object"]), tuple(tables["terrain"]))
    parser, rules = RuleText(names, actions), []
    for number, sentence in sentences.items():
        with prefix_errors(f"line {number}"):
            rules.append(parser.parse_rule(sentence))
    return tuple(rules), names
