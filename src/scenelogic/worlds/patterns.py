"""Random patterned structures: plain shapes with conditions, periods and growth, and rules for colours and shapes."""

from collections.abc import Callable
from typing import NamedTuple

from numpy.random import Generator

from scenelogic.construction.interpreter import Cell
from scenelogic.worlds.structures import COLORS

type _Layout = Callable[[int], list[tuple[int, int, Cell]]]
"""For a size, each cell after the indices of its outer and inner loops."""
type _RoleRule = Callable[[int, int, int, Cell, int], int]
"""The role of a block, given the size, its two loop indices, its cell, and the inner loop's count."""


class BlockPattern(NamedTuple):
    """`build` returns each cell with its colour and shape. `sizes` are three that show every period at least once."""

    family: str
    build: Callable[[int], list[tuple[Cell, str, str]]]
    sizes: tuple[int, ...]


def _choose[Option](rng: Generator, *options: Option) -> Option:
    return options[rng.integers(len(options))]


def _sample_lengths(rng: Generator, period: int) -> tuple[str, Callable[[int, int], int]]:
    """Sample the length of the line at index i, for the size n."""
    phase, low, extra = int(rng.integers(period)), int(rng.integers(1, 3)), int(rng.integers(1, 4))
    options: list[tuple[str, Callable[[int, int], int]]] = [
        ("linear", lambda i, n: n),
        ("linear", lambda i, n: i + low),
        ("linear", lambda i, n: n - i),
        ("period", lambda i, n: low + extra * (i % period == phase)),
        ("period", lambda i, n: low + i % period),
        ("period", lambda i, n: n if i % period == phase else low),
        ("period", lambda i, n: (i + 1) * (i % period != phase)),
        ("period", lambda i, n: low + i // period),
        ("condition", lambda i, n: low + extra * (i in (0, n - 1))),
        ("condition", lambda i, n: n if i == n - 1 else low),
        ("condition", lambda i, n: low + min(i, n - 1 - i)),
        ("condition", lambda i, n: min(i + 1, 2 + low)),
        ("condition", lambda i, n: 1 + abs(2 * i - n + 1)),
    ]
    return _choose(rng, *options)


def _sample_layout(rng: Generator, period: int) -> tuple[str, _Layout]:
    is_upright, phase = rng.random() < 0.5, int(rng.integers(period))

    def make_cell(i: int, j: int) -> tuple[int, int, Cell]:
        return i, j, Cell(i, 0, j) if is_upright else Cell(j, i, 0)

    if is_upright or rng.random() < 0.5:
        family, get_length = _sample_lengths(rng, period)
        return family, lambda n: [make_cell(i, j) for i in range(n) for j in range(get_length(i, n))]
    conditions: list[Callable[[int, int, int], bool]] = [
        lambda i, j, n: True,
        lambda i, j, n: (i + j) % period != phase,
        lambda i, j, n: i % period == 0 or j % period == 0,
        lambda i, j, n: i == 0 or j % period == phase,
        lambda i, j, n: j in (i, n - 1 - i),
        lambda i, j, n: bool({i, j} & {0, n - 1}) or i == j,
    ]
    is_filled = _choose(rng, *conditions)
    return "mask", lambda n: [make_cell(i, j) for i in range(n) for j in range(n) if is_filled(i, j, n)]


def _sample_roles(rng: Generator, period: int) -> _RoleRule:
    phase = int(rng.integers(period))
    rules: list[_RoleRule] = [
        lambda n, i, j, cell, count: i % period,
        lambda n, i, j, cell, count: j % period,
        lambda n, i, j, cell, count: (i + j) % period,
        lambda n, i, j, cell, count: i % period == phase,
        lambda n, i, j, cell, count: (i + j) % period == phase,
        lambda n, i, j, cell, count: i // 2 % 2,
        lambda n, i, j, cell, count: j == count - 1,
        lambda n, i, j, cell, count: j == 0,
        lambda n, i, j, cell, count: i in (0, n - 1),
        lambda n, i, j, cell, count: i == j,
        lambda n, i, j, cell, count: 2 if j == count - 1 else i % 2,
        lambda n, i, j, cell, count: 2 if i == 0 else (i + j) % 2,
    ]
    return _choose(rng, *rules)


def sample_pattern(rng: Generator) -> BlockPattern:
    """Sample a layout and a colour rule. In a fifth of the patterns, one colour also has another shape."""
    periods = [_choose(rng, 2, 3, 3, 4) for _ in range(2)]
    (family, lay_out), get_role = _sample_layout(rng, periods[0]), _sample_roles(rng, periods[1])
    colors = [str(color) for color in rng.permutation(COLORS)]
    shapes = ["cube", "cylinder" if rng.random() < 0.2 else "cube", "cube", "cube"]

    def build(size: int) -> list[tuple[Cell, str, str]]:
        cells = lay_out(size)
        counts = {i: j + 1 for i, j, _ in cells}
        roles = ((cell, int(get_role(size, i, j, cell, counts[i]))) for i, j, cell in cells)
        return [(cell, colors[role], shapes[role]) for cell, role in roles]

    first = max(periods) + 1
    return BlockPattern(family, build, _choose(rng, (first, first + 1, first + 2), (first, first + 1, first + 3)))
