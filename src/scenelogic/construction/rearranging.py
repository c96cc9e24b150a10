"""Applies one goal about existing blocks to a layout, by dispatching on its action."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from scenelogic.construction import groups, layout
from scenelogic.construction.arranging import GROUP_CLEARANCE, arrange_blocks, measure_size
from scenelogic.construction.block_vocabulary import ROW, STACK
from scenelogic.construction.geometry import ImpossibleError, get_bounds, get_max, has_overlap, is_on_table
from scenelogic.construction.layout import make_rigid_body
from scenelogic.construction.moving import move_blocks, move_group, place_body
from scenelogic.construction.rearrangement import Rearrangement
from scenelogic.construction.referents import Discourse, Referent, list_ids
from scenelogic.english.commands.block_goals import Location, Reference
from scenelogic.english.meanings import SCENE


def apply_goal(change: Rearrangement) -> Discourse:
    """Update `change.layout`, and return what the next clause's pronouns refer to."""
    fixed = list_ids([found for reference in change.goal.fixed for found in change.resolver.resolve(reference)])
    actions: dict[str, Callable[[Rearrangement], None]] = {
        **{"move": move_blocks, "arrange": arrange_blocks, "resize": _resize_structures, "select": _select_blocks},
        **{"swap": _swap_blocks, "replace": _swap_blocks, "remove": _remove_blocks},
        **{"clear": _clear_blocks, "separate": _separate_structures, "equalize": _equalize_stacks},
    }
    actions[change.goal.action](change)
    blocks = change.layout.blocks
    if stuck := [key for key in fixed if math.dist(blocks[key].position, change.before[key].position) > 1e-9]:
        raise ImpossibleError(f"that cannot be done without moving {change.resolver.describe(Referent((stuck[0],)))}")
    change.riders = {
        lower: upper
        for lower, upper in change.riders.items()
        if has_overlap(blocks[upper], blocks[lower], 2) and get_max(blocks[upper], 2) > get_max(blocks[lower], 2)
        if groups.is_resting_on(blocks, upper, lower)
    }
    ids, is_placing = list_ids(change.focus), change.goal.action in ("move", "arrange", "resize", "swap", "replace")
    heading = location.heading if (location := change.goal.location) and location.relation == "side" else (0, 0)
    mentioned = change.discourse.mentioned | {*ids, *list_ids(change.anchors)}
    placed = (
        change.discourse.placed | {*ids, *list_ids(change.anchors)} if is_placing else change.discourse.placed - {*ids}
    )
    return Discourse(
        tuple(change.focus),
        tuple(change.anchors),
        mentioned,
        placed,
        change.resolver.noun,
        change.resolver.indefinite,
        heading,
    )


def _select_blocks(change: Rearrangement) -> None:
    change.focus = change.resolve_all(change.goal.blocks)


def _equalize_stacks(change: Rearrangement) -> None:
    """Move blocks from the taller stacks to the shorter ones. Any that are left over are set aside."""
    stacks = change.resolve_all(change.goal.blocks, prefers_structure=True)
    height = len(list_ids(stacks)) // len(stacks)
    surplus = [key for stack in stacks for key in stack.ids[height:]]
    change.layout.set_aside(surplus)
    for stack in stacks:
        added = [Referent((surplus.pop(),)) for _ in range(height - len(stack.ids))]
        if added:
            move_group(change, added, Location("on"), [stack])
        change.focus.append(Referent((*stack.ids[:height], *list_ids(added)), STACK))


def _resize_structures(change: Rearrangement) -> None:
    goal, resolver = change.goal, change.resolver
    change.focus = []
    for whole in change.resolve_all(goal.blocks, prefers_structure=True):
        whole = whole if whole.structure == ROW else resolver.get_stack(whole.ids[0])._replace(structure=STACK)
        resolver.taken.update(whole.ids)
        size = measure_size(change, goal.comparison, whole) if goal.comparison else goal.sizes[0]
        change.layout.set_aside(whole.ids[size:])
        added: list[Referent] = []
        if (count := size - len(whole.ids)) > 0:
            material = goal.partners[0] if goal.partners else Reference(SCENE, "all")
            spare = resolver.sort_by_effort([m for m in resolver.match(material) if resolver.taken.isdisjoint(m.ids)])
            color = change.before[whole.ids[-1]].color
            spare.sort(key=lambda match: (match.ids[0] in resolver.stacked, change.before[match.ids[0]].color != color))
            if len(added := spare[:count]) < count:
                raise ImpossibleError(f"too few blocks: this needs {count} more, and {len(spare)} can be had")
            resolver.taken.update(list_ids(added))
        ids = whole.ids[:size]
        for block in added:
            move_group(change, [block], Location("to", is_adjacent=True), [whole._replace(ids=ids)])
            ids += block.ids
        change.focus.append(whole._replace(ids=ids))


