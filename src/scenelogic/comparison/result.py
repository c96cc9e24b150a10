"""The result of `compare`."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from scenelogic.comparison.gallery import Failure
from scenelogic.comparison.statistics import ALPHA, Estimate, Floats
from scenelogic.formats.tables import Cell, format_csv
from scenelogic.scene.result import Result

_CSV_COLUMNS = (
    "table",
    "generator",
    "other",
    "skill",
    "prompt",
    "metric",
    "value",
    "low",
    "high",
    "prompts",
    "p_value",
)


@dataclass(frozen=True)
class GeneratorScore:
    """One generator's results. `means` holds the other metrics that all rows have, and `rating` people's mean."""

    name: str
    score: Estimate
    image_count: int
    error_count: int
    means: Mapping[str, float]
    skills: Mapping[str, Estimate]
    rating: float | None

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            **self.score.to_json(),
            "images": self.image_count,
            "errors": self.error_count,
            "means": {name: round(value, 4) for name, value in self.means.items()},
            "skills": {name: estimate.to_json() for name, estimate in self.skills.items()},
            "rating": None if self.rating is None else round(self.rating, 4),
        }


@dataclass(frozen=True)
class Difference:
    """The score of `first` minus that of `second`, on the prompts of both. `p_value` has Holm's correction."""

    first: str
    second: str
    estimate: Estimate
    p_value: float

    @property
    def is_significant(self) -> bool:
        return self.p_value < ALPHA

    def format_p_value(self) -> str:
        return "<0.001" if self.p_value < 0.001 else f"{self.p_value:.3f}"

    def to_json(self) -> dict[str, Any]:
        test = {"p_value": round(self.p_value, 6), "significant": self.is_significant}
        return {"first": self.first, "second": self.second, **self.estimate.to_json(), **test}


@dataclass(frozen=True)
class Agreement:
    """The correlation between the metric and `rating`, over the rated images."""

    spearman: Estimate
    pearson: float
    image_count: int

    def to_json(self) -> dict[str, Any]:
        return {"spearman": self.spearman.to_json(), "pearson": round(self.pearson, 4), "images": self.image_count}

    def __str__(self) -> str:
        interval = f" ({text})" if (text := self.spearman.format_interval()) else ""
        return (
            f"Spearman {self.spearman.value:.3f}{interval}, Pearson {self.pearson:.3f}, on {self.image_count:,} images"
        )


@dataclass(frozen=True)
class Comparison(Result):
    """Generators' scores by `metric`, best first if `is_ranked`, which requires that they share their prompts.

    `prompt_scores` is indexed like `generators` and `prompts`, and is NaN where there is no result.
    """

    by: str
    metric: str
    is_ranked: bool
    generators: tuple[GeneratorScore, ...]
    differences: tuple[Difference, ...]
    skill_metric: str
    agreement: Agreement | None
    failures: tuple[Failure, ...] = field(repr=False)
    notes: tuple[str, ...]
    prompts: tuple[str, ...] = field(repr=False)
    prompt_scores: Floats = field(repr=False, compare=False)

    @property
    def skills(self) -> dict[str, int]:
        """The maximum number of prompts that test each skill."""
        counts: dict[str, int] = {}
        for skill, estimate in (item for generator in self.generators for item in generator.skills.items()):
            counts[skill] = max(counts.get(skill, 0), estimate.prompt_count)
        return counts

    @property
    def headline(self) -> str:
        best = self.generators[0]
        if len(self.generators) == 1:
            return f"{best.name} has a mean {self.metric} of {best.score.value:.3f}; there is no other to compare"
        if not self.is_ranked:
            return "No ranking: the rows are from different prompts"
        runner_up, lead = self.generators[1], self.differences[0]
        if math.isclose(best.score.value, runner_up.score.value, abs_tol=1e-10):
            return f"{best.name} and {runner_up.name} tie for first"
        is_ahead = lead.is_significant and lead.estimate.value > 0
        return f"{best.name} ranks first, {'' if is_ahead else 'but not '}significantly ahead of {runner_up.name}"

    def to_json(self) -> dict[str, Any]:
        return {
            "status": "ok",
            "reason": None,
            "by": self.by,
            "metric": self.metric,
            "ranked": self.is_ranked,
            "generators": [generator.to_json() for generator in self.generators],
            "differences": [difference.to_json() for difference in self.differences],
            "skill_metric": self.skill_metric,
            "agreement": self.agreement.to_json() if self.agreement else None,
            "failures": [failure.to_json() for failure in self.failures],
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        from scenelogic.comparison.presentation import format_text

        return format_text(self)

    def to_html(self) -> str:
        """Return a self-contained page with the tables and a gallery of failures."""
        from scenelogic.comparison.presentation import render_html

        return render_html(self)

    def to_csv(self) -> str:
        """Return every statistic and each prompt's scores as one long table, in which `table` names a row's kind."""
        return format_csv(_CSV_COLUMNS, self._list_csv_rows())

    def _list_csv_rows(self) -> Iterator[dict[str, Cell]]:
        def make_row(table: str, metric: str, estimate: Estimate, **cells: Cell) -> dict[str, Cell]:
            statistics = dict(zip(("value", "low", "high", "prompts"), estimate, strict=True))
            return {"table": table, "metric": metric, **statistics, **cells}

        for generator in self.generators:
            yield make_row("score", self.metric, generator.score, generator=generator.name)
            for metric, value in {**generator.means, "rating": generator.rating}.items():
                if value is not None:
                    yield {"table": "mean", "generator": generator.name, "metric": metric, "value": value}
        for pair in self.differences:
            row = make_row("difference", self.metric, pair.estimate, generator=pair.first, other=pair.second)
            yield row | {"p_value": pair.p_value}
        for generator in self.generators:
            for skill, estimate in generator.skills.items():
                yield make_row("skill", self.skill_metric, estimate, generator=generator.name, skill=skill)
        if self.agreement:
            yield make_row("agreement", "spearman", self.agreement.spearman)
            yield {"table": "agreement", "metric": "pearson", "value": self.agreement.pearson}
        for generator, scores in zip(self.generators, self.prompt_scores.tolist(), strict=True):
            cells: dict[str, Cell] = {"table": "prompt", "generator": generator.name, "metric": self.metric}
            for prompt, score in zip(self.prompts, scores, strict=True):
                if not math.isnan(score):
                    yield cells | {"prompt": prompt, "value": score}
