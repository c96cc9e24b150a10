"""Constraints that a planner derives from the edits attempted so far."""

from collections.abc import Mapping, Sequence

from scenelogic.backends.editing import Edit
from scenelogic.checking import boxes
from scenelogic.checking.programs import score_noun
from scenelogic.editing.plan import EditStep
from scenelogic.editing.planners.simulation import get_values
from scenelogic.english.statements.claims import Entity
from scenelogic.scene import Box, SceneObject

# The attempts allowed per edit kind and object. A retry has another seed, and another position if it needs one.
_MAX_ATTEMPTS = {"add": 3, "remove": 1, "recolor": 2, "resize": 2, "replace": 2, "move": 2}


class EditHistory:
    """Objects get new ids in every check, so they are identified by their boxes."""

    def __init__(self, steps: Sequence[EditStep] = ()) -> None:
        self._failed = [(edit, step.outcome) for step in steps if step.outcome != "kept" for edit in step.edits]
        self._kept = [edit for step in steps if step.outcome == "kept" for edit in step.edits]

    @property
    def failed_boxes(self) -> list[Box]:
        """The target boxes of failed additions and moves."""
        objects = (edit.new for edit, _ in self._failed if edit.kind in ("add", "move"))
        return [obj.box for obj in objects if obj and obj.box]

    def count_failures(self, edit: Edit) -> int:
        return sum(failed.instruction == edit.instruction for failed, _ in self._failed)

    def forbids_removing(self, obj: SceneObject) -> bool:
        return self._is_exhausted(obj, ("remove",), {})

    def forbids_changing(self, obj: SceneObject, values: Mapping[str, str]) -> bool:
        return self._is_exhausted(obj, ("recolor", "resize", "replace"), values)

    def forbids_moving(self, obj: SceneObject) -> bool:
        return self._is_exhausted(obj, ("move",), {})

    def forbids_adding(self, values: Mapping[str, str], source: SceneObject | None) -> bool:
        return self._is_exhausted(source, ("add",), values)

    def count_instances(self, entity: Entity) -> int:
        """Return the number of objects of `entity` before its first kept addition, plus its kept additions."""
        added = [edit for edit in self._kept if edit.kind == "add" and edit.new and score_noun(entity, edit.new)]
        initial = added[0].scene.objects if added and added[0].scene else ()
        return len(added) + sum(score_noun(entity, obj) > 0 for obj in initial)

    def _is_exhausted(self, obj: SceneObject | None, kinds: Sequence[str], values: Mapping[str, str]) -> bool:
        """Return whether the edits of `kinds` that gave `obj` these `values` were refused or failed too often."""
        failures = [
            (edit.kind, outcome)
            for edit, outcome in self._failed
            if edit.kind in kinds
            and (boxes.is_same_box(edit.old.box, obj.box) if edit.old and obj else edit.old is obj)
            and values.items() <= (get_values(edit.new) if edit.new else {}).items()
        ]
        return any(outcome == "refused" or len(failures) >= _MAX_ATTEMPTS[kind] for kind, outcome in failures)
