"""Programs with conditions, periods, turns, growth or recursion, and the choice between them and plain loops."""

from collections.abc import Sequence
from dataclasses import replace
from operator import ge

from scenelogic.construction.expressions import is_number
from scenelogic.construction.hypotheses import CellExample, list_probe_sizes
from scenelogic.construction.language import SIZES, collect_names, find_callees, list_statements, measure_program
from scenelogic.construction.library import Library
from scenelogic.construction.programs import ProgramFit, build_probe, is_consistent
from scenelogic.construction.recursion import find_recursive_programs
from scenelogic.construction.regions import find_region_programs
from scenelogic.construction.rule_search import RIVAL_SLACK, Rule
from scenelogic.construction.runs import find_run_programs
from scenelogic.language import Node

# A program is no result unless it is shorter than a list of the demonstrated blocks at this many bits each.
_BITS_PER_BLOCK = 3.0
_SHORT_BITS, _MAX_BITS = 30.0, 60.0
_MAX_FITTED_EXAMPLES = 6
# Ratios of the length of a program with rules to that of one with plain loops, whose focus needs no absolute positions.
# Between the outer two, both programs are kept.
_MIN_RIVAL_RATIO, _EQUAL_RATIO, _MAX_RIVAL_RATIO = 0.9, 1.15, 2.3


def is_regular(found: ProgramFit) -> bool:
    """Return whether `found` is short, and all of its parts grow, so that none can be a rule's first few instances."""
    return not found.is_suspect and not has_fixed_parts(found.program, 0)


def has_fixed_parts(body: Node, max_count: int) -> bool:
    """Return whether `body` has a loop of constant length, or more than `max_count` single blocks beside its loops."""

    def is_fixed(step: Node) -> bool:
        arguments = step.args[1:2] if step.name == "repeat" else step.args
        is_counted = step.name == "repeat" or step.name in find_callees(step)
        return step.name == "place" or (is_counted and all(map(is_number, arguments)))

    steps = [step.args[0] if step.name == "saved" else step for step in list_statements(body)]
    loops = [step for step in steps if step.name == "repeat"]
    if sum(map(is_fixed, steps)) > max_count or any(map(is_fixed, loops)):
        return True
    return any(has_fixed_parts(loop.args[2], 1) for loop in loops)


def find_rule_program(examples: Sequence[CellExample], library: Library, *, is_short: bool) -> ProgramFit | None:
    """Return the program with rules that has the least description length, if one compresses `examples`.

    If it must be short, as when plain loops already compress them well, the search is much faster.
    """
    fitted = sorted(examples, key=lambda example: (len(example.cells), example))[:_MAX_FITTED_EXAMPLES]
    if len(examples) < 2 or not examples[0].sizes or any(cell.kind for example in examples for cell in example.cells):
        return None
    max_cost = min(_MAX_BITS, _BITS_PER_BLOCK * sum(len(example.cells) for example in fitted) + 10)
    # A low limit makes the search much faster, and most programs are short.
    rules = _search_programs(fitted, examples, library, min(max_cost, _SHORT_BITS))
    if not is_short and not any(rule.cost + RIVAL_SLACK <= _SHORT_BITS for rule in rules):
        rules = _search_programs(fitted, examples, library, min([max_cost, *(r.cost + RIVAL_SLACK for r in rules)]))
    if not rules:
        return None
    best = min(rules, key=lambda rule: rule.cost)
    rivals = tuple(rule.node for rule in rules if rule.cost <= best.cost + RIVAL_SLACK)
    varied = (
        name for name, *values in zip(SIZES, *(case.sizes for case in examples), strict=False) if len({*values}) > 1
    )
    ignored_count = len(set(varied) - collect_names(best.node))
    is_tentative = not best.is_confirmed or len(examples) < 3 or ignored_count > 0
    cost = measure_program(best.node) * (1 + ignored_count)
    return ProgramFit(best.node, rivals, cost, False, is_conclusive=False, is_suspect=True, is_tentative=is_tentative)


def _search_programs(
    fitted: Sequence[CellExample], examples: Sequence[CellExample], library: Library, max_cost: float
) -> list[Rule]:
    """Return the programs for the `fitted` examples that reproduce all `examples`."""
    rules: list[Rule] = []
    for search in (find_recursive_programs, find_region_programs, find_run_programs):
        candidates = search(fitted, max_cost)
        rules += [rule for rule in candidates if all(is_consistent(rule.node, e, library, False) for e in examples)]
        max_cost = min([max_cost, *(rule.cost + RIVAL_SLACK for rule in rules)])
    return rules


def choose_fit(loops: ProgramFit, ruled: ProgramFit, examples: Sequence[CellExample], library: Library) -> ProgramFit:
    """Return the better of a fit with plain `loops` and a `ruled` one. The other joins its rivals if it is close."""
    probes = list(list_probe_sizes([example.sizes for example in examples]))
    smallest = [min(values) for values in zip(*(example.sizes for example in examples), strict=True)]
    probes = [sizes for sizes in probes if all(map(ge, sizes, smallest, strict=True))]
    pairs = ([build_probe(fit.program, sizes, library) for fit in (loops, ruled)] for sizes in probes)
    is_same = all(first == second for first, second in pairs)
    if loops.is_tentative and not ruled.is_tentative:
        return replace(loops, rivals=ruled.rivals, is_tentative=False) if is_same else ruled
    if is_same and not ruled.is_tentative:
        return replace(loops, rivals=(*loops.rivals, *ruled.rivals))
    if is_same:
        return loops
    ratio = ruled.cost / measure_program(loops.program)
    is_ruled = ratio < _EQUAL_RATIO and (loops.is_tentative or not ruled.is_tentative)
    best, other = (ruled, loops) if is_ruled else (loops, ruled)
    is_close = ratio < _MAX_RIVAL_RATIO and (ratio > _MIN_RIVAL_RATIO or not is_ruled)
    return replace(best, rivals=(*best.rivals, other.program)) if is_close else best
