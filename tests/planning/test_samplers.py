"""Continuous arguments, backtracking, and replanning."""

import numpy as np
import pytest

from scenelogic.formats.demonstrations import Demonstration, Observation
from scenelogic.formats.symbols import Action, Atom, Domain, Operator
from scenelogic.planning.execution.replanning import execute_task
from scenelogic.planning.regression import LinearModel, fit_linear_model
from scenelogic.planning.samplers import Sampler, refine_plan


@pytest.mark.parametrize(
    ("count", "constant", "slopes"),
    [(3, 0.5, {}), (3, 0, {"f2": -1}), (4, 0.3, {"f5": 1}), (12, 1, {"f1": 0.5, "f7": -2.5})],
)
def test_fit_linear_model_recovers_sparse_slopes(count, constant, slopes):
    correct_count = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        examples = [{f"f{index}": value for index, value in enumerate(row)} for row in rng.uniform(-2, 2, (count, 10))]
        model = fit_linear_model(
            examples, [rng.normal(LinearModel(constant, slopes, 0).predict_value(inputs), 0.01) for inputs in examples]
        )
        correct_count += model.slopes == pytest.approx(slopes, abs=0.05) and model.constant == pytest.approx(
            constant, abs=0.05
        )
    assert correct_count >= 18


def test_refine_plan_backtracks_to_earlier_step():
    domain = Domain("d", {}, {}, (Operator("put", {}), Operator("shut", {})))
    samplers = {"put": Sampler((LinearModel(0.0, {}, 1.0),), {})}

    def refine_with_threshold(threshold):
        def check_step(observation, step, skill):
            if step.name == "put":
                return Observation(features={"box": {"x": skill.values[0]}})
            return observation if observation.features["box"]["x"] > threshold else None

        plan = [Action("put"), Action("shut")]
        return refine_plan(plan, domain, samplers, Observation(), check_step, np.random.default_rng(0))

    assert refine_with_threshold(-1)[0].values == (0.0,)
    assert refine_with_threshold(1)[0].values[0] > 1
    assert refine_with_threshold(100) is None


OPEN, INSIDE = Atom("open"), Atom("inside")
DOOR = Domain(
    "door",
    {},
    {"open": (), "inside": ()},
    (
        Operator("pull", {}, adds=frozenset([OPEN])),
        Operator("push", {}, adds=frozenset([OPEN])),
        Operator("enter", {}, frozenset([OPEN]), frozenset([INSIDE])),
    ),
)


def run_door(get_atoms):
    task = Demonstration("task", {}, (Observation(),), goal=frozenset([INSIDE]))
    return execute_task(
        DOOR,
        task,
        lambda observation, _: observation.atoms,
        lambda skill: Observation(atoms=frozenset(get_atoms(skill))),
    )


def test_execution_replans_after_undone_step():
    results = iter([[OPEN], [], [OPEN], [OPEN, INSIDE]])
    run = run_door(lambda skill: next(results))
    assert (run.status, len(run.skills), run.plans) == ("ok", 4, 2)


@pytest.mark.parametrize("working", ["pull", "push"])
def test_execution_avoids_repeatedly_failing_step(working):
    assert run_door(lambda skill: {working: [OPEN], "enter": [INSIDE]}.get(skill.name, [])).status == "ok"


def test_execution_gives_up_without_progress():
    run = run_door(lambda skill: [])
    assert run.status == "gave_up" and "keeps failing" in run.reason
