"""Questions and statements that compare a count with a number or with another count."""

from functools import partial

from scenelogic.english.gaps import ONES, OTHER, substitute
from scenelogic.english.meanings import SCENE, Nominal, Property, call
from scenelogic.english.programs import compare_count
from scenelogic.english.questions.counting import attach_extraposed, select_in_scene
from scenelogic.english.rules import GrammarRules
from scenelogic.language.tree import Node

rule = RULES = GrammarRules()
add_question, add_assertion, add_tally = (partial(RULES.add, head) for head in ("question", "assertion", "tally"))

RULES.add("order", "more | greater | larger | bigger | higher", "greater_than")
RULES.add("order", "fewer | less | smaller | lower", "less_than")
RULES.add("versus", "<order> than")
RULES.add("versus", "equal to | <_same> as", "equal_integer")
RULES.add("amount", "<limit>")
RULES.add("amount", "<number>", lambda number: ("equal_integer", number), cost=0.0625)
RULES.add("amount", "over <number>", lambda number: ("greater_than", number))
RULES.add("amount", "under <number>", lambda number: ("less_than", number))
RULES.add("amount", "[only | just] a single", ("equal_integer", 1))
RULES.add("amount", "a (pair | couple) of", ("equal_integer", 2))
RULES.add("amount", "multiple | several", ("at_least", 2))
RULES.add("_number_of", "[total] (number | amount | count | quantity | numbers | amounts) of [the]")
RULES.add("total", "the <_number_of> <kinds>")


@rule("question", "<_is_there> <amount> <kinds> | <_be> <amount> <kinds> <_here>")
@rule("stock", "<amount> <kind>")
# As a subject, a bare "one" means at least one, so that parse must cost less.
@rule("assertion", "<amount> <counted> <predicate>", cost=0.625)
def _test_amount(amount: tuple[str, int], kind: Nominal, quality: Property | None = None) -> Node | None:
    is_pairwise = any(modifier and modifier.is_pairwise for modifier in (kind.rank, quality))
    if is_pairwise and amount not in (("at_least", 2), ("greater_than", 1)):
        return None
    objects = select_in_scene(kind, quality)
    return objects and compare_count(amount, objects)


add_question("<_be> <amount> <counted> <property> <clause>", attach_extraposed(_test_amount), cost=1.625)
add_assertion("<total> {<_be>} <amount>", lambda kind, amount: _test_amount(amount, kind))
add_question("<_is_there> <amount> of <group>", compare_count, cost=1)
add_question("<_is_there> <amount> <variety>", lambda n, name: compare_count(n, SCENE, f"distinct_{name}"), cost=0.5)
RULES.add_choices("share", {"greater_than": "most | (the | a) majority | over half", "equal_integer": "[exactly] half"})
RULES.add("share", "<versus> half")
add_assertion("<share> ([of] <group> | <kind>) <predicate:!ranked>", "$1(count($3($2)), count(without($2, $3($2))))")
add_assertion("all but <number> (of <group> | <kind>) <predicate>", "equal_integer(count(without($2, $3($2))), $1)")
add_assertion("<group> <predicate> (except [for] | but) <number>", "equal_integer(count(without($1, $2($1))), $3)")

# Two counts. A `tally` is a noun phrase that compares them, and a `rival` is the second noun, which may be elided.


def _combine_counts(operator: str, first: Nominal, second: Nominal) -> Node:
    """Apply `operator` to the counts of `first` and `second`, resolving "ones" and "other" in `second`."""
    second_objects = substitute(second.objects, {ONES: first.noun, OTHER: first.objects})
    return call(operator, call("count", first.objects), call("count", second_objects))


def _subtract_counts(order: str, first: Nominal, second: Nominal) -> Node:
    """Return the amount by which `first` is more than `second`, or less if `order` is "less_than"."""
    counts = _combine_counts("minus", first, second).args
    return Node("minus", counts if order == "greater_than" else counts[::-1])


