import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scenelogic.checking import check_claims
from scenelogic.english.statements.parser import parse_prompt
from scenelogic.errors import InputError
from scenelogic.scene import Scene, tabletop
from scenelogic.scene.photo import COCO_LABELS, build_photo_vocabulary

PHOTO = build_photo_vocabulary(COCO_LABELS)


def summarize_claims(prompt):
    parsed = parse_prompt(prompt, PHOTO)
    facts = []
    for claim in parsed.claims:
        entities = [parsed.things[id] for id in claim.things]
        expected = f"{entities[0].least}-{entities[0].most}" if claim.kind == "count" else "|".join(claim.wanted)
        if claim.kind != "object":
            facts.append(f"{'not ' * claim.negated}{expected or 'no'}({', '.join(entity.noun for entity in entities)})")
    return " ".join(facts), parsed.unread


@pytest.mark.parametrize(
    ("prompt", "facts"),
    [
        ("a photo of an orange sofa and a brown orange", "orange(couch) brown(orange)"),
        ("a photo of three knifes", "3-3(knife)"),
        ("at least two dogs and at most one cat", "2-None(dog) 0-1(cat)"),
        ("a kitchen without people or cats", "no(person) no(cat)"),
        (
            "A tiny, star-shaped lamp with a glass texture is left of a mug.",
            "small(lamp) star(lamp) glass(lamp) left(lamp, mug)",
        ),
        ("A watercolor of a fox. Behind it, there is a barn.", "watercolor() behind(barn, fox)"),
        ("a bench with a kite above it", "above(kite, bench)"),
        ("a bird on top of a painting", "on(bird, painting)"),
        ("A robot holds a fork.", "holding(robot, fork)"),
        ("a cat and a dog sleeping on a bed", "sleeping(cat) sleeping(dog) on(cat, bed) on(dog, bed)"),
        ("a dog that is not brown", "not brown(dog)"),
        ("a cat on the left and a dog on the right", "left(cat) right(dog)"),
        ("a sign that says 'Go, or stay.'", "Go, or stay.()"),
        ("a three-legged cat and a red dog bowl", "three legged(cat) red(dog bowl)"),
    ],
)
def test_prompt_parses_to_expected_claims(prompt, facts):
    assert summarize_claims(prompt) == (facts, ())


@pytest.mark.parametrize(
    ("prompt", "facts", "unread"),
    [
        ("a red cat or a robot", "", "a red cat or a robot"),
        ("three cups, one of which is dirty", "3-3(cup)", "one of which is dirty"),
        ("All the cups are dirty.", "", "All the cups are dirty"),
        ("a red cup, 4k", "red(cup)", "4k"),
        ("a photo", "", "a photo"),
    ],
)
def test_unsupported_phrase_is_listed_as_unread(prompt, facts, unread):
    assert summarize_claims(prompt) == (facts, (unread,))


def test_definite_mention_refers_to_earlier_entity():
    parsed = parse_prompt("A red cube and a blue one. The red cube is behind the blue cube.", tabletop.VOCABULARY)
    assert len(parsed.things) == 2
    assert parsed.claims[-1].things == (0, 1)


@pytest.mark.parametrize("prompt", ["", " ?! ", "cube " * 1000, None])
def test_invalid_prompt_raises_input_error(prompt):
    with pytest.raises(InputError, match="prompt"):
        parse_prompt(prompt, PHOTO)


WORDS = [
    *("a", "the", "two", "no", "not", "red", "cube", "spheres", "lamp", "left of", "between", "and", "or", ",", "."),
    *("it", "is", "with", "without", "holding", "photo", "of", "each other", "'s", "largest", "one", "style", "near"),
]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(WORDS), max_size=10))
def test_any_word_sequence_gets_verdict(words):
    parsed = parse_prompt(" ".join(["a cube", *words]), tabletop.VOCABULARY)
    assert check_claims(parsed, Scene((), tabletop.VOCABULARY)).verdict in ("pass", "fail", "unsure")
