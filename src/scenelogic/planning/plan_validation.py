"""Validates a given plan step by step. Its steps may name operators, or the skills that execute them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from scenelogic.errors import suggest_name
from scenelogic.formats.symbols import Action, Atom, Domain, Operator, Problem, State, is_satisfied, list_terms_of_type

# A skill may fit several operators, whose outcomes are all followed.
_MAX_BRANCHES = 64


class StepEffects(NamedTuple):
    added: State
    deleted: State


class Validation(NamedTuple):
    """`effects` covers the steps that apply. `reason` says why the next one does not, or what the goal lacks."""

    effects: tuple[StepEffects, ...]
    reason: str | None


def validate_plan(steps: Sequence[Action], domain: Domain, problem: Problem, aliases: Mapping[str, str]) -> Validation:
    """Apply `steps` from the initial state of `problem`, ignoring case. `aliases` maps further names to its objects."""
    objects = {**domain.constants, **problem.objects}
    names = {**aliases, **{name.lower(): name for name in objects}, **{name: name for name in objects}}
    branches: dict[State, tuple[StepEffects, ...]] = {problem.initial: ()}
    for name, terms in steps:
        effects = next(iter(branches.values()))
        if unknown := next((term for term in terms if term not in names and term.lower() not in names), None):
            return Validation(effects, f"the task has no object {unknown}{suggest_name(unknown, objects)}")
        arguments = tuple(names.get(term) or names[term.lower()] for term in terms)
        matches = list(_match_operators(Action(name, arguments), domain))
        successors: dict[State, tuple[StepEffects, ...]] = {}
        for state, history in [*branches.items()][:_MAX_BRANCHES]:
            for operator, binding in matches:
                for values in _complete_binding(operator, binding, state, objects, domain):
                    after = operator.after(state, values)
                    successors.setdefault(after, (*history, StepEffects(after - state, state - after)))
        if not successors:
            return Validation(effects, _explain_failure(name, matches, next(iter(branches)), objects, domain))
        branches = successors
    unmet = {state: _list_unmet(problem.goal, problem.forbidden, state) for state in branches}
    best = min(unmet, key=lambda state: len(unmet[state]))
    return Validation(branches[best], f"the goal still needs {' '.join(unmet[best])}" if unmet[best] else None)


def _match_operators(step: Action, domain: Domain) -> Iterator[tuple[Operator, dict[str, str]]]:
    """Yield each operator that `step` names, by its own name or its skill's, with the variables that `step` binds."""
    for operator in domain.operators:
        for name, variables in dict.fromkeys(
            [(operator.name, tuple(operator.parameters)), *filter(None, [operator.skill])]
        ):
            if name.lower() == step.name.lower() and len(variables) == len(step.arguments):
                binding = dict(zip(variables, step.arguments, strict=True))
                if tuple(map(binding.get, variables)) == step.arguments:
                    yield operator, binding


def _list_unmet(positive: State, negative: State, state: State) -> list[str]:
    missing = [str(atom) for atom in sorted(positive) if not is_satisfied(atom, state)]
    return missing + [f"(not {atom})" for atom in sorted(negative) if is_satisfied(atom, state)]


def _list_violations(
    operator: Operator, binding: Mapping[str, str], state: State, objects: Mapping[str, str], domain: Domain
) -> list[str]:
    """Return the types and preconditions that fail, among those whose variables `binding` covers."""

    def ground_atoms(atoms: frozenset[Atom]) -> State:
        free = operator.parameters.keys() - binding.keys()
        return frozenset(atom.substitute(binding) for atom in atoms if free.isdisjoint(atom.arguments))

    mistyped = [
        f"{value} to be of type {operator.parameters[variable]}"
        for variable, value in binding.items()
        if not list_terms_of_type(operator.parameters[variable], {value: objects[value]}, domain.types)
    ]
    return mistyped or _list_unmet(ground_atoms(operator.preconditions), ground_atoms(operator.forbidden), state)


def _complete_binding(
    operator: Operator, binding: Mapping[str, str], state: State, objects: Mapping[str, str], domain: Domain
) -> Iterator[list[str]]:
    """Yield the arguments that extend `binding` and make `operator` applicable in `state`."""
    if _list_violations(operator, binding, state, objects, domain):
        return
    if (variable := next((name for name in operator.parameters if name not in binding), None)) is None:
        yield [binding[name] for name in operator.parameters]
        return
    for value in list_terms_of_type(operator.parameters[variable], objects, domain.types):
        yield from _complete_binding(operator, {**binding, variable: value}, state, objects, domain)


def _explain_failure(
    name: str,
    matches: Sequence[tuple[Operator, dict[str, str]]],
    state: State,
    objects: Mapping[str, str],
    domain: Domain,
) -> str:
    known = {other.name for operator in domain.operators for other in (operator, operator.skill or operator)}
    if not matches:
        is_known = name.lower() in map(str.lower, known)
        return (
            f"{name} takes other arguments"
            if is_known
            else f"the model has no action {name}{suggest_name(name, known)}"
        )
    violations = min((_list_violations(*match, state, objects, domain) for match in matches), key=len)
    return f"it needs {' and '.join(violations)}" if violations else "no other objects meet its preconditions"
