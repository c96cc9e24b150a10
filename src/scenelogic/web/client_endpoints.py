"""The functions that programs call through gradio_client. They run in a worker, and return what the client gets."""

from functools import cache
from pathlib import Path
from typing import Any

import scenelogic
from scenelogic.api.pddl import Demonstration, Learning
from scenelogic.formats.pictures import read_picture
from scenelogic.rendering.overlay import draw_objects
from scenelogic.scene.result import wrap_in_iframe
from scenelogic.web.context import JobContext
from scenelogic.web.pages import ask, find

DRAWING_KINDS = {"Filled shapes": "csg2d", "Outlines": "csg2d-sketch", "TinySVG": "tinysvg"}

_OVERLAY_SIDE, _DRAWING_SIDE = 720, 384

type Outputs = tuple[Any, ...]


def ask_question(context: JobContext, path: Path, question: str) -> Outputs:
    """Return the answer, the image with the last step's objects, that step's index, and the program."""
    scene = ask.perceive_image(context, path, context.options)
    answer, pixels = scenelogic.ask(scene, question, context.options), scene.picture
    selected, index = (answer.steps[-1].objects, len(answer.steps) - 1) if answer.steps else (None, None)
    overlay = None if pixels is None else draw_objects(pixels, answer.scene, selected, _OVERLAY_SIDE)
    return "\n".join([answer.headline, *answer.notes]), overlay, index, answer.program or ""


def find_images(context: JobContext, description: str) -> Outputs:
    """Return the headline, and the best matches in the server's directory or else in the examples."""
    directory, options = find.get_server_directory(context)
    result = scenelogic.find(description, directory or find.render_examples(context), options)
    matches = [
        (pixels, f"{context.translator.remove_paths(image)} (confidence {confidence:.2f})")
        for (image, confidence), pixels in result.drawn()
        if pixels is not None
    ]
    return "\n".join([result.headline, *result.notes]), matches


def check_image(context: JobContext, path: Path, prompt: str) -> Outputs:
    result = scenelogic.check(path, prompt, context.options)
    return result.headline, None, wrap_in_iframe(result.to_html())


def repair_image(context: JobContext, path: Path, prompt: str) -> Outputs:
    result = scenelogic.repair(path, prompt, context.options)
    return result.headline, result.picture, wrap_in_iframe(result.to_html())


def invert_drawing(context: JobContext, layers: Path, kind: str) -> Outputs:
    language = DRAWING_KINDS[kind]
    result = scenelogic.invert(layers, language, refine=language != "tinysvg", device=context.options.device)
    pixels = read_picture(result.drawing.picture) if result.program else None
    return result.headline, pixels, result.program or "", wrap_in_iframe(result.to_html())


def draw_program(context: JobContext, program: str, kind: str) -> Outputs:
    language, ink = ("tinysvg", "light") if kind == "TinySVG" else ("csg2d", "dark")
    drawing = scenelogic.draw(program, language, size=(_DRAWING_SIDE, _DRAWING_SIDE), ink=ink)
    return "Drawn from your program", read_picture(drawing.picture), ""


def plan_task(context: JobContext, name: str, goal: str) -> Outputs:
    """Return a plan for a new task in the simulated world `name`, the task's image, and the model's report."""
    learning, task = _learn_world(name)
    plan = scenelogic.pddl.plan(learning, task, goal.strip() or None)
    goal_text = goal.strip() or " ".join(sorted(map(str, task.goal)))
    text = f"{plan}\n\nGoal: {goal_text}\nObjects: {', '.join(task.objects)}"
    return text, task.states[0].pictures[0], wrap_in_iframe(learning.to_html())


@cache
def _learn_world(name: str) -> tuple[Learning, Demonstration]:
    from scenelogic.worlds.cooking import make_world

    world = make_world(name)
    return scenelogic.pddl.learn(world.demonstrations(seed=0)), world.start(seed=0, number=0)
