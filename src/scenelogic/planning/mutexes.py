"""Mutex invariants, such as "a block is on one other or held, never both", which reveal a misread state."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from scenelogic.formats.skill_notation import format_atom
from scenelogic.formats.symbols import Domain, State, Trace

type Member = tuple[str, int]
"""A predicate, and the index of the argument that is the object."""

_MAX_MEMBERS = 3


@dataclass(frozen=True)
class Mutex:
    """Each object is in at most one atom of `members`, and in exactly one if it has one of `required_types`."""

    members: tuple[Member, ...]
    required_types: tuple[str, ...] = ()


def find_mutexes(domain: Domain, traces: Sequence[Trace], excluded: Collection[str] = ()) -> list[Mutex]:
    """Return the maximal mutexes of `traces` whose members some operators exchange, without `excluded` predicates."""
    links = {
        frozenset([(added.predicate, first), (deleted.predicate, second)])
        for operator in domain.operators
        for added, deleted in itertools.product(operator.adds, operator.deletes)
        if added.predicate not in excluded and deleted.predicate not in excluded
        for (first, term), (second, other) in itertools.product(
            enumerate(added.arguments), enumerate(deleted.arguments)
        )
        if term == other
    }
    kinds = np.array([kind for trace in traces for _ in trace.states for kind in trace.objects.values()])
    counts = {member: _count_atoms(member, traces) for link in links for member in link}
    found, groups = set[frozenset[Member]](), links
    while groups := {group for group in groups if np.sum([counts[member] for member in group], axis=0).max() <= 1}:
        found |= groups
        groups = {group | link for group in groups for link in links if group & link} - found
        groups = {group for group in groups if len(group) <= _MAX_MEMBERS}
    mutexes = []
    for members in sorted(sorted(group) for group in found if not any(group < other for other in found)):
        is_missing = sum(counts[member] for member in members) == 0
        mutexes.append(Mutex(tuple(members), tuple(np.setdiff1d(kinds, kinds[is_missing]).tolist())))
    return mutexes


def _count_atoms(member: Member, traces: Sequence[Trace]) -> np.ndarray:
    """Return the count of `member`'s atoms for each object in each state."""
    predicate, index = member
    counts: list[int] = []
    for trace in traces:
        for state in trace.states:
            names = [atom.arguments[index] for atom in state if atom.predicate == predicate]
            counts += map(names.count, trace.objects)
    return np.array(counts)


def describe_violation(mutexes: Iterable[Mutex], state: State, objects: Mapping[str, str]) -> str | None:
    """Describe the first of `mutexes` that one of `objects` violates in `state`, or return None."""
    for mutex in mutexes:
        candidates = sorted(atom for atom in state if any(atom.predicate == name for name, _ in mutex.members))
        for name, kind in sorted(objects.items()):
            atoms = [
                format_atom(atom)
                for atom in candidates
                if any((atom.predicate, index) in mutex.members for index, t in enumerate(atom.arguments) if t == name)
            ]
            if len(atoms) > 1:
                return f"the start has both {atoms[0]} and {atoms[1]}, as no demonstrated state does"
            if not atoms and kind in mutex.required_types:
                predicates = " or ".join(dict.fromkeys(predicate for predicate, _ in mutex.members))
                return f"the start has no {predicates} for {name}, as every demonstrated state does"
    return None
