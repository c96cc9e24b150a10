"""Descriptions of a scene as boolean programs: quantifiers, alternatives, exceptions and parts of a group."""

from functools import partial, reduce
from typing import NamedTuple

from scenelogic.english.gaps import EACH, MAYBE_OTHER, ONES, has_gaps, substitute
from scenelogic.english.meanings import Nominal, Property, call, restrict_to
from scenelogic.english.modifiers import can_modify, is_vacuous
from scenelogic.english.programs import compare_count, conjoin_tests, resolve_each, split_conjuncts
from scenelogic.english.rules import GrammarRules
from scenelogic.language.tree import Node

rule = RULES = GrammarRules()
add_fact, add_part = partial(RULES.add, "fact"), partial(RULES.add, "part")

_AT_LEAST_ONE = ("at_least", 1)


class Subgroup(NamedTuple):
    """How many of a group satisfy `quality`.

    An `amount` of None means all that `selector` picks or, with no selector, all that no earlier subgroup covers.
    """

    amount: tuple[str, int] | None
    quality: Property
    selector: Property | None = None


@rule("description", "[<_opening>] [<_opening>] <facts> [<_here>]")
def _close_description(test: Node) -> Node | None:
    """Fill the gaps of `test`. Unlike in a question, "they" has no default: it may refer to an earlier sentence."""
    program = substitute(resolve_each(test), {MAYBE_OTHER: None})
    return None if has_gaps(program) else program


RULES.add("_opening", "[<_a>] <_image> (of | with | showing | containing | where | in which) | there <_be>")
RULES.add("_opening", "<_image> (has | shows | contains | includes)")
RULES.add("_opening", "<_image> (should | must) (have | show | contain | include)")
RULES.add("_opening", "there (should | must) be | (make sure | ensure) [that] | i (want | need | would like) [to see]")
RULES.add("_opening", "[please] (draw | show | generate | create | render | include | add | put | place | give) [me]")
RULES.add("_opening", "<_a> (mix | mixture | variety | collection | group | set) of")
add_fact("<statement> | <stock> | <tally> | <alternatives>")
RULES.add("facts", "<fact>")
RULES.add("facts", "<fact> (and | but | while | whereas) <facts>", "and($1, $2)", cost=0.125)
RULES.add("facts", "<stock> <facts>", "and($1, $2)", cost=1)
RULES.add("facts", "<stock> with <fact>", lambda a, b: call("and", a, b) if b.name == "not" else None, cost=1)
add_fact("<kinds:plural>", lambda kind: conjoin_tests(call("exist", x) for x in split_conjuncts(kind.objects)), 0.5)


@rule("fact", "[there <_be>] no <kinds> <_except> <_a> <kind>", cost=-0.5)
def _test_only_exception(kind: Nominal, exception: Nominal) -> Node:
    excepted = substitute(exception.objects, {ONES: kind.objects})
    return call("and", call("exist", excepted), call("not", call("exist", call("without", kind.objects, excepted))))


@rule("fact", "[there <_be>] <amount> <kind> (and | but) <amount>")
def _test_two_bounds(first: tuple[str, int], kind: Nominal, second: tuple[str, int]) -> Node | None:
    if "equal_integer" in (first[0], second[0]):
        return None
    return conjoin_tests(compare_count(amount, kind.objects) for amount in (first, second))


@rule("property", "not <simple> and <simple>")
def _negate_both(first: Property, second: Property) -> Property | None:
    """Add the wide-scope parse of "not large and blue", so that a scene on which the two differ gives no verdict."""
    combined = None if first.attribute == second.attribute is not None else first.conjoin(second)
    return combined and combined.negate()


RULES.add("_of_them", "of (them | which | these | those)")
RULES.add("portion", "<amount> <_of_them>", cost=0.125)
RULES.add("portion", "one <_of_them>", _AT_LEAST_ONE)
RULES.add("portion", "(none | neither) [<_of_them>]", ("equal_integer", 0))
RULES.add("said", "<predicate> | [being] <property>")
add_part("<portion> <said>", Subgroup)
add_part("the <adjective:ranked> [one] [<_of_them>] <said>", lambda best, said: Subgroup(None, said, best))
# After "and", a bare number starts another group: "two large cubes and two small".
RULES.add("bare_part", "<amount> (<said> | <quality> ones)", Subgroup)
RULES.add("bare_part", "another <said> | (<_a> | one) <quality> one", partial(Subgroup, _AT_LEAST_ONE))
RULES.add("any_parts", "<parts> | <bare_parts>")
add_part("(the (other [one] | others | rest) | (all | both | each) [<_of_them>]) <said>", partial(Subgroup, None))
add_part("including <_a> <kind>", lambda kind: Subgroup(_AT_LEAST_ONE, restrict_to(kind.objects, anchored=False)))
for _head in ("part", "bare_part"):
    RULES.add(f"{_head}s", f"<{_head}> [[and | but | while] <any_parts>]", lambda first, rest: (first, *(rest or ())))


