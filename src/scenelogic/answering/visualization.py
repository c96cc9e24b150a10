"""Shows the steps of answers on their image, as one sheet or as a page."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from scenelogic.errors import InputError
from scenelogic.formats.pictures import ImageArray

if TYPE_CHECKING:
    from scenelogic.answering.answer import Answer
    from scenelogic.rendering.report import Panel
    from scenelogic.scene import Scene


def draw_steps(answers: Sequence[Answer]) -> ImageArray:
    """Return a sheet with one captioned panel for each step of `answers`."""
    from scenelogic.rendering.sheet import draw_contact_sheet

    panels = [panel for answer in answers for panel in _build_panels(answer)[0]]
    if all(panel.picture is None for panel in panels):
        raise InputError("there is nothing to draw on: the scene has no image, and the renderer cannot draw it")
    return draw_contact_sheet([(f"{panel.title}\n{panel.caption}", panel.picture) for panel in panels], columns=3)


def write_answers_page(answers: Sequence[Answer]) -> str:
    """Return one self-contained HTML page that shows each step of `answers` on the image."""
    from scenelogic.rendering.report import Section, render_report

    first, *others = answers
    sections = [
        Section(other.question, ". ".join([other.headline, *other.notes]), other.program or "", _build_panels(other)[0])
        for other in others
    ]
    return render_report(first.question, first.headline, first.notes, first.program, *_build_panels(first), sections)


def _build_panels(answer: Answer) -> tuple[list[Panel], Scene]:
    from scenelogic.rendering.overlay import get_base_image, make_overlay_renderer
    from scenelogic.rendering.report import Panel

    image, scene = get_base_image(answer.scene, answer.look() if answer.look else None)
    draw = None if image is None else make_overlay_renderer(image, scene)
    panels = [
        Panel(f"#{number} {step.operation}", step.result, draw(step.objects) if draw else None)
        for number, step in enumerate(answer.steps, 1)
    ]
    return panels or [Panel("The scene", "", draw(None) if draw else None)], scene
