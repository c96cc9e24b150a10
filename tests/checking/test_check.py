import json

import numpy as np
import pytest

import scenelogic
from scenelogic import Options, PerceivedScene, check
from scenelogic.checking.dsg import compute_dsg_score
from scenelogic.formats.pictures import write_picture
from scenelogic.scene import Box, SceneObject
from scenelogic.scene.photo import COCO_LABELS, build_photo_scene, build_photo_vocabulary

IMAGE = np.zeros((200, 300, 3), np.uint8)


def make_photo(*rows):
    objects = [
        SceneObject(number, {"category": {name: 1.0}, "color": {color: 1.0}}, Box(*box), existence=existence)
        for number, (color, name, box, existence) in enumerate(rows)
    ]
    return PerceivedScene.of(
        build_photo_scene(objects, build_photo_vocabulary(COCO_LABELS), (300, 200), "a test"), IMAGE.view
    )


PETS = make_photo(("black", "cat", (10, 100, 70, 160), 1), ("brown", "dog", (200, 110, 280, 190), 1))


class ConstantLabeller:
    """Returns the same probability for every yes-or-no question."""

    identity = "constant"

    def __init__(self, probability):
        self.probability, self.questions = probability, []

    def attribute(self, region, name, values):
        return None

    def yes_or_no(self, region, question):
        self.questions.append((question, region.box))
        return self.probability


def get_unpassed(result):
    return [item for item in result.requirements if item.verdict != "pass"]


@pytest.mark.parametrize(
    ("prompt", "verdict"),
    [
        ("a large red cube left of a small red sphere", "pass"),
        ("a large red cube right of a small red sphere", "fail"),
        ("a purple cube and a blue sphere", "fail"),
        ("four cubes, two spheres and no green cylinders", "pass"),
        ("three cubes", "fail"),
        ("two metal cubes", "pass"),
        ("a red cube and another red cube", "fail"),
        ("a cylinder and no other cylinders", "pass"),
        ("a cube behind a cylinder that is right of a purple ball", "pass"),
        ("a metal cube that is left of the cylinder", "fail"),
        ("The cylinder is between a purple sphere and a red sphere.", "pass"),
        ("The leftmost cube is red.", "pass"),
        ("The leftmost cube is blue.", "fail"),
        ("a sphere the same color as a cube", "pass"),
        ("no spheres behind the yellow cube", "pass"),
        ("no spheres in front of the yellow cube", "fail"),
        ("a green cube next to a cylinder", "fail"),
        ("a yellow cube next to two spheres", "fail"),
        ("a pink cube", "unsure"),
        ("two pink cubes", "unsure"),
        ("a red cube and a giraffe", "unsure"),
        ("a red cube and no giraffes", "unsure"),
        ("a red cube, 8k", "unsure"),
    ],
)
def test_check_returns_expected_verdict_on_scene(scene, prompt, verdict):
    assert check(scene, prompt, Options(labeller="none")).verdict == verdict


def test_failed_requirement_lists_faulty_objects(scene):
    (fault,) = get_unpassed(check(scene, "a red sphere and a large green metal sphere"))
    assert (fault.claim.attribute, fault.wanted, fault.seen, fault.faulty) == ("color", "green", "purple", (4,))
    (fault,) = get_unpassed(check(scene, "three cubes"))
    assert (fault.kind, fault.wanted, fault.seen, len(fault.faulty)) == ("count", "3", "4", 1)


def test_object_binds_to_matching_entity(scene):
    result = check(scene, "a red cylinder and a cyan cylinder")
    assert result.bindings == ((), (3,))
    missing, color = get_unpassed(result)
    assert (missing.kind, color.needs, result.score) == ("object", (missing.id,), 0.5)


def test_requirement_programs_reproduce_verdicts(scene):
    result = check(scene, "two rubber cubes behind a green cylinder")
    for item in result.requirements:
        assert (scenelogic.ask(result.marked, program=item.program).answer == "yes") == (item.verdict == "pass")


def test_photo_direction_needs_clear_offset():
    assert check(PETS, "a black cat left of a brown dog").verdict == "pass"
    assert check(PETS, "a cat above a dog").verdict == "fail"


def test_uncertain_detection_gives_unsure():
    photo = make_photo(("black", "cat", (0, 0, 50, 50), 0.42))
    assert check(photo, "a black cat", Options(labeller="none")).verdict == "unsure"


