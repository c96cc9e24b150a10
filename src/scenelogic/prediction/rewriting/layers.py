"""Splits each tile into terrain and an object, so that one rule moves a player over floors, targets and doorways."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.errors import CannotTellError
from scenelogic.formats.episodes import Frames
from scenelogic.prediction.rewriting.tiles import TileBoards

type Codes = NDArray[np.uint8]

EMPTY, EDGE = 0, 1
MAX_OBJECT_KINDS = 120

_MIN_VOTE_SHARE, _MIN_SHAPE_CORRELATION = 0.7, 0.97
_MAX_COMPOSITES = 600


@dataclass(frozen=True, eq=False)
class Layers:
    """The terrain and the object kind of each tile. Terrain 0 is the plain floor, on which walls are objects."""

    terrains: Codes
    objects: Codes

    @property
    def object_count(self) -> int:
        return max(int(self.objects.max()), EDGE) + 1

    @cached_property
    def tile_table(self) -> TileBoards:
        """The tile of each (terrain, object). A pair without a tile has the object's first one."""
        table = np.zeros((int(self.terrains.max()) + 1, self.object_count), np.int16)
        order = np.argsort(self.terrains, kind="stable")[::-1]
        table[:, self.objects[order]] = order
        table[self.terrains, self.objects] = np.arange(len(self.objects))
        return table


