"""Captions and searches, parsed with an open vocabulary."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scenelogic.english.statements.parser import parse_prompt
from scenelogic.errors import InputError
from scenelogic.evaluation.captions import evaluate_captions
from scenelogic.scene.photo import COCO_LABELS, build_photo_vocabulary

PHOTO = build_photo_vocabulary(COCO_LABELS)


def format_claims(parsed):
    facts = []
    for claim in parsed.claims:
        entities = [parsed.things[id] for id in claim.things]
        nouns = ", ".join(entity.noun for entity in entities)
        name = f"{entities[0].least}-{entities[0].most}" if claim.counts else "|".join(claim.wanted)
        facts.append(nouns if claim.kind == "object" else f"{'not ' * claim.negated}{name}({nouns})")
    return "; ".join(facts)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("two dogs and no people", "dog; 2-2(dog); 0-0(person)"),
        ("a kitchen", "kitchen"),
        ("people skiing", "person; skiing(person)"),
        ("a cat left of a laptop", "cat; laptop; left(cat, laptop)"),
        ("at least three cars", "car; 3-None(car)"),
        ("a street without cars", "street; 0-0(car)"),
        ("show me photos with 2+ dogs", "dog; 2-None(dog)"),
        ("pictures with no people", "0-0(person)"),
        ("thirty-two sheep", "sheep; 32-32(sheep)"),
        ("a pair of scissors", "scissors"),
        ("a lot of snow", "snow"),
        ("a man not wearing a hat", "man; not wearing(man, hat)"),
        ("a herd of zebras drinking water", "zebra; 2-None(zebra); water; drinking(zebra, water)"),
        ("the desk the laptop is on", "desk; laptop; on(laptop, desk)"),
        ("sand a woman is standing on", "sand; woman; standing(woman); on(woman, sand)"),
        ("a girl with a hat holding a donut", "girl; hat; with(girl, hat); donut; holding(girl, donut)"),
        ("man wearing a cap and gloves", "man; cap; wearing(man, cap); glove; wearing(man, glove)"),
        ("trees and sand near a lake", "tree; sand; lake; near(tree, lake); near(sand, lake)"),
        ("the dog 's legs", "dog; leg; with(dog, leg)"),
        ("a bowl of apples", "bowl; apple; of(bowl, apple)"),
        ("a field surrounded by trees", "field; tree; surrounding(tree, field)"),
        ("a truck parked by a tree", "truck; tree; parked by(truck, tree)"),
        ("a snow-covered hill", "hill; snow; covering(snow, hill)"),
        ("sliced bread on a plate", "bread; sliced(bread); plate; on(bread, plate)"),
        ("toilet paper on a shelf", "toilet paper; shelf; on(toilet paper, shelf)"),
        ("a fence surrounds two tomatoes", "fence; tomato; 2-2(tomato); surrounding(fence, tomato)"),
        ("a woman wearing black", "woman; wearing black(woman)"),
        ("a zebra without stripes next to a horse", "zebra; 0-0(stripe); horse; near(zebra, horse)"),
        ("a man without a hat is left of a dog", "man; 0-0(hat); dog; left(man, dog)"),
        ("a street without cars or people at night", "street; 0-0(car); 0-0(person); night; at(street, night)"),
        ("a room with neither cats nor dogs", "room; 0-0(cat); 0-0(dog)"),
        ("a photo of a dog, not a cartoon", "dog; not cartoon()"),
        ("a dog, no cartoon style", "dog; not cartoon()"),
        ("a sugar-free cake", "cake; sugar free(cake)"),
        ("a cat on the left and dogs on the right", "cat; left(cat); dog; right(dog)"),
        ("a cat sleeping and a dog playing", "cat; sleeping(cat); dog; playing(dog)"),
        ("a cat and a dog on a beach", "cat; dog; beach; on(cat, beach); on(dog, beach)"),
        ("a woman, a hat, smiling", "woman; hat; smiling(woman)"),
        ("a cat on a bed, sunlight", "cat; bed; on(cat, bed); sunlight"),
        ("a bowl of three apples", "bowl; apple; 3-3(apple); of(bowl, apple)"),
        ("one hundred balloons", "balloon; 100-100(balloon)"),
        ("two dozen eggs", "egg; 24-24(egg)"),
        ("half a dozen eggs", "egg; 6-6(egg)"),
        ("two pairs of socks", "sock; 4-4(sock)"),
        ("5-6 people", "person; 5-6(person)"),
    ],
)
def test_statement_parses_to_expected_claims(text, expected):
    parsed = parse_prompt(text, PHOTO)
    assert (format_claims(parsed), parsed.unread, parsed.clauses) == (expected, (), ())
    assert parsed.confidence > 0.7


@pytest.mark.parametrize(
    ("text", "expected", "unread"),
    [
        ("a no parking sign", "", "a no parking sign"),
        ("a truck towing a car, seen from above", "truck; car; towing(truck, car)", "from above"),
        ('a sign with "hi" in red letters', "sign; hi()", "in red letters"),
        ("a cat and a dog in a box", "cat; dog; box; inside(dog, box)", "a cat and a dog in a box"),
    ],
)
def test_inexpressible_phrase_is_unread_and_adds_no_claim(text, expected, unread):
    parsed = parse_prompt(text, PHOTO)
    assert (format_claims(parsed), parsed.unread) == (expected, (unread,))


def test_uncertain_sentence_is_listed_whole_and_keeps_its_claims():
    parsed = parse_prompt("A cat. A tree with leaves on the ground.", PHOTO)
    assert parsed.unread == parsed.clauses == ("A tree with leaves on the ground",)
    assert "with(tree, leaf)" in format_claims(parsed)
    assert parsed.confidence < 0.7


def test_sentence_with_unread_span_is_kept_as_clause():
    parsed = parse_prompt("A dog. A cat dreaming of a pizza, 4k", PHOTO)
    assert parsed.unread == ("dreaming of a pizza", "4k")
    assert parsed.clauses == ("A cat dreaming of a pizza",)
    assert parsed.confidence < 0.5


@pytest.mark.parametrize("text", ["un chien noir", "一只猫", "кошка"])
def test_other_language_has_no_claims_and_no_confidence(text):
    parsed = parse_prompt(text, PHOTO)
    assert (parsed.claims, parsed.clauses, parsed.confidence) == ((), (text,), 0)


def test_sentence_beyond_chart_limit_is_unread():
    parsed = parse_prompt("red " * 399 + "cube", PHOTO)
    assert (parsed.claims, parsed.confidence) == ((), 0)


WORDS = [
    *("a", "the", "two", "no", "not", "red", "cat", "dogs", "man", "lamp", "left of", "between", "and", "or", ",", "."),
    *("it", "is", "are", "with", "without", "holding", "holds", "photo", "of", "each other", "'s", "one", "both", "on"),
    *(
        "they",
        "his",
        "that",
        "in a row",
        "at most",
        "on the left",
        "nearby",
        '"hi"',
        "snow covered",
        "has",
        "<",
        "only",
    ),
]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(WORDS), max_size=12))
def test_any_word_sequence_gives_consistent_parse(words):
    parsed = parse_prompt(" ".join([*words, "cat"]), PHOTO)
    assert [entity.id for entity in parsed.things] == list(range(len(parsed.things)))
    assert all(id < len(parsed.things) for claim in parsed.claims for id in claim.things)
    assert 0 <= parsed.confidence <= 1
    assert parsed.claims or parsed.clauses


def test_evaluate_captions_counts_matches_and_unflagged_differences(tmp_path):
    rows = [
        ("a black cat on two sofas", "( cat , on , sofas ) , ( cat , is , black ) , ( sofas , is , 2 )"),
        ("grass surrounded by a fence", "( fence , surround , grass )"),
        ("a guy on a bench", "( person , on , bench )"),
        ("a man waiting for a bus", "( man , wait , bus )"),
    ]
    path = tmp_path / "factual_dev.jsonl"
    path.write_text("".join(json.dumps({"caption": caption, "graph": graph}) + "\n" for caption, graph in rows))
    counts = {name: rate["right"] for name, rate in evaluate_captions(tmp_path).sections["all"].items()}
    assert counts == {"same_graph": 2, "flagged": 1, "different_and_not_flagged": 1}
    path.write_text("")
    with pytest.raises(InputError):
        evaluate_captions(path)
