"""Guessed labels for the unlabelled training images, which is how those teach a model on features."""

import math

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from relvae.data.datasets import Dataset
from relvae.data.inputs import Features
from relvae.prediction.linear import Basis
from relvae.prediction.probes import deviations_of

MAX_UNLABELLED = 10_000  # Further images get no guess.
TELLING_IMAGES, TELLING_VALUES = 300, 4096  # Enough to tell grades from classes.
LEAST_HITS = 0.8
ROUNDS = 4
SHARPNESS = 20.0
FIRST_PENALTY = 0.1  # Of the ridge on the known labels.
PENALTY_AN_IMAGE = 3e-4  # Of the ridge on the guesses.


@threadpool_limits.wrap(limits=1)
def guess_labels(features: np.ndarray, labels: np.ndarray, ordered: bool) -> np.ndarray:
    """`labels`, with a guess in place of each -1. It reads nothing but these features (N, D) and labels.

    Ordered labels are guessed along a line if that predicts the known ones better. Digits, say, lie on none.
    """
    known, unknown = np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0)[:MAX_UNLABELLED]
    classes, positions = np.unique(labels[known], return_inverse=True)
    if len(classes) < 2 or not len(unknown):
        return labels
    rows = features[np.concatenate([known, unknown])].astype(np.float64)
    everyone = Basis.of(rows - rows.mean(axis=0), deviations_of(rows))
    labelled = Basis.of(everyone.coordinates[: len(known)] - everyone.coordinates[: len(known)].mean(axis=0))
    truth = np.eye(len(classes))[positions]
    scores = everyone.coordinates @ labelled.axes @ labelled.ridge(truth, FIRST_PENALTY)
    if ordered and _lie_on_a_line(labelled, truth):
        guesses = _along_a_line(scores[len(known) :], positions)
    else:
        guesses = _by_clusters(everyone, scores, truth)
    guessed = labels.copy()
    guessed[unknown] = classes[guesses]
    return guessed


@threadpool_limits.wrap(limits=1)
def are_grades(dataset: Dataset) -> bool:
    """Whether the labels are steps along one line, as the training images show, and not classes that have numbers."""
    train = dataset.splits["train"]
    known = np.flatnonzero(train.labels >= 0)[:TELLING_IMAGES]
    classes, positions = np.unique(train.labels[known], return_inverse=True)
    if not dataset.ordered or len(classes) < 3:
        return False
    rows = train.inputs.values[known].reshape(len(known), -1)
    rows = rows[:, :: math.ceil(rows.shape[1] / TELLING_VALUES)].astype(np.float64)
    deviations = deviations_of(rows) if isinstance(train.inputs, Features) else 1.0
    return _lie_on_a_line(Basis.of(rows - rows.mean(axis=0), deviations), np.eye(len(classes))[positions])


def _from_others(basis: Basis, targets: np.ndarray, penalty: float) -> np.ndarray:
    """What a ridge on all the other rows predicts for each row."""
    leverages = (np.square(basis.coordinates) @ (1 / (basis.squares + penalty)) + 1 / len(targets))[:, None]
    fitted = basis.coordinates @ basis.ridge(targets, penalty) + targets.mean(axis=0)
    return (fitted - leverages * targets) / (1 - leverages)


def _lie_on_a_line(labelled: Basis, truth: np.ndarray) -> bool:
    """Whether guesses along a line miss the known labels by less than choices among classes, and not far more often."""
    scores, positions = _from_others(labelled, truth, FIRST_PENALTY), truth.argmax(axis=1)
    on_line = np.abs(_along_a_line(scores, positions) - positions)
    among_classes = np.abs((scores - scores.mean(axis=0)).argmax(axis=1) - positions)
    hits_enough = np.mean(on_line == 0) >= LEAST_HITS * np.mean(among_classes == 0)
    return truth.shape[1] > 2 and bool(hits_enough and on_line.sum() < among_classes.sum())


def _along_a_line(scores: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Images in the order of their expected level, cut into the shares that the known labels have."""
    ranks = (scores @ np.arange(scores.shape[1])).argsort(kind="stable").argsort()
    return np.sort(positions)[ranks * len(positions) // len(ranks)]


def _by_clusters(everyone: Basis, first_scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """In each round, an image's first scores are averaged with what the guesses for all the others say of it."""

    def sharpened(scores: np.ndarray) -> np.ndarray:
        # With each class's mean score left in, classes that happen to have few labels would lose their images.
        shares = softmax(SHARPNESS * (scores - scores.mean(axis=0)), axis=1)
        shares[: len(truth)] = truth
        return shares

    shares = sharpened(first_scores)
    for _ in range(ROUNDS):
        shares = sharpened((first_scores + _from_others(everyone, shares, PENALTY_AN_IMAGE * len(shares))) / 2)
    return shares[len(truth) :].argmax(axis=1)
