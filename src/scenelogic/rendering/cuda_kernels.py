"""The ray tracer on a CUDA device, with one thread per floor texel or pixel."""

from functools import cache

from numba import config, cuda

from scenelogic.rendering.lighting import fill_floor
from scenelogic.rendering.shading import fill_pixel
from scenelogic.rendering.vectors import IdMap, Radiance, Table

_BLOCK_SHAPE = 16, 8


@cache
def is_available() -> bool:
    """Return whether kernels compile for a GPU. Under NumPy 2.5, numba-cuda 0.30 finds one but cannot compile."""
    try:
        return bool(cuda.is_available() and (config.ENABLE_CUDASIM or cuda.compile_ptx(lambda: None, (), cc=(7, 5))))
    except Exception:  # A broken toolchain can raise any exception.
        return False


@cuda.jit
def floor_kernel(solids: Table, lamps: Table, room: Table, floor: Table) -> None:
    column, row = cuda.grid(2)
    if row < floor.shape[0] and column < floor.shape[0]:
        fill_floor(solids, lamps, room, floor, row, column)


@cuda.jit
def pixel_kernel(
    solids: Table, lamps: Table, room: Table, floor: Table, view: Table, samples: int, image: Radiance, ids: IdMap
) -> None:
    column, row = cuda.grid(2)
    if row < ids.shape[0] and column < ids.shape[1]:
        fill_pixel((solids, lamps, room, floor), view, samples, image, ids, row, column)


def trace_on_cuda(
    solids: Table, lamps: Table, room: Table, floor: Table, view: Table, samples: int, image: Radiance, ids: IdMap
) -> tuple[Radiance, IdMap]:
    tables = [cuda.to_device(table) for table in (solids, lamps, room, floor)]
    outputs = cuda.to_device(image), cuda.to_device(ids)
    floor_kernel[_get_grid_shape(len(floor), len(floor)), _BLOCK_SHAPE](*tables)
    pixel_kernel[_get_grid_shape(*ids.shape), _BLOCK_SHAPE](*tables, cuda.to_device(view), samples, *outputs)
    return outputs[0].copy_to_host(), outputs[1].copy_to_host()


def _get_grid_shape(row_count: int, column_count: int) -> tuple[int, int]:
    return column_count // _BLOCK_SHAPE[0] + 1, row_count // _BLOCK_SHAPE[1] + 1
