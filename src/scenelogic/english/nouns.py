"""Noun phrases over the terms of a Vocabulary, for tabletop questions, descriptions and commands about blocks.

`kind` is a noun with its modifiers, `one` a single object, `group` several, and `property` anything that can
follow "is". Of two parses, the one whose rules have the lower total cost is preferred.
"""

from dataclasses import replace
from typing import NamedTuple

from scenelogic.english.gaps import EACH, GAP, IT, ONES, OTHER, SOLE, THEY
from scenelogic.english.meanings import SCENE, Nominal, Property, ValueSet, call, intersect_sets, rank_by, restrict_to
from scenelogic.english.modifiers import can_modify, drop_best, rank_toward, skip_ranks
from scenelogic.english.programs import get_filter_values
from scenelogic.english.rules import GrammarRules
from scenelogic.english.templates import Template, restrict_by
from scenelogic.language.tree import Node, Span

rule = RULES = GrammarRules()
_LISTS = "union", EACH

RULES.add("_have", "has | have | shares | share")
RULES.add("_image", "[the | this] (group | frame | set | display)")
RULES.add("_here", "this (picture | image | photo | scene)", cost=3)
RULES.add("_here", "(in | on | within) <_image> | here | there | in (view | total | all) | total | altogether")
RULES.add("_here", "visible | shown | show | present | pictured | displayed | depicted | showing | seen | represented")
RULES.add("_here", "(can | do) you (see | count | find) | can be (seen | found)")
RULES.add("_here", "(visible | shown | pictured | present | seen) here")
RULES.add("_made", "(made | constructed | composed) with | of")
RULES.add("_most", "<_farthest> | most | far | very | extreme")

# Nouns


def _make_noun(value: ValueSet, plural: bool) -> Nominal:
    return Nominal(objects := value.objects, objects, plural)


RULES.add("thing", "<_thing> | piece | figure | <noun_attribute>", Nominal(SCENE, SCENE, False))
RULES.add("thing", "<_things> | pieces | figures | <noun_attributes>", Nominal(SCENE, SCENE, True))
RULES.add("noun", "<thing>")
RULES.add_choices("noun", {Nominal(ONES, ONES, False): "one", Nominal(ONES, ONES, True): "ones"})
RULES.add("noun", "<noun_value>", lambda value: _make_noun(value, plural=False))
RULES.add("noun", "<noun_values> | (pieces | items) of <noun_value:is_hypernym>", lambda v: _make_noun(v, plural=True))
RULES.add("noun", "<noun_value> [shaped | like] <thing>", lambda value, thing: _make_noun(value, thing.plural))
RULES.add("noun", "<noun_value> <noun>", lambda value, noun: noun if value.objects == noun.node else None)

# Adjectives


def filter_named(attribute: str, value: ValueSet) -> Property | None:
    """Return the filter for `value` if it belongs to the `attribute` that the text names."""
    return value.to_property() if value.attribute == attribute else None


RULES.add("quality", "<value> [colored | coloured | sized | finished | looking]", ValueSet.to_property)
RULES.add("quality", "<value> <attribute>", lambda value, name: filter_named(name, value))
RULES.add("quality", "<value> <attributes>", lambda value, name: filter_named(name, value), cost=3)
RULES.add("quality", "(non | not) <quality>", Property.negate)
RULES.add("adjective", "<quality> | <superlative> | <by_size> | <nth> | <covered>")
RULES.add("adjective", "<quality> and <adjective>", Property.coordinate)
RULES.add("adjective", "<quality> or <adjective>", Property.disjoin)
RULES.add("adjective", "<quality> <adjective>", lambda a, b: a.prepend_to(b) if a.attribute == b.attribute else None)
RULES.add("superlative", "largest | biggest | most large", rank_by("largest"))
RULES.add("superlative", "smallest | tiniest | littlest", rank_by("smallest"))
RULES.add("superlative", "<extreme> [away] [[from | to] <_viewer>]", rank_toward)
RULES.add("superlative", "(<_most> | <_nearest>) [<_toward>] <side> | <side> most", rank_toward)
RULES.add_choices("by_size", {rank_by("largest"): "<_larger>", rank_by("smallest"): "<_smaller>"})
RULES.add("adjective", "<side> [hand]", restrict_by("side($1)", anchored=False), cost=0.875)
RULES.add("adjective", "<side> [hand]", rank_toward, cost=1)
_ORDINALS = "first | 1st", "second | 2nd", "third | 3rd", "fourth | 4th", "fifth | 5th", "sixth | 6th"
RULES.add_choices("ordinal", dict(enumerate(_ORDINALS, 1)))
RULES.add("nth", "<ordinal> <superlative>", skip_ranks)
RULES.add("nth", "<ordinal> from [the] [far] <side>", lambda ordinal, side: skip_ranks(ordinal, rank_toward(side)))
_THREE_BUT_LEFTMOST = call("without", call("exactly", GAP, 3), call("most", GAP, "left"))
RULES.add("median", "<_middle>", Property(call("most", _THREE_BUT_LEFTMOST, "left"), ranked=True))
RULES.add("adjective", "<_middle> | central | centrally located", rank_by("central"))
RULES.add("adjective", "<median>", cost=0.01)
RULES.add("adjective", "identical | matching | duplicate", rank_by("identical"))
RULES.add("adjective", "unique", rank_by("identical").negate(), cost=1)
RULES.add("_partly", "partially | partly | slightly | somewhat | mostly | largely | nearly | almost [entirely]")
RULES.add("state", "barely visible", "hidden")
RULES.add("covered", "[<_partly>] <state>", restrict_by("relate_any(scene, $1)", anchored=False))
RULES.add("covered", "(fully | completely) visible", restrict_to(call("relate_any", SCENE, "hidden")).negate())
RULES.add("nominal", "<noun>")
RULES.add("nominal", "non <noun>", lambda noun: replace(noun, node=call("without", SCENE, noun.node)))
RULES.add("nominal", "other <nominal>", lambda kind: replace(kind, other=OTHER))


