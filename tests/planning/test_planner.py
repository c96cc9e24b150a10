from dataclasses import replace

import numpy as np
import pytest
from symbolic import DELIVERY, atoms, delivery_problem, random_task, shortest_length

from scenelogic.errors import InputError
from scenelogic.formats.pddl_writer import format_pddl_domain, format_pddl_problem
from scenelogic.formats.symbols import Domain, Problem
from scenelogic.planning.planner import PLANNERS, plan, plans
from scenelogic.planning.search.outcome import is_valid_plan

PROBLEM = delivery_problem(np.random.default_rng(0))
IN_TWO_ROOMS = replace(PROBLEM, goal=atoms("at parcel1 hall, at parcel1 store"))


def test_plan_is_shortest_or_proved_impossible_on_small_tasks():
    rng, lengths = np.random.default_rng(0), []
    for _ in range(400):
        domain, problem = random_task(rng)
        outcome = plan(domain, problem)
        lengths.append(shortest_length(domain, problem))
        assert (outcome.status, len(outcome.plan)) == ("no_plan" if lengths[-1] is None else "ok", lengths[-1] or 0)
        assert lengths[-1] is None or is_valid_plan(outcome.plan, domain, problem)
    assert {None, 0, 1, 2, 3} <= set(lengths)


@pytest.mark.parametrize("planner", PLANNERS)
def test_unified_planning_accepts_written_files_and_plans(planner):
    from unified_planning.engines import SequentialPlanValidator
    from unified_planning.io import PDDLReader

    problem, reader = delivery_problem(np.random.default_rng(1), parcels=4), PDDLReader()
    parsed_problem = reader.parse_problem_string(format_pddl_domain(DELIVERY), format_pddl_problem(problem, DELIVERY))
    steps = plan(DELIVERY, problem, planner).plan
    for actions, expected in ((steps, "VALID"), (steps[1:], "INVALID")):
        parsed_plan = reader.parse_plan_string(parsed_problem, "\n".join(map(str, actions)))
        assert SequentialPlanValidator().validate(parsed_problem, parsed_plan).status.name == expected
        assert is_valid_plan(actions, DELIVERY, problem) == (expected == "VALID")


@pytest.mark.parametrize("planner", PLANNERS)
def test_plan_proves_unsolvability_and_reports_unreachable_goal(planner):
    assert plan(DELIVERY, IN_TWO_ROOMS, planner).status == "no_plan"
    for goal in ("at parcel1 vault", "locked hall"):
        outcome = plan(DELIVERY, replace(PROBLEM, goal=PROBLEM.goal | atoms(goal)), planner)
        assert outcome.status == "no_plan" and f"({goal})" in outcome.reason


def test_plan_gives_up_at_node_budget():
    assert plan(DELIVERY, IN_TWO_ROOMS, most_nodes=3).status == "gave_up"


def test_plan_handles_multiword_states():
    problem = delivery_problem(np.random.default_rng(0), parcels=40)
    assert is_valid_plan(plan(DELIVERY, problem).plan, DELIVERY, problem)


def test_plan_handles_empty_domain():
    empty = Domain("d", {}, {"p": ()})
    assert plan(empty, Problem({}, atoms("p"), atoms("p"))).status == "ok"
    assert plan(empty, Problem({}, frozenset(), atoms("p"))).status == "no_plan"


def test_plans_yields_distinct_valid_plans():
    found = list(plans(DELIVERY, PROBLEM, 8))
    assert len(set(found)) == 8 and found[0] == plan(DELIVERY, PROBLEM).plan
    assert all(is_valid_plan(actions, DELIVERY, PROBLEM) for actions in found)
    assert not list(plans(DELIVERY, IN_TWO_ROOMS, 8))


def test_plan_rejects_unknown_object_or_planner():
    with pytest.raises(InputError, match="did you mean 'bot'"):
        plan(DELIVERY, replace(PROBLEM, goal=atoms("free bott")))
    with pytest.raises(InputError, match="unknown planner"):
        plan(DELIVERY, PROBLEM, "lama")
