"""The clauses of commands about blocks. A verb, its object and each modifier set some fields of one `Goal`."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from scenelogic.english.commands.block_goals import Comparison, Goal, Location, Reference, References, merge_goals
from scenelogic.english.commands.block_modifiers import pin_in_order
from scenelogic.english.meanings import SCENE
from scenelogic.english.programs import get_filter_values
from scenelogic.english.rules import GrammarRules

rule = RULES = GrammarRules()
add_command = partial(RULES.add, "command")

_EVERYTHING = Reference(SCENE, "all")
_ORDER = {"key", "is_grouped", "trend", "start", "pins", "is_alternating", "is_reversed"}
# The fields that each action accepts, beside `fixed`. A clause that sets another has no parse, so none is ignored.
_FIELDS = {
    "move": {"blocks", "source", "location"},
    "arrange": {"blocks", "source", "location", "form", "count", "sizes", "comparison", *_ORDER},
    "resize": {"blocks", "partners", "sizes", "comparison"},
    **{action: {"blocks", "partners", "source"} for action in ("swap", "replace")},
    **{action: {"blocks", "source"} for action in ("select", "remove")},
    **{action: {"blocks"} for action in ("clear", "separate", "equalize")},
}


def _list_colors(references: Sequence[Reference]) -> set[str]:
    return {color for reference in references for color in get_filter_values(reference.objects, "color")}


def _complete_goal(*parts: Goal | None) -> tuple[Goal] | None:
    """Merge `parts`, and infer the action if the verb leaves it open."""
    if (goal := merge_goals(*parts)) is None:
        return None
    if goal.action in ("separate", "remove") and goal.location == Location("table"):
        goal = replace(goal, location=None)
    action, given = goal.action, goal.given - {"action", "fixed"}
    action = "remove" if action == "move" and given == {"blocks", "source"} else action
    if action == "move" or (action in ("", "select", "remove", "separate") and given - _FIELDS["select"]):
        action = "arrange" if given & {"form", *_ORDER} else "move" if goal.location else "resize"
    action = "remove" if action in ("select", "clear", "separate") and goal.source else action
    required = {"resize": goal.sizes or goal.comparison, "replace": goal.partners}.get(action, True)
    is_valid = required and action in _FIELDS and given <= _FIELDS[action] and _is_coherent(goal)
    return (replace(goal, action=action),) if is_valid else None


def _is_coherent(goal: Goal) -> bool:
    """Return False for combinations of phrases that arise only from attaching one of them wrongly."""
    if (goal.source and not goal.blocks) or (goal.sizes and goal.comparison):
        return False
    if goal.form and goal.location and goal.location.relation == "to":
        return False
    # In "stack red, white and blue, red first", the list is not one block followed by an order.
    named, listed = _list_colors(goal.blocks), _list_colors([pin for pin, slot in goal.pins if not slot])
    if (named and not listed <= named) or (goal.pins and goal.action in ("separate", "remove", "select")):
        return False
    if goal.action != "move" or goal.form or not goal.given & _ORDER:
        return True
    # "Move the red blocks to the left and the blue ones to the right" is two moves, and not the order of one row.
    has_side = any(slot not in ("", "first", "last") for _, slot in goal.pins)
    return not goal.location and (not goal.pins or (has_side and all(pin.quantifier != "all" for pin, _ in goal.pins)))


# Structures to build

RULES.add("structure", "<shape> [<modifiers>] [[,] <material> [<modifiers>]]", merge_goals)
RULES.add("structures", "<structure>", _complete_goal)


@rule("structures", "<structure> , <structures>", cost=-1.5)
def _expand_structures(first: Goal, rest: tuple[Goal, ...]) -> tuple[Goal, ...] | None:
    """In "two towers, one red and one blue", the first phrase only announces the others."""
    sizes = first.sizes or rest[-1].sizes
    is_announced = first.count == len(rest) > 1 and first.given <= {"form", "count", "sizes"}
    return tuple(replace(goal, form=first.form, sizes=goal.sizes or sizes) for goal in rest) if is_announced else None


@rule("structures", "<structure> <_and> <structures>", cost=0.25)
def _join_structures(first: Goal, rest: tuple[Goal, ...]) -> tuple[Goal, ...] | None:
    """In "a red tower and a blue tower, each 3 high", the size is that of both."""
    is_unsized = not first.given & {"sizes", "comparison", "pins"} and all(not x.span for x in first.blocks)
    completed = _complete_goal(replace(first, sizes=rest[-1].sizes) if is_unsized else first)
    return completed and (*completed, *rest)


# Verbs. A particle may come before the object or after it.

RULES.add("_build", "(build | make | create | form | construct | assemble | erect | give | stack | lay | set) [<_out>]")
RULES.add("_out", "me | us | up | out")
RULES.add_words("_put", "put place move set drop position bring shift slide push nudge lay stick pop transfer relocate")
RULES.add_words("_put", "carry rest balance add insert return stand get make turn have slip tuck plop plonk plunk")
RULES.add_words("_put", "mount park deposit toss throw load scoot drag wedge squeeze sandwich situate reposition lower")
RULES.add_words("_put", "perch raise hoist nestle fit dump send")
RULES.add("_arrange", "arrange | rearrange | order | reorder | sort | organize | organise | rebuild | split | divide")
RULES.add("_take", "take | pick | grab | lift | pull | get | fetch | find")
RULES.add("_spots", "places | positions | spots | locations | sides")
RULES.add("_aside", "off [the top] | away | aside | out [of the way] | to (the | one) side | by itself | on its own")
RULES.add("_aside", "(off | from) <_table>")
_VERBS = {
    Goal(action="move"): "<_put> [down]",
    Goal(form="stack"): "stack | pile | restack",
    Goal(form="row"): "align | line",
    Goal(action="arrange"): "<_arrange> | combine | merge | join | group | gather | collect | cluster",
    Goal(action="arrange", is_reversed=True): "(reverse | flip | invert) [the order of]",
    Goal(action="select"): "<_take> [up] | (start | begin) with",
    Goal(action="remove"): "remove | discard | get rid of",
    Goal(action="clear"): "uncover | free [up] | expose | clear [off | the top of]",
    Goal(action="separate"): "dismantle | unstack | disassemble | demolish | destroy | topple | flatten | scatter"
    " | separate | deconstruct | undo | collapse | (break | split) up | spread out",
    Goal(action="swap"): "(swap | switch | exchange | interchange | trade) [[the] (<_spots> | order) of]",
    Goal(action="replace"): "replace",
}
_PHRASAL_VERBS = {
    Goal(action="remove"): ("<_take> | put | set | move | clear | push | slide", "<_aside>"),
    Goal(action="separate"): ("take | break | pull | knock | tear | spread", "apart | down | over"),
    Goal(action="move", location=Location("table")): ("put | set | lay | place", "down"),
    Goal(action="select"): ("pick | lift", "up"),
    Goal(form="row"): ("line | lay", "up | out"),
    Goal(form="stack"): ("stack | pile", "up"),
    Goal(action="swap"): ("swap | switch", "around | round | over | <_spots>"),
    Goal(action="arrange", form="group"): ("<_put> | group | gather | collect", "[close] together"),
}
RULES.add_choices("verb", _VERBS)
add_command("<verb> <objects> [<modifiers>]", _complete_goal)
add_command("<verb> (<modifiers:pins> | <modifiers:key>)", _complete_goal, cost=0.5)
for _goal, (_verbs, _particles) in _PHRASAL_VERBS.items():
    _pattern = f"({_verbs}) (({_particles}) <objects> | <objects> ({_particles})) [<modifiers>]"
    add_command(_pattern, partial(_complete_goal, _goal))
RULES.add("objects", "<targets> [(with | for) <targets>]", lambda blocks, other: Goal("", blocks, other or ()))
RULES.add("modifiers", "[,] (with | for | using | by adding) <targets>", lambda partners: Goal(partners=partners), 1)
add_command("remove <objects> (off | from) <_table>", partial(_complete_goal, Goal("remove")), cost=-1)
add_command("<_build> <structures>")
add_command("<structures>", cost=1.5)
add_command("(use | using | with | from) <objects> [, | to] <_build> <structure>", _complete_goal)
RULES.add("_should", "(should | must | needs to | need to | has to | to) (be [<_placed>] | go | sit | end up)")
RULES.add("_should", "<_placed> | stacked | moved | goes | go | be | sits | <_be>")
add_command("<objects> [<_should>] (<modifiers:location> | <modifiers:form>)", _complete_goal, cost=1)
add_command("make <objects> (be | sit | stand | go) <modifiers>", _complete_goal)
RULES.add("_trade", "(swap | switch | trade | change | exchange) <_spots>")
add_command("[have | make | let] <objects> [should] <_trade>", partial(_complete_goal, Goal("swap")))
RULES.add("_swap", "swap | switch | exchange")
add_command("<_swap> <target> 's (position | place) with <target> ['s]", lambda *blocks: (Goal("swap", blocks),))
add_command("(clear | empty) <_table>", (Goal("remove", (_EVERYTHING,)),))
add_command("nothing is on [top of] <targets>", lambda blocks: (Goal("clear", blocks),))
RULES.add("_even", "the same <_dimension> | equal [in <_dimension>] | equally (tall | high) | even")
RULES.add("_equalize", "even out | level | equalize | equalise")
add_command("make <targets> <_even> | <_equalize> <targets>", lambda blocks: (Goal("equalize", blocks),))


@rule("command", "<location> [,] <_put> <targets>", cost=0.5)
def _move_blocks(location: Location, blocks: References) -> tuple[Goal]:
    return (Goal("move", blocks, location=location),)


RULES.add("covering", "(cover | top | cap | crown) <anchors> [off] with", partial(Location, "on"))
RULES.add("covering", "[make | let | have] <anchors> (support | supports | hold up)", partial(Location, "on"))
RULES.add("covering", "surround <anchors> with", partial(Location, "near"))
RULES.add("covering", "add | (finish | end) [it] [off] with", Location("top"), cost=1)
add_command("<covering> <targets>", _move_blocks)


@rule("command", "[<_put> | stack] <target> (on | on top of) <target> (on | on top of) <target>", cost=2.5)
def _chain_blocks(*blocks: Reference) -> tuple[Goal]:
    return (Goal("arrange", blocks[::-1], form="stack"),)


@rule("command", "the <form> (should (be | go | read) | goes) [,] <targets>")
def _order_form(form: str, blocks: References) -> tuple[Goal]:
    return (Goal("arrange", form=form, pins=pin_in_order(blocks)),)


@rule("command", "separate <target> from <target>", cost=-1)
def _separate_groups(*blocks: Reference) -> tuple[Goal] | None:
    is_plural = all(reference.quantifier == "all" for reference in blocks)
    return (Goal("arrange", blocks, form="group", count=2),) if is_plural else None


@rule("command", "<verb> (each | every) <sort_key> [<modifiers>]")
def _arrange_each_value(verb: Goal, key: str, modifiers: Goal | None) -> tuple[Goal] | None:
    return _complete_goal(verb, Goal(key=key, is_grouped=True), modifiers and replace(modifiers, count=None))


@rule("command", "(sort | separate | split | divide | arrange) (the <_units> | them | everything) into <structures>")
def _sort_into_structures(goals: tuple[Goal, ...]) -> tuple[Goal, ...] | None:
    return goals if len(goals) > 1 and all(goal.blocks for goal in goals) else None


@rule("command", "<_build> the (tallest | longest | biggest) <form> (possible | you can) [<material>]")
def _build_largest(form: str, material: Goal | None) -> tuple[Goal] | None:
    return _complete_goal(Goal(form=form), material or Goal(blocks=(_EVERYTHING,)))


@rule("command", "(copy | duplicate | replicate | <_build> a copy of) <target> [<material>]")
def _copy_structure(whole: Reference, material: Goal | None) -> tuple[Goal] | None:
    return _complete_goal(Goal(form="stack", count=1, comparison=Comparison("", whole)), material)


# Resizing

RULES.add_choices("growth", {1: "extend | lengthen | grow | raise", -1: "shorten | lower | shrink | reduce"})
RULES.add("_resize", "extend | grow | shorten | lower | shrink | reduce | cut")
add_command("<_resize> <objects> [down] <modifiers>", partial(_complete_goal, Goal("resize")))
RULES.add("final_size", "until it (is | has) <size>", lambda sizes: Goal("resize", sizes=sizes))
RULES.add("final_size", "until it (is | has) <comparison>", lambda comparison: Goal("resize", comparison=comparison))


@rule("command", "(add | stack | put) <targets> (to | on | onto) <target> <final_size>")
def _grow_structure(material: References, whole: Reference, size: Goal) -> tuple[Goal]:
    return (replace(size, blocks=(whole,), partners=material),)


@rule("command", "<growth> <target> by <amount> [<_units>]")
def _resize_structure(sign: int, structure: Reference, count: int) -> tuple[Goal]:
    return (Goal("resize", (structure,), comparison=Comparison("", None, sign * count)),)


# Commands that contain others

add_command("((after | once | when) [you [have]] <command> [,] | <command> [,] before [you]) <command>", operator.add)
add_command("<command> [,] so [that] <command>", operator.add, cost=3)
RULES.add("_after", "after [you [have]] | but first")
add_command("(before [you] <command> [,] | <command> [,] <_after>) <command>", lambda second, first: first + second)


@rule("command", "<modifier> , <command>", cost=1)
def _front_modifier(modifier: Goal, goals: tuple[Goal, ...]) -> tuple[Goal] | None:
    return _complete_goal(goals[0], modifier) if len(goals) == 1 and modifier.given <= _ORDER else None


@rule("command", "<command> [,] ([and] then | followed by | and (finish | end) with | and finally) <targets>", cost=3)
def _continue_stack(goals: tuple[Goal, ...], blocks: References) -> tuple[Goal, ...] | None:
    """Parse "put the red block on the blue one, then the green one"."""
    is_stacking = goals[-1].form == "stack" or (goals[-1].location and goals[-1].location.relation in ("on", "top"))
    return goals + _move_blocks(Location("top"), blocks) if is_stacking else None


@rule("command", "<_build> <shape> (, | with | by) <command>", cost=-1)
def _drop_announcement(shape: Goal, goals: tuple[Goal, ...]) -> tuple[Goal, ...] | None:
    """In "make two stacks: red on blue, and green on yellow", the moves say everything."""
    is_opening = goals[0].action == "select" or (goals[0].location and goals[0].location.anchors)
    return goals if is_opening and shape.given <= {"form", "count"} else None


@rule("command", "<command> [, | .] [and] [then | now] (do the same [thing] | repeat [that]) (with | for) <targets>")
def _repeat_command(goals: tuple[Goal, ...], blocks: References) -> tuple[Goal, ...] | None:
    return (*goals, replace(goals[-1], blocks=blocks)) if goals[-1].blocks else None


# What comes between clauses. A connective with "then" in its meaning starts a new stage.

for _pattern in (
    "and | , | . | (can | could | would | will) [you | we] | i (want | need | would like) [you to] | let 's | let us",
    "make sure [that] | go ahead and | now | just | first [of all] | also | ok | okay | hey | hi | robot",
    "for me | thank you | thanks | would you mind | how about | try [to] | you (should | need to | must)",
    "[but] <_leave> <_rest> [<_untouched>] | (arrange | rearrange | move | stack) (the blocks | things) so [that]",
):
    RULES.add("connective", _pattern, "and")
RULES.add("connective", "then | next | finally | lastly | afterwards | afterward | after that", "then")
RULES.add("connective", "(once | when) (that is | you are) done", "then")
