"""The entities that a prompt mentions and its claims about them, independent of any image."""

from dataclasses import dataclass, field
from typing import Literal

from scenelogic.english.questions.parser import Parse
from scenelogic.language import Node

# Any two objects are collinear, so a row with no stated count needs three.
MIN_ROW_LENGTH = 3

ClaimKind = Literal[
    "object", "count", "absence", "attribute", "relation", "place", "row", "action", "style", "text", "statement"
]


@dataclass(frozen=True)
class Entity:
    """A noun phrase and every later mention of it. `id` is its index among the prompt's entities.

    `values` are the vocabulary's values that the noun covers, and `objects` is the program that selects them.
    A noun that the vocabulary lacks has neither; "object" has a program and no values.
    Between `least` and `most` objects must match; `most` is None if there is no limit, and 0 for an absence.
    With `others`, as in "no other cubes", the objects of the prompt's other entities are excluded.
    `synonym` is the prompt's own word for `noun`, such as "table" for "dining table".
    """

    id: int
    phrase: str
    noun: str
    values: tuple[str, ...] = ()
    objects: Node | None = None
    plural: bool = False
    least: int = 1
    most: int | None = None
    others: bool = False
    synonym: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Claim:
    """One fact that the image must show. `things` are entity ids: the subject, then the objects of a relation.

    `wanted` holds an attribute's accepted values, a location's sides, or the name of a relation, an action,
    a style or a text. `words` is the claim in English. A `negated` claim must not hold.
    A `restrictive` claim narrows what is counted: "one red cube" allows a blue one, but "one cube, which is red" does
    not. A statement has no entities, and is evaluated by the programs in `parse`.
    """

    kind: ClaimKind
    things: tuple[int, ...] = ()
    wanted: tuple[str, ...] = ()
    words: str = ""
    attribute: str | None = None
    negated: bool = False
    restrictive: bool = field(default=True, compare=False)
    parse: Parse | None = None

    @property
    def counts(self) -> bool:
        """Whether the claim constrains the number of objects, and not their properties."""
        return self.kind in ("object", "count", "absence")


@dataclass(frozen=True)
class ParsedPrompt:
    """A parsed prompt, caption or search. `corrections` maps typos to words.

    `unread` holds the spans that no claim covers, and those whose claims are doubtful. `clauses` holds each sentence
    with such a span, whole, for a model to judge. `confidence`, from 0 to 1, estimates the probability that the
    entities and claims are the intended ones.
    """

    prompt: str
    things: tuple[Entity, ...]
    claims: tuple[Claim, ...]
    unread: tuple[str, ...] = ()
    corrections: tuple[tuple[str, str], ...] = ()
    clauses: tuple[str, ...] = ()
    confidence: float = 1.0
