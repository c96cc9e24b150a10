"""What a world looks like, and the objects that best explain a frame of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.pictures import ImageArray
from scenelogic.perception.tracking import FrameObjects
from scenelogic.prediction.cosmos import kernels

Floats = NDArray[np.float32]


class FrameLayout(NamedTuple):
    """A frame, and for each cell the shape that stands there (or -1) and its colour."""

    frame: ImageArray
    shapes: NDArray[np.int64]
    colors: Floats

    @property
    def cell_indices(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.shapes >= 0)

    def copy(self) -> FrameLayout:
        return FrameLayout(self.frame, self.shapes.copy(), self.colors.copy())


@dataclass(frozen=True, eq=False)
class SpriteModel:
    """Each cell has a window, whose top left is in `corners`. `order` lists the cells from the back to the front.

    `sprites` is (shape, cell, height, width, 5): whole, even where another object hid them; see `kernels`.
    `price` is the squared error that an object must account for to be believed.
    """

    grid: tuple[int, int]
    background: Floats
    corners: NDArray[np.int64]
    order: NDArray[np.int64]
    sprites: Floats
    price: float

    @cached_property
    def empty(self) -> FrameLayout:
        frame = np.rint(self.background * 255).astype(np.uint8)
        return FrameLayout(frame, np.full(len(self.corners), -1), np.zeros((len(self.corners), 3), np.float32))

    def parse_frame(self, frame: ImageArray, earlier: FrameLayout | None = None) -> FrameLayout:
        """Given the layout of an earlier frame, only what has changed is looked at."""
        start = earlier or self.empty
        # The kernels are compiled for one kind of array.
        layout = start.copy()._replace(frame=np.require(frame, requirements=["C", "W"]))
        _, error = self._optimize_layout(layout, start.frame)
        if error > 2 * self.price:
            # An object can be mistaken for one a little in front or behind, and no change at one cell corrects that.
            for cell_index in layout.cell_indices.tolist():
                trial = layout.copy()
                if layout.shapes[cell_index] >= 0 and self._optimize_layout(trial, trial.frame, cell_index)[0] > 0:
                    layout = trial
        return layout

    def make_detector(self) -> Callable[[ImageArray], FrameObjects]:
        """Return a function that parses consecutive frames, each starting from the layout of the previous one."""
        layout = self.empty

        def detect_objects(frame: ImageArray) -> FrameObjects:
            nonlocal layout
            layout = self.parse_frame(frame, layout)
            return self.extract_objects(layout)

        return detect_objects

    def extract_objects(self, layout: FrameLayout) -> FrameObjects:
        indices = layout.cell_indices
        cells = np.stack(np.divmod(indices, self.grid[1]), axis=-1)
        return FrameObjects(cells, layout.colors[indices], layout.shapes[indices])

    def compute_layers(self, layout: FrameLayout, cell_index: int) -> Floats:
        """What `kernels.compute_layers` says of a cell."""
        layers = np.empty((*self.sprites.shape[2:4], 7), np.float32)
        kernels.compute_layers(*self._get_arrays(layout), cell_index, layers)
        return layers

    def _optimize_layout(self, layout: FrameLayout, previous: ImageArray, banned: int = -1) -> tuple[float, float]:
        result: tuple[float, float] = kernels.optimize_layout(*self._get_arrays(layout), previous, self.price, banned)
        return result

    def _get_arrays(self, layout: FrameLayout) -> tuple[Any, ...]:
        return layout.frame, self.background, self.corners, self.order, self.sprites, layout.shapes, layout.colors
