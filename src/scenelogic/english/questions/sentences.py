"""Whole sentences: a question, optionally after a topic that "it" or "they" refers to."""

from functools import partial

from scenelogic.english.gaps import IT, MAYBE_OTHER, ONES, OTHER, THEY, TOPIC, bind_gaps, has_gaps, substitute
from scenelogic.english.meanings import SCENE, Nominal, Property, call, restrict_to
from scenelogic.english.modifiers import is_implied, restrict_question
from scenelogic.english.nouns import refer_to_group
from scenelogic.english.programs import resolve_each
from scenelogic.english.rules import GrammarRules
from scenelogic.language.tree import Node, Span

rule = RULES = GrammarRules()
add_question = partial(RULES.add, "question")

RULES.add("_there", "<_be> there | <_be> <_here> | <_here> | exist | appear | do (we | you | i) have | do (we | i) see")
RULES.add("_there", "does <_image> (contain | have | show | include)")
RULES.add("_courtesy", "please | for me [please] | thanks | thank you | overall | combined")
RULES.add("_courtesy", "together | exactly | too | as well | at all | in it | yes or no")
RULES.add("_tag", "[is that] (right | correct | true [or false])")
RULES.add("_tag", "(is | does) [not] (it | there) | (are | do) [not] (they | there)")
add_question("<question> (<_here> | <_courtesy>)")
RULES.add("_is_it_true", "is it (true | correct | the case) | true or false | would you say | do you think")
RULES.add("_is_it_true", "am i (right | correct) [in (saying | thinking)]")
add_question("<_is_it_true> [that] <statement> | <_tell> (if | whether | that) <statement> [or not]")
add_question("<statement> <_tag>", cost=2)
add_question("<statement>", cost=4)


@rule("sentence", "[<_request>] [<_tell>] [<_here> | overall | exactly] <question>")
def _close_program(question: Node) -> Node | None:
    """Fill the gaps that have defaults. Return None if a pronoun is left without an antecedent."""
    program = substitute(resolve_each(question), {THEY: call("some", SCENE), MAYBE_OTHER: None})
    if not has_gaps(program):
        return program
    # In "is the cube larger than the sphere behind it", the first complete noun phrase is the antecedent.
    references = [(path, node) for path, node in program.walk() if node.name == "unique"]
    antecedent = next((node for _, node in references if not has_gaps(node)), None)
    if antecedent is None:
        return None
    for path, node in references[:0:-1]:
        program = program.replace_subtree(path, substitute(node, {IT: antecedent, OTHER: call("just", antecedent)}))
    if not (program.name == "member" and program.args[0] in (antecedent, IT)):
        program = substitute(program, {IT: antecedent})
    return None if has_gaps(program) else program


# The type checker rejects this unless both questions are boolean.
RULES.add("sentence", "<question> and <question>", lambda *questions: _close_program(call("and", *questions)), cost=2)

# Modifiers that are detached from the noun that the question is about


@rule("question", "<exception> <question>", cost=0.25)
def _apply_exception(exception: Property, question: Node) -> Node | None:
    return restrict_question(substitute(question, {OTHER: None, MAYBE_OTHER: None}), exception)


add_question("<question> <exception>", lambda question, exception: _apply_exception(exception, question), cost=0.5)


@rule("sentence", "[(looking | counting) [only]] <place> <question>", cost=0.5)
def _restrict_subject(modifier: Property, question: Node) -> Node | None:
    program = restrict_question(question, modifier)
    return program and _close_program(program)


RULES.add("_remove", "remove | removed | (take | took) (away | out)")
RULES.add("_remove", "(pick | picked) up | ignore | ignored | (get | got) rid of")
RULES.add("_removed", "(is | are | was | were) (removed | taken (away | out) | gone)")
RULES.add("_remain", "[would | will] (remain | be (left | there) | there be)")
RULES.add("_remain", "remains | (is | are) (left [over] | remaining)")
RULES.add("removal", "(if (you | i | we) <_remove> | after removing | without) <things> | if <things> <_removed>")


@rule("question", "<removal> how many <counted> <_remain>")
def _count_remaining(removed: Node, kind: Nominal) -> Node:
    return call("count", call("without", kind.objects, substitute(removed, {ONES: kind.noun})))


