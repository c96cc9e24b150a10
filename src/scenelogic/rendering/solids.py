"""Ray intersection with spheres, and with boxes and cylinders that have bevelled edges.

The table `solids` has a row per solid, with the columns below.
"""

import math

from scenelogic.rendering.vectors import Table, add_scaled, device_function, dot, fmax, fmin, load3, normalize, subtract
from scenelogic.scene import Vector

CENTER, HALF, COLOR, WINDOW = 0, 3, 6, 9
KIND, COSINE, SINE, BEVEL, RADIUS, METAL, ROUGHNESS, GLOSS = range(13, 21)
COLUMN_COUNT = 21

SPHERE, BOX, CYLINDER = 0.0, 1.0, 2.0
MISS = 1e9


@device_function
def _to_local(solids: Table, index: int, vector: Vector) -> Vector:
    cosine, sine = solids[index, COSINE], solids[index, SINE]
    return cosine * vector[0] + sine * vector[1], cosine * vector[1] - sine * vector[0], vector[2]


@device_function
def _intersect_slab(start: float, step: float, half_width: float) -> tuple[float, float]:
    inverse = 1.0 / (step if abs(step) > 1e-12 else 1e-12)
    middle, half_range = -start * inverse, half_width * abs(inverse)
    return middle - half_range, middle + half_range


@device_function
def intersect_solid(solids: Table, index: int, origin: Vector, direction: Vector) -> float:
    """Return the distance along a ray to the solid at `index`, ignoring its bevel, or MISS."""
    offset = subtract(origin, load3(solids, index, CENTER))
    nearest = -dot(offset, direction)
    discriminant = solids[index, RADIUS] ** 2 - dot(offset, offset) + nearest * nearest
    if discriminant <= 0.0:
        return MISS
    if solids[index, KIND] == SPHERE:
        return fmax(nearest - math.sqrt(discriminant), 0.0) if nearest > 0.0 else MISS
    start, step = _to_local(solids, index, offset), _to_local(solids, index, direction)
    enter, leave = _intersect_slab(start[2], step[2], solids[index, HALF + 2])
    if solids[index, KIND] == BOX:
        enter_x, leave_x = _intersect_slab(start[0], step[0], solids[index, HALF])
        enter_y, leave_y = _intersect_slab(start[1], step[1], solids[index, HALF + 1])
        enter, leave = fmax(enter, fmax(enter_x, enter_y)), fmin(leave, fmin(leave_x, leave_y))
    else:
        norm = step[0] * step[0] + step[1] * step[1] + 1e-12
        middle = -(start[0] * step[0] + start[1] * step[1]) / norm
        discriminant = (solids[index, HALF] ** 2 - start[0] * start[0] - start[1] * start[1]) / norm + middle * middle
        if discriminant <= 0.0:
            return MISS
        enter, leave = fmax(enter, middle - math.sqrt(discriminant)), fmin(leave, middle + math.sqrt(discriminant))
    return fmax(enter, 0.0) if enter < leave and leave > 0.0 else MISS


@device_function
def _get_core_offset(solids: Table, index: int, point: Vector) -> Vector:
    """Return the vector to `point` from the solid shrunk by its bevel: the unnormalized surface normal."""
    offset = subtract(point, load3(solids, index, CENTER))
    if solids[index, KIND] == SPHERE:
        return offset
    bevel = solids[index, BEVEL]
    up = math.copysign(fmax(abs(offset[2]) - solids[index, HALF + 2] + bevel, 0.0), offset[2])
    if solids[index, KIND] == CYLINDER:
        radius = math.sqrt(offset[0] * offset[0] + offset[1] * offset[1]) + 1e-12
        fraction = fmax(radius - solids[index, HALF] + bevel, 0.0) / radius
        return offset[0] * fraction, offset[1] * fraction, up
    local = _to_local(solids, index, offset)
    x = math.copysign(fmax(abs(local[0]) - solids[index, HALF] + bevel, 0.0), local[0])
    y = math.copysign(fmax(abs(local[1]) - solids[index, HALF + 1] + bevel, 0.0), local[1])
    cosine, sine = solids[index, COSINE], solids[index, SINE]
    return cosine * x - sine * y, sine * x + cosine * y, up


@device_function
def compute_normal(solids: Table, index: int, point: Vector) -> Vector:
    return normalize(_get_core_offset(solids, index, point))


@device_function
def intersect_rounded(solids: Table, index: int, origin: Vector, direction: Vector) -> float:
    """Refine `intersect_solid` to the bevelled surface by Newton's method, which converges on convex solids."""
    distance = intersect_solid(solids, index, origin, direction)
    if distance == MISS or solids[index, KIND] == SPHERE:
        return distance
    for _ in range(8):
        outward = _get_core_offset(solids, index, add_scaled(origin, direction, distance))
        length = math.sqrt(dot(outward, outward))
        gap = length - solids[index, BEVEL]
        if gap < 0.01 * solids[index, BEVEL]:
            break
        approach = -dot(outward, direction) / length
        if approach <= 1e-3:
            return MISS
        distance += gap / approach
    return distance


@device_function
def push_outside(solids: Table, index: int, point: Vector) -> Vector:
    """Return the floor `point`, moved just outside the solid at `index` if that solid stands on it."""
    center = load3(solids, index, CENTER)
    if solids[index, KIND] == SPHERE or center[2] - solids[index, HALF + 2] > 0.01:
        return point
    offset = point[0] - center[0], point[1] - center[1], 0.0
    if solids[index, KIND] == BOX:
        local = _to_local(solids, index, offset)
        depth = fmax(abs(local[0]) / solids[index, HALF], abs(local[1]) / solids[index, HALF + 1])
    else:
        depth = math.sqrt(dot(offset, offset)) / solids[index, HALF]
    return add_scaled(point, offset, 1.01 / depth - 1.0) if 0.0 < depth < 1.01 else point


@device_function
def find_first_hit(solids: Table, origin: Vector, direction: Vector, skip: int) -> tuple[int, float]:
    """Return the index of the nearest solid along a ray other than `skip`, or -1, and its distance."""
    hit, nearest = -1, MISS
    for index in range(solids.shape[0]):
        if index != skip:
            distance = intersect_solid(solids, index, origin, direction)
            if distance < nearest:
                hit, nearest = index, distance
    return hit, nearest
