"""Parsing and formatting of trees, as `f(a, b)` or `(f a b)`."""

import json
import re
from dataclasses import dataclass

from scenelogic.errors import ProgramError, quote_text
from scenelogic.language.tree import MAX_DEPTH, Node, make_size_error

MAX_CHARACTERS = 200_000

_BARE = re.compile(r'[^\s(),"]+')
_TOKEN = re.compile(rf'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{{4}})*"|{_BARE.pattern}|\S')


@dataclass(frozen=True)
class Notation:
    """A concrete syntax. With `name_inside`, the name follows the opening bracket and spaces separate arguments."""

    name_inside: bool

    def write(self, node: Node) -> str:
        name = node.name if _BARE.fullmatch(node.name) else json.dumps(node.name, ensure_ascii=False)
        if not node.args:
            return name
        args = map(self.write, node.args)
        return f"({name} {' '.join(args)})" if self.name_inside else f"{name}({', '.join(args)})"

    def read(self, text: str) -> Node:
        if len(text) > MAX_CHARACTERS:
            raise ProgramError(f"the program is longer than the limit of {MAX_CHARACTERS:,} characters")
        if not text.strip():
            raise ProgramError("the program is empty")
        parser = _Parser(text, self.name_inside)
        node = parser.parse_node(depth=1)
        if parser.token:
            raise parser.make_error("the end of the program")
        return node


CALLS = Notation(name_inside=False)
S_EXPRESSIONS = Notation(name_inside=True)


class _Parser:
    def __init__(self, text: str, name_inside: bool) -> None:
        self.text, self.name_inside = text, name_inside
        self.token, self.start, self.end, self.previous_end = "", 0, 0, 0
        self._advance()

    def parse_node(self, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise make_size_error()
        start = self.start
        opened = self.name_inside and self._accept("(")
        name = self._parse_name()
        args: list[Node] = []
        if opened or (not self.name_inside and self._accept("(")):
            while not self._accept(")"):
                if not self.token:
                    raise self.make_error("')'")
                if args and not self.name_inside and not self._accept(","):
                    raise self.make_error("',' or ')'")
                args.append(self.parse_node(depth + 1))
        return Node(name, tuple(args), (start, self.previous_end))

    def make_error(self, expected: str) -> ProgramError:
        found = quote_text(self.token) if self.token else "the end"
        message = f"at character {self.start + 1}: expected {expected}, but found {found}"
        return ProgramError(message, (self.start, self.end))

    def _parse_name(self) -> str:
        token = self.token
        if token in ("", "(", ")", ",", '"'):
            raise self.make_error("a name")
        self._advance()
        return str(json.loads(token)) if token[0] == '"' else token

    def _accept(self, token: str) -> bool:
        found = self.token == token
        if found:
            self._advance()
        return found

    def _advance(self) -> None:
        self.previous_end = self.end
        match = _TOKEN.search(self.text, self.end)
        self.token = match[0] if match else ""
        self.start, self.end = match.span() if match else (len(self.text), len(self.text))
