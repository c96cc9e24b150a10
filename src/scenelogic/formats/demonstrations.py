"""The learner's input types: demonstrations and tasks, with their images, features, boxes and given atoms."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

from scenelogic.formats.pictures import ImageArray
from scenelogic.formats.symbols import Action, Atom, State
from scenelogic.scene import Box

Features = Mapping[str, Mapping[str, float]]


class Skill(NamedTuple):
    """A skill with its objects and its continuous arguments."""

    name: str
    arguments: tuple[str, ...] = ()
    values: tuple[float, ...] = ()

    @property
    def action(self) -> Action:
        return Action(self.name, self.arguments)

    def __str__(self) -> str:
        values = f"[{', '.join(f'{value:.4g}' for value in self.values)}]" if self.values else ""
        return f"{self.name}({', '.join(self.arguments)}){values}"


class Observation(NamedTuple):
    """One observed state. `pictures` has an image per camera, and each object's `boxes` are in the same order."""

    pictures: tuple[ImageArray, ...] = ()
    features: Features = MappingProxyType({})
    boxes: Mapping[str, tuple[Box | None, ...]] = MappingProxyType({})
    atoms: State = frozenset()

    def box(self, name: str, camera: int) -> Box | None:
        boxes = self.boxes.get(name, ())
        return boxes[camera] if camera < len(boxes) else None


@dataclass(frozen=True, eq=False)
class Demonstration:
    """A sequence of skills, with the states before and after each. A task has one state and no skills.

    `objects` maps names to types, `types` maps types to parents, and `descriptors` maps names to phrases.
    """

    name: str
    objects: Mapping[str, str]
    states: tuple[Observation, ...]
    skills: tuple[Skill, ...] = ()
    goal: frozenset[Atom] = frozenset()
    types: Mapping[str, str] = field(default_factory=dict)
    descriptors: Mapping[str, str] = field(default_factory=dict)

    def phrase(self, name: str) -> str:
        """Return the English noun phrase for the object `name`."""
        return self.descriptors.get(name) or self.objects[name].replace("_", " ")
