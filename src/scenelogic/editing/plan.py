"""GraPE's plan, and the record of one attempted batch of its edits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from scenelogic.backends.editing import Edit
from scenelogic.checking.result import Check
from scenelogic.formats.pictures import ImageArray


@dataclass(frozen=True)
class EditPlan:
    """GraPE's four stages. Each of `batches` holds one edit, or several that help only together."""

    asked: tuple[str, ...]
    seen: tuple[str, ...]
    mistakes: tuple[str, ...]
    batches: tuple[tuple[Edit, ...], ...]

    @property
    def edits(self) -> tuple[Edit, ...]:
        return tuple(edit for batch in self.batches for edit in batch)

    @property
    def stages(self) -> dict[str, list[str]]:
        edits = [edit.instruction for edit in self.edits]
        return {"asked": list(self.asked), "seen": list(self.seen), "mistakes": list(self.mistakes), "edits": edits}


@dataclass(frozen=True, eq=False)
class EditStep:
    """One attempted batch of edits. `picture` and `check` are None if the editor refused it."""

    edits: tuple[Edit, ...]
    outcome: Literal["kept", "undone", "refused"]
    reason: str
    picture: ImageArray | None = field(default=None, repr=False)
    check: Check | None = field(default=None, repr=False)

    @property
    def instruction(self) -> str:
        return "; ".join(edit.instruction for edit in self.edits)

    def to_json(self) -> dict[str, Any]:
        return {
            "edits": [edit_to_json(edit) for edit in self.edits],
            "outcome": self.outcome,
            "reason": self.reason,
            "score": self.check and round(self.check.score, 3),
        }


def edit_to_json(edit: Edit) -> dict[str, Any]:
    old, new = (obj and obj.box and [round(edge, 1) for edge in obj.box] for obj in (edit.old, edit.new))
    return {"kind": edit.kind, "instruction": edit.instruction, "from": old, "to": new}


class EditPlanner(Protocol):
    def plan(self, image: ImageArray, check: Check, history: Sequence[EditStep] = ()) -> EditPlan:
        """Plan edits for `image`, whose check is `check`, without repeating those that failed in `history`."""
        ...
