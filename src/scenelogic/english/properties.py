"""The grammar of properties: the location of an object, its comparison with others, and its attributes."""

from dataclasses import replace
from functools import partial, reduce

from scenelogic.english.gaps import EACH, GAP, IT, SOLE, THEY
from scenelogic.english.meanings import SCENE, Nominal, Property, ValueSet, call, rank_by, restrict_to
from scenelogic.english.modifiers import rank_toward, skip_ranks
from scenelogic.english.nouns import filter_named
from scenelogic.english.rules import GrammarRules
from scenelogic.english.templates import Template, restrict_by
from scenelogic.language.tree import Node, Span

rule = RULES = GrammarRules()
add_place, add_simple = partial(RULES.add, "place"), partial(RULES.add, "simple")

_rank_nearest, _rank_farthest = (partial(rank_by, name, anchored=True) for name in ("nearest", "farthest"))
_RELATE_ANY, _NEAR = restrict_by("relate_any($2, $1)"), restrict_by("near($1)")
_RELATE_BOTH = restrict_by("intersect(relate($2, $1), relate($3, $1))")
_DIRECTLY = Template("nearest(intersect(?gap, relate($2, $1)), $2)", partial(Property, anchored=True, ranked=True))

# Locations

RULES.add("toward", "<relation> | <viewer_relation> than | (to [the] | at [the] | on the) <side> (of | from)")
RULES.add("toward", "[the] <side> (of | to)", cost=2)
RULES.add("toward", "(to | on | at) [the] <side> [hand] side (of | from)")
RULES.add("toward", "((<_farther> | more) [(to | toward | towards | in) the] | <_nearer> to the) <side> than")
RULES.add("toward", "<_partly> <toward>", cost=0.125)
add_place("<_placed> <place> | [the] (<nth> | <superlative> [in size | <_of_it>])")
add_place("<toward> <anchor>", restrict_by("relate($2, $1)"))
add_place("<toward> <group>", restrict_by("relate_all($2, $1)"))
add_place("<toward> <any_of>", _RELATE_ANY)
add_place("<toward> <kind:plural>", _RELATE_ANY, cost=1)
add_place("(to | on) its <side> [[hand] side]", restrict_by("relate(?it, $1)"))
add_place("(to | on) their <side> [[hand] side]", restrict_by("relate_all(?they, $1)"))
add_place("<toward> either <anchor> or <anchor>", restrict_by("relate_any(union(just($2), just($3)), $1)"))
add_place("<toward> both <anchor> and (<anchor> | <bare_one>)", _RELATE_BOTH)
add_place("<toward> <anchor> and (<anchor> | <bare_one>)", _RELATE_BOTH, cost=2)
add_place("<toward> and <toward> <anchor>", restrict_by("intersect(relate($3, $1), relate($3, $2))"))
add_place("(directly | immediately | just | right) <toward> <reference>", _DIRECTLY)
add_place("to the (direct | immediate) <side> of <reference>", _DIRECTLY)
add_place("<ordinal> <place:anchored>", lambda ordinal, best: skip_ranks(ordinal, best) if best.is_singleton else None)
add_place("<toward> (<_rest> | everything)", rank_toward, cost=-0.25)
add_place("<toward> <_any_other>", restrict_by("relate_any(scene, $1)", anchored=False), cost=-0.25)
RULES.add("_of_it", "[[hand] side | half | part] [of <_image>]")
add_place("<_toward> <side> [<_of_it>]", restrict_by("side($1)", anchored=False), cost=1)
_IN_CORNER = restrict_by("intersect(side($1), side($2))", anchored=False)
add_place("<_toward> <side> <side> [corner] [<_of_it>]", _IN_CORNER, cost=1)
add_place("up <side>", restrict_by("side($1)", anchored=False), cost=0.25)
# "The cube on the left" is the leftmost cube if the left half does not hold exactly one.
add_place("<_toward> <side> [<_of_it>]", rank_toward, cost=1.5)
add_place("up <side>", rank_toward, cost=0.5)
RULES.add("far_side", "(<_toward> <_most> | far to the | all the way <_toward>) <side> [<_of_it>]")
add_place("<far_side>", Template("most(intersect(?gap, side($1)), $1)", partial(Property, ranked=True)))
add_place("<far_side>", rank_toward, cost=0.25)
add_place("(in | at) the [very] <_middle> [of (<_image> | <_rest> | [all] the <_things>)]", rank_by("central"))
add_place("(in | at) the <median>", cost=0.01)
add_place("<_nearest> [to] <reference>", _rank_nearest)
add_place("<_farthest> [away] from <reference>", _rank_farthest)
add_place("the <place:ranked>", lambda place: place if place.anchored else None)
RULES.add("_near", "[right | directly | immediately] next to | near [to] | beside [of] | close to | adjacent to | by")
add_place("<_near> <anchor>", restrict_by("near(just($1))"))
add_place("<_near> <any_of>", _NEAR)
add_place("<_near> <kind:plural>", _NEAR, cost=1)
add_place("<_near> <group>", lambda group: restrict_to(call("near", group)) if group.name == "some" else None, cost=1)
add_place("<_near> <_each_other>", Property(call("intersect", GAP, call("near", GAP)), ranked=True))
add_place("<_near> <_any_other>", restrict_by("near(scene)", anchored=False), cost=-0.25)
add_place("<_near> <reference>", _rank_nearest, cost=0.75)
RULES.add("_between", "[in] between | in the middle of")
add_place("<_between> <reference> and <reference>", restrict_by("between($1, $2)"))
add_place("<_between> <reference> and <bare_one>", restrict_by("between($1, $2)"), cost=0.5)
_BETWEEN_ELIDED = restrict_by("between(unique($1($3)), unique($2($3)))")
add_place("<_between> the <quality> and [the] <quality> <nominal>", _BETWEEN_ELIDED)


