"""`invert` in the vector language, on images that are drawn from SVG or by Pillow."""

import io
import json
from pathlib import Path

import cv2
import ezdxf
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from scenelogic import InputError, draw, invert
from scenelogic.evaluation.vector_drawings import count_text_numbers, has_same_outline, sample_part
from scenelogic.formats.pictures import read_picture
from scenelogic.inversion.vector.elements import read_element
from scenelogic.inversion.vector.svg import render_svg
from scenelogic.inversion.vectorizing.photos import classify_image
from scenelogic.inversion.vectorizing.verification import verify_canvas

EXAMPLES = Path(__file__).parents[2] / "examples"
LOGO = '<circle cx="101" cy="97" r="70" fill="#1b3a6b"/><rect x="121" y="71" width="110" height="50" fill="#f2a900"/>'
WASHER = (
    '<path fill-rule="evenodd" d="M30 100a70 70 0 1 0 140 0a70 70 0 1 0-140 0m45 0a25 25 0 1 0 50 0a25 25 0 1 0-50 0"/>'
)


def render_rgba(body, scale=1):
    size = f'width="{256 * scale}" height="{200 * scale}" viewBox="0 0 256 200"'
    return render_svg(f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{body}</svg>')


def render_rgb(body, scale=1):
    return read_picture(render_rgba(body, scale))


def compute_error(result, image):
    return np.mean((result.drawing.picture / 255 - image / 255) ** 2)


def list_operators(result):
    return [node.name for _, node in result.tree.walk() if node.args]


def test_covered_circle_is_completed():
    result = invert(render_rgb(LOGO))
    assert result.solved and result.to_json()["numbers"] == 9
    assert result.program.splitlines()[1:6] == [
        "fill(#1b3a6b) {",
        "  circle(x=101, y=97, r=70)",
        "}",
        "fill(#f2a900) {",
        "  rect(x=176, y=96, width=110, height=50)",
    ]


def test_regions_are_joined_under_a_stripe():
    result = invert(
        render_rgb('<circle cx="128" cy="100" r="80" fill="red"/><path d="M20 90h216v20H20z" fill="blue"/>')
    )
    assert result.solved and list_operators(result) == ["canvas", "fill", "circle", "fill", "rect"]


@pytest.mark.parametrize("seed", range(4))
def test_repeated_holes_become_one_loop(seed):
    image = sample_part(np.random.default_rng(seed))
    result = invert(image)
    assert result.solved and has_same_outline(result.drawing.picture, image)
    assert count_text_numbers(result.program) == result.to_json()["numbers"] <= 22


def test_irregular_hole_is_not_moved_into_a_row():
    holes = "".join(f'<circle cx="{x}" cy="100" r="6" fill="white"/>' for x in (40, 70, 100, 130, 160, 192))
    image = render_rgb(f'<rect x="20" y="75" width="200" height="50"/>{holes}')
    result = invert(image)
    assert "linear(count=5, dx=30)" in result.program and "circle(x=192, y=100, r=6)" in result.program


def test_holes_rounded_to_whole_pixels_become_one_loop():
    image = Image.new("L", (300, 200), 255)
    pen = ImageDraw.Draw(image)
    pen.rectangle((10, 10, 290, 190), fill=0)
    for row, column in np.ndindex(3, 5):
        x, y = 50 + 47.3 * column, 45 + 52.6 * row
        pen.ellipse((x - 8, y - 8, x + 8, y + 8), fill=255)
    result = invert(image)
    assert result.solved and list_operators(result) == ["canvas", "fill", "rect", "hole", "grid", "circle"]


def test_open_stroke_is_not_a_copy_of_a_closed_one():
    pen = 'fill="none" stroke="black" stroke-width="2" stroke-linecap="round"'
    image = render_rgb(f'<circle cx="50" cy="100" r="7" {pen}/><path d="M106.3 97a7 7 0 1 0 0 6" {pen}/>')
    result = invert(image)
    assert result.solved and has_same_outline(result.drawing.picture, image)


def test_gear_and_heart_become_symmetric_paths():
    teeth = "".join(f'<path d="M120 12h16v30h-16z" transform="rotate({40 * i} 128 100)"/>' for i in range(9))
    gear = invert(render_rgb(f'<circle cx="128" cy="100" r="70"/>{teeth}'))
    assert gear.solved and "polar_path(count=9, x=128, y=100)" in gear.program and gear.to_json()["numbers"] <= 14
    image = render_rgb('<path d="M128 60C160 0 260 60 128 180C-4 60 96 0 128 60" fill="#dd2e44"/>')
    heart = invert(image)
    assert "mirror_x_path(x=128)" in heart.program and compute_error(heart, image) < 1e-4


def test_outline_becomes_stroke():
    image = render_rgb('<path d="M30 170V80L128 20 226 80V170Z" fill="none" stroke="black" stroke-width="3"/>')
    result = invert(image)
    assert result.solved and list_operators(result) == ["canvas", "fill", "stroke", "polygon"]
    assert "stroke" in invert(EXAMPLES / "house-sketch.png", "vector").program


@pytest.mark.parametrize("color", ["black", "white", "#ff000080"])
def test_transparency_is_kept(color):
    image = render_rgba(f'<g fill="{color}">{WASHER}</g>')
    result = invert(image)
    drawn = render_svg(result.drawing.to_svg())
    assert result.solved and result.shapes == 2 and drawn[100, [100, 5], 3].tolist() == [0, 0]
    assert np.abs(drawn[100, 50].astype(int) - image[100, 50]).max() <= 2


def compress_jpeg(image):
    Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG", quality=60)
    return Image.open(buffer)


def simulate_scan(image):
    blurred = np.array(Image.fromarray(image).filter(ImageFilter.GaussianBlur(1.2)))
    lighting = np.linspace(0.95, 0.75, image.shape[1])[:, None]
    return (blurred * lighting + np.random.default_rng(0).normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8)


def resize_with_ringing(image):
    return Image.fromarray(cv2.resize(image, None, fx=3, fy=3)).resize(image.shape[1::-1], Image.Resampling.LANCZOS)


@pytest.mark.parametrize("degrade", [compress_jpeg, simulate_scan, resize_with_ringing])
def test_degraded_image_gives_the_same_shapes(degrade):
    result = invert(degrade(render_rgb(LOGO)))
    assert result.solved and list_operators(result) == ["canvas", "fill", "circle", "fill", "rect"]


def test_jpeg_keeps_a_faint_colour():
    result = invert(compress_jpeg(render_rgb('<rect x="20" y="120" width="200" height="70" fill="#f1f1f1"/>' + LOGO)))
    assert result.solved and result.shapes == 3


def test_aliased_shapes_are_primitives():
    image = Image.new("1", (300, 200), 1)
    ImageDraw.Draw(image).rounded_rectangle((21, 33, 270, 170), 20, fill=0)
    ImageDraw.Draw(image).ellipse((100, 60, 180, 140), fill=1)
    result = invert(image)
    assert result.solved and list_operators(result) == ["canvas", "fill", "rect", "hole", "circle"]


def test_large_image_keeps_a_pinhole():
    result = invert(render_rgb('<path d="M21 23h200v150H21z"/><circle cx="90" cy="90" r="0.3" fill="white"/>', 6))
    assert result.solved and "rect(x=726, y=588, width=1200, height=900)" in result.program and result.shapes == 2


def test_higher_tolerance_gives_fewer_numbers_and_more_error():
    angles = np.linspace(0, 2 * np.pi, 400)
    points = (70 + 9 * np.sin(3 * angles) + 5 * np.sin(7 * angles + 1)) * np.exp(1j * angles) + 128 + 100j
    image = render_rgb(f'<polygon points="{" ".join(f"{point.real},{point.imag}" for point in points)}"/>')
    tight, loose = (invert(image, tolerance=tolerance) for tolerance in (1, 4))
    assert loose.to_json()["numbers"] < 0.7 * tight.to_json()["numbers"]
    assert tight.solved and compute_error(tight, image) < compute_error(loose, image)


@pytest.mark.parametrize(
    "change",
    [
        '<circle cx="90" cy="90" r="1.6" fill="white"/>',
        '<path d="M121 69h110v3H121z" fill="#f2a900"/>',
        '<path d="M200 150h30v30h-30z" fill="#eee"/>',
    ],
    ids=["pinhole", "edge", "faint"],
)
def test_verification_finds_small_differences(change):
    program = "canvas(256, 200, white) fill(#1b3a6b) { circle(101, 97, 70) } fill(#f2a900) { rect(176, 96, 110, 50) }"
    canvas, palette = read_element(draw(program).program), np.array([[255, 255, 255], [27, 58, 107], [242, 169, 0]])
    assert "differs" in verify_canvas(canvas, palette, render_rgb(LOGO + change), 1, 1)[1]
    assert verify_canvas(canvas, palette, np.roll(render_rgb(LOGO), 1, axis=0), 1, 1)[1] is None


def test_timeout_gives_faithful_polygons():
    result = invert(render_rgb(LOGO), "vector", seconds=1e-6)
    assert (
        result.solved and set(list_operators(result)) == {"canvas", "fill", "polygon"} and "time ran out" in str(result)
    )


def test_photo_has_no_program(run, tmp_path):
    outcome = run("invert", EXAMPLES / "coffee.jpg", "--json", "-o", tmp_path / "out.svg")
    result = json.loads(outcome.stdout)
    assert outcome.exit_code == 1 and (result["status"], result["solved"]) == ("no_program", False)
    assert "not a drawing" in result["reason"] and not (tmp_path / "out.svg").exists()


def test_shaded_object_on_a_plain_background_has_no_program():
    photo = cv2.resize(cv2.cvtColor(read_picture(EXAMPLES / "coffee.jpg"), cv2.COLOR_RGB2GRAY), (300, 200))
    image = np.pad(photo // 2, 100, constant_values=255)
    assert classify_image(np.dstack([image] * 3)) == "textured"
    assert invert(image, "vector").status == "no_program"


@pytest.mark.parametrize(
    ("program", "name"),
    [
        ("(- (Circle 6 8 8) (Quad 8 8 4 4 H))", "csg2d"),
        ("(- (Circle 5.7 8 8) (Quad 8 8 4 4 H))", "vector"),
        ("(Arrange h (Rectangle 8 5 red blue 4) (Ellipse 6 7 yellow black 3) 3)", "tinysvg"),
        ("(+ (Block 4 1 2) (Block 3 4 1))", "blocks"),
    ],
)
def test_default_language_is_vector_unless_another_fits_exactly(program, name):
    result = invert(draw(program).picture, seconds=60)
    assert result.solved and result.language.name == name


def test_command_writes_every_format_and_draw_reads_edits(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(render_rgba(WASHER)).save("washer.png")
    outputs = [argument for suffix in ("svg", "dxf", "scad", "txt") for argument in ("-o", f"washer.{suffix}")]
    assert run("invert", "washer.png", "--width", "128mm", "--report", "washer.html", *outputs).exit_code == 0
    assert [circle.dxf.radius for circle in ezdxf.readfile("washer.dxf").modelspace()] == [35, 12.5]
    assert "hole1_radius = 12.5;" in Path("washer.scad").read_text() and "cut holes" in Path("washer.html").read_text()
    Path("washer.txt").write_text(Path("washer.txt").read_text().replace("r=25", "r=40"))
    assert run("draw", "washer.txt", "-o", "edited.png").exit_code == 0
    assert np.array(Image.open("edited.png"))[100, [135, 145], 3].tolist() == [0, 255]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tolerance": 0}, "--tolerance must be"),
        ({"language": "csg2d", "width": 10}, "--width is for vector"),
        ({"language": "vector", "sketch": True}, "--sketch is for"),
    ],
)
def test_invalid_setting_raises_error(settings, message):
    with pytest.raises(InputError, match=message):
        invert(EXAMPLES / "key.png", **settings)


def test_eval_drawings_compares_with_vtracer(run, tmp_path):
    pytest.importorskip("vtracer")
    (tmp_path / "emoji").mkdir()
    Image.fromarray(render_rgb(LOGO)).save(tmp_path / "emoji" / "logo.png")
    arguments = "--data", tmp_path, "--only", "emoji", "--only", "repeats", "--limit", 1, "--json"
    metrics = json.loads(run("eval", "drawings", *arguments).stdout)
    assert metrics["emoji"]["median_error_over_vtracer"] < 1 and metrics["repeats"]["right_and_short"]["right"] == 1
