"""The conditions that rule search may use, with their costs in bits, and counts of the rows that satisfy each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from scenelogic.prediction.rewriting.layers import EDGE, EMPTY
from scenelogic.prediction.rewriting.matching import Indices, Planes, get_condition_mask
from scenelogic.prediction.rewriting.rules import (
    BOARD_PLANES,
    OBJECT_PLANES,
    OUTPUT_PLANES,
    POSITION_PLANES,
    RADIUS,
    Condition,
    Effect,
    Feature,
    Plane,
    RewriteRule,
    get_value_mapping,
)
from scenelogic.prediction.rewriting.symmetry import Transform

OFFSETS = sorted(product(range(-RADIUS, RADIUS + 1), repeat=2), key=lambda offset: abs(offset[0]) + abs(offset[1]))

# Objects seldom come from nowhere, so a rule that does not say where its object was costs this much more.
CREATION_BITS = 10.0

_PLANE_BITS: dict[Plane, float] = {
    **{"objects": 2, "action": 2, "next": 4, "carried": 4, "terrain": 5, "beneath": 5, "present": 6},
    **{
        "wrapped": 5,
        "remaining": 7,
        "previous": 7,
        "sight": 8,
        "age": 9,
        "since": 10,
        "row": 10,
        "column": 10,
        "step": 12,
        "phase": 12,
    },
}
_BITS_PER_CELL_OF_DISTANCE, _NEGATION_BITS, _RULE_BITS = 1.5, 3.0, 4.0
_ORDERED_PLANES = ("age", "since", "step", "row", "column")
_MAX_PERIOD, _MAX_COUNTED_KINDS = 13, 24


@dataclass(frozen=True, eq=False)
class Rows:
    """Positions, each seen through the transform whose index is in `variants`."""

    positions: Indices
    variants: Indices

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, selection: slice | NDArray[np.bool_] | Indices) -> Rows:
        return Rows(self.positions[selection], self.variants[selection])

    @classmethod
    def from_variants(cls, positions: Sequence[Indices]) -> Rows:
        return cls(np.concatenate(positions), np.repeat(np.arange(len(positions)), list(map(len, positions))))


class CostModel:
    """A prior that prefers near and visible things. Each of `classes` is a set of objects that counts as one value."""

    def __init__(self, classes: Sequence[frozenset[int]]) -> None:
        self.classes = classes

    def get_condition_bits(self, condition: Condition) -> float:
        feature, values, negated = condition
        is_class = feature.plane in OBJECT_PLANES and values in self.classes
        value_bits = 0.5 if feature.plane in _ORDERED_PLANES else -0.1 if is_class else 1.0
        # Naming the object that a rule replaces is almost free.
        distance = -1 if feature == Feature("objects") and not negated else abs(feature.dy) + abs(feature.dx)
        bits = _PLANE_BITS[feature.plane] + _BITS_PER_CELL_OF_DISTANCE * distance + _NEGATION_BITS * negated
        return bits + value_bits * (len(values) > 1)

    def get_effect_bits(self, effect: Effect) -> float:
        return 2.0 + isinstance(effect.source, Feature)

    def get_rule_bits(self, rule: RewriteRule) -> float:
        bits = sum(map(self.get_condition_bits, rule.conditions)) + sum(map(self.get_effect_bits, rule.effects))
        has_source = any(is_source(condition, rule.effects[0]) for condition in rule.conditions)
        return _RULE_BITS + bits + CREATION_BITS * (not has_source)


def is_source(condition: Condition, effect: Effect) -> bool:
    """Return whether `effect` writes no new object, given `condition`: it copies, clears, moves or replaces one."""
    if isinstance(effect.source, Feature) or effect.source == EMPTY:
        return True
    feature, values, negated = condition
    is_replaced = feature == Feature("objects", effect.dy, effect.dx) and EMPTY not in values
    return not negated and (
        is_replaced or (feature.plane in ("objects", "wrapped", "sight") and effect.source in values)
    )


def list_features(planes: Planes, kinds: Sequence[int], *, extended: bool) -> list[Feature]:
    """Return the features to search. The `extended` ones add time, position, lines of sight and wrapping."""
    kinds = kinds[:_MAX_COUNTED_KINDS]
    features = [Feature("objects", *offset) for offset in OFFSETS] + [Feature("action"), Feature("carried")]
    features += [Feature(plane, *offset) for plane in ("terrain", "beneath") for offset in OFFSETS[:5]]
    features += [Feature("present", argument=kind) for kind in kinds]
    outputs = [Feature("next", *offset) for offset in OFFSETS if max(map(abs, offset)) < 2]
    outputs += [Feature("remaining", argument=kind) for kind in kinds]
    if extended:
        features += [Feature(plane, *offset) for plane in ("previous", "age") for offset in OFFSETS[:13]]
        features += [Feature(plane, *offset) for plane in ("wrapped", "sight") for offset in OFFSETS[1:5]]
        features += [Feature("wrapped", *offset) for offset in OFFSETS[5:13]]
        features += [Feature("since", argument=kind) for kind in kinds]
        features += [Feature("phase", argument=period) for period in range(2, _MAX_PERIOD + 1)]
        features += [Feature("step"), Feature("row"), Feature("column")]
    is_varying = {key: np.ptp(planes.get_array(key)) > 0 for key in {planes.locate(feature)[0] for feature in features}}
    return [feature for feature in features if is_varying[planes.locate(feature)[0]]] + outputs


class FeatureBuffer:
    """The arrays of many features in one buffer, so that one gather reads them all."""

    def __init__(self, planes: Planes, features: Sequence[Feature], transforms: Sequence[Transform]) -> None:
        keys = list({planes.locate(f.apply_transform(t))[0]: None for f in features for t in transforms})
        arrays = [planes.get_array(key) for key in keys]
        self.planes, self.values = planes, np.concatenate(arrays)
        self.starts = dict(zip(keys, np.cumsum([0, *map(len, arrays)]).tolist(), strict=False))
        self.maxima = {key: int(array.max(initial=1)) for key, array in zip(keys, arrays, strict=True)}

    def update_outputs(self) -> None:
        """Copy the planes that depend on the rules so far."""
        for key, start in self.starts.items():
            if key.plane in OUTPUT_PLANES:
                array = self.planes.get_array(key)
                self.values[start : start + len(array)] = array


class LiteralTable:
    """Every candidate condition on `features`, for rows seen through `transforms`."""

    def __init__(
        self, buffer: FeatureBuffer, features: Sequence[Feature], transforms: Sequence[Transform], costs: CostModel
    ) -> None:
        self._buffer, self._transforms, planes = buffer, transforms, buffer.planes
        features = [feature for feature in features if len(transforms) == 1 or feature.plane not in POSITION_PLANES]
        located = [[planes.locate(feature.apply_transform(t)) for feature in features] for t in transforms]
        self._addresses = np.array([[buffer.starts[key] + offset for key, offset in row] for row in located])
        self._scopes = np.array([(f.plane in BOARD_PLANES) + 2 * (f.plane in POSITION_PLANES) for f in features])
        sizes = [
            len(
                get_value_mapping(feature, transforms[0])
                or range(max(buffer.maxima[row[index][0]] for row in located) + 1)
            )
            for index, feature in enumerate(features)
        ]
        # A row's value, mapped back through its transform, selects one of the feature's histogram bins.
        self._starts = np.cumsum([0, *sizes])
        self._bins = np.tile(np.arange(self._starts[-1]), (len(transforms), 1))
        self._raw_starts = self._starts[:-1] + self._starts[-1] * np.arange(len(transforms))[:, None]
        self.conditions: list[Condition] = []
        owners, masks = [], []
        for index, (feature, start, size) in enumerate(zip(features, self._starts, sizes, strict=False)):
            for bins, transform in zip(self._bins, transforms, strict=True):
                if mapping := get_value_mapping(feature, transform):
                    bins[start + np.array(mapping)] = start + np.arange(size)
            for condition in _list_conditions(feature, size, costs.classes):
                self.conditions.append(condition)
                owners.append(index)
                masks.append(start + np.flatnonzero(get_condition_mask(*condition[1:])[:size]))
        self.owners = np.array(owners)
        self.bits = np.array([costs.get_condition_bits(condition) for condition in self.conditions])
        self._members, self._member_starts = np.concatenate(masks), np.cumsum([0, *map(len, masks[:-1])])

    def count_rows(self, rows: Rows, max_rows: int) -> NDArray[np.float64]:
        """Return the number of `rows` that satisfy each condition, estimated from `max_rows` of them."""
        sample = rows[:: len(rows) // max_rows + 1]
        scoped = np.stack([sample.positions, *np.divmod(sample.positions, self._buffer.planes.area)], axis=1)
        values = self._buffer.values.take(self._addresses[sample.variants] + scoped[:, self._scopes])
        raw = np.bincount((self._raw_starts[sample.variants] + values).ravel(), minlength=self._bins.size)
        histogram = np.bincount(self._bins.ravel(), raw)
        counts = np.add.reduceat(histogram[self._members], self._member_starts)
        return np.asarray(counts * (len(rows) / max(len(sample), 1)))

    def filter_rows(self, rows: Rows, literal: int) -> Rows:
        condition, planes = self.conditions[literal], self._buffer.planes
        bounds = np.searchsorted(rows.variants, np.arange(1, len(self._transforms)))
        parts = zip(np.split(rows.positions, bounds), self._transforms, strict=True)
        return Rows.from_variants([planes.filter_positions(part, [condition.apply_transform(t)]) for part, t in parts])


def _list_conditions(feature: Feature, size: int, classes: Sequence[frozenset[int]]) -> Iterator[Condition]:
    sets = [frozenset([value]) for value in range(size)]
    if feature.plane in OBJECT_PLANES:
        sets += [*classes] + [frozenset([EMPTY, EDGE])] * (feature.plane not in ("carried", "beneath"))
    elif feature.plane in _ORDERED_PLANES:
        sets += [frozenset(range(limit)) for limit in range(2, size - 1)]
    for values in sets:
        yield Condition(feature, values)
        if size > 2 and len(values) < size:
            yield Condition(feature, values, negated=True)