@rule("place", "<_between> ([the] [two | 2] <kind:plural> | them | the two)", spanned=True)
def _relate_between_pair(span: Span, kind: Nominal | None) -> Property:
    pair = call("exactly", kind.objects if kind else THEY, 2, span=span)
    first = call("most", pair, "left")
    return restrict_to(call("between", call("unique", first), call("unique", call("without", pair, first))))


# Comparisons with another object

RULES.add("_larger", "larger | bigger")
RULES.add("_smaller", "smaller")
RULES.add_choices("size_order", {"larger": "<_larger>", "smaller": "<_smaller>"})
RULES.add("outdoing", "<size_order> [in size] (than | then)")
RULES.add("likeness", "<outdoing> <anchor>", restrict_by("$1(just($2))"))
RULES.add("likeness", "<outdoing> <group>", restrict_by("$1($2)"))
RULES.add("likeness", "<outdoing> <_rest>", restrict_by("$1(without(scene, ?other))"), cost=-0.25)
_SUPERLATIVES, OPPOSITES = {"larger": "largest", "smaller": "smallest"}, {"larger": "smaller", "smaller": "larger"}
_SOLE_BEST = {order: Property(call(SOLE, call(name, GAP)), ranked=True) for order, name in _SUPERLATIVES.items()}
RULES.add("likeness", "<outdoing> <_rest>", _SOLE_BEST.get, cost=-0.25)


@rule("likeness", "<outdoing> <any_one>")
def _compare_size_with_any(order: str, one: Node) -> Property:
    """Treat "larger than a sphere" as larger than the smallest sphere."""
    return restrict_to(call(order, call(_SUPERLATIVES[OPPOSITES[order]], call("some", one.args[0], span=one.span))))


RULES.add("aspect", "<attribute> | <attributes>")
RULES.add("aspects", "<aspect>", lambda name: (name,))
RULES.add("aspects", "<attribute> [and] <aspects>", lambda first, rest: (first, *rest))
RULES.add("_different_in", "[<_have> | of] [<_a>] different | not <_same>")
RULES.add("_as", "as [that of] | with | to | like")
RULES.add("_match", "match | matches")
RULES.add("_share", "share | shares")


