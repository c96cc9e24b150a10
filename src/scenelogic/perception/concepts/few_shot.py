"""A calibrated few-shot linear classifier.

Each example has several descriptors. Leave-one-out cross-validation weights them, and calibrates the logits.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]

_RIDGE = 0.05
_SELECTIVITY = 0.8
_MIN_AGREEMENT = 0.9
_LOGIT_SCALES = np.geomspace(0.1, 30, 60)


@dataclass(frozen=True, eq=False)
class Classifier:
    """`weights` is (class, descriptor, channel), and `bias` is (class,)."""

    weights: Floats
    bias: Floats

    def scores(self, features: Floats) -> Floats:
        return np.asarray(features.reshape(len(features), -1) @ self.weights.reshape(len(self.bias), -1).T + self.bias)


def softmax(scores: Floats) -> Floats:
    odds = np.exp(scores.astype(np.float64) - scores.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def fit_classifier(views: Floats, labels: NDArray[np.intp]) -> Classifier:
    """Fit kernel ridge regression. `views` is (view, example, descriptor, channel); all but view 0 are augmented."""
    originals = views[0].astype(np.float64)
    mean = originals.mean(axis=0)
    originals -= mean
    targets = np.eye(labels.max() + 1)[labels]
    # Balanced sample weights, so that a class with more examples has no higher prior.
    balance = len(labels) / targets.shape[1] / targets.sum(axis=0)[labels]

    variances = (originals**2).sum(axis=2).mean(axis=0) + 1e-9
    kernels = originals.transpose(1, 0, 2) @ originals.transpose(1, 2, 0) / variances[:, None, None]
    errors = [balance @ ((_predict_loo(gram, targets, balance) - targets) ** 2).sum(axis=1) for gram in kernels]
    # Few examples are weak evidence for one descriptor, so the mixture is then more uniform.
    mixture = softmax(-_SELECTIVITY * np.sqrt(len(labels)) * np.log(np.array(errors) + 1e-9))
    scales = np.sqrt(mixture / variances)[:, None]
    logit_scale = _fit_logit_scale(_predict_loo(np.tensordot(mixture, kernels, 1), targets, balance), targets, balance)

    def solve_ridge(features: Floats) -> Classifier:
        rows = ((features - mean) * scales).reshape(-1, mean.size)
        penalty = np.diag(_RIDGE * len(features) / np.tile(balance, len(features)))
        duals = np.linalg.solve(rows @ rows.T + 1 + penalty, np.tile(targets, (len(features), 1))) * logit_scale
        weights = (duals.T @ rows).reshape(-1, *mean.shape) * scales
        bias = duals.sum(axis=0) - (weights * mean).sum(axis=(1, 2))
        return Classifier(weights.astype(np.float32), bias.astype(np.float32))

    # An augmentation that changes the predictions (grayscale for a color, a flip for "facing left") is label noise.
    baseline = solve_ridge(views[:1])
    is_valid = [(baseline.scores(view).argmax(axis=1) == labels).mean() >= _MIN_AGREEMENT for view in views[1:]]
    return solve_ridge(views[[True, *is_valid]])


def _predict_loo(kernel: Floats, targets: Floats, balance: Floats) -> Floats:
    """Return each example's leave-one-out scores under ridge regression. The added 1 is the intercept."""
    inverse = np.linalg.inv(kernel + 1 + np.diag(_RIDGE / balance))
    return np.asarray(targets - inverse @ targets / np.diag(inverse)[:, None])


def _fit_logit_scale(scores: Floats, targets: Floats, balance: Floats) -> float:
    """Return the logit scale by Platt's method, which smooths `targets` since few examples cannot prove certainty."""
    smoothed = (targets * (len(targets) + 1) + (1 - targets) / (targets.shape[1] - 1)) / (len(targets) + 2)
    probabilities = softmax(_LOGIT_SCALES[:, None, None] * scores)
    return float(_LOGIT_SCALES[((smoothed * np.log(probabilities)).sum(axis=2) @ balance).argmax()])
