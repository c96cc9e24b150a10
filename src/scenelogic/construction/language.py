"""The building language: a focus moves over a grid of cells, and blocks are placed at it."""

import keyword
import math
import re
from collections.abc import Iterable, Iterator, Mapping

from scenelogic.construction import expressions
from scenelogic.construction.expressions import INT, is_number
from scenelogic.errors import ProgramError
from scenelogic.language import Language, Node, Operator

STEP, INDEX, KIND = "Step", "Index", "Kind"

SIZES = ("n", "m", "p")
INDICES = ("i", "j", "k", "q", "r")
MAX_KINDS = 8

OPERATORS = (
    Operator("place", (KIND,), STEP),
    Operator("shift", (INT, INT, INT), STEP),
    Operator("focus", (INT, INT, INT), STEP),
    Operator("saved", (STEP,), STEP),
    Operator("along", (INT, INT, STEP), STEP),
    Operator("repeat", (INDEX, INT, STEP), STEP),
    Operator("then", (STEP, STEP), STEP),
    Operator("If", (INT, STEP), STEP),
    Operator("Turn", (INT, STEP), STEP),
    Operator("Recurse", (INT,), STEP),
    *expressions.OPERATORS,
)
_OPERATOR_COSTS = {"then": 0, "Item": 0, "Last": 0, "div": 3, "mod": 3, "Cycle": 3}
_BUILT_IN = frozenset(operator.name for operator in OPERATORS)
_RESERVED = _BUILT_IN | {*SIZES, *INDICES, *keyword.kwlist, "range", "saved_focus"}


def make_language(arities: Mapping[str, int]) -> Language:
    """Return the language with a call for each concept in `arities`, which maps identifiers to size counts."""
    calls = tuple(Operator(name, (INT,) * arity, STEP) for name, arity in arities.items())
    literals = {INT: ("0", "1", "2", *SIZES, *INDICES), INDEX: INDICES, KIND: tuple(map(str, range(MAX_KINDS)))}
    return Language(OPERATORS + calls, literals, (STEP,), patterns={INT: expressions.NUMBER_PATTERN})


def make_identifier(name: str) -> str:
    """Return the identifier of the concept `name`. Names that differ only in case or punctuation share one."""
    word = "_".join(re.findall(r"[^\W_]+", name.casefold()))
    word = word if word.isidentifier() else "shape_" + "".join(char for char in word if f"_{char}".isidentifier())
    return word + "_" * (word in _RESERVED)


def check_variables(node: Node, bound: frozenset[str]) -> None:
    if node.name == "repeat":
        index, count, body = node.args
        check_variables(count, bound)
        check_variables(body, bound | {index.name})
    elif node.name in (*SIZES, *INDICES) and node.name not in bound:
        raise ProgramError(f"the variable {node.name} is neither a size of this concept nor a loop's index")
    else:
        for arg in node.args:
            check_variables(arg, bound)


def join_steps(steps: Iterable[Node]) -> Node:
    *start, program = (part for step in steps for part in list_statements(step))
    for step in reversed(start):
        program = Node("then", (step, program))
    return program


def list_statements(program: Node) -> Iterator[Node]:
    if program.name == "then":
        for part in program.args:
            yield from list_statements(part)
    else:
        yield program


def collect_names(*nodes: Node) -> set[str]:
    """Return the names of all operators and leaves in `nodes`."""
    return {node.name for root in nodes for _, node in root.walk()}


def find_callees(*programs: Node) -> set[str]:
    return {name for name in collect_names(*programs) - _RESERVED if name.isidentifier()}


def measure_program(program: Node) -> float:
    """Return the description length of `program`: about one for each word that it prints, and more for halving.

    A repeated expression costs one, as it could be named.
    """
    seen: set[Node] = set()

    def measure_node(node: Node) -> float:
        if is_number(node):
            return math.sqrt(math.log2(1 + abs(int(node.name))))
        if node.name in expressions.ARITHMETIC and node in seen:
            return 1
        seen.add(node)
        return _OPERATOR_COSTS.get(node.name, 1) + sum(map(measure_node, node.args))

    return measure_node(program)