@rule("sameness", "<_a> <aspects> with <reference>", "(identical | the same) in <aspects> <_as> <reference>")
@rule("sameness", "<_same> [(type | kind) of] <aspects> <_as> <reference>")
@rule("action", "<_share> (its | their) <aspects> with <anchor> | <_match> the <aspects> of <reference>")
@rule("clause", "whose <aspects> (<_match> | is <_same> <_as>) [that of] <anchor> ['s]")
@rule("possession", "the <aspects> of <reference> | its <aspects>")
@rule("sameness", "<_same> <aspects>", cost=1)
@rule("likeness", "<duplicate> <reference>", cost=1)
@rule("action", "<duplicates> <reference>", cost=1)
def _match_anchor(aspects: tuple[str, ...], anchor: Node | None = None) -> Property:
    """Select the objects that equal `anchor`, which defaults to "it", in all `aspects`."""
    return restrict_to(reduce(partial(call, "intersect"), (call(f"same_{name}", anchor or IT) for name in aspects)))


@rule("sameness", "[<_a>] different <aspects> (than | from | to | as) <reference>")
@rule("action", "(differ | differs) in <aspects> from <reference>")
def _differ_from_anchor(aspects: tuple[str, ...], anchor: Node) -> Property:
    objects = call("without", GAP, call("just", anchor))
    for aspect in aspects:
        objects = call("without", objects, call(f"same_{aspect}", anchor))
    return Property(objects, anchored=True)


@rule("sameness", "<_same> <aspects> <_as> <reference> (but | and) <_different_in> <aspects>")
def _match_and_differ(same: tuple[str, ...], anchor: Node, different: tuple[str, ...]) -> Property | None:
    return _match_anchor(same, anchor).conjoin(_differ_from_anchor(different, anchor))


RULES.add("possession", "<anchor> 's <aspects>", lambda a, b: _match_anchor(b, a))
RULES.add("action", "<_match> (<anchor> 's | <reference> in) <aspects>", lambda a, b: _match_anchor(b, a))
RULES.add("action", "(differ | differs) from <reference> in <aspects>", lambda a, b: _differ_from_anchor(b, a))
add_simple("as (large | big | small) as <reference>", restrict_by("same_size($1)"))
_MATCH_ANY = restrict_by("matching_$1($2)")
RULES.add("sameness", "(<_same> <aspect> <_as> | <_a> <aspect> with) <any_of>", _MATCH_ANY, cost=0.25)
RULES.add("action", "(<_share> (its | their) <aspect> with | <_match> the <aspect> of) <any_of>", _MATCH_ANY)


@rule("sameness", "<_same> <aspects> <_as> <group>", cost=0.5)
def _match_group(aspects: tuple[str, ...], group: Node) -> Property:
    objects = call("without", GAP, group)
    for aspect in aspects:
        objects = call(f"filter_{aspect}", objects, call(f"shared_{aspect}", group))
    return Property(objects, anchored=True)


# Comparisons within the selected objects ("each other"), or with any object in the scene ("another object")

RULES.add_choices("peers", {GAP: "<_each_other> | another [one]", SCENE: "<_any_other>"})
RULES.add("all_peers", "<peers> | <_rest>", "$1|scene")
RULES.add("all_peers", "[all [of]] the (others | rest | other (two | three))", GAP, cost=-0.125)
RULES.add("all_peers", "[all [of]] [the] other <nominal:plural>", "$1", cost=2)
RULES.add("_fellow", "<_any_other> | another [one] | (<_a> | any) (<_object> | match) | objects | items")
RULES.add("_object", "<_thing> | shape")


@rule("sameness", "<_same> <aspects> [<_as> <peers>]", cost=1.5)
@rule("action", "<_share> (<_a> | its | their) <aspects> with <peers> | <_share> (<_a> | one) <aspects>")
@rule("possession", "<_fellow> ((of | with | [<_that>] (<_be> | <_have>)) <_same> | [that match] in) <aspects>", cost=2)
def _match_peer(aspects: tuple[str, ...], peers: Node | None = SCENE) -> Property:
    """Select the objects that equal one of `peers` in all `aspects`. None or GAP denotes the selected objects."""
    operator = f"repeated_{'+'.join(aspects)}"
    return restrict_to(call(operator, peers), anchored=False) if peers and peers != GAP else rank_by(operator)


