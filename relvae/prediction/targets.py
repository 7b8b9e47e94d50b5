"""What a dataset lets us predict, and what is known of each such thing in each split."""

from typing import NamedTuple

import numpy as np

from relvae.data.datasets import Dataset, Factor
from relvae.prediction.kinds import CLASSES, GRADES, OF_FACTORS, ORDER, Kind, Output, OutputKind, Probe

# The most images, and the most pairs, that a fit reads.
MAX_TRAINING = 10_000
MAX_VALIDATION = 2_000
PAIR_GAP = 1.2  # How far apart two images that are no tie lie on average, in deviations of the values.
ORDERS = {"Gr": 1, "Ls": -1}


class Comparisons(NamedTuple):
    """Judged pairs, each once. `sign` is 1 if `a` is the greater, -1 if `b` is, and 0 for a tie."""

    a: np.ndarray
    b: np.ndarray
    sign: np.ndarray


class Values(NamedTuple):
    """What a split says of a target. Images count through the training and then the validation split."""

    images: np.ndarray
    values: np.ndarray
    comparisons: Comparisons


class Target(NamedTuple):
    """The label or a factor, with the judged pairs that share its order.

    Attributes:
        classes: The output that gives its levels' probabilities, if it has levels.
        number: The output that gives it as a number, if the user gets one.
    """

    classes: Output | None
    number: Output | None
    kind: Kind
    train: Values
    val: Values

    @property
    def is_ordered(self) -> bool:
        """Whether a regression on its values has a meaning."""
        return self.kind.probe is not Probe.CLASSES

    @property
    def mean(self) -> float:
        """Of the training values. Pairs alone give an order around 0."""
        return float(self.train.values.mean()) if len(self.train.values) else 0.0

    @property
    def deviation(self) -> float:
        return (float(self.train.values.std()) if len(self.train.values) else 0.0) or 1.0

    def gaps(self, known: Values) -> np.ndarray:
        """The differences in value that judged pairs stand for."""
        return known.comparisons.sign * PAIR_GAP * self.deviation


def targets_of(dataset: Dataset) -> list[Target]:
    """Those that the training images can teach, the label first."""
    targets = []
    for factor in (None, *dataset.factors):
        train = _known(dataset, factor, "train", MAX_TRAINING)
        val = _known(dataset, factor, "val", MAX_VALIDATION)
        varies = len(np.unique(train.values)) > 1
        is_compared = bool(train.comparisons.sign.any())
        if factor is None:
            classes = Output(OutputKind.LABEL, "label", dataset.classes) if varies else None
            score = Output(OutputKind.SCORE, "score")
            if dataset.ordered and (varies or is_compared):
                targets.append(Target(classes, score, GRADES if varies else ORDER, train, val))
                continue
            if varies:
                targets.append(Target(classes, None, CLASSES, train, val))
            if is_compared:
                targets.append(Target(None, score, ORDER, _only_pairs(train), _only_pairs(val)))
        elif varies:
            kind = OF_FACTORS[factor.kind]
            output = Output(kind.output, factor.name, factor.levels)
            classes, number = (output, None) if factor.levels else (None, output)
            targets.append(Target(classes, number, kind, train, val))
    return targets


def true_values(output: Output, dataset: Dataset, split: str) -> np.ndarray:
    """What an output should say of each of a split's images, or NaN."""
    factor = None if output.kind in (OutputKind.LABEL, OutputKind.SCORE) else dataset.factor(output.name)
    return dataset.splits[split].values(factor)


def _known(dataset: Dataset, factor: Factor | None, split: str, most: int) -> Values:
    values = dataset.splits[split].values(factor)
    rows = np.flatnonzero(~np.isnan(values))[:most]
    # Pairs of plain `Gr` are on the measurement if there is one, and else on the label.
    suffix = "" if factor == dataset.measurement else f".{factor.name if factor else ''}"
    judged = Comparisons(*(part[:most] for part in comparisons(dataset, split, suffix)))
    return Values(rows + dataset.first_index(split), values[rows], judged)


def _only_pairs(known: Values) -> Values:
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
