import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image, ImageDraw

from scenelogic import InputError, draw, invert
from scenelogic.evaluation.drawings import compute_edge_error, sample_plain_image
from scenelogic.inversion.languages import blocks, compare_colors, compare_masks, csg2d
from scenelogic.inversion.languages.sketch import compare_outlines, draw_sketch
from scenelogic.inversion.vector.svg import render_svg

ROOT = Path(__file__).parents[2]
FIVE_SHAPES = "(- (+ (- (+ (Circle 6 5 6) (Quad B A 9 5 H)) (Quad 4 4 3 7 G)) (Circle 2 3 5)) (Circle 3 A B))"
RING = "(- (Circle 6 8 8) (Quad 8 8 4 4 G))"


@pytest.fixture(autouse=True)
def use_examples_copy(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def compute_iou(image, other):
    return np.sum((image > 127) & (other > 127)) / np.sum((image > 127) | (other > 127))


def test_invert_recovers_csg_program(run):
    assert run("draw", FIVE_SHAPES, "-o", "hard.png").exit_code == 0
    outcome = run("invert", "hard.png", "--language", "csg2d", "--json")
    result = json.loads(outcome.stdout)
    assert outcome.exit_code == 0 and result["solved"] and result["shapes"] <= 5 and result["nodes"] > 0
    assert re.fullmatch(r"(Circle|Quad|[-+() 0-9A-N])+", result["program"])
    assert csg2d.is_left_nested(csg2d.CSG2D.read(result["program"]))
    assert compare_masks(draw(result["program"]).picture, np.array(Image.open("hard.png"))).score > 0.999


def test_invert_keeps_polarity_of_mostly_white_rendering():
    program = "(- (Circle C 6 6) (Quad 9 9 3 3 H))"
    assert compute_iou(draw(invert(draw(program).picture).program).picture, draw(program).picture) > 0.99


@pytest.mark.parametrize(("paper", "ink"), [((255, 255, 255), (0, 0, 0)), ((10, 20, 90), (250, 200, 0))])
def test_invert_accepts_any_size_aspect_and_colours(paper, ink):
    coverage = draw(RING, size=(512, 470)).picture[..., None] / 255
    image = np.rint(coverage * ink + (1 - coverage) * paper).astype(np.uint8)
    result = invert(image)
    assert result.solved and result.program == RING and (result.spec.paper, result.spec.ink) == (paper, ink)
    assert np.abs(np.atleast_3d(result.drawing.picture).astype(int) - image).max() <= 1


def test_invert_reads_white_on_transparent_background():
    image = Image.new("RGBA", (128, 128), (255, 255, 255, 0))
    image.putalpha(Image.fromarray(draw(RING).picture))
    result = invert(image, "csg2d")
    assert result.program == RING and render_svg(result.drawing.to_svg())[64, [5, 32, 64], 3].tolist() == [0, 255, 0]


def test_invert_keeps_white_parts_of_transparent_logo():
    disc = draw("(Circle 6 8 8)", size=(256, 256)).picture
    white, black = (draw(RING, size=(256, 256), ink=ink).picture for ink in ("light", "dark"))
    assert [invert(np.dstack([plane] * 3 + [disc]), "csg2d").program for plane in (white, black)] == [RING, RING]


def test_invert_separates_noise_from_low_contrast_drawing():
    noise, ring = np.random.default_rng(0).normal(120, 4, (256, 256)), draw(RING, size=(256, 256)).picture / 255
    assert invert(noise.astype(np.uint8)).status == "blank"
    assert invert((120 + 10 * ring).astype(np.uint8)).program == RING
    assert invert((noise + 30 * ring).astype(np.uint8), "csg2d", seconds=0.5).shapes >= 2


def test_invert_does_not_solve_lighting_gradient():
    result = invert(np.tile(np.linspace(235, 195, 256).astype(np.uint8), (256, 1)), refine=True)
    assert not result.solved and "more than two tones" in result.reason


def test_invert_in_wrong_mode_suggests_correct_mode():
    outline = Image.new("L", (128, 128), 255)
    ImageDraw.Draw(outline).line([(0, 43), (27, 43), (27, 70)], fill=0)
    result = invert(outline, "csg2d", seconds=0.2)
    assert not result.solved and "try --sketch" in result.reason
    assert "leave out --sketch" in invert(draw(RING, size=(400, 400)).picture, sketch=True).reason


def test_invert_measures_single_shape_within_one_pixel():
    rng = np.random.default_rng(7)
    for _ in range(8):
        image, corners = sample_plain_image(rng)
        result = invert(image, refine=True)
        assert result.shapes == 1 and compute_edge_error(result.tree, corners, max(image.shape)) <= 1


def test_refine_solves_small_drawing_in_large_image():
    page = Image.new("RGB", (1500, 1100), "white")
    page.paste(Image.open("examples/bracket.png").convert("RGB").reduce(2), (900, 200))
    result = invert(page, refine=True, seconds=60)
    assert result.solved and result.shapes <= 7


def test_invert_fills_sketch_with_either_polarity():
    truth = draw(RING)
    sketch = draw_sketch(truth.program, np.random.default_rng(0))
    assert compute_iou(invert(sketch, sketch=True, seconds=60).drawing.picture, truth.picture) > 0.85
    assert compute_iou(invert(~sketch, sketch=True, ink="other", seconds=60).drawing.picture, ~truth.picture) > 0.85


def test_compare_outlines_tolerates_stroke_jitter():
    sketches = [draw_sketch(draw(RING).program, np.random.default_rng(seed)) for seed in range(20)]
    assert sum(compare_outlines(draw(RING).picture, sketch).solved for sketch in sketches) >= 15
    assert not any(compare_outlines(draw("(Circle 6 8 8)").picture, sketch).solved for sketch in sketches)


def test_ambiguous_sketch_is_not_solved():
    halved = np.full((128, 128), 255, np.uint8)
    halved[:, 63:65] = 0
    result = invert(halved, sketch=True, seconds=60)
    assert result.score > 0.9 and not result.solved and "either side" in result.reason
    assert invert(halved, sketch=True, ink="other", seconds=60).solved


@pytest.mark.parametrize(
    ("language", "program"),
    [
        ("tinysvg", "(Arrange h (Rectangle 8 5 red blue 4) (Move (Ellipse 6 7 yellow black 3) 4 2 true false) 3)"),
        ("tinysvg-offset", "(Arrange v (Ellipse 9 4 none green 5 -3 +4) (Rectangle 3 7 purple none 0 +0 -2) 7)"),
    ],
)
def test_invert_recovers_tinysvg_program(language, program):
    image = draw(program, language).picture
    result = invert(image, language, seconds=60)
    assert result.solved and result.shapes == 2 and result.steps[-1].program == result.tree
    assert compare_colors(draw(result.program, language).picture, image).solved
    assert "add a shape" in result.to_html()


def test_invert_is_deterministic_for_a_seed():
    sketch = draw_sketch(draw(FIVE_SHAPES).program, np.random.default_rng(0))
    assert len({invert(sketch, sketch=True, shapes=3, seconds=60, seed=5).program for _ in range(2)}) == 1


def test_poor_fit_is_not_solved(run):
    run("draw", FIVE_SHAPES, "-o", "hard.png")
    for limit in (["--shapes", "2"], ["--seconds", "0.000001"]):
        outcome = run("invert", "hard.png", "--language", "csg2d", "--json", *limit)
        result = json.loads(outcome.stdout)
        assert outcome.exit_code == 1 and not result["solved"] and result["reason"] and result["shapes"] <= 2
        drawn = draw(result["program"]).picture
        assert result["score"] == pytest.approx(compare_masks(drawn, draw(FIVE_SHAPES).picture).score, abs=1e-3)


def test_image_with_many_tones_is_never_solved():
    ramp = invert(np.tile(np.arange(256, dtype=np.uint8), (100, 1)), "csg2d")
    assert ramp.score > 0.99 and not ramp.solved and "more than two tones" in ramp.reason
    for settings in ({"language": "csg2d"}, {"sketch": True}, {"language": "tinysvg"}):
        assert not invert("examples/tabletop.png", seconds=0.1, **settings).solved


def test_blank_image_has_no_program_and_no_output(run):
    Image.new("RGB", (40, 30), "white").save("blank.png")
    outcome = run("invert", "blank.png", "--json", "-o", "out.svg", "--report", "out.html")
    result = json.loads(outcome.stdout)
    assert outcome.exit_code == 1 and (result["status"], result["program"], result["solved"]) == ("blank", None, False)
    assert not Path("out.svg").exists() and "blank" in Path("out.html").read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("draw '(Circle 3 8)' -o out.png", "Circle takes"),
        ("draw '(Circel 3 8 8)' -o out.png", "did you mean 'Circle'"),
        ("draw '(+ (Circle 3 8 8)' -o out.png", "expected ')'"),
        ("draw '(Circle 3 8 8)' -o out.png --size 0x5", "from 1 to"),
        ("draw '(Circle 3 8 8)' -o out.png --size big", "640x480"),
        ("draw '(Circle 3 8 8)' -o out.png -o out.pdf", "cannot tell what to write"),
        ("draw '(Block 1 0 0)' --language blocks -o out.scad", "only csg2d"),
        ("invert examples/key.png -o examples/key.png", "already an input"),
        ("invert examples/key.png --language svg", "no language"),
        ("invert examples/key.png --seconds nan", "--seconds"),
        ("invert examples/key.png --shapes 0", "--shapes"),
        ("invert examples/key.png --language tinysvg --refine", "is for csg2d"),
        ("invert examples/key.png --language blocks --search refitting", "no refitting"),
        ("invert missing.png", "cannot read"),
        ("invert", "give one of"),
    ],
)
def test_invalid_input_prints_one_line_error(run, command, message):
    outcome = run(*shlex.split(command))
    assert outcome.exit_code == 2 and message in outcome.stderr and outcome.stderr.count("\n") == 1
    assert not list(Path().glob("out.*"))


