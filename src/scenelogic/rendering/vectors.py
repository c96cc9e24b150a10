"""Three-vectors as tuples, which numba keeps in registers on both the CPU and CUDA."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from scenelogic.scene import Vector

Table = NDArray[np.float64]
Radiance = NDArray[np.float32]
IdMap = NDArray[np.int16]

BLACK = (0.0, 0.0, 0.0)
UP = (0.0, 0.0, 1.0)


def device_function[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a function that compiles into whichever kernel calls it, CPU or CUDA."""
    # Nothing here allocates, and counting references to the tables would cost more than the tracing.
    return cast(Function, register_jitable(fastmath=True, error_model="numpy", forceinline=True, _nrt=False)(function))


@device_function
def load3(table: Table, row: int, column: int) -> Vector:
    """Return three consecutive columns of `table` as a vector."""
    return table[row, column], table[row, column + 1], table[row, column + 2]


@device_function
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@device_function
def scale(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@device_function
def add_scaled(start: Vector, step: Vector, amount: float) -> Vector:
    return start[0] + step[0] * amount, start[1] + step[1] * amount, start[2] + step[2] * amount


@device_function
def multiply(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@device_function
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@device_function
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@device_function
def normalize(a: Vector) -> Vector:
    return scale(a, 1.0 / math.sqrt(dot(a, a) + 1e-18))


@device_function
def reflect(direction: Vector, normal: Vector) -> Vector:
    return add_scaled(direction, normal, -2.0 * dot(direction, normal))


@device_function
def make_basis(normal: Vector) -> tuple[Vector, Vector]:
    first = normalize(cross(normal, UP if abs(normal[2]) < 0.95 else (1.0, 0.0, 0.0)))
    return first, cross(normal, first)


# numba's own CUDA target cannot compile the built-in min and max.
@device_function
def fmin(a: float, b: float) -> float:
    return a if a < b else b


@device_function
def fmax(a: float, b: float) -> float:
    return a if a > b else b
