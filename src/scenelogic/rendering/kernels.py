"""The ray tracer's entry point, which runs on all CPU cores or on a CUDA device."""

import numpy as np
from numba import njit, prange

from scenelogic.errors import InputError
from scenelogic.rendering.lighting import fill_floor
from scenelogic.rendering.shading import fill_pixel
from scenelogic.rendering.vectors import IdMap, Radiance, Table

_STRIPES = 64


@njit(parallel=True, cache=True, fastmath=True, error_model="numpy")
def _trace_on_cpu(
    solids: Table, lamps: Table, room: Table, floor: Table, view: Table, samples: int, image: Radiance, ids: IdMap
) -> None:
    # Interleaved rows balance the threads' load, as the objects are in the middle of the image.
    for stripe in prange(_STRIPES):
        for row in range(stripe, floor.shape[0], _STRIPES):
            for column in range(floor.shape[0]):
                fill_floor(solids, lamps, room, floor, row, column)
    for stripe in prange(_STRIPES):
        for row in range(stripe, ids.shape[0], _STRIPES):
            for column in range(ids.shape[1]):
                fill_pixel((solids, lamps, room, floor), view, samples, image, ids, row, column)


def trace_rays(
    solids: Table, lamps: Table, room: Table, view: Table, size: tuple[int, int], samples: int, texels: int, device: str
) -> tuple[Radiance, IdMap]:
    """Return the linear radiance, and each pixel's row in `solids` or -1. With 0 `samples`, only the latter is set."""
    floor = np.zeros((texels, 3 * texels))
    image = np.zeros((size[1], size[0], 3), np.float32)
    ids = np.empty((size[1], size[0]), np.int16)
    if device == "cpu":
        _trace_on_cpu(solids, lamps, room, floor, view, samples, image, ids)
        return image, ids
    from scenelogic.rendering import cuda_kernels

    if device != "cuda" or not cuda_kernels.is_available():
        raise InputError(f"the renderer cannot use {device!r}: it runs on cpu, or on cuda where numba can use a GPU")
    return cuda_kernels.trace_on_cuda(solids, lamps, room, floor, view, samples, image, ids)
