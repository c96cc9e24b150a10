"""Default names for objects and terrain, from their pixels."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.episodes import Frames
from scenelogic.formats.pictures import ImageArray
from scenelogic.prediction.rewriting.layers import EDGE, EMPTY, Layers
from scenelogic.prediction.rewriting.symmetry import Symmetries
from scenelogic.prediction.sprite_names import classify_mask, name_color, number_duplicates
from scenelogic.scene.photo import COLORS

DIRECTIONS = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}

_DIRECTION_NAMES = {offset: name for name, offset in DIRECTIONS.items()}


@dataclass(frozen=True)
class Names:
    """A name is an optional colour, a noun, and for an object that turns, "facing" and a direction."""

    objects: tuple[str, ...]
    terrains: tuple[str, ...]


def split_name(name: str) -> tuple[str | None, str, str | None]:
    """Return the colour, the noun and the direction in `name`."""
    stem, _, direction = name.partition(" facing ")
    color, _, noun = stem.partition(" ")
    return (
        (color, noun, direction or None) if color in COLORS and noun[:1].isalpha() else (None, stem, direction or None)
    )


def name_layers(
    patches: Frames, layers: Layers, symmetries: Symmetries, events: NDArray[Any], counts: NDArray[Any]
) -> Names:
    """Name each object and terrain. An object faces the way in which it most often moves in `events`."""
    table, floor = layers.tile_table, patches[layers.tile_table[0, EMPTY]]
    stems = {EMPTY: "empty", EDGE: "outside"}
    directions: dict[int, tuple[int, str]] = {}
    headings: Counter[tuple[int, str]] = Counter()
    for (_, dy, dx, old, _, _, new), count in zip(events.tolist(), counts.tolist(), strict=True):
        headings.update(
            {(new, name): count for name, offset in DIRECTIONS.items() if old == new and offset == (dy, dx)}
        )
    # An object that does not turn four ways may still have a mirror image.
    for sharing in ("rotations", "left-right", "top-bottom"):
        transforms = symmetries.transforms[sharing]
        for (kind, name), _ in headings.most_common():
            images = {t.objects[kind]: _DIRECTION_NAMES[t.map_offset(*DIRECTIONS[name])] for t in transforms}
            if len({images[other] for other in images.keys() - {EMPTY, EDGE} - directions.keys()}) == len(transforms):
                directions |= {other: (kind, direction) for other, direction in images.items()}
    leaders = [kind for kind in range(EDGE + 1, layers.object_count) if directions.get(kind, (kind,))[0] == kind]
    descriptions = []
    for tile in table[0, leaders]:
        color, mask = _extract_sprite(patches[tile], patches[table[layers.terrains[tile], EMPTY]])
        descriptions.append(f"{color} {classify_mask(mask)}")
    stems |= dict(zip(leaders, number_duplicates(descriptions), strict=True))
    objects = [
        f"{stems[directions[kind][0]]} facing {directions[kind][1]}" if kind in directions else stems[kind]
        for kind in range(layers.object_count)
    ]
    terrains = number_duplicates([f"{_extract_sprite(patches[tile], floor)[0]} floor" for tile in table[1:, EMPTY]])
    return Names(tuple(objects), ("plain", *terrains))


def _extract_sprite(patch: ImageArray, floor: ImageArray) -> tuple[str, NDArray[np.bool_]]:
    contrast = np.abs(patch.astype(int) - floor).max(axis=-1)
    return name_color(patch[contrast >= 0.7 * contrast.max()]), contrast >= 0.35 * contrast.max()
