"""Uploaded SVG, DXF and OpenSCAD files become the image that they describe."""

import cv2
import ezdxf
import numpy as np
import pytest
import shapely
from fuzzing import damaged_text, done_or_refused, fuzzed

from scenelogic import InputError, draw
from scenelogic.formats.pictures import read_picture, write_picture
from scenelogic.web.vector.dxf import read_dxf
from scenelogic.web.vector.raster import rasterize_drawing
from scenelogic.web.vector.scad import read_scad

SHAPES = """
canvas(300, 200)
fill(#1b3a6b) {
  rect(40, 30, 50, 24, r=8, angle=30); ellipse(110, 30, 12, 24, angle=20)
  mirror_x(250) { path { arc(240, 10, 100) quad(245, 40, 235, 50) line(215, 45) } }
  mirror_x_path(40) { move(40, 80) curve(55, 60, 85, 85, 40, 115) }
  polar_path(5, 175, 95) { line(175, 70) arc(182, 86, -60) }
  grid(3, 2, 20, 25) { circle(15, 145, 7) }
  mirror_y(165) { linear(3, 22, 4) { polygon([85, 135], [100, 140], [88, 150]) } }
  hole { rect(100, 30, 150, 6) }
}
fill(red) { polar(3, 215, 120, step=-40) { rect(270, 120, 20, 8) } circle(185, 100, 12) }
"""
STROKES = "stroke(6) { path { move(170, 150) arc(220, 150, -150) line(230, 185) } circle(270, 165, 18) }"
KEY = "(- (+ (+ (Circle 3 4 8) (Quad A 8 A 2 G)) (Quad D A 2 2 H)) (Circle 1 4 8))"


def crop_to_content(pixels):
    rows, columns = np.nonzero(pixels.min(axis=2) < 128)
    cropped = pixels[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    return cv2.resize(cropped, (300, 200), interpolation=cv2.INTER_AREA).astype(int)


@pytest.mark.parametrize(
    ("program", "suffix"),
    [(SHAPES + STROKES, "scad"), (KEY, "scad"), (SHAPES, "dxf"), (SHAPES + STROKES, "svg")],
    ids=["vector-scad", "csg-scad", "dxf", "svg"],
)
def test_exported_drawing_is_read_back(tmp_path, program, suffix):
    drawing = draw(program, size=(900, 900), **({"ink": "dark"} if program == KEY else {}))
    drawing.save(source := tmp_path / f"a.{suffix}")
    rasterize_drawing(source, tmp_path / "a.png")
    difference = crop_to_content(read_picture(tmp_path / "a.png")) - crop_to_content(read_picture(drawing.picture))
    assert (np.abs(difference) > 128).mean() < 0.002


@pytest.mark.parametrize(("suffix", "expected"), [("svg", "50mm"), ("dxf", "44.000mm"), ("scad", "44.000mm")])
def test_physical_width_is_read_back(tmp_path, suffix, expected):
    """The image of a DXF or OpenSCAD file has a margin of 5%."""
    for width in (None, "5cm"):
        draw("canvas(100, 50) rect(50, 25, 80, 20)", width=width).save(source := tmp_path / f"{width}.{suffix}")
        assert rasterize_drawing(source, tmp_path / "a.png") == (width and expected)


def test_edited_scad_variable_changes_the_drawing():
    source = draw("canvas(40, 40) rect(20, 20, 30, 30) hole { circle(20, 20, 5) }").to_scad()
    (layer,) = read_scad(source.replace("hole1_radius = 5;", "hole1_radius = 2 * 5;"))
    assert layer.region.area == pytest.approx(900 - np.pi * 100, rel=1e-3)


def test_scad_modules_defaults_and_extrusions_are_interpreted():
    (layer,) = read_scad("""
        module plate(size = [40, 20], holes = 2) { /* a comment */
          difference() { square(size); for (i = [1 : holes]) if (i != 2) translate([10 * i, 10]) children(); }
        }
        linear_extrude(height = 3) mirror([1, 0]) plate(holes = 3) circle(d = 2 * sqrt(2), $fn = 4);
        %cube(9);
    """)
    assert layer.region.bounds == (-40, 0, 0, 20) and layer.region.area == pytest.approx(800 - 2 * 4)


def test_dxf_segments_are_joined_and_inner_outlines_are_holes(tmp_path):
    document, corners = ezdxf.new(), [(0, 0), (40, 0), (40, 20), (0, 20)]
    for start, end in zip(corners, [*corners[1:], (0, 1e-6)], strict=True):
        document.modelspace().add_line(start, end)
    document.modelspace().add_circle((10, 10), 5)
    document.saveas(tmp_path / "a.dxf")
    area = shapely.union_all([layer.region for layer in read_dxf(tmp_path / "a.dxf")[0]]).area
    assert area == pytest.approx(800 - np.pi * 25, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.svg", "not a drawing", "cannot read a.svg as SVG"),
        ("a.dxf", "not a drawing", "cannot read a.dxf as DXF"),
        ("a.scad", "circle(1);\ncircle(2", "line 2: expected ','"),
        ("a.scad", "cube(1);", "the module cube is not supported"),
        ("a.scad", "include <other.scad>", "other files cannot be included"),
        ("a.scad", "module a() a(); a();", "nested too deeply"),
        ("a.scad", "for (i = [0 : 1e12]) circle(i);", "limit of 5,000,000 steps"),
        ("a.scad", "x = 1;", "draws nothing"),
    ],
)
def test_invalid_vector_file_names_its_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        rasterize_drawing(tmp_path / name, tmp_path / "a.png")


@fuzzed(25)
def test_damaged_scad_is_drawn_or_rejected(tmp_path, random):
    source = draw(SHAPES + STROKES).to_scad()
    (tmp_path / "a.scad").write_text(damaged_text(random, source, source.split()), "utf-8", "replace")
    with done_or_refused():
        rasterize_drawing(tmp_path / "a.scad", tmp_path / "a.png")


def test_svg_cannot_embed_a_file_of_the_server(tmp_path):
    write_picture(np.full((8, 8, 3), (255, 0, 0), np.uint8), private := tmp_path / "private.png")
    (source := tmp_path / "a.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:x="http://www.w3.org/1999/xlink" viewBox="0 0 20 10">'
        f'<image x:href="{private}" width="10" height="10"/><defs><rect id="r" width="10" height="10" fill="blue"/>'
        '</defs><use x:href="#r" x="10"/></svg>'
    )
    rasterize_drawing(source, tmp_path / "a.png")
    pixels = read_picture(tmp_path / "a.png")
    assert pixels.shape == (512, 1024, 3) and pixels[256, [256, 768]].tolist() == [[255, 255, 255], [0, 0, 255]]
