"""Samples tabletop prompts in the style of ConceptMix, and scenes for them with injected faults.

A PromptSpec is evaluated on true scenes by brute force, independently of `check`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from scenelogic.rendering.tabletop import count_visible_pixels
from scenelogic.scene import Pose, Scene, SceneObject, tabletop
from scenelogic.worlds.tabletop import ATTRIBUTE_VALUES, Layout, is_position_free, sample_scene

# Each relation's words, the frame's axis, and the sign of the subject's offset along it.
_RELATIONS = {"left of": (0, -1), "right of": (0, 1), "in front of": (1, -1), "behind": (1, 1)}
_NUMBERS = {2: "two", 3: "three", 4: "four"}
_MAX_OBJECTS, _MAX_DISTRACTORS = 8, 3
_MAX_ATTEMPTS = 60


class ObjectGroup(NamedTuple):
    """`number` objects with these attribute `values`. A number above 1 is exact."""

    values: dict[str, str]
    number: int = 1

    def matches_object(self, obj: SceneObject) -> bool:
        return all(obj.value(name) == value for name, value in self.values.items())

    @property
    def noun(self) -> str:
        return " ".join(self.values[name] for name in ATTRIBUTE_VALUES if name in self.values) + "s" * (self.number > 1)


@dataclass(frozen=True)
class PromptSpec:
    """`relations` holds (subject group, words, other group)."""

    groups: tuple[ObjectGroup, ...]
    relations: tuple[tuple[int, str, int], ...] = ()

    @property
    def prompt(self) -> str:
        *first, last = (f"{_NUMBERS.get(group.number, 'a')} {group.noun}" for group in self.groups)
        sentences = [f"{', '.join(first)} and {last}" if first else last]
        for subject, words, other in ((self.groups[a], words, self.groups[b]) for a, words, b in self.relations):
            sentences.append(f"the {subject.noun} {'are' if subject.number > 1 else 'is'} {words} the {other.noun}")
        return " ".join(f"{sentence.capitalize()}." for sentence in sentences)

    def is_met(self, scene: Scene) -> bool:
        choices = (combinations(filter(group.matches_object, scene.objects), group.number) for group in self.groups)
        return any(self._is_met_by(chosen, scene) for chosen in product(*choices))

    def _is_met_by(self, chosen: Sequence[Sequence[SceneObject]], scene: Scene) -> bool:
        ids = [obj.id for objects in chosen for obj in objects]

        def is_placed(obj: SceneObject, group: int) -> bool:
            anchors = ((words, other) for a, words, b in self.relations if a == group for other in chosen[b])
            return all(_is_related(obj, words, other) for words, other in anchors)

        spare = [obj for obj in scene.objects if obj.id not in ids]
        return len(set(ids)) == len(ids) and all(
            all(is_placed(obj, index) for obj in chosen[index])
            and not (group.number > 1 and any(group.matches_object(obj) and is_placed(obj, index) for obj in spare))
            for index, group in enumerate(self.groups)
        )


def sample_spec(rng: Generator, concepts: int) -> PromptSpec:
    """Sample one object and `concepts` further objects, colours, sizes, materials, numbers and relations."""
    groups = [ObjectGroup({"shape": _choose_item(rng, ATTRIBUTE_VALUES["shape"])})]
    relations: list[tuple[int, str, int]] = []
    while concepts:
        kind = _choose_item(rng, ["object", "color", "color", "size", "material", "number", "relation", "relation"])
        index, other = rng.integers(len(groups), size=2).tolist()
        group, room = groups[index], _MAX_OBJECTS - sum(existing.number for existing in groups)
        if kind == "object" and room:
            # A second group of the same shape gets a colour, so that the prompt distinguishes the two.
            shape = _choose_item(rng, ATTRIBUTE_VALUES["shape"])
            used_colors = [existing.values.get("color") for existing in groups if existing.values["shape"] == shape]
            if used_colors and (None in used_colors or concepts < 2):
                continue
            color = _choose_item(rng, [name for name in ATTRIBUTE_VALUES["color"] if name not in used_colors])
            groups.append(ObjectGroup({"shape": shape, "color": color} if used_colors else {"shape": shape}))
            concepts -= bool(used_colors)
        elif kind in ATTRIBUTE_VALUES and kind not in group.values:
            group.values[kind] = _choose_item(rng, ATTRIBUTE_VALUES[kind])
        elif kind == "number" and group.number == 1 and room:
            groups[index] = group._replace(number=min(int(rng.integers(2, 5)), room + 1))
        elif kind == "relation" and index != other and all({index, other} != {a, b} for a, _, b in relations):
            relations.append((index, _choose_item(rng, list(_RELATIONS)), other))
            if _has_cycle(relations):
                relations.pop()
                continue
        else:
            continue
        concepts -= 1
    return PromptSpec(tuple(groups), tuple(relations))


def _has_cycle(relations: list[tuple[int, str, int]]) -> bool:
    for axis in (0, 1):
        pairs = {(a, b)[:: _RELATIONS[words][1]] for a, words, b in relations if _RELATIONS[words][0] == axis}
        while ends := {pair for pair in pairs if all(pair[1] != other[0] for other in pairs)}:
            pairs -= ends
        if pairs:
            return True
    return False


def sample_faulty_scene(rng: Generator, spec: PromptSpec, faults: int) -> Scene:
    """Sample a scene that satisfies `spec`, with distractor objects, and then inject `faults` faults."""
    while True:
        if (correct := _sample_correct_scene(rng, spec)) is None:
            continue
        scene, group_of = correct
        injected: list[tuple[str, int]] = []
        for _ in range(_MAX_ATTEMPTS * (faults > 0)):
            kind, index = fault = _choose_item(rng, list(_list_faults(spec)))
            objects = [obj for obj in scene.objects if group_of.get(obj.id) == index]
            if fault in injected or not objects:
                continue
            changed = _inject_fault(rng, scene, _choose_item(rng, objects), kind)
            # Each fault alone must violate `spec` in the correct scene.
            if changed and not spec.is_met(_replace_object(correct[0], *changed)):
                scene = _replace_object(scene, *changed)
                injected.append(fault)
            if len(injected) == faults:
                break
        assert scene.camera is not None
        visible = (count_visible_pixels(scene, scene.camera) >= Layout().least_pixels).all()
        if len(injected) == faults and spec.is_met(scene) == (faults == 0) and scene.objects and visible:
            return scene


def _list_faults(spec: PromptSpec) -> Iterator[tuple[str, int]]:
    for index, group in enumerate(spec.groups):
        yield from ((kind, index) for kind in (*group.values, "missing", *["surplus"] * (group.number > 1)))
    yield from (("misplaced", index) for a, _, b in spec.relations for index in (a, b))


def _sample_correct_scene(rng: Generator, spec: PromptSpec) -> tuple[Scene, dict[int, int]] | None:
    """Return a scene that satisfies `spec` and the group index of each non-distractor, or None on failure."""
    group_of = dict(enumerate(index for index, group in enumerate(spec.groups) for _ in range(group.number)))
    scene = sample_scene(rng, Layout(fewest=0, most=0, least_pixels=0))
    for id in range(min(len(group_of) + int(rng.integers(1, _MAX_DISTRACTORS + 1)), Layout().most)):
        values = {name: _choose_item(rng, domain) for name, domain in ATTRIBUTE_VALUES.items()}
        values |= spec.groups[group_of[id]].values if id in group_of else {}
        candidates = (_sample_object(rng, scene, id, values) for _ in range(_MAX_ATTEMPTS))
        valid = (obj for obj in candidates if obj and _satisfies_relations(obj, scene, spec, group_of))
        if (obj := next(valid, None)) is None:
            return None
        scene = _replace_object(scene, id, obj)
    return (scene, group_of) if spec.is_met(scene) else None


def _satisfies_relations(obj: SceneObject, scene: Scene, spec: PromptSpec, group_of: dict[int, int]) -> bool:
    pairs = [pair for other in scene.objects for pair in ((obj, other), (other, obj))]
    return all(
        _is_related(first, words, second)
        for a, words, b in spec.relations
        for first, second in pairs
        if (group_of.get(first.id), group_of.get(second.id)) == (a, b)
    )


def _inject_fault(rng: Generator, scene: Scene, obj: SceneObject, kind: str) -> tuple[int, SceneObject | None] | None:
    """Return an object id and its replacement, or None if there is no room for the fault."""
    values = {name: obj.value(name) for name in ATTRIBUTE_VALUES}
    if kind == "missing":
        return obj.id, None
    if kind in ATTRIBUTE_VALUES:
        values[kind] = _choose_item(rng, [value for value in ATTRIBUTE_VALUES[kind] if value != values[kind]])
    id = Layout().most + max(other.id for other in scene.objects) if kind == "surplus" else obj.id
    faulty = _sample_object(rng, scene, id, values, obj.pose if kind in ATTRIBUTE_VALUES else None)
    return (id, faulty) if faulty else None


def _sample_object(
    rng: Generator, scene: Scene, id: int, values: dict[str, str], pose: Pose | None = None
) -> SceneObject | None:
    x, y = pose.position[:2] if pose else rng.uniform(-3, 3, 2).tolist()
    extent = tabletop.EXTENTS[values["size"]]
    if not is_position_free((x, y), extent, [obj.pose for obj in scene.objects if obj.pose and obj.id != id], Layout()):
        return None
    return SceneObject.certain(id, values, Pose((x, y, extent / 2), (extent,) * 3, rng.uniform(0, 2 * math.pi)))


def _replace_object(scene: Scene, id: int, obj: SceneObject | None) -> Scene:
    kept = [other for other in scene.objects if other.id != id]
    return replace(scene, objects=(*kept, obj) if obj else tuple(kept))


def _is_related(first: SceneObject, words: str, second: SceneObject) -> bool:
    assert first.pose is not None and second.pose is not None
    axis, sign = _RELATIONS[words]
    offset = np.subtract(first.pose.position, second.pose.position) @ tabletop.FRAME.axes[axis]
    return bool(sign * offset > tabletop.FRAME.margin)


def _choose_item[Item](rng: Generator, items: Sequence[Item]) -> Item:
    return items[int(rng.integers(len(items)))]
