"""The operators of the vector language, and the conversion between typed trees and numeric elements."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scenelogic.errors import ProgramError
from scenelogic.language.tree import Node

MAX_EXPANDED_ELEMENTS = 200_000


class Signature(NamedTuple):
    """An operator's result type, its parameter names, and the type of its body.

    The last `optional_count` parameters may be omitted. An omitted number is 0, and an omitted colour is `none`.
    """

    result: str
    parameters: tuple[str, ...] = ()
    body: str | None = None
    optional_count: int = 0


SIGNATURES = {
    "canvas": Signature("drawing", ("width", "height", "background"), "shape", 1),
    "fill": Signature("shape", ("color",), "shape"),
    "hole": Signature("shape", (), "shape"),
    "stroke": Signature("shape", ("width",), "shape"),
    "circle": Signature("shape", ("x", "y", "r")),
    "ellipse": Signature("shape", ("x", "y", "rx", "ry", "angle"), None, 1),
    "rect": Signature("shape", ("x", "y", "width", "height", "r", "angle"), None, 2),
    "polygon": Signature("shape", (), "number"),
    "path": Signature("shape", (), "segment"),
    "mirror_x_path": Signature("shape", ("x",), "segment"),
    "mirror_y_path": Signature("shape", ("y",), "segment"),
    "polar_path": Signature("shape", ("count", "x", "y"), "segment"),
    "mirror_x": Signature("shape", ("x",), "shape"),
    "mirror_y": Signature("shape", ("y",), "shape"),
    "linear": Signature("shape", ("count", "dx", "dy"), "shape", 2),
    "grid": Signature("shape", ("columns", "rows", "dx", "dy"), "shape"),
    "polar": Signature("shape", ("count", "x", "y", "step"), "shape", 1),
    "move": Signature("segment", ("x", "y")),
    "line": Signature("segment", ("x", "y")),
    "arc": Signature("segment", ("x", "y", "angle")),
    "quad": Signature("segment", ("cx", "cy", "x", "y")),
    "curve": Signature("segment", ("ax", "ay", "bx", "by", "x", "y")),
}
PATHS = ("path", "mirror_x_path", "mirror_y_path", "polar_path")
PRIMITIVES = ("circle", "ellipse", "rect", "polygon", *PATHS)
REPEATS = ("mirror_x", "mirror_y", "linear", "grid", "polar")
COLOR_PARAMETERS = ("color", "background")
COUNT_PARAMETERS = ("count", "columns", "rows")
ANGLE_PARAMETERS = ("angle", "step")
SIZE_PARAMETERS = ("r", "rx", "ry", "width", "height")


class Element(NamedTuple):
    """An operator with its numeric arguments, the elements of its body, and its colour if it takes one."""

    name: str
    numbers: tuple[float, ...] = ()
    children: tuple[Element, ...] = ()
    color: str | None = None

    @property
    def parameters(self) -> tuple[str, ...]:
        """The name of each of `numbers`."""
        if self.name == "polygon":
            return ("x", "y") * (len(self.numbers) // 2)
        return SIGNATURES[self.name].parameters[: len(self.numbers)]

    @property
    def copy_count(self) -> int:
        """The number of times that the body is drawn."""
        if self.name == "grid":
            return int(self.numbers[0] * self.numbers[1])
        if self.name.startswith("mirror"):
            return 2
        return int(self.numbers[0]) if self.name in ("linear", "polar", "polar_path") else 1

    def walk(self) -> Iterator[Element]:
        """Yield this element and its descendants, in pre-order."""
        yield self
        for child in self.children:
            yield from child.walk()


def is_optional(operator: str, parameter: str) -> bool:
    signature = SIGNATURES[operator]
    return parameter in signature.parameters[len(signature.parameters) - signature.optional_count :]


def count_numbers(element: Element) -> int:
    """Return how many numbers the text of `element` has."""
    count = len(element.numbers) + sum(map(count_numbers, element.children))
    if SIGNATURES[element.name].optional_count:
        pairs = zip(element.parameters, element.numbers, strict=True)
        count -= sum(not value and is_optional(element.name, parameter) for parameter, value in pairs)
    return count


def format_number(value: float, digits: int = 3) -> str:
    return f"{round(value, digits) + 0.0:.{digits}f}".rstrip("0").rstrip(".")


def build_tree(element: Element) -> Node:
    literals = [*map(format_number, element.numbers), *([element.color] if element.color else [])]
    return Node(element.name, (*map(Node, literals), *map(build_tree, element.children)))


def read_element(tree: Node) -> Element:
    """Convert a well-typed `tree`. Raise ProgramError if a value is out of range or the repeats are too large."""
    element = _convert_node(tree)
    if _count_expanded(element) > MAX_EXPANDED_ELEMENTS:
        raise ProgramError(f"the program's repeats expand to more than {MAX_EXPANDED_ELEMENTS:,} shapes and segments")
    return element


def _convert_node(node: Node) -> Element:
    signature = SIGNATURES[node.name]
    head_size = len(node.args) if signature.body == "number" else len(signature.parameters)
    literals = [arg.name for arg in node.args[:head_size]]
    color = literals.pop() if set(signature.parameters) & set(COLOR_PARAMETERS) else None
    element = Element(node.name, tuple(map(float, literals)), tuple(map(_convert_node, node.args[head_size:])), color)
    if problem := _find_problem(element):
        raise ProgramError(f"at character {node.span[0] + 1}: {problem}" if node.span else problem, node.span)
    return element


def _find_problem(element: Element) -> str | None:
    name, child_names = element.name, [child.name for child in element.children]
    if name == "polygon" and (len(element.numbers) % 2 or len(element.numbers) < 6):
        return f"polygon takes at least 3 pairs of x and y, but was given {len(element.numbers)} numbers"
    for parameter, value in zip(element.parameters, element.numbers, strict=True):
        if (parameter in COUNT_PARAMETERS or name == "canvas") and (value < 1 or not value.is_integer()):
            return f"{parameter} of {name} must be a positive integer, not {value:g}"
        if parameter in SIZE_PARAMETERS and value < 0:
            return f"{parameter} of {name} must not be negative, but is {value:g}"
    if name == "arc" and abs(element.numbers[2]) >= 360:
        return f"angle of arc must be between -360 and 360 exclusive, not {element.numbers[2]:g}"
    if name == "fill" and element.color == "none":
        return "color of fill must not be none: use hole { ... } to erase"
    if child_names[:1] == ["hole"]:
        return f"a hole cuts the shapes before it in its own block, but is the first shape in {name}"
    return _find_path_problem(name, child_names) if name in PATHS else None


def _find_path_problem(name: str, segment_names: Sequence[str]) -> str | None:
    if not segment_names:
        return f"{name} has no segments"
    if "move" in segment_names[1:]:
        return f"move can only be the first segment of {name}"
    if name.startswith("mirror") and segment_names[0] != "move":
        return f"the first segment of {name} must be move"
    return None


def _count_expanded(element: Element) -> int:
    return element.copy_count * (1 + len(element.numbers) // 6 + sum(map(_count_expanded, element.children)))
