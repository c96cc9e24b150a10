"""Tests that no command loses a file: kinds, inputs, links, modes and concurrent writers."""

import json
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from scenelogic.construction.library import Library
from scenelogic.errors import InputError
from scenelogic.formats.scenes import read_scene, write_scene
from scenelogic.storage import FileKind, lock_file, replace_file, write_file
from scenelogic.storage.kinds import detect_kind

STORED = Path(__file__).parents[1] / "stored"
DOMAIN = "; A comment\n(define (domain d) (:predicates (p)) (:action a :parameters () :precondition () :effect (p)))"
PROBLEM = "(define (problem t) (:domain d) (:objects) (:init) (:goal (p)))"


def write_demonstrations(path, name):
    """Write three demonstrations of a row of cubes that is called `name`."""
    records = [
        {
            "instruction": f"Build a {name} of size {size}",
            "placements": [{"position": [x, 0, 0.5]} for x in range(size)],
        }
        for size in (2, 3, 5)
    ]
    path.write_text("\n".join(map(json.dumps, records)))
    return path


@pytest.fixture
def workspace(tmp_path, scene, demo, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory in ("scenes", "model"):
        Path(directory).mkdir()
    write_scene(scene, "scenes/scene.json")
    write_demonstrations(Path("demos.jsonl"), "beam")
    shutil.copy(demo, "photo.jpg")
    shutil.copy(STORED / "concepts-v1.json", "library.json")
    shutil.copy(STORED / "taught-v1.safetensors", "taught.safetensors")
    for name, text in {
        "model/domain.pddl": DOMAIN,
        "domain.pddl": DOMAIN,
        "task.pddl": PROBLEM,
        "index.html": "<!doctype html><html>Mine</html>",
        "package.json": '{"name": "mine"}',
        "notes.png": "Mine",
    }.items():
        Path(name).write_text(text)
    Path("link.html").symlink_to("photo.jpg")
    Path("hard.pddl").hardlink_to("task.pddl")
    return tmp_path


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "find cube scenes --report scenes/scene.json",
        "find cube . --sheet photo.jpg",
        "ask scenes/scene.json Cubes? --report photo.jpg",
        "ask scenes/scene.json Cubes? --report link.html",
        "ask scenes/scene.json Cubes? --report index.html",
        "ask scenes/scene.json Cubes? --chat model --chat-log demos.jsonl",
        "see scenes/scene.json -o library.json",
        "see scenes/scene.json -o package.json",
        "see scenes/scene.json -o scenes/../scenes/scene.json",
        "see scenes/scene.json --draw notes.png",
        "see scenes -o demos.jsonl",
        "pddl plan model task.pddl --problem domain.pddl",
        "pddl plan model task.pddl --problem hard.pddl",
        "concepts learn demos.jsonl -o scenes/scene.json",
        "concepts build tower --library library.json --save-scene package.json",
        "train tabletop -o taught.safetensors",
        "dynamics record -o taught.safetensors",
        "generate cube -o notes.png",
    ],
)
def test_command_refuses_to_replace_input_or_other_kind(workspace, run, command):
    before = read_tree(workspace)
    result = run(*command.split())
    assert result.exit_code == 2
    assert "choose another name" in result.stderr
    assert read_tree(workspace) == before


@pytest.mark.parametrize(
    "arguments",
    [
        ["see", "scenes/scene.json", "-o", "out.json", "--draw", "out.png", "--report", "scenes/out.html"],
        ["find", "a cube", "scenes", "--report", "scenes/out.html", "--sheet", "out.jpg"],
        ["pddl", "plan", "model", "task.pddl", "--problem", "out.pddl", "--report", "out.html"],
        ["concepts", "learn", "demos.jsonl", "-o", "out.json", "--report", "out.html"],
        ["draw", "(Circle 4 8 8)", *(f"-oout.{suffix}" for suffix in "svg scad txt png jpg webp bmp tif".split())],  # noqa: SIM905
    ],
)
def test_command_replaces_its_own_output(workspace, run, arguments):
    assert [run(*arguments).exit_code for _ in range(2)] == [0, 0]
    assert not list(workspace.rglob(".*"))


