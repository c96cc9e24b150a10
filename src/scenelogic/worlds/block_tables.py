"""Block supplies for building, and simulated keyframes of demonstrations."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scenelogic.construction.geometry import get_bounds, get_max, get_min, has_overlap
from scenelogic.formats.placements import Demonstration, Placement
from scenelogic.worlds.structures import COLORS

_DISTRACTORS = 4


def make_supply(placements: Sequence[Placement]) -> dict[int, Placement]:
    """Return the blocks of `placements`, laid out in rows behind the structure."""
    bounds, step = get_bounds(placements), 1.8 * max(max(block.extent[:2]) for block in placements)
    column_count = math.ceil(math.sqrt(3 * len(placements)))
    left, behind = bounds.position[0] - step * (column_count - 1) / 2, get_max(bounds, 1) + 2 * step
    supply = {}
    for index, block in enumerate(placements):
        row, column = divmod(index, column_count)
        supply[index] = replace(block, position=(left + step * column, behind + step * row, block.extent[2] / 2))
    return supply


def sample_keyframes(demonstration: Demonstration, rng: np.random.Generator) -> list[list[Placement]]:
    """Return the table before the first placement and after each. All blocks and some distractors start scattered.

    Heights are exact, since blocks rest on one another.
    """
    side = demonstration.placements[0].extent[2]
    placed = [
        replace(block, position=(*block.position[:2], side * (round(get_min(block, 2) / side) + 0.5)))
        for block in demonstration.placements
    ]
    bounds = get_bounds(placed)
    taken = [replace(bounds, extent=(bounds.extent[0] + 2 * side, bounds.extent[1] + 3 * side, side))]
    loose = [*placed, *(replace(placed[0], color=str(rng.choice(COLORS))) for _ in range(_DISTRACTORS))]
    radius = np.divide(taken[0].extent[:2], 2)
    for block in loose:
        while True:
            x, y = (bounds.position[:2] + rng.uniform(-1, 1, 2) * radius).tolist()
            scattered = replace(block, position=(x, y, side / 2))
            if not any(has_overlap(scattered, other, 2, 0.3) for other in taken):
                break
            radius += 0.04 * side
        taken.append(scattered)
    return [[*placed[:count], *taken[1 + count :]] for count in range(len(placed) + 1)]


def render_demonstration(demonstration: Demonstration, rng: np.random.Generator) -> Demonstration:
    """Render `demonstration` as noisy keyframes, from a random camera in front of and above the table."""
    from scenelogic.construction.drawing import fit_camera, render_blocks

    tables = sample_keyframes(demonstration, rng)
    azimuth, elevation = rng.uniform(-0.5, 0.5), rng.uniform(0.55, 0.85)
    toward = (math.sin(azimuth) * math.cos(elevation), -math.cos(azimuth) * math.cos(elevation), math.sin(elevation))
    camera = fit_camera([*tables[0], *tables[-1]], (480, 320), toward)
    images = (render_blocks(table, camera=camera) for table in tables)
    noisy = ((image + 2 * rng.standard_normal(image.shape, np.float32) + 0.5).clip(0, 255) for image in images)
    frames = tuple(image.astype(np.uint8) for image in noisy)
    return Demonstration(demonstration.instruction, keyframes=frames, camera=camera)
