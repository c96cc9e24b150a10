"""Parses a question into programs ranked by cost, or reports the words that prevent a parse."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

from scenelogic.english import descriptions, function_words, lexicon, nouns, properties
from scenelogic.english.chart import Chart, Grammar, Word
from scenelogic.english.gaps import ONES, substitute
from scenelogic.english.meanings import SCENE, ValueSet
from scenelogic.english.programs import expand_repeats, get_filter_values
from scenelogic.english.questions import attributes, comparison, counting, existence, sentences, yes_no
from scenelogic.english.questions.inversion import expand_assertions
from scenelogic.english.questions.repair import Repair, list_repairs
from scenelogic.english.words import (
    apply_corrections,
    is_dictionary_word,
    list_correction_sets,
    split_checked_words,
    split_words,
)
from scenelogic.errors import InputError, quote_text
from scenelogic.language import Node, get_query_language
from scenelogic.scene import Vocabulary
from scenelogic.scene.tabletop import ON_TOP_OF

MAX_CHARACTERS = 2000
MAX_WORDS = 120
_MAX_REPAIRED_WORDS = 30
_MAX_EDITS = 2
_MAX_REPAIRS = 150
_MAX_GUESS_COST = 3
_MAX_LISTED_NOUNS = 12
# These can occur almost anywhere, and never change the answer.
_EMPHATIC_ADVERBS = {"actually", "really", "anywhere", "somewhere", "currently", "definitely", "indeed", "kindly"}


@dataclass(frozen=True)
class Parse:
    """The result of parsing. `readings` are (cost, well-typed program) pairs, by ascending cost.

    If there are none, `unknown` holds the words that the grammar lacks, and `hint` suggests replacements; if every word
    is known, `unplaced` holds the text from where parsing stopped. `corrections` pairs each typo with its correction.
    Readings whose costs differ by at most `tolerance` compete, with weights of exp(-cost).
    """

    readings: tuple[tuple[float, Node], ...]
    unknown: tuple[str, ...] = ()
    unplaced: str = ""
    corrections: tuple[tuple[str, str], ...] = ()
    tolerance: float = 0.05
    hint: str = ""

    @property
    def correction_notes(self) -> tuple[str, ...]:
        return tuple(f"read {typo!r} as {word!r}" for typo, word in self.corrections)

    @property
    def failure_reason(self) -> str:
        """The reason why `readings` is empty."""
        if not self.unknown:
            return f"could not place {quote_text(self.unplaced, 200)}"
        reason = f"unknown word{'s' * (len(self.unknown) > 1)} {', '.join(map(quote_text, self.unknown))}"
        return f"{reason}; {self.hint}" if self.hint else reason


@lru_cache(maxsize=16)
def _build_grammar(vocabulary: Vocabulary, start_symbol: str) -> Grammar:
    modules = [function_words, nouns, properties, sentences, counting, existence, comparison, attributes, yes_no]
    modules += [descriptions] * (start_symbol == "description")
    rules = expand_assertions(rule for module in modules for rule in module.RULES)
    return Grammar(rules, lexicon.list_entries(vocabulary), start_symbol)


def check_question(question: str) -> list[Word]:
    """Tokenize `question`. Raise InputError if it is empty or too long."""
    return split_checked_words(question, "question", MAX_CHARACTERS, MAX_WORDS)


def parse_question(question: str, vocabulary: Vocabulary, *, repair: bool = True) -> Parse:
    """Parse `question` with the terms of `vocabulary`. Raise InputError if it is empty or too long.

    With `repair`, a question about a tabletop may be reworded by up to two edits, which `corrections` reports.
    """
    words = check_question(question)
    parse = _parse_with_corrections(question, words, vocabulary, "sentence")
    if parse.readings:
        return parse
    if repair and ON_TOP_OF in vocabulary.relations and len(words) <= _MAX_REPAIRED_WORDS:
        best = _parse_with_repairs(question, words, set(parse.unknown), vocabulary)
        # Equally probable repairs that give different programs leave the meaning open.
        if len({attempt.readings[0][1] for attempt in best}) == 1:
            return best[0]
    unknown = parse.unknown or _find_fragments(words, vocabulary)
    return Parse((), unknown=unknown, hint=_suggest_terms(unknown, words, vocabulary)) if unknown else parse


def _parse_with_repairs(question: str, words: list[Word], unknown: set[str], vocabulary: Vocabulary) -> list[Parse]:
    """Return the best parses of edited `words`: by fewest edits, then without a guess, then by lowest cost."""
    known, repairs = _build_grammar(vocabulary, "sentence").words, [Repair(tuple(words))]
    for _ in range(_MAX_EDITS):
        edited = (repair for base in repairs for repair in list_repairs(base, unknown, known, vocabulary))
        repairs = list({tuple(word.text for word in repair.words): repair for repair in edited}.values())
        parses = [
            ((is_guess, attempt.readings[0][0]), replace(attempt, corrections=attempt.corrections + corrections))
            for edited_words, corrections, is_guess in repairs[:_MAX_REPAIRS]
            if unknown.isdisjoint(word.text for word in edited_words)
            and (attempt := _parse_with_corrections(question, list(edited_words), vocabulary, "sentence")).readings
            and not (is_guess and attempt.readings[0][0] >= _MAX_GUESS_COST)
        ]
        if parses:
            return [parse for rank, parse in parses if rank == min(other for other, _ in parses)]
    return []


def parse_description(text: str, vocabulary: Vocabulary) -> Parse:
    """Parse a statement or a noun phrase, such as "more cubes than spheres", into programs that test it."""
    words = split_words(text)
    known = _build_grammar(vocabulary, "description").words | _EMPHATIC_ADVERBS
    if 0 < len(words) <= MAX_WORDS and not any(word not in known and is_dictionary_word(word) for word, _ in words):
        # An InputError means that the chart's work limit was reached.
        with suppress(InputError):
            return _parse_with_corrections(text, words, vocabulary, "description")
    return Parse((), unplaced=text)


def _parse_with_corrections(question: str, words: list[Word], vocabulary: Vocabulary, start_symbol: str) -> Parse:
    grammar = _build_grammar(vocabulary, start_symbol)
    words = [word for word in words if word.text not in _EMPHATIC_ADVERBS or word.text in grammar.words] or words
    correction_sets, attempts = list_correction_sets(words, grammar.words), []
    if unknown := [text for text, _ in words if text not in grammar.words and text not in correction_sets[0]]:
        return Parse((), unknown=tuple(dict.fromkeys(unknown)))
    for corrections in correction_sets:
        chart = Chart(grammar, apply_corrections(words, corrections))
        readings = _list_readings(chart, vocabulary, start_symbol)
        unplaced = "" if readings else chart.get_unplaced(question)
        attempts.append(Parse(readings, unplaced=unplaced, corrections=tuple(corrections.items())))
        if readings:
            return attempts[-1]
    return attempts[0]


def _find_fragments(words: list[Word], vocabulary: Vocabulary) -> tuple[str, ...]:
    """Return the words that are known only within a longer term, such as "glass" in "wine glass", and lack the rest."""
    text = f" {' '.join(word.text for word in words)} "
    terms, entries = lexicon.collect_terms(vocabulary).meanings, lexicon.list_entries(vocabulary)
    covered = {word for term in terms if f" {term} " in text for word in term.split()}
    covered |= {word for _, phrase, meaning in entries if not isinstance(meaning, ValueSet) for word in phrase}
    covered |= _build_grammar(Vocabulary(()), "sentence").words
    known = _build_grammar(vocabulary, "sentence").words
    return tuple(dict.fromkeys(word.text for word in words if word.text in known and word.text not in covered))


def _suggest_terms(unknown: tuple[str, ...], words: list[Word], vocabulary: Vocabulary) -> str:
    """Name the scene's terms that contain an unknown word or, failing that, its nouns if they are few."""
    phrases = (term for term in lexicon.collect_terms(vocabulary).meanings if " " in term)
    if terms := [phrase for phrase in phrases if not set(unknown).isdisjoint(phrase.split())]:
        return f"did you mean {' or '.join(map(repr, terms[:3]))}?"
    names = [value for attribute in vocabulary.attributes if attribute.noun for value in attribute.values]
    is_noun = any(word.text in unknown for last, word in pairwise(words) if last.text in ("a", "an", "any", "many"))
    return f"the scene's nouns are {', '.join(names)}" if is_noun and 0 < len(names) <= _MAX_LISTED_NOUNS else ""


