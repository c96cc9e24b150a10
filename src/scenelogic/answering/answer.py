"""The result of `ask`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from scenelogic.answering.visualization import write_answers_page
from scenelogic.formats.pictures import ImageArray
from scenelogic.language import ExecutionStep
from scenelogic.scene import Scene
from scenelogic.scene.result import Result, Status

type Method = Literal["program", "whole_image"]


@dataclass(frozen=True)
class Answer(Result):
    """An answer with its program and steps. `answer` is None unless `status` is "ok"; otherwise `reason` explains.

    `notes` report spelling corrections, competing parses that give another answer, and the models that were used.
    `method` is "whole_image" if a vision-language model answered directly, with no program.
    """

    question: str
    status: Status
    reason: str | None
    scene: Scene = field(repr=False)
    answer: str | None = None
    confidence: float = 0.0
    program: str | None = None
    steps: tuple[ExecutionStep, ...] = field(default=(), repr=False)
    notes: tuple[str, ...] = ()
    look: Callable[[], ImageArray] | None = field(default=None, repr=False, compare=False)
    method: Method = "program"

    def add_note(self, note: str) -> Answer:
        return replace(self, notes=(*self.notes, note))

    def to_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "reason": self.reason,
            "answer": self.answer,
            "confidence": round(self.confidence, 3),
            "method": self.method if self.status == "ok" else None,
            "program": self.program,
            "steps": [
                {"operation": step.operation, "objects": list(step.objects), "result": step.result}
                for step in self.steps
            ],
            "notes": list(self.notes),
            "perceiver": self.scene.source,
        }

    @property
    def headline(self) -> str:
        if self.status == "ok":
            return f"{self.answer} (confidence {self.confidence:.2f})"
        return f"{'Cannot tell' if self.status == 'cannot_tell' else 'Did not understand'}: {self.reason}"

    def __str__(self) -> str:
        lines = [self.headline, *(f"Note: {note}" for note in self.notes)]
        width = max((len(step.operation) for step in self.steps), default=0)
        lines += ["", f"Scene from {self.scene.source or 'a file'}"] * bool(self.steps)
        for number, step in enumerate(self.steps, 1):
            ids = f"  [{', '.join(map(str, step.objects))}]" if step.objects else ""
            lines.append(f"{f'#{number}':>4}  {step.operation:<{width}}  {step.result}{ids}")
        return "\n".join(lines)

    def to_html(self) -> str:
        """Return a self-contained HTML page that shows each step on the image."""
        return write_answers_page([self])
