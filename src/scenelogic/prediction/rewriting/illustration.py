"""Images of a game's objects, and of each rule before and after it applies."""

from collections.abc import Sequence

import cv2
import numpy as np

from scenelogic.formats.pictures import ImageArray
from scenelogic.prediction.predictor import Rule
from scenelogic.prediction.rewriting.game import Game, Recording
from scenelogic.prediction.rewriting.layers import EDGE, EMPTY, Codes
from scenelogic.prediction.rewriting.matching import Planes
from scenelogic.prediction.rewriting.rules import BOARD_PLANES, Feature, RewriteRule, list_variants
from scenelogic.rendering.report import Panel

_CELL_SIZE, _MIN_WIDTH, _BLANK = 48, 336, 235


def illustrate_legend(game: Game) -> list[Panel]:
    """Return one panel, whose caption names its tiles in order."""
    table = game.layers.tile_table
    cells = [_draw_cell(game, tile) for tile in (*table[0, EDGE + 1 :], *table[1:, EMPTY])]
    return [Panel("", ", ".join([*game.names.objects[EDGE + 1 :], *game.names.terrains[1:]]), np.hstack(cells))]


def illustrate_rules(game: Game, recording: Recording, descriptions: Sequence[Rule]) -> list[Panel]:
    """Return a panel for each rule, from a training step that it matches. Cells that it ignores are blank."""
    planes = Planes(recording.replay_boards(game), recording.actions[recording.steps])
    panels = []
    for rule, description in zip(game.rules, descriptions, strict=True):
        # The sentence describes the first variant, which is the one that the rule was learned from.
        variants = [RewriteRule(rule.conditions, rule.effects), *list_variants(rule, game.symmetries)]
        matches = ((variant, planes.find_matches(variant.conditions)) for variant in variants)
        image = next(
            (_draw_match(game, planes, variant, int(found[0])) for variant, found in matches if len(found)), None
        )
        planes.write_cells(*planes.list_writes(variants[1:]))
        panels.append(Panel(f"{description.cases:,} steps", description.text, image))
    return panels


def _draw_match(game: Game, planes: Planes, rule: RewriteRule, position: int) -> ImageArray:
    offsets = {(feature.dy, feature.dx) for feature in rule.features if feature.plane not in BOARD_PLANES}
    offsets |= {(effect.dy, effect.dx) for effect in rule.effects}
    before, terrain = (planes.get_array(feature) for feature in (Feature("objects"), Feature("terrain")))
    after = before.copy()
    for effect in rule.effects:
        targets, values = planes.compute_writes(np.array([position]), effect, rule.wraps)
        after[targets] = values
    rows = range(min(dy for dy, _ in offsets), max(dy for dy, _ in offsets) + 1)
    columns = range(min(dx for _, dx in offsets), max(dx for _, dx in offsets) + 1)

    def draw_window(objects: Codes) -> ImageArray:
        def draw_offset(dy: int, dx: int) -> ImageArray:
            cell = position + dy * planes.width + dx
            if (dy, dx) not in offsets or objects[cell] == EDGE:
                return _draw_cell(game, None, crossed=(dy, dx) in offsets)
            return _draw_cell(game, game.layers.tile_table[terrain[cell], objects[cell]])

        return np.vstack([np.hstack([draw_offset(dy, dx) for dx in columns]) for dy in rows])

    gap = np.full((len(rows) * _CELL_SIZE, _CELL_SIZE, 3), 255, np.uint8)
    cv2.arrowedLine(
        gap, (6, len(gap) // 2), (_CELL_SIZE - 6, len(gap) // 2), (60, 60, 60), 2, cv2.LINE_AA, tipLength=0.4
    )
    image = np.hstack([draw_window(before), gap, draw_window(after)])
    # The report stretches each image to one width.
    margin = max(_MIN_WIDTH - image.shape[1], 0) // 2
    return np.pad(image, ((0, 0), (margin, margin), (0, 0)), constant_values=255)


def _draw_cell(game: Game, tile: int | None, *, crossed: bool = False) -> ImageArray:
    cell, side = np.full((_CELL_SIZE, _CELL_SIZE, 3), 255, np.uint8), _CELL_SIZE - 2
    cell[1:-1, 1:-1] = (
        _BLANK if tile is None else cv2.resize(game.tiles.patches[tile], (side, side), interpolation=cv2.INTER_NEAREST)
    )
    if crossed:
        cv2.drawMarker(cell, (_CELL_SIZE // 2,) * 2, (120, 120, 120), cv2.MARKER_TILTED_CROSS, side // 2, 2)
    return cell
