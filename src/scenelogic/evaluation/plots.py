"""Plots success rates against budgets."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

from scenelogic.errors import InputError
from scenelogic.storage import write_file

_FORMATS = ("png", "svg", "pdf")


@dataclass(frozen=True)
class RateChart:
    """`curves` hold a rate for each of `budgets`. `levels` are reference rates, drawn as horizontal lines."""

    title: str
    unit: str
    budgets: Sequence[float]
    curves: Mapping[str, Sequence[float]]
    levels: Mapping[str, float] = field(default_factory=dict)


def get_plot_format(path: Path) -> str:
    """Return the format that the suffix of `path` names. Call this before long work, as it also imports matplotlib."""
    import matplotlib  # noqa: F401

    if (kind := path.suffix[1:].lower()) not in _FORMATS:
        raise InputError(f"cannot tell what kind of plot to write to {path}: end its name with .png, .svg or .pdf")
    return kind


def write_plot(path: Path, measure: str, charts: Sequence[RateChart]) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(5.2 * len(charts), 4), layout="constrained")
    for axes, chart in zip(figure.subplots(1, len(charts), squeeze=False)[0], charts, strict=True):
        # Hollow markers of several kinds, because two curves can be the same.
        for (name, rates), marker in zip(chart.curves.items(), cycle("o^vsx")):
            axes.plot(chart.budgets, rates, marker=marker, fillstyle="none", label=name)
        for index, (name, rate) in enumerate(chart.levels.items()):
            axes.axhline(rate, color="0.4", linewidth=1, linestyle=("--", ":", "-.")[index % 3], label=name)
        axes.set(title=chart.title, xlabel=chart.unit, ylabel=measure, xscale="log", ylim=(-0.02, 1.02))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(fontsize="small")
    buffer = io.BytesIO()
    figure.savefig(buffer, format=get_plot_format(path))
    write_file(path, buffer.getvalue())


def list_budgets(low: float, high: float) -> list[float]:
    """Return the series 1, 2, 5, 10 and so on from `low`, ending with `high`."""
    steps = (float(f"{digit}e{power}") for power in range(-3, 10) for digit in (1, 2, 5))
    return [*(step for step in steps if low <= step < high), high]
