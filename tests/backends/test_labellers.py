"""The Labeller contract on every implementation, and tests of each implementation."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from safetensors.numpy import save_file

from scenelogic.backends.chat_labeller import ChatLabeller
from scenelogic.backends.language_model import LanguageModel
from scenelogic.backends.local_chat import LocalChat
from scenelogic.backends.protocols import Prompt, Region
from scenelogic.backends.smolvlm import SmolVlm
from scenelogic.backends.views import build_marked_relation, build_plain_relation, crop_region
from scenelogic.backends.vlm_labeller import VlmLabeller
from scenelogic.errors import InputError
from scenelogic.evaluation.taught import evaluate_taught
from scenelogic.formats.pictures import write_picture
from scenelogic.perception.concepts.taught import TaughtConcepts, teach_concepts
from scenelogic.rendering.tabletop import render
from scenelogic.scene import Box
from scenelogic.worlds.tabletop import sample_scene

SMALL_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
CPU = torch.device("cpu")


def draw_two_discs():
    image = Image.new("RGB", (320, 160), "white")
    boxes = {"red": Box(20, 20, 140, 140), "blue": Box(180, 20, 300, 140)}
    for color, box in boxes.items():
        ImageDraw.Draw(image).ellipse(box, fill=color)
    pixels = np.asarray(image)
    return [Region(pixels, box, "circle") for box in boxes.values()]


RED, BLUE = draw_two_discs()


@pytest.fixture(scope="module")
def renderings():
    rng = np.random.default_rng(0)
    return [render(sample_scene(rng)) for _ in range(12)]


def list_objects(renderings):
    return [
        (Region(rendering.picture, member.box), member)
        for rendering in renderings
        for member in rendering.scene.objects
    ]


def select_examples(renderings, name, values):
    objects = list_objects(renderings[:7])
    crops = {
        value: [crop_region(region) for region, member in objects if member.value(name) == value] for value in values
    }
    return {name: {value: images[:5] for value, images in crops.items()}}


@pytest.fixture(scope="module")
def taught():
    def draw_patch(channel, shade):
        image = Image.new("RGB", (60, 60), (250 - shade,) * 3)
        draw = ImageDraw.Draw(image)
        fill = tuple(250 - 2 * shade if index == channel else shade for index in range(3))
        (draw.ellipse if shade % 2 else draw.rectangle)((4, 4, 56, 56), fill=fill)
        return np.asarray(image)

    names = ["red", "green", "blue"]
    return teach_concepts(
        {"color": {name: [draw_patch(names.index(name), shade) for shade in (10, 21, 40)] for name in names}}, CPU
    )


@pytest.fixture(scope="module")
def materials(renderings):
    return teach_concepts(select_examples(renderings, "material", ["metal", "rubber"]), CPU)


@pytest.fixture(scope="module")
def vlm():
    return VlmLabeller(SMALL_VLM, CPU)


class MockColorChat:
    """A mock of an instruction-following vision model, since models small enough for tests are not."""

    identity = "color-chat"

    def chat(self, prompt, read, *, system="", pictures=()):
        color = ["red", "green", "blue"][pictures[0].mean(axis=(0, 1)).argmax()]
        return read(f"{color if 'one of' in prompt else 'Yes' if color in prompt else 'No'}, 90%")


@pytest.fixture
def chat_labeller():
    return ChatLabeller(MockColorChat())


@pytest.fixture(params=["vlm", "chat_labeller", "taught"])
def labeller(request):
    return request.getfixturevalue(request.param)


class TestContract:
    def test_attribute_depends_on_region(self, labeller):
        for region, expected in ((RED, "red"), (BLUE, "blue")):
            probabilities = labeller.attribute(region, "color", ["green", "red", "blue"])
            assert list(probabilities) == ["green", "red", "blue"]
            assert sum(probabilities.values()) == pytest.approx(1) and min(probabilities.values()) >= 0
            assert max(probabilities, key=probabilities.get) == expected

    def test_yes_or_no_returns_probability_or_none(self, labeller):
        probabilities = [labeller.yes_or_no(RED, f"Is this a {noun}?") for noun in ("red circle", "dog")]
        assert probabilities == [None, None] or 1 >= probabilities[0] > 0.5 > probabilities[1] >= 0

    def test_relation_returns_probability_or_none(self, labeller):
        probability = labeller.relation(RED, "next to", BLUE)
        assert probability is None or 0 <= probability <= 1

    def test_box_outside_image_raises_input_error(self, labeller):
        with pytest.raises(InputError, match="outside"):
            labeller.attribute(Region(RED.picture, Box(400, 0, 500, 50)), "color", ["red", "blue"])


def test_identities_load_no_model(taught, tmp_path):
    taught.save(tmp_path / "concepts.safetensors")
    program = """
