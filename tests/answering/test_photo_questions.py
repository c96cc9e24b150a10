"""`ask` and `see` on photos, through the grounding service and its default models."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from typer.testing import CliRunner

from scenelogic import InputError, Options, ProgramError, ask, see
from scenelogic.cli import app
from scenelogic.evaluation.gqa import evaluate_gqa
from scenelogic.evaluation.grounding import evaluate_nouns
from scenelogic.evaluation.photos import is_held_out
from scenelogic.rendering.tabletop import render
from scenelogic.scene import Box, SceneObject
from scenelogic.scene.geometry import get_center
from scenelogic.scene.photo import COCO_LABELS, build_photo_scene, build_photo_vocabulary

COFFEE = Path(__file__).parents[2] / "examples" / "coffee.jpg"
CUP, SPOON = Box(170, 15, 412, 310), Box(320, 60, 430, 330)


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    return Options(cache=tmp_path_factory.mktemp("grounding"))


def contains(box, point):
    return box.left <= point[0] <= box.right and box.top <= point[1] <= box.bottom


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What is in the cup?", "coffee"),
        ("What is to the right of the cup?", "spoon"),
        ("What is the table made of?", "wood"),
        ("Is there a saucer?", "yes"),
        ("Is there a giraffe or a ukulele?", "no"),
        ("Is the spoon to the left or to the right of the cup?", "right"),
        ("Is the saucer blue?", "no"),
        ("Is the saucer not blue?", "yes"),
        ("Which is larger, the spoon or the cup?", "cup"),
        ("How many spoons are there?", "1"),
    ],
)
def test_program_answers_and_runs_again(options, question, expected):
    result = ask(COFFEE, question, options)
    assert (result.answer, result.method) == (expected, "program")
    again = ask(COFFEE, program=result.program, options=options)
    assert (again.answer, again.confidence) == (expected, result.confidence)


def test_steps_point_at_objects(options):
    result = ask(COFFEE, "What is to the right of the cup?", options)
    boxes = {member.id: member.box for member in result.scene.objects}
    first, last = (boxes[step.objects[0]] for step in (result.steps[0], result.steps[-1]))
    assert contains(CUP, get_center(first)) and contains(SPOON, get_center(last))
    assert result.to_html().count("data:image") == len(result.steps)


def test_reference_selects_one_of_two_objects(options):
    red = Image.open(COFFEE)
    pair = np.hstack([np.asarray(red), np.asarray(ImageOps.mirror(red))[..., ::-1]])
    answers = [
        ask(pair, f"What color is the saucer under the {side} cup?", options).answer for side in ("left", "right")
    ]
    assert answers[0] in ("red", "orange", "brown") and "blue" in answers[1]


def test_answer_is_independent_of_earlier_questions():
    options, question = Options(cache=False), "What color is the saucer?"
    first = ask(COFFEE, question, options)
    ask(COFFEE, "Is the table wooden?", options)
    assert ask(COFFEE, question, options) == first


def test_absent_object_gets_no_invented_answer(options):
    result = ask(COFFEE, "What color is the dog?", options)
    assert (result.status, result.answer) == ("cannot_tell", None) and "'dog'" in result.reason


def test_grey_photo_gets_no_color(options):
    assert ask(ImageOps.grayscale(Image.open(COFFEE)), "Is the saucer red?", options).status == "cannot_tell"


def test_fallback_names_its_method(options):
    result = ask(COFFEE, "If I were a fish, could I live in what I see?", options).to_json()
    assert (result["answer"], result["method"], result["program"], result["steps"]) == ("no", "whole_image", None, [])


@pytest.mark.parametrize("question", ["Was this taken underwater at midnight?", "Was this photo taken underwater?"])
def test_taken_refers_to_the_whole_image(options, question):
    assert ask(COFFEE, question, options).answer == "no"


@pytest.mark.parametrize("question", ["asdf qwer zxcv", "Où est la tasse ?", "杯子在哪里"])
def test_text_that_is_not_english_is_not_understood(options, question):
    assert ask(COFFEE, question, options).status == "not_understood"


def test_open_program_is_type_checked_and_needs_a_photo(options, scene):
    with pytest.raises(ProgramError, match="must be Condition"):
        ask(COFFEE, program="exist(where(detect(cup), red))", options=options)
    with pytest.raises(InputError, match="needs a photo"):
        ask(scene, program="exist(detect(cube))")


def test_see_detects_named_things(options):
    sight = see(COFFEE, options, things=["Coffee", "ukulele", "cup"])
    (coffee,) = (member for member in sight.present if member.value("category") == "coffee")
    assert contains(CUP, get_center(coffee.box))
    assert ask(sight.to_json(), "How many ukuleles are there?").answer == "0"
    assert ask(sight.to_json(), "How many cups are there?").answer == "1"
    with pytest.raises(InputError, match="list of nouns"):
        see(COFFEE, options, things="lamp")


def test_blocks_in_a_photo_get_shape_and_color(options, table):
    rows = ("large red rubber cube", -2, 0), ("large blue rubber cylinder", 1.5, 2), ("large green rubber cube", 2, -2)
    image, options = render(table(*rows)).picture, replace(options, perceiver="photo")
    blocks = [member for member in see(image, options).present if "shape" in member.attributes]
    described = sorted((member.value("color"), member.value("shape")) for member in blocks)
    assert described == [("blue", "cylinder"), ("green", "cube"), ("red", "cube")]
    expected = {"How many cubes are there?": "2", "What shape is the blue thing?": "cylinder"}
    assert {question: ask(image, question, options).answer for question in expected} == expected


def test_crowd_lowers_confidence_of_a_count_only():
    people = [
        SceneObject(n, {"category": {"person": 1.0}}, Box(9 * n, 0, 9 * n + 8, 20), existence=0.98) for n in range(12)
    ]
    scene = build_photo_scene(people, build_photo_vocabulary(COCO_LABELS), (640, 480), "photo: test")
    assert ask(scene, "Are there more than 30 people?").confidence < 0.3
    assert ask(scene, "Are there more than 3 people?").confidence > 0.95
    assert 0.8 < ask(scene, "Is there a kite?").confidence <= 0.9


def test_confidence_covers_each_word_of_a_described_object():
    dog = SceneObject(
        0, {"color": {"white": 0.4, "black": 0.3, "brown": 0.3}, "category": {"dog": 1.0}}, Box(0, 0, 9, 9)
    )
    scene = build_photo_scene([dog], build_photo_vocabulary(COCO_LABELS), (40, 40), "photo: test")
    assert ask(scene, "What animal is on the left?").confidence <= 0.4


def test_chat_model_serves_as_the_vision_language_model(options):
    class ScriptedChat:
        identity = "scripted"

        def chat(self, prompt, read, *, system="", pictures=()):
            assert len(pictures) == 1
            return read("Yes. 90%" if "yes or no" in prompt else "Teal. 80%" if "color" in prompt else "Espresso. 95%")

    options = replace(options, chat=ScriptedChat(), labeller="chat")
    assert ask(COFFEE, "What color is the saucer?", options).answer == "teal"
    assert ask(COFFEE, "What is in the cup?", options).answer == "espresso"


def test_command_takes_several_questions_and_draws_their_steps(run, tmp_path):
    questions = "What is the table made of?", "What color is the dog?"
    result = run("ask", COFFEE, *questions, "--json", "--draw", tmp_path / "steps.png", "--report", tmp_path / "a.html")
    assert [json.loads(line)["answer"] for line in result.stdout.splitlines()] == ["wood", None]
    assert result.exit_code == 1 and Image.open(tmp_path / "steps.png").width > 900
    assert all(question in (tmp_path / "a.html").read_text() for question in questions)


def test_prompt_continues_after_an_invalid_line(demo):
    lines = "How many cubes are there?\n\ncount(\nHow many spheres are there?\nquit\nHow many things are there?\n"
    result = CliRunner().invoke(app, ["ask", str(demo), "--json"], input=lines)
    assert [json.loads(line).get("answer") for line in result.stdout.splitlines()] == ["4", None, "2"]


def test_unquoted_question_gets_a_hint(run, demo):
    result = run("ask", demo, "how", "many", "cubes")
    assert result.exit_code == 2 and '"how many cubes"' in result.stderr


def test_missing_model_gives_status_3(run, tmp_path):
    result = run("ask", COFFEE, "What is in the cup?", "--labeller", tmp_path)
    assert result.exit_code == 3 and "cannot load the model" in result.stderr


def test_cached_answer_loads_no_model(options):
    expected = ask(COFFEE, "What is in the cup?", options).answer
    program = (
        "import sys, scenelogic\n"
        "print(scenelogic.ask(sys.argv[1], 'What is in the cup?', scenelogic.Options(cache=sys.argv[2])).answer)\n"
        "assert 'torch' not in sys.modules"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program, COFFEE, options.cache], text=True).strip() == expected
    )


def test_benchmarks_score_only_held_out_images(options, tmp_path):
    names = sorted((f"{number}.jpg" for number in range(12)), key=lambda name: is_held_out(Path(name)))
    names = [names[0], *names[-2:]]
    for name in names:
        (tmp_path / name).write_bytes(COFFEE.read_bytes())
    rows = [
        {"image": name, "question": "What is the table made of?", "answer": answer, "kind": "query"}
        for name, answer in zip(names, ("wood", "wood", "metal"), strict=True)
    ]
    (tmp_path / "testdev.jsonl").write_text("\n".join(map(json.dumps, rows)))
    sections = evaluate_gqa(tmp_path, options, baseline=False).sections
    assert sections["type: query"]["scenelogic"] == {"accuracy": 0.5, "right": 1, "total": 2}
    objects = {"1": {"name": "coffee", "x": 190, "y": 40, "w": 200, "h": 170}}
    (tmp_path / "graphs.jsonl").write_text(
        json.dumps({"image": names[1], "width": 600, "height": 400, "objects": objects})
    )
    assert evaluate_nouns(tmp_path / "graphs.jsonl", options).sections["other_nouns"]["scenelogic"]["right"] == 1


def test_resumed_batch_matches_plain_run(run, tmp_path, monkeypatch):
    questions = "What is in the cup?", "Is the saucer blue?", "Is there a saucer?"
    batch, output = tmp_path / "batch.jsonl", tmp_path / "rows.jsonl"
    batch.write_text("\n".join(json.dumps({"image": str(COFFEE), "question": text}) for text in questions))
    assert run("ask", "--batch", batch, "-o", output).exit_code == 0
    expected = output.read_text()
    # A kill leaves part of the second row. The empty cache forces the models to run again.
    output.write_text(expected[: expected.index("\n") + 20])
    monkeypatch.setenv("SCENELOGIC_CACHE", str(tmp_path / "cache"))
    assert "resuming after 1 row" in run("ask", "--batch", batch, "-o", output).stderr
    assert output.read_text() == expected
