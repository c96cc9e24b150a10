"""Pixel shading: rubber and brushed metal under the lamps, with two bounces."""

import math

import numpy as np

from scenelogic.rendering import solids as geometry
from scenelogic.rendering import vectors as vec
from scenelogic.rendering.lighting import BRUSHING, CREVICE, LAMP_POWER, sample_environment, sample_lamp, soften_cosine
from scenelogic.rendering.solids import CENTER, COLOR, GLOSS, METAL, MISS, ROUGHNESS, WINDOW
from scenelogic.rendering.vectors import IdMap, Radiance, Table, add_scaled, cross, device_function, dot, load3, scale
from scenelogic.scene import Vector

# The tables `solids`, `lamps`, `room` and `floor`.
type _Tables = tuple[Table, Table, Table, Table]

# Rows of the table `view`: the eye, the ray to the image's top left corner, and the steps to the next column and row.
EYE, CORNER, ACROSS, DOWN = range(4)

_BOUNCES = 8
# Four spiral sample patterns on a disc. Each point is its squared radius, and its direction's cosine and sine.
_SPIRALS = np.array(
    [
        ((pair + (0.25, 0.75)[side]) / (_BOUNCES // 2), math.cos(angle), math.sin(angle))
        for phase in (0, 2, 3, 1)
        for pair in range(_BOUNCES // 2)
        for side in (0, 1)
        for angle in [2.0 * pair + math.pi * (side + phase / 2)]
    ]
)


@device_function
def _evaluate_ggx(half: Vector, normal: Vector, tangent: Vector, alpha_x: float, alpha_y: float) -> float:
    """Return pi times the GGX microfacet distribution, with roughness `alpha_x` along `tangent`, `alpha_y` across."""
    x, y, z = dot(half, tangent) / alpha_x, dot(half, cross(normal, tangent)) / alpha_y, dot(half, normal)
    return 1.0 / (alpha_x * alpha_y * (x * x + y * y + z * z) ** 2)


@device_function
def _trace_bounce(tables: _Tables, skip: int, origin: Vector, ray: Vector) -> Vector:
    """Return the radiance along a secondary ray. A solid that it hits gets no shadows and one further bounce."""
    solids, lamps, room, floor = tables
    index, distance = geometry.find_first_hit(solids, origin, ray, skip)
    if index < 0:
        return sample_environment(floor, room, origin, ray)
    point = add_scaled(origin, ray, distance)
    normal = geometry.compute_normal(solids, index, point)
    if solids[index, METAL] > 0.0:
        light = scale(sample_environment(floor, room, point, vec.reflect(ray, normal)), 0.8)
        light = add_scaled(light, (1.0, 1.0, 1.0), 0.02)
    else:
        light = scale(sample_environment(floor, room, point, (normal[0], normal[1], -0.6)), 0.45 * (1.0 - normal[2]))
        for lamp in range(lamps.shape[0]):
            to_lamp, weight, _ = sample_lamp(solids, lamps, lamp, index, point, normal, 0)
            irradiance = 0.85 * weight * vec.fmax(dot(to_lamp, normal), 0.0)
            light = add_scaled(light, load3(lamps, lamp, LAMP_POWER), irradiance)
    return vec.multiply(light, load3(solids, index, COLOR))


@device_function
def _shade_rubber(tables: _Tables, index: int, point: Vector, normal: Vector, ray: Vector, phase: int) -> Vector:
    solids, lamps, _, _ = tables
    first, second = vec.make_basis(normal)
    roughness = solids[index, ROUGHNESS]
    light, sheen = vec.BLACK, vec.BLACK
    for lamp in range(lamps.shape[0]):
        to_lamp, weight, spread = sample_lamp(solids, lamps, lamp, index, point, normal, 6 if lamp == 0 else 3)
        weight *= soften_cosine(dot(to_lamp, normal), spread)
        power = load3(lamps, lamp, LAMP_POWER)
        light = add_scaled(light, power, weight)
        specular = _evaluate_ggx(vec.normalize(vec.subtract(to_lamp, ray)), normal, first, roughness, roughness)
        sheen = add_scaled(sheen, power, weight * 0.4 * specular)
    for bounce in range(_BOUNCES):
        area, cosine, sine = load3(_SPIRALS, phase * _BOUNCES + bounce, 0)
        radius = math.sqrt(area)
        direction = add_scaled(scale(normal, math.sqrt(1.0 - area)), first, radius * cosine)
        direction = add_scaled(direction, second, radius * sine)
        light = add_scaled(light, _trace_bounce(tables, index, point, direction), 1.0 / _BOUNCES)
    sheen = add_scaled(sheen, light, 0.3 + 2.0 * (1.0 + dot(ray, normal)) ** 3)
    gloss = solids[index, GLOSS]
    return add_scaled(scale(vec.multiply(light, load3(solids, index, COLOR)), 1.0 - gloss), sheen, gloss)


@device_function
def _shade_metal(tables: _Tables, index: int, point: Vector, normal: Vector, ray: Vector, phase: int) -> Vector:
    """Shade a mirror mixed with an anisotropic coat, which is brushed in circles about the vertical axis."""
    solids, lamps, room, _ = tables
    offset = vec.subtract(point, load3(solids, index, CENTER))
    tangent = vec.normalize(cross(normal, cross((-offset[1], offset[0] + 1e-9, 0.0), normal)))
    alpha_x, alpha_y = solids[index, ROUGHNESS] * room[0, BRUSHING], solids[index, ROUGHNESS] / room[0, BRUSHING]
    mirror = solids[index, GLOSS]
    light = scale(_trace_bounce(tables, index, point, vec.reflect(ray, normal)), mirror)
    for lamp in range(1, lamps.shape[0]):
        to_lamp, weight, spread = sample_lamp(solids, lamps, lamp, index, point, normal, 2)
        half, blur = vec.normalize(vec.subtract(to_lamp, ray)), 0.45 * spread
        coat = _evaluate_ggx(half, normal, tangent, math.hypot(alpha_x, blur), math.hypot(alpha_y, blur))
        peak = (1.0 - mirror) * coat + mirror * _evaluate_ggx(half, normal, tangent, blur, blur)
        shadowing = vec.fmin(4.0 * soften_cosine(dot(to_lamp, normal), spread), 1.0)
        weight *= shadowing / (4.0 * vec.fmax(-dot(ray, normal), 0.25))
        light = add_scaled(light, load3(lamps, lamp, LAMP_POWER), weight * peak)
    for bounce in range(_BOUNCES):
        area, cosine, sine = load3(_SPIRALS, phase * _BOUNCES + bounce, 0)
        slope = math.sqrt(area / (1.05 - area))
        facet = add_scaled(normal, tangent, slope * alpha_x * cosine)
        facet = add_scaled(facet, cross(normal, tangent), slope * alpha_y * sine)
        direction = vec.reflect(ray, vec.normalize(facet))
        direction = add_scaled(direction, normal, -2.0 * vec.fmin(dot(direction, normal), 0.0))
        light = add_scaled(light, _trace_bounce(tables, index, point, direction), 0.92 * (1.0 - mirror) / _BOUNCES)
    return vec.multiply(light, load3(solids, index, COLOR))


@device_function
def _is_in_window(solids: Table, index: int, x: float, y: float) -> bool:
    left, top, right = load3(solids, index, WINDOW)
    return bool(left <= x <= right and top <= y <= solids[index, WINDOW + 3])


@device_function
def _cast_camera_ray(solids: Table, view: Table, x: float, y: float) -> tuple[int, float, Vector]:
    """Return the index of the solid at image position (`x`, `y`) or -1, its distance, and the ray's direction."""
    ray = add_scaled(load3(view, CORNER, 0), load3(view, ACROSS, 0), x)
    ray = vec.normalize(add_scaled(ray, load3(view, DOWN, 0), y))
    hit, nearest = -1, MISS
    for index in range(solids.shape[0]):
        if _is_in_window(solids, index, x, y):
            distance = geometry.intersect_rounded(solids, index, load3(view, EYE, 0), ray)
            if distance < nearest:
                hit, nearest = index, distance
    return hit, nearest, ray


@device_function
def _shade_pixel(tables: _Tables, view: Table, row: int, column: int, samples: int) -> Vector:
    solids, _, room, floor = tables
    near_solid = False
    for index in range(solids.shape[0]):
        near_solid = near_solid or _is_in_window(solids, index, column + 0.5, row + 0.5)
    count = samples if near_solid else 1
    eye, total = load3(view, EYE, 0), vec.BLACK
    # Each pixel of a 2 x 2 tile uses a different bounce pattern, and the pixel filter blends them.
    phase = 2 * (row & 1) + (column & 1)
    shaded, shaded_normal, light = -2, vec.BLACK, vec.BLACK
    for sample in range(count):
        dx = (0.5 + (sample - 0.5 * (count - 1)) * 0.618033988749895) % 1.0
        index, distance, ray = _cast_camera_ray(solids, view, column + dx, row + (sample + 0.5) / count)
        point = add_scaled(eye, ray, distance)
        normal = vec.UP if index < 0 else geometry.compute_normal(solids, index, point)
        # The samples of a pixel share their shading, except across an edge or a tight curve.
        if index != shaded or dot(normal, shaded_normal) < 0.998:
            shaded, shaded_normal = index, normal
            if index < 0:
                light = sample_environment(floor, room, eye, ray)
            elif solids[index, METAL] > 0.0:
                light = _shade_metal(tables, index, point, normal, ray, phase)
            else:
                light = _shade_rubber(tables, index, point, normal, ray, phase)
        crevice = 0.0 if index < 0 else room[0, CREVICE] * vec.fmax(1.0 - point[2] / 0.05, 0.0)
        clamped = vec.fmin(light[0], 3.0), vec.fmin(light[1], 3.0), vec.fmin(light[2], 3.0)
        total = add_scaled(total, clamped, (1.0 - crevice) / count)
    return total


@device_function
def fill_pixel(tables: _Tables, view: Table, samples: int, image: Radiance, ids: IdMap, row: int, column: int) -> None:
    """Write one pixel's solid index to `ids` and, if `samples` is positive, its radiance to `image`."""
    ids[row, column] = _cast_camera_ray(tables[0], view, column + 0.5, row + 0.5)[0]
    if samples > 0:
        light = _shade_pixel(tables, view, row, column, samples)
        image[row, column, 0], image[row, column, 1], image[row, column, 2] = light
