from dataclasses import replace

import numpy as np
import pytest

from scenelogic import InputError, SceneTable, ask
from scenelogic.language import execute, get_query_language, sample_program
from scenelogic.scene import Box, Frame, Pose, Scene, SceneObject, tabletop
from scenelogic.worlds.tabletop import Layout, sample_scene

QUERIES = get_query_language(tabletop.VOCABULARY)
SCALAR_TYPES = ("Boolean", *(kind for kind in QUERIES.roots if kind in QUERIES.literals))
CYLINDER = "unique(filter_shape(scene, cylinder))"


@pytest.fixture(scope="module")
def scenes():
    rng = np.random.default_rng(1)
    return [sample_scene(rng, Layout(fewest=0, most=count, gap=0.1, least_pixels=0)) for count in [2, 4, 6, 18] * 4]


def evaluate_reference(node, scene):
    """Evaluate `node` by CLEVR's rules, unvectorised. Raise LookupError where they make a question invalid."""
    if not node.args:
        return set(scene.objects) if node.name == "scene" else int(node.name) if node.name.isdigit() else node.name
    first, *rest = (evaluate_reference(arg, scene) for arg in node.args)
    second = rest[0] if rest else None
    family, _, attribute = node.name.partition("_")
    if family == "unique" and len(first) != 1:
        raise LookupError
    right, behind, _ = np.array(scene.frame.axes)
    directions = {"right": right, "left": -right, "behind": behind, "front": -behind}
    return {
        "unique": lambda: next(iter(first)),
        "filter": lambda: {obj for obj in first if obj.value(attribute) == second},
        "query": lambda: first.value(attribute),
        "same": lambda: {obj for obj in scene.objects if obj.value(attribute) == first.value(attribute)} - {first},
        "relate": lambda: {
            obj
            for obj in scene.objects
            if np.subtract(obj.pose.position, first.pose.position) @ directions[second] > 0.2
        },
        "count": lambda: len(first),
        "exist": lambda: bool(first),
        "union": lambda: first | second,
        "intersect": lambda: first & second,
        "equal": lambda: first == second,
        "less": lambda: first < second,
        "greater": lambda: first > second,
    }[family]()


def test_random_clevr_programs_match_reference(scenes):
    families = "scene unique filter query same count exist union intersect equal less greater".split()  # noqa: SIM905
    operators = [op for op in QUERIES.operators if op.name.split("_")[0] in families or op.name == "relate"]
    literals = {**QUERIES.literals, "Relation": ("left", "right", "front", "behind")}
    clevr = replace(QUERIES, operators=tuple(operators), literals=literals, roots=SCALAR_TYPES)
    rng, table, answered = np.random.default_rng(2), SceneTable(scenes), 0
    for _ in range(400):
        program = sample_program(clevr, rng, most_nodes=12)
        for scene, answer in zip(scenes, table.run(program).as_text(), strict=True):
            try:
                expected = evaluate_reference(program, scene)
                expected = ("no", "yes")[expected] if isinstance(expected, bool) else str(expected)
                answered += 1
            except LookupError:
                expected = None
            assert answer == expected, clevr.write(program)
    assert answered > 1000


def test_scene_table_matches_execute(scenes):
    rng, table = np.random.default_rng(3), SceneTable(scenes)
    for _ in range(200):
        program = sample_program(replace(QUERIES, roots=SCALAR_TYPES), rng, most_nodes=9)
        expected = [execute(program, scene).answer for scene in scenes]
        assert table.run(program).as_text() == expected, QUERIES.write(program)


@pytest.mark.parametrize(
    ("program", "answer"),
    [
        ("count(without(scene, filter_shape(scene, cube)))", "3"),
        ("all(filter_color(scene, red), filter_material(scene, rubber))", "yes"),
        ("any(filter_color(scene, red), filter_material(scene, metal))", "no"),
        ("or(not(exist(scene)), and(at_least(count(scene), 7), at_most(count(scene), 7)))", "yes"),
        ("minus(2, count(scene))", "-5"),
        ("most(scene, left)", "large red rubber cube"),
        ("most(filter_shape(scene, cube), front)", "small green metal cube"),
        ("largest(filter_shape(scene, sphere))", "large purple metal sphere"),
        ("count(smallest(scene))", "4"),
        (f"nearest(scene, {CYLINDER})", "small green metal cube"),
        (f"farthest(filter_shape(scene, sphere), {CYLINDER})", "small red rubber sphere"),
        (f"count(near(just({CYLINDER})))", "1"),
        (f"count(larger(just({CYLINDER})))", "3"),
        ("count(relate_all(filter_shape(scene, sphere), behind))", "3"),
        ("count(relate_any(filter_shape(scene, sphere), behind))", "5"),
        ("count(side(left))", "3"),
        ("central(scene)", "small cyan metal cylinder"),
        ("distinct_color(scene)", "6"),
        ("commonest_shape(scene)", "cube"),
        ("rarest_shape(scene)", "cylinder"),
        ("shared_color(repeated_color(scene))", "red"),
        ("identical(scene)", "nothing"),
        ("shared_size(filter_shape(scene, sphere))", None),
        ("commonest_size(filter_shape(scene, sphere))", None),
        ("exactly(filter_shape(scene, cube), 2)", None),
        (f"exist(relate({CYLINDER}, above))", "no"),
        ("unique(most(scene, above))", None),
    ],
)
def test_operator_returns_expected_answer(scene, program, answer):
    assert ask(scene, program=program).answer == answer


