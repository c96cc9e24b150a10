"""A learned domain, with what it was learned from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scenelogic.formats.symbols import Atom, Domain, Operator, Trace


class TraceStep(NamedTuple):
    """Action `index` of trace number `trace`, with the `arguments` bound to its operator's parameters."""

    trace: int
    index: int  # type: ignore[assignment]
    arguments: tuple[str, ...]


@dataclass(frozen=True)
class OperatorEvidence:
    """An operator's steps, and in how many of them each of its atoms was labelled true before and after."""

    steps: tuple[TraceStep, ...]
    support: Mapping[Atom, tuple[int, int]]


@dataclass(frozen=True)
class LearnedDomain:
    """`evidence` is by operator. `noise` is the estimated label error rate, by predicate.

    `untested_deletes` holds, by operator, the atoms that were never true before it, which it may therefore delete.
    """

    domain: Domain
    evidence: Mapping[str, OperatorEvidence]
    noise: Mapping[str, float]
    warnings: tuple[str, ...] = ()
    untested_deletes: Mapping[str, tuple[Atom, ...]] = field(default_factory=dict)


def gather_evidence(operator: Operator, steps: Sequence[TraceStep], traces: Sequence[Trace]) -> OperatorEvidence:
    bindings = [operator.binding(step.arguments) for step in steps]

    def count_support(atom: Atom) -> tuple[int, int]:
        before = after = 0
        for (trace, index, _), binding in zip(steps, bindings, strict=True):
            states, ground = traces[trace].states, atom.substitute(binding)
            before, after = before + (ground in states[index]), after + (ground in states[index + 1])
        return before, after

    atoms = sorted(operator.preconditions | operator.adds | operator.deletes)
    return OperatorEvidence(tuple(steps), {atom: count_support(atom) for atom in atoms})