@rule("nominal", "<noun_value> [shaped] <quality> <nominal>")
def _attach_shape_noun(value: ValueSet, quality: Property, kind: Nominal) -> Nominal | None:
    """Parse "the round shiny object", where a value of a noun attribute acts as an adjective."""
    if kind.noun not in (SCENE, value.objects):
        return None
    return replace(kind, node=intersect_sets(quality.apply(kind.node), value.objects), noun=value.objects)


@rule("nominal", "<adjective> <nominal>")
def _attach_adjective(adjective: Property, kind: Nominal) -> Nominal | None:
    if adjective.ranked:
        return kind.modify(adjective)
    name = adjective.attribute
    if name and get_filter_values(kind.node, name) - get_filter_values(adjective.node, name):
        return None
    # "A black and white cat" is one cat of two colours, which a scene cannot hold.
    if adjective.node.name == EACH and not kind.plural:
        return None
    if not adjective.node.name.startswith("filter_"):
        return replace(kind, node=adjective.apply(kind.node))
    # Filters keep the word order, so that the steps read "large", then "red", then "cube".
    return replace(kind, node=intersect_sets(kind.node, adjective.apply(SCENE)))


# Nouns with clauses. A clause attaches to the nearest noun unless that leaves a reference unresolved.

RULES.add("kind", "<nominal> [<_here>]")


@rule("kind", "<nominal> [<_here>] <clause>")
def _attach_clause(kind: Nominal, clause: Property) -> Nominal | None:
    return kind.modify(clause, clauses=1) if can_modify(clause, kind) else None


@rule("kind", "<nominal> <clause>", cost=3)
def _attach_mismatched_clause(kind: Nominal, clause: Property) -> Nominal | None:
    """Parse "cubes that is red" and "a cube that is a sphere", if `clause` fits no other noun."""
    return None if can_modify(clause, kind) else kind.modify(clause, clauses=1)


RULES.add("kind", "<kind> <clause>", lambda kind, x: _attach_clause(kind, x) if kind.clauses == 1 else None, cost=1)
RULES.add("kind", "<kind:clauses> (and | but) <clause:anchored>", lambda kind, clause: kind.modify(clause, clauses=2))
RULES.add("kind", "(last | <_farthest>) <nominal> <_toward> <side>", lambda kind, side: kind.modify(rank_toward(side)))
RULES.add("kind", "<_nearest> <nominal> to <_viewer>", lambda kind: kind.modify(rank_toward("front")))
RULES.add("kind", "<_farthest> <nominal> from <_viewer>", lambda kind: kind.modify(rank_toward("behind")))
for _operator, _pattern in (("nearest", "<_nearest> <nominal> to"), ("farthest", "<_farthest> <nominal> from")):
    RULES.add(
        "kind", f"{_pattern} <anchor>", lambda kind, x, op=_operator: kind.modify(rank_by(op, x, anchored=True), 1)
    )
