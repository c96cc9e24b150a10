"""The forms of question that people ask of photos. A `question` means a whole program."""

from functools import partial

from scenelogic.english.meanings import call
from scenelogic.english.noun_phrases import PERSON, THING, restrict
from scenelogic.english.rules import GrammarRules
from scenelogic.english.words import singularize_noun
from scenelogic.language import Node
from scenelogic.scene.taxonomy import ATTRIBUTE_VALUES, CLASS_SYNONYMS, NOUN_CLASSES

rule = RULES = GrammarRules()
add_question, add_open_question = partial(RULES.add, "question"), partial(RULES.add, "open_question")

_ATTRIBUTES = {*ATTRIBUTE_VALUES, "type", "brand", "breed", "flavor", "style", "texture", "pose", "expression"}
_ATTRIBUTES -= {"room", "place", "weather"}
_DIMENSIONS = {
    **{value: name for name, values in reversed(ATTRIBUTE_VALUES.items()) if len(values) == 2 for value in values},
    **{"big": "size", "fat": "thickness", "high": "height"},
}

RULES.add("sentence", "[<_request>] [<_tell>] [<_here>] <question> [<_here>] [please]")
RULES.add("_what", "(what | which) do you think")
RULES.add("_this", "this | that | it | these | those")
RULES.add("_taken", "(this | that | it | <_image>) (taken | shot | photographed)")
RULES.add("subject", "<definite>")
RULES.add("subject", "<_this> | <_image>", call("image"), cost=-0.5)
RULES.add("subject", "<_taken>", call("image"), cost=-1)
add_question("<_be> <_taken> <simple> <placement>", "holds(image, both($1, $2))", cost=-1)

# Existence and number

RULES.add_words("conjunction", "or and")
add_question("<_is_there> <indefinite> | <_be> <indefinite> <_here>", "exist($1)")
add_question("<_is_there> no <entity>", "not(exist($1))")
add_question("<_is_there> [either | both] <indefinite> <conjunction> <indefinite>", "$2(exist($1), exist($3))", 0.25)


@rule("question", "<_is_there> [either | both] [<_any>] [<quality>] <noun> <conjunction> <noun> [<_here>] [<clause>]")
@rule(
    "question", "<_is_there> [either | both] <_any> [<quality>] <noun> <conjunction> <_any> <noun> [<_here>] <clause>"
)
def _share_modifiers(quality: Node | None, first: str, operator: str, second: str, clause: Node | None) -> Node:
    """In "any black couches or stools that are tall", both modifiers apply to both nouns."""
    sets = (restrict(restrict(call("detect", noun), quality), clause) for noun in (first, second))
    return call(operator, *(call("exist", objects) for objects in sets))


RULES.add("instance", "<_be> <indefinite> <condition> | <_do> <indefinite> <action>", restrict)
add_question("<instance>", "exist($1)", cost=1.5)
RULES.add("counted", "<entity> [<_be> [there] | (do | can) you (see | count) | can be seen]")
RULES.add("counted", "<entity> (<predicate> | <_be> there <clause> | <inverted>)", restrict)
add_question("(how many [of the] | count the | [what is the] number of) <counted>", "count($1)")

# Yes or no, and choices


@rule("question", "<_be> <subject> [all | both] <condition> | <_do> <subject> <action>")
@rule("question", "do you think <subject> <predicate>")
def _test_subject(subject: Node, condition: Node) -> Node:
    if condition.name == "either" and condition.args[1].name != "either":
        return call("choose", subject, *condition.args)
    return call("holds", subject, condition)


add_question("<_be> (all [of] [the] <entity> | the <entity> (all | both)) <simple>", "all($1, $2)", cost=-0.125)
RULES.add("_or", "or [maybe | is it | are they]")
RULES.add("side", "[on | in | at | to] [the] <region_name> [<_part>]")
RULES.add("open_position", "<position>")
RULES.add("open_position", "in front", "in front of")
RULES.add_choices("open_position", {f"to the {x} of": f"[(to | on) the] {x} [side]" for x in ("left", "right")})
RULES.add("options", "<simple> <_or> <simple>", "either($1, $2)")
RULES.add("options", "<_made> <noun> or <noun>", 'either(is("made of $1"), is("made of $2"))', cost=-4)
# This must outrank the reading of "on the right of the picture" as a relation to an object called "picture".
RULES.add("options", "<side> or <side>", "either(in_region($1), in_region($2))", cost=-4.0625)
RULES.add("options", "<open_position> or <position> <reference>", "either(related_to($1, $3), related_to($2, $3))", -2)
RULES.add("options", "<relation> <reference> or <reference>", "either(related_to($1, $2), related_to($1, $3))", -1)
RULES.add("options", "<heading> <direction> or <direction>", 'either(is("$1 $2"), is("$1 $3"))', cost=-8)
add_question("(<_be> <subject> | <_do> <subject> <_seem>) <options>", lambda it, x: call("choose", it, *x.args), -0.25)


@rule("question", "<open_question> <options>", cost=-1)
def _choose_among(question: Node, options: Node) -> Node | None:
    return call("choose", question.args[0], *options.args) if question.name in ("name", "query") else None


# Comparisons

RULES.add("_having", "[all | both] [have | <_made> | of]")
for _equality, _test in (
    ("the same", "holds($1, same_as($3, $2))"),
    ("[a] different", "not(holds($1, same_as($3, $2)))"),
):
    add_question(f"<_are> [both] <definite> and <definite> [<_having>] {_equality} <aspect>", _test)
