"""Prompts a chat model for the program of a question that the grammar cannot parse."""

import re

from scenelogic.backends.protocols import ChatModel
from scenelogic.backends.reasoning import strip_reasoning
from scenelogic.english.lexicon import collect_terms
from scenelogic.english.meanings import ValueSet
from scenelogic.english.questions.parser import parse_question
from scenelogic.english.words import split_words
from scenelogic.language import Node, get_query_language
from scenelogic.scene import Vocabulary

_INSTRUCTIONS = """Translate a question about a picture into one program. Reply with the program alone.
If the question is about anything that the program cannot name, reply UNKNOWN. Never leave part of a question out.

Operators:
{operators}

Values (put double quotes around those with spaces):
{values}

Examples:
{examples}"""


def translate_question(question: str, vocabulary: Vocabulary, chat: ChatModel) -> Node | None:
    """Return a well-typed program for `question`, or None if `chat` replies that the language cannot express it."""
    language = get_query_language(vocabulary)
    mentioned = _find_mentioned_values(question, vocabulary)

    def parse_reply(reply: str) -> Node | None:
        text = re.sub(r"```\w*", "", strip_reasoning(reply)).strip(" \n`.").removeprefix("Program:").strip()
        if text.upper() == "UNKNOWN":
            return None
        program = language.read(text)
        names = {node.name for _, node in program.walk()}
        for word, values in mentioned.items():
            if not any(names & set(value.names) or f"query_{value.attribute}" in names for value in values):
                raise ValueError(f"the program leaves out {word!r}")
        return _strip_spans(program)

    instructions = _INSTRUCTIONS.format(
        operators="\n".join(f"{op.name}({', '.join(op.parameters)}) -> {op.result}" for op in language.operators),
        values="\n".join(f"{kind}: {', '.join(names)}" for kind, names in language.literals.items()),
        examples="\n".join(_generate_examples(vocabulary)),
    )
    return chat.chat(f"Question: {question}\nProgram:", parse_reply, system=instructions)


def _find_mentioned_values(question: str, vocabulary: Vocabulary) -> dict[str, list[ValueSet]]:
    """Return the terms in `question` that name values. The longest match wins: "hot dog" is not also "dog"."""
    meanings = collect_terms(vocabulary).meanings
    phrases = "|".join(map(re.escape, sorted(meanings, key=len, reverse=True)))
    text = " ".join(word.text for word in split_words(question))
    return {phrase: meanings[phrase] for phrase in re.findall(rf"\b(?:{phrases})\b", text) if phrase}


def _generate_examples(vocabulary: Vocabulary) -> list[str]:
    """Return few-shot examples, parsed by the grammar so that they use the terms of `vocabulary`."""
    nouns = [value for attribute in vocabulary.attributes if attribute.noun for value in attribute.values] or ["thing"]
    qualities = [(other.name, next(iter(other.values))) for other in vocabulary.attributes if not other.noun]
    attribute, quality = qualities[-1] if qualities else ("", "")
    examples = []
    for question in (
        f"Is there a {quality} {nouns[0]}?",
        f"How many things are left of the {nouns[-1]}?",
        f"What {attribute} is the largest {nouns[0]}?",
    ):
        if readings := parse_question(question, vocabulary).readings:
            examples.append(f"Question: {question}\nProgram: {get_query_language(vocabulary).write(readings[0][1])}")
    return [*examples, "Question: What day of the week is it?\nProgram: UNKNOWN"]


def _strip_spans(node: Node) -> Node:
    """Remove spans, which index the model's reply and would be mistaken for offsets in the question."""
    return Node(node.name, tuple(map(_strip_spans, node.args)))