def _list_readings(chart: Chart, vocabulary: Vocabulary, start_symbol: str) -> tuple[tuple[float, Node], ...]:
    language = get_query_language(vocabulary)
    # A few phrases, such as "differently coloured", need an attribute or relation that a vocabulary may lack.
    return tuple(
        (cost, program)
        for cost, compact in _resolve_ones(chart, start_symbol)
        if language.is_well_typed(program := expand_repeats(compact, vocabulary))
        and not _asks_for_subclass(program, vocabulary)
    )


def _resolve_ones(chart: Chart, start_symbol: str) -> list[tuple[float, Node]]:
    """Return the readings, with "one" in "the large one" as the sentence's first noun or else as any object."""
    pronoun_index = max((index for index, word in enumerate(chart.words) if word.text in ("one", "ones")), default=0)
    before, after = (
        [kind.noun for cell in cells for _, _, kind in cell.get("noun", ()) if kind.noun != ONES]
        for cells in (chart.cells[:pronoun_index], chart.cells[pronoun_index:] if pronoun_index else ())
    )
    antecedents = dict.fromkeys([before[0], SCENE] if before else [SCENE, *after[:1]])
    costs: dict[Node, float] = {}
    for cost, program in chart.readings(start_symbol):
        for index, antecedent in enumerate(antecedents):
            resolved = substitute(program, {ONES: antecedent})
            costs[resolved] = min(cost + 0.25 * index, costs.get(resolved, math.inf))
    return sorted(((cost, program) for program, cost in costs.items()), key=lambda reading: reading[0])


def _asks_for_subclass(program: Node, vocabulary: Vocabulary) -> bool:
    """Return whether `program` asks "what kind of dog", which expects a breed and not the category "dog"."""
    for name in (attribute.name for attribute in vocabulary.attributes if "kind" in attribute.synonyms):
        for _, node in program.walk():
            if node.name in (f"query_{name}", f"shared_{name}", f"list_{name}", f"distinct_{name}"):
                objects = node.args[0]
                while objects.name in ("unique", "some", "exactly", "most", "largest", "smallest", "central"):
                    objects = objects.args[0]
                if len(get_filter_values(objects, name)) == 1:
                    return True
    return False