RULES.add("from_side", "[counting | starting] (from | on | to) [the] <side>", rank_toward)
RULES.add("kind", "<ordinal> <nominal> <from_side>", lambda ordinal, kind, best: kind.modify(skip_ranks(ordinal, best)))
RULES.add("clause", "[being] (<place> | <covered>) | <likeness> | <exception> | <clause> <_here>")
RULES.add("clause", "<isolation> | <mismatch>", cost=0.5)
# In "are cubes that are behind the ball or spheres", "or" continues the outer phrase.
RULES.add("clause", "<_that> <predicate:!is_disjunction>")
RULES.add("clause", "<_that> <predicate:is_disjunction>", cost=0.375)
RULES.add("clause", "<_that> <_be> <_here> | of all <attributes> [[<attributes>] and <attributes>]", Property(GAP))
RULES.add("clause", "(<_made> | with [<_a>]) <quality> [<quality>]", lambda a, b: a.coordinate(b) if b else a)
RULES.add("clause", "(<_made> | with | in | having | sharing) <sameness>")
RULES.add("clause", "<sameness>", cost=2)
RULES.add("clause", "(having | with) <possession>", cost=0.25)
RULES.add("clause", "not <place>", Property.negate, cost=1)
RULES.add("clause", "whose <attribute> is <simple>", lambda name, value: value if value.attribute == name else None)
RULES.add("_except", "other than | except [for] | besides | (apart | aside) from | excluding | ignoring | leaving out")
RULES.add("_except", "(not | without) (counting | including) | with the exception of | save for | disregarding")
RULES.add("excluded", "<things> [itself | themselves]")
RULES.add("excluded", "<any_one>", lambda one: one.args[0])
RULES.add("excluded", "<quality>", "$1(scene)", cost=0.5)


@rule("exception", "<_except> <excluded>")
def _exclude_objects(things: Node) -> Property:
    """Exclude `things`. Several objects need a plural head noun: not "the cylinder other than rubber things"."""
    exception = restrict_to(things).negate()
    return exception if things.name == "just" else exception.conjugate("plural")


RULES.add("exception", "<_except> <things>", lambda x: _exclude_objects(x) if x.name in _LISTS else None, cost=-0.5)
RULES.add("exception", "<things> (excluded | aside)", lambda things: restrict_to(things).negate(), cost=1)

# Lists of nouns


def _join_nouns(first: Nominal, joiner: str, second: Nominal) -> Nominal | None:
    if first.rank or second.rank or first.plural != second.plural:
        return None
    objects = call(joiner, first.objects, second.objects)
    return Nominal(objects, objects, first.plural)


def _prepend_noun(first: Nominal, rest: Nominal) -> Nominal | None:
    return _join_nouns(first, rest.node.name, rest) if rest.node.name in _LISTS and rest.noun == rest.node else None


RULES.add_choices("joiner", {"union": "or", EACH: "and"})
RULES.add("kinds", "<kind>")
RULES.add("kinds", "[either] <kind> <joiner> <kinds>", _join_nouns, cost=0.25)
RULES.add("kinds", "<nominal:plural> <kinds>", _prepend_noun, cost=0.5)
RULES.add("nouns", "<noun> <joiner> <noun>", _join_nouns)
RULES.add("nouns", "<noun:plural> <nouns>", _prepend_noun)


@rule("shared", "<adjective> <nouns> [<clause>]")
def _distribute_modifiers(adjective: Property | None, nouns: Nominal, clause: Property | None) -> _Shared | None:
    kind = _attach_adjective(adjective, nouns) if adjective else nouns
    kind = kind.modify(clause, clauses=1) if kind and clause else kind
    return _Shared(kind, nouns.node.name == EACH or not nouns.plural) if kind else None


class _Shared(NamedTuple):
    """Nouns that share their modifiers. That `is_probable` in "a purple cat or dog", but not "small cubes or balls"."""

    kind: Nominal
    is_probable: bool


RULES.add("shared", "<nouns> <clause>", lambda nouns, clause: _distribute_modifiers(None, nouns, clause))
# A quality in a trailing clause, as in "cubes or spheres that are blue", modifies every noun.
RULES.add("kinds", "<nouns> <clause:attribute>", lambda nouns, clause: nouns.modify(clause, clauses=1), cost=0.125)
RULES.add("kinds", "<shared:is_probable>", lambda shared: shared.kind, cost=0.21875)
RULES.add("kinds", "<shared:!is_probable>", lambda shared: shared.kind, cost=0.28125)

# References


class _Definite(NamedTuple):
    objects: Node
    has_several_clauses: bool = False


