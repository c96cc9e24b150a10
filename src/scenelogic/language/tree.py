"""A program is an immutable tree of named nodes. A Language gives the names their types."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from scenelogic.errors import ProgramError

MAX_DEPTH = 150
MAX_NODES = 10_000

Span = tuple[int, int]
NodePath = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Node:
    """An operator and its arguments, or a literal. `span` is its character range in the source text."""

    name: str
    args: tuple[Node, ...] = ()
    span: Span | None = field(default=None, compare=False, repr=False)
    size: int = field(init=False, compare=False, repr=False)
    depth: int = field(init=False, compare=False, repr=False)
    _hash: int = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        size, depth = 1, 0
        for arg in self.args:
            size, depth = size + arg.size, max(depth, arg.depth)
        if depth >= MAX_DEPTH or size > MAX_NODES:
            raise make_size_error()
        object.__setattr__(self, "size", size)
        object.__setattr__(self, "depth", depth + 1)
        object.__setattr__(self, "_hash", hash((self.name, self.args)))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type[Node], tuple[object, ...]]:
        # String hashes differ between processes, so a copy recomputes its hash.
        return Node, (self.name, self.args, self.span)

    def walk(self, path: NodePath = ()) -> Iterator[tuple[NodePath, Node]]:
        """Yield every node in pre-order, after its path of argument indices from the root."""
        yield path, self
        for index, arg in enumerate(self.args):
            yield from arg.walk((*path, index))

    def replace_subtree(self, path: NodePath, subtree: Node) -> Node:
        """Return this tree with the node at `path` replaced by `subtree`."""
        if not path:
            return subtree
        index = path[0]
        changed = self.args[index].replace_subtree(path[1:], subtree)
        return Node(self.name, (*self.args[:index], changed, *self.args[index + 1 :]), self.span)


def make_size_error() -> ProgramError:
    return ProgramError(f"the program is too large: the limits are {MAX_NODES:,} nodes, nested {MAX_DEPTH} deep")
