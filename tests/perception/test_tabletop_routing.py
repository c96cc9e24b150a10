"""Frames, captions and tints do not change a tabletop's scene, and uncertain routing lowers confidence."""

import io
from dataclasses import replace

import cv2
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from scenelogic import InputError, Options, SceneTable, ask, check, see
from scenelogic.evaluation.clevr_copies import EQUIVALENT_COPIES, FADED_COPIES, compress_jpeg
from scenelogic.formats.scenes import scene_from_json, scene_to_json
from scenelogic.perception.photo.colors import estimate_colors
from scenelogic.perception.routing import NotTabletopError
from scenelogic.perception.tabletop.floor_regions import find_floor_regions
from scenelogic.perception.tabletop.parser import TabletopParser
from scenelogic.rendering.tabletop import render
from scenelogic.scene import Box, Pose, Scene, SceneObject, tabletop
from scenelogic.worlds.tabletop import sample_scene


def describe_objects(scene):
    return sorted(scene.describe(member) for member in scene.present)


def assert_same_scene(copy, demo):
    scene = see(copy)
    assert (scene.source, describe_objects(scene)) == ("tabletop", describe_objects(see(demo)))
    answer = ask(scene, "Is there a red thing?")
    assert answer.answer == "yes" and answer.confidence > 0.9
    assert ask(scene, "How many cubes that are behind the cylinder are large?").answer == "2"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", EQUIVALENT_COPIES)
def test_equivalent_copy_has_same_scene(demo, name, seed):
    assert_same_scene(EQUIVALENT_COPIES[name](Image.open(demo), np.random.default_rng(seed)), demo)


@pytest.mark.parametrize("seed", [11, 27])
def test_squeezed_solids_are_not_read_as_stacks(seed):
    scene = sample_scene(np.random.default_rng(seed))
    assert describe_objects(see(Image.fromarray(render(scene).picture).resize((224, 224)))) == describe_objects(scene)


def plot_with_axes(image):
    figure, buffer = Figure(), io.BytesIO()
    figure.subplots().imshow(image)
    figure.suptitle("Sample 17")
    figure.savefig(buffer, format="png")
    return Image.open(buffer)


@pytest.mark.parametrize(
    "transform",
    [
        plot_with_axes,
        lambda image: ImageOps.expand(image, 4, "black"),
        lambda image: ImageOps.expand(image, 60, (112, 112, 112)),
        lambda image: compress_jpeg(ImageOps.expand(ImageOps.expand(image, 3, "red"), 30, "white"), 70),
        lambda image: ImageOps.pad(Image.blend(image, Image.new("RGB", image.size, "orange"), 0.2), (600, 600)),
        lambda image: ImageEnhance.Brightness(image).enhance(0.5),
    ],
    ids=["figure", "thin border", "floor-colored border", "nested borders", "tinted letterbox", "dark"],
)
def test_combined_changes_keep_scene(demo, transform):
    assert_same_scene(transform(Image.open(demo)), demo)


def test_boxes_include_frame_offset(demo):
    framed = ImageOps.expand(Image.open(demo), (100, 30, 10, 70), "white")
    assert [region[:4] for region in find_floor_regions(np.asarray(framed))] == [(100, 30, 580, 350)]
    expected = np.array([member.box for member in see(demo).objects]) + np.array([100, 30, 100, 30])
    assert np.array([member.box for member in see(framed).objects]) == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize("name", FADED_COPIES)
def test_faded_copy_has_no_confident_colors(demo, name):
    scene = see(FADED_COPIES[name](Image.open(demo), np.random.default_rng(0)))
    assert scene.source == "tabletop" and ask(scene, "How many cubes are there?").answer == "4"
    assert ask(scene, "Is there a red cube?").answer in ("yes", None)
    assert ask(scene, "What color is the leftmost cube?").confidence < (0.9 if "50" in name else 0.6)


def render_solids(*descriptions, camera=tabletop.CAMERA):
    objects = []
    for index, description in enumerate(descriptions):
        values = dict(zip(("size", "color", "material", "shape"), description.split(), strict=True))
        extent = tabletop.EXTENTS[values["size"]]
        objects.append(
            SceneObject.certain(index, values, Pose((1.7 * index - 1, index - 1, extent / 2), (extent,) * 3))
        )
    return render(Scene(objects, tabletop.VOCABULARY, tabletop.FRAME, camera=camera)).picture


