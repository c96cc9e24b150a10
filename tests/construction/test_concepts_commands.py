"""Everyday commands about blocks reach the expected table, by moves that are each feasible."""

import json
import random
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest

from scenelogic import InputError, SceneObject, concepts, read_scene
from scenelogic.construction.geometry import has_overlap, is_over, is_supported
from scenelogic.construction.scenes import get_blocks, make_scene
from scenelogic.evaluation.block_commands import BlockCommand, list_unmet_conditions, parse_conditions, parse_table
from scenelogic.scene import Camera, Frame, Pose
from scenelogic.scene.geometry import enclose_points
from scenelogic.scene.outline import project_outline

LIBRARY = Path(__file__).parents[1] / "stored" / "concepts-v1.json"
LOOSE, STACKED, SIZED = "r b g . y / w w w w", "rbg . y . oooo / w w p k w", "R r B b g"


def plan_command(table, text, library=None):
    return concepts.build(text, library, make_scene(parse_table(table)))


def verify_steps(result):
    for index, step in enumerate(result.steps):
        blocks = result.get_blocks(index)
        picked = blocks.pop(step.block)
        assert picked.position == step.pick and not any(is_over(block, picked) for block in blocks.values())
        near = [block for block in blocks.values() if has_overlap(block, step.placement, 2)]
        assert is_supported(step.placement, near)
        assert not any(has_overlap(block, step.placement) or is_over(block, step.placement) for block in near)


def test_many_blocks_on_one_side_form_an_even_row():
    result = plan_command(" ".join("y" + "g" * 60), "Put all the green blocks to the left of the yellow block")
    verify_steps(result)
    positions = sorted(step.placement.position[0] for step in result.steps)
    assert len(positions) == 60 and len({round(right - left, 6) for left, right in pairwise(positions)}) == 1


def list_faults(table, conditions, blocks):
    return list_unmet_conditions(BlockCommand(parse_table(table), "", parse_conditions(conditions)), blocks)


@pytest.mark.parametrize(
    ("table", "text", "conditions"),
    [
        (LOOSE, "Put the red block on the blue one", "stacks=br moved=r"),
        (LOOSE, "Put teh red blokc on the blue one", "stacks=br"),
        (LOOSE, "Put red on blue and blue on green", "stacks=gbr"),
        (
            LOOSE,
            "Move the green block to the left of the red block and the yellow block on top of it",
            "stacks=gy left=gr",
        ),
        (LOOSE, "Put the red block left of the yellow one and the green one to the right of it", "left=ry left=yg"),
        (LOOSE, "Put a white block on the red one, then another on the blue one", "stacks=rw,bw"),
        (LOOSE, "Put the red block between the green and yellow blocks", "between=rgy moved=r"),
        (LOOSE, "Stack one white block on another", "stacks=ww"),
        (LOOSE, "Build a tower of blue, white, white and red", "stacks=bwwr"),
        (LOOSE, "Stack the red, blue and yellow blocks with the blue one on top", "stacks=ryb"),
        (LOOSE, "Line up the red, yellow and green blocks from right to left", "row=gyr"),
        (LOOSE, "Put the white blocks in one pile and the rest in another", "stacks=wwww,[rbgy]{4}"),
        (LOOSE, "Build two towers of two white blocks", "stacks=ww,ww"),
        (LOOSE, "Build a staircase of size 2 using white blocks, then put the red block on it", "stacks=wwr"),
        (LOOSE, "Before you put the red on the blue, swap the blue and the yellow", "stacks=br at=by"),
        (STACKED, "Put the yellow block on the red block", "stacks=ry,oooo"),
        (STACKED, "Put the second block from the bottom of the shorter tower on the yellow one", "stacks=rg,yb,oooo"),
        (STACKED, "Put the third block from the top of the shorter tower on the yellow one", "stacks=bg,yr,oooo"),
        (STACKED, "Put the block under the green one next to the yellow one", "stacks=rg,oooo near=by"),
        (STACKED, "Remove the blue block from the tower", "stacks=rg,oooo"),
        (STACKED, "Insert the yellow block between the red and blue blocks", "stacks=rybg,oooo"),
        (STACKED, "Swap the top and bottom blocks of the shorter tower", "stacks=gbr,oooo"),
        (STACKED, "Swap the red block with the block on top of it", "stacks=brg,oooo"),
        (STACKED, "Take the orange tower apart and put the blocks in a row", "stacks=rbg row=oooo"),
        (STACKED, "Build a white tower one shorter than the orange tower", "stacks=rbg,oooo,www"),
        (STACKED, "Make the orange tower two blocks taller", "stacks=rbg,oooo.."),
        (STACKED, "Take the top block off each tower", "stacks=rb,ooo"),
        (STACKED, "Sort the blocks into piles by colour", "stacks=oooo,www"),
        (STACKED, "Rebuild the orange tower next to the black block", "near=ok"),
        (SIZED, "Stack the blocks from largest to smallest", "stacks=[RB]{2}[rbg]{3}"),
        (SIZED, "Put the smaller red block on the larger one", "stacks=Rr"),
    ],
)
def test_command_reaches_expected_table(table, text, conditions):
    result = plan_command(table, text, LIBRARY)
    assert result.status == "ok", result.reason
    verify_steps(result)
    assert list_faults(table, conditions, result.get_blocks()) == []


