"""Best-first search over bit sets, guided by relaxed plans, in compiled code."""

import heapq
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from scenelogic.planning.search import bitsets
from scenelogic.planning.search.bitsets import ADDS, DELETES, FORBIDS, PARTS, Integers, is_applicable, is_set

# A queue entry is one integer: a priority, a node, and the action to take from it.
_ACTION_BITS, _NODE_BITS = 23, 23
MAX_ACTIONS, MAX_NODES = 2**_ACTION_BITS, 2**_NODE_BITS - 1
_MAX_PRIORITY = 2**17 - 1
_MAX_ENTRIES = 60_000_000
_MAX_STATE_WORDS = 2**27
_NOVELTY_CLASSES = 1021
_UNREACHED = 2**60
_MAX_ATOM_COST = 2**50
_ALL, _PREFERRED, _NOVEL = range(3)
_BOOST = 1000
_EXHAUSTED, _OVER_BUDGET = -1, -2


class SearchTask(NamedTuple):
    """A ground task in the layout of `bitsets`, with action 0 as its goal.

    `users` lists the actions that require each atom. An extra atom, always true, is the precondition of those that have
    no other. `costs` holds a positive cost for each action.
    """

    starts: Integers
    atoms: Integers
    precondition_counts: Integers
    user_starts: Integers
    users: Integers
    costs: Integers


class PlanSearchResult(NamedTuple):
    """If `plan` is None, `exhausted` says whether the search proved that none exists."""

    plan: tuple[int, ...] | None
    exhausted: bool
    nodes: int


def index_task(starts: Integers, atoms: Integers, atom_count: int) -> SearchTask:
    sizes = np.diff(starts)
    owners, parts = np.divmod(np.repeat(np.arange(len(sizes)), sizes), PARTS)
    counts = sizes[::PARTS]
    free = np.flatnonzero(counts == 0)
    needed = np.concatenate([atoms[parts == 0], np.full(len(free), atom_count)])
    users = np.concatenate([owners[parts == 0], free])[np.argsort(needed, kind="stable")]
    user_starts = np.concatenate([[0], np.cumsum(np.bincount(needed, minlength=atom_count + 1))])
    return SearchTask(starts, atoms, np.maximum(counts, 1), user_starts, users, np.ones(len(counts), np.int64))


