"""Formats sections of metrics as Markdown tables, for a terminal or a documentation page."""

from collections.abc import Iterable, Mapping
from typing import Any

from scenelogic.evaluation.labels import format_label

type Sections = Mapping[str, Mapping[str, Any]]

_MAX_WIDTH = 120
# Rates with fewer trials are printed as counts, because a percentage would overstate their precision.
_MIN_PERCENTAGE_TOTAL = 200


def format_tables(sections: Sections) -> str:
    """Format sections that share most of their metrics as one grid, and all other sections as one list."""
    groups: list[dict[str, Mapping[str, Any]]] = []
    for title, section in sections.items():
        for group in groups:
            if 2 * len(section.keys() & _list_names(group)) >= max(len(section), len(_list_names(group)), 1):
                group[title] = section
                break
        else:
            groups.append({title: section})
    ungrouped = {title: section for group in groups if len(group) == 1 for title, section in group.items()}
    tables = (_format_list(ungrouped) if len(group) == 1 else _format_grid(group) for group in groups)
    return "\n\n".join(dict.fromkeys(tables))


def _list_names(group: Sections) -> list[str]:
    return list(dict.fromkeys(name for section in group.values() for name in section))


def _format_list(sections: Sections) -> str:
    rows = [["", "metric", "value"]]
    for title, section in sections.items():
        for index, (name, value) in enumerate(section.items()):
            rows.append(["" if index else format_label(title), format_label(name), _format_value(value)])
    return "\n".join(_align_rows(rows))


def _format_grid(group: Sections) -> str:
    """Format a row for each section, or a row for each metric if that fits better."""
    names = _list_names(group)
    rows = [["", *map(format_label, names)]]
    for title, section in group.items():
        rows.append([format_label(title), *(_format_value(section.get(name)) for name in names)])
    lines, transposed = _align_rows(rows), _align_rows(zip(*rows, strict=True))
    return "\n".join(lines if len(lines[0]) <= max(_MAX_WIDTH, len(transposed[0])) else transposed)


def _align_rows(rows: Iterable[Iterable[str]]) -> list[str]:
    cells = [[cell.replace("|", r"\|") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return [f"| {' | '.join(map(str.ljust, row, widths, strict=False))} |" for row in cells]


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        right, total = value["right"], value["total"]
        if total < _MIN_PERCENTAGE_TOTAL or right in (0, total):
            return f"{right:,} of {total:,}"
        return f"{right / total:.{2 if total > 1000 else 1}%} of {total:,}"
    if isinstance(value, list):
        return "/".join(map(_format_value, value))
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
