"""Boards as Scenes: an object for each occupied cell, and one for each cell of special terrain."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from scenelogic.perception.tracking import FrameObjects, match_objects
from scenelogic.prediction.rewriting.game import Game
from scenelogic.prediction.rewriting.layers import EDGE, EMPTY, Codes
from scenelogic.prediction.rewriting.naming import split_name
from scenelogic.prediction.sprite_names import NO_DIRECTION, name_color
from scenelogic.scene import Attribute, Box, Frame, Relation, Scene, SceneObject, Vocabulary
from scenelogic.scene.tabletop import SPATIAL_RELATIONS

_ON = Relation("on", ("on", "on top of", "in", "at"))


class SceneBuilder:
    """Terrain has the id of its cell's index. Objects have the ids after those."""

    def __init__(self, game: Game) -> None:
        self._game, table = game, game.layers.tile_table
        names = [*game.names.objects[EDGE + 1 :], *game.names.terrains[1:]]
        tiles = [*table[0, EDGE + 1 :], *table[1:, EMPTY]]
        self._attributes = []
        for name, tile in zip(names, tiles, strict=True):
            color, noun, direction = split_name(name)
            color = color or name_color(game.tiles.patches[tile].reshape(-1, 3))
            facing = f"facing {direction}" if direction else NO_DIRECTION
            self._attributes.append({"direction": facing, "color": color, "shape": noun})
        attributes = []
        for key in ("direction", "color", "shape"):
            values = sorted({labels[key] for labels in self._attributes})
            synonyms = {value: (value.rpartition(" ")[0],) * value.rpartition(" ")[2].isdigit() for value in values}
            attributes.append(Attribute(key, synonyms, ("colour",) * (key == "color"), noun=key == "shape"))
        relations = tuple(relation for relation in SPATIAL_RELATIONS if relation.axis != "behind")
        self._vocabulary = Vocabulary(tuple(attributes), (*relations, _ON))
        self._objects: dict[tuple[int, int, int], SceneObject] = {}

    def build_scene(self, objects: Codes, terrain: Codes, ids: NDArray[np.intp] | None = None) -> Scene:
        """Return the scene of one board. `ids` has the id of the object in each cell."""
        game, grid = self._game, self._game.tiles.grid
        cell_ids = np.arange(objects.size) + objects.size if ids is None else ids.ravel()
        object_cells, terrain_cells = np.flatnonzero(objects).tolist(), np.flatnonzero(terrain).tolist()
        keys = [(int(cell_ids[cell]), int(objects.flat[cell]) - EDGE - 1, cell) for cell in object_cells]
        keys += [(cell, game.layers.object_count - EDGE - 2 + int(terrain.flat[cell]), cell) for cell in terrain_cells]
        for key in keys:
            if key not in self._objects:
                row, column = divmod(key[2], grid.columns.count)
                (top, bottom), (left, right) = grid.rows.edges[row : row + 2], grid.columns.edges[column : column + 2]
                attributes = {name: {value: 1.0} for name, value in self._attributes[key[1]].items()}
                self._objects[key] = SceneObject(key[0], attributes, Box(*map(int, (left, top, right, bottom))))
        pairs = tuple((int(cell_ids[cell]), cell, 1.0) for cell in terrain_cells if objects.flat[cell])
        frame, size = (
            Frame("pixels", margin=min(grid.rows.period, grid.columns.period) / 4),
            (grid.columns.length, grid.rows.length),
        )
        members = tuple(self._objects[key] for key in keys)
        return Scene(members, self._vocabulary, frame, size, relations={_ON.name: pairs}, source="a dynamics model")


def track_ids(game: Game, history: Codes) -> NDArray[np.intp]:
    """Return the id of the object in each cell of the last board of `history`. A new object has a new id."""
    identities = np.arange(game.layers.object_count)
    for orbit in game.symmetries.list_orbits():
        identities[list(orbit)] = min(orbit)
    ids, next_id = np.arange(history[0].size).reshape(history[0].shape) + history[0].size, 2 * history[0].size
    absent: dict[int, list[int]] = defaultdict(list)
    for before, after in zip(identities[history[:-1]], identities[history[1:]], strict=True):
        previous_ids, is_changed = ids.copy(), before != after
        for kind in sorted({*before[is_changed].tolist(), *after[is_changed].tolist()} - {EMPTY}):
            old, new = (np.argwhere(is_changed & (board == kind)) for board in (before, after))
            if len(old) == len(new):
                features, classes = np.zeros((len(old), 1), np.float32), np.zeros(len(old), np.int64)
                order = match_objects(
                    FrameObjects(new, features, classes), FrameObjects(old, features, classes), max(ids.shape)
                )
                sources = old if order is None else old[order]
                ids[*new.T] = previous_ids[*sources.T]
                continue
            absent[kind] += previous_ids[*old.T].tolist()
            for cell in new:
                ids[*cell], next_id = absent[kind].pop() if absent[kind] else next_id, next_id + 1
    return np.asarray(ids)
