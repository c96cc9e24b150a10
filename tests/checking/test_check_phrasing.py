"""Phrasings that are easily misparsed. Each must get the correct verdict, or be listed as unchecked."""

import numpy as np
import pytest

from scenelogic import Options, PerceivedScene, check
from scenelogic.english.statements.parser import parse_prompt
from scenelogic.scene import Box, SceneObject
from scenelogic.scene.photo import COCO_LABELS, build_photo_scene, build_photo_vocabulary

NO_LABELLER = Options(labeller="none")
ROWS = [
    ("black", "cat", (10, 200, 90, 280)),
    ("brown", "dog", (200, 200, 300, 290)),
    ("white", "dog", (340, 200, 430, 290)),
    ("red", "car", (470, 180, 590, 290)),
    ("blue", "bird", (220, 20, 270, 60)),
]
STREET = build_photo_scene(
    [
        SceneObject(id, {"category": {name: 1.0}, "color": {color: 1.0}}, Box(*box))
        for id, (color, name, box) in enumerate(ROWS)
    ],
    build_photo_vocabulary(COCO_LABELS),
    (600, 400),
    "a test",
)


@pytest.mark.parametrize(
    "prompt",
    [
        "no horses, cows, or sheep",
        "a cat without a horse, a cow or a sheep",
        "no horse and a cat",
        "the image does not contain a horse",
        "a photo free of horses",
        "a cat, excluding horses",
        "not more than two dogs",
        "no fewer than two dogs",
        "between one and three dogs",
        "two or three dogs",
        "there is a cat and the dog is brown",
        "a cat and a dog, and the dog is brown",
        "a dog, above it a bird",
        "a white dog, and to the right of the dog is a car",
        "a black cat, black cat",
        "a cat, a black one",
        "a cat (the black one)",
        "a brown dog, a white one",
        "a brown and a white dog",
        "a car in red",
        "a cat just left of a car",
        "I want a cat and two dogs",
        "Can you make a picture of a cat?",
        "the car should be red",
        "paint the car red",
        "a car that is not blue and not green",
        "no cats except a black one",
        "a cat and a dog. The white one is on the right.",
        "two dogs: a brown dog and a white dog",
        "two dogs. The brown dog is left of the white dog.",
        "two dogs, one brown and one white",
        "brown and white dogs",
    ],
)
def test_true_prompts_pass(prompt):
    assert check(STREET, prompt, NO_LABELLER).verdict == "pass"


@pytest.mark.parametrize(
    "prompt",
    [
        "no horses, dogs, or cows",
        "don't include a dog",
        "three to five dogs",
        "a cat and a car, all red",
        "a cat and a dog which are brown",
        "a dog is left of a car and a cat",
        "a dog left of both a car and a cat",
        "the dogs are green",
        "two dogs and a dog",
        "no animals",
        "three animals",
        "a cat and nothing else",
        "a cat, a white one",
        "a black cat, a white one",
        "a brown and a black dog",
        "a car in blue",
        "just a horse",
        "a horse dreaming of a cat",
        "a horse, highly detailed --ar 16:9",
        "the car should not be red",
        "a cat that is not red or black",
        "no horses and dogs",
        "the dogs are brown",
        "a cat, a black one and a white one",
        "a car with blue",
    ],
)
def test_false_prompts_fail(prompt):
    assert check(STREET, prompt, NO_LABELLER).verdict == "fail"


@pytest.mark.parametrize(
    "prompt",
    [
        "a cat without a horse and a cow",
        "a horse is not shown",
        "a horse is missing",
        "not three dogs",
        "around three dogs",
        "a 55 inch car",
        "a dog without a bird and a cat with a bird",
        "dogs are all brown",
        "a black cat and dog",
        "a cat/horse",
        "a dog that looks like a bear",
        "a cat is not red but a dog is",
        "a cat in red",
        "a cat dreaming of a pizza",
        "a dog looking for a ball",
        "a dog that wants a pizza",
        "a dog afraid of a horse",
        "a dog named Bear",
        "a car that is not large and blue",
        "a cat that is not left of a car and right of a dog",
        "a car and a bird, red and blue respectively",
        "a car, maybe blue",
        "a cat facing right",
        "a dog looking to the left",
        "two dogs in a circle",
        "a cat, masterpiece, sharp focus, trending on artstation",
        "a cat by Claude Monet",
        "a cat --ar 16:9",
        "a cat. Negative prompt: horse, cow",
    ],
)
def test_ambiguous_phrasing_is_unsure(prompt):
    result = check(STREET, prompt, NO_LABELLER)
    assert result.verdict == "unsure"
    assert result.unchecked or "can also be read" in result.reason


@pytest.mark.parametrize(
    "prompt",
    ["a fruit", "no fruit", "five animals", "six objects", "no green objects", "just a cat", "a cat by itself"],
)
def test_open_category_in_photo_is_unsure(prompt):
    assert check(STREET, prompt, NO_LABELLER).verdict == "unsure"


