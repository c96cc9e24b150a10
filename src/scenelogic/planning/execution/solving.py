"""Planning from an observation: estimate its state, search for a plan, and sample the continuous arguments."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from scenelogic.backends.protocols import Labeller
from scenelogic.formats.demonstrations import Demonstration, Observation, Skill
from scenelogic.formats.symbols import Action, Atom, Domain, Problem, list_terms_of_type
from scenelogic.planning import planner
from scenelogic.planning.model import Model, StateEstimator
from scenelogic.planning.mutexes import describe_violation
from scenelogic.planning.precautions import plan_cautiously
from scenelogic.planning.results import Plan
from scenelogic.planning.samplers import Simulator, StepChecker, refine_plan
from scenelogic.planning.search.outcome import PlannerOutcome, is_valid_plan

_MAX_PLANS = 8


def plan_problem(model: Model, problem: Problem, planner_name: str) -> Plan:
    outcome, notes = _search_verified(model, problem, planner_name)
    skills = tuple(Skill(*model.domain.operator(name).get_skill(arguments)) for name, arguments in outcome.plan)
    if _has_continuous_arguments(model, outcome.plan):
        notes += ("a PDDL problem has no features, so the skills' continuous arguments are left out",)
    return _inherit_status(Plan(outcome.status, outcome.reason, outcome.plan, skills, notes, model, problem))


def _search_verified(model: Model, problem: Problem, planner_name: str) -> tuple[PlannerOutcome, tuple[str, ...]]:
    """Return the outcome, and the model's notes with one for each precaution that the plan has to violate."""
    search = partial(planner.plan, problem=problem, planner=planner_name)
    outcome, violations = plan_cautiously(model.domain, problem, model.details.precautions, search)
    notes = (*model.details.notes, *(f"the task needs {entry}, which no demonstration shows" for entry in violations))
    return _check_untested_deletes(outcome, model, problem, planner_name), notes


def _check_untested_deletes(
    outcome: PlannerOutcome, model: Model, problem: Problem, planner_name: str
) -> PlannerOutcome:
    """Prefer a plan that works whether or not the operators have their untested deletes. Any other is `unsure`."""
    if outcome.status != "ok" or is_valid_plan(outcome.plan, model.pessimistic_domain, problem):
        return outcome
    safe = planner.plan(model.pessimistic_domain, problem, planner_name)
    if safe.status == "ok" and is_valid_plan(safe.plan, model.domain, problem):
        return safe
    reason = "it needs an atom to survive an action that no trace shows while that atom is true"
    return replace(outcome, status="unsure", reason=reason)


def _inherit_status(result: Plan) -> Plan:
    """Mark a plan from a poor model as `unsure`. A result with no plan gets a note."""
    if not result.model.details.failure_reason:
        return result
    reason = f"the model is poor: {result.model.details.failure_reason}"
    if result.has_plan:
        return replace(result, status="unsure", reason=reason)
    return replace(result, notes=(reason, *result.notes))


def plan_task(
    model: Model,
    task: Demonstration,
    planner_name: str,
    labeller: Labeller | None,
    simulate: Simulator | None,
    seed: int,
) -> Plan:
    """Plan `task`. Without `simulate`, continuous arguments are checked against the learned effects on features."""
    problem = Problem(task.objects, StateEstimator(model, task, labeller)(task.states[0]), task.goal)
    safe_problem, original_names = (problem, {}) if planner_name == "builtin" else model.sanitize_problem(problem)
    found, notes = _search_verified(model, safe_problem, planner_name)
    result = Plan(found.status, found.reason, (), (), notes, model, problem, task)
    if result.status == "ok" and (reason := _diagnose_start(model, safe_problem, found.plan)):
        result = replace(result, status="unsure", reason=reason)
    if not result.has_plan:
        violation = describe_violation(model.details.mutexes, problem.initial, problem.objects)
        notes = (*notes, *_note_missing_types(model.domain, task), *filter(None, [violation]))
        return _inherit_status(replace(result, notes=notes))
    first = tuple(Action(name, tuple(original_names.get(term, term) for term in terms)) for name, terms in found.plan)
    rng = np.random.default_rng(seed)

    def refine_with(plan: Sequence[Action], check_step: StepChecker) -> list[Skill] | None:
        return refine_plan(plan, model.domain, model.details.samplers, task.states[0], check_step, rng)

    check_effects = _make_step_checker(model, task, labeller, simulate)
    if simulate or _has_continuous_arguments(model, first):
        alternatives = (plan for plan in planner.plans(model.domain, problem, _MAX_PLANS) if plan != first)
        for plan in itertools.chain([first], alternatives):
            if (skills := refine_with(plan, check_effects)) is not None:
                return _inherit_status(replace(result, plan=plan, skills=tuple(skills)))
        if simulate:
            reason = f"gave up: none of {_MAX_PLANS} plans works in the simulator"
            return _inherit_status(replace(result, status="gave_up", reason=reason))
        reason = "the continuous arguments are best guesses: the learned effects do not confirm them"
        result = replace(result, status="unsure", reason=reason)
    skills = refine_with(first, partial(_predict_observation, model))
    return _inherit_status(replace(result, plan=first, skills=tuple(skills or ())))


def _diagnose_start(model: Model, problem: Problem, plan: Sequence[Action]) -> str | None:
    """Return why the perceived initial state of `problem` may be wrong in a way that matters to `plan`, else None."""
    if midway := sorted(atom for atom in problem.initial if atom.predicate in model.details.absent_at_start):
        return f"no demonstration starts with {midway[0]}, and the model cannot see what was already done"
    used = {name for _, names in (*plan, *problem.goal) for name in names}
    relevant = {name: kind for name, kind in problem.objects.items() if name in used}
    return describe_violation(model.details.mutexes, problem.initial, relevant)


def _note_missing_types(domain: Domain, task: Demonstration) -> list[str]:
    """Return a note on the types that `task` has no object of. One that declares no objects often omits the robot."""
    needed = {kind for operator in domain.operators for kind in operator.parameters.values()}
    absent = sorted(kind for kind in needed if not list_terms_of_type(kind, task.objects, domain.types))
    return [f"the task has no object of these types, which operators need: {', '.join(absent)}"] if absent else []


def _has_continuous_arguments(model: Model, plan: Sequence[Action]) -> bool:
    return any(step.name in model.details.samplers and model.details.samplers[step.name].values for step in plan)


def _predict_observation(model: Model, observation: Observation, step: Action, skill: Skill) -> Observation:
    """Predict the features after `step`. Images are not predicted."""
    features = observation.features
    if sampler := model.details.samplers.get(step.name):
        features = sampler.predict_features(model.domain.operator(step.name), step.arguments, features, skill)
    return Observation((), features)


def _make_step_checker(
    model: Model, task: Demonstration, labeller: Labeller | None, simulate: Simulator | None
) -> StepChecker:
    """Return a check that `step` has those effects of its operator that can be observed."""
    observable = model.domain.predicates.keys() - set(model.details.unseen) if simulate else model.feature_predicates

    def check_step(observation: Observation, step: Action, skill: Skill) -> Observation | None:
        reached = simulate(observation, skill) if simulate else _predict_observation(model, observation, step, skill)
        operator = model.domain.operator(step.name)

        def ground_observable(atoms: frozenset[Atom]) -> set[Atom]:
            return {atom.substitute(operator.binding(step.arguments)) for atom in atoms if atom.predicate in observable}

        state = StateEstimator(model, task, labeller)(reached)
        adds = ground_observable(operator.adds)
        return reached if adds <= state and state.isdisjoint(ground_observable(operator.deletes) - adds) else None

    return check_step
