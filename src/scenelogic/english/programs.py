"""Inspects, rewrites and combines the programs that phrases denote."""

from collections.abc import Iterable
from functools import partial, reduce
from itertools import product

from scenelogic.english.gaps import EACH
from scenelogic.english.meanings import call
from scenelogic.language.tree import Node
from scenelogic.scene import Vocabulary


def unwrap_some(group: Node) -> Node:
    """Allow `group` to be empty: 0 is a valid answer to "how many of the cubes"."""
    return group.args[0] if group.name == "some" else group


def split_conjuncts(objects: Node) -> list[Node]:
    """Return the sets that "and" joined: "red and blue cubes" are the red cubes and the blue cubes."""
    if objects.name == EACH:
        return [conjunct for arg in objects.args for conjunct in split_conjuncts(arg)]
    if objects.name == "intersect" or objects.name.startswith("filter_"):
        return [Node(objects.name, args) for args in product(*map(split_conjuncts, objects.args))]
    return [objects]


def resolve_each(node: Node) -> Node:
    """Replace every EACH operator in `node` with a union."""
    name = "union" if node.name == EACH else node.name
    return Node(name, tuple(map(resolve_each, node.args)), node.span) if node.args else node


def expand_repeats(node: Node, vocabulary: Vocabulary) -> Node:
    """Rewrite "repeated_color+size", which the language lacks, as the union of `repeated_color` within each size."""
    args = tuple(expand_repeats(arg, vocabulary) for arg in node.args)
    if not node.name.startswith("repeated_") or "+" not in node.name:
        return Node(node.name, args, node.span)
    name, *rest = sorted(node.name[9:].split("+"), key=lambda name: len(vocabulary.attribute(name).values))
    subsets = (call(f"filter_{name}", args[0], value) for value in vocabulary.attribute(name).values)
    parts = (expand_repeats(call(f"repeated_{'+'.join(rest)}", subset), vocabulary) for subset in subsets)
    return reduce(partial(call, "union"), parts)


def make_pair(first: Node, second: Node) -> Node:
    """Return the set of the single objects `first` and `second`."""
    return call("union", call("just", first), call("just", second))


def compare_count(amount: tuple[str, int], objects: Node, counter: str = "count") -> Node:
    """Return the test that `counter(objects)` satisfies `amount`, a comparison operator and a number."""
    return call(amount[0], call(counter, objects), amount[1])


def conjoin_tests(tests: Iterable[Node]) -> Node:
    return reduce(partial(call, "and"), tests)


def get_filter_values(objects: Node, attribute: str) -> set[str]:
    """Return the values of `attribute` that `objects` is filtered by, ignoring the filters on its anchors."""
    if objects.name == f"filter_{attribute}":
        return {objects.args[1].name} | get_filter_values(objects.args[0], attribute)
    if objects.name in ("union", "intersect", EACH) or objects.name.startswith("filter_"):
        return {value for arg in objects.args for value in get_filter_values(arg, attribute)}
    return set()
