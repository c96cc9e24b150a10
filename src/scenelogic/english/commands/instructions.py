"""Splits an instruction about blocks into clauses, and lists the goals that each can mean."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import product
from typing import Any, NamedTuple

from scenelogic.english import function_words, lexicon, nouns, properties
from scenelogic.english.chart import Chart, Grammar, Word
from scenelogic.english.commands import block_clauses, block_locations, block_modifiers, block_references
from scenelogic.english.commands.block_goals import Goal, Reference
from scenelogic.english.commands.building import MAX_CHARACTERS, Sketch, parse_sketch
from scenelogic.english.meanings import ValueSet
from scenelogic.english.rules import select_rules
from scenelogic.english.words import (
    apply_corrections,
    correct_spelling,
    is_dictionary_word,
    pluralize_noun,
    split_checked_words,
    split_tokens,
)
from scenelogic.errors import InputError, quote_text, suggest_name
from scenelogic.scene import Vocabulary

_MAX_WORDS = 250
_ADVERBS = {"please", "kindly", "carefully", "gently", "neatly", "simply", "quickly", "currently", "nicely"}
_BASE_FORMS = {"placing": "place", "stacking": "stack", "swapping": "swap", "taking": "take", "building": "build"}
_BASE_FORMS |= {"removing": "remove", "making": "make", "moving": "move", "putting": "put"}
_MAX_REPAIRED_WORDS = 40
_LIGHT_WORDS = {",", "that", "which", "is", "are", "be", "go", "should", "will", "so", "just", "all", "up", "over"}
_LIGHT_WORDS |= {"to", "there", "here", "now", "also", "and", "back", "down", "again", "directly", "nice", "exactly"}
_SPATIAL_ADVERBS = {"diagonally", "only", "partially", "partly", "nearly", "symmetrically", "respectively", "randomly"}
_OTHER_VERBS = {"never", "avoid", "stop", "paint", "rotate", "spin", "tilt", "count", "describe", "delete", "imagine"}
_CLAUSE_COST = 1.0
# A concept that the whole instruction names outranks the built-in stack and row. One that is not learned is an error.
_WHOLE_SKETCH_COST, _SKETCH_COST, _UNKNOWN_SKETCH_COST = -4.0, 5.0, 100.0
_STRUCTURE_OPENING = re.compile(
    r"\b(re)?(build|construct|create|erect|assemble|finish|complete|size)\b|^\W*(make |form |draw )?(an?|\d+)\b", re.I
)
_BUILT_IN = re.compile(r"(tower|stack|pile|row|line)(s| )", re.I)


class Clause(NamedTuple):
    """One reading of a clause, and the readings of what follows it. `cost` includes that of the cheapest of those."""

    cost: float
    goals: tuple[Goal, ...]
    starts_stage: bool
    following: tuple[Clause, ...]


@lru_cache(maxsize=8)
def _build_grammar(vocabulary: Vocabulary) -> Grammar:
    colors = vocabulary.attribute("color").values
    plurals = [("plural_color", [pluralize_noun(color)], ValueSet("color", (color,))) for color in colors]
    # In a command, "on the table" is a goal, not a redundant remark.
    entries = [entry for entry in lexicon.list_entries(vocabulary) if entry[0] != "_here"]
    modules = function_words, nouns, properties, block_references, block_locations, block_modifiers, block_clauses
    rules = select_rules((module.RULES for module in modules), ["command", "connective"])
    return Grammar(rules, [*entries, *plurals])


def _split_instruction(text: str) -> list[Word]:
    words = split_checked_words(text, "instruction", MAX_CHARACTERS, _MAX_WORDS, split_tokens)
    # "10cm" is a number and a unit.
    parts = (Word(part, span) for word, span in words for part in re.split(r"(?<=\d)(?=[cm]m$)", word))
    words = [Word(_BASE_FORMS.get(word, word), span) for word, span in parts if word not in _ADVERBS]
    # The numbers of a list's items are not counts.
    marks = [".", *(word.text for word in words), ""]
    return [
        word
        for index, word in enumerate(words)
        if not (word.text.isdigit() and marks[index] == marks[index + 2] == ".")
    ]


def parse_reference(phrase: str, vocabulary: Vocabulary) -> list[Reference]:
    """Return the readings of a noun phrase, best first. Raise InputError if there is none."""
    grammar, words = _build_grammar(vocabulary), _split_instruction(phrase)
    if readings := Chart(grammar, words).readings("phrase"):
        return [reference for _, reference in readings]
    _check_words(words, grammar, vocabulary)
    raise InputError(f"did not understand {quote_text(phrase)} as a description of blocks")


def _is_understood(clauses: Sequence[Clause]) -> bool:
    return bool(clauses) and clauses[0].cost < _UNKNOWN_SKETCH_COST / 2


def _list_repairs(words: Sequence[Word], grammar: Grammar) -> Iterator[tuple[list[Word], list[str]]]:
    """Yield `words` with typos corrected, and then with one short run of light words dropped, each with its notes."""
    fixes = {}
    for previous, (word, _) in zip([".", *(word.text for word in words)], words, strict=False):
        if word not in grammar.words:
            # An unknown verb that takes an object and a destination says how to put it there.
            is_verb = previous in (".", ",", "then", "and") and word not in _OTHER_VERBS and is_dictionary_word(word)
            is_manner = word.endswith("ly") and word not in _SPATIAL_ADVERBS and is_dictionary_word(word)
            spelling = next(iter(correct_spelling(word, grammar.words)), word)
            fixes[word] = "" if is_manner else "put" if is_verb else spelling
    notes = [f"read {word!r} as {fix!r}" if fix else f"ignored {word!r}" for word, fix in fixes.items()]
    words = apply_corrections(words, fixes)
    if any(word.text not in grammar.words for word in words):
        return
    if fixes:
        yield words, notes
    for length in (1, 2, 3):
        # Without its first word, a question would be a command.
        for start in range(1, len(words) - length + 1):
            if _LIGHT_WORDS.issuperset(dropped := [word.text for word in words[start : start + length]]):
                yield [*words[:start], *words[start + length :]], [*notes, f"ignored {' '.join(dropped)!r}"]


def _check_words(words: Sequence[Word], grammar: Grammar, vocabulary: Vocabulary) -> None:
    for word, _ in words:
        if word not in grammar.words:
            known = [value for attribute in vocabulary.attributes for value in attribute.values]
            raise InputError(f"unknown word {quote_text(word)}{suggest_name(word, known)}")


def parse_instruction(
    instruction: str,
    vocabulary: Vocabulary,
    colors: Sequence[str],
    is_learned: Callable[[Sketch], bool],
    names: Sequence[str] = (),
) -> tuple[tuple[Clause, ...], list[str]]:
    """Return the readings of the first clause, best first, and a note on each repaired word.

    `colors` are the colour words that are part of no concept's name, and `is_learned` says whether a sketch names a
    concept. Raise InputError if `instruction` has no reading.
    """
    grammar, words = _build_grammar(vocabulary), _split_instruction(instruction)
    shapes = vocabulary.attribute("shape").values

    def read_sketch(text: str, is_sized: bool) -> tuple[Sketch, bool]:
        sketch = parse_sketch(text, colors, shapes, is_sized=is_sized, names=names)
        return sketch, is_learned(sketch)

    reader = _ClauseReader(instruction, Chart(grammar, words), read_sketch)
    clauses = reader.read_clauses(0)
    if not _is_understood(clauses) and len(words) <= _MAX_REPAIRED_WORDS:
        for edited, notes in _list_repairs(words, grammar):
            retried = _ClauseReader(instruction, Chart(grammar, edited), None).read_clauses(0)
            if _is_understood(retried):
                return retried, notes
    if clauses:
        return clauses, []
    rest = words[reader.furthest :]
    text = instruction[rest[0].span[0] :] if rest else instruction
    if _STRUCTURE_OPENING.search(text):
        read_sketch(text, False)
    _check_words(rest, grammar, vocabulary)
    raise InputError(f'did not understand {quote_text(text, 200)}: write it like "Put the red block on the blue one"')


class _ClauseReader:
    """Covers a chart's words with clauses and connectives. `furthest` is the last index at which a clause began."""

    def __init__(self, text: str, chart: Chart, read_sketch: Callable[[str, bool], tuple[Sketch, bool]] | None) -> None:
        self.text, self.chart, self.words, self.read_sketch = text, chart, chart.words, read_sketch
        self.furthest = 0
        self.read_clauses = cache(self._read_clauses)

    def _skip_connectives(self, start: int) -> Iterator[tuple[int, bool]]:
        """Yield each index that connectives from `start` reach, and whether one of them means "then"."""
        reached = {start: False}
        for index in range(start, len(self.words) + 1):
            if index in reached:
                yield index, reached[index]
                for end, _, meaning in self.chart.cells[index].get("connective", ()):
                    reached[end] = reached[index] or meaning == "then" or self.words[index].text == "."

    def _read_clauses(self, position: int) -> tuple[Clause, ...]:
        clauses = []
        starts = list(self._skip_connectives(position))
        for start, starts_stage in starts[bool(position) :]:
            for end, cost, goals in (*self.chart.cells[start].get("command", ()), *self._list_sketches(start)):
                if any(index == len(self.words) for index, _ in self._skip_connectives(end)):
                    is_whole = not position and goals[0].sketch and cost < _UNKNOWN_SKETCH_COST / 2
                    bonus = _WHOLE_SKETCH_COST - _SKETCH_COST if is_whole and not self._needs_grammar(goals[0]) else 0
                    clauses.append(Clause(cost + bonus, goals, starts_stage, ()))
                elif self.chart.cells[end].get("connective") and (following := self.read_clauses(end)):
                    clauses.append(Clause(cost + _CLAUSE_COST + following[0].cost, goals, starts_stage, following))
        if len(starts) > 1 or not position:
            self.furthest = max(self.furthest, starts[-1][0])
        return tuple(sorted(clauses, key=lambda clause: clause.cost))

    def _list_sketches(self, start: int) -> Iterator[tuple[int, float, tuple[Goal, ...]]]:
        """Yield the readings as a structure. Its location and comparison are cut out, and the rest is a sketch."""
        if self.read_sketch is None:
            return
        for end in range(start + 1, len(self.words) + 1):
            if end < len(self.words) and not self.chart.cells[end].get("connective"):
                continue
            if self.words[start].text in (",", "and", ".") or self.words[end - 1].text in (",", "and", "."):
                continue
            for location, comparison in product(
                *(self._list_cuts(head, start, end) for head in ("location", "comparison"))
            ):
                cuts = sorted(cut for cut in (location, comparison) if cut)
                if len(cuts) == 2 and cuts[0][1] > cuts[1][0]:
                    continue
                bounds = [start, *(index for cut in cuts for index in cut[:2]), end]
                pieces = [self._get_text(first, last) for first, last in zip(bounds[::2], bounds[1::2], strict=True)]
                try:
                    sketch, is_learned = self.read_sketch(", ".join(filter(None, pieces)), bool(comparison))
                except InputError:
                    continue
                goal = Goal("build", sketch=sketch)
                goal = replace(goal, location=location and location[3], comparison=comparison and comparison[3])
                cost = sum(cut[2] / 4 - (cut[1] - cut[0]) / 20 for cut in cuts)
                if is_learned and not sketch.unparsed:
                    yield end, _SKETCH_COST + cost, (goal,)
                elif (
                    end == len(self.words)
                    and _STRUCTURE_OPENING.search(pieces[0])
                    and (is_learned or not _BUILT_IN.match(sketch.name))
                ):
                    yield end, _UNKNOWN_SKETCH_COST + cost, (goal,)
            if end < len(self.words) and self.words[end].text in (".", "then"):
                break

    def _list_cuts(self, head: str, start: int, end: int) -> list[tuple[int, int, float, Any] | None]:
        """Return None, and the start, end, cost and meaning of the longest phrases of `head` within the clause."""
        cells = ((index, self.chart.cells[index].get(head, ())) for index in range(start + 2, end))
        cuts = [(index, stop, cost, meaning) for index, cell in cells for stop, cost, meaning in cell if stop <= end]
        # "To" and "in" also introduce a structure's size and material, and "left" may be part of a rule.
        cuts = [cut for cut in cuts if head != "location" or cut[3].relation not in ("to", "offset", "top", "bottom")]
        cuts = [cut for cut in cuts if head != "comparison" or cut[3].referent]
        return [None, *sorted(cuts, key=lambda cut: (cut[0] - cut[1], cut[2]))[:4]]

    def _get_text(self, start: int, end: int) -> str:
        if start == end:
            return ""
        # A sign or a decimal point before the first word still belongs to the sketch.
        first = self.words[start].span[0] if start else 0
        return self.text[first : self.words[end - 1].span[1] if end < len(self.words) else None]

    def _needs_grammar(self, goal: Goal) -> bool:
        """Return whether the sketch of `goal` drops meaning: the order of several colours, or "the" before its name."""
        sketch = goal.sketch
        assert sketch
        lists_colors = len(sketch.objects.split()) > 2 and not sketch.alternating and not sketch.rules
        is_destination = re.search(rf"\bin(to)? the {re.escape(sketch.name)}", self.text, re.I)
        return lists_colors or (bool(is_destination) and not sketch.finishing)
