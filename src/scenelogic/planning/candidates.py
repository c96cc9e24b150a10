"""Candidate predicates, and the selected predicates that they vote on."""

import itertools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from scenelogic.formats.symbols import Atom, State, list_terms_of_type


@dataclass(frozen=True)
class CandidatePredicate:
    """A `given` predicate is always kept, an `exact` one has no label noise, and a low `cost` is preferred."""

    name: str
    types: tuple[str, ...]
    cost: float = 1.0
    given: bool = False
    exact: bool = False


@dataclass(frozen=True)
class Vote:
    candidate: str
    negated: bool = False


@dataclass(frozen=True)
class VotedPredicate:
    """A predicate that is true if the majority of its `votes` are. The first vote breaks a tie."""

    name: str
    types: tuple[str, ...]
    votes: tuple[Vote, ...]


def tally_votes(
    chosen: Iterable[VotedPredicate],
    labelled_true: Collection[Atom],
    objects: Mapping[str, str],
    types: Mapping[str, str],
) -> State:
    """Return the state over the `chosen` predicates, given the candidates' atoms that are `labelled_true`."""
    atoms = []
    for predicate in chosen:
        for arguments in itertools.product(*(list_terms_of_type(kind, objects, types) for kind in predicate.types)):
            votes = [(Atom(vote.candidate, arguments) in labelled_true) != vote.negated for vote in predicate.votes]
            if 2 * sum(votes) + votes[0] > len(votes):
                atoms.append(Atom(predicate.name, arguments))
    return frozenset(atoms)
