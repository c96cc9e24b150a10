"""Arranges blocks into stacks, rows and groups."""

from collections.abc import Sequence
from dataclasses import replace

from scenelogic.construction import layout
from scenelogic.construction.block_vocabulary import ROW, STACK
from scenelogic.construction.geometry import ImpossibleError, get_bounds, get_max, has_overlap
from scenelogic.construction.layout import make_rigid_body, make_stack, shift_body
from scenelogic.construction.moving import move_blocks, normalize_location, place_body
from scenelogic.construction.ordering import choose_groups
from scenelogic.construction.rearrangement import Rearrangement
from scenelogic.construction.referents import Referent, list_ids
from scenelogic.construction.sites import CLEARANCE, find_site
from scenelogic.english.commands.block_goals import Comparison, Location, Reference
from scenelogic.english.meanings import SCENE
from scenelogic.errors import InputError
from scenelogic.formats.placements import Placement

# In block sides, the clearance that makes separate groups look separate.
GROUP_CLEARANCE = 2.0
_RANKING_FIELDS = {"action", "blocks", "form", "count", "key", "trend", "start"}
_LINE_AXES = {"row": 0, "column": 1}
_SIDE_STARTS = {"left": "row", "right": "row", "front": "column", "back": "column", "top": "stack", "bottom": "stack"}


def arrange_blocks(change: Rearrangement) -> None:
    goal, resolver = change.goal, change.resolver
    is_placed = goal.location and goal.location.relation in ("on", "under", "top", "bottom")
    if (
        goal.form == STACK
        and goal.blocks
        and is_placed
        and goal.count in (None, 1)
        and goal.given <= {"action", "blocks", "source", "location", "form", "count"}
    ):
        # "Stack the red block on the blue one" is a move.
        move_blocks(change)
        return
    sizes = (measure_size(change, goal.comparison),) if goal.comparison else goal.sizes
    found = change.resolve_roles(goal.blocks) if goal.blocks else _find_implicit_blocks(change, bool(sizes))
    if goal.form == STACK and goal.location and goal.location.relation == "between" and len(change.anchors) == 2:
        found = [change.anchors[:1], *found, change.anchors[1:]]
        goal = change.goal = replace(goal, location=None, start="bottom")
    wholes = [referent for group in found for referent in group if referent.structure]
    if not wholes and len(found) == 1 and len(stacks := {resolver.get_stack(key) for key in list_ids(found[0])}) == 1:
        wholes = [stack for stack in stacks if stack.structure and len(stack.ids) == len(found[0])]
    if len(wholes) > 1 and goal.given <= _RANKING_FIELDS and (goal.form == ROW or (not goal.form and goal.key)):
        _line_up_structures(change, wholes)
        return
    form = _choose_form(change, wholes)
    is_reordering = not goal.form and not goal.location and bool(wholes) and (goal.key == "size" or not goal.key)
    pool_sets = [[[*whole.ids]] for whole in wholes] if is_reordering else [list(map(list_ids, found))]
    resolver.taken -= {key for pools in pool_sets for pool in pools for key in pool}
    parts = [part for pools in pool_sets for part in choose_groups(goal, pools, sizes, form, resolver)]
    change.layout.lift(key for part in parts for key in part)
    for index, part in enumerate(parts):
        row = wholes[index].ids if is_reordering and form == wholes[index].structure == ROW else ()
        if len(row) == len(part) and len({change.before[key].extent for key in part}) == 1:
            slots = (change.before[key].position for key in row)
            change.layout.put_down({key: replace(change.before[key], position=next(slots)) for key in part})
        else:
            _place_arrangement(change, form, part, len(parts))
    change.focus = [Referent(tuple(part), STACK if form == STACK else ROW) for part in parts]


