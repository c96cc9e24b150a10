"""The definition of a typed language, and its type checker."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from scenelogic.errors import ProgramError, quote_text, suggest_name
from scenelogic.language.notation import CALLS, Notation
from scenelogic.language.tree import Node


@dataclass(frozen=True)
class Operator:
    """An operator's `name`, the types of its `parameters`, and its `result` type.

    `variadic` is the type of any further arguments, if the operator accepts them.
    """

    name: str
    parameters: tuple[str, ...]
    result: str
    variadic: str | None = None


@dataclass(frozen=True, eq=False)
class Language:
    """A typed language of `operators` and `literals`, written in `notation`.

    `literals` lists each type's constants. `patterns` maps a type to a regular expression for further constants, which
    are never sampled. A whole program has one of the types in `roots`. A literal takes the type that its position
    expects, so "orange" can be both a colour and a fruit.
    """

    operators: tuple[Operator, ...]
    literals: Mapping[str, tuple[str, ...]]
    roots: tuple[str, ...]
    patterns: Mapping[str, str] = field(default_factory=dict)
    notation: Notation = CALLS

    @cached_property
    def by_name(self) -> Mapping[str, Operator]:
        return {operator.name: operator for operator in self.operators}

    def read(self, text: str) -> Node:
        """Parse and type-check `text`. Raise ProgramError if it is not a valid program."""
        program = self.notation.read(text)
        self.check(program)
        return program

    def write(self, program: Node) -> str:
        return self.notation.write(program)

    def is_literal(self, node: Node, kind: str) -> bool:
        return not node.args and (
            node.name in self.literals.get(kind, ())
            or (kind in self.patterns and re.fullmatch(self.patterns[kind], node.name) is not None)
        )

    def check(self, program: Node, expected_type: str | None = None) -> str:
        """Return the type of `program`, or raise a ProgramError that locates the first type error."""
        return self._check_node(program, self.roots if expected_type is None else (expected_type,), "a whole program")

    def is_well_typed(self, program: Node) -> bool:
        try:
            self.check(program)
        except ProgramError:
            return False
        return True

    def _check_node(self, node: Node, expected: tuple[str, ...], role: str) -> str:
        for kind in expected:
            if self.is_literal(node, kind):
                return kind
        operator = self.by_name.get(node.name)
        if operator is None:
            raise self._make_name_error(node, expected, role)
        parameters = operator.parameters
        if operator.variadic:
            parameters += (operator.variadic,) * (len(node.args) - len(parameters))
        if len(node.args) != len(parameters):
            signature = f"({', '.join(operator.parameters)})" if operator.parameters else "no arguments"
            raise _make_error(node, f"{node.name} takes {signature}, but was given {len(node.args)}")
        for index, (arg, parameter) in enumerate(zip(node.args, parameters, strict=True), 1):
            self._check_node(arg, (parameter,), f"argument {index} of {node.name}")
        if operator.result not in expected:
            message = f"{role} must be {' or '.join(expected)}, but {quote_text(self.write(node))} is {operator.result}"
            adapters = (op for op in self.operators if op.parameters == (operator.result,))
            hint = next((f"; try {op.name}(...) around it" for op in adapters if op.result in expected), "")
            raise _make_error(node, message + hint)
        return operator.result

    def _make_name_error(self, node: Node, expected: tuple[str, ...], role: str) -> ProgramError:
        if node.args:
            return _make_error(node, f"unknown operator {quote_text(node.name)}{suggest_name(node.name, self.by_name)}")
        actual = next((kind for kind in self.literals if self.is_literal(node, kind)), None)
        known = [*self.by_name, *(name for kind in expected for name in self.literals.get(kind, ()))]
        description = f"is {actual}" if actual else f"is unknown{suggest_name(node.name, known)}"
        return _make_error(node, f"{role} must be {' or '.join(expected)}, but {quote_text(node.name)} {description}")


def _make_error(node: Node, message: str) -> ProgramError:
    return ProgramError(f"at character {node.span[0] + 1}: {message}" if node.span else message, node.span)
