import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from symbolic import DELIVERY, delivery_problem, random_walk, signature_of, trace_text

from scenelogic.errors import InputError
from scenelogic.evaluation.amlgym import flip_atoms
from scenelogic.formats.pddl import read_problem
from scenelogic.formats.pddl_writer import format_pddl_domain, format_pddl_problem
from scenelogic.formats.symbols import Action, Operator
from scenelogic.planning.search.outcome import is_valid_plan
from scenelogic.planning.signature import learn_with_signature

ROOT = Path(__file__).parents[2]
SIGNATURE = signature_of(DELIVERY)


@pytest.fixture(scope="module")
def walks():
    rng = np.random.default_rng(0)
    return [random_walk(DELIVERY, delivery_problem(rng, 3), 20, rng) for _ in range(10)]


@pytest.mark.parametrize("noise", [0, 0.1, 0.2])
def test_learn_with_signature_recovers_domain_and_noise(walks, noise):
    rng = np.random.default_rng(1)
    learned = learn_with_signature(SIGNATURE, [flip_atoms(walk, DELIVERY, noise, rng) for walk in walks])
    assert learned.domain == DELIVERY
    assert learned.noise["at"] == pytest.approx(noise, abs=0.025)
    assert sum(len(evidence.steps) for evidence in learned.evidence.values()) == 200


def test_learn_with_signature_tolerates_false_negatives(walks):
    rng = np.random.default_rng(2)

    def drop_atoms(state):
        return frozenset(atom for atom in sorted(state) if rng.random() > 0.3)

    traces = [replace(walk, states=tuple(map(drop_atoms, walk.states))) for walk in walks]
    assert learn_with_signature(SIGNATURE, traces).domain == DELIVERY


def test_negative_preconditions_are_learned_only_if_declared(walks):
    domain = learn_with_signature(replace(SIGNATURE, requirements=frozenset()), walks).domain
    assert not any(operator.forbidden for operator in domain.operators)


def test_unseen_action_is_kept_with_warning(walks):
    unseen = Operator("unlock", {"?room": "room"})
    learned = learn_with_signature(replace(SIGNATURE, operators=(*SIGNATURE.operators, unseen)), walks)
    assert learned.domain.operator("unlock") == unseen
    assert "unlock" in learned.warnings[0]
    with pytest.raises(InputError, match="no action"):
        learn_with_signature(SIGNATURE, [replace(walks[0], states=walks[0].states[:1], actions=())])


def test_example_traces_yield_valid_plan(run, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples/delivery", tmp_path / "examples/delivery")
    monkeypatch.chdir(tmp_path)
    run("pddl", "learn", "examples/delivery/traces", "--signature", "examples/delivery/signature.pddl", "-o", "model")
    result = run("pddl", "plan", "model", "examples/delivery/problem.pddl", "--json")
    steps = [step.strip("()").split() for step in json.loads(result.stdout)["plan"]]
    problem = read_problem(Path("examples/delivery/problem.pddl"), DELIVERY)
    assert is_valid_plan(tuple(Action(name, tuple(arguments)) for name, *arguments in steps), DELIVERY, problem)


def test_benchmark_validates_plans_in_true_domain(run, walks, tmp_path):
    rng = np.random.default_rng(3)
    # With its negative precondition undeclared, the learner walks into the locked vault.
    for name, domain in {"plain": DELIVERY, "sly": replace(DELIVERY, requirements=frozenset())}.items():
        problem = delivery_problem(rng)
        in_vault = replace(problem, goal=frozenset({min(problem.goal)._replace(arguments=("parcel1", "vault"))}))
        text = format_pddl_domain(domain)
        files = {
            f"domains/{name}.pddl": text if name == "plain" else text.replace(":negative-preconditions", ""),
            f"problems/solving/{name}/0.pddl": format_pddl_problem(problem, domain),
            f"problems/solving/{name}/1.pddl": format_pddl_problem(in_vault, domain),
            **{f"trajectories/learning/{name}/{index}_traj": trace_text(walk) for index, walk in enumerate(walks)},
        }
        for file, content in files.items():
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).write_text(content)
    metrics = json.loads(run("eval", "amlgym", "--data", str(tmp_path), "--noise", "0.1", "--json").stdout)
    counts = [metrics[outcome]["ours, 10% noise"]["right"] for outcome in ("solved", "false plans", "no plan")]
    assert counts == [2, 1, 1]
    assert run("eval", "amlgym", "--data", str(tmp_path / "domains")).exit_code == 2
