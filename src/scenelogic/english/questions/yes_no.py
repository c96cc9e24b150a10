"""Yes-or-no questions and statements about particular objects, and choices between two of their properties."""

from functools import partial

from scenelogic.english.gaps import GAP, IT, MAYBE_OTHER, ONES, OTHER, substitute
from scenelogic.english.meanings import SCENE, Nominal, Property, ValueSet, call
from scenelogic.english.programs import conjoin_tests, make_pair, split_conjuncts
from scenelogic.english.rules import GrammarRules
from scenelogic.language.tree import Node, Span

rule = RULES = GrammarRules()
add_question, add_assertion = partial(RULES.add, "question"), partial(RULES.add, "assertion")

type _Aspects = tuple[str, ...]


@rule("assertion", "<one> <predicate>", cost=0.5)
@rule("question", "is not <one> <property> | is it <anchor> <_that> <predicate>", cost=1)
def _test_object(one: Node, quality: Property) -> Node | None:
    singleton = call("just", one)
    if quality.is_pairwise or len(split_conjuncts(quality.node)) > 1:
        return None
    # Only this object's attributes are read, unless it is ranked against others.
    objects = quality.apply(ONES if quality.ranked else SCENE if quality.anchored else singleton)
    return call("member", one, substitute(objects, {OTHER: singleton, MAYBE_OTHER: singleton}))


@rule("assertion", "<group> [all | both] <predicate>", cost=0.5)
@rule("statement", "<group> are (all | both | each) <property>", cost=0.5)
def _test_all(group: Node, quality: Property) -> Node | None:
    if quality.node.name == "intersect" and quality.node.args[1] == call("near", GAP):
        return call("all", group, quality.apply(group))
    if quality.is_pairwise:
        if group.name == "some" and group.args[0] != SCENE and quality.node.name == "identical":
            group = call("exactly", group.args[0], 2, span=group.span)
        is_pair = group.name == "exactly" and group.args[1].name == "2"
        return call("all", group, quality.apply(group)) if is_pair else None
    return call("all", group, quality.apply(SCENE if quality.ranked else group))


@rule("question", "<_be> all [of] [<_the>] <kind:plural> <property:is_disjunction>", spanned=True, cost=-0.75)
def _test_all_disjunction(span: Span, kind: Nominal, quality: Property) -> Node | None:
    """Parse "are all ... cubes or spheres" as a yes-or-no question, not as a choice."""
    return _test_all(call("some", kind.objects, span=span), quality)


@rule("assertion", "[both | either] <one> <joiner> <one> [both] <predicate>", cost=1)
@rule("statement", "[both | either] <one> <joiner> <one> are both <property>", cost=1)
def _test_pair(first: Node, joiner: str, second: Node, quality: Property) -> Node | None:
    if quality.node.args[1:] == (call("near", GAP),):
        return call("member", first, call("near", call("just", second)))
    if quality.node.name == "identical":
        return call("exist", quality.apply(make_pair(first, second)))
    return _test_two_objects(first, quality, second, quality, "or" if joiner == "union" else "and")


@rule("question", "<_be> <one> <property> and <one> <property>", cost=2)
def _test_two_objects(one: Node, first: Property, other: Node, second: Property, joiner: str = "and") -> Node | None:
    left, right = _test_object(one, first), _test_object(other, second)
    return left and right and call(joiner, left, right)


RULES.add("statement", "not <group> <predicate>", lambda *args: (test := _test_all(*args)) and call("not", test))
add_question("<_do> <one> not <action>", lambda one, quality: _test_object(one, quality.negate()), cost=0.5)
add_assertion("<one> {is} <described>", "member($1, just($2))", cost=2)
RULES.add("statement", "<_a> <kind> is <described>", "member($2, $1)", cost=0.25)
add_assertion("<one> {is} the only <kind>", "and(member($1, $2), equal_integer(count($2), 1))")
add_assertion("only <things> <predicate>", "and(exist($2($1)), all($2(scene), $1))")
RULES.add("tally", "(only | nothing (but | <_except>)) <kinds:plural> | <kinds:plural> only", "all(some(scene), $1)")
RULES.add("_lined_up", "[all] (lined up | aligned | [lined up | arranged] in a [straight] (line | row))")
add_question("<_are> <group> <_lined_up>", "all($1, aligned($1))")

# Distances and directions

RULES.add_choices("distance", {"nearest": "<_nearer> to", "farthest": "<_farther> [away] from"})
add_assertion("<one> {is} <distance> <anchor> than <one> [is]", "not(member($4, $2(union(just($1), just($4)), $3)))")
_COMPARE_ANCHORS = "not(member($4, $2(union(just($3), just($4)), $1)))"
add_assertion("<one> {is} <distance> <anchor> than [it is] (to | from) <anchor>", _COMPARE_ANCHORS)
RULES.add("direction", "[<_toward>] <side> [[hand] side] [of] | <relation>")
_CHOOSE_RELATION = "choose(member($1, relate($4, $2)), $2, member($1, relate($4, $3)), $3)"
add_question("is <one> <direction> or [the] <direction> <anchor>", _CHOOSE_RELATION, cost=-1)
_CHOOSE_SIZE = "choose(member($1, larger(just($2))), larger, member($1, smaller(just($2))), smaller)"
add_question("is <one> (<_larger> or <_smaller> | <_smaller> or <_larger>) than <anchor>", _CHOOSE_SIZE, cost=-1)


