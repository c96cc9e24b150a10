"""The default planner. It finds the nearest scene that satisfies the prompt, and the edits are the differences."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scenelogic.backends.editing import Edit, EditKind
from scenelogic.checking.boxes import compute_containment
from scenelogic.checking.result import Check
from scenelogic.editing.categories import may_be_attached
from scenelogic.editing.plan import EditPlan, EditStep
from scenelogic.editing.planners import instructions, simulation
from scenelogic.editing.planners.contents import ContentPlanner
from scenelogic.editing.planners.edit_history import EditHistory
from scenelogic.editing.planners.instructions import Change
from scenelogic.editing.planners.photo_layout import PhotoLayout, is_improved_by_mirror, simulate_mirror
from scenelogic.editing.planners.simulation import get_values, is_spatial, simulate_check
from scenelogic.editing.planners.tabletop_layout import arrange_tabletop
from scenelogic.editing.scoring import explain_rejection
from scenelogic.formats.pictures import ImageArray
from scenelogic.scene import SceneObject

# Edits that free space come before those that need it.
_EDIT_ORDER = ("remove", "recolor", "replace", "resize", "move", "add")
_MAX_RESTARTS = 3
# Leaving a real attachment behind is worse than carrying a false one along.
_MIN_ATTACHED_EXISTENCE = 0.25

type Batches = list[tuple[Edit, ...]]


@dataclass(frozen=True)
class SymbolicPlanner:
    may_restart: bool = False
    may_mirror: bool = False
    seed: int = 0

    def plan(self, image: ImageArray, check: Check, history: Sequence[EditStep] = ()) -> EditPlan:
        scene, past = check.scene, EditHistory(history)
        batches = self._plan_batches(image, check, past, np.random.default_rng([self.seed, len(history)]))
        batches = [tuple(replace(edit, is_retry=past.count_failures(edit) > 0) for edit in batch) for batch in batches]
        restarts = past.count_failures(instructions.RESTART)
        # If no requirement passes, one new image takes fewer edits than adding everything.
        prefers_restart = not batches or (check.score == 0 and len(batches) > 1 and not restarts)
        if self.may_restart and restarts < _MAX_RESTARTS and check.verdict == "fail" and prefers_restart:
            batches = [(instructions.RESTART,)]
        return EditPlan(
            tuple(item.text for item in check.requirements),
            tuple(f"{scene.describe(obj)} {instructions.describe_region(obj, scene)}" for obj in scene.present),
            tuple(f"{item.text}: {item.verdict} ({item.reason})" for item in check.unmet),
            tuple(batches),
        )

    def _plan_batches(self, image: ImageArray, check: Check, history: EditHistory, rng: np.random.Generator) -> Batches:
        start = simulation.check_most_probable(check)
        if simulation.is_tabletop(start.scene):
            goal = find_tabletop_goal(start, history, rng)
            batches = list(_group_into_batches(start, goal, _diff_scenes(start, goal, {})))
            # In an intermediate scene, objects may bind to other entities, so a requirement may seem to break.
            if batches and history.count_failures(batches[0][0]):
                batches = [tuple(edit for batch in batches for edit in batch)]
        else:
            goal, batches = self._plan_photo(image, check, ContentPlanner(start, history, rng))
        planned = " ".join(edit.instruction for batch in batches for edit in batch)
        for requirement in check.unmet:
            unplanned = goal.requirements[requirement.id - 1].verdict != "pass" and requirement.text not in planned
            is_expressible = requirement.question or requirement.claim.parse or is_spatial(requirement.claim)
            if requirement.verdict == "fail" and unplanned and is_expressible:
                edit = instructions.make_text_edit(requirement, start if requirement.program else check)
                batches += [] if history.count_failures(edit) else [(edit,)]
        return batches

    def _plan_photo(self, image: ImageArray, check: Check, planner: ContentPlanner) -> tuple[Check, Batches]:
        start, history, changed = planner.start, planner.history, planner.apply_changes()
        old_ids = {obj.id for obj in start.scene.objects}
        added = {obj.id: planner.sources.get(obj.id) for obj in changed.scene.objects if obj.id not in old_ids}
        mirror = self.may_mirror and not history.count_failures(instructions.MIRROR) and is_improved_by_mirror(start)
        unmet = [item for item in check.unmet if not mirror and (item.program or item.verdict == "fail")]
        layout = PhotoLayout(image, start.scene.objects, changed, history)
        goal = simulate_check(start, layout.arrange_objects(added, unmet))
        batches: Batches = []
        joint: list[Edit] = []
        for change in _diff_scenes(start, goal, planner.sources):
            edit = _add_attachments(_make_edit(change, start, goal), check)
            placed_id = edit.new.id if edit.new and edit.kind != "recolor" else None
            if placed_id in layout.implausible_ids:
                edit = replace(edit, paste_problem="no position was found where it would look natural")
            if placed_id in layout.joint_ids:
                joint.append(edit)
            else:
                batches.append((edit,))
        batches += [tuple(joint)] if joint else []
        return (simulate_mirror(goal), [*batches, (instructions.MIRROR,)]) if mirror else (goal, batches)


def _add_attachments(edit: Edit, check: Check) -> Edit:
    """Return `edit` with the objects that may be attached to its old object, except those that the prompt names."""
    if edit.old is None or edit.kind == "recolor":
        return edit
    named = {id for ids in check.bindings for id in ids}
    others = (obj for obj in check.scene.objects if obj.id not in named and obj.existence >= _MIN_ATTACHED_EXISTENCE)
    return replace(edit, attached=tuple(obj for obj in others if may_be_attached(obj, edit.old)))


def find_tabletop_goal(start: Check, history: EditHistory, rng: np.random.Generator) -> Check:
    """Return the check of the best scene found that differs least from the scene of `start`."""
    changed = ContentPlanner(start, history, rng).apply_changes()
    old, has_objects = {obj.id: obj for obj in start.scene.objects}, bool(changed.scene.objects)
    added = [obj.id for obj in changed.scene.objects if obj.id not in old]
    grown = [obj.id for obj in changed.scene.objects if obj.id in old and _has_grown(old[obj.id], obj)]
    return simulate_check(start, arrange_tabletop(changed, added, grown, history, rng)) if has_objects else changed


def _diff_values(old: SceneObject, new: SceneObject) -> set[str]:
    return {name for name, _ in get_values(new).items() - get_values(old).items()}


def _has_grown(old: SceneObject, new: SceneObject) -> bool:
    """Return whether `new` may no longer fit at the position of `old`."""
    return "shape" in _diff_values(old, new) or bool(old.pose and new.pose and new.pose.extent > old.pose.extent)


def _diff_scenes(start: Check, goal: Check, sources: Mapping[int, SceneObject]) -> list[Change]:
    before, after = ({obj.id: obj for obj in check.scene.objects} for check in (start, goal))
    changes: list[Change] = [("remove", old, None) for id, old in before.items() if id not in after]
    changes += [("add", sources.get(id), new) for id, new in after.items() if id not in before]
    for old, new in ((old, after[id]) for id, old in before.items() if after.get(id, old) != old):
        if not old.pose and _diff_values(old, new) & {"color", "category"} == {"color"}:
            # In a photo, recolouring is a separate edit at the original position.
            recolored = replace(old, attributes={**old.attributes, "color": new.attributes["color"]})
            changes.append(("recolor", old, recolored))
            old = recolored
        if old != new:
            changes.append((_classify_change(old, new), old, new))
    return sorted(changes, key=lambda change: _EDIT_ORDER.index(change[0]))


def _classify_change(old: SceneObject, new: SceneObject) -> EditKind:
    if differences := _diff_values(old, new):
        return "recolor" if differences == {"color"} else "resize" if differences == {"size"} else "replace"
    # In a photo, "larger than" changes a box and no attribute.
    return "resize" if not old.pose and compute_containment(old.box, new.box) > 0.99 else "move"


def _make_edit(change: Change, current: Check, goal: Check) -> Edit:
    kind, _, new = change
    aims = [
        target.text
        for target, actual in zip(goal.requirements, current.requirements, strict=True)
        if new and new.id in target.objects and is_spatial(target.claim) and (actual.verdict != "pass" or kind == "add")
    ]
    return instructions.make_object_edit(change, current.scene, goal, aims)


def _group_into_batches(start: Check, goal: Check, changes: list[Change]) -> Iterator[tuple[Edit, ...]]:
    """Yield batches of edits. An edit that alone helps nothing or breaks a requirement joins the next one."""
    batch: list[Edit] = []
    current = start
    for change in changes:
        batch.append(_make_edit(change, current, goal))
        current = simulate_check(current, simulation.replace_object(current.scene, *change[1:]))
        if explain_rejection(start, current) is None:
            yield tuple(batch)
            start, batch = current, []
