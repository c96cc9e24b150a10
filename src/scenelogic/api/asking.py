"""`ask`: answers a question, or runs a program, on an image."""

import re
from dataclasses import replace

from scenelogic.answering import Answer, AnswerContext, answer_program, answer_question
from scenelogic.answering.photos.routing import answer_photo_program, answer_photo_question
from scenelogic.api import factories, seeing
from scenelogic.api.arguments import check_arguments
from scenelogic.api.options import Options
from scenelogic.api.seeing import SceneSource
from scenelogic.english import check_question
from scenelogic.english.questions.unknown_words import list_unknown_nouns
from scenelogic.errors import InputError
from scenelogic.language import Node
from scenelogic.language.clevr import ProgramSource, convert_to_tree
from scenelogic.language.open_queries import uses_open_operators

_PROGRAM_PREFIX = re.compile(r"\s*\w{1,100}\((?!s\))")


@check_arguments
def ask(
    image: SceneSource,
    question: str | None = None,
    options: Options | None = None,
    *,
    program: ProgramSource | None = None,
) -> Answer:
    """Answer a question about an image or a scene, or run a program on it.

    Args:
        image: Anything that `see` accepts. Pass the result of `see` to perceive an image once for several questions.
        question: A question in English. Text that starts with a function call is parsed as a program.
        options: The models and the cache to use.
        program: A program to run instead of `question`: text, a tree, or CLEVR's list of functions.

    Returns:
        The answer with its confidence, program and steps. If there is none, its `status` and `reason` say why.

    Raises:
        InputError: `image`, `question` or `program` is invalid, or both or neither of the last two are given.
        CannotTellError: `options` selects the tabletop parser, which rejects `image`.
        ModelError: A model cannot be loaded or run.
    """
    # Validate the text first: it is cheap compared with loading a network.
    question, tree, source = parse_query(question, program)
    options = options or Options()
    context = AnswerContext(
        factories.get_parser(options), None, factories.get_labellers(options), factories.get_chat_model(options)
    )
    scene = seeing.perceive_scene(image, options)
    if question and seeing.can_detect_nouns(scene, options):
        # Detect the unknown words as categories, if that makes the question parse.
        nouns = list_unknown_nouns(question, context.parser(question, scene.vocabulary).unknown)
        if nouns and context.parser(question, scene.vocabulary.with_values({"category": set(nouns)})).readings:
            scene = seeing.detect_nouns(scene, nouns, options)
    scene, context = seeing.add_taught_attributes(scene, options), replace(context, look=scene.look)
    grounding = seeing.open_grounding(scene, options)
    if tree and uses_open_operators(tree):
        return answer_photo_program(tree, source, scene, grounding)
    if tree:
        answer = answer_program(tree, scene, source, context)
    elif grounding:
        prefer_scene = bool(options.parser or options.concepts or options.annotations)
        answer = answer_photo_question(question or "", grounding, context, prefer_scene=prefer_scene)
    else:
        answer = answer_question(question or "", scene, context)
    if scene.kind == "photo" and answer.answer and _ranges_over_scene(answer.program or ""):
        count = sum(len(attribute.values) for attribute in scene.vocabulary.attributes if attribute.noun)
        return answer.add_note(f"only the {count} kinds of thing that the scene can name were considered")
    return answer


def parse_query(question: str | None, program: ProgramSource | None) -> tuple[str | None, Node | None, str | None]:
    """Validate `question` or `program`, and return the question, the program's tree and the program's source text."""
    if (question is None) == (program is None):
        raise InputError("give either a question or a program")
    if isinstance(question, str) and _PROGRAM_PREFIX.match(question):
        question, program = None, question
    if question is not None:
        check_question(question)
    return (
        question,
        None if program is None else convert_to_tree(program),
        program if isinstance(program, str) else None,
    )


def _ranges_over_scene(program: str) -> bool:
    """Return whether `program` is about all of the scene's objects, whatever their category."""
    return re.search(r"\(scene\b", program) is not None and "filter_category" not in program
