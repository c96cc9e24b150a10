import math

import numpy as np
import pytest

from scenelogic.inversion.languages import csg2d, find_language, tinysvg
from scenelogic.inversion.pruning import prune_program
from scenelogic.inversion.refitting.exact import find_best_shape
from scenelogic.inversion.refitting.layout import solve_layout
from scenelogic.inversion.refitting.marks import Geometry, Mark, MarkModel, MarkPlacement
from scenelogic.inversion.refitting.outlines import compute_signed_distance
from scenelogic.inversion.refitting.solids import Solid, build_program, to_array
from scenelogic.inversion.refitting.spans import compute_gain, paint_layers
from scenelogic.inversion.search import SearchBudget, SearchState


def sample_solid(rng, adds=True):
    x, y, width, height = (8 * rng.integers((0, 0, 1, 1), 16)).tolist()
    if rng.random() < 1 / 3:
        return Solid(adds, True, x, y, 2 * width, 2 * width, 0)
    return Solid(adds, False, x, y, width, height, math.pi / 4 * int(rng.integers(2)))


def test_find_best_shape_recovers_planted_shape_under_noise():
    rng = np.random.default_rng(0)
    for _ in range(150):
        planted = to_array([sample_solid(rng)])
        weights = (np.where(paint_layers(planted, 128, 128, 1), 3, -3) + rng.integers(-2, 3, (128, 128))).astype(
            np.int16
        )
        covered, shape = find_best_shape(weights)
        assert covered == compute_gain(planted, weights) == compute_gain(to_array([Solid(True, *shape)]), weights)


def test_find_best_shape_is_at_least_as_good_as_samples():
    rng = np.random.default_rng(1)
    weights = rng.integers(-9, 9, (16, 16)).repeat(8, 0).repeat(8, 1).astype(np.int16)
    assert find_best_shape(weights)[0] >= max(compute_gain(to_array([sample_solid(rng)]), weights) for _ in range(3000))


def test_paint_layers_matches_rendered_program():
    rng = np.random.default_rng(2)
    for _ in range(40):
        solids = [sample_solid(rng, rng.random() < 0.6) for _ in range(5)]
        solids.append(Solid(False, False, *rng.uniform(-20, 140, 2), *rng.uniform(1, 60, 2), rng.uniform(-7, 7)))
        program = csg2d.CSG2D.read(csg2d.CSG2D.write(build_program(solids)))
        assert (
            np.count_nonzero((csg2d.render(program, samples=1) > 0) != paint_layers(to_array(solids), 128, 128, 6)) <= 1
        )


def test_signed_distance_tolerates_gaps_and_extra_strokes():
    sketch = np.full((128, 128), 255, np.uint8)
    sketch[20, 20:100] = sketch[100, 20:100] = sketch[25:100, 20] = sketch[20:96, 100] = 0
    sketch[50, 50:70] = sketch[70, 50:70] = sketch[50:70, 50] = sketch[50:71, 70] = 0
    sketch[112, 30:60] = 0
    signs = np.sign(compute_signed_distance(sketch))
    assert signs[5, 5] == signs[120, 45] == signs[106, 45] == signs[60, 60] == -signs[35, 35] == -signs[85, 85]


@pytest.mark.parametrize("name", ["tinysvg", "tinysvg-offset"])
def test_solve_layout_preserves_positions_and_order(name):
    language, rng = find_language(name), np.random.default_rng(3)
    model = MarkModel(SearchState(language, np.full((224, 224, 3), 255, np.uint8), SearchBudget()))
    for count in (1, 2, 3, 4, 4, 5):
        geometries = [[*rng.integers(1, 10, 3).tolist(), *rng.integers(120, 330, 2).tolist()] for _ in range(count)]
        marks = tuple(
            Mark(Geometry("Ellipse", *geometry), color, "black")
            for geometry, color in zip(geometries, tinysvg.COLORS, strict=False)
        )
        placements = [
            MarkPlacement(mark, ([mark.geometry.x], [mark.geometry.y]), (1 << index) - 1)
            for index, mark in enumerate(marks)
        ]
        program = language.read(language.write(solve_layout(placements, name != "tinysvg", lambda: False)))
        assert np.array_equal(language.render(program), model.render(marks))


def test_refit_recovers_colours_of_occluded_mark():
    language = find_language("tinysvg")
    model = MarkModel(SearchState(language, np.full((224, 224, 3), 255, np.uint8), SearchBudget()))
    low, high = (
        Mark(Geometry("Rectangle", 9, 5, 4, 200, 200), "red", "blue"),
        Mark(Geometry("Ellipse", 6, 6, 3, 240, 230), "yellow", "black"),
    )
    middle = Mark(Geometry("Ellipse", 7, 8, 6, 221, 215), "none", "purple")
    model = MarkModel(SearchState(language, model.render((low, middle, high)), SearchBudget()))
    assert model.refit((low, high), 1, Mark(Geometry("Ellipse", 7, 8, 3, 222, 215), "green", "orange")) == middle


@pytest.mark.parametrize(
    ("name", "program", "pruned"),
    [
        ("csg2d", "(- (+ (Circle 1 8 8) (Circle 4 8 8)) (Circle 1 0 0))", "(Circle 4 8 8)"),
        ("csg2d", "(- (Circle 4 8 8) (Circle 1 8 8))", "(- (Circle 4 8 8) (Circle 1 8 8))"),
        ("tinysvg", "(Move (Ellipse 4 4 red none 0) 0 0 true true)", "(Ellipse 4 4 red none 0)"),
    ],
)
def test_prune_program_preserves_image(name, program, pruned):
    language = find_language(name)
    assert language.write(prune_program(language.read(program), language)) == pruned