@rule("sameness", "[<_a>] different <aspects> (than | from | to | as | then) <all_peers>", cost=-0.25)
@rule("sameness", "<_a> (unique | different) <aspects>", cost=-0.25)
@rule("simple", "(unique | different) in <aspects> [(than | from) <all_peers>]")
@rule("sameness", "not [<_made>] <_same> <aspects> <_as> <all_peers>", cost=2)
@rule("predicate", "<_do> not <_have> (<_same> | <_a> | its) <aspects> <_as> <all_peers>", cost=2)
@rule("possession", "[<_a>] <aspects> (different | that differs) (than | from) <_rest>")
def _match_no_peer(aspects: tuple[str, ...], peers: Node | None = None) -> Property:
    """Select the objects that differ from all of `peers` in each of `aspects`."""
    shared = (_match_peer((aspect,), peers) for aspect in aspects)
    return reduce(lambda a, b: replace(a, node=call("union", a.node, b.node)), shared).negate()


add_simple("the only [one | <_object>] of (its | their) <aspects>", lambda x: _match_no_peer(x, SCENE))
RULES.add("adjective", "(uniquely | unique) <participle>", lambda name: _match_no_peer((name,), SCENE))
RULES.add("adjective", "(same | matching | identically) <participle>", lambda name: _match_peer((name,), None))
RULES.add("possession", "<_a> matching <participle> <_object>", lambda name: _match_peer((name,)))

# An object that has no duplicate, or no neighbour

_DUPLICATED, _ISOLATED = rank_by("identical"), restrict_to(call("near", SCENE)).negate()
RULES.add("_peers", "<_rest> | <_any_other>")
RULES.add("_twin", "(<_a> | any) [identical | exact] (twin | match | duplicate | pair | matching <_object>)")
RULES.add("mismatch", "(different [from | than | to] | unlike | not like | unique from) <_peers>", _DUPLICATED.negate())
add_simple("identical | [exactly] (the same | alike)", _DUPLICATED)
add_simple("different | unique", _DUPLICATED.negate(), cost=2)
RULES.add("action", "<_match> <_peers> | (has | have) <_twin>", _DUPLICATED, cost=1)
RULES.add("predicate", "does not match", _DUPLICATED.negate(), cost=2)
RULES.add("kind", "<nominal:plural> that match", lambda kind: kind.modify(_DUPLICATED), cost=2)
RULES.add("isolation", "[off | all] (by (itself | themselves) | alone) | isolated", _ISOLATED)
RULES.add("isolation", "([far] away | far | apart | separate | separated | isolated) from <_rest>", _ISOLATED)
# If exactly one object has no neighbor, it is the farthest from its nearest neighbor.
_REMOTEST = Property(call("exactly", _ISOLATED.node, 1), ranked=True)
RULES.add("isolation", "[the] (<_farthest> [away] from <_rest> | most isolated)", _REMOTEST)

# Predicates

add_simple("<quality> [in <attribute>] | <likeness> | [<_made>] <sameness> | <mismatch>")
add_simple("[being] (<place> | <covered> [from view])")
add_simple("<isolation>", cost=0.5)
add_simple("<by_size>", cost=1)
add_simple("<quality> (<simple:attribute> | <_made> <quality>)", Property.coordinate)
RULES.add("qualities", "<quality> or <quality>", Property.disjoin)
RULES.add("qualities", "<quality> <qualities>", Property.prepend_to)
RULES.add("property", "<quality> <qualities>", Property.prepend_to, cost=-0.125)
add_simple("<noun_value> [shaped | in <noun_attribute>]", lambda value, _: value.to_property(), cost=0.125)
add_simple("([shaped] like | in the shape of) (<_a> <noun_value> | <noun_values>)", ValueSet.to_property)
add_simple("<_made> [<_a>] <quality> [<quality>]", lambda a, b: a.coordinate(b) if b else a)
add_simple("the <attribute> <value>", filter_named)
add_simple("not <simple>", Property.negate)
RULES.add("_aspect", "<aspect>")
add_simple("(something | anything | <_made> [<_a>] <_aspect>) (other than | besides) <simple>", Property.negate)
add_simple("<_a> <quality> one | <quality> ones", cost=-0.125)
add_simple("one of <group>", restrict_by("$1", anchored=False))


