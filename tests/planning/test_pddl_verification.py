"""`pddl learn` is `ok` only if the model reproduces its input, and plans inherit that status."""

import json
import random
from dataclasses import replace

import pytest

from scenelogic import pddl
from scenelogic.formats.demonstrations import Demonstration, Observation, Skill
from scenelogic.formats.pddl import parse_domain, parse_problem
from scenelogic.formats.symbols import Atom
from scenelogic.formats.traces import parse_traces
from scenelogic.worlds.cooking import make_world

ROOMS = ("a", "b", "c", "d")


def make_walk(route, *, doors=True, name="walk"):
    """Return a walk along a corridor of ROOMS. Without `doors`, no atom says which rooms are adjacent."""
    adjacent = [pair for index in range(3) for pair in (ROOMS[index : index + 2], ROOMS[index : index + 2][::-1])]
    static = {Atom("door", pair) for pair in adjacent if doors}
    states = tuple(Observation(atoms=frozenset({Atom("at", (room,)), *static})) for room in route)
    skills = tuple(Skill("go", (route[index], route[index + 1])) for index in range(len(route) - 1))
    return Demonstration(name, dict.fromkeys(ROOMS, "room"), states, skills, frozenset({Atom("at", (route[-1],))}))


def make_washing_demo(cup_count):
    """Return a demonstration in which each cup is soaped, which shows in no state, and then rinsed."""
    cups = [f"cup{index}" for index in range(cup_count)]
    skills = tuple(Skill(name, (cup,)) for cup in cups for name in ("soap", "rinse"))
    goal = frozenset(Atom("clean", (cup,)) for cup in cups)
    return Demonstration(
        f"{cup_count} cups", dict.fromkeys(cups, "cup"), (Observation(),) * (len(skills) + 1), skills, goal
    )


def test_plan_from_a_saved_poor_model_is_unsure(run, tmp_path):
    assert pddl.learn([make_washing_demo(count) for count in (1, 2, 3)], tmp_path / "model").status == "poor"
    (tmp_path / "task.json").write_text('{"objects": {"cup7": "cup"}, "goal": ["clean(cup7)"], "states": [{}]}')
    result = run("pddl", "plan", tmp_path / "model", tmp_path / "task.json", "--problem", tmp_path / "p.pddl", "--json")
    output = json.loads(result.stdout)
    assert (result.exit_code, output["status"], output["plan"]) == (1, "unsure", ["(rinse cup7)"])
    assert "soap" in output["reason"]

    domain = tmp_path / "model/domain.pddl"
    domain.write_text(f"; a comment\n{domain.read_text()}")
    assert pddl.plan(domain.parent, tmp_path / "p.pddl").status == "unsure"
    domain.write_text(domain.read_text().replace("rinse", "wash"))
    assert pddl.plan(domain.parent, tmp_path / "p.pddl").status == "ok"


def test_execution_is_unsure_if_only_a_poor_model_sees_the_goal():
    learning = pddl.learn([make_washing_demo(count) for count in (1, 2, 3)])
    assert pddl.execute(learning, make_washing_demo(1), lambda skill: Observation()).status == "unsure"


def test_model_that_skips_steps_of_half_the_demonstrations_is_poor():
    routes = ("ab", "cb", "dc", "abc", "bcd", "cba")
    assert pddl.learn([make_walk(route) for route in routes]).status == "ok"
    learning = pddl.learn([make_walk(route, doors=False) for route in routes])
    assert learning.status == "poor" and "skips steps of 3 of 6" in learning.reason


def test_occasional_cycles_and_retries_leave_the_model_ok():
    walks = [make_walk(route) for route in ("abcd", "dcba", "bcd", "cba", "abc", "dcb", "babc")]
    walk = walks[0]
    retried = replace(walk, skills=(walk.skills[0], *walk.skills), states=(walk.states[0], *walk.states))
    assert pddl.learn([*walks, retried]).status == "ok"


def test_traces_with_an_effect_outside_the_parameters_are_poor():
    """`reset` turns every lamp off, which no STRIPS operator without parameters can do."""
    signature = parse_domain(
        "(define (domain d) (:predicates (lit ?x)) (:action light :parameters (?x)) (:action reset))"
    )
    text = """(:trajectory (:state) (:action (light a)) (:state (lit a)) (:action (light b)) (:state (lit a) (lit b))
      (:action (reset)) (:state) (:action (light c)) (:state (lit c)) (:action (light d)) (:state (lit c) (lit d)))"""
    learning = pddl.learn(parse_traces(text * 4, signature), signature=signature)
    assert learning.status == "poor" and "change in the traces: lit" in learning.reason


def test_plan_does_not_rely_on_an_untested_effect(tmp_path):
    """No trace sands a painted board, so none shows whether the paint survives."""
    actions = " ".join(f"(:action {name} :parameters (?x))" for name in ("paint", "sand", "strip"))
    signature = parse_domain(f"(define (domain d) (:predicates (painted ?x) (smooth ?x)) {actions})")
    text = """(:trajectory (:state) (:action (sand a)) (:state (smooth a)) (:action (paint a))
      (:state (smooth a) (painted a)) (:action (strip a)) (:state (smooth a)))"""
    assert pddl.learn(parse_traces(text * 6, signature), tmp_path, signature=signature).status == "ok"
    problem = "(define (problem p) (:objects b) (:init (painted b)) (:goal (and (smooth b) (painted b))))"
    result = pddl.plan(tmp_path, parse_problem(problem, signature))
    assert (result.status, [step.name for step in result.plan]) == ("ok", ["sand", "paint"])


@pytest.mark.parametrize("world_name", ["coffee", "kitchen"])
def test_reordering_demonstrations_objects_and_keys_changes_nothing(world_name):
    rng, world = random.Random(0), make_world(world_name)

    def shuffle_keys(mapping):
        return dict(rng.sample(list(mapping.items()), len(mapping)))

    def shuffle_demo(demonstration):
        states = tuple(
            state._replace(
                features=shuffle_keys({name: shuffle_keys(values) for name, values in state.features.items()}),
                boxes=shuffle_keys(state.boxes),
            )
            for state in demonstration.states
        )
        return replace(
            demonstration, name=str(rng.random()), objects=shuffle_keys(demonstration.objects), states=states
        )

    demonstrations, task = world.demonstrations(1), world.start(1, 0)
    expected = pddl.learn(demonstrations)
    for _ in range(2):
        learning = pddl.learn(map(shuffle_demo, rng.sample(demonstrations, len(demonstrations))))
        assert learning.model.pddl == expected.model.pddl
        assert pddl.plan(learning, shuffle_demo(task)).skills == pddl.plan(expected, task).skills
