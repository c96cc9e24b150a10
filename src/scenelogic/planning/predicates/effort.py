"""Planning effort: how many plans a set of predicates allows that are no longer than the demonstrated one.

Good predicates allow few such plans, all of them valid. Poor ones allow plans that skip a step, take steps in an
impossible order, or use the wrong tool. Only skill calls like the demonstration's are grounded, which keeps the count
small enough to be exact.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from numba import njit
from numpy.typing import NDArray

from scenelogic.formats.symbols import Trace, list_ancestors
from scenelogic.planning.operators.denoising import DenoisedPredicate
from scenelogic.planning.operators.induction import LiftedLiteral, OperatorGroup
from scenelogic.planning.search import bitsets, grounding
from scenelogic.planning.search.bitsets import ADDS, DELETES, NEEDS, PARTS, Integers, intern_row, is_applicable
from scenelogic.planning.search.grounding import PackedProblem, Schemas

_SKIPPED_STEP_COST = 3.0
_MAX_GROUND_ATOMS = 20_000
_EDGES_PER_NODE = 16


class EffortEstimator:
    """Effort is the logarithm of the plan count, plus a cost for each step that the shortest plan skips."""

    def __init__(
        self, traces: Sequence[Trace], predicates: Sequence[DenoisedPredicate], types: Mapping[str, str], max_nodes: int
    ) -> None:
        self._traces, self._max_nodes = traces, max_nodes
        signatures = {predicate.chosen.name: predicate.chosen.types for predicate in predicates}
        self._encoder = grounding.AtomEncoder(signatures, max(len(trace.objects) for trace in traces))
        calls = (action for trace in traces for action in trace.actions)
        self._skills = list(dict.fromkeys((name, len(arguments)) for name, arguments in calls))
        used = (kind for trace in traces for kind in trace.objects.values())
        self._kinds = list(dict.fromkeys(ancestor for kind in used for ancestor in list_ancestors(kind, types)))
        object_ids = [{name: index for index, name in enumerate(trace.objects)} for trace in traces]
        initial: list[list[int]] = [[] for _ in traces]
        for predicate, denoised in enumerate(predicates):
            for row in np.flatnonzero(denoised.truth[:, 0]).tolist():
                trace, arguments = denoised.layout.rows[row]
                ids = [object_ids[trace][term] for term in arguments]
                initial[trace].append(self._encoder.encode(predicate, ids))
        self._problems = list(map(partial(self._pack_problem, types=types), traces, object_ids, initial, strict=True))

    def pack_operators(
        self, groups: Sequence[OperatorGroup], preconditions: Sequence[Sequence[LiftedLiteral]]
    ) -> Schemas:
        changing = {effect.predicate for group in groups for effect in group.schema.effects}
        skills, choices, literals = [], [], []
        for group, conditions in zip(groups, preconditions, strict=True):
            if group.schema.effects:
                parts = [(NEEDS, literal) for literal in conditions]
                parts += sorted((ADDS if literal.value else DELETES, literal) for literal in group.schema.effects)
                skills.append(self._skills.index((group.schema.skill, group.schema.arity)))
                choices.append([self._kinds.index(kind) for kind in group.types])
                rows = [
                    grounding.pack_literal(part, predicate, positions, predicate not in changing, predicate in changing)
                    for part, (predicate, _, positions) in parts
                ]
                literals.append(rows)
        return grounding.pack_schemas(skills, choices, literals)

    def estimate_effort(self, schemas: Schemas, trace: int) -> float | None:
        """Return None if `schemas` rule out even the demonstrated plan, as a wrong label can."""
        length = len(self._traces[trace].actions)
        task = grounding.ground_task(schemas, self._problems[trace], self._encoder.base, _MAX_GROUND_ATOMS)
        if task is None:
            return length * (_SKIPPED_STEP_COST + math.log(_MAX_GROUND_ATOMS))
        states = np.empty((self._max_nodes + 1, len(task.state)), np.int64)
        states[0] = task.state
        table = bitsets.make_hash_table(self._max_nodes)
        plan_count, shortest = _count_plans(task.starts, task.atoms, states, table, length)
        return math.log(plan_count) + _SKIPPED_STEP_COST * (length - shortest) if plan_count else None

    def _pack_problem(
        self, trace: Trace, object_ids: Mapping[str, int], initial: list[int], types: Mapping[str, str]
    ) -> PackedProblem:
        """Pack `trace`. A call may swap any argument for an object of the same type that is not in the goal."""
        named = {term for atom in trace.goal for term in atom.arguments}
        choices = [
            tuple(kind in list_ancestors(other, types) for other in trace.objects.values()) for kind in self._kinds
        ]
        choice_rows = {}
        for term, kind in trace.objects.items():
            allowed = tuple(
                name == term or (trace.objects[name] == kind and name not in named) for name in trace.objects
            )
            choices += [] if allowed in choices else [allowed]
            choice_rows[term] = choices.index(allowed)
        calls = dict.fromkeys(
            (self._skills.index((name, len(arguments))), tuple(choice_rows[term] for term in arguments))
            for name, arguments in trace.actions
        )
        goal = self._encoder.encode_atoms(trace.goal, object_ids)
        state, forbidden = np.array(sorted(initial), np.int64), np.empty(0, np.int64)
        return PackedProblem(np.array(choices, np.bool_), grounding.pack_calls(list(calls)), state, goal, forbidden)


@njit(cache=True)
def _count_plans(
    starts: Integers, atoms: Integers, states: Integers, table: NDArray[np.int32], length: int
) -> tuple[float, int]:
    """Return the number of plans of at most `length` steps, and the length of the shortest.

    If `states` fills up first, the count is extrapolated from the branching factor so far.
    """
    capacity = len(states) - 1
    edges, first_edge = np.empty(_EDGES_PER_NODE * capacity, np.int64), np.empty(capacity + 1, np.int64)
    paths, next_paths = np.empty(capacity), np.empty(capacity)
    intern_row(table, states, np.int64(0))
    node_count, expanded, edge_count = np.int64(1), 0, 0
    first_edge[0], paths[0], next_paths[0] = 0, 1.0, 0.0
    plans, shortest = 0.0, length
    for depth in range(length + 1):
        known, unfinished = int(node_count), 0.0
        for node in range(known):
            if paths[node] > 0 and is_applicable(starts, atoms, np.int64(0), states[node]):
                plans += paths[node]
                paths[node], shortest = 0.0, min(shortest, depth)
            unfinished += paths[node]
        if depth == length:
            break
        for node in range(expanded, known):
            for action in range(1, len(starts) // PARTS if paths[node] > 0 else 0):
                if is_applicable(starts, atoms, action, states[node]):
                    if node_count == capacity or edge_count == len(edges):
                        return plans + max(unfinished, 2.0) ** (length / max(depth, 1)), shortest
                    bitsets.apply_action(starts, atoms, action, states[node], states[node_count])
                    edges[edge_count] = intern_row(table, states, node_count)
                    if edges[edge_count] == node_count:
                        next_paths[node_count] = 0.0
                        node_count += 1
                    edge_count += edges[edge_count] != node
            first_edge[node + 1] = edge_count
        expanded = known
        for node in range(known):
            for edge in range(first_edge[node], first_edge[node + 1]):
                next_paths[edges[edge]] += paths[node]
        for node in range(node_count):
            paths[node], next_paths[node] = next_paths[node], 0.0
    return plans, shortest
