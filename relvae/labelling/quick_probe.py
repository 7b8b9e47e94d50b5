"""The probe that keeps up with the labelling. It is a run's predictor without the VAE, so it takes a second or two."""

from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

from relvae.data.datasets import Dataset
from relvae.prediction import folded, grades, layers, resampling
from relvae.prediction.guessing import guesses
from relvae.prediction.kinds import Output, OutputKind
from relvae.prediction.scaling import scaling_of
from relvae.prediction.scores import probe_metrics
from relvae.prediction.targets import comparisons

FEWEST_SCORED = 10


class Score(NamedTuple):
    """An out-of-fold score with its 95% interval, and how many answers it was measured on."""

    name: str
    value: float
    low: float
    high: float
    scored: int


def predicted(dataset: Dataset, split: str) -> dict[Output, np.ndarray]:
    """For each of a split's images, a number or logits for each output."""
    weight = layers.chosen_weight(dataset)
    inputs = dataset.splits["train"].inputs
    fits = folded.fit_inputs(dataset, inputs, scaling_of(dataset, weight), guesses(dataset, weight))
    return folded.blend(dataset, [fits]).values(dataset.splits[split].images)


def of_kind(values: dict[Output, np.ndarray], kind: OutputKind) -> np.ndarray | None:
    return next((part for output, part in values.items() if output.kind is kind), None)


def label_score(dataset: Dataset) -> Score | None:
    """The accuracy or, for grades, the kappa. None while too few labels were drawn at random."""
    name = "kappa" if dataset.is_order_stated or grades.are_grades(dataset) else "accuracy"
    return score_of(dataset, name)


def score_of(dataset: Dataset, name: str) -> Score | None:
    """A predictor's metric, named without `probe_`."""
    metric = probe_metrics(dataset).get(f"probe_{name}")
    if metric is None or not dataset.folds:
        return None
    scored = int(np.isfinite(metric.truth(dataset, "val")).any(axis=1).sum())
    if scored < FEWEST_SCORED:
        return None
    _, predictions = folded.calibrate(dataset, [predicted(fold, "val") for fold in dataset.folds])
    value = metric.of(predictions, dataset, "val")
    low, high = resampling.interval(metric, dataset, "val", predictions)
    return Score(name.replace("_", " "), value, min(low, value), max(high, value), scored)


def pair_score(dataset: Dataset) -> Score | None:
    """The share of the judged pairs that are put in the right order, ties aside."""
    are_right = []
    for fold in dataset.folds:
        places = of_kind(predicted(fold, "val"), OutputKind.SCORE)
        if places is not None:
            a, b, sign = comparisons(fold, "val")
            first = fold.first_index("val")
            gaps = places[a - first, 0] - places[b - first, 0]
            are_right += (np.sign(gaps) == sign)[sign != 0].tolist()
    if len(are_right) < FEWEST_SCORED:
        return None
    low, high = binomtest(sum(are_right), len(are_right)).proportion_ci(method="wilson")
    return Score("accuracy", float(np.mean(are_right)), float(low), float(high), len(are_right))
