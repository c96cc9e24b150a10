"""The result of `concepts build`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from scenelogic.construction.assembly import BlockMove, BuildGoal
from scenelogic.construction.scenes import get_blocks, make_scene
from scenelogic.formats.placements import Placement
from scenelogic.scene import MAX_OBJECTS, Scene
from scenelogic.scene.result import Result, Status

if TYPE_CHECKING:
    from scenelogic.construction.execution import BuildExecution
    from scenelogic.formats.pictures import ImageArray

_MAX_LISTED_STEPS = 200


@dataclass(frozen=True)
class Build(Result):
    """`steps` take the scene from `before` to `goal`. With a `fault` there are none.

    `execution` is the result of executing them, if that was tried. `ambiguity` says why the steps may not build what
    the demonstrations meant; with no `goal`, it is a question about the instruction. `earlier_goals` precede `goal`.
    """

    instruction: str
    program: str | None
    goal: BuildGoal | None = field(repr=False)
    steps: tuple[BlockMove, ...] = field(repr=False)
    before: Scene | None = field(repr=False)
    notes: tuple[str, ...] = ()
    fault: str | None = None
    ambiguity: str | None = None
    execution: BuildExecution | None = field(default=None, repr=False)
    earlier_goals: tuple[BuildGoal, ...] = field(default=(), repr=False)

    @property
    def reason(self) -> str | None:
        return self.fault or (self.execution.fault if self.execution else None) or self.ambiguity

    @property
    def status(self) -> Status:
        if self.fault:
            return "impossible"
        return "unfinished" if self.execution and self.execution.fault else "ambiguous" if self.ambiguity else "ok"

    @property
    def placements(self) -> tuple[Placement, ...]:
        """The blocks that go into the structure, in order, without those that were already in position."""
        return tuple(step.placement for step in self.steps if not step.clearing)

    def get_blocks(self, steps: int | None = None) -> dict[int, Placement]:
        """Return the blocks by id after the first `steps` steps, or after all of them."""
        blocks = get_blocks(self.before, squared=True) if self.before else {}
        for index, step in enumerate(self.steps[:steps]):
            blocks[index if step.block is None else step.block] = step.placement
        return blocks

    @property
    def scene(self) -> Scene:
        """The final scene, which can be rendered, queried or built on."""
        return self.execution.scene if self.execution else make_scene(self.get_blocks(), self.before)

    def picture(self) -> ImageArray:
        from scenelogic.construction.drawing import render_blocks

        blocks = get_blocks(self.execution.scene, squared=True) if self.execution else self.get_blocks()
        return render_blocks(list(blocks.values()))

    def frames(self, most: int = 40) -> list[ImageArray]:
        """Render up to `most` evenly spaced stages of the build from one camera."""
        from scenelogic.construction.drawing import render_blocks

        total = len(self.steps)
        counts = sorted({round(total * index / (most - 1)) for index in range(most)})
        everything = [*self.get_blocks(0).values(), *(step.placement for step in self.steps)]
        return [render_blocks(list(self.get_blocks(count).values()), everything) for count in counts]

    def to_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "reason": self.reason,
            "program": self.program,
            "placements": [block.to_json() for block in self.placements],
            "steps": [step.to_json() for step in self.steps],
            "notes": list(self.notes),
            **({"execution": self.execution.to_json()} if self.execution else {}),
        }

    @property
    def headline(self) -> str:
        if self.fault:
            return f"Cannot build it: {self.fault}"
        if self.goal is None:
            return f"Ambiguous: {self.ambiguity}"
        placed, cleared = len(self.placements), len(self.steps) - len(self.placements)
        planned = f"{placed:,} block{'s' * (placed != 1)} to place" + f", {cleared} to set aside first" * bool(cleared)
        summary = f"{planned}. {self.execution}" if self.execution else planned
        return f"{summary}\nAmbiguous: {self.ambiguity}" if self.ambiguity else summary

    def __str__(self) -> str:
        steps = [f"{number:>4}  {step}" for number, step in enumerate(self.steps[:_MAX_LISTED_STEPS], 1)]
        if len(steps) < len(self.steps):
            steps.append(f"      ... and {len(self.steps) - len(steps):,} more, which --json lists")
        ending = "\n".join([self.headline, *(f"Note: {note}" for note in self.notes)])
        return "\n\n".join(filter(None, [self.program, "\n".join(steps), ending]))

    def to_html(self) -> str:
        """Return a self-contained report with the program, a few stages of the build, and the steps."""
        from scenelogic.rendering.report import Panel, Section, render_report

        frames = self.frames(6) if 0 < len(self.get_blocks()) <= MAX_OBJECTS else []
        panels = [Panel(f"stage {index + 1} of {len(frames)}", "", frame) for index, frame in enumerate(frames)]
        rows = [(str(number), str(step)) for number, step in enumerate(self.steps[:_MAX_LISTED_STEPS], 1)]
        sections = [Section("Steps", rows=[("", "step"), *rows])] if rows else []
        if self.execution:
            end = Panel("the end", "", self.picture())
            sections.insert(0, Section("In physics", " ".join(self.execution.events), panels=[end]))
        return render_report(self.instruction, self.headline, self.notes, self.program, panels, sections=sections)
