"""Folds by class: datasets whose validation and test images are of classes that their training images lack."""

import hashlib
from dataclasses import replace

import numpy as np

from relvae.config.classes import class_key
from relvae.data.datasets import Dataset
from relvae.data.folds import part_of
from relvae.errors import InputError

FEWEST = 2  # Classes to train on, to validate on and to test on. One class has no unequal pairs.
SHARE = 1 / 4  # Of the classes, for the test and for each fold's validation.


def with_class_folds(dataset: Dataset, count: int) -> Dataset:
    """The dataset with up to `count` class folds, which are made of its labelled training images.

    All folds have the same test classes, and none trains on those. With too few classes, there are no test classes.
    """
    classes = _in_random_order(dataset)
    if len(classes) < 2 * FEWEST:
        raise InputError(
            f"it takes {2 * FEWEST} classes with two training labels each, and there are {len(classes)}. "
            "Set it to 0, and name other images to be scored on in `transfer_data`."
        )
    size = max(FEWEST, int(SHARE * len(classes)))
    test = classes[:size] if len(classes) >= 3 * FEWEST else []
    others = classes[len(test) :]
    validation: list[list[int]] = []
    for fold in range(count):
        in_turn = np.roll(others, -fold * size).tolist()
        labels = sorted(in_turn[:size])
        if labels not in validation:
            validation.append(labels)

    def names(labels: list[int]) -> str:
        return ", ".join(str(dataset.classes[label]) for label in sorted(labels))

    remark = "class folds that validate on " + " | ".join(map(names, validation))
    remark += f" and test on {names(test)}" if test else ", with too few classes for a test"
    folds = tuple(_fold(dataset, labels, test) for labels in validation)
    return replace(dataset, class_folds=folds, remarks=(*dataset.remarks, remark))


def _in_random_order(dataset: Dataset) -> list[int]:
    """The labels that have a pair of training images. Only their names decide the order."""
    sizes = dataset.splits["train"].class_sizes(len(dataset.classes))
    labels = np.flatnonzero(sizes > 1).tolist()
    return sorted(labels, key=lambda label: hashlib.sha256(class_key(dataset.classes[label]).encode()).digest())


def _fold(dataset: Dataset, validation: list[int], test: list[int]) -> Dataset:
    """One fold. An image without a label is in none of its splits, since it may be of any class."""
    whole = dataset.splits["train"]
    members = {
        "train": (whole.labels >= 0) & ~np.isin(whole.labels, validation + test),
        "val": np.isin(whole.labels, validation),
        "test": np.isin(whole.labels, test),
    }
    splits = {}
    first_number = 0
    for name, is_member in members.items():
        if is_member.any():
            splits[name] = part_of(whole, np.flatnonzero(is_member), first_number)
            first_number += is_member.sum()
    return replace(dataset, splits=splits, placed={}, prepared=None, folds=(), fold_numbers=None)
