"""The vector language's syntax, and its exports as resvg, ezdxf and OpenSCAD read them."""

import io
import math
import re
import shutil
import subprocess
from xml.etree import ElementTree

import cv2
import ezdxf
import ezdxf.path
import numpy as np
import pytest
from fuzzing import damaged_text, done_or_refused, fuzzed
from PIL import Image

from scenelogic import InputError, draw
from scenelogic.errors import ProgramError
from scenelogic.inversion.vector.svg import render_svg

FLANGE = """canvas(width=200, height=160)
fill(#1b3a6b) {
  circle(x=100, y=70, r=60)
  hole {
    rect(x=100, y=70, width=40, height=20, r=5)
    polar(count=6, x=100, y=70) {
      circle(x=145, y=70, r=6)
    }
  }
}"""
SHAPES = """
canvas(300, 200)
rect(40, 30, 50, 24, r=8, angle=30); ellipse(110, 30, 12, 24, angle=20)
polygon([150, 10], [190, 20], [160, 50])
mirror_x(250) { path { arc(240, 10, 100) quad(245, 40, 235, 50) line(215, 45) } }
mirror_x_path(40) { move(40, 80) curve(55, 60, 85, 85, 40, 115) }
mirror_y_path(95) { move(90, 85) arc(130, 90, 120) }
polar_path(5, 175, 95) { line(175, 70) arc(182, 86, -60) }
polar(3, 215, 120, step=-40) { rect(270, 120, 20, 8) }
grid(3, 2, 20, 25) { circle(15, 145, 7) }
mirror_y(165) { linear(3, 22, 4) { polygon([85, 135], [100, 140], [88, 150]) } }
"""
STROKES = """
stroke(6) { path { move(170, 150) arc(220, 150, -150) line(230, 185) } circle(270, 165, 18) }
hole { rect(100, 30, 150, 6) }
"""


def render_mask(svg):
    return render_svg(svg)[..., 3] >= 128


def assert_same_edges(mask, expected):
    assert not cv2.erode((mask != expected).view(np.uint8), np.ones((2, 2), np.uint8)).any()
    assert np.sum(mask != expected) < 0.06 * expected.sum()


def test_text_round_trips_and_accepts_positional_arguments():
    assert str(draw(FLANGE)) == FLANGE
    terse = "// A flange\r\ncanvas(200,160);fill(#1b3a6b){circle(100,70,r=60) hole{rect(100,70,40,20,5)"
    assert str(draw(terse + "polar(6,100,70){circle(r=6,x=145,y=70)}}}")) == FLANGE
    assert draw(str(draw(SHAPES + STROKES))).program == draw(SHAPES + STROKES).program


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("circel(1, 2, 3)", "at line 2: unknown operator 'circel'.*'circle'"),
        ("circle(1, 2)", "lacks r"),
        ("circle(1, 2, 3, 4)", "more arguments"),
        ("circle(1, 2, x=3)", "given twice"),
        ("circle(1, 2, r=-3)", "must not be negative"),
        ("circle(1, 2, nan)", "must be number"),
        ("fill(redd) { circle(1, 2, 3) }", "must be color"),
        ("fill(red) { circle(1, 2, 3)", "expected '}'"),
        ("line(1, 2)", "must be shape"),
        ("path { }", "no segments"),
        ("path { line(1, 2) arc(3, 4, 360) }", "between -360 and 360"),
        ("polygon([1, 2], [3, 4])", "at least 3"),
        ("polar(2.5, 0, 0) { circle(1, 2, 3) }", "positive integer"),
        ("circle(5, 5, 5) linear(2, 4) { hole { circle(1, 2, 3) } }", "a hole cuts the shapes before it"),
        ("grid(9999, 9999, 1, 1) { circle(1, 2, 3) }", "expand to more than"),
    ],
)
def test_invalid_program_raises_error_with_cause(body, message):
    with pytest.raises(ProgramError, match=message):
        draw(f"canvas(10, 10)\n{body}")


@fuzzed(60)
def test_damaged_program_is_drawn_or_rejected(random):
    text = SHAPES + STROKES
    start, end = random.choice([match.span() for match in re.finditer(r"\d+", text)])
    swapped = text[:start] + random.choice(["0", "-1", "0.0001", "359.999", "9999999"]) + text[end:]
    with done_or_refused():
        drawing = draw(random.choice([swapped, damaged_text(random, text, text.split())]), "vector", size=(30, 20))
        assert drawing.picture.shape == (20, 30, 3) and "drawing();" in drawing.to_scad()


