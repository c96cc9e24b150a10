"""The open-vocabulary grammar of questions about photos."""

import random

import pytest

from scenelogic.english.questions.open_vocabulary import parse_open_question
from scenelogic.english.tagger import KNOWN_WORDS
from scenelogic.errors import InputError
from scenelogic.language import CALLS
from scenelogic.language.open_queries import OPEN_LANGUAGE, uses_open_operators


def parse(question):
    readings = parse_open_question(question).readings
    return CALLS.write(readings[0][1]) if readings else None


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Is there a ukulele?", "exist(detect(ukulele))"),
        ("Where is the hot dog?", 'query(the(detect("hot dog")), location)'),
        ("What is she holding?", "name(where(detect(thing), target_of(holding, the(detect(woman)))))"),
        ("Who is juggling?", "name(where(detect(person), is(juggling)))"),
        ("What kind of fruit is on the tray?", "name(where(detect(fruit), related_to(on, the(detect(tray)))))"),
        ("Which side is the lamp on?", "query(the(detect(lamp)), side)"),
        ("What's the bench made of?", "query(the(detect(bench)), material)"),
        ("What is the goat doing?", "query(the(detect(goat)), activity)"),
        ("What color is his tie?", "query(the(where(detect(tie), related_to(of, the(detect(man))))), color)"),
        ("Is the door open or closed?", "choose(the(detect(door)), is(open), is(closed))"),
        ("Is the kettle old and not rusty?", "holds(the(detect(kettle)), both(is(old), negate(is(rusty))))"),
        ("Which is taller, the vase or the lamp?", "compare(the(detect(vase)), the(detect(lamp)), taller)"),
        ("Is the dog facing left or right?", 'choose(the(detect(dog)), is("facing left"), is("facing right"))'),
        ("Is the cat looking to the left?", 'holds(the(detect(cat)), is("looking left"))'),
        ("Are all the cups on the left?", "all(detect(cups), in_region(left))"),
        ("Is the dog wearing his collar?", "holds(the(detect(dog)), related_to(wearing, detect(collar)))"),
        (
            "Is the man holding a cup or a dog?",
            "choose(the(detect(man)), related_to(holding, detect(cup)), related_to(holding, detect(dog)))",
        ),
        ("Is the man wearing black?", 'holds(the(detect(man)), is("wearing black"))'),
        (
            "Is the cat on the left or on the right of the picture?",
            "choose(the(detect(cat)), in_region(left), in_region(right))",
        ),
        ("How is the weather?", "query(image, weather)"),
        ("Which object is leftmost?", "name(best(detect(thing), leftmost))"),
        ("How many men wear hats?", "count(where(detect(men), related_to(wearing, detect(hats))))"),
        (
            "Are there any red cups or bowls?",
            "or(exist(where(detect(cups), is(red))), exist(where(detect(bowls), is(red))))",
        ),
        (
            "Is the bowl to the left of a spoon?",
            'holds(the(detect(bowl)), related_to("to the left of", detect(spoon)))',
        ),
    ],
)
def test_question_parses_to_program(question, expected):
    assert parse(question) == expected


@pytest.mark.parametrize(
    "paraphrases",
    [
        ["What is the boy riding?", "What does the boy ride?", "The boy is riding what?", "what's the boy ridng"],
        ["What color is the cat's collar?", "What is the color of the collar of the cat?"],
        ["What is the woman on the left holding?", "What does the left woman hold?"],
        ["Is there a sink?", "Do you see a sink in this photo?", "Is a sink visible?"],
    ],
)
def test_paraphrases_parse_to_one_program(paraphrases):
    programs = {parse(question) for question in paraphrases}
    assert len(programs) == 1 and None not in programs


@pytest.mark.parametrize(
    "question",
    [
        "Why is the man sad?",
        "Is there only one dog?",
        "Is the second car red?",
        "Is there another dog?",
        "How many pairs of cups are there?",
        "What time is it?",
        "What number is on the bus?",
        "Which dog is red?",
        "What is the man wearing on his head?",
        "Is the dog black, white or brown?",
    ],
)
def test_question_that_no_program_expresses_has_no_parse(question):
    assert parse(question) is None


def test_random_words_parse_to_well_typed_programs_or_not_at_all():
    generator, words = random.Random(0), sorted(KNOWN_WORDS)
    templates = ["is the _ _ the _", "what _ is the _ _", "are there _ _ or _", "how many _ are _", "_ _ _ _"]
    parsed_count = 0
    for _ in range(1500):
        question = " ".join(
            generator.choice(words) if word == "_" else word for word in generator.choice(templates).split()
        )
        if text := parse(question):
            assert uses_open_operators(OPEN_LANGUAGE.read(text))
            parsed_count += 1
    assert parsed_count > 200


def test_long_ambiguous_question_is_parsed_or_refused():
    try:
        assert parse("Is the cup " + "on the big red table " * 22)
    except InputError as error:
        assert "too many ways" in str(error)
