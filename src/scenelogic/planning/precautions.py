"""Precautions: conditions that held in every demonstrated step of an operator, but perhaps by coincidence.

They are not in the domain. A plan keeps all that it can, so it departs from the demonstrations only where it must.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from scenelogic.formats.symbols import Action, Atom, Domain, Problem
from scenelogic.planning.search.outcome import PlannerOutcome


@dataclass(frozen=True)
class Precaution:
    """`atom` had this `value` before each step of `operator`.

    Chance explains neither a `significant` nor a `habitual` one, but the demonstrations' goals explain the latter.
    """

    operator: str
    atom: Atom
    value: bool
    significant: bool = False
    habitual: bool = False

    def __str__(self) -> str:
        return f"{self.operator} while {self.atom} is {'false' if self.value else 'true'}"


def add_precautions(domain: Domain, precautions: Iterable[Precaution]) -> Domain:
    """Return `domain` with `precautions` as preconditions."""
    operators = {operator.name: operator for operator in domain.operators}
    for precaution in precautions:
        operator = operators[precaution.operator]
        if precaution.value:
            operators[operator.name] = replace(operator, preconditions=operator.preconditions | {precaution.atom})
        else:
            operators[operator.name] = replace(operator, forbidden=operator.forbidden | {precaution.atom})
    return replace(domain, operators=tuple(operators.values()))


def list_violations(
    precautions: Sequence[Precaution], plan: Sequence[Action], domain: Domain, problem: Problem
) -> list[Precaution]:
    """Return those of `precautions` that a step of `plan` violates, in their order."""
    state, violated = problem.initial, set()
    for name, arguments in plan:
        operator = domain.operator(name)
        binding = operator.binding(arguments)
        own = (precaution for precaution in precautions if precaution.operator == name)
        violated |= {entry for entry in own if (entry.atom.substitute(binding) in state) != entry.value}
        state = operator.after(state, arguments)
    return [precaution for precaution in precautions if precaution in violated]


def plan_cautiously(
    domain: Domain, problem: Problem, precautions: Sequence[Precaution], search: Callable[[Domain], PlannerOutcome]
) -> tuple[PlannerOutcome, list[Precaution]]:
    """Return the outcome of `search`, and the precautions that its plan violates. Earlier ones take priority.

    The outcome is `unsure` if a violated precaution is significant, or was not proved to rule out every plan: on its
    own if it is habitual, and otherwise together with earlier ones.
    """
    outcome = search(add_precautions(domain, precautions))
    if outcome.status != "no_plan" or not precautions:
        return outcome, []
    outcome = search(domain)
    kept, doubtful = list(precautions), {precaution for precaution in precautions if precaution.significant}
    while violations := list_violations(kept, outcome.plan, domain, problem):
        index = kept.index(precaution := violations[0])
        stricter = search(add_precautions(domain, kept[: index + 1]))
        if stricter.status == "ok":
            outcome = stricter
            continue
        del kept[index]
        if stricter.status == "no_plan" and precaution.habitual and index:
            stricter = search(add_precautions(domain, [precaution]))
        if stricter.status != "no_plan":
            doubtful.add(precaution)
    violations = list_violations(precautions, outcome.plan, domain, problem)
    if precaution_in_doubt := next((entry for entry in violations if entry in doubtful), None):
        outcome = replace(outcome, status="unsure", reason=f"no demonstration runs {precaution_in_doubt}")
    return outcome, violations
