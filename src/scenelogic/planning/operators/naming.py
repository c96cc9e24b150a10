"""Builds a domain from selected predicates: names its operators, drops the rare ones, and gathers their evidence."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from scenelogic.formats.symbols import ROOT_TYPE, Action, Atom, Domain, Operator, State, Trace, list_terms_of_type
from scenelogic.planning.candidates import tally_votes
from scenelogic.planning.operators.denoising import DenoisedPredicate
from scenelogic.planning.operators.evidence import LearnedDomain, gather_evidence
from scenelogic.planning.operators.guards import list_inequalities, select_guards
from scenelogic.planning.operators.induction import LiftedLiteral, OperatorGroup, OperatorInducer
from scenelogic.planning.operators.state_estimates import IndexedState


def build_domain(
    traces: Sequence[Trace],
    predicates: Sequence[DenoisedPredicate],
    chosen: tuple[int, ...],
    types: Mapping[str, str],
    inducer: OperatorInducer,
    rare_share: float,
) -> LearnedDomain:
    groups, warnings = _prune_groups(inducer.list_groups(chosen), rare_share, traces)
    kept = [predicates[index] for index in chosen]
    names = [predicate.chosen.name for predicate in predicates]
    used = [kind for predicate in kept for kind in predicate.chosen.types]
    used += [kind for trace in traces for kind in trace.objects.values()]
    types = {**dict.fromkeys((kind for kind in (*used, *types.values()) if kind != ROOT_TYPE), ROOT_TYPE), **types}
    definitions = [predicate.chosen for predicate in kept]
    signatures = {definition.name: definition.types for definition in definitions}
    taken = {*types, *signatures}
    labelled, denoised = [], []
    for index, trace in enumerate(traces):
        states = tuple(tally_votes(definitions, state, trace.objects, types) for state in trace.states)
        labelled.append(replace(trace, states=states))
        members = {kind: list_terms_of_type(kind, trace.objects, types) for kind in (ROOT_TYPE, *types)}
        denoised += [IndexedState(state, members) for state in list_denoised_states(index, len(trace.actions), kept)]
    operators, evidence = [], {}
    for group in sorted(groups, key=lambda group: group.schema.skill):
        name = reserve_name(group.schema.skill, taken)
        operator = _build_operator(name, group, inducer.list_preconditions(group, chosen), names)
        unequal = select_guards(operator, list_inequalities(operator, group.steps), len(group.steps), denoised)
        operators.append(replace(operator, forbidden=unequal))
        evidence[name] = gather_evidence(operators[-1], sorted(group.steps), labelled)
    noise = {predicate.chosen.name: round(predicate.noise, 3) for predicate in kept}
    return LearnedDomain(Domain("learned", types, signatures, tuple(operators)), evidence, noise, warnings)


def _prune_groups(
    groups: Sequence[OperatorGroup], rare_share: float, traces: Sequence[Trace]
) -> tuple[list[OperatorGroup], tuple[str, ...]]:
    """Drop operators with no effect, and rare ones whose added predicates a more common one also adds."""
    steps = Counter(action.name for trace in traces for action in trace.actions)
    kept: list[OperatorGroup] = []
    warnings = []
    achieved: set[int] = set()
    for group in groups:
        skill, first = group.schema.skill, min(group.steps)
        adds = {effect.predicate for effect in group.schema.effects if effect.value}
        location = f"{len(group.steps)} of {steps[skill]} steps of {skill}, first at {traces[first.trace].name}"
        if not group.schema.effects:
            warnings.append(f"no chosen predicate changes in {location}, step {first.index + 1}: left out")
        elif len(group.steps) < rare_share * steps[skill] and adds <= achieved:
            warnings.append(f"unusual effects in {location}, step {first.index + 1}: left out")
        else:
            kept.append(group)
            achieved |= adds
    return kept, tuple(warnings)


def _build_operator(
    name: str, group: OperatorGroup, preconditions: Iterable[LiftedLiteral], predicates: Sequence[str]
) -> Operator:
    taken: set[str] = set()
    variables = [reserve_name(f"?{kind}", taken) for kind in group.types]

    def to_atoms(literals: Iterable[LiftedLiteral], value: bool) -> frozenset[Atom]:
        matching = (literal for literal in literals if literal.value == value)
        return frozenset(Atom(predicates[index], tuple(variables[i] for i in terms)) for index, _, terms in matching)

    parameters = dict(zip(variables, group.types, strict=True))
    adds, deletes = (to_atoms(group.schema.effects, value) for value in (True, False))
    skill = Action(group.schema.skill, tuple(variables[: group.schema.arity]))
    return Operator(name, parameters, to_atoms(preconditions, True), adds, deletes, skill=skill)


def reserve_name(stem: str, taken: set[str]) -> str:
    """Return `stem`, with a number if it is in `taken`, and add the result to `taken`."""
    numbered = (f"{stem}-{number}" for number in itertools.count(2))
    name = next(name for name in itertools.chain([stem], numbered) if name not in taken)
    taken.add(name)
    return name


def list_denoised_states(trace_index: int, state_count: int, predicates: Sequence[DenoisedPredicate]) -> list[State]:
    """Return the first `state_count` states of a trace, over `predicates`, with wrong labels corrected."""
    states: list[set[Atom]] = [set() for _ in range(state_count)]
    for predicate in predicates:
        for row, index in np.argwhere(predicate.truth[:, :state_count]).tolist():
            owner, arguments = predicate.layout.rows[row]
            if owner == trace_index:
                states[index].add(Atom(predicate.chosen.name, arguments))
    return list(map(frozenset, states))
