"""Demonstration directories, and the text of skills and goals."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from scenelogic.english.commands.goals import parse_goal
from scenelogic.errors import InputError
from scenelogic.formats.demo_directories import read_demonstrations, read_task
from scenelogic.formats.demo_writer import write_demonstration
from scenelogic.formats.demonstrations import Demonstration, Observation, Skill
from scenelogic.formats.skill_notation import format_skill, parse_skill
from scenelogic.formats.symbols import Atom
from scenelogic.planning.preprocessing import preprocess_demos
from scenelogic.worlds.cooking import make_world

STORED = Path(__file__).parents[1] / "stored"


def write_image(path, size=(16, 12)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, "teal").save(path)


@pytest.fixture
def reference(tmp_path):
    """Two trajectories in the pix2pred reference's layout, with two cameras."""
    for name in ("traj_10", "traj_2"):
        for state in range(3):
            for camera in range(2):
                write_image(tmp_path / name / str(state) / f"{state}_{camera}.JPG")
        text = "\ufeffpick(apple1, [])\r\n\r\nplace_on(apple1, plate)[0.5, -1e-2]\r\n"
        (tmp_path / name / "options_traj.txt").write_bytes(text.encode())
    return tmp_path


def test_reference_layout_is_read_without_unpickling(reference):
    class UnpickleDetector:
        def __reduce__(self):
            return Path.touch, (reference / "opened",)

    (reference / "traj_2/0/state.p").write_bytes(pickle.dumps(UnpickleDetector()))
    first, second = read_demonstrations([reference])
    assert [Path(demonstration.name).name for demonstration in (first, second)] == ["traj_2", "traj_10"]
    assert first.objects == {"apple1": "apple", "plate": "plate"}
    assert first.skills == (Skill("pick", ("apple1",)), Skill("place_on", ("apple1", "plate"), (0.5, -0.01)))
    assert [len(state.pictures) for state in first.states] == [2, 2, 2]
    assert not (reference / "opened").exists()


@pytest.mark.parametrize(
    ("world", "remove", "message"),
    [
        ({}, "traj_2/1", r"traj_2, state 1 \(after step 1, pick\(apple1\)\): a frame is missing"),
        ({}, "traj_10/2/2_1.JPG", r"traj_10, state 2 .* 1 of 2 cameras"),
        ({"objects": {"apple1": "fruit", "plates": "dish"}}, None, r"traj_2, step 2, .*unknown object 'plate'.*plates"),
        ({"skills": {"pick": ["apple"], "place": []}}, None, r"traj_2, step 2: unknown skill 'place_on'"),
        ({"skills": {"pick": ["plate"]}}, None, r"step 1: pick\(apple1\) does not fit pick\(plate\)"),
        ({"types": {"a": "b", "b": "a"}}, None, "its own ancestor"),
        ({"steps": ["pick(apple1)"]}, None, "is a skill missing"),
        ({"version": 2}, None, "world.json: version"),
        ({"states": [{"boxes": {"plate": [20, 0, 30, 5]}}, {}, {}]}, None, "state 0: the box of 'plate'"),
    ],
)
def test_demonstration_error_gives_location(reference, world, remove, message):
    (reference / "world.json").write_text(json.dumps(world))
    if remove:
        (shutil.rmtree if (reference / remove).is_dir() else Path.unlink)(reference / remove)
    with pytest.raises(InputError, match=message):
        read_demonstrations([reference])


def test_demonstration_without_frames_is_rejected(reference):
    for frame in list((reference / "traj_10").rglob("*.JPG")):
        frame.unlink()
    with pytest.raises(InputError, match="traj_10 has no images"):
        read_demonstrations([reference])


def test_one_based_frames_are_downscaled_with_boxes(tmp_path):
    for number in (1, 2):
        write_image(tmp_path / f"Frame{number}.png", (1536, 64))
    states = [{"boxes": {"cup": [100, 10, 200, 50]}}, {"boxes": {"cup": None}}]
    (tmp_path / "demo.json").write_text(json.dumps({"steps": ["(hide cup)"], "states": states}))
    (demonstration,) = read_demonstrations([tmp_path])
    assert demonstration.states[0].pictures[0].shape == (32, 768, 3)
    assert [state.box("cup", 0) for state in demonstration.states] == [(50, 5, 100, 25), None]


def test_demonstration_round_trips(tmp_path):
    demo = make_world("coffee").demonstrate(0, 0)
    write_demonstration(demo, tmp_path)
    (loaded,) = read_demonstrations([tmp_path])
    assert (loaded.objects, loaded.skills, loaded.goal) == (demo.objects, demo.skills, demo.goal)
    for old, new in zip(demo.states, loaded.states, strict=True):
        assert (old.features, old.atoms) == (new.features, new.atoms)
        assert np.abs(old.pictures[1].astype(int) - new.pictures[1]).mean() < 6


