"""Fuzz tests: a corrupted file is either read into a usable value, or rejected with a one-line error."""

import io
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from fuzzing import damaged_bytes, damaged_json, damaged_text, done_or_refused, fuzzed
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import save_file

from scenelogic import Options, ask, concepts, dynamics, pddl, read_scene, see, write_scene
from scenelogic.batch.commands import ASK
from scenelogic.batch.job import Job
from scenelogic.formats.demo_directories import read_demonstrations
from scenelogic.formats.episodes import read_episodes
from scenelogic.formats.pictures import read_picture
from scenelogic.planning.preprocessing import preprocess_demos

STORED = Path(__file__).parents[1] / "stored"
EXAMPLES = Path(__file__).parents[2] / "examples"

CUBE = {"size": "large", "color": "red", "material": "metal", "shape": "cube", "3d_coords": [1, 2, 0.7], "rotation": 9}
CLEVR = {
    "objects": [CUBE, {**CUBE, "color": "blue", "3d_coords": [-1, 0, 0.7]}],
    "directions": {"right": [1, 0, 0]},
    "relationships": {"left": [[1], []]},
}
COCO = {
    "images": [{"id": 1, "file_name": "a.jpg", "width": 4, "height": 3}],
    "categories": [{"id": 1, "name": "cube"}, {"id": 2, "name": "traffic light"}],
    "annotations": [
        {"image_id": 1, "category_id": 1, "bbox": [0, 0, 2, 2], "segmentation": [[0, 0, 2, 0, 2, 2]], "score": 0.9},
        {"image_id": 1, "category_id": 2, "bbox": [2, 1, 2, 2], "segmentation": {"counts": [7, 5]}, "iscrowd": 1},
        {"image_id": 1, "category_id": 2, "bbox": [2, 1, 1, 1], "segmentation": {"counts": "75"}},
    ],
}


def load_stored(name):
    return json.loads((STORED / name).read_text())


def write_records(path, *records):
    path.write_text("\n".join(map(json.dumps, records)))
    return path


def is_serializable(result):
    return bool(json.dumps(result.to_json(), allow_nan=False) and str(result))


@pytest.mark.parametrize("data", [load_stored("scene-v1.json"), CLEVR, COCO], ids=["ours", "clevr", "coco"])
@fuzzed(60)
def test_fuzz_scenes(tmp_path, data, random):
    with done_or_refused():
        scene = read_scene(write_records(tmp_path / "scene.json", damaged_json(random, data)))
        write_scene(scene, tmp_path / "again.json")
        assert read_scene(tmp_path / "again.json") == scene
        assert is_serializable(see(scene))
        assert all(obj.mask.to_array().sum() == obj.mask.area for obj in scene.objects if obj.mask)
        assert is_serializable(ask(scene, program="count(relate(unique(most(scene, left)), left))"))


@fuzzed(50)
def test_fuzz_batch_lines(tmp_path, random):
    program = [{"function": "scene", "inputs": []}, {"type": "filter_color", "inputs": [0], "value_inputs": ["red"]}]
    line = {"image": str(STORED / "scene-v1.json"), "program": [*program, {"function": "count", "inputs": [1]}]}
    damaged, intact = Job(ASK, write_records(tmp_path / "batch.jsonl", damaged_json(random, line), line))
    assert intact["answer"] == "1"
    assert damaged.get("exit_status", 2) == 2 and "unexpected" not in (damaged["reason"] or "")


@fuzzed(30)
def test_fuzz_building_demonstrations(tmp_path, random):
    first, second = map(json.loads, (STORED / "building-v1.jsonl").read_text().splitlines())
    with done_or_refused():
        learned = concepts.learn(write_records(tmp_path / "shown.jsonl", damaged_json(random, first), second))
        learned.library.save(tmp_path / "library.json")
        assert concepts.Library.load(tmp_path / "library.json").programs == learned.library.programs
        assert is_serializable(learned)


@fuzzed(60)
def test_fuzz_libraries(tmp_path, random):
    with done_or_refused():
        data = damaged_json(random, load_stored("concepts-v1.json"))
        library = concepts.Library.load(write_records(tmp_path / "library.json", data))
        library.save(tmp_path / "again.json")
        assert concepts.Library.load(tmp_path / "again.json") == library
        assert is_serializable(concepts.build("Build a staircase of size 2", library))


@fuzzed(60)
def test_fuzz_demonstration_files(tmp_path, random):
    data = load_stored("demonstration-v1.json") | {"types": {"tap": "fitting"}, "skills": {"turn": ["fitting"]}}
    with done_or_refused():
        (demonstration,) = read_demonstrations([write_records(tmp_path / "demo.json", damaged_json(random, data))])
        assert len(demonstration.states) == len(demonstration.skills) + 1
        assert preprocess_demos([demonstration])


