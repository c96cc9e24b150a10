"""Plan execution: act, observe, and replan when the rest of the plan is no longer valid."""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from scenelogic.formats.demonstrations import Demonstration, Observation, Skill
from scenelogic.formats.symbols import Action, Domain, Problem, State
from scenelogic.planning import planner
from scenelogic.planning.execution.beliefs import BeliefState
from scenelogic.planning.precautions import Precaution, plan_cautiously
from scenelogic.planning.results import Run
from scenelogic.planning.samplers import Sampler, sample_skill
from scenelogic.planning.search.outcome import PlannerOutcome

type Abstraction = Callable[[Observation, Skill | None], State]
"""Maps an observation and the skill before it to a state. It is called once per observation, in order."""

_MAX_ATTEMPTS, _MAX_ALTERNATIVES = 4, 20
_MAX_FLIPS, _NODES_PER_FLIP = 200, 2000


def execute_task(
    domain: Domain,
    task: Demonstration,
    abstract: Abstraction,
    act: Callable[[Skill], Observation],
    samplers: Mapping[str, Sampler] | None = None,
    *,
    unseen: Collection[str] = (),
    noisy: Collection[str] = (),
    precautions: Sequence[Precaution] = (),
    most_steps: int = 100,
    seed: int = 0,
) -> Run:
    """Execute `task`. `act` runs a skill and returns the next observation.

    `unseen` predicates are assumed to change as planned. An observation of a `noisy` predicate is weighed against
    earlier observations and the steps taken.
    """
    rng = np.random.default_rng(seed)
    observation = task.states[0]
    beliefs = BeliefState({name: domain.predicates[name] for name in noisy}, task.objects, domain.types)
    problem = Problem(task.objects, beliefs.update_state(abstract(observation, None)), task.goal)
    expected = problem.initial
    skills: list[Skill] = []
    plan: Sequence[Action] = ()
    attempts: Counter[tuple[State, Action]] = Counter()
    plan_count = 0
    while not problem.is_solved_in(problem.initial):
        if len(skills) == most_steps:
            return Run("gave_up", f"the goal was not reached in {most_steps} steps", tuple(skills), plan_count)
        if not _is_viable(plan, domain, problem, attempts):
            plan_count += 1
            outcome = plan_cautiously(domain, problem, precautions, partial(planner.plan, problem=problem))[0]
            # A step that violates a precaution is tested by executing it.
            outcome = replace(outcome, status="ok") if outcome.status == "unsure" else outcome
            if outcome.status != "ok" and not plan:
                problem, outcome = _plan_with_flipped_atom(domain, problem, beliefs) or (problem, outcome)
            if outcome.status != "ok":
                # A wrong label is more likely than a dead end if the plan is still valid from the expected state.
                if not _is_viable(plan, domain, replace(problem, initial=expected), attempts):
                    return Run(outcome.status, outcome.reason, tuple(skills), plan_count)
                problem = replace(problem, initial=expected)
            elif not _is_viable(plan := outcome.plan, domain, problem, attempts):
                others = planner.plans(domain, problem, _MAX_ALTERNATIVES)
                plan = next((other for other in others if _is_viable(other, domain, problem, attempts)), ())
                if not plan:
                    return Run(
                        "gave_up", f"{skills[-1]} keeps failing, and no plan avoids it", tuple(skills), plan_count
                    )
        step, plan = plan[0], plan[1:]
        skills.append(sample_skill(domain, samplers or {}, step, observation, attempts[problem.initial, step], rng))
        attempts[problem.initial, step] += 1
        expected = domain.operator(step.name).after(problem.initial, step.arguments)
        observation = act(skills[-1])
        believed = {atom for atom in expected if atom.predicate in unseen}
        beliefs.apply_effects(domain.operator(step.name), step.arguments)
        problem = replace(problem, initial=beliefs.update_state(abstract(observation, skills[-1])) | believed)
    return Run("ok", None, tuple(skills), plan_count)


def _plan_with_flipped_atom(
    domain: Domain, problem: Problem, beliefs: BeliefState
) -> tuple[Problem, PlannerOutcome] | None:
    """Return a variant of `problem` that is solvable after flipping one uncertain atom, and its plan."""
    for atom in itertools.islice(beliefs.list_uncertain_atoms(), _MAX_FLIPS):
        other = replace(problem, initial=problem.initial ^ {atom})
        if (outcome := planner.plan(domain, other, most_nodes=_NODES_PER_FLIP)).plan:
            return other, outcome
    return None


def _is_viable(
    plan: Sequence[Action], domain: Domain, problem: Problem, attempts: Counter[tuple[State, Action]]
) -> bool:
    """Return whether `plan` is non-empty, reaches the goal, and has no step that was tried `_MAX_ATTEMPTS` times."""
    state = problem.initial
    for step in plan:
        operator = domain.operator(step.name)
        if attempts[state, step] >= _MAX_ATTEMPTS or not operator.is_applicable(state, step.arguments):
            return False
        state = operator.after(state, step.arguments)
    return bool(plan) and problem.is_solved_in(state)
