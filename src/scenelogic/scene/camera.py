"""A pinhole camera with no roll, in a world whose z axis points up."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scenelogic.errors import InputError

Vector = tuple[float, float, float]

MAX_NUMBER = 1e9


def is_in_range(*numbers: float) -> bool:
    """Return whether all of `numbers` are finite, and small enough to square in single precision."""
    return all(abs(number) <= MAX_NUMBER for number in numbers)


@dataclass(frozen=True)
class Camera:
    """A pinhole camera. `focal` is in pixels of an image of `size` (width, height), with a top-left origin."""

    position: Vector
    target: Vector
    focal: float
    size: tuple[int, int]

    def __post_init__(self) -> None:
        if not is_in_range(*self.position, *self.target, self.focal, *self.size):
            raise InputError("a camera's numbers must be finite, and at most a billion")
        if self.focal < 1 / MAX_NUMBER or min(self.size) < 1:
            raise InputError("a camera's focal length and size must be positive")
        if math.dist(self.position[:2], self.target[:2]) == 0:
            raise InputError("a camera cannot look straight up or down: move its target sideways a little")

    @cached_property
    def axes(self) -> NDArray[np.float64]:
        """The world directions of the image's x axis, its y axis and the optical axis, as rows."""
        forward = np.subtract(self.target, self.position) / math.dist(self.target, self.position)
        right = np.array([forward[1], -forward[0], 0.0]) / math.hypot(forward[0], forward[1])
        return np.array([right, np.cross(forward, right), forward])

    @property
    def heading(self) -> float:
        """The angle from the world's x axis to the image's x axis, in radians."""
        return math.atan2(self.axes[0, 1], self.axes[0, 0])

    def project(self, points: ArrayLike) -> NDArray[np.float64]:
        """Project world `points` (..., 3) to pixel x, pixel y and depth."""
        local: NDArray[np.float64] = (np.asarray(points, dtype=np.float64) - self.position) @ self.axes.T
        local[..., :2] = local[..., :2] / local[..., 2:] * self.focal + np.divide(self.size, 2)
        return local

    def unproject(self, pixels: ArrayLike, heights: ArrayLike) -> NDArray[np.float64]:
        """Return the world points at which the rays through `pixels` (..., 2) reach `heights`."""
        slopes = (np.asarray(pixels, dtype=np.float64) - np.divide(self.size, 2)) / self.focal
        rays = slopes @ self.axes[:2] + self.axes[2]
        distances = (np.asarray(heights) - self.position[2]) / rays[..., 2]
        return np.asarray(self.position + rays * distances[..., None])

    def with_size(self, size: tuple[int, int]) -> Camera:
        """Return the camera for an image of `size`, with the same horizontal field of view."""
        return Camera(self.position, self.target, self.focal * size[0] / self.size[0], size)
