"""The usual probe: scikit-learn's logistic regression, with its defaults, on the standardised pooled features."""

import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from relvae.data.datasets import Dataset
from relvae.prediction.folded import InputFits, fit_inputs
from relvae.prediction.kinds import Probe
from relvae.prediction.linear import Linear
from relvae.prediction.scaling import Scaling, scaling_of
from relvae.prediction.targets import Target, targets_of


@threadpool_limits.wrap(limits=1)
def fit_usual(dataset: Dataset) -> InputFits:
    """Grades and numbers get a ridge on the same features."""
    scaling = scaling_of(dataset, None if dataset.pooled_width is None else 0.0)
    ridges = fit_inputs(dataset, dataset.splits["train"].inputs, scaling)
    fits = []
    for target, fit in zip(targets_of(dataset), ridges.targets, strict=True):
        is_classified = fit.of_classes or target.kind.probe is Probe.PRESENCE
        fits.append(fit._replace(of_classes=_logistic(dataset, target, scaling)) if is_classified else fit)
    return InputFits(scaling.centre, fits)


def _logistic(dataset: Dataset, target: Target, scaling: Scaling) -> Linear:
    from sklearn.linear_model import LogisticRegression

    rows = scaling.rows(dataset.splits["train"].inputs, target.train.images)
    length = np.sqrt(rows.shape[1])  # That of a standardised row.
    if not length:
        levels = len(np.unique(target.train.values))
        return scaling.on_centred_inputs(Linear(np.zeros((0, levels)), np.zeros(levels)))
    with warnings.catch_warnings(action="ignore"):  # It may not converge, and a class may have one label.
        model = LogisticRegression().fit(length * rows, target.train.values)
    weight = length * model.coef_.T
    bias = model.intercept_
    if len(model.classes_) == 2:  # Only the second class has weights.
        weight = np.hstack([np.zeros_like(weight), weight])
        bias = np.append(0, bias)
    return scaling.on_centred_inputs(Linear(weight, bias))
