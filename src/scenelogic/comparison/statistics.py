"""Bootstrap intervals and paired tests. Prompts are the unit of resampling, as one prompt's images are correlated."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

type Floats = NDArray[np.float64]

ALPHA = 0.05

_RESAMPLE_COUNT = 2000
# More prompts are summed into this many random blocks, which leaves the variance of a total unbiased.
_MAX_BLOCKS = 1000


class Estimate(NamedTuple):
    """A statistic and its 95% interval, which is None if there are too few prompts."""

    value: float
    low: float | None
    high: float | None
    prompt_count: int

    def to_json(self) -> dict[str, Any]:
        interval = None if self.low is None or self.high is None else [round(self.low, 4), round(self.high, 4)]
        return {"value": round(self.value, 4), "interval": interval, "prompts": self.prompt_count}

    def format_interval(self, sign: str = "") -> str:
        return "" if self.low is None else f"{self.low:{sign}z.3f} to {self.high:{sign}z.3f}"


class Bootstrap:
    """Estimates statistics with expanded percentile intervals (Hesterberg, 2015), which allow for few prompts."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._counts: Floats = np.empty((_RESAMPLE_COUNT, 0))

    def estimate_mean(self, totals: Floats, weights: Floats | None = None) -> Estimate:
        """Return the sum of `totals` over the sum of `weights`. Each has one entry for each prompt."""
        sums = np.stack([totals, np.ones_like(totals) if weights is None else weights], axis=1)
        return self._estimate(lambda total: total[0] / total[1], sums)

    def estimate_spearman(self, first: Floats, second: Floats, prompt_ids: NDArray[np.intp]) -> Estimate:
        """Return the rank correlation of two non-constant arrays. Resamples keep the ranks of the whole sample."""
        x, y = (rank_values(values) / len(values) for values in (first, second))
        _, indices = np.unique(prompt_ids, return_inverse=True)
        moments = [np.bincount(indices, term) for term in (np.ones_like(x), x, y, x * x, y * y, x * y)]
        return self._estimate(_compute_correlation, np.stack(moments, axis=1))

    def _estimate(self, statistic: Callable[[Floats], Any], sums: Floats) -> Estimate:
        """`statistic` is a function of the column totals of `sums`, which has one row for each prompt."""
        count, value = len(sums), float(statistic(sums.sum(axis=0)))
        if count < 2:
            return Estimate(value, None, None, count)
        if count > _MAX_BLOCKS:
            blocks = np.random.default_rng(self._seed).permutation(count) % _MAX_BLOCKS
            sums = np.stack([np.bincount(blocks, column) for column in sums.T], axis=1)
        replicates = statistic((self._get_counts(len(sums)) @ sums).T)
        tail = special.ndtr(math.sqrt(count / (count - 1)) * special.stdtrit(count - 1, ALPHA / 2))
        low, high = np.nanquantile(replicates, [tail, 1 - tail]).tolist()
        return Estimate(value, low, high, count)

    def _get_counts(self, size: int) -> Floats:
        """Return how often each resample draws each of `size` items."""
        if self._counts.shape[1] != size:
            draws = np.random.default_rng(self._seed).integers(size, size=(_RESAMPLE_COUNT, size))
            draws += size * np.arange(_RESAMPLE_COUNT)[:, None]
            self._counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)
        return self._counts


def _compute_correlation(moments: Floats) -> Any:
    _, x, y, xx, yy, xy = moments / moments[0]
    variance_product = (xx - x * x) * (yy - y * y)
    return np.clip((xy - x * y) / np.sqrt(np.where(variance_product > 1e-15, variance_product, np.nan)), -1, 1)


def rank_values(values: Floats) -> Floats:
    """Return the rank of each value, from 1. Ties share their mean rank."""
    _, indices, counts = np.unique(values.round(10), return_inverse=True, return_counts=True)
    ranks: Floats = (counts.cumsum() - (counts - 1) / 2)[indices]
    return ranks


def compute_paired_p_value(differences: Floats) -> float:
    """Return the two-sided p-value of the paired t-test, but not less than an exact sign-flip test can give."""
    differences = differences.round(10)
    count, nonzero_count = len(differences), int(np.count_nonzero(differences))
    if nonzero_count < 2:
        return 1.0
    error = differences.std(ddof=1) / math.sqrt(count)
    p_value = 2 * special.stdtr(count - 1, -abs(differences.mean()) / error) if error else 0.0
    return max(float(p_value), 0.5 ** (nonzero_count - 1))


def adjust_p_values(p_values: Sequence[float]) -> list[float]:
    """Return `p_values` with Holm's correction for multiple comparisons."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(value, 1.0) for value in adjusted.tolist()]