def test_svg_has_native_elements_and_transparent_holes(tmp_path):
    svg = draw(FLANGE).to_svg()
    tags = [element.tag.partition("}")[2] for element in ElementTree.fromstring(svg).iter()]
    assert tags.count("circle") == 7 and "path" not in tags
    pixels = render_svg(svg)
    assert pixels[40, 100].tolist() == [0x1B, 0x3A, 0x6B, 255] and pixels[70, [100, 145, 55, 5], 3].tolist() == [0] * 4
    draw(FLANGE).save(tmp_path / "flange.png")
    assert np.array_equal(Image.open(tmp_path / "flange.png"), pixels)


def test_hole_cuts_only_earlier_shapes_of_its_block():
    program = "canvas(9, 3, blue) fill(red) { rect(3, 1.5, 6, 3) } fill(lime) { rect(4.5, 1.5, 9, 3) %s } %s"
    hole = "hole { rect(3, 1.5, 6, 3) }"
    assert draw(program % (hole, "")).picture[1, 1].tolist() == [255, 0, 0]
    assert draw(program % ("", hole)).picture[1, 1].tolist() == [0, 0, 255]


def test_dxf_has_true_circles_and_arcs_in_millimetres():
    document = ezdxf.read(io.StringIO(draw(FLANGE, width="10cm").to_dxf()))
    space = document.modelspace()
    outer, first_hole, *others = space.query("CIRCLE")
    assert document.units == ezdxf.units.MM and not document.audit().has_errors and len(others) == 5
    assert (*outer.dxf.center.vec2, outer.dxf.radius, first_hole.dxf.radius) == pytest.approx((50, 45, 30, 3))
    (slot,) = space.query("LWPOLYLINE[layer=='holes']")
    radii = [entity.dxf.radius for entity in slot.virtual_entities() if entity.dxftype() == "ARC"]
    assert slot.closed and radii == pytest.approx([2.5] * 4)


def test_dxf_outlines_match_svg():
    drawing = draw(SHAPES)
    outlines = np.zeros((200, 300), np.uint8)
    for entity in ezdxf.read(io.StringIO(drawing.to_dxf())).modelspace():
        points = [(point.x - 0.5, 199.5 - point.y) for point in ezdxf.path.make_path(entity).flattening(0.05)]
        cv2.polylines(outlines, [np.rint(points).astype(np.int32)], False, 1)
    kernel = np.ones((3, 3), np.uint8)
    edges = (cv2.morphologyEx(render_svg(drawing.to_svg())[..., 3], cv2.MORPH_GRADIENT, kernel) > 0).view(np.uint8)
    assert np.all(outlines <= cv2.dilate(edges, kernel)) and np.all(edges <= cv2.dilate(outlines, kernel, iterations=2))


def test_scad_has_loops_and_named_parameters():
    source = draw(FLANGE, width=100).to_scad()
    assert "polar1_count = 6;" in source and "hole2_radius = 3;" in source
    assert "for (i = [0 : polar1_count - 1])" in source and source.count("circle(r = hole2_radius)") == 1


@pytest.mark.skipif(not shutil.which("openscad"), reason="OpenSCAD is not installed")
def test_openscad_output_matches_svg(tmp_path):
    drawing = draw(SHAPES + STROKES)
    drawing.save(tmp_path / "in.scad")
    subprocess.run(["openscad", "--hardwarnings", "-o", "out.svg", "in.scad"], cwd=tmp_path, check=True)
    outline = ElementTree.parse(tmp_path / "out.svg").find("{*}path").get("d")
    head = '<svg xmlns="http://www.w3.org/2000/svg" width="300" height="200" viewBox="0 -200 300 200">'
    assert_same_edges(render_mask(f'{head}<path d="{outline}"/></svg>'), render_mask(drawing.to_svg()))


def test_size_and_width_scale_the_canvas():
    assert np.sum(render_mask(draw("canvas(20, 10) circle(5, 5, 5)", size=(200, 200)).to_svg())) == pytest.approx(
        math.pi * 50**2, rel=0.01
    )
    root = ElementTree.fromstring(draw(FLANGE, width="4 in").to_svg())
    assert (root.get("width"), root.get("height"), root.get("viewBox")) == ("101.6mm", "81.28mm", "0 0 200 160")
    with pytest.raises(InputError, match="such as 120mm"):
        draw(FLANGE, width="12 feet")


@pytest.mark.parametrize(
    ("program", "name"),
    [
        ("(Circle 3 8 8)", "csg2d"),
        ("(Ellipse 4 4 red blue 6)", "tinysvg"),
        ("(Ellipse 2 2 none red 8 -8 +3)", "tinysvg-offset"),
        ("(Block 4 1 2)", "blocks"),
        (FLANGE, "vector"),
    ],
)
def test_draw_detects_language(program, name):
    assert draw(program).language.name == name
