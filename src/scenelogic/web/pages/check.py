"""The Check and repair page: verifies an image against a prompt, edits it until it matches, or generates one."""

import secrets
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import scenelogic
from scenelogic.checking import Check
from scenelogic.web.context import JobContext, make_stem
from scenelogic.web.forms import Action, CheckboxField, Example, NumberField, Page, Section, TextField
from scenelogic.web.pages.common import EXAMPLE_TABLETOP, IMAGE_FIELD
from scenelogic.web.pages.model_files import CONCEPTS_FIELD, EDITOR_FIELD, WEIGHTS_FIELD, override_options
from scenelogic.web.pages.overlays import build_overlay
from scenelogic.web.views import Highlight, Overlay, Table, View

if TYPE_CHECKING:
    from scenelogic.editing.plan import EditStep
    from scenelogic.editing.result import Repair

_DEFAULT_BUDGET = 10
_SEED_RANGE = 10**6
_VERDICT_ORDER = ("fail", "unsure", "pass")


def check_image(
    context: JobContext, image: Path, prompt: str, concepts: Path | None = None, weights: Path | None = None
) -> View:
    context.report_progress("Checking the image")
    result = scenelogic.check(image, prompt, override_options(context, concepts=concepts, weights=weights))
    context.add_json(f"{image.stem}-check", {"image": image.name, "prompt": prompt, **result.to_json()})
    context.add_deferred_download("Report", f"{image.stem}-check.html", result.to_html)
    return View(result.headline, result.verdict, _list_notes(result), [_build_requirements(context, result)])


def repair_image(
    context: JobContext,
    image: Path,
    prompt: str,
    concepts: Path | None = None,
    weights: Path | None = None,
    editor: Path | None = None,
    budget: int = _DEFAULT_BUDGET,
    best_of: int = 1,
    mirror: bool = False,
    seed: int = 0,
) -> View:
    context.report_progress("Checking the image")
    suffix = image.suffix if image.suffix.lower() in (".jpg", ".jpeg") else ".png"
    output = context.get_path(f"{image.stem}-repaired{suffix}")
    options = override_options(context, concepts=concepts, weights=weights, editor=editor)
    on_step = partial(_report_step, context)
    result = scenelogic.repair(
        image, prompt, options, output=output, budget=budget, best_of=best_of, mirror=mirror, seed=seed, on_step=on_step
    )
    return _show_repair(context, result, output)


def generate_image(
    context: JobContext,
    prompt: str,
    concepts: Path | None = None,
    editor: Path | None = None,
    budget: int = _DEFAULT_BUDGET,
    best_of: int = 1,
    mirror: bool = False,
    seed: int | None = None,
) -> View:
    context.report_progress("Generating an image")
    seed = secrets.randbelow(_SEED_RANGE) if seed is None else seed
    output, on_step = context.get_path(f"{make_stem(prompt)}-{seed}.png"), partial(_report_step, context)
    result = scenelogic.generate(
        prompt,
        override_options(context, concepts=concepts, editor=editor),
        output=output,
        budget=budget,
        best_of=best_of,
        mirror=mirror,
        seed=seed,
        on_step=on_step,
    )
    view = _show_repair(context, result, output)
    return replace(view, notes=[*view.notes, f"Generated with seed {seed}."], updates={"image": output})


def _report_step(context: JobContext, step: EditStep) -> None:
    context.report_progress(f"{step.instruction}: {step.outcome}", step.picture)


def _list_notes(result: Check) -> list[str]:
    scope = "was not checked" if result.whole_prompt is None else "was judged only as part of the whole prompt"
    return [*(f"“{text}” {scope}" for text in result.unchecked), *result.notes]


def _build_requirements(context: JobContext, result: Check) -> Overlay:
    """Return the requirements with the causes of a failure first, and the first cause's objects highlighted."""
    unmet = result.unmet
    requirements = sorted(result.requirements, key=lambda item: (item not in unmet, _VERDICT_ORDER.index(item.verdict)))
    highlights = [
        Highlight(item.text, item.reason, item.objects or item.faulty or None, item.verdict) for item in requirements
    ]
    pixels = result.look() if result.look else None
    title = "Requirements: click one to show its objects" if highlights else ""
    return build_overlay(context, result.scene, pixels, title, highlights, 0 if unmet else None)


def _show_repair(context: JobContext, result: Repair, output: Path) -> View:
    context.add_download("Image", output.name, output)
    context.add_json(output.stem, result.to_json())
    context.add_download("Report", f"{output.stem}-report.html", result.to_html())
    steps = [
        (step.outcome, step.instruction, context.translator.translate_message(step.reason)) for step in result.steps
    ]
    notes = [*([f"Still not met: {result.reason}"] if result.reason else []), *result.notes]
    tables = [Table(("Outcome", "Edit", "Reason"), steps)] if steps else []
    overlay = _build_requirements(context, result.after)._replace(selected_index=None, is_plain=True)
    return View(result.headline, result.after.verdict, notes, [overlay, *tables])


PAGE = Page(
    "check",
    "Check and repair",
    "Check shows which parts of a prompt an image misses. Repair edits the image until it matches. Generate makes a "
    "new image: by default, of cubes, spheres and cylinders.",
    [
        Section(
            "An image and its prompt",
            [
                IMAGE_FIELD,
                TextField("prompt", "Prompt", placeholder="a red cube left of two spheres"),
                NumberField("budget", "Edit budget", maximum=100, placeholder="10", flag="--budget", is_advanced=True),
                NumberField("best_of", "Candidates per edit", minimum=1, maximum=32, placeholder="1", is_advanced=True),
                NumberField("seed", "Seed", help="If empty, each generated image is new.", is_advanced=True),
                CheckboxField("mirror", "Allow mirroring", flag="--mirror", is_advanced=True),
                CONCEPTS_FIELD,
                WEIGHTS_FIELD,
                EDITOR_FIELD,
            ],
            [Action(check_image, "Check"), Action(repair_image, "Repair"), Action(generate_image, "Generate")],
        )
    ],
    [
        Example(
            "check",
            {"image": EXAMPLE_TABLETOP, "prompt": "a green cube left of a cyan cylinder, and two spheres"},
            ["check_image"],
        ),
        Example(
            "repair",
            {
                "image": EXAMPLE_TABLETOP,
                "prompt": "a green cube left of a cyan cylinder, three spheres, and no yellow things",
            },
            ["repair_image"],
        ),
        Example("generate", {"prompt": "two small red spheres behind a large blue metal cube"}, ["generate_image"]),
    ],
)