@pytest.mark.parametrize(("probability", "verdict"), [(0.9, "pass"), (0.5, "unsure"), (None, "unsure"), (0.1, "fail")])
def test_labeller_receives_box_of_small_object(probability, verdict):
    photo = make_photo(("brown", "dog", (200, 110, 220, 130), 1))
    labeller = ConstantLabeller(probability)
    assert check(photo, "a fluffy dog", Options(labeller=labeller)).verdict == verdict
    assert labeller.questions == [("Is this a fluffy dog?", photo.objects[0].box)]


@pytest.mark.parametrize(
    ("prompt", "verdict"),
    [
        ("a lamp", "pass"),
        ("a cubist painting of a dog", "unsure"),
        ("a lamp behind a dog", "unsure"),
        ("a lamp and another lamp", "unsure"),
        ("a cat on a dog", "fail"),
    ],
)
def test_always_yes_labeller_rarely_passes(prompt, verdict):
    assert check(PETS, prompt, Options(labeller=ConstantLabeller(0.95))).verdict == verdict


@pytest.mark.parametrize(("probability", "verdict"), [(0.45, "pass"), (0.5, "unsure"), (0.1, "fail")])
def test_posture_and_setting_use_lenient_thresholds(probability, verdict):
    assert check(PETS, "a dog sitting on the grass", Options(labeller=ConstantLabeller(probability))).verdict == verdict


def test_dsg_score_uses_only_direct_parents():
    assert compute_dsg_score({1: False, 2: True, 3: True, 4: True}, {2: [1], 3: [2]}) == 0.5


def test_check_command_writes_json_and_report(run, demo, tmp_path):
    passed = run("check", demo, "a red cube behind a purple sphere", "--json", "--report", tmp_path / "out.html")
    assert (passed.exit_code, json.loads(passed.stdout)["verdict"]) == (0, "pass")
    assert (tmp_path / "out.html").read_text().count("data:image/jpeg") == 5
    failed = run("check", demo, "a red cylinder")
    assert (failed.exit_code, "seen: cyan" in failed.stdout) == (1, True)


def test_check_command_rejects_bad_arguments(run, demo):
    for arguments in ([], [demo], [demo, " "], ["lost.png", "a cube"], [demo, "a cube", "--report", demo]):
        result = run("check", *arguments)
        assert (result.exit_code, result.stderr.count("\n")) == (2, 1)


def test_batch_continues_after_invalid_line(run, scene, tmp_path):
    scenelogic.write_scene(scene, tmp_path / "scene.json")
    lines = [{"image": "scene.json", "prompt": prompt} for prompt in ("a cube", "", "no cubes")]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, lines)))
    result = run("check", "--batch", tmp_path / "in.jsonl")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(row["status"], row["verdict"]) for row in rows] == [("ok", "pass"), ("error", None), ("ok", "fail")]
    assert result.exit_code == 2


