"""`solved` requires the image's parts, holes and edges, and the correct polarity."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw

from scenelogic import draw, invert
from scenelogic.inversion.verification import find_silhouette_defect


def paint_shapes(size, *shapes, paper=255):
    """Return an image of `shapes`, each of which is the name of an ImageDraw method, a box and a grey level."""
    image = Image.new("L", size, paper)
    for method, box, level in shapes:
        getattr(ImageDraw.Draw(image), method)(box, fill=level)
    return np.array(image)


def make_plate(radius):
    centres = [(x, y) for x in (64, 448) for y in (128, 384)]
    holes = (("ellipse", (x - radius, y - radius, x + radius, y + radius), 255) for x, y in centres)
    return paint_shapes((512, 512), ("rectangle", (32, 96, 479, 415), 0), *holes)


def count_regions(image):
    return [cv2.connectedComponents(mask.view(np.uint8))[0] for mask in (image < 128, image >= 128)]


RING = (("ellipse", (56, 56, 456, 456), 0), ("ellipse", (176, 176, 336, 336), 255))
SLAB = ("rectangle", (32, 96, 479, 415), 0)
DETAILED = {
    "holes": make_plate(9),
    "pinholes": make_plate(3),
    "slit": paint_shapes((512, 512), *RING, ("rectangle", (255, 40, 257, 200), 255)),
    "dot": paint_shapes((512, 512), SLAB, ("ellipse", (250, 40, 256, 46), 0)),
}


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize("name", DETAILED)
def test_solved_result_has_every_part_and_hole(name, refine):
    result = invert(DETAILED[name], refine=refine, shapes=6, seconds=60)
    assert result.score > 0.9
    assert not result.solved or count_regions(result.drawing.picture) == count_regions(DETAILED[name])


def test_small_holes_are_solved_with_refine_and_reported_without():
    assert invert(make_plate(9), refine=True, seconds=60).solved
    assert "lacks 4 holes" in invert(make_plate(9), "csg2d").reason


def test_edge_distance_is_bounded():
    slab, notched = (
        paint_shapes((512, 512), SLAB, *extra) for extra in ((), [("rectangle", (250, 96, 255, 110), 255)])
    )
    assert "an edge is" in find_silhouette_defect(~slab, ~notched)
    assert find_silhouette_defect(~slab, np.roll(~slab, 1, axis=0)) is None


def test_jpeg_noise_is_no_defect(tmp_path):
    program = "(- (Circle 6 8 8) (Quad 8 8 4 4 H))"
    Image.fromarray(draw(program, size=(400, 400)).picture).save(tmp_path / "ring.jpg", quality=40)
    assert invert(tmp_path / "ring.jpg", "csg2d").solved


@pytest.mark.parametrize(
    ("size", "paper", "boxes"),
    [
        ((128, 128), 0, [(23, 41, 97, 78)]),
        ((300, 200), 255, [(37, 51, 181, 140)]),
        ((128, 128), 255, [(0, 32, 63, 95)]),
        ((128, 128), 255, [(0, 0, 50, 50)]),
        ((128, 128), 255, [(71, 30, 127, 86)]),
        ((128, 128), 255, [(0, 32, 63, 47), (48, 32, 63, 95)]),
    ],
    ids=["off-grid", "not-square", "at-edge", "in-corner", "off-grid-at-edge", "two-at-edge"],
)
def test_invert_recovers_rectangles_exactly_without_refine(size, paper, boxes):
    image = paint_shapes(size, *(("rectangle", box, 255 - paper) for box in boxes), paper=paper)
    result = invert(image, "csg2d")
    assert (result.solved, result.shapes, result.spec.paper) == (True, len(boxes), (paper,) * 3)
    assert np.array_equal(result.drawing.picture >= 128, image >= 128)
    assert invert(image, ink="other", seconds=0.1).spec.ink == (paper,) * 3


def test_off_grid_drawing_of_the_canvas_size_is_dark_on_light():
    image = draw("(+ (Circle 3.3 0.5 8.4) (Quad 9.5 7.3 4.4 2.6 20.0))", ink="dark").picture
    result = invert(image, refine=True, seconds=60)
    assert (result.solved, result.shapes, result.spec.ink) == (True, 2, (0, 0, 0))


@pytest.mark.parametrize(
    "program",
    [
        "(+ (Circle 3 0 8) (Circle 2 A 5))",
        "(+ (Circle 4 0 0) (Quad A 9 5 3 H))",
        "(+ (Quad 2.5 2.2 2.7 2.5 H) (Circle 3.4 0.3 5.6))",
        "(+ (Circle 3.5 1.2 14.1) (Quad 9.9 5.2 4.9 3.1 H))",
    ],
)
def test_dark_shapes_at_the_canvas_edge_are_the_ink(program):
    assert invert(draw(program, ink="dark").picture, "csg2d", seconds=0.1).spec.ink == (0, 0, 0)


def draw_outlines(*shapes):
    image = Image.new("L", (256, 256), 255)
    for method, box in shapes:
        getattr(ImageDraw.Draw(image), method)(box, outline=0, width=3)
    return image


@pytest.mark.parametrize(
    ("shape", "solved"),
    [
        (("rectangle", (64, 128, 192, 400)), True),
        (("ellipse", (-144, -144, 144, 144)), True),
        (("rectangle", (-50, 96, 400, 400)), False),
        (("ellipse", (-48, 96, 304, 448)), False),
    ],
)
def test_cropped_sketch_is_solved_only_with_correct_polarity(shape, solved):
    result, expected = (
        invert(draw_outlines(shape), sketch=True, seconds=60),
        paint_shapes((256, 256), (*shape, 255), paper=0),
    )
    assert result.solved == solved
    assert not solved or np.mean((result.drawing.picture >= 128) == (expected >= 128)) > 0.95


def test_sketch_with_a_dropped_hole_is_not_solved():
    result = invert(draw_outlines(("rectangle", (16, 16, 240, 240)), ("ellipse", (122, 122, 134, 134))), sketch=True)
    assert result.shapes == 1 and "lacks 1 stroke" in result.reason


def test_blocks_and_tinysvg_report_small_defects():
    silhouette = draw("(+ (Block 4 1 2) (Block 3 4 1))", "blocks").picture.copy()
    silhouette[47:53, 45:51] = 255
    assert "lacks 1 hole" in invert(silhouette, "blocks", seconds=60).reason
    image = draw("(Rectangle 8 5 red none 0)", "tinysvg").picture.copy()
    image[5:9, 5:9] = (255, 255, 0)
    assert "patch" in invert(image, "tinysvg", shapes=1, seconds=60).reason
