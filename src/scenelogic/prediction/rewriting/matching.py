"""Finds where rules match in a batch of boards, and applies them."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from scenelogic.prediction.rewriting.layers import EDGE, EMPTY, Codes
from scenelogic.prediction.rewriting.rules import (
    BOARD_PLANES,
    OUTPUT_PLANES,
    POSITION_PLANES,
    RADIUS,
    Condition,
    Effect,
    Feature,
    RewriteRule,
)
from scenelogic.prediction.rewriting.state import Boards, make_mask

type Indices = NDArray[np.intp]

MAX_STEP = 63


@lru_cache(maxsize=4096)
def get_condition_mask(values: frozenset[int], negated: bool) -> NDArray[np.bool_]:
    return make_mask(values) ^ negated


class Planes:
    """The features of a batch of boards and their actions, computed on demand.

    A position is a flat index into the boards padded by `RADIUS`, so that an offset is an addition.
    `frequencies` caches the estimates that order conditions, which affect only speed.
    """

    def __init__(
        self, boards: Boards, actions: NDArray[np.integer], frequencies: dict[Condition, float] | None = None
    ) -> None:
        self.boards, self.actions = boards, actions
        height, width = boards.objects.shape[1:]
        self.width, self.area = width + 2 * RADIUS, (height + 2 * RADIUS) * (width + 2 * RADIUS)
        self.is_inside: NDArray[np.bool_] = np.pad(np.ones((height, width), bool), RADIUS).ravel()
        self._arrays: dict[Feature, Codes] = {}
        self._frequencies = {} if frequencies is None else frequencies
        self._positions: dict[tuple[Feature, frozenset[int], bool], Indices] = {}

    def pad(self, values: Codes, fill: int = EDGE) -> Codes:
        padded = np.full((len(values), self.area // self.width, self.width), fill, np.uint8)
        padded[:, RADIUS:-RADIUS, RADIUS:-RADIUS] = values
        return padded.ravel()

    def unpad(self, values: Codes) -> Codes:
        return np.ascontiguousarray(values.reshape(len(self.boards), -1, self.width)[:, RADIUS:-RADIUS, RADIUS:-RADIUS])

    def locate(self, feature: Feature) -> tuple[Feature, int]:
        """Return the key of the array that holds `feature`, and the offset of its index."""
        if feature.plane == "sight":
            return feature, 0
        return Feature(feature.plane, 0, 0, feature.argument), feature.dy * self.width + feature.dx

    def get_array(self, key: Feature) -> Codes:
        if key not in self._arrays:
            self._arrays[key] = self._compute_array(key)
        return self._arrays[key]

    def read(self, feature: Feature, positions: Indices) -> Codes:
        key, offset = self.locate(feature)
        if feature.plane in BOARD_PLANES:
            indices = positions // self.area
        else:
            indices = positions % self.area if feature.plane in POSITION_PLANES else positions + offset
        return np.asarray(self.get_array(key).take(indices, mode="clip"))

    def filter_positions(self, positions: Indices, conditions: Iterable[Condition]) -> Indices:
        for feature, values, negated in conditions:
            if len(positions):
                positions = positions[get_condition_mask(values, negated).take(self.read(feature, positions))]
        return positions

    def get_frequency(self, condition: Condition) -> float:
        """Return the approximate fraction of positions where `condition` holds."""
        if (frequency := self._frequencies.get(condition)) is None:
            array = self.get_array(self.locate(condition.feature)[0])
            frequency = float(get_condition_mask(*condition[1:]).take(array[:: len(array) // 8000 * 2 + 1]).mean())
            self._frequencies[condition] = frequency
        return frequency

    def find_matches(self, conditions: Sequence[Condition]) -> Indices:
        """Return the positions where all `conditions` hold, starting from the rarest."""
        if not conditions:
            return self._combine_positions(np.arange(len(self.boards)), self.is_inside)
        (feature, values, negated), *others = sorted(conditions, key=self.get_frequency)
        key, offset = self.locate(feature)
        if (key, values, negated) not in self._positions:
            array, mask = self.get_array(key), get_condition_mask(values, negated)
            holds = array == min(values) if len(values) == 1 and not negated else mask.take(array)
            if feature.plane in BOARD_PLANES:
                found = self._combine_positions(np.flatnonzero(holds), self.is_inside)
            elif feature.plane in POSITION_PLANES:
                found = self._combine_positions(np.arange(len(self.boards)), self.is_inside & holds)
            else:
                found = np.flatnonzero(holds)
            self._positions[key, values, negated] = found.astype(np.int32)
        positions = self._positions[key, values, negated] - np.intp(offset)
        # Reads outside the array are clipped, and the positions that make them are not inside a board.
        positions = self.filter_positions(positions, others)
        return np.asarray(positions[self.is_inside.take(positions % self.area)])

    def compute_writes(self, positions: Indices, effect: Effect, wraps: bool) -> tuple[Indices, Codes]:
        """Return the cells and the objects that `effect` writes at `positions`, without those outside the board."""
        targets = positions + effect.dy * self.width + effect.dx
        if wraps:
            targets += self._wrap_offsets.take(targets % self.area)
        if isinstance(effect.source, Feature):
            values = self.read(effect.source, positions)
        else:
            values = np.full(len(positions), effect.source, np.uint8)
        is_valid = self.is_inside.take(targets % self.area) & (values != EDGE)
        return targets[is_valid], values[is_valid]

    def list_writes(self, variants: Iterable[RewriteRule]) -> tuple[Indices, Codes]:
        """Return the cells and the objects that `variants` write, in order."""
        writes = [(np.zeros(0, np.intp), np.zeros(0, np.uint8))]
        for variant in variants:
            if len(positions := self.find_matches(variant.conditions)):
                writes += [self.compute_writes(positions, effect, variant.wraps) for effect in variant.effects]
        return np.concatenate([targets for targets, _ in writes]), np.concatenate([values for _, values in writes])

    def write_cells(self, targets: Indices | slice, values: Codes) -> None:
        """Write `values` to the plane `next`."""
        self.get_array(Feature("next"))[targets] = values
        self._arrays = {key: array for key, array in self._arrays.items() if key.plane != "remaining"}
        self._positions = {key: found for key, found in self._positions.items() if key[0].plane not in OUTPUT_PLANES}

    def apply_rules(self, rules: Iterable[Iterable[RewriteRule]]) -> Codes:
        """Apply `rules`, each given as its variants, to the unchanged boards. Return the plane `next`."""
        self.write_cells(slice(None), self.get_array(Feature("objects")))
        for variants in rules:
            self.write_cells(*self.list_writes(variants))
        return self.get_array(Feature("next"))

    @cached_property
    def _wrap_offsets(self) -> Indices:
        """For each position of a board, the offset to the cell that it stands for on a torus."""
        cells = np.flatnonzero(self.is_inside).reshape(self.boards.objects.shape[1:])
        return np.ravel(np.pad(cells, RADIUS, "wrap")) - np.arange(self.area)

    def _combine_positions(self, board_indices: Indices, cell_mask: NDArray[np.bool_]) -> Indices:
        return np.ravel(board_indices[:, None] * self.area + np.flatnonzero(cell_mask))

    def _compute_array(self, key: Feature) -> Codes:
        boards = self.boards
        match key.plane:
            case "objects" | "previous":
                return self.pad(getattr(boards, key.plane))
            case "next":
                return self.pad(boards.objects)
            case "remaining":
                is_kind = self.get_array(Feature("next")).reshape(len(boards), -1) == key.argument
                return np.asarray(is_kind.any(axis=1), np.uint8)
            case "terrain":
                return self.pad(boards.terrain, 0)
            case "wrapped" | "beneath" | "age":
                values = boards.objects if key.plane == "wrapped" else getattr(boards, key.plane)
                return np.pad(values, ((0, 0), (RADIUS, RADIUS), (RADIUS, RADIUS)), "wrap").ravel()
            case "sight":
                seen = np.full_like(boards.objects, EDGE)
                axis, direction = (1, key.dy) if key.dy else (2, key.dx)
                lines, objects = (np.moveaxis(array, axis, 0)[::-direction] for array in (seen, boards.objects))
                for index in range(1, len(lines)):
                    lines[index] = np.where(objects[index - 1] == EMPTY, lines[index - 1], objects[index - 1])
                return self.pad(seen)
            case "action":
                return self.actions.astype(np.uint8)
            case "carried":
                return boards.carried
            case "present":
                return np.asarray((boards.objects == key.argument).any(axis=(1, 2)), np.uint8)
            case "since":
                return np.ascontiguousarray(boards.since[:, key.argument])
            case "step":
                return boards.step.clip(max=MAX_STEP).astype(np.uint8)
            case "phase":
                return (boards.step % key.argument).astype(np.uint8)
            case "row" | "column":
                return (
                    (np.divmod(np.arange(self.area), self.width)[key.plane == "column"] - RADIUS)
                    .clip(0)
                    .astype(np.uint8)
                )
