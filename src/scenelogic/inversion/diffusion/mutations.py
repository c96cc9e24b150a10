"""Random mutations of a program, each of which removes or writes at most two shapes."""

from collections.abc import Callable, Sequence

import numpy as np

from scenelogic.inversion.diffusion.rules import GrammarRules, choose_item
from scenelogic.language.tree import Node

MAX_SHAPES = 2
_MAX_ATTEMPTS = 50

# A mutation returns the replacement for a part, or None if it does not apply.
type Mutation = Callable[[GrammarRules, Node, np.random.Generator], Node | None]


def perturb_settings(rules: GrammarRules, part: Node, rng: np.random.Generator) -> Node | None:
    """Move some settings to adjacent values in the grammar's order, which imitates a policy's errors."""
    rule, args = rules.by_name[part.name], list(part.args)
    if not rule.settings:
        return None
    for _ in range(choose_item((1, 1, 2, 3), rng)):
        index = choose_item(rule.settings, rng)
        values = rules.literals[rule.parameters[index]]
        position = values.index(args[index]) + choose_item((-2, -1, -1, -1, 1, 1, 1, 2), rng)
        args[index] = values[min(max(position, 0), len(values) - 1)]
    return Node(part.name, tuple(args))


def resample_token(rules: GrammarRules, part: Node, rng: np.random.Generator) -> Node | None:
    """Resample one setting, or the operator among those with the same parameters."""
    rule = rules.by_name[part.name]
    index = choose_item((*rule.settings, None), rng)
    if index is not None:
        return part.replace_subtree((index,), choose_item(rules.literals[rule.parameters[index]], rng))
    others = (other for other in rules.by_kind[rule.kind] if other is not rule)
    names = [other.name for other in others if other.parameters == rule.parameters]
    return Node(choose_item(names, rng), part.args) if names else None


def replace_subtree(rules: GrammarRules, part: Node, rng: np.random.Generator) -> Node | None:
    if rules.count_shapes(part) > MAX_SHAPES:
        return None
    return rules.sample_part(rules.by_name[part.name].kind, choose_item((1, 1, 1, MAX_SHAPES), rng), rng)


def insert_shape(rules: GrammarRules, part: Node, rng: np.random.Generator) -> Node | None:
    joins = [rule for rule in rules.joins[rules.by_name[part.name].kind] if len(rule.branches) <= MAX_SHAPES + 1]
    if not joins:
        return None
    rule = choose_item(joins, rng)
    kept = choose_item(rule.branches, rng)
    args = [part if index == kept else rules.sample_part(kind, 1, rng) for index, kind in enumerate(rule.parameters)]
    return Node(rule.name, tuple(args))


def remove_shape(rules: GrammarRules, part: Node, rng: np.random.Generator) -> Node | None:
    branches = rules.by_name[part.name].branches
    if not branches:
        return None
    kept = part.args[choose_item(branches, rng)]
    return kept if rules.count_shapes(part) - rules.count_shapes(kept) <= MAX_SHAPES else None


MUTATIONS = (perturb_settings, perturb_settings, resample_token, replace_subtree, insert_shape, remove_shape)


def mutate_program(
    rules: GrammarRules, program: Node, rng: np.random.Generator, kinds: Sequence[Mutation] = MUTATIONS
) -> Node:
    """Return an allowed mutation of `program`, or `program` itself if none is found."""
    parts = rules.parts(program)
    for index in range(_MAX_ATTEMPTS):
        # Retrying one kind ten times keeps those that seldom apply from being underrepresented.
        if index % 10 == 0:
            mutation = choose_item(kinds, rng)
        path, part = choose_item(parts, rng)
        changed = mutation(rules, part, rng)
        if changed is not None and changed != part and rules.allows(mutant := program.replace_subtree(path, changed)):
            return mutant
    return program
