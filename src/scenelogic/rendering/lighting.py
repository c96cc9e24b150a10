"""Direct light from the lamps, with soft shadows, and indirect light from the floor and the backdrop.

The floor's radiance is precomputed into a light map that both primary and secondary rays sample.
The table `lamps` has a row per lamp, and the table `room` has a single row.
"""

import math

from scenelogic.rendering import vectors as vec
from scenelogic.rendering.solids import CENTER, COLOR, HALF, METAL, MISS, RADIUS, intersect_solid, push_outside
from scenelogic.rendering.vectors import Table, add_scaled, device_function, dot, fmax, fmin, load3, normalize, subtract
from scenelogic.scene import Vector

LAMP_POSITION, LAMP_AIM, LAMP_POWER, LAMP_RADIUS = 0, 3, 6, 9
FLOOR_COLOR, BACKWARD = 0, 3
BACKDROP_DISTANCE, BACKDROP_HEIGHT, BACKDROP_GLOW, SKY_GLOW, BLEED, BRUSHING, CREVICE = range(6, 13)

# The light map warps the infinite floor into a square. Its central half covers this distance from the origin.
_MAP_RADIUS = 5.0
_GOLDEN_COSINE, _GOLDEN_SINE = math.cos(2.399963229728653), math.sin(2.399963229728653)


@device_function
def _get_visibility(solids: Table, skip: int, point: Vector, to_lamp: Vector, spread: float, ray_count: int) -> float:
    """Return the visible fraction of a lamp. Shadow rays test only the solids that touch the lamp's cone."""
    blocked_bits, blocked_count = 0, 0
    for index in range(solids.shape[0]):
        offset = subtract(load3(solids, index, CENTER), point)
        depth = dot(offset, to_lamp)
        bound = solids[index, RADIUS] * (1.0 + 0.5 * spread * spread) + fmax(depth, 0.0) * spread
        if index == skip or depth < -bound or dot(offset, offset) - depth * depth > bound * bound:
            continue
        first, second = vec.make_basis(to_lamp)
        cosine, sine = 1.0, 0.0
        for ray in range(ray_count):
            cosine, sine = cosine * _GOLDEN_COSINE - sine * _GOLDEN_SINE, sine * _GOLDEN_COSINE + cosine * _GOLDEN_SINE
            if not blocked_bits >> ray & 1:
                radius = spread * math.sqrt((ray + 0.5) / ray_count)
                direction = normalize(add_scaled(add_scaled(to_lamp, first, radius * cosine), second, radius * sine))
                if intersect_solid(solids, index, point, direction) < MISS:
                    blocked_bits |= 1 << ray
                    blocked_count += 1
    return 1.0 - blocked_count / ray_count


@device_function
def sample_lamp(
    solids: Table, lamps: Table, lamp: int, skip: int, point: Vector, normal: Vector, ray_count: int
) -> tuple[Vector, float, float]:
    """Return the direction to `lamp`, its attenuation and its angular radius. A `ray_count` of 0 skips shadows."""
    offset = subtract(load3(lamps, lamp, LAMP_POSITION), point)
    inverse = 1.0 / math.sqrt(dot(offset, offset))
    to_lamp = offset[0] * inverse, offset[1] * inverse, offset[2] * inverse
    spread = lamps[lamp, LAMP_RADIUS] * inverse
    weight = fmax(-dot(to_lamp, load3(lamps, lamp, LAMP_AIM)), 0.0) * inverse * inverse
    if ray_count > 0 and weight > 0.0 and dot(to_lamp, normal) > -spread:
        weight *= _get_visibility(solids, skip, point, to_lamp, spread, ray_count)
    return to_lamp, weight, spread


@device_function
def soften_cosine(cosine: float, spread: float) -> float:
    """Return Lambert's cosine term, smoothed where a lamp of angular radius `spread` crosses the horizon."""
    if cosine >= spread:
        return cosine
    return (cosine + spread) ** 2 / (4.0 * spread) if cosine > -spread else 0.0


