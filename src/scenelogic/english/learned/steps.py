"""Programs as sequences of steps in preorder. A step applies a production and points at the token of its value."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

from scenelogic.english.learned.lexicon import Meaning, Sentence
from scenelogic.language import Language, Node
from scenelogic.language.queries import OBJECT, OBJECTS
from scenelogic.language.tree import Span

_SYMMETRIC = ("union", "intersect", "and", "or", "equal")
_MAX_ALIGNMENTS = 16
# In tokens of distance. A value that is used twice should align with two tokens if there are two.
_REUSE_COST = 100

# The holes that are no production's argument: the root, and the sentinel at the bottom of the stack.
ROOT, FINISHED = 0, 1


@dataclass(frozen=True)
class Production:
    """An operator whose last argument is copied from a token if `literal` names that argument's type.

    With an empty `operator`, it is the token's value alone. `children` are the types that later steps must supply.
    """

    operator: str
    result: str
    children: tuple[str, ...] = ()
    literal: str = ""
    attribute: str = ""

    @property
    def family(self) -> str:
        """The operator without its attribute suffix: "query" for query_size."""
        return self.operator.removesuffix(f"_{self.attribute}")

    @property
    def is_filter(self) -> bool:
        return self.family == "filter" and bool(self.literal)


class DerivationStep(NamedTuple):
    rule: int
    position: int


type Derivation = tuple[DerivationStep, ...]


class _Alignment(NamedTuple):
    """A subprogram whose values are aligned with tokens."""

    steps: Derivation

    @property
    def positions(self) -> list[int]:
        return [step.position for step in self.steps if step.position]

    @property
    def cost(self) -> int:
        positions = self.positions
        distance = sum(abs(second - first) for first, second in pairwise(positions))
        return distance + _REUSE_COST * (len(positions) - len(set(positions)))


@dataclass(frozen=True)
class ProductionSet:
    """The subset of the query language that a parser can generate. `roots` are the types of whole programs.

    With `reuse`, one token may supply its value to several steps, as in "red cubes or balls".
    """

    rules: tuple[Production, ...]
    roots: tuple[str, ...]
    reuse: bool

    @cached_property
    def kinds(self) -> tuple[str, ...]:
        """The types of the values that words can denote."""
        return tuple(dict.fromkeys(rule.literal for rule in self.rules if rule.literal))

    @cached_property
    def holes(self) -> tuple[tuple[str, ...], ...]:
        """The types that each hole accepts: ROOT, FINISHED, then every production's children."""
        return (self.roots, (), *((kind,) for rule in self.rules for kind in rule.children))

    @cached_property
    def child_holes(self) -> tuple[tuple[int, ...], ...]:
        """The holes that each production opens, reversed for pushing on a stack."""
        numbers = iter(range(FINISHED + 1, len(self.holes)))
        return tuple(tuple(next(numbers) for _ in rule.children)[::-1] for rule in self.rules)

    def list_holes(self, derivation: Derivation) -> list[int]:
        """Return the hole that each step of `derivation` fills."""
        stack, holes = [ROOT], []
        for step in derivation:
            holes.append(stack.pop())
            stack += self.child_holes[step.rule]
        return holes

    def build_program(self, derivation: Derivation, sentence: Sentence) -> Node:
        return self._build_node(iter(derivation), sentence)

    def _build_node(self, steps: Iterator[DerivationStep], sentence: Sentence) -> Node:
        step = next(steps)
        rule, token = self.rules[step.rule], sentence[step.position]
        args = [self._build_node(steps, sentence) for _ in rule.children]
        if token.meaning:
            args.append(Node(token.meaning.value, (), token.span))
        # Answers do not distinguish a set from its union with itself, so training may converge on the redundant form.
        if rule.operator in ("union", "intersect") and args[0] == args[1]:
            return args[0]
        return Node(rule.operator, tuple(args), _merge_spans(args)) if rule.operator else args[0]

    def list_alignments(self, program: Node, sentence: Sentence, language: Language) -> list[Derivation]:
        """Return the alignments of `program`'s values with `sentence` that have the least total pointer distance."""
        ranked = self._align_node(program, language.check(program), sentence, language)
        return [alignment.steps for alignment in ranked if alignment.cost < ranked[0].cost + _REUSE_COST / 2]

    def _align_node(self, node: Node, kind: str, sentence: Sentence, language: Language) -> list[_Alignment]:
        rule = _get_production(node, kind, language)
        meaning = _get_literal(node, rule)
        positions = [index for index, token in enumerate(sentence) if token.meaning == meaning] if meaning else [0]
        children = zip(node.args, rule.children, strict=False)
        options = list(product(*(self._align_node(arg, child, sentence, language) for arg, child in children)))
        steps = [DerivationStep(self.rules.index(rule), position) for position in positions]
        joined = {self._join_alignments(step, parts) for step in steps for parts in options}
        return sorted(joined, key=lambda alignment: (alignment.cost, alignment))[:_MAX_ALIGNMENTS]

    def _join_alignments(self, step: DerivationStep, parts: tuple[_Alignment, ...]) -> _Alignment:
        """Order commutative arguments and filters by token position, which is far easier to learn."""
        if self.rules[step.rule].family.split("_")[0] in _SYMMETRIC:
            parts = tuple(sorted(parts, key=lambda part: part.positions))
        steps = [step, *(child for part in parts for child in part.steps)]
        run = next(index for index, child in enumerate(steps) if not self.rules[child.rule].is_filter)
        return _Alignment((*sorted(steps[:run], key=lambda child: child.position), *steps[run:]))


