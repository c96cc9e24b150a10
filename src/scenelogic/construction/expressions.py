"""Integer expressions: their operators, and their evaluation on numbers and on arrays."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scenelogic.errors import InputError, ProgramError
from scenelogic.language import Node, Operator

type Integers = NDArray[np.int64]

INT, LIST = "Int", "List"
NUMBER_PATTERN = "-?[0-9]{1,6}"
_MAX_NUMBER = 10**9
_MAX_EXPONENT = 30

ARITHMETIC = ("add", "sub", "mul", "div", "mod")
# Identifiers of concepts are in lower case, so the capitalised operators never collide with one in a stored library.
COMPARISONS = ("Eq", "Ne", "Le", "Gt")
OPERATORS = (
    *(Operator(name, (INT, INT), INT) for name in (*ARITHMETIC, *COMPARISONS, "Min", "Max", "Pow", "And", "Or")),
    *(Operator(name, (INT,), INT) for name in ("Abs", "Fibonacci")),
    Operator("Select", (INT, INT, INT), INT),
    Operator("Cycle", (INT, LIST), INT),
    Operator("Item", (INT, LIST), LIST),
    Operator("Last", (INT,), LIST),
)

_FIBONACCI = [0, 1]
while len(_FIBONACCI) < 2 * _MAX_EXPONENT:
    _FIBONACCI.append(sum(_FIBONACCI[-2:]))


class TooLargeError(InputError):
    """A program that places too many blocks, or runs for too long."""


def _clip_exponent(exponent: int, limit: int) -> int:
    return min(max(exponent, 0), limit)


_SHARED: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "mod")},
    **{name: getattr(operator, name.lower()) for name in (*COMPARISONS, "Abs")},
    "div": operator.floordiv,
    "And": lambda first, second: (first != 0) & (second != 0),
    "Or": lambda first, second: (first != 0) | (second != 0),
}
_ON_NUMBERS: dict[str, Callable[..., Any]] = _SHARED | {
    "Min": min,
    "Max": max,
    "Pow": lambda base, exponent: base ** _clip_exponent(exponent, _MAX_EXPONENT),
    "Fibonacci": lambda index: _FIBONACCI[_clip_exponent(index, len(_FIBONACCI) - 1)],
    "Select": lambda condition, first, second: first if condition else second,
}
_ON_ARRAYS: dict[str, Callable[..., Any]] = _SHARED | {
    "Min": np.minimum,
    "Max": np.maximum,
    "Pow": lambda base, exponent: base ** np.clip(exponent, 0, _MAX_EXPONENT),
    "Fibonacci": lambda index: np.take(_FIBONACCI, index, mode="clip"),
    "Select": np.where,
}


def make_node(name: str, *args: Node | int | str) -> Node:
    return Node(name, tuple(arg if isinstance(arg, Node) else Node(str(arg)) for arg in args))


def is_number(node: Node) -> bool:
    return node.name.lstrip("-").isdigit()


def make_cycle(index: Node, values: Sequence[int]) -> Node:
    """Return the expression `values[index % len(values)]`."""
    items = make_node("Last", values[-1])
    for value in reversed(values[:-1]):
        items = make_node("Item", value, items)
    return make_node("Cycle", index, items)


def list_items(items: Node) -> Iterator[Node]:
    yield items.args[0]
    if items.name == "Item":
        yield from list_items(items.args[1])


def evaluate_expression(node: Node, variables: Mapping[str, int]) -> int:
    if not node.args:
        return variables[node.name] if node.name in variables else int(node.name)
    if node.name == "Cycle":
        items = list(list_items(node.args[1]))
        return evaluate_expression(items[evaluate_expression(node.args[0], variables) % len(items)], variables)
    try:
        value = int(_ON_NUMBERS[node.name](*[evaluate_expression(arg, variables) for arg in node.args]))
    except ZeroDivisionError:
        raise ProgramError("the program divides by zero") from None
    if abs(value) > _MAX_NUMBER:
        raise TooLargeError("the program works out a number above a billion")
    return value


class ColumnEvaluator:
    """Evaluates expressions on every row of `columns`, which maps variables to arrays of one length."""

    def __init__(self, columns: Mapping[str, Integers]) -> None:
        self.row_count = len(next(iter(columns.values())))
        self._values = {Node(name): column for name, column in columns.items()}

    def evaluate(self, node: Node) -> Integers:
        """Return the value of `node` in each row. A division by zero gives 0."""
        if (values := self._values.get(node)) is None:
            if not node.args:
                values = np.full(self.row_count, int(node.name), np.int64)
            elif node.name == "Cycle":
                items = np.array([self.evaluate(item) for item in list_items(node.args[1])])
                values = items[self.evaluate(node.args[0]) % len(items), np.arange(self.row_count)]
            else:
                with np.errstate(all="ignore"):
                    values = np.asarray(_ON_ARRAYS[node.name](*map(self.evaluate, node.args)), np.int64)
            self._values[node] = values
        return values
