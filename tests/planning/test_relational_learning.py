"""Learning from images and boxes alone, with plans judged by the domain that drew the images."""

import json
from dataclasses import replace

import numpy as np
import pytest
from drawn_worlds import HANOI, LAUNDRY, MAZE, TILES
from symbolic import atoms

from scenelogic import InputError, pddl
from scenelogic.evaluation.pddl_datasets import PlanValidator, keep_first_boxes
from scenelogic.formats.demo_writer import write_demonstration
from scenelogic.formats.demonstrations import Demonstration, Observation, Skill
from scenelogic.formats.pddl import parse_domain
from scenelogic.formats.pddl_writer import format_pddl_domain, format_pddl_problem
from scenelogic.formats.symbols import Atom, Problem
from scenelogic.planning import planner
from scenelogic.planning.precautions import Precaution, plan_cautiously
from scenelogic.scene import Box


@pytest.fixture(scope="module")
def hanoi_demos():
    return [HANOI.demonstrate(seed, 3) for seed in range(8)]


@pytest.fixture(scope="module")
def laundry():
    return pddl.learn([keep_first_boxes(LAUNDRY.demonstrate(seed, 2)) for seed in range(10)])


def assert_solves_tasks(model, world, size):
    for seed in range(100, 103):
        task, problem = world.make_task(seed, size)
        plan = pddl.plan(model, task)
        assert plan.status == "ok" and world.is_solved_by(problem, plan.skills)


def test_learn_grounds_goal_and_size_order_from_first_boxes(hanoi_demos, tmp_path):
    learning = pddl.learn(map(keep_first_boxes, hanoi_demos), tmp_path)
    assert learning.status == "ok" and not learning.model.details.unseen
    assert pddl.Model.load(tmp_path).details == learning.model.details
    assert_solves_tasks(tmp_path, HANOI, 4)
    assert pddl.plan(tmp_path, HANOI.make_task(100, 3)[0], "put disc2 on top of disc0").status == "no_plan"


def test_learn_ignores_order_of_demonstrations(hanoi_demos):
    assert pddl.learn(hanoi_demos[::-1]).model.pddl == pddl.learn(hanoi_demos).model.pddl


@pytest.mark.parametrize("arity", [3, 1])
def test_learn_finds_adjacency_with_or_without_cell_arguments(arity):
    world = replace(TILES, arities={"slide": arity})
    assert_solves_tasks(pddl.learn([world.demonstrate(seed, 3) for seed in range(4)]), world, 3)


def test_learn_finds_hidden_objects_appearance_and_fixed_kinds(laundry):
    assert {"shirt-hidden", "room-for-wash"} <= laundry.model.domain.predicates.keys()
    assert "looks as it does after wash" in laundry.model.meanings["clean"]
    assert not any("lost track" in note for note in laundry.model.details.notes)
    assert_solves_tasks(laundry, LAUNDRY, 4)


def test_plan_reads_satisfied_goal_atoms_from_image(laundry):
    demo = LAUNDRY.demonstrate(100, 2)
    plan = pddl.plan(laundry, replace(demo, states=demo.states[-1:], skills=()))
    assert (plan.status, plan.skills) == ("ok", ())


def test_plan_rejects_task_without_box(laundry):
    task = LAUNDRY.make_task(100, 2)[0]
    boxes = {name: box for name, box in task.states[0].boxes.items() if name != "shirt1"}
    with pytest.raises(InputError, match="lacks a box for shirt1"):
        pddl.plan(laundry, replace(task, states=(task.states[0]._replace(boxes=boxes),)))


def test_execute_tracks_observations_without_boxes(laundry):
    task, problem = LAUNDRY.make_task(101, 2)
    history = []

    def run_skill(skill):
        history.append(skill)
        return LAUNDRY.observe(LAUNDRY.apply_skills(problem, history))._replace(boxes={})

    assert pddl.execute(laundry, task, run_skill).status == "ok"
    assert LAUNDRY.is_solved_by(problem, history)


def test_plan_is_unsure_if_start_violates_mutex(laundry):
    task = LAUNDRY.make_task(100, 2)[0]
    rooms = atoms("at shirt0 room0, at shirt0 room1, at shirt1 room2")
    plan = pddl.plan(laundry, replace(task, states=(task.states[0]._replace(atoms=rooms),)))
    assert plan.status == "unsure" and "both at(shirt0, room0) and at(shirt0, room1)" in plan.reason


def test_plan_waives_condition_that_goals_explain():
    """A tower of up to three discs never needs a move onto a disc that is wider than the one left behind."""

    def sample_tower(rng, size):
        objects, facts, _ = HANOI.sample(rng, size)
        start, end, spare = rng.sample(["peg0", "peg1", "peg2"], 3)
        tower = [f"on disc{index} disc{index + 1}" for index in range(size - 1)]
        facts = [fact for fact in facts if fact.startswith("fits")] + [f"clear {top}" for top in ("disc0", end, spare)]
        return objects, [*facts, *tower, f"on disc{size - 1} {start}"], [*tower, f"on disc{size - 1} {end}"]

    world = replace(HANOI, sample=sample_tower)
    assert_solves_tasks(pddl.learn([world.demonstrate(seed, 2 + seed % 2) for seed in range(12)]), world, 4)