@pytest.mark.parametrize(
    "name", ["pddl-model-seeing-v1/model.json", "pddl-model-seeing-v1/domain.pddl", "task-v1/task.json"]
)
@fuzzed(25)
def test_fuzz_pddl_models_and_tasks(tmp_path, name, random):
    for directory in ("pddl-model-seeing-v1", "task-v1"):
        shutil.copytree(STORED / directory, tmp_path / directory, dirs_exist_ok=True)
    if name.endswith(".json"):
        write_records(tmp_path / name, damaged_json(random, load_stored(name)))
    else:
        text = (STORED / name).read_text()
        (tmp_path / name).write_text(damaged_text(random, text, text.split()), errors="replace")
    with done_or_refused():
        assert is_serializable(pddl.plan(tmp_path / "pddl-model-seeing-v1", tmp_path / "task-v1"))


@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF"])
@fuzzed(20)
def test_fuzz_images(tmp_path, image_format, random):
    image, buffer = Image.radial_gradient("L").resize((24, 16)), io.BytesIO()
    image.getexif()[0x0112] = 6
    image = image.convert(random.choice(["L", "RGB"] + ["P", "RGBA"] * (image_format not in ("JPEG", "PPM"))))
    image.save(buffer, image_format, exif=image.getexif())
    (tmp_path / "picture").write_bytes(damaged_bytes(random, buffer.getvalue()))
    with done_or_refused():
        pixels = read_picture(tmp_path / "picture")
        assert pixels.dtype == np.uint8 and pixels.size and pixels.shape[2] == 3


@fuzzed(60)
def test_fuzz_episodes(tmp_path, random):
    (tmp_path / "a.h5").write_bytes(damaged_bytes(random, (STORED / "episodes-v1.h5").read_bytes()))
    with done_or_refused():
        for episode in read_episodes(tmp_path / "a.h5"):
            assert episode.obs.dtype == np.uint8 and len(episode.obs) in (1, len(episode.action))


def corrupt_weights(random, source, path):
    """Copy the weights at `source` to `path`, with one metadata entry or one array corrupted."""
    with safe_open(source, "numpy") as file:
        metadata, arrays = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if random.random() < 0.75:
        key = random.choices(sorted(metadata), [len(metadata[key]) for key in sorted(metadata)])[0]
        text = metadata[key]
        metadata[key] = json.dumps(damaged_json(random, json.loads(text) if text[0] in "{123456789" else text))
    else:
        array = arrays.pop(name := random.choice(sorted(arrays)))
        filled = np.full(array.shape, random.choice([math.nan, math.inf, -7]), np.float32)
        arrays[random.choice([name, name, name, "other"])] = random.choice(
            [filled, filled, array[None], array.astype(bool)]
        )
    save_file(arrays, path, metadata)
    return path


@fuzzed(30)
def test_fuzz_rule_and_motion_models(tmp_path, random):
    source = STORED / random.choice(["dynamics-rules-v1", "dynamics-motion-v1"]) / "dynamics.safetensors"
    path = corrupt_weights(random, source, tmp_path / "dynamics.safetensors")
    with done_or_refused():
        model = dynamics.load(path)
        state = model.see(np.full((*model.frame_shape, 3), 110, np.uint8)).after(*model.actions[:1])
        assert str(model) and state.picture.size and is_serializable(see(state.scene))


@fuzzed(30)
def test_fuzz_dynamics_models(tmp_path, random):
    path = corrupt_weights(random, STORED / "dynamics-v1/dynamics.safetensors", tmp_path / "dynamics.safetensors")
    with done_or_refused():
        model = dynamics.load(path, Options(device="cpu"))
        assert str(model)
        assert is_serializable(see(model.see(read_episodes(STORED / "episodes-v1.h5")[0].obs[0]).after(1).scene))


@fuzzed(20)
def test_fuzz_learned_parsers(tmp_path, scene, random):
    from scenelogic.english.learned.parser import LearnedParser

    path = corrupt_weights(random, STORED / "parser-v1.safetensors", tmp_path / "parser.safetensors")
    with done_or_refused():
        parse = LearnedParser.load(path, "cpu").parse("\u6709\u591a\u5c11\u7ea2\u8272\u65b9\u5757", scene.vocabulary)
        assert all(math.isfinite(cost) for cost, _ in parse.readings)


@fuzzed(10)
def test_fuzz_tabletop_weights(tmp_path, demo, random):
    shipped = EXAMPLES.parent / "src/scenelogic/weights/tabletop.safetensors"
    path = corrupt_weights(random, shipped, tmp_path / f"{random.random()}.safetensors")
    with done_or_refused():
        assert is_serializable(see(demo, Options(weights=path, device="cpu")))
    path.unlink()


@fuzzed(20)
def test_fuzz_taught_concepts(tmp_path, random):
    from scenelogic.perception.concepts.taught import TaughtConcepts

    with done_or_refused():
        taught = TaughtConcepts.load(corrupt_weights(random, STORED / "taught-v1.safetensors", tmp_path / "taught"))
        assert all(len(taught.classifiers[name].bias) == len(values) for name, values in taught.attributes.items())
