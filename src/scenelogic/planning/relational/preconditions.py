"""Splits the conditions that held before every step of a schema into preconditions and precautions."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from scenelogic.formats.symbols import Atom, Domain, Operator, Problem, Trace
from scenelogic.planning import planner
from scenelogic.planning.operators.naming import reserve_name
from scenelogic.planning.precautions import Precaution, add_precautions, list_violations
from scenelogic.planning.predicates.layout import CONTACT_TESTS
from scenelogic.planning.predicates.relations import NameClassifier
from scenelogic.planning.relational.corpus import Corpus, Predicate
from scenelogic.planning.relational.domains import build_domain, to_atom
from scenelogic.planning.relational.schemas import Literal, Schema
from scenelogic.planning.relational.selection import MIN_EVIDENCE, Evidence, compute_literal_cost
from scenelogic.planning.verification import MAX_REPLAY_NODES

_MAX_RIVAL_NODES = 3000
_MAX_GLOBAL_PRIORITY, _MAX_STRUCTURAL_COST = 0.1, 3.0
_MIN_REUSE_DEMOS, _MIN_REUSE_SHARE = 2, 0.75


class Conditions(NamedTuple):
    """The `domain` with its preconditions, and the `precautions` in order of priority.

    `open_questions` are the precautions that rule out some action in a demonstrated state.
    """

    domain: Domain
    operators: dict[Schema, Operator]
    preconditions: dict[Schema, list[Literal]]
    precautions: list[Precaution]
    open_questions: list[Precaution]


def choose_preconditions(
    corpus: Corpus, predicates: Sequence[Predicate], evidence: Evidence, traces: Sequence[Trace]
) -> Conditions:
    """Return the domain over `predicates`, with those conditions in `evidence` that `traces` show to be necessary."""
    required: dict[Schema, list[Literal]] = {schema: [] for schema in evidence}
    supported: dict[Schema, list[Literal]] = {schema: [] for schema in evidence}
    for schema, weights in evidence.items():
        for literal, weight in weights.items():
            if weight == math.inf or _is_structural(literal, schema, evidence, corpus):
                required[schema].append(literal)
            elif _is_local(literal, schema, evidence) and (weight >= MIN_EVIDENCE or (weight and _is_contact(literal))):
                supported[schema].append(literal)
    domain, operators = build_domain(corpus, predicates, {s: required[s] + supported[s] for s in evidence})

    def make_precaution(schema: Schema, literal: Literal) -> Precaution:
        operator = operators[schema]
        return Precaution(operator.name, to_atom(literal, list(operator.parameters)), literal.value)

    @functools.cache
    def is_significant(skill: int, literal: Literal) -> bool:
        is_kind = literal.predicate.is_static and len(literal.positions) == 1 and literal.value
        owners = (schema for schema in operators if schema.skill == skill and literal in supported[schema])
        return is_kind or any(
            any(_find_rival_plans(domain, make_precaution(schema, literal), traces)) for schema in owners
        )

    preconditions = {schema: list(literals) for schema, literals in required.items()}
    ranked: list[tuple[float, float, int, Precaution]] = []
    for schema in operators:
        for literal, weight in evidence[schema].items():
            is_supported = literal in supported[schema]
            significant = is_supported and is_significant(schema.skill, literal)
            # An appearance or layout that was avoided may be only a preference.
            if significant and (literal.value or not literal.predicate.is_static):
                preconditions[schema].append(literal)
            elif literal not in required[schema]:
                precaution = make_precaution(schema, literal)
                precaution = replace(precaution, significant=significant, habitual=is_supported and not significant)
                priority = weight if _is_local(literal, schema, evidence) else min(weight, _MAX_GLOBAL_PRIORITY)
                ranked.append((-priority, compute_literal_cost(literal), len(ranked), precaution))
    ranked.sort(key=lambda entry: (not entry[-1].significant, entry[:-1]))
    domain, operators = build_domain(corpus, predicates, preconditions)
    domain, precautions = _forbid_shortcuts(domain, [entry[-1] for entry in ranked], traces)
    open_questions = [entry[-1] for entry in ranked if entry[0] < 0 and entry[-1] in precautions]
    return Conditions(domain, operators, preconditions, precautions, open_questions)


def avoid_reuse(corpus: Corpus, domain: Domain, traces: Sequence[Trace]) -> tuple[Domain, list[Precaution]]:
    """Add a precaution against reusing an argument, if demonstrations take a new object where an old one would do.

    Such an object may be used up in a way that no image shows. An invisible predicate records its use.
    """
    precautions: list[Precaution] = []
    taken = {*domain.types, *domain.predicates, *(operator.name for operator in domain.operators)}
    for skill, (steps, arguments) in zip(corpus.skills, corpus.slots, strict=True):
        demo_ids = corpus.demo_ids[steps]
        repeating = [traces[index] for index in np.flatnonzero(np.bincount(demo_ids) > 1).tolist()]
        for position, column in enumerate(arguments.T):
            if len(repeating) < _MIN_REUSE_DEMOS or len(set(zip(demo_ids, column, strict=True))) < len(steps):
                continue
            kind = corpus.get_sort(steps[0], column[0]).supertype
            name = reserve_name(f"{kind}-used-by-{skill}", taken)
            own = [op for op in domain.operators if op.skill and op.skill.name == skill]
            marks = {op.name: Atom(name, (list(op.parameters)[position],)) for op in own}
            operators = (replace(op, adds=op.adds | {marks[op.name]}) if op in own else op for op in domain.operators)
            marked = replace(domain, predicates={**domain.predicates, name: (kind,)}, operators=tuple(operators))
            added = [Precaution(operator, atom, False) for operator, atom in marks.items()]
            rivals = [list(_find_rival_plans(marked, precaution, repeating)) for precaution in added]
            if added and np.any(rivals, axis=0).mean() >= _MIN_REUSE_SHARE:
                domain, precautions = marked, precautions + added
    return domain, precautions


def _is_structural(literal: Literal, schema: Schema, schemas: Iterable[Schema], corpus: Corpus) -> bool:
    """Return whether `literal` is a precondition whatever its evidence, as the effects or types imply it."""
    predicate, value, positions = literal
    is_changed = literal._replace(value=not value) in schema.effects
    # A complex test may fit a few small demonstrations by chance, so it has to show evidence.
    source = predicate.parents[0] if predicate.is_quantified else predicate
    is_simple = source.cost < _MAX_STRUCTURAL_COST or source.verb in CONTACT_TESTS
    if value and is_changed and positions and is_simple and not predicate.over_singleton:
        return True
    # The test of a sort narrows a parameter's type.
    defines_sort = len(positions) == 1 and np.array_equal(predicate.truth, corpus.members[predicate.sorts[0]])
    is_name = isinstance(predicate.classifier, NameClassifier)
    if (value and defines_sort) or (predicate.selects_schema and (value or not is_name)):
        return True
    is_contested = value and predicate.is_quantified and not corpus.is_singleton(predicate.parents[0].sorts[0])
    return is_contested and _is_resource(literal, schema, schemas)


def _is_resource(literal: Literal, schema: Schema, schemas: Iterable[Schema]) -> bool:
    """Return whether `schema` undoes `literal` and some skill restores it, as with "no object is held"."""
    restored = literal._replace(positions=())
    return literal._replace(value=not literal.value) in schema.effects and any(restored in s.effects for s in schemas)


def _is_local(literal: Literal, schema: Schema, schemas: Iterable[Schema]) -> bool:
    """Return False for a condition on the whole scene, which often reflects only the order that was preferred."""
    return bool(literal.positions) or _is_resource(literal, schema, schemas)


def _is_contact(literal: Literal) -> bool:
    """Return whether `literal` is a relation that skills bring about, which seldom holds by chance."""
    return literal.value and len(literal.positions) > 1 and not literal.predicate.is_static


def _find_rival_plans(domain: Domain, precaution: Precaution, traces: Sequence[Trace]) -> Iterator[bool]:
    """Yield for each of `traces` whether a plan that violates `precaution` may be as short.

    If none is, the goals alone explain why the demonstrator kept it.
    """
    operator, atom = domain.operator(precaution.operator), precaution.atom
    flag = Atom(max([*domain.predicates, operator.name], key=len) + "-violated")
    relaxed = replace(operator, preconditions=operator.preconditions - {atom}, forbidden=operator.forbidden - {atom})
    violating = replace(relaxed, name=flag.predicate, adds=operator.adds | {flag})
    rival = replace(
        domain, predicates={**domain.predicates, flag.predicate: ()}, operators=(*domain.operators, violating)
    )
    rival = add_precautions(rival, [Precaution(violating.name, atom, not precaution.value)])
    for trace in traces:
        problem = Problem(trace.objects, trace.states[0], trace.goal | {flag})
        outcome = planner.plan(rival, problem, most_nodes=_MAX_RIVAL_NODES)
        yield outcome.status != "no_plan" and len(outcome.plan) <= len(trace.actions)


def _forbid_shortcuts(
    domain: Domain, precautions: Sequence[Precaution], traces: Sequence[Trace]
) -> tuple[Domain, list[Precaution]]:
    """Turn a precaution into a precondition wherever violating it gives a shorter plan than was demonstrated."""
    remaining = list(precautions)
    for trace in traces:
        problem = Problem(trace.objects, trace.states[0], trace.goal)
        search = partial(planner.plan, problem=problem, most_nodes=MAX_REPLAY_NODES)
        # A shortcut that keeps every precaution shows a detour, and is evidence for none of them.
        min_length = min(len(search(add_precautions(domain, remaining)).plan) or math.inf, len(trace.actions))
        while len(plan := search(domain).plan) < min_length:
            if not (violations := list_violations(remaining, plan, domain, problem)):
                break
            promoted = [entry for entry in remaining if _is_same_condition(violations[0], entry, domain)]
            domain = add_precautions(domain, promoted)
            remaining = [entry for entry in remaining if entry not in promoted]
    return domain, remaining


def _is_same_condition(first: Precaution, second: Precaution, domain: Domain) -> bool:
    """Return whether the two are one precaution, or the same condition on the arguments of one skill."""
    skill, other_skill = (domain.operator(entry.operator).skill for entry in (first, second))
    is_shared = skill is not None and skill == other_skill and set(first.atom.arguments) <= set(skill.arguments)
    return first == second or (is_shared and (first.atom, first.value) == (second.atom, second.value))