def test_learn_finds_walls_or_is_poor_if_they_are_invisible():
    assert_solves_tasks(pddl.learn([MAZE.demonstrate(seed, 4) for seed in range(12)]), MAZE, 4)

    def lay_out_without_walls(problem):
        return {
            name: (box, "white" if "cell" in name else color) for name, (box, color) in MAZE.lay_out(problem).items()
        }

    world = replace(MAZE, lay_out=lay_out_without_walls)
    demos = (world.demonstrate(seed, 4) for seed in range(40))
    learning = pddl.learn([demo for demo in demos if len(demo.skills) > 2])
    assert learning.status == "poor" and "objects that they avoid" in learning.reason


@pytest.mark.parametrize(("is_reused", "status", "match_count"), [(True, "ok", 1), (False, "unsure", 4)])
def test_plan_reuses_tool_only_if_demonstrations_do(is_reused, status, match_count):
    def make_demo(count, reverse):
        """A match looks the same after it has burnt a candle. If each has its own, nothing shows which."""
        indices = sorted(range(count), reverse=reverse)
        rows = {"candle": 0, "match": 100}
        boxes = {f"{kind}{i}": (Box(50 * i, top, 50 * i + 9, top + 9),) for kind, top in rows.items() for i in indices}
        skills = [Skill("burn", (f"match{0 if is_reused else (i + 1) % count}", f"candle{i}")) for i in indices]
        states = [Observation((np.zeros((120, 200, 3), np.uint8),), boxes=boxes)]
        for _, (_, candle), _ in skills:
            states.append(states[-1]._replace(boxes=states[-1].boxes | {candle: (None,)}))
        goal = frozenset(Atom("burnt", skill.arguments[1:]) for skill in skills)
        return Demonstration(f"{count}{reverse}", {n: n[:-1] for n in boxes}, tuple(states), tuple(skills), goal)

    learning = pddl.learn([make_demo(count, reverse) for count in (2, 3) for reverse in (False, True)])
    plan = pddl.plan(learning, make_demo(4, reverse=False))
    assert (plan.status, len({skill.arguments[0] for skill in plan.skills})) == (status, match_count)
    assert is_reused or "which match to use" in plan.reason


def test_reports_draw_relations_and_steps(laundry):
    assert "TRUE: (robot-inside-room robot" in laundry.to_html()
    plan = pddl.plan(laundry, LAUNDRY.make_task(100, 2)[0])
    assert plan.to_html().count("<img") == 1 + len(plan.skills)


def test_learn_is_poor_if_images_do_not_show_a_precondition():
    def lay_out_without_sink(problem):
        shapes = LAUNDRY.lay_out(problem)
        return {name: (box, "wheat" if "room" in name else color) for name, (box, color) in shapes.items()}

    world = replace(LAUNDRY, lay_out=lay_out_without_sink)
    assert pddl.learn([world.demonstrate(seed, 1) for seed in range(8)]).status == "poor"


def test_learn_is_poor_if_images_do_not_show_a_goal():
    def lay_out_without_dirt(problem):
        shapes = LAUNDRY.lay_out(problem)
        return {name: (box, "olive" if "shirt" in name else color) for name, (box, color) in shapes.items()}

    world = replace(LAUNDRY, lay_out=lay_out_without_dirt)
    learning = pddl.learn([world.demonstrate(seed, 1) for seed in range(10)])
    assert learning.status == "poor" and "wash" in learning.reason
    assert pddl.plan(learning, world.make_task(100, 1)[0]).status == "unsure"


def test_learn_infers_invisible_state_and_is_unsure_midway():
    def make_demo(egg_order):
        """Each egg is cracked, which no image shows, before it is fried, which hides it."""
        boxes = {f"egg{index}": (Box(30 * index, 0, 30 * index + 20, 20),) for index in egg_order}
        skills = [Skill(name, (egg,)) for egg in boxes for name in ("crack", "fry")]
        states = [Observation((np.zeros((20, 120, 3), np.uint8),), boxes=boxes)]
        for name, (egg,), _ in skills:
            states.append(states[-1]._replace(boxes=states[-1].boxes | ({egg: (None,)} if name == "fry" else {})))
        goal = frozenset(Atom("fried", (egg,)) for egg in boxes)
        return Demonstration(str(egg_order), dict.fromkeys(boxes, "egg"), tuple(states), tuple(skills), goal)

    learning, demo = pddl.learn(map(make_demo, [(0, 1), (2, 0), (1, 2, 0), (3,)])), make_demo((0, 1, 2, 3))
    plan = pddl.plan(learning, demo)
    assert plan.status == "ok" and sorted(plan.skills) == sorted(demo.skills)
    assert pddl.plan(learning, replace(demo, states=demo.states[3:4], skills=())).status == "unsure"


