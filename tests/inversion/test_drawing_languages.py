from pathlib import Path

import numpy as np
import pytest

from scenelogic.errors import InputError, ProgramError
from scenelogic.inversion.diffusion.rules import get_rules
from scenelogic.inversion.languages import NAMES, blocks, compare_masks, csg2d, find_language, load_language, tinysvg


def render_text(name, text):
    language = find_language(name)
    return language.render(language.read(text))


def get_bounds(mask):
    rows, columns = np.nonzero(mask)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


@pytest.mark.parametrize("name", NAMES)
def test_language_satisfies_contract(name):
    language, rng = find_language(name), np.random.default_rng(0)
    for _ in range(10):
        goal = get_rules(language).sample_goal(rng)
        assert language.read(language.write(goal)) == goal
        drawn = language.render(goal)
        assert (drawn.dtype, drawn.shape[:2]) == (np.uint8, (language.size, language.size))
        assert set(language.frames(goal)) <= {path for path, _ in goal.walk()}
        if not language.imitate:
            assert language.compare(drawn, drawn) == (1, True)
            assert not language.compare(~drawn, drawn).solved


def test_csg_geometry():
    assert get_bounds(render_text("csg2d", "(Quad 8 4 6 2 G)")) == (40, 24, 88, 40)
    assert get_bounds(render_text("csg2d", "(Quad 8 4 6 2 I)")) == (56, 8, 72, 56)
    assert render_text("csg2d", "(Circle 3 4 9)").sum() / 255 == pytest.approx(np.pi * 24**2, rel=0.005)
    clockwise = render_text("csg2d", "(Quad 8 8 C 1 H)")
    assert (clockwise[90, 90], clockwise[38, 90]) == (255, 0)
    assert not render_text("csg2d", "(+ (Quad 8 8 0 5 H) (Circle 0 8 8))").any()
    assert get_bounds(render_text("csg2d", "(Quad 1.5 2.0 1.0 0.5 90.0)")) == (10, 12, 14, 20)


def test_csg_render_honours_nesting_and_flatten_removes_it():
    nested = csg2d.CSG2D.read("(- (Circle 7 8 8) (+ (Circle 5 8 8) (Circle 2 8 8)))")
    folded = csg2d.flatten_program(nested)
    assert csg2d.CSG2D.write(folded) == "(+ (- (Circle 7 8 8) (Circle 5 8 8)) (Circle 2 8 8))"
    assert (csg2d.render(nested)[64, 64], csg2d.render(folded)[64, 64]) == (0, 255)
    assert csg2d.is_left_nested(folded) and not csg2d.is_left_nested(nested)


def test_csg_sampler_returns_visible_shapes():
    rng, is_visible = np.random.default_rng(1), []
    for _ in range(20):
        goal = csg2d.CSG2D.sample(6, rng)
        assert csg2d.is_left_nested(goal)
        terms = csg2d.get_terms(goal)
        for index in range(1, len(terms)):
            without = csg2d.join_terms(terms[:index] + terms[index + 1 :])
            is_visible.append(not np.array_equal(csg2d.render(without), csg2d.render(goal)))
    assert len(is_visible) > 60 and np.mean(is_visible) > 0.95


def test_compare_masks_ignores_half_covered_pixels():
    target = np.array([[255, 128, 128, 0, 0]], np.uint8)
    assert compare_masks(np.array([[255, 255, 0, 0, 0]], np.uint8), target) == (1, True)
    assert compare_masks(np.array([[255, 255, 0, 255, 0]], np.uint8), target) == (0.5, False)


def test_csg_render_is_equal_with_and_without_jit():
    rng = np.random.default_rng(0)
    for program in (csg2d.CSG2D.sample(6, rng) for _ in range(20)):
        assert np.array_equal(csg2d.render(program, jit=False), csg2d.render(program))


def test_tinysvg_layout_and_paint():
    drawn = render_text(
        "tinysvg", "(Arrange h (Rectangle 2 4 red none 0) (Move (Rectangle 1 1 blue black 4) 0 2 false true) 4)"
    )
    red, blue, black = ((drawn == tinysvg.COLORS[name]).all(axis=2) for name in ("red", "blue", "black"))
    assert get_bounds(red) == (101, 100, 113, 124)
    assert (get_bounds(black), get_bounds(blue)) == ((116, 96, 124, 104), (118, 98, 122, 102))
    moved = render_text("tinysvg", "(Move (Ellipse 5 3 green purple 3) 4 1 true false)")
    assert np.array_equal(moved, render_text("tinysvg-offset", "(Ellipse 5 3 green purple 3 -4 +1)"))


def test_compare_colors_rejects_blank_image_for_tiny_target():
    blank, mark = (render_text("tinysvg", f"(Rectangle 1 1 {fill} none 0)") for fill in ("none", "yellow"))
    assert tinysvg.TINYSVG.compare(blank, mark) == (0, False)


def test_draw_sketch_is_random_and_closest_to_its_program():
    language, rng = find_language("csg2d-sketch"), np.random.default_rng(0)
    ring, other = map(language.read, ("(- (Circle 6 8 8) (Circle 3 8 8))", "(Circle 6 8 8)"))
    first, second = language.imitate(ring, rng), language.imitate(ring, rng)
    assert not np.array_equal(first, second)
    assert first[64, 64] == first[64, 28] == 255
    assert language.compare(language.render(ring), first).score > language.compare(language.render(other), first).score
    assert not language.compare(language.render(other), first).solved


def test_block_relations_and_overlap():
    bar, post, corner = map(blocks.BLOCKS.read, ("(Block 4 1 0)", "(Block 3 1 1)", "(Block 2 3 3)"))
    assert (blocks.find_relations(bar, post), blocks.find_relations(post, bar)) == (["above"], ["below"])
    assert blocks.find_relations(post, corner) == ["not_connected"]
    assert blocks.find_relations(post, blocks.BLOCKS.read("(Block 1 2 2)")) == ["left"]
    crossed = render_text("blocks", "(+ (Block 4 0 1) (Block 3 1 0))")
    assert not blocks.BLOCKS.compare(crossed, np.where(crossed < 255, 0, 255).astype(np.uint8)).solved


def test_language_lookup_and_load_errors(tmp_path):
    assert find_language("TinySVG_offset") is tinysvg.TINYSVG_OFFSET
    with pytest.raises(InputError, match="did you mean 'csg2d'"):
        find_language("csg")
    with pytest.raises(InputError, match="there is no language"):
        find_language("examples/sticks.py")
    with pytest.raises(ProgramError, match="argument 5 of Quad must be angle"):
        render_text("csg2d", "(Quad 1 2 3 4 A)")
    sticks = (Path(__file__).parents[2] / "examples" / "sticks.py").read_text()
    for source, message in (
        ("1 / 0", "ZeroDivisionError"),
        ("", "must set LANGUAGE"),
        (sticks.replace('"sticks"', '"csg2d"'), "a name of its own"),
        (sticks.replace("np.array(picture)", "picture"), "render must return an array"),
        (sticks.replace("program.walk()", "program.run()"), "could not be drawn"),
    ):
        (tmp_path / "mine.py").write_text(source)
        with pytest.raises(InputError, match=message):
            load_language(str(tmp_path / "mine.py"))
    with pytest.raises(InputError, match="cannot read"):
        load_language(str(tmp_path / "absent.py"))