def test_vertical_relations_hold_in_stack():
    positions = {"red": (0, 0.025), "green": (0, 0.075), "blue": (0, 0.125), "gray": (0.1, 0.025)}
    blocks = [
        SceneObject.certain(index, {"color": color}, Pose((x, 0, z), (0.05,) * 3))
        for index, (color, (x, z)) in enumerate(positions.items())
    ]
    stack = Scene(blocks, tabletop.VOCABULARY)
    assert ask(stack, "How many things are above the red thing?").answer == "2"
    assert ask(stack, "How many things are below the green thing?").answer == "2"
    assert ask(stack, "What color is the highest thing?").answer == "blue"


def test_boxes_give_left_and_above_but_not_depth():
    boxes = {"red": Box(0, 0, 10, 10), "blue": Box(20, 20, 30, 30)}
    objects = [SceneObject(index, {"color": {color: 1}}, box) for index, (color, box) in enumerate(boxes.items())]
    flat = Scene(objects, tabletop.VOCABULARY, Frame("pixels", margin=1))
    assert ask(flat, "Is the red thing left of and above the blue thing?").answer == "yes"
    assert "depth" in ask(flat, "Is the red thing behind the blue thing?").reason
    assert "shape" in ask(flat, "Is there a cube?").reason


def test_steps_record_their_objects(scene):
    steps = ask(scene, "How many cubes that are behind the cylinder are large?").steps
    assert [(step.operation, step.objects) for step in steps[1:]] == [
        ("filter_shape(#1, cylinder)", (3,)),
        ("unique(#2)", (3,)),
        ("relate(#3, behind)", (0, 1, 2, 6)),
        ("filter_shape(#4, cube)", (0, 1, 2)),
        ("filter_size(#5, large)", (0, 2)),
        ("count(#6)", (0, 2)),
    ]


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("Is anything left of the metal cube?", "'the metal cube' matches 2 objects"),
        ("How big is the sphere behind the brown thing?", "'the brown thing' matches nothing"),
        ("Are all the brown cubes large?", "'all the brown cubes' matches nothing"),
    ],
)
def test_failed_reference_returns_cannot_tell(scene, question, reason):
    result = ask(scene, question)
    assert (result.status, result.answer, result.confidence) == ("cannot_tell", None, 0)
    assert result.reason.startswith(reason)


def test_confidence_is_the_probability_of_the_answer():
    objects = [
        SceneObject(0, {"color": {"red": 0.8, "blue": 0.2}}),
        SceneObject(1, {"color": {"red": 1.0}}, existence=0.7),
        SceneObject(2, {"color": {"green": 1.0}}, existence=0.1),
    ]
    uncertain = Scene(objects, tabletop.VOCABULARY)
    for question, answer, probability in [
        ("How many red things are there?", "2", 0.8 * 0.7),
        ("Is there a red thing?", "yes", 1 - 0.2 * 0.3),
        ("Is there a green thing?", "no", 0.9),
        ("Is there a yellow thing?", "no", 1),
    ]:
        result = ask(uncertain, question)
        assert (result.answer, result.confidence) == (answer, pytest.approx(probability, abs=0.04))
        assert result == ask(replace(uncertain), question)


def test_position_error_lowers_confidence(table):
    close = table(("small red metal cube", 0, 0), ("small blue metal sphere", 0.25, 2))
    noisy = replace(close, objects=[replace(obj, pose=replace(obj.pose, error=0.1)) for obj in close.objects])
    assert ask(close, "Is the cube left of the sphere?").confidence == 1
    assert ask(noisy, "Is the cube left of the sphere?").confidence == pytest.approx(0.64, abs=0.05)


def test_scene_table_merges_vocabularies_and_keeps_order(scene):
    cone = Scene([SceneObject.certain(0, {"shape": "cone"})], tabletop.VOCABULARY.with_values({"shape": {"cone"}}))
    assert SceneTable([scene, cone, scene]).run("commonest_shape(scene)").as_text() == ["cube", "cone", "cube"]
    with pytest.raises(InputError, match="count or exist"):
        SceneTable([scene]).run("scene")
