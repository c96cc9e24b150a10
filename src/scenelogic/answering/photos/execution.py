"""Runs an open program on a photo, and reports its steps as objects of a scene."""

from contextlib import suppress
from functools import partial

from scenelogic.answering.answer import Answer
from scenelogic.answering.photos.calibration import calibrate
from scenelogic.answering.photos.interpreter import PhotoInterpreter, UngroundedError
from scenelogic.answering.photos.phrases import write_reference
from scenelogic.answering.photos.scenes import add_detections
from scenelogic.errors import quote_text
from scenelogic.language import CALLS, ExecutionStep, Node
from scenelogic.perception.grounding import Grounding
from scenelogic.scene.taxonomy import ATTRIBUTE_VALUES

_CHROMATIC_WORDS = {"color", *ATTRIBUTE_VALUES["color"]} - {"black", "white", "gray", "silver"}
_KINDS = {"name": "name", "query": "query", "choose": "choose", "compare": "choose", "count": "count"}


def answer_open_program(program: Node, question: str, grounding: Grounding) -> Answer:
    """Run a well-typed program of the open language.

    Raises:
        UngroundedError: A step cannot be tied to objects.
    """
    written, look = CALLS.write(program), grounding.load_image
    if _depends_on_color(program) and grounding.is_monochrome:
        return Answer(question, "cannot_tell", "the photo has no colours", grounding.scene, program=written, look=look)
    grounding.prefetch_answers(partial(_run_until_ungrounded, program))
    interpreter = PhotoInterpreter(grounding)
    result = interpreter.run(program)
    trace = interpreter.trace
    scene, ids = add_detections(
        grounding.scene,
        (detection for value in trace.values() for detection in value.detections if detection.noun != "image"),
    )
    numbers = {node: number for number, node in enumerate(trace, 1)}

    def abbreviate(node: Node) -> Node:
        arguments = (
            Node(f"#{numbers[argument]}") if argument in numbers else abbreviate(argument) for argument in node.args
        )
        return Node(node.name, tuple(arguments))

    steps = tuple(
        ExecutionStep(
            CALLS.write(abbreviate(node)),
            tuple(sorted({ids[detection] for detection in value.detections if detection in ids})),
            value.text,
        )
        for node, value in trace.items()
    )
    is_side = program.name == "query" and program.args[1].name == "side"
    confidence = scene.confidence * calibrate(
        "choose" if is_side else _KINDS.get(program.name, "boolean"), result.probability
    )
    notes = []
    for node in trace:
        if rivals := interpreter.resolver.list_rivals(node):
            notes.append(
                f"{quote_text(write_reference(node))} fits {len(rivals) + 1} objects; the most prominent was used"
            )
    confidence *= 0.8 ** bool(notes)
    return Answer(question, "ok", None, scene, result.text, confidence, written, steps, tuple(notes), look)


def _run_until_ungrounded(program: Node, grounding: Grounding) -> None:
    with suppress(UngroundedError):
        PhotoInterpreter(grounding).run(program)


def _depends_on_color(program: Node) -> bool:
    words = (
        node.args[1 if node.name == "query" else 0]
        for _, node in program.walk()
        if node.name in ("is", "query", "same_as") and node.args
    )
    return any(word.name in _CHROMATIC_WORDS for word in words)
