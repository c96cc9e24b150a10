"""The noun phrases of commands about blocks. They extend the grammar of `nouns` with structures, ends and amounts."""

from dataclasses import replace
from functools import partial, reduce

from scenelogic.english.commands.block_goals import BLOCK_COUNT, MAX_BLOCK_COUNT, STRUCTURE, Reference, References
from scenelogic.english.gaps import GAP, IT, ONES, OTHER, THEY
from scenelogic.english.meanings import SCENE, Nominal, Property, call, rank_by, restrict_to
from scenelogic.english.programs import get_filter_values
from scenelogic.english.rules import GrammarRules
from scenelogic.english.templates import Template, restrict_by
from scenelogic.language.tree import Node, Span

rule = RULES = GrammarRules()
add_phrase = partial(RULES.add, "phrase")

IT_REFERENCE = Reference(IT, "one")
_DICE = call("filter_shape", SCENE, "dice")
_STACKED = restrict_to(call("relate_any", call(f"filter_{STRUCTURE}", SCENE, "stack"), "in"), anchored=False)
_SUPPORTED = restrict_to(call("relate_any", SCENE, "on"))
_refer_to_all = partial(Reference, quantifier="all")

# Nouns

RULES.add("_table", "the (table | tabletop | floor | ground | surface | workspace | desk)")
RULES.add("_units", "block | blocks | cube | cubes | level | levels | layer | layers | storeys | stories | pieces")
RULES.add("color", "<quality>", lambda quality: quality if quality.attribute == "color" else None)
RULES.add("nominal", "<color>", lambda color: Nominal(color.apply(SCENE), SCENE, False), cost=1)
RULES.add("nominal", "<plural_color>", lambda color: Nominal(color.objects, SCENE, True))
RULES.add("noun", "dice", Nominal(_DICE, _DICE, True))
RULES.add("nominal", "(remaining | leftover | different) <nominal>", lambda kind: replace(kind, other=OTHER))
RULES.add("nominal", "(whole | entire | existing | current | same) <nominal>")
RULES.add("adjective", "<quality> , [and] <adjective>", Property.coordinate)
RULES.add("adjective", "stacked", _STACKED)
RULES.add("adjective", "loose | spare | free | single | unstacked | lone", _STACKED.negate())
RULES.add("adjective", "uncovered | exposed", restrict_to(call("relate_any", SCENE, "under")).negate())
RULES.add("adjective", "taller | longer | longest | higher", rank_by("largest"), cost=0.25)
RULES.add("adjective", "shorter | lower", rank_by("smallest"), cost=0.25)
RULES.add("clause", "[,] but [not] <excluded>", lambda things: restrict_to(things).negate(), cost=0.5)
RULES.add("clause", ", <exception> | (sitting | resting | lying | standing) <place>")
RULES.add("clause", "[that <_be>] on top", _SUPPORTED, cost=2)
RULES.add("clause", "[that <_be>] on <_table>", _SUPPORTED.negate(), cost=3)
RULES.add("member", "<neighbors>")
RULES.add("member", "<color>", "$1(scene)", cost=1)
RULES.add_choices("membership", {"holding": "in it", "topped": "on top | (at | on) the top"})
RULES.add("membership", "(at | on) (the | its) (bottom | base)", "based")
RULES.add("clause", "(with | having | that has | which has) <member> <membership>", restrict_by("relate_any($1, $2)"))
RULES.add("palette", "<color> [,] [and] <color>", lambda *colors: colors)
RULES.add("palette", "<color> [,] <palette>", lambda color, rest: (color, *rest))


def _describe_structure(kind: Nominal, *tests: Node) -> Nominal | None:
    selected = reduce(partial(call, "intersect"), tests, GAP)
    return kind.modify(Property(selected)) if get_filter_values(kind.node, STRUCTURE) else None


@rule("nominal", "<palette> <nominal:singular>", cost=0.25)
def _describe_mixed_structure(colors: tuple[Property, ...], kind: Nominal) -> Nominal | None:
    """Parse "the red and blue tower", which holds blocks of both colours."""
    return _describe_structure(kind, *(call("relate_any", color.apply(SCENE), "holding") for color in colors))


@rule("kind", "<nominal> [made] of <nominal:plural>", cost=-0.25)
def _describe_material(kind: Nominal, material: Nominal) -> Nominal | None:
    return _describe_structure(kind, call("relate_any", material.objects, "holding"))


