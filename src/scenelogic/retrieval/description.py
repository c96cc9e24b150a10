"""Parses a search description, which is applied to many images, most of which lack the objects that it names."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from scenelogic.english import Parse
from scenelogic.english.statements.parser import parse_prompt
from scenelogic.language import Node, get_query_language
from scenelogic.language.queries import BOOLEAN
from scenelogic.retrieval.claim_programs import ClaimCompiler
from scenelogic.scene import Vocabulary

type Parser = Callable[[str, Vocabulary], Parse]

_PREAMBLE = re.compile(
    r"^\s*((find|show)( me)? |search for )?"
    r"((an? |the |all )?(photo|picture|image|scene)s? "
    r"((of|with|showing|containing|where|in which|that (show|contain|have|has)s?) |(?=without )))?"
    r"(there (is|are) |there's )?",
    re.IGNORECASE,
)


class ParsedDescription(NamedTuple):
    """A boolean program, or else the reason why there is none.

    `notes` report approximate interpretations. `unknown_count` is the number of words that the vocabulary lacks.
    """

    program: Node | None
    failure_reason: str = ""
    corrections: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    unknown_count: int = 0


def remove_preamble(description: str) -> str:
    """Return `description` without words such as "show me photos of", unless nothing else remains."""
    text = _PREAMBLE.sub("", description)
    return text if re.search(r"\w", text) else description


def parse_search_text(description: str, vocabulary: Vocabulary, parser: Parser) -> ParsedDescription:
    """Parse `description` as a question or, failing that, as a statement."""
    text = remove_preamble(description)
    question = _parse_question(text, vocabulary, parser)
    return question if question.program else _parse_statement(text, vocabulary) or question


def _parse_question(text: str, vocabulary: Vocabulary, parser: Parser) -> ParsedDescription:
    language, parses = get_query_language(vocabulary), []
    indefinite = re.sub(r"(?i)^the\s+", "", text)
    for question in dict.fromkeys([f"is there {text}", text, f"is there {indefinite}"]):
        parses.append(parse := parser(question, vocabulary))
        for _, program in parse.readings:
            if language.check(program) == BOOLEAN:
                claim_count = sum(node.name == "member" for _, node in program.walk())
                return ParsedDescription(
                    _relax_definites(program, claim_count == 1), corrections=parse.correction_notes
                )
    if any(parse.readings for parse in parses):
        return ParsedDescription(None, "describe what the images show, or ask something whose answer is yes or no")
    return ParsedDescription(None, parses[0].failure_reason, unknown_count=len(parses[0].unknown))


def _parse_statement(text: str, vocabulary: Vocabulary) -> ParsedDescription | None:
    """Parse `text` as a statement, if `vocabulary` can express all of its claims."""
    parsed = parse_prompt(text, vocabulary)
    # A scene does not say what is "with" what, but two objects that are both required are at least in one image.
    omitted = [
        claim
        for claim in parsed.claims
        if claim.kind == "relation" and claim.wanted == ("with",) and not claim.negated
        if all(parsed.things[id].least for id in claim.things)
    ]
    parsed = replace(parsed, claims=tuple(claim for claim in parsed.claims if claim not in omitted))
    compiler = ClaimCompiler(parsed, vocabulary, [attribute.name for attribute in vocabulary.attributes])
    if parsed.unread or compiler.skipped or compiler.program is None:
        return None
    notes = ("read 'with' as anywhere in the same scene",) * bool(omitted)
    corrections = tuple(f"read {typo!r} as {word!r}" for typo, word in parsed.corrections)
    return ParsedDescription(compiler.program, "", corrections, notes)


def _relax_definites(node: Node, is_single_claim: bool) -> Node:
    """Treat "the person" as one or more people. Without `is_single_claim`, claims must still share one subject."""
    args = tuple(_relax_definites(arg, is_single_claim) for arg in node.args)
    if not args:
        return node
    is_wrapped = args[0].name == "just"
    anchor = args[0].args[0] if is_wrapped else args[0]
    if anchor.name == "unique":
        candidates = Node("some", anchor.args)
        if node.name == "relate":
            return Node("relate_any", (candidates, args[1]))
        if node.name == "member" and is_single_claim:
            return Node("any", (candidates, args[1]))
        if node.name == "near" or (node.name.startswith("filter_") and is_single_claim):
            return Node(node.name, (candidates, *args[1:]))
        if node.name in ("larger", "smaller"):
            return Node(node.name, (Node("smallest" if node.name == "larger" else "largest", (candidates,)),))
    return Node(node.name, args)
