"""A beam search for the conditions under which an effect corrects wrong cells."""

import math
from collections import Counter
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.prediction.rewriting.layers import EDGE
from scenelogic.prediction.rewriting.literals import (
    CREATION_BITS,
    FeatureBuffer,
    LiteralTable,
    Rows,
    is_source,
    list_features,
)
from scenelogic.prediction.rewriting.matching import Indices
from scenelogic.prediction.rewriting.residuals import BITS_PER_CORRECTION, Residuals, compute_score
from scenelogic.prediction.rewriting.rules import Condition, Effect, Feature
from scenelogic.prediction.rewriting.symmetry import Sharing

_BEAM_WIDTH, _MAX_CONDITIONS, _FINALIST_COUNT = 4, 8, 3
_MAX_SAMPLED_ROWS, _MAX_ANCHOR_ROWS = 600, 300_000
_BASE_BITS = 6.0
# Further effects may multiply the corrections of a conjunction.
_MIN_SEARCH_SCORE = 0.5 / BITS_PER_CORRECTION


class _Node(NamedTuple):
    """A conjunction, with the rows where it would correct a cell and those where it would write a wrong object."""

    literals: tuple[int, ...]
    positives: Rows
    negatives: Rows


class ConditionSearch:
    """Caches the literals of `residuals`, which must not have any rule yet."""

    def __init__(self, residuals: Residuals, rng: np.random.Generator) -> None:
        self._residuals, planes, wrong = residuals, residuals.planes, residuals.wrong
        before = planes.get_array(Feature("objects"))
        changing = Counter(np.concatenate([before[wrong], residuals.target[wrong]]).tolist())
        self._kinds = [kind for kind, _ in changing.most_common() if kind > EDGE]
        self._buffers: dict[bool, tuple[list[Feature], FeatureBuffer]] = {}
        self._tables: dict[tuple[bool, Sharing], LiteralTable] = {}
        boards = rng.integers(len(planes.boards), size=2 * _MAX_SAMPLED_ROWS)
        self._sample = boards * planes.area + rng.choice(np.flatnonzero(planes.is_inside), len(boards))

    def update_outputs(self) -> None:
        """Refresh the features that read the prediction, after a rule was added."""
        for _, buffer in self._buffers.values():
            buffer.update_outputs()

    def _get_table(self, extended: bool, sharing: Sharing) -> LiteralTable:
        residuals = self._residuals
        if extended not in self._buffers:
            features = list_features(residuals.planes, self._kinds, extended=extended)
            self._buffers[extended] = (
                features,
                FeatureBuffer(residuals.planes, features, residuals.symmetries.transforms["all"]),
            )
        if (extended, sharing) not in self._tables:
            features, buffer = self._buffers[extended]
            self._tables[extended, sharing] = LiteralTable(
                buffer, features, residuals.symmetries.transforms[sharing], residuals.costs
            )
        return self._tables[extended, sharing]

    def search_conditions(
        self, seed: int, effect: Effect, extended: bool, sharing: Sharing
    ) -> list[tuple[Condition, ...]]:
        """Return the best conjunctions that hold at `seed`, by beam search from the empty one."""
        residuals = self._residuals
        table, transforms = self._get_table(extended, sharing), residuals.symmetries.transforms[sharing]
        effects = [effect.apply_transform(transform) for transform in transforms]
        allowed = np.flatnonzero(table.count_rows(Rows.from_variants([np.array([seed])]), 2))
        total = len(residuals.planes.boards) * int(residuals.planes.is_inside.sum())

        def create_anchor_node(literal: int) -> _Node:
            conditions = [table.conditions[literal].apply_transform(transform) for transform in transforms]
            return _Node(
                (literal,), *residuals.label_rows([residuals.planes.find_matches([c]) for c in conditions], effects)
            )

        creation_bits = np.zeros(len(table.bits))
        creation_bits[allowed] = [CREATION_BITS * (not is_source(table.conditions[index], effect)) for index in allowed]

        def get_bits(literals: tuple[int, ...], added: Indices | int) -> Any:
            """Return the bits of `literals` with each one of `added`."""
            creation = np.minimum(creation_bits[list(literals)].min(initial=CREATION_BITS), creation_bits[added])
            return _BASE_BITS + table.bits[list(literals)].sum() + table.bits[added] + creation

        def get_score(node: _Node) -> float:
            bits = get_bits(node.literals[:-1], node.literals[-1])
            return float(compute_score(len(node.positives), len(node.negatives), bits))

        positives = residuals.label_rows([residuals.wrong] * len(effects), effects)[0]
        negatives = residuals.label_rows([self._sample] * len(effects), effects)[1]
        hits = table.count_rows(positives, _MAX_SAMPLED_ROWS)[allowed]
        misses = (table.count_rows(negatives, 2 * _MAX_SAMPLED_ROWS)[allowed] + 1) * total / len(self._sample)
        gains = (
            _compute_information_gain(hits, misses, len(positives), total * len(effects)) - get_bits((), allowed) / 8
        )
        anchors = _take_best(
            gains - 1e9 * (misses > max(_MAX_ANCHOR_ROWS, misses.min())), table.owners[allowed], _BEAM_WIDTH
        )
        beam = [
            create_anchor_node(int(allowed[index]))
            for index in anchors
            if misses[index] <= max(_MAX_ANCHOR_ROWS, misses.min())
        ]
        nodes = {frozenset(node.literals): (get_score(node), node.literals, len(node.positives)) for node in beam}
        for _ in range(_MAX_CONDITIONS - 1):
            best_score = max(_MIN_SEARCH_SCORE, *(score for score, _, _ in nodes.values()))
            options: list[tuple[float, float, _Node, int]] = []
            for node in beam:
                bits = get_bits(node.literals, allowed)
                if len(node.negatives) and len(node.positives) / bits.min() > best_score:
                    hits, misses = (table.count_rows(rows, _MAX_SAMPLED_ROWS)[allowed] for rows in node[1:])
                    is_useful = (misses < len(node.negatives) - 0.5) & (hits / bits > best_score)
                    scores = compute_score(hits, misses, bits)
                    gains = _compute_information_gain(hits, misses, len(positives), total * len(effects)) - bits / 8
                    useful = np.flatnonzero(is_useful)
                    chosen = [
                        *_take_best(gains[useful], table.owners[allowed[useful]], _BEAM_WIDTH),
                        *np.argsort(-scores[useful])[:1],
                    ]
                    options += [(gains[index], scores[index], node, int(allowed[index])) for index in useful[chosen]]
            by_gain, by_score = (sorted(options, key=itemgetter(key), reverse=True) for key in (0, 1))
            beam = []
            for _, _, parent, literal in by_score[:1] + by_gain:
                if len(beam) <= _BEAM_WIDTH and (key := frozenset((*parent.literals, literal))) not in nodes:
                    beam.append(
                        _Node((*parent.literals, literal), *(table.filter_rows(rows, literal) for rows in parent[1:]))
                    )
                    nodes[key] = get_score(beam[-1]), beam[-1].literals, len(beam[-1].positives)
        # Conjunctions with equally many corrections are nearly always the same rule.
        by_coverage = {count: (score, literals) for score, literals, count in sorted(nodes.values())}
        finalists = sorted(by_coverage.values(), reverse=True)[:_FINALIST_COUNT]
        return [
            tuple(table.conditions[literal] for literal in literals)
            for score, literals in finalists
            if score > max(_MIN_SEARCH_SCORE, finalists[0][0] / 2)
        ]


def _compute_information_gain(
    hits: NDArray[np.float64], misses: NDArray[np.float64], positive_count: int, row_count: int
) -> NDArray[np.float64]:
    """Return the bits that are saved by knowing the precision of a conjunction, instead of the base rate."""
    return np.asarray(hits * (np.log2((hits + 1e-9) / (hits + misses + 1e-9)) - math.log2(positive_count / row_count)))


def _take_best(scores: NDArray[np.float64], owners: Indices, count: int) -> list[int]:
    """Return the indices of the `count` highest `scores`, with at most one for each feature in `owners`."""
    order = np.argsort(-scores, kind="stable")
    return list(order[np.sort(np.unique(owners[order], return_index=True)[1])[:count]])
