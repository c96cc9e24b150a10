"""Converts blocks to and from a Scene, so that a structure can be rendered, queried and built on."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from scenelogic.english.commands.building import BASIC_COLORS
from scenelogic.errors import InputError
from scenelogic.formats.placements import Placement
from scenelogic.scene import Attribute, Frame, Pose, Scene, SceneObject, Vocabulary, tabletop

type Blocks = Mapping[int, Placement]
"""Blocks by id, with x to the viewer's right. A rotated block's extents are those of its bounding box."""

_STACKABLE = ("cube", "dice", "brick")


def make_block_vocabulary(colors: Iterable[str], shapes: Iterable[str], base: Vocabulary | None = None) -> Vocabulary:
    """Return `base` with `colors` and `shapes` added, in which "block" means any shape that can be stacked."""
    known = {attribute.name: attribute for attribute in base.attributes} if base else {}
    color = known.get("color", tabletop.VOCABULARY.attribute("color"))
    shape = known.get("shape", tabletop.VOCABULARY.attribute("shape"))
    shape_words = {**dict.fromkeys((*_STACKABLE, *shapes), ()), **shape.values}
    shape_words |= {name: (*shape_words[name], "block") for name in shape_words if name != "sphere"}
    known["color"] = replace(color, values={**dict.fromkeys((*BASIC_COLORS, *colors), ()), **color.values})
    values = {name: tuple(dict.fromkeys(words)) for name, words in shape_words.items()}
    known["shape"] = Attribute("shape", values, noun=True)
    return Vocabulary(tuple(known.values()), base.relations if base else tabletop.VOCABULARY.relations)


def make_scene(blocks: Blocks, earlier: Scene | None = None) -> Scene:
    """Return the scene of `blocks`. They keep any other attributes, such as a material, from the `earlier` scene."""
    colors, shapes = ([getattr(block, name) for block in blocks.values()] for name in ("color", "shape"))
    vocabulary = make_block_vocabulary(colors, shapes, earlier.vocabulary if earlier else None)
    margin = 0.2 * min((min(block.extent) for block in blocks.values()), default=0.05)
    kept = {member.id: member.attributes for member in earlier.objects} if earlier else {}
    objects = (make_scene_object(object_id, block) for object_id, block in blocks.items())
    merged = tuple(replace(new, attributes={**kept.get(new.id, {}), **new.attributes}) for new in objects)
    return Scene(merged, vocabulary, Frame(earlier.frame.units if earlier else "m", margin=margin), source="building")


def make_scene_object(object_id: int, block: Placement) -> SceneObject:
    values = {"color": block.color, "shape": block.shape}
    return SceneObject.certain(object_id, values, Pose(block.position, block.extent))


def align_scene(scene: Scene, origin: str = "the scene") -> Scene:
    """Return the present objects in order of id, rotated so that x points to the viewer's right."""
    objects, rotation = [], math.atan2(scene.frame.right[1], scene.frame.right[0])
    for member in sorted(scene.present, key=lambda present: present.id):
        if member.pose is None:
            remedy = "give the photo's --camera" if scene.kind == "photo" else "building needs positions and extents"
            raise InputError(f"object {member.id} of {origin} has no pose: {remedy}")
        x, y, z = (np.array(scene.frame.axes) @ member.pose.position).tolist()
        objects.append(replace(member, pose=replace(member.pose, position=(x, y, z), yaw=member.pose.yaw - rotation)))
    return Scene(tuple(objects), scene.vocabulary, replace(scene.frame, right=(1.0, 0.0)), source=scene.source)


def get_blocks(scene: Scene, origin: str = "the scene", squared: bool = False) -> dict[int, Placement]:
    """Return the blocks by id. With `squared`, a rotated block has its extents after alignment to the nearer axis."""
    blocks = {}
    for member in align_scene(scene, origin).objects:
        assert member.pose is not None
        values = {name: member.value(name) for name in ("color", "shape") if name in member.attributes}
        (width, depth, height), yaw = member.pose.extent, member.pose.yaw
        yaw = round(yaw / (math.pi / 2)) * math.pi / 2 if squared else yaw
        cosine, sine = round(abs(math.cos(yaw)), 9), round(abs(math.sin(yaw)), 9)
        extent = (width * cosine + depth * sine, width * sine + depth * cosine, height)
        blocks[member.id] = Placement(member.pose.position, extent, **values)
    return blocks
