"""GraPE's loop with a check after every edit: plan, edit, check again, and keep the better image."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import count

import numpy as np

from scenelogic.backends.editing import BatchEditor, CannotEditError, Edit, Editor, Generator
from scenelogic.checking.result import Check
from scenelogic.editing.editors import NEEDS_MODEL
from scenelogic.editing.plan import EditPlanner, EditStep
from scenelogic.editing.result import Repair
from scenelogic.editing.scoring import explain_rejection, get_rank_key
from scenelogic.formats.pictures import ImageArray

type ImageChecker = Callable[[ImageArray], Check]
type EditJudge = Callable[[Check, Check, tuple[Edit, ...]], bool]
"""Returns whether the second check's image, which the edits made from the first's, still looks natural."""

# A refusal produces no image, so it does not count towards the budget.
_MAX_REFUSALS = 12


def sample_best_image(
    limit: int,
    make_image: Callable[[], ImageArray],
    check_image: ImageChecker,
    accepts: Callable[[Check], bool] = lambda _: True,
) -> tuple[ImageArray, Check, int]:
    """Make up to `limit` images, until one passes. Return the best one, its check, and the number made."""
    candidates: list[tuple[ImageArray, Check]] = []
    while len(candidates) < limit and not (candidates and candidates[-1][1].verdict == "pass"):
        image = make_image()
        cached = next((check for other, check in candidates if np.array_equal(other, image)), None)
        candidates.append((image, cached or check_image(image)))
    return *max(candidates, key=lambda pair: (accepts(pair[1]), get_rank_key(pair[1]))), len(candidates)


def _has_fault(check: Check) -> bool:
    """Return whether to keep editing. After a partial repair, the whole prompt may pass while a requirement fails."""
    return check.verdict != "pass" or any(item.verdict == "fail" and item.program for item in check.requirements)


@dataclass
class RepairLoop:
    """Tries at most `budget` batches of edits, each `candidates` times. Above 1, that is GraPE's hybrid.

    `judge` has a veto over each batch that the check accepts. It has no part in planning or in ranking candidates.
    """

    check_image: ImageChecker
    planner: EditPlanner
    editor: Editor
    generator: Generator | None = None
    budget: int = 10
    candidates: int = 1
    seeds: Iterator[int] = field(default_factory=count)
    on_step: Callable[[EditStep], None] = lambda step: None
    judge: EditJudge | None = None

    def run(self, original: ImageArray, before: Check, image_count: int = 0) -> Repair:
        """Repair `original`, whose check is `before`. `image_count` images were made to obtain it."""
        image, check = original, before
        steps: list[EditStep] = []
        first_plan = plan = self.planner.plan(image, check) if check.verdict != "pass" else None
        while plan and plan.batches and self._has_budget(steps):
            step, cost = self._try_batch(plan.batches[0], image, check)
            steps.append(step)
            image_count += cost
            self.on_step(step)
            if step.outcome == "kept":
                assert step.picture is not None and step.check is not None
                image, check = step.picture, step.check
            # Replan after every step, since an edit seldom does exactly what was requested.
            continues = _has_fault(check) and self._has_budget(steps)
            plan = self.planner.plan(image, check, steps) if continues else None
        out_of_budget = check.verdict != "pass" and not self._has_budget(steps)
        return Repair(original, image, before, check, first_plan, tuple(steps), image_count, out_of_budget)

    def _has_budget(self, steps: list[EditStep]) -> bool:
        refusals = sum(step.outcome == "refused" for step in steps)
        return len(steps) - refusals < self.budget and refusals < _MAX_REFUSALS

    def _try_batch(self, edits: tuple[Edit, ...], image: ImageArray, check: Check) -> tuple[EditStep, int]:
        def make_image() -> ImageArray:
            if len(edits) > 1 and isinstance(self.editor, BatchEditor):
                return self.editor.edit_batch(image, edits, next(self.seeds))
            return reduce(lambda edited, edit: self._apply_edit(edit, edited, check.prompt), edits, image)

        def is_kept(after: Check) -> bool:
            return not explain_rejection(check, after, edits)

        try:
            edited, after, attempts = sample_best_image(self.candidates, make_image, self.check_image, is_kept)
        except CannotEditError as error:
            return EditStep(edits, "refused", str(error)), 0
        if reason := explain_rejection(check, after, edits):
            return EditStep(edits, "undone", reason, edited, after), attempts * len(edits)
        if self.judge and edits[0].kind not in ("mirror", "restart") and not self.judge(check, after, edits):
            return EditStep(edits, "undone", f"it looked unnatural, so {NEEDS_MODEL}", edited, after), attempts * len(
                edits
            )
        pairs = zip(check.requirements, after.requirements, strict=True)
        passed = [new.text for old, new in pairs if new.verdict == "pass" != old.verdict]
        reason = f"now {', '.join(passed)}" if passed else "it is nearer"
        return EditStep(edits, "kept", reason, edited, after), attempts * len(edits)

    def _apply_edit(self, edit: Edit, image: ImageArray, prompt: str) -> ImageArray:
        if edit.kind == "mirror":
            return image[:, ::-1].copy()
        if edit.kind != "restart":
            return self.editor.edit(image, edit, next(self.seeds))
        if self.generator is None:
            raise CannotEditError("starting again needs a generator: name one with --generator")
        return self.generator.generate(prompt, next(self.seeds))
