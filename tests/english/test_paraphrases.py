"""Metamorphic tests: paraphrases of one meaning agree with a program on seeded random scenes."""

import random

import pytest

from scenelogic import Options, ask, check, find
from scenelogic.answering.reason import AnswerContext, answer_question
from scenelogic.english import Parse
from scenelogic.formats.scenes import write_scene
from scenelogic.language import CALLS
from scenelogic.scene import Box, SceneObject
from scenelogic.scene.photo import COCO_LABELS, build_photo_scene, build_photo_vocabulary

CUBES, SPHERES = "filter_shape(scene, cube)", "filter_shape(scene, sphere)"
CYLINDER = "unique(filter_shape(scene, cylinder))"
LEFT = f"relate({CYLINDER}, left)"
METAL_CUBES, METAL_SPHERES = f"filter_material({CUBES}, metal)", f"filter_material({SPHERES}, metal)"

QUESTIONS = {
    f"count(without({LEFT}, {CUBES}))": """
        How many things other than cubes are left of the cylinder?
        How many things are left of the cylinder other than cubes?
        How many things are left of the cylinder, not counting the cubes?
        Apart from cubes, how many things are left of the cylinder?
        Left of the cylinder, how many things are not cubes?
        How many things are to the left of the cylinder that aren't cubes?
        There is a cylinder. How many things left of it are not cubes?
        If you remove the cubes, how many things are left of the cylinder?""",
    f"count(filter_material({LEFT}, metal))": """
        How many metal things are left of the cylinder?
        How many things are left of the cylinder that are metal?
        How many things left of the cylinder that are metal are there?
        How many things are there to the left of the cylinder which are made of metal?
        How many things are left of the cylinder other than rubber things?
        How many metal things have the cylinder to their right?
        Among the metal things, how many are left of the cylinder?
        Can you tell me how many metal things there are to the left of the cylinder?""",
    f"exist({METAL_CUBES})": """
        Is one of the cubes metal?
        Is any of the cubes metal?
        Is one cube metal?
        Is at least one of the cubes metal?
        Is one of the objects a metal cube?
        Is one of the metal things a cube?
        Is it true that one of the cubes is metal?
        There is a metal cube, right?""",
    f"exist(union(repeated_color({METAL_CUBES}), repeated_color(filter_material({CUBES}, rubber))))": """
        Do any cubes have the same color and material?
        Are there cubes of the same material and color?""",
    f"list_color(without({CUBES}, without({CUBES}, union(most({CUBES}, left), "
    f"most(without({CUBES}, most({CUBES}, left)), left)))))": """
        What colors are the two leftmost cubes?
        What colors are the leftmost two cubes?
        What colors are the two cubes farthest to the left?""",
    f"equal_integer(count({METAL_CUBES}), 1)": """
        Is exactly one of the cubes metal?
        Is only one cube metal?
        Is there just one metal cube?""",
    f"all({SPHERES}, {METAL_SPHERES})": """
        Are both spheres metal?
        Are both of the spheres metal?
        Are the two spheres both metal?
        There are two spheres. Are they both metal?
        Is neither of the spheres rubber?
        Are both the leftmost sphere and the rightmost sphere metal?""",
    f"equal_integer(distinct_color({SPHERES}), 1)": """
        Are the spheres the same color?
        Is the leftmost sphere the same color as the rightmost one?
        Does the leftmost sphere's color match the rightmost sphere's?
        Do the leftmost sphere and the other sphere have the same color?""",
    f"query_color(unique(most(without({CUBES}, most({CUBES}, left)), left)))": """
        What color is the second cube from the left?
        What color is the third cube from the right?
        Other than the leftmost cube, what color is the leftmost cube?""",
}

PROMPTS = {
    f"all({SPHERES}, {LEFT})": """
        two spheres, both left of a cylinder
        Every sphere is left of the cylinder.
        There are two spheres. They are left of a cylinder.
        no spheres right of a cylinder""",
    f"and(exist(intersect({SPHERES}, {LEFT})), exist(intersect({METAL_CUBES}, {LEFT})))": """
        a sphere and a metal cube, both left of a cylinder
        a sphere and a metal cube, each left of a cylinder
        A sphere and a metal cube. They are left of a cylinder.
        a sphere left of a cylinder and a metal cube left of the cylinder
        Left of a cylinder, a sphere, and left of the cylinder, a metal cube""",
    f"and(exist(intersect({METAL_CUBES}, side(left))), exist(intersect({SPHERES}, side(right))))": """
        a metal cube on the left and a sphere on the right
        On the left, a metal cube, and on the right, a sphere
        On the left is a metal cube and on the right is a sphere
        on the right a sphere, on the left a metal cube""",
    f"at_most(count({METAL_CUBES}), 2)": """
        at most two metal cubes
        two metal cubes at most
        two metal cubes or fewer
        two or fewer metal cubes
        a maximum of two metal cubes""",
    f"equal_integer(count({METAL_CUBES}), 2)": """
        two metal cubes
        two cubes that are metal
        four cubes, two of which are metal
        Half of the cubes are metal.
        as many metal cubes as rubber cubes""",
}


