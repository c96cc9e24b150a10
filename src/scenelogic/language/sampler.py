"""Sampling of random well-typed programs in any language."""

import math
from functools import lru_cache

import numpy as np

from scenelogic.errors import InputError
from scenelogic.language.definition import Language, Operator
from scenelogic.language.tree import Node


def sample_program(language: Language, rng: np.random.Generator, kind: str | None = None, most_nodes: int = 15) -> Node:
    """Sample a program of type `kind`, or of any root type, with at most `most_nodes` nodes."""
    min_sizes = _compute_min_sizes(language)
    kinds = [name for name in ((kind,) if kind else language.roots) if min_sizes.get(name, math.inf) <= most_nodes]
    if not kinds:
        raise InputError(f"no {kind or 'program'} fits in {most_nodes} nodes")
    kind = kinds[rng.integers(len(kinds))]
    candidates = [op for op in language.operators if op.result == kind and _get_min_size(op, min_sizes) <= most_nodes]
    branching = [op for op in candidates if op.parameters]
    leaves = [*language.literals.get(kind, ()), *(op.name for op in candidates if not op.parameters)]
    # A leaf's probability falls as the budget grows. Otherwise most programs would be tiny.
    if leaves and (not branching or rng.random() < 1 / most_nodes):
        return Node(leaves[rng.integers(len(leaves))])
    operator = branching[rng.integers(len(branching))]
    branching_types = {op.result for op in language.operators if op.parameters}
    weights = np.array([1.0 if parameter in branching_types else 1e-9 for parameter in operator.parameters])
    extra_sizes = rng.multinomial(most_nodes - int(_get_min_size(operator, min_sizes)), weights / weights.sum())
    args = (
        sample_program(language, rng, parameter, int(min_sizes[parameter] + extra_size))
        for parameter, extra_size in zip(operator.parameters, extra_sizes, strict=True)
    )
    return Node(operator.name, tuple(args))


def _get_min_size(operator: Operator, min_sizes: dict[str, float]) -> float:
    return 1 + sum(min_sizes.get(parameter, math.inf) for parameter in operator.parameters)


@lru_cache(maxsize=32)
def _compute_min_sizes(language: Language) -> dict[str, float]:
    """Return the node count of the smallest program of each type, by fixed-point iteration."""
    sizes = {kind: 1.0 for kind, literals in language.literals.items() if literals}
    while improving := [op for op in language.operators if _get_min_size(op, sizes) < sizes.get(op.result, math.inf)]:
        sizes[improving[0].result] = _get_min_size(improving[0], sizes)
    return sizes
