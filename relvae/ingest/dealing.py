"""Deals the training images into folds, class by class. Groups, copies and most judged pairs stay whole."""

import numpy as np

from relvae.ingest import stable
from relvae.ingest.shuffled import commonest_labels

USUAL_FOLDS = 5
FEW = 2000  # With more images that could be scored, a fifth of them is enough to judge by.
FEWEST_A_FOLD = 2


def deal(pool: stable.Pool, folds: int) -> np.ndarray:
    """Each image's fold, or -1 for one that no fold holds. There are fewer folds if there is too little to score.

    A unit is dealt only if it has a `scored` image.
    """
    units = stable.with_small_components_joined(stable.bound_together(pool), pool)
    strata = commonest_labels(units, np.where(pool.scored, pool.labels, -1))
    dealt = np.flatnonzero(np.bincount(units, pool.scored) > 0)
    dealt = dealt[np.lexsort((stable.draws_of(units, pool)[dealt], strata[dealt]))]

    fold_of_unit = np.full(len(strata), -1)
    count = min(folds, len(dealt), pool.scored.sum() // FEWEST_A_FOLD)
    if count >= 2:
        fold_of_unit[dealt] = np.arange(len(dealt)) % count
    return _without_untrainable(fold_of_unit[units], pool)


def _without_untrainable(folds: np.ndarray, pool: stable.Pool) -> np.ndarray:
    """Drops each fold without which too little is left to learn from, and numbers the others from 0."""
    classes = len(np.unique(pool.labels[pool.labels >= 0]))
    kept = []
    for fold in range(folds.max(initial=-1) + 1):
        labels = pool.labels[(folds != fold) & (pool.labels >= 0)]
        has_classes = len(np.unique(labels)) >= min(2, classes)
        has_pairs = not pool.pairs.size or (folds[pool.pairs] != fold).all(axis=0).any()
        if has_classes and has_pairs and (folds != fold).sum() >= 2:
            kept.append(fold)
    return np.where(np.isin(folds, kept), np.searchsorted(kept, folds), -1)
