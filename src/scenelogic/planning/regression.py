"""Sparse linear regression from few examples and many inputs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_MAX_TERMS = 3
# In nats. A free slope must gain more evidence than a slope of 1 or -1.
_SLOPE_COST, _FREE_SLOPE_COST = 1.5, 4.5
_MIN_RANGE_SHARE = 0.25


@dataclass(frozen=True)
class LinearModel:
    """`constant` plus each named input times its slope, with the standard deviation `spread`."""

    constant: float
    slopes: dict[str, float]
    spread: float

    def predict_value(self, inputs: Mapping[str, float]) -> float:
        """Return the mean prediction, or NaN if an input is missing."""
        return self.constant + sum(slope * inputs.get(name, math.nan) for name, slope in self.slopes.items())

    def __str__(self) -> str:
        terms = [f"{slope:+.3g} {name}" for name, slope in self.slopes.items()]
        return f"{' '.join([f'{self.constant:.3g}', *terms])} (± {self.spread:.2g})"


def fit_linear_model(
    examples: Sequence[Mapping[str, float]], targets: Sequence[float], ranges: Mapping[str, float] | None = None
) -> LinearModel:
    """Return the model with the most evidence: a constant, a copy of an input, a shifted copy, or free slopes.

    `ranges` gives the range of each input elsewhere. An input that barely varied in `examples` may fit their noise by
    chance and extrapolate badly, so it is penalised.
    """
    values = np.array(targets, float)
    shared = sorted(set.intersection(*map(set, examples)))
    columns = {name: column for name in shared if np.ptp(column := np.array([row[name] for row in examples])) > 0}
    scale = math.sqrt(np.mean(values**2)) or 1.0
    term_cost = _SLOPE_COST + math.log(2 * len(columns) or 1)
    floors = {name: _MIN_RANGE_SHARE * width for name, width in (ranges or {}).items()}
    narrowness = {name: max(floors.get(name, 0.0) / np.ptp(column), 1.0) for name, column in columns.items()}

    def compute_evidence(model: LinearModel) -> float:
        free = [slope for slope in model.slopes.values() if abs(slope) != 1]
        fitted = len(free) + (model.constant != 0)
        fit = (len(values) - fitted) * math.log(scale / max(model.spread, 1e-6 * scale))
        penalty = sum(term_cost + 3 * math.log(narrowness[name]) for name in model.slopes)
        return fit - penalty - _FREE_SLOPE_COST * len(free)

    return max(_list_candidate_models(columns, values), key=compute_evidence)


def _list_candidate_models(
    columns: Mapping[str, NDArray[np.float64]], values: NDArray[np.float64]
) -> Iterator[LinearModel]:
    def compute_spread(residuals: NDArray[np.float64], fitted: int) -> float:
        return math.sqrt(residuals @ residuals / max(len(values) - fitted, 1))

    def fit_slopes(names: Sequence[str]) -> LinearModel:
        design = np.column_stack([np.ones(len(values)), *(columns[name] for name in names)])
        weights = np.linalg.lstsq(design, values)[0]
        slopes = dict(zip(names, weights[1:].tolist(), strict=True))
        return LinearModel(float(weights[0]), slopes, compute_spread(values - design @ weights, len(weights)))

    model = LinearModel(float(values.mean()), {}, compute_spread(values - values.mean(), 1))
    yield model
    for name, column in columns.items():
        for sign in (1.0, -1.0):
            residuals = values - sign * column
            yield LinearModel(0.0, {name: sign}, compute_spread(residuals, 0))
            yield LinearModel(float(residuals.mean()), {name: sign}, compute_spread(residuals - residuals.mean(), 1))
    for _ in range(min(_MAX_TERMS, len(columns), len(values) - 2)):
        longer = [fit_slopes([*model.slopes, name]) for name in columns if name not in model.slopes]
        model = min(longer, key=lambda candidate: candidate.spread)
        yield model
