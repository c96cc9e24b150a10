"""Moves blocks to a location, which may be relative to other blocks."""

from collections.abc import Sequence
from dataclasses import replace

from scenelogic.construction import groups, layout
from scenelogic.construction.block_vocabulary import ROW, STACK
from scenelogic.construction.geometry import ImpossibleError, get_bounds, get_max, has_overlap, is_on_table
from scenelogic.construction.layout import Body, make_rigid_body, make_stack, shift_body
from scenelogic.construction.rearrangement import Rearrangement
from scenelogic.construction.references import depends_on_pronoun
from scenelogic.construction.referents import Referent, list_ids
from scenelogic.construction.sites import CLEARANCE, find_site
from scenelogic.english.commands.block_goals import Location, Reference
from scenelogic.english.gaps import IT
from scenelogic.errors import InputError


def move_blocks(change: Rearrangement) -> None:
    assert change.goal.location
    location, references = change.goal.location, change.goal.blocks
    x, y = change.discourse.heading
    is_implicit = location.relation == "region" or [anchor.objects for anchor in location.anchors] == [IT]
    if (x or y) and location.heading == (-x, -y) and is_implicit and all(r.objects != IT for r in references):
        # In "red to the left of blue, and green to the right", both are beside blue.
        change.resolver.discourse = replace(change.discourse, focus=change.discourse.anchors)
        location = location._replace(relation="side", anchors=(Reference(IT, "one"),))
        change.goal = replace(change.goal, location=location)
    is_relative = any(anchor.quantifier == "any" or depends_on_pronoun(anchor) for anchor in location.anchors)
    if is_relative and any(reference.is_each for reference in references):
        _move_each(change, location)
        return
    themes = [found for group in change.resolve_roles(references) for found in group]
    if location.relation == "on" and [anchor.structure for anchor in change.anchors] == [ROW] and len(themes) > 1:
        change.anchors = [Referent((key,)) for key in change.anchors[0].ids]
    supports = list({change.resolver.get_stack(anchor.ids[0]).ids[0]: anchor for anchor in change.anchors}.values())
    is_distributed = len(supports) > 1 and location.relation != "between" and len(location.anchors) == 1
    is_counted = all(reference.quantifier in ("any", "bare") for reference in references)
    if location.relation == "flank":
        themes += change.resolve_all(references) if is_counted and len(themes) == 1 else []
        for sign, part in ((-1, themes[: len(themes) // 2]), (1, themes[len(themes) // 2 :])):
            move_group(change, part, location._replace(relation="side", heading=(sign, 0)), change.anchors)
    elif is_distributed and is_counted:
        parts = [themes, *(change.resolve_all(references) for _ in supports[1:])]
        themes = [theme for part in parts for theme in part]
        for part, anchor in zip(parts, supports, strict=True):
            move_group(change, part, location, [anchor])
    elif len(supports) > 1 and location.relation in ("on", "under", "to"):
        if not 1 < len(themes) <= len(supports):
            raise change.resolver.make_question(change.resolver.quote(location.anchors[0]), supports)
        for theme, anchor in zip(themes, supports, strict=False):
            move_group(change, [theme], location, [anchor])
    else:
        move_group(change, themes, location, change.anchors)
    change.focus = themes


def _move_each(change: Rearrangement, location: Location) -> None:
    """Move each block to an anchor of its own, as in "each small block on a large one of the same colour"."""
    change.focus = change.resolve_all(change.goal.blocks)
    for theme in change.focus:
        change.resolver.discourse = replace(change.discourse, focus=(theme,))
        change.anchors += (anchors := change.resolve_anchors())
        move_group(change, [theme], location, anchors)


def move_group(
    change: Rearrangement, themes: Sequence[Referent], location: Location, anchors: Sequence[Referent]
) -> None:
    location, anchors = normalize_location(change, location, anchors, list_ids(themes))
    if location.relation in ("on", "under", "at", "was") or _is_in_stack(change, location, anchors):
        ids = [key for theme in themes for key in _add_riders(change, theme.ids, anchors)]
        is_rigid = len(themes) == 1 and themes[0].structure not in ("", STACK)
        blocks = change.layout.blocks
        body = (
            make_rigid_body(blocks, ids)
            if is_rigid
            else make_stack(blocks, list(dict.fromkeys(ids)), blocks[ids[0]].position)
        )
        place_body(change, body, location, anchors)
        return
    stacks = dict.fromkeys(change.resolver.get_stack(key) for key in list_ids(themes))
    if (
        location.relation != "table"
        and len(list_ids(list(stacks))) == len(list_ids(themes))
        and not any(t.structure for t in themes)
    ):
        themes = list(stacks)
    if location.relation in ("offset", "region") and all(is_on_table(change.before[theme.ids[0]]) for theme in themes):
        themes = [Referent(tuple(list_ids(themes)))] if location.relation == "offset" else themes
    carried = [
        _add_riders(change, theme.ids, anchors) if location.relation != "table" else theme.ids for theme in themes
    ]
    bodies = [make_rigid_body(change.layout.blocks, ids) for ids in carried]
    if location.relation == "table":
        bodies = [body for body in bodies if not is_on_table(change.before[next(iter(body))])]
    elif location.relation in ("between", "region") and len(bodies) > 1 and all(len(body) == 1 for body in bodies):
        ids, axis = list_ids(themes), int(bool(location.heading[0]))
        bodies = [layout.make_line(change.before, ids, change.before[ids[0]].position, axis)]
    change.layout.lift(key for body in bodies for key in body)
    for index, body in enumerate(bodies):
        place_body(change, body, location._replace(is_adjacent=location.is_adjacent and not index), anchors)


def _add_riders(change: Rearrangement, ids: Sequence[int], anchors: Sequence[Referent]) -> list[int]:
    carried, excluded = list(ids), change.resolver.taken | set(list_ids(anchors))
    while (rider := change.riders.get(carried[-1])) is not None and rider not in {*excluded, *carried}:
        carried.append(rider)
    return carried


def normalize_location(
    change: Rearrangement, location: Location, anchors: Sequence[Referent], moved: Sequence[int]
) -> tuple[Location, list[Referent]]:
    """Fill in an implicit anchor, and reduce relations to a structure to those that `find_site` knows."""
    if location.relation in ("top", "bottom"):
        relation = "on" if location.relation == "top" else "under"
        location, anchors = Location(relation), [_find_implicit_stack(change, moved)._replace(structure=STACK)]
    anchors = [
        anchor._replace(ids=ids) for anchor in anchors if (ids := tuple(key for key in anchor.ids if key not in moved))
    ]
    if not anchors and location.relation not in ("table", "region", "offset"):
        raise ImpossibleError("a block cannot be placed relative to itself")
    if location.relation == "to":
        relation = {STACK: "on", ROW: "side"}.get(
            anchors[0].structure, "near" if is_on_table(change.before[moved[0]]) else "on"
        )
        location = location._replace(relation=relation, heading=(1, 0))
    anchors = list(dict.fromkeys(anchors))
    if location.relation == "between" and len(anchors) != 2:
        ids = anchors[0].ids
        if len(anchors) > 2 or len(ids) < 2:
            raise ImpossibleError(f'"between" needs two blocks, not {len(anchors)}')
        anchors = [Referent((key,)) for key in ids[len(ids) // 2 - 1 : len(ids) // 2 + 1]]
    return location, list(anchors)


def _find_implicit_stack(change: Rearrangement, moved: Sequence[int]) -> Referent:
    """Return the stack that "on top" means: that of the last clause, the block's own, or the only one."""
    recent = [key for key in list_ids([*change.discourse.anchors, *change.discourse.focus]) if key not in moved]
    stacks = change.resolver.find_structures(STACK)
    if recent or moved[0] in change.resolver.stacked:
        return change.resolver.get_stack(recent[-1] if recent else moved[0])
    if len(stacks) > 1:
        raise change.resolver.make_question("the stack", stacks)
    if not stacks:
        raise InputError('say what it goes on, as in "on top of the red block"')
    return stacks[0]


def _is_in_stack(change: Rearrangement, location: Location, anchors: Sequence[Referent]) -> bool:
    stacks = {change.resolver.get_stack(anchor.ids[0]) for anchor in anchors}
    return location.relation == "between" and len(stacks) == 1


def place_body(
    change: Rearrangement,
    body: Body,
    location: Location | None,
    anchors: Sequence[Referent],
    clearance: float = CLEARANCE,
) -> None:
    """Put `body` down at `location`, lifting its blocks first if they are still on the table."""
    table, ids = change.layout, list_ids(anchors)
    relation = location.relation if location else "table"
    table.lift(body)
    if location and (relation in ("under", "at") or _is_in_stack(change, location, anchors)):
        lowest, *higher = groups.sort_upward(table.blocks, ids)
        base = higher[-1] if relation == "between" else lowest
        start, shapes = table.blocks[base], table.blocks | body
        upper = [*([] if relation == "at" else [base]), *table.find_covering([base])]
        for key in {base, *upper}:
            del table.blocks[key]
        table.restack([*body, *upper], shapes, start)
        if relation == "at":
            table.put_aside(base, start)
        elif relation == "under":
            change.riders[list(body)[-1]] = base
        return
    boxes = [[(change.initial if relation == "was" else table.blocks)[key] for key in anchor.ids] for anchor in anchors]
    boxes = [boxes[0][:1]] if relation == "was" else boxes
    others = [*table.blocks.values(), *(table.vacated if location and relation == "table" else ())]
    shape = list(body.values())
    body = shift_body(body, find_site(shape, others, location, boxes, clearance))
    if relation == "was":
        under = [block for block in table.blocks.values() if has_overlap(block, boxes[0][0], 2)]
        heights = (get_max(block, 2) for block in under if block.position[2] < boxes[0][0].position[2] - 1e-6)
        body, ids = shift_body(body, (0, 0, max(heights, default=0))), []
    bounds = get_bounds(list(body.values()))
    if relation == "between" and any(has_overlap(bounds, table.blocks[key], 2, 0.02) for key in ids):
        body = table.push_away(body, get_bounds(boxes[0]), get_bounds(boxes[1]))
    table.put_down(body, set(ids))
    if relation == "on":
        change.riders |= dict(zip([groups.sort_upward(table.blocks, ids)[-1], *body], body, strict=False))
