"""Chooses how a question about a photo is answered: from its scene, by an open program, or from the whole image."""

from dataclasses import replace
from itertools import pairwise

from scenelogic.answering.answer import Answer
from scenelogic.answering.photos.execution import answer_open_program
from scenelogic.answering.photos.interpreter import UngroundedError
from scenelogic.answering.photos.whole_image import answer_from_whole_image
from scenelogic.answering.reason import AnswerContext, answer_question
from scenelogic.english.questions.open_vocabulary import parse_open_question
from scenelogic.english.words import singularize_noun, split_words
from scenelogic.errors import InputError
from scenelogic.language import CALLS, Node
from scenelogic.language.open_queries import OPEN_LANGUAGE
from scenelogic.perception.grounding import Grounding
from scenelogic.scene import Scene
from scenelogic.scene.photo import BLOCK_SHAPES

# Below these log odds every model agrees that a noun is absent, and an answer about it would be invented.
_ABSENT_LOGIT = -4.5
# The scene's colours come from pixel statistics, which shadows and backgrounds mislead.
_PIXEL_COLOR_DISCOUNT = 0.55
_GENERIC_NOUNS = {"thing", "object", "item", "shape", "block", "ball", "toy"}


def answer_photo_question(question: str, grounding: Grounding, aids: AnswerContext, *, prefer_scene: bool) -> Answer:
    """Answer `question` by the first method that succeeds.

    The scene alone answers if it can and the question counts, or if `prefer_scene` is set. Next come an open program,
    the scene's own grammar, the chat model of `aids`, and the whole image.
    """
    grounding, blocks = (grounding, None) if prefer_scene else _find_blocks(question, grounding)
    scene = blocks or grounding.scene
    readings = aids.parser(question, scene.vocabulary).readings
    scene_answer = answer_question(question, scene, replace(aids, chat=None)) if readings else None
    if scene_answer and (blocks or prefer_scene or _only_counts(readings[0][1])) and scene_answer.status == "ok":
        return scene_answer
    parse = parse_open_question(question)
    if parse.readings:
        try:
            answer = answer_open_program(parse.readings[0][1], question, grounding)
        except UngroundedError as error:
            unanswered = Answer(
                question, "cannot_tell", str(error), scene, notes=parse.correction_notes, look=aids.look
            )
            return unanswered if error.logit < _ABSENT_LOGIT else answer_from_whole_image(unanswered, grounding)
        return replace(answer, notes=(*parse.correction_notes, *answer.notes))
    if aids.chat and not scene_answer:
        scene_answer = answer_question(question, scene, replace(aids, labellers=()))
    if scene_answer and scene_answer.status == "ok":
        uses_pixel_colors = "_color" in (scene_answer.program or "")
        return replace(scene_answer, confidence=scene_answer.confidence * _PIXEL_COLOR_DISCOUNT**uses_pixel_colors)
    reason = scene_answer.reason if scene_answer else f"no program fits: {parse.failure_reason}"
    return answer_from_whole_image(Answer(question, "not_understood", reason, scene, look=aids.look), grounding)


def answer_photo_program(program: Node, text: str | None, scene: Scene, grounding: Grounding | None) -> Answer:
    """Run a program of the open language, which was read from `text`, if from anything.

    Raises:
        ProgramError: `program` is ill-typed.
        InputError: There is no `grounding`, because `scene` is not a photo's.
    """
    OPEN_LANGUAGE.check(program)
    if grounding is None:
        raise InputError("this program detects objects, so it needs a photo and a vision-language model")
    written = CALLS.write(program)
    grounding, _ = _find_blocks(written, grounding)
    try:
        return answer_open_program(program, text or written, grounding)
    except UngroundedError as error:
        return Answer(text or written, "cannot_tell", str(error), scene, program=written, look=grounding.load_image)


def _find_blocks(text: str, grounding: Grounding) -> tuple[Grounding, Scene | None]:
    """Return `grounding` with toy blocks, if `text` may refer to some, and their scene, if to nothing else."""
    words = [singularize_noun(word.text) for word in split_words(text)]
    # "Sports ball" is the detector's class, and not a ball among blocks.
    compounds = [compound for pair in pairwise(words) if grounding.get_categories(compound := " ".join(pair))]
    nouns = {*words, *compounds} - {word for compound in compounds for word in compound.split()}
    names_shape = bool(nouns & BLOCK_SHAPES.keys())
    if not (names_shape or nouns & _GENERIC_NOUNS):
        return grounding, None
    from scenelogic.perception.grounding import blocks

    if not grounding.get_categories("cube") and (names_shape or blocks.may_show_blocks(grounding)):
        grounding = grounding.with_scene(blocks.add_blocks(grounding))
    selected = blocks.select_blocks(grounding.scene)
    names_other = any(
        grounding.get_categories(noun) for noun in nouns - BLOCK_SHAPES.keys() - _GENERIC_NOUNS - {"table", "orange"}
    )
    return grounding, selected if selected.present and not names_other else None


def _only_counts(program: Node) -> bool:
    """Return whether `program` counts or compares counts, and uses nothing but the detector's classes and boxes."""
    names = {node.name for _, node in program.walk() if node.args}
    return bool(names & {"count", "distinct_category"}) and not any(name.endswith("_color") for name in names)