def test_batch_continues_after_invalid_line(run):
    lines = [
        {"image": "key.png"},
        {"image": "gone.png"},
        {"image": "key.png", "language": "x.py"},
        {"image": "key.png"},
    ]
    Path("examples/batch.jsonl").write_text("\n".join(map(json.dumps, lines)))
    outcome = run("invert", "--batch", "examples/batch.jsonl")
    rows = [json.loads(line) for line in outcome.stdout.splitlines()]
    assert outcome.exit_code == 2 and [row["status"] for row in rows] == ["ok", "error", "error", "ok"]
    assert rows[0]["program"] == rows[3]["program"] and "no language" in rows[2]["reason"]


def test_draw_with_fold_ignores_nesting():
    nested = "(- (Circle 6 8 8) (+ (Circle 4 8 8) (Circle 2 8 8)))"
    assert (draw(nested).picture[64, 64], draw(nested, fold=True).picture[64, 64]) == (0, 255)


def test_svg_and_scad_use_output_scale():
    drawing = draw("(- (Quad 8 4 A 3 H) (+ (Circle 1.5 8 4) (Circle 0 1 1)))", size=(256, 160), ink="dark")
    svg = ElementTree.fromstring(drawing.to_svg())
    paper, bar, mask, hole = svg
    assert (svg.get("viewBox"), paper.get("fill"), hole.get("fill")) == ("0 0 256 160", "#ffffff", "#ffffff")
    assert [bar.get(name) for name in ("x", "y", "width", "transform")] == ["48", "40", "160", "rotate(45 128 64)"]
    assert [element.get("r") for element in mask] == ["24"] and hole.get("mask") == f"url(#{mask.get('id')})"
    assert "translate([128, 96]) rotate(-45) square([160, 48], center = true);" in drawing.to_scad()


