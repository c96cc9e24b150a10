"""Runs Fast Downward as a subprocess."""

import importlib.util
import subprocess
import sys
import tempfile
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

from scenelogic.errors import InputError, ModelError, quote_text
from scenelogic.formats.pddl_syntax import get_names, parse_expressions
from scenelogic.formats.pddl_writer import format_pddl_domain, format_pddl_problem
from scenelogic.formats.symbols import TOTAL_COST, Action, Atom, Domain, Problem
from scenelogic.planning.search.costs import has_cost_metric, scale_to_integers
from scenelogic.planning.search.outcome import PlannerOutcome

# From driver/returncodes.py. The driver passes a component's signal on as its negative number, modulo 256:
# SIGXCPU (24) at the soft CPU limit, and SIGKILL (9) at the hard limit or when memory runs out.
_UNSOLVABLE = (10, 11)
_GAVE_UP = (12, 20, 21, 22, 23, 24, 256 - 24, 256 - 9)
# Fast Downward sums costs in 32-bit integers.
_MAX_ACTION_COST = 10**6
_COST_REDUCTION_SECONDS = 30


def plan_with_downward(domain: Domain, problem: Problem, seconds: int = 300) -> PlannerOutcome:
    """Return LAMA's first plan within `seconds` of CPU time. With action costs, a second run looks for cheaper ones."""
    has_costs = has_cost_metric(domain, problem)
    if has_costs and any(len(operator.costs) > 1 for operator in domain.operators):
        raise InputError("Fast Downward counts only one (increase (total-cost) ...) per action: use --planner builtin")
    scaled = _scale_costs(domain, replace(problem, metric=TOTAL_COST if has_costs else None))
    run, plans = _run_downward(*scaled, "lama-first", seconds)
    if plans and has_costs:
        plans += _run_downward(*scaled, "lama", min(seconds, _COST_REDUCTION_SECONDS))[1]
    if plans:
        return PlannerOutcome("ok", None, min(plans, key=lambda plan: (problem.compute_cost(plan, domain), len(plan))))
    if run.returncode in _UNSOLVABLE:
        return PlannerOutcome("no_plan", "no plan exists: Fast Downward proved it")
    if run.returncode in _GAVE_UP:
        return PlannerOutcome("gave_up", f"gave up: Fast Downward ran out of memory, or of its {seconds} seconds")
    last_line = ["", *(run.stderr or run.stdout).strip().splitlines()][-1]
    raise ModelError(f"Fast Downward failed with status {run.returncode}: {quote_text(last_line, 200)}")


def _scale_costs(domain: Domain, problem: Problem) -> tuple[Domain, Problem]:
    """Scale all costs to integers, as Fast Downward refuses fractions."""
    values = {term: value for term, value in problem.values.items() if term.predicate != TOTAL_COST}
    constants = [cost for operator in domain.operators for cost in operator.costs if not isinstance(cost, Atom)]
    numbers = [*constants, *values.values()]
    scaled = dict(zip(numbers, map(Decimal, scale_to_integers(numbers, _MAX_ACTION_COST)), strict=True))
    operators = tuple(
        replace(operator, costs=tuple(cost if isinstance(cost, Atom) else scaled[cost] for cost in operator.costs))
        for operator in domain.operators
    )
    values = {term: scaled[value] for term, value in values.items()}
    return replace(domain, operators=operators), replace(problem, values=values)


def _run_downward(
    domain: Domain, problem: Problem, alias: str, seconds: int
) -> tuple[subprocess.CompletedProcess[str], list[tuple[Action, ...]]]:
    """Run the configuration `alias`, and return the process and every complete plan that it wrote."""
    # Found without importing it, which would load all of unified-planning.
    package = importlib.util.find_spec("up_fast_downward")
    if package is None or package.origin is None:
        raise ModuleNotFoundError(name="up_fast_downward")
    script = Path(package.origin).parent / "downward" / "fast-downward.py"
    limit = ["--overall-time-limit", f"{seconds}s"] if sys.platform != "win32" else []
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "domain.pddl").write_text(format_pddl_domain(domain), encoding="utf-8")
        (directory / "problem.pddl").write_text(format_pddl_problem(problem, domain), encoding="utf-8")
        command = [sys.executable, str(script), *limit, "--alias", alias, "domain.pddl", "problem.pddl"]
        run = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace", check=False)
        texts = [path.read_text(encoding="utf-8") for path in sorted(directory.glob("sas_plan*"))]
    # A plan file is complete once it has its last line, which states the cost.
    plans = (map(get_names, parse_expressions(text)) for text in texts if "; cost = " in text)
    return run, [tuple(Action(step[0], step[1:]) for step in steps) for steps in plans]
