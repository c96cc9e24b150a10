"""The built-in photo editor. It recolours, erases, copies, moves and resizes masked objects, and generates nothing."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from scenelogic.backends.editing import CannotEditError, Edit
from scenelogic.checking import boxes
from scenelogic.editing import categories
from scenelogic.editing.editors import NEEDS_MODEL
from scenelogic.editing.editors.crop import Crop
from scenelogic.editing.editors.cutout import Cutout
from scenelogic.editing.editors.matting import estimate_alpha, feather_mask
from scenelogic.editing.editors.parts import find_parts
from scenelogic.editing.editors.recolor import get_rgb, recolor_object
from scenelogic.editing.planners.simulation import get_values, is_same_category
from scenelogic.editing.raster import compute_distance_to
from scenelogic.formats.pictures import ImageArray
from scenelogic.perception.grounding import GroundingModels
from scenelogic.perception.photo.colors import compute_color_fractions
from scenelogic.scene import Box, SceneObject
from scenelogic.scene.geometry import compute_coverage, get_center

if TYPE_CHECKING:
    from scenelogic.backends.sam import Sam

# A hole larger than this fraction of the image has too little context to be inpainted.
_MAX_HOLE_FRACTION = 0.25
# An object with this fraction of the target colour in its pixels was misclassified, and is not recoloured.
_MIN_COLORED_FRACTION = 0.6
_MAX_NEIGHBORS = 12


class PhotoEditor:
    """SAM is loaded only when an edit first needs a mask. `models` locate the parts that keep their colour."""

    def __init__(self, load_sam: Callable[[], Sam], models: GroundingModels | None) -> None:
        self._load_sam, self._models = cache(load_sam), models

    def edit(self, picture: ImageArray, edit: Edit, seed: int = 0) -> ImageArray:
        return self.edit_batch(picture, [edit], seed)

    def edit_batch(self, picture: ImageArray, edits: Sequence[Edit], seed: int = 0) -> ImageArray:
        """Cut every object out of `picture`, erase those that leave their position, and paste from back to front."""
        for edit in edits:
            _validate_edit(edit, picture)
        cutouts = [self._cut_object(picture, edit) for edit in edits]
        edited = picture.copy()
        for edit, cutout in zip(edits, cutouts, strict=True):
            if edit.kind == "recolor":
                np.copyto(edited[cutout.crop.slices], cutout.pixels, where=cutout.pixels != cutout.crop.pixels)
            elif edit.kind != "add":
                if cutout.mask.mean() * cutout.crop.box.area > _MAX_HOLE_FRACTION * picture[..., 0].size:
                    raise CannotEditError(f"it fills too much of the image to be inpainted, so {NEEDS_MODEL}")
                cutout.erase_from(edited, seed)
        erased = {edit.old.id for edit in edits if edit.old and edit.kind not in ("add", "recolor")}
        erased |= {obj.id for edit in edits if edit.kind != "add" for obj in edit.attached}
        pastes = [
            (edit.new.box, edit, cutout)
            for edit, cutout in zip(edits, cutouts, strict=True)
            if edit.kind != "recolor" and edit.new and edit.new.box
        ]
        for box, edit, cutout in sorted(pastes, key=lambda paste: paste[0].bottom):
            others = [obj.box for obj in edit.scene.objects if obj.box and obj.id not in erased] if edit.scene else []
            flip = _should_flip(edit, cutout.box, box, picture)
            cutout.paste_into(Crop(edited, box, self._load_sam), box, flip, _find_occluders(box, others))
        return edited

    def _cut_object(self, picture: ImageArray, edit: Edit) -> Cutout:
        """Return the old object of `edit`, in its new colour."""
        old = edit.old
        assert old and old.box
        name = get_values(edit.new).get("color") if edit.new else None
        is_recolored = name and (edit.kind == "recolor" or name != get_values(old).get("color"))
        color = get_rgb(name) if name and is_recolored else None
        cutout = _segment_object(Crop(picture, old.box, self._load_sam), edit)
        if color is None:
            return cutout
        crop, mask = cutout.crop, cutout.mask
        if (
            edit.kind == "recolor"
            and compute_color_fractions(crop.small[mask]).get(name or "", 0) >= _MIN_COLORED_FRACTION
        ):
            raise CannotEditError(f"its own pixels are {name} already, so it was probably misclassified")
        alpha = estimate_alpha(crop.small, mask, 1)
        if self._models and (parts := categories.get_neutral_parts(old)):
            alpha *= 1 - feather_mask(find_parts(crop, mask, parts, self._models), 0)
        all_colors, is_frame = categories.is_organic(old) != edit.is_retry, categories.is_frame(old)
        return replace(
            cutout, pixels=recolor_object(crop.pixels, alpha, color, all_colors=all_colors, is_frame=is_frame)
        )


def _validate_edit(edit: Edit, picture: ImageArray) -> None:
    if edit.kind == "add" and edit.old is None:
        raise CannotEditError(f"the image has none to copy, so {NEEDS_MODEL}")
    if edit.old is None or edit.old.box is None or edit.kind not in ("recolor", "remove", "add", "move", "resize"):
        raise CannotEditError(NEEDS_MODEL)
    if edit.kind in ("add", "move") and sum(boxes.find_clipped_edges(edit.old.box, picture.shape[1::-1])) > 2:
        raise CannotEditError(f"the image cuts off too much of it to paste, so {NEEDS_MODEL}")
    if edit.paste_problem:
        raise CannotEditError(f"{edit.paste_problem}, so {NEEDS_MODEL}")


def _segment_object(crop: Crop, edit: Edit) -> Cutout:
    """Separate the old object of `edit`, and what is attached to it, from its neighbours."""
    old = edit.old
    assert old and old.box
    box, neighbors = old.box, _list_neighbors(old, crop, edit)
    mask, *neighbor_masks = crop.segment_boxes([box, *(obj.box for obj in neighbors if obj.box)])
    is_touching = compute_distance_to(mask) < 3 + 0.03 * np.sqrt(mask.sum())
    attached, occupied, foreign = (np.zeros_like(mask) for _ in range(3))
    for obj, neighbor in zip(neighbors, neighbor_masks, strict=True):
        if obj in edit.attached and (neighbor & is_touching).any():
            attached |= neighbor
            continue
        # Where two masks overlap, the smaller object is in front.
        mask = mask & ~neighbor if neighbor.sum() < 0.6 * mask.sum() else mask
        occupied |= neighbor
        assert obj.box
        if categories.is_animate(obj) or is_same_category(obj, old) or obj.box.area < 1.5 * box.area:
            foreign |= neighbor
    if mask.sum() < max(0.04 * box.area * mask.size / crop.box.area, 1):
        raise CannotEditError("no outline was found for it")
    mask = mask | attached
    return Cutout(crop, box, crop.pixels, mask, occupied & ~mask, foreign & ~mask, not categories.may_be_airborne(old))


def _list_neighbors(old: SceneObject, crop: Crop, edit: Edit) -> list[SceneObject]:
    """Return the other objects in `crop`, except backgrounds such as a table under a cup, and duplicates of `old`."""
    assert old.box
    ranked = []
    for obj in {obj.id: obj for obj in (*(edit.scene.objects if edit.scene else ()), *edit.attached)}.values():
        if not obj.box or obj.id == old.id or compute_coverage(obj.box, crop.box) <= 0.1:
            continue
        is_background = compute_coverage(old.box, obj.box) > 0.8 and obj.box.area > 4 * old.box.area
        # A smaller detection of the same category inside the object is a part of it, and is recoloured too.
        is_part = edit.kind == "recolor" and is_same_category(obj, old) and compute_coverage(obj.box, old.box) > 0.8
        if not (
            (is_background and not categories.is_animate(obj)) or is_part or boxes.is_same_box(obj.box, old.box, 0.85)
        ):
            ranked.append((-compute_coverage(old.box, obj.box), obj.id, obj))
    return [obj for *_, obj in sorted(ranked)[:_MAX_NEIGHBORS]]


def _find_occluders(box: Box, others: Sequence[Box]) -> list[Box]:
    """Return those of `others` that stay in front of `box`. An object whose box ends lower is nearer the camera."""
    nearer = (other for other in others if get_center(other)[1] < box.bottom < other.bottom)
    return [other for other in nearer if 0.02 < compute_coverage(box, other) < 0.4]


def _should_flip(edit: Edit, old: Box, new: Box, picture: ImageArray) -> bool:
    """Return whether to flip the object: to keep a clipped side at the image edge, or to vary every other copy."""
    old_left, _, old_right, _ = boxes.find_clipped_edges(old, picture.shape[1::-1])
    new_left, _, new_right, _ = boxes.find_clipped_edges(new, picture.shape[1::-1])
    if old_left != old_right:
        return new_left != new_right and old_left != new_left
    if edit.kind != "add" or not (edit.old and edit.scene and categories.is_organic(edit.old)):
        return False
    return sum(is_same_category(obj, edit.old) for obj in edit.scene.objects) % 2 == 1