def find_reachable(task: SearchTask, state: Integers) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return masks of the atoms and actions that are reachable in the delete relaxation."""
    by_atom, by_action = _allocate_scratch(task)
    _explore_relaxation(task, state, by_atom, by_action, False)
    return by_atom[0, :-1] < _UNREACHED, by_action[0] == 0


def search_plan(
    task: SearchTask, state: Integers, max_nodes: int, *, cheaper_than: int | None = None, barred: tuple[int, ...] = ()
) -> PlanSearchResult:
    """Search greedily, or for a plan `cheaper_than` a cost. The plan's first action is not in `barred`."""
    max_nodes = max(1, min(max_nodes, MAX_NODES, _MAX_STATE_WORDS // len(state)))
    states, history = np.empty((max_nodes + 1, len(state)), np.int64), np.empty((max_nodes + 1, 3), np.int64)
    states[0] = state
    is_barred = np.zeros(len(task.precondition_counts), np.bool_)
    is_barred[list(barred)] = True
    seen = np.zeros((_NOVELTY_CLASSES, len(state)), np.int64)
    bound = -1 if cheaper_than is None else cheaper_than
    table = bitsets.make_hash_table(max_nodes)
    node, nodes = _search_best_first(task, states, history, table, *_allocate_scratch(task), seen, is_barred, bound)
    if node < 0:
        return PlanSearchResult(None, node == _EXHAUSTED, nodes)
    plan = []
    while node:
        node, action, _ = history[node].tolist()
        plan.append(action)
    return PlanSearchResult(tuple(reversed(plan)), False, nodes)


def _allocate_scratch(task: SearchTask) -> tuple[Integers, Integers]:
    return np.empty((3, len(task.user_starts) - 1), np.int64), np.zeros((4, len(task.precondition_counts)), np.int64)


@njit(cache=True)
def _explore_relaxation(
    task: SearchTask, state: Integers, by_atom: Integers, by_action: Integers, stop_at_goal: bool
) -> int:
    """Compute each atom's cost and cheapest achiever, ignoring deletes. Return the number of applicable actions."""
    starts, atoms, precondition_counts, user_starts, users, costs = task
    cost, achiever, queue = by_atom[0], by_atom[1], by_atom[2]
    missing, action_cost, ready = by_action[0], by_action[1], by_action[2]
    for action in range(len(precondition_counts)):
        missing[action], action_cost[action] = precondition_counts[action], costs[action]
    queued = 0
    for atom in range(len(cost)):
        cost[atom] = _UNREACHED
        if atom == len(cost) - 1 or is_set(state, atom):
            cost[atom], queue[queued] = 0, atom
            queued += 1
    dequeued, ready_count, true_count = 0, 0, queued
    while dequeued < queued and (dequeued < true_count or missing[0] > 0 or not stop_at_goal):
        atom = queue[dequeued]
        dequeued += 1
        for use in range(user_starts[atom], user_starts[atom + 1]):
            action = users[use]
            missing[action] -= 1
            action_cost[action] += cost[atom]
            if missing[action] > 0:
                continue
            if dequeued <= true_count and action > 0:
                ready[ready_count] = action
                ready_count += 1
            new_cost = min(action_cost[action], _MAX_ATOM_COST)
            for offset in range(starts[PARTS * action + ADDS], starts[PARTS * action + DELETES]):
                added = atoms[offset]
                if cost[added] == _UNREACHED:
                    queue[queued] = added
                    queued += 1
                if new_cost < cost[added]:
                    cost[added], achiever[added] = new_cost, action
    return ready_count


@njit(cache=True)
def _mark_relaxed_plan(
    starts: Integers, atoms: Integers, costs: Integers, by_atom: Integers, marks: Integers, mark: int
) -> int:
    """After `_explore_relaxation`, mark the achievers that lead to the goal, and return their total cost."""
    cost, achiever, pending = by_atom[0], by_atom[1], by_atom[2]
    pending[0] = 0
    pending_count, total_cost = 1, 0
    while pending_count:
        pending_count -= 1
        action = pending[pending_count]
        for offset in range(starts[PARTS * action], starts[PARTS * action + FORBIDS]):
            if cost[atoms[offset]] > 0 and marks[achiever[atoms[offset]]] != mark:
                marks[achiever[atoms[offset]]] = mark
                pending[pending_count] = achiever[atoms[offset]]
                pending_count += 1
                total_cost += costs[achiever[atoms[offset]]]
    return total_cost


@njit(cache=True)
def _search_best_first(
    task: SearchTask,
    states: Integers,
    history: Integers,
    table: NDArray[np.int32],
    by_atom: Integers,
    by_action: Integers,
    seen: Integers,
    barred: NDArray[np.bool_],
    bound: int,
) -> tuple[int, int]:
    """Return the goal's node or a negative failure code, and the node count. Nodes are evaluated lazily.

    Greedy search alternates among three queues: all actions, those of the relaxed plan, and those that make an atom
    true for the first time at this heuristic value. The last escapes plateaus.
    """
    starts, atoms, costs = task.starts, task.atoms, task.costs
    queues = [[np.int64(0)], [np.int64(0)], [np.int64(0)]]
    for queue in queues:
        queue.pop()
    turns = np.zeros(3, np.int64)
    node, count, evaluated, best = np.int64(0), np.int64(1), np.int64(1), _UNREACHED
    bitsets.intern_row(table, states, node)
    history[0, 2] = 0
    min_cost = costs.min()
    # With unequal costs, the first relaxed plan to reach the goal is often not the cheapest.
    stop_at_goal = np.bool_(min_cost == costs.max())
    # Costs are divided by this to fit the priority's bits.
    priority_unit = 1 + 16 * max(bound, 0) // _MAX_PRIORITY
    while True:
        state, path_cost = states[node], history[node, 2]
        if is_applicable(starts, atoms, np.int64(0), state):
            return int(node), int(evaluated)
        ready = _explore_relaxation(task, state, by_atom, by_action, stop_at_goal)
        if by_action[0, 0] == 0 and (bound < 0 or path_cost + min_cost < bound):
            distance = _mark_relaxed_plan(starts, atoms, costs, by_atom, by_action[3], evaluated)
            if distance < best:
                best = distance
                turns[_PREFERRED] -= _BOOST
            goals_left = 0
            for offset in range(starts[FORBIDS]):
                goals_left += not is_set(state, atoms[offset])
            novelty = seen[(distance * 31 + goals_left) % _NOVELTY_CLASSES]
            for index in range(ready):
                action = by_action[2, index]
                if (node == 0 and barred[action]) or not is_applicable(starts, atoms, action, state):
                    continue
                is_preferred = by_action[3, action] == evaluated
                if bound >= 0:
                    if path_cost + costs[action] < bound:
                        priority = 2 * (path_cost + costs[action]) + 3 * (distance - is_preferred * costs[action])
                        heapq.heappush(queues[_ALL], _pack_entry(priority // priority_unit, node, action))
                    continue
                heapq.heappush(queues[_ALL], _pack_entry(distance, node, action))
                if is_preferred:
                    heapq.heappush(queues[_PREFERRED], _pack_entry(distance, node, action))
                if _record_adds(starts, atoms, action, novelty):
                    heapq.heappush(queues[_NOVEL], _pack_entry(goals_left * 256 + min(distance, 255), node, action))
        while True:
            if len(queues[_ALL]) == 0:
                return _EXHAUSTED, int(evaluated)
            if evaluated == len(states) - 1 or len(queues[_ALL]) > _MAX_ENTRIES:
                return _OVER_BUDGET, int(evaluated)
            turn = _ALL
            for other in range(1, 3):
                if len(queues[other]) > 0 and turns[other] < turns[turn]:
                    turn = other
            turns[turn] += 1
            entry = heapq.heappop(queues[turn])
            parent, action = (entry >> _ACTION_BITS) & MAX_NODES, entry & (MAX_ACTIONS - 1)
            bitsets.apply_action(starts, atoms, action, states[parent], states[count])
            node, path_cost = bitsets.intern_row(table, states, count), history[parent, 2] + costs[action]
            # The search for a cheaper plan reopens a state that it reaches by a cheaper path.
            if node == count or (bound >= 0 and path_cost < history[node, 2]):
                history[node, 0], history[node, 1], history[node, 2] = parent, action, path_cost
                break
        count += node == count
        evaluated += 1


@njit(cache=True)
def _pack_entry(priority: int, node: int, action: int) -> int:
    return (((min(priority, _MAX_PRIORITY) << _NODE_BITS) | node) << _ACTION_BITS) | action


@njit(cache=True)
def _record_adds(starts: Integers, atoms: Integers, action: int, seen: Integers) -> bool:
    """Set the add effects of `action` in `seen`, and return whether any was new."""
    is_new = False
    for offset in range(starts[PARTS * action + ADDS], starts[PARTS * action + DELETES]):
        is_new |= not is_set(seen, atoms[offset])
        seen[atoms[offset] >> 6] |= 1 << (atoms[offset] & 63)
    return is_new
