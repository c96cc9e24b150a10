"""Binary masks of simple 2D shapes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Point-in-shape tests, in coordinates from -1 to 1 with y down.
_CONTAINS_POINT: dict[str, Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]] = {
    "square": lambda x, y: np.maximum(abs(x), abs(y)) <= 1,
    "circle": lambda x, y: x**2 + y**2 <= 1,
    "triangle": lambda x, y: 2 * abs(x) <= y + 1.1,
    "diamond": lambda x, y: abs(x) + abs(y) <= 1.02,
    "cross": lambda x, y: np.minimum(abs(x), abs(y)) <= 1 / 3,
}
SILHOUETTES = tuple(_CONTAINS_POINT)


def rasterize_silhouette(name: str, height: int, width: int) -> NDArray[np.bool_]:
    y, x = ((2 * np.arange(length) + 1) / length - 1 for length in (height, width))
    return _CONTAINS_POINT[name](x[None], y[:, None])
