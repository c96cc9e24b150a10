"""A benchmark's metrics, as JSON or as tables."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from scenelogic.evaluation.tables import format_tables


@dataclass(frozen=True)
class Metrics:
    """Named sections of named metrics. A rate is stored as the counts `right` and `total`, and their ratio."""

    sections: dict[str, dict[str, Any]]

    def to_json(self) -> dict[str, Any]:
        return {"status": "ok", "reason": None, **self.sections}

    def __str__(self) -> str:
        return format_tables(self.sections)


class RateCounter:
    """Counts successes and trials for each metric of each section."""

    def __init__(self) -> None:
        self._counts: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)

    def add(self, section: str, name: str, right: int, total: int = 1) -> None:
        old_right, old_total = self._counts[section].get(name, (0, 0))
        self._counts[section][name] = old_right + right, old_total + total

    def get_rates(self, *, sort: bool = False) -> dict[str, dict[str, Any]]:
        """Return the rates that have trials. Sections are in order of insertion, or with `sort` in order of name."""
        return {
            section: {name: make_rate(*counts) for name, counts in self._counts[section].items() if counts[1]}
            for section in (sorted(self._counts) if sort else self._counts)
        }


def make_rate(right: int, total: int) -> dict[str, Any]:
    return {"accuracy": right / total, "right": right, "total": total}
