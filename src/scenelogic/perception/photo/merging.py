"""Merges a detector's overlapping detections into objects with calibrated existence probabilities."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenelogic.scene.detections import Detections, compute_area_batch, compute_intersection_batch, compute_iou_batch

type Floats = NDArray[np.float64]

_MAX_RAW_DETECTIONS, _MAX_OBJECTS = 1000, 300
# The IoU above which two detections are one object: if they have the same class, and if either gives the other's class
# a score of at least `_MIN_ALTERNATIVE_SCORE`.
_SAME_CLASS_IOU, _ALTERNATIVE_CLASS_IOU, _MIN_ALTERNATIVE_SCORE = 0.6, 0.8, 0.05
# The maximum is under 1 because annotators disagree on what counts as one object.
_MIN_CONFIDENCE, _MAX_CONFIDENCE = 0.03, 0.985
# A label with a very low score is seldom in the image, but often is when a question mentions it. It gets one
# low-confidence object, so that a count of zero is confident only if the label has no such score.
_MIN_FALLBACK_SCORE, _FALLBACK_CONFIDENCE = 0.001, 0.12


class Calibration(NamedTuple):
    """The score that a raw detection must reach, then the logistic regression weight of each feature of a cluster."""

    min_score: float
    bias: float
    score: float = 1.0
    overlap: float = -1.5
    size: float = 0.0
    first: float = 0.0
    support: float = 0.0


def merge_detections(raw: Detections, calibration: Calibration) -> Detections:
    """Return one detection for each object in `raw`, in descending order of confidence."""
    boxes, probabilities, features = _compute_cluster_features(raw, calibration.min_score)
    confidence = _MAX_CONFIDENCE / (1 + np.exp(-features @ np.array(calibration[1:])))
    rows = np.argsort(-confidence, kind="stable")[: min((confidence >= _MIN_CONFIDENCE).sum(), _MAX_OBJECTS)]
    presence = 1 - (1 - confidence[rows, None] * probabilities[rows]).prod(axis=0)
    has_score = raw.class_probabilities.max(axis=0, initial=0) >= _MIN_FALLBACK_SCORE
    fallbacks = np.flatnonzero(has_score & (presence < _FALLBACK_CONFIDENCE))[:_MAX_OBJECTS]
    boxes = np.vstack([boxes[rows], *(raw.boxes[raw.class_probabilities[:, index].argmax()] for index in fallbacks)])
    probabilities = np.vstack([probabilities[rows], fallbacks[:, None] == np.arange(len(raw.labels))])
    confidence = np.append(confidence[rows].round(4), [_FALLBACK_CONFIDENCE] * len(fallbacks))
    merged = Detections(boxes, confidence, raw.image_size, raw.labels, probabilities)
    return merged[np.argsort(-confidence, kind="stable")]


def _compute_cluster_features(raw: Detections, min_score: float) -> tuple[Floats, Floats, Floats]:
    """Return the box, class probabilities and `Calibration` features of each cluster of `raw`."""
    clusters = _cluster_detections(raw, min_score)
    if not clusters:
        return np.zeros((0, 4)), np.zeros((0, len(raw.labels))), np.zeros((0, len(Calibration._fields) - 1))
    weights = np.square(raw.confidence)
    boxes = np.array([np.average(raw.boxes[rows], axis=0, weights=weights[rows]) for rows in clusters])
    probabilities = np.array([weights[rows] @ raw.class_probabilities[rows] for rows in clusters])
    probabilities[probabilities < 0.005 * probabilities.max(axis=1, keepdims=True)] = 0
    probabilities /= probabilities.sum(axis=1, keepdims=True)

    scores = raw.confidence[[rows[0] for rows in clusters]].clip(1e-3, 1 - 1e-3)
    classes, areas = probabilities.argmax(axis=1), compute_area_batch(boxes)
    same_class = classes[:, None] == classes
    stronger = np.tri(len(clusters), k=-1) * same_class * scores
    # A part of a stronger object of the same class, or a box around several, is seldom another object.
    coverage = compute_intersection_batch(boxes, boxes) / np.minimum(areas, areas[:, None])
    overlap, is_first = (np.square(coverage) * stronger).max(axis=1), ~stronger.any(axis=1)
    # If the extent of an object is uncertain, its confidence is divided among several weak detections.
    mass = np.array([raw.confidence[rows].sum() for rows in clusters])
    support = np.log1p(np.maximum(np.where(is_first, same_class @ mass, mass) - scores, 0))
    size = np.log((areas / math.prod(raw.image_size)).clip(1e-4)) / 2 + 2
    features = [np.ones(len(clusters)), np.log(scores / (1 - scores)), overlap, size, is_first, support]
    return boxes, probabilities, np.stack(features, axis=1)


def _cluster_detections(raw: Detections, min_score: float) -> list[NDArray[np.intp]]:
    """Return the rows of each object. Both the clusters and their rows are in descending order of confidence."""
    order = np.argsort(-raw.confidence, kind="stable")
    order = order[raw.class_probabilities[order].max(axis=1) >= min_score][:_MAX_RAW_DETECTIONS]
    boxes, scores = raw.boxes[order], raw.class_probabilities[order]
    iou, classes = compute_iou_batch(boxes, boxes), scores.argmax(axis=1)
    is_alternative = scores[:, classes] >= _MIN_ALTERNATIVE_SCORE
    matches_alternative = (iou > _ALTERNATIVE_CLASS_IOU) & (is_alternative | is_alternative.T)
    matches = np.where(classes[:, None] == classes, iou > _SAME_CLASS_IOU, matches_alternative)
    np.fill_diagonal(matches, True)
    unassigned, clusters = np.ones(len(order), bool), []
    for row in range(len(order)):
        if unassigned[row]:
            clusters.append(order[unassigned & matches[row]])
            unassigned &= ~matches[row]
    return clusters
