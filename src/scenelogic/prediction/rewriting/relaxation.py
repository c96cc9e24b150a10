"""Lets a plan enter tiles that count as obstacles only because no training episode tried to enter them."""

from dataclasses import replace

import numpy as np

from scenelogic.prediction.rewriting.game import Game, Recording
from scenelogic.prediction.rewriting.layers import EDGE, EMPTY, Layers, compose_missing_tiles
from scenelogic.prediction.rewriting.naming import Names


def find_untested_objects(game: Game, recording: Recording) -> list[int]:
    """Return the objects that never change, and whose removal changes no prediction in `recording`."""
    boards, actions = recording.replay_boards(game), recording.actions[recording.steps]
    predicted = game.step_boards(boards, actions).objects
    is_changed = boards.objects != game.layers.objects[recording.tiles[recording.steps + 1]]
    changing = {*boards.objects[is_changed].tolist(), *predicted[is_changed].tolist()}
    untested = []
    for kind in sorted(set(range(EDGE + 1, game.layers.object_count)) - changing):
        cleared = replace(boards, objects=boards.objects * (boards.objects != kind))
        if np.array_equal(game.step_boards(cleared, actions).objects, predicted * (predicted != kind)):
            untested.append(kind)
    return untested


def convert_to_terrain(game: Game, kinds: list[int]) -> Game:
    """Return `game` with each of the objects `kinds` as a terrain, on which an episode ends."""
    layers, old_tiles = game.layers, game.layers.tile_table[0, kinds]
    terrains = np.arange(len(kinds), dtype=np.uint8) + len(layers.tile_table)
    tiles = game.tiles.add_patches(game.tiles.patches[old_tiles])
    relabelling = np.arange(len(tiles.patches), dtype=np.int16)
    relabelling[old_tiles] = relabelling[-len(kinds) :]
    tiles = replace(tiles, labels=relabelling[tiles.labels])
    layers = Layers(np.append(layers.terrains, terrains), np.append(layers.objects, np.full_like(terrains, EMPTY)))
    composites, layers = compose_missing_tiles(tiles.patches, layers, np.array(game.traits.mobile))
    terminal = (
        *game.traits.terminal,
        *((terrain, kind) for terrain in terrains.tolist() for kind in game.traits.mobile),
    )
    names = Names(game.names.objects, (*game.names.terrains, *(game.names.objects[kind] for kind in kinds)))
    return replace(
        game,
        tiles=tiles.add_patches(composites),
        layers=layers,
        traits=replace(game.traits, terminal=terminal),
        names=names,
    )
