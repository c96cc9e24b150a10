"""The modifiers of commands about blocks: forms, sizes, orders and materials. Each sets some fields of a `Goal`."""

from dataclasses import replace
from functools import partial

from scenelogic.english.commands.block_goals import Comparison, Goal, Reference, References, merge_goals
from scenelogic.english.meanings import SCENE
from scenelogic.english.rules import GrammarRules

rule = RULES = GrammarRules()
add_modifier, add_comparison = partial(RULES.add, "modifier"), partial(RULES.add, "comparison")

RULES.add("modifiers", "[,] <modifier> [<modifiers>]", merge_goals, cost=0.125)
RULES.add("_peer", "<_each_other> | the (other | next | last) | another")
RULES.add("_colors", "color | colors | colour | colours")
RULES.add("_so_it_is", "so [that] (it | they) [is | are | sits | sit | ends up] | to be | to sit")
add_modifier("[<_so_it_is>] <location>", lambda location: Goal(location=location))
RULES.add("_from", "off [of] | from [off | under | underneath] | out of | (from | off) [the | on] top of")
RULES.add("_from", "(from | out of) the (middle | bottom | base) of")
add_modifier("<_from> <target>", lambda source: Goal(source=source), cost=-0.5)
add_modifier("without (move | touching | disturbing) <targets>", lambda fixed: Goal(fixed=fixed))
RULES.add("_leave", "leave | leaving | keep | keeping")
RULES.add("_untouched", "alone | untouched | intact | standing | stacked | in (place | order)")
RULES.add("_untouched", "(where | as) (it is | they are)")
add_modifier("[but | and] <_leave> <targets> <_untouched>", lambda fixed: Goal(fixed=fixed), cost=1)
add_modifier("(in | into | as | to (form | make | build | create)) <shape>")
add_modifier("in (pairs | twos)", Goal(count=0, sizes=(2,)))
add_modifier("(in | into) (half | two)", Goal(form="stack", count=2))
add_modifier("(in | into) (another | the other | a second) [one]", Goal(form="same", count=1), cost=-1)
_FIXED_MODIFIERS = {
    Goal(form="stack"): "[one] (on top of | on | atop | above) <_peer> | vertically",
    Goal(form="row"): "(next to | beside | one after) <_peer> | side by side | horizontally | in line",
    Goal(form="column", start="front"): "[one] behind <_peer>",
    Goal(is_alternating=True): "alternating [<_colors>] | alternately | [in | with] alternating (<_colors> | order)"
    " | so [that] (they | the <_colors>) alternate | in an alternating pattern | repeating",
    Goal(is_reversed=True): "in (reverse | the (reverse | opposite)) [order] | reversed | upside down"
    " | the other way (round | around | up)",
    Goal(count=0): "separately | individually",
    Goal(key="rainbow"): "in rainbow order",
    Goal(key="name"): "alphabetically [by <_colors>] | in alphabetical order [(by | of) <_colors>]",
    Goal(): "in (that | this | any | the same) order | in order | one (by one | at a time) | instead | as well | too"
    " | flat | (of | in) any <_colors> | into (single | individual | separate) <_units> | block by block"
    " | so [that] (nothing is stacked | (every block is | all [the] blocks are | they are all) on <_table>)"
    " | each | of (your | their) (own | choice) | from it | at once | in total"
    " | again | evenly | equally | all | up | together | completely | (of | with) (equal | the same) <_dimension>",
}
RULES.add_choices("modifier", _FIXED_MODIFIERS, cost=-0.25)

# Sizes

