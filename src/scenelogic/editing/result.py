"""The result of `repair` and `generate`."""

from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from scenelogic.backends.editing import Edit
from scenelogic.backends.views import shrink_image
from scenelogic.checking.result import Check
from scenelogic.editing.editors import NEEDS_MODEL
from scenelogic.editing.plan import EditPlan, EditStep, edit_to_json
from scenelogic.formats.pictures import ImageArray
from scenelogic.scene.result import Result

_FRAME_SIDE = 640
_STAGES = ("Asked for", "Seen", "Mistakes", "Edits")


@dataclass(frozen=True, eq=False)
class Repair(Result):
    """`picture` is the best image found, and `after` its check. `steps` holds every attempt, kept or not.

    `plan` is the first plan, or None if the original passed. `made` counts the images generated or edited.
    """

    original: ImageArray = field(repr=False)
    picture: ImageArray = field(repr=False)
    before: Check = field(repr=False)
    after: Check = field(repr=False)
    plan: EditPlan | None
    steps: tuple[EditStep, ...]
    made: int
    out_of_budget: bool = False
    lost_transparency: bool = False

    @property
    def edits(self) -> tuple[Edit, ...]:
        """The kept edits, which lead from `original` to `picture`."""
        return tuple(edit for step in self.steps if step.outcome == "kept" for edit in step.edits)

    @property
    def reason(self) -> str | None:
        """Why the result does not pass, or None."""
        return self.after.reason

    @property
    def notes(self) -> list[str]:
        is_mirrored = sum(edit.kind == "mirror" for edit in self.edits) % 2
        notes = ["the budget is spent: a larger --budget may get further"] * self.out_of_budget
        needs_model = self.after.verdict != "pass" and any(step.reason.endswith(NEEDS_MODEL) for step in self.steps)
        notes += ["the rest needs a generative editor: name one with --editor"] * needs_model
        notes += ["the image's transparent parts are now white"] * self.lost_transparency
        mirrored = "the image was mirrored, with any text in it; without --mirror, objects are moved instead"
        return notes + [mirrored] * is_mirrored

    def to_json(self) -> dict[str, Any]:
        return {
            "status": "ok",
            "reason": self.reason,
            "before": self.before.to_json(),
            "after": self.after.to_json(),
            "edits": [edit_to_json(edit) for edit in self.edits],
            "plan": self.plan and self.plan.stages,
            "steps": [step.to_json() for step in self.steps],
            "pictures_made": self.made,
            "notes": self.notes,
        }

    @property
    def headline(self) -> str:
        before, after = (f"{check.verdict} (score {check.score:.2f})" for check in (self.before, self.after))
        count = len(self.edits)
        return f"{after} after {count} edit{'s' * (count > 1)}, from {before}" if count else f"{after}, with no edits"

    @property
    def _all_notes(self) -> list[str]:
        return [*([f"still not met: {self.reason}"] if self.reason else []), *self.notes]

    def __str__(self) -> str:
        lines = [self.headline, *(f"Note: {note}" for note in self._all_notes)]
        for title, items in zip(_STAGES, self.plan.stages.values() if self.plan else (), strict=False):
            lines += ["", title, *(f"  {item}" for item in items or ["none"])]
        lines += ["", "Steps"] * bool(self.steps)
        return "\n".join(lines + [f"  {step.outcome:<7}  {step.instruction}: {step.reason}" for step in self.steps])

    def to_html(self) -> str:
        """Return a self-contained page with the image of each step, the plan, and each requirement before and after."""
        from scenelogic.rendering.report import Panel, Section, render_report

        def make_panel(title: str, caption: str, image: ImageArray | None) -> Panel:
            return Panel(title, caption, None if image is None else shrink_image(image, _FRAME_SIDE))

        panels = [make_panel("Start", self.before.headline, self.original)]
        for number, step in enumerate(self.steps, 1):
            caption = f"{step.outcome.upper()}: {step.reason}"
            panels.append(make_panel(f"{number}. {step.instruction}", caption, step.picture))
        if self.steps and self.steps[-1].outcome != "kept":
            panels.append(make_panel("Result", self.after.headline, self.picture))
        sections = []
        if self.plan:
            sections.append(Section("The plan", rows=[_STAGES, *zip_longest(*self.plan.stages.values(), fillvalue="")]))
        pairs = zip(self.before.requirements, self.after.requirements, strict=True)
        rows = [(old.text, old.verdict, new.verdict, new.reason) for old, new in pairs]
        sections.append(Section("Requirements", rows=[("Requirement", "Before", "After", "Why"), *rows]))
        return render_report(self.before.prompt, self.headline, self._all_notes, None, panels, sections=sections)
