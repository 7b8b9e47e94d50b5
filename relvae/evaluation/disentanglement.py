"""Whether each factor has a latent unit of its own: MIG, DCI and SAP."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

POINTS = 10_000
BINS = 20
TREES = 10
TREE_DEPTH = 10


class FactorCodes(NamedTuple):
    """The codes (N, m) of the images whose value of one factor is known, and those values."""

    codes: np.ndarray
    values: np.ndarray
    continuous: bool = False

    def head(self) -> "FactorCodes":
        return FactorCodes(self.codes[:POINTS].astype(np.float64), self.values[:POINTS], self.continuous)

    def levels(self) -> np.ndarray:
        return _binned(self.values) if self.continuous else self.values.astype(int)

    def factor_entropy(self) -> np.ndarray:
        return entropy(np.bincount(self.head().levels()))


def _binned(values: np.ndarray) -> np.ndarray:
    """Each value's bin, among those of its column."""
    spread = np.ptp(values, axis=0)
    bins_per_unit = BINS / np.where(spread, spread, 1)
    position = (values - values.min(axis=0)) * bins_per_unit
    return position.astype(int).clip(max=BINS - 1)


def entropy(counts: np.ndarray) -> np.ndarray:
    """The entropy of the counts along the last axis, in nats."""
    shares = counts / counts.sum(axis=-1, keepdims=True)
    return -(shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=-1)


def information(sample: FactorCodes) -> np.ndarray:
    """Each unit's mutual information with the factor, in nats, over equal-width bins."""
    sample = sample.head()
    levels = sample.levels()
    units = sample.codes.shape[1]
    shape = units, levels.max() + 1, BINS
    places = np.ravel_multi_index((np.arange(units), levels[:, None], _binned(sample.codes)), shape)
    counts = np.bincount(places.ravel(), minlength=math.prod(shape)).reshape(shape)
    marginals = entropy(counts.sum(axis=1)) + entropy(counts.sum(axis=2))
    joint = entropy(counts.reshape(units, -1))
    return (marginals - joint).clip(min=0)


def _gap(scores: Sequence[float] | np.ndarray) -> float:
    first, second = [*sorted(scores, reverse=True), 0.0][:2]
    return first - second


def mig(samples: Sequence[FactorCodes]) -> float:
    """The gap between the two units that say most about a factor, over its entropy. The mean over factors."""
    gaps = [_gap(information(sample)) / sample.factor_entropy() for sample in samples]
    return float(np.mean(gaps))


def dci(samples: Sequence[FactorCodes]) -> float:
    """DCI's disentanglement: how far each unit matters to one factor alone, weighted by how much it matters."""
    importances = np.stack([_importances(sample.head()) for sample in samples], axis=1)
    used = importances[importances.sum(axis=1) > 0]
    if not len(used):
        return 0.0
    by_unit = 1 - entropy(used) / math.log(len(samples))
    return float(np.average(by_unit, weights=used.sum(axis=1)))


def _importances(sample: FactorCodes) -> np.ndarray:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    kind = RandomForestRegressor if sample.continuous else RandomForestClassifier
    forest = kind(TREES, max_depth=TREE_DEPTH, max_features=None, min_samples_leaf=2, random_state=0)
    return forest.fit(sample.codes, sample.values).feature_importances_


def sap(trains: Sequence[FactorCodes], samples: Sequence[FactorCodes]) -> float:
    """The gap between the two units that best predict a factor alone. The mean over factors."""
    gaps = []
    for train, sample in zip(trains, samples, strict=True):
        gaps.append(_gap(_scores_by_unit(train.head(), sample.head())))
    return float(np.mean(gaps))


def _r_squared(unit: np.ndarray, values: np.ndarray) -> float:
    return np.corrcoef(unit, values)[0, 1] ** 2 if np.ptp(unit) else 0.0


def _scores_by_unit(train: FactorCodes, sample: FactorCodes) -> list[float]:
    """Each unit's R² for a continuous factor. For any other, the accuracy of cutting it into a piece a level."""
    from sklearn.tree import DecisionTreeClassifier

    if sample.continuous:
        return [_r_squared(unit, sample.values) for unit in sample.codes.T]
    tree = DecisionTreeClassifier(max_leaf_nodes=len(np.unique(train.values)), random_state=0)
    return [
        tree.fit(train.codes[:, [unit]], train.values).score(sample.codes[:, [unit]], sample.values)
        for unit in range(sample.codes.shape[1])
    ]
