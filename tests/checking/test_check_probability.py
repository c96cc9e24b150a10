"""The probability of a prompt in a photo, which joins its requirements with a judgement of the whole prompt."""

import json
from dataclasses import replace

import numpy as np
import pytest

from scenelogic import Options, PerceivedScene, check
from scenelogic.api import factories
from scenelogic.api.checking import check_parsed_prompt
from scenelogic.checking.probability import ARTIFACT_CAPTIONS
from scenelogic.english.statements.parser import parse_prompt
from scenelogic.evaluation.annotated_prompts import derive_prompts
from scenelogic.evaluation.check import evaluate_check
from scenelogic.perception.grounding import GroundingModels
from scenelogic.scene import Box, SceneObject
from scenelogic.scene.photo import COCO_LABELS, build_photo_scene, build_photo_vocabulary

IMAGE = np.zeros((200, 300, 3), np.uint8)
WHOLE_PROMPT = "Does this image show"


class ScriptedScorer:
    """Answers yes with the probability of the first key of `answers` that is in the question, or else `default`."""

    def __init__(self, answers=(), default=0.95, transcription="nothing"):
        self.answers, self.default, self.transcription = dict(answers), default, transcription
        self.identity, self.calls = f"scripted {self.answers} {default} {transcription}", []

    def score_answers(self, image, prompt):
        self.calls.append((prompt.question, image.shape))
        if prompt.is_open:
            return {self.transcription: 0.9}
        if prompt.candidates != ("yes", "no"):
            return dict.fromkeys(prompt.candidates, 1 / len(prompt.candidates))
        probability = next((value for key, value in self.answers.items() if key in prompt.question), self.default)
        return {"yes": probability, "no": 1 - probability}

    def attribute(self, region, name, values):
        raise AssertionError("a photo's queries must go through the grounding service")

    yes_or_no = attribute


class ScriptedEmbedder:
    """Gives a text the logit of the first key of `logits` that it contains, or else one that is no evidence."""

    identity = "scripted"

    def __init__(self):
        self.logits = {}

    def embed_image(self, image):
        return np.ones(1)

    def embed_text(self, text):
        default = 5.7 if text in ARTIFACT_CAPTIONS else 14
        return np.array([next((value for key, value in self.logits.items() if key in text), default) / 100])


@pytest.fixture(autouse=True)
def embedder(monkeypatch):
    embedder = ScriptedEmbedder()
    monkeypatch.setattr(factories, "_load_embedder", lambda *_: embedder)
    return embedder


def make_photo(*rows, existence=0.99):
    objects = [
        SceneObject(id, {"category": {name: 1.0}, "color": {color: 1.0}}, Box(*box), existence=existence)
        for id, (color, name, box) in enumerate(rows)
    ]
    scene = build_photo_scene(objects, build_photo_vocabulary(COCO_LABELS), (300, 200), "a test")
    return PerceivedScene.of(scene, IMAGE.view)


ROWS = ("black", "cat", (10, 60, 70, 120)), ("brown", "dog", (200, 110, 280, 190))
PETS = make_photo(*ROWS)


def check_pets(prompt, *arguments, **settings):
    return check(PETS, prompt, Options(labeller=ScriptedScorer(*arguments, **settings)))


def test_probability_rises_with_whole_prompt_judgement():
    results = [check_pets("a fluffy cat", {WHOLE_PROMPT: probability}, 0.7) for probability in (0.001, 0.6, 0.95)]
    assert results[0].probability < results[1].probability < results[2].probability
    assert [result.verdict for result in results] == ["fail", "pass", "pass"]
    assert results[0].reason == f"the whole prompt was judged at {results[0].whole_prompt:.2f}"


def test_one_denied_phrase_does_not_decide_verdict():
    result = check_pets("a fluffy dog", {"Is this a fluffy": 0.2})
    assert ([item.verdict for item in result.requirements], result.verdict) == (["pass", "fail"], "pass")
    assert check_pets("a fluffy dog", {"Is this a fluffy": 0.2, WHOLE_PROMPT: 0.1}).verdict == "fail"


