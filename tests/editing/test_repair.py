"""The loop, the planners and the tabletop editor and generator, through `repair` and `generate`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import scenelogic
from scenelogic import InputError, Options, check, see
from scenelogic.backends.conversation import ValidatedChat
from scenelogic.editing.editors.tabletop import TabletopEditor, TabletopGenerator, generate_scene
from scenelogic.editing.planners.symbolic import SymbolicPlanner
from scenelogic.errors import BadReplyError
from scenelogic.formats.pictures import read_picture
from scenelogic.rendering.tabletop import count_visible_pixels, render
from scenelogic.scene import tabletop
from scenelogic.worlds.faults import ObjectGroup, PromptSpec, sample_faulty_scene, sample_spec

NO_LABELLER = Options(labeller="none")


@pytest.fixture(scope="module")
def image():
    return TabletopGenerator().generate("a large red cube left of two small blue spheres")


def repair(image, prompt, options=NO_LABELLER, **settings):
    return scenelogic.repair(image, prompt, options, **settings)


def get_edit_kinds(result):
    return [edit.kind for edit in result.edits]


@pytest.mark.parametrize(
    ("prompt", "edits"),
    [
        ("a green cube", ["recolor"]),
        ("a small cube", ["resize"]),
        ("a small green cube", ["replace"]),
        ("one sphere", ["remove"]),
        ("four blue spheres", ["add", "add"]),
        ("a cube right of two spheres", ["move"]),
        ("one sphere and a cylinder", ["replace"]),
        ("a cube and no red objects", ["recolor"]),
        ("a sphere the same color as the cube", ["recolor"]),
        ("a sphere larger than a cube", ["resize", "resize"]),
    ],
)
def test_repair_applies_minimal_edits(image, prompt, edits):
    result = repair(image, prompt)
    assert (result.before.verdict, result.after.verdict, get_edit_kinds(result)) == ("fail", "pass", edits)
    assert check(result.picture, prompt, NO_LABELLER).verdict == "pass"


def test_repair_preserves_unedited_pixels(demo):
    result = repair(demo, "a red cylinder")
    left, top, right, bottom = (round(edge) for edge in result.edits[0].old.box)
    changed = (result.picture != read_picture(demo)).any(axis=2)
    assert changed[top:bottom, left:right].mean() > 0.5
    changed[max(top - 25, 0) : bottom + 25, max(left - 25, 0) : right + 25] = False
    assert changed.mean() < 0.01


def test_passing_image_is_copied_byte_for_byte(image, tmp_path):
    Image.fromarray(image).save(tmp_path / "in.jpg", quality=80)
    result = repair(tmp_path / "in.jpg", "a red cube", output=tmp_path / "out.jpg")
    assert (result.steps, result.plan) == ((), None)
    assert (tmp_path / "out.jpg").read_bytes() == (tmp_path / "in.jpg").read_bytes()


@pytest.mark.parametrize("size", [(960, 640), (400, 400)])
def test_repair_preserves_image_size(image, size):
    result = repair(Image.fromarray(image).resize(size), "a green cube and three spheres")
    assert (result.after.verdict, result.picture.shape[1::-1]) == ("pass", size)


def test_repair_aligns_objects_in_row():
    result = repair(TabletopGenerator().generate("four small spheres and a cube", 1), "four spheres in a row")
    assert (result.before.verdict, result.after.verdict, get_edit_kinds(result)) == ("fail", "pass", ["move"])


def test_generated_row_is_straight():
    positions = np.array([obj.pose.position[:2] for obj in generate_scene("a row of five spheres").objects])
    along, across = np.linalg.svd(positions - positions.mean(axis=0), compute_uv=False)
    assert (len(positions), across < 0.12 * along) == (5, True)


class UnreliableEditor:
    """Applies the edit on the calls numbered in `right_on`, and otherwise returns the image `wrong`."""

    def __init__(self, wrong, right_on=()):
        self.wrong, self.right_on, self.seeds = wrong, right_on, []

    def edit(self, image, edit, seed=0):
        self.seeds.append(seed)
        return TabletopEditor().edit(image, edit) if len(self.seeds) in self.right_on else self.wrong


def test_ineffective_edit_is_undone(image):
    result = repair(image, "a green cube", replace(NO_LABELLER, editor=UnreliableEditor(image // 2 * 2)))
    assert {(step.outcome, step.reason) for step in result.steps} == {("undone", "it helped nothing")}
    assert np.array_equal(result.picture, image)


def test_edit_that_breaks_requirement_is_undone_despite_higher_score(image):
    prompt = "a small green cube and two spheres"
    other = TabletopGenerator().generate("a small green cube and three spheres")
    result = repair(image, prompt, replace(NO_LABELLER, editor=UnreliableEditor(other)))
    assert result.steps[0].check.score > result.before.score
    assert "it broke 'there are 2 spheres'" in result.steps[0].reason
    assert not result.edits


def test_best_of_selects_best_result_per_edit(image):
    editor = UnreliableEditor(image, right_on=[3])
    result = repair(image, "a green cube", replace(NO_LABELLER, editor=editor), best_of=5)
    assert [step.outcome for step in result.steps] == ["kept"]
    assert (result.made, len(set(editor.seeds))) == (3, 3)


def test_repair_respects_budget(image):
    result = repair(image, "five spheres", budget=2)
    assert (get_edit_kinds(result), result.after.verdict, result.out_of_budget) == (["add", "add"], "fail", True)
    planned = repair(image, "five spheres", budget=0)
    assert (len(planned.plan.edits), planned.steps) == (3, ())


def test_unsupported_edit_is_refused_with_reason(image):
    result = repair(image, "a sphere on top of a cube")
    assert [step.outcome for step in result.steps] == ["refused"]
    assert "needs a generative editor" in str(result)


class SingleSeedGenerator:
    """Draws the prompt for seed 2 only."""

    def generate(self, prompt, seed=0):
        return TabletopGenerator().generate(prompt if seed == 2 else "a cylinder", seed)


def test_best_of_stops_at_passing_image():
    result = scenelogic.generate(
        "two cubes", replace(NO_LABELLER, generator=SingleSeedGenerator()), best_of=9, budget=0
    )
    assert (result.after.verdict, result.made, result.edits) == ("pass", 3, ())


def test_image_with_zero_score_is_regenerated():
    result = scenelogic.generate("two cubes", replace(NO_LABELLER, generator=SingleSeedGenerator()), seed=1)
    assert (get_edit_kinds(result), result.after.verdict) == (["restart"], "pass")


def test_generate_is_deterministic_per_seed():
    first, again, other = (
        scenelogic.generate("a cube and a ball", NO_LABELLER, seed=seed).picture for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("seed", range(12))
def test_generated_scene_meets_prompt_with_all_objects_visible(seed):
    spec = sample_spec(np.random.default_rng(seed), 7)
    scene = generate_scene(spec.prompt, seed)
    assert spec.is_met(scene)
    assert count_visible_pixels(scene, tabletop.CAMERA).min() > 200


@pytest.mark.parametrize("seed", range(12))
def test_plan_has_at_most_one_edit_per_fault(seed):
    rng = np.random.default_rng(seed)
    spec = sample_spec(rng, 5)
    rendering = render(sample_faulty_scene(rng, spec, 2), samples=1)
    plan = SymbolicPlanner().plan(rendering.picture, check(rendering.scene, spec.prompt, NO_LABELLER))
    assert 1 <= len(plan.edits) <= 2


def test_prompt_spec_evaluates_true_scenes(table):
    spec = PromptSpec(
        (ObjectGroup({"shape": "cube", "color": "red"}, 2), ObjectGroup({"shape": "sphere"})), ((0, "behind", 1),)
    )
    assert spec.prompt == "Two red cubes and a sphere. The red cubes are behind the sphere."
    right, behind, _ = np.array(tabletop.FRAME.axes)[:, :2]

    def is_met(*depths):
        cubes = [("small red metal cube", *(index * right + depth * behind)) for index, depth in enumerate(depths)]
        return spec.is_met(table(("small blue metal sphere", 0, 0), *cubes))

    assert [is_met(1, 2), is_met(1), is_met(1, -2), is_met(1, 2, 3), is_met(1, 2, -3)] == [
        True,
        False,
        False,
        False,
        True,
    ]


class ScriptedChat(ValidatedChat):
    identity = "scripted"

    def __init__(self, *replies):
        super().__init__("scripted", 1, None, None)
        self.replies, self.requests = list(replies), []

    def _request_completion(self, messages, max_tokens):
        self.requests.append(messages)
        return self.replies.pop(0) if self.replies[1:] else self.replies[0], False


PLAN = {
    "asked": ["green cube"],
    "seen": ["red cube"],
    "mistakes": ["The cube is <b>red</b>."],
    "edits": [{"kind": "recolor", "instruction": "Paint it <i>green</i>"}],
}


def test_chat_planner_returns_plan(image):
    chat = ScriptedChat("It looks fine to me.", f"```json\n{json.dumps(PLAN)}\n```")
    editor = UnreliableEditor(TabletopGenerator().generate("a green cube"))
    result = repair(image, "a green cube", replace(NO_LABELLER, planner="chat", chat=chat, editor=editor))
    assert result.plan.stages == {**PLAN, "edits": ["Paint it <i>green</i>"]}
    assert result.after.verdict == "pass"
    assert np.array_equal(chat.requests[0][1].images[0], image)
    assert "<i>" not in result.to_html()


def test_chat_planner_receives_and_skips_failed_edits(image):
    chat = ScriptedChat(json.dumps(PLAN))
    result = repair(
        image, "a green cube", replace(NO_LABELLER, planner="chat", chat=chat, editor=UnreliableEditor(image))
    )
    assert [step.outcome for step in result.steps] == ["undone"]
    assert "Paint it" in chat.requests[1][1].text


@pytest.mark.parametrize("reply", ["", "No mistakes.", "{}", "[]", '{"a":' * 5000, json.dumps({**PLAN, "edits": []})])
def test_unparsable_plan_raises_bad_reply_error(image, reply):
    with pytest.raises(BadReplyError):
        repair(image, "a green cube", replace(NO_LABELLER, planner="chat", chat=ScriptedChat(reply)), budget=0)


def test_generate_and_repair_commands(run, tmp_path):
    first, second, page = tmp_path / "a.png", tmp_path / "b.png", tmp_path / "steps.html"
    assert run("generate", "a red cube and a sphere", "-o", first).exit_code == 0
    content = first.read_bytes()
    invocation = run("repair", first, "a blue cube and no spheres", "-o", second, "--report", page, "--json")
    result = json.loads(invocation.stdout)
    assert (invocation.exit_code, result["before"]["verdict"], result["after"]["verdict"]) == (0, "fail", "pass")
    assert [edit["kind"] for edit in result["edits"]] == ["remove", "recolor"]
    assert [obj.value("color") for obj in see(second).present] == ["blue"]
    assert page.read_text().count("<img") == 3
    assert first.read_bytes() == content
    assert run("repair", first, "a cube under a sphere", "-o", second).exit_code == 1


def test_repair_renders_scene_file(tmp_path):
    scenelogic.write_scene(generate_scene("a red cube"), tmp_path / "scene.json")
    result = repair(tmp_path / "scene.json", "a red cube and a ball", output=tmp_path / "out.png")
    assert (get_edit_kinds(result), len(see(tmp_path / "out.png").present)) == (["add"], 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["generate", "a dog", "-o", "out.png"], "cannot draw 'dog'"),
        (["generate", "a pink cube", "-o", "out.png"], "cannot draw 'pink'"),
        (["generate", "90 cubes", "-o", "out.png"], "at most"),
        (["generate", " ", "-o", "out.png"], "empty"),
        (["generate", "a cube", "-o", "out.txt"], "end its name"),
        (["generate", "a cube", "-o", "out.png", "--report", "out.png"], "already"),
        (["generate", "a cube", "-o", "out.png", "--steps", "4"], "need a model"),
        (["generate", "a cube", "-o", "out.png", "--planner", "chat"], "--chat"),
        (["generate", "a cube", "-o", "out.png", "--planner", "chat", "--chat", "m"], "--editor"),
        (["generate", "a cube", "-o", "out.png", "--generator", "p.safetensors"], "only edits"),
        (["repair", "in.png", "a cube", "-o", "in.png"], "already"),
        (["repair", "none.png", "a cube", "-o", "out.png"], "cannot read"),
        (["eval", "repair", "-o", "."], "not empty"),
    ],
)
def test_invalid_input_is_rejected_without_output(run, tmp_path, monkeypatch, demo, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.png").write_bytes(demo.read_bytes())
    invocation = run(*arguments)
    assert (invocation.exit_code, message in invocation.stderr) == (2, True), invocation.stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [demo.read_bytes()]


def test_repair_does_not_overwrite_input(tmp_path, demo):
    (tmp_path / "in.png").write_bytes(demo.read_bytes())
    with pytest.raises(InputError, match="never changed"):
        repair(tmp_path / "in.png", "a red cylinder", output=tmp_path / "." / "in.png")


def test_eval_repair_scores_injected_faults(run):
    metrics = json.loads(run("eval", "repair", "--limit", 4, "--json").stdout)
    assert metrics["right_after_repair"]["all"]["right"] == 4
    assert metrics["baselines"]["no_repair"]["right"] == metrics["harm"]["lowered_the_score"]["right"] == 0


def test_evals_accept_generator_and_prompt_file(run, tmp_path):
    (tmp_path / "prompts.txt").write_text("a red cube\ntwo spheres\na cube on top of a sphere\n")
    given = ["--data", tmp_path / "prompts.txt", "--generator", "builtin", "--labeller", "none", "--json"]
    assert json.loads(run("eval", "check", *given).stdout)["verdicts"]["pass"]["right"] == 2
    metrics = json.loads(run("eval", "repair", *given, "-o", tmp_path / "pairs").stdout)
    assert [metrics[method]["pass"]["right"] for method in ("before", "after_repair", "best_of_N_at_equal_cost")] == [
        2
    ] * 3
    assert read_picture(tmp_path / "pairs" / "00002.png").shape == (320, 960, 3)


def test_passing_jpeg_is_not_reencoded_under_other_suffix(image, tmp_path):
    Image.fromarray(image).save(tmp_path / "in.JPG", quality=97)
    repair(tmp_path / "in.JPG", "a red cube", output=tmp_path / "out.jpeg")
    assert (tmp_path / "out.jpeg").read_bytes() == (tmp_path / "in.JPG").read_bytes()


@pytest.mark.parametrize("alpha", [0, 128])
def test_transparency_is_kept_if_format_supports_it(image, tmp_path, alpha):
    rgba = Image.fromarray(image).convert("RGBA")
    rgba.putpixel((0, 0), (0, 0, 0, alpha))
    rgba.save(tmp_path / "in.png")
    suffix = "png" if alpha else "jpg"
    result = repair(tmp_path / "in.png", "a green cube", output=tmp_path / f"out.{suffix}")
    assert result.edits
    assert ("transparent" in str(result)) == (suffix == "jpg")
    assert np.array(Image.open(tmp_path / f"out.{suffix}").convert("RGBA"))[0, 0, 3] == (alpha or 255)
