"""Objects in a row: the phrasings, and the verdicts on poses and on boxes."""

import pytest

from scenelogic import Options, Scene, SceneObject, SceneTable, check
from scenelogic.scene import Box, Pose, tabletop
from scenelogic.scene.photo import COCO_LABELS, build_photo_scene, build_photo_vocabulary

NO_LABELLER = Options(labeller="none")


def make_cubes(*positions, widths=(1,) * 40):
    objects = (
        SceneObject.certain(id, {"shape": "cube", "color": "red"}, Pose((x, y, z + width / 2), (width,) * 3))
        for id, ((x, y, z), width) in enumerate(zip(positions, widths, strict=False))
    )
    return Scene(tuple(objects), tabletop.VOCABULARY, tabletop.FRAME)


def make_cups(*centers):
    objects = [
        SceneObject(id, {"category": {"cup": 1.0}}, Box(x - 15, y - 15, x + 15, y + 15))
        for id, (x, y) in enumerate(centers)
    ]
    return build_photo_scene(objects, build_photo_vocabulary(COCO_LABELS), (300, 200), "a test")


ROW, CORNER = make_cubes((0, 0, 0), (1, 1.1, 0), (2, 2, 0)), make_cubes((0, 0, 0), (1, 0, 0), (0, 1, 0))


@pytest.mark.parametrize(
    "prompt",
    [
        "three red cubes in a row",
        "Build a row of three red cubes",
        "a row of red cubes",
        "cubes lined up",
        "three cubes are arranged in a straight line",
        "There are three cubes. They are in a row.",
    ],
)
def test_row_phrasings_are_checked(prompt):
    assert check(ROW, prompt, NO_LABELLER).verdict == "pass"
    assert [item.text for item in check(CORNER, prompt, NO_LABELLER).unmet] == ["the cubes are in a row"]


@pytest.mark.parametrize(
    "prompt",
    [
        "three cubes not in a row",
        "no cubes in a row",
        "without a row of cubes",
        "two cubes and a cube in a row",
        "a row of cubes and red things",
        "a row of three cubes and red things",
        "a row of two cubes and a cube",
        "three cubes lined up vertically",
        "three cubes stacked in a line",
        "a line of three stacked cubes",
        "three cubes arranged vertically in a line",
    ],
)
def test_unsupported_arrangement_is_unchecked(prompt):
    result = check(CORNER, prompt, NO_LABELLER)
    assert result.unchecked
    assert not {item.kind for item in result.requirements} & {"row", "absence"}


@pytest.mark.parametrize(
    ("scene", "verdict"),
    [
        (make_cubes((0, 0, 0), (0, 2, 0), (0, 4, 0), widths=(0.7, 1.4, 0.7)), "pass"),
        (make_cubes((0, 0, 0), (0, 0, 1), (0, 0, 2)), "fail"),
        (make_cubes((0, 0, 0), (1, 0, 1), (2, 0, 2)), "fail"),
        (make_cups((50, 100), (120, 124), (200, 140)), "pass"),
        (make_cups((50, 100), (120, 140), (200, 100)), "fail"),
        (make_cups((100, 100), (112, 100), (106, 108)), "fail"),
        (make_cups((100, 50), (100, 90), (102, 130)), "unsure"),
    ],
    ids=["unequal", "tower", "stairs", "slanting", "bent", "heap", "pile or receding"],
)
def test_row_verdict_depends_on_geometry(scene, verdict):
    noun = "cups" if scene.frame.units == "px" else "cubes"
    assert check(scene, f"three {noun} in a row", NO_LABELLER).verdict == verdict


def test_unaligned_object_is_faulty():
    (fault,) = check(make_cubes((0, 0, 0), (2, 1, 0), (4, 0, 0), (6, 0, 0)), "four cubes in a row", NO_LABELLER).unmet
    assert fault.faulty == (1,)


@pytest.mark.parametrize("prompt", ["a row of cubes and a red cube", "a row of three cubes and a cube"])
def test_row_is_bound_among_other_objects(prompt):
    result = check(make_cubes((2, 3, 0), (0, 0, 0), (2, 0, 0), (4, 0, 0)), prompt, NO_LABELLER)
    assert (result.verdict, result.bindings[0]) == ("pass", (1, 2, 3))


LONG_ROW = [(2 * x, 0, 0) for x in range(20)]


@pytest.mark.parametrize(
    ("scene", "verdict"),
    [
        (make_cubes(*LONG_ROW), "pass"),
        (make_cubes((3, 5, 0), (9, -17, 0), *LONG_ROW), "unsure"),
        (make_cubes(*((2 * x, 2 * y, 0) for x in range(3) for y in range(3))), "unsure"),
        (make_cubes((0, 0, 0), (2, 0, 0), (4, 0, 0), (4, 2, 0), (4, 4, 0)), "unsure"),
        (make_cubes((0, 0, 0), (2, 0, 0), (0, 2, 0), (2, 2, 0)), "fail"),
    ],
    ids=["long", "long with outliers", "grid", "corner", "square"],
)
def test_row_without_count_considers_all_objects(scene, verdict):
    assert check(scene, "cubes in a row", NO_LABELLER).verdict == verdict


def test_build_is_imperative_only_at_sentence_start():
    result = check(make_cups((50, 100)), "two children build a sandcastle", NO_LABELLER)
    assert [item.claim.words for item in result.requirements if item.kind == "relation"] == ["building"]


def test_row_without_count_needs_three_objects():
    assert check(make_cubes((0, 0, 0), (2, 0, 0)), "a row of cubes", NO_LABELLER).verdict == "fail"


def test_aligned_runs_on_scenes_of_different_sizes():
    scenes = [make_cups((50, 50), (100, 80), (150, 110)), make_cups((50, 50), (100, 120), (150, 50), (200, 50))]
    assert SceneTable(scenes).run("count(aligned(scene))").values.tolist() == [3, 3]
