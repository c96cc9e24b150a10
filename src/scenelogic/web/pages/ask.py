"""The Ask page: questions and programs about one image, and teaching of new attributes."""

import json
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import scenelogic
from scenelogic.answering import Answer
from scenelogic.api import Options, PerceivedScene, factories, seeing
from scenelogic.formats.scenes import scene_to_json
from scenelogic.scene import Scene
from scenelogic.web.context import JobContext, make_stem
from scenelogic.web.forms import Action, CodeField, DirectoryField, Example, Page, Section, TextField, UploadField
from scenelogic.web.pages.common import EXAMPLE_TABLETOP, IMAGE_FIELD
from scenelogic.web.pages.model_files import CONCEPTS_FIELD, WEIGHTS_FIELD, override_options
from scenelogic.web.pages.overlays import build_overlay
from scenelogic.web.views import Highlight, Table, View, get_severity

_EXAMPLE_QUESTIONS = {
    "counting": "How many cubes that are behind the cylinder are large?",
    "a colour": "What color is the largest sphere?",
    "an unclear question": "What color is the sphere?",
}


def list_objects(
    context: JobContext, image: Path, weights: Path | None = None, annotations: Path | None = None
) -> View:
    scene = perceive_image(context, image, override_options(context, weights=weights, annotations=annotations))
    highlights = [
        Highlight(f"{obj.id}. {scene.describe(obj)}", "" if obj.present else "uncertain", [obj.id])
        for obj in scene.objects
        if obj.plausible
    ]
    _add_scene_download(context, image, scene)
    overlay = build_overlay(context, scene, scene.picture, "Objects", highlights)
    return View(f"Saw {scene.headline}. Ask a question.", blocks=[overlay])


def ask_question(
    context: JobContext,
    image: Path,
    question: str,
    concepts: Path | None = None,
    weights: Path | None = None,
    parser: Path | None = None,
    annotations: Path | None = None,
) -> View:
    options = override_options(context, concepts=concepts, weights=weights, parser=parser, annotations=annotations)
    answer = scenelogic.ask(perceive_image(context, image, options), question, options)
    return replace(_show_answer(context, image, answer), updates={"program": answer.program or ""})


def run_program(
    context: JobContext,
    image: Path,
    program: str,
    concepts: Path | None = None,
    weights: Path | None = None,
    annotations: Path | None = None,
) -> View:
    options = override_options(context, concepts=concepts, weights=weights, annotations=annotations)
    answer = scenelogic.ask(perceive_image(context, image, options), None, options, program=program)
    return replace(_show_answer(context, image, answer), notes=["This is the program's answer.", *answer.notes])


def teach_attributes(context: JobContext, crops: Path) -> View:
    path = context.get_path(f"{make_stem(crops.name)}-attributes.safetensors")
    attributes = scenelogic.teach(crops, path, context.options)
    context.add_download("Taught attributes", path.name, path)
    table = Table(("Attribute", "Values"), [(name, ", ".join(values)) for name, values in attributes.items()])
    return View("Questions on this page can now use these attributes.", "pass", (), [table], {"concepts": path})


def perceive_image(context: JobContext, image: Path, options: Options) -> PerceivedScene:
    """Return the scene of `image`. Anything that needs more than the tabletop parser moves to the background."""
    scene = _parse_tabletop(image, options)
    if scene is None or options.chat or options.concepts or options.labeller not in (None, "none"):
        context.require_background()
        context.report_progress("Looking at the image")
    return scene or seeing.perceive_scene(image, options)


# An upload never changes, so its path is a valid key.
@lru_cache(maxsize=16)
def _parse_tabletop(image: Path, options: Options) -> PerceivedScene | None:
    prepared = seeing.prepare_input(image, options)
    if not isinstance(prepared, seeing.PendingImage) or not prepared.may_be_tabletop:
        return None
    (scene,) = factories.get_tabletop_parser(options).perceive_batch([prepared.pixels])
    return PerceivedScene.of(scene, prepared.pixels.view) if isinstance(scene, Scene) else None


def _add_scene_download(context: JobContext, image: Path, scene: Scene) -> None:
    make_content = partial(json.dumps, scene_to_json(scene), indent=1)
    context.add_deferred_download("Scene", f"{image.stem}-scene.json", make_content)


def _show_answer(context: JobContext, image: Path, answer: Answer) -> View:
    if answer.program:
        context.add_download("Program", f"{image.stem}-program.txt", f"{answer.program}\n")
    context.add_json(f"{image.stem}-answer", answer.to_json())
    _add_scene_download(context, image, answer.scene)
    context.add_deferred_download("Report", f"{image.stem}-answer.html", answer.to_html)
    steps = [
        Highlight(f"#{number} {step.operation}", f"→ {step.result}", step.objects)
        for number, step in enumerate(answer.steps, 1)
    ]
    title = "Steps: click one to show its objects" if steps else ""
    pixels = answer.look() if answer.look else None
    overlay = build_overlay(context, answer.scene, pixels, title, steps, len(steps) - 1)
    return View(answer.headline, get_severity(answer.status), answer.notes, [overlay])


PAGE = Page(
    "ask",
    "Ask",
    "A question about an image becomes a program, whose steps you can inspect and edit.",
    [
        Section(
            "Ask about an image",
            [
                IMAGE_FIELD,
                TextField("question", "Question", placeholder="How many people are left of the bus?"),
                CodeField("program", "Program", is_derived=True),
                CONCEPTS_FIELD,
                UploadField("annotations", "COCO annotations", flag="--annotations", is_advanced=True),
                WEIGHTS_FIELD,
                UploadField("parser", "Trained question parser", flag="--parser", is_advanced=True),
            ],
            [
                Action(list_objects, is_interactive=True),
                Action(ask_question, "Ask", is_interactive=True),
                Action(run_program, "Run the program", is_interactive=True),
            ],
        ),
        Section(
            "Teach attributes",
            [DirectoryField("crops", "Example crops", help="A few images of each value, as material/metal/1.png.")],
            [Action(teach_attributes, "Teach")],
        ),
    ],
    [
        Example(label, {"image": EXAMPLE_TABLETOP, "question": question}, ["ask_question"])
        for label, question in _EXAMPLE_QUESTIONS.items()
    ],
)
