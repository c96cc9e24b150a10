"""Candidate predicates over features: bounds on a feature, on a difference, or on a distance."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from scenelogic.formats.demonstrations import Features
from scenelogic.formats.symbols import find_common_type
from scenelogic.planning.predicates.classifiers import LabelledFrame, Transition

# A bound is placed only where this fraction of a measure's range holds no value.
_MIN_GAP = 0.08
_MIN_FINE_GAP, _MIN_GAP_PER_WIDTH = 0.005, 2.0
_WIDEST_GAPS = 2

type _Bounds = tuple[float | None, float | None]


@dataclass(frozen=True)
class BoundsClassifier:
    """True if a feature, two objects' difference in one, or their distance over several is within `low`..`high`."""

    name: str
    types: tuple[str, ...]
    features: tuple[str, ...]
    low: float | None = None
    high: float | None = None
    kind: Literal["features"] = "features"

    def __post_init__(self) -> None:
        if not self.types or not self.features:
            raise ValueError("a feature classifier needs non-empty `types` and `features`")

    @property
    def meaning(self) -> str:
        measure = " - ".join(f"{kind}.{self.features[0]}" for kind in self.types)
        if len(self.features) > 1:
            measure = f"the distance from {' to '.join(self.types)} in {', '.join(self.features)}"
        low = "" if self.low is None else f"{self.low:.3g} <= "
        return low + measure + ("" if self.high is None else f" <= {self.high:.3g}")

    def compute_value(self, features: Features, arguments: Sequence[str]) -> float:
        """Return the measured value, or NaN if a feature is missing."""
        first, last = features.get(arguments[0], {}), features.get(arguments[-1], {})
        if len(arguments) == 1:
            return first.get(self.features[0], math.nan)
        gaps = [first.get(name, math.nan) - last.get(name, math.nan) for name in self.features]
        return gaps[0] if len(gaps) == 1 else math.hypot(*gaps)

    def is_true(self, frame: LabelledFrame, arguments: tuple[str, ...]) -> bool:
        value = self.compute_value(frame.observation.features, arguments)
        return (self.low is None or self.low <= value) and (self.high is None or value <= self.high)


def propose_bounds(
    frames: Sequence[LabelledFrame], groups: Sequence[Sequence[Transition]]
) -> Iterator[tuple[BoundsClassifier, float]]:
    """Yield classifiers and their costs. Bounds enclose the values before or after a skill, or lie in the widest gaps.

    The cost is higher for a bound that is likely spurious: if the measure often changes without crossing it, if its gap
    is thin, or if its object moves at every step, as a hand does.
    """
    for measure in _list_measures(frames, groups):
        steps = [
            [measure.compute_value(side.observation.features, arguments) for side in (frame.previous, frame)]
            for frame in frames
            if frame.previous
            for arguments in frame.list_groundings(measure.types)
        ]
        values = np.unique([value for step in steps for value in step if math.isfinite(value)])
        if len(values) < 2:
            continue
        moved = np.array([step for step in steps if abs(step[0] - step[1]) > _MIN_GAP * np.ptp(values)]).reshape(-1, 2)
        change_rate = _compute_change_rate(frames, measure.types)
        for low, high in _find_bounds(values, list(_list_skill_ranges(measure, groups))):
            lower, upper = -math.inf if low is None else low, math.inf if high is None else high
            inside = (lower <= moved) & (moved <= upper)
            noncrossing_rate = float(np.mean(inside[:, 0] == inside[:, 1])) if len(moved) else 1.0
            crossings = np.diff((lower <= values) & (values <= upper))
            thinness = 1 - float(np.diff(values)[crossings].min(initial=np.ptp(values)) / np.ptp(values))
            # Of bounds that split the data equally, the narrowest extrapolates least.
            looseness = 0.1 * min(float((upper - lower) / np.ptp(values)), 1.5)
            cost = len(measure.types) + noncrossing_rate + thinness + change_rate + looseness
            name = f"{measure.name}-{_format_bounds(low, high)}"
            yield replace(measure, name=name, low=low, high=high), cost


def _compute_change_rate(frames: Sequence[LabelledFrame], types: Sequence[str]) -> float:
    """Return the fraction of steps in which the features of an object of `types` change."""
    changes = [
        frame.observation.features.get(name) != frame.previous.observation.features.get(name)
        for frame in frames
        if frame.previous
        for kind in types
        for name in frame.list_objects(kind)
    ]
    return float(np.mean(changes))


def _format_bounds(low: float | None, high: float | None) -> str:
    """Format bounds for a predicate's name, using the roundest number that represents them."""
    if low is None or high is None:
        words = f"below-{high:.2g}" if low is None else f"above-{low:.2g}"
    else:
        middle = (low + high) / 2
        rounded = (round(middle, digits) + 0.0 for digits in range(12))
        words = f"near-{next((value for value in rounded if abs(value - middle) < (high - low) / 4), middle):g}"
    return words.replace("--", "-minus").replace(".", "_")


