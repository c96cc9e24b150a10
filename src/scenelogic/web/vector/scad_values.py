"""Evaluates OpenSCAD's expressions, within a limit on work. Vectors and ranges are lists."""

import math
import operator
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from scenelogic.web.vector.scad_syntax import Bindings, Tree

# A variable has its name as its key, and a definition has its kind and name.
type Scope = ChainMap[str | tuple[str, str], Any]

CONSTANTS: dict[Any, Any] = {"true": True, "false": False, "undef": None, "PI": math.pi}

_MAX_STEPS = 5_000_000
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "%": math.fmod, "^": math.pow},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{"abs": abs, "min": min, "max": max, "sqrt": math.sqrt, "pow": math.pow, "exp": math.exp, "ln": math.log},
    "len": lambda vector: float(len(vector)),
    "ceil": lambda number: float(math.ceil(number)),
    "floor": lambda number: float(math.floor(number)),
    "round": lambda number: math.copysign(math.floor(abs(number) + 0.5), number),
    "sin": lambda degrees: math.sin(math.radians(degrees)),
    "cos": lambda degrees: math.cos(math.radians(degrees)),
    "tan": lambda degrees: math.tan(math.radians(degrees)),
    "asin": lambda ratio: math.degrees(math.asin(ratio)),
    "acos": lambda ratio: math.degrees(math.acos(ratio)),
    "atan": lambda ratio: math.degrees(math.atan(ratio)),
    "atan2": lambda y, x: math.degrees(math.atan2(y, x)),
    "norm": lambda vector: math.hypot(*vector),
    "concat": lambda *values: [item for value in values for item in (value if isinstance(value, list) else [value])],
}


class Definition(NamedTuple):
    """A function or a module, with the scope in which it was defined."""

    parameters: Bindings
    body: Any
    scope: Scope


class Evaluator:
    """Every method raises ValueError, TypeError, LookupError or ArithmeticError for an invalid program."""

    def __init__(self) -> None:
        self._step_count = 0

    def count_steps(self, count: int) -> None:
        self._step_count += count
        if self._step_count > _MAX_STEPS:
            raise ValueError(f"it needs more than the limit of {_MAX_STEPS:,} steps")

    def evaluate(self, tree: Tree | None, scope: Scope) -> Any:
        self.count_steps(1)
        match tree:
            case "constant", value:
                return value
            case "variable", name:
                if name not in scope:
                    raise ValueError(f"the variable {name} is not defined")
                return scope[name]
            case "choice", condition, first, second:
                return self.evaluate(first if self.evaluate(condition, scope) else second, scope)
            case "binary", "&&", left, right:
                return bool(self.evaluate(left, scope) and self.evaluate(right, scope))
            case "binary", "||", left, right:
                return bool(self.evaluate(left, scope) or self.evaluate(right, scope))
            case "binary", symbol, left, right:
                return self._apply_operator(symbol, self.evaluate(left, scope), self.evaluate(right, scope))
            case "index", vector, index:
                return self.evaluate(vector, scope)[int(self.evaluate(index, scope))]
            case "let", bindings, body:
                return self.evaluate(body, self.bind_in_order(bindings, scope))
            case "vector", elements:
                return [value for element in elements for value in self._expand_element(element, scope)]
            case "range", bounds:
                start, *steps, end = (self.evaluate(bound, scope) for bound in bounds)
                (step,) = steps or [1.0]
                self.count_steps(count := max(math.floor((end - start) / step + 1e-9) + 1, 0))
                return [start + index * step for index in range(count)]
            case "apply", name, arguments:
                return self._apply_function(name, arguments, scope)
        return None

    def bind_in_order(self, bindings: Bindings, scope: Scope) -> Scope:
        """Return the scope of a `let`."""
        scope = scope.new_child()
        for name, tree in bindings:
            scope[name or ""] = self.evaluate(tree, scope)
        return scope

    def iterate_scopes(self, bindings: Bindings, scope: Scope) -> Iterator[Scope]:
        """Yield the scope of each iteration of a `for`."""
        if not bindings:
            yield scope
            return
        (name, tree), *others = bindings
        for value in self.evaluate(tree, scope):
            self.count_steps(1)
            yield from self.iterate_scopes(others, scope.new_child({name or "": value}))

    def bind_arguments(self, names: Sequence[str | None], arguments: Bindings, scope: Scope) -> dict[Any, Any]:
        """Return the values of `arguments` by name. The positional ones take `names` in order."""
        positional = iter(names)
        return {name or next(positional, None): self.evaluate(tree, scope) for name, tree in arguments}

    def enter_definition(self, definition: Definition, arguments: Bindings, scope: Scope) -> Scope:
        """Return the scope in which the body of `definition` runs, for a call from `scope`."""
        values = self.bind_arguments([name for name, _ in definition.parameters], arguments, scope)
        defaults: dict[Any, Any] = {
            name: self.evaluate(tree, definition.scope) for name, tree in definition.parameters if name not in values
        }
        # A special variable is inherited from the caller.
        return definition.scope.new_child({"$fn": scope["$fn"], **defaults, **values})

    def _expand_element(self, tree: Tree, scope: Scope) -> Iterator[Any]:
        match tree:
            case "for", bindings, body:
                for inner in self.iterate_scopes(bindings, scope):
                    yield from self._expand_element(body, inner)
            case "filter", condition, body:
                if self.evaluate(condition, scope):
                    yield from self._expand_element(body, scope)
            case _:
                yield self.evaluate(tree, scope)

    def _apply_function(self, name: str, arguments: Bindings, scope: Scope) -> Any:
        if definition := scope.get(("function", name)):
            return self.evaluate(definition.body, self.enter_definition(definition, arguments, scope))
        if name not in _FUNCTIONS:
            raise ValueError(f"the function {name} is not supported")
        values = [self.evaluate(tree, scope) for _, tree in arguments]
        self.count_steps(sum(len(value) for value in values if isinstance(value, list) and name != "len"))
        return _FUNCTIONS[name](*values)

    def _apply_operator(self, symbol: str, left: Any, right: Any) -> Any:
        self.count_steps(1)
        if symbol == "!=":
            return not self._apply_operator("==", left, right)
        if isinstance(left, list) and isinstance(right, list):
            values = [self._apply_operator(symbol, *pair) for pair in zip(left, right, strict=False)]
            if symbol == "==":
                return len(left) == len(right) and all(values)
            return math.fsum(values) if symbol == "*" else values
        if symbol == "==":
            return left == right
        if isinstance(left, list):
            return [self._apply_operator(symbol, item, right) for item in left]
        if isinstance(right, list):
            return [self._apply_operator(symbol, left, item) for item in right]
        return _OPERATORS[symbol](float(left), float(right))
