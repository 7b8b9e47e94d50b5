"""What a dataset lets us predict, and what is known of each such thing in each split."""

from typing import NamedTuple

import numpy as np

from relvae.data.datasets import Dataset, Factor
from relvae.prediction.predictor import Output, Role
from relvae.relations import FactorKind

MAX_TRAINING, MAX_VALIDATION = 10_000, 2_000  # The most images, and the most pairs, that a fit reads.
PAIR_GAP = 1.2  # How far apart two images that are no tie lie on average, in deviations of the values.
ORDERS = {"Gr": 1, "Ls": -1}


class Comparisons(NamedTuple):
    """Judged pairs, each once. `sign` is 1 if `a` is the greater, -1 if `b` is, and 0 for a tie."""

    a: np.ndarray
    b: np.ndarray
    sign: np.ndarray


class Known(NamedTuple):
    """What a split says of a target. Images count through the training and then the validation split."""

    images: np.ndarray
    values: np.ndarray
    comparisons: Comparisons


class Target(NamedTuple):
    """The label or a factor, with the judged pairs that share its order.

    Attributes:
        classes: The output that gives its levels' probabilities, if it has levels.
        number: The output that gives it as a number, if the user gets one.
        is_ordered: Whether a regression on its values has a meaning.
    """

    classes: Output | None
    number: Output | None
    is_ordered: bool
    train: Known
    val: Known

    @property
    def mean(self) -> float:
        """Of the training values. Pairs alone give an order around 0."""
        return float(self.train.values.mean()) if len(self.train.values) else 0.0

    @property
    def deviation(self) -> float:
        return (float(self.train.values.std()) if len(self.train.values) else 0.0) or 1.0

    def gaps(self, known: Known) -> np.ndarray:
        """The differences in value that judged pairs stand for."""
        return known.comparisons.sign * PAIR_GAP * self.deviation


def targets_of(dataset: Dataset) -> list[Target]:
    """Those that the training images can teach, the label first."""
    targets = []
    for factor in (None, *dataset.factors):
        train, val = _known(dataset, factor, "train", MAX_TRAINING), _known(dataset, factor, "val", MAX_VALIDATION)
        varies, is_compared = len(np.unique(train.values)) > 1, bool(train.comparisons.sign.any())
        if factor is None:
            classes = Output(Role.LABEL, "label", dataset.classes) if varies else None
            score = Output(Role.SCORE, "score")
            if dataset.ordered and (varies or is_compared):
                targets.append(Target(classes, score, True, train, val))
                continue
            if varies:
                targets.append(Target(classes, None, False, train, val))
            if is_compared:
                targets.append(Target(None, score, True, _only_pairs(train), _only_pairs(val)))
        elif varies:
            output = Output(Role.FACTOR, factor.name, factor.levels)
            classes, number = (output, None) if factor.levels else (None, output)
            targets.append(Target(classes, number, factor.kind is not FactorKind.CATEGORIES, train, val))
    return targets


def _known(dataset: Dataset, factor: Factor | None, split: str, most: int) -> Known:
    values = dataset.splits[split].values(factor)
    rows = np.flatnonzero(~np.isnan(values))[:most]
    judged = comparisons(dataset, split, f".{factor.name}" if factor else "")
    return Known(rows + dataset.first_index(split), values[rows], Comparisons(*(part[:most] for part in judged)))


def _only_pairs(known: Known) -> Known:
    return known._replace(images=known.images[:0], values=known.values[:0])


def comparisons(dataset: Dataset, split: str, suffix: str = "") -> Comparisons:
    """The split's judgements of `Gr` and `Ls`, or with a suffix such as `.angle` of those on a factor."""
    parts = [np.empty((3, 0), int)]
    for name, direction in ORDERS.items():
        if judged := dataset.judged(name + suffix):
            pairs = dataset.splits[split].pairs[judged]
            pairs = pairs.where(pairs.true | (pairs.tie & (pairs.a < pairs.b)))
            parts.append(np.stack([pairs.a, pairs.b, np.where(pairs.tie, 0, direction)]))
    return Comparisons(*np.concatenate(parts, axis=1))
