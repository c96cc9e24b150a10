"""Small tree edits, and the shortest sequence of them between two trees.

An edit replaces one part with a template, which may reuse the part or its arguments. So adding a shape, removing one
and changing a setting are each one edit, at any depth, that writes at most an operator and its new shapes.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from scenelogic.inversion.diffusion.rules import GrammarRules, choose_item
from scenelogic.language.tree import Node, NodePath

# The holes of a template. No notation can write these names without quotes, so they clash with no operator.
SELF_HOLE = Node("(itself)")
_ARGUMENT_PREFIX = "(argument) "
_REMOVAL_COST = 2


def make_hole(index: int) -> Node:
    return Node(f"{_ARGUMENT_PREFIX}{index}")


class TreeEdit(NamedTuple):
    path: NodePath
    template: Node

    def apply(self, program: Node) -> Node:
        old = reduce(lambda node, index: node.args[index], self.path, program)
        return program.replace_subtree(self.path, _fill_holes(self.template, old))


def _fill_holes(template: Node, old: Node) -> Node:
    if template.args:
        return Node(template.name, tuple([_fill_holes(arg, old) for arg in template.args]))
    if template.name.startswith(_ARGUMENT_PREFIX):
        return old.args[int(template.name.removeprefix(_ARGUMENT_PREFIX))]
    return old if template.name == SELF_HOLE.name else template


class _Alignment(NamedTuple):
    """The cheapest `operation` from `part` to `goal`: match, replace, or wrap or unwrap at `branch`."""

    cost: int
    operation: str
    part: Node
    goal: Node
    branch: int = 0


class EditPath:
    """The shortest edit path from any program to `goal`. Its length counts written tokens, and two per removal."""

    def __init__(self, rules: GrammarRules, goal: Node) -> None:
        self.rules, self.goal = rules, goal
        # Keyed by identity, which is fast, and safe because an alignment keeps its two nodes alive.
        self._cache: dict[tuple[int, int], _Alignment] = {}

    def length(self, program: Node) -> int:
        return self._align(program, self.goal).cost

    def list_next_edits(self, program: Node, rng: np.random.Generator) -> list[TreeEdit]:
        """Return the edits of `program` that shorten the path."""
        return list(self._generate_edits(program, self.goal, (), rng))

    def walk(self, program: Node, rng: np.random.Generator) -> Iterator[Node]:
        """Yield the programs on the path from `program` to the goal, applying the edits in random order."""
        yield program
        while edits := self.list_next_edits(program, rng):
            program = choose_item(edits, rng).apply(program)
            yield program

    def _align(self, part: Node, goal: Node) -> _Alignment:
        if part is goal:
            return _Alignment(0, "match", part, goal)
        if cached := self._cache.get((id(part), id(goal))):
            return cached
        part_rule, goal_rule = self.rules.by_name[part.name], self.rules.by_name[goal.name]
        cost, operation, branch = goal.size + _REMOVAL_COST * part.size + 1, "", 0
        if part_rule.parameters == goal_rule.parameters:
            cost, operation = int(part_rule is not goal_rule), "match"
            for index in part_rule.settings:
                cost += part.args[index].name != goal.args[index].name
            for index in part_rule.parts:
                cost += self._align(part.args[index], goal.args[index]).cost
        elif not part_rule.branches and not goal_rule.branches:
            cost, operation = goal.size, "replace"
        # Tokens that a part lacks must be written, which gives a lower bound that prunes most operations.
        for index in goal_rule.branches:
            written, inner = goal.size - goal.args[index].size, goal.args[index]
            if written < cost and (total := written + self._align(part, inner).cost) < cost:
                cost, operation, branch = total, "wrap", index
        for index in part_rule.branches:
            inner = part.args[index]
            bound = _REMOVAL_COST + max(goal.size - inner.size, 0)
            if bound < cost and (total := _REMOVAL_COST + self._align(inner, goal).cost) < cost:
                cost, operation, branch = total, "unwrap", index
        best = self._cache[id(part), id(goal)] = _Alignment(cost, operation, part, goal, branch)
        return best

    def _generate_edits(self, part: Node, goal: Node, path: NodePath, rng: np.random.Generator) -> Iterator[TreeEdit]:
        cost, operation, _, _, branch = self._align(part, goal)
        goal_rule = self.rules.by_name[goal.name]
        if not cost:
            return
        if operation == "replace":
            yield TreeEdit(path, self._sample_shape(goal, rng))
        elif operation == "unwrap":
            yield TreeEdit(path, make_hole(branch))
            yield from self._generate_edits(part.args[branch], goal, (*path, branch), rng)
        elif operation == "wrap":
            args = {i: SELF_HOLE if i == branch else self._sample_shape(goal.args[i], rng) for i in goal_rule.parts}
            yield TreeEdit(path, _replace_args(goal, args))
            yield from self._generate_edits(part, goal.args[branch], path, rng)
        else:
            if part.name != goal.name or any(part.args[i].name != goal.args[i].name for i in goal_rule.settings):
                yield TreeEdit(path, _replace_args(goal, {i: make_hole(i) for i in goal_rule.parts}))
            for index in goal_rule.parts:
                yield from self._generate_edits(part.args[index], goal.args[index], (*path, index), rng)

    def _sample_shape(self, goal: Node, rng: np.random.Generator) -> Node:
        """Return a random shape of `goal`. Later edits build the rest around it."""
        while branches := self.rules.by_name[goal.name].branches:
            goal = goal.args[choose_item(branches, rng)]
        inner = {index: self._sample_shape(goal.args[index], rng) for index in self.rules.by_name[goal.name].parts}
        return _replace_args(goal, inner) if inner else goal


def _replace_args(node: Node, args: dict[int, Node]) -> Node:
    return Node(node.name, tuple([args.get(index, arg) for index, arg in enumerate(node.args)]))
