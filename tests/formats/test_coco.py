import json

import numpy as np
import pytest
from PIL import ExifTags, Image

from scenelogic import Options, see
from scenelogic.answering import answer_program, answer_question
from scenelogic.errors import InputError
from scenelogic.formats.coco import coco_scene, is_coco, read_coco
from scenelogic.formats.scenes import scene_from_json, scene_to_json
from scenelogic.language import CALLS
from scenelogic.scene.photo import COCO_LABELS


def make_annotation(category, bbox, **fields):
    return {"image_id": 7, "category_id": COCO_LABELS.index(category), "bbox": bbox, **fields}


def make_dataset(*annotations):
    return {
        "images": [
            {"id": 7, "file_name": "val/room.jpg", "width": 100, "height": 80},
            {"id": 8, "file_name": "empty.jpg", "width": 10, "height": 10},
        ],
        "categories": [{"id": index, "name": name} for index, name in enumerate(COCO_LABELS)],
        "annotations": list(annotations),
    }


ROOM = make_dataset(
    make_annotation("couch", [10, 40, 60, 35]),
    make_annotation("dog", [12, 30, 10, 10]),
    make_annotation("dog", [70, 40, 30, 30]),
    make_annotation("cat", [40, 35, 10, 10]),
    make_annotation("person", [80, 0, 15, 50]),
)


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("How many dogs are there?", "2"),
        ("How many people are there?", "1"),
        ("How many sofas are there?", "1"),
        ("How many animals are there?", "3"),
        ("How many vehicles are there?", "0"),
        ("How many pieces of broccoli are there?", "0"),
        ("How many dogs are left of the cat?", "1"),
        ("Is the large dog right of the cat?", "yes"),
        ("Is the person above the couch?", "yes"),
        # Neither boxes nor COCO's classes determine these answers.
        ("How many women are there?", None),
        ("How many puppies are there?", None),
        ("What color is the cat?", None),
        ("Is the cat behind the couch?", None),
        ("Is the cat on the couch?", None),
    ],
)
def test_coco_scene_answers_questions(question, expected):
    assert answer_question(question, coco_scene(ROOM, "room.jpg")).answer == expected


def test_read_coco_returns_scene_per_image(tmp_path):
    (tmp_path / "instances.json").write_text(json.dumps(ROOM))
    scenes = read_coco(tmp_path / "instances.json")
    room = scenes["val/room.jpg"]
    assert (room.size, room.frame.units, room.objects[0].box) == ((100, 80), "px", (10, 40, 70, 75))
    assert scenes["empty.jpg"].objects == ()
    assert scene_from_json(scene_to_json(room)) == room
    assert is_coco(ROOM) and not is_coco(scene_to_json(room)) and not is_coco([])


def test_custom_categories_omit_incomplete_hypernyms():
    data = make_dataset({"image_id": 7, "category_id": 1, "bbox": [0, 0, 5, 5]})
    data["categories"] = [{"id": 1, "name": "Hard_Hat"}, {"id": 2, "name": "dog"}, {"id": 3, "name": "3D printer"}]
    scene = coco_scene(data, "room.jpg")
    assert answer_question("How many hard hats are there?", scene).answer == "1"
    assert answer_question("How many animals are there?", scene).answer is None


def test_crowd_exists_but_lowers_count_confidence():
    scene = coco_scene(make_dataset(make_annotation("person", [0, 0, 90, 40], iscrowd=1)), "room.jpg")
    assert answer_program(CALLS.read("exist(scene)"), scene).confidence == 1
    assert answer_question("How many people are there?", scene).confidence < 0.2
    assert "crowd" in scene.source


