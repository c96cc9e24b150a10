"""A drawing language's grammar, indexed for editing, and a sampler of programs with a given number of shapes.

A *setting* is an argument that only a literal can fill, such as a radius. Every other node is a *part*. A *shape* is a
part of the program's own type that contains no other such part.
"""

import graphlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from scenelogic.errors import InputError
from scenelogic.inversion.languages.definition import DrawingLanguage
from scenelogic.language.definition import Operator
from scenelogic.language.tree import Node, NodePath

_MAX_ATTEMPTS = 1000


def choose_item[Item](items: Sequence[Item], rng: np.random.Generator) -> Item:
    """Return a uniformly random item, many times faster than `rng.choice`."""
    return items[int(rng.random() * len(items))]


@dataclass(frozen=True)
class ProductionRule:
    """An operator, with the indices of its settings, its parts, and those parts that are of its own type."""

    name: str
    kind: str
    parameters: tuple[str, ...]
    settings: tuple[int, ...]
    parts: tuple[int, ...]
    branches: tuple[int, ...]


class GrammarRules:
    def __init__(self, language: DrawingLanguage) -> None:
        self.language, grammar = language, language.grammar
        self.root = grammar.roots[0]
        kinds = dict.fromkeys(operator.result for operator in grammar.operators)
        constants = [Operator(name, (), kind) for kind in kinds for name in grammar.literals.get(kind, ())]
        self.literals = {kind: tuple(map(Node, names)) for kind, names in grammar.literals.items() if kind not in kinds}
        self.by_name = {operator.name: self._make_rule(operator) for operator in (*grammar.operators, *constants)}
        self.by_kind = {kind: [rule for rule in self.by_name.values() if rule.kind == kind] for kind in kinds}
        self.leaves = {kind: [rule for rule in rules if not rule.branches] for kind, rules in self.by_kind.items()}
        self.joins = {kind: [rule for rule in rules if rule.branches] for kind, rules in self.by_kind.items()}
        self._check_grammar()
        wraps = any(len(rule.branches) == 1 for rule in self.joins[self.root])
        self.most_parts = language.most_shapes * (max(map(self._count_min_parts, self.by_kind[self.root])) + 1 + wraps)

    def parts(self, program: Node) -> list[tuple[NodePath, Node]]:
        """Return the parts of `program` with their paths, in breadth-first order."""
        parts: list[tuple[NodePath, Node]] = [((), program)]
        for path, part in parts:
            parts += [((*path, index), part.args[index]) for index in self.by_name[part.name].parts]
        return parts

    def count_shapes(self, part: Node) -> int:
        return sum([self.count_shapes(part.args[index]) for index in self.by_name[part.name].branches]) or 1

    def allows(self, program: Node) -> bool:
        """Return whether a search may visit `program`."""
        small = program.size <= self.most_parts or len(self.parts(program)) <= self.most_parts
        return small and self.count_shapes(program) <= self.language.most_shapes and self.language.allows(program)

    def sample_allowed_program(self, shape_count: int, rng: np.random.Generator) -> Node:
        """Sample an allowed program with about `shape_count` shapes."""
        for _ in range(_MAX_ATTEMPTS):
            sample = self.language.sample
            program = sample(shape_count, rng) if sample else self.sample_part(self.root, shape_count, rng)
            if self.allows(program):
                return program
        raise InputError(f"{self.language.name} allows almost no random programs: give it a `sample` of its own")

    def sample_goal(self, rng: np.random.Generator) -> Node:
        """Sample a program with any allowed number of shapes whose image is not blank."""
        for _ in range(_MAX_ATTEMPTS):
            goal = self.sample_allowed_program(1 + choose_item(range(self.language.most_shapes), rng), rng)
            image = (self.language.preview or self.language.render)(goal)
            if (image[1:] != image[:-1]).any() or (image[0] != image[0, 0]).any():
                return goal
        raise InputError(f"the random programs of {self.language.name} draw nothing")

    def sample_part(self, kind: str, shapes: int, rng: np.random.Generator) -> Node:
        if kind in self.literals:
            return choose_item(self.literals[kind], rng)
        joins = [rule for rule in self.joins[kind] if len(rule.branches) <= shapes]
        # A unary operator adds no shape, so it is used only for single shapes, unless there is no other join.
        forks = [rule for rule in joins if len(rule.branches) > 1]
        rule = choose_item((forks or joins) if shapes > 1 and joins else self.leaves[kind] + joins, rng)
        counts = dict.fromkeys(rule.branches, 1)
        spare = shapes - max(len(counts), 2)
        for index in rule.branches:
            extra = max(spare if index == rule.branches[-1] else choose_item(range(spare + 1), rng), 0)
            counts[index], spare = 1 + extra, spare - extra
        args = [self.sample_part(type_, counts.get(index, 1), rng) for index, type_ in enumerate(rule.parameters)]
        return Node(rule.name, tuple(args))

    def _make_rule(self, operator: Operator) -> ProductionRule:
        kinds = list(enumerate(operator.parameters))
        settings = tuple(index for index, kind in kinds if kind in self.literals)
        parts = tuple(index for index, kind in kinds if kind not in self.literals)
        branches = tuple(index for index, kind in kinds if kind == operator.result)
        return ProductionRule(operator.name, operator.result, operator.parameters, settings, parts, branches)

    def _count_min_parts(self, rule: ProductionRule) -> int:
        others = (rule.parameters[index] for index in rule.parts if index not in rule.branches)
        return 1 + sum(max(map(self._count_min_parts, self.leaves[kind])) for kind in others)

    def _check_grammar(self) -> None:
        name = self.language.name
        if len(self.language.grammar.roots) != 1 or self.root not in self.by_kind:
            raise InputError(f"the grammar of {name} must have one root type, and operators that make it")
        graph = {kind: set().union(*(rule.parameters for rule in self.by_kind[kind])) - {kind} for kind in self.by_kind}
        for kind in sorted(set(graph).union(*graph.values())):
            if not (self.literals.get(kind) or self.leaves.get(kind)):
                raise InputError(f"the grammar of {name} has no literal or finite expression of type {kind}")
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            cycle = " and ".join(error.args[1][1:])
            raise InputError(f"in the grammar of {name}, {cycle} hold each other: make them one type") from None


get_rules = lru_cache(maxsize=32)(GrammarRules)
