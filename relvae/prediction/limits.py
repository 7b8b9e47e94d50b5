"""What a predictor says of its own limits: the interval of a measurement, and which images are unfamiliar."""

import math

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from relvae.data.datasets import Dataset
from relvae.data.inputs import Features, Inputs
from relvae.prediction.calibration import assembled
from relvae.prediction.kinds import Output, OutputKind, Predictions
from relvae.prediction.linear import Linear
from relvae.prediction.predictor import Familiarity, Predictor
from relvae.prediction.scaling import Scaling, scaling_of
from relvae.prediction.targets import targets_of, true_values

COVERAGE = 0.9
FLAGGED = 0.02  # The share of ordinary images that are called unfamiliar.
MAX_REFERENCES = 1000
MAX_HELD_OUT = 2000
FEWEST_HELD_OUT = 50
NOISE = 0.1  # The share of a reference row that is taken to be its own, and to say nothing of others.


def with_interval(predictor: Predictor, dataset: Dataset, on_val: Predictions) -> Predictor:
    """The predictor, with the ends of a measurement's interval after its value.

    Their distance is a conformal quantile of the validation errors. Fewer than 9 errors give no such quantile.
    """
    maps = {}
    start = 0
    for output in predictor.linear_outputs:
        columns = slice(start, start + output.width)
        start = columns.stop
        weight = predictor.weight[:, columns].numpy()
        bias = predictor.bias[columns].numpy()
        maps[output] = Linear(weight, bias)
        if output.kind is OutputKind.VALUE and output in on_val:
            errors = np.abs(on_val[output] - true_values(output, dataset, "val"))
            errors = np.sort(errors[np.isfinite(errors)])
            rank = math.ceil(COVERAGE * (len(errors) + 1))
            if rank <= len(errors):
                maps[Output(OutputKind.LOW, output.name)] = Linear(weight, bias - errors[rank - 1])
                maps[Output(OutputKind.HIGH, output.name)] = Linear(weight, bias + errors[rank - 1])
    return assembled(maps, predictor.centre.numpy())


def familiarity(dataset: Dataset, codes: np.ndarray) -> Familiarity | None:
    """It judges by a backbone's pooled output or the user's features, which follow the training images' `codes`.

    A model of pixels has only its codes to go by. They keep too little of an image to tell, so it gets None.
    """
    inputs = dataset.splits["train"].inputs
    if not isinstance(inputs, Features):
        return None
    scaling = scaling_of(dataset, None if dataset.pooled_width is None else 0.0)
    first = codes.shape[1]
    return dataset.remembered(("familiarity", first), lambda: _fit(inputs, scaling, _taught(dataset), first))


def _taught(dataset: Dataset) -> np.ndarray:
    """The training images of which something is known."""
    known = [target.train for target in targets_of(dataset)]
    return np.unique(np.concatenate([part for one in known for part in (one.images, *one.comparisons[:2])]))


@threadpool_limits.wrap(limits=1)
def _fit(inputs: Inputs, scaling: Scaling, taught: np.ndarray, first_column: int) -> Familiarity | None:
    """What the references explain of a row is a Gaussian process's certainty there, with the cosine as its kernel."""

    def directions(images: np.ndarray) -> np.ndarray:
        rows = scaling.rows(inputs, images).astype(np.float64)
        return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12))

    kept = np.flatnonzero(scaling.factors)
    if not len(kept):
        return None
    references = _spread(taught, MAX_REFERENCES)
    rows = directions(references)
    _, singular, axes = np.linalg.svd(rows, full_matrices=False)
    axes = axes.T * singular / np.sqrt(singular**2 + NOISE)

    # Each reference without itself. The unlabelled images are more, but may hold classes that nobody has labelled.
    own_share = np.square(rows @ axes).sum(axis=1)
    leverage = (np.square(rows).sum(axis=1) - own_share) / NOISE
    left_out = 1 - NOISE * leverage / (1 - leverage).clip(min=1e-9)
    others = _spread(np.setdiff1d(np.arange(len(inputs)), references), MAX_HELD_OUT)
    if len(others) < FEWEST_HELD_OUT:
        least = np.quantile(left_out, FLAGGED, method="weibull")
    else:
        of_others = np.square(directions(others) @ axes).sum(axis=1)
        least = max(np.quantile(of_others, FLAGGED), np.quantile(left_out, FLAGGED / 2, method="weibull"))

    judge = Familiarity(*axes.shape)
    state = {
        "columns": first_column + kept,
        "centre": scaling.centre[kept],
        "factors": scaling.factors[kept],
        "axes": axes,
        "least": least,
    }
    judge.load_state_dict({name: torch.tensor(values) for name, values in state.items()})
    return judge


def _spread(images: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the images, at even steps."""
    return images[:: max(1, math.ceil(len(images) / most))]
