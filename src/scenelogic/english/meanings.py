"""The meanings of phrases: fragments of query programs, some with gaps that an enclosing phrase fills."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Literal, NamedTuple

from scenelogic.english.gaps import EACH, GAP, MAYBE_OTHER, ONES, substitute
from scenelogic.language.tree import Node, Span

SCENE = Node("scene")
# The operators of definite noun phrases, which fail unless the expected number of objects match.
REFERENCES = ("unique", "some", "exactly")

type GrammaticalNumber = Literal["singular", "plural"]


def call(name: str, *args: Node | str | int, span: Span | None = None) -> Node:
    """Return the node that applies the operator `name` to `args`. Strings and integers become literals."""
    return Node(name, tuple(arg if isinstance(arg, Node) else Node(str(arg)) for arg in args), span)


class ValueSet(NamedTuple):
    """The values of one attribute that a word denotes. A hypernym, such as "animal", has several."""

    attribute: str
    names: tuple[str, ...]

    @property
    def objects(self) -> Node:
        return self.to_property().apply(SCENE)

    @property
    def is_hypernym(self) -> bool:
        return len(self.names) > 1

    def to_property(self) -> Property:
        filters = (call(f"filter_{self.attribute}", GAP, name) for name in self.names)
        return Property(reduce(partial(call, "union"), filters), attribute=self.attribute)


@dataclass(frozen=True)
class Property:
    """A program that selects from GAP. The methods that combine two return None if the combination is invalid.

    It is `anchored` if it mentions another object, and `ranked` if it compares its input objects with each other.
    `attribute` is set if it tests only that attribute. `verb_number` is that of a predicate's or clause's verb.
    """

    node: Node
    anchored: bool = False
    ranked: bool = False
    attribute: str | None = None
    verb_number: GrammaticalNumber | None = None

    @property
    def is_singleton(self) -> bool:
        return self.node.name in ("most", "central", "nearest", "farthest")

    @property
    def is_superlative(self) -> bool:
        return self.is_singleton or self.node.name in ("largest", "smallest")

    @property
    def is_disjunction(self) -> bool:
        return self.node.name == "union"

    @property
    def is_pairwise(self) -> bool:
        """Whether it only requires each object to match some other, which is weaker than all being equal."""
        return self.node.name == "identical" or self.node.name.startswith("repeated_")

    def apply(self, objects: Node) -> Node:
        return _fill_gap(self.node, objects)

    def select_one(self, objects: Node, span: Span | None = None) -> Node:
        return call("unique", self.apply(objects), span=span)

    def negate(self) -> Property:
        return Property(call("without", GAP, self.node), self.anchored, self.ranked)

    def conjugate(self, verb_number: GrammaticalNumber) -> Property:
        return Property(self.node, self.anchored, self.ranked, self.attribute, verb_number)

    def disjoin(self, other: Property, joiner: str = "union") -> Property | None:
        if self.ranked or other.ranked:
            return None
        attribute = self.attribute if self.attribute == other.attribute else None
        return Property(call(joiner, self.node, other.node), self.anchored and other.anchored, attribute=attribute)

    def conjoin(self, other: Property) -> Property | None:
        inner, outer = (other, self) if self.ranked else (self, other)
        anchored = self.anchored or other.anchored
        return None if inner.ranked else Property(outer.apply(inner.node), anchored, outer.ranked)

    def coordinate(self, other: Property) -> Property | None:
        """Join with "and". Values of one attribute are exclusive, so "red and blue things" is a union."""
        is_exclusive = self.attribute and self.attribute == other.attribute
        return self.disjoin(other, EACH) if is_exclusive else self.conjoin(other)

    def prepend_to(self, rest: Property) -> Property | None:
        """Add this property to the head of the list `rest`, as in "red, green or blue"."""
        return self.disjoin(rest, rest.node.name) if rest.node.name in ("union", EACH) else None


@dataclass(frozen=True)
class Nominal:
    """A noun and its modifiers. `rank` applies last: "the largest cube that is red" ranks only red cubes."""

    node: Node
    noun: Node
    plural: bool
    rank: Property | None = None
    other: Node | None = None
    clauses: int = 0

    @property
    def singular(self) -> bool:
        return not self.plural

    @property
    def objects(self) -> Node:
        objects = call("without", self.node, self.other) if self.other else self.node
        return self.rank.apply(objects) if self.rank else objects

    def modify(self, quality: Property, clauses: int = 0) -> Nominal | None:
        """Attach `quality`, which counts as `clauses` clauses. Return None if it is a rank that cannot apply."""
        if quality.anchored:
            quality = replace(quality, node=substitute(quality.node, {ONES: self.noun}))
        other = MAYBE_OTHER if self.other and quality.anchored else self.other
        if not quality.ranked:
            return Nominal(quality.apply(self.node), self.noun, self.plural, self.rank, other, self.clauses + clauses)
        # "The closest cubes" does not say how many. Objects of one size tie, so "the largest cubes" does.
        if self.rank or (self.plural and quality.is_singleton):
            return None
        return Nominal(self.node, self.noun, self.plural, quality, other, self.clauses + clauses)

    def select(self, quality: Property | None) -> Node | None:
        """Return the objects that have `quality`. Unlike in `modify`, `rank` applies first."""
        if quality is None:
            return self.objects
        modified = (Nominal(self.objects, self.noun, self.plural) if self.rank else self).modify(quality)
        return modified.objects if modified else None


def restrict_to(objects: Node, *, anchored: bool = True) -> Property:
    return Property(call("intersect", GAP, objects), anchored)


def rank_by(operator: str, *args: Node | str, anchored: bool = False) -> Property:
    return Property(call(operator, GAP, *args), anchored, ranked=True)


def intersect_sets(first: Node, second: Node) -> Node:
    """Intersect two sets. A plain chain of filters moves onto the other set, as in CLEVR's own programs."""
    return _move_filters(first, second) or _move_filters(second, first) or call("intersect", first, second)


def _move_filters(chain: Node, objects: Node) -> Node | None:
    """Return `chain` applied to `objects`, or None if it is not a chain of filters on SCENE."""
    if chain.name.startswith("filter_") and (inner := _move_filters(chain.args[0], objects)):
        return Node(chain.name, (inner, chain.args[1]))
    return objects if chain == SCENE else None


def _fill_gap(node: Node, objects: Node) -> Node:
    if not node.args or node.name == "unique":
        return objects if node.name == GAP.name else node
    args = tuple(_fill_gap(arg, objects) for arg in node.args)
    return intersect_sets(*args) if node.name == "intersect" else Node(node.name, args, node.span)
