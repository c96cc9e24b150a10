"""Questions and statements about whether objects exist."""

from dataclasses import replace
from functools import partial

from scenelogic.english.gaps import IT, MAYBE_OTHER, OTHER, bind_gaps
from scenelogic.english.meanings import SCENE, Nominal, Property, call
from scenelogic.english.programs import conjoin_tests, split_conjuncts, unwrap_some
from scenelogic.english.questions.counting import attach_extraposed, select_in_scene
from scenelogic.english.rules import GrammarRules
from scenelogic.language.tree import Node

rule = RULES = GrammarRules()
add_question, add_statement = partial(RULES.add, "question"), partial(RULES.add, "statement")

_ANYTHING = Nominal(SCENE, SCENE, plural=False)


def _quantify_group(group: Node, plural: bool = True) -> Nominal:
    return Nominal(unwrap_some(group), SCENE, plural)


RULES.add("_is_there", "<_be> not there | is this <_a> <_image> (of | with)")
RULES.add("_some", "<_any> | at least one")
RULES.add("some", "[<_some> | both] <kinds>")
RULES.add("some", "(any | some | one | either | at least one) of <group>", _quantify_group)
RULES.add("some", "another <kind>", lambda kind: replace(kind, other=MAYBE_OTHER if kind.clauses else OTHER))
RULES.add("some", "<_a> <kind> or <_a> <kind>", lambda a, b: Nominal(call("union", a.objects, b.objects), SCENE, False))
RULES.add("some", "<anything> <clause> <clause>", lambda kind, a, b: (x := a.conjoin(b)) and kind.modify(x), cost=1)
RULES.add("some", "<anything>")
RULES.add("some", "<anything> (<clause> | <adjective>)", Nominal.modify)
RULES.add("anything", "anything | something", _ANYTHING)
RULES.add("anything", "(anything | something) else", replace(_ANYTHING, other=OTHER))
RULES.add("anything", "(anything | something) [else] <adjective>", _ANYTHING.modify, cost=0.5)
RULES.add("quantified", "(<_some> | either) <kinds> | one <kind:singular> | <anything> [<_here>]")
RULES.add("quantified", "(any | some) of <group>", _quantify_group)
RULES.add("quantified", "(any | one | either) of <group>", partial(_quantify_group, plural=False))
RULES.add("quantified", "<anything> <clause>", Nominal.modify)


@rule("question", "<_is_there> <some> | <_be> <some> <_here> | <_do> <some> (exist | appear)")
@rule("question", "any <kinds>", cost=1)
@rule("assertion", "<quantified> <predicate>", cost=0.5)
@rule("statement", "there <_be> <some>")
@rule("stock", "<_some> <kind>")
def _test_exists(kind: Nominal, quality: Property | None = None) -> Node | None:
    objects = select_in_scene(kind, quality)
    return objects and conjoin_tests(call("exist", part) for part in split_conjuncts(objects))


add_question("<_be> <quantified> <property> <clause>", attach_extraposed(_test_exists), cost=1.5)
add_statement("there <_be> not <some>", lambda kind: (test := _test_exists(kind)) and call("not", test))
RULES.add("assertion", "((no | neither) <kinds> | (none | neither) of <group>) <predicate>", "not(exist($2($1)))")
RULES.add("assertion", "nothing <predicate>", "not(exist($1(scene)))")
add_question("<_is_there> nothing <clause>", "not(exist($1(scene)))")
add_question("<_is_there> (no <kinds> | nothing)", "not(exist($1|scene))")
add_statement("[there is] nothing <clause>", "not(exist($1(scene)))")

# A `stock` is a noun phrase that asserts how many objects there are.

RULES.add("stock", "nothing <adjective>", "not(exist($1(scene)))")
RULES.add("stock", "(no | not (a single | one)) <kinds>", "not(exist($1))")
RULES.add("stocks", "<stock> ((and | but) <stock> | [and | but] <stocks>)", "and($1, $2)")
RULES.add("alternatives", "[either] <stock> or <stock>", "or($1, $2)")
RULES.add("alternatives", "neither <stock> nor <stock>", "not(or($1, $2))")
add_question("<_is_there> [both] <stocks>", cost=-0.25)
add_question("<_is_there> <alternatives>", cost=0.5)
add_statement("there <_be> (<stock> | <stocks> | <alternatives>)", cost=0.125)
# "Does the sphere have two cubes behind it?"
add_question("<_do> <one> have <stock>", lambda one, test: bind_gaps(test, {IT: one}), cost=1)
