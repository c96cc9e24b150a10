"""Questions that ask for an attribute or for an object."""

from dataclasses import replace
from functools import partial

from scenelogic.english.gaps import IT, ONES, THEY, TOPIC, substitute
from scenelogic.english.meanings import SCENE, Nominal, Property, ValueSet, call, rank_by, restrict_to
from scenelogic.english.modifiers import rank_toward, restrict_objects
from scenelogic.english.programs import make_pair, unwrap_some
from scenelogic.english.properties import OPPOSITES
from scenelogic.english.rules import GrammarRules
from scenelogic.english.templates import restrict_by
from scenelogic.language.tree import Node, Span

rule = RULES = GrammarRules()
add_question = partial(RULES.add, "question")

# Asking for an attribute

RULES.add("subject", "<one> | <group>")
RULES.add("subject", "[both] <one> and <one> [both]", make_pair, cost=1)
RULES.add("subject", "this | that", TOPIC)
RULES.add("what", "<_what> ([one] <aspect> | (type | kind | sort) of (<aspect> | <any_noun>))")
RULES.add("what", "<_what> <participle>", cost=1)
RULES.add("what", "<_what> is the [only | one] <aspect> [<_that>] | <_what> other <aspect>", cost=2)
RULES.add("attribute_of", "<_what> (<_be> the <attribute> [of | for] | are the <attributes> of) | <size> <_be>")
RULES.add("attribute_of", "[name | give [me] | state | identify | describe] [the] <attribute> of")
RULES.add("attribute_of", "<what> (<_be> | of | 's)")
RULES.add("which_value", "(<_be> [<_made>] | <_have>) <what> | <_be> <material> what | 's <attribute> [is what]")
RULES.add("_shared_by", "[is] shared (by | between) | is (the same for | common to) | <_occurs> (in | on) both")


@rule("question", "<attribute_of> <subject> | <what> <_do> <subject> have | (of | from) <what> <_be> <subject> made")
@rule("question", "<what> <subject> (<_be> | <_have>) | <size> <subject> <_be>")
@rule("question", "<_what> the <attribute> of <subject> is | the <attribute> of <subject> is what")
def _query_attribute(attribute: str, subject: Node, set_operator: str = "list") -> Node:
    """Ask for the value of one object, or else apply `set_operator` to the values of several."""
    return call(f"{'query' if subject.name in ('unique', IT.name) else set_operator}_{attribute}", subject)


@rule("question", "<subject> <which_value> | what <subject> <_be> <material>")
@rule("question", "<_what> <_be> <subject> (<material> | 's <attribute>)")
def _query_subject(subject: Node, attribute: str) -> Node:
    return _query_attribute(attribute, subject)


add_question("<what> <_be> <subject> <material>", lambda a, it, b: _query_attribute(a, it) if a == b else None)
RULES.add_choices("possessor", {IT: "its", THEY: "their", TOPIC: "that | this | the"})
add_question("<_what> <_be> <possessor> <attribute>", _query_subject)
_query_shared = partial(_query_attribute, set_operator="shared")
add_question("<what> (<_do> <subject> (have in common | share) | <_shared_by> <subject>)", _query_shared)
RULES.add("sample", "[<_a> | one] <kind>", "$1")
RULES.add("sample", "<quality>", "$1(scene)")
_COMMON_VALUES = "list_$1(intersect($2, matching_$1($3)))"
add_question("<what> (<_shared_by> | (comes | is) in [both]) [both] <sample> and <sample>", _COMMON_VALUES, cost=1)
add_question("<what> do <sample> and <sample> (share | have in common)", _COMMON_VALUES, cost=1)
RULES.add("what_values", "<_what> [different | (kinds | types) of] <attributes>")