@rule("simple", "<kind:plural> | <_a> <kind:singular>")
@rule("property", "the <kind:rank>")
def _predicate_noun(kind: Nominal) -> Property:
    objects = kind.objects
    is_single_filter = objects.name.startswith("filter_") and objects.args[0] == SCENE
    attribute = objects.name.removeprefix("filter_") if is_single_filter else None
    return Property(call("intersect", GAP, objects), attribute=attribute)


RULES.add("property", "[also] <simple>")
RULES.add("property", "<simple> not <simple>", lambda first, second: first.coordinate(second.negate()), cost=0.5)
RULES.add("property", "<simple> (and | but) <property>", Property.coordinate)
RULES.add("property", "both <simple> and <property>", Property.conjoin)
RULES.add("property", "[either] <simple> or <property>", Property.disjoin)
RULES.add("property", "not both <simple> and <property>", lambda a, b: (both := a.conjoin(b)) and both.negate())
RULES.add("property", "[either] <conjunction> or <conjunction>", Property.disjoin, cost=-0.25)
RULES.add("denied", "<property>")
RULES.add("denied", "<simple> nor <denied>", Property.disjoin)
RULES.add("property", "neither <simple> (nor | or) <denied>", lambda a, b: (either := a.disjoin(b)) and either.negate())


@rule("conjunction", "<simple:attribute> and <simple:attribute>")
def _conjoin_qualities(first: Property, second: Property) -> Property | None:
    return first.conjoin(second) if first.attribute != second.attribute else None


@rule("property", "not <simple> <joiner> <property>", cost=-0.25)
def _negate_list(first: Property, joiner: str, rest: Property) -> Property | None:
    """Give "not" scope over "red or blue" and "red and blue", but not over "red or not large" or "red and large"."""
    if rest.node.name == "without" or (joiner == EACH and not (first.attribute and first.attribute == rest.attribute)):
        return None
    return (either := first.disjoin(rest)) and either.negate()


RULES.add("possession", "<commonest> <attribute>", Template("filter_$2(?gap, $1_$2(scene))", Property))
RULES.add("possession", "<sameness> | [<_a>] <quality> | [any] <feature>")
RULES.add("possession", "no <feature>", Property.negate)
RULES.add("possession", "the <attribute> <value>", filter_named)
RULES.add("possession", "<_a> <noun_value> <noun_attribute>", lambda value, _: value.to_property())
RULES.add("neighbors", "(<_any> | at least one) <nominal> | <nominal:plural>", "$1")
RULES.add("neighbors", "<described>", "just($1)")
RULES.add("neighbors", "<_any_other>", SCENE, cost=-0.25)
RULES.add("bearing", "[to the | on the] <converse> (it | them) | (to | on) (its | their) <converse_side>")
RULES.add("possession", "<neighbors> <bearing>", restrict_by("relate_any($1, $2)"))
RULES.add("possession", "<neighbors> <_near> (it | them)", _NEAR)
_NO_NEIGHBOR = Template("relate_any($1|scene, $2)", lambda related: restrict_to(related).negate())
RULES.add("possession", "(nothing | no <nominal>) <bearing>", _NO_NEIGHBOR)
RULES.add("action", "(has | shares) <possession>", lambda possession: possession.conjugate("singular"))
RULES.add("action", "(have | share) <possession>", lambda possession: possession.conjugate("plural"))
RULES.add("action", "<_rests> <place> | (appear | appears | look | looks | seem | seems) [to be] <property>")
RULES.add("predicate", "is <property>", lambda quality: quality.conjugate("singular"))
RULES.add("predicate", "are <property>", lambda quality: quality.conjugate("plural"))
RULES.add("predicate", "<action>")
RULES.add("predicate", "<_do> not <action>", Property.negate)
RULES.add("predicate", "<predicate> (and | but) <predicate>", Property.coordinate)
RULES.add("predicate", "<predicate> or <predicate>", Property.disjoin)
RULES.add("main_predicate", "<predicate>")


@rule("main_predicate", "<predicate:anchored> <clause:verb_number>", cost=1)
def _attach_extraposed_clause(predicate: Property, clause: Property) -> Property | None:
    """In "how many things are left of the cube that are metal", the clause modifies the subject."""
    return clause.conjoin(predicate) if clause.verb_number == predicate.verb_number else None
