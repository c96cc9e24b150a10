"""Symbols for objects' attributes. Colours and shapes are discovered; a Labeller can name them, or supply others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from scenelogic.backends.protocols import Labeller, Region
from scenelogic.errors import ModelError
from scenelogic.perception.photo.colors import compute_color_memberships
from scenelogic.prediction.cosmos.sprite_model import Floats, SpriteModel
from scenelogic.prediction.sprite_names import number_duplicates
from scenelogic.rendering.flat import SILHOUETTES, rasterize_silhouette
from scenelogic.scene.photo import COLORS

MAX_COLORS = 48
LUMINANCE = (0.299, 0.587, 0.114)

_SHAPE_WORDS = (*SILHOUETTES, "star", "pentagon", "cube", "sphere", "cylinder")


@dataclass(frozen=True)
class Symbol:
    """One attribute. `table[shape][color]` is the index in `values` for an object of that shape and colour.

    A value such as "blue 2" is one of several that share the name "blue".
    """

    name: str
    values: tuple[str, ...]
    table: tuple[tuple[int, ...], ...]


def find_palette(colors: Floats) -> Floats:
    """Cluster `colors`, and return the cluster centres, darkest first."""
    remaining = colors[:: len(colors) // 1500 + 1]
    centers: list[Floats] = []
    min_size = len(remaining) / 300
    while len(remaining) and len(centers) < MAX_COLORS:
        near = np.linalg.norm(remaining[:, None] - remaining, axis=-1) < 0.09
        cluster = near[near.sum(axis=1).argmax()]
        if centers and cluster.sum() < min_size:
            break
        centers.append(np.median(remaining[cluster], axis=0))
        remaining = remaining[~cluster]
    return np.array(sorted(centers, key=lambda color: color @ LUMINANCE), np.float32)


def find_symbols(
    model: SpriteModel, palette: Floats, labeller: Labeller | None, supplied: Mapping[str, Sequence[str]]
) -> tuple[Symbol, ...]:
    """Label each attribute independently, so that unseen combinations of shape and colour have symbols too."""
    sprites = get_center_sprites(model)
    crops = [[Region(_render_sprite(model, sprite, color)) for color in palette] for sprite in sprites]

    def query_label(regions: Sequence[Region], name: str, values: Sequence[str]) -> str | None:
        votes = [vote for region in regions if labeller and (vote := labeller.attribute(region, name, values))]
        return max(values, key=lambda value: sum(vote[value] for vote in votes)) if votes else None

    basic_names = [COLORS[index] for index in compute_color_memberships(palette.clip(0, 1)).argmax(axis=1)]
    colors = [query_label([crops[0][index]], "color", COLORS) or word for index, word in enumerate(basic_names)]
    shapes = [query_label(row[-2:], "shape", _SHAPE_WORDS) for row in crops]
    shape_names = tuple(
        number_duplicates([name or _classify_shape(sprites[index]) for index, name in enumerate(shapes)])
    )
    symbols = {
        "color": Symbol("color", tuple(number_duplicates(colors)), (tuple(range(len(colors))),) * len(shapes)),
        "shape": Symbol("shape", shape_names, tuple((index,) * len(colors) for index in range(len(shapes)))),
    }
    for name, values in supplied.items():
        labels = [[query_label([crop], name, values) for crop in row] for row in crops]
        if any(None in row for row in labels):
            raise ModelError(f"the labeller cannot judge {name!r}")
        symbols[name] = Symbol(name, tuple(values), tuple(tuple(map(values.index, row)) for row in labels))
    return tuple(symbols.values())


def get_center_sprites(model: SpriteModel) -> Floats:
    """Return the sprite of each shape at the central cell of the grid."""
    return model.sprites[:, model.grid[0] // 2 * model.grid[1] + model.grid[1] // 2]


def _render_sprite(model: SpriteModel, sprite: Floats, color: Floats) -> np.typing.NDArray[np.uint8]:
    sprite = np.pad(sprite, [(side // 4, side // 4) for side in sprite.shape[:2]] + [(0, 0)])
    background = np.median(model.background, axis=(0, 1))
    drawn = background * (1 - sprite[..., :1]) + sprite[..., 1:2] * color + sprite[..., 2:]
    zoom = max(128 // len(sprite), 1)
    return np.asarray(np.rint(drawn.clip(0, 1) * 255), np.uint8).repeat(zoom, axis=0).repeat(zoom, axis=1)


def _classify_shape(sprite: Floats) -> str:
    solid = sprite[..., 1] > 0.5
    mask = solid[np.ix_(solid.any(axis=1), solid.any(axis=0))]
    if not mask.size or max(mask.shape) > 1.35 * min(mask.shape):
        return "block"
    outlines = {name: rasterize_silhouette(name, *mask.shape) for name in SILHOUETTES}
    overlaps = {name: (outline & mask).sum() / (outline | mask).sum() for name, outline in outlines.items()}
    best = max(overlaps, key=overlaps.__getitem__)
    return best if overlaps[best] > 0.8 else "block"
