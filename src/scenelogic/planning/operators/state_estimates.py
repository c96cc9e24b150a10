"""Estimates the states that noisy traces passed through, and matches conditions against them."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

from scenelogic.formats.symbols import Atom, Domain, State, Trace, list_terms_of_type

type Binding = dict[str, str]

_MAX_BINDINGS = 5000


class IndexedState:
    """A state with its objects, indexed for matching."""

    def __init__(self, state: State, members: Mapping[str, Collection[str]]) -> None:
        self.state, self._members = state, members
        self._indexes: dict[tuple[str, tuple[int, ...]], dict[tuple[str, ...], list[tuple[str, ...]]]] = {}

    def list_bindings(self, parameters: Mapping[str, str], conditions: Collection[Atom]) -> list[Binding] | None:
        """Return every binding of `parameters` that satisfies `conditions`, or None at `_MAX_BINDINGS`."""
        found: list[Binding] = [{}]
        free, pending = dict(parameters), sorted(conditions)
        while found and (pending or free):
            if pending:
                atom = min(pending, key=lambda condition: _rank_join_order(condition, free))
                pending.remove(atom)
                extended = self._join_atom(found, atom, free)
                free = {variable: kind for variable, kind in free.items() if variable not in atom.arguments}
            else:
                variable, kind = free.popitem()
                extended = iter([{**binding, variable: term} for binding in found for term in self._members[kind]])
            found = list(itertools.islice(extended, _MAX_BINDINGS))
            if len(found) == _MAX_BINDINGS:
                return None
        return found

    def _join_atom(self, found: list[Binding], atom: Atom, free: Mapping[str, str]) -> Iterator[Binding]:
        known = tuple(i for i, term in enumerate(atom.arguments) if term not in free)
        if (atom.predicate, known) not in self._indexes:
            index = self._indexes[atom.predicate, known] = defaultdict(list)
            for name, arguments in self.state:
                if name == atom.predicate:
                    index[tuple([arguments[i] for i in known])].append(arguments)
        for binding in found:
            key = tuple([binding.get(atom.arguments[i], atom.arguments[i]) for i in known])
            for arguments in self._indexes[atom.predicate, known].get(key, ()):
                extended = dict(binding)
                if all(
                    term not in free
                    or (value in self._members[free[term]] and extended.setdefault(term, value) == value)
                    for term, value in zip(atom.arguments, arguments, strict=True)
                ):
                    yield extended


def estimate_states(trace: Trace, domain: Domain, noise: Mapping[str, float]) -> list[IndexedState]:
    """Return the state before each action: the most likely initial state, advanced by the learned effects."""
    objects = {**domain.constants, **trace.objects}
    kinds = {kind for operator in domain.operators for kind in operator.parameters.values()}
    members = {kind: set(list_terms_of_type(kind, objects, domain.types)) for kind in kinds}
    state, found = _estimate_initial_state(trace, domain, noise), []
    for name, arguments in trace.actions:
        found.append(IndexedState(state, members))
        state = domain.operator(name).after(state, arguments)
    return found


def count_label_leads(trace: Trace, domain: Domain) -> dict[Atom, int]:
    """Return each atom's true labels minus its false ones, over the states before the first effect on it."""
    first_effect: dict[Atom, int] = {}
    true_counts = Counter(trace.states[0])
    for index, ((name, arguments), labels) in enumerate(zip(trace.actions, trace.states[1:], strict=True), 1):
        operator = domain.operator(name)
        binding = operator.binding(arguments)
        for atom in operator.adds | operator.deletes:
            first_effect.setdefault(atom.substitute(binding), index)
        true_counts.update(labels.difference(first_effect))
    return {atom: 2 * count - first_effect.get(atom, len(trace.states)) for atom, count in true_counts.items()}


def _estimate_initial_state(trace: Trace, domain: Domain, noise: Mapping[str, float]) -> State:
    """Estimate each atom from its labels up to its first change, unless it is a precondition before then."""
    needed, changed = set[Atom](), set[Atom]()
    for name, arguments in trace.actions:
        operator = domain.operator(name)
        binding = operator.binding(arguments)
        needed |= {atom.substitute(binding) for atom in operator.preconditions} - changed
        changed |= {atom.substitute(binding) for atom in operator.adds | operator.deletes}
    # Most atoms of a relation are false, so each further argument requires a larger majority.
    margins = {
        name: 1.5 * max(len(kinds) - 1, 0) / math.log(1 / max(noise.get(name, 0), 1e-3) - 1 + 1e-9)
        for name, kinds in domain.predicates.items()
    }
    leads = count_label_leads(trace, domain)
    return frozenset(atom for atom, lead in leads.items() if lead > margins[atom.predicate]) | needed


def _rank_join_order(atom: Atom, free: Collection[str]) -> tuple[bool, bool, int]:
    """Rank fully bound atoms first, then those with a bound variable, then those with the fewest free ones."""
    unbound = sum(term in free for term in atom.arguments)
    return unbound > 0, unbound == len(atom.arguments), unbound