@pytest.mark.parametrize(
    "prompt", ["two dogs", "a white cat", "a cat right of a dog", "a cat and no dogs", "a cat on a dog"]
)
def test_measured_fault_outweighs_whole_prompt(prompt, embedder):
    embedder.logits[prompt] = 25
    assert check_pets(prompt, default=0.99).verdict == "fail"


@pytest.mark.parametrize("prompt", ["a cat", "a photo of one dog", "a cat left of a dog", "a dog on the right"])
def test_measured_prompt_passes_although_it_omits_most_of_photo(prompt, embedder):
    embedder.logits[prompt] = 3
    assert check_pets(prompt, {WHOLE_PROMPT: 0.2}).verdict == "pass"


def test_derived_prompts_agree_with_annotated_scene():
    scene = make_photo(*ROWS, existence=1)
    prompts = {pair for seed in "abcdefgh" for pair in derive_prompts(scene, ["dog", "horse"], seed)}
    assert len(prompts) > 10
    assert all((check(scene, prompt, Options(labeller="none")).verdict == "pass") == holds for prompt, holds in prompts)


def test_similarity_is_ignored_for_negation(embedder):
    prompts = "a fluffy cat and a dog", "a fluffy cat and no horses"
    embedder.logits = dict.fromkeys(prompts, 0)
    assert [check_pets(prompt, default=0.6).whole_prompt > 0.5 for prompt in prompts] == [False, True]


def test_garbled_image_lowers_probability_unless_prompt_has_style(embedder):
    prompts = "a dog", "a cubist painting of a dog"
    clean = [check_pets(prompt).whole_prompt for prompt in prompts]
    embedder.identity, embedder.logits = "garbled", dict.fromkeys(ARTIFACT_CAPTIONS, 12)
    garbled = [check_pets(prompt).whole_prompt for prompt in prompts]
    assert garbled[0] < clean[0] and garbled[1] == clean[1]


@pytest.mark.parametrize(("prompt", "crop_count"), [("at least two dogs", 0), ("two dogs", 1), ("six dogs", 0)])
def test_uncertain_detection_is_cropped_only_if_it_can_decide_count(prompt, crop_count):
    scene = make_photo(*(("brown", "dog", (left, 60, left + 60, 120)) for left in (10, 100, 200)))
    scene = replace(scene, objects=(*scene.objects[:2], replace(scene.objects[2], existence=0.4)))
    scorer = ScriptedScorer()
    check(PerceivedScene.of(scene, IMAGE.view), prompt, Options(labeller=scorer))
    assert sum(shape != IMAGE.shape for _, shape in scorer.calls) == crop_count


@pytest.mark.parametrize(("logit", "verdict", "seen"), [(16, "pass", None), (10, "fail", "a photo")])
def test_style_is_compared_with_other_media(embedder, logit, verdict, seen):
    embedder.logits = {"watercolor": logit, "photo": 15}
    (style,) = (item for item in check_pets("a watercolor of a dog").requirements if item.kind == "style")
    assert (style.verdict, style.seen) == (verdict, seen)


@pytest.mark.parametrize(("probability", "verdict"), [(0.95, "pass"), (0.01, "fail")])
def test_unparsed_text_is_judged_with_whole_prompt(probability, verdict):
    result = check_pets("a dog, 8k --ar 16:9", {WHOLE_PROMPT: probability})
    assert (bool(result.unchecked), result.verdict) == (True, verdict)


@pytest.mark.parametrize(("prompt", "verdict"), [("a lamp left of a dog", "pass"), ("a lamp right of a dog", "fail")])
def test_direction_of_undetected_noun_is_located(prompt, verdict, monkeypatch):
    heatmap = np.zeros((24, 24), np.float32)
    heatmap[10:16, 2:6] = 10
    monkeypatch.setattr(GroundingModels, "get_heatmap", lambda *_: heatmap)
    assert check_pets(prompt).verdict == verdict