def measure_size(change: Rearrangement, comparison: Comparison, subject: Referent | None = None) -> int:
    """Return the number of blocks that `comparison` asks for."""

    def count_blocks(referent: Referent) -> int:
        members = [change.before[key] for key in referent.ids]
        if referent.structure in (STACK, ROW) and len({block.position[:2] for block in members}) in (
            1,
            len(members),
        ):
            return len(members)
        box, side = get_bounds(members), min(members[0].extent)
        axis = {"height": 2, "width": 0, "depth": 1}.get(comparison.dimension, box.extent.index(max(box.extent)))
        return len({round(block.position[axis] / side - box.position[axis] / side + 0.25) for block in members})

    if comparison.referent:
        found = change.resolver.resolve(comparison.referent, prefers_structure=True, get_outcome=count_blocks)
        subject = found[0] if len(found) == 1 else Referent(tuple(list_ids(found)), STACK)
    elif subject is None and change.discourse.focus:
        subject = change.discourse.focus[-1]
    if subject is None:
        raise InputError('say what to compare with, as in "one taller than the green tower"')
    if (size := round(count_blocks(subject) * comparison.factor) + comparison.difference) < 1:
        raise ImpossibleError(f"that would leave {size} blocks")
    return size


def _line_up_structures(change: Rearrangement, wholes: Sequence[Referent]) -> None:
    """Put whole stacks side by side, in order of their heights if the goal has a key."""
    sign = (change.goal.trend or 1) * (-1 if change.goal.start == "right" else 1) * (change.goal.key == "size")
    change.focus = sorted(wholes, key=lambda whole: sign * get_max(change.before[whole.ids[-1]], 2))
    bodies = [make_rigid_body(change.before, whole.ids) for whole in change.focus]
    change.layout.lift(list_ids(wholes))
    line = bodies[0]
    for body in bodies[1:]:
        placed = list(line.values())
        line |= shift_body(body, find_site(list(body.values()), placed, Location("side", heading=(1, 0)), [placed]))
    place_body(change, line, None, [])


def _place_arrangement(change: Rearrangement, form: str, ids: Sequence[int], count: int) -> None:
    """Put down one of `count` arrangements. With no location, it starts where its first block was if it can."""
    start = _find_base(change, ids).position
    if form in _LINE_AXES:
        body = layout.make_line(change.before, ids, start, _LINE_AXES[form])
    else:
        body = (make_stack if form == STACK else layout.make_cluster)(change.before, ids, start)
    if change.goal.location:
        place_body(change, body, *normalize_location(change, change.goal.location, change.anchors, ids))
    elif form == STACK and not any(has_overlap(a, b, 2) for a in body.values() for b in change.layout.blocks.values()):
        change.layout.put_down(body)
    else:
        is_apart = form != STACK and (count > 1 or form == "group" or bool(change.discourse.placed))
        place_body(change, body, None, [], GROUP_CLEARANCE if is_apart else 2 * CLEARANCE)


def _find_implicit_blocks(change: Rearrangement, is_sized: bool) -> list[list[Referent]]:
    """Return the blocks of a goal that names none: those just picked up, or else any."""
    change.anchors = change.resolve_anchors()
    if change.discourse.spare and not change.goal.pins:
        return [change.discourse.spare]
    if is_sized or change.goal.key or change.goal.is_alternating:
        return [change.resolver.resolve(Reference(SCENE, "all"))]
    return []


def _choose_form(change: Rearrangement, wholes: Sequence[Referent]) -> str:
    goal = change.goal
    if goal.form == "same":
        return next((found.structure for found in change.discourse.focus if found.structure in (STACK, ROW)), STACK)
    if goal.form == "column":
        return "column" if goal.start in ("front", "back") or "column" in change.resolver.library else STACK
    if goal.form:
        return goal.form
    is_grouping = goal.key not in ("", "size", "rainbow", "name")
    slots = (_SIDE_STARTS[slot] for slot in (goal.start, *(slot for _, slot in goal.pins)) if slot in _SIDE_STARTS)
    if form := next(slots, None):
        return form
    if wholes and wholes[0].structure in (STACK, ROW) and not is_grouping:
        return wholes[0].structure
    if not goal.given & {"key", "pins", "is_reversed", "is_alternating"} and len(goal.blocks) < 2 and not wholes:
        raise InputError('say how to arrange them, as in "by colour" or "in a row"')
    return "group" if is_grouping else ROW


def _find_base(change: Rearrangement, ids: Sequence[int]) -> Placement:
    """Return the block at whose position a stack of `ids` starts: the base of its first block's stack."""
    base = change.resolver.get_stack(ids[0]).ids[0]
    return change.before[base if base in ids else ids[0]]