def list_events(before: NDArray[Any], actions: NDArray[Any], after: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the distinct changes of adjacent pairs of cells, and their counts.

    A row is: the action, the second cell's row and column offset, and both cells' old and new values. Each changed
    cell also pairs with itself.
    """
    is_changed = np.pad(before != after, ((0, 0), (1, 1), (1, 1)))
    steps, rows, columns = np.nonzero(before != after)
    events = []
    for dy, dx in np.ndindex(3, 3):
        step, row, column = (values[is_changed[steps, rows + dy, columns + dx]] for values in (steps, rows, columns))
        first, second = (step, row, column), (step, row + dy - 1, column + dx - 1)
        values = actions[step], np.full(len(step), dy), np.full(len(step), dx)
        events.append(np.stack([*values, before[first], after[first], before[second], after[second]]))
    table = np.concatenate(events, axis=1)
    dimensions = table.max(axis=1, initial=0) + 1
    keys, counts = np.unique(np.ravel_multi_index(tuple(table), dimensions), return_counts=True)
    return np.stack(np.unravel_index(keys, dimensions), axis=1) - [0, 1, 1, 0, 0, 0, 0], counts


def find_layers(patches: Frames, before: TileBoards, actions: NDArray[Any], after: TileBoards) -> Layers:
    """Return the layers of the tiles in these steps.

    Tiles that replace one another in a cell have one terrain. Objects on the busiest terrain name those on the others,
    by analogous changes or by equal shapes.

    Raises:
        CannotTellError: There are more than `MAX_OBJECT_KINDS` objects.
    """
    from scipy.sparse.csgraph import connected_components  # Slow to import, and only learning needs it.

    events, counts = list_events(before, actions, after)
    is_single = ~events[:, 1:3].any(axis=1)
    transitions = np.zeros((len(patches), len(patches)))
    np.add.at(transitions, (events[is_single, 3], events[is_single, 4]), counts[is_single])
    components = connected_components(transitions, directed=False)[1]
    arrivals = transitions.sum(axis=0)
    is_main = components == np.bincount(components, arrivals).argmax()
    frequencies = np.bincount(before.ravel(), minlength=len(patches))
    floor = int((frequencies * is_main * (arrivals >= 0.2 * arrivals[is_main].max())).argmax())
    # A label is the tile that shows the same object on the main terrain, or on the first terrain that has it.
    labels = {tile: tile for tile in np.flatnonzero(is_main).tolist()}
    _label_by_analogy(events, counts, components, labels, floor)
    shapes = group_by_shape(patches)
    is_dynamic = np.bincount(components)[components] > 1
    for is_first_pass in (True, False):
        layered = {components[tile] for tile, label in labels.items() if label == floor}
        for tile in np.flatnonzero(is_dynamic & ~is_main).tolist():
            if tile not in labels and (is_first_pass or components[tile] in layered):
                taken = {label for other, label in labels.items() if components[other] == components[tile]}
                twins = [
                    label for other, label in labels.items() if shapes[other] == shapes[tile] and not is_main[other]
                ]
                if (label := next((label for label in twins if label not in taken), None)) is not None:
                    labels[tile] = label
                elif not is_first_pass:
                    labels[tile] = tile
    terrain_ids, object_ids = {components[floor]: 0}, {floor: EMPTY, -1: EDGE}
    terrains, objects = np.zeros((2, len(patches)), int)
    for tile in np.argsort(-frequencies, kind="stable").tolist():
        if components[tile] in layered:
            terrains[tile] = terrain_ids.setdefault(components[tile], len(terrain_ids))
        objects[tile] = object_ids.setdefault(labels[tile] if components[tile] in layered else tile, len(object_ids))
    if max(len(object_ids), len(terrain_ids)) > MAX_OBJECT_KINDS:
        raise CannotTellError(f"the tiles show more than {MAX_OBJECT_KINDS} kinds of object or of terrain")
    return Layers(terrains.astype(np.uint8), objects.astype(np.uint8))


def _label_by_analogy(
    events: NDArray[Any], counts: NDArray[Any], components: NDArray[Any], labels: dict[int, int], floor: int
) -> None:
    """Extend `labels`: a change that involves unlabelled tiles votes for the labels of the like changes."""
    weighted = [
        # The change of one cell alone says less about its object than that of a pair.
        (tuple(event[:3]), event[3:], count * (1 if any(event[1:3]) else 0.1))
        for event, count in zip(events.tolist(), counts.tolist(), strict=True)
        if abs(event[1]) + abs(event[2]) < 2
    ]
    while True:
        known: dict[tuple[int, ...], dict[tuple[int, ...], float]] = defaultdict(lambda: defaultdict(float))
        partial = []
        for context, tiles, count in weighted:
            pattern = tuple(labels.get(tile, -1) for tile in tiles)
            if -1 not in pattern:
                known[context][pattern] += count
            elif pattern.count(-1) <= 2:
                partial.append((context, tiles, pattern, count))
        taken = {(components[tile], label) for tile, label in labels.items()}
        votes: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for context, tiles, pattern, count in partial:
            # Without a precedent, as on a checkered floor, an object that leaves one cell enters the other.
            moves = {
                (label, floor, floor, label): 1e-3 for label in pattern if label not in (-1, floor) and any(context[1:])
            }
            matches = {
                analog: weight
                for analog, weight in (moves | dict(known[context])).items()
                if all(
                    label == other if label >= 0 else (components[tile], other) not in taken
                    for tile, label, other in zip(tiles, pattern, analog, strict=True)
                )
            }
            for analog, weight in matches.items():
                for tile, label, other in zip(tiles, pattern, analog, strict=True):
                    if label < 0:
                        votes[tile][other] += count * weight / sum(matches.values())
        ranked = [
            (vote, tile, label)
            for tile, tally in votes.items()
            for label, vote in tally.items()
            if vote >= _MIN_VOTE_SHARE * sum(tally.values())
        ]
        if not ranked:
            return
        updated = set()
        for _, tile, label in sorted(ranked, reverse=True):
            if components[tile] not in updated:
                updated.add(components[tile])
                labels[tile] = label


def group_by_shape(patches: Frames) -> NDArray[np.intp]:
    """Return, for each patch, the first one that is the same drawing in any colour. A flat patch has only itself."""
    small = np.stack([cv2.resize(patch, (10, 10), interpolation=cv2.INTER_AREA) for patch in patches]).astype(float)
    # Brightness matches a gray drawing with a coloured one, and saturation ignores gray grid lines.
    shapes = np.stack([small.max(axis=-1), np.ptp(small, axis=-1)]).reshape(2, len(patches), -1)
    shapes -= shapes.mean(axis=-1, keepdims=True)
    norms = np.linalg.norm(shapes, axis=-1, keepdims=True)
    shapes = np.where(norms > 60, shapes / norms.clip(1), 0)
    is_similar = (shapes @ shapes.mT).max(axis=0) > _MIN_SHAPE_CORRELATION
    return np.asarray((is_similar | np.eye(len(patches), dtype=bool)).argmax(axis=1))


def compose_missing_tiles(patches: Frames, layers: Layers, mobile: NDArray[Any]) -> tuple[Frames, Layers]:
    """Return patches for the `mobile` objects on the terrains where they were never seen, and the extended layers."""
    table = layers.tile_table
    pairs = [
        (terrain, kind)
        for terrain in range(len(table))
        for kind in mobile.tolist()
        if layers.terrains[table[terrain, kind]] != terrain
    ][:_MAX_COMPOSITES]
    composites = np.zeros((len(pairs), *patches.shape[1:]), np.uint8)
    for composite, (terrain, kind) in zip(composites, pairs, strict=True):
        sprite = patches[table[terrain, kind]]
        source_floor = patches[table[layers.terrains[table[terrain, kind]], EMPTY]]
        contrast = np.abs(sprite.astype(int) - source_floor).max(axis=-1, keepdims=True)
        # An antialiased edge has less contrast, and lets the terrain show through.
        transparency = (1 - contrast / max(contrast.max(), 1)) * (contrast < 0.9 * contrast.max())
        composite[:] = np.rint(
            sprite + transparency * (patches[table[terrain, EMPTY]] - source_floor.astype(int))
        ).clip(0, 255)
    terrains, objects = np.array(pairs, np.uint8).reshape(-1, 2).T
    return composites, Layers(np.concatenate([layers.terrains, terrains]), np.concatenate([layers.objects, objects]))