def _get_production(node: Node, kind: str, language: Language) -> Production:
    if language.is_literal(node, kind):
        return Production("", kind, literal=kind)
    parameters = language.by_name[node.name].parameters
    takes_literal = bool(parameters) and language.is_literal(node.args[-1], parameters[-1])
    return _make_production(node.name, takes_literal, language)


def _get_literal(node: Node, rule: Production) -> Meaning | None:
    return Meaning(rule.literal, (node.args[-1] if rule.operator else node).name) if rule.literal else None


def _make_production(name: str, takes_literal: bool, language: Language) -> Production:
    operator, suffix = language.by_name[name], name.partition("_")[2]
    attribute = suffix if f"query_{suffix}" in language.by_name else ""
    if takes_literal:
        return Production(name, operator.result, operator.parameters[:-1], operator.parameters[-1], attribute)
    return Production(name, operator.result, operator.parameters, "", attribute)


def list_productions(
    program: Node, language: Language, kind: str | None = None
) -> Iterator[tuple[Production, Meaning | None]]:
    """Yield the productions of `program`, each with the value that it copies from a token."""
    rule = _get_production(program, kind or language.check(program), language)
    yield rule, _get_literal(program, rule)
    for arg, child in zip(program.args, rule.children, strict=False):
        yield from list_productions(arg, language, child)


def collect_productions(programs: Iterable[Node], language: Language, *, reuse: bool) -> ProductionSet:
    """Return the productions that `programs` use. One that names an attribute is added for every attribute."""
    rules = dict.fromkeys(rule for program in programs for rule, _ in list_productions(program, language))
    attributes = [kind for kind in language.literals if f"query_{kind}" in language.by_name]
    for rule in list(rules):
        for attribute in attributes if rule.attribute else ():
            rules[_make_production(f"{rule.family}_{attribute}", bool(rule.literal), language)] = None
    return ProductionSet(tuple(rules), tuple(kind for kind in language.roots if kind not in (OBJECT, OBJECTS)), reuse)


def _merge_spans(nodes: Iterable[Node]) -> Span | None:
    spans = [node.span for node in nodes if node.span]
    return (min(start for start, _ in spans), max(end for _, end in spans)) if spans else None