def _list_measures(
    frames: Sequence[LabelledFrame], groups: Sequence[Sequence[Transition]]
) -> Iterator[BoundsClassifier]:
    features_by_type: dict[str, set[str]] = {}
    levels: dict[tuple[str, str], set[float]] = {}
    for frame in frames:
        for name, features in frame.observation.features.items():
            features_by_type.setdefault(frame.task.objects[name], set()).update(features)
            for feature, value in features.items():
                levels.setdefault((frame.task.objects[name], feature), set()).add(value)
    # The types that fill one argument of a skill may also be measured as their common supertype.
    types_by_argument: dict[tuple[str, int], set[str]] = {}
    pairs: set[tuple[str, ...]] = set()
    for step, *_ in groups:
        kinds = [step.before.task.objects[name] for name in step.skill.arguments]
        pairs |= {tuple(sorted(pair)) for pair in itertools.combinations(kinds, 2)}
        for index, kind in enumerate(kinds):
            types_by_argument.setdefault((step.skill.name, index), set()).add(kind)
    for argument_types in types_by_argument.values():
        shared = set.intersection(*(features_by_type.get(kind, set()) for kind in argument_types))
        features_by_type.setdefault(find_common_type(argument_types, frames[0].task.types), shared)
    for kind, names in sorted(features_by_type.items()):
        yield from (BoundsClassifier(f"{kind}-{feature}", (kind,), (feature,)) for feature in sorted(names))
    for pair in sorted(pairs):
        common = tuple(sorted(features_by_type.get(pair[0], set()) & features_by_type.get(pair[1], set())))
        if len(common) > 1:
            yield BoundsClassifier(f"{'-'.join(pair)}-distance", pair, common)
        # A difference from a constant feature is redundant with the other feature.
        varying = [feature for feature in common if all(len(levels.get((kind, feature), ())) > 1 for kind in pair)]
        yield from (BoundsClassifier(f"{'-'.join(pair)}-{feature}-gap", pair, (feature,)) for feature in varying)


def _list_skill_ranges(
    measure: BoundsClassifier, groups: Sequence[Sequence[Transition]]
) -> Iterator[tuple[float, float]]:
    for group in groups:
        for frames in ([step.before for step in group], [step.after for step in group]):
            values = [
                measure.compute_value(frame.observation.features, arguments)
                for frame, step in zip(frames, group, strict=True)
                for arguments in step.find_groundings(measure.types)
            ]
            if values and np.isfinite(values).all():
                yield min(values), max(values)


def _find_bounds(values: NDArray[np.float64], ranges: Sequence[tuple[float, float]]) -> list[_Bounds]:
    gaps, extent = np.diff(values), float(np.ptp(values))
    bounds = []
    for lower, upper in ranges:
        # A narrow range, such as an offset of zero in a large scene, may stand apart by less than `_MIN_GAP`.
        fine_gap = max(_MIN_GAP_PER_WIDTH * (upper - lower), _MIN_FINE_GAP * extent)
        enclosures = (_enclose_range(values, lower, upper, gap) for gap in (_MIN_GAP * extent, fine_gap))
        bounds += list(itertools.islice(filter(None, enclosures), 1))
    order = np.argsort(-gaps, kind="stable")[:_WIDEST_GAPS]
    widest = [index for index in order if gaps[index] >= 2 * _MIN_GAP * extent]
    return list(dict.fromkeys([*bounds, *((None, float(values[index] + gaps[index] / 2)) for index in widest)]))


def _enclose_range(values: NDArray[np.float64], lower: float, upper: float, min_gap: float) -> _Bounds | None:
    """Return bounds around the clusters of `values` that span `lower`..`upper`, if those stand apart from the rest."""
    clusters = np.split(values, np.flatnonzero(np.diff(values) >= min_gap) + 1)
    spanned = [cluster for cluster in clusters if cluster[-1] >= lower and cluster[0] <= upper]
    first, last = float(spanned[0][0]), float(spanned[-1][-1])
    below = first - values[values < first].max(initial=-math.inf)
    above = values[values > last].min(initial=math.inf) - last
    gap, width = float(min(below, above)), last - first
    if gap == math.inf or gap <= width / 4:
        return None
    if width < gap:
        # Values at one level, such as an upright angle, get both bounds even if only one side was observed.
        margin = min(max(2 * width, gap / 4), gap / 2)
        return first - margin, last + margin
    low, high = float(first - below / 2), float(last + above / 2)
    return low if math.isfinite(low) else None, high if math.isfinite(high) else None