@rule("fact", "[there <_be>] <amount> <kind:plural> (and <parts> | [with] <any_parts>)", cost=-0.5)
def _test_subgroups(amount: tuple[str, int], kind: Nominal, subgroups: tuple[Subgroup, ...]) -> Node | None:
    """Parse "four cubes, two of them metal and the rest rubber"."""
    if any(is_vacuous(subgroup.quality, kind) for subgroup in subgroups):
        return None
    group = remaining = kind.objects
    tests = [compare_count(amount, group)]
    for subgroup in subgroups:
        if subgroup.amount is None:
            members = subgroup.selector.apply(group) if subgroup.selector else remaining
            tests.append(call("all", members, subgroup.quality.apply(group)))
        else:
            tests.append(compare_count(subgroup.amount, subgroup.quality.apply(group)))
            remaining = subgroup.quality.negate().apply(remaining)
    return conjoin_tests(tests)


RULES.add("first_amount", "<amount> | <_a>", lambda amount: amount or _AT_LEAST_ONE)


@rule("fact", "[there <_be>] <first_amount> <kind> (and | but) <bare_parts>")
@rule("fact", "[there <_be>] <first_amount> <kind> <bare_parts>", cost=0.5)
def _test_further_groups(amount: tuple[str, int], kind: Nominal, groups: tuple[Subgroup, ...]) -> Node | None:
    """Parse "two cubes on the left and two on the right", where later groups repeat only the noun."""
    tests = [compare_count(amount, kind.objects)]
    for group in groups:
        if group.amount is None or kind.objects == kind.noun:
            return None
        tests.append(compare_count(group.amount, group.quality.apply(kind.noun)))
    return conjoin_tests(tests)


RULES.add("sequence", "<_a> <kind> [[and] [then] <sequence>]", lambda kind, rest: (kind.objects, *(rest or ())))
RULES.add("ordering", "[in order] from <side> to <side>", lambda start, end: end if start != end else None)


@rule("fact", "<ordering> [there <_be>] <sequence>", cost=-0.5)
def _test_order(direction: str, sequence: tuple[Node, ...]) -> Node:
    last = reduce(lambda prior, objects: call("intersect", objects, call("relate_any", prior, direction)), sequence)
    return call("exist", last)


add_fact("<sequence> <ordering>", lambda sequence, direction: _test_order(direction, sequence), cost=-0.5)
RULES.add("counter", "[different] <attributes>", "distinct_{}".format)
add_fact("<kinds> (in | of) <amount> <counter>", lambda kind, amount, name: compare_count(amount, kind.objects, name))
RULES.add("_of", "of | in | with | [<_that>] <_have> | <_that> <_be> | <_made>")
RULES.add("same_aspect", "[all | both] <_of> (<_same> | matching | equal) <aspect> | [all | both] <_same> <aspect>")
RULES.add("different_aspect", "[all | each] [<_of>] [<_a>] different <aspect>")


@rule("fact", "[there <_be>] <number> <kind> <same_aspect>", cost=-0.5)
def _test_equal_values(number: int, kind: Nominal, aspect: str) -> Node:
    """Allow further objects only if `number` is 2, as `repeated` cannot distinguish one large group from several."""
    if number == 2:
        return call("exist", call(f"repeated_{aspect}", kind.objects))
    return call("equal_integer", call(f"distinct_{aspect}", call("exactly", kind.objects, number)), 1)


@rule("fact", "[there <_be>] <number> <kind> <different_aspect>", cost=-0.5)
def _test_distinct_values(number: int, kind: Nominal, aspect: str) -> Node:
    counters = "count", f"distinct_{aspect}"
    return conjoin_tests(compare_count(("equal_integer", number), kind.objects, name) for name in counters)


RULES.add("_adjacent", "[<_placed>] (side by side | close together | <_near> <_each_other>)")
for _relation, _test in {
    "<different_aspect>": "and(and(exist($1), exist($2)), greater_than(distinct_$3(union($1, $2)), 1))",
    "<same_aspect>": "any($1, matching_$3($2))",
    "<_adjacent>": "any($1, near($2))",
}.items():
    add_fact(f"[there <_be>] <_a> <kind> and <_a> <kind> {_relation}", _test, cost=-0.5)
_SOLE_OBJECT = "and(exist($1), equal_integer(count(scene), 1))"
add_fact("(only | just | nothing but) <_a> <kind> | <_a> <kind> (alone | by itself | on its own)", _SOLE_OBJECT)


@rule("fact", "<_a> <kind> <property:attribute>", cost=1)
def _test_quality(kind: Nominal, quality: Property) -> Node | None:
    """Parse "a cylinder, either yellow or purple"."""
    fits = quality.node.name != EACH and can_modify(quality, kind)
    return call("exist", quality.apply(kind.objects)) if fits else None