RULES.add("size", "<number> [<_units>] [tall | high | long | wide] [each]", lambda size: (size,) if size else None)
RULES.add("size", "a single <_units>", (1,))
RULES.add("size", "<size> (and | , [and]) <size>", lambda first, rest: (*first, *rest) if len(first) == 1 else None)
RULES.add("_sized", "of | with | [(of | with) [a]] (height | heights | length | lengths | size | sizes) [of] | to")
RULES.add("_sized", "(that | which) <_be> | (each | both) [of | with] | (so [that] | until) it is | exactly")
add_modifier("[<_sized>] <size>", lambda sizes: Goal(sizes=sizes), cost=-0.25)
add_modifier("<comparison>", lambda comparison: Goal(comparison=comparison))
RULES.add_choices("extent", {"height": "tall | high", "length": "long", "width": "wide", "depth": "deep", "": "big"})
RULES.add_choices("dimension", {name: name for name in ("height", "length", "width", "depth")} | {"": "size"})
RULES.add_choices("comparative", {("height", 1): "taller | higher", ("height", -1): "lower", ("length", 1): "longer"})
RULES.add_choices("comparative", {("width", 1): "wider", ("width", -1): "narrower"})
RULES.add("comparative", "bigger | larger | more [<_units>]", ("", 1))
RULES.add("comparative", "shorter | smaller | (fewer | less) [<_units>]", ("", -1))
RULES.add_choices("factor", {2: "twice | double", 0.5: "half", 3: "triple", 1: "just | exactly"})
RULES.add("factor", "<number> times")
RULES.add("_equal", "[is] ([the] same as | equals | equal [to] | matches | matching) [that of | the <_dimension> of]")
RULES.add("_dimension", "<dimension>")


@rule("comparison", "[exactly] [<amount> [<_units>]] <comparative> [than <target>]")
def _compare_by_difference(count: int | None, comparative: tuple[str, int], referent: Reference | None) -> Comparison:
    return Comparison(comparative[0], referent, comparative[1] * (count or 1))


@rule("comparison", "[<factor>] (as <extent> [as <target>] | the <dimension> of <target>)")
def _compare_by_factor(factor: float | None, dimension: str, referent: Reference | None) -> Comparison:
    return Comparison(dimension, referent, 0, factor or 1)


add_comparison("([the] same <dimension> as | (whose | with [its | the | a]) <dimension> <_equal>) <target>", Comparison)
add_comparison("(matching | to match | to) the <dimension> of <target>", Comparison)
RULES.add("_like", "[just] like | identical to | matching | to match | so [that] it matches | level with | even with")
add_comparison("(<_like> | (as many | the same number of) <_units> as) <target>", partial(Comparison, ""))
add_comparison("((that | which) (is | has) | of | with | having | to be | (so [that] | until) it is) <comparison>")

# Orders


def pin_in_order(targets: References) -> tuple[tuple[Reference, str], ...]:
    return tuple((target, "") for target in targets)


RULES.add("_so", "so [that] | such that | make sure [that] | that (is | has) | where | each with | having | with")
RULES.add("_so", "using | keeping | put | (starting | ending) with")
RULES.add("_goes", "is | are | goes | go | ends up | end up | sits | comes | being | should be | they are | it is")
RULES.add("_sorted", "[sorted | ordered | arranged | grouped] (by | according to | based on) [their] | in order of")
RULES.add("sort_key", "<aspect> | height | length", lambda name: name or "size")
add_modifier("<_sorted> <sort_key>", lambda key: Goal(key=key))
add_modifier("of the same <sort_key>", lambda key: Goal(key=key), cost=-1)
RULES.add("grouping", "[one] (per | (for | of) each) <sort_key>")
RULES.add("grouping", "(with | keeping) (each | every | the) <sort_key> (separate | together | apart)")
add_modifier("<grouping>", lambda key: Goal(key=key, is_grouped=True))
RULES.add("order", "largest | biggest | tallest | large | big | larger | bigger", -1)
RULES.add("order", "smallest | shortest | tiniest | small | smaller", 1)
RULES.add_choices("trend", {-1: "decreasing | descending", 1: "increasing | ascending"})
RULES.add("slot", "<_to> [the] [far | very] <side_name> [end | side] | (as | for) (the | its) <side_name> [block]")
RULES.add_choices("slot", {"first": "first", "last": "last | <_to> the end", "middle": "in between"})
RULES.add("ranked", "[the] <order> [one | ones | <_units>]")
add_modifier("[going | ordered | sorted] [from] <ranked> to <ranked>", lambda trend, _: Goal(key="size", trend=trend))
add_modifier("(in | by) <trend> (order [of size] | size [order])", lambda trend: Goal(key="size", trend=trend))
add_modifier("[going] [from] [the] <side_name> (to [the] <side_name> | up | down)", lambda side, _: Goal(start=side))
add_modifier("((starting | beginning) (from | at | on) | from) the <side_name>", lambda side: Goal(start=side), -1)