def test_to_svg_supports_every_language():
    line, flat = ElementTree.fromstring(draw("(Ellipse 4 0 red blue 6)", "tinysvg").to_svg())[::-1]
    assert (line.get("d"), line.get("stroke-width"), flat.get("fill")) == ("M100 112l24 0", "3", "#ffffff")
    assert draw("(Block 4 1 2)", "blocks").to_svg().count("h20v20") == 3
    assert 'd="M20 40h60v1h-60z' in draw("(Block 4 1 2)", replace(blocks.BLOCKS, name="mine")).to_svg()
    with pytest.raises(InputError, match="only csg2d"):
        draw("(Block 4 1 2)", "blocks").to_scad()


def test_eval_drawings_scores_directory(run):
    Path("data/csg2d").mkdir(parents=True)
    draw(FIVE_SHAPES).save("data/csg2d/0.png")
    metrics = json.loads(
        run("eval", "drawings", "--data", "data", "--only", "csg2d", "--only", "plain", "--limit", "1", "--json").stdout
    )
    assert metrics["csg2d"]["solved_within_limits"]["right"] == metrics["plain"]["one_shape"]["right"] == 1


def test_report_shows_search_steps(run):
    run("invert", "examples/bracket.png", "--refine", "--report", "bracket.html")
    assert "edit by edit" in Path("bracket.html").read_text()
