"""Negative preconditions and inequalities, kept only where they are informative.

Most atoms are false before an operator, nearly all of them because of its other preconditions or by chance.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from operator import ne

from scenelogic.formats.symbols import EQUALS, Atom, Operator, is_satisfied
from scenelogic.planning.operators.evidence import TraceStep
from scenelogic.planning.operators.state_estimates import IndexedState

_MIN_SURPRISAL = 2.0
"""The negative log probability that random applications would have satisfied a guard."""


def list_inequalities(operator: Operator, steps: Sequence[TraceStep]) -> list[Atom]:
    columns = {variable: [step.arguments[i] for step in steps] for i, variable in enumerate(operator.parameters)}
    pairs = itertools.combinations(columns, 2)
    return [Atom(EQUALS, (a, b)) for a, b in pairs if all(map(ne, columns[a], columns[b], strict=True))]


def select_guards(
    operator: Operator, never_true: Iterable[Atom], use_count: int, states: Iterable[IndexedState]
) -> frozenset[Atom]:
    """Return those of `never_true` that explain the operator's `use_count` uses, of all that `states` allowed."""
    atoms = list(never_true)
    # For each applicable binding, the atoms that were true.
    applications = [
        {atom for atom in atoms if is_satisfied(atom.substitute(binding), indexed.state)}
        for indexed in (states if atoms else ())
        for binding in indexed.list_bindings(operator.parameters, operator.preconditions) or ()
    ]
    kept = set()
    while applications:
        best = min(atoms, key=lambda atom: sum(atom not in true for true in applications))
        remaining = [true for true in applications if best not in true]
        if not remaining or use_count * math.log(len(applications) / len(remaining)) < _MIN_SURPRISAL:
            break
        kept.add(best)
        applications = remaining
    return frozenset(kept)
