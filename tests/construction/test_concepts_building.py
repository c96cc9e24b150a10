import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from scenelogic import InputError, ask, concepts
from scenelogic.construction.execution import execute_plan
from scenelogic.construction.geometry import find_violations, has_overlap, is_over, is_supported
from scenelogic.construction.interpreter import Cell, normalize_cells
from scenelogic.construction.scenes import make_scene
from scenelogic.formats.placements import Placement
from scenelogic.worlds.block_physics import BlockPhysics
from scenelogic.worlds.structures import STRUCTURES, make_demonstration

ROOT = Path(__file__).parents[2]
PITCH = (0.08, 0.08, 0.05)


def learn_library(*names):
    rng = np.random.default_rng(0)
    demos = [make_demonstration(name, [n], STRUCTURES[name](n), PITCH, rng, 0) for name in names for n in (3, 4, 5)]
    return concepts.learn(demos).library


@pytest.fixture(scope="module")
def library():
    return learn_library("tower", "row", "column", "staircase", "X", "boundary", "diagonal 45")


def make_table(*piles, **loose):
    """Return a scene with a row of `piles`, each of colours from the bottom up, and `loose` blocks behind it."""
    blocks = [
        Placement((0.08 * x, 0, 0.025 + 0.05 * z), color=color)
        for x, pile in enumerate(piles)
        for z, color in enumerate(pile.split())
    ]
    colors = [color for color, count in loose.items() for _ in range(count)]
    blocks += [
        Placement((0.13 * (index % 5), 0.3 + 0.13 * (index // 5), 0.025), color=color)
        for index, color in enumerate(colors)
    ]
    return make_scene(dict(enumerate(blocks)))


def verify_build(result):
    """Assert that every step is feasible, and return the colour in each cell of the structure."""
    assert result.status == "ok", result.reason
    for index, step in enumerate(result.steps):
        blocks = result.get_blocks(index)
        if step.block is not None:
            picked = blocks.pop(step.block)
            assert picked.position == step.pick and not any(is_over(block, picked) for block in blocks.values())
        near = [block for block in blocks.values() if has_overlap(block, step.placement, 2)]
        assert is_supported(step.placement, near)
        assert not any(has_overlap(block, step.placement) or is_over(block, step.placement) for block in near)
    targets, end = result.goal.placements, result.get_blocks().values()
    standing = [next(block for block in end if has_overlap(block, target)) for target in targets]
    cells = np.rint(np.subtract([block.position for block in standing], targets[0].position) / PITCH).astype(int)
    return {Cell(*cell): block.color for cell, block in zip(cells.tolist(), standing, strict=True)}


def test_task_1_builds_tower_as_tall_as_referent(library):
    scene = make_table("green " * 4, "red " * 6, white=7, green=2)
    for wording in ("as tall as the green tower", "whose height is the same as the green one"):
        built = verify_build(concepts.build(f"Build a white tower {wording}", library, scene))
        assert built == dict.fromkeys(STRUCTURES["tower"](4), "white")
    assert len(concepts.build("Build a white tower as tall as the tallest tower", library, scene).placements) == 6
    assert "matches 2 objects" in concepts.build("Build a white tower as tall as the tower", library, scene).reason


@pytest.mark.parametrize("scene", [None, make_table(red=3, blue=4, green=2)])
def test_task_2_alternates_colors(library, scene):
    built = verify_build(concepts.build("Build a tower of size 6 of alternating red and blue blocks", library, scene))
    assert list(built.values()) == ["red", "blue"] * 3


@pytest.mark.parametrize("scene", [None, make_table(red=6, blue=3, green=1)])
def test_task_3_satisfies_neighbour_rules(library, scene):
    rules = "whose blocks match their left neighbour's colour and differ from the one above"
    built = verify_build(concepts.build(f"Build a staircase of size 4 {rules}", library, scene))
    assert list(built) == STRUCTURES["staircase"](4)
    for (x, y, z, _), color in built.items():
        assert built.get(Cell(x - 1, y, z), color) == color != built.get(Cell(x, y, z + 1))


@pytest.mark.parametrize(("name", "parts", "side"), [("X", "lines", 4), ("boundary", "sides", 3)])
def test_task_4_replaces_lines_by_staircases(library, name, parts, side):
    built = verify_build(concepts.build(f"Build a {name} of size 4 whose {parts} are replaced by staircases", library))
    flat = STRUCTURES[name](4)
    assert normalize_cells(list(built)) == normalize_cells(
        [cell._replace(z=z) for index, cell in enumerate(flat) for z in range(index % side + 1)]
    )


def test_task_5_finishes_staircase_from_row(library):
    result = concepts.build(
        "Finish the staircase from the red row using blue cubes", library, make_table(*["red"] * 4, blue=7)
    )
    assert verify_build(result) == {cell: "blue" if cell.z else "red" for cell in STRUCTURES["staircase"](4)}
    assert len(result.steps) == 6


def test_task_5_rebuilds_wrongly_stacked_tower(library):
    scene = make_table("red blue blue red", green=1)
    result = concepts.build("Rebuild the tower with alternating red and blue blocks", library, scene)
    assert list(verify_build(result).values()) == ["red", "blue", "red", "blue"]
    assert [(step.block, step.clearing) for step in result.steps] == [(3, True), (2, True), (3, False), (2, False)]


def test_build_places_structure_relative_to_referent(library):
    scene = make_table("yellow", blue=4)
    on_top = concepts.build("Build a blue tower of size 2 on top of the yellow cube", library, scene)
    assert verify_build(on_top) and on_top.placements[0].position == pytest.approx((0, 0, 0.075))
    beside = concepts.build("Build a row of size 3 to the left of the yellow cube", library, scene)
    assert (
        set(verify_build(beside).values()) == {"blue"} and max(block.position[0] for block in beside.placements) < -0.05
    )


@pytest.mark.parametrize(
    ("instruction", "reason"),
    [
        ("a red tower of size 5", "needs 5 red blocks, and 2 can be had"),
        ("a tower of size 6 of alternating red and blue cubes", "needs 3 that are red, and 2 can be had"),
        ("a blue tower of size 3 whose blocks differ from the one above", "differs from the one above it"),
        ("a row of size 5 where each block has the same colour as the one to its left", "than the table has"),
        ("a tower as tall as the green tower", "'the green tower' matches nothing"),
        ("a row of size 3 on top of the leftmost red cube", "too small to hold up"),
    ],
)
def test_build_explains_impossible_instruction(library, instruction, reason):
    result = concepts.build(instruction, library, make_table(red=2, blue=4))
    assert (result.status, result.placements) == ("impossible", ()) and reason in result.reason


@pytest.mark.parametrize(
    ("instruction", "message"),
    [
        ("Build a towr of size 3", "did you mean 'tower'"),
        ("Build a tower", "takes 1 size"),
        ("Build a tower of size 2.5", "whole number"),
        ("Build a staircase of size 9000", "too large"),
        ("Build a tower of size 3 without red cubes", "did not understand 'without red cubes'"),
        ("Build a tower of size 3 using wooden cubes", "unknown word 'wooden'"),
        ("Build a tower of size 3 whose colours match the sky", "did not understand 'sky'"),
        ("Finish the tower", "--scene"),
        ("Build a tower of size 3 upside down", "did not understand 'upside down'"),
        ("Build a row of size 3 backwards", "did not understand 'backwards'"),
        ("Build a tower of more than 3 cubes", "did not understand 'more than'"),
        ("Put the red block on the blue one", "--scene"),
        ("Build a row of 3 towers", "did not understand 'towers'"),
        ("Build 2 towers", "takes 1 size"),
        ("Build a tower 30 cm tall", "a number of blocks"),
        ("Build a tower of size two million", "did not understand 'million'"),
    ],
)
def test_build_rejects_invalid_instruction(library, instruction, message):
    with pytest.raises(InputError, match=message):
        concepts.build(instruction, library)


def test_build_flags_size_with_unknown_label(library):
    for wording in ("a row of height 3", "a row with 3 zigs"):
        result = concepts.build(wording, library)
        assert len(result.placements) == 3 and (result.notes or result.status == "ambiguous")
    assert not concepts.build("a staircase with 3 steps", library).notes


def test_build_raises_only_input_error_on_random_instructions(library):
    words = (
        "build finish a the tower row x of size 3 by 2 using red blue cubes and alternating whose lines are replaced "
    )
    words += "with as tall one on top from same colour left , that is not"
    rng, scene, built = np.random.default_rng(0), make_table("red red", "blue", red=3, blue=2), 0
    for _ in range(400):
        opening = rng.choice(["", "build a tower of size 2", "finish the row"])
        try:
            result = concepts.build(" ".join([opening, *rng.choice(words.split(), rng.integers(1, 7))]), library, scene)
        except InputError:
            continue
        built += result.status == "ok" and bool(verify_build(result))
    assert built > 10


def test_find_violations_detects_collisions_and_floating_blocks():
    below, beside = Placement((0, 0, 0.025)), Placement((0.08, 0, 0.025))
    assert find_violations([below, beside, Placement((0.04, 0, 0.075))]) == (None, None)
    assert find_violations([below, Placement((0.04, 0, 0.075))]) == (None, 1)
    assert find_violations([below, beside, Placement((0.11, 0.01, 0.025))]) == (2, None)


def test_built_scene_answers_questions(library):
    scene = concepts.build("Build a tower of size 5 of alternating red and blue dice", library).scene
    assert ask(scene, "How many blocks are red?").answer == "3"
    assert ask(scene, "What color is the highest block?").answer == "red"


def test_execution_replans_where_open_loop_fails(library):
    scene = make_table(red=12)
    goal = concepts.build("Build a staircase of size 4", library, scene).goal
    open_loop = execute_plan(goal, BlockPhysics(scene, 0.4, np.random.default_rng(1)), replanning=False)
    bench = BlockPhysics(scene, 0.4, np.random.default_rng(1))
    closed_loop = execute_plan(goal, bench)
    assert open_loop.fault and not closed_loop.fault and closed_loop.events
    for target in goal.placements:
        assert min(np.linalg.norm(np.subtract(block.position, target.position)) for block in bench.truth()) < 0.02


def test_execute_reports_unstable_structure_as_unfinished(library):
    planned = concepts.build("Build a tower of size 2", library)
    base, top = planned.goal.placements
    hanging = replace(planned.goal, placements=(base, replace(top, position=(0.04, 0, 0.075))))
    assert concepts.execute(replace(planned, goal=hanging)).status == "unfinished"


def test_documented_instructions_build_and_render(run, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    run("concepts", "learn", "examples/structures.jsonl", "-o", "library.json")
    run("concepts", "build", "a row of 3", "--library", "library.json", "-o", "built.gif", "--report", "built.html")
    assert Image.open("built.gif").n_frames > 2 and "<img" in Path("built.html").read_text()
    page = (ROOT / "docs" / "building.md").read_text()
    for instruction in re.findall(r"^\| ((?:Build|Finish|Rebuild) [^|]*) \|", page, re.MULTILINE):
        assert verify_build(concepts.build(instruction, "library.json", "examples/blocks.json")), instruction
    commands = re.findall(r"^\| ((?:Put|Stack|Make|Swap|Take) [^|]*) \|", page, re.MULTILINE)
    assert [concepts.build(text, None, "examples/blocks.json").status for text in commands] == ["ok"] * 5
    result = run(
        "concepts", "build", "a wall of height 2 and width 3 using blue dice", "--library", "library.json", "--json"
    )
    last = json.loads(result.stdout)["placements"][-1]
    assert last == {"position": [0.1, 0, 0.075], "extent": [0.05] * 3, "color": "blue", "shape": "dice"}


def test_learn_and_build_import_no_heavy_library():
    code = (
        "import sys; from scenelogic import concepts;"
        "concepts.build('a red tower of size 3', concepts.learn('examples/structures.jsonl').library);"
        "assert not {'torch', 'numba', 'z3', 'mujoco', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)
