import numpy as np
import pytest

from scenelogic.perception.color_templates import ColorModel, MarkedFrame
from scenelogic.perception.keyframe_tracking import KeyframeTracker
from scenelogic.scene import Box

RED, BLUE, GREEN, GRAY = (200, 30, 30), (30, 30, 200), (30, 160, 30), (90, 90, 90)
PALE = (235, 205, 205)


def make_box(left, top, side=20):
    return Box(left, top, left + side, top + side)


def draw_frame(shapes, seed):
    """Draw `shapes`, by name, with sensor noise and a change of exposure."""
    rng, image = np.random.default_rng(seed), np.full((120, 160, 3), 220.0)
    for (left, top, right, bottom), color in shapes.values():
        image[top:bottom, left:right] = color
    return (image * rng.uniform(0.9, 1.1) + rng.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    "frames",
    [
        pytest.param(
            [
                {"cup1": (make_box(10, 10), RED), "cup2": (make_box(40, 10), RED)},
                {"cup1": (make_box(120, 80), RED), "cup2": (make_box(40, 10), RED)},
            ],
            id="jump past an identical object",
        ),
        pytest.param(
            [
                {"cup1": (make_box(100, 10), RED), "cup2": (make_box(130, 10), RED)},
                {"cup1": (make_box(10, 70), RED), "cup2": (make_box(40, 70), RED)},
            ],
            id="identical objects move together",
        ),
        pytest.param(
            [{"key1": (make_box(10, 10), RED)}, {}, {"key1": (make_box(90, 50), RED)}], id="hide and reappear"
        ),
        pytest.param(
            [{"egg1": (make_box(10, 10), RED)}, {"egg1": (make_box(10, 10), BLUE)}, {"egg1": (make_box(70, 70), BLUE)}],
            id="change color and then move",
        ),
        pytest.param(
            [
                {"mat1": (make_box(10, 10), GRAY), "mat2": (make_box(60, 60), GRAY), "pot1": (make_box(x, x), GREEN)}
                for x in (10, 60, 95)
            ],
            id="covered objects stay",
        ),
        pytest.param(
            [{"rug1": (make_box(10, 10, 50), PALE), "pot1": (make_box(x, x), GREEN)} for x in (20, 95)],
            id="an object like the background stays",
        ),
    ],
)
def test_tracker_returns_drawn_boxes(frames):
    boxes = {name: box for name, (box, _) in frames[0].items()}
    first = MarkedFrame(draw_frame(frames[0], 0), boxes, {name: name[:-1] for name in boxes})
    tracker = KeyframeTracker(first, ColorModel([first]))
    for seed, shapes in enumerate(frames[1:], 1):
        expected = {name: shapes[name][0] if name in shapes else None for name in boxes}
        assert tracker.update(draw_frame(shapes, seed), [list(boxes)[-1]]) == expected


def draw_sprites(sprites):
    """Draw red sprites, by box, in which a pixel is set if a function of its row and column is true."""
    image = np.zeros((120, 160, 3), np.uint8)
    for (left, top, right, bottom), is_set in sprites.items():
        image[top:bottom, left:right][np.fromfunction(is_set, (20, 20))] = RED
    return image


def test_tracker_separates_turned_and_removed_objects_of_one_color():
    boxes = {"agent": make_box(20, 20), "ball": make_box(100, 60), "key": make_box(60, 80)}
    shapes = {
        "agent": lambda row, column: abs(row - 9.5) < (20 - column) / 2,
        "ball": lambda row, column: np.hypot(row - 9.5, column - 9.5) < 7,
        "key": lambda row, column: abs(column - 9.5) < 2,
    }
    first = MarkedFrame(
        draw_sprites({boxes[name]: shapes[name] for name in boxes}), boxes, {name: name for name in boxes}
    )
    expected = {**boxes, "agent": make_box(100, 40), "ball": None}
    image = draw_sprites(
        {expected["agent"]: lambda row, column: shapes["agent"](column, row), boxes["key"]: shapes["key"]}
    )
    assert KeyframeTracker(first, ColorModel([first])).update(image, ["agent", "ball"]) == expected


@pytest.mark.parametrize("key_box", [make_box(10, 10), make_box(90, 50)], ids=["in place of the chest", "elsewhere"])
def test_tracker_finds_argument_that_was_hidden_at_first(key_box):
    boxes = {"chest": make_box(10, 10), "key": None}
    first = MarkedFrame(draw_frame({"chest": (boxes["chest"], GREEN)}, 0), boxes, {name: name for name in boxes})
    image = draw_frame({"key": (key_box, BLUE)}, 1)
    assert KeyframeTracker(first, ColorModel([first])).update(image, ["key", "chest"]) == {
        "chest": None,
        "key": key_box,
    }


def test_tracker_does_not_move_lost_object_to_slight_change_of_neighbor():
    shapes = {"block1": (make_box(10, 10), RED), "block2": (make_box(10, 30), BLUE)}
    boxes = {name: box for name, (box, _) in shapes.items()}
    first = MarkedFrame(draw_frame(shapes, 0), boxes, dict.fromkeys(boxes, "block"))
    image = draw_frame({"block2": (Box(10, 34, 30, 50), BLUE)}, 1)
    assert KeyframeTracker(first, ColorModel([first])).update(image, ["block1"])["block1"] is None
