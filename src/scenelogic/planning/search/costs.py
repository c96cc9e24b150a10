"""Action costs in the form that the searches take."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from scenelogic.formats.symbols import TOTAL_COST, Atom, Domain, Operator, Problem


def has_cost_metric(domain: Domain, problem: Problem) -> bool:
    """Return whether plans are ranked by action costs, and not by length."""
    return problem.metric == TOTAL_COST and any(operator.costs for operator in domain.operators)


def require_defined_costs(domain: Domain, problem: Problem) -> tuple[Domain, Problem]:
    """Add a static precondition for each cost term, as an action whose cost has no value is inapplicable in PDDL."""

    def mark_defined(term: Atom) -> Atom:
        # The space prevents a clash with any PDDL name.
        return term._replace(predicate=f"defined {term.predicate}")

    def add_preconditions(operator: Operator) -> Operator:
        defined = {mark_defined(term) for term in operator.costs if isinstance(term, Atom)}
        return replace(operator, preconditions=operator.preconditions | defined)

    if not domain.functions:
        return domain, problem
    predicates = {mark_defined(Atom(name)).predicate: types for name, types in domain.functions.items()}
    operators = tuple(map(add_preconditions, domain.operators))
    return (
        replace(domain, predicates={**domain.predicates, **predicates}, operators=operators),
        replace(problem, initial=problem.initial | set(map(mark_defined, problem.values))),
    )


def scale_to_integers(costs: Sequence[Decimal], max_cost: int) -> list[int]:
    """Multiply `costs` by the power of ten that makes all integers, or the largest that keeps them to `max_cost`."""
    decimals = max((-int(cost.normalize().as_tuple().exponent) for cost in costs), default=0)
    while max(costs, default=Decimal()).scaleb(decimals) > max_cost:
        decimals -= 1
    return [round(cost.scaleb(decimals)) for cost in costs]
