"""Chooses each block's colour: from the stock, in a cycle, or under rules about neighbours (with Z3)."""

import operator
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from scenelogic.construction.geometry import ImpossibleError
from scenelogic.construction.interpreter import Cell, Point
from scenelogic.errors import InputError, quote_text

MAX_CONSTRAINED_BLOCKS = 1000
# A step limit, unlike a timeout, makes Z3's result deterministic.
_MAX_SOLVER_STEPS = 50_000_000

_SIDES: dict[str, Point] = {
    "left": (-1, 0, 0),
    "right": (1, 0, 0),
    "front": (0, -1, 0),
    "behind": (0, 1, 0),
    "above": (0, 0, 1),
    "below": (0, 0, -1),
}
_SIDE_WORDS = {"top": "above", "over": "above", "upper": "above", "atop": "above", "back": "behind"}
_SIDE_WORDS |= dict.fromkeys(("under", "beneath", "underneath", "lower", "bottom"), "below")
_SIDEWAYS = r"\b(beside|horizontal\w*|sideways)\b"
_KNOWN_WORDS = (
    "a an the all each every any two 1 2 one ones block blocks cube cubes brick bricks dice it its they their them s "
    "is are has have having be must should as to on of from in than that with directly immediately just next side "
    "color colour colors colours colored coloured same match matches matching share shares no not never none do does "
    "differ differs different differently unlike neighbour neighbours neighbor neighbors neighbouring neighboring "
    "adjacent touching beside horizontal horizontally sideways vertical vertically or nor whose where"
)


class NeighbourRule(NamedTuple):
    """Each block's colour is the `same` as that of its neighbour on `side`, or else differs from it."""

    side: str
    same: bool

    def __str__(self) -> str:
        where = {"left": "on its left", "right": "on its right", "front": "in front of it"}.get(self.side)
        return f"each block {'matches' if self.same else 'differs from'} the one {where or self.side + ' it'}"


@dataclass(frozen=True)
class ColoringProblem:
    """Blocks with equal `classes` are interchangeable. `stock` counts them by class and colour; None is unlimited.

    `present` holds the colour of the block that already occupies each cell.
    """

    cells: Sequence[Cell]
    classes: Sequence[int]
    palette: Sequence[str]
    stock: Mapping[tuple[int, str], int] | None
    present: Sequence[str | None]
    description: str

    def choose_colors(self, cycle: Sequence[str], rules: Sequence[NeighbourRule]) -> list[str]:
        """Return each cell's colour. If `cycle` is not empty, its colours repeat in order."""

        def rank_cycle(colors: list[str]) -> tuple[bool, int]:
            return bool(self._find_shortage(colors)), -sum(map(operator.eq, colors, self.present, strict=True))

        rotations = ([*cycle[start:], *cycle[:start]] for start in range(len(cycle)))
        cycles = sorted(((rotation * len(self.cells))[: len(self.cells)] for rotation in rotations), key=rank_cycle)
        if cycles and (shortage := self._find_shortage(cycles[0])):
            raise ImpossibleError(shortage)
        self._check_total()
        if rules:
            return self._solve_constraints(rules, cycles[0] if cycles else None)
        return cycles[0] if cycles else self._choose_from_stock()

    def _find_shortage(self, colors: Sequence[str]) -> str | None:
        for (block_class, color), needed in Counter(zip(self.classes, colors, strict=True)).items():
            if self.stock is not None and (available := self.stock.get((block_class, color), 0)) < needed:
                return f"too few blocks: this needs {needed} that are {color}, and {available} can be had"
        return None

    def _check_total(self) -> None:
        for block_class, needed in Counter(self.classes).items() if self.stock is not None else ():
            total = sum(amount for (key, _), amount in (self.stock or {}).items() if key == block_class)
            if total < needed:
                raise ImpossibleError(f"too few blocks: this needs {needed} {self.description}, and {total} can be had")

    def _choose_from_stock(self) -> list[str]:
        """Keep the blocks that are present, and then use as few colours as possible."""
        if self.stock is None:
            return [self.palette[0]] * len(self.cells)
        present = ((key, color) for key, color in zip(self.classes, self.present, strict=True) if color)
        remaining = Counter(self.stock) - Counter(present)
        order = sorted(remaining, key=lambda key: (key[1] not in self.present, -remaining[key], key))
        colors = []
        for block_class, color in zip(self.classes, self.present, strict=True):
            if color is None:
                color = next(key[1] for key in order if key[0] == block_class and remaining[key] > 0)
                remaining[block_class, color] -= 1
            colors.append(color)
        return colors

    def _solve_constraints(self, rules: Sequence[NeighbourRule], fixed: Sequence[str] | None) -> list[str]:
        import z3

        if len(self.cells) > MAX_CONSTRAINED_BLOCKS:
            raise InputError(f"rules about neighbours are solved for at most {MAX_CONSTRAINED_BLOCKS:,} blocks")
        context = z3.Context()
        solver = z3.Solver(ctx=context)
        solver.set("rlimit", _MAX_SOLVER_STEPS, "core.minimize", True)
        variables = [{c: z3.Bool(f"{i} {c}", context) for c in self.palette} for i in range(len(self.cells))]
        solver.add([z3.PbEq([(flag, 1) for flag in options.values()], 1) for options in variables])
        constraints: dict[str, list[Any]] = {}
        for rule in rules:
            pairs = ((variables[a], variables[b]) for a, b in find_neighbours(self.cells, _SIDES[rule.side]))
            flags = ((first[color], second[color]) for first, second in pairs for color in self.palette)
            constraints[str(rule)] = [a == b if rule.same else z3.Not(z3.And(a, b)) for a, b in flags]
        if fixed:
            constraints["the colours alternate"] = [flags[color] for flags, color in zip(variables, fixed, strict=True)]
        if self.stock is not None:
            constraints["no more blocks are used than the table has"] = [
                z3.AtMost(
                    *(flags[color] for flags, key in zip(variables, self.classes, strict=True) if key == block_class),
                    self.stock.get((block_class, color), 0),
                )
                for block_class in set(self.classes)
                for color in self.palette
            ]
        for words, conditions in constraints.items():
            solver.assert_and_track(z3.And(*conditions, z3.BoolVal(True, context)), words)
        outcome = solver.check()
        if outcome == z3.unknown:
            raise ImpossibleError("the solver gave up on these rules: try a smaller size")
        if outcome == z3.unsat:
            core = {term.decl().name() for term in solver.unsat_core()}
            clash = "; ".join(name for name in constraints if name in core)
            raise ImpossibleError(f"with {' and '.join(self.palette)} blocks, these cannot all hold: {clash}")
        model, kept = solver.model(), list[Any]()
        # From the bottom up, keep each present block that the rules allow.
        for options, color in zip(variables, self.present, strict=True):
            if color in options and solver.check(*kept, options[color]) == z3.sat:
                model, kept = solver.model(), [*kept, options[color]]
        return [next(color for color, flag in options.items() if z3.is_true(model[flag])) for options in variables]


