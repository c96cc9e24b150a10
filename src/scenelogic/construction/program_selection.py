"""Chooses a concept's program: plain loops or rules, unless one only absorbs an error in a demonstration."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

from scenelogic.backends.protocols import ChatModel
from scenelogic.construction import programs
from scenelogic.construction.call_index import CallIndex
from scenelogic.construction.concept_data import (
    ConceptData,
    Interpretation,
    list_interpretations,
)
from scenelogic.construction.formulas import NONLINEAR_COST
from scenelogic.construction.grid import CellGrid
from scenelogic.construction.hypotheses import CellExample
from scenelogic.construction.interpreter import run_program, shift_to_origin
from scenelogic.construction.language import collect_names, measure_program
from scenelogic.construction.library import Library
from scenelogic.construction.programs import MAX_LINEAR_COST, ProgramFit, find_program, is_consistent
from scenelogic.construction.proposals import propose_program
from scenelogic.construction.synthesis import choose_fit, find_rule_program, has_fixed_parts, is_regular
from scenelogic.language import Node

# Fractions of a program's cost.
_REORDERED_COST_RATIO = 0.6
_OUTLIER_COST_RATIO = 0.8
_DECISIVE_COST_RATIO = 0.5
_COMPETITIVE_COST_RATIO = 1.3
_SIMPLER_COST_RATIO = 1.7
_MAX_QUICK_COST = 55
# Programs whose search costs are this close are ranked by their length.
_TIED_COST = 1


class ProgramChoice(NamedTuple):
    """A program, with the grid and the examples that it fits. It `is_reordered` if it builds in another order."""

    fit: ProgramFit
    grid: CellGrid
    examples: list[CellExample]
    is_reordered: bool


@dataclass(frozen=True)
class ProgramSelector:
    """Selects programs that may call the concepts of `library`. `chat` may propose further ones."""

    library: Library
    call_index: CallIndex
    chat: ChatModel | None

    def choose_program(
        self, data: ConceptData, grids: Sequence[CellGrid], earlier: Sequence[CellExample]
    ) -> ProgramChoice | None:
        """Return the best program on a polar grid if it is reliable, and otherwise the best on any grid."""
        best = None
        for group in filter(None, ([g for g in grids if g.polar], [g for g in grids if not g.polar])):
            if best is None or best.fit.is_tentative:
                best = self._search_grids(data, group, earlier) or best
        if self.chat:
            grid, examples, _ = best[1:] if best else next(list_interpretations(data, grids, earlier))
            if proposed := propose_program(data.name, examples, self.library, self.chat):
                fit = _keep_shorter(proposed, best.fit if best else None)
                return ProgramChoice(fit, grid, examples, bool(best and best.is_reordered))
        return best

    def _search_grids(
        self, data: ConceptData, grids: Sequence[CellGrid], earlier: Sequence[CellExample]
    ) -> ProgramChoice | None:
        """Return the program of plain loops if it is regular, and otherwise the better of it and one with rules."""
        linear = []
        for grid, as_shown, _ in takewhile(lambda found: not found[2], list_interpretations(data, grids, earlier)):
            if quick := find_program(as_shown, self.library, self.call_index, _MAX_QUICK_COST, has_parity=False):
                linear.append(ProgramChoice(quick, grid, as_shown, False))
                if is_regular(quick):
                    return linear[-1]
        grid, as_shown, _ = next(list_interpretations(data, grids, earlier))
        ruled = find_rule_program(as_shown, self.library, is_short=any(not found.fit.is_suspect for found in linear))
        ruled = ruled and self._validate_rule(ruled, as_shown)
        is_in_order = ruled is not None and all(is_consistent(ruled.program, case, self.library) for case in as_shown)
        is_confirmed = ruled is not None and not ruled.is_tentative
        if (is_confirmed and is_in_order) or (
            linear and not linear[0].fit.is_suspect and linear[0].fit.cost < MAX_LINEAR_COST
        ):
            loops = next(iter(linear), None)
        else:
            max_cost = _COMPETITIVE_COST_RATIO * ruled.cost if ruled and is_confirmed else math.inf
            loops = self._find_loops(list_interpretations(data, grids, earlier), max_cost)
        if loops and is_regular(loops.fit):
            return loops
        if loops and loops.fit.is_suspect and len(as_shown) == 3 and not is_confirmed:
            _, examples, _ = next(list_interpretations(data, [loops.grid], earlier))
            loops = None if self._has_outlier(loops.fit, examples) else loops
        if loops:
            is_tentative = programs.is_tentative(loops.fit, loops.examples, self.library, self.call_index)
            loops = loops._replace(fit=replace(loops.fit, is_tentative=is_tentative))
        if ruled is None or (loops and loops.grid is not grid and not loops.fit.is_tentative):
            return loops
        fit = choose_fit(loops.fit, ruled, as_shown, self.library) if loops and loops.grid is grid else ruled
        if loops and fit.program is loops.fit.program:
            return loops._replace(fit=fit)
        return ProgramChoice(fit, grid, as_shown, not is_in_order)

    def _find_loops(self, interpretations: Iterable[Interpretation], max_cost: float) -> ProgramChoice | None:
        """Return the plain loops for the demonstrated order, unless another order has much shorter ones."""
        best = None
        for grid, examples, is_reordered in interpretations:
            if found := find_program(examples, self.library, self.call_index, max_cost):
                best, max_cost = ProgramChoice(found, grid, examples, is_reordered), _REORDERED_COST_RATIO * found.cost
                if found.is_conclusive:
                    break
        return best

    def _validate_rule(self, ruled: ProgramFit, examples: Sequence[CellExample]) -> ProgramFit | None:
        """Return `ruled`, as tentative if plain loops fit all examples but one, or None if that one looks mistaken."""
        max_cost = min(_SIMPLER_COST_RATIO * ruled.cost, _MAX_QUICK_COST)
        is_testable = len(examples) > 2 and "Recurse" not in collect_names(ruled.program)
        fits = self._fit_leaving_one_out(examples, max_cost, has_parity=False) if is_testable else []
        if not fits:
            return ruled
        simple, (sizes, cells) = fits[0]
        # Loops with fixed parts may be the first instances of a rule, but are then no shorter than that rule.
        is_shorter = measure_program(simple.program) < _OUTLIER_COST_RATIO * ruled.cost
        if not is_shorter and (simple.min_iterations < 2 or has_fixed_parts(simple.program, 1)):
            return ruled
        difference = len(set(shift_to_origin(run_program(simple.program, sizes, self.library.programs))) ^ set(cells))
        if 0 < difference <= 2 and len(examples) == 3:
            return None
        if not difference or (simple.is_suspect and not is_shorter):
            return ruled
        return None if simple.cost < _DECISIVE_COST_RATIO * ruled.cost else replace(ruled, is_tentative=True)

    def _fit_leaving_one_out(
        self, examples: Sequence[CellExample], max_cost: float = math.inf, *, has_parity: bool = True
    ) -> list[tuple[ProgramFit, CellExample]]:
        """Return linear programs for all `examples` but one, each with that one, shortest first."""
        fits = []
        for left_out in examples[:12]:
            rest = [example for example in examples if example is not left_out]
            found = find_program(rest, self.library, self.call_index, max_cost, has_parity=has_parity)
            if found and not found.nonlinear:
                fits.append((found, left_out))
                max_cost = min(max_cost, found.cost + _TIED_COST)
        return sorted(fits, key=lambda fit: measure_program(fit[0].program))

    def _has_outlier(self, found: ProgramFit, examples: Sequence[CellExample]) -> bool:
        """Return whether `found` is complex only because it absorbs a stray block or a wrong size in one example."""
        # In a long program, one halved size is a small fraction of the cost.
        max_cost = max(_OUTLIER_COST_RATIO * found.cost, (found.cost - NONLINEAR_COST) * found.nonlinear)
        if not (fits := self._fit_leaving_one_out(examples, max_cost)):
            return False
        simple, (sizes, cells) = fits[0]
        nearby = (CellExample(tuple(size + more for size in sizes), cells) for more in (-2, -1, 1, 2))
        built = set(shift_to_origin(run_program(simple.program, sizes, self.library.programs)))
        extra, missing = len(built - set(cells)), len(set(cells) - built)
        # Halving alone often differs by two blocks, as when the bar of a T is kept odd.
        halves = collect_names(found.program) & {"div", "mod"} == {"div"}
        return (
            simple.cost < _DECISIVE_COST_RATIO * found.cost
            or (max(extra, missing) <= 1 if halves else extra + missing <= 2)
            or any(is_consistent(simple.program, example, self.library) for example in nearby)
        )

    def diagnose_failure(self, data: ConceptData, grid: CellGrid, has_earlier: bool) -> str:
        indices = range(len(data.shown))
        if has_earlier:
            return (
                f"{data.format_origins(*indices)} and the library's earlier demonstrations contradict each other: "
                "show three sizes to replace the concept"
            )
        _, examples, _ = next(list_interpretations(data, [grid], []))
        if len(examples) > 2 and (fits := self._fit_leaving_one_out(examples)):
            # Where length and search cost prefer different programs, either one's outlier may be the error.
            suspects = {fits[0][1].sizes, min(fits, key=lambda fit: fit[0].cost)[1].sizes}
            outliers = data.format_origins(*(index for index in indices if data.sizes[index] in suspects))
            remedy = "correct it, or if it is right, show a larger size"
            if len(suspects) > 1:
                return f"one of {outliers} contradicts the other demonstrations: {remedy}"
            rest = data.format_origins(*(index for index in indices if data.sizes[index] not in suspects))
            return f"{rest} fit one program, which {outliers} contradicts: {remedy}"
        cause = "they contradict each other, or follow no rule that is shorter than they are"
        return f"no program gives {data.format_origins(*indices)}: {cause}"


def _keep_shorter(proposed: Node, found: ProgramFit | None) -> ProgramFit:
    if found is None:
        cost = measure_program(proposed)
        return ProgramFit(proposed, (), cost, nonlinear=False, is_conclusive=False, is_suspect=False)
    return replace(found, program=min(found.program, proposed, key=measure_program), rivals=(*found.rivals, proposed))