@rule("question", "(list | name) [all] the [different] <attributes> [<things>]", cost=-0.25)
@rule("question", "<what_values> (<_there> | are used) [(among | in | on) <things>]", cost=-0.25)
@rule("question", "(<_what> are | list | name) [all] the [different] <attributes> (of | among) <things>", cost=-0.25)
@rule("question", "<_what> <attributes> (are | do) <things> [have | come in | made of]", cost=-0.25)
@rule("question", "<what> <_there>", cost=3)
def _list_values(attribute: str, objects: Node | None = None) -> Node:
    return call(f"list_{attribute}", objects or SCENE)


add_question("<what_values> <main_predicate>", "list_$1($2(scene))", cost=0.75)
RULES.add("option", "[<_made>] <value> | [<_a>] <noun_value> | <noun_values>")


@rule("choice", "<option> (or <option> | <choice>)")
def _join_options(first: ValueSet, rest: ValueSet) -> ValueSet | None:
    return ValueSet(first.attribute, first.names + rest.names) if first.attribute == rest.attribute else None


add_question("<_be> <subject> [all] <choice>", lambda it, choice: _query_attribute(choice.attribute, it), cost=-0.5)
# "What is the cube made of, metal or rubber?"
add_question("<question> <choice>", lambda x, choice: x if x.name == f"query_{choice.attribute}" else None, cost=2)

# Asking which object


@rule("which", "<kind> <main_predicate>", spanned=True)
def _select_subject(span: Span, kind: Nominal, quality: Property) -> Node | None:
    objects = kind.select(quality)
    return objects and call("some" if kind.plural else "unique", objects, span=span)


RULES.add("unnamed", "<main_predicate>", "unique($1(scene))")
RULES.add("unnamed_place", "<clause>", "unique($1(scene))")
add_question("<what> [of] <which>", _query_attribute, cost=0.5)
add_question("<what> <unnamed>", _query_attribute, cost=1)
add_question("<_what> is the <attribute> <unnamed_place>", _query_attribute, cost=0.5)
add_question("<_what> <which>", unwrap_some, cost=1.5)
add_question("<_what> <main_predicate> | what (do | can) (you | we | i) (see | have | find) <place>", "$1(scene)", 1.5)
add_question("what else <predicate>", "$1(without(scene, ?maybe_other))", cost=1.5)
add_question("<_what> ([<_thing>] is <one> | [object | objects] are <group>)", cost=1.25)
RULES.add("_list", "list | name | identify | describe | find | show [me] | point (out | to)")
add_question("<_list> <described>", "$1", cost=1)
add_question("<_list> <group>", unwrap_some, cost=1)
add_question("<_what> <kind:plural> <_there> [<clause>]", Nominal.select, cost=2)
add_question("<_what> of <group> <main_predicate>", "$2($1)", cost=1.5)
RULES.add("_this", "this | that | these | those | it | they | <_here>")


@rule("question", "<_what> [<_kind_of>] <hypernym> <_be> <_this>", spanned=True)
def _query_hyponym(span: Span, group: ValueSet) -> Node:
    """Parse "what animal is this"."""
    return call(f"shared_{group.attribute}", call("some", group.objects, span=span))


@rule("question", "<_what> <adjective> <noun_attribute> <unnamed>", cost=1)
def _query_described(adjective: Property, attribute: str, one: Node) -> Node | None:
    objects = adjective.apply(one.args[0]) if adjective.ranked else restrict_objects(one.args[0], adjective)
    return _query_attribute(attribute, call("unique", objects, span=one.span))


# The question word can be the object of a relation, at the start or at the end: "the cube is behind what".
# An `inverse` selects the objects that IT has the relation to.
RULES.add("inverse", "[to the | on the] <converse>", restrict_by("relate(?it, $1)"))
RULES.add("inverse", "<_near>", restrict_by("near(just(?it))"))
RULES.add("inverse", "<outdoing>", lambda order: restrict_to(call(OPPOSITES[order], call("just", IT))))
RULES.add("inverse", "[the] <_nearest> [to]", rank_by("nearest", IT, anchored=True))
RULES.add("inverse", "[the] <_farthest> [away] from", rank_by("farthest", IT, anchored=True))
RULES.add("wh", "<what> [<nominal>]", lambda name, kind: (f"query_{name}", kind), cost=0.75)
RULES.add("wh", "<_what> [<kind>]", lambda kind: ("", kind), cost=1)
RULES.add("wh", "how many <counted>", lambda kind: ("count", kind))
RULES.add("in_situ", "<place> <_be>")


