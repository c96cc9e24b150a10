"""Retrieves candidate photos by embedding similarity, and verifies them on their scenes and pixels."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, repeat
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from scenelogic.english.meanings import call
from scenelogic.language import Node, SceneTable
from scenelogic.language.columns import Indices
from scenelogic.language.scene_batch import get_draw_count
from scenelogic.perception.grounding import Grounding
from scenelogic.retrieval.embeddings import Floats, compute_cosines
from scenelogic.retrieval.index import Index
from scenelogic.retrieval.photo_query import PhotoQuery
from scenelogic.retrieval.refresh import has_categories
from scenelogic.retrieval.result import Match
from scenelogic.retrieval.verification import verify_statement

type Scores = NDArray[np.floating]

# There is no match unless the best photo reaches the first probability. Then all that reach the second are listed.
_MIN_BEST_PROBABILITY, MIN_PROBABILITY = 0.3, 0.15
# An unverified photo is reported if it shows the nouns with this probability.
_MIN_MISSED_PROBABILITY = 0.05
DEFAULT_CANDIDATE_COUNT = 200

# SigLIP 2's learned map from a cosine to a logit. The constants below are in these logits, and docs/benchmarks.md
# says what they were fitted to.
_LOGIT_SCALE, _LOGIT_BIAS = 112.67, -16.77
# Under these logits a photo is no candidate: for a detector class, which may be small, and for a whole description.
_MIN_CLASS_LOGIT, _MIN_TEXT_LOGIT = -18.0, -9.0
# The logit at which a photo matches a description with a probability of 0.5, and the slope of the log odds.
# A long text has lower logits on unrelated photos, so the threshold falls with the number of words.
_WORD_COUNTS, _TEXT_THRESHOLDS, _TEXT_SLOPE = (4, 8), (-4.7, -6.3), 0.8
# Over this range of directory sizes, the prior odds that a photo is the one sought are inverse to the size. That keeps
# the rate of false matches in a search constant, where a fixed threshold would miss "a living room" among 15 photos.
_MIN_PHOTO_COUNT, _MAX_PHOTO_COUNT = 12, 90
# The threshold and the slope for the presence of a detector class, and for the peak of a noun's heatmap.
_CLASS_THRESHOLD, _CLASS_SLOPE = -8.0, 0.68
_PEAK_THRESHOLD, _PEAK_SLOPE = 10.3, 0.8
# The weights of the detector's log odds and of the class's logit, where both are known.
_DETECTOR_WEIGHT, _CLASS_WEIGHT = 0.96, 0.28
# The weight of each class's presence in the log odds of a description, and of a list of nouns.
_DESCRIPTION_PRESENCE_WEIGHT, _NOUN_PRESENCE_WEIGHT = 0.1, 0.3
# The factors on the odds of a description that fails a count or a side, and any other constraint.
_MIN_COUNT_FACTOR, _MIN_DETAIL_FACTOR = 0.05, 0.5
# The calibration of a strict query that detections decide: the slope of its log odds, and the factor on its odds.
_STRICT_SLOPE, _STRICT_ODDS_FACTOR = 0.87, 1.43
# Verification only reorders the matches of a loose description, so this share of the candidates is enough.
_RERANKED_SHARE = 0.2
# A heatmap takes a pass of SigLIP, so it is computed for this share of the candidates.
_HEATMAP_SHARE, _MIN_HEATMAP_LOGIT = 0.1, -12.0
# The cosine at which two photos have the same subject with a probability of 0.5, and the slope of the log odds.
_LIKE_THRESHOLD, _LIKE_SLOPE = 0.72, 20.0


class PhotoModels(Protocol):
    """The models of a photo search. Every result is cached, so a repeated search loads none."""

    def embed_text(self, text: str) -> Floats: ...

    def detect_photos(self, names: list[str]) -> Index:
        """Detect those of `names` that have no scene, and return the index of all scenes."""

    def ground_photos(self, names: list[str], key: str, evaluate: Callable[[Grounding], float]) -> list[float]:
        """Return `evaluate` for each of `names`, or NaN if it is unreadable. `key` identifies `evaluate`."""


class PhotoScores(NamedTuple):
    """Each photo's probability of matching, and the number of plausible photos that were not verified."""

    probabilities: Scores
    unverified_count: int = 0


