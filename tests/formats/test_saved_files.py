"""Tests that real-world variants of files and text are read correctly, and that inputs over a limit are rejected."""

import json
import math
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from pydantic import ValidationError
from safetensors import safe_open
from safetensors.numpy import save_file

from scenelogic import InputError, Options, ask, check, concepts, draw, dynamics, invert, pddl, read_scene, repair, see
from scenelogic.formats.coco import coco_scene
from scenelogic.formats.demo_directories import read_demonstrations, read_task
from scenelogic.formats.episodes import Episode, read_episodes
from scenelogic.formats.pddl import parse_domain, read_domain
from scenelogic.formats.records import get_adapter
from scenelogic.formats.skill_notation import parse_skill
from scenelogic.formats.traces import read_traces
from scenelogic.scene import Scene
from scenelogic.worlds.pushing import Block, Pushing

STORED = Path(__file__).parents[1] / "stored"
EXAMPLES = Path(__file__).parents[2] / "examples"
TOWERS = [json.loads(line) for line in (STORED / "building-v1.jsonl").read_text().splitlines()]


def test_stored_building_demonstrations_yield_tower():
    library = concepts.learn(STORED / "building-v1.jsonl").library
    assert library.cells("tower", [4]) == [(0, 0, level, 0) for level in range(4)]


def test_stored_model_plans_stored_task():
    plan = pddl.plan(STORED / "pddl-model-seeing-v1", STORED / "task-v1")
    assert plan.status == "ok" and not plan.notes
    assert [skill.name for skill in plan.skills][:2] == ["move_to_twist_jug", "twist_jug"]
    assert {skill.arguments[-1] for skill in plan.skills if skill.name == "pour"} == {"cup1", "cup2"}


def test_stored_episodes_load():
    first, second = read_episodes(STORED / "episodes-v1.h5")
    assert (first.action.tolist(), second.action.tolist()) == ([1, 1], [9, 4])
    assert first.obs.shape == (2, 32, 32, 3) and np.array_equal(first.obs[1], first.next_obs[0])


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(json.dumps(tower, indent=1) for tower in TOWERS),
        json.dumps(TOWERS, indent=2),
        "".join(f"\ufeff{json.dumps(tower)}\r\n" for tower in TOWERS),
        "\n".join(json.dumps({"id": 1, "notes": "", **tower}) for tower in TOWERS).replace('"red"', '" \\uff32ed"'),
    ],
    ids=["wrapped", "array", "joined", "own keys"],
)
def test_demonstrations_load_from_any_json_layout(tmp_path, text):
    (tmp_path / "shown.jsonl").write_bytes(text.encode())
    assert concepts.learn(tmp_path / "shown.jsonl").library == concepts.learn(TOWERS).library


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"color"', '"colour"', r"line 3: placements.0: unknown key 'colour' \(did you mean 'color'"),
        ('"extent"', '"Extents"', "did you mean 'extent'"),
        ('"shape"', '"color"', "line 3 .* 'color' is given twice"),
    ],
)
def test_misspelt_or_duplicate_key_is_rejected(tmp_path, old, new, message):
    (tmp_path / "shown.jsonl").write_text(f"{json.dumps(TOWERS[1])}\n\n{json.dumps(TOWERS[0]).replace(old, new)}")
    with pytest.raises(InputError, match=message):
        concepts.learn(tmp_path / "shown.jsonl")


def test_coco_accepts_converter_variants():
    data = {
        "images": [{"id": 7, "file_name": "images\\a.jpg", "width": 9, "height": 9}],
        "categories": [{"id": "1", "name": "Cre\u0300me bru\u0302le\u0301e"}],
        "annotations": [{"image_id": "7", "category_id": 1, "bbox": [0, 0, 2, 2]}],
    }
    scene = coco_scene(data, "a.jpg")
    assert [obj.value("category") for obj in scene.objects] == ["crème brûlée"]
    assert ask(scene, "How many cre\u0300me bru\u0302le\u0301es are there?").answer == "1"
    with pytest.raises(InputError, match="two categories the same id"):
        coco_scene(data | {"categories": [{"id": 1, "name": "cat"}, {"id": 1, "name": "dog"}]})


