import copy
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from scenelogic import InputError, ask, read_scene, write_scene
from scenelogic.formats.scenes import scene_from_json, scene_to_json
from scenelogic.scene import Attribute, Box, Mask, Scene, SceneObject, Vocabulary, tabletop

STORED = Path(__file__).parents[1] / "stored"


def make_clevr_object(shape, x=None, **changes):
    coordinates = {} if x is None else {"3d_coords": [x, x, 0.35]}
    return {"size": "small", "color": "red", "material": "metal", "shape": shape, **coordinates, **changes}


def test_scene_object_copies_and_freezes_attributes():
    attributes = {"color": {"red": 1.0}}
    obj = SceneObject(0, attributes)
    attributes["color"]["red"] = 0.0
    assert obj.attributes["color"]["red"] == 1.0
    with pytest.raises(TypeError, match="immutable"):
        obj.attributes["color"]["red"] = 0.5
    assert copy.deepcopy(obj) == obj


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        (lambda: [SceneObject(0, {"color": {"red": 0.5}})], "add up to 1"),
        (lambda: [SceneObject(0, {"color": {"red": float("nan")}})], "add up to 1"),
        (lambda: [SceneObject(0, {"color": {"reed": 1}})], "did you mean 'red'"),
        (lambda: [SceneObject(0, {"colr": {"red": 1}})], "unknown attribute"),
        (lambda: [SceneObject(0, {}), SceneObject(0, {})], "same id"),
        (lambda: [SceneObject(0, {}, existence=2)], "existence"),
        (lambda: [SceneObject(0, {}, Box(5, 0, 1, 1))], "left, top, right, bottom"),
        (lambda: [SceneObject(index, {}) for index in range(1001)], "limit"),
    ],
)
def test_invalid_scene_is_rejected(objects, message):
    with pytest.raises(InputError, match=message):
        Scene(objects(), tabletop.VOCABULARY)


def test_masks_round_trip():
    rng = np.random.default_rng(0)
    for density in (0, 0.5, 1):
        pixels = rng.random((5, 7)) < density
        mask = Mask.from_array(pixels)
        assert (mask.to_array() == pixels).all()
        assert mask.area == pixels.sum()


def test_unproject_inverts_project():
    points = np.random.default_rng(0).uniform(-3, 3, (20, 3))
    assert tabletop.CAMERA.unproject(tabletop.CAMERA.project(points)[:, :2], points[:, 2]) == pytest.approx(points)
    assert tabletop.CAMERA.project((0, 0, 0))[:2] == pytest.approx((240, 160))


def test_scene_file_round_trips(scene, tmp_path):
    first = replace(scene.objects[0], box=Box(1, 2, 3, 4), mask=Mask((2, 2), (1, 2, 1)), existence=0.75)
    full = replace(
        scene, objects=(first, *scene.objects[1:]), camera=tabletop.CAMERA, relations={"left": [(0, 1, 0.5)]}
    )
    write_scene(full, tmp_path / "scene.json")
    assert read_scene(tmp_path / "scene.json") == full


def test_stored_version_1_scene_loads():
    stored = read_scene(STORED / "scene-v1.json")
    assert [stored.describe(obj) for obj in stored.objects] == ["red cube", "blue ball"]
    assert stored.objects[0].pose.position == (0, 0, 0.025)
    assert stored.objects[0].mask.area == 2
    assert stored.objects[1].attributes["color"] == {"blue": 0.8, "red": 0.2}
    assert ask(stored, "What color is the thing touching the cube?").answer == "blue"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.update(version=2), "newer scenelogic"),
        (lambda data: data["objects"][0].update(existance=0.1), "objects.0.existance: unknown key"),
        (lambda data: data["objects"][1].update(id="x"), "objects.1.id"),
        (lambda data: data["vocabulary"]["attributes"][0]["values"].update(small=["?"]), "cannot be a synonym"),
        (lambda data: data.update(size=[10**400, 5]), "size must be"),
        (lambda data: data["objects"][0]["pose"].update(position=[1e300, 0, 0]), "finite"),
        (lambda data: data.pop("objects"), "objects"),
    ],
)
def test_scene_file_error_gives_location(scene, change, message):
    data = scene_to_json(scene)
    change(data)
    with pytest.raises(InputError, match=message):
        scene_from_json(data)


def test_clevr_scene_accepts_bom_crlf_and_mixed_case(tmp_path):
    text = json.dumps(
        {"objects": [make_clevr_object("Cube ", 0, color="Grey"), make_clevr_object("cone", 1)]}, indent=2
    )
    (tmp_path / "SCENE.JSON").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert ask(tmp_path / "SCENE.JSON", "What color is the cube left of the cone?").answer == "gray"


def test_clevr_relationships_override_coordinates():
    relationships = {"left": [[1], []]}
    for first, second in ((None, None), (0, 1)):
        data = {
            "objects": [make_clevr_object("cube", first), make_clevr_object("sphere", second)],
            "relationships": relationships,
        }
        assert ask(data, "Is the sphere left of the cube?").answer == "yes"


def test_multi_scene_file_is_rejected():
    with pytest.raises(InputError, match="holds 2 scenes"):
        scene_from_json({"scenes": [{"objects": []}] * 2})


def test_custom_vocabulary_answers_questions():
    vocabulary = Vocabulary(
        (
            Attribute("ripeness", {"ripe": (), "unripe": ("green",)}),
            Attribute("fruit", {"cherry": ("berry",), "passion fruit": (), "grape": ("berry",)}, noun=True),
        )
    )
    rows = [("ripe", "cherry"), ("unripe", "cherry"), ("unripe", "passion fruit"), ("ripe", "grape")]
    bowl = Scene([SceneObject.certain(n, {"ripeness": a, "fruit": b}) for n, (a, b) in enumerate(rows)], vocabulary)
    assert ask(bowl, "How many cherries are green?").answer == "1"
    assert ask(bowl, "How many ripe berries are there?").answer == "2"
    assert ask(bowl, "What is the ripeness of the passion fruit?").answer == "unripe"
