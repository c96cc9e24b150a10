"""Generates and edits tabletop images by rendering scenes."""

from dataclasses import replace

import cv2
import numpy as np

from scenelogic.backends.editing import CannotEditError, Edit
from scenelogic.checking.verify import check_claims
from scenelogic.editing import raster
from scenelogic.editing.editors import NEEDS_MODEL
from scenelogic.editing.planners.contents import MAX_CHANGES
from scenelogic.editing.planners.edit_history import EditHistory
from scenelogic.editing.planners.simulation import get_camera, get_values, replace_object
from scenelogic.editing.planners.symbolic import find_tabletop_goal
from scenelogic.editing.raster import BoolMask, Floats
from scenelogic.english.statements.claims import Claim, ParsedPrompt
from scenelogic.english.statements.parser import parse_prompt
from scenelogic.errors import InputError, quote_text
from scenelogic.formats.pictures import ImageArray
from scenelogic.rendering.tabletop import Rendering, render
from scenelogic.scene import Scene, SceneObject, Vocabulary, tabletop

_EMPTY = Scene((), tabletop.VOCABULARY, tabletop.FRAME, tabletop.CAMERA.size, tabletop.CAMERA)
_BACKGROUND_NOUNS = ("table", "tabletop", "floor", "ground", "surface", "background")
_MAX_SIDE = 1440
# The minimum change in brightness, out of 255, that counts as an added or removed shadow.
_MIN_SHADOW_CHANGE = 1.5


class TabletopGenerator:
    def generate(self, prompt: str, seed: int = 0) -> ImageArray:
        return render(generate_scene(prompt, seed)).picture


def generate_scene(prompt: str, seed: int = 0) -> Scene:
    """Return a scene that satisfies `prompt`, by planning the repair of an empty table."""
    parsed = parse_prompt(prompt, tabletop.VOCABULARY)
    unsupported = next(filter(None, (_find_unsupported_word(claim, parsed) for claim in parsed.claims)), None)
    if unsupported or not any(entity.objects for entity in parsed.things):
        raise InputError(
            f"the built-in generator cannot draw {quote_text(unsupported or prompt)}: it has cubes, spheres "
            "and cylinders "
            f"in {', '.join(tabletop.COLORS)}. Name another with --generator"
        )
    if sum(entity.least for entity in parsed.things) > MAX_CHANGES:
        raise InputError(f"the table holds at most {MAX_CHANGES} objects")
    # One cube satisfies "cubes", but at least two are intended.
    plurals = [entity for entity in parsed.things if entity.plural and (entity.least, entity.most) == (1, None)]
    entities = tuple(replace(entity, least=2) if entity in plurals else entity for entity in parsed.things)
    counts = (Claim("count", (entity.id,)) for entity in plurals)
    parsed = replace(parsed, things=entities, claims=(*parsed.claims, *counts))
    return find_tabletop_goal(check_claims(parsed, _EMPTY), EditHistory(), np.random.default_rng(seed)).scene


def _find_unsupported_word(claim: Claim, parsed: ParsedPrompt) -> str | None:
    entity = parsed.things[claim.things[0]] if claim.things else None
    is_optional = entity and (entity.noun in _BACKGROUND_NOUNS or not entity.least)
    if claim.negated or claim.attribute == "rank" or is_optional:
        return None
    if claim.kind == "object" and entity and entity.objects is None:
        return entity.noun
    is_modifier = claim.kind in ("attribute", "action", "style", "text")
    return claim.words if is_modifier and _get_all_values(tabletop.VOCABULARY).isdisjoint(claim.wanted) else None


def _get_all_values(vocabulary: Vocabulary) -> set[str]:
    return {value for attribute in vocabulary.attributes for value in attribute.values}