def test_labeller_finds_undetected_object():
    for probability, verdict in ((0.99, "pass"), (0.1, "fail")):
        scorer = ScriptedScorer({"Is there": probability})
        assert check(make_photo(), "a giraffe", Options(labeller=scorer)).requirements[0].verdict == verdict


def test_unambiguous_prompt_encodes_no_crop():
    scorer = ScriptedScorer()
    check(PETS, "a fluffy dog chasing a sleepy cat on a beach", Options(labeller=scorer))
    assert {shape for _, shape in scorer.calls} == {IMAGE.shape}


def test_annotated_photo_needs_no_model():
    scorer = ScriptedScorer()
    result = check(make_photo(*ROWS, existence=1), "a black cat left of a dog", Options(labeller=scorer))
    assert (result.probability, result.whole_prompt, scorer.calls) == (1, None, [])


@pytest.mark.parametrize(("prompt", "verdict"), [("a dog in front of a cat", "pass"), ("a dog behind a cat", "fail")])
def test_boxes_decide_depth_if_labeller_affirms_both(prompt, verdict):
    assert check_pets(prompt).requirements[-1].verdict == verdict


@pytest.mark.parametrize(("cat_box", "verdict"), [((210, 70, 270, 130), "pass"), ((150, 100, 210, 160), "fail")])
def test_support_needs_centre_over_anchor(cat_box, verdict):
    photo, scorer = make_photo(("black", "cat", cat_box), ROWS[1]), ScriptedScorer(default=0.62)
    assert check(photo, "a cat on top of a dog", Options(labeller=scorer)).requirements[-1].verdict == verdict


@pytest.mark.parametrize(
    ("transcription", "verdict"), [('"open daily!"', "pass"), ("opun daily", "fail"), ("reopen daily", "fail")]
)
def test_text_is_compared_with_transcription(transcription, verdict):
    result = check_pets('a sign that says "Open Daily"', transcription=transcription)
    assert [item.verdict for item in result.requirements if item.kind == "text"] == [verdict]


def test_geneval_threshold_applies_only_to_geneval():
    # The offset is clear, but less than half of the distance between the centres.
    scene = make_photo(("black", "cat", (100, 0, 140, 40)), ("brown", "dog", (150, 150, 190, 190)))
    options = Options(labeller=ScriptedScorer())
    parsed = parse_prompt("a cat left of a dog", scene.vocabulary)
    assert check_parsed_prompt(scene, parsed, options).verdict == "pass"
    result = check_parsed_prompt(scene, parsed, options, geneval=True)
    assert (result.verdict, result.whole_prompt) == ("fail", None)


def test_failing_requirement_is_named_first(scene):
    result = check(scene, "a red cube and a green cylinder")
    lines = str(result).splitlines()
    assert lines[0] == "fail (probability 0.00): not true that the cylinder is green; 3 of 4 requirements met"
    assert "the cylinder is green" in next(line for line in lines if line.lstrip().startswith("#"))
    assert [item["probability"] for item in result.to_json()["requirements"]] == [1, 1, 1, 0]


def test_eval_check_scores_ratings_and_caption_pairs(demo, tmp_path):
    ratings = {"a red cube": 5, "a cyan cylinder": 5, "a red cylinder": 1, "nine cubes": 1}
    files = {
        "ratings.jsonl": [{"prompt": prompt, "rating": rating} for prompt, rating in ratings.items()],
        "sugarcrepe.jsonl": [{"true": "a red cube", "false": "nine cubes"}, {"true": "no cubes", "false": "a cube"}],
    }
    sections = {}
    for name, rows in files.items():
        (tmp_path / name).write_text("\n".join(json.dumps({"image": str(demo), **row}) for row in rows))
        sections |= evaluate_check(tmp_path / name, Options(), baseline=False).sections["scenelogic, all"]
    assert sections["Spearman"] > 0.85
    assert (sections["passes,_rated_4_or_more"]["right"], sections["passes,_2.5_or_less"]["right"]) == (2, 0)
    assert sections["true_caption_more_probable"]["accuracy"] == 0.5
