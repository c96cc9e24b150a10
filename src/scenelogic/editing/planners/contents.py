"""Decides which objects to remove, change and add. The layout modules decide their positions afterwards."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from scenelogic.checking import boxes
from scenelogic.checking.programs import score_noun
from scenelogic.checking.result import Check, Requirement
from scenelogic.editing.planners import simulation
from scenelogic.editing.planners.edit_history import EditHistory
from scenelogic.editing.planners.simulation import get_values, is_spatial, is_tabletop, replace_object, set_values
from scenelogic.editing.scoring import count_errors
from scenelogic.english.statements.claims import Entity
from scenelogic.scene import Box, Pose, Scene, SceneObject
from scenelogic.scene.geometry import compute_coverage

MAX_CHANGES = 24

# With more objects than this, new ones are small unless the prompt says otherwise.
_MAX_LARGE_OBJECTS = 6

type Objects = list[SceneObject]


@dataclass
class ContentPlanner:
    """`sources` maps the id of each added object to the object that it is a copy of, if any."""

    start: Check
    history: EditHistory
    rng: np.random.Generator
    sources: dict[int, SceneObject] = field(default_factory=dict)

    def apply_changes(self) -> Check:
        """Greedily apply the best single-object change. Further changes to the same object cost no extra edit."""
        check = self.start
        for _ in range(MAX_CHANGES):
            unmet = (item for item in check.unmet if item.program and item.claim.things and not is_spatial(item.claim))
            if (improved := next(filter(None, (self._find_best_change(check, item) for item in unmet)), None)) is None:
                break
            check = improved
        return check

    def _find_best_change(self, check: Check, unmet: Requirement) -> Check | None:
        """Return the check after the lowest-cost change for `unmet`, or None if none helps. The first wins ties."""
        best, source = check, None
        for objects, copied in self._propose_changes(check, unmet):
            simulated = simulation.simulate_check(check, objects)
            if _compute_cost(simulated)[0] < _compute_cost(check)[0] and _compute_cost(simulated) < _compute_cost(best):
                best, source = simulated, copied
        if source:
            self.sources[best.scene.objects[-1].id] = source
        return None if best is check else best

    def _propose_changes(self, check: Check, unmet: Requirement) -> Iterator[tuple[Objects, SceneObject | None]]:
        entity, scene = check.things[unmet.claim.things[0]], check.scene
        if unmet.claim.counts and not unmet.faulty:
            yield from self._propose_additions(check, entity)
            return
        objects = [obj for obj in scene.objects if obj.id in unmet.objects]
        if unmet.claim.counts:
            changes = self._propose_removals(check, unmet, objects)
        elif compared := simulation.get_compared_attribute(unmet.claim):
            changes = self._propose_comparisons(unmet, compared, objects, scene)
        else:
            name, expected = unmet.claim.attribute or "", () if unmet.claim.negated else unmet.claim.wanted
            faulty = (obj for obj in objects if obj.id in unmet.faulty)
            changes = (change for obj in faulty for change in self._vary_value(obj, name, scene, expected))
        yield from ((change, None) for change in changes)

    def _propose_removals(self, check: Check, unmet: Requirement, objects: Objects) -> Iterator[Objects]:
        scene = check.scene
        for obj in sorted(objects, key=lambda obj: (_compute_removal_cost(obj, scene), obj.id not in unmet.faulty)):
            if not self.history.forbids_removing(obj):
                yield replace_object(scene, obj, None)
        # An object that another part of the prompt needs may only need a different attribute.
        names = {claim.attribute or "" for claim in check.reading.claims if claim.things == unmet.claim.things}
        names |= {attribute.name for attribute in scene.vocabulary.attributes if attribute.noun and is_tabletop(scene)}
        for obj in (obj for obj in objects if any(obj.id in ids for ids in check.bindings)):
            yield from (change for name in sorted(names) for change in self._vary_value(obj, name, scene))

    def _vary_value(self, obj: SceneObject, name: str, scene: Scene, values: Sequence[str] = ()) -> Iterator[Objects]:
        known = next((attribute.values for attribute in scene.vocabulary.attributes if attribute.name == name), {})
        for value in values or known:
            if value in known and not self.history.forbids_changing(obj, {name: value}):
                yield replace_object(scene, obj, set_values(obj, {name: value}, scene))

    def _propose_comparisons(self, unmet: Requirement, name: str, objects: Objects, scene: Scene) -> Iterator[Objects]:
        objects = sorted(objects, key=lambda obj: obj.id not in unmet.faulty)
        if unmet.claim.wanted[0].startswith("same_"):
            yield from (change for obj in objects for change in self._vary_value(obj, name, scene))
            return
        larger = unmet.claim.wanted[0].startswith("larg") != unmet.claim.negated

        def resize_object(obj: SceneObject) -> SceneObject:
            grows = (obj.id in unmet.faulty) == larger
            if obj.pose:
                return set_values(obj, {name: "large" if grows else "small"}, scene)
            return simulation.resize_in_photo(obj, grows, scene)

        editable = [obj for obj in objects if not self.history.forbids_changing(obj, {})]
        subjects = [obj for obj in editable if obj.id in unmet.faulty]
        for chosen in (subjects, [obj for obj in editable if obj not in subjects], editable):
            yield [resize_object(obj) if obj in chosen else obj for obj in scene.objects]

    def _propose_additions(self, check: Check, entity: Entity) -> Iterator[tuple[Objects, SceneObject | None]]:
        """Yield ways to add one `entity`. Converting a surplus object comes first, since it saves an edit."""
        scene, values = check.scene, self._sample_values(check, entity)
        surplus = {id for item in check.unmet if item.claim.counts for id in item.faulty}
        for obj in (obj for obj in scene.objects if obj.id in surplus):
            if not self.history.forbids_changing(obj, values):
                yield replace_object(scene, obj, set_values(obj, values, scene)), None
        original = {obj.id for obj in self.start.scene.objects}
        id = 1 + max([-1, *original, *(obj.id for obj in scene.objects)])
        if is_tabletop(scene):
            if not self.history.forbids_adding(values, None):
                yield [*scene.objects, self._make_solid(id, values, check, entity)], None
            return
        # Earlier copies count even if the detector misses them, so that no surplus copy is added.
        planned = sum(obj.id not in original and score_noun(entity, obj) > 0 for obj in scene.objects)
        needed = sum(other.least for other in check.things if other.noun == entity.noun)
        if self.history.count_instances(entity) + planned >= needed:
            return
        # In a photo, a new object is a copy of an existing one, if there is one.
        similar = [obj for obj in scene.objects if score_noun(entity, obj) and obj.id in original]
        similar.sort(key=lambda obj: (obj.id not in check.bindings[entity.id], -_score_copy_source(obj, scene)))
        source = next((obj for obj in similar if not self.history.forbids_adding(values, obj)), None)
        if source or not (similar or self.history.forbids_adding(values, None)):
            width, height = scene.size or (0, 0)
            default_box = Box(0.35 * width, 0.55 * height, 0.65 * width, 0.85 * height)
            template = replace(source, id=id) if source else SceneObject(id, {}, default_box)
            yield [*scene.objects, set_values(template, values, scene)], source

    def _sample_values(self, check: Check, entity: Entity) -> dict[str, str]:
        """Sample attribute values that satisfy the claims about `entity`, within the scene's vocabulary."""
        domains = {attribute.name: attribute.values for attribute in check.scene.vocabulary.attributes}
        noun = next((name for name, domain in domains.items() if entity.values and entity.values[0] in domain), None)
        values = {noun: entity.values[0]} if noun else {}
        for claim in check.reading.claims:
            if claim.things == (entity.id,) and claim.attribute in domains:
                allowed = [value for value in domains[claim.attribute] if (value in claim.wanted) != claim.negated]
                values |= {claim.attribute: str(self.rng.choice(allowed))} if allowed else {}
        return values

    def _make_solid(self, id: int, required: dict[str, str], check: Check, entity: Entity) -> SceneObject:
        """Make a tabletop object. Attributes not in `required` copy its group, or else take unmentioned values."""
        scene = check.scene
        mentioned = {value for claim in check.reading.claims for value in claim.wanted}
        mentioned |= {obj.value("color") for obj in scene.objects if "color" in obj.attributes}
        values = {}
        for attribute in scene.vocabulary.attributes:
            others = [value for value in attribute.values if value not in mentioned]
            values[attribute.name] = str(self.rng.choice(others or list(attribute.values)))
        values |= next((get_values(obj) for obj in scene.objects if obj.id in check.bindings[entity.id]), {})
        object_count = max(len(scene.objects), sum(other.least for other in check.things))
        in_row = any(claim.kind == "row" and claim.things == (entity.id,) for claim in check.reading.claims)
        if values.get("size") == "large" and (in_row or object_count > _MAX_LARGE_OBJECTS):
            values["size"] = "small"
        pose = Pose((0, 0, 0), (1, 1, 1), self.rng.uniform(0, math.pi / 2))
        return simulation.place_on_table(SceneObject.certain(id, values | required, pose), (0.0, 0.0), scene)


def _compute_cost(check: Check) -> tuple[float, float]:
    return count_errors(check, (item for item in check.requirements if not is_spatial(item.claim))), count_errors(check)


def _compute_overlap(obj: SceneObject, scene: Scene) -> float:
    """Sum the fractions of `obj` that other boxes cover, except for backgrounds such as a table under a cup."""
    assert obj.box is not None
    coverages = [compute_coverage(obj.box, other.box) for other in scene.objects if other.box and other.id != obj.id]
    return sum(coverage for coverage in coverages if coverage < 0.9)


def _compute_removal_cost(obj: SceneObject, scene: Scene) -> float:
    """Estimate how visible the removal of `obj` would be."""
    return obj.box.area * (1 + _compute_overlap(obj, scene)) if obj.box and not obj.pose else 0.0


def _score_copy_source(obj: SceneObject, scene: Scene) -> float:
    """Score `obj` as the source of a copy: higher if it is large, unclipped and not overlapped."""
    assert obj.box is not None and scene.size is not None
    size = boxes.compute_relative_size(obj.box, scene.size)
    return 4 * min(size, 0.25) - sum(boxes.find_clipped_edges(obj.box, scene.size)) - _compute_overlap(obj, scene)
