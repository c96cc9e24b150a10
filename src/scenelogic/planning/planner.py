"""The planner: ground the problem, prune what is unreachable, search, and shorten the plan."""

import heapq
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from scenelogic.errors import InputError, quote_text
from scenelogic.formats.pddl import check_atom_names
from scenelogic.formats.symbols import EQUALS, ROOT_TYPE, Action, Atom, Domain, Operator, Problem, list_ancestors
from scenelogic.planning.search import grounding
from scenelogic.planning.search.best_first import MAX_ACTIONS, PlanSearchResult, find_reachable, index_task, search_plan
from scenelogic.planning.search.bitsets import ADDS, NEEDS, PARTS, Integers, apply_action, is_applicable
from scenelogic.planning.search.costs import has_cost_metric, require_defined_costs, scale_to_integers
from scenelogic.planning.search.downward import plan_with_downward
from scenelogic.planning.search.grounding import AtomEncoder, GroundTask, PackedProblem
from scenelogic.planning.search.outcome import PlannerOutcome

PLANNERS = ("builtin", "fast-downward")
_MAX_GROUND_ATOMS = 16_000_000
# Evaluating a node takes time in proportion to the size of the task, so the default budgets are divided by that.
_SEARCH_WORK = 10_000_000_000
_SHORTENING_WORK = 20_000_000
_COST_REDUCTION_WORK = 500_000_000
_MAX_NODES = 3_000_000
# An action's search cost is its integer cost times this, plus 1, so that the shorter of two equally cheap plans wins.
_COST_WEIGHT = 1024
_MAX_ACTION_COST = 10**9
_LARGE_TASK = 50_000
_ADVICE = "try --planner fast-downward"


def plan(domain: Domain, problem: Problem, planner: str = "builtin", most_nodes: int | None = None) -> PlannerOutcome:
    """Find a short plan: for a small problem, the shortest, or the cheapest if it minimizes `total-cost`.

    Args:
        domain: The domain. The plan does not depend on the order of its declarations, or those of `problem`.
        problem: The objects, the initial state and the goal.
        planner: One of `PLANNERS`.
        most_nodes: The search budget in states. It shrinks in proportion for a very large task.

    Returns:
        The status, and the plan if that is `ok`.

    Raises:
        InputError: If `planner` is unknown, or `problem` uses a name that is not declared.
    """
    if planner not in PLANNERS:
        raise InputError(f"unknown planner {quote_text(planner)}: choose {' or '.join(PLANNERS)}")
    domain, problem = _sort_declarations(domain, problem)
    grounded = _ground_problem(domain, problem)
    if isinstance(grounded, PlannerOutcome) and grounded.status == "no_plan":
        return grounded
    if planner == "fast-downward":
        return plan_with_downward(domain, problem)
    if isinstance(grounded, PlannerOutcome):
        return grounded
    found = grounded.find_plan(grounded.state, most_nodes)
    if found.plan is not None:
        return PlannerOutcome("ok", None, grounded.decode_actions(found.plan), found.nodes)
    if found.exhausted:
        reason = "no plan exists: no state within reach meets the whole goal"
        return PlannerOutcome("no_plan", reason, nodes=found.nodes)
    return PlannerOutcome("gave_up", f"gave up after {found.nodes:,} states: {_ADVICE}", nodes=found.nodes)


def plans(
    domain: Domain, problem: Problem, most_plans: int, most_nodes: int | None = None
) -> Iterator[tuple[Action, ...]]:
    """Enumerate distinct plans. Each after the first is the cheapest found that branches off an earlier one.

    Args:
        domain: The domain.
        problem: The objects, the initial state and the goal.
        most_plans: The maximum number of plans.
        most_nodes: The budget in states of the search for the first plan.

    Yields:
        The actions of each plan.
    """
    grounded = _ground_problem(*_sort_declarations(domain, problem))
    if not isinstance(grounded, PlannerOutcome):
        yield from map(grounded.decode_actions, itertools.islice(grounded.enumerate_plans(most_nodes), most_plans))


def _sort_declarations(domain: Domain, problem: Problem) -> tuple[Domain, Problem]:
    """Sort by name everything whose order breaks ties between plans."""
    domain = replace(
        domain,
        predicates=dict(sorted(domain.predicates.items())),
        constants=dict(sorted(domain.constants.items())),
        operators=tuple(sorted(domain.operators, key=lambda operator: operator.name)),
    )
    return domain, replace(problem, objects=dict(sorted(problem.objects.items())))


