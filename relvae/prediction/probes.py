"""Linear probes of many strengths on one source, such as the codes. They see training labels alone."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from relvae.data.datasets import Dataset
from relvae.data.inputs import Inputs
from relvae.prediction.linear import Basis, Linear, logistic_path, ridge_path
from relvae.prediction.targets import Known, Target, targets_of

MAX_MEASURED = 2_000  # Training images, from which the centre and the deviations come.
NEVER = -1e4  # The logit of a class that the plain probe has not seen.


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
    """The candidates for each of a dataset's targets, in the order of `targets_of`. Plain ones stand as they are."""

    centre: np.ndarray
    candidates: list[Candidates]
    plain: bool


@threadpool_limits.wrap(limits=1)
def fit_probes(dataset: Dataset, source: Mapping[str, Inputs], plain: bool = False) -> Probes:
    """`source` has a row for each image of the splits `train` and `val`.

    With `plain`, the label and each factor get one probe, of scikit-learn's default strength on standardised rows.
    """
    first_val = len(source["train"])

    def rows(images: np.ndarray) -> np.ndarray:
        taken, in_val = np.empty((len(images), int(np.prod(source["train"].shape)))), images >= first_val
        taken[~in_val] = source["train"].take(images[~in_val]).flatten(1).numpy()
        taken[in_val] = source["val"].take(images[in_val] - first_val).flatten(1).numpy()
        return taken

    def differences(known: Known) -> np.ndarray:
        return rows(known.comparisons.a) - rows(known.comparisons.b)

    sample = rows(np.arange(min(first_val, MAX_MEASURED)))
    centre, deviations, candidates = sample.mean(axis=0).astype(np.float32), deviations_of(sample), []
    for target in targets_of(dataset):
        train = rows(target.train.images) - centre
        if plain and len(train):
            of_classes, of_number = _plain(target, train)
        else:
            of_classes, of_number = _paths(target, train, differences(target.train), deviations)
        candidates.append(Candidates(of_classes, of_number, rows(target.val.images) - centre, differences(target.val)))
    return Probes(centre, candidates, plain)


def deviations_of(rows: np.ndarray) -> np.ndarray:
    """Each column's, or 1 for one that is constant but for rounding."""
    deviations = rows.std(axis=0)
    return np.where(deviations > 1e-6 * np.abs(rows).max(axis=0), deviations, 1.0)


def _paths(
    target: Target, rows: np.ndarray, differences: np.ndarray, deviations: np.ndarray
) -> tuple[list[Linear], list[Linear]]:
    """The ridges are fitted both on standardised columns and on columns as they are. Either can be the better."""
    values, of_classes, of_number = target.train.values, [], []
    row_mean = rows.sum(axis=0) / max(1, len(rows))
    scalings = (deviations, 1.0)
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


def _plain(target: Target, rows: np.ndarray) -> tuple[list[Linear], list[Linear]]:
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.preprocessing import StandardScaler

    scaler, values, of_classes, of_number = StandardScaler().fit(rows), target.train.values, [], []

    def unscaled(weight: np.ndarray, bias: np.ndarray) -> Linear:
        weight = weight / scaler.scale_[:, None]
        return Linear(weight, bias - scaler.mean_ @ weight)

    if target.classes:
        with warnings.catch_warnings(action="ignore"):  # It may not converge, and a class may have one label.
            model = LogisticRegression(max_iter=200).fit(scaler.transform(rows), values)
        weight, bias = np.zeros((rows.shape[1], target.classes.width)), np.full(target.classes.width, NEVER)
        seen = model.classes_.astype(int)
        bias[seen] = 0
        with_weights = seen[-len(model.coef_) :]  # Of two classes, only the second has any.
        weight[:, with_weights], bias[with_weights] = model.coef_.T, model.intercept_
        of_classes = [unscaled(weight, bias)]
    if target.number:
        ridge = Ridge().fit(scaler.transform(rows), values[:, None])
        of_number = [unscaled(ridge.coef_.reshape(-1, 1), ridge.intercept_)]
    return of_classes, of_number
