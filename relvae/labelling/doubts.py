"""The training labels that a probe on all the other labels doubts most."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

from relvae.data.datasets import Dataset
from relvae.data.inputs import Features
from relvae.prediction import grades, layers
from relvae.prediction.discriminant import class_ridge, discriminant
from relvae.prediction.ridge import Ridge
from relvae.prediction.scaling import scaling_of
from relvae.prediction.targets import MAX_TRAINING
from relvae.spreadsheets import csv_bytes

MAX_LISTED = 100
FEWEST_LABELS = 10


class DoubtfulLabel(NamedTuple):
    """A training image's place in its split, and the class that is predicted for it in place of its label."""

    image: int
    predicted: int


def doubtful_labels(dataset: Dataset) -> list[DoubtfulLabel]:
    """The labels that differ from what the others predict, the most doubtful first.

    Each image is a fold of its own, so the labels that never score are checked too.
    """
    return dataset.remembered("doubtful labels", lambda: _find(dataset))


@threadpool_limits.wrap(limits=1)
def _find(dataset: Dataset) -> list[DoubtfulLabel]:
    train = dataset.splits["train"]
    images = np.flatnonzero(train.labels >= 0)[:MAX_TRAINING]
    classes, positions = np.unique(train.labels[images], return_inverse=True)
    if len(classes) < 2 or len(images) < FEWEST_LABELS:
        return []
    rows = scaling_of(dataset, layers.chosen_weight(dataset)).rows(train.inputs, images)
    predicted, doubts = _of_grades(rows, positions) if grades.are_grades(dataset) else _of_classes(rows, positions)
    ranked = np.argsort(-doubts, kind="stable")
    listed = ranked[predicted[ranked] != positions[ranked]][:MAX_LISTED]
    return [DoubtfulLabel(int(images[place]), int(classes[predicted[place]])) for place in listed]


def _of_classes(rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's predicted class, and how unlikely its own is."""
    one_hot = np.eye(labels.max() + 1)[labels]
    scores = class_ridge(rows).left_out(one_hot)
    logs = log_softmax(discriminant(scores, one_hot)(scores), axis=1)
    return logs.argmax(axis=1), -logs[np.arange(len(labels)), labels]


def _of_grades(rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's predicted grade, and how far its own lies from its predicted place."""
    places = Ridge(rows, grades.ORDER_PENALTY).left_out(labels[:, None].astype(float))[:, 0]
    return grades.at_known_shares(places, labels), np.abs(places - labels)


def doubtful_table(dataset: Dataset) -> bytes | None:
    """The doubtful labels as a table that `more_labels` reads, with an empty column for the corrections.

    None if there are no such labels, or if the inputs are pixels, on which a linear probe is too weak to judge.
    """
    train = dataset.splits["train"]
    if not isinstance(train.inputs, Features) or train.names is None:
        return None
    rows = []
    for image, predicted in doubtful_labels(dataset):
        rows.append((train.names[image], dataset.classes[train.labels[image]], dataset.classes[predicted], ""))
    return csv_bytes([("file", "replaces", "predicted", "label"), *rows]) if rows else None
