"""Tests how `ask` uses labellers and chat models, with fakes that record their calls."""

from dataclasses import replace

import numpy as np
import pytest

from scenelogic import Options, PerceivedScene, ask
from scenelogic.errors import BadReplyError
from scenelogic.scene import Box, SceneObject
from scenelogic.scene.photo import COCO_LABELS, build_photo_scene, build_photo_vocabulary

SCENE_ONLY = Options(labeller="none")


@pytest.fixture
def room():
    """Object n's box starts at x = 10 n."""
    names = ["chair", "chair", "person", "person", "umbrella", "dining table", "cup"]
    objects = [SceneObject(n, {"category": {name: 1.0}}, Box(10 * n, 0, 10 * n + 8, 8)) for n, name in enumerate(names)]
    image = np.zeros((10, 80, 3), np.uint8)
    return PerceivedScene.of(
        build_photo_scene(objects, build_photo_vocabulary(COCO_LABELS), (80, 10), "photo: test"), image.view
    )


class FakeLabeller:
    identity = "fake labeller"

    def __init__(self, *true_claims):
        self.true_claims, self.calls = true_claims, []

    def _score_claim(self, *claim):
        self.calls.append(claim)
        return 0.9 if claim in self.true_claims else 0.1

    def attribute(self, region, name, values):
        probability = self._score_claim(region.box.left // 10, name)
        return {**dict.fromkeys(values, 0.0), "red": probability, "blue": 1 - probability}

    def relation(self, subject, phrase, other):
        return self._score_claim(subject.box.left // 10, phrase, other.box.left // 10)

    def yes_or_no(self, region, question):
        return self._score_claim(region.box and region.box.left // 10, question)


class FakeChatModel:
    identity = "fake chat model"

    def __init__(self, *replies):
        self.replies, self.errors = replies, []

    def chat(self, prompt, read, *, system="", pictures=()):
        for reply in self.replies:
            try:
                return read(reply)
            except ValueError as error:
                self.errors.append(str(error))
        raise BadReplyError("no usable reply")


@pytest.mark.parametrize(
    "question",
    [
        "How many earrings are there?",
        "Is there a giraffe-shaped lamp?",
        "How many women are there?",
        "How many wooden chairs are there?",
        "How many cups are on the table?",
        "Is the cup behind the umbrella?",
        "What color is the cup?",
        "Is the cup on top of the table?",
        "How many people are sitting left of the cup?",
        "What kind of chair is on the far left?",
        "Is there an atv?",
    ],
)
def test_ask_declines_facts_missing_from_photo_scene(room, question):
    assert ask(room, question, SCENE_ONLY).answer is None


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Is the cup orange?", "yes"),
        ("Is there an orange?", "no"),
        ("Is there a white or orange cup?", "yes"),
        ("Is there a cup and horse?", "no"),
        ("Is there a person next to an umbrella?", "yes"),
        ("How many kinds of fruit are there?", "0"),
    ],
)
def test_ask_parses_photo_vocabulary(room, question, answer):
    cup = replace(room.objects[6], attributes={**room.objects[6].attributes, "color": {"orange": 1.0}})
    assert ask(replace(room, objects=(*room.objects[:6], cup)), question, SCENE_ONLY).answer == answer


def test_generic_count_notes_detector_classes(room):
    assert "only the 80 kinds" in ask(room, "How many objects are there?", SCENE_ONLY).notes[0]
    assert ask(room, "How many people are there?").notes == ()


def test_ask_labels_only_required_objects(room):
    labeller = FakeLabeller((1, "color"))
    result = ask(room, "How many red chairs are there?", Options(labeller=labeller))
    assert (result.answer, result.confidence) == ("1", pytest.approx(0.82, abs=0.04))
    assert labeller.calls == [(0, "color"), (1, "color")]


def test_unknown_adjective_is_labelled_and_cached(room):
    labeller = FakeLabeller((0, "Is this chair wooden?"))
    for _ in range(2):
        result = ask(room, "How many wooden chairs are there?", Options(labeller=labeller))
        assert (result.answer, result.notes) == ("1", ("a labeller judged 'wooden'",))
    assert len(labeller.calls) == 2


def test_unknown_relation_is_labelled(room):
    labeller = FakeLabeller((3, "holding", 4), (2, "on", 0))
    assert ask(room, "How many people are holding the umbrella?", Options(labeller=labeller)).answer == "1"
    assert labeller.calls == [(2, "holding", 4), (3, "holding", 4)]
    assert ask(room, "Is there a person on a chair?", Options(labeller=labeller)).answer == "yes"
    assert ask(room, "Is the cup on the table?", Options(labeller=labeller)).answer == "no"


@pytest.mark.parametrize("question", ["How many earrings are there?", "How many things are earrings?", "How many lamp"])
def test_undetected_class_is_not_counted_as_zero(room, question):
    assert ask(room, question, Options(labeller=FakeLabeller())).answer is None


def test_abstaining_labeller_gives_no_answer(room):
    abstaining = FakeLabeller()
    abstaining._score_claim = lambda *claim: 0.5
    for question in ("How many wooden chairs are there?", "Is the cup on the table?", "Is it raining?"):
        assert ask(room, question, Options(labeller=abstaining)).answer is None


def test_boolean_question_falls_back_to_whole_image(room):
    result = ask(room, "Was this taken at night?", Options(labeller=FakeLabeller((None, "Was this taken at night?"))))
    assert (result.answer, result.program) == ("yes", None)
    assert "whole image" in result.notes[0]
    assert ask(replace(room, look=None), "Was this taken at night?", Options(labeller=FakeLabeller())).answer is None


def test_chat_program_is_validated_before_execution(room):
    chat = FakeChatModel("import os", "count(chair)", "count(scene)", "```\ncount(filter_category(scene, chair))\n```")
    result = ask(room, "Tally the chairs for me", Options(labeller="none", chat=chat))
    assert result.answer == "2"
    assert "chat model wrote" in result.notes[0]
    assert "must be Objects" in chat.errors[1]
    assert "leaves out 'chairs'" in chat.errors[2]


@pytest.mark.parametrize("reply", ["UNKNOWN", "gibberish("])
def test_chat_failure_returns_not_understood(room, reply):
    result = ask(room, "How many earrings are there?", Options(labeller="none", chat=FakeChatModel(reply)))
    assert result.status == "not_understood"
    assert "'earrings'" in result.reason


def test_chat_is_not_called_when_grammar_parses(room):
    chat = FakeChatModel("gibberish(")
    assert ask(room, "How many chairs are there?", Options(labeller="none", chat=chat)).answer == "2"
    assert chat.errors == []