def test_python_writers_refuse_other_kinds(workspace, scene):
    with pytest.raises(InputError, match="is a library of concepts, not a scenelogic scene file"):
        write_scene(scene, "library.json")
    with pytest.raises(InputError, match="is a scenelogic scene file, not a library"):
        Library().save("scenes/scene.json")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("scene-v1.json", FileKind.SCENE),
        ("rows-v1.jsonl", FileKind.BATCH_ROWS),
        ("episodes-v1.h5", FileKind.HDF5),
        ("invert-v1.safetensors", FileKind.POLICY_WEIGHTS),
        ("parser-v1.safetensors", FileKind.PARSER_WEIGHTS),
        ("pixedit.safetensors", FileKind.PIXEDIT_WEIGHTS),
        ("taught-v1.safetensors", FileKind.TAUGHT_CONCEPTS),
        ("dynamics-v1/dynamics.safetensors", FileKind.DYNAMICS_WEIGHTS),
        ("pddl-model-v1/domain.pddl", FileKind.PDDL_DOMAIN),
    ],
)
def test_detect_kind_of_stored_files(name, expected):
    with (STORED / name).open("rb") as file:
        assert detect_kind(file) == expected


def test_reformatted_scene_is_replaced(tmp_path, scene):
    path = tmp_path / "scene.json"
    write_scene(scene, path)
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True), encoding="utf-8-sig")
    write_scene(scene, path)


@pytest.mark.parametrize("target_exists", [True, False])
def test_write_follows_symbolic_link(workspace, run, scene, target_exists):
    if target_exists:
        shutil.copy(STORED / "scene-v1.json", "model/target.json")
    Path("link.json").symlink_to("model/target.json")
    assert run("see", "scenes/scene.json", "-o", "link.json").exit_code == 0
    assert Path("link.json").is_symlink()
    assert read_scene("model/target.json") == scene


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_write_keeps_mode(workspace, run, mode):
    Path("library.json").chmod(mode)
    assert run("concepts", "learn", "demos.jsonl", "-o", "library.json").exit_code == 0
    assert "beam" in Library.load("library.json")
    assert stat.S_IMODE(Path("library.json").stat().st_mode) == mode


def test_failed_write_keeps_file_and_hides_partial_content(tmp_path):
    path = tmp_path / "notes.txt"
    write_file(path, b"old")
    with pytest.raises(KeyboardInterrupt), replace_file(path, FileKind.TEXT) as temporary:
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
        raise KeyboardInterrupt
    assert read_tree(tmp_path) == {path: b"old"}


def test_named_pipe_is_written_in_place(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with ThreadPoolExecutor() as executor:
        content = executor.submit(path.read_bytes)
        write_file(path, b"text")
    assert (content.result(), path.is_fifo()) == (b"text", True)


def test_lock_serializes_updates_through_any_link(tmp_path):
    paths = [tmp_path / "count.txt", tmp_path / "link.txt"]
    paths[0].write_text("0")
    paths[1].symlink_to(paths[0])

    def increment(index):
        with lock_file(path := paths[index % 2]):
            write_file(path, str(int(path.read_text()) + 1).encode())

    with ThreadPoolExecutor(10) as executor:
        list(executor.map(increment, range(100)))
    assert paths[0].read_text() == "100"


def test_concurrent_learners_lose_no_updates(tmp_path):
    names, library = [f"beam{letter}" for letter in "abcdefghij"], tmp_path / "library.json"
    command = [sys.executable, "-m", "scenelogic", "concepts", "learn", "-o", library]
    processes = [subprocess.Popen([*command, write_demonstrations(tmp_path / name, name)]) for name in names]
    assert [process.wait() for process in processes] == [0] * 10
    assert sorted(concept.name for concept in Library.load(library).concepts) == names
