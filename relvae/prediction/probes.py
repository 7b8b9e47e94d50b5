"""Linear probes of many strengths on one source, such as the codes. They see training labels alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from relvae.data.datasets import Dataset
from relvae.data.inputs import Inputs
from relvae.prediction.linear import Basis, Linear, logistic_path, ridge_path
from relvae.prediction.targets import Target, Values, targets_of

MAX_MEASURED = 2_000  # Training images, from which the centre and the deviations come.


class Candidates(NamedTuple):
    """A target's probes, which take centred rows.

    Attributes:
        of_classes: They give a logit for each level, up to a temperature.
        of_number: They give the value.
        val_rows: The target's validation images.
        val_differences: Its judged validation pairs, each as one row less the other.
    """

    of_classes: list[Linear]
    of_number: list[Linear]
    val_rows: np.ndarray
    val_differences: np.ndarray


@dataclass(frozen=True)
class Probes:
    """The candidates for each of a dataset's targets, in the order of `targets_of`."""

    centre: np.ndarray
    candidates: list[Candidates]


@threadpool_limits.wrap(limits=1)
def fit_probes(dataset: Dataset, source: Mapping[str, Inputs], weights: np.ndarray | None = None) -> Probes:
    """`source` has a row for each image of the splits `train` and `val`. `weights` has one for each column."""
    first_val = len(source["train"])

    def rows(images: np.ndarray) -> np.ndarray:
        taken = np.empty((len(images), int(np.prod(source["train"].shape))))
        in_val = images >= first_val
        taken[~in_val] = source["train"].take(images[~in_val]).flatten(1).numpy()
        taken[in_val] = source["val"].take(images[in_val] - first_val).flatten(1).numpy()
        return taken

    def differences(known: Values) -> np.ndarray:
        return rows(known.comparisons.a) - rows(known.comparisons.b)

    sample = rows(np.arange(min(first_val, MAX_MEASURED)))
    centre = sample.mean(axis=0).astype(np.float32)
    weights = np.ones(len(centre)) if weights is None else weights
    deviations = np.maximum(_deviations(sample), source["train"].least_deviations)
    with np.errstate(divide="ignore"):  # An infinite divisor leaves its column out.
        scalings = (deviations / weights, 1 / weights.astype(np.float64))
    candidates = []
    for target in targets_of(dataset):
        train = rows(target.train.images) - centre
        of_classes, of_number = _paths(target, train, differences(target.train), scalings)
        candidates.append(Candidates(of_classes, of_number, rows(target.val.images) - centre, differences(target.val)))
    return Probes(centre, candidates)


def _deviations(rows: np.ndarray) -> np.ndarray:
    """Each column's, or 1 for one that is constant but for rounding."""
    deviations = rows.std(axis=0)
    return np.where(deviations > 1e-6 * np.abs(rows).max(axis=0), deviations, 1.0)


def _paths(
    target: Target, rows: np.ndarray, differences: np.ndarray, scalings: Sequence[np.ndarray]
) -> tuple[list[Linear], list[Linear]]:
    """Of the `scalings`, one standardises the columns, and one leaves them as they are. Either can be the better."""
    values = target.train.values
    of_classes = []
    of_number = []
    row_mean = rows.sum(axis=0) / max(1, len(rows))
    bases = [Basis.of(rows - row_mean, scaling) for scaling in scalings] if len(rows) else []
    if target.classes:
        one_hot = np.eye(target.classes.width)[values.astype(int)]
        shares = one_hot.mean(axis=0)
        fits = [Linear(weight, shares) for basis in bases for weight in ridge_path(basis, one_hot - shares)]
        fits += logistic_path(bases[-1], one_hot)
        of_classes = [Linear(weight, bias - row_mean @ weight) for weight, bias in fits]
    if target.is_ordered:
        # A judged pair is one more row of the same regression: its images' difference should give their gap.
        if len(differences):
            bases = [Basis.of(np.concatenate([rows - row_mean, differences]), scaling) for scaling in scalings]
        wanted = np.concatenate([values - target.mean, target.gaps(target.train)])[:, None]
        weights = [weight for basis in bases for weight in ridge_path(basis, wanted)]
        of_number = [Linear(weight, target.mean - row_mean @ weight) for weight in weights]
    return of_classes, of_number
