"""Stores a learned game: its tiles and episodes as arrays, and its rules as a text file that users may edit."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from scenelogic.errors import prefix_errors, translate_os_errors
from scenelogic.formats.episodes import MAX_SIDE
from scenelogic.formats.files import read_text
from scenelogic.prediction.array_files import ArrayFile, write_arrays
from scenelogic.prediction.rewriting.game import Game, Recording
from scenelogic.prediction.rewriting.grid import MAX_CELLS_PER_SIDE, Grid
from scenelogic.prediction.rewriting.layers import EDGE, MAX_OBJECT_KINDS, Layers
from scenelogic.prediction.rewriting.naming import Names
from scenelogic.prediction.rewriting.predictor import RuleModel
from scenelogic.prediction.rewriting.state import Traits
from scenelogic.prediction.rewriting.symmetry import Symmetries
from scenelogic.prediction.rewriting.text import format_rule_file, parse_rule_file
from scenelogic.prediction.rewriting.tiles import TileSet, describe_cells
from scenelogic.prediction.rewriting.verification import Verification, verify_game
from scenelogic.storage import write_file

FORMAT_NAME, RULES_FILENAME = "scenelogic.dynamics-rules", "rules.txt"

_MAX_TEXT_BYTES = 2**20


@dataclass(frozen=True)
class _Description:
    """`rules` is the text as it was learned, to which `verification` applies."""

    grid: Grid
    tolerance: float
    bin_count: Annotated[int, Field(ge=1, le=16)]
    traits: Traits
    symmetries: Symmetries
    names: Names
    actions: tuple[int, ...]
    rules: str
    held_out_start: int
    verification: Verification


def save_model(model: RuleModel, path: Path) -> None:
    game, recording = model.game, model.recording
    text, tiles = format_rule_file(game.rules, game.names, game.actions), game.tiles
    description = _Description(
        tiles.grid,
        tiles.tolerance,
        tiles.bin_count,
        game.traits,
        game.symmetries,
        game.names,
        game.actions,
        text,
        recording.held_out_start,
        model.verification,
    )
    arrays = {name: getattr(tiles, name) for name in ("patches", "atlas", "background", "exemplars", "labels")}
    arrays |= {"terrains": game.layers.terrains, "objects": game.layers.objects}
    write_arrays(path, FORMAT_NAME, description, arrays | {"tiles": recording.tiles, "actions": recording.actions})
    write_file(path.with_name(RULES_FILENAME), text.encode())


def read_edited_rules(path: Path) -> str | None:
    """Return the text of the rule file beside the model at `path`, if it is not the learned one."""
    rules_path = path.with_name(RULES_FILENAME)
    with translate_os_errors("read", rules_path):
        text = read_text(rules_path, _MAX_TEXT_BYTES) if rules_path.exists() else None
    return None if text is None or text == ArrayFile.read(path).get_description(_Description).rules else text


def load_model(path: Path) -> RuleModel:
    """Load the model at `path`. Edited rules are checked against its episodes again."""
    stored = ArrayFile.read(path)
    record = stored.get_description(_Description)
    tiles = _load_tiles(stored, record)
    tile_count, kind_limits = len(tiles.patches), (0, MAX_OBJECT_KINDS)
    layers = Layers(
        *(stored.get_array(key, np.uint8, tile_count, limits=kind_limits) for key in ("terrains", "objects"))
    )
    boards = stored.get_array("tiles", np.int16, None, *record.grid.shape, limits=(0, tile_count))
    actions = stored.get_array("actions", np.int16, len(boards), limits=(-1, len(record.actions)))
    stored.require(len(actions) > 1 and actions[0] >= 0 > actions[-1] and _is_consistent(record, layers))
    recording = Recording(boards, actions, record.held_out_start)
    with prefix_errors(str(path)):
        rules, names = parse_rule_file(record.rules, record.names, record.actions)
    stored.require(len(rules) == len(record.verification.usage))
    game = Game(tiles, layers, record.traits, record.symmetries, names, record.actions, rules)
    if (text := read_edited_rules(path)) is not None:
        with prefix_errors(str(path.with_name(RULES_FILENAME))):
            edited_rules, names = parse_rule_file(text, record.names, record.actions)
        game = replace(game, names=names, rules=edited_rules)
    if game.rules == rules:
        return RuleModel(game, recording, record.verification)
    return RuleModel(game, recording, verify_game(game, recording, record.verification.errors.autoencoder_mse), True)


def _load_tiles(stored: ArrayFile, record: _Description) -> TileSet:
    grid = record.grid
    for axis in (grid.rows, grid.columns):
        stored.require(1 <= axis.count <= MAX_CELLS_PER_SIDE + 1 and 1 <= axis.period <= axis.length <= MAX_SIDE)
        stored.require(axis.origin >= -1 and axis.origin + axis.count * axis.period <= axis.length + 1)
    frame_shape = grid.rows.length, grid.columns.length, 3
    background = stored.get_array("background", np.uint8, *frame_shape)
    patches, atlas = (
        stored.get_array("patches", np.uint8, None, None, None, 3),
        stored.get_array("atlas", np.uint8, None, *frame_shape),
    )
    exemplars = stored.get_array(
        "exemplars", np.float32, None, describe_cells(grid, background[None], record.bin_count).shape[1]
    )
    labels = stored.get_array("labels", np.int16, len(exemplars), limits=(0, len(patches)))
    stored.require(patches.size and len(labels) and len(atlas) in (0, len(patches)) and record.tolerance > 0)
    return TileSet(grid, patches, atlas, background, exemplars, labels, record.tolerance, record.bin_count)


def _is_consistent(record: _Description, layers: Layers) -> bool:
    """Return whether every index in `record` is in range."""
    traits, (terrain_count, object_count) = record.traits, layers.tile_table.shape
    kinds = [*traits.mobile, *traits.portable, *traits.always_present, *traits.covered]
    permutations = record.symmetries.rotation, record.symmetries.left_right, record.symmetries.top_bottom
    identity = [list(range(object_count)), list(range(len(record.actions)))]
    return (
        all(0 <= kind < object_count for kind in kinds)
        and all(0 <= terrain < terrain_count and 0 <= kind < object_count for terrain, kind in traits.terminal)
        and len(traits.covered) == math.prod(record.grid.shape)
        and all(list(map(sorted, permutation)) == identity for permutation in permutations)
        and (len(record.names.terrains), len(record.names.objects)) == (terrain_count, object_count)
        and object_count > EDGE + 1
    )