for _equality, _test in {
    "the same as": "holds($2, same_as($1, $3))",
    "different (than | from | to)": "not(holds($2, same_as($1, $3)))",
}.items():
    add_question(f"<_be> the <attribute> of <definite> {_equality} [that of] <definite>", _test, cost=-1)
add_question("<_be> [both] <definite> and <definite> [both] <simple>", "and(holds($1, $3), holds($2, $3))", cost=1)
add_question("(<_what> [one] | who) <_be> <comparative> <definite> or <definite>", "compare($2, $3, $1)", cost=-1)

# Asking for an object


def _is_class(objects: Node) -> bool:
    """Return whether the head noun of `objects` is a class, such as "furniture", whose members have their own names."""
    while objects.name != "detect":
        objects = objects.args[0]
    noun = singularize_noun(objects.args[0].name)
    return noun == "thing" or (noun != "person" and CLASS_SYNONYMS.get(noun, noun) in NOUN_CLASSES)


def _ask_name(objects: Node, condition: Node | None = None) -> Node:
    return call("name", restrict(objects, condition))


RULES.add("asked", "<_what> [<_here>]", THING)
RULES.add("asked", "(who | whom) [do you think] [<_here>]", PERSON)
RULES.add("asked", "(what | (what | which) <_kind_of>) <nominal> [do you think] [<_here>]", cost=0.25)
# "Which dog is bigger?" asks for one of the dogs, which a name does not identify.
RULES.add("asked", "which <nominal> [do you think] [<_here>]", lambda it: it if _is_class(it) else None, 0.25)
RULES.add("inverted", "<_be> <definite> <relation> | <_do> <definite> <verb_phrase>", "target_of($2, $1)")
add_question("<open_question>")
add_open_question("<asked> (<predicate> | <_be> (<_this> | there | <_here>) | (do | can) you see)", _ask_name)
add_open_question("<asked> <inverted>", _ask_name, cost=-0.25)
add_open_question("<asked> <_be> [the] <ranking>", "name(best($1, $2))")
add_open_question("<gapped> <asked>", lambda condition, objects: _ask_name(objects, condition))
_ASK_SUPPORT = 'name(where(detect(thing), target_of("$2 on", $1)))'
add_open_question("where <_be> <definite> <gerund> [on] | <definite> <_be> <gerund> where", _ASK_SUPPORT)


@rule("open_question", "<position> <asked> <_be> <definite> [<gerund>]", cost=0.5)
def _ask_fronted_anchor(link: str, objects: Node, subject: Node, verb: str | None) -> Node:
    return _ask_name(objects, call("target_of", f"{verb} {link}" if verb else link, subject))


@rule("open_question", "<_what> <_be> the name of <definite>", "(<_what> | how) <_be> <definite> called", cost=-1)
@rule("open_question", "(what | how) <definite> <_be> called")
def _name_referent(referent: Node) -> Node:
    return call("name", referent.args[0])


# "What is the animal on the left?" asks for a name. "What is the man wearing on his head?" does not.
add_open_question("<_what> <_be> <definite>", lambda it: _name_referent(it) if _is_class(it) else None, cost=0.5)

# Asking for an attribute

RULES.add("attribute", "<aspect>", lambda name: name if name in _ATTRIBUTES else None, cost=-1.5)
RULES.add("which_attribute", "[of] (what | which) [<_kind_of>] <attribute> [do you think]")
RULES.add("dimension", "<adjective>", _DIMENSIONS.get)
add_open_question("(what | which) [<_kind_of>] <noun> <_be> <definite>", "query($2, $1)", cost=1)
add_open_question("<which_attribute> (<_be> [used to make] | makes up) <subject>", "query($2, $1)")
add_open_question("<which_attribute> (<_be> <subject> <_made> | <_do> <subject> have)", "query($2, $1)")
add_open_question("<which_attribute> <subject> (<_be> | has | have)", "query($2, $1)")
add_open_question("<_what> <_be> the <attribute> of <subject>", "query($2, $1)")
add_open_question("how <dimension> [do you think] <_be> <subject>", "query($2, $1)")
add_open_question("<subject> (<_be> | has | have) <which_attribute> | what <_be> <owner> <attribute>", "query($1, $2)")
add_open_question("how <_do> <subject> <_seem>", "query($1, appearance)")
for _attribute, _pattern in {
    "material": "<_what> (<_be> <subject> <_made> | makes up <subject>) | <subject> <_be> <_made> what",
    "activity": "<_what> <_be> <subject> doing | <subject> <_be> doing what | <_what> <_do> <subject> do",
    "location": "where [do you think | in <_image>] <_be> <definite> [located] | <definite> <_be> where",
    "side": "[on | in] (what | which) (side | part) [of <_image>] <_be> <definite> [on | in]",
}.items():
    add_open_question(_pattern, f"query($1, {_attribute})", cost=-2)
for _attribute, _pattern in {
    "place": "(what | which) [<_kind_of>] (place | location) <_is_this> | where <_be> (<_this> | <_image>) [taken]",
    "room": "(what | which) [<_kind_of>] room <_is_this>",
    "weather": "(how | what) <_be> the weather [like] [today]",
}.items():
    add_open_question(_pattern, f"query(image, {_attribute})", cost=-4)
RULES.add("_is_this", "<_be> (<_this> | <_here> | <_image> [taken] (at | in)) | could (this | it) be")
RULES.add("_is_this", "does <_image> show")
