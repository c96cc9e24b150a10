"""Formats edits as English instructions, for users and for generative editors."""

from collections.abc import Sequence

import numpy as np

from scenelogic.backends.editing import Edit, EditKind
from scenelogic.checking.questions import add_article
from scenelogic.checking.result import Check, Requirement
from scenelogic.editing.planners.simulation import get_values, is_spatial, is_tabletop
from scenelogic.scene import Scene, SceneObject
from scenelogic.scene.geometry import get_center

type Change = tuple[EditKind, SceneObject | None, SceneObject | None]
"""The kind of an edit, the old object and the new object."""

_REGION_PHRASES = (
    ("at the top left", "at the top", "at the top right"),
    ("on the left", "in the middle", "on the right"),
    ("at the bottom left", "at the bottom", "at the bottom right"),
)

MIRROR = Edit("mirror", "Mirror the picture left to right")
RESTART = Edit("restart", "Start again with a new picture")


def describe_region(obj: SceneObject, scene: Scene) -> str:
    assert obj.box is not None and scene.size is not None
    column, row = np.clip(3 * np.array(get_center(obj.box)) / scene.size, 0, 2).astype(int).tolist()
    return _REGION_PHRASES[row][column]


def _get_noun(obj: SceneObject, scene: Scene) -> str:
    """Return the phrase for `obj`. In a photo, colours and sizes are too unreliable to include."""
    return scene.describe(obj) if is_tabletop(scene) else get_values(obj).get("category", "object")


def _format_definite(obj: SceneObject, scene: Scene) -> str:
    noun = _get_noun(obj, scene)
    is_ambiguous = sum(_get_noun(other, scene) == noun for other in scene.objects) > 1
    return f"the {noun} {describe_region(obj, scene)}" if is_ambiguous else f"the {noun}"


def _format_indefinite(obj: SceneObject, check: Check) -> str:
    mentioned = {value for claim in check.reading.claims for value in claim.wanted}
    words = [] if is_tabletop(check.scene) else [value for value in get_values(obj).values() if value in mentioned]
    return add_article(" ".join([*words, _get_noun(obj, check.scene)]))


def make_object_edit(change: Change, scene: Scene, goal: Check, aims: Sequence[str] = ()) -> Edit:
    """Return the edit for `change`. `aims` are the texts of the requirements that an addition or a move serves."""
    kind, old, new = change
    purpose = f", so that {' and '.join(aims)}" if aims else ""
    name = _format_definite(old, scene) if old else ""
    if new is None:
        instruction = f"Remove {name}"
    elif kind == "add":
        instruction = f"Add {_format_indefinite(new, goal)} {describe_region(new, scene)}{purpose}"
    elif kind == "move":
        instruction = f"Move {name} to {describe_region(new, scene).partition(' ')[2]}{purpose}"
    elif kind == "recolor":
        instruction = f"Make {name} {new.value('color')}"
    elif kind == "resize":
        assert old is not None and old.box is not None and new.box is not None
        instruction = f"Make {name} {'larger' if new.box.area > old.box.area else 'smaller'}"
    else:
        instruction = f"Replace {name} with {_format_indefinite(new, goal)}"
    if kind != "move" and old and old.pose and new and new.pose and old.pose.position[:2] != new.pose.position[:2]:
        instruction += f" and put it {describe_region(new, scene)}{purpose}"
    return Edit(kind, instruction, old, new, scene)


def make_text_edit(unmet: Requirement, check: Check) -> Edit:
    """Return an edit for a requirement that the scene cannot express, such as a style or an unknown noun."""
    claim, scene = unmet.claim, check.scene
    if claim.kind == "style" and not claim.negated:
        return Edit("other", f"Redraw the picture in this style: {claim.words}")
    if claim.kind == "statement":
        return Edit("other", f"Change the picture to fit this description: {claim.words}")
    if claim.kind == "object":
        return Edit("add", f"Add {check.things[claim.things[0]].phrase}")
    old = next((obj for obj in scene.objects if obj.id in unmet.faulty), None)
    if claim.attribute == "color" and old and not claim.negated:
        new = SceneObject(old.id, {**old.attributes, "color": {claim.wanted[0]: 1.0}}, old.box, old.pose)
        return make_object_edit(("recolor", old, new), scene, check)
    kind: EditKind = "remove" if claim.kind == "absence" else "move" if is_spatial(claim) else "other"
    return Edit(kind, f"Change the picture so that {unmet.text}")