def _swap_blocks(change: Rearrangement) -> None:
    goal = change.goal
    first = change.resolve_all(goal.blocks)
    change.goal = replace(goal, source=None)
    second = change.resolve_all(goal.partners)
    while second and len(second) < len(first) and goal.partners[0].quantifier in ("any", "bare"):
        second += change.resolve_all(goal.partners)
    if not goal.partners and len(first) == 1 and len(first[0].ids) == 2:
        first = [Referent((key,)) for key in first[0].ids]
    if not goal.partners and len(first) > 2:
        raise change.resolver.make_question("the pair to swap", first)
    first, second = (first, second) if goal.partners else (first[:1], first[1:])
    if goal.action == "replace" and len(second) > len(first):
        second = change.resolver.sort_by_effort(second)[: len(first)]
    if len(first) != len(second) or not set(list_ids(first)).isdisjoint(list_ids(second)):
        raise ImpossibleError(f"a {goal.action} needs two different blocks, or two sets of one size")
    for old, new in zip(first, second, strict=True):
        if goal.action == "replace":
            place_body(change, make_rigid_body(change.layout.blocks, new.ids), Location("at"), [Referent(old.ids[:1])])
            change.layout.lift(old.ids[1:])
            for key in old.ids[1:]:
                change.layout.put_aside(key, change.before[key])
        else:
            change.layout.swap(old.ids, new.ids)
    change.focus, change.anchors = (second, first) if goal.action == "replace" else ([*first, *second], [])


def _remove_blocks(change: Rearrangement) -> None:
    """Set stacked blocks down on the table, and move loose ones to its edge."""
    change.focus = change.resolve_all(change.goal.blocks)
    ids, stacked = list_ids(change.focus), change.resolver.stacked
    sources = {change.resolver.get_stack(key) for key in ids if key in stacked}
    rests = (tuple(key for key in stack.ids if key not in ids) for stack in sorted(sources))
    change.anchors = [Referent(rest, STACK * (len(rest) > 1)) for rest in rests if rest]
    change.layout.lift(ids)
    is_extracted = bool(change.goal.source or change.anchors) and not any(found.structure for found in change.focus)
    for key in ids if is_extracted else ():
        change.layout.put_aside(key, change.before[key])
    if not is_extracted:
        edge = get_bounds(list(change.before.values()))
        x = get_max(edge, 0) + (GROUP_CLEARANCE + 1) * max(max(change.before[key].extent) for key in ids)
        change.layout.put_down(layout.make_line(change.before, ids, (x, edge.position[1]), 1))
        change.notes.append("a block is removed by setting it aside, to the right of all others")


def _clear_blocks(change: Rearrangement) -> None:
    change.focus = change.resolve_all(change.goal.blocks)
    if any(found.structure for found in change.focus):
        return _separate_all(change, change.focus)
    return change.layout.set_aside(change.layout.find_covering(list_ids(change.focus)))


def _separate_structures(change: Rearrangement) -> None:
    _separate_all(change, change.resolve_all(change.goal.blocks, prefers_structure=True))


def _separate_all(change: Rearrangement, found: Sequence[Referent]) -> None:
    """Set each block down on its own. Of a stack, the lowest stays."""
    ids = list_ids(found)
    change.layout.set_aside(key for key in ids if not is_on_table(change.before[key]))
    change.layout.set_aside(change.layout.find_covering(ids))
    rows = (whole.ids for whole in found if whole.structure not in ("", STACK))
    for key in (key for row in rows for key in row[1:] if is_on_table(change.before[key])):
        place_body(change, {key: change.before[key]}, None, [], GROUP_CLEARANCE)
    change.focus = [Referent((key,)) for key in ids]