def test_gray_objects_are_not_classified_as_faded():
    answer = ask(render_solids("large gray rubber cube", "small gray metal sphere"), "What color is the cube?")
    assert answer.answer == "gray" and answer.confidence > 0.9


def test_faded_photo_is_not_confidently_gray():
    image = Image.new("RGB", (200, 200), (90, 140, 70))
    ImageDraw.Draw(image).rectangle((40, 40, 160, 160), (190, 35, 30))
    ImageDraw.Draw(image).rectangle((0, 0, 200, 30), (60, 90, 200))
    shading = np.linspace(0.6, 1.2, 200)[None, :, None]
    faded = (np.asarray(ImageEnhance.Color(image).enhance(0.15)) * shading).astype(np.uint8)
    (probabilities,) = estimate_colors(faded, [Box(40, 40, 160, 160)], [True])
    assert probabilities["gray"] < 0.3 < probabilities["red"] < 0.8


def paste_foreign_object(demo):
    image = Image.open(demo)
    ImageDraw.Draw(image).polygon([(20, 300), (60, 215), (85, 260), (130, 230), (120, 310)], "orange")
    return image


def test_unexplained_object_lowers_confidence(demo):
    scene = see(paste_foreign_object(demo))
    assert scene.source == "tabletop" and 0.5 <= scene.confidence < 0.6 and "confidence 0.5" in scene.headline
    assert ask(scene, "Is there a gray thing?").confidence < 0.6
    assert check(scene, "a red cube").verdict == "unsure"
    assert scene_from_json(scene_to_json(scene)).confidence == scene.confidence
    confidences = SceneTable([scene, see(demo)]).compute_confidences("exist(filter_color(scene, red))", np.arange(2))
    assert confidences == pytest.approx([scene.confidence, 1], abs=0.01)


def test_explicit_perceiver_has_no_routing_uncertainty(demo):
    assert see(paste_foreign_object(demo), Options(perceiver="tabletop")).confidence > 0.9


def test_two_tabletops_in_one_image_lower_confidence(demo):
    sheet = Image.new("RGB", (1000, 340), "white")
    for left in (10, 510):
        sheet.paste(Image.open(demo), (left, 10))
    assert ask(sheet, "How many cubes are there?").confidence <= 0.5


def test_scene_confidence_must_be_probability(demo):
    with pytest.raises(InputError, match="confidence must be between 0 and 1"):
        replace(see(demo), confidence=1.5)


def test_solid_on_textured_surface_is_photo():
    texture = cv2.resize(np.random.default_rng(0).normal(1, 0.04, (14, 20)), (480, 320), interpolation=cv2.INTER_CUBIC)
    image = (render_solids("large blue rubber cube") * texture[..., None]).clip(0, 255).astype(np.uint8)
    (result,) = TabletopParser().perceive_batch([image])
    assert isinstance(result, NotTabletopError) and "real surface" in str(result)


def test_explicit_perceiver_ignores_frame(demo):
    framed = ImageOps.pad(Image.open(demo), (720, 1280), color="white")
    assert describe_objects(see(framed, Options(perceiver="tabletop"))) == describe_objects(see(demo))


@pytest.mark.parametrize("zoom", [0.7, 1.5])
def test_zoomed_render_is_tabletop(zoom):
    solids = ["large blue rubber cube", "small red metal sphere"]
    scene = see(render_solids(*solids, camera=replace(tabletop.CAMERA, focal=zoom * tabletop.CAMERA.focal)))
    assert (scene.source, describe_objects(scene)) == ("tabletop", solids)


def test_gray_page_with_gray_toolbar_keeps_scene(demo):
    page = Image.new("RGB", (1440, 900), (128, 128, 128))
    ImageDraw.Draw(page).rectangle((0, 0, 1440, 70), (123, 123, 123))
    page.paste(Image.open(demo), (600, 400))
    assert_same_scene(page, demo)