import sys
from scenelogic.backends import chat_labeller, local_chat, vlm_labeller
from scenelogic.perception.concepts import taught
print(taught.TaughtConcepts.load(sys.argv[1]).identity)
print(vlm_labeller.VlmLabeller("no/such").identity)
print(vlm_labeller.VlmLabeller("no/other").identity)
print(chat_labeller.ChatLabeller(local_chat.LocalChat("no/such")).identity)
assert "torch" not in sys.modules
"""
    output = subprocess.check_output([sys.executable, "-c", program, tmp_path / "concepts.safetensors"], text=True)
    assert output.splitlines()[0] == taught.identity and len(set(output.splitlines())) == 4


def test_values_with_common_prefix_are_distinguished(vlm):
    probabilities = vlm.attribute(RED, "color", ["dark green", "dark red", "dark blue"])
    assert probabilities["dark red"] > 0.5


def test_cached_image_gives_same_probability(vlm):
    region = Region(BLUE.picture[:, 170:])
    first = vlm.yes_or_no(region, "Is this <image> blue?")
    vlm.yes_or_no(RED, "Is it blue?")
    assert vlm.yes_or_no(region, "Is this <image> blue?") == pytest.approx(first, abs=1e-6)


def test_open_prompt_returns_short_answer(vlm):
    scores = vlm.score_answers(crop_region(BLUE), Prompt("What color is the circle?", is_open=True))
    assert max(scores, key=scores.get) == "blue" and sum(scores.values()) <= 1


def test_candidate_gets_no_credit_for_a_shared_first_token(vlm):
    scores = vlm.score_answers(crop_region(BLUE), Prompt("What color is the circle?", ("blueberry", "blue", "red")))
    assert scores["blue"] > 20 * scores["blueberry"]


def test_cached_decoder_matches_transformers(monkeypatch):
    """The reference runs the whole prompt again for each continuation, and is the path of other architectures."""
    monkeypatch.setattr("scenelogic.backends.token_merging._MIN_FRACTION", 1)
    image, question = crop_region(BLUE), "What color is the circle? Give a very brief answer."
    cached, reference = SmolVlm(SMALL_VLM, CPU), LanguageModel(SMALL_VLM, CPU)
    continuations = [
        tuple(cached.tokenizer.encode(text, add_special_tokens=False)) for text in (" It is", " The circle")
    ]
    with torch.inference_mode():
        for batch in ([()], continuations):
            actual, expected = (model.read_prompts(image, [(question, "")])[0](batch) for model in (cached, reference))
            assert (actual - expected).abs().sum(dim=1).max() / 2 < 0.25
            assert actual.argmax(dim=1).tolist() == expected.argmax(dim=1).tolist()


def test_batched_prompts_score_as_separate_prompts():
    image, labeller = crop_region(BLUE), VlmLabeller(SMALL_VLM, CPU)
    prompts = [Prompt("Is there a circle?", ("yes", "no")), Prompt("What color is the circle in it?", is_open=True)]
    for prompt, scores in zip(prompts, labeller.score_batch(image, prompts), strict=True):
        assert scores == pytest.approx(labeller.score_answers(image, prompt), abs=1e-4)


def test_local_chat_receives_images():
    chat = LocalChat(SMALL_VLM, CPU, max_tokens=12)
    assert "blue" in chat.chat("What color is the circle?", str.lower, pictures=[crop_region(BLUE)])


def test_relation_question_identifies_regions():
    assert build_plain_relation(BLUE, "behind", RED)[1] == "Is the right circle behind the left circle?"
    image, question = build_marked_relation(BLUE, "behind", RED)
    assert question == "Is the circle in the red box behind the circle in the blue box?"
    assert image[12, 180].tolist() == [255, 0, 0] and image[12, 20].tolist() == [0, 0, 255]
    assert RED.picture[20, 180].tolist() == [255, 255, 255]


def test_teach_learns_material_from_five_crops(materials, renderings):
    probabilities = [
        materials.attribute(region, "material", ["metal", "rubber"])[member.value("material")]
        for region, member in list_objects(renderings[7:])
    ]
    # One sample of few crops, so the threshold is low; the benchmark measures the mean.
    assert np.mean(np.array(probabilities) > 0.5) >= 0.8


def test_teach_skips_label_changing_augmentation():
    def draw_arrow(shade, direction):
        image = Image.new("RGB", (64, 64), "white")
        ImageDraw.Draw(image).polygon([(8, 12 + shade), (8, 52), (56, 32 - shade)], fill=(20 * shade, 60, 90))
        return np.asarray(image)[:, ::direction]

    directions = {"right": 1, "left": -1}
    concepts = teach_concepts(
        {"facing": {name: [draw_arrow(shade, sign) for shade in (0, 3, 6, 9)] for name, sign in directions.items()}}
    )
    for name, sign in directions.items():
        assert concepts.attribute(Region(draw_arrow(5, sign)), "facing", list(directions))[name] > 0.7


def test_untaught_value_returns_none(taught):
    assert taught.attribute(RED, "material", ["metal", "rubber"]) is None
    assert taught.attribute(RED, "color", ["red", "pink"]) is None
    assert sum(taught.attribute(Region(RED.picture, Box(80, 80, 80, 80)), "color", ["red", "blue"]).values()) > 0.999


def test_merged_concepts_round_trip(taught, materials, tmp_path):
    taught.merge_concepts(materials).save(tmp_path / "both.safetensors")
    both = TaughtConcepts.load(tmp_path / "both.safetensors", CPU)
    assert both.attributes == {"color": ("red", "green", "blue"), "material": ("metal", "rubber")}
    assert both.attribute(RED, "color", ["red", "blue"]) == taught.attribute(RED, "color", ["red", "blue"])
    assert both.identity not in (taught.identity, materials.identity)


def test_load_rejects_invalid_files(taught, tmp_path):
    path = tmp_path / "concepts.safetensors"
    with pytest.raises(InputError, match="cannot read"):
        TaughtConcepts.load(path, CPU)
    taught.save(path)
    valid = path.read_bytes()
    save_file({"weights": np.zeros(3)}, path)
    newer_version, duplicate_value = (
        valid.replace(b'version\\":1', b'version\\":2'),
        valid.replace(b'green\\"', b'red\\"  '),
    )
    for content in (path.read_bytes(), b"", valid[:-9], newer_version, duplicate_value):
        path.write_bytes(content)
        with pytest.raises(InputError, match="teach` again"):
            TaughtConcepts.load(path, CPU)


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ({}, "nothing to teach"),
        ({"state": {"ripe": [RED.picture] * 2}}, "two or more values"),
        ({"state": {"ripe": [RED.picture] * 2, "raw": []}}, "at least 2 crops"),
        ({"State!": {"ripe": [], "raw": []}}, "one word"),
    ],
)
def test_teach_rejects_invalid_examples(examples, message):
    with pytest.raises(InputError, match=message):
        teach_concepts(examples, CPU)


def test_identical_examples_give_uniform_probabilities():
    concepts = teach_concepts({"state": {"ripe": [RED.picture] * 2, "raw": [RED.picture] * 3}}, CPU)
    assert concepts.attribute(RED, "state", ["ripe", "raw"])["ripe"] == pytest.approx(0.5, abs=0.05)


def test_evaluate_taught_reads_clevr_directory(renderings, tmp_path):
    with pytest.raises(InputError, match="too few"):
        evaluate_taught(tmp_path)
    (tmp_path / "images").mkdir()
    (tmp_path / "scenes").mkdir()
    scenes = []
    # The first four names are in the third of the images that is used for training.
    for index, rendering in zip((7, 9, 10, 11, 0, 1, 2), renderings, strict=False):
        write_picture(rendering.picture, tmp_path / "images" / f"{index}.png")
        members = [
            {name: member.value(name) for name in ("size", "material")}
            | {"shape": "cube" if member.value("shape") == "cube" else "round"}
            | {"color": "warm" if member.value("color") in ("red", "brown", "yellow", "purple") else "cool"}
            | {"pixel_coords": rendering.scene.camera.project(member.pose.position).tolist()}
            for member in rendering.scene.objects
        ]
        scenes.append({"image_filename": f"{index}.png", "objects": members})
    (tmp_path / "scenes" / "scenes.json").write_text(json.dumps({"scenes": scenes}))
    result = evaluate_taught(tmp_path, 0, "cpu", draws=5)
    setup = result.sections["setup"]
    assert setup["example_crops"] + setup["test_crops"] == sum(len(scene["objects"]) for scene in scenes)
    assert result.to_json()["material"]["accuracy"] > 0.8
    assert "material" in str(result)
