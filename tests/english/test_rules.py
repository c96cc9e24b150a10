"""The notation of grammar rules, and the phrases that all grammars share."""

import pytest

from scenelogic import ask
from scenelogic.english import parse_question
from scenelogic.english.chart import Chart, Grammar
from scenelogic.english.commands.building import parse_sketch
from scenelogic.english.meanings import SCENE, Nominal, ValueSet
from scenelogic.english.questions.inversion import expand_assertions
from scenelogic.english.questions.open_vocabulary import parse_open_question
from scenelogic.english.rules import GrammarRules
from scenelogic.english.statements.parser import parse_prompt
from scenelogic.english.words import split_words
from scenelogic.language import CALLS
from scenelogic.scene.tabletop import VOCABULARY

CUBES = ValueSet("shape", ("cube",)).objects
ENTRIES = [
    ("kind", ["cube"], Nominal(CUBES, CUBES, plural=False)),
    ("kind", ["cubes"], Nominal(CUBES, CUBES, plural=True)),
    ("quality", ["red"], ValueSet("color", ("red",)).to_property()),
    ("attribute", ["size"], "size"),
    ("everything", ["everything"], SCENE),
]


def parse_with_rule(pattern, action, text, head="phrase", start_head="phrase"):
    rules = GrammarRules()
    rules.add(head, pattern, action)
    chart = Chart(Grammar(expand_assertions(rules), ENTRIES), split_words(text))
    return [meaning for _, meaning in chart.readings(start_head)]


@pytest.mark.parametrize(
    ("pattern", "template", "text", "expected"),
    [
        ("<kind> is <quality>", "exist($2($1))", "cube is red", "exist(filter_color(filter_shape(scene, cube), red))"),
        ("<attribute> [of <kind>]", "list_$1($2|scene)", "size", "list_size(scene)"),
        ("(<kind> | <everything>) by <attribute>", "list_$2($1)", "everything by size", "list_size(scene)"),
        ("<kind:plural>", "count($1)", "cubes", "count(filter_shape(scene, cube))"),
        ("<kind:plural>", "count($1)", "cube", None),
        ("<kind:!plural>", "count($1)", "cubes", None),
    ],
)
def test_template_rule_builds_program(pattern, template, text, expected):
    assert parse_with_rule(pattern, template, text) == ([CALLS.read(expected)] if expected else [])


def test_template_gives_reference_the_span_of_its_phrase():
    (program,) = parse_with_rule("the <kind>", "just(unique($1))", "  the cube")
    assert (program.span, program.args[0].span) == (None, (2, 10))


@pytest.mark.parametrize(("start_head", "text"), [("statement", "cube is here"), ("question", "is cube here")])
def test_assertion_gives_statement_and_question(start_head, text):
    assert parse_with_rule("<kind> {is} here", "$1", text, "assertion", start_head) == [CUBES]


@pytest.mark.parametrize(("words", "number"), [("twenty-five", 25), ("half a dozen", 6), ("a hundred and ten", 110)])
def test_questions_prompts_and_instructions_parse_the_same_numbers(words, number):
    program = parse_question(f"Are there at least {words} cubes?", VOCABULARY).readings[0][1]
    assert program == CALLS.read(f"at_least(count(filter_shape(scene, cube)), {number})")
    assert parse_prompt(f"at least {words} cubes", VOCABULARY).things[0].least == number
    assert parse_sketch(f"Build a row of {words} cubes").sizes[0].value == number


@pytest.mark.parametrize("opening", ["Can we see", "Does the photo feature", "Please could you tell me, is there"])
def test_tabletop_and_photo_questions_accept_the_same_openings(opening):
    assert parse_question(f"{opening} a cube?", VOCABULARY).readings[0][1].name == "exist"
    assert parse_open_question(f"{opening} a ukulele?").readings[0][1] == CALLS.read("exist(detect(ukulele))")


def test_pronoun_as_topic_and_subject_refers_to_the_scene(scene):
    assert ask(scene, "Out of these, how many of them are cubes?").answer == "4"