@pytest.mark.parametrize(
    "segmentation",
    [[[2, 1, 4, 1, 4, 4, 2, 4]], {"counts": [161, 3, 77, 3, 7756]}, {"counts": "Q53]20o_7"}],
)
def test_coco_scene_decodes_masks(segmentation):
    scene = coco_scene(make_dataset(make_annotation("cat", [2, 1, 2, 3], segmentation=segmentation)), "room.jpg")
    expected = np.zeros((80, 100), bool)
    expected[1:4, 2:4] = True
    assert (scene.objects[0].mask.to_array() == expected).all()


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (ROOM, None, "annotates 2 images"),
        (ROOM, "emty.jpg", "did you mean 'empty.jpg'"),
        ({"images": [], "annotations": []}, None, "categories"),
        (make_dataset(make_annotation("cat", [0, 0, -1, 5])), "room.jpg", "annotations.0: bbox"),
        (make_dataset(make_annotation("cat", [0, 0, 1, 5], category_id=99)), "room.jpg", "category '99'"),
        (make_dataset(make_annotation("cat", [0, 0, 1, 5], segmentation={"counts": [5]})), "room.jpg", "counts"),
        (
            make_dataset(make_annotation("cat", [0, 0, 1, 5], segmentation={"counts": [8000], "size": [100, 80]})),
            "room.jpg",
            "size",
        ),
    ],
)
def test_coco_scene_rejects_invalid_input(data, name, message):
    with pytest.raises(InputError, match=message):
        coco_scene(data, name)


def test_square_polygon_fills_its_area():
    square = make_annotation("cat", [5, 5, 10, 10], segmentation=[[5, 5, 15, 5, 15, 15, 5, 15]])
    assert coco_scene(make_dataset(square), "room.jpg").objects[0].mask.area == 100


def write_annotated_images(directory, file_names):
    """Write 100 x 80 images and their annotations, in which the image at index i has i + 1 cats."""
    data = make_dataset(
        *(make_annotation("cat", [0, 0, 9, 9], image_id=i) for i in range(len(file_names)) for _ in range(i + 1))
    )
    data["images"] = [{"id": i, "file_name": name, "width": 100, "height": 80} for i, name in enumerate(file_names)]
    for index, name in enumerate(file_names):
        path = directory / "images" / name.replace("\\", "/")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (100, 80), 50 * index).save(path)
    (directory / "coco.json").write_text(json.dumps(data))
    return Options(annotations=directory / "coco.json")


def test_images_with_one_basename_are_matched_by_directory(tmp_path, monkeypatch, run):
    options = write_annotated_images(tmp_path, ["a/1.jpg", "b\\1.jpg", "1.jpg", "c/a/1.jpg"])
    monkeypatch.chdir(tmp_path / "images" / "b")
    counts = [len(see(path, options).objects) for path in ("../a/1.jpg", "1.jpg", "../1.jpg", "../c/a/1.jpg")]
    assert counts == [1, 2, 3, 4]
    assert run("find", "two cats", "..", "--annotations", options.annotations).stdout.count("1.jpg") == 1


def test_unannotated_image_does_not_match_by_basename(tmp_path):
    options = write_annotated_images(tmp_path, ["a/1.jpg"])
    (tmp_path / "images" / "b").mkdir()
    Image.new("L", (100, 80), 255).save(tmp_path / "images" / "b" / "1.jpg")
    with pytest.raises(InputError, match="does not annotate"):
        see(tmp_path / "images" / "b" / "1.jpg", options)
    assert len(see((tmp_path / "images" / "a" / "1.jpg").rename(tmp_path / "1.jpg"), options).objects) == 1


@pytest.mark.parametrize(("size", "orientation", "message"), [((50, 40), 1, "is 50 x 40"), ((100, 80), 6, "EXIF")])
def test_annotations_of_another_size_are_rejected(tmp_path, size, orientation, message):
    options, exif = write_annotated_images(tmp_path, ["1.jpg"]), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.new("L", size).save(tmp_path / "images" / "1.jpg", exif=exif)
    with pytest.raises(InputError, match=message):
        see(tmp_path / "images" / "1.jpg", options)
