"""Execution of a query on one scene, with a trace of its steps and a confidence."""

import math
from dataclasses import dataclass
from itertools import compress

from scenelogic.errors import quote_text
from scenelogic.language.definition import Language
from scenelogic.language.interpreter import Array, Cause, Failure, Interpreter
from scenelogic.language.queries import BOOLEAN, NUMBER, OBJECT, OBJECTS, get_query_language, get_set_type
from scenelogic.language.scene_batch import SceneBatch, draw_samples
from scenelogic.language.tree import Node
from scenelogic.scene import Scene


@dataclass(frozen=True)
class ExecutionStep:
    """One evaluated operator. In `operation`, #2 stands for the result of step 2.

    `objects` holds the ids of the objects that the step selected, or else of those that its value depends on.
    """

    operation: str
    objects: tuple[int, ...]
    result: str


@dataclass(frozen=True)
class ExecutionFailure:
    """The reason for no answer. With the cause "unknown", `about` is the property that `objects` lack."""

    cause: Cause
    phrase: str
    objects: tuple[int, ...]
    about: str
    message: str


@dataclass(frozen=True)
class Execution:
    """The result of a program in the most probable sample of a scene.

    `confidence` is the fraction of the scene's samples that give the same answer, and 0 if there is no answer.
    """

    answer: str | None
    confidence: float
    steps: tuple[ExecutionStep, ...]
    problem: ExecutionFailure | None


_last_sampled: tuple[Scene, Scene, SceneBatch] | None = None


def execute(program: Node, scene: Scene, text: str | None = None) -> Execution:
    """Type-check `program` and run it on `scene`. `text` is the program's source, which a failure quotes."""
    language = get_query_language(scene.vocabulary)
    kind = language.check(program)
    scene, batch = _get_samples(scene)
    interpreter = Interpreter(batch)
    result = interpreter.run(program, kind)
    failure = interpreter.failure and _explain_failure(interpreter.failure, scene, language, text)
    steps = _build_steps(interpreter, scene, failure)
    if failure:
        return Execution(None, 0.0, steps, failure)
    confidence = float(interpreter.compute_agreement(result, 1)[0])
    if kind in (OBJECT, OBJECTS):
        # The answer describes each object by its most probable values, and any of them may be wrong.
        described = (scene.objects[row] for row in _get_rows(result[..., 0], kind))
        confidence *= math.prod(max(values.values()) for obj in described for values in obj.attributes.values())
    return Execution(_format_value(result[..., 0], kind, scene), confidence, steps, None)


def _get_samples(scene: Scene) -> tuple[Scene, SceneBatch]:
    """Return `scene` in id order, and its samples. The last result is cached by the identity of `scene`."""
    global _last_sampled
    sampled = _last_sampled
    if sampled is None or sampled[0] is not scene:
        ordered = scene.sort_by_id()
        sampled = _last_sampled = scene, ordered, draw_samples(ordered)
    return sampled[1:]


def _get_rows(value: Array, kind: str) -> list[int]:
    return [int(value)] if kind == OBJECT else value.nonzero()[0].tolist()


def _format_value(value: Array, kind: str, scene: Scene) -> str:
    if kind == BOOLEAN:
        return "yes" if value else "no"
    if kind == NUMBER:
        return str(value)
    if kind in (OBJECT, OBJECTS):
        return ", ".join(scene.describe(scene.objects[row]) for row in _get_rows(value, kind)) or "nothing"
    for attribute in scene.vocabulary.attributes:
        if kind == get_set_type(attribute):
            return ", ".join(sorted(compress(attribute.values, value))) or "nothing"
    return get_query_language(scene.vocabulary).literals[kind][int(value)]


def _build_steps(interpreter: Interpreter, scene: Scene, failure: ExecutionFailure | None) -> tuple[ExecutionStep, ...]:
    steps: dict[Node, ExecutionStep] = {}
    references: dict[Node, Node] = {}

    def format_operation(node: Node) -> str:
        return interpreter.language.write(Node(node.name, tuple(references.get(arg, arg) for arg in node.args)))

    for node, kind, value in interpreter.trace:
        is_selection = kind in (OBJECT, OBJECTS)
        if is_selection:
            ids = [scene.objects[row].id for row in _get_rows(value, kind)]
        else:
            ids = sorted({object_id for arg in node.args if arg in steps for object_id in steps[arg].objects})
        result = f"{len(ids)} objects" if is_selection and len(ids) > 1 else _format_value(value, kind, scene)
        steps[node] = ExecutionStep(format_operation(node), tuple(ids), result)
        references[node] = Node(f"#{len(steps)}")
    if failure and interpreter.failure:
        operation = format_operation(interpreter.failure.node)
        return *steps.values(), ExecutionStep(operation, failure.objects, failure.message)
    return tuple(steps.values())


def _explain_failure(failure: Failure, scene: Scene, language: Language, text: str | None) -> ExecutionFailure:
    node, cause, rows, about = failure
    span = next((descendant.span for _, descendant in node.walk() if descendant.span), None)
    phrase = text[slice(*span)] if text and span else language.write(node)
    objects = [scene.objects[row] for row in rows]
    listing = ", ".join(scene.describe(obj) for obj in objects[:6]) + (", ..." if len(objects) > 6 else "")
    quoted, matches = quote_text(phrase, 200), f"{len(objects)} object{'s' * (len(objects) != 1)}"
    message = {
        "none": f"{quoted} matches nothing in the scene",
        "several": f"{quoted} matches {matches}: {listing}",
        "number": f"{quoted} matches {matches}, not {about}: {listing}",
        "mixed": f"{quoted} matches objects that differ in {about}: {listing}",
        "tie": f"there is a tie in {about} among: {listing}",
        "undecided": f"of the two alternatives, {about}",
        "unknown": f"the scene does not give the {about} of: {listing}",
    }[cause]
    return ExecutionFailure(cause, phrase, tuple(obj.id for obj in objects), about, message)
