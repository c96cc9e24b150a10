"""Plan and Lift together: the shortest program for a concept's examples, and the size that would test it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import ge

from scenelogic.construction.call_index import CallIndex
from scenelogic.construction.codegen import write_program
from scenelogic.construction.hypotheses import CellExample, list_probe_sizes
from scenelogic.construction.interpreter import Cell, normalize_cells, shift_to_origin, try_program
from scenelogic.construction.language import measure_program
from scenelogic.construction.library import MAX_RIVALS, Library, Sizes
from scenelogic.construction.lift import LiftedProgram, lift_traces
from scenelogic.construction.loops import find_loops
from scenelogic.construction.patterns import STEP_COST, CellTrace, Place
from scenelogic.construction.plan import search_steps
from scenelogic.language import Node

# Some program fits any examples. One that is nearly as long as they are explains nothing.
_MAX_COST_SHARE = 0.8
_CONCLUSIVE_COST_SHARE = 0.4
_SPARE_COST = 5
# A longer program may be an unrolled loop that bends.
MAX_LINEAR_COST = 28
_MAX_LEADS = 3
_MAX_CANDIDATES = 16
_MAX_PROBED_BLOCKS = 3000


@dataclass(frozen=True)
class ProgramFit:
    """`rivals` reproduce the same examples, and are not much longer than `program`."""

    program: Node
    rivals: tuple[Node, ...]
    cost: float
    nonlinear: bool
    is_conclusive: bool
    """Whether it is so short that no other interpretation of the demonstrations is worth a search."""
    is_suspect: bool
    """Whether it may have been fitted to an error in one demonstration."""
    min_iterations: float = math.inf
    """The fewest iterations of an outer loop in any example."""
    is_tentative: bool = False
    """Whether it may only memorize the examples."""


def is_consistent(program: Node, example: CellExample, library: Library, in_order: bool = True) -> bool:
    """Return whether `program` reproduces `example`. A cell that it fills twice counts once."""
    cells = try_program(program, example.sizes, library.programs, 4 * len(example.cells) + 20)
    if cells is not None and in_order:
        return shift_to_origin(list(dict.fromkeys(cells))) == example.cells
    return cells is not None and normalize_cells(cells) == normalize_cells(example.cells)


def find_program(
    examples: Sequence[CellExample],
    library: Library,
    call_index: CallIndex,
    max_cost: float = math.inf,
    *,
    has_parity: bool = True,
) -> ProgramFit | None:
    """Lift a few of the largest `examples`, and add any other that the result fails to reproduce.

    Without `has_parity`, the search is much faster, and finds only linear formulas.
    """
    ordered = sorted(examples, key=lambda example: (-len(example.cells), example))
    chosen = ordered[: max(3, len(ordered[0].sizes) + 1)]
    while lifted := _lift_examples(chosen, call_index, max_cost, has_parity):
        programs = {write_program(candidate.statements): candidate for candidate in lifted}
        wrong = {tree: [case for case in ordered if not is_consistent(tree, case, library)] for tree in programs}
        if correct := [program for program in programs if not wrong[program]]:
            largest = ordered[0].sizes
            best = min(correct, key=lambda tree: (_has_collision(tree, largest, library), measure_program(tree)))
            winner = programs[best]
            fits = {id(fit): fit for statement in winner.statements for fit in statement.fits}.values()
            swapped = (write_program(winner.statements, (fit, rank)) for fit in fits for rank in range(1, len(fit)))
            correct += [tree for tree in swapped if all(is_consistent(tree, case, library) for case in ordered)]
            is_conclusive, iterations = _is_conclusive(winner, ordered), winner.min_iterations
            is_suspect = not is_conclusive or iterations < 2
            return ProgramFit(
                best, tuple(correct), winner.cost, winner.nonlinear, is_conclusive, is_suspect, iterations
            )
        missed = [example for example in next(iter(wrong.values())) if example not in chosen]
        if not missed:
            return None
        chosen.append(missed[0])
    return None


def _compute_listing_cost(examples: Sequence[CellExample]) -> float:
    return STEP_COST * sum(len(example.cells) for example in examples)


def _is_conclusive(lifted: LiftedProgram, examples: Sequence[CellExample]) -> bool:
    max_cost = _CONCLUSIVE_COST_SHARE * _compute_listing_cost(examples)
    return not lifted.nonlinear and lifted.min_iterations > 0 and lifted.cost < max_cost


def _lift_examples(
    examples: Sequence[CellExample], call_index: CallIndex, max_cost: float, has_parity: bool
) -> list[LiftedProgram]:
    traces = [CellTrace(*example) for example in examples]
    places = {cell.kind: Place(cell.kind) for example in examples for cell in example.cells}
    # A single example has only itself to be shorter than.
    share = _MAX_COST_SHARE if len(examples) > 1 else 3
    max_cost = min(max_cost, share * _compute_listing_cost(examples) + _SPARE_COST)
    calls = call_index.shortlist_calls(traces)
    plans = {lead: search_steps(lead, places, calls) for lead in _choose_leads(traces)}
    found: list[LiftedProgram] = []
    # Most structures need no parity, and are found much faster without it.
    for parity in (False, True) if has_parity else (False,):
        charts = {lead: find_loops(lead, steps, parity) for lead, steps in plans.items()}
        found += lift_traces(traces, charts, max_cost, parity)
        max_cost = min([max_cost, *(lifted.cost + 1 for lifted in found)])
        found = sorted((lifted for lifted in found if lifted.cost <= max_cost + 2), key=lambda lifted: lifted.cost)
        best = found[0] if found else None
        if best and _is_conclusive(best, examples) and best.cost < MAX_LINEAR_COST and best.min_iterations > 1:
            break
    return found[:_MAX_CANDIDATES]


def _choose_leads(traces: Sequence[CellTrace]) -> list[CellTrace]:
    """A loop is clearest where it is longest, so the leads are the traces that no other dominates in every size."""
    leads = [traces[0]]
    for trace in traces[1:]:
        if not any(other is not trace and all(map(ge, other.sizes, trace.sizes, strict=False)) for other in traces):
            leads.append(trace)
    # The remainder of a halved size appears only at an odd size.
    odd = [trace for trace in traces if all(size % 2 for size in trace.sizes)]
    return [*leads[:_MAX_LEADS], *(odd[:1] if len(leads) == 1 and leads[0] not in odd else [])]


def _has_collision(program: Node, largest: Sizes, library: Library) -> bool:
    """Two blocks in one cell, just beyond the examples' sizes, reveal a program that fits only by chance."""
    cells = try_program(program, [size + 2 for size in largest], library.programs, _MAX_PROBED_BLOCKS) or []
    return len(set(cells)) < len(cells)