@pytest.mark.filterwarnings("ignore:__array__ implementation")
def test_coco_polygon_covers_the_same_pixels_as_in_cocoapi():
    data = {
        "images": [{"id": 1, "file_name": "a", "width": 30, "height": 20}],
        "categories": [{"id": 1, "name": "cat"}],
    }
    rng = np.random.default_rng(0)
    for _ in range(200):
        polygon = (rng.uniform(-8, 34, 2) + rng.uniform(-6, 6, (4, 2))).round(2).ravel().tolist()
        annotation = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 1, 1], "segmentation": [polygon]}
        expected = coco_mask.decode(coco_mask.frPyObjects([polygon], 20, 30))[..., 0]
        assert np.array_equal(coco_scene(data | {"annotations": [annotation]}).objects[0].mask.to_array(), expected)
    with pytest.raises(InputError, match="1,001 objects"):
        coco_scene(data | {"annotations": [annotation] * 1001})


@pytest.mark.parametrize(
    "question",
    [
        "How many cubes are there\uff1f",
        "\u200eHow\u00a0many cu\u00adbes\u2026",
        "What\u00b4s the number of cubes\u3002",
    ],
)
def test_questions_accept_unicode_punctuation(scene, question):
    assert ask(scene, question).answer == "4"


def test_prompts_and_instructions_accept_unicode_punctuation(scene):
    plain, typed = (
        [requirement["text"] for requirement in check(scene, prompt).to_json()["requirements"]]
        for prompt in ("four cubes. red spheres, a cylinder...", "four cubes\u3002red spheres\uff0ca cylinder\u2026")
    )
    assert typed == plain and check(scene, "four cubes\u3002").verdict == "pass"
    with pytest.raises(InputError, match="not -3"):
        concepts.build("Build a tower of size \u22123", STORED / "concepts-v1.json")


def write_frames(directory, pattern, states, cameras):
    """Write images whose red channel is the state index, and whose green channel is the camera index."""
    for state in range(states):
        for camera in range(cameras):
            name = pattern.format(state=state, next=state + 1, camera=camera)
            Image.new("RGB", (4, 4), (state, camera, 0)).save(directory / name, "PNG")
    for system_file in (".DS_Store", f"._{name}", "Thumbs.db", "skills.txt~"):
        (directory / system_file).write_bytes(b"\0\5\26\7")


def get_frame_ids(demonstration):
    return [[tuple(pixels[0, 0, :2]) for pixels in state.pictures] for state in demonstration.states]


@pytest.mark.parametrize(
    ("pattern", "states", "cameras"),
    [
        ("frame{next}.PNG", 12, 1),
        ("cam1_{state}.jpg", 3, 1),
        ("cam_{state}.jfif", 3, 1),
        ("cam{camera}_{state}.jpg", 2, 2),
        ("Take 2 camera-{camera} step {next}.jpeg", 3, 2),
        ("{state}_{camera}.png", 3, 2),
        ("IMG_20240131_1200{state}5.jpg", 3, 1),
        ("1700000000{state}33.png", 3, 1),
    ],
)
def test_frames_are_grouped_by_file_name(tmp_path, pattern, states, cameras):
    write_frames(tmp_path, pattern, states, cameras)
    (tmp_path / "skills.txt").write_text("poke(a)\n" * (states - 1))
    expected = [[(state, camera) for camera in range(cameras)] for state in range(states)]
    assert get_frame_ids(*read_demonstrations([tmp_path])) == expected


@pytest.mark.parametrize("pattern", ["cam{camera}.jpg", "0_{camera}.jpg", "cam{camera}_0.jpg"])
def test_read_task_keeps_all_cameras(tmp_path, pattern):
    write_frames(tmp_path, pattern, 1, 2)
    assert get_frame_ids(read_task(tmp_path)) == [[(0, 0), (0, 1)]]