def test_part_modifier_does_not_describe_whole_object(scene):
    assert check(STREET, "a blue-eyed cat", NO_LABELLER).verdict == "unsure"
    assert check(scene, "a round cylinder", NO_LABELLER).verdict == "unsure"


@pytest.mark.parametrize(
    ("prompt", "nouns", "unread"),
    [
        ("a statue of a horse", ["statue"], ["of a horse"]),
        ("a cat dreaming on a couch", ["cat", "couch"], []),
        ("a cloud shaped like a dog", ["cloud"], []),
        ("a bus full of people", ["bus", "person"], []),
        ("a cat, a black cat and a dog", ["cat", "cat", "dog"], []),
        ("a cat, 4 k, a dog, studio lighting", ["cat", "dog"], ["4 k", "studio lighting"]),
        ('a cup that says "best quality, 4k"', ["cup"], []),
    ],
)
def test_only_required_nouns_become_entities(prompt, nouns, unread):
    parsed = parse_prompt(prompt, STREET.vocabulary)
    assert ([entity.noun for entity in parsed.things], list(parsed.unread)) == (nouns, unread)


def test_listed_contents_relate_to_container():
    claims = parse_prompt("a bowl of apples and bananas on a bed", STREET.vocabulary).claims
    assert [claim.things for claim in claims if claim.kind == "relation"] == [(0, 1), (0, 2), (0, 3)]


def test_invariant_plural_refers_to_earlier_entity():
    assert len(parse_prompt("Three sheep. A kite is above the sheep.", STREET.vocabulary).things) == 2


@pytest.mark.parametrize("prompt", ["two s", "one but two 's"])
def test_bare_plural_suffix_gets_verdict(prompt):
    assert check(STREET, prompt, NO_LABELLER).verdict == "unsure"


@pytest.mark.parametrize(
    ("prompt", "verdict"),
    [
        ("There is exactly one sphere. It is purple.", "fail"),
        ("There is one sphere, and the sphere is purple.", "fail"),
        ("one cube, which is red", "fail"),
        ("two cubes, both metal", "fail"),
        ("one cube that is red", "pass"),
        ("The spheres are not the same color.", "pass"),
        ("one sphere left of a cube", "pass"),
        ("two spheres left of a cube", "fail"),
        ("three cubes left of a cube", "pass"),
        ("a rubber cube, not a metal one", "pass"),
        ("metal and rubber spheres", "pass"),
        ("metal and rubber cylinders", "fail"),
        ("two cubes on the left and two on the right", "pass"),
        ("two large cubes and three small", "fail"),
        ("one sphere on the left and another on the right", "pass"),
        ("From left to right: a red cube, a cylinder and a red sphere", "pass"),
        ("From left to right: a cylinder, a red cube and a sphere", "fail"),
        ("exactly one cylinder, which is cyan", "pass"),
        ("a cylinder between two cubes", "pass"),
        ("The sphere nearest to the cylinder is purple.", "pass"),
        ("two cubes that are neither metal nor purple", "pass"),
        ("two cubes that are maybe red", "unsure"),
    ],
)
def test_only_restrictive_modifiers_narrow_count(scene, prompt, verdict):
    assert check(scene, prompt, NO_LABELLER).verdict == verdict


class AgreeingLabeller:
    """Answers yes to everything, as a small model does to words that it does not know."""

    identity = "agreeing"

    def __init__(self):
        self.questions = []

    def attribute(self, region, name, values):
        return None

    def yes_or_no(self, region, question):
        self.questions.append(question)
        return 0.9


def check_with_labeller(prompt):
    labeller, image = AgreeingLabeller(), np.zeros((400, 600, 3), np.uint8)
    return check(PerceivedScene.of(STREET, image.view), prompt, Options(labeller=labeller)), labeller.questions


@pytest.mark.parametrize(
    "prompt", ["un chien noir", "un chat noir", "ein roter Hund", "perro", "a zorvath", "a car verte"]
)
def test_affirmed_non_english_word_is_unsure(prompt):
    assert check_with_labeller(prompt)[0].verdict == "unsure"


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        (
            "a lamp sitting on a rug",
            ["Is there a lamp in this picture?", "Is there a rug in this picture?", "Is the lamp on the rug?"],
        ),
        ("a monkey sitting", ["Is there a monkey in this picture?", "Is the monkey sitting?"]),
        ("a dog in water", ["Is there water in this picture?", "Is the dog in the water?"]),
        ("a lamp next to an automobile", ["Is there a lamp in this picture?", "Is the lamp next to the automobile?"]),
        ("In January in New England, a dog", []),
    ],
)
def test_labeller_receives_only_required_questions(prompt, expected):
    assert check_with_labeller(prompt)[1] == expected
