import numpy as np
import pytest

from scenelogic import InputError, ask
from scenelogic.english import parse_question
from scenelogic.language import execute
from scenelogic.scene import tabletop

ANSWERS = """
How many cubes that are behind the cylinder are large? | 2
What number of tiny shiny things are there? | 2
There is a big ball; how many matte blocks are to the right of it? | 1
How many objects are either large cubes or red things? | 3
How many things are cubes that are behind the cylinder or spheres? | 5
How many cubes are both left of the blue thing and in front of the yellow thing? | 2
What color is the cube behind the red ball that is right of the cylinder and left of the yellow thing? | red
What is the thing that is the same color as the small sphere made of? | rubber
There is another cube that is the same size as the yellow cube; what color is it? | green
Is there anything else that has the same shape as the cyan thing? | no
Is the purple thing made of the same material as the cube in front of the cylinder? | yes
Do the cylinder and the blue cube have the same size? | no
There is a purple ball; is its size the same as the blue thing? | yes
Are there an equal number of red things and balls? | yes
Is the number of cubes left of the cylinder less than the number of metal things? | yes
The small matte ball has what color? | red
How big is the cylinder? | small
How many things aren't cubes? | 3
How many things are not cubes or spheres? | 1
How many cubes are neither red nor blue? | 2
Are all the red things rubber? | yes
Is every cube large? | no
Are none of the spheres blue? | yes
Are there at least four cubes? | yes
Are there more than 4 cubes? | no
Are most of the cubes metal? | no
How many more cubes are there than spheres? | 2
Are there more red things than blue? | yes
Are there more cubes or balls? | cube
What color is the leftmost cube? | red
What color is the largest sphere? | purple
what shape is closest to the green cube | cylinder
What color is the sphere farthest from the green cube? | red
What color is the ball on the right? | red
What color is the cube on the left? | red
Is there a cylinder on the left? | no
Is there a cube on the far right? | no
How many spheres are on the right side? | 1
What shape is between the purple ball and the blue cube? | cylinder
How many different colours are there? | 6
How many different shapes are metal? | 3
How many red and blue things are there? | 3
Is the cylinder rubber or metal? | metal
Are the two spheres the same size? | no
What material are the red things? | rubber
Do any of the cubes have the same color? | no
Which color is most common? | red
Which object is cyan? | small cyan metal cylinder
Is the purple ball bigger than the cylinder? | yes
There is a yellow cube. How many other cubes are there? | 3
The green cube is in front of what shape | None
What shape is directly behind the green cube? | cylinder
What color is the large thing that shares a color with another object? | red
Which cube is a different material than the others? | None
Are the red things all shiny or matte? | rubber
How many objects other than cubes and spheres are there? | 1
How many red, green and blue cubes are there? | 3
How many red, blue or green things are there? | 4
How many things are small, red, or metal? | 7
How many cubes, spheres and cylinders are there? | 7
How many cubes and spheres behind the cylinder are there? | 4
How many small cubes or spheres are there? | 4
Are there red and purple cubes? | no
Are there both red and blue cubes? | yes
Is there a purple cube or cylinder? | no
Are there 4 cubes and 2 spheres? | yes
Is there a cube but no green sphere? | yes
How many things are both red and blue? | 0
Is the cylinder behind any other object? | yes
How many objects are behind other objects? | 6
Is the red cube bigger than everything else? | no
What color is the sphere that is bigger than the others? | purple
How many things are not metal or not large? | 5
How many things aren't cubes and spheres? | 1
How many things are not red and large? | 2
How many cubes are neither red nor green nor blue? | 1
Of the cubes, is the blue one the rightmost? | yes
What color is the furthest cube to the left? | red
What color is the largest of the spheres? | purple
Is any cube larger than a sphere? | yes
Is there a sphere next to a cylinder? | yes
Are all objects cubes or spheres? | no
Is there nothing left of the red cube? | yes
Is neither sphere metal? | no
Are there more than 5 colors? | yes
How many fewer spheres are there than cubes? | 2
HOW MANY   CUBES | 4
Is the cylinder left or right of the blue cube? | left
Is the cylinder bigger or smaller than the blue cube? | smaller
Is the cylinder bigger or smaller than the green cube? | None
How many objects are small and rubber, or large and metal? | 4
How many objects is the cylinder in front of? | 4
Which is metal, the red sphere or the purple sphere? | large purple metal sphere
Is the number of objects even or odd? | odd
What colors are the cubes? | blue, green, red, yellow
Are there twice as many cubes as spheres? | yes
What is the difference between the number of spheres and the number of cubes? | 2
Is any sphere the same color as a cube? | yes
Is the cylinder the same color as any other object? | no
Does the yellow cube have anything behind it? | no
One of the spheres is purple. What color is the other? | red
Between the two spheres, which is larger? | large purple metal sphere
Are there any cubes or cylinders that are purple? | no
How many objects are in front of the cylinder and to the left of it? | 1
How many objects have corners? | 4
How many objects have no flat faces? | 2
Can all the objects roll? | no
Are there more cubes or red things? | cube
Are there fewer cubes or spheres? | sphere
Do any objects have the same color and material? | yes
Do any objects have the same color and shape? | no
Do any of the items that have the same shape also have the same color? | no
There is a purple sphere. Do any other objects have the same color? | no
There is a purple sphere; are there any other items of the same color? | no
There are two objects of the same color. What is that color? | red
There is a large sphere. What color is that sphere? | purple
What color is shared by a cube and a sphere? | red
The cylinder is in front of how many objects? | 4
Which shape has the most objects? | cube
How many items share the most common color? | 2
How many objects are not the same color as the others? | 5
"""


