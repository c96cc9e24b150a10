"""Action costs: parsing, writing, and both planners."""

import heapq
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from symbolic import DELIVERY, delivery_problem

from scenelogic import InputError, pddl
from scenelogic.formats.pddl import parse_domain, parse_problem
from scenelogic.formats.pddl_writer import format_pddl_domain, format_pddl_problem
from scenelogic.planning.planner import PLANNERS, plan
from scenelogic.planning.search.downward import plan_with_downward

DOMAIN_TEXT = """(define (domain roads) (:requirements :strips :typing :action-costs) (:types town)
  (:predicates (in ?a - town) (road ?a ?b - town))
  (:functions (total-cost) - number (toll ?a ?b - town) - number)
  (:action drive :parameters (?a ?b - town) :precondition (and (in ?a) (road ?a ?b))
    :effect (and (in ?b) (not (in ?a)) (increase (total-cost) (toll ?a ?b)))))"""
DOMAIN = parse_domain(DOMAIN_TEXT)
DETOUR = {(0, 2): 100, (0, 1): 1, (1, 2): 1}


def format_problem(tolls, metric="(:metric minimize (total-cost))"):
    """Return a problem that goes from the first town to the last. A toll of None is left undefined."""
    town_count = 1 + max(map(max, tolls))
    facts = [f"(road t{a} t{b})" for a, b in tolls]
    facts += [f"(= (toll t{a} t{b}) {toll})" for (a, b), toll in tolls.items() if toll is not None]
    towns = " ".join(f"t{index}" for index in range(town_count))
    return f"""(define (problem trip) (:domain roads) (:objects {towns} - town)
      (:init (in t0) (= (total-cost) 0) {" ".join(facts)}) (:goal (in t{town_count - 1})) {metric})"""


def compute_min_toll(tolls, goal):
    queue, visited = [(0, 0)], set()
    while queue:
        cost, town = heapq.heappop(queue)
        if town == goal:
            return cost
        if town not in visited:
            visited.add(town)
            for (source, target), toll in tolls.items():
                if source == town:
                    heapq.heappush(queue, (cost + toll, target))
    return None


def test_plan_command_minimizes_cost_and_writes_the_metric(run, tmp_path):
    from unified_planning.io import PDDLReader

    domain, task, output = (tmp_path / name for name in ("domain.pddl", "task.pddl", "out.pddl"))
    domain.write_text(DOMAIN_TEXT)
    task.write_text(format_problem(DETOUR))
    result = json.loads(run("pddl", "plan", tmp_path, task, "--problem", output, "--json").stdout)
    assert (result["plan"], result["cost"]) == (["(drive t0 t1)", "(drive t1 t2)"], 2)
    assert parse_problem(output.read_text(), DOMAIN) == parse_problem(task.read_text(), DOMAIN)
    assert parse_domain(format_pddl_domain(DOMAIN)) == DOMAIN
    assert PDDLReader().parse_problem_string(format_pddl_domain(DOMAIN), output.read_text()).quality_metrics


@pytest.mark.parametrize("planner", PLANNERS)
@pytest.mark.parametrize(
    ("tolls", "expected"),
    [
        (DETOUR, 2),
        ({(0, 2): 0.75, (0, 1): 0.25, (1, 2): 0.25}, 0.5),
        ({(0, 2): 1, (0, 1): 0, (1, 0): 0, (1, 2): 0}, 0),
        ({(0, 2): None, (0, 1): 3, (1, 2): 4}, 7),
    ],
    ids=["detour", "fractions", "zero", "undefined"],
)
def test_planners_return_the_cheapest_plan(planner, tolls, expected):
    result = pddl.plan(pddl.Model(DOMAIN), parse_problem(format_problem(tolls), DOMAIN), planner=planner)
    assert (result.cost, len(result.plan)) == (expected, 2)


def test_builtin_planner_matches_dijkstra_on_random_graphs():
    rng = np.random.default_rng(0)
    for _ in range(20):
        tolls = {(town, town + 1): int(rng.integers(20)) for town in range(29)}
        tolls |= {
            (a, b): int(rng.integers(10 ** rng.integers(1, 8))) for a, b in rng.integers(30, size=(90, 2)).tolist()
        }
        problem = parse_problem(format_problem(tolls), DOMAIN)
        assert problem.compute_cost(plan(DOMAIN, problem).plan, DOMAIN) == compute_min_toll(tolls, 29)


@pytest.mark.parametrize("metric", ["", "(:metric minimize (total-time))"])
def test_plan_minimizes_length_without_cost_metric(metric):
    problem = parse_problem(format_problem(DETOUR, metric), DOMAIN)
    assert len(plan(DOMAIN, problem).plan) == 1
    assert metric in format_pddl_problem(problem, DOMAIN)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("minimize", "maximize", "metric"),
        (" 100)", " -1)", "non-negative"),
        ("(toll t0 t1)", "(toll t0 t2)", "two values"),
    ],
)
def test_unsupported_costs_are_refused(old, new, cause):
    with pytest.raises(InputError, match=cause):
        parse_problem(format_problem(DETOUR).replace(old, new), DOMAIN)


def test_fast_downward_gives_up_at_its_time_limit():
    """The pigeonhole problem has no plan and too many states to exhaust. The CPU limit ends it by SIGXCPU."""
    domain = parse_domain("""(define (domain holes) (:predicates (free ?h) (housed ?p) (bird ?p))
      (:action put :parameters (?p ?h) :precondition (and (bird ?p) (free ?h))
        :effect (and (housed ?p) (not (free ?h)))))""")
    facts = " ".join(f"(bird p{index}) (free h{index})" for index in range(30)) + " (bird p30)"
    names = " ".join(re.findall(r"[ph]\d+", facts))
    goal = " ".join(f"(housed p{index})" for index in range(31))
    problem = parse_problem(f"(define (problem p) (:objects {names}) (:init {facts}) (:goal (and {goal})))", domain)
    assert [plan_with_downward(domain, problem, seconds).status for seconds in (1, 2)] == ["gave_up"] * 2


@pytest.mark.parametrize("planner", PLANNERS)
def test_plan_does_not_depend_on_declaration_order(planner):
    problem = delivery_problem(np.random.default_rng(3), parcels=4)
    predicates = dict(reversed(DELIVERY.predicates.items()))
    domain = replace(DELIVERY, operators=DELIVERY.operators[::-1], predicates=predicates)
    reordered = replace(problem, objects=dict(reversed(problem.objects.items())))
    assert plan(domain, reordered, planner).plan == plan(DELIVERY, problem, planner).plan