def test_geneval_directory_gives_results_and_summary(run, tmp_path):
    cat, dog = {"class": "cat", "count": 1}, {"class": "dog", "count": 1}
    truths = [
        {"tag": "position", "include": [cat, {**dog, "position": ["right of", 0]}]},
        {"tag": "position", "include": [cat, {**dog, "position": ["left of", 0]}]},
        {"tag": "counting", "include": [cat], "exclude": [{**cat, "count": 2}]},
    ]
    for number, truth in enumerate(truths):
        (tmp_path / f"{number:05}/samples").mkdir(parents=True)
        (tmp_path / f"{number:05}/metadata.jsonl").write_text(json.dumps({**truth, "prompt": "pets"}))
        write_picture(IMAGE, tmp_path / f"{number:05}/samples/0000.png")
    boxes = [{"id": id, "image_id": 1, "category_id": id, "bbox": [100 * id, 50, 40, 40]} for id in (1, 2)]
    coco = {
        "images": [{"id": 1, "file_name": "0000.png", "width": 300, "height": 200}],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": boxes,
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    command = ("check", "--geneval", tmp_path, "--annotations", tmp_path / "coco.json", "-o")
    result = run(*command, tmp_path / "results.jsonl")
    assert "position         = 50.00% (1 / 2)" in result.stdout
    assert result.stdout.endswith("Overall score (avg. over tasks): 0.75000\n")
    rows = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    assert [row["correct"] for row in rows] == [True, False, True]
    assert json.loads(rows[0]["details"])["cat"] == [[100, 50, 140, 90, 1]]
    assert run(*command, tmp_path / "00000/metadata.jsonl").exit_code == 2


def test_eval_check_reads_labels_and_prompt_files(run, demo, tmp_path):
    rows = [("a red cube", "pass"), ("a red cylinder", "fail"), ("a cyan cylinder", "fail"), ("a cube", "unclear")]
    lines = [json.dumps({"image": str(demo), "prompt": prompt, "label": label}) for prompt, label in rows]
    (tmp_path / "labels.jsonl").write_text("\n".join(lines))
    metrics = json.loads(run("eval", "check", "--data", tmp_path, "--no-baseline", "--json").stdout)
    assert metrics["scenelogic, all"]["balanced_accuracy"] == 0.75

    mix = {"index": 1, "sentence": "Two red cubes.", "categories": ["number", "color"], "skills": ["2", "blue"]}
    (tmp_path / "mix.json").write_text(json.dumps([mix]))
    metrics = json.loads(run("eval", "check", "--data", tmp_path / "mix.json", "--json").stdout)
    assert metrics["mix.json"]["concepts_required,_second_half"]["accuracy"] == 0.5


def test_eval_check_scores_dsg_questions(demo, tmp_path):
    from scenelogic.evaluation.check import evaluate_check

    header = "item_id,text,proposition_id,dependency,question_natural_language"
    (tmp_path / "dsg.csv").write_text(f"{header}\ntabletop,a red cube,1,0,A cube?\ntabletop,a red cube,2,1,Red?\n")
    metrics = evaluate_check(tmp_path / "dsg.csv", Options(labeller=ConstantLabeller(0.1)), images=demo.parent)
    assert list(metrics.sections["mean_DSG_score"].values()) == [1.0, 0.0]


@pytest.mark.parametrize("prompt", ["a lamp and no other lamps", "a cat, a dog and an animal"])
def test_labeller_does_not_distinguish_overlapping_entities(prompt):
    assert check(PETS, prompt, Options(labeller=ConstantLabeller(0.99))).verdict == "unsure"


class NamingLabeller(ConstantLabeller):
    """Chooses `name` whenever it is among the values."""

    def __init__(self, probability, name):
        super().__init__(probability)
        self.name = name

    def attribute(self, region, name, values):
        return {value: float(value == self.name) for value in values} if self.name in values else None


@pytest.mark.parametrize(
    ("probability", "name", "existence", "verdict"),
    [
        (0.9, "giraffe", 0.9, "pass"),
        (0.6, "giraffe", 0.9, "fail"),
        (0.9, "tie", 0.9, "fail"),
        (0.9, "giraffe", 1, "fail"),
    ],
)
def test_labeller_relabels_detection(probability, name, existence, verdict):
    result = check(
        make_photo(("pink", "tie", (90, 20, 200, 190), existence)),
        "a pink giraffe",
        Options(labeller=NamingLabeller(probability, name)),
    )
    assert result.verdict == verdict
    assert ("the labeller takes the detector's tie for a giraffe" in result.notes) == (verdict != "fail")


def test_person_is_not_relabelled():
    child = make_photo(("pink", "person", (90, 20, 200, 190), 0.9))
    assert check(child, "a kite", Options(labeller=NamingLabeller(0.9, "kite"))).verdict == "fail"


def test_object_required_by_prompt_is_not_relabelled():
    labeller = NamingLabeller(0.9, "giraffe")
    result = check(
        make_photo(("pink", "tie", (90, 20, 200, 190), 0.9)), "a giraffe and a tie", Options(labeller=labeller)
    )
    assert (result.verdict, result.bindings) == ("fail", ((), (0,)))


@pytest.mark.parametrize(
    ("box", "probability", "seen"),
    [((200, 100, 260, 160), 0.9, "2"), ((200, 100, 260, 160), 0.1, "1"), ((200, 100, 205, 105), 0.9, "1")],
)
def test_uncertain_detection_counts_only_if_confirmed(box, probability, seen):
    dogs = make_photo(("brown", "dog", (10, 100, 70, 160), 0.98), ("brown", "dog", box, 0.55))
    assert check(dogs, "two dogs", Options(labeller=ConstantLabeller(probability))).requirements[1].seen == seen
