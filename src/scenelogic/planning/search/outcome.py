"""A planner's result, and plan validation."""

from dataclasses import dataclass

from scenelogic.formats.symbols import Action, Domain, Problem, list_ancestors
from scenelogic.scene.result import Status


@dataclass(frozen=True)
class PlannerOutcome:
    """`no_plan` is a proof that no plan exists. `gave_up` means that one may exist.

    A planner never returns `unsure`, which marks a plan that failed a later check.
    """

    status: Status
    reason: str | None = None
    plan: tuple[Action, ...] = ()
    nodes: int = 0


def is_valid_plan(plan: tuple[Action, ...], domain: Domain, problem: Problem) -> bool:
    """Return whether each action of `plan` is applicable in turn, and the goal holds at the end."""
    objects, state = {**domain.constants, **problem.objects}, problem.initial
    for name, arguments in plan:
        operator = domain.operator(name)
        pairs = zip(arguments, operator.parameters.values(), strict=True)
        if any(kind not in list_ancestors(objects[term], domain.types) for term, kind in pairs):
            return False
        if not operator.is_applicable(state, arguments):
            return False
        state = operator.after(state, arguments)
    return problem.is_solved_in(state)
