"""`pddl learn`, `pddl plan` and `eval pddl`, from images to plans that the simulator accepts."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from symbolic import DELIVERY, delivery_problem

from scenelogic import InputError, Options, pddl
from scenelogic.evaluation.pddl import PddlEvalConfig, evaluate_pddl
from scenelogic.formats.demonstrations import Observation, Skill
from scenelogic.formats.pddl import parse_domain
from scenelogic.formats.symbols import Atom
from scenelogic.formats.traces import parse_traces
from scenelogic.worlds.cooking import make_world

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/stored"


@pytest.fixture(scope="module")
def coffee():
    return pddl.learn(make_world("coffee").demonstrations(100))


def is_solved_by(world, skills):
    for skill in skills:
        world.step(skill)
    return world.solved()


def test_commands_produce_valid_pddl_and_working_plan(run, tmp_path, monkeypatch):
    from unified_planning.engines import SequentialPlanValidator, ValidationResultStatus
    from unified_planning.io import PDDLReader

    monkeypatch.chdir(tmp_path)
    run("pddl", "world", "more-burgers", "-o", "burgers")
    run("pddl", "learn", "burgers/demos", "-o", "burgers/model", "--report", "burgers/model.html")
    goal = "patty1 is cooked above bottom bun 3"
    run("pddl", "plan", "burgers/model", "burgers/task", "--goal", goal, "--problem", "burgers/task.pddl")
    result = run("pddl", "plan", "burgers/model", "burgers/task.pddl", "--json")
    reader = PDDLReader()
    problem = reader.parse_problem("burgers/model/domain.pddl", "burgers/task.pddl")
    steps = reader.parse_plan_string(problem, "\n".join(json.loads(result.stdout)["plan"]))
    assert SequentialPlanValidator().validate(problem, steps).status == ValidationResultStatus.VALID

    skills = json.loads(run("pddl", "plan", "burgers/model", "burgers/task", "--json").stdout)["skills"]
    world = make_world("more-burgers", drawn=False)
    world.start(0, 0)
    assert is_solved_by(world, [Skill(skill["name"], tuple(skill["objects"])) for skill in skills])
    page = Path("burgers/model.html").read_text()
    assert "TRUE: (patty-after-cook" in page and "FALSE: (patty-after-cook" in page and "true before" in page


def test_saved_model_plans_continuous_arguments_from_one_observation(coffee, tmp_path):
    coffee.save(tmp_path)
    assert pddl.Model.load(tmp_path).details == coffee.model.details
    world = make_world("coffee")
    plan = pddl.plan(tmp_path, world.start(100, 2))
    assert [skill.name for skill in plan.skills].count("pour") == 3
    assert is_solved_by(world, plan.skills)


def test_execute_recovers_from_failed_skill(coffee):
    world, failed = make_world("coffee"), set()

    def run_skill(skill):
        first = skill.name == "pour" and not failed
        failed.update([skill] * first)
        return world.step(skill._replace(values=tuple(value + 0.1 * first for value in skill.values)))[0]

    run = pddl.execute(coffee, world.start(100, 0), run_skill)
    assert run.status == "ok" and world.solved() and run.plans > 1


def test_plan_gives_up_if_simulator_rejects_all_plans(coffee):
    plan = pddl.plan(coffee, make_world("coffee").start(100, 1), simulate=lambda observation, skill: observation)
    assert (plan.status, plan.to_json()["plan"]) == ("gave_up", None)


def test_plan_rejects_missing_inputs_and_unknown_names(coffee):
    task = make_world("coffee").start(100, 0)
    with pytest.raises(InputError, match=r"lacks the feature \w+ of"):
        pddl.plan(coffee, replace(task, states=(task.states[0]._replace(features={}),)))
    with pytest.raises(InputError, match=r"goal cup_fill\(cup1\).*did you mean 'cup_filled'"):
        pddl.plan(coffee, task, "cup_fill(cup1)")
    with pytest.raises(InputError, match=r"goal cup_filled\(cup9\): unknown object"):
        pddl.plan(coffee, task, "cup_filled(cup9)")
    with pytest.raises(InputError, match="needs more than an image"):
        pddl.plan(coffee, task.states[0].pictures[0], "cup_filled(cup1)")


def test_plan_reports_unreachable_goal(coffee):
    plan = pddl.plan(coffee, make_world("coffee").start(100, 0), "cup_filled(machine)")
    assert plan.status == "no_plan" and "(cup_filled machine)" in plan.reason


def make_workbench_image(seed, *done):
    """Return a fixed camera's image, in which each skill in `done` has darkened one patch."""
    image = np.random.default_rng(seed).integers(190, 210, (48, 48, 3), np.uint8)
    for index in done:
        image[8:24, 16 * index : 16 * index + 14] //= 4
    return image