class PhotoSearch:
    """Scores the photos of the index `embeddings`, in the order of `names`."""

    def __init__(self, embeddings: Index, models: PhotoModels) -> None:
        self.names = list(chain.from_iterable(partition.current_names for partition in embeddings.partitions))
        self._embeddings, self._models = embeddings, models

    def score_similar(self, embedding: Floats) -> Scores:
        """Score each photo by its similarity to the image `embedding`."""
        return _sigmoid(_LIKE_SLOPE * (compute_cosines(self._embeddings, embedding[None])[0] - _LIKE_THRESHOLD))

    def score_query(self, query: PhotoQuery, candidate_count: int) -> PhotoScores:
        """Score each photo by the probability that it shows the nouns of `query` and satisfies its constraints.

        At most `candidate_count` photos are detected, and at most as many are given to the grounding service.
        """
        classes = {noun: objects for noun, objects in query.required if objects}
        uses_text = query.is_descriptive or len(classes) < len(query.required)
        if query.is_descriptive and not query.is_strict:
            candidate_count = math.ceil(_RERANKED_SHARE * candidate_count)
        rows, ranks, class_logits = self._retrieve(query, [*classes], uses_text)
        programs = [*(call("exist", objects) for objects in classes.values()), *filter(None, [query.program])]
        results = self._run_programs(programs, rows, self.select_best(rows, ranks, candidate_count)[1])
        is_detected, detected = ~np.isnan(results).any(axis=0), results[: len(classes)]
        # The log odds that each class is present.
        evidence = _DETECTOR_WEIGHT * _to_logit(detected) + _CLASS_WEIGHT * class_logits
        evidence = np.where(is_detected, evidence, 0 if uses_text else _CLASS_SLOPE * class_logits - 1)
        presence = _sigmoid(evidence).prod(axis=0)
        if uses_text:
            presence = self._score_text(query, rows, ranks, evidence, candidate_count)
        satisfied = np.ones(len(rows))
        if query.program and query.has_constraints:
            satisfied = np.minimum((results[-1] + 1e-3) / (detected.prod(axis=0) + 1e-3), 1)
        is_unverified = ~is_detected
        if query.parsed:
            is_promising = is_detected & (_combine(presence, satisfied, query) >= MIN_PROBABILITY)
            selected, names = self.select_best(
                rows[is_promising], (presence * satisfied)[is_promising], candidate_count
            )
            evaluate = partial(verify_statement, query.parsed, classify_people=not query.is_descriptive)
            grounded = np.full(is_promising.sum(), np.nan)
            grounded[selected] = self._models.ground_photos(names, f"statement {query.parsed.prompt}", evaluate)
            is_unverified[is_promising] = np.isnan(grounded)
            if not query.is_strict:
                # A constraint on a class that the detector missed is unknown, not false.
                grounded = 1 - (1 - grounded) * detected.prod(axis=0)[is_promising]
            satisfied[is_promising] = np.minimum(satisfied[is_promising], grounded)
        probabilities = np.zeros(len(self.names))
        probabilities[rows] = _combine(presence, np.nan_to_num(satisfied, nan=0 if query.is_strict else 0.5), query)
        is_missed = is_unverified & (presence >= _MIN_MISSED_PROBABILITY)
        return PhotoScores(probabilities, int((is_missed & (probabilities[rows] < MIN_PROBABILITY)).sum()))

    def select_best(self, rows: Indices, scores: Scores, max_count: float) -> tuple[Indices, list[str]]:
        """Return the indices into `rows` of the photos with the highest `scores`, and their names."""
        count = min(math.ceil(max_count), len(rows))
        # Ties are broken by name, so that the choice does not depend on the order of the index's parts.
        best = np.flatnonzero(scores >= np.partition(scores, -count)[-count]) if count else rows[:0]
        names = [self.names[row] for row in rows[best].tolist()]
        ranked = sorted(zip((-scores[best]).tolist(), names, best.tolist(), strict=True))[:count]
        return np.array([index for *_, index in ranked], np.intp), [name for _, name, _ in ranked]

    def list_matches(self, probabilities: Scores, prefix: str) -> tuple[Match, ...]:
        """Return the photos that reach `MIN_PROBABILITY`, most probable first, with `prefix` before each name."""
        if probabilities.max() < _MIN_BEST_PROBABILITY:
            return ()
        rows = np.flatnonzero(probabilities >= MIN_PROBABILITY)
        order, names = self.select_best(rows, probabilities[rows], len(rows))
        return tuple(
            map(Match, [prefix + name for name in names], probabilities[rows[order]].round(3).tolist(), strict=True)
        )

    def _retrieve(self, query: PhotoQuery, classes: list[str], uses_text: bool) -> tuple[Indices, Scores, Scores]:
        """Return the plausible rows, their rank scores, and their logits for each class relative to the threshold.

        With `uses_text`, the rank score is the logit of the query's text, which covers the classes too.
        """
        if uses_text:
            logits = self.compute_logits([query.text])[0]
            rows = np.flatnonzero(logits > (_MIN_TEXT_LOGIT if query.is_descriptive else _MIN_HEATMAP_LOGIT))
            return rows, logits[rows], np.zeros((len(classes), len(rows)))
        nouns = [*classes, *query.absent_nouns] or [*filter(None, [query.text])]
        logits = self.compute_logits([f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}" for noun in nouns])
        rows = np.flatnonzero((logits[: len(classes)] > _MIN_CLASS_LOGIT).all(axis=0))
        logits = logits[:, rows] - _CLASS_THRESHOLD
        signs = np.array([-1 if noun in query.absent_nouns and noun not in classes else 1 for noun in nouns])
        return rows, -np.logaddexp(0, -signs[:, None] * _CLASS_SLOPE * logits).sum(axis=0), logits[: len(classes)]

    def compute_logits(self, texts: Sequence[str]) -> Scores:
        """Return SigLIP's logit for each of `texts` and each photo."""
        if not texts:
            return np.zeros((0, len(self.names)))
        cosines = compute_cosines(self._embeddings, np.stack([self._models.embed_text(text) for text in texts]))
        return _LOGIT_SCALE * cosines + _LOGIT_BIAS

    def _run_programs(self, programs: list[Node], rows: Indices, candidates: list[str]) -> Scores:
        """Detect `candidates`, and return each program's probability in each of `rows`, or NaN without a scene."""
        results = np.full((len(programs), len(rows)), np.nan)
        if not programs:
            return results
        indices = {self.names[row]: index for index, row in enumerate(rows.tolist())}
        selections = []
        for partition in self._models.detect_photos(candidates).partitions:
            targets = np.fromiter(map(indices.get, partition.current_names, repeat(-1)), np.intp)
            if (is_selected := targets >= 0).any():
                selections.append((targets[is_selected], partition.columns.take(partition.current[is_selected])))
        draw_count = get_draw_count(sum(int(columns.sizes.sum()) for _, columns in selections))
        for targets, columns in selections:
            if has_categories(columns.vocabulary):
                table = SceneTable(columns)
                computed = {program: table.compute_probabilities(program, draw_count) for program in set(programs)}
                results[:, targets] = [computed[program] for program in programs]
        return results

    def _score_text(
        self, query: PhotoQuery, rows: Indices, logits: Scores, evidence: Scores, candidate_count: int
    ) -> Scores:
        """Return the probability that each of `rows` shows the text, from `logits` and the classes' `evidence`."""
        weight = _DESCRIPTION_PRESENCE_WEIGHT if query.is_descriptive else _NOUN_PRESENCE_WEIGHT
        threshold = _get_text_threshold(query.text, len(self.names))
        presence = _sigmoid(_TEXT_SLOPE * (logits - threshold) + weight * evidence.sum(axis=0))
        if query.is_descriptive:
            return presence
        nouns = [noun for noun, objects in query.required if not objects]

        def score_peaks(grounding: Grounding) -> float:
            peaks = np.array([grounding.get_peak_logit(noun) for noun in nouns])
            return float(_sigmoid(_PEAK_SLOPE * (peaks - _PEAK_THRESHOLD)).prod())

        # A heatmap also shows small objects. A photo that similarity accepts needs none.
        class_presence = _sigmoid(evidence).prod(axis=0)
        uncertain = np.flatnonzero((presence < _MIN_BEST_PROBABILITY) & (class_presence >= MIN_PROBABILITY))
        selected, names = self.select_best(rows[uncertain], logits[uncertain], _HEATMAP_SHARE * candidate_count)
        located = class_presence[uncertain[selected]] * self._models.ground_photos(names, f"peaks {nouns}", score_peaks)
        presence[uncertain[selected]] = np.fmax(presence[uncertain[selected]], located)
        return presence


def _get_text_threshold(text: str, photo_count: int) -> float:
    """Return the lower of the thresholds for the length of `text` and for a directory of `photo_count` photos."""
    log_prior = math.log(_MAX_PHOTO_COUNT / min(max(photo_count, _MIN_PHOTO_COUNT), _MAX_PHOTO_COUNT))
    length_threshold = float(np.interp(len(text.split()), _WORD_COUNTS, _TEXT_THRESHOLDS))
    return min(length_threshold, _TEXT_THRESHOLDS[0] - log_prior / _TEXT_SLOPE)


def _combine(presence: Scores, satisfied: Scores, query: PhotoQuery) -> Scores:
    """Return the probability of a match. Unless `query` is strict, high similarity can outweigh a failed constraint."""
    if query.is_strict and (query.parsed or query.unchecked):
        return presence * satisfied
    if query.is_strict:
        # The detector's factors are correlated, so their product is too low. Platt scaling corrects it.
        scaled = _STRICT_ODDS_FACTOR * (presence * satisfied) ** _STRICT_SLOPE
        return np.asarray(scaled / (scaled + (1 - presence * satisfied).clip(0) ** _STRICT_SLOPE))
    min_factor = _MIN_COUNT_FACTOR if query.has_count_or_side else _MIN_DETAIL_FACTOR
    odds = presence * (min_factor + (1 - min_factor) * satisfied)
    # A photo with the wrong count or side stays under 0.5, whatever its similarity.
    ceiling = 0.45 + 0.55 * np.sqrt(satisfied) if query.has_count_or_side else 1
    return np.asarray(ceiling * odds / (odds + 1 - presence))


def _sigmoid(logits: Scores) -> Scores:
    return np.asarray(0.5 + 0.5 * np.tanh(np.asarray(logits, np.float64) / 2))


def _to_logit(probabilities: Scores) -> Scores:
    return np.log((probabilities + 0.005) / (1.005 - probabilities))
