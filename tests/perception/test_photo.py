"""The photo perceiver with its default detector, and its detection merging and color naming."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from scenelogic import Options, write_scene
from scenelogic.answering import answer_question
from scenelogic.errors import InputError
from scenelogic.evaluation.photos import evaluate_photos
from scenelogic.formats.pictures import read_picture
from scenelogic.formats.scenes import scene_from_json, scene_to_json
from scenelogic.perception.photo.colors import estimate_colors
from scenelogic.perception.photo.detector_names import DEFAULT_DETECTOR, get_detector_identity
from scenelogic.perception.photo.detr import CALIBRATION
from scenelogic.perception.photo.merging import merge_detections
from scenelogic.perception.photo.perceiver import PhotoPerceiver
from scenelogic.scene import Box
from scenelogic.scene.detections import Detections


def draw_street():
    """A large stop sign on the left and a small one on the right."""
    image = Image.new("RGB", (640, 480), (150, 190, 235))
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 380, 640, 480), (90, 130, 70))
    for x, y, radius in [(180, 170, 120), (490, 220, 70)]:
        draw.rectangle((x - 5, y, x + 5, 430), (110, 110, 110))
        draw.regular_polygon((x, y, radius), 8, fill=(190, 25, 35), outline="white", width=radius // 20)
        draw.text((x, y), "STOP", "white", anchor="mm", font_size=radius * 0.6, stroke_width=radius // 50)
    return image


@pytest.fixture(scope="module")
def perceiver():
    return PhotoPerceiver(DEFAULT_DETECTOR, torch.device("cpu"))


@pytest.fixture(scope="module")
def scene(perceiver):
    return perceiver.perceive_batch([read_picture(draw_street())])[0]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("How many stop signs are there?", "2"),
        ("What color is the large stop sign?", "red"),
        ("Is the small stop sign right of the large stop sign?", "yes"),
        ("How many giraffes are there?", "0"),
        # The checkpoint lists windows and hats, and was never trained to find them.
        ("How many windows are there?", None),
        ("Is there a hat?", None),
        ("How many earrings are there?", None),
    ],
)
def test_answer_question_on_photo_scene(scene, question, expected):
    assert answer_question(question, scene).answer == expected


def test_scene_names_detector_and_round_trips(scene):
    assert (scene.source, scene.frame.units) == ("photo: facebook/detr-resnet-50", "px")
    assert scene_from_json(json.loads(json.dumps(scene_to_json(scene)))) == scene


def test_boxes_use_original_image_coordinates(perceiver):
    (scene,) = perceiver.perceive_batch([read_picture(draw_street().resize((2560, 1920), Image.Resampling.BILINEAR))])
    assert scene.size == (2560, 1920)
    assert min(member.box for member in scene.present) == pytest.approx((276, 236, 1164, 1124), abs=40)


def test_grayscale_image_has_objects_without_colors(perceiver):
    (scene,) = perceiver.perceive_batch([read_picture(draw_street().convert("L"))])
    assert answer_question("Is there a stop sign?", scene).answer == "yes"
    assert answer_question("How many red stop signs are there?", scene).status == "cannot_tell"


def test_extreme_aspect_ratio_is_accepted(perceiver):
    assert perceiver.perceive_batch([np.zeros((1, 5000, 3), np.uint8)])[0].size == (5000, 1)


def test_batched_images_are_independent(perceiver, scene, monkeypatch):
    monkeypatch.setattr(perceiver._detector, "batch_size", 2)
    signs, blank, strip = (
        read_picture(draw_street()),
        np.zeros((480, 640, 3), np.uint8),
        np.zeros((1, 500, 3), np.uint8),
    )
    first, second, third = perceiver.perceive_batch([blank, strip, signs])
    assert not first.present and second.size == (500, 1)
    assert [member.value("category") for member in third.present] == [
        member.value("category") for member in scene.present
    ]


def test_fixed_detector_rejects_unknown_class(perceiver):
    with pytest.raises(InputError, match="open-vocabulary"):
        perceiver.perceive_batch([read_picture(draw_street())], ("sofa", "earring"))


def test_evaluate_photos_counts_unanswered_as_incorrect(scene, tmp_path):
    write_scene(scene, tmp_path / "street.json")
    rows = [("street.json", "stop signs", 2), ("street.json", "dogs", "1"), ("street.json", "hats", "0")]
    lines = [
        json.dumps({"image": image, "question": f"How many {noun} are there?", "answer": answer})
        for image, noun, answer in rows
    ]
    (tmp_path / "counting.jsonl").write_text("\n".join(lines))
    metrics = evaluate_photos(tmp_path, Options()).to_json()["all_photos"]
    assert [metrics[name]["right"] for name in ("right", "unanswered", "baseline_always_1")] == [1, 1, 1]
    assert metrics["right"]["total"] == 3


def merge_rows(*rows):
    """Each row is a box and its scores for car and truck."""
    boxes, scores = map(np.array, zip(*rows, strict=True))
    return merge_detections(Detections(boxes, scores.sum(axis=1), (1, 1), ("car", "truck"), scores), CALIBRATION)


def test_merge_joins_duplicates_and_keeps_neighbours():
    merged = merge_rows(
        ((0.1, 0.1, 0.4, 0.4), (0.99, 0)), ((0.11, 0.1, 0.41, 0.4), (0.95, 0)), ((0.35, 0.1, 0.65, 0.4), (0.99, 0))
    )
    assert (merged.confidence > 0.5).tolist() == [True, True]


def test_merge_joins_alternative_labels_of_one_box():
    merged = merge_rows(((0.1, 0.1, 0.4, 0.4), (0.8, 0.19)), ((0.1, 0.1, 0.4, 0.41), (0.3, 0.6)))
    (category,) = merged.get_class_distributions()
    assert merged.confidence[0] > 0.9 and 0.5 < category["car"] < 0.7


def test_merge_gives_low_confidence_to_part_and_fallback():
    merged = merge_rows(((0.1, 0.1, 0.9, 0.9), (0.99, 0.002)), ((0.2, 0.2, 0.4, 0.4), (0.8, 0)))
    assert merged.confidence[0] > 0.9 and (merged.confidence[1:] < 0.5).all()
    assert list(map(list, merged[1:].get_class_distributions())) == [["car"], ["truck"]]


@pytest.mark.parametrize(
    ("name", "rgb"),
    {
        **{"black": (20, 20, 22), "white": (240, 240, 236), "gray": (125, 125, 128), "red": (190, 25, 35)},
        **{"orange": (240, 130, 20), "yellow": (240, 215, 40), "green": (40, 140, 60), "blue": (30, 70, 190)},
        **{"purple": (120, 40, 160), "pink": (245, 150, 190), "brown": (115, 70, 35)},
    }.items(),
)
def test_object_color_excludes_background(name, rgb):
    image = Image.new("RGB", (200, 200), (60, 200, 230) if name == "green" else (70, 235, 70))
    ImageDraw.Draw(image).polygon([(100, 40), (160, 160), (40, 160)], rgb)
    (probabilities,) = estimate_colors(np.array(image), [Box(40, 40, 160, 160)], [True])
    assert probabilities[name] > 0.7


def test_object_color_excludes_occluder_and_splits_between_two_colors():
    image = np.full((200, 400, 3), 250, np.uint8)
    image[20:180, 20:180], image[45:155, 45:155] = (30, 70, 190), (240, 130, 20)
    image[20:180, 220:300], image[20:180, 300:380] = (190, 25, 35), (40, 140, 60)
    boxes = [Box(20, 20, 180, 180), Box(45, 45, 155, 155), Box(220, 20, 380, 180)]
    couch, cat, flag = estimate_colors(image, boxes, [True] * 3)
    assert couch["blue"] > 0.5 and cat["orange"] > 0.8
    assert 0.35 < flag["red"] < 0.6 and 0.35 < flag["green"] < 0.6


def test_sepia_image_has_no_colors():
    sepia = np.array(draw_street().convert("L"))[..., None] * [1.0, 0.88, 0.72]
    assert estimate_colors(sepia.astype(np.uint8), [Box(60, 50, 300, 290)], [True]) is None


def test_detector_identity_depends_on_name_and_directory_contents(tmp_path):
    identities = {get_detector_identity(DEFAULT_DETECTOR), get_detector_identity(str(tmp_path))}
    (tmp_path / "config.json").write_text("{}")
    assert len({*identities, get_detector_identity(str(tmp_path))}) == 3


def test_detector_identity_does_not_import_torch(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "owlv2"}')
    script = """