def test_stored_demonstration_loads():
    (demonstration,) = read_demonstrations([STORED / "demonstration-v1.json"])
    assert demonstration.skills == (Skill("turn", ("tap",), (1.5,)),)
    assert (demonstration.phrase("tap"), demonstration.states[1].features["tap"]) == ("brass tap", {"angle": 1.5})
    with pytest.raises(InputError, match="a task has one state"):
        read_task(STORED / "demonstration-v1.json")


def test_inconsistent_arity_and_unreached_goal_are_rejected():
    def make_demo(name, *arguments, goal=()):
        states = (Observation(atoms=frozenset(goal)), Observation())
        return Demonstration(name, {"a": "t"}, states, (Skill("go", arguments),), frozenset(goal))

    with pytest.raises(InputError, match="third, step 1: the skill go has 0 objects"):
        preprocess_demos([make_demo("first", "a"), make_demo("second", "a"), make_demo("third")])
    with pytest.raises(InputError, match=r"first: the goal up\(a\) is not among"):
        preprocess_demos([make_demo("first", "a", goal=[Atom("up", ("a",))])])


NAMES = st.text("abcXYZé_-09", min_size=1, max_size=6)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(NAMES, st.lists(NAMES, max_size=3), st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=2))
def test_skill_text_round_trips(name, objects, values):
    skill = Skill(name, tuple(objects), tuple(values))
    assert parse_skill(format_skill(skill), "here") == skill


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text("ab1 ()[],.:->\n", max_size=16))
def test_parse_skill_raises_only_input_error(text):
    try:
        assert parse_skill(text, "here").name
    except InputError as error:
        assert str(error).startswith("here")


PREDICATES = {
    "on": ("object", "object"),
    "cup_filled": ("cup",),
    "cooked_above_bun": ("patty", "bottom_bun"),
    "patty-after-cook": ("patty",),
}
KITCHEN = Demonstration(
    "task",
    {"cup1": "cup", "cup2": "cup", "patty1": "patty", "bun_1": "bottom_bun"},
    (),
    descriptors={"cup2": "the red cup"},
)


@pytest.mark.parametrize(
    ("text", "atoms"),
    [
        ("on(cup1, patty1), (cup_filled cup2)", "(cup_filled cup2) (on cup1 patty1)"),
        ("(and (on cup1 cup2))", "(on cup1 cup2)"),
        ("cook every patty", "(patty-after-cook patty1)"),
        ("Fill all the cups.", "(cup_filled cup1) (cup_filled cup2)"),
        ("the red cup is filled and cup 1 is on cup2", "(cup_filled cup2) (on cup1 cup2)"),
        ("the patty is cooked above the bottom bun", "(cooked_above_bun patty1 bun_1)"),
    ],
)
def test_goal_parses_from_atoms_and_english(text, atoms):
    assert " ".join(map(str, sorted(parse_goal(text, PREDICATES, KITCHEN)))) == atoms


@pytest.mark.parametrize(
    "text", ["cup1 is not filled", "the cup is filled", "cup1 is under cup2", "fill cup1 or cup2", "the blue cup", " "]
)
def test_partially_parsed_goal_is_rejected(text):
    with pytest.raises(InputError, match="the goal"):
        parse_goal(text, PREDICATES, KITCHEN)


def write_feature_demonstration(directory, image_names):
    directory.mkdir(exist_ok=True)
    states = [{"features": {"cup": {"x": x}}} for x in range(3)]
    (directory / "demo.json").write_text(json.dumps({"steps": ["push(cup)"] * 2, "states": states}))
    for name in image_names:
        Image.new("RGB", (8, 8)).save(directory / name)


@pytest.mark.parametrize(
    "image_names",
    [
        ["plot1.png"],
        ["plot1.png", "plot2.png"],
        ["plot1.png", "setup2.jpg", "figure3.png"],
        ["IMG_2041.jpg", "IMG_2057.jpg"],
        [f"chart{index}.png" for index in range(12)],
        ["2024_logo.png", "2025_logo.png"],
    ],
)
def test_feature_demonstration_ignores_unrelated_images(tmp_path, image_names):
    write_feature_demonstration(tmp_path / "first", image_names)
    Image.new("RGB", (8, 8)).save(tmp_path / "overview1.png")
    for path in (tmp_path, tmp_path / "first", tmp_path / "first" / "demo.json"):
        (demonstration,) = read_demonstrations([path])
        assert [len(state.pictures) for state in demonstration.states] == [0, 0, 0]


@pytest.mark.parametrize("pattern", ["{}.png", "frame_{}.png"])
def test_feature_demonstration_keeps_its_frames(tmp_path, pattern):
    write_feature_demonstration(tmp_path, [pattern.format(index) for index in range(3)])
    assert [len(state.pictures) for state in read_demonstrations([tmp_path])[0].states] == [1, 1, 1]
    (tmp_path / pattern.format(1)).unlink()
    with pytest.raises(InputError, match="a frame is missing"):
        read_demonstrations([tmp_path])