@rule("kind", "<nominal> (of | with | of height | that is) (<block_count> | <number>)")
def _describe_count(kind: Nominal, count: int) -> Nominal | None:
    counted = replace(kind, node=call(f"filter_{BLOCK_COUNT}", kind.node, f"count_{count}"))
    return counted if get_filter_values(kind.node, STRUCTURE) and 0 < count <= MAX_BLOCK_COUNT else None


RULES.add("block_count", "<number> (<_units> [tall | high] | tall | high)")
RULES.add("nominal", "<block_count> <nominal>", lambda count, kind: _describe_count(kind, count))

# References


@rule("phrase", "<one> | <group>", spanned=True)
def _refer_definite(span: Span, node: Node) -> Reference:
    is_single = node.name in ("unique", IT.name)
    return Reference(node.args[0] if node.name in ("unique", "some") else node, "one" if is_single else "all", span)


@rule("phrase", "<kind>", spanned=True, cost=0.5)
def _refer_bare(span: Span, kind: Nominal) -> Reference | None:
    return None if kind.objects == ONES else Reference(kind.objects, "all" if kind.plural else "bare", span)


@rule("phrase", "[just | only | any | another] <amount> [more] <kind>", spanned=True)
def _refer_indefinite(span: Span, count: int, kind: Nominal) -> Reference | None:
    return Reference(kind.objects, "any", span, count) if kind.plural == (count > 1) or kind.noun == SCENE else None


@rule("phrase", "its <nominal> | the <nominal> [that] it (is in | is on | belongs to)")
def _refer_to_holder(kind: Nominal) -> Reference | None:
    whole = _describe_structure(kind, call("relate", IT, "holding"))
    return Reference(whole.objects, "one") if whole else None


@rule("phrase", "the <number> <_units> [,] <palette>")
def _refer_to_palette(count: int, colors: tuple[Property, ...]) -> Reference | None:
    objects = reduce(partial(call, "union"), (color.apply(SCENE) for color in colors))
    return _refer_to_all(objects) if count == len(colors) else None


@rule("phrase", "(one | <_a>) [<nominal>] of (each | every) <attribute>", cost=-2)
def _refer_to_one_per_value(kind: Nominal | None, attribute: str) -> Reference:
    return _refer_to_all(kind.objects if kind else SCENE, distinct=attribute)


@rule("phrase", "<number> <nominal> (of | in | with) [all] different <attributes>")
def _refer_to_distinct(count: int, kind: Nominal, attribute: str) -> Reference:
    return Reference(kind.objects, "any", number=count, distinct=attribute)


RULES.add("amount", "<number>", lambda number: number or None)
RULES.add_choices("amount", {1: "<_a> [single] | another | any", 2: "a (pair | couple) of"})
add_phrase("(<amount> | either) of <group>", lambda span, n, group: Reference(group, "any", span, n or 1), -0.5, True)
add_phrase("half [of] <group>", lambda group: Reference(group, "any", number=0))
add_phrase("(each | every) <kind:singular>", lambda at, x: Reference(x.objects, "all", at, is_each=True), -0.125, True)
add_phrase("(each | every one) of <group>", partial(_refer_to_all, is_each=True), cost=-0.125)
add_phrase("<phrase> 's <_units>", lambda whole: _refer_to_all(SCENE, within=whole))
RULES.add("selection", "<nominal> <predicate>", Nominal.select)
add_phrase("whichever <selection>", partial(Reference, quantifier="one"))
add_phrase("the <adjective:ranked> [one] of <group>", lambda best, group: Reference(best.apply(group), "one"), cost=0.5)
add_phrase("(any | whatever | whichever) <kind:plural> [you (like | want)]", Template("$1", _refer_to_all))
add_phrase("(whatever | what | anything that) <predicate>", Template("$1(scene)", _refer_to_all))
_REST = _refer_to_all(call("without", SCENE, OTHER))
add_phrase("[all [of]] (the (rest | others | remainder) [of the <_units>] | everything else)", _REST)
add_phrase("[all [of]] (its | their | those | these) <_units>", _refer_to_all(THEY), cost=-0.5)
add_phrase("them (all | both) | both | the (pair | two [of them])", _refer_to_all(THEY), cost=-0.5)
add_phrase("that | this | the (whole (thing | lot) | result)", IT_REFERENCE)
add_phrase("another [one]", Reference(ONES, "any"), cost=-0.25)
add_phrase("<amount> [more]", lambda count: Reference(ONES, "any", number=count), cost=1.5)

# The blocks at one end of a structure or of the table

