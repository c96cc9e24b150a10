"""Parses OpenSCAD source into trees. Each node is a tuple that starts with its kind."""

import re
from collections.abc import Callable
from typing import Any

type Tree = tuple[Any, ...]
# An argument has an optional name, and a parameter an optional default.
type Bindings = list[tuple[str | None, Tree | None]]

_TOKEN = re.compile(
    r"""\s+|//[^\n]*|/\*.*?\*/|((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\$?\w+|"(?:[^"\\]|\\.)*"|[<>=!]=|&&|\|\||.)""",
    re.DOTALL | re.ASCII,
)
_NAME = re.compile(r"\$?[A-Za-z_]\w*")
# From the loosest binding to the tightest.
_BINARY_OPERATORS = (("||",), ("&&",), ("==", "!="), ("<", "<=", ">", ">="), ("+", "-"), ("*", "/", "%"))


def parse_scad(text: str) -> list[Tree]:
    """Return the statements of `text`. Raise ValueError, with the line number, if it is malformed."""
    return _Parser(text).parse_statements("")


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._index = text, 0
        self._tokens = [*((match[1], match.start()) for match in _TOKEN.finditer(text) if match[1]), ("", len(text))]

    def parse_statements(self, end: str) -> list[Tree]:
        statements = []
        while not self._accept(end):
            statements += self._parse_statement()
        return statements

    def _peek(self, offset: int = 0) -> str:
        return self._tokens[min(self._index + offset, len(self._tokens) - 1)][0]

    def _accept(self, token: str) -> bool:
        is_match = self._peek() == token
        self._index += is_match
        return is_match

    def _make_error(self, message: str) -> ValueError:
        return ValueError(f"line {self._text.count('\n', 0, self._tokens[self._index][1]) + 1}: {message}")

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise self._make_error(f"expected {token!r}, not {self._peek()[:20]!r}")

    def _parse_name(self) -> str:
        if not _NAME.fullmatch(name := self._peek()):
            raise self._make_error(f"unexpected {name[:20]!r}" if name else "the file ends too early")
        self._index += 1
        return name

    def _parse_statement(self) -> list[Tree]:
        """Return one statement, or the statements of a block."""
        if self._accept(";"):
            return []
        if self._accept("{"):
            return self.parse_statements("}")
        if self._accept("*") or self._accept("%"):  # Disabled, or not part of the result.
            self._parse_statement()
            return []
        self._accept("#")
        if self._peek() in ("include", "use"):
            raise self._make_error("other files cannot be included")
        name = self._parse_name()
        if name == "module":
            return [("module", self._parse_name(), self._parse_parameters(), self._parse_statement())]
        if name == "if":
            condition, body = self._parse_operand(), self._parse_statement()
            return [("if", condition, body, self._parse_statement() if self._accept("else") else [])]
        if name != "function" and self._peek() != "=":
            return [("call", name, self._parse_arguments(), self._parse_statement())]
        head = ("function", self._parse_name(), self._parse_parameters()) if name == "function" else ("assign", name)
        self._expect("=")
        value = self._parse_expression()
        self._expect(";")
        return [(*head, value)]

    def _parse_items[T](self, parse_item: Callable[[], T], end: str) -> list[T]:
        items = []
        while not self._accept(end):
            items.append(parse_item())
            if self._peek() != end:
                self._expect(",")
        return items

    def _parse_parameters(self) -> Bindings:
        self._expect("(")
        return self._parse_items(
            lambda: (self._parse_name(), self._parse_expression() if self._accept("=") else None), ")"
        )

    def _parse_arguments(self) -> Bindings:
        def parse_argument() -> tuple[str | None, Tree | None]:
            if name := self._parse_name() if self._peek(1) == "=" else None:
                self._expect("=")
            return name, self._parse_expression()

        self._expect("(")
        return self._parse_items(parse_argument, ")")

    def _parse_expression(self) -> Tree:
        if self._accept("let"):
            return "let", self._parse_arguments(), self._parse_expression()
        condition = self._parse_binary(0)
        if not self._accept("?"):
            return condition
        first = self._parse_expression()
        self._expect(":")
        return "choice", condition, first, self._parse_expression()

    def _parse_binary(self, level: int) -> Tree:
        if level == len(_BINARY_OPERATORS):
            return self._parse_unary()
        left = self._parse_binary(level + 1)
        while (operator := self._peek()) in _BINARY_OPERATORS[level]:
            self._index += 1
            left = "binary", operator, left, self._parse_binary(level + 1)
        return left

    def _parse_unary(self) -> Tree:
        if self._accept("-"):
            return "binary", "*", ("constant", -1.0), self._parse_unary()
        if self._accept("!"):
            return "choice", self._parse_unary(), ("constant", False), ("constant", True)
        self._accept("+")
        value = self._parse_operand()
        while self._peek() in ("[", "."):
            if self._accept("["):
                value = "index", value, self._parse_expression()
                self._expect("]")
            elif self._accept(".") and (axis := self._parse_name()):
                if axis not in ("x", "y", "z"):
                    raise self._make_error(f"a vector has no member {axis[:20]!r}")
                value = "index", value, ("constant", "xyz".index(axis))
        return ("binary", "^", value, self._parse_unary()) if self._accept("^") else value

    def _parse_operand(self) -> Tree:
        if self._accept("("):
            value = self._parse_expression()
            self._expect(")")
            return value
        if self._accept("["):
            return self._parse_vector()
        if re.fullmatch(r'\.?[0-9][0-9.eE+-]*|".*"', token := self._peek(), re.DOTALL):
            self._index += 1
            return "constant", token[1:-1] if token[0] == '"' else float(token)
        name = self._parse_name()
        return ("apply", name, self._parse_arguments()) if self._peek() == "(" else ("variable", name)

    def _parse_vector(self) -> Tree:
        if self._accept("]"):
            return "vector", []
        items = [self._parse_element()]
        while self._accept(":"):
            items.append(self._parse_expression())
        if len(items) > 1:
            self._expect("]")
            return "range", items
        if self._peek() != "]":
            self._expect(",")
        return "vector", items + self._parse_items(self._parse_element, "]")

    def _parse_element(self) -> Tree:
        if self._accept("for"):
            return "for", self._parse_arguments(), self._parse_element()
        if self._accept("if"):
            return "filter", self._parse_operand(), self._parse_element()
        return self._parse_expression()
