"""Simulates edits on scenes. Checking a simulated scene needs no image and no model."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from scenelogic.checking.result import Check
from scenelogic.checking.verify import check_claims
from scenelogic.english.statements.claims import Claim
from scenelogic.scene import Box, Camera, Pose, Scene, SceneObject, tabletop
from scenelogic.scene.geometry import enclose_points, get_center
from scenelogic.scene.outline import project_outline

# In a photo: the target size of a large or small object as a fraction of the image side, and its mildest scale.
_LARGE, _SMALL = (0.42, 1.4), (0.18, 0.65)


def is_tabletop(scene: Scene) -> bool:
    return scene.kind != "photo"


def get_camera(scene: Scene) -> Camera:
    """Return the scene's camera, or the default one for an image with a distorted aspect ratio, which has none."""
    return scene.camera or tabletop.CAMERA


def is_spatial(claim: Claim) -> bool:
    """Return whether `claim` is about positions rather than attributes."""
    is_relational = claim.kind in ("place", "relation", "row") or claim.attribute == "rank"
    return is_relational and not get_compared_attribute(claim)


def get_compared_attribute(claim: Claim) -> str | None:
    """Return the attribute that "the same colour as", "larger than" or "the smallest" compares, or None."""
    if claim.kind != "relation" and claim.attribute != "rank":
        return None
    if claim.wanted[0].startswith("same_"):
        return claim.wanted[0].removeprefix("same_")
    return "size" if claim.wanted[0] in ("larger", "smaller", "largest", "smallest") else None


def get_values(obj: SceneObject) -> dict[str, str]:
    return {name: obj.value(name) for name in obj.attributes}


def is_same_category(first: SceneObject, second: SceneObject) -> bool:
    return get_values(first).get("category") == get_values(second).get("category")


def check_most_probable(check: Check) -> Check:
    """Check the most probable scene. In a photo, an improbable object is kept if its entity has no other."""
    present = {obj.id for obj in check.scene.present}
    if not is_tabletop(check.scene):
        present |= {ids[0] for ids in check.bindings if ids and present.isdisjoint(ids)}
    objects = []
    for obj in check.scene.objects:
        if obj.id in present:
            pose = obj.pose and replace(obj.pose, error=0.0)
            objects.append(replace(SceneObject.certain(obj.id, get_values(obj), pose), box=obj.box))
    return simulate_check(check, objects)


def simulate_check(check: Check, objects: Iterable[SceneObject]) -> Check:
    """Repeat `check` with `objects` instead of the scene's objects."""
    return check_claims(check.reading, replace(check.scene, objects=tuple(objects), relations={}))


def replace_object(scene: Scene, old: SceneObject | None, new: SceneObject | None) -> list[SceneObject]:
    """Return the objects of `scene` without `old` and with `new`."""
    kept = [obj for obj in scene.objects if old is None or obj.id != old.id]
    return sorted([*kept, new], key=lambda obj: obj.id) if new else kept


def set_values(obj: SceneObject, values: Mapping[str, str], scene: Scene) -> SceneObject:
    """Return `obj` with these attribute `values`, and with the extent or box that they imply."""
    changed = replace(obj, attributes={**obj.attributes, **{name: {value: 1.0} for name, value in values.items()}})
    if obj.pose:
        return place_on_table(changed, obj.pose.position[:2], scene)
    if "size" not in values or values["size"] == get_values(obj).get("size"):
        return changed
    return resize_in_photo(changed, values["size"] == "large", scene)


def place_on_table(obj: SceneObject, position: tuple[float, ...], scene: Scene) -> SceneObject:
    """Return `obj` on the table at `position`, with its projected box."""
    values, camera = get_values(obj), get_camera(scene)
    extent = tabletop.EXTENTS.get(values.get("size", ""), obj.pose.extent[0] if obj.pose else 1.0)
    yaw = obj.pose.yaw if obj.pose else 0.0
    pose = Pose((position[0], position[1], extent / 2), (extent, extent, extent), yaw)
    scale_x, scale_y = (new / old for new, old in zip(scene.size or camera.size, camera.size, strict=True))
    box = enclose_points(project_outline(values.get("shape", "cube"), pose, camera) * (scale_x, scale_y))
    return replace(obj, pose=pose, box=box)


def resize_in_photo(obj: SceneObject, larger: bool, scene: Scene) -> SceneObject:
    """Return `obj` clearly larger or smaller, on the same base point and within the image."""
    assert obj.box is not None and scene.size is not None
    box, (width, height) = obj.box, scene.size
    target, limit = _LARGE if larger else _SMALL
    to_target = target * math.sqrt(width * height / max(box.area, 1))
    box_width, box_height = max(box.right - box.left, 1), max(box.bottom - box.top, 1)
    scale = min(max(to_target, limit), width / box_width, height / box_height) if larger else min(to_target, limit)
    box_width, box_height = box_width * scale, box_height * scale
    left = min(max(get_center(box)[0] - box_width / 2, 0), width - box_width)
    top = max(box.bottom - box_height, 0)
    return replace(obj, box=Box(left, top, left + box_width, top + box_height))
