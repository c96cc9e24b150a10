"""Batches of boards, with the memory that frames do not show. All of it follows from the frames seen so far."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scenelogic.prediction.rewriting.layers import EDGE, EMPTY, Codes

MAX_AGE = 15
MEMORY = ("previous", "beneath", "age", "carried", "since", "step")


@dataclass(frozen=True)
class Traits:
    """How the kinds of object behave in the training episodes.

    A `mobile` object enters empty cells, and may cover the others. A `portable` one never moves, but vanishes, as a
    key does when it is picked up. `always_present` lists the portable objects in nearly every first frame. `covered`
    is, for each cell, the object that is usually beneath a mobile one in a first frame. A `terminal` (terrain, object)
    pair occurs only in last frames.
    """

    mobile: tuple[int, ...]
    portable: tuple[int, ...]
    always_present: tuple[int, ...]
    covered: tuple[int, ...]
    terminal: tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class Boards:
    """The first five arrays are (board, row, column).

    `previous` is the last step's `objects`, `beneath` the last object in the cell that is not mobile, and `age` the
    steps since the cell changed. `carried` is the portable object that last vanished, until one reappears. `since` is
    (board, kind): the steps since the number of that kind rose. `step` counts from the first frame.
    """

    objects: Codes
    terrain: Codes
    previous: Codes
    beneath: Codes
    age: Codes
    carried: Codes
    since: Codes
    step: NDArray[np.int32]

    @classmethod
    def from_first_frames(cls, objects: Codes, terrain: Codes, traits: Traits, object_count: int) -> Boards:
        beneath = np.where(np.isin(objects, traits.mobile), np.reshape(traits.covered, objects.shape[1:]), objects)
        carried = np.zeros(len(objects), np.uint8)
        for kind in traits.always_present:
            carried[~(objects == kind).any(axis=(1, 2))] = kind
        since = np.full((len(objects), object_count), MAX_AGE, np.uint8)
        step = np.zeros(len(objects), np.int32)
        return cls(objects, terrain, objects, beneath.astype(np.uint8), np.zeros_like(objects), carried, since, step)

    @classmethod
    def concatenate(cls, batches: Sequence[Boards]) -> Boards:
        return cls(*(np.concatenate([getattr(batch, field.name) for batch in batches]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.objects)

    def __getitem__(self, rows: Any) -> Boards:
        return Boards(*(getattr(self, field.name)[rows] for field in fields(self)))

    def advance(self, objects: Codes, traits: Traits, memory: Collection[str] = MEMORY) -> Boards:
        """Return the boards one step later, when they show `objects`. Only the arrays in `memory` are updated."""
        updates: dict[str, Any] = {"objects": objects, "previous": self.objects, "step": self.step + 1}
        if "beneath" in memory:
            updates["beneath"] = np.where(make_mask(traits.mobile).take(objects), self.beneath, objects)
        if "age" in memory:
            updates["age"] = (self.age + (self.age < MAX_AGE)) * (objects == self.objects)
        if "carried" in memory or "since" in memory:
            changes = count_changes(self.objects, objects, self.since.shape[1])
            updates["since"] = (self.since + (self.since < MAX_AGE)) * (changes <= 0)
            updates["carried"] = carried = self.carried.copy()
            for kind in traits.portable:
                carried[(changes[:, kind] > 0) & (carried == kind)] = EMPTY
                carried[changes[:, kind] < 0] = kind
        return replace(self, **updates)


def make_mask(values: Collection[int]) -> NDArray[np.bool_]:
    """Return a lookup table of whether each uint8 is in `values`."""
    mask = np.zeros(256, bool)
    mask[list(values)] = True
    return mask


def count_changes(before: Codes, after: Codes, object_count: int) -> NDArray[np.intp]:
    """Return (board, kind): the change in the number of objects of each kind."""
    cells = np.flatnonzero(before != after)
    bases, size = cells // before[0].size * object_count, len(before) * object_count
    gains, losses = (np.bincount(bases + boards.ravel()[cells], minlength=size) for boards in (after, before))
    return (gains - losses).reshape(-1, object_count)


def find_traits(runs: Sequence[tuple[Codes, Codes]], object_count: int) -> Traits:
    """Return the traits of the objects in `runs`: the (frame, row, column) objects and terrain of each episode."""
    arrivals, entries = np.zeros((2, object_count))
    for objects, _ in runs:
        is_changed = objects[1:] != objects[:-1]
        was_empty = np.logical_or.accumulate(objects[:-1] == EMPTY, axis=0)
        arrivals += np.bincount(objects[1:][is_changed], minlength=object_count)
        entries += np.bincount(objects[1:][is_changed & was_empty], minlength=object_count)
    is_mobile = entries > 0.1 * arrivals
    is_mobile[[EMPTY, EDGE]] = False

    shape = runs[0][0].shape[1:]
    revealed = np.zeros((*shape, object_count))
    for objects, _ in runs:
        uncovered = np.take_along_axis(objects, (~is_mobile[objects]).argmax(axis=0)[None], axis=0)[0]
        # A cell that shows an object from the start is weaker evidence than one that uncovers it.
        revealed[*np.indices(shape), uncovered] += ~is_mobile[uncovered] * np.where(is_mobile[objects[0]], 1, 1e-6)
    revealed[..., EMPTY] += 0.5

    before, after = (np.concatenate([objects[part] for objects, _ in runs]) for part in (slice(-1), slice(1, None)))
    on_floor = np.concatenate([terrain[1:] for _, terrain in runs]) == 0
    changes = count_changes(before, after, object_count)
    # An object that turns, or that becomes another one, is not picked up. Nor is a door that opens.
    is_lost = (changes < 0) & (changes[:, EDGE:].max(axis=1, keepdims=True) <= 0)
    is_lost &= count_changes(before * on_floor, after * on_floor, object_count) < 0
    departures = np.bincount(before[before != after], minlength=object_count)
    portable = [kind for kind in range(EDGE + 1, object_count) if is_lost[:, kind].sum() > 0.8 * departures[kind]]
    firsts = np.stack([objects[0] for objects, _ in runs])
    always_present = [kind for kind in portable if (firsts == kind).any(axis=(1, 2)).mean() > 0.95]

    continuing, final = np.zeros((2, 256, object_count), int)
    for objects, terrain in runs:
        continuing[terrain[:-1], objects[:-1]] = 1
        final[terrain[-1], objects[-1]] += 1
    # A terrain is terminal for every mobile object, if none was ever seen to continue from it.
    is_final = (final[:, is_mobile].sum(axis=1) >= 2) & ~continuing[:, is_mobile].any(axis=1)
    terminal = np.argwhere((final >= 3) & (continuing == 0) | is_final[:, None] & is_mobile)
    return Traits(
        tuple(np.flatnonzero(is_mobile).tolist()),
        tuple(portable),
        tuple(always_present),
        tuple(revealed.argmax(axis=-1).ravel().tolist()),
        tuple((terrain, kind) for terrain, kind in terminal.tolist()),
    )
