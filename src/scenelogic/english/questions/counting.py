"""Questions that ask for a count, and the selection of the objects that existence and comparison also use."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from scenelogic.english.gaps import THEY
from scenelogic.english.meanings import SCENE, Nominal, Property, call, intersect_sets
from scenelogic.english.modifiers import can_modify
from scenelogic.english.programs import unwrap_some
from scenelogic.english.rules import GrammarRules
from scenelogic.language.tree import Node

rule = RULES = GrammarRules()
add_question = partial(RULES.add, "question")


def select_in_scene(kind: Nominal, quality: Property | None) -> Node | None:
    """Select from `kind`, ranking the whole scene: "a cube on the far left" must be the leftmost object of all."""
    if quality and quality.node.name == "central" and kind.plural:
        return None
    if quality and quality.is_superlative:
        return intersect_sets(kind.objects, quality.apply(SCENE))
    if kind.rank and kind.rank.is_superlative:
        kind = replace(kind, node=intersect_sets(kind.node, kind.rank.apply(SCENE)), rank=None)
    return kind.select(quality)


def attach_extraposed(action: Callable[..., Node | None]) -> Callable[..., Node | None]:
    """Extend `action`, whose last arguments are a nominal and a property, with a relative clause on the nominal."""

    def attach(*args: Any) -> Node | None:
        *leading, kind, quality, clause = args
        fits = clause.verb_number and quality.anchored and can_modify(clause, kind)
        narrowed = kind.modify(clause) if fits else None
        return action(*leading, narrowed, quality) if narrowed else None

    return attach


RULES.add("_how_many", "how (many | may) [total] | what number of | count")
RULES.add("_how_many", "(what is | count | give [me] | state | find | report) the [total] (number | count | amount) of")
RULES.add("counted", "<kinds>")
RULES.add("counted", "of <group>", lambda group: Nominal(unwrap_some(group), unwrap_some(group), True))


@rule("question", "<_how_many> [the] <counted> [<_there>]", cost=0.25)
@rule("question", "<_how_many> <counted> (<main_predicate> | <_there> <clause>)")
@rule("question", "[the] [total] (number | count) of <counted> [is what]", cost=0.5)
@rule("question", "how many <counted> there are [<clause>] | there are how many <counted>")
@rule("question", "what is the (sum | total) of [the] [<_number_of>] <kinds>")
def _count_objects(kind: Nominal, quality: Property | None = None) -> Node | None:
    objects = select_in_scene(kind, quality)
    return objects and call("count", objects)


add_question("<_how_many> <counted> <_there> <clause> <clause>", attach_extraposed(_count_objects), cost=1)
add_question("how many <predicate>", partial(_count_objects, Nominal(THEY, THEY, True)), cost=0.5)
add_question("<_is_there> <number> or <number> <kinds>", lambda _, __, kind: _count_objects(kind), cost=1)

# The number of distinct values

RULES.add("_different", "different | distinct | unique | [different] (kinds | types | varieties) of")
RULES.add("variety", "[<_different>] <attributes> | [different] <_kind_of> <attribute>")


@rule("question", "<_how_many> <variety> ([<_there>] [(of | among) <things> [<_there>]] | are <things>)", cost=0.5)
@rule("question", "<_how_many> <variety> do <things> (have | come in)", cost=0.5)
@rule("question", "<_how_many> <variety> (are [used | there] | appear) [(in | on | for | among) <things>]", cost=0.5)
def _count_values(attribute: str, things: Node | None) -> Node:
    return call(f"distinct_{attribute}", unwrap_some(things or SCENE))


add_question("<_how_many> <_different> <attributes> <predicate>", "distinct_$1($2(scene))")
RULES.add("hypernym", "<noun_value:is_hypernym> | <noun_values:is_hypernym>")
add_question("<_how_many> <_different> <hypernym> [<_there>]", lambda x: _count_values(x.attribute, x.objects), -0.25)
RULES.add("varied", "(different | differently | distinct) (<participle> | <attribute>)")
add_question("<_how_many> <varied> <kind> [<_there>]", "distinct_$1($2)")
