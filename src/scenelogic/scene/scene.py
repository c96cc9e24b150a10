"""The Scene type and its coordinate frame."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from scenelogic.errors import InputError, quote_text, suggest_name
from scenelogic.scene.camera import Camera, Vector, is_in_range
from scenelogic.scene.objects import FailFast, FrozenDict, SceneObject, StrictRecord
from scenelogic.scene.vocabulary import Vocabulary

MAX_OBJECTS = 1000
PIXEL_UNITS = "px"


@dataclass(frozen=True)
class Frame(StrictRecord):
    """The coordinate frame of poses: its `units`, and the viewer's `right` on the floor z = 0, with z up.

    A relation holds when two centres differ by more than `margin` along its axis.
    """

    units: str = "m"
    right: tuple[float, float] = (1.0, 0.0)
    margin: float = 0.01

    def __post_init__(self) -> None:
        if not abs(math.hypot(*self.right) - 1) < 1e-3:
            raise InputError(f"a frame's right must be a direction of length 1, not {list(self.right)}")
        if self.margin < 0 or not is_in_range(self.margin):
            raise InputError("a frame's margin must be zero or more")

    @property
    def axes(self) -> tuple[Vector, Vector, Vector]:
        """The world directions of right, behind and up."""
        x, y = self.right
        return (x, y, 0.0), (-y, x, 0.0), (0.0, 0.0, 1.0)


@dataclass(frozen=True)
class Scene(StrictRecord):
    """An immutable, validated set of objects.

    `relations` lists (subject id, other id, probability) for relations that are explicit, rather than derived
    from poses or boxes. `size` is the image's width and height, and `source` names the perceiver. `confidence` is
    the probability that the scene is a valid interpretation of the image; it scales every answer's confidence.
    """

    objects: tuple[SceneObject, ...]
    vocabulary: Vocabulary
    frame: Frame = field(default_factory=Frame)
    size: tuple[int, int] | None = None
    camera: Camera | None = None
    relations: FailFast[Mapping[str, FailFast[tuple[tuple[int, int, float], ...]]]] = field(default_factory=dict)
    source: str = ""
    confidence: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "objects", tuple(self.objects))
        stated = FrozenDict({name: tuple(map(tuple, pairs)) for name, pairs in self.relations.items()})
        object.__setattr__(self, "relations", stated)
        if len(self.objects) > MAX_OBJECTS:
            raise InputError(f"the scene has {len(self.objects):,} objects; the limit is {MAX_OBJECTS:,}")
        if self.size is not None and (min(self.size) < 1 or not is_in_range(*self.size)):
            raise InputError("a scene's size must be from 1 to a billion")
        if not 0 <= self.confidence <= 1:
            raise InputError(f"a scene's confidence must be between 0 and 1, not {self.confidence}")
        ids = {obj.id for obj in self.objects}
        if len(ids) < len(self.objects):
            raise InputError("two objects of the scene have the same id")
        for obj in self.objects:
            self._check_attributes(obj)
        for name, pairs in self.relations.items():
            self.vocabulary.relation(name)
            if len({pair[:2] for pair in pairs}) < len(pairs):
                raise InputError(f"relation {name!r} lists a pair of objects twice")
            for subject, other, probability in pairs:
                if subject not in ids or other not in ids or subject == other or not 0 <= probability <= 1:
                    entry = [subject, other, probability]
                    raise InputError(f"relation {name!r}: {entry} must be two objects' ids and a probability")

    def _check_attributes(self, obj: SceneObject) -> None:
        for name, distribution in obj.attributes.items():
            known = self.vocabulary.attribute(name).values
            for value in distribution:
                if value not in known:
                    raise InputError(f"object {obj.id}: unknown {name} {quote_text(value)}{suggest_name(value, known)}")

    @property
    def kind(self) -> Literal["photo", "world"]:
        """Whether the objects are located by boxes in an image ("photo") or in a three-dimensional frame ("world")."""
        return "photo" if self.frame.units == PIXEL_UNITS else "world"

    @property
    def present(self) -> tuple[SceneObject, ...]:
        """The objects that exist with a probability of at least 0.5."""
        return tuple(obj for obj in self.objects if obj.present)

    def sort_by_id(self) -> Scene:
        """Return the scene with `objects` in id order, which makes sampling and tie-breaking ignore file order."""
        objects = tuple(sorted(self.objects, key=lambda obj: obj.id))
        return self if objects == self.objects else replace(self, objects=objects)

    def describe(self, obj: SceneObject) -> str:
        """Return the most probable attribute values of `obj`, as in "large red metal cube"."""
        known = [attribute.name for attribute in self.vocabulary.attributes if attribute.name in obj.attributes]
        return " ".join(dict.fromkeys(map(obj.value, known))) or "object"