_test_equal, _test_more, _test_fewer, _subtract = (
    partial(_combine_counts, operator) for operator in ("equal_integer", "greater_than", "less_than", "minus")
)
RULES.add("_than", "(than | then | that) [there are | there]")
RULES.add("_equal", "(<_same> | [an | any] (equal | even)) <_number_of>")
RULES.add("rival", "<kinds>")
RULES.add("rival", "<simple:attribute> | <simple:anchored>", lambda x: Nominal(x.apply(ONES), ONES, True), cost=1)
RULES.add("other_total", "(the <_number_of> | that of) <kinds>")
add_question("<_is_there> <tally>")
RULES.add("statement", "there <_be> <tally>")
add_tally("(<order> <kinds> [<_here>] | <_a> <order> <_number_of> <kinds>) <_than> <rival>", _combine_counts)
add_tally("at least as many <kinds> as <kinds>", partial(_combine_counts, "at_least"))
add_tally("<_equal> <kinds> (and | to | as [there are]) [of | the <_number_of>] <rival>", _test_equal)
add_tally("[just | exactly] as many <kinds> as [there are] <rival>", _test_equal)
add_assertion("<total> {<_be>} <versus> (<other_total> | [the] <kinds>)", lambda a, x, b: _combine_counts(x, a, b))
RULES.add("_unequal", "different (from | than | to) | not equal to")
add_question("<_be> <total> <_unequal> <total>", lambda first, second: call("not", _test_equal(first, second)))
add_question("<_be> <total> and [the <_number_of>] <kinds> (equal | <_same>)", _test_equal)
add_question("does <total> (equal | match) <other_total>", _test_equal)
add_question("do [the] <kinds> outnumber [the] <kinds> | does <total> exceed <other_total>", _test_more)
RULES.add("statement", "[the] <kinds> outnumber [the] <kinds>", _test_more)
add_assertion("[the] <kinds> {are} more <_frequent> than [the] <kinds>", _test_more)
add_question("are [the] <kinds> (fewer [in number] | less <_frequent> | rarer) than [the] <kinds>", _test_fewer)
add_question("how many <order> <kinds> [<_there>] <_than> <rival> [<_there>]", _subtract_counts)
add_question("by how many do [the] <kinds> outnumber [the] <kinds>", _subtract)
add_question("([what is] <total> | how many <kinds>) minus [the [<_number_of>]] <rival>", _subtract)
add_question("[what is] <total> plus <total>", "minus(count($1), minus(0, count($2)))")
RULES.add("surplus", "<order> <kinds> <_than> <rival>", _subtract_counts)
add_tally("<number> <surplus>", "equal_integer($2, $1)")
RULES.add("_difference", "the difference (between the <_number_of> | in (number | count) between [the])")
add_question("what is <_difference> <kinds> and [the [<_number_of>]] <kinds>", partial(_combine_counts, "difference"))


@rule("tally", "<order> <adjective> than <adjective> <nominal>")
def _compare_adjectives(order: str, first: Property, second: Property, kind: Nominal) -> Node | None:
    one, other = kind.modify(first), kind.modify(second)
    return _combine_counts(order, one, other) if one and other else None


_test_equal_adjectives = partial(_compare_adjectives, "equal_integer")
add_tally("<_equal> <adjective> (and | to) <adjective> <nominal>", _test_equal_adjectives)
add_question("<_be> the <_number_of> <adjective> and <adjective> <nominal> (equal | <_same>)", _test_equal_adjectives)
RULES.add("factor", "twice", 2)
RULES.add("factor", "<number> times", lambda number: number if 2 <= number <= 10 else None)


@rule("tally", "[exactly | <versus>] <factor> as many <kinds> as [there are] <rival>")
def _test_multiple(order: str | None, factor: int, first: Nominal, second: Nominal) -> Node:
    remainder, unit = _subtract(first, second).args
    for _ in range(factor - 1):
        remainder = call("minus", remainder, unit)
    return call(order or "equal_integer", remainder, unit)


add_tally("half as many <kinds> as [there are] <kinds>", lambda a, b: _test_multiple(None, 2, b, a))

# Parity, and choices between two sets

add_tally("an even number of <kinds>", "is_even(count($1))", cost=0.5)
add_tally("an odd number of <kinds>", "not(is_even(count($1)))", cost=0.5)
add_question("is <total> even", "is_even(count($1))")
add_question("is <total> odd", "not(is_even(count($1)))")
RULES.add("parity", "is there an <_even_or_odd> number of <kinds> | is <total> <_even_or_odd>", "is_even(count($1))")
RULES.add("_even_or_odd", "even or odd | odd or even")
add_question("<parity>", "choose($1, even, not($1), odd)")


@rule("question", "<_is_there> (more or (fewer | less) | (fewer | less) or more) <kinds> <_than> <rival>")
def _choose_order(first: Nominal, second: Nominal) -> Node:
    return call("choose", _test_more(first, second), "more", _test_fewer(first, second), "fewer")


def _get_filters(objects: Node) -> dict[str, str]:
    if not objects.name.startswith("filter_"):
        return {}
    return {**_get_filters(objects.args[0]), objects.name.removeprefix("filter_"): objects.args[1].name}


RULES.add("majority", "(<_is_there> | <_be>) <order> | <_what> (<_be> there <order> of | <_be> <order> <_frequent>)")


@rule("question", "<majority> <kind> or [more | fewer | less] <rival>")
def _choose_majority(order: str, first: Nominal, second: Nominal) -> Node | None:
    """Answer with a value that distinguishes the chosen set from the other. Return None if either set has none."""
    sets = first.objects, substitute(second.objects, {ONES: first.noun})
    left, right = map(_get_filters, sets)
    differing = [name for name in left if name in right and left[name] != right[name]]
    if len(differing) == 1 and order == "greater_than":
        return call(f"commonest_{differing[0]}", call("union", *sets))
    labels = [[value for name, value in a.items() if b.get(name) != value] for a, b in ((left, right), (right, left))]
    test = call(order, call("count", sets[0]), call("count", sets[1]))
    return call("choose", test, labels[0][-1], Node(order, test.args[::-1]), labels[1][-1]) if all(labels) else None


@rule("question", "<majority> <quality> or <quality> <kind>")
def _choose_by_quality(order: str, first: Property, second: Property, kind: Nominal) -> Node | None:
    one, other = kind.modify(first), kind.modify(second)
    return _choose_majority(order, one, other) if one and other else None


RULES.add_choices("more", {"greater_than": "more | most"})
add_question("<_be> <more> <counted> <simple> or <simple>", lambda x, kind, a, b: _choose_by_quality(x, a, b, kind))
