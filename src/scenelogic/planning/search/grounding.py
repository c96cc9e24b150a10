"""Compiled grounding of operators.

Objects and predicates are numbered, and an atom's key has those numbers as the digits of one integer.
"""

from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from scenelogic.errors import InputError
from scenelogic.formats.symbols import Atom
from scenelogic.planning.search.bitsets import NEEDS, PARTS, Integers, intern_row, make_hash_table

# The columns of a literal's row. Its arguments follow, as positions among the operator's terms.
_PART, _PREDICATE, _TEST_AT, _KEPT, _ARITY, _ARGUMENTS = range(6)
# The columns of an operator's row and of a call's. Each term's row index in `choices` follows.
_SKILL, _TERMS, _LITERALS, _CHOICES = range(4)
_MAX_TRIES = 2_000_000_000


class AtomEncoder:
    """Encodes atoms as integer keys."""

    def __init__(self, predicates: Mapping[str, Sized], objects: int) -> None:
        self.predicates = {name: number for number, name in enumerate(predicates)}
        arity = max(map(len, predicates.values()), default=0)
        self.base = max(objects, len(predicates), 2)
        if self.base ** (arity + 1) >= 2**63:
            raise InputError(f"{objects:,} objects are too many for a predicate of {arity} arguments")

    def encode(self, predicate: int, objects: Sequence[int]) -> int:
        return predicate + sum(number * int(self.base**power) for power, number in enumerate(objects, 1))

    def encode_atoms(self, atoms: Iterable[Atom], objects: Mapping[str, int]) -> Integers:
        """Return the keys of `atoms` in ascending order."""
        keys = [self.encode(self.predicates[name], [objects[term] for term in arguments]) for name, arguments in atoms]
        return np.array(sorted(keys), np.int64)


class Schemas(NamedTuple):
    """Operators as arrays."""

    operators: Integers
    literals: Integers


class PackedProblem(NamedTuple):
    """A problem as arrays.

    Each row of `choices` is a mask of objects. Each row of `calls` names a skill, and restricts the first terms of its
    operators. The other fields hold atom keys.
    """

    choices: NDArray[np.bool_]
    calls: Integers
    initial: Integers
    goal: Integers
    forbidden: Integers


class GroundTask(NamedTuple):
    """A task in the layout of `bitsets`. Action 0 is the goal: its conditions, with no effects.

    A row of `bindings` is an action's operator and then its objects. `state` is the initial state.
    """

    starts: Integers
    atoms: Integers
    state: Integers
    bindings: Integers
    keys: Integers


def pack_literal(part: int, predicate: int, positions: Sequence[int], is_tested: bool, changes: bool) -> list[int]:
    """A condition that `is_tested` must hold initially. It is then dropped unless its predicate `changes`."""
    test_at = max(positions) if is_tested and positions else -1
    return [part, predicate, test_at, changes or not positions, len(positions), *positions]


def pack_schemas(skills: Sequence[int], choices: Sequence[list[int]], literals: Sequence[list[list[int]]]) -> Schemas:
    """Each argument has one entry per operator. An operator's `literals` are sorted by part."""
    triples = zip(skills, choices, literals, strict=True)
    operators = [[skill, len(terms), len(rows), *terms] for skill, terms, rows in triples]
    return Schemas(_pad_rows(operators, _CHOICES), _pad_rows([row for rows in literals for row in rows], _ARGUMENTS))


def pack_calls(calls: Sequence[tuple[int, Sequence[int]]]) -> Integers:
    """Pack pairs of a skill and its terms' row indices in `choices`."""
    return _pad_rows([[skill, len(rows), 0, *rows] for skill, rows in calls], _CHOICES)


def _pad_rows(rows: Sequence[list[int]], min_width: int) -> Integers:
    width = max(map(len, rows), default=min_width)
    return np.array([row + [0] * (width - len(row)) for row in rows], np.int64).reshape(-1, width)


