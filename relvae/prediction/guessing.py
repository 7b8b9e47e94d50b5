"""Guessed labels for the unlabelled training images, which is how those teach a model on features."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, softmax
from threadpoolctl import threadpool_limits

from relvae.data.datasets import Dataset
from relvae.prediction.discriminant import class_ridge, classifier, discriminant
from relvae.prediction.grades import ORDER_PENALTY, are_grades, at_known_shares
from relvae.prediction.linear import Linear
from relvae.prediction.ridge import Ridge
from relvae.prediction.scaling import scaling_of
from relvae.relations import FactorKind

MAX_UNLABELLED = 10_000  # Further images get no guess.
IMAGES_A_COMBINATION = 3  # With fewer on average, most combinations of tags are still unseen, and none is guessed.
ROUNDS = 5
FIRST_SHARPNESS = 12.0  # Turns the scores of a ridge on the known labels into logits.
OTHERS_SHARPNESS = 0.4  # Of what the guesses for all the other images say of an image.
BALANCING_STEPS = 20
BALANCING_POWER = 0.9  # With 1 the guesses have exactly the expected shares of the classes, and with 0 any.
CONCENTRATIONS = np.geomspace(0.3, 100, 24)[:, None]  # Of the priors on the classes' shares, from skewed to even.


class Guesses(NamedTuple):
    """The training labels with a guess for each unlabelled image.

    Attributes:
        labels: -1 where there is no guess.
        classifier: For classes, one on the scaled inputs that is fitted to these labels, for the classes among them.
        tags: By tag, the probability that each image has it, or NaN where there is no guess.
        tag_scores: By tag, a regression on the scaled inputs that is fitted to those.
    """

    labels: np.ndarray
    classifier: Linear | None = None
    tags: Mapping[str, np.ndarray] = {}
    tag_scores: Mapping[str, Linear] = {}

    def without_probes(self) -> "Guesses":
        """The guesses, for probes on other inputs."""
        return Guesses(self.labels, tags=self.tags)


def guesses(dataset: Dataset, early_weight: float | None) -> Guesses:
    """It reads nothing but the training images' features and labels."""

    def guess_all() -> Guesses:
        return _with_tags(_guess(dataset, early_weight), dataset, early_weight)

    return dataset.remembered(("guesses", early_weight), guess_all)


@threadpool_limits.wrap(limits=1)
def _with_tags(guessed: Guesses, dataset: Dataset, early_weight: float | None) -> Guesses:
    """Each combination of tags is taken for a class, which draws on how the tags go together."""
    train = dataset.splits["train"]
    tags = dataset.factors_of(FactorKind.TAG)
    if not tags:
        return guessed
    marks = np.stack([train.values(tag) for tag in tags], axis=1)
    known = np.flatnonzero(np.isfinite(marks).all(axis=1))[:MAX_UNLABELLED]
    unknown = np.flatnonzero(np.isnan(marks).all(axis=1))[:MAX_UNLABELLED]
    combinations, positions = np.unique(marks[known], axis=0, return_inverse=True)
    if not 2 <= len(combinations) <= len(known) / IMAGES_A_COMBINATION or not len(unknown):
        return guessed

    images = np.concatenate([known, unknown])
    rows = scaling_of(dataset, early_weight).rows(train.inputs, images)
    everyone = class_ridge(rows)
    of_combinations = classifier(class_ridge(rows[: len(known)]), np.eye(len(combinations))[positions])
    marks[unknown] = softmax(OTHERS_SHARPNESS * of_combinations(rows[len(known) :]), axis=1) @ combinations
    return guessed._replace(
        tags={tag.name: column for tag, column in zip(tags, marks.T, strict=True)},
        tag_scores={tag.name: everyone.fit(column[images, None]) for tag, column in zip(tags, marks.T, strict=True)},
    )


@threadpool_limits.wrap(limits=1)
def _guess(dataset: Dataset, early_weight: float | None) -> Guesses:
    train = dataset.splits["train"]
    known = np.flatnonzero(train.labels >= 0)
    unknown = np.flatnonzero(train.labels < 0)[:MAX_UNLABELLED]
    classes, positions = np.unique(train.labels[known], return_inverse=True)
    if len(classes) < 2 or not len(unknown):
        return Guesses(train.labels)

    rows = scaling_of(dataset, early_weight).rows(train.inputs, np.concatenate([known, unknown]))
    labels = train.labels.copy()
    if are_grades(dataset):
        order = Ridge(rows[: len(known)], ORDER_PENALTY).fit(positions[:, None])
        labels[unknown] = classes[at_known_shares(order(rows[len(known) :])[:, 0], positions)]
        return Guesses(labels)

    everyone = class_ridge(rows)
    guessed = _by_self_training(rows, everyone, np.eye(len(classes))[positions])
    labels[unknown] = classes[guessed[len(known) :]]
    return Guesses(labels, classifier(everyone, np.eye(len(classes))[guessed]))


def _by_self_training(rows: np.ndarray, everyone: Ridge, truth: np.ndarray) -> np.ndarray:
    """Each row's class. The first rows' are known, as the one-hot `truth`.

    In each round, what the known labels say of an image is added to what the guesses for all the others say of it.
    """
    known = len(truth)
    from_labels = FIRST_SHARPNESS * class_ridge(rows[:known]).fit(truth)(rows[known:])
    shares = expected_shares(truth.sum(axis=0))
    memberships = np.concatenate([truth, _balanced(from_labels, shares)])
    for _ in range(ROUNDS):
        scores = everyone.left_out(memberships)
        from_others = OTHERS_SHARPNESS * discriminant(scores, memberships)(scores[known:])
        memberships[known:] = _balanced(from_labels + from_others, shares)
    return memberships.argmax(axis=1)


def expected_shares(counts: np.ndarray) -> np.ndarray:
    """The classes' shares among all images, given how many labels each has.

    Few labels give noisy shares, so these are drawn towards even ones, as far as the counts allow that. It is the
    posterior mean under a mixture of symmetric Dirichlet priors.
    """
    totals = len(counts) * CONCENTRATIONS
    of_counts = (gammaln(counts + CONCENTRATIONS) - gammaln(CONCENTRATIONS)).sum(axis=1, keepdims=True)
    log_evidence = of_counts + gammaln(totals) - gammaln(counts.sum() + totals)
    means = (counts + CONCENTRATIONS) / (counts.sum() + totals)
    return np.asarray((softmax(log_evidence) * means).sum(axis=0))


def _balanced(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Probabilities whose classes have nearly these shares, by Sinkhorn's scaling."""
    likelihoods = softmax(logits.astype(np.float64), axis=1).clip(min=1e-12)
    scales = np.ones(len(shares))
    for _ in range(BALANCING_STEPS):
        totals = scales * ((1 / (likelihoods @ scales)) @ likelihoods) / len(logits)
        scales = (scales * shares / totals) ** BALANCING_POWER
    probabilities = likelihoods * scales
    return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))
