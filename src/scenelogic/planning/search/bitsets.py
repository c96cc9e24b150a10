"""Compiled primitives for grounding and search: states as bit sets, and a hash table that interns rows.

A ground task is two arrays. The atoms of part `p` of action `a` are `atoms[starts[4 * a + p] : starts[4 * a + p + 1]]`.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

type Integers = NDArray[np.int64]

NEEDS, FORBIDS, ADDS, DELETES = range(4)
PARTS = 4


@njit(cache=True)
def is_set(state: Integers, atom: int) -> bool:
    return bool((state[atom >> 6] >> (atom & 63)) & 1)


@njit(cache=True)
def is_applicable(starts: Integers, atoms: Integers, action: int, state: Integers) -> bool:
    first_forbidden = starts[PARTS * action + FORBIDS]
    for offset in range(starts[PARTS * action + NEEDS], starts[PARTS * action + ADDS]):
        if is_set(state, atoms[offset]) != (offset < first_forbidden):
            return False
    return True


@njit(cache=True)
def apply_action(starts: Integers, atoms: Integers, action: int, state: Integers, result: Integers) -> None:
    for word in range(len(state)):
        result[word] = state[word]
    for offset in range(starts[PARTS * action + DELETES], starts[PARTS * action + PARTS]):
        result[atoms[offset] >> 6] &= ~(1 << (atoms[offset] & 63))
    for offset in range(starts[PARTS * action + ADDS], starts[PARTS * action + DELETES]):
        result[atoms[offset] >> 6] |= 1 << (atoms[offset] & 63)


@njit(cache=True)
def intern_row(table: NDArray[np.int32], rows: Integers, count: int) -> int:
    """Return the index of the first row that equals `rows[count]`, which is `count` if the row is new.

    `table` starts as zeros, and its length is a power of two above the number of rows.
    """
    slot = 0
    for word in range(rows.shape[1]):
        slot = (slot ^ rows[count, word]) * 0x2545F4914F6CDD1D
        slot ^= slot >> 32
    slot = (slot * 0x2545F4914F6CDD1D) >> 32
    while True:
        slot &= len(table) - 1
        if table[slot] == 0:
            table[slot] = count + 1
            return count
        other = table[slot] - 1
        same = True
        for word in range(rows.shape[1]):
            same &= rows[other, word] == rows[count, word]
        if same:
            return int(other)
        slot += 1


def make_hash_table(rows: int) -> NDArray[np.int32]:
    return np.zeros(2 << rows.bit_length(), np.int32)