@pytest.mark.parametrize(
    ("table", "text", "status", "reason"),
    [
        (LOOSE, "Put the white block on the red one", "ambiguous", "'the white block' matches 4 objects"),
        (STACKED, "Take the tower apart", "ambiguous", "Which do you mean?"),
        (LOOSE, "Put it on the red block", "ambiguous", "What does it refer to?"),
        (LOOSE, "Put the purple block on the red one", "impossible", "'the purple block' matches nothing"),
        (LOOSE, "Stack five white blocks", "impossible", "too few blocks"),
    ],
)
def test_command_that_cannot_be_followed_moves_nothing(table, text, status, reason):
    result = plan_command(table, text)
    assert (result.status, result.steps) == (status, ()) and reason in result.reason


def test_reference_is_no_question_where_every_match_gives_the_same_table():
    result = plan_command("rr . bb / w w w", "Build a white tower as tall as the tower")
    assert list_faults("rr . bb / w w w", "stacks=rr,bb,ww", result.get_blocks()) == []


@pytest.mark.parametrize(
    "text", ["Don't put the red block on the blue one", "Paint the red block", "Pick up the red block"]
)
def test_unsupported_command_is_an_input_error(text):
    with pytest.raises(InputError):
        plan_command(LOOSE, text)


def test_nothing_is_put_on_a_sphere():
    blocks = parse_table("r b g")
    scene = make_scene(blocks | {0: replace(blocks[0], shape="sphere")})
    assert "nothing stays" in concepts.build("Put the blue block on the red ball", None, scene).reason
    assert concepts.build("Stack everything", None, scene).placements[-1].shape == "sphere"


def test_random_commands_give_feasible_steps_or_a_clear_failure():
    rng, planned_count = random.Random(0), 0
    nouns = ["the red block", "the green one", "it", "them", "the orange tower", "a white block", "the white blocks"]
    nouns += ["the blue block", "the top block of the shorter tower", "everything", "two orange blocks"]
    forms = ["put {} on {}", "put {} under {}", "move {} left of {}", "swap {} and {}", "stack {} and {}", "remove {}"]
    forms += ["replace {} with {}", "line up {} behind {}", "take {} apart", "put {} between {} and {}", "reverse {}"]
    for _ in range(120):
        text = ", then ".join(form.format(*rng.sample(nouns, 3)) for form in rng.sample(forms, rng.randint(1, 2)))
        try:
            result = plan_command(STACKED, text)
        except InputError:
            continue
        verify_steps(result)
        assert result.get_blocks().keys() == parse_table(STACKED).keys(), text
        planned_count += result.status == "ok"
    assert planned_count > 30


def test_stages_are_executed_in_physics_despite_failures():
    planned = plan_command(STACKED, "Reverse the shorter tower, then put the yellow block on it")
    done = concepts.execute(planned, failures=0.4, seed=1)
    assert done.status == "ok" and done.execution.events
    assert list_faults(STACKED, "stacks=gbry,oooo", get_blocks(done.scene)) == []


def test_build_command_needs_no_library_and_writes_nothing_for_a_question(run, tmp_path):
    table, saved = tmp_path / "table.json", tmp_path / "saved.json"
    table.write_text(json.dumps({"placements": [block.to_json() for block in parse_table(LOOSE).values()]}))
    arguments = "--scene", table, "--save-scene", saved
    assert run("concepts", "build", "Put the red block on the white one", *arguments).exit_code == 1
    assert not saved.exists()
    assert run("concepts", "build", "Put the red block on the blue one", *arguments).exit_code == 0
    assert list_faults(LOOSE, "stacks=br", get_blocks(read_scene(saved))) == []


def test_boxes_and_a_camera_give_poses_and_stacks():
    blocks, camera = parse_table("rb . g / . y"), Camera((0.2, -0.6, 0.45), (0.15, 0.1, 0), 700, (640, 480))
    scene = make_scene(blocks)
    outlines = (project_outline("cube", Pose(block.position, block.extent), camera) for block in blocks.values())
    objects = (SceneObject(o.id, o.attributes, enclose_points(x)) for o, x in zip(scene.objects, outlines, strict=True))
    photo = replace(scene, objects=tuple(objects), frame=Frame("px"), size=camera.size)
    with pytest.raises(InputError, match="--camera"):
        concepts.build("Put the green block on the tower", None, photo)
    result = concepts.build("Put the green block on the tower", None, photo, camera=camera)
    for key, block in result.get_blocks(0).items():
        assert block.position == pytest.approx(blocks[key].position, abs=0.002)
    assert list_faults("rb . g / . y", "stacks=rbg", result.get_blocks()) == []
