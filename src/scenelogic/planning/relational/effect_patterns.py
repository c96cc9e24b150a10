"""Turns a test's noisy labels into a hypothesis about which skills add and delete an atom.

A context is a skill together with the positions of an atom's objects among its arguments. A pattern makes each context
keep, add or delete the atom. That fixes the atom's value in most states, and those values supervise its classifier.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from scenelogic.planning.predicates.layout import Booleans, Floats
from scenelogic.planning.relational.corpus import Corpus, Sort

type Pattern = NDArray[np.int8]

KEEP, DELETE, ADD = -1, 0, 1
_UNKNOWN = -1
# A context has an effect if the labels show it in this share of its steps, and the opposite in at most that one.
_MIN_FLIP_SHARE, _MAX_CONTRARY_SHARE = 0.3, 0.1
# A classifier must show this share of a pattern's changes.
_MIN_SHOWN_SHARE = 0.7
_MIN_EXCLUSIVE_SHARE = 0.9
# An extra partner in an exclusive relation is only an ambiguity, which the classifier resolves.
_AMBIGUITY_WEIGHT = 0.3


class CellTable:
    """The cells of the atoms over `sorts`. Each atom's states are consecutive."""

    def __init__(self, corpus: Corpus, sorts: Sequence[Sort], mask: Booleans | None = None) -> None:
        self.corpus, self.sorts = corpus, tuple(sorts)
        self._mask = corpus.find_cells(sorts) if mask is None else mask
        states, *arguments = np.nonzero(self._mask)
        order = np.lexsort((states, *arguments, corpus.demo_ids[states]))
        self.states, self.arguments = states[order], [column[order] for column in arguments]
        self.is_first = np.isin(self.states, corpus.first_states)
        # The context of a cell is that of the step before it. That of a first state has the skill -1.
        columns = [corpus.skill_ids[self.states - 1], *(corpus.positions[self.states - 1, a] for a in self.arguments)]
        dimensions = [column.max(initial=0) + 2 for column in columns]
        codes, self.context_ids = np.unique(
            np.ravel_multi_index([column + 1 for column in columns], dimensions), return_inverse=True
        )
        self.contexts = np.array(np.unravel_index(codes, dimensions)).T - 1
        # The only object of its sort, such as the robot, is as good as an argument.
        is_unique = [False, *map(corpus.is_singleton, sorts)]
        is_named = self.contexts >= 0
        self.is_explicit = (is_named | is_unique).all(axis=1)

    def gather(self, array: Booleans) -> Booleans:
        return np.asarray(array[(self.states, *self.arguments)])

    def scatter(self, labels: Booleans) -> Booleans:
        array = np.zeros_like(self._mask)
        array[(self.states, *self.arguments)] = labels
        return array

    def find_changes(self, labels: Booleans) -> Booleans:
        return np.asarray((labels != np.roll(labels, 1)) & ~self.is_first)

    def infer_patterns(self, labels: Booleans) -> list[Pattern]:
        """Return the pattern on skills' arguments, and another if a skill also deletes the atoms of other objects."""
        changes, size = self.find_changes(labels), len(self.contexts)
        masks = (~self.is_first, changes & labels, changes & ~labels, labels)
        totals, rises, falls, trues = (np.bincount(self.context_ids[mask], minlength=size) for mask in masks)
        pattern = np.full(size, KEEP, np.int8)
        for mode, flips, contrary in ((ADD, rises, falls), (DELETE, falls, rises)):
            is_regular = (flips >= _MIN_FLIP_SHARE * totals) & (contrary <= _MAX_CONTRARY_SHARE * totals)
            pattern[self.is_explicit & is_regular] = mode
        if (pattern == KEEP).all():
            return []
        is_cleared = ~self.is_explicit & (falls > 1) & (trues <= _MIN_FLIP_SHARE * falls)
        return [pattern, np.where(is_cleared, np.int8(DELETE), pattern)] if is_cleared.any() else [pattern]


class Timeline:
    """The cells of `table`, cut into segments at the effects of `pattern`. An atom is constant within a segment."""

    def __init__(self, table: CellTable, pattern: Pattern) -> None:
        self._table = table
        modes = pattern[table.context_ids]
        self.starts = np.flatnonzero(table.is_first | (modes != KEEP))
        self._lengths = np.diff(self.starts, append=len(modes))
        self._values = modes[self.starts]
        # The first effect on an atom of a skill's own arguments is assumed to change it.
        precedes_effect = table.is_first[self.starts] & np.roll(table.is_explicit[table.context_ids[self.starts]], -1)
        self._values[precedes_effect] = 1 - np.roll(self._values, -1)[precedes_effect]
        self._is_observed = (self._values == _UNKNOWN) | (precedes_effect & (not table.corpus.assumes_change))
        self.is_exclusive = len(table.sorts) == 2 and self._apply_mutex()

    def _apply_mutex(self) -> bool:
        """If each first argument nearly always has exactly one partner, rule out others, and return True."""
        table, is_true = self._table, self.get_known_labels() == 1
        groups = table.states * table.corpus.object_count + table.arguments[0]
        partner_counts = np.bincount(groups, is_true)[groups]
        type_ids = table.corpus.type_ids[table.states, table.arguments[0]]
        relevant = partner_counts[np.isin(type_ids, type_ids[is_true])]
        if not len(relevant) or relevant.max() > 1 or relevant.mean() < _MIN_EXCLUSIVE_SHARE:
            return False
        is_excluded = (self._values == _UNKNOWN) & (np.add.reduceat(partner_counts, self.starts) > 0)
        self._values[is_excluded], self._is_observed[is_excluded] = 0, False
        return True

    def get_known_labels(self) -> NDArray[np.int8]:
        """Return each cell's value, or -1 where the pattern does not determine it."""
        return np.repeat(self._values, self._lengths)

    def count_errors(self, labels: Booleans) -> Floats:
        """Return the errors in each segment, for `labels` of shape (..., cell)."""
        trues = np.add.reduceat(labels, self.starts, axis=-1, dtype=np.int32)
        false_negatives = self._lengths - trues
        false_positives = trues * (_AMBIGUITY_WEIGHT if self.is_exclusive else 1.0)
        errors = np.where(self._values == 1, false_negatives, false_positives)
        return np.where(self._values == _UNKNOWN, np.minimum(trues, false_negatives), errors)

    def infer_truth(self, labels: Booleans) -> Booleans:
        """Return the known values, and elsewhere the majority of each segment's `labels`."""
        majority = 2 * np.add.reduceat(labels, self.starts, dtype=np.int32) > self._lengths
        return np.repeat(np.where(self._is_observed, majority, self._values == 1), self._lengths)

    def compute_error_rate(self, labels: Booleans) -> float:
        """Return the errors per cell of the rarer known value, or 1 if `labels` miss many of the pattern's changes."""
        truth = self.infer_truth(labels)
        changes = np.flatnonzero(self._table.find_changes(truth))
        if not len(changes) or (labels[changes] == truth[changes]).mean() < _MIN_SHOWN_SHARE:
            return 1.0
        if (labels[changes - 1] == truth[changes - 1]).mean() < _MIN_SHOWN_SHARE:
            return 1.0
        return float(
            self.count_errors(labels).sum() / max(min((self.get_known_labels() == 1).sum(), (~truth).sum()), 1)
        )
