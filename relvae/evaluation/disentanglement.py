"""Whether each factor has a latent unit of its own: MIG, DCI and SAP."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

POINTS = 10_000
BINS = 20
TREES, TREE_DEPTH = 10, 10


class Sample(NamedTuple):
    """The codes (N, m) of the images whose value of one factor is known, and those values."""

    codes: np.ndarray
    values: np.ndarray
    continuous: bool = False

    def head(self) -> "Sample":
        return Sample(self.codes[:POINTS].astype(np.float64), self.values[:POINTS], self.continuous)

    def levels(self) -> np.ndarray:
        return _binned(self.values) if self.continuous else self.values.astype(int)


def _binned(values: np.ndarray) -> np.ndarray:
    """Each value's bin, among those of its column."""
    spread = np.ptp(values, axis=0)
    return ((values - values.min(axis=0)) * (BINS / np.where(spread, spread, 1))).astype(int).clip(max=BINS - 1)


def entropy(counts: np.ndarray) -> np.ndarray:
    """In nats, along the last axis."""
    shares = counts / counts.sum(axis=-1, keepdims=True)
    return -(shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=-1)


def information(sample: Sample) -> np.ndarray:
    """Each unit's mutual information with the factor, in nats, over equal-width bins."""
    sample = sample.head()
    levels, units = sample.levels(), sample.codes.shape[1]
    shape = units, levels.max() + 1, BINS
    places = np.ravel_multi_index((np.arange(units), levels[:, None], _binned(sample.codes)), shape)
    counts = np.bincount(places.ravel(), minlength=math.prod(shape)).reshape(shape)
    apart = entropy(counts.sum(axis=1)) + entropy(counts.sum(axis=2))
    return (apart - entropy(counts.reshape(units, -1))).clip(min=0)


def _gap(scores: Sequence[float] | np.ndarray) -> float:
    first, second = [*sorted(scores, reverse=True), 0.0][:2]
    return first - second


def mig(samples: Sequence[Sample]) -> float:
    """The gap between the two units that say most about a factor, over its entropy. The mean over factors."""
    return float(np.mean([_gap(information(one)) / entropy(np.bincount(one.head().levels())) for one in samples]))


def dci(samples: Sequence[Sample]) -> float:
    """DCI's disentanglement: how far each unit matters to one factor alone, weighted by how much it matters."""
    importances = np.stack([_importances(sample.head()) for sample in samples], axis=1)
    used = importances[importances.sum(axis=1) > 0]
    if not len(used):
        return 0.0
    return float(np.average(1 - entropy(used) / math.log(len(samples)), weights=used.sum(axis=1)))


def _importances(sample: Sample) -> np.ndarray:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    kind = RandomForestRegressor if sample.continuous else RandomForestClassifier
    forest = kind(TREES, max_depth=TREE_DEPTH, max_features=None, min_samples_leaf=2, random_state=0)
    return forest.fit(sample.codes, sample.values).feature_importances_


def sap(trains: Sequence[Sample], samples: Sequence[Sample]) -> float:
    """The gap between the two units that best predict a factor alone. The mean over factors."""
    return float(np.mean([_gap(_alone(a.head(), b.head())) for a, b in zip(trains, samples, strict=True)]))


def _alone(train: Sample, sample: Sample) -> list[float]:
    """Each unit's R² for a continuous factor. For any other, the accuracy of cutting it into a piece a level."""
    from sklearn.tree import DecisionTreeClassifier

    if sample.continuous:
        return [np.corrcoef(unit, sample.values)[0, 1] ** 2 if np.ptp(unit) else 0.0 for unit in sample.codes.T]
    tree = DecisionTreeClassifier(max_leaf_nodes=len(np.unique(train.values)), random_state=0)
    return [
        tree.fit(train.codes[:, [unit]], train.values).score(sample.codes[:, [unit]], sample.values)
        for unit in range(sample.codes.shape[1])
    ]