@pytest.fixture
def image_demos(tmp_path):
    for index in range(3):
        directory = tmp_path / f"demos/traj_{index}"
        for state in range(4):
            (directory / str(state)).mkdir(parents=True)
            Image.fromarray(make_workbench_image([index, state], *range(state))).save(directory / f"{state}/view.jpg")
        (directory / "options_traj.txt").write_text("Wash(<b>apple, [])\nPeel(<b>apple, [])\nSlice(<b>apple, [])\n")
    return tmp_path


def test_learn_needs_only_images_and_skill_names(image_demos):
    learning = pddl.learn(image_demos / "demos")
    assert [skill.name for skill in pddl.plan(learning, make_workbench_image(9)).skills] == ["Wash", "Peel", "Slice"]
    rest = pddl.plan(learning, make_workbench_image(9, 0, 1))
    assert rest.skills == (Skill("Slice", ("<b>apple",)),)
    assert "<b>apple" not in learning.to_html() + rest.to_html() + rest.pddl


def test_learn_reports_poor_model_and_keeps_saved_one(run, image_demos):
    earlier = pddl.learn(image_demos / "demos", image_demos / "model").model.pddl
    for index, path in enumerate(sorted(image_demos.rglob("*.jpg"))):
        Image.fromarray(make_workbench_image(index)).save(path)
    result = run("pddl", "learn", image_demos / "demos", "-o", image_demos / "model", "--json")
    assert (result.exit_code, json.loads(result.stdout)["status"]) == (1, "poor")
    assert (image_demos / "model/domain.pddl").read_text() == earlier


def test_commands_do_not_overwrite_user_files(run, image_demos):
    (image_demos / "domain.pddl").write_text("mine")
    for arguments in (("learn", image_demos / "demos"), ("world", "kitchen")):
        assert run("pddl", *arguments, "-o", image_demos).exit_code == 2
    assert (image_demos / "domain.pddl").read_text() == "mine"


def test_edited_domain_is_used_and_not_overwritten(run, image_demos):
    learn = ("pddl", "learn", image_demos / "demos", "-o", image_demos / "model")
    assert (run(*learn).exit_code, run(*learn).exit_code) == (0, 0)
    domain = image_demos / "model/domain.pddl"
    domain.write_text(edited := f"; mine\n{domain.read_text()}")
    assert "was edited" in run(*learn).output
    assert domain.read_text() == edited
    assert pddl.plan(domain.parent, make_workbench_image(9)).status == "ok"


def test_report_does_not_overwrite_file_in_input_directory(run, image_demos):
    demos = image_demos / "demos"
    skills = demos / "traj_0/options_traj.txt"
    assert run("pddl", "learn", demos, "-o", image_demos / "model", "--report", skills).exit_code == 2
    assert skills.read_text().startswith("Wash")


def test_plan_is_valid_pddl_for_any_object_names(image_demos):
    for file in image_demos.rglob("*.txt"):
        file.write_text("wash(left hand, object1)\npeel(left hand, object1)\nslice(left hand, bowl:1)")
    learning = pddl.learn(image_demos / "demos")
    Image.fromarray(make_workbench_image(9)).save(image_demos / "start.png")
    # The task names one object, and has the others too.
    (image_demos / "task.json").write_text('{"states": [{"boxes": {"object1": null}}]}')
    found = pddl.plan(learning, image_demos / "task.json")
    assert [skill.arguments for skill in found.skills] == [("left hand", "object1")] * 2 + [("left hand", "bowl:1")]
    (image_demos / "task.pddl").write_text(found.pddl)
    assert found.to_json()["plan"] == pddl.plan(learning, image_demos / "task.pddl").to_json()["plan"]

    (image_demos / "task.json").write_text('{"objects": {"object1": "thing"}}')
    found = pddl.plan(learning, image_demos / "task.json")
    assert found.status == "no_plan" and "left_hand" in found.notes[-1]


