"""Whether each factor has a latent unit of its own: MIG, DCI and SAP."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import entropy
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import mutual_info_score
from sklearn.tree import DecisionTreeClassifier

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


def _binned(column: np.ndarray) -> np.ndarray:
    return ((column - column.min()) * (BINS / (np.ptp(column) or 1))).astype(int).clip(max=BINS - 1)


def information(sample: Sample) -> np.ndarray:
    """Each unit's mutual information with the factor, in nats, over equal-width bins."""
    sample = sample.head()
    levels = sample.levels()
    counts = (
        np.bincount(levels * BINS + _binned(column), minlength=(levels.max() + 1) * BINS) for column in sample.codes.T
    )
    return np.array([mutual_info_score(None, None, contingency=table.reshape(-1, BINS)) for table in counts])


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
    return float(np.average(1 - entropy(used, base=len(samples), axis=1), weights=used.sum(axis=1)))


def _importances(sample: Sample) -> np.ndarray:
    kind = RandomForestRegressor if sample.continuous else RandomForestClassifier
    forest = kind(TREES, max_depth=TREE_DEPTH, max_features=None, min_samples_leaf=2, random_state=0)
    return forest.fit(sample.codes, sample.values).feature_importances_


def sap(trains: Sequence[Sample], samples: Sequence[Sample]) -> float:
    """The gap between the two units that best predict a factor alone. The mean over factors."""
    return float(np.mean([_gap(_alone(a.head(), b.head())) for a, b in zip(trains, samples, strict=True)]))


def _alone(train: Sample, sample: Sample) -> list[float]:
    """Each unit's R² for a continuous factor. For any other, the accuracy of cutting it into a piece a level."""
    if sample.continuous:
        return [np.corrcoef(unit, sample.values)[0, 1] ** 2 if np.ptp(unit) else 0.0 for unit in sample.codes.T]
    tree = DecisionTreeClassifier(max_leaf_nodes=len(np.unique(train.values)), random_state=0)
    return [
        tree.fit(train.codes[:, [unit]], train.values).score(sample.codes[:, [unit]], sample.values)
        for unit in range(sample.codes.shape[1])
    ]
