"""Measures of answers against true values.

Each scores many resamples at once. scikit-learn's take a call for each, which is hundreds of times as slow.
"""

from collections.abc import Callable

import numpy as np

# Of the answers (N,), the true values (N,), and how often each sample has each image (samples, N). Gives (samples,).
Measure = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def accuracy(answers: np.ndarray, true: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return _mean(answers == true, counts)


def balanced_accuracy(answers: np.ndarray, true: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean recall of the classes that occur."""
    sizes = _by_value(true, counts)[0]
    hits = _by_value(true, counts * (answers == true))[0]
    return _ratio(hits, sizes).sum(axis=1) / (sizes > 0).sum(axis=1)


def kappa(answers: np.ndarray, true: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Cohen's, with quadratic weights. One answer for all scores 0."""
    gap = _mean(answers - true, counts)
    by_chance = _covariance(answers, answers, counts) + _covariance(true, true, counts) + gap * gap
    return _ratio(2 * _covariance(answers, true, counts), by_chance)


def spearman(answers: np.ndarray, true: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """One answer for all scores 0."""
    a = _ranks(answers, counts)
    b = _ranks(true, counts)
    return _ratio(_mean(a * b, counts), np.sqrt(_mean(a * a, counts) * _mean(b * b, counts)))


def mean_error(answers: np.ndarray, true: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return _mean(np.abs(answers - true), counts)


def r_squared(answers: np.ndarray, true: np.ndarray, counts: np.ndarray) -> np.ndarray:
    variance = _covariance(true, true, counts)
    return _ratio(variance - _mean((answers - true) ** 2, counts), variance)


def average_precision(answers: np.ndarray, true: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Of probabilities for a tag. It is NaN where no image has the tag."""
    found = _by_value(-answers, counts * true)[0]
    precisions = _ratio(found.cumsum(axis=1), _by_value(-answers, counts)[0].cumsum(axis=1))
    with np.errstate(invalid="ignore"):
        return np.vecdot(found, precisions) / found.sum(axis=1)


def f1(answers: np.ndarray, true: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Of a tag. It is NaN where no image has the tag."""
    found = counts @ (answers * true)
    having = counts @ true
    return np.where(having > 0, _ratio(2 * found, having + counts @ answers), np.nan)


def _mean(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.vecdot(counts, values) / counts.sum(axis=1)


def _covariance(a: np.ndarray, b: np.ndarray, counts: np.ndarray) -> np.ndarray:
    # So that large values keep their precision, and constant ones give exactly 0.
    a = a - a[0]
    b = b - b[0]
    return _mean(a * b, counts) - _mean(a, counts) * _mean(b, counts)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros(above.shape), where=below > 0)


def _by_value(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How often each sample has each distinct value, lowest first, and each image's place among those values."""
    order = values.argsort()
    _, places, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return np.add.reduceat(counts[:, order], sizes.cumsum() - sizes, axis=1), places


def _ranks(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each image's rank in each sample, less their mean. Equal values share one."""
    sizes, places = _by_value(values, counts)
    return (sizes.cumsum(axis=1) - (sizes + sizes.sum(axis=1, keepdims=True)) / 2)[:, places]
