"""Small games that the tests record. The learner sees only their frames and actions."""

import numpy as np

from scenelogic.formats.episodes import Episode

MOVES = (-1, 0), (0, 1), (1, 0), (0, -1)
SIDE, CELL = 6, 8
COLORS = {
    "#": (110, 110, 110), " ": (0, 0, 0), ".": (20, 40, 160), "@": (40, 220, 40),
    "$": (240, 130, 20), "k": (240, 240, 40), "D": (170, 40, 220), "G": (250, 250, 250),
}  # fmt: skip


def draw_board(floor, things):
    """`floor` is an array of " ", ".", "#" and "G". `things` maps cells to "@", "$", "k" and "D", drawn inset."""
    frame = np.array([[COLORS[char] for char in row] for row in floor], np.uint8).repeat(CELL, 0).repeat(CELL, 1)
    for (row, column), char in things.items():
        frame[CELL * row + 1 : CELL * (row + 1) - 1, CELL * column + 1 : CELL * (column + 1) - 1] = COLORS[char]
    return frame


def create_level(rng):
    """Return a level with two walls, two targets, the player, a box, a key and a door."""
    floor = np.pad(np.full((SIDE - 2, SIDE - 2), " "), 1, constant_values="#")
    cells = [tuple(cell) for cell in rng.permutation(np.argwhere(floor == " ")).tolist()]
    for cell, char in zip(cells, "##..", strict=False):
        floor[cell] = char
    return floor, dict(zip(cells[4:], "@$kD", strict=False))


def step_level(floor, things, action):
    """The player pushes the box, collects the key, and enters the door only if the key is gone."""
    player = next(cell for cell, char in things.items() if char == "@")
    ahead, beyond = (tuple(np.add(player, np.multiply(MOVES[action], distance)).tolist()) for distance in (1, 2))
    is_blocked = floor[ahead] == "#" or (things.get(ahead) == "D" and "k" in things.values())
    if is_blocked or (things.get(ahead) == "$" and (floor[beyond] == "#" or beyond in things)):
        return things
    pushed = {beyond: "$"} if things.get(ahead) == "$" else {}
    return {cell: char for cell, char in things.items() if cell != player} | pushed | {ahead: "@"}


def record_levels(count, seed, steps=20, slip_probability=0.0, transform=lambda frame: frame):
    rng, episodes = np.random.default_rng(seed), []
    for _ in range(count):
        floor, things = create_level(np.random.default_rng(0) if slip_probability else rng)
        frames, actions = [draw_board(floor, things)], rng.integers(4, size=steps)
        for action in actions:
            things = step_level(floor, things, rng.integers(4) if rng.random() < slip_probability else action)
            frames.append(draw_board(floor, things))
        episodes.append(Episode.of([transform(frame) for frame in frames], actions))
    return episodes


def record_balls(count, seed, steps=12, gravity=0.0, colors=((255, 40, 40), (40, 40, 255))):
    """Return episodes of two antialiased balls of radius 4, which collide and bounce in a frame of 40 x 40."""
    rng, episodes, pixels = np.random.default_rng(seed), [], np.moveaxis(np.indices((40, 40)), 0, -1)
    for _ in range(count):
        positions = np.column_stack([rng.uniform(6, 33, 2), rng.permutation([10.0, 29.0]) + rng.uniform(-4, 4, 2)])
        velocities, frames = rng.uniform(-2, 2, (2, 2)), np.zeros((steps + 1, 40, 40, 3))
        for frame in frames:
            for position, color in zip(positions, colors, strict=True):
                opacity = (4.5 - np.linalg.norm(pixels - position, axis=-1, keepdims=True)).clip(0, 1)
                frame += opacity * (color - frame)
            for _ in range(8):
                velocities[:, 0] += gravity / 8
                positions += velocities / 8
                velocities[np.abs(positions - 19.5) * np.sign((positions - 19.5) * velocities) > 16] *= -1
                gap = positions[1] - positions[0]
                if gap @ gap < 64 and (approach := (velocities[0] - velocities[1]) @ gap) > 0:
                    velocities += np.outer([-1, 1], gap) * approach / (gap @ gap)
        episodes.append(Episode.of(frames.round().astype(np.uint8), np.zeros(steps)))
    return episodes
