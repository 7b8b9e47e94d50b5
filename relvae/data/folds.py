"""Cross-validation: each fold as a dataset of its own, and the dataset of the last fit, which trains on all."""

from dataclasses import replace

import numpy as np

from relvae.data.datasets import Dataset, Split
from relvae.data.prepared import Pairs


def cross_validated(dataset: Dataset, folds: np.ndarray, is_scored: np.ndarray) -> Dataset:
    """The dataset with its folds. Its split `val` has the images that they score, fold after fold.

    Args:
        dataset: It has no split `val`.
        folds: Each training image's fold, or -1 for one that trains in all.
        is_scored: Whether its fold scores it. One that is not, such as a scored one's copy, is only left out.
    """
    train = dataset.splits["train"]
    scored = [np.flatnonzero((folds == fold) & is_scored) for fold in range(folds.max() + 1)]
    fold_datasets = tuple(
        replace(dataset, splits=_splits_of_fold(train, folds != fold, images), placed={}, prepared=None)
        for fold, images in enumerate(scored)
    )

    images = np.concatenate(scored) if scored else np.flatnonzero(is_scored)
    within_a_fold = {name: pairs.where(folds[pairs.a] == folds[pairs.b]) for name, pairs in train.pairs.items()}
    splits = {"train": train, "val": part_of(replace(train, pairs=within_a_fold), images, len(train.labels))}
    if "test" in dataset.splits:
        test = dataset.splits["test"]
        after_val = np.arange(len(train.labels) + len(test.labels)) + len(images)
        splits["test"] = replace(test, pairs={name: pairs.renumbered(after_val) for name, pairs in test.pairs.items()})
    return replace(dataset, splits=splits, folds=fold_datasets, fold_numbers=folds)


def _splits_of_fold(whole: Split, is_training: np.ndarray, scored: np.ndarray) -> dict[str, Split]:
    training = np.flatnonzero(is_training)
    return {"train": part_of(whole, training, 0), "val": part_of(whole, scored, len(training))}


def part_of(whole: Split, images: np.ndarray, first_number: int) -> Split:
    """Some training images, with the pairs among them, which number them from `first_number`."""
    numbers = np.full(len(whole.labels), -1)
    numbers[images] = first_number + np.arange(len(images))

    def among_them(pairs: Pairs) -> Pairs:
        return pairs.where((numbers[pairs.a] >= 0) & (numbers[pairs.b] >= 0)).renumbered(numbers)

    return replace(whole.take(images), pairs={name: among_them(pairs) for name, pairs in whole.pairs.items()})
