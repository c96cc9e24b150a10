import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from scenelogic import InputError, Options, ask, see
from scenelogic.formats.clevr import ClevrDirectory
from scenelogic.formats.pictures import read_picture
from scenelogic.perception.routing import NotTabletopError
from scenelogic.perception.tabletop.model import SHIPPED_WEIGHTS, TabletopModel
from scenelogic.perception.tabletop.parser import TabletopParser
from scenelogic.rendering.tabletop import render
from scenelogic.scene import tabletop
from scenelogic.training.clevr_dataset import ClevrDataset
from scenelogic.training.tabletop import TrainingConfig, train_tabletop
from scenelogic.worlds.tabletop import sample_scene

DEMO_OBJECTS = [
    "large red rubber cube",
    "large purple metal sphere",
    "small yellow rubber cube",
    "small cyan metal cylinder",
    "small green metal cube",
    "large blue metal cube",
    "small brown rubber sphere",
]


def describe_objects(scene):
    return sorted(scene.describe(member) for member in scene.present)


def test_shipped_weights_parse_new_renders():
    exact_count = 0
    for seed in range(20):
        expected = sample_scene(np.random.default_rng([99, seed]))
        actual = see(render(expected).picture)
        exact_count += describe_objects(actual) == describe_objects(expected)
        positions = np.array([member.pose.position for member in actual.present])
        assert all(np.linalg.norm(positions - member.pose.position, axis=1).min() < 0.9 for member in expected.objects)
    assert exact_count >= 19


def compress_jpeg(image):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=60)
    return Image.open(buffer)


@pytest.mark.parametrize(
    "transform",
    [
        compress_jpeg,
        lambda image: image.resize((240, 160)),
        lambda image: image.resize((3000, 2000)),
        lambda image: image.resize((224, 224)),
        lambda image: image.crop((50, 0, 430, 320)),
        lambda image: image.crop((0, 25, 480, 295)),
        lambda image: image.convert("RGBA"),
        lambda image: np.asarray(image) / 255,
    ],
)
def test_transformed_image_has_same_scene(demo, transform):
    actual = see(transform(Image.open(demo)))
    assert (actual.source, describe_objects(actual)) == ("tabletop", sorted(DEMO_OBJECTS))
    assert ask(actual, "How many cubes that are behind the cylinder are large?").answer == "2"


def test_boxes_use_original_image_coordinates(demo):
    small, large = see(demo), see(Image.open(demo).resize((960, 640)))
    assert np.array([member.box for member in large.objects]) == pytest.approx(
        2 * np.array([member.box for member in small.objects]), abs=6
    )


def test_parser_detects_occlusion(demo):
    assert ask(demo, "What color is the partly hidden cube?").answer in ("red", None)
    assert ask(demo, "Is the cylinder hidden?").answer == "no"


def test_grayscale_image_has_no_colors(demo):
    assert (
        ask(Image.open(demo).convert("L"), "How many red things are there?", Options(perceiver="tabletop")).answer
        is None
    )


def test_non_tabletop_images_are_rejected():
    noise = np.random.default_rng(0).integers(256, size=(320, 480, 3))
    images = noise, Image.new("RGB", (480, 320), "gray"), Image.new("RGB", (1, 1), "gray")
    scenes = TabletopParser().perceive_batch(list(map(read_picture, images)))
    assert list(map(type, scenes)) == [NotTabletopError] * 3


@pytest.mark.parametrize("pinned", [True, False])
def test_network_outputs_are_bitwise_independent_of_batch(demo, monkeypatch, pinned):
    if not pinned:  # as on a GPU
        monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    parser, image = TabletopParser(), read_picture(demo)
    views = [image, image[:, ::-1].copy(), np.roll(image, 30, axis=1)]

    def get_output_bytes(views):
        with torch.inference_mode():
            return [[array.tobytes() for array in vars(result).values()] for result in parser._detect_candidates(views)]

    assert get_output_bytes(views) == [get_output_bytes([view])[0] for view in views]


def test_training_on_renders_resumes_after_an_interruption(tmp_path):
    def interrupt_training(message):
        if message.startswith("finder"):
            raise KeyboardInterrupt

    config, output, messages = TrainingConfig(pictures=4, steps=2), tmp_path / "weights.safetensors", []
    with pytest.raises(KeyboardInterrupt):
        train_tabletop(output, config, work=tmp_path / "work", progress=interrupt_training)
    assert not output.exists()
    train_tabletop(output, config, work=tmp_path / "work", progress=messages.append)
    assert [message.split(" of ")[0] for message in messages[1:]] == [
        "finder: resumed from its checkpoint",
        "reader: step 2",
    ]
    assert TabletopModel.load(output).config.values["shape"] == ["cube", "sphere", "cylinder"]
    assert not list((tmp_path / "work").iterdir())


def test_fine_tuning_keeps_frozen_blocks_and_accuracy(demo, tmp_path):
    output = tmp_path / "weights.safetensors"
    train_tabletop(output, TrainingConfig(pictures=4, steps=2, start_from="shipped"), work=tmp_path)
    tuned, parent = (TabletopModel.load(path).reader.body for path in (output, SHIPPED_WEIGHTS))
    assert torch.equal(tuned[0].conv.weight, parent[0].conv.weight)
    assert not torch.equal(tuned[-1].conv.weight, parent[-1].conv.weight)
    assert describe_objects(see(demo, Options(weights=output))) == sorted(DEMO_OBJECTS)


def test_training_on_directory_learns_custom_values(clevr_folder, tmp_path, run):
    directory = shutil.copytree(clevr_folder, tmp_path / "data")
    scenes = directory / "scenes/val_scenes.json"
    scenes.write_text(scenes.read_text().replace('"cylinder"', '"drum"'))
    weights = tmp_path / "drums.safetensors"
    options = ["--steps", 60, "--start-from", "shipped", "-o", weights, "--work", tmp_path]
    result = run("train", "tabletop", "--data", directory, *options)
    assert result.exit_code == 0, result.stderr
    drum_count = 0
    for expected in json.loads(scenes.read_text())["scenes"]:
        count = sum(member["shape"] == "drum" for member in expected["objects"])
        image = directory / "images/val" / expected["image_filename"]
        assert ask(image, "How many drums are there?", Options(weights=weights)).answer == str(count)
        drum_count += count
    assert drum_count > 3


def test_invalid_weights_file_is_rejected(demo):
    with pytest.raises(InputError, match="does not hold tabletop weights"):
        see(demo, Options(weights=demo))


def test_camera_fit_finds_camera_on_opposite_side(tmp_path):
    camera = replace(tabletop.CAMERA, position=(-7.0, 6.0, 5.0))
    positions = [(*position, 0.35) for position in np.random.default_rng(0).uniform(-3, 3, (8, 2)).tolist()]
    values = {"shape": "sphere", "color": "red", "size": "small", "material": "metal"}
    members = [
        values | {"3d_coords": position, "pixel_coords": camera.project(position).tolist()} for position in positions
    ]
    for name in ("images", "scenes"):
        (tmp_path / name).mkdir()
    Image.new("RGB", camera.size).save(tmp_path / "images" / "0.png")
    scenes = {"scenes": [{"image_filename": "0.png", "objects": members}]}
    (tmp_path / "scenes" / "all.json").write_text(json.dumps(scenes))
    fitted_camera = ClevrDataset(ClevrDirectory(tmp_path), 1).config.camera
    assert fitted_camera.position == pytest.approx(camera.position, abs=0.05)