@rule("described", "<_the> [only | single | lone | sole | one] <kind:singular>", spanned=True)
def _refer_definite(span: Span, kind: Nominal) -> _Definite:
    objects = kind.objects.args[0] if kind.objects.name == SOLE else kind.objects
    return _Definite(call("unique", objects, span=span), kind.clauses > 1)


@rule("bare_one", "<nominal:singular>", spanned=True)
@rule("terse", "<kind:singular>", spanned=True, cost=3)
def _refer_bare(span: Span, kind: Nominal) -> Node | None:
    """Refer without "the", which carries over in "between the cube and sphere" and which some users always omit."""
    return None if kind.noun == ONES else call("unique", kind.objects, span=span)


RULES.add("described", "the <superlative> [one] (of | among) <group>", Template("unique($1($2))", _Definite))
RULES.add("one", "the <superlative>", "unique($1(?ones))", cost=1)
RULES.add("one", "the (other | remaining one)", "unique(without(?ones, ?other))", cost=1)
RULES.add("one", "it", IT)
RULES.add("one", "that (<_thing> | one)", IT, cost=-0.25)
RULES.add("one", "<terse> | <described>", "$1")
# An anchor is the reference object of a relation. In "left of the cube behind the ball and right of the cone",
# "and" continues the outer phrase, so an anchor with several clauses costs more.
RULES.add("anchor", "it | <terse> | <described:!has_several_clauses>", "$1|?it")
RULES.add("anchor", "<described:has_several_clauses>", "$1", cost=0.5)
RULES.add("any_one", "(<_a> | any | another) <kind:singular>", "unique($1)")
RULES.add("any_of", "<any_one>", lambda one: one.args[0])
RULES.add("any_of", "(any | either | [at least] one) of <group> | (any | either | at least one) <kind>", "$1")
RULES.add("reference", "<anchor>")
RULES.add("reference", "<any_one>", cost=0.5)
RULES.add("both", "both [[of] <_the>]", 2)


@rule("group", "([all [of]] <_the> [only] | all) [<number>] <kinds> | <both> <kind>", spanned=True)
def refer_to_group(span: Span, number: int | None, kind: Nominal) -> Node | None:
    if not kind.plural:
        return None
    return call("exactly", kind.objects, number, span=span) if number else call("some", kind.objects, span=span)


@rule("group", "<_the> <adjective> <number> <kind>", spanned=True)
def _refer_modified_group(span: Span, adjective: Property, number: int, kind: Nominal) -> Node | None:
    described = _attach_adjective(adjective, kind)
    return refer_to_group(span, number, described) if described else _refer_best_group(span, number, kind, adjective)


@rule("group", "<_the> <number> <adjective> <kind>", spanned=True, cost=2)
def _refer_ranked_group(span: Span, number: int, best: Property, kind: Nominal) -> Node | None:
    return _refer_best_group(span, number, kind, best)


@rule("group", "<_the> <number> <nominal> [<_that> are] <place>", spanned=True, cost=2)
def _refer_best_group(span: Span, number: int, kind: Nominal, best: Property) -> Node | None:
    """Parse "the three objects farthest left". The program doubles in size with `number`, which is thus bounded."""
    if not (kind.plural and best.is_singleton and 2 <= number <= 4):
        return None
    return call("exactly", Property(drop_best(number, best)).negate().apply(kind.objects), number, span=span)


RULES.add("group", "(every | each) <kind:singular>", "some($1)")
RULES.add("group", "each of <group>")
RULES.add("group", "they | them | these | those", THEY)
RULES.add("group", "(these | those) <_things>", THEY, cost=-0.125)
RULES.add("group", "(all | both) of <group>", lambda group: group if group == THEY else None)
RULES.add("group", "everything but <things>", "some(without(scene, $1))")
RULES.add("group", "everything <clause>", "some($1(scene))")
RULES.add("group", "everything", call("some", SCENE))
RULES.add("_others", "other (<_things> | shapes | ones)")
RULES.add("_rest", "[all [of]] the (others | rest) | (all [of] [the] | the) <_others> | everything else")
RULES.add("_rest", "the rest of the (<_things> | shapes) | every other <_thing>")
RULES.add("_rest", "the (other (two | three) [<_things>] | (two | three) <_others>)", cost=0.5)
RULES.add("_any_other", "(another | (any | some) other) <_thing> | [any [of the]] <_others>")
RULES.add("_any_other", "any of the others | (anything | something) [else]")
RULES.add("things", "<group> | <kinds:plural>", "$1")
RULES.add("things", "<anchor>", "just($1)")