@rule("stranded", "is <one> <inverse>")
@rule("in_situ", "<one> is <inverse>")
@rule("clause", "<_that> <anchor> is <inverse>", cost=2)
def _bind_inverse(one: Node, inverse: Property) -> Property:
    return replace(inverse, node=substitute(inverse.node, {IT: one}))


@rule("question", "<wh> <stranded>", spanned=True)
def _query_related(span: Span, wh: tuple[str, Nominal | None], relation: Property) -> Node:
    objects = relation.apply(wh[1].objects if wh[1] else SCENE)
    if wh[0].startswith("query_") or (relation.ranked and not wh[0]):
        objects = call("unique", objects, span=span)
    return call(wh[0], objects) if wh[0] else objects


@rule("question", "<in_situ> <wh>", spanned=True)
def _query_in_situ(span: Span, relation: Property, wh: tuple[str, Nominal | None]) -> Node:
    """In "the cube is behind what object", a singular noun asks for exactly one object, as a rank does."""
    return _query_related(span, wh, replace(relation, ranked=relation.ranked or bool(wh[1] and not wh[1].plural)))


@rule("question", "<one> has <wh> <place>", spanned=True)
def _query_neighbors(span: Span, one: Node, wh: tuple[str, Nominal | None], place: Property) -> Node | None:
    bound = _bind_inverse(one, place)
    return None if bound == place else _query_related(span, wh, bound)


# Choosing one of two objects

RULES.add("two", "<one> or [to] <one>", make_pair)
RULES.add("comparative", "<by_size> | <place:is_superlative>")
RULES.add("comparative", "((<_farther> | more) [<_toward>] | <_nearer> [to] the | <_toward>) <side>", rank_toward)
RULES.add("comparative", "<viewer_relation>", rank_toward)
RULES.add_choices("comparative", {rank_toward("front"): "<_nearer>", rank_toward("behind"): "<_farther> away"})
RULES.add("comparative", "<distance> <anchor>", rank_by)
# "Is the cube or the sphere red" is a choice, which competes with the yes-or-no parse.
add_question("is <two> <property:!ranked>", "unique($2($1))", cost=0.99)
add_question("<_what> [one | <thing> | of (these | them | the two)] <predicate> <two>", "$2($3)", cost=1)
add_question("<_what> [one | <thing>] is <comparative> <two>", "unique($2($3))")
RULES.add("between_two", "(between | of | out of) <one> and <one>", make_pair)
add_question("(is <two> | <between_two> which [one] is) <comparative>", "unique($2($1))")
add_question("<_what> of <group> is <comparative>", "unique($2($1))", cost=2)
add_question("<_what> <kind> is <comparative>", "unique($2($1))", cost=3)
add_question("which [one] is <comparative>", "unique($1(?they))", cost=2.75)
add_question("is <one> <_nearer> to <two>", "unique(nearest($2, $1))")

# The most and least frequent values