@device_function
def fill_floor(solids: Table, lamps: Table, room: Table, floor: Table, row: int, column: int) -> None:
    """Compute the radiance of one texel of the light map `floor`."""
    texels = floor.shape[0]
    u, v = (2.0 * column + 1.0) / texels - 1.0, (2.0 * row + 1.0) / texels - 1.0
    point = 1.5 * _MAP_RADIUS * u / (1.0 - u * u), 1.5 * _MAP_RADIUS * v / (1.0 - v * v), 1e-4
    # A black texel under a solid would bleed out along its base.
    for index in range(solids.shape[0]):
        point = push_outside(solids, index, point)
    light = room[0, SKY_GLOW], room[0, SKY_GLOW], room[0, SKY_GLOW]
    for lamp in range(lamps.shape[0]):
        to_lamp, weight, _ = sample_lamp(solids, lamps, lamp, -1, point, vec.UP, 16 if lamp == 0 else 6)
        light = add_scaled(light, load3(lamps, lamp, LAMP_POWER), weight * fmax(to_lamp[2], 0.0))
    # Colour bleeding: each solid lights the floor like a sphere of its size, less so from its underside.
    glow, total = vec.BLACK, 1e-9
    for index in range(solids.shape[0]):
        offset = subtract(load3(solids, index, CENTER), point)
        squared = dot(offset, offset) + 1e-9
        coverage = fmin(solids[index, HALF] * solids[index, HALF + 2] * offset[2] / (squared * math.sqrt(squared)), 1.0)
        strength = coverage * (1.0 - coverage) * (1.0 + 0.3 * solids[index, METAL])
        glow = add_scaled(glow, load3(solids, index, COLOR), strength)
        total += coverage
    light = vec.multiply(add_scaled(light, glow, room[0, BLEED] / fmax(total, 1.0)), load3(room, 0, FLOOR_COLOR))
    floor[row, 3 * column], floor[row, 3 * column + 1], floor[row, 3 * column + 2] = light


@device_function
def _to_texel(coordinate: float, texels: int) -> tuple[int, float]:
    ratio = coordinate / (1.5 * _MAP_RADIUS)
    u = 2.0 * ratio / (1.0 + math.sqrt(1.0 + 4.0 * ratio * ratio))
    texel = fmin(fmax((u + 1.0) * 0.5 * texels - 0.5, 0.0), texels - 1.001)
    return int(texel), texel - int(texel)


@device_function
def sample_environment(floor: Table, room: Table, origin: Vector, direction: Vector) -> Vector:
    """Return the radiance along a ray that misses every solid: from the floor, the backdrop or the sky."""
    if direction[2] < -1e-6:
        point = add_scaled(origin, direction, -origin[2] / direction[2])
        column, dx = _to_texel(point[0], floor.shape[0])
        row, dy = _to_texel(point[1], floor.shape[0])
        light = add_scaled(vec.BLACK, load3(floor, row, 3 * column), (1.0 - dx) * (1.0 - dy))
        light = add_scaled(light, load3(floor, row, 3 * column + 3), dx * (1.0 - dy))
        light = add_scaled(light, load3(floor, row + 1, 3 * column), (1.0 - dx) * dy)
        return add_scaled(light, load3(floor, row + 1, 3 * column + 3), dx * dy)
    glow = room[0, SKY_GLOW]
    backward = load3(room, 0, BACKWARD)
    if dot(direction, backward) > 0.05:
        distance = (room[0, BACKDROP_DISTANCE] - dot(origin, backward)) / dot(direction, backward)
        height = (origin[2] + direction[2] * distance) / room[0, BACKDROP_HEIGHT]
        glow += room[0, BACKDROP_GLOW] * fmin(fmax(4.0 * (1.0 - height), 0.0), 1.0)
    return glow, glow, glow