@rule("modifier", "[<_so>] <ranked> [<_goes>] <slot> [(, | and | to) <ranked> [<_goes>] <slot>]", cost=-1)
def _order_by_size(trend: int, slot: str, *_: object) -> Goal | None:
    return None if slot == "middle" else Goal(key="size", trend=trend, start=slot)


@rule("modifier", "(starting | beginning) with <targets>", cost=0.375)
def _start_order(blocks: References) -> Goal:
    return Goal(pins=((blocks[0], "first"), *pin_in_order(blocks[1:])))


@rule("modifier", "[of | with | using | in | that | by] (alternating | alternates) [between] <targets>", cost=-0.5)
def _alternate_colors(targets: References) -> Goal:
    return Goal(pins=pin_in_order(targets), is_alternating=True)


@rule("modifier", "<targets>", cost=1.5)
def _list_bare_colors(colors: References) -> Goal | None:
    is_list = len(colors) > 1 and all(color.quantifier == "bare" for color in colors)
    return Goal(pins=pin_in_order(colors)) if is_list else None


RULES.add("pin", "<target> [<_goes>] <slot> | <_a> <bare_color> <side_name>", lambda target, slot: ((target, slot),))
RULES.add("pin", "<target> [next | second | third | (on | above | on top of) (it | that)]", lambda x: ((x, ""),), 0.25)
RULES.add("pin", "first <target>", lambda target: ((target, "first"),))
RULES.add("pins", "<pin> [<_and> <pins>]", lambda first, rest: (*first, *(rest or ())))
add_modifier("[<_so>] <pins>", lambda pins: Goal(pins=pins) if any(slot for _, slot in pins) else None, cost=0.25)
RULES.add("_listing", "in (the | this | the following) order | in order | that goes | going")
RULES.add("_listing", "ordered | (in | with) the (pattern | <_colors>) | , | to be | so [that] it (is | goes | reads)")
add_modifier("<_listing> [,] <targets>", lambda targets: Goal(pins=pin_in_order(targets)), cost=0.5)
RULES.add("_ending", "ending | finishing | [and] (end | finish)")
add_modifier("<_ending> with <target>", lambda target: Goal(pins=((target, "last"),)), cost=-0.5)

# Shapes to build

_FORMS = {"stack": "tower | stack | pile", "row": "row | line", "column": "column", "group": "group | cluster | heap"}
RULES.add_choices("form", _FORMS)
RULES.add_choices("forms", {form: " | ".join(f"{x}s" for x in words.split(" | ")) for form, words in _FORMS.items()})
RULES.add_words("_plain", "single straight neat new big tall long small little nice separate equal even second third")
RULES.add("_plain", "vertical | horizontal | different | identical | <_plain> <_plain>")
RULES.add("_material", "of | from | with | using | out of | made (of | from | out of | with) | containing")
RULES.add("material", "<_material> [only | just] <targets> [only | each]", lambda blocks: Goal(blocks=blocks))
RULES.add("material", "in <tint>")
RULES.add("tint", "[all] <adjective:!ranked>", lambda quality: Goal(blocks=(Reference(quality.apply(SCENE), "all"),)))
RULES.add("premodifier", "<tint>")
RULES.add("premodifier", "<size> [<tint>]", lambda sizes, tint: Goal(sizes=sizes).merge(tint))
RULES.add("premodifier", "<tint> <size>", lambda tint, sizes: Goal(sizes=sizes).merge(tint))
RULES.add("premodifier", "alternating <tint>", lambda tint: replace(tint, is_alternating=True))
RULES.add("single_form", "<form>", lambda form: Goal(form=form, count=1))
RULES.add("shape", "[<_a> | one | another] [<_plain>] [<premodifier>] <single_form>", merge_goals)
_make_another = Goal(form="same", count=1).merge
RULES.add("shape", "(<_a> | another) [<_plain>] [<tint>] one", _make_another, cost=1)
RULES.add("shape", "(one | another | the (other | first | second) [one]) [<tint>]", _make_another, cost=1)


@rule("shape", "[<number> | their own] [<_plain>] [<premodifier>] <forms>", cost=-0.125)
def _describe_several(count: int | None, premodifier: Goal | None, form: str) -> Goal | None:
    return Goal(form=form, count=count or 0).merge(premodifier)