RULES.add_words("side_name", "top left right front back")
RULES.add_choices("side_name", {"bottom": "bottom | base", "middle": "<_middle>"})
RULES.add("end", "<side_name>")
RULES.add_words("end", "first last")
RULES.add_choices("end", {"top": "topmost | upper | uppermost", "bottom": "bottommost | lowest"})
RULES.add_choices("end", {"left": "leftmost", "right": "rightmost", "front": "frontmost", "back": "rear | rearmost"})
RULES.add_choices("end", {"large": "largest | biggest | tallest", "small": "smallest | shortest"})
RULES.add("terminal", "<end>", lambda end: end if end in ("top", "bottom", "middle") else None)
RULES.add("terminal", "<end> end")
RULES.add("level", "on top", "top")
RULES.add("level", "(at | on) the [very] <end>", lambda end: end if end in ("top", "bottom") else None)


@rule("phrase", "the <end> <number> [<nominal>]", spanned=True, cost=-0.5)
@rule("phrase", "the <end>", spanned=True, cost=1.5)
def _refer_end(span: Span, end: str, count: int | None = None, kind: Nominal | None = None) -> Reference | None:
    if (kind and kind.rank) or not (count or end in ("top", "bottom", "first", "last", "middle")):
        return None
    is_several = bool(count and count > 1) or bool(kind and kind.plural)
    return Reference(kind.objects if kind else SCENE, "all" if is_several else "one", span, count or 1, end)


@rule("phrase", "the <nominal> [that is] (at | on | in) the [far | very] <terminal> of <phrase>", spanned=True, cost=-2)
def _refer_end_of(span: Span, kind: Nominal, end: str, whole: Reference) -> Reference | None:
    return None if kind.plural or kind.rank else Reference(kind.objects, "one", span, 1, end, within=whole)


@rule("phrase", "(<phrase> 's | its) <end> [<number>] <nominal>", spanned=True)
def _refer_possessed(span: Span, whole: Reference | None, end: str, count: int | None, kind: Nominal) -> Reference:
    return Reference(kind.objects, "all" if kind.plural else "one", span, count or 1, end, within=whole or IT_REFERENCE)


# After an ordinal, "from the bottom" is where the count starts, rather than where the block is taken from.
@rule("phrase", "the <ordinal> [<nominal>] [up | down] from the <end>", spanned=True, cost=-0.25)
@rule("phrase", "the <ordinal> [<nominal>] [up | down]", spanned=True, cost=0.25)
def _refer_nth(span: Span, ordinal: int, kind: Nominal | None, end: str | None = None) -> Reference:
    return Reference(kind.objects if kind else SCENE, "one", span, 1, end or "first", ordinal - 1)


@rule("targets", "the <end> and [the] <end> <nominal> [(of | in | from) <phrase>]", spanned=True, cost=-1)
def _refer_two_ends(span: Span, first: str, second: str, kind: Nominal, whole: Reference | None) -> References:
    return tuple(Reference(kind.objects, "one", span, 1, end, within=whole) for end in (first, second))


add_phrase("the <end> <nominal>", lambda span, end, kind: _refer_end(span, end, None, kind), -0.5, spanned=True)
add_phrase("the <number> <end> <nominal>", lambda span, n, end, kind: _refer_end(span, end, n, kind), spanned=True)
RULES.add("target", "the <nominal> [that is] <level>", lambda span, x, end: _refer_end(span, end, None, x), 1.5, True)
RULES.add("end_phrase", "<phrase:end>", lambda part: None if part.within else part)
add_phrase("<end_phrase> (of | in | from | on) <phrase>", lambda part, whole: part._replace(within=whole), cost=-1.75)

# Lists. In "put the red block on the blue block", the relation is more probably the goal than a description.

RULES.add("target", "<phrase:!is_anchored>")
RULES.add("target", "<phrase:is_anchored>", cost=1.5)
RULES.add("_and", ", | [,] and | [,] [and] then | [,] followed by | [,] and (also | finally) | plus | as well as")
RULES.add("targets", "<target>", lambda target: (target,))
# In "red to the left of blue and green to the right", the first relation is even more probably a goal.
for _first, _cost in (("<target:!is_anchored> | <target:end>", 0.25), ("<target:is_anchored>", 1.75)):
    RULES.add("targets", f"({_first}) <_and> <targets>", lambda first, rest: (first, *rest), _cost)
RULES.add("bare_color", "<color>", lambda color: Reference(color.apply(SCENE), "bare"))
RULES.add("colors", "<bare_color> <bare_color>", lambda *colors: colors)
RULES.add("colors", "<bare_color> [and] <colors>", lambda color, rest: (color, *rest))
RULES.add("targets", "<colors>", cost=2)