add_question("<removal> how many <_remain>", "count(without(scene, $1))")
add_question("<removal> <what> <_remain>", "list_$2(without(scene, $1))")
add_question("how many <counted> <_remain> <removal>", lambda kind, removed: _count_remaining(removed, kind))
add_question("<removal> <question>", lambda gone, x: _apply_exception(restrict_to(gone).negate(), x), cost=0.5)

# Topics


@rule("topic", "(<_a> | one | only one | another) <kind:singular>", spanned=True)
@rule("introduced", "(<_a> | one | only one) <kind:singular> <predicate>", spanned=True)
def _introduce_topic(span: Span, kind: Nominal, predicate: Property | None = None) -> Node | None:
    objects = kind.select(predicate)
    return objects and substitute(call("unique", objects, span=span), {MAYBE_OTHER: None})


@rule("introduced_group", "[only | exactly] <number> <counted> <predicate>", spanned=True)
def _introduce_group(span: Span, number: int, kind: Nominal, predicate: Property) -> Node | None:
    objects = kind.select(predicate) if kind.plural and number > 1 else None
    return objects and call("exactly", objects, number, span=span)


rule("topics", "[[only | exactly] <number> | some | several] <kind>", spanned=True)(refer_to_group)
RULES.add("_attend", "[take a] look at | looking at | find | consider | take | locate | notice | (focus | focusing) on")
RULES.add("_only", "<_attend> [only] | counting [only | just] | just | considering [only]")
RULES.add("_attend", "[do you] see | regarding | as for | think about")
RULES.add("_presenting", "[if] there <_be> | (i | you | we) [can] see")
RULES.add("_presenting", "<_image> (has | shows | contains) | <_attend>")


@rule("sentence", "(is there | can you (find | see)) <topic> [and] [if so] <question>")
@rule("sentence", "(<introduced> | [<_attend>] <one> [and] [<_tell>] | <_presenting> <topic> [and]) <question>")
def _bind_topic(topic: Node, question: Node) -> Node | None:
    """Bind the pronouns of `question` to `topic`. Return None if there are none, as `topic` would be dropped."""
    fillers = dict.fromkeys((OTHER, MAYBE_OTHER, TOPIC), call("just", topic)) | {IT: topic}
    return _bind_references(question, fillers, topic)


@rule("sentence", "<_presenting> <topics> <question>", "[of | among | out of | between | <_attend>] <group> <question>")
@rule("sentence", "<introduced_group> <question>", cost=1)
def _bind_plural_topic(topic: Node, question: Node) -> Node | None:
    return _bind_references(question, dict.fromkeys((THEY, ONES, OTHER, MAYBE_OTHER, TOPIC), topic), topic)


def _bind_references(question: Node, fillers: dict[Node, Node], topic: Node) -> Node | None:
    """Fill the pronouns of `question` or, if it has none, its repetition of `topic`: "a red cube ... that cube"."""
    if program := bind_gaps(question, fillers):
        return _close_program(program)
    for path, node in question.walk():
        is_same_number = node.name == topic.name or (node.name, topic.name) == ("some", "exactly")
        if is_same_number and node.args and is_implied(node.args[0], topic):
            return _close_program(question.replace_subtree(path, topic))
    return None


@rule("sentence", "(of | among | amongst | out of | <_only>) <things> <question>", cost=1)
def _restrict_to_group(group: Node, question: Node) -> Node | None:
    """Parse "among the cubes, which is the leftmost", where no pronoun refers to `group`."""
    if group.name == "just":
        return None
    program = bind_gaps(question, {THEY: group, ONES: group})
    return _close_program(program) if program else _restrict_subject(restrict_to(group), question)


@rule("sentence", "one of <group> <predicate> <question>", spanned=True)
def _bind_member(span: Span, group: Node, predicate: Property, question: Node) -> Node | None:
    """Parse "one of the spheres is purple; what color is the other"."""
    member = call("unique", predicate.apply(group), span=(span[0], span[0] + len("one")))
    return _bind_topic(member, substitute(question, {ONES: group}))