@rule("question", "where is <one> [<_toward>] <side> or [<_toward> | the] <side> [<_of_it>]")
@rule("question", "is <one> <_toward> <side> [side] or [<_toward> | the] <side> [<_of_it>]", cost=-1)
@rule("question", "(on | in) <_what_side> is <one> | <_what_side> is <one> (on | in)")
def _choose_side(one: Node, first: str = "left", second: str = "right") -> Node:
    tests = (call("member", one, call("side", side)) for side in (first, second))
    return call("choose", next(tests), first, next(tests), second)


RULES.add("_what_side", "<_what> (side | half) [of <_image>]")

# Equal and different attributes. `owned` is an object and some of its attributes: "the color of the cube".

RULES.add("alike", "[all | both] [<_made> | <_have>] (<_same> [(type | kind) of] | [only | just] one) <aspects>")
RULES.add("alike", "[all | both] ((identical | equal | <_same> | match) in | share [<_a>]) <aspects>")
RULES.add("alike", "[all | both] have [<_a>] <aspects> in common | <alike> as <_each_other>")
RULES.add("unlike", "[all] [<_made> | <_have>] [<_a>] different <aspect> | (differ | different) in <aspect>")
RULES.add("partner", "<one> | <bare_one>")
RULES.add("compared", "<group>")
RULES.add("compared", "<one> and <partner>", lambda a, b: make_pair(a, substitute(b, {OTHER: call("just", a)})))
RULES.add("owned", "its <aspects>", lambda aspects: (IT, aspects))
RULES.add("owned", "<one> 's <aspects>", lambda one, aspects: (one, aspects))
RULES.add("owned", "the <aspects> of <one>", lambda aspects, one: (one, aspects))
RULES.add("other_owned", "[that of] <one> | <one> 's", lambda one: (one, None))


@rule("question", "<_be> <owned> (<value> | [<_a>] <noun_value>)")
def _test_value(owned: tuple[Node, _Aspects], value: ValueSet) -> Node | None:
    return _test_object(owned[0], value.to_property()) if owned[1] == (value.attribute,) else None


@rule("question", "<_are> <one> and <partner> <alike>")
@rule("statement", "<one> and <one> [are] <alike>")
def _test_equal(first: Node, second: Node, aspects: _Aspects) -> Node:
    second = substitute(second, {OTHER: call("just", first)})
    return conjoin_tests(call(f"equal_{x}", call(f"query_{x}", first), call(f"query_{x}", second)) for x in aspects)


@rule("question", "(<_be> <owned> (<_same> | identical | equal) <_as> | does <owned> match) (<owned> | <other_owned>)")
def _test_equal_owned(first: tuple[Node, _Aspects], second: tuple[Node, _Aspects | None]) -> Node | None:
    return _test_equal(first[0], second[0], first[1]) if second[1] in (None, first[1]) else None


@rule("question", "<_are> <group> <alike>")
@rule("statement", "<group> [are] <alike>")
def _test_all_equal(group: Node, aspects: _Aspects) -> Node:
    return conjoin_tests(call("equal_integer", call(f"distinct_{name}", group), 1) for name in aspects)


@rule("question", "<_are> the <quality> and [the] <quality> <nominal:singular> <alike>", spanned=True, cost=0.5)
def _test_elided_equal(span: Span, first: Property, second: Property, kind: Nominal, aspects: _Aspects) -> Node:
    return _test_equal(first.select_one(kind.objects, span), second.select_one(kind.objects, span), aspects)


@rule("question", "<_are> <things> and <things> <alike>", cost=1)
def _test_groups_equal(first: Node, second: Node, aspects: _Aspects) -> Node:
    return _test_all_equal(call("union", first, substitute(second, {OTHER: first})), aspects)


add_question("is <value> <owned>", lambda value, owned: _test_value(owned, value))
add_question("<_are> <one> <alike> <_as> <one>", lambda a, aspects, b: _test_equal(a, b, aspects))
add_question("<_are> <things> <alike> <_as> <group>", lambda a, aspects, b: _test_groups_equal(a, b, aspects), cost=1)
add_question("<_be> the <aspects> of <compared> <_same>", lambda aspects, group: _test_all_equal(group, aspects))
add_assertion("<compared> {<_are>} not <alike>", lambda *args: call("not", _test_all_equal(*args)))
add_question("<_are> <compared> <unlike>", _ALL_DISTINCT := "equal_integer(distinct_$2($1), count($1))")
RULES.add("statement", "<compared> [are] <unlike>", _ALL_DISTINCT)
RULES.add("one_of_all", "<one>", "union(scene, just($1))")
add_question("<_are> <one_of_all> <alike> <_as> <_rest>", _test_all_equal, cost=1)
RULES.add("any_two", "(any [two] | two | a pair [of]) <counted>", "$1")


@rule("question", "<_are> <any_two> <alike>", "<_be> there <any_two> [<_that> [<_be>] | with | of] <alike>", cost=-0.25)
def _test_any_equal(objects: Node, aspects: _Aspects) -> Node | None:
    """Compare `objects` with each other, unless they are "other" objects, which are compared with the topic."""
    if substitute(objects, {OTHER: None}) != objects:
        return None
    if objects.name.startswith("repeated_"):
        aspects, objects = (*aspects, objects.name.removeprefix("repeated_")), objects.args[0]
    return call("exist", call(f"repeated_{'+'.join(aspects)}", objects))


add_question("are [there] any <aspects> (repeated | the same)", partial(_test_any_equal, SCENE))
add_question("are there any (repeated | same) <aspects>", partial(_test_any_equal, SCENE), cost=1)
add_question("are [there] any <aspects> repeated (among | in) <things>", lambda a, b: _test_any_equal(b, a))
