"""Grades are levels along one line. Classes may have numbers without being grades, as the digits do."""

import math

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from relvae.data.datasets import Dataset
from relvae.prediction.discriminant import class_ridge
from relvae.prediction.kinds import OutputKind, Probe
from relvae.prediction.linear import Evaluated, Linear, descend
from relvae.prediction.scaling import scaling_of
from relvae.prediction.targets import Target

ORDER_PENALTY = 0.3  # Of a ridge on the levels.
NEIGHBOURING_CUT = 0.5
ODDS_PENALTY = 0.04
CUT_SLOPE = 6.0  # In logits for each deviation of a cut's score, before calibration.
TELLING_IMAGES = 300  # Enough to tell grades from classes.
FEWEST_TELLING = 15  # With fewer, an order that the user stated is believed.
TELLING_VALUES = 4096
TELLING_WEIGHT = 1.0  # Of the early layers.
LEAST_HITS = 0.8  # How often a line must give the very level, as a share of how often a choice among classes does.


def are_grades(dataset: Dataset) -> bool:
    """Whether the labels are grades, as the training images show."""
    labels = dataset.splits["train"].labels
    images = np.flatnonzero(labels >= 0)
    return dataset.ordered and dataset.remembered("grades", lambda: _lie_on_a_line(dataset, images, labels[images]))


def is_graded(dataset: Dataset, target: Target) -> bool:
    """The same of any target that has levels."""
    assert target.classes
    if target.classes.kind is OutputKind.LABEL:
        return are_grades(dataset)
    known = target.train
    key = "grades", target.classes.name
    may_be = target.kind.probe is Probe.LEVELS
    return may_be and dataset.remembered(key, lambda: _lie_on_a_line(dataset, known.images, known.values))


@threadpool_limits.wrap(limits=1)
def _lie_on_a_line(dataset: Dataset, images: np.ndarray, levels: np.ndarray) -> bool:
    """Whether guesses along a line miss the known levels by less than choices among classes, and not far more often."""
    distinct, positions, sizes = np.unique(levels[:TELLING_IMAGES], return_inverse=True, return_counts=True)
    can_be_hit = sizes[positions] > 1  # No choice among classes can find the class of an image that alone has it.
    if len(distinct) < 3:
        return False
    if can_be_hit.sum() < FEWEST_TELLING:
        return dataset.is_order_stated
    rows = scaling_of(dataset, TELLING_WEIGHT).rows(dataset.splits["train"].inputs, images[:TELLING_IMAGES])
    stride = max(1, math.ceil(rows.shape[1] / TELLING_VALUES))
    scores = class_ridge(rows[:, ::stride] * math.sqrt(stride)).left_out(np.eye(len(distinct))[positions])

    expected_level = scores @ np.arange(len(distinct))
    on_line = np.abs(at_known_shares(expected_level, positions) - positions)[can_be_hit]
    among_classes = np.abs((scores - scores.mean(axis=0)).argmax(axis=1) - positions)[can_be_hit]
    hits_enough = np.mean(on_line == 0) >= LEAST_HITS * np.mean(among_classes == 0)
    return bool(hits_enough and on_line.sum() < among_classes.sum())


def at_known_shares(scores: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A level for each score: in the scores' order, and in the shares that the `known` levels have."""
    ranks = scores.argsort(kind="stable").argsort()
    return np.sort(known)[ranks * len(known) // len(ranks)]


def cut_targets(levels: np.ndarray) -> np.ndarray:
    """What to regress for each cut between two neighbouring levels that occur, as (images, cuts).

    It is whether an image lies above the cut, and with less weight whether it lies above the others. What parts the
    low grades is often not what parts the high ones, but each cut alone would have too few labels on one side.
    """
    distinct = np.unique(levels)
    cuts = np.arange(len(distinct) - 1)
    is_above = levels[:, None] > distinct[:-1]
    return is_above @ NEIGHBOURING_CUT ** np.abs(cuts[:, None] - cuts)


def shares_below_cuts(scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The share of all images below each cut. `scores` are on the order, and the first are of those with `levels`.

    It is their mean probability under a proportional-odds model, which also uses the scores of the unlabelled images.
    """
    is_above = levels[:, None] > np.unique(levels)[:-1]
    standard = (scores - scores.mean()) / (scores.std() or 1.0)

    def logits(parameters: np.ndarray, images: np.ndarray) -> np.ndarray:
        return parameters[0] * images[:, None] + parameters[1:]

    def loss(parameters: np.ndarray) -> Evaluated:
        known = standard[: len(levels)]
        tried = logits(parameters, known)
        residuals = expit(tried) - is_above
        gradient = np.append(known @ residuals.sum(axis=1), residuals.sum(axis=0)) + ODDS_PENALTY * parameters
        error = (np.logaddexp(0, tried) - is_above * tried).sum()
        return error + ODDS_PENALTY * (parameters @ parameters) / 2, gradient

    fitted = descend(loss, np.zeros(1 + is_above.shape[1]))
    return np.sort(1 - expit(logits(fitted, standard)).mean(axis=0))


def logits_of_cuts(cuts: Linear, typical: np.ndarray, shares: np.ndarray) -> Linear:
    """Logits for the levels, in which a level is likelier than the one below it where their cut's score says so.

    Each cut is placed so that its share of the `typical` scores (images, cuts) lies below it.
    """
    thresholds = np.array([np.quantile(scores, share) for scores, share in zip(typical.T, shares, strict=True)])
    slopes = CUT_SLOPE / np.maximum(typical.std(axis=0), 1e-6)
    is_below_level = np.triu(np.ones((len(shares), len(shares) + 1)), k=1)
    return Linear(cuts.weight * slopes @ is_below_level, (cuts.bias - thresholds) * slopes @ is_below_level)
