"""Converts schemas to operators, and arrays of truth values to states."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from scenelogic.formats.symbols import EQUALS, Action, Atom, Domain, Operator, State
from scenelogic.planning.operators.naming import reserve_name
from scenelogic.planning.relational.corpus import Corpus, Predicate
from scenelogic.planning.relational.schemas import Literal, Schema


def build_domain(
    corpus: Corpus, predicates: Sequence[Predicate], preconditions: Mapping[Schema, Sequence[Literal]]
) -> tuple[Domain, dict[Schema, Operator]]:
    """Return the domain, and the operator of each schema that has effects."""
    signatures = {predicate.name: predicate.types for predicate in predicates}
    taken, operators = {*corpus.types, *signatures}, {}
    for schema in sorted(preconditions, key=lambda schema: (schema.skill, -len(schema.steps))):
        if schema.effects:
            skill = corpus.skills[schema.skill]
            operators[schema] = _build_operator(reserve_name(skill, taken), skill, schema, preconditions[schema])
    return Domain("learned", corpus.types, signatures, tuple(operators.values())), operators


def to_atom(literal: Literal, variables: Sequence[str]) -> Atom:
    return Atom(literal.predicate.name, tuple(variables[position] for position in literal.positions))


def _build_operator(name: str, skill: str, schema: Schema, preconditions: Sequence[Literal]) -> Operator:
    taken: set[str] = set()
    variables = [reserve_name(f"?{sort.supertype}", taken) for sort in schema.sorts]

    def to_atoms(literals: Iterable[Literal], value: bool) -> frozenset[Atom]:
        return frozenset(to_atom(literal, variables) for literal in literals if literal.value == value)

    parameters = {variable: sort.supertype for variable, sort in zip(variables, schema.sorts, strict=True)}
    inequalities = {Atom(EQUALS, (variables[first], variables[second])) for first, second in schema.distinct_pairs}
    (required, forbidden), (adds, deletes) = (
        (to_atoms(literals, True), to_atoms(literals, False)) for literals in (preconditions, schema.effects)
    )
    call = Action(skill, tuple(variables[: schema.arity]))
    return Operator(name, parameters, required, adds, deletes, forbidden | inequalities, call)


def build_state(corpus: Corpus, predicates: Sequence[Predicate], state: int) -> State:
    names = corpus.object_names[state]
    return frozenset(
        Atom(predicate.name, tuple([names[index] for index in row]))
        for predicate in predicates
        for row in np.argwhere(predicate.truth[state]).tolist()
    )
