"""The symbolic types of planning: atoms, operators, domains, problems and labelled traces.

A term is an object's name, or a variable, which begins with "?". Objects map to their types, and types to their
parents; the root type, "object", is never listed.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

ROOT_TYPE = "object"
EQUALS = "="
TOTAL_COST = "total-cost"


class Atom(NamedTuple):
    predicate: str
    arguments: tuple[str, ...] = ()

    def substitute(self, binding: Mapping[str, str]) -> Atom:
        """Return this atom with its terms substituted by `binding`."""
        return Atom(self.predicate, tuple([binding.get(term, term) for term in self.arguments]))

    def __str__(self) -> str:
        return f"({' '.join((self.predicate, *self.arguments))})"


class Action(NamedTuple):
    """A skill or an operator, applied to terms."""

    name: str
    arguments: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"({' '.join((self.name, *self.arguments))})"


State = frozenset[Atom]


@dataclass(frozen=True)
class Operator:
    """An action schema. `parameters` maps variables to types, in order. `forbidden` holds the negative preconditions.

    `skill` is the skill that executes the operator, over its variables, if that is not the operator itself. `costs`
    are the numbers and function terms that it adds to `total-cost`.
    """

    name: str
    parameters: Mapping[str, str]
    preconditions: frozenset[Atom] = frozenset()
    adds: frozenset[Atom] = frozenset()
    deletes: frozenset[Atom] = frozenset()
    forbidden: frozenset[Atom] = frozenset()
    skill: Action | None = None
    costs: tuple[Decimal | Atom, ...] = ()

    def binding(self, arguments: Sequence[str]) -> dict[str, str]:
        return dict(zip(self.parameters, arguments, strict=True))

    def get_skill(self, arguments: Sequence[str]) -> Action:
        if self.skill is None:
            return Action(self.name, tuple(arguments))
        binding = self.binding(arguments)
        return Action(self.skill.name, tuple(binding[variable] for variable in self.skill.arguments))

    def is_applicable(self, state: State, arguments: Sequence[str]) -> bool:
        binding = self.binding(arguments)
        is_met = all(is_satisfied(atom.substitute(binding), state) for atom in self.preconditions)
        return is_met and not any(is_satisfied(atom.substitute(binding), state) for atom in self.forbidden)

    def compute_cost(self, arguments: Sequence[str], values: Mapping[Atom, Decimal]) -> Decimal:
        """Sum `costs` for these `arguments`, reading function terms from `values`."""
        binding = self.binding(arguments)
        amounts = (values[term.substitute(binding)] if isinstance(term, Atom) else term for term in self.costs)
        return sum(amounts, Decimal())

    def after(self, state: State, arguments: Sequence[str]) -> State:
        binding = self.binding(arguments)
        return (state - {atom.substitute(binding) for atom in self.deletes}) | {
            atom.substitute(binding) for atom in self.adds
        }


@dataclass(frozen=True)
class Domain:
    """A domain. `predicates` and numeric `functions` map names to argument types; `requirements` are as declared."""

    name: str
    types: Mapping[str, str]
    predicates: Mapping[str, tuple[str, ...]]
    operators: tuple[Operator, ...] = ()
    constants: Mapping[str, str] = field(default_factory=dict)
    requirements: frozenset[str] = field(default=frozenset(), compare=False)
    functions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def operator(self, name: str) -> Operator:
        return next(operator for operator in self.operators if operator.name == name)


@dataclass(frozen=True)
class Problem:
    """A planning problem. `goal` holds the positive goal atoms, and `forbidden` the negative ones.

    `values` holds the initial value of each function term. `metric` names the function to minimize, if any.
    """

    objects: Mapping[str, str]
    initial: State
    goal: frozenset[Atom]
    forbidden: frozenset[Atom] = frozenset()
    name: str = "task"
    values: Mapping[Atom, Decimal] = field(default_factory=dict)
    metric: str | None = None

    def is_solved_in(self, state: State) -> bool:
        is_met = all(is_satisfied(atom, state) for atom in self.goal)
        return is_met and not any(is_satisfied(atom, state) for atom in self.forbidden)

    def compute_cost(self, plan: Iterable[Action], domain: Domain) -> Decimal:
        """Return the value of `total-cost` after `plan`."""
        costs = (domain.operator(name).compute_cost(arguments, self.values) for name, arguments in plan)
        return sum(costs, self.values.get(Atom(TOTAL_COST), Decimal()))


@dataclass(frozen=True)
class Trace:
    """Actions, and the atoms labelled true before and after each. Any label may be wrong."""

    name: str
    objects: Mapping[str, str]
    states: tuple[State, ...]
    actions: tuple[Action, ...]
    goal: frozenset[Atom] = frozenset()


def is_satisfied(atom: Atom, state: State) -> bool:
    return atom.arguments[0] == atom.arguments[1] if atom.predicate == EQUALS else atom in state


def list_ancestors(kind: str, types: Mapping[str, str]) -> list[str]:
    """Return `kind` and its supertypes, ending with the root type."""
    chain = [kind]
    while chain[-1] != ROOT_TYPE:
        chain.append(types.get(chain[-1], ROOT_TYPE))
    return chain


def find_common_type(kinds: Iterable[str], types: Mapping[str, str]) -> str:
    """Return the most specific common supertype of `kinds`."""
    first, *others = (list_ancestors(kind, types) for kind in set(kinds))
    return next(kind for kind in first if all(kind in chain for chain in others))


def list_terms_of_type(kind: str, terms: Mapping[str, str], types: Mapping[str, str]) -> list[str]:
    return [name for name, term_type in terms.items() if kind in list_ancestors(term_type, types)]


def enumerate_atoms(
    predicates: Mapping[str, tuple[str, ...]], terms: Mapping[str, str], types: Mapping[str, str]
) -> Iterator[Atom]:
    """Yield every well-typed atom of `predicates` over `terms`, which are objects or variables."""
    used_types = {kind for kinds in predicates.values() for kind in kinds}
    members = {kind: list_terms_of_type(kind, terms, types) for kind in used_types}
    for name, kinds in predicates.items():
        for arguments in itertools.product(*(members[kind] for kind in kinds)):
            yield Atom(name, arguments)
