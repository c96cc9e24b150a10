"""Parses a question about a photo into its lowest-cost program."""

import math
from functools import cache

from scenelogic.english import function_words, noun_phrases, tagger
from scenelogic.english.chart import Chart, Grammar
from scenelogic.english.questions.open_vocabulary import clauses, forms
from scenelogic.english.questions.parser import Parse, check_question
from scenelogic.english.rules import select_rules
from scenelogic.english.words import apply_corrections, list_correction_sets
from scenelogic.language.open_queries import OPEN_LANGUAGE


@cache
def _build_grammar() -> Grammar:
    rules = select_rules([function_words.RULES, noun_phrases.RULES, clauses.RULES, forms.RULES], ["sentence"])
    return Grammar(rules, tagger.list_phrase_entries())


def parse_open_question(question: str) -> Parse:
    """Parse `question`, in which any noun, adjective or verb is accepted.

    Returns:
        At most one reading. With none, `unplaced` is the text from the word at which parsing stopped.

    Raises:
        InputError: `question` is empty or too long.
    """
    grammar, words, parses = _build_grammar(), check_question(question), []
    for corrections in list_correction_sets(words, grammar.words | tagger.KNOWN_WORDS):
        chart = Chart(grammar, apply_corrections(words, corrections), tagger.tag_word)
        readings = [reading for reading in chart.readings("sentence") if OPEN_LANGUAGE.is_well_typed(reading[1])]
        unplaced = "" if readings else chart.get_unplaced(question)
        parses.append(Parse(tuple(readings[:1]), unplaced=unplaced, corrections=tuple(corrections.items())))
    return min(parses, key=lambda parse: parse.readings[0][0] if parse.readings else math.inf)