def test_parse_skill_accepts_python_syntax():
    assert parse_skill("pour('jug', \"cup 1\", 2)", "here").arguments == ("jug", "cup 1", "2")
    for text in ("pour(jug, 0.5)", "pour(jug, tilt=-.5)"):
        with pytest.raises(InputError, match="go in square brackets"):
            parse_skill(text, "here")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(define (domain d) (:predicates handempty))", "a predicate in brackets"),
        ("(define (domain d) (:predicates (up))) (:action lift :effect (up))", r"lift .* lies outside \(define"),
    ],
)
def test_parse_domain_rejects_misplaced_brackets(text, message):
    with pytest.raises(InputError, match=message):
        parse_domain(f'(in-package "PDDL") {text}')


def test_read_traces_skips_system_files(tmp_path):
    for name in ("1.txt", "1.txt~", "._1.txt"):
        shutil.copy(EXAMPLES / "delivery/traces/1.txt", tmp_path / name)
    (tmp_path / "Thumbs.db").write_bytes(b"\xd0\xcf")
    assert len(read_traces([tmp_path], read_domain(EXAMPLES / "delivery/signature.pddl"))) == 1


FRAMES = np.random.default_rng(0).integers(256, size=(4, 6, 8, 3), dtype=np.uint8)
RGBA = np.concatenate([FRAMES, np.full_like(FRAMES[..., :1], 255)], axis=-1)


@pytest.mark.parametrize("frames", [RGBA, RGBA.transpose(0, 3, 1, 2) / 255, (FRAMES / 255).astype(np.float16)])
@pytest.mark.parametrize("action", [np.eye(5)[[4, 0, 2]], np.eye(5, dtype=bool)[[4, 0, 2]], np.float16([4, 0, 2])])
def test_read_episodes_accepts_simulator_layouts(tmp_path, frames, action):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["meta/fps"], file["seed"] = 30, 1
        for name in ("ep_010", "ep_9", "ep_11"):
            file[f"{name}/obs"], file[f"{name}/action"], file[f"{name}/reward"] = frames, action, [0, 0, 1]
    episodes = list(read_episodes(tmp_path / "a.h5"))
    assert [episode.name for episode in episodes] == ["ep_9", "ep_010", "ep_11"]
    assert np.array_equal(episodes[0].next_obs, FRAMES[1:]) and episodes[0].action.tolist() == [4, 0, 2]
    assert all(np.array_equal(Episode.from_first_frame(obs, action).obs, FRAMES[:1]) for obs in (frames, RGBA[0]))


def test_three_gray_frames_are_not_read_as_rgb():
    episode = Episode.of(FRAMES[:3, ..., 0], [0, 1, 2], FRAMES[1:, ..., 0])
    assert np.array_equal(episode.obs, FRAMES[:3, ..., [0, 0, 0]])