@pytest.mark.parametrize(("question", "answer"), [line.split(" | ") for line in ANSWERS.strip().splitlines()])
def test_ask_returns_expected_answer(scene, question, answer):
    result = ask(scene, question)
    assert result.status != "not_understood", result.reason
    assert str(result.answer) == answer, result.program


def test_clause_attaches_to_nearest_noun_that_resolves(table):
    question = "What color is the cube left of the sphere behind the cylinder?"
    cubes = ("small red metal cube", -2, -2), ("small blue metal cube", 1, 2), ("small gray metal cylinder", 3, 0)
    sphere_behind = table(*cubes, ("small green metal sphere", 0, 1))
    sphere_in_front = table(*cubes, ("small green metal sphere", 2, -1))
    assert ask(sphere_behind, question).answer == "red"
    assert ask(sphere_in_front, question).answer == "blue"


@pytest.mark.parametrize(
    ("question", "expected_reason"),
    [
        ("How many fluffy cubes are near the teapot?", "unknown words 'fluffy', 'teapot'"),
        ("How many black things are there?", "unknown word 'black'"),
        ("How many cubes + spheres?", "unknown word '+'"),
        ("Are there 2.5 cubes?", "unknown word '2.5'"),
        ("How many cubes are there than which", "could not place 'than which'"),
        ("There is a cylinder; how many cubes are there?", "could not place"),
        ("What color is the background?", "could not place"),
        ("Are there 4 cubes of the same size?", "could not place"),
        ("Are all the objects identical?", "could not place"),
        ("Is the cylinder cyan and red?", "could not place"),
        ("What color is it?", "could not place"),
        ("How many other cubes are there?", "could not place"),
    ],
)
def test_failure_reason_names_unparsed_words(scene, question, expected_reason):
    result = ask(scene, question)
    assert (result.status, result.answer) == ("not_understood", None)
    assert expected_reason in result.reason


def test_spelling_corrections_are_reported(scene):
    result = ask(scene, "how many metalic cubes are infront of the the cylnder")
    assert result.answer == "1"
    assert result.notes == (
        "read 'metalic' as 'metallic'",
        "read 'infront' as 'in front'",
        "read 'cylnder' as 'cylinder'",
    )


def test_parse_question_accepts_long_chains_up_to_word_limit():
    chain = "What color is the cube" + " left of the sphere" * 20
    assert parse_question(chain, tabletop.VOCABULARY).readings[0][1].depth > 60
    with pytest.raises(InputError, match="limit"):
        parse_question(chain * 2, tabletop.VOCABULARY)


def test_spliced_questions_execute_without_error(scene):
    rng = np.random.default_rng(0)
    questions = [line.split(" | ")[0].split() for line in ANSWERS.strip().splitlines()]
    parse_count = 0
    for index in range(1500):
        first, second = (questions[choice] for choice in rng.integers(len(questions), size=2))
        text = " ".join(first[: rng.integers(1, len(first) + 1)] + second[rng.integers(len(second)) :])
        for _, program in parse_question(text, tabletop.VOCABULARY, repair=index % 5 == 0).readings:
            execution = execute(program, scene, text)
            assert (execution.answer is None) == (execution.problem is not None)
            parse_count += 1
    assert parse_count > 100


@pytest.mark.parametrize(
    ("question", "equivalent", "correction"),
    [
        ("What color is the cube closet to the camera?", "What color is the nearest cube?", ("closet", "closest")),
        ("Are any of the cube matte?", "Are any of the cubes matte?", ("cube", "cubes")),
        ("Is the cube is red?", "Is the cube red?", ("cube is", "cube")),
        ("What color is the tallest item?", "What color is the largest item?", None),
        ("What is north of the cube?", "What is behind the cube?", None),
        ("Which cube is not like the others?", "Which cube is not identical?", None),
        ("What color appears twice?", "What color do two objects share?", None),
        ("Is there a sliver cube?", "Is there a gray cube?", ("sliver", "silver")),
        ("How many opaque cubes are there?", "How many cubes are there?", ("many opaque", "many")),
        ("Is the smaller of the two cubes red?", "Is the smallest of the two cubes red?", ("smaller", "smallest")),
        ("What is mostly hidden?", "What is hidden?", None),
    ],
)
def test_informal_question_parses_as_its_equivalent(question, equivalent, correction):
    parse, expected = (parse_question(text, tabletop.VOCABULARY) for text in (question, equivalent))
    assert parse.readings[0][1] == expected.readings[0][1]
    assert parse.corrections == ((correction,) if correction else ())


@pytest.mark.parametrize(
    "question",
    [
        *("Is there a cone?", "Is there a black ball?", "Is the cube in the closet red?", "Is there a bell?"),
        *("How many shades of blue are there?", "How many shadows are there?", "Is the cube good?"),
        "Is there a glassy cube?",
        *("What is reflected in the cube?", "If the ball rolled to the left, would it hit the cube?"),
    ],
)
def test_repair_does_not_replace_unknown_content_word(question):
    assert parse_question(question, tabletop.VOCABULARY).unknown


def test_rolling_is_ambiguous_for_a_cylinder(scene):
    assert ask(scene, "How many objects can roll?").confidence == pytest.approx(0.5)
    assert ask(scene, "Can the cylinder roll?").confidence == pytest.approx(0.5)
    assert ask(scene, "Can the purple ball roll?").confidence == 1