def is_tentative(found: ProgramFit, examples: Sequence[CellExample], library: Library, call_index: CallIndex) -> bool:
    """Return whether the program may only memorize `examples`.

    Three examples cannot confirm a halved size. Any other suspect program must also follow from the smaller examples
    alone, unless it is made of loops that run at least as often as the smallest size.
    """
    *smaller, largest = sorted(examples, key=lambda example: (len(example.cells), example.sizes))
    if not largest.sizes or not found.is_suspect:
        return False
    if found.nonlinear and len(examples) < 4:
        return True
    min_size = min(size for example in examples for size in example.sizes)
    if not found.nonlinear and min_size <= found.min_iterations < math.inf:
        return False
    refitted = find_program(smaller, library, call_index) if len(smaller) > len(largest.sizes) else None
    return not refitted or not any(is_consistent(program, largest, library, False) for program in refitted.rivals)


def compare_rivals(
    found: ProgramFit, shown: Sequence[Sizes], library: Library
) -> tuple[tuple[Node, ...], Sizes | None]:
    """Return the rivals that differ from the program, and the smallest unseen size at which the most of them do."""
    others = [rival for rival in dict.fromkeys(found.rivals) if rival != found.program]
    differing: set[Node] = set()
    best_sizes, best_count = None, 0
    for sizes in list_probe_sizes(shown) if others else ():
        expected, *built = (build_probe(tree, sizes, library) for tree in (found.program, *others))
        rivals = {rival for rival, cells in zip(others, built, strict=True) if cells != expected}
        differing |= rivals
        if len(rivals) > best_count:
            best_sizes, best_count = sizes, len(rivals)
        if best_count == len(others):
            break
    return tuple(rival for rival in others if rival in differing)[:MAX_RIVALS], best_sizes


def build_probe(program: Node, sizes: Sizes, library: Library) -> tuple[Cell, ...]:
    """Return the normalized cells of `program` at `sizes`, or none if it is too large to compare."""
    return normalize_cells(try_program(program, sizes, library.programs, _MAX_PROBED_BLOCKS) or [])