RULES.add("most", "[the] most | the (majority | greatest number | highest number)", "commonest")
RULES.add("most", "[the] (least | fewest) [amount | number]", "rarest")
RULES.add("_frequent", "common | frequent | prevalent | numerous | prominent | popular | abundant | used | represented")
RULES.add("_frequent", "plentiful | dominant | predominant | occurring")
RULES.add("_frequent", "(frequently | commonly) (occurring | used | seen)")
RULES.add("commonest", "<most> <_frequent>")
RULES.add("commonest", "[the] (dominant | predominant | commonest | majority) | in the majority", "commonest")
RULES.add("commonest", "[the] rarest", "rarest")
RULES.add("_used", "used | seen | shown | represented | present | repeated | occurring | found | there | shared")
RULES.add("_occurs", "appears | appear | occurs | shows up | do you see | <_be> [only] <_used>")
RULES.add("_among", "among | amongst | of | in | for | on | <_used> (in | among)")
RULES.add("_covers", "[only] has | have | <_be> [there] | <_do> | <_occurs> (by | for | in | on) | shared by | with")
# `frequency` and `extent` are "commonest", "rarest" or a number of objects.
RULES.add("times", "[only | exactly] (<factor> | once | one time) [only]", lambda factor: factor or 1)
RULES.add("frequency", "<_be> <commonest>")
RULES.add("frequency", "[only] <_occurs> (<most> [often | frequently | commonly | times | of] | <times>)")
RULES.add("frequency", "is (unique | not (repeated | shared) | the only one of (its | it is) kind)", 1)
RULES.add("extent", "<most> [<_number_of>]")
RULES.add("extent", "[exactly | only] <number>", lambda number: number if number > 1 else None)
RULES.add("extent", "only (one | 1) | (one | 1) only | just one | a single", 1)
RULES.add("members", "[of] (<group> | <kinds>)", "$1")
RULES.add("asked", "<what>", lambda attribute: (attribute, ONES))
RULES.add("asked", "<what> <members>", lambda attribute, objects: (attribute, objects), cost=2)
RULES.add("asked", "<_what> is the <aspect> [of <members>] [<_that>]", lambda name, x: (name, x or ONES), cost=3)


@rule("question", "<asked> <frequency> [<_among> <things>]", spanned=True, cost=0.125)
@rule("question", "<asked> <_covers> <extent> [<members>] [of | have [in common] | share]", spanned=True)
def _query_by_frequency(span: Span, asked: tuple[str, Node], frequency: str | int, things: Node | None) -> Node | None:
    attribute, objects = asked[0], things or asked[1]
    if things and asked[1] not in (ONES, SCENE):
        return None
    if isinstance(frequency, str):
        return call(f"{frequency}_{attribute}", objects)
    repeated = rank_by(f"repeated_{attribute}")
    if frequency == 1:
        return _query_attribute(attribute, repeated.negate().select_one(objects, span))
    return call(f"shared_{attribute}", call("exactly", repeated.apply(objects), frequency, span=span))


@rule("question", "<extent> <members> (<_have> | <_be> [<_made>]) <what>", spanned=True, cost=1)
def _query_trailing(span: Span, frequency: str | int, things: Node, attribute: str) -> Node | None:
    return _query_by_frequency(span, (attribute, ONES), frequency, things)


@rule("question", "<_what> [<aspect>] is (more | most) <_frequent> <choice>", cost=-0.25)
@rule("question", "<_what> [<aspect>] (<_be> there more of | has more (objects | items)) <choice>", cost=1)
def _choose_most_frequent(attribute: str | None, choice: ValueSet) -> Node | None:
    return call(f"commonest_{choice.attribute}", choice.objects) if attribute in (None, choice.attribute) else None


add_question("<_is_there> more <choice> [<thing>]", lambda choice, _: _choose_most_frequent(None, choice), cost=2)
add_question("<_what> is <commonest> <hypernym>", lambda rank, group: call(f"{rank}_{group.attribute}", group.objects))
add_question("<_what> is <commonest> <attribute> [<_among> <things>]", "$1_$2($3|?ones)")
add_question("<_what> is the <attribute> of <most> [of] <things>", "$2_$1($3)")
add_question("<what> <most> [of] <things> (have | share | are)", "$2_$1($3)", cost=1)
add_question("<_what> [[<_kind_of>] <_aspect>] <_be> <most> <members> <material>", "$1_$3($2)")
RULES.add("value_name", "<option>", lambda option: option.names[0])
RULES.add("assertion", "<value_name> {is} <commonest> <attribute>", "equal_$3($2_$3(scene), $1)")
