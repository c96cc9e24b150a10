"""Stacked objects, in scene files and in images."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from scenelogic import Options, ask, check, see
from scenelogic.evaluation.clevr_stacks import score_stacks
from scenelogic.evaluation.metrics import RateCounter
from scenelogic.perception.routing import estimate_routing
from scenelogic.perception.tabletop.stacks import place_solids, resolve_stacked_sizes
from scenelogic.rendering.tabletop import render
from scenelogic.scene import Pose, Scene, SceneObject, tabletop
from scenelogic.scene.support import find_column_pairs
from scenelogic.worlds.tabletop import Layout, sample_scene

VERSION_1_WEIGHTS = Path(__file__).parents[1] / "stored" / "tabletop-v1.safetensors"


def build_scene(*solids):
    objects = []
    for index, (description, x, y, bottom) in enumerate(solids):
        values = dict(zip(("size", "color", "material", "shape"), description.split(), strict=True))
        extent = tabletop.EXTENTS[values["size"]]
        objects.append(SceneObject.certain(index, values, Pose((x, y, bottom + extent / 2), (extent,) * 3)))
    return Scene(objects, tabletop.VOCABULARY, tabletop.FRAME, camera=tabletop.CAMERA)


STACK = build_scene(
    ("large red rubber cube", 0, 0, 0),
    ("large yellow rubber cube", 0, 0, 1.4),
    ("small blue metal sphere", 2.5, 0.5, 0),
)


@pytest.fixture(scope="module", params=["scene", "image"])
def stack(request):
    return STACK if request.param == "scene" else see(render(STACK).picture)


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Is the yellow cube on top of the red cube?", "yes"),
        ("Is the yellow cube on the red cube?", "yes"),
        ("Is the red cube on top of the yellow cube?", "no"),
        ("Is the yellow cube behind the red cube?", "no"),
        ("Is the yellow cube in front of the red cube?", "no"),
        ("Is the yellow cube left of the red cube?", "no"),
        ("Is the yellow cube on top of the sphere?", "no"),
        ("Is the yellow cube above the sphere?", "yes"),
        ("What color is the thing under the yellow cube?", "red"),
        ("How many spheres are on the table?", "1"),
    ],
)
def test_stack_relations(stack, question, expected):
    answer = ask(stack, question)
    assert answer.answer == expected and answer.confidence > 0.9


def test_check_requires_contact(stack):
    assert check(stack, "a yellow cube on top of a red cube").verdict == "pass"
    assert check(stack, "a red cube under a yellow cube").verdict == "pass"
    assert check(stack, "a yellow cube on top of a blue sphere").verdict == "fail"


def test_on_needs_contact_and_under_does_not():
    tower = build_scene(
        *((f"small {color} rubber cube", 0, 0, 0.7 * level) for level, color in enumerate(["red", "blue", "cyan"]))
    )
    assert ask(tower, "What color is the cube on top of the red cube?").answer == "blue"
    assert ask(tower, "How many cubes are under the cyan cube?").answer == "2"


def test_find_column_pairs_uses_footprints():
    poses = [
        Pose((0, 0, 1.25), (6, 1, 0.5), yaw=np.pi / 2),
        Pose((0, 2.5, 0.5), (1, 1, 1)),
        Pose((0, -2.5, 0.5), (1, 1, 1)),
        Pose((1, 0, 0.5), (1, 1, 1)),
    ]
    objects = [SceneObject(index, {}, pose=pose) for index, pose in enumerate(poses)]
    assert find_column_pairs(objects, touching=True) == [(0, 1), (0, 2)]


def test_sampled_stacks_are_supported():
    for seed in range(10):
        scene = sample_scene(np.random.default_rng(seed), Layout(stacking=0.5, touching=0.2, least_pixels=0))
        raised = {member.id for member in scene.objects if member.pose.position[2] > member.pose.extent[2]}
        assert raised == {upper for upper, _ in find_column_pairs(scene.objects, touching=True)}


def test_version_1_weights_read_floor_objects_and_simple_stack(demo):
    options = Options(weights=VERSION_1_WEIGHTS)
    assert ask(demo, "How many cubes that are behind the cylinder are large?", options).answer == "2"
    assert ask(render(STACK).picture, "Is the yellow cube on top of the red cube?", options).answer == "yes"


def test_eval_clevr_scores_stacks(clevr_folder, run):
    result = run("eval", "clevr", "--data", clevr_folder, "--limit", 1, "--copies", "--stacks", 2, "--json")
    assert result.exit_code == 0, result.stderr
    assert {"stacks", "same_answer_from_a_copy", "faded_copy_same_answer"} <= json.loads(result.stdout).keys()


def test_shipped_weights_order_stacks_in_new_renders():
    counter = RateCounter()
    score_stacks(12, None, 1, counter)
    rates = counter.get_rates()["stacks"]
    assert rates["in_order_ignoring_material"]["right"] >= 11
    assert rates["renders_with_every_stack_in_order"]["right"] >= 10


@pytest.mark.parametrize(("upper_position", "is_tabletop"), [((0, 0, 1.4), True), ((3, 0, 0), False)])
def test_routing_allows_uncertain_material_only_in_stacks(upper_position, is_tabletop):
    scene = build_scene(("large red rubber cube", 0, 0, 0), ("large blue rubber cube", *upper_position))
    material = {"material": {"rubber": 0.8, "metal": 0.2}}
    objects = [replace(member, attributes={**member.attributes, **material}) for member in scene.objects]
    assert (estimate_routing(objects, 0.02, 0, 0.0).probability > 0.5) == is_tabletop


def project_circles(scene):
    poses = [member.pose for member in scene.objects]
    x, y, depths = scene.camera.project([pose.position for pose in poses]).T
    radii = np.array([pose.extent[2] for pose in poses]) / 2 * scene.camera.focal / depths
    return np.column_stack([x, y, radii]).astype(np.float32)


def test_uncertain_size_is_resolved_by_its_support():
    tower = build_scene(*(("small red rubber cube", 2.5, -2, 0.7 * level) for level in range(4)))
    probabilities = np.array([[1, 0], [1, 0], [1, 0], [0.3, 0.7]], np.float32)
    logits = np.array([-9, 9, 9, 9], np.float32)
    resolved = resolve_stacked_sizes(project_circles(tower), probabilities, np.array([0.7, 1.4]), logits, tower.camera)
    assert resolved.argmax(axis=1).tolist() == [0, 0, 0, 0]


def test_support_is_chosen_by_apparent_size():
    scene = build_scene(("small blue rubber cube", 0, 0, 0), ("small red rubber cube", 0.3, 0.2, 0.7))
    # A large solid nearer the camera, whose top is also on the upper solid's line of sight.
    upper = np.array(scene.objects[1].pose.position)
    x, y, _ = scene.camera.unproject(scene.camera.project(upper)[:2], 1.75)
    circles = np.vstack([project_circles(scene), project_circles(build_scene(("large gray rubber cube", x, y, 0)))])
    placed = place_solids(circles, np.array([0.7, 0.7, 1.4]), np.array([-9, 9, -9], np.float32), scene.camera)
    assert placed.supports == [-1, 0, -1]