class _GroundProblem:
    """The reachable actions, over the reachable atoms."""

    def __init__(self, grounded: GroundTask, names: Sequence[str], operators: Sequence[tuple[Operator, list[str]]]):
        self._names, self._operators = names, operators
        full_task = index_task(grounded.starts, grounded.atoms, len(grounded.keys))
        live_atoms, live_actions = find_reachable(full_task, grounded.state)
        self.unreachable = set(grounded.keys[~live_atoms].tolist())
        live_actions[0] = True
        sizes = np.diff(grounded.starts)
        parts = np.repeat(np.arange(len(sizes)), sizes)
        # An atom that is in no condition would only distinguish equivalent states.
        conditions = grounded.atoms[live_actions[parts // PARTS] & (parts % PARTS < ADDS)]
        live_atoms &= np.bincount(conditions, minlength=len(live_atoms)) > 0
        kept = live_actions[parts // PARTS] & live_atoms[grounded.atoms]
        sizes = np.bincount(parts[kept], minlength=len(sizes)).reshape(-1, PARTS)[live_actions]
        atoms = (np.cumsum(live_atoms) - 1)[grounded.atoms[kept]]
        self._task = index_task(np.concatenate([[0], np.cumsum(sizes)]), atoms, int(live_atoms.sum()))
        self._bindings = grounded.bindings[live_actions]
        true = np.unpackbits(grounded.state.view(np.uint8), bitorder="little")[: len(live_atoms)][live_atoms]
        self.state = np.packbits(np.pad(true, (0, 64 - len(true) % 64)), bitorder="little").view(np.int64)
        self._weighted_task, self._improvement_work = self._task, _SHORTENING_WORK

    def use_action_costs(self, domain: Domain, problem: Problem) -> None:
        """Rank plans by `total-cost`. The first plan is still found with unit costs, which is faster."""
        operators = {operator.name: operator for operator in domain.operators}
        actions = self.decode_actions(range(1, len(self._bindings)))
        costs = [operators[name].compute_cost(arguments, problem.values) for name, arguments in actions]
        weights = _COST_WEIGHT * np.array([0, *scale_to_integers(costs, _MAX_ACTION_COST)], np.int64) + 1
        self._weighted_task, self._improvement_work = self._task._replace(costs=weights), _COST_REDUCTION_WORK

    def _compute_cost(self, actions: Sequence[int]) -> int:
        return int(self._weighted_task.costs[list(actions)].sum())

    def decode_actions(self, indices: Sequence[int]) -> tuple[Action, ...]:
        actions = []
        for index, *objects in self._bindings[list(indices)].tolist():
            operator, terms = self._operators[index]
            arguments = tuple(self._names[objects[terms.index(variable)]] for variable in operator.parameters)
            actions.append(Action(operator.name, arguments))
        return tuple(actions)

    def find_plan(self, state: Integers, max_nodes: int | None, barred: tuple[int, ...] = ()) -> PlanSearchResult:
        size = len(self._task.atoms) + 100
        budget = min(_SEARCH_WORK // size, _MAX_NODES)
        if max_nodes is not None:
            budget = max_nodes * _LARGE_TASK // max(size, _LARGE_TASK)
        found = search_plan(self._task, state, budget, barred=barred)
        if not found.plan:
            return found
        best, nodes = self._remove_redundant_actions(state, found.plan, barred), found.nodes
        limit = nodes + min(budget, self._improvement_work // size)
        while found.plan and nodes < limit:
            bound = self._compute_cost(best)
            found = search_plan(self._weighted_task, state, limit - nodes, cheaper_than=bound, barred=barred)
            best = self._remove_redundant_actions(state, found.plan, barred) if found.plan else best
            nodes += found.nodes
        return PlanSearchResult(best, False, nodes)

    def enumerate_plans(self, max_nodes: int | None) -> Iterator[tuple[int, ...]]:
        """Use Lawler's method: a plan represents all that share its first `fixed` actions and avoid `barred` next."""
        first = self.find_plan(self.state, max_nodes)
        queue: list[tuple[int, tuple[int, ...], int, tuple[int, ...]]] = []
        if first.plan is not None:
            queue.append((self._compute_cost(first.plan), first.plan, 0, ()))
        while queue:
            _, actions, fixed, barred = heapq.heappop(queue)
            yield actions
            state = self.state.copy()
            for index, action in enumerate(actions):
                if index >= fixed:
                    avoided = (*barred, action) if index == fixed else (action,)
                    if rest := self.find_plan(state, 1000 + 2 * first.nodes, avoided).plan:
                        branch = actions[:index] + rest
                        heapq.heappush(queue, (self._compute_cost(branch), branch, index, avoided))
                apply_action(self._task.starts, self._task.atoms, action, state, state)

    def _remove_redundant_actions(
        self, start: Integers, actions: tuple[int, ...], barred: tuple[int, ...]
    ) -> tuple[int, ...]:
        """Drop each action, with the later ones that are then inapplicable, if the goal still holds."""
        starts, atoms = self._task.starts, self._task.atoms
        before, index = start.copy(), 1 if barred else 0
        if barred:
            apply_action(starts, atoms, actions[0], before, before)
        while index < len(actions) <= 1000:
            state, rest = before.copy(), []
            for action in actions[index + 1 :]:
                if is_applicable(starts, atoms, action, state):
                    apply_action(starts, atoms, action, state, state)
                    rest.append(action)
            if is_applicable(starts, atoms, 0, state):
                actions = (*actions[:index], *rest)
            else:
                apply_action(starts, atoms, actions[index], before, before)
                index += 1
        return actions


def _ground_problem(domain: Domain, problem: Problem) -> _GroundProblem | PlannerOutcome:
    objects = {**domain.constants, **problem.objects}
    check_atom_names(problem, domain)
    domain, problem = require_defined_costs(domain, problem)
    object_ids = {name: index for index, name in enumerate(objects)}
    encoder = AtomEncoder({**domain.predicates, EQUALS: (ROOT_TYPE, ROOT_TYPE)}, len(objects))
    added = {atom.predicate for operator in domain.operators for atom in operator.adds}
    deleted = {atom.predicate for operator in domain.operators for atom in operator.deletes}
    operators = [(operator, _order_terms(operator, added)) for operator in domain.operators]

    # One row of choices for each type, and one for each constant.
    kinds = list(dict.fromkeys(kind for operator in domain.operators for kind in operator.parameters.values()))
    ancestries = [list_ancestors(kind, domain.types) for kind in objects.values()]
    choices = [[kind in ancestors for ancestors in ancestries] for kind in kinds]
    choices += [[name == constant for name in objects] for constant in domain.constants]
    constant_rows = {constant: row for row, constant in enumerate(domain.constants, len(kinds))}
    term_rows = [
        [kinds.index(op.parameters[term]) if term in op.parameters else constant_rows[term] for term in terms]
        for op, terms in operators
    ]
    literals = [_pack_literals(operator, terms, encoder, added, deleted) for operator, terms in operators]
    schemas = grounding.pack_schemas([0] * len(operators), term_rows, literals)
    packed = PackedProblem(
        np.array(choices, np.bool_).reshape(len(choices), len(objects)),
        grounding.pack_calls([(0, [])]),
        encoder.encode_atoms([*problem.initial, *(Atom(EQUALS, (name, name)) for name in objects)], object_ids),
        encoder.encode_atoms(problem.goal, object_ids),
        encoder.encode_atoms(problem.forbidden, object_ids),
    )
    grounded = grounding.ground_task(schemas, packed, encoder.base, _MAX_GROUND_ATOMS)
    if grounded is None or len(grounded.bindings) > MAX_ACTIONS:
        return PlannerOutcome("gave_up", f"gave up: the problem has too many ground actions: {_ADVICE}")
    result = _GroundProblem(grounded, list(objects), operators)
    for atom in sorted(problem.goal):
        if encoder.encode_atoms([atom], object_ids)[0] in result.unreachable:
            cause = "can reach it from this state" if atom.predicate in added else f"makes {atom.predicate} true"
            return PlannerOutcome("no_plan", f"no plan exists: the goal needs {atom}, and no operator {cause}")
    for atom in sorted(problem.forbidden & problem.initial):
        if atom.predicate not in deleted:
            reason = f"no plan exists: the goal needs {atom} to be false, and no operator makes it so"
            return PlannerOutcome("no_plan", reason)
    if has_cost_metric(domain, problem):
        result.use_action_costs(domain, problem)
    return result


def _pack_literals(
    operator: Operator, terms: Sequence[str], encoder: AtomEncoder, added: Collection[str], deleted: Collection[str]
) -> list[list[int]]:
    rows = []
    for part, atoms in enumerate((operator.preconditions, operator.forbidden, operator.adds, operator.deletes)):
        for name, arguments in sorted(atoms):
            is_tested = part < ADDS and name not in (added if part == NEEDS else deleted)
            positions, changes = [terms.index(term) for term in arguments], name in added or name in deleted
            rows.append(grounding.pack_literal(part, encoder.predicates[name], positions, is_tested, changes))
    return rows


def _order_terms(operator: Operator, added: Collection[str]) -> list[str]:
    """Return the constants of `operator`, then its variables in an order that lets static preconditions prune early."""
    atoms = operator.preconditions | operator.forbidden | operator.adds | operator.deletes
    order = sorted({term for atom in atoms for term in atom.arguments} - operator.parameters.keys())
    tests = [set(atom.arguments) for atom in operator.preconditions if atom.predicate not in added]

    def rank_variable(variable: str) -> tuple[int, int, int]:
        relevant = [test for test in tests if variable in test]
        completed = sum(len(test) ** 2 for test in relevant if test <= {*order, variable})
        return completed, sum(not test.isdisjoint(order) for test in relevant), len(relevant)

    while unbound := [variable for variable in operator.parameters if variable not in order]:
        order.append(max(unbound, key=rank_variable))
    return order