@pytest.mark.parametrize(
    ("obs", "action", "message"),
    [
        ({"data": RGBA[..., ::-1]}, [0] * 3, "not an opaque alpha"),
        ({"data": FRAMES[:0]}, [], "'7': action is empty"),
        (None, None, "'7' has no array named obs"),
        ({"data": FRAMES}, [0] * 10_001, "the limit is 10,000"),
        ({"shape": (1, 3, 6000, 6000), "dtype": "f8"}, [0], "the limit is 1024 x 1024"),
        (
            {"shape": (1, 3, 8, 8), "dtype": "u1", "maxshape": (None,) * 4, "chunks": (99, 99, 999, 999 // 3)},
            [0],
            "limit",
        ),
    ],
)
def test_read_episodes_rejects_invalid_input(tmp_path, obs, action, message):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        group = file.create_group("7")
        if obs:
            group.create_dataset("obs", **obs)
            group["action"] = action
    with pytest.raises(InputError, match=message):
        read_episodes(tmp_path / "a.h5")[0]


def save_variant(pixels, variant, path):
    image = Image.fromarray(pixels)
    if variant == "phone":
        image = image.transpose(Image.Transpose.ROTATE_90)
        image.getexif()[0x0112] = 6
        image.save(path, "MPO", save_all=True, append_images=[image], exif=image.getexif(), quality=98, subsampling=0)
    else:
        image.convert(variant, palette=Image.Palette.ADAPTIVE).save(path, "TIFF")
    return path


@pytest.mark.parametrize("variant", ["phone", "CMYK", "P", "RGBA"])
def test_every_task_normalizes_input_image(tmp_path, demo, variant):
    path = tmp_path / "IMG_0001.JPG"
    table, key = (np.array(Image.open(source).convert("RGB")) for source in (demo, EXAMPLES / "key.png"))
    repaired = repair(save_variant(table, variant, path), "the leftmost thing is red", budget=0)
    assert repaired.after.verdict == "pass" and repaired.picture.shape == table.shape
    assert invert(save_variant(key, variant, path)).program == invert(key).program
    world, blocks = Pushing("team", 3, 32), (Block(0, 0), Block(1, 1), Block(2, 2))
    start, goal = (world.draw(blocks, ((0, 0), (2, column), (3, 0))) for column in (1, 2))
    plan = dynamics.plan(STORED / "dynamics-v1", save_variant(start, variant, path), goal, Options(device="cpu"))
    assert plan.to_json()["plan"] == [5]


def test_corrupt_avif_error_names_file(tmp_path):
    Image.new("RGB", (16, 16)).save(tmp_path / "a.avif")
    intact = (tmp_path / "a.avif").read_bytes()
    for content in (intact.replace(b"pitm", b"free"), intact[:-20] + b"\xff" * 20):
        (tmp_path / "a.avif").write_bytes(content)
        with pytest.raises(InputError, match=r"a\.avif is"):
            invert(tmp_path / "a.avif")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps({"objects": [0] * 5000}), "5,000 objects; the limit is 1,000"),
        (json.dumps({"vocabulary": {"attributes": [0] * 1001}}), "1,001 attributes; the limit is 1,000"),
        (json.dumps({"vocabulary": {"relations": [0] * 1001}}), "1,001 kinds of relation; the limit is 1,000"),
        (json.dumps({"relations": dict.fromkeys("abc", [0] * 700_000)}), "2,100,000 related pairs"),
        ("[" * 100_000, "nested too deeply"),
        ('{"objects": ' + "9" * 100_000 + "}", "not valid JSON"),
    ],
    ids=["objects", "attributes", "relations", "pairs", "deep", "digits"],
)
def test_read_scene_enforces_limits(tmp_path, text, message):
    (tmp_path / "scene.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_scene(tmp_path / "scene.json")


@pytest.mark.parametrize(
    "damage",
    [
        {"relations": {"left": [0] * 9}},
        {"relations": dict.fromkeys("abc", 0)},
        {"objects": [{"id": 0, "attributes": dict.fromkeys("abc", 0)}]},
        {"objects": [{"id": 0, "attributes": {"shape": dict.fromkeys("abc")}}]},
        {"objects": [{"id": 0, "attributes": {}, "mask": {"size": [1, 1], "runs": [""] * 9}}]},
        {"vocabulary": {"attributes": [{"name": "shape", "values": dict.fromkeys("abc", 0)}]}},
        {"vocabulary": {"attributes": [], "relations": [{"name": "on", "phrases": [0] * 9}]}},
    ],
)
def test_scene_validation_stops_at_first_error(damage):
    with pytest.raises(ValidationError) as caught:
        get_adapter(Scene).validate_python({"objects": [], "vocabulary": {"attributes": []}} | damage)
    assert caught.value.error_count() == 1


def test_building_demonstration_ignores_extra_keys():
    extra_keys = {"id": 3, "orientation": [0, 0, 0, 1], "color_id": 2}
    extended = [
        line | {"camera_id": 1, "num_keyframes": 3, "placements": [block | extra_keys for block in line["placements"]]}
        for line in TOWERS
    ]
    assert concepts.learn(extended).library == concepts.learn(TOWERS).library


def test_oversized_or_non_finite_weights_are_rejected(tmp_path):
    from scenelogic.inversion.diffusion.policy import load_policy
    from scenelogic.inversion.languages import load_language

    with safe_open(STORED / "invert-v1.safetensors", "numpy") as file:
        metadata, arrays = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    save_file(arrays, tmp_path / "vast", metadata | {"width": "1024", "depth": "24"})
    save_file(arrays | {"stem.bias": arrays["stem.bias"] * math.nan}, tmp_path / "diverged", metadata)
    (tmp_path / "header").write_bytes((2**62).to_bytes(8, "little") + b"{}")
    for name, message in (("vast", "does not hold"), ("diverged", "not finite"), ("header", "does not hold")):
        with pytest.raises(InputError, match=message):
            load_policy(load_language(str(EXAMPLES / "sticks.py")), tmp_path / name)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"constant": 1.5, "slopes": {}', '"constant": NaN, "slopes": {}', "finite"),
        ('"spread": 0.0}]', '"spread": -1}]', "sampler"),
    ],
)
def test_invalid_sampler_is_rejected(tmp_path, old, new, message):
    file = shutil.copytree(STORED / "pddl-model-v1", tmp_path / "model") / "model.json"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        pddl.Model.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda scene: ask(scene, "How many cubes?", "cpu"), "`options` must be Options or None, not text"),
        (lambda scene: see(scene, options={"device": "cpu"}), "`options` .* not dict"),
        (lambda scene: check(scene, None), "`prompt` must be text, not None"),
        (lambda scene: repair(scene, "a cube", budget="3"), "`budget` must be a whole number"),
        (lambda scene: repair(scene, "a cube", seed=1.5), "`seed` must be a whole number, not 1.5"),
        (lambda scene: draw("(Circle 3 8 8)", size="64"), "`size` must be tuple or None, not text"),
        (lambda scene: invert(EXAMPLES / "key.png", seconds="3"), "`seconds` must be a number"),
        (lambda scene: draw(Path("key.txt")), "`program` must be text"),
        (lambda scene: concepts.build("a tower of size 2", 3), "`library` must be Library or text or a path"),
        (lambda scene: pddl.plan(STORED / "pddl-model-v1", scene), "`task`"),
        (lambda scene: dynamics.load(None), "`folder`"),
        (lambda scene: Options(device=0), "`device` must be text or None"),
    ],
)
def test_type_error_names_argument(scene, call, message):
    with pytest.raises(InputError, match=message):
        call(scene)


def test_compatible_argument_types_are_accepted(scene, tmp_path):
    steps = ({"function": "scene", "inputs": []}, {"function": "exist", "inputs": [0]})
    assert ask(scene, program=steps).answer == "yes"
    assert draw("(Circle 3 8 8)", size=[np.int64(20), 10], fold=1).picture.shape == (10, 20)
    assert Options(detector=tmp_path, generator="own", steps=np.int32(2), guidance=3).detector == tmp_path


@pytest.mark.parametrize(("shape", "material"), [("block", "glossy"), ("Cubes", "shiny"), ("boxes", "metal")])
def test_clevr_synonyms_are_read_as_their_values(shape, material):
    scene = {"objects": [{"size": "little", "color": "grey", "material": material, "shape": shape}]}
    assert ask(scene, "Is there a small gray metal cube?").answer == "yes"


def test_instruction_with_terminal_escape_codes_is_rejected():
    with pytest.raises(InputError, match="terminal escape codes"):
        concepts.learn([TOWERS[0] | {"instruction": f"\x1b[32m{TOWERS[0]['instruction']}\x1b[0m"}])
