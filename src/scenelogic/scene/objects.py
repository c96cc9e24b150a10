"""A scene's objects, with their location in the image and in the world."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray
from pydantic import GetPydanticSchema

from scenelogic.errors import InputError
from scenelogic.scene.camera import Vector, is_in_range

# A collection whose validation stops at the first error. Listing an error for each of a million items takes gigabytes.
# Pydantic 2.12 rejects `Field(fail_fast=True)` on a mapping.
type FailFast[T] = Annotated[T, GetPydanticSchema(lambda source, handler: {**handler(source), "fail_fast": True})]

_SUM_TOLERANCE = 1e-3


class FrozenDict[Key, Value](dict[Key, Value]):
    """An immutable dict that can be hashed, copied and serialised."""

    def _reject_mutation(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("scenes and vocabularies are immutable: build a new one with dataclasses.replace")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _reject_mutation

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


class StrictRecord:
    """The base class of the scene file's records. Validation rejects unknown keys."""

    __pydantic_config__: ClassVar[dict[str, str]] = {"extra": "forbid"}


class Box(NamedTuple):
    """An axis-aligned bounding box, in pixels from the image's top left corner."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def area(self) -> float:
        return (self.right - self.left) * (self.bottom - self.top)


@dataclass(frozen=True)
class Mask(StrictRecord):
    """A run-length encoded mask. `runs` alternate background and foreground in row-major order, background first."""

    size: tuple[int, int]
    runs: FailFast[tuple[int, ...]]

    def __post_init__(self) -> None:
        if min(*self.size, *self.runs) < 0 or sum(self.runs) != self.size[0] * self.size[1]:
            raise InputError("a mask's runs must add up to its width times its height")

    @classmethod
    def from_array(cls, pixels: NDArray[np.bool_]) -> Mask:
        changes = np.flatnonzero(np.diff(pixels.ravel(), prepend=False))
        return cls((pixels.shape[1], pixels.shape[0]), tuple(np.diff(changes, prepend=0, append=pixels.size).tolist()))

    def to_array(self) -> NDArray[np.bool_]:
        return np.repeat(np.arange(len(self.runs)) % 2 == 1, self.runs).reshape(self.size[::-1])

    @property
    def area(self) -> int:
        return sum(self.runs[1::2])


@dataclass(frozen=True)
class Pose(StrictRecord):
    """A centre and full extents in the scene's frame, and a rotation `yaw` about z in radians.

    `error` is the standard deviation of each coordinate of an estimated position.
    """

    position: Vector
    extent: Vector
    yaw: float = 0.0
    error: float = 0.0

    def __post_init__(self) -> None:
        if not is_in_range(*self.position, *self.extent, self.yaw, self.error):
            raise InputError("a pose must hold finite numbers of at most a billion")
        if min(self.extent) <= 0 or self.error < 0:
            raise InputError("a pose's extents must be positive, and its error cannot be negative")


@dataclass(frozen=True)
class SceneObject(StrictRecord):
    """A detected or known object.

    `attributes` maps each attribute to a distribution over its values; an omitted attribute is unknown. `existence` is
    the probability that the object exists.
    """

    id: int
    attributes: FailFast[Mapping[str, FailFast[Mapping[str, float]]]]
    box: Box | None = None
    pose: Pose | None = None
    existence: float = 1.0
    mask: Mask | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.existence <= 1:
            raise InputError(f"object {self.id}: existence must be between 0 and 1, not {self.existence}")
        for name, distribution in self.attributes.items():
            if not (abs(sum(distribution.values()) - 1) <= _SUM_TOLERANCE and min(distribution.values()) >= 0):
                raise InputError(f"object {self.id}: the probabilities of {name!r} must be from 0 to 1 and add up to 1")
        if self.box is not None:
            box = Box(*self.box)
            if not (is_in_range(*box) and box.left <= box.right and box.top <= box.bottom):
                raise InputError(f"object {self.id}: a box is left, top, right, bottom, not {list(box)}")
            object.__setattr__(self, "box", box)
        frozen = FrozenDict({name: FrozenDict(distribution) for name, distribution in self.attributes.items()})
        object.__setattr__(self, "attributes", frozen)

    @classmethod
    def certain(cls, id: int, values: Mapping[str, str], pose: Pose | None = None) -> SceneObject:
        """Return an object that has each of the attribute `values` with probability 1."""
        return cls(id, {name: {value: 1.0} for name, value in values.items()}, pose=pose)

    def value(self, attribute: str) -> str:
        """Return the most probable value of `attribute`. Ties resolve alphabetically, independent of key order."""
        distribution = self.attributes[attribute]
        return max(sorted(distribution), key=distribution.__getitem__)

    @property
    def plausible(self) -> bool:
        """Whether `existence` is high enough to display the object. The others still affect confidences."""
        return self.existence >= 0.3

    @property
    def present(self) -> bool:
        """Whether the object exists with a probability of at least 0.5."""
        return self.existence >= 0.5