@pytest.fixture
def scenes(table):
    """Scenes of one cylinder, two spheres and four cubes, with random attributes and distinct coordinates."""
    rng = random.Random(0)

    def sample_scene():
        shapes = ["cylinder", *["sphere"] * 2, *["cube"] * 4]
        xs, ys = (rng.sample([-3.5, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 3.5], len(shapes)) for _ in range(2))
        choices = ("small", "large"), ("red", "blue", "green"), ("metal", "rubber")
        descriptions = [" ".join([*map(rng.choice, choices), shape]) for shape in shapes]
        return table(*zip(descriptions, xs, ys, strict=True))

    return [sample_scene() for _ in range(24)]


def list_cases(paraphrases):
    cases = ((program, line.strip()) for program, text in paraphrases.items() for line in text.strip().splitlines())
    return [pytest.param(program, text, id=text) for program, text in cases]


@pytest.mark.parametrize(("program", "question"), list_cases(QUESTIONS))
def test_question_paraphrases_match_the_program(scenes, program, question):
    expected = [(ask(scene, program=program).answer, 1.0) for scene in scenes]
    assert len(set(expected)) > 1
    assert [(result.answer, result.confidence) for result in (ask(scene, question) for scene in scenes)] == expected


@pytest.mark.parametrize(("program", "prompt"), list_cases(PROMPTS))
def test_prompt_paraphrases_match_the_program(scenes, program, prompt):
    expected = ["pass" if ask(scene, program=program).answer == "yes" else "fail" for scene in scenes]
    assert len(set(expected)) > 1
    assert [check(scene, prompt, Options(labeller="none")).verdict for scene in scenes] == expected


@pytest.mark.parametrize(
    ("description", "program"),
    [
        ("things left of the cylinder other than cubes", f"exist(without({LEFT}, {CUBES}))"),
        ("things left of the cylinder other than rubber things", f"exist(filter_material({LEFT}, metal))"),
        ("things left of a cylinder that are metal", f"exist(filter_material({LEFT}, metal))"),
        ("something left of the cylinder that is a sphere", f"exist(intersect({LEFT}, {SPHERES}))"),
        ("Is one of the cubes metal?", f"exist({METAL_CUBES})"),
    ],
)
def test_find_attaches_modifiers_as_ask_does(scenes, tmp_path, description, program):
    paths = [tmp_path / f"{index}.json" for index in range(len(scenes))]
    for scene, path in zip(scenes, paths, strict=True):
        write_scene(scene, path)
    answers = (ask(scene, program=program).answer for scene in scenes)
    expected = {str(path) for path, answer in zip(paths, answers, strict=True) if answer == "yes"}
    assert set(dict(find(description, tmp_path).matches)) == expected


def test_redundant_modifier_loses_and_lowers_the_confidence(scene):
    result = ask(scene, "Is there a sphere right of the cylinder that is metal?")
    assert result.answer == "no"
    assert result.confidence < 0.6
    assert "which gives yes" in result.notes[0]


def test_competing_readings_share_the_confidence(scene):
    programs = [CALLS.read(f"count({objects})") for objects in (CUBES, SPHERES, "filter_material(scene, metal)")]
    parse = Parse(tuple((0.0, program) for program in programs))
    result = answer_question("?", scene, AnswerContext(parser=lambda *_: parse))
    assert (result.answer, result.confidence) == ("4", pytest.approx(2 / 3))


@pytest.mark.parametrize(
    "phrase",
    [
        "the small sphere on the left",
        "the left small sphere",
        "the small sphere on the far left",
        "the small sphere next to the yellow cube",
    ],
)
def test_location_that_excludes_the_only_candidate_gives_no_answer(scene, phrase):
    assert ask(scene, f"What color is {phrase}?").status == "cannot_tell"


@pytest.mark.parametrize("typo", ["blck", "bluck"])
def test_typo_of_an_unknown_word_is_not_corrected_to_a_known_one(scene, typo):
    assert f"unknown word '{typo}'" in ask(scene, f"How many {typo} things are there?").reason


def test_unknown_noun_gets_a_hint(scene):
    cup = SceneObject(0, {"category": {"cup": 1.0}}, Box(0, 0, 9, 9))
    photo = build_photo_scene([cup], build_photo_vocabulary(COCO_LABELS), (20, 20), "")
    assert ask(photo, "Is there a glass?").reason == "unknown word 'glass'; did you mean 'wine glass'?"
    assert "cube, sphere, cylinder" in ask(scene, "Is there a glass?").reason