class TabletopEditor:
    """Renders the scene with and without the edit, and changes the image only where the two differ."""

    def edit(self, picture: ImageArray, edit: Edit, seed: int = 0) -> ImageArray:
        scene, old, new = edit.scene, None if edit.kind == "add" else edit.old, edit.new
        if scene is None or not (old or new) or not all(obj.pose for obj in (old, new) if obj):
            raise CannotEditError(NEEDS_MODEL)
        if new and not _get_all_values(scene.vocabulary).issuperset(get_values(new).values()):
            raise CannotEditError(NEEDS_MODEL)
        camera = get_camera(scene)
        if (scale := _MAX_SIDE / max(camera.size)) < 1:
            camera = camera.with_size((round(camera.size[0] * scale), round(camera.size[1] * scale)))
        scene = replace(scene, camera=camera, relations={})
        try:
            before, after = render(scene), render(replace(scene, objects=tuple(replace_object(scene, old, new))))
        except InputError as error:
            raise CannotEditError(str(error)) from None
        small = raster.downsample_image(picture, camera.size).astype(np.float32)
        layers = _compute_layers(small, before, after, old, new)
        edited = picture.copy()
        changed = (layers[0] != 1).any(axis=2) | (layers[2] > 0)
        for tile, (shade, patch, alpha) in raster.iterate_tiles(picture, changed, *layers):
            edited[tile] = raster.round_to_uint8(picture[tile] * shade * (1 - alpha) + patch * alpha)
        return edited


def _compute_layers(
    image: Floats, before: Rendering, after: Rendering, old: SceneObject | None, new: SceneObject | None
) -> tuple[Floats, Floats, Floats]:
    """Return the shadow factor to multiply `image` by, the render to composite over it, and that render's alpha."""
    assert before.drawn.camera is not None
    unit = before.drawn.camera.focal / tabletop.CAMERA.focal

    def dilate_mask(mask: BoolMask, pixels: float) -> BoolMask:
        return raster.compute_distance_to(mask) <= pixels * unit

    def feather_mask(mask: BoolMask, growth: float, sigma: float) -> Floats:
        return raster.blur_layer(dilate_mask(mask, growth), sigma * unit)

    old_render, new_render = before.picture.astype(np.float32), after.picture.astype(np.float32)
    removed, added = _get_mask(old, before), _get_mask(new, after)
    others = (after.owners >= 0) & ~added
    floor = ~dilate_mask((before.owners >= 0) | added, 1)
    change = raster.blur_layer((new_render - old_render).mean(axis=2) * floor, 1.5 * unit)
    ratio = (new_render + 1) / (old_render + 1)
    shade = np.where((floor & (change < -_MIN_SHADOW_CHANGE / 3))[..., None], ratio, 1).clip(0, 1)
    shade = np.where((dilate_mask(added, 2) & ~floor & (before.owners < 0))[..., None], ratio, shade)

    # The image's lights differ slightly from the renderer's, so the old shadow is covered with a wide margin.
    erased = dilate_mask(removed | (change > _MIN_SHADOW_CHANGE), 8) if old else removed
    alpha = raster.blur_layer(erased, 3 * unit) * (1 - feather_mask(others, 1.5, 0.8))
    alpha = np.max([alpha, feather_mask(removed, 3.5, 0.8), feather_mask(added, 1, 0.5)], axis=0)
    alpha[alpha < 0.02] = 0

    # The render is tinted so that its floor matches the image's without a seam.
    clear_floor = (~dilate_mask((before.owners >= 0) | added, 3) & ~erased).astype(np.float32)[..., None]
    rendered, observed = (_extrapolate_layer(layer * clear_floor) + 1e-6 for layer in (old_render, image))
    gain = observed / rendered
    tint = np.where((after.owners >= 0)[..., None], np.median(gain.reshape(-1, 3), axis=0), gain)
    return shade.astype(np.float32), (new_render * tint).astype(np.float32), alpha


def _get_mask(obj: SceneObject | None, rendering: Rendering) -> BoolMask:
    ids = [other.id for other in rendering.drawn.present]
    return np.asarray(rendering.owners == (ids.index(obj.id) if obj and obj.id in ids else len(ids)))


def _extrapolate_layer(layer: Floats) -> Floats:
    """Blur `layer` with a long-tailed kernel, so that gaps take the values of their nearest surroundings."""
    small = cv2.resize(layer, (120, 80), interpolation=cv2.INTER_AREA)
    blurred = sum(weight * cv2.GaussianBlur(small, (0, 0), sigma) for sigma, weight in ((1, 1), (4, 0.1), (14, 0.01)))
    return np.asarray(cv2.resize(np.asarray(blurred), layer.shape[1::-1]), np.float32)