def test_learn_grounds_goal_in_features_and_sees_moves_in_large_scene():
    def make_demo(start, order):
        positions, collected, states = {f"bead{index}": 100.0 * index**2 for index in range(5)}, set(), []
        skills = [Skill(name, ("bot", f"bead{index}")) for index in order for name in ("go", "grab")]
        for skill in (Skill("go", ("bot", f"bead{start}")), *skills):
            if skill.name == "go":
                x = positions[skill.arguments[1]] + len(states) / 10
            else:
                collected.add(skill.arguments[1])
            features = {name: {"x": value, "lit": float(name in collected)} for name, value in positions.items()}
            states.append(Observation(features=features | {"bot": {"x": x}}))
        objects, goal = (
            dict.fromkeys(positions, "bead") | {"bot": "bot"},
            atoms(",".join(f"got {b}" for b in collected)),
        )
        return Demonstration(f"{start}{order}", objects, tuple(states), tuple(skills), goal)

    demos = [make_demo(start, [(start + 1) % 5, (start + 3) % 5]) for start in range(5)]
    expected = make_demo(0, [4, 2])
    halfway = replace(expected, states=expected.states[2:3], skills=())
    assert pddl.plan(pddl.learn(demos), halfway).skills == expected.skills[2:]

    def list_goal_atoms(state):
        return state._replace(
            atoms=frozenset(Atom("got", (b,)) for b in state.features if state.features[b].get("lit"))
        )

    listed = [replace(demo, states=tuple(map(list_goal_atoms, demo.states))) for demo in (*demos, halfway)]
    assert pddl.plan(pddl.learn(listed[:-1]), listed[-1]).skills == expected.skills[2:]


def test_learn_names_step_of_lost_track_and_of_box_outside_image(hanoi_demos):
    demo = keep_first_boxes(hanoi_demos[0])
    moved = demo.skills[0].arguments[0]
    (image,), (left, top, right, bottom) = demo.states[1].pictures, hanoi_demos[0].states[1].box(moved, 0)
    erased = image.copy()
    erased[top:bottom, left:right] = 255
    damaged = replace(demo, states=(demo.states[0], Observation((erased,)), *demo.states[2:]))
    notes = pddl.learn([damaged, *hanoi_demos[1:]]).model.details.notes
    assert any(note.startswith("demo0, step 1") and f"lost track of {moved}" in note for note in notes)

    outside = Observation((image,), boxes={moved: (Box(300, 0, 320, 20),)})
    with pytest.raises(InputError, match=r"demo0, state 1 \(after step 1.*not in the image"):
        pddl.learn([replace(demo, states=(demo.states[0], outside, *demo.states[2:]))])


@pytest.mark.parametrize(
    ("initial", "significant", "status", "length"),
    [("wet, key", False, "ok", 2), ("wet", False, "ok", 1), ("wet", True, "unsure", 1)],
)
def test_plan_cautiously_violates_precaution_only_if_needed(initial, significant, status, length):
    domain = parse_domain("""(define (domain d) (:predicates (wet) (key) (done))
      (:action dry :precondition (key) :effect (not (wet))) (:action paint :effect (done)))""")
    problem, precaution = (
        Problem({}, atoms(initial), atoms("done")),
        Precaution("paint", Atom("wet"), False, significant),
    )
    outcome, violations = plan_cautiously(domain, problem, [precaution], lambda strict: planner.plan(strict, problem))
    assert (outcome.status, len(outcome.plan), violations) == (status, length, [precaution] * (length == 1))


@pytest.mark.parametrize(("habitual", "status"), [(False, "ok"), (True, "unsure")])
def test_plan_cautiously_keeps_earlier_precaution_of_two_that_conflict(habitual, status):
    domain = parse_domain("""(define (domain d) (:predicates (wet) (cold) (done))
      (:action warm :effect (and (not (cold)) (wet))) (:action paint :effect (done)))""")
    problem = Problem({}, atoms("cold"), atoms("done"))
    precautions = [Precaution("paint", Atom("wet"), False), Precaution("paint", Atom("cold"), False, habitual=habitual)]
    outcome, violations = plan_cautiously(domain, problem, precautions, lambda strict: planner.plan(strict, problem))
    assert (outcome.status, violations) == (status, precautions[1:])


def test_benchmark_validates_plans_against_truth_directory(run, hanoi_demos, tmp_path):
    for demo in hanoi_demos:
        write_demonstration(demo, tmp_path / "hanoi/demos" / demo.name)
    task, problem = HANOI.make_task(100, 3)
    write_demonstration(task, tmp_path / "hanoi/tasks/first")
    (truth := tmp_path / "hanoi/truth").mkdir()
    (truth / "domain.pddl").write_text(format_pddl_domain(HANOI.domain))
    (truth / "first.pddl").write_text(format_pddl_problem(problem, HANOI.domain))
    metrics = json.loads(run("eval", "pddl", "--data", tmp_path, "--json").stdout)
    assert [metrics[f"solved: {title} boxes"]["hanoi"]["right"] for title in ("all", "first")] == [1, 1]
    assert not any(PlanValidator(truth).is_valid("first", skills) for skills in ([], [Skill("fly", ("disc0",))]))
