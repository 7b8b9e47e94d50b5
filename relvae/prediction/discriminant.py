"""A classifier for few labels: linear discriminant analysis of a ridge's class scores.

Taking a ridge's highest score loses the classes that lie between others. The discriminant mends that. It is fitted on
leave-one-out scores, since those of the training images themselves are too good.
"""

import numpy as np

from relvae.prediction.linear import Linear
from relvae.prediction.ridge import Ridge

LEAST_PENALTY = 0.1
PENALTY_AN_IMAGE = 2e-4
IDEAL_IMAGES = 3.0  # A class's mean scores are drawn towards the ideal ones, which weigh as much as so many images.
LEAST_LIFT = 0.05
BENEFIT_OF_DOUBT = 2.0  # A handful of images cannot show a lift, so it is at least this over their number.
SHRINKAGE = 0.3  # Added to the scores' variances, as a share of their mean.


def class_ridge(rows: np.ndarray) -> Ridge:
    return Ridge(rows, max(LEAST_PENALTY, PENALTY_AN_IMAGE * len(rows)))


def classifier(ridge: Ridge, memberships: np.ndarray) -> Linear:
    """The logits of the classes, up to a temperature. `memberships` (rows, classes) has each row's share in each."""
    scores = ridge.fit(memberships)
    weight, bias = discriminant(ridge.left_out(memberships), memberships)
    return Linear(scores.weight @ weight, scores.bias @ weight + bias + np.log(memberships.mean(axis=0)))


def discriminant(scores: np.ndarray, memberships: np.ndarray) -> Linear:
    """From leave-one-out class scores to each class's log-likelihood, for Gaussian classes with one covariance."""
    sizes = memberships.sum(axis=0)[:, None]
    count, classes = memberships.shape
    means = memberships.T @ scores / sizes
    covariance = (scores.T @ scores - means.T @ (sizes * means)) / max(1, count - classes)
    variance = max(np.trace(covariance) / classes, 1e-4)

    # A class's lift is how much higher its own images score for it. One with a single image, or so few that they
    # score lower, has shown nothing of where its images lie.
    usual = memberships.mean(axis=0)
    lifts = np.diag(means) - usual
    evidence = np.maximum(sizes - 1, 0) * (lifts[:, None] > 0)
    lift = max((evidence[:, 0] @ lifts) / max(evidence.sum(), 1), LEAST_LIFT, BENEFIT_OF_DOUBT / count)
    ideal = usual + lift * np.eye(classes)
    means = (evidence * means + IDEAL_IMAGES * ideal) / (evidence + IDEAL_IMAGES)

    weight = np.linalg.solve(covariance + SHRINKAGE * variance * np.eye(classes), means.T)
    return Linear(weight, -0.5 * (means * weight.T).sum(axis=1))