@pytest.mark.parametrize(
    ("goal", "cause"),
    [("at(parcel1)", "takes 2 arguments"), ("free()", "takes 1 argument"), ("free(parcel1)", "has the type parcel")],
)
def test_plan_rejects_goal_with_wrong_arity_or_type(goal, cause):
    with pytest.raises(InputError, match=cause):
        pddl.plan(pddl.Model(DELIVERY), delivery_problem(np.random.default_rng(0)), goal)


def test_learn_reports_poor_model_without_add_effects():
    signature = parse_domain("(define (domain d) (:predicates (lit)) (:action a) (:action b))")
    trace = "(:trajectory (:state (lit)) (:action (b)) (:state (lit)) (:action (a)) (:state) (:action (b)) (:state))"
    learning = pddl.learn(parse_traces(trace * 5, signature), signature=signature)
    assert learning.status == "poor"
    assert "no effect was found: b" in str(learning)


def test_learn_rejects_signature_with_too_many_atoms():
    variables = " ".join(f"?{letter}" for letter in "abcdefghi")
    signature = parse_domain(f"(define (domain d) (:predicates (p {variables})) (:action a :parameters ({variables})))")
    traces = parse_traces("(:trajectory (:state) (:action (a 1 2 3 4 5 6 7 8 9)) (:state))", signature)
    with pytest.raises(InputError, match="narrower types"):
        pddl.learn(traces, signature=signature)


def test_stored_model_loads_and_newer_version_is_rejected(tmp_path):
    start = Observation(features={"tap": {"angle": 0.1}})
    task = pddl.Demonstration("task", {"tap": "tap"}, (start,), goal=frozenset([Atom("running", ("tap",))]))
    assert pddl.plan(STORED / "pddl-model-v1", task).skills == (Skill("turn", ("tap",), (1.5,)),)
    details = shutil.copytree(STORED / "pddl-model-v1", tmp_path / "model") / "model.json"
    details.write_text(details.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(InputError, match="version"):
        pddl.plan(tmp_path / "model", task)


def test_trace_commands_import_neither_torch_nor_gymnasium(tmp_path):
    action = "(:action light :parameters (?x) :precondition (and) :effect (and))"
    (tmp_path / "empty.pddl").write_text(f"(define (domain lamps) (:predicates (lit ?x)) {action})")
    (tmp_path / "trace").write_text("(:trajectory (:state) (:action (light a)) (:state (lit a)))")
    (tmp_path / "task.pddl").write_text("(define (problem p) (:domain lamps) (:objects b) (:init) (:goal (lit b)))")
    code = (
        "import sys; from scenelogic.cli import app\n"
        "app('pddl learn trace --signature empty.pddl -o model'.split(), standalone_mode=False)\n"
        "app('pddl plan model task.pddl --json'.split(), standalone_mode=False)\n"
        "assert not {'torch', 'gymnasium'} & sys.modules.keys()"
    )
    process = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(process.stdout.splitlines()[-1])["plan"] == ["(light b)"]


class FirstPlanChat:
    """Replies with the first example's plan, as a weak ViLa does."""

    identity = "imitator"

    def chat(self, prompt, read, *, system="", pictures=()):
        return read(prompt.split("Plan:\n")[1].split("\n\n")[0])


def test_benchmark_scores_plans_in_simulator():
    methods = ["ours", "no-invention", "vila"]
    metrics = evaluate_pddl(
        ["kitchen"], methods, PddlEvalConfig([100], 2), Options(chat=FirstPlanChat()), print
    ).sections
    assert [metrics[f"solved: {method}"]["kitchen"]["right"] for method in methods] == [2, 0, 0]