def find_neighbours(cells: Sequence[Cell], side: Point) -> list[tuple[int, int]]:
    """Return the index pairs of each cell and its neighbour on `side`, at the smallest gap along that axis."""
    axis = next(axis for axis, step in enumerate(side) if step)
    lines: dict[tuple[int, ...], list[int]] = {}
    for index in sorted(range(len(cells)), key=lambda index: cells[index][axis] * side[axis]):
        lines.setdefault(cells[index][:axis] + cells[index][axis + 1 : 3], []).append(index)
    gaps = {(a, b): abs(cells[a][axis] - cells[b][axis]) for line in lines.values() for a, b in pairwise(line)}
    min_gap = min(gaps.values(), default=0)
    return [pair for pair, gap in gaps.items() if gap == min_gap]


def parse_rules(text: str) -> list[NeighbourRule]:
    """Parse rules such as "blocks match their left neighbour's colour and differ from the one above"."""
    rules: list[NeighbourRule] = []
    same = None
    for clause in filter(str.strip, re.split(r"\b(?:and|but|while)\b|,", text)):
        words = [_SIDE_WORDS.get(word, word) for word in clause.split()]
        if unknown := [word for word in words if word not in _SIDES and word not in _KNOWN_WORDS.split()]:
            raise InputError(f"did not understand {quote_text(unknown[0])} in a rule about neighbours' colours")
        if re.search(r"\b(same|match|share|differ|unlike)", clause):
            same = bool(re.search(r"\b(differ|unlike)", clause)) == bool({"no", "not", "never", "none"} & set(words))
        sides = [word for word in words if word in _SIDES]
        sides += ["right", "behind"] * bool(re.search(_SIDEWAYS, clause)) + ["above"] * ("vertical" in clause)
        if not sides and re.search(r"neighbo|adjacent|touching|next", clause):
            sides = ["right", "behind", "above"]
        if same is None or not sides:
            raise InputError(
                f"did not understand {quote_text(clause.strip())}: say which neighbour must match or differ"
            )
        rules += [NeighbourRule(side, same) for side in sides]
    return list(dict.fromkeys(rules))
