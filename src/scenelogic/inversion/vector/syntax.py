"""The grammar of the vector language, and its notation: calls with keyword arguments, and blocks in braces."""

import re
from collections.abc import Iterator
from itertools import batched

from PIL import ImageColor

from scenelogic.errors import ProgramError, quote_text, suggest_name
from scenelogic.inversion.vector.elements import COLOR_PARAMETERS, SIGNATURES, is_optional
from scenelogic.language.definition import Language, Operator
from scenelogic.language.notation import MAX_CHARACTERS, Notation
from scenelogic.language.tree import Node

_NUMBER = r"[-+]?([0-9]{1,7}(\.[0-9]{0,20})?|\.[0-9]{1,20})"
_HEX_COLOR = r"#([0-9a-fA-F]{3}|[0-9a-fA-F]{6}|[0-9a-fA-F]{8})"
_TOKEN = re.compile(r"//[^\n]*|[-+#\w.]+|\S")
_WORD = re.compile(r"[-+#\w.]+")
_MAX_NESTING, _POINTS_PER_LINE = 32, 5


def _get_default(parameter: str) -> str:
    return "none" if parameter in COLOR_PARAMETERS else "0"


class _BlockNotation(Notation):
    def write(self, node: Node) -> str:
        return "\n".join(_format_node(node))

    def read(self, text: str) -> Node:
        if len(text) > MAX_CHARACTERS:
            raise ProgramError(f"the program is longer than the limit of {MAX_CHARACTERS:,} characters")
        return _Parser(text).parse_program()


def _format_node(node: Node) -> Iterator[str]:
    if (signature := SIGNATURES.get(node.name)) is None:
        yield node.name
        return
    if signature.body == "number":
        points = [f"[{', '.join(arg.name for arg in pair)}]" for pair in batched(node.args, 2, strict=False)]
        rows = [", ".join(row) for row in batched(points, _POINTS_PER_LINE, strict=False)]
        yield from [f"polygon({rows[0]})"] if len(rows) == 1 else ["polygon(", *(f"  {row}," for row in rows), ")"]
        return
    arguments = []
    for parameter, arg in zip(signature.parameters, node.args, strict=False):
        if not is_optional(node.name, parameter) or arg.name != _get_default(parameter):
            is_positional = parameter == "color" or (signature.result == "segment" and parameter != "angle")
            arguments.append(arg.name if is_positional else f"{parameter}={arg.name}")
    head = f"{node.name}({', '.join(arguments)})" if arguments else node.name
    body = [line for child in node.args[len(signature.parameters) :] for line in _format_node(child)]
    if node.name == "canvas" or not signature.body:
        yield from (head, *body)
    else:
        yield from (f"{head} {{", *(f"  {line}" for line in body), "}")


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.index = text, 0
        self.matches = [match for match in _TOKEN.finditer(text) if not match[0].startswith("//")]

    @property
    def token(self) -> str:
        return self._peek_token(0)

    def parse_program(self) -> Node:
        if not self.matches:
            raise ProgramError("the program is empty")
        if self.token != "canvas":
            raise self._make_token_error("canvas(width, height) at the start of a vector program")
        return self._parse_statement(depth=0)

    def _parse_statement(self, depth: int) -> Node:
        first, name = self.index, self.token
        if not _WORD.fullmatch(name):
            raise self._make_token_error("a shape or a segment")
        if name not in SIGNATURES:
            raise self._make_error(f"unknown operator {quote_text(name)}{suggest_name(name, SIGNATURES)}")
        if depth > _MAX_NESTING:
            raise self._make_error(f"blocks are nested more than {_MAX_NESTING} deep")
        if depth and name == "canvas":
            raise self._make_error("canvas can only be the first statement")
        self.index += 1
        args = self._parse_points() if SIGNATURES[name].body == "number" else self._parse_arguments(name)
        if name == "canvas":
            self._accept(";")
            while self.token:
                args.append(self._parse_statement(depth + 1))
        elif SIGNATURES[name].body in ("shape", "segment"):
            self._expect("{")
            while not self._accept("}"):
                if not self.token:
                    raise self._make_token_error("'}'")
                args.append(self._parse_statement(depth + 1))
        self._accept(";")
        return Node(name, tuple(args), (self.matches[first].start(), self.matches[self.index - 1].end()))

    def _parse_arguments(self, name: str) -> list[Node]:
        parameters, first = SIGNATURES[name].parameters, self.index - 1
        values: dict[str, Node] = {}
        for position in self._iterate_list() if self.token == "(" else ():
            if self._peek_token(1) == "=":
                parameter = self.token
                if parameter not in parameters:
                    hint = suggest_name(parameter, parameters)
                    raise self._make_error(f"{name} has no parameter {quote_text(parameter)}{hint}")
                self.index += 2
            elif position < len(parameters):
                parameter = parameters[position]
            else:
                raise self._make_error(f"{name} takes ({', '.join(parameters)}), but was given more arguments")
            if parameter in values:
                raise self._make_error(f"{parameter} of {name} is given twice")
            values[parameter] = self._parse_literal()
        if missing := [key for key in parameters if key not in values and not is_optional(name, key)]:
            self.index = first
            raise self._make_error(f"{name} takes ({', '.join(parameters)}), but lacks {', '.join(missing)}")
        return [values.get(parameter) or Node(_get_default(parameter)) for parameter in parameters]

    def _parse_points(self) -> list[Node]:
        numbers = []
        for _ in self._iterate_list():
            self._expect("[")
            numbers.append(self._parse_literal())
            self._expect(",")
            numbers.append(self._parse_literal())
            self._expect("]")
        return numbers

    def _iterate_list(self) -> Iterator[int]:
        """Consume a list in parentheses. Yield the index of each item, which the caller then consumes."""
        self._expect("(")
        position = 0
        while not self._accept(")"):
            yield position
            position += 1
            if self.token != ")" and not self._accept(","):
                raise self._make_token_error("',' or ')'")

    def _parse_literal(self) -> Node:
        if not _WORD.fullmatch(self.token) or self.token in SIGNATURES:
            raise self._make_token_error("a number or a colour")
        self.index += 1
        return Node(self.matches[self.index - 1][0], span=self.matches[self.index - 1].span())

    def _peek_token(self, offset: int) -> str:
        return self.matches[self.index + offset][0] if self.index + offset < len(self.matches) else ""

    def _accept(self, token: str) -> bool:
        found = self.token == token
        self.index += found
        return found

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise self._make_token_error(f"'{token}'")

    def _make_token_error(self, expected: str) -> ProgramError:
        return self._make_error(f"expected {expected}, but found {quote_text(self.token) if self.token else 'the end'}")

    def _make_error(self, message: str) -> ProgramError:
        span = self.matches[self.index].span() if self.token else (len(self.text), len(self.text))
        return ProgramError(f"at line {self.text.count('\n', 0, span[0]) + 1}: {message}", span)


GRAMMAR = Language(
    operators=tuple(
        Operator(name, tuple("color" if key in COLOR_PARAMETERS else "number" for key in parameters), result, body)
        for name, (result, parameters, body, _) in SIGNATURES.items()
    ),
    literals={"number": ("0",), "color": ("none", *ImageColor.colormap)},
    roots=("drawing",),
    patterns={"number": _NUMBER, "color": _HEX_COLOR},
    notation=_BlockNotation(name_inside=False),
)