import sys
import scenelogic.storage.cache
from scenelogic.perception.photo.detector_names import DEFAULT_DETECTOR, get_detector_identity, is_open_vocabulary
assert get_detector_identity(DEFAULT_DETECTOR) and not is_open_vocabulary(DEFAULT_DETECTOR)
assert is_open_vocabulary(sys.argv[1])
assert not {"torch", "transformers"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_photo_is_routed_automatically_and_cached(run, tmp_path):
    draw_street().save(tmp_path / "street.png")
    first = json.loads(run("ask", tmp_path / "street.png", "How many stop signs?", "--json").stdout)
    assert (first["answer"], first["perceiver"]) == ("2", "photo: facebook/detr-resnet-50")
    (tmp_path / "street.png").rename(tmp_path / "renamed.png")
    arguments = [
        "ask",
        "renamed.png",
        "What color is the leftmost stop sign?",
        "--labeller",
        "none",
        "--report",
        "out.html",
    ]
    command = [sys.executable, "-X", "importtime", "-m", "scenelogic", *arguments]
    second = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert second.stdout.startswith("red ")
    assert "torch" not in second.stderr


def test_perceiver_option_overrides_routing(run, demo):
    assert "(photo: " in run("see", demo, "--perceiver", "photo").stdout


def test_unloadable_detector_exits_with_status_3(run, demo, tmp_path):
    result = run("see", demo, "--perceiver", "photo", "--detector", tmp_path)
    assert (result.exit_code, result.stderr.count("\n")) == (3, 1)


def test_annotations_replace_detector(run, tmp_path):
    draw_street().save(tmp_path / "street.jpg")
    coco = {
        "images": [
            {"id": n, "file_name": name, "width": 640, "height": 480} for n, name in enumerate(["a.jpg", "street.jpg"])
        ],
        "categories": [{"id": 1, "name": "pole"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [x, 200, 10, 200]} for x in (175, 485)],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    assert run(
        "ask", tmp_path / "street.jpg", "How many poles?", "--annotations", tmp_path / "coco.json"
    ).stdout.startswith("2 ")