def ground_task(schemas: Schemas, problem: PackedProblem, base: int, max_atoms: int) -> GroundTask | None:
    """Return None if the ground actions would hold more than `max_atoms` atom references in total."""
    capacity = 1024 + len(problem.goal) + len(problem.forbidden)
    while True:
        starts, atoms, keys = (np.empty(size, np.int64) for size in (PARTS * capacity + 1, capacity, capacity))
        bindings = np.zeros((capacity, 1 + schemas.operators.shape[1] - _CHOICES), np.int64)
        actions = _enumerate_actions(*schemas, *problem, base, starts, atoms, bindings)
        if actions > 0:
            starts = starts[: PARTS * actions + 1]
            atoms = atoms[: starts[-1]]
            state, count = _number_atoms(atoms, problem.initial, keys.reshape(-1, 1), make_hash_table(len(atoms)))
            return GroundTask(starts, atoms, state, bindings[:actions], keys[:count])
        if actions < 0 or capacity >= max_atoms:
            return None
        capacity = min(16 * capacity, max_atoms)


@njit(cache=True)
def _encode_literal(literals: Integers, row: int, binding: Integers, base: int) -> int:
    key = 0
    for position in range(literals[row, _ARITY] - 1, -1, -1):
        key = (key + binding[literals[row, _ARGUMENTS + position]]) * base
    return int(key + literals[row, _PREDICATE])


@njit(cache=True)
def _has_key(sorted_keys: Integers, key: int) -> bool:
    low, high = 0, len(sorted_keys)
    while low < high:
        middle = (low + high) >> 1
        if sorted_keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low < len(sorted_keys) and sorted_keys[low] == key


@njit(cache=True)
def _enumerate_actions(
    operators: Integers,
    literals: Integers,
    choices: NDArray[np.bool_],
    calls: Integers,
    initial: Integers,
    goal: Integers,
    forbidden: Integers,
    base: int,
    starts: Integers,
    atoms: Integers,
    bindings: Integers,
) -> int:
    """Fill `starts`, `atoms` and `bindings`. Return the action count, 0 if they are full, or -1 after `_MAX_TRIES`."""
    used = len(goal) + len(forbidden)
    for offset in range(used):
        atoms[offset] = goal[offset] if offset < len(goal) else forbidden[offset - len(goal)]
    starts[0], starts[1], starts[2], starts[3], starts[4] = 0, len(goal), used, used, used
    actions, tries, last_row = 1, 0, 0
    binding = np.empty(operators.shape[1], np.int64)
    for operator in range(len(operators)):
        terms = operators[operator, _TERMS]
        first_row, last_row = last_row, last_row + operators[operator, _LITERALS]
        for call in range(len(calls)):
            depth = 0 if calls[call, _SKILL] == operators[operator, _SKILL] else -1
            binding[0] = -1
            while depth >= 0:
                if depth == terms:
                    if actions == len(bindings) or used + last_row - first_row > len(atoms):
                        return 0
                    row = first_row
                    for part in range(PARTS):
                        while row < last_row and literals[row, _PART] == part:
                            if literals[row, _KEPT]:
                                atoms[used] = _encode_literal(literals, row, binding, base)
                                used += 1
                            row += 1
                        starts[PARTS * actions + part + 1] = used
                    bindings[actions, 0] = operator
                    for term in range(terms):
                        bindings[actions, term + 1] = binding[term]
                    actions += 1
                    depth -= 1
                    continue
                binding[depth] += 1
                tries += 1
                if tries > _MAX_TRIES:
                    return -1
                if binding[depth] == choices.shape[1]:
                    depth -= 1
                    continue
                fits = choices[operators[operator, _CHOICES + depth], binding[depth]]
                if fits and depth < calls[call, _TERMS]:
                    fits = choices[calls[call, _CHOICES + depth], binding[depth]]
                row = first_row
                while fits and row < last_row:
                    if literals[row, _TEST_AT] == depth:
                        is_true = _has_key(initial, _encode_literal(literals, row, binding, base))
                        fits = is_true == (literals[row, _PART] == NEEDS)
                    row += 1
                if fits:
                    depth += 1
                    binding[depth] = -1
    return actions


@njit(cache=True)
def _number_atoms(atoms: Integers, initial: Integers, keys: Integers, table: NDArray[np.int32]) -> tuple[Integers, int]:
    """Replace the keys in `atoms` by consecutive indices. Return the initial state and the atom count."""
    count = np.int64(0)
    for offset in range(len(atoms)):
        keys[count, 0] = atoms[offset]
        atoms[offset] = intern_row(table, keys, count)
        count += atoms[offset] == count
    state = np.zeros(count // 64 + 1, np.int64)
    for atom in range(count):
        if _has_key(initial, keys[atom, 0]):
            state[atom >> 6] |= 1 << (atom & 63)
    return state, int(count)
