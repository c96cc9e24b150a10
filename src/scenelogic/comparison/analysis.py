"""Aggregates a table of rows: images are averaged within a prompt, and then prompts within a generator."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scenelogic.comparison.result import Agreement, Comparison, Difference, GeneratorScore
from scenelogic.comparison.skills import SKILL_ORDER
from scenelogic.comparison.statistics import Bootstrap, Estimate, Floats, adjust_p_values, compute_paired_p_value
from scenelogic.comparison.table import METRICS, RowTable
from scenelogic.errors import InputError
from scenelogic.formats.files import get_natural_sort_key

_MAX_SKILLS = 30
_MIN_RELIABLE_PROMPTS = 10
# With fewer prompts, even the range of the sample is not a 95% interval.
_MIN_SKILL_INTERVAL_PROMPTS = 6


def compare_generators(table: RowTable, metric: str | None, image_directory: Path | None, seed: int) -> Comparison:
    """Compare the generators in `table`, by `metric` or else by the first metric that all rows have."""
    return _Analysis(table, metric, seed).build_comparison(image_directory)


def _encode_labels(labels: Sequence[str], names: Sequence[str]) -> NDArray[np.intp]:
    """Return the index of each label in `names`, or -1."""
    indices = dict.fromkeys(labels, -1) | {name: index for index, name in enumerate(names)}
    return np.fromiter(map(indices.__getitem__, labels), np.intp, len(labels))


class _Analysis:
    """A cell is one generator's rows for one prompt. Matrices are indexed by generator and prompt."""

    def __init__(self, table: RowTable, metric: str | None, seed: int) -> None:
        self._table, self._bootstrap, self._notes = table, Bootstrap(seed), list(table.notes)
        self._names = sorted(set(table.generators), key=lambda name: (get_natural_sort_key(name), name))
        self._prompts = sorted(table.prompt_texts)
        self._generator_ids = _encode_labels(table.generators, self._names)
        self._prompt_ids = _encode_labels(table.prompts, self._prompts)
        self._cell_ids = self._generator_ids * len(self._prompts) + self._prompt_ids
        self._image_ids = np.array(table.image_ids)
        self._is_first_of_image = self._image_ids == np.arange(len(self._image_ids))
        self._image_counts = self._sum_cells(self._is_first_of_image.astype(float))
        # The weights of a cell's rows sum to 1, and duplicates share the weight of their image.
        multiplicities = np.bincount(self._image_ids)[self._image_ids]
        self._weights = 1 / (multiplicities * self._image_counts.ravel()[self._cell_ids])
        self._columns = {name: np.array(column, float) for name, column in table.metrics.items()}
        self._complete_metrics = [name for name, column in self._columns.items() if not np.isnan(column).any()]
        self._metric = metric or self._choose_metric()
        self._is_present = self._image_counts > 0
        self._is_scored, self._is_ranked = self._select_prompts()

    def build_comparison(self, image_directory: Path | None) -> Comparison:
        table = self._table
        means = {name: self._sum_cells(self._columns[name] * self._weights) for name in self._complete_metrics}
        scores = means.pop(self._metric)
        skill_metric, skills = self._estimate_skills()
        ratings = self._average_images(np.array(table.ratings, float))
        generators = [
            GeneratorScore(
                name,
                self._bootstrap.estimate_mean(scores[index, mask]),
                int(self._image_counts[index, mask].sum()),
                table.error_counts[name],
                {metric: float(matrix[index, mask].mean()) for metric, matrix in means.items()},
                skills[index],
                self._average_ratings(index, ratings),
            )
            for index, (name, mask) in enumerate(zip(self._names, self._is_scored, strict=True))
        ]
        order = list(range(len(generators)))
        if self._is_ranked:
            order.sort(key=lambda index: -round(generators[index].score.value, 10))
        differences, agreement = self._estimate_differences(scores, order), self._estimate_agreement(ratings)
        self._add_sample_notes()
        failures = [
            item for index in order for item in table.failures.list_failures(self._names[index], image_directory)
        ]
        return Comparison(
            by=table.by or "file",
            metric=self._metric,
            is_ranked=self._is_ranked,
            generators=tuple(generators[index] for index in order),
            differences=differences,
            skill_metric=skill_metric,
            agreement=agreement,
            failures=tuple(failures),
            notes=tuple(self._notes),
            prompts=tuple(table.prompt_texts[prompt] for prompt in self._prompts),
            prompt_scores=np.where(self._is_present, scores, np.nan)[order],
        )

    def _sum_cells(self, values: Floats, rows: NDArray[np.intp] | slice = slice(None)) -> Floats:
        shape = len(self._names), len(self._prompts)
        return np.bincount(self._cell_ids[rows], values, shape[0] * shape[1]).astype(float).reshape(shape)

    def _choose_metric(self) -> str:
        if not self._complete_metrics:
            raise InputError(f"none of {', '.join(METRICS)} is in every row: compare rows of one kind")
        metric = self._complete_metrics[0]
        for name in METRICS[: METRICS.index(metric)]:
            missing_count = int(np.isnan(self._columns[name]).sum())
            if name == "probability" or missing_count < len(self._image_ids):
                self._notes.append(
                    f"{missing_count:,} of {len(self._image_ids):,} rows have no `{name}`, so `{metric}` is compared"
                )
                break
        return metric

    def _select_prompts(self) -> tuple[NDArray[np.bool_], bool]:
        """Return the cells that the scores average, and whether those are the same prompts for all generators."""
        is_shared = self._is_present.all(axis=0)
        shared_count, prompt_count = int(is_shared.sum()), len(self._prompts)
        if 2 * shared_count < self._is_present.sum(axis=1).min():
            self._notes.append(
                f"{shared_count:,} of the {prompt_count:,} prompts have a result from every generator, so each is "
                "scored on its own prompts, and the scores are not comparable"
            )
            return self._is_present, False
        if shared_count < prompt_count:
            counts = self._is_present.sum(axis=1)
            self._notes.append(
                f"scores and skills use the {shared_count:,} of {prompt_count:,} prompts that have a result from every "
                f"generator; {self._names[counts.argmin()]} has the fewest, {counts.min():,}"
            )
        return self._is_present & is_shared, True

    def _add_sample_notes(self) -> None:
        if duplicate_count := int((~self._is_first_of_image).sum()):
            self._notes.append(f"duplicate rows, averaged so that each image counts once: {duplicate_count:,}")
        if names := sorted(filter(None, self._table.error_counts.keys() - set(self._names))):
            self._notes.append(f"omitted, as all their rows are errors: {', '.join(names)[:300]}")
        if (prompt_count := self._is_scored.sum(axis=1).min()) < _MIN_RELIABLE_PROMPTS:
            self._notes.append(
                f"intervals from fewer than {_MIN_RELIABLE_PROMPTS} prompts are too narrow; a score uses {prompt_count}"
            )

    def _estimate_differences(self, scores: Floats, order: Sequence[int]) -> tuple[Difference, ...]:
        pairs, p_values = [], []
        for first, second in combinations(order, 2):
            if (is_shared := self._is_present[first] & self._is_present[second]).any():
                differences = scores[first, is_shared] - scores[second, is_shared]
                pairs.append((self._names[first], self._names[second], self._bootstrap.estimate_mean(differences)))
                p_values.append(compute_paired_p_value(differences))
        return tuple(Difference(*pair, p_value) for pair, p_value in zip(pairs, adjust_p_values(p_values), strict=True))

    def _estimate_skills(self) -> tuple[str, list[dict[str, Estimate]]]:
        """Return the name of the metric of skills, and each generator's mean over the requirements of each skill."""
        scores, metric = self._table.requirements, "probability"
        if self._metric.startswith("soft_tifa") and self._table.questions.rows:
            scores, metric = self._table.questions, "soft_tifa_am"
        values, rows = np.array(scores.probabilities, float), np.array(scores.rows, np.intp)
        if self._metric in ("score", "pass_rate") or np.isnan(values).any():
            values, metric = np.array(scores.passes, float), "pass_rate"
        names = sorted(name for name, _ in Counter(scores.skills).most_common(_MAX_SKILLS))
        names = list(dict.fromkeys([name for name in SKILL_ORDER if name in names] + names))
        skill_ids = _encode_labels(scores.skills, names)
        estimates: list[dict[str, Estimate]] = [{} for _ in self._names]
        for skill_id, skill in enumerate(names):
            is_selected = skill_ids == skill_id
            selected_rows = rows[is_selected]
            totals = self._sum_cells(values[is_selected] * self._weights[selected_rows], selected_rows)
            weights = self._sum_cells(self._weights[selected_rows], selected_rows)
            for index, mask in enumerate(self._is_scored & (weights > 0)):
                if mask.any():
                    estimate = self._bootstrap.estimate_mean(totals[index, mask], weights[index, mask])
                    has_interval = estimate.prompt_count >= _MIN_SKILL_INTERVAL_PROMPTS
                    estimates[index][skill] = estimate if has_interval else estimate._replace(low=None, high=None)
        return metric, estimates

    def _average_images(self, values: Floats) -> Floats:
        """Return each image's mean of `values` at the index of its first row. Every other entry is NaN."""
        is_known = ~np.isnan(values)
        counts = np.bincount(self._image_ids, is_known, len(values))
        totals = np.bincount(self._image_ids, np.where(is_known, values, 0), len(values))
        return totals / np.where(counts > 0, counts, np.nan)

    def _average_ratings(self, generator_id: int, ratings: Floats) -> float | None:
        mask = (self._generator_ids == generator_id) & self._is_scored.ravel()[self._cell_ids] & ~np.isnan(ratings)
        prompt_ids = self._prompt_ids[mask]
        return float(np.average(ratings[mask], weights=1 / np.bincount(prompt_ids)[prompt_ids])) if mask.any() else None

    def _estimate_agreement(self, ratings: Floats) -> Agreement | None:
        is_rated = ~np.isnan(ratings)
        if self._metric == "rating" or not is_rated.any():
            return None
        values, ratings = self._average_images(self._columns[self._metric])[is_rated], ratings[is_rated]
        if len(ratings) < 3 or min(np.ptp(values.round(10)), np.ptp(ratings.round(10))) == 0:
            self._notes.append(f"agreement needs 3 rated images, and variation in both `rating` and `{self._metric}`")
            return None
        spearman = self._bootstrap.estimate_spearman(values, ratings, self._prompt_ids[is_rated])
        return Agreement(spearman, float(np.corrcoef(values, ratings)[0, 1]), len(ratings))
